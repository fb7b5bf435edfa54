//! Requests, responses and failures.

use std::fmt::{self, Display};
use std::sync::Arc;

use percent_encoding::{CONTROLS, percent_decode_str, utf8_percent_encode};
use serde_json::Value;

use crate::{Error, Index, Timestamp};

/// An HTTP request, whole. Its `Debug` leaves out the headers and the body.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Request {
    /// Such as `GET`.
    pub method: String,
    /// The path and query as they were sent, still escaped: `/v1/jobs?prefix=web`.
    pub target: String,
    /// Names and values. Only the token is read.
    pub headers: Vec<(String, String)>,
    /// Stop reading after [`MAX_BODY_BYTES`](super::MAX_BODY_BYTES) and one more byte: the answer is then 413.
    pub body: Vec<u8>,
}

impl Request {
    /// One without headers or a body.
    pub fn new(method: impl Into<String>, target: impl Into<String>) -> Self {
        Self { method: method.into(), target: target.into(), ..Self::default() }
    }

    /// Adds a header.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sets the body.
    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.body = body.into();
        self
    }

    pub(super) fn token(&self) -> &str {
        let header =
            |name: &str| self.headers.iter().find(|it| it.0.eq_ignore_ascii_case(name)).map(|it| it.1.trim());
        let bearer =
            || header("Authorization")?.split_once(' ').filter(|it| it.0.eq_ignore_ascii_case("Bearer"));
        header("X-Nomad-Token").or_else(|| Some(bearer()?.1.trim())).unwrap_or_default()
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.method.escape_debug(), self.target)
    }
}

/// An HTTP response. Its `Debug` leaves out the body.
#[non_exhaustive]
pub struct Response {
    /// Such as 200.
    pub status: u16,
    /// Names and values, all of printable ASCII.
    pub headers: Vec<(String, String)>,
    /// The body, or its beginning if there is a stream.
    pub body: Vec<u8>,
    /// The rest of the body, for logs and events.
    pub stream: Option<Stream>,
}

impl Response {
    pub(super) fn new(status: u16, content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        let mut response = Self { status, headers: Vec::new(), body: body.into(), stream: None };
        response.set_header("Content-Type", content_type);
        response.set_header("X-Content-Type-Options", "nosniff");
        response
    }

    pub(super) fn json(value: impl Into<Value>, index: Index) -> Self {
        let mut response = Self::new(200, JSON, value.into().to_string());
        // A client that is given zero asks again without a pause.
        response.set_header("X-Nomad-Index", index.max(1));
        response
    }

    pub(super) fn set_header(&mut self, name: &str, value: impl Display) {
        self.headers.push((name.into(), value.to_string()));
    }

    /// The value of a header.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|it| it.0.eq_ignore_ascii_case(name)).map(|it| it.1.as_str())
    }
}

impl fmt::Debug for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Response")
            .field("status", &self.status)
            .field("headers", &self.headers)
            .finish_non_exhaustive()
    }
}

pub(super) const JSON: &str = "application/json";
pub(super) const TEXT: &str = "text/plain; charset=utf-8";

/// The parts of a body that is made as it is read, so that a slow client holds up nobody. Send each at once.
///
/// `next` blocks for up to half a minute, and may give an empty part. After an error, which is the last item, break the
/// connection, so that the client does not take the body for whole. Dropping it frees its place.
pub struct Stream {
    next: Option<NextPart>,
    _place: Place,
}

type NextPart = Box<dyn FnMut() -> crate::Result<Option<Vec<u8>>> + Send>;

impl Stream {
    pub(super) fn new(
        place: Place,
        next: impl FnMut() -> crate::Result<Option<Vec<u8>>> + Send + 'static,
    ) -> Self {
        Self { next: Some(Box::new(next)), _place: place }
    }
}

impl Iterator for Stream {
    type Item = crate::Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        let part = self.next.as_mut()?().transpose();
        self.next.take_if(|_| !matches!(part, Some(Ok(_))));
        part
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream").finish_non_exhaustive()
    }
}

/// A limit on how many of something are open.
pub(super) struct Places {
    taken: Place,
    most: usize,
    what: &'static str,
}

pub(super) type Place = Arc<()>;

impl Places {
    pub(super) fn new(most: usize, what: &'static str) -> Self {
        Self { taken: Place::default(), most, what }
    }

    pub(super) fn take(&self) -> Result<Place, Failure> {
        let place = self.taken.clone();
        if Arc::strong_count(&place) > self.most + 1 {
            return Err(Failure::new(
                429,
                format!("the limit of {} open {} is reached", self.most, self.what),
            ));
        }
        Ok(place)
    }
}

/// Why a request is not answered, as the plain text that Nomad's clients print.
#[derive(Debug)]
pub(super) struct Failure {
    pub status: u16,
    pub message: String,
}

pub(super) type Outcome<T = Response> = Result<T, Failure>;

impl Failure {
    pub(super) fn new(status: u16, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub(super) fn bad(message: impl Into<String>) -> Self {
        Self::new(400, message)
    }

    pub(super) fn not_found(what: &str) -> Self {
        Self::new(404, format!("{what} not found"))
    }

    /// For a setting of a request that would have no effect.
    pub(super) fn unserved(what: &str) -> Self {
        Self::bad(format!("fleetcore does not serve {what}"))
    }

    pub(super) fn into_response(self) -> Response {
        Response::new(self.status, TEXT, self.message)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Invalid(_) | Error::Document(_) | Error::Conflict(_) | Error::Limit(_) => 400,
            Error::Denied(_) => 403,
            Error::NotFound(_) => 404,
            Error::Stale(_) => 409,
            Error::Disabled(_) => 501,
            Error::NotLeader(_) | Error::ShutDown | Error::Busy | Error::Cancelled => 503,
            Error::TimedOut(_) => 504,
            _ => 500,
        };
        Self::new(status, error.to_string())
    }
}

/// The record, or none if it does not exist.
pub(super) fn if_found<T>(result: crate::Result<T>) -> Outcome<Option<T>> {
    match result {
        Err(Error::NotFound(_)) => Ok(None),
        other => Ok(Some(other?)),
    }
}

pub(super) fn unescape(text: &str) -> Outcome<String> {
    let decoded = percent_decode_str(text).decode_utf8().ok().filter(|it| !it.contains('\0'));
    decoded.map(String::from).ok_or_else(|| Failure::bad("the URL is not UTF-8 text"))
}

/// A user's text as the value of a header.
pub(super) fn escape(text: &str) -> String {
    const ESCAPED: &percent_encoding::AsciiSet = &CONTROLS.add(b'%').add(b' ');
    utf8_percent_encode(text, ESCAPED).to_string()
}

pub(super) fn rfc3339(time: Option<Timestamp>) -> String {
    let time = time.and_then(|it| jiff::Timestamp::from_nanosecond(it.unix_nanos().into()).ok());
    time.map_or("0001-01-01T00:00:00Z".into(), |it| it.to_string())
}

/// The object `base`, with the members of `more` over its own.
pub(super) fn merged(mut base: Value, more: Value) -> Value {
    if let (Value::Object(base), Value::Object(more)) = (&mut base, more) {
        base.extend(more);
    }
    base
}
