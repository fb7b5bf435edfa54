//! Connections to the API server that can be interrupted, and one exchange on them.

use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use serde_json::Value;
use ureq::http::{self, Method, Response, header};
use ureq::{Agent, Body};

use super::credentials::Credential;
use super::upgrade::{Handover, Socket};
use super::{ApiError, Client, Fault};
use crate::ports::Call;

const MAX_RESPONSE_BYTES: u64 = 512 << 20;
/// How often a request is sent while the server asks for it to be sent again.
const ATTEMPTS: u32 = 5;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(10);

pub(super) struct Request {
    pub(super) method: Method,
    /// With its query, already escaped.
    pub(super) path: String,
    pub(super) accept: &'static str,
    /// The media type and the content.
    pub(super) body: Option<(&'static str, String)>,
    /// Whether the answer goes on for as long as a watch lasts.
    pub(super) is_stream: bool,
    /// Who gets the connection, if the request is for a WebSocket.
    pub(super) handover: Option<Handover>,
}

impl Request {
    pub(super) fn new(method: Method, path: String) -> Self {
        Self { method, path, accept: "application/json", body: None, is_stream: false, handover: None }
    }

    pub(super) fn with_body(self, media_type: &'static str, body: &Value) -> Self {
        Self { body: Some((media_type, body.to_string())), ..self }
    }
}

/// Makes requests. Its clones share its connections, and are interrupted with it.
#[derive(Clone)]
pub(crate) struct Session {
    pub(super) client: Arc<Client>,
    link: Arc<(Mutex<Link>, Condvar)>,
    deadline: Option<Instant>,
}

#[derive(Default)]
struct Link {
    is_interrupted: bool,
    /// A client certificate is part of an agent, so each credential gets its own. Older ones may
    /// still carry a watch, and are kept for as long as someone holds them.
    /// So is one that serves a single WebSocket, which is listed without its credential.
    agents: Vec<(Option<Arc<Credential>>, Arc<Agent>)>,
}

impl Link {
    /// Has `agent` interrupted with the session.
    fn enlist(&mut self, credential: Option<Arc<Credential>>, agent: Agent) -> Arc<Agent> {
        if self.is_interrupted {
            agent.clone().shutdown();
        }
        let agent = Arc::new(agent);
        self.agents.push((credential, agent.clone()));
        agent
    }
}

impl Session {
    /// A session that lasts until it is interrupted.
    pub(crate) fn new(client: &Arc<Client>) -> Self {
        Self { client: client.clone(), link: Arc::default(), deadline: None }
    }

    /// A session that ends with `call`.
    pub(crate) fn for_call(client: &Arc<Client>, call: &dyn Call) -> Self {
        let session = Self::new(client);
        // The call may outlive the session, and should not keep its connections open.
        let link = Arc::downgrade(&session.link);
        call.on_cancel(Box::new(move || {
            if let Some(link) = link.upgrade() {
                interrupt(&link);
            }
        }));
        session.within(call.timeout())
    }

    /// A clone whose requests fail once `limit` has passed.
    pub(crate) fn within(&self, limit: Duration) -> Self {
        let deadline = self.deadline.into_iter().chain(Instant::now().checked_add(limit)).min();
        Self { deadline, ..self.clone() }
    }

    /// Ends every request, watch and pause, now and from now on. It does not block.
    pub(crate) fn interrupt(&self) {
        interrupt(&self.link);
    }

    /// Sleeps for `duration`, and fails if the session ends first.
    pub(crate) fn pause(&self, duration: Duration) -> Result<(), ApiError> {
        let mut link = self.link.0.lock();
        self.link.1.wait_while_for(&mut link, |link| !link.is_interrupted, self.at_most(duration));
        if link.is_interrupted {
            Err(ApiError::new(Fault::Interrupted, "the request to the cluster was cancelled"))
        } else if self.at_most(Duration::MAX).is_zero() {
            Err(ApiError::new(Fault::Interrupted, format!("timed out talking to {}", self.client.address())))
        } else {
            Ok(())
        }
    }

    fn at_most(&self, duration: Duration) -> Duration {
        self.deadline
            .map_or(duration, |deadline| duration.min(deadline.saturating_duration_since(Instant::now())))
    }

    /// Sends `request` and reads its answer.
    pub(super) fn exchange(&self, request: &Request) -> Result<Value, ApiError> {
        self.object(&self.fetch(request)?)
    }

    pub(super) fn fetch(&self, request: &Request) -> Result<Vec<u8>, ApiError> {
        let (mut response, _agent) = self.open(request)?;
        let body = response.body_mut().with_config().limit(MAX_RESPONSE_BYTES).read_to_vec();
        body.map_err(|error| self.broken(error))
    }

    /// Opens a WebSocket of Kubernetes' channel protocol, for reading. Reads fail once `limit` has passed.
    pub(super) fn upgrade(&self, request: Request, limit: Duration) -> Result<Socket, ApiError> {
        let handover = Handover::default();
        let (response, agent) = self.open(&Request { handover: Some(handover.clone()), ..request })?;
        let has_switched = response.status() == 101;
        drop(response);
        let socket = handover.take(agent, self.at_most(limit)).filter(|_| has_switched);
        socket.ok_or_else(|| self.broken("it has not opened a WebSocket"))
    }

    /// Reads what must be a JSON object.
    pub(super) fn object(&self, bytes: &[u8]) -> Result<Value, ApiError> {
        serde_json::from_slice(bytes).ok().filter(Value::is_object).ok_or_else(|| {
            ApiError::new(
                Fault::Unavailable,
                format!("{} does not answer as Kubernetes does", self.client.address()),
            )
        })
    }

