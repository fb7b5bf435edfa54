//! Signed requests to the EC2 query API, and its paging.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, SystemTime};

use ureq::http::Uri;
use ureq::{Agent, Timeout};

use super::credentials::CredentialCache;
use super::endpoint::endpoint;
use super::failure::Failure;
use super::signature::Post;
use super::xml::Element;
use super::{AwsCredentials, Ec2Settings};
use crate::ports::Call;
use crate::providers::files;
use crate::providers::http::{Tls, escape, interrupt_on_cancel};

const API_VERSION: &str = "2016-11-15";
const FORM: &str = "application/x-www-form-urlencoded; charset=utf-8";
const MAX_ANSWER_BYTES: u64 = 64 << 20;
const MAX_PAGES: usize = 2000;
const MAX_MESSAGE_BYTES: usize = 1024;

/// What EC2 has just made may stay unknown to it for about five seconds.
const SETTLING_PAUSE: Duration = Duration::from_millis(200);
const SETTLING_PAUSES: u32 = 25;

/// EC2 refuses a request that is dated five minutes off.
const MAX_SKEW_SECONDS: i64 = 240;
/// A request that changes nothing and names no resource, so that only its credentials can be refused.
const PROBE: &str = "DescribeAvailabilityZones";

#[derive(Clone)]
pub(super) struct Request {
    action: &'static str,
    parameters: Vec<(String, String)>,
    filters: usize,
}

impl Request {
    pub(super) fn new(action: &'static str) -> Self {
        Self { action, parameters: Vec::new(), filters: 0 }
    }

    pub(super) fn with(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.parameters.push((name.into(), value.to_string()));
        self
    }

    pub(super) fn with_any(self, name: impl Into<String>, value: Option<impl ToString>) -> Self {
        match value {
            Some(value) => self.with(name, value),
            None => self,
        }
    }

    pub(super) fn with_list(self, name: &str, values: impl IntoIterator<Item: ToString>) -> Self {
        values
            .into_iter()
            .zip(1..)
            .fold(self, |request, (value, n)| request.with(format!("{name}.{n}"), value))
    }

    /// Keeps what matches one of the patterns, in which `*` and `?` are wild. None adds no filter.
    pub(super) fn matching(mut self, name: &str, patterns: &[String]) -> Self {
        if patterns.is_empty() {
            return self;
        }
        self.filters += 1;
        let filter = format!("Filter.{}", self.filters);
        self.with(format!("{filter}.Name"), name).with_list(&format!("{filter}.Value"), patterns)
    }

    /// Keeps what equals one of the values. None adds no filter.
    pub(super) fn among(self, name: &str, values: &[impl AsRef<str>]) -> Self {
        let literal = |value: &str| value.replace('\\', "\\\\").replace('*', "\\*").replace('?', "\\?");
        self.matching(name, &values.iter().map(|value| literal(value.as_ref())).collect::<Vec<_>>())
    }

    fn body(&self) -> String {
        let mut body = format!("Action={}&Version={API_VERSION}", self.action);
        for (name, value) in &self.parameters {
            // Both spellings of a space are valid in a form, but moto verifies only this one.
            body += &format!("&{name}={}", escape(value).replace("%20", "+"));
        }
        body
    }
}

pub(super) struct Client {
    region: String,
    endpoint: Uri,
    tls: Tls,
    credential_cache: CredentialCache,
    /// How far the endpoint's clock was ahead of this host's when it last refused a request.
    skew_seconds: AtomicI64,
}

impl Client {
    pub(super) fn new(settings: &Ec2Settings, credential_cache: CredentialCache) -> Result<Self, String> {
        let endpoint = endpoint(&settings.region, settings.endpoint.as_deref())?;
        let tls = match &settings.ca_file {
            Some(path) => {
                let pem = files::read(path).map_err(|problems| problems.to_string())?;
                Tls::trusting(&pem).map_err(|why| format!("{}: {why}", path.display()))?
            }
            None if endpoint.scheme_str() == Some("http") => Tls::none(),
            None => Tls::system()?,
        };
        Ok(Self {
            region: settings.region.clone(),
            endpoint,
            tls,
            credential_cache,
            skew_seconds: AtomicI64::new(0),
        })
    }

