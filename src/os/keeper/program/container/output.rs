//! Copying a container's output from its engine's log to the task's files.
//!
//! The engine gives each message a time. So a keeper can go on exactly where a connection broke, or where an earlier
//! keeper was killed.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::net::Shutdown;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::super::engine;
use super::super::logs::{Limits, Log};
use super::super::protocol::{ContainerEnd, Order};
use super::{ATTEMPTS, Backoff, Container, PATIENCE};

const MAX_MESSAGE_BYTES: u64 = 16 << 20;
/// Each write costs a call of the engine, so output is gathered for this long after one, or up to this much.
const BATCH_INTERVAL: Duration = Duration::from_millis(250);
const BATCH_BYTES: usize = 1 << 20;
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

/// A whole message, and the index of its output. With a terminal, messages are the lines of one output.
fn next_message(answer: &mut impl BufRead, has_terminal: bool) -> io::Result<Option<(usize, Vec<u8>)>> {
    let (mut header, mut message) = ([0; 8], Vec::new());
    if answer.fill_buf()?.is_empty() {
        return Ok(None);
    } else if has_terminal {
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

/// What one answer has brought of one output.
struct Arrival {
    /// How far the answer has got, until it is past what was copied before.
    repeated: Option<Cursor>,
    unwritten: Vec<u8>,
    /// The end of that.
    cursor: Cursor,
}

impl Arrival {
    fn add(&mut self, message: &[u8]) {
        let space = message.iter().take(40).position(|&byte| byte == b' ');
        let stamped = space
            .and_then(|at| Some((unix_nanos(str::from_utf8(&message[..at]).ok()?)?, &message[at + 1..])));
        let (time, text) = stamped.unwrap_or((self.cursor.time, message));
        self.repeated.take_if(|repeated| {
            repeated.pass(time);
            *repeated > self.cursor
        });
        if self.repeated.is_none() {
            self.cursor.pass(time);
            self.unwritten.extend(text);
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Reading {
    /// What comes while the container runs.
    Follow,
    /// What is there after its end.
    Rest,
}

struct Copier {
    container: Container,
    has_terminal: bool,
    /// Standard output and error, each with the end of what it has been given.
    streams: [(Log, Cursor); 2],
    /// It has the cursors after the container's end.
    progress: File,
    limits: Arc<Mutex<Limits>>,
}

impl Copier {
    /// Copies what is new, and gives the status of the engine's answer.
    fn copy(&mut self, connection: UnixStream, reading: Reading) -> io::Result<u16> {
        let latest = self.streams.iter().map(|(_, cursor)| cursor.time).max().unwrap_or(0);
        let (id, since) = (&self.container.id, (latest / NANOS).saturating_sub(OVERLAP_SECONDS));
        let follow = if reading == Reading::Follow { "&follow=1" } else { "" };
        let request =
            format!("GET /containers/{id}/logs?stdout=1&stderr=1&timestamps=1&since={since}{follow}");
        let answer = engine::call(connection.try_clone()?, &request, "", "")?;
        if answer.status != 200 {
            return Ok(answer.status);
        }
        let ((sender, messages), has_terminal) = (mpsc::sync_channel(256), self.has_terminal);
        let reader = thread::Builder::new().spawn(move || {
            let mut answer = BufReader::new(answer);
            while next_message(&mut answer, has_terminal)?.is_some_and(|message| sender.send(message).is_ok())
            {
            }
            Ok(200)
        })?;
        self.copy_messages(messages, reading);
        let _ = connection.shutdown(Shutdown::Both);
        reader.join().unwrap_or(Ok(200))
    }

    fn copy_messages(&mut self, messages: Receiver<(usize, Vec<u8>)>, reading: Reading) {
        let mut arrivals = self.streams.each_ref().map(|&(_, cursor)| Arrival {
            repeated: Some(Cursor::default()),
            unwritten: Vec::new(),
            cursor,
        });
        let unwritten = |all: &[Arrival; 2]| all.iter().map(|it| it.unwritten.len()).sum::<usize>();
        let mut due = Instant::now();
        while let Ok((index, message)) = messages.recv() {
            arrivals[index].add(&message);
            while let Some(wait) = due.checked_duration_since(Instant::now())
                && unwritten(&arrivals) < BATCH_BYTES
                && let Ok((index, message)) = messages.recv_timeout(wait)
            {
                arrivals[index].add(&message);
            }
            if unwritten(&arrivals) == 0 {
                continue;
            }
            // Once the container has ended, Podman leaves lines out of a log that is followed.
            if reading == Reading::Follow && !self.container.is_running() {
                return;
            }
            self.write(&mut arrivals);
            due = Instant::now() + BATCH_INTERVAL;
        }
    }

    fn write(&mut self, arrivals: &mut [Arrival; 2]) {
        let limits = *self.limits.lock().unwrap();
        for ((log, cursor), arrival) in self.streams.iter_mut().zip(arrivals) {
            log.write(&std::mem::take(&mut arrival.unwritten), limits);
            *cursor = arrival.cursor;
        }
        let cursors = self.streams.iter().map(|(_, it)| format!("{:20} {:20} ", it.time, it.count));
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
            (Log::open(".".into(), prefix, *limits.lock().unwrap()), cursor)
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
                if let Some(Ok(501)) = connection.map(|it| copier.copy(it, Reading::Follow)) {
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
            match copier.container.connect(PATIENCE).and_then(|it| copier.copy(it, Reading::Rest)) {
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
