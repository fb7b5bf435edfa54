//! Follows a set of objects: list, then watch, and list again when the thread of changes is lost.

use std::io::{BufRead, BufReader, Read};
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use serde_json::Value;
use ureq::http::Method;

use super::session::Request;
use super::{ApiError, Fault, Query, Session};
use crate::manifests::object::Object;
use crate::providers::http::escape;

const MAX_EVENT_BYTES: u64 = 16 << 20;
const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(10);
/// A watch that lasted this long was sound, whatever ended it.
const STABLE_AFTER: Duration = Duration::from_secs(1);

/// News from a watch.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Change {
    /// These are all the objects now. It comes first, and after each `Failed`.
    Listed(Vec<Value>),
    Put(Value),
    Deleted(Value),
    /// The objects cannot be followed for now. It is being retried.
    Failed(ApiError),
}

type Sink<'a> = &'a mut dyn FnMut(Change) -> ControlFlow<()>;

/// How one watch request ended.
enum End {
    /// The server closed it in good order, so the next can start where it stopped.
    Closed,
    /// Changes may have been missed.
    Lost,
    /// The sink has had enough.
    Enough,
}

impl Session {
    /// Gives `sink` every change to the objects of `query`. It returns when `sink` says to stop,
    /// and fails only when the session ends.
    pub(crate) fn watch(&self, query: &Query, sink: Sink<'_>) -> Result<(), ApiError> {
        let mut jitter = fastrand::Rng::with_seed(getrandom::u64().unwrap_or_default());
        let (mut version, mut delay) = (None, FIRST_DELAY);
        loop {
            let started = Instant::now();
            let end = self.follow(query, &mut version, sink);
            self.pause(Duration::ZERO)?;
            let is_sound = end.is_ok() && started.elapsed() >= STABLE_AFTER;
            match end {
                Ok(End::Enough) => return Ok(()),
                Ok(End::Closed) => {}
                Ok(End::Lost) => version = None,
                Err(error) => {
                    version = None;
                    if error.fault != Fault::Expired && sink(Change::Failed(error)).is_break() {
                        return Ok(());
                    }
                }
            }
            if is_sound {
                delay = FIRST_DELAY;
            } else {
                self.pause(delay.mul_f64(0.5 + jitter.f64() / 2.0))?;
                delay = LONGEST_DELAY.min(delay * 2);
            }
        }
    }

    /// One watch request from `version`, after a list if there is no version yet.
    fn follow(&self, query: &Query, version: &mut Option<String>, sink: Sink<'_>) -> Result<End, ApiError> {
        let version = match version {
            Some(version) => version,
            None => {
                let (objects, listed) = self.snapshot(query)?;
                if sink(Change::Listed(objects)).is_break() {
                    return Ok(End::Enough);
                }
                version.insert(listed)
            }
        };
        let (path, seconds) = (query.path()?, self.client.settings.watch_timeout.as_secs());
        let path = format!(
            "{path}watch=true&allowWatchBookmarks=true&timeoutSeconds={seconds}&resourceVersion={}",
            escape(version)
        );
        let (response, _agent) =
            self.open(&Request { is_stream: true, ..Request::new(Method::GET, path) })?;
        let (mut stream, mut line) = (BufReader::new(response.into_body().into_reader()), Vec::new());
        loop {
            line.clear();
            let mut event = match (&mut stream).take(MAX_EVENT_BYTES).read_until(b'\n', &mut line) {
                Ok(0) => return Ok(End::Closed),
                Ok(_) if line.ends_with(b"\n") => self.object(&line)?,
                // Whether the cluster is in trouble is for the next list to say.
                _ => return Ok(End::Lost),
            };
            let object = event["object"].take();
            let reached = object.meta("resourceVersion").to_owned();
            let flow = match event["type"].text() {
                "ERROR" => return Err(ApiError::of_status(object["code"].as_u64().unwrap_or(500), &object)),
                _ if reached.is_empty() => return Ok(End::Lost),
                "ADDED" | "MODIFIED" => sink(Change::Put(object)),
                "DELETED" => sink(Change::Deleted(object)),
                _ => ControlFlow::Continue(()),
            };
            if flow.is_break() {
                return Ok(End::Enough);
            }
            *version = reached;
        }
    }
}
