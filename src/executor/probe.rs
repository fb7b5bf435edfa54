//! One run of one check, which never blocks.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::Arc;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use rustls::pki_types::ServerName;

use super::errands::{Errand, Errands, Kind};
use super::exchange::{Exchange, Request};
use super::listener::Listener;
use super::program::{AllocationContext, Exit, ProcessRecord, Program};
use super::{layout, tls};
use crate::model::job::{Check, NamedCheck, Task};
use crate::model::{CheckStatus, ResolvedCheck};
use crate::os::poll::Interest;
use crate::os::process::Process;

/// What a request's target cannot hold, besides all that is not ASCII.
const ESCAPED: &AsciiSet = &CONTROLS.add(b' ');

/// A result and its reason. The reason never quotes a response or a script's output.
pub(super) type Outcome = (CheckStatus, String);

pub(super) fn failing(reason: impl ToString) -> Outcome {
    (CheckStatus::Failing, reason.to_string())
}

/// What checks need of the runner.
pub(super) struct Means {
    pub(super) errands: Errands,
    pub(super) tls: Arc<tls::Clients>,
}

/// What a check does, interpolated.
#[derive(PartialEq)]
pub(super) enum Plan {
    Network(Target),
    /// Runs a program, with this record.
    Script(Box<Program>, PathBuf),
    /// Fails for this reason.
    Impossible(String),
}

/// Where a check connects, and what it says there.
#[derive(PartialEq)]
pub(super) struct Target {
    /// An IP address or a name.
    host: String,
    port: u16,
    /// None for a TCP check.
    request: Option<Vec<u8>>,
    tls: Option<tls::Peer>,
}

impl Plan {
    /// The plan for `named`, whose variables are those of `task`.
    pub(super) fn new(
        context: &AllocationContext,
        (named, resolved): (&NamedCheck<'_>, &ResolvedCheck),
        task: &Task,
    ) -> Self {
        let (assignment, check) = (&context.assignment, named.check);
        let environment = context.environment(task);
        let expand = |text: &str| assignment.interpolate(text, &environment);
        if check.kind == "script" {
            let args = check.args.iter().map(|arg| expand(arg)).collect();
            let program = Program::of_script(context, task, expand(&check.command), args);
            return Self::Script(Box::new(program), context.dir.record("check", &named.name));
        }
        // A number that is meant for a container's network stands for the machine's port that leads there.
        let is_inside = matches!(check.address_mode(), "driver" | "alloc" | "alloc_ipv6");
        let number = resolved.port.parse().ok().filter(|_| is_inside && named.service.address().is_empty());
        let mut resolved = resolved.clone();
        if let Some(port) = assignment.allocation.ports.iter().find(|port| Some(port.to) == number) {
            resolved.port_number = port.value;
            if !port.address.is_empty() {
                resolved.address.clone_from(&port.address);
            }
        }
        Target::new(check, &resolved, expand).map_or_else(Self::Impossible, Self::Network)
    }

    pub(super) fn start(&self, means: &Means) -> Result<Probe, Outcome> {
        match self {
            Self::Network(target) => target.start(means),
            Self::Script(program, record) => program
                .start(record, |identity| layout::save(record, &ProcessRecord { process: identity.clone() }))
                .map(|process| Probe::Script(process, record.clone()))
                .map_err(|error| failing(format!("cannot start the script: {error}"))),
            Self::Impossible(reason) => Err(failing(reason)),
        }
    }
}

impl Target {
    fn new(check: &Check, resolved: &ResolvedCheck, expand: impl Fn(&str) -> String) -> Result<Self, String> {
        let port = match resolved.port_number {
            0 => return Err(format!("the allocation has no port {:?}", resolved.port)),
            port => port,
        };
        let host = match resolved.address.trim_matches(['[', ']']) {
            "" => Ipv4Addr::LOCALHOST.to_string(),
            host => host.to_owned(),
        };
        let (mut request_bytes, mut tls) = (None, None);
        if check.kind == "http" {
            let authority =
                if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
            request_bytes = Some(request(check, &authority, &expand)?);
        }
        if check.kind == "http" && resolved.protocol.eq_ignore_ascii_case("https") {
            let (name, written) = match check.tls_server_name() {
                "" => (host.clone(), host.as_str()),
                written => (expand(written), written),
            };
            let name =
                ServerName::try_from(name).map_err(|_| format!("{written:?} is no name for a server"))?;
            tls = Some(tls::Peer { name, is_verified: !check.tls_skip_verify() });
        }
        Ok(Self { host, port, request: request_bytes, tls })
    }

