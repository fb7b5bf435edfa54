//! One call of a container engine's API. The host and the keeper are both built with this file, so it has only `std`.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;

const MAX_LINE_BYTES: u64 = 16 << 10;
const MAX_HEADERS: usize = 100;
const MAX_TEXT_BYTES: u64 = 64 << 20;

/// A response. Reading it gives its body, or an error if that was cut short.
pub(crate) struct Answer {
    pub(crate) status: u16,
    stream: BufReader<UnixStream>,
    /// What is left of the body or of its chunk. None if it lasts as long as the connection.
    left: Option<u64>,
    has_more_chunks: bool,
}

/// Sends a request such as `GET /info`, with a body in JSON or none. Each of the `headers` ends its line.
pub(crate) fn call(mut stream: UnixStream, request: &str, headers: &str, body: &str) -> io::Result<Answer> {
    let usual =
        "Host: engine\r\nUser-Agent: fleetcore\r\nConnection: close\r\nContent-Type: application/json";
    let head = format!("{request} HTTP/1.1\r\n{usual}\r\n{headers}Content-Length: {}\r\n\r\n", body.len());
    stream.write_all((head + body).as_bytes())?;
    let mut answer = Answer { status: 0, stream: BufReader::new(stream), left: None, has_more_chunks: false };
    let status = answer.line()?.strip_prefix("HTTP/1.").and_then(|it| it.split(' ').nth(1)?.parse().ok());
    answer.status = status.ok_or_else(malformed)?;
    for _ in 0..MAX_HEADERS {
        let line = answer.line()?.to_ascii_lowercase();
        match line.split_once(':').map(|(name, value)| (name, value.trim())) {
            Some(("content-length", bytes)) => answer.left = Some(bytes.parse().map_err(|_| malformed())?),
            Some(("transfer-encoding", "chunked")) => answer.has_more_chunks = true,
            Some(_) => {}
            None => {
                if answer.has_more_chunks || matches!(answer.status, 204 | 304) {
                    answer.left = Some(0);
                }
                return Ok(answer);
            }
        }
    }
    Err(malformed())
}

fn malformed() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "its answer is not HTTP")
}

fn cut_short() -> io::Error {
    io::Error::new(ErrorKind::ConnectionAborted, "it has closed the connection")
}

impl Answer {
    pub(crate) fn text(self) -> io::Result<String> {
        let mut bytes = Vec::new();
        self.take(MAX_TEXT_BYTES).read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into())
    }

    fn line(&mut self) -> io::Result<String> {
        let mut line = String::new();
        self.stream.by_ref().take(MAX_LINE_BYTES).read_line(&mut line)?;
        Ok(line.strip_suffix('\n').ok_or_else(cut_short)?.trim_end().into())
    }
}

impl Read for Answer {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.left == Some(0) && self.has_more_chunks {
            // An empty line ends the chunk before.
            let line = self.line().and_then(|line| if line.is_empty() { self.line() } else { Ok(line) })?;
            let bytes = u64::from_str_radix(&line, 16).map_err(|_| malformed())?;
            (self.left, self.has_more_chunks) = (Some(bytes), bytes > 0);
        }
        let Some(left) = &mut self.left else { return self.stream.read(buffer) };
        if *left == 0 || buffer.is_empty() {
            return Ok(0);
        }
        let count = self.stream.by_ref().take(*left).read(buffer)?;
        *left -= count as u64;
        if count == 0 { Err(cut_short()) } else { Ok(count) }
    }
}