    /// Sends `request` until it succeeds or fails for good. The agent must be held while the body
    /// is read, so that it can be interrupted.
    pub(super) fn open(&self, request: &Request) -> Result<(Response<Body>, Arc<Agent>), ApiError> {
        let (mut attempt, mut has_renewed) = (0, false);
        loop {
            attempt += 1;
            let credential =
                self.client.credentials.get(&self.client.settings, &|time| self.pause(time).is_ok());
            self.pause(Duration::ZERO)?;
            let credential = credential.map_err(|cause| ApiError::new(Fault::Credential, cause))?;
            let mut agent = self.agent(&credential);
            if let Some(handover) = &request.handover {
                agent = self
                    .link
                    .0
                    .lock()
                    .enlist(None, handover.agent(&agent, self.client.server.address.clone()));
            }
            let mut response = self.send(&agent, &credential, request)?;
            let code = response.status();
            if code.is_success() || (code == 101 && request.handover.is_some()) {
                return Ok((response, agent));
            }
            let asked = response
                .headers()
                .get(header::RETRY_AFTER)
                .and_then(|value| value.to_str().ok()?.parse().ok());
            let delay = asked.or((code == 429).then_some(1)).map(Duration::from_secs);
            let status = response.body_mut().read_to_vec().ok().and_then(|body| self.object(&body).ok());
            let error = ApiError::of_status(code.as_u16().into(), &status.unwrap_or_default());
            match (error.fault, delay) {
                (Fault::Credential, _) => {
                    self.client.credentials.refused(&credential);
                    if std::mem::replace(&mut has_renewed, true) {
                        return Err(error);
                    }
                }
                (Fault::Unavailable, Some(delay)) if attempt < ATTEMPTS => {
                    self.pause(delay.min(MAX_RETRY_AFTER))?
                }
                _ => return Err(error),
            }
        }
    }

    fn agent(&self, credential: &Arc<Credential>) -> Arc<Agent> {
        let mut link = self.link.0.lock();
        let is_for = |it: &Option<Arc<Credential>>| it.as_ref().is_some_and(|it| Arc::ptr_eq(it, credential));
        link.agents.retain(|(made_for, agent)| is_for(made_for) || Arc::strong_count(agent) > 1);
        if let Some((_, agent)) = link.agents.iter().find(|(made_for, _)| is_for(made_for)) {
            return agent.clone();
        }
        let agent =
            credential.tls.agent_via(Some(self.client.server.address.clone()), self.longest_silence());
        link.enlist(Some(credential.clone()), agent)
    }

    fn longest_silence(&self) -> Duration {
        self.client.settings.watch_timeout + self.client.settings.request_timeout
    }

    fn send(
        &self,
        agent: &Agent,
        credential: &Arc<Credential>,
        request: &Request,
    ) -> Result<Response<Body>, ApiError> {
        let mut builder = http::Request::builder()
            .method(request.method.clone())
            .uri(format!("{}{}", self.client.server.base, request.path))
            .header(header::ACCEPT, request.accept);
        if let Some(value) =
            credential.authorization().map_err(|cause| ApiError::new(Fault::Credential, cause))?
        {
            builder = builder.header(header::AUTHORIZATION, value);
        }
        if request.handover.is_some() {
            // The key only guards against caches, and TLS keeps those out.
            builder = builder
                .header(header::CONNECTION, "Upgrade")
                .header(header::UPGRADE, "websocket")
                .header(header::SEC_WEBSOCKET_VERSION, "13")
                .header(header::SEC_WEBSOCKET_KEY, "ZmxlZXRjb3JlIHJ1bm5lcg==")
                .header(header::SEC_WEBSOCKET_PROTOCOL, "v4.channel.k8s.io");
        }
        let prompt = self.client.settings.request_timeout;
        let whole = if request.is_stream { self.longest_silence() } else { prompt };
        let limits = (Some(self.at_most(whole)), Some(prompt));
        let result = match &request.body {
            Some((media_type, body)) => {
                run(agent, builder.header(header::CONTENT_TYPE, *media_type), body, limits)
            }
            None => run(agent, builder, (), limits),
        };
        result.map_err(|error| {
            // The cluster's authority or our certificate may have been replaced in their files.
            if matches!(&error, ureq::Error::Io(cause) if cause.kind() == std::io::ErrorKind::InvalidData) {
                self.client.credentials.refused(credential);
            }
            self.broken(error)
        })
    }

    /// The error for a connection that failed.
    pub(super) fn broken(&self, cause: impl Display) -> ApiError {
        self.pause(Duration::ZERO).err().unwrap_or_else(|| {
            let cause = cause.to_string();
            let (address, cause) = (self.client.address(), cause.trim_start_matches("io: "));
            ApiError::new(Fault::Unavailable, format!("cannot reach the cluster at {address}: {cause}"))
        })
    }
}

fn run(
    agent: &Agent,
    builder: http::request::Builder,
    body: impl ureq::AsSendBody,
    (whole, headers): (Option<Duration>, Option<Duration>),
) -> Result<Response<Body>, ureq::Error> {
    agent.run(
        agent
            .configure_request(builder.body(body)?)
            .timeout_global(whole)
            .timeout_recv_response(headers)
            .build(),
    )
}

fn interrupt((link, changed): &(Mutex<Link>, Condvar)) {
    let mut link = link.lock();
    link.is_interrupted = true;
    for (_, agent) in &link.agents {
        Agent::clone(agent).shutdown();
    }
    changed.notify_all();
}
