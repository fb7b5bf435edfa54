//! What only pods have: their output, and commands in their containers.

use std::io::Read;
use std::time::Duration;

use serde_json::Value;
use ureq::http::Method;

use super::objects::path;
use super::session::Request;
use super::{ApiError, Fault, Session};
use crate::manifests::object::{Object, POD};
use crate::providers::http::escape;

const MAX_OUTPUT_BYTES: u64 = 4 << 20;

/// How a command in a container ended. It has no `Debug`, since its output may hold anything.
pub(crate) struct Exit {
    pub(crate) code: i32,
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: Vec<u8>,
}

fn below(pod: &Value, part: &str, container: &str) -> Result<String, ApiError> {
    Ok(format!("{}/{part}?container={}", path(&POD, pod.meta("namespace"), pod.name())?, escape(container)))
}

/// Joins a server's WebSocket frames into messages, and sorts those by their first byte: the output, the
/// errors and the status.
fn channels(stream: impl Read) -> std::io::Result<[Vec<u8>; 3]> {
    let (mut stream, mut channels, mut channel) =
        (stream.take(MAX_OUTPUT_BYTES), <[Vec<u8>; 3]>::default(), 0);
    while channels[2].is_empty() || serde_json::from_slice::<Value>(&channels[2]).is_err() {
        let (mut head, mut long, mut payload) = ([0; 2], [0; 8], Vec::new());
        stream.read_exact(&mut head)?;
        match head[1] & 0x7f {
            126 => stream.read_exact(&mut long[6..])?,
            127 => stream.read_exact(&mut long)?,
            short => long[7] = short,
        }
        stream.by_ref().take(u64::from_be_bytes(long)).read_to_end(&mut payload)?;
        let data = match (head[0] & 0x0f, payload.split_first()) {
            (0, _) => &payload[..],
            (1 | 2, Some((first, rest))) => {
                channel = usize::from(*first);
                rest
            }
            (8, _) => return Err(std::io::ErrorKind::UnexpectedEof.into()),
            _ => continue,
        };
        if let Some(bytes) = channels.get_mut(channel.wrapping_sub(1)) {
            bytes.extend_from_slice(data);
        }
    }
    Ok(channels)
}

impl Session {
    /// A container's output with a time before each line. `options` are more of the query, each after an `&`.
    /// It is empty if the container has no such run.
    pub(crate) fn output(&self, pod: &Value, container: &str, options: &str) -> Result<Vec<u8>, ApiError> {
        let path = format!("{}&timestamps=true{options}", below(pod, "log", container)?);
        match self.fetch(&Request { accept: "*/*", ..Request::new(Method::GET, path) }) {
            Err(error) if error.fault == Fault::Invalid => Ok(Vec::new()),
            result => result,
        }
    }

    /// Runs `command` in a container. Once `limit` has passed this fails, and the command goes on.
    pub(crate) fn run_in(
        &self,
        pod: &Value,
        container: &str,
        command: &[String],
        limit: Duration,
    ) -> Result<Exit, ApiError> {
        let words = String::from_iter(command.iter().map(|word| format!("&command={}", escape(word))));
        let path = format!("{}&stdout=true&stderr=true{words}", below(pod, "exec", container)?);
        let socket = self.upgrade(Request { accept: "*/*", ..Request::new(Method::GET, path) }, limit)?;
        let [stdout, stderr, status] = channels(socket).map_err(|error| self.broken(error))?;
        let status = self.object(&status)?;
        let exit = status["details"]["causes"].list().iter().find(|cause| cause["reason"] == "ExitCode");
        match exit.and_then(|exit| exit["message"].text().parse().ok()) {
            Some(code) => Ok(Exit { code, stdout, stderr }),
            None if status["status"] == "Success" => Ok(Exit { code: 0, stdout, stderr }),
            None => Err(ApiError::of_status(500, &status)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::channels;

    #[test]
    fn frames_of_every_length_are_sorted_by_channel_and_a_stream_without_a_status_is_an_error() {
        let long = [&[0x02, 126, 1, 1, 1][..], &[b'x'; 256]].concat();
        let frames: [&[u8]; 5] = [&long, b"\x89\x01\x02", b"\x80\x01y", b"\x82\x02\x02!", b"\x82\x03\x03{}"];
        let [stdout, stderr, status] = channels(&frames.concat()[..]).unwrap();
        assert_eq!(
            (stdout.len(), stdout.last(), &stderr[..], &status[..]),
            (257, Some(&b'y'), &b"!"[..], &b"{}"[..])
        );
        assert!(channels(&frames[..4].concat()[..]).is_err());
    }
}