    pub(super) fn session<'a>(&'a self, call: &'a dyn Call) -> Session<'a> {
        let agent = self.tls.agent(call.timeout());
        interrupt_on_cancel(&agent, call);
        Session { client: self, call, agent }
    }
}

/// The requests of one call. They have a connection of their own, which cancelling the call closes.
pub(super) struct Session<'a> {
    client: &'a Client,
    call: &'a dyn Call,
    agent: Agent,
}

impl Session<'_> {
    /// The time on the endpoint's clock, as far as that is known.
    pub(super) fn now(&self) -> SystemTime {
        let (now, skew) = (SystemTime::now(), self.client.skew_seconds.load(Ordering::Relaxed));
        let amount = Duration::from_secs(skew.unsigned_abs());
        if skew < 0 { now - amount } else { now + amount }
    }

    /// Sends the request again only if it was refused for its date, or for its credentials and there
    /// are new ones.
    pub(super) fn send(&self, request: &Request) -> Result<Element, Failure> {
        let credential_cache = &self.client.credential_cache;
        let keys = credential_cache.current(self.call).map_err(Failure::NoCredentials)?;
        let answer = self.send_with(request, &keys);
        if matches!(answer, Err(Failure::BadCredentials(_))) {
            credential_cache.discard(&keys);
            let fresh = credential_cache.current(self.call).map_err(Failure::NoCredentials)?;
            if fresh != keys {
                return self.send_with(request, &fresh);
            }
        }
        answer
    }

    /// Tells credentials that are refused from the other things for which EC2 gives the same errors.
    fn send_with(&self, request: &Request, keys: &AwsCredentials) -> Result<Element, Failure> {
        let answer = match self.exchange(request, keys) {
            Err(Failure::Misdated(_)) => self.exchange(request, keys),
            answer => answer,
        };
        let Err(failure) = answer else { return answer };
        let is_refused = match failure.code() {
            // It is also the answer to an image that the account may not use.
            "AuthFailure" if request.action != PROBE => {
                matches!(self.send_with(&Request::new(PROBE), keys), Err(Failure::BadCredentials(_)))
            }
            // Only temporary credentials expire.
            "RequestExpired" => !keys.session_token.is_empty(),
            _ => failure.may_be_bad_credentials(),
        };
        Err(if is_refused { Failure::BadCredentials(failure.to_string()) } else { failure })
    }

    /// Repeats `attempt` for a few seconds while its result may be due to EC2's eventual consistency.
    pub(super) fn settled<T>(&self, mut attempt: impl FnMut() -> T, is_early: impl Fn(&T) -> bool) -> T {
        let mut result = attempt();
        for _ in 0..SETTLING_PAUSES {
            if !is_early(&result) || self.call.wait_cancelled(SETTLING_PAUSE) {
                break;
            }
            result = attempt();
        }
        result
    }

    /// Gives `each` the items of the list `set` on every page.
    pub(super) fn for_each(
        &self,
        request: &Request,
        set: &str,
        mut each: impl FnMut(&Element),
    ) -> Result<(), Failure> {
        let unusable = |why: &str| Failure::Unanswered(format!("{}: {why}", request.action));
        let mut seen = BTreeSet::new();
        let mut token = None;
        loop {
            let page = self.send(&request.clone().with_any("NextToken", token))?;
            page.find(set).ok_or_else(|| unusable(&format!("the answer has no {set}")))?;
            for item in page.items(set) {
                each(item);
            }
            token = match page.get("nextToken").to_string() {
                next if next.is_empty() => return Ok(()),
                next if seen.len() < MAX_PAGES && seen.insert(next.clone()) => Some(next),
                _ => return Err(unusable("the pages do not end")),
            };
        }
    }

    fn exchange(&self, request: &Request, keys: &AwsCredentials) -> Result<Element, Failure> {
        let (action, body, endpoint) = (request.action, request.body(), &self.client.endpoint);
        let host = endpoint.authority().map_or("", |it| it.as_str());
        if self.call.is_cancelled() {
            return Err(Failure::Unsent(format!("{action}: cancelled")));
        }
        let (region, path) = (&*self.client.region, endpoint.path());
        let post = Post { region, service: "ec2", host, path, content_type: Some(FORM), body: &body };
        let signed_at = self.now();
        let headers = post.headers(keys, signed_at).into_iter();
        let broken = |error: ureq::Error| match precedes_sending(&error) {
            true => Failure::Unsent(format!("{action}: cannot reach {host}: {error}")),
            false => Failure::Unanswered(format!("{action}: no answer from {host}: {error}")),
        };
        let sent = headers
            .fold(self.agent.post(endpoint), |post, (name, value)| post.header(name, value))
            .send(&body);
        let mut response = sent.map_err(broken)?;
        let text = response.body_mut().with_config().limit(MAX_ANSWER_BYTES).read_to_string();
        let root = Element::parse(&text.map_err(broken)?).unwrap_or_default();
        if response.status().is_success() {
            let is_answer = root.name.strip_suffix("Response") == Some(action);
            let unreadable =
                || Failure::Unanswered(format!("{action}: the answer from {host} is not EC2's XML"));
            return is_answer.then_some(root).ok_or_else(unreadable);
        }
        let error = root.find("Errors/Error").or(root.find("Error")).unwrap_or(&root);
        let user_data =
            request.parameters.iter().filter(|(name, _)| name == "UserData").map(|(_, value)| value);
        let secrets: Vec<_> = user_data.chain([&keys.secret_access_key, &keys.session_token]).collect();
        let code = error.get("Code").trim_start_matches("Client.").trim_start_matches("Server.");
        let (code, message) = (printable(code, &[]), printable(error.get("Message"), &secrets));
        let failure = Failure::Refused { action, status: response.status().as_u16(), code, message };
        let date = response.headers().get("date").and_then(|date| date.to_str().ok());
        match date.and_then(|date| httpdate::parse_http_date(date).ok()) {
            Some(theirs)
                if failure.may_be_clock_skew() && ahead_by(theirs, signed_at).abs() > MAX_SKEW_SECONDS =>
            {
                self.client.skew_seconds.store(ahead_by(theirs, SystemTime::now()), Ordering::Relaxed);
                Err(Failure::Misdated(format!("{failure} (this host's clock and the endpoint's disagree)")))
            }
            _ => Err(failure),
        }
    }
}

