//! The connection of an HTTP or TCP check, which never blocks.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::fd::AsFd;

use httparse::{EMPTY_HEADER, ParserConfig, Response, Status};
use rustls::ClientConnection;

use super::probe::{Outcome, failing};
use crate::model::CheckStatus;
use crate::os::poll::{Interest, connect, is_ready};

/// How much of a response is read.
const MAX_RESPONSE_BYTES: usize = 64 << 10;
/// How many headers an interim response may have.
const MAX_HEADERS: usize = 100;

/// What is said once the connection is open.
pub(super) struct Request {
    pub(super) unsent: Vec<u8>,
    pub(super) tls: Option<Box<ClientConnection>>,
}

pub(super) struct Exchange {
    stream: TcpStream,
    /// The addresses to try if this one refuses, the next one last.
    others: Vec<SocketAddr>,
    is_connected: bool,
    /// None for a TCP check.
    request: Option<Request>,
    received: Vec<u8>,
}

/// Begins to connect to the last of `addresses` that does not refuse at once, and takes those that it tried.
fn connect_to_next(addresses: &mut Vec<SocketAddr>, mut failure: io::Error) -> io::Result<TcpStream> {
    while let Some(address) = addresses.pop() {
        match connect(address) {
            Ok(stream) => return Ok(stream),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

impl Exchange {
    pub(super) fn start(mut addresses: Vec<SocketAddr>, request: Option<Request>) -> io::Result<Self> {
        addresses.reverse();
        let stream = connect_to_next(&mut addresses, io::Error::other("its name has no address"))?;
        Ok(Self { stream, others: addresses, is_connected: false, request, received: Vec::new() })
    }

    pub(super) fn interest(&self) -> Interest<'_> {
        let has_more_to_say = |request: &Request| match &request.tls {
            Some(tls) => tls.wants_write(),
            None => !request.unsent.is_empty(),
        };
        match !self.is_connected || self.request.as_ref().is_some_and(has_more_to_say) {
            true => Interest::Write(self.stream.as_fd()),
            false => Interest::Read(self.stream.as_fd()),
        }
    }

    /// Goes on as far as it can. It gives the outcome, once there is one, and whether the run is
    /// over: a response is read to its end, so that the server sees no broken connection.
    pub(super) fn advance(&mut self) -> (Option<Outcome>, bool) {
        let (result, outcome) = (self.talk(), response_outcome(&self.received));
        let otherwise = match result {
            Ok(()) if self.request.is_none() => (CheckStatus::Passing, String::new()),
            Ok(()) => failing("no HTTP response"),
            Err(error) if error.kind() == ErrorKind::WouldBlock => return (outcome, false),
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => failing("no HTTP response"),
            Err(error) => failing(error),
        };
        (outcome.or(Some(otherwise)), true)
    }

    /// Fails with `WouldBlock` until it is over.
    fn talk(&mut self) -> io::Result<()> {
        while !self.is_connected {
            if !is_ready(Interest::Write(self.stream.as_fd())) {
                return Err(ErrorKind::WouldBlock.into());
            }
            match self.stream.take_error()? {
                Some(error) => self.stream = connect_to_next(&mut self.others, error)?,
                None => self.is_connected = true,
            }
        }
        match &mut self.request {
            None => Ok(()),
            Some(Request { unsent, tls: None }) => converse(&self.stream, unsent, &mut self.received),
            Some(Request { unsent, tls: Some(tls) }) => {
                converse(rustls::Stream::new(&mut **tls, &mut self.stream), unsent, &mut self.received)
            }
        }
    }
}

fn converse(mut stream: impl Read + Write, unsent: &mut Vec<u8>, received: &mut Vec<u8>) -> io::Result<()> {
    while !unsent.is_empty() {
        match stream.write(unsent)? {
            0 => return Err(ErrorKind::WouldBlock.into()),
            sent => drop(unsent.drain(..sent)),
        }
    }
    let room = MAX_RESPONSE_BYTES - received.len();
    stream.take(room as u64).read_to_end(received).map(drop)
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
