//! One run of one check, which never blocks.

use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpStream};
use std::os::fd::AsFd;
use std::path::PathBuf;

use httparse::{EMPTY_HEADER, ParserConfig, Response, Status};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::layout;
use super::program::{AllocationContext, Exit, ProcessRecord, Program};
use crate::model::job::{Check, NamedCheck, Task};
use crate::model::{Assignment, CheckStatus};
use crate::os::poll::{Interest, connect, is_ready};
use crate::os::process::Process;

/// How much of a response is read.
const MAX_RESPONSE_BYTES: usize = 64 << 10;
/// How many headers an interim response may have.
const MAX_HEADERS: usize = 100;
/// What a request's target cannot hold, besides all that is not ASCII.
const ESCAPED: &AsciiSet = &CONTROLS.add(b' ');

/// A result and its reason. The reason never quotes a response or a script's output.
pub(super) type Outcome = (CheckStatus, String);

pub(super) fn failing(reason: impl ToString) -> Outcome {
    (CheckStatus::Failing, reason.to_string())
}

/// What a check does, interpolated.
#[derive(PartialEq)]
pub(super) enum Plan {
    /// Connects, and sends an HTTP request if there is one.
    Network(SocketAddr, Option<Vec<u8>>),
    /// Runs a program, with this record.
    Script(Program, PathBuf),
    /// Fails for this reason.
    Impossible(String),
}

impl Plan {
    /// The plan for `named`, whose variables are those of `task`.
    pub(super) fn new(context: &AllocationContext, named: &NamedCheck<'_>, task: &Task) -> Self {
        let (assignment, check) = (&context.assignment, named.check);
        let environment = context.environment(task);
        let expand = |text: &str| assignment.interpolate(text, &environment);
        if check.kind == "script" {
            let program = Program {
                command: expand(&check.command),
                args: check.args.iter().map(|arg| expand(arg)).collect(),
                logs: None,
                records_exit_code: true,
                ..Program::of_task(context, task)
            };
            return Self::Script(program, context.dir.record("check", &named.name));
        }
        let port = expand(named.port());
        let plan = address(assignment, &port).and_then(|address| {
            let request = (check.kind == "http").then(|| request(check, &address.to_string(), expand));
            Ok(Self::Network(address, request.transpose()?))
        });
        plan.unwrap_or_else(Self::Impossible)
    }

    pub(super) fn start(&self) -> Result<Probe, Outcome> {
        match self {
            Self::Network(address, request) => Ok(Probe::Network(Exchange {
                stream: connect(*address).map_err(failing)?,
                is_connected: false,
                is_http: request.is_some(),
                unsent: request.clone().unwrap_or_default(),
                received: Vec::new(),
            })),
            Self::Script(program, record) => program
                .start(record, |identity| layout::save(record, &ProcessRecord { process: identity.clone() }))
                .map(|process| Probe::Script(process, record.clone()))
                .map_err(|error| failing(format!("cannot start the script: {error}"))),
            Self::Impossible(reason) => Err(failing(reason)),
        }
    }
}

fn address(assignment: &Assignment, port: &str) -> Result<SocketAddr, String> {
    let allocation = &assignment.allocation;
    let known = allocation.ports.iter().find(|it| it.label == port);
    let number = known.map(|it| it.value).or_else(|| port.parse().ok());
    let own = known.map(|it| &it.address).filter(|address| !address.is_empty());
    // Looking a name up would block.
    let ip: IpAddr = match own.unwrap_or(&allocation.address).as_str() {
        "" | "localhost" => Ipv4Addr::LOCALHOST.into(),
        other => {
            other.parse().map_err(|_| format!("the machine's address {other:?} is not an IP address"))?
        }
    };
    Ok(SocketAddr::new(ip, number.ok_or_else(|| format!("the allocation has no port {port:?}"))?))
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
    Network(Exchange),
    Script(Process, PathBuf),
}