    fn start(&self, means: &Means) -> Result<Probe, Outcome> {
        let tls = self
            .tls
            .as_ref()
            .map(|peer| means.tls.connect(peer).map(Box::new))
            .transpose()
            .map_err(failing)?;
        let request = self.request.clone().map(|unsent| Request { unsent, tls });
        let (host, port) = (self.host.clone(), self.port);
        let known = if host == "localhost" { Ok(Ipv4Addr::LOCALHOST.into()) } else { host.parse::<IpAddr>() };
        if let Ok(ip) = known {
            return Exchange::start(vec![SocketAddr::new(ip, port)], request)
                .map(Probe::Network)
                .map_err(failing);
        }
        let look_up = move |_: &dyn Listener| match (host.as_str(), port).to_socket_addrs() {
            Ok(addresses) => Ok(addresses.collect()),
            Err(error) => Err(io::Error::other(format!("cannot look {host:?} up: {error}"))),
        };
        Ok(Probe::Lookup(means.errands.start(Kind::Lookup, look_up).map_err(failing)?, request))
    }
}

/// The bytes of an HTTP check's request, or why it has none.
pub(super) fn request(check: &Check, host: &str, expand: impl Fn(&str) -> String) -> Result<Vec<u8>, String> {
    let is_token = |text: &str| {
        !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c))
    };
    let method = if check.method.is_empty() { "GET".into() } else { expand(&check.method) };
    if !is_token(&method) {
        return Err(format!("{:?} is not an HTTP method", check.method));
    }
    let path = expand(&check.path);
    let target = utf8_percent_encode(path.strip_prefix('/').unwrap_or(&path), ESCAPED);

    let mut headers = Vec::new();
    for (name, value) in check.headers() {
        match (expand(name), value.as_str().map(&expand)) {
            (name, Some(value)) if is_token(&name) && !value.contains(['\r', '\n', '\0']) => {
                headers.push((name, value));
            }
            _ => return Err(format!("the header {name:?} must have a plain name and one line of text")),
        }
    }
    let body = expand(check.body());
    let has_length = !body.is_empty() || matches!(method.as_str(), "POST" | "PUT" | "PATCH");
    let length = has_length.then(|| ("Content-Length", body.len().to_string()));
    let usual = [("Host", host), ("User-Agent", "fleetcore"), ("Connection", "close")];
    for (name, value) in usual.map(|(name, value)| (name, value.into())).into_iter().chain(length) {
        if !headers.iter().any(|(given, _)| given.eq_ignore_ascii_case(name)) {
            headers.push((name.into(), value));
        }
    }
    let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    Ok(format!("{method} /{target} HTTP/1.1\r\n{headers}\r\n{body}").into_bytes())
}

/// A run under way.
pub(super) enum Probe {
    /// It connects once its host's name has been looked up.
    Lookup(Errand<io::Result<Vec<SocketAddr>>>, Option<Request>),
    Network(Exchange),
    Script(Process, PathBuf),
}

impl Probe {
    pub(super) fn interest(&self) -> Option<Interest<'_>> {
        match self {
            Self::Lookup(..) => None,
            Self::Network(exchange) => Some(exchange.interest()),
            Self::Script(process, _) => process.interest(),
        }
    }

    /// Whether nothing will announce that it can go on.
    pub(super) fn must_be_polled(&self) -> bool {
        matches!(self, Self::Script(process, _) if process.interest().is_none())
    }

    /// Goes on as far as it can. It gives the outcome, once there is one, and whether the run is over.
    pub(super) fn advance(&mut self) -> (Option<Outcome>, bool) {
        match self {
            Self::Lookup(errand, request) => {
                let Some(addresses) = errand.take_result() else { return (None, false) };
                match addresses.and_then(|addresses| Exchange::start(addresses, request.take())) {
                    Ok(exchange) => *self = Self::Network(exchange),
                    Err(error) => return (Some(failing(error)), true),
                }
                self.advance()
            }
            Self::Network(exchange) => exchange.advance(),
            Self::Script(process, record) => {
                let outcome = process.has_exited().then(|| match Exit::of(process, record) {
                    Exit::Code(0) => (CheckStatus::Passing, String::new()),
                    exit @ Exit::Code(1) => (CheckStatus::Warning, exit.to_string()),
                    exit => failing(exit),
                });
                let is_over = outcome.is_some();
                (outcome, is_over)
            }
        }
    }

    /// Ends it, and gives the process that may be left.
    pub(super) fn into_process(self) -> Option<Process> {
        match self {
            Self::Lookup(..) | Self::Network(_) => None,
            Self::Script(process, _) => Some(process),
        }
    }
}