/// In seconds, and negative if `time` is behind.
fn ahead_by(time: SystemTime, other: SystemTime) -> i64 {
    match time.duration_since(other) {
        Ok(ahead) => ahead.as_secs().cast_signed(),
        Err(behind) => -behind.duration().as_secs().cast_signed(),
    }
}

/// Only a failure that cannot happen on an open connection proves that nothing was sent.
fn precedes_sending(error: &ureq::Error) -> bool {
    let is_untrusted = |error: &rustls::Error| matches!(error, rustls::Error::InvalidCertificate(_));
    match error {
        ureq::Error::HostNotFound | ureq::Error::ConnectionFailed => true,
        ureq::Error::Timeout(stage) => matches!(stage, Timeout::Resolve | Timeout::Connect),
        ureq::Error::Rustls(error) => is_untrusted(error),
        ureq::Error::Io(error) => {
            error.kind() == ErrorKind::ConnectionRefused
                || error.get_ref().and_then(|inner| inner.downcast_ref()).is_some_and(is_untrusted)
        }
        _ => false,
    }
}

/// The endpoint's words on one line, cut to size, and without the secrets that they may quote.
fn printable(text: &str, secrets: &[&String]) -> String {
    let secrets = secrets.iter().filter(|secret| !secret.is_empty());
    let mut text = secrets.fold(text.to_string(), |text, secret| text.replace(*secret, "[hidden]"));
    text.truncate(text.floor_char_boundary(MAX_MESSAGE_BYTES));
    text.replace(char::is_control, " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_stay_text_in_forms_and_filters() {
        let body =
            Request::new("A").with("B", "x y+&=").among("tag:c", &["*?\\"]).among("d", &[""; 0]).body();
        let expected = "Action=A&Version=2016-11-15&B=x+y%2B%26%3D&Filter.1.Name=tag%3Ac&Filter.1.Value.1=%5C%2A%5C%3F%5C%5C";
        assert_eq!(body, expected);
    }
}
