//! Copying a container's output from its engine's log to the task's files.
//!
//! The engine gives each message a time. So a keeper can go on exactly where a connection broke, or where an earlier
//! keeper was killed.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::net::Shutdown;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use super::super::engine;
use super::super::logs::{Limits, Log};
use super::super::protocol::{ContainerEnd, Order};
use super::{ATTEMPTS, Backoff, Container, PATIENCE};

const MAX_MESSAGE_BYTES: u64 = 16 << 20;
/// How much is gathered before it is written, while more is at hand.
const BATCH_BYTES: usize = 64 << 10;
/// The two outputs' messages are not quite in the order of their times, so this much is asked for again.
const OVERLAP_SECONDS: u64 = 2;
const NANOS: u64 = 1_000_000_000;

/// A place in one output.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
struct Cursor {
    /// The time of the last message, in nanoseconds since 1970.
    time: u64,
    /// How many in a row have had that time.
    count: u64,
}

impl Cursor {
    fn pass(&mut self, time: u64) {
        *self = Self { time, count: if time == self.time { self.count + 1 } else { 1 } };
    }
}

/// Reads a time such as `2024-05-01T10:20:30.5+02:00`.
fn unix_nanos(text: &str) -> Option<u64> {
    let number = |text: &str, at: usize, digits: usize| text.get(at..at + digits)?.parse::<i64>().ok();
    let (year, month, day) = (number(text, 0, 4)?, number(text, 5, 2)?, number(text, 8, 2)?);
    // A year that starts in March has its leap day last.
    let (year, month) = if month < 3 { (year - 1, month + 9) } else { (year, month - 3) };
    let days = year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day - 719_469;
    let (fraction, zone) =
        text.get(19..).and_then(|rest| Some(rest.split_at(rest.find(['Z', '+', '-'])?)))?;
    let minutes = if zone == "Z" { 0 } else { number(zone, 1, 2)? * 60 + number(zone, 4, 2)? };
    let minutes = number(text, 14, 2)? + if zone.starts_with('-') { minutes } else { -minutes };
    let seconds = ((days * 24 + number(text, 11, 2)?) * 60 + minutes) * 60 + number(text, 17, 2)?;
    let nanos = number(&format!("{:0<9}", fraction.trim_start_matches('.')), 0, 9)?;
    seconds.checked_mul(NANOS as i64)?.checked_add(nanos)?.try_into().ok()
}

struct Stream {
    log: Log,
    /// The end of `unwritten`.
    cursor: Cursor,
    unwritten: Vec<u8>,
}

struct Copier {
    container: Container,
    /// Its messages are then lines of one output, with no header.
    has_terminal: bool,
    streams: [Stream; 2],
    /// It has the cursors after the container's end.
    progress: File,
    limits: Arc<Mutex<Limits>>,
}

impl Copier {
    /// Copies what is new, and gives the status of the engine's answer.
    fn copy(&mut self, connection: UnixStream, query: &str) -> io::Result<u16> {
        let latest = self.streams.iter().map(|it| it.cursor.time).max().unwrap_or(0);
        let (id, since) = (&self.container.id, (latest / NANOS).saturating_sub(OVERLAP_SECONDS));
        let request =
            format!("GET /containers/{id}/logs?stdout=1&stderr=1&timestamps=1&since={since}{query}");
        let answer = engine::call(connection, &request, "", "")?;
        if answer.status != 200 {
            return Ok(answer.status);
        }
        let copied = self.copy_messages(&mut BufReader::with_capacity(BATCH_BYTES, answer));
        self.write();
        copied.map(|()| 200)
    }

    fn copy_messages(&mut self, answer: &mut BufReader<impl Read>) -> io::Result<()> {
        // How far this answer has got in each output, until it is past what was copied before.
        let mut repeats = [Some(Cursor::default()); 2];
        while let Some((index, message)) = self.next_message(answer)? {
            let stream = &mut self.streams[index];
            let stamped =
                message.iter().take(40).position(|&byte| byte == b' ').and_then(|at| {
                    Some((unix_nanos(str::from_utf8(&message[..at]).ok()?)?, &message[at + 1..]))
                });
            let (time, text) = stamped.unwrap_or((stream.cursor.time, &message));
            repeats[index].take_if(|repeated| {
                repeated.pass(time);
                *repeated > stream.cursor
            });
            if repeats[index].is_none() {
                stream.cursor.pass(time);
                stream.unwritten.extend(text);
            }
            if answer.buffer().is_empty() || stream.unwritten.len() >= BATCH_BYTES {
                self.write();
            }
        }
        Ok(())
    }

