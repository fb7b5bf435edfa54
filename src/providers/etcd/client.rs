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
pub(super) struct Patience {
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
enum Miss {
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
        patience: Patience,
    ) -> Result<Reply<T>, Failure> {
        let (began, request) = (Instant::now(), request.to_string());
        let (first, count) = (self.preferred.load(Ordering::Relaxed), self.endpoints.len());
        let mut is_repeat = false;
        loop {
            let (mut causes, mut is_reachable) = (Vec::new(), false);
            for at in (first..first + count).map(|at| at % count) {
                let endpoint = &self.endpoints[at];
                let cause = match self.attempt(&format!("{endpoint}/v3/{path}"), &request, patience.each) {
                    Ok(body) => {
                        self.preferred.store(at, Ordering::Relaxed);
                        return Ok(Reply { body, is_repeat });
                    }
                    Err(Miss::Refused(error)) => return Err(Failure { error, is_in_flight: is_repeat }),
                    Err(Miss::Unreachable(cause)) => cause,
                    Err(Miss::Declined(cause)) => {
                        is_reachable = true;
                        cause
                    }
                    Err(Miss::Garbled(cause)) => {
                        is_repeat = true;
                        cause
                    }
                    Err(Miss::Unclear(cause)) => {
                        (is_repeat, is_reachable) = (true, true);
                        cause
                    }
                };
                causes.push(format!("{endpoint}: {cause}"));
            }
            if !is_reachable || began.elapsed() + PAUSE >= patience.in_all {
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

    fn attempt<T: DeserializeOwned>(&self, url: &str, request: &str, timeout: Duration) -> Result<T, Miss> {
        let post = self.agent.post(url).config().timeout_global(Some(timeout)).build();
        // Without this, a member that has lost its quorum holds the request.
        let post = post.header("Grpc-Metadata-hasleader", "true").content_type("application/json");
        let mut response = post.send(request).map_err(broken)?;
        let body = response.body_mut().with_config().limit(LARGEST_REPLY).read_to_vec().map_err(broken)?;
        let status = response.status();
        if let Some(Ok(answer)) = status.is_success().then(|| serde_json::from_slice(&body)) {
            return Ok(answer);
        }
        let Some(complaint) = wire::complaint(&body) else {
            let text: String = String::from_utf8_lossy(&body).trim().chars().take(LONGEST_MESSAGE).collect();
            if status.as_u16() == 404 && text == "404 page not found" {
                return Err(Miss::Unreachable(NO_GATEWAY.into()));
            }
            // A reply of 200 may hold the journal's content.
            let text = if status.is_success() { "" } else { &text };
            let cause = format!("HTTP {} {text:?} is no answer of etcd's", status.as_u16());
            return Err(if status.is_server_error() { Miss::Unclear(cause) } else { Miss::Garbled(cause) });
        };
        Err(turned_away(status.as_u16(), complaint))
    }
}

/// The status does not tell one member's trouble from the cluster's, and differs between versions.
fn turned_away(status: u16, complaint: String) -> Miss {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| complaint.contains(phrase));
    match status {
        _ if says(&NOT_PROPOSED) => Miss::Declined(complaint),
        400 if says(&["etcdserver: not leader"]) => Miss::Unclear(complaint),
        400 | 401 | 403 => Miss::Refused(PortError::Rejected(complaint)),
        404 => Miss::Refused(PortError::Failed(complaint)),
        429 if says(&["database space exceeded", "message larger than max"]) => {
            Miss::Refused(PortError::Failed(complaint))
        }
        _ => Miss::Unclear(complaint),
    }
}

fn broken(error: ureq::Error) -> Miss {
    let cause = error.to_string().trim_start_matches("io: ").to_owned();
    match error {
        ureq::Error::Io(io) if io.kind() == std::io::ErrorKind::ConnectionRefused => Miss::Unreachable(cause),
        ureq::Error::HostNotFound | ureq::Error::ConnectionFailed => Miss::Unreachable(cause),
        ureq::Error::Io(io) if io.kind() != std::io::ErrorKind::InvalidData => Miss::Unclear(cause),
        ureq::Error::Timeout(_) => Miss::Unclear(cause),
        _ => Miss::Garbled(cause),
    }
}
