//! Requests to whichever member of the cluster answers.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::Agent;

use super::wire;
use crate::ports::PortError;
use crate::providers::http::Tls;

/// Several times the largest page that is asked for.
const LARGEST_REPLY: u64 = 64 << 20;
const LONGEST_MESSAGE: usize = 300;
/// Between rounds over members that are electing their own leader.
const PAUSE: Duration = Duration::from_millis(50);
/// What a member says of its own state, before it has proposed the request to the others: it has no vote
/// yet, it is starting, or it is far behind in applying the log.
const NOT_PROPOSED: [&str; 3] =
    ["etcdserver: rpc not supported for learner", "etcdserver: not capable", "etcdserver: too many requests"];
const NO_GATEWAY: &str = "HTTP 404: if this is etcd, its JSON gateway is off. Started from a configuration \
    file, etcd 3.4 needs `enable-grpc-gateway: true` in it";

pub(super) struct Client {
    agent: Agent,
    endpoints: Vec<String>,
    /// The endpoint to ask first: the last that answered.
    preferred: AtomicUsize,
}

/// How long one member may take, and for how long members are asked again after each was asked once.
#[derive(Clone, Copy)]
pub(super) struct Timeouts {
    pub each: Duration,
    pub in_all: Duration,
}

pub(super) struct Reply<T> {
    pub body: T,
    /// An earlier attempt had no clear answer, and may have been carried out.
    pub is_repeat: bool,
}

pub(super) struct Failure {
    pub error: PortError,
    /// The request may still be carried out later.
    pub is_in_flight: bool,
}

impl From<Failure> for PortError {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

/// Why one attempt failed.
enum AttemptError {
    /// Nothing was sent, or nothing there takes such requests.
    Unreachable(String),
    /// The member did nothing with the request. Another may take it, or this one later.
    Declined(String),
    /// The member did not say what became of the request.
    Unclear(String),
    /// The same, and waiting will not help: TLS has failed, or the server is no member.
    Garbled(String),
    /// The cluster refused it, and another member would too.
    Refused(PortError),
}

impl Client {
    pub(super) fn new(endpoints: &[String], tls: &Tls, stall: Duration) -> Self {
        let endpoints = endpoints.iter().map(|url| url.trim_end_matches('/').into()).collect();
        Self { agent: tls.agent(stall), endpoints, preferred: AtomicUsize::new(0) }
    }

    /// Sends a request that is safe to carry out twice.
    pub(super) fn call<T: DeserializeOwned>(
        &self,
        path: &str,
        request: &Value,
        timeouts: Timeouts,
    ) -> Result<Reply<T>, Failure> {
        let (began, request) = (Instant::now(), request.to_string());
        let (first, count) = (self.preferred.load(Ordering::Relaxed), self.endpoints.len());
        let mut is_repeat = false;
        loop {
            let (mut causes, mut is_reachable) = (Vec::new(), false);
            for at in (first..first + count).map(|at| at % count) {
                let endpoint = &self.endpoints[at];
                let cause = match self.attempt(&format!("{endpoint}/v3/{path}"), &request, timeouts.each) {
                    Ok(body) => {
                        self.preferred.store(at, Ordering::Relaxed);
                        return Ok(Reply { body, is_repeat });
                    }
                    Err(AttemptError::Refused(error)) => {
                        return Err(Failure { error, is_in_flight: is_repeat });
                    }
                    Err(AttemptError::Unreachable(cause)) => cause,
                    Err(AttemptError::Declined(cause)) => {
                        is_reachable = true;
                        cause
                    }
                    Err(AttemptError::Garbled(cause)) => {
                        is_repeat = true;
                        cause
                    }
                    Err(AttemptError::Unclear(cause)) => {
                        (is_repeat, is_reachable) = (true, true);
                        cause
                    }
                };
                causes.push(format!("{endpoint}: {cause}"));
            }
            if !is_reachable || began.elapsed() + PAUSE >= timeouts.in_all {
                let error = PortError::Failed(format!("etcd does not answer: {}", causes.join("; ")));
                return Err(Failure { error, is_in_flight: is_repeat });
            }
            std::thread::sleep(PAUSE);
        }
    }

    /// A gauge of the member that answered last. None if it does not serve its metrics there.
    pub(super) fn gauge(&self, name: &str, timeout: Duration) -> Option<f64> {
        let url = format!("{}/metrics", self.endpoints[self.preferred.load(Ordering::Relaxed)]);
        let mut response = self.agent.get(url).config().timeout_global(Some(timeout)).build().call().ok()?;
        let text = response.body_mut().read_to_string().ok()?;
        text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
    }

    fn attempt<T: DeserializeOwned>(
        &self,
        url: &str,
        request: &str,
        timeout: Duration,
    ) -> Result<T, AttemptError> {
        let post = self.agent.post(url).config().timeout_global(Some(timeout)).build();
        // Without this, a member that has lost its quorum holds the request.
        let post = post.header("Grpc-Metadata-hasleader", "true").content_type("application/json");
        let mut response = post.send(request).map_err(broken)?;
        let body = response.body_mut().with_config().limit(LARGEST_REPLY).read_to_vec().map_err(broken)?;
        let status = response.status();
        if let Some(Ok(answer)) = status.is_success().then(|| serde_json::from_slice(&body)) {
            return Ok(answer);
        }
        let Some(error_message) = wire::error_message(&body) else {
            let text: String = String::from_utf8_lossy(&body).trim().chars().take(LONGEST_MESSAGE).collect();
            if status.as_u16() == 404 && text == "404 page not found" {
                return Err(AttemptError::Unreachable(NO_GATEWAY.into()));
            }
            // A reply of 200 may hold the journal's content.
            let text = if status.is_success() { "" } else { &text };
            let cause = format!("HTTP {} {text:?} is no answer of etcd's", status.as_u16());
            return Err(if status.is_server_error() {
                AttemptError::Unclear(cause)
            } else {
                AttemptError::Garbled(cause)
            });
        };
        Err(classify_refusal(status.as_u16(), error_message))
    }
}

/// The status does not tell one member's trouble from the cluster's, and differs between versions.
fn classify_refusal(status: u16, error_message: String) -> AttemptError {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| error_message.contains(phrase));
    match status {
        _ if says(&NOT_PROPOSED) => AttemptError::Declined(error_message),
        400 if says(&["etcdserver: not leader"]) => AttemptError::Unclear(error_message),
        400 | 401 | 403 => AttemptError::Refused(PortError::Rejected(error_message)),
        404 => AttemptError::Refused(PortError::Failed(error_message)),
        429 if says(&["database space exceeded", "message larger than max"]) => {
            AttemptError::Refused(PortError::Failed(error_message))
        }
        _ => AttemptError::Unclear(error_message),
    }
}

fn broken(error: ureq::Error) -> AttemptError {
    let cause = error.to_string().trim_start_matches("io: ").to_owned();
    match error {
        ureq::Error::Io(io) if io.kind() == std::io::ErrorKind::ConnectionRefused => {
            AttemptError::Unreachable(cause)
        }
        ureq::Error::HostNotFound | ureq::Error::ConnectionFailed => AttemptError::Unreachable(cause),
        ureq::Error::Io(io) if io.kind() != std::io::ErrorKind::InvalidData => AttemptError::Unclear(cause),
        ureq::Error::Timeout(_) => AttemptError::Unclear(cause),
        _ => AttemptError::Garbled(cause),
    }
}