    /// A whole message, and the index of its output.
    fn next_message(&self, answer: &mut impl BufRead) -> io::Result<Option<(usize, Vec<u8>)>> {
        let (mut header, mut message) = ([0; 8], Vec::new());
        if answer.fill_buf()?.is_empty() {
            return Ok(None);
        } else if self.has_terminal {
            answer.take(MAX_MESSAGE_BYTES).read_until(b'\n', &mut message)?;
            return Ok(Some((0, message)));
        }
        answer.read_exact(&mut header)?;
        let [output, _, _, _, length @ ..] = header;
        let length = u32::from_be_bytes(length);
        // Any other output holds an error of the engine's own.
        if !matches!(output, 1 | 2) || u64::from(length) > MAX_MESSAGE_BYTES {
            return Err(io::ErrorKind::InvalidData.into());
        }
        message.resize(length as usize, 0);
        answer.read_exact(&mut message).map(|()| Some((usize::from(output) - 1, message)))
    }

    fn write(&mut self) {
        if self.streams.iter().all(|it| it.unwritten.is_empty()) {
            return;
        }
        let limits = *self.limits.lock().unwrap();
        for Stream { log, unwritten, .. } in self.streams.iter_mut().filter(|it| !it.unwritten.is_empty()) {
            log.write(unwritten, limits);
            unwritten.clear();
        }
        let cursors = self.streams.iter().map(|it| format!("{:20} {:20} ", it.cursor.time, it.cursor.count));
        let _ = self.progress.write_all_at(String::from_iter(cursors).as_bytes(), ContainerEnd::BYTES as u64);
    }
}

/// How the thread that follows the log is told to end.
#[derive(Default)]
struct Following {
    is_over: bool,
    connection: Option<UnixStream>,
}

pub(super) struct Output {
    following: Arc<Mutex<Following>>,
    thread: JoinHandle<Copier>,
}

impl Output {
    /// The working directory is that of the logs.
    pub(super) fn start(
        container: Container,
        order: &Order,
        mut progress: File,
        limits: Arc<Mutex<Limits>>,
    ) -> io::Result<Self> {
        let mut text = String::new();
        progress.read_to_string(&mut text)?;
        let saved = text.get(ContainerEnd::BYTES..).unwrap_or_default().split_whitespace();
        let mut numbers = saved.map(|number| number.parse().unwrap_or(0));
        let streams = ["stdout", "stderr"].map(|name| {
            let prefix = format!("{}.{name}.", order.log_name.as_deref().unwrap_or_default());
            let cursor = Cursor { time: numbers.next().unwrap_or(0), count: numbers.next().unwrap_or(0) };
            Stream {
                log: Log::open(".".into(), prefix, *limits.lock().unwrap()),
                cursor,
                unwritten: Vec::new(),
            }
        });
        let mut copier =
            Copier { container, has_terminal: order.container_has_terminal, streams, progress, limits };
        let following = Arc::<Mutex<Following>>::default();
        let shared = following.clone();
        let thread = thread::Builder::new().spawn(move || {
            let mut backoff = Backoff::new();
            loop {
                let connection = copier.container.connect(None).ok();
                let mut state = shared.lock().unwrap();
                if state.is_over {
                    return copier;
                }
                state.connection = connection.as_ref().and_then(|it| it.try_clone().ok());
                drop(state);
                // The logging driver keeps nothing that can be read.
                if let Some(Ok(501)) = connection.map(|it| copier.copy(it, "&follow=1")) {
                    return copier;
                }
                thread::park_timeout(backoff.next());
            }
        })?;
        Ok(Self { following, thread })
    }

    /// Copies the rest, once the container has ended. An engine may end a log that is followed early, or never.
    pub(super) fn finish(self) {
        let over = Following { is_over: true, connection: None };
        if let Some(connection) = std::mem::replace(&mut *self.following.lock().unwrap(), over).connection {
            let _ = connection.shutdown(Shutdown::Both);
        }
        self.thread.thread().unpark();
        let (Ok(mut copier), mut backoff) = (self.thread.join(), Backoff::new()) else { return };
        for _ in 0..ATTEMPTS {
            match copier.container.connect(PATIENCE).and_then(|it| copier.copy(it, "")) {
                Err(error) if error.kind() != io::ErrorKind::InvalidData => backoff.pause(),
                _ => return,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn times_are_read_as_either_engine_writes_them() {
        for text in
            ["2024-02-29T23:59:58.000000123Z", "2027-01-01T00:10:00+05:30", "2100-03-01T08:00:00.5-08:00"]
        {
            let expected = text.parse::<jiff::Timestamp>().unwrap().as_nanosecond();
            assert_eq!(super::unix_nanos(text).map(i128::from), Some(expected), "{text}");
        }
        assert_eq!(super::unix_nanos("hello"), None);
    }
}