impl Probe {
    pub(super) fn interest(&self) -> Option<Interest<'_>> {
        match self {
            Self::Network(exchange) if exchange.is_connected && exchange.unsent.is_empty() => {
                Some(Interest::Read(exchange.stream.as_fd()))
            }
            Self::Network(exchange) => Some(Interest::Write(exchange.stream.as_fd())),
            Self::Script(process, _) => process.interest(),
        }
    }

    /// Goes on as far as it can. It gives the outcome, once there is one, and whether the run is
    /// over: a response is read to its end, so that the server sees no broken connection.
    pub(super) fn advance(&mut self) -> (Option<Outcome>, bool) {
        match self {
            Self::Network(exchange) => match exchange.advance() {
                Ok(()) if !exchange.is_http => (Some((CheckStatus::Passing, String::new())), true),
                Ok(()) => {
                    (response_outcome(&exchange.received).or_else(|| Some(failing("no HTTP response"))), true)
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    (response_outcome(&exchange.received), false)
                }
                Err(error) => (response_outcome(&exchange.received).or_else(|| Some(failing(error))), true),
            },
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
            Self::Network(_) => None,
            Self::Script(process, _) => Some(process),
        }
    }
}

pub(super) struct Exchange {
    stream: TcpStream,
    is_connected: bool,
    is_http: bool,
    unsent: Vec<u8>,
    received: Vec<u8>,
}

impl Exchange {
    /// Fails with `WouldBlock` until it is over.
    fn advance(&mut self) -> io::Result<()> {
        if !self.is_connected {
            if !is_ready(Interest::Write(self.stream.as_fd())) {
                return Err(io::ErrorKind::WouldBlock.into());
            }
            self.stream.take_error()?.map_or(Ok(()), Err)?;
            self.is_connected = true;
        }
        while !self.unsent.is_empty() {
            let sent = self.stream.write(&self.unsent)?;
            self.unsent.drain(..sent);
        }
        if self.is_http {
            let room = MAX_RESPONSE_BYTES - self.received.len();
            (&self.stream).take(room as u64).read_to_end(&mut self.received)?;
        }
        Ok(())
    }
}

/// What the start of a response means, if enough of it is there.
fn response_outcome(mut received: &[u8]) -> Option<Outcome> {
    let mut parser = ParserConfig::default();
    parser
        .allow_multiple_spaces_in_response_status_delimiters(true)
        .ignore_invalid_headers_in_responses(true);
    loop {
        let mut headers = [EMPTY_HEADER; MAX_HEADERS];
        let mut response = Response::new(&mut headers);
        let parsed = parser.parse_response(&mut response, received);
        // There is a reason once the status line is whole. A final one decides, whatever follows it.
        match (response.reason.and(response.code), parsed) {
            (Some(100..200), Ok(Status::Complete(length))) => received = &received[length..],
            (None | Some(100..200), Ok(_)) => return None,
            (None | Some(100..200), Err(_)) => return Some(failing("the response is not HTTP")),
            (Some(200..400), _) => return Some((CheckStatus::Passing, String::new())),
            (Some(429), _) => return Some((CheckStatus::Warning, "HTTP status 429".into())),
            (Some(code), _) => return Some(failing(format!("HTTP status {code}"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_whole_status_line_decides_whatever_follows_it() {
        let status = |response: &str| response_outcome(response.as_bytes()).map(|(status, _)| status);
        let crowded = format!("HTTP/1.1 200 OK\r\n{}\r\n", "a: b\r\n".repeat(2 * MAX_HEADERS));
        for response in ["HTTP/1.1 200 OK\n", "HTTP/1.0  302\r\n", "HTTP/1.1 200 OK\nhello\0\n", &crowded] {
            assert_eq!(status(response), Some(CheckStatus::Passing), "{response}");
        }
        for start in ["", "HTT", "HTTP/1.1 200", "HTTP/1.1 200 O", "HTTP/1.1 100 Continue\r\n\r\n"] {
            assert_eq!(status(start), None, "{start}");
        }
    }
}
