//! A task's output, from its kubelet or from what was kept when its pod was deleted.
//!
//! Both are lines with a time before each. A kubelet can start only at a whole second, so a cursor is a second and
//! the bytes that have been read from its start, times included.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use crate::manifests::allocation::operating::container;
use crate::model::job::Task;
use crate::model::{LogChunk, LogRequest, Timestamp};
use crate::providers::kubernetes::client::{ApiError, Session};

const RETENTION: Duration = Duration::from_secs(3600);
const KEPT_LINES: usize = 10_000;
const KEPT_BYTES_OF_TASK: usize = 1 << 20;
const KEPT_BYTES: usize = 64 << 20;
/// The most that is read of one run. A kubelet starts a new file, and forgets the old, at 10 MiB by default.
const MOST_BYTES: usize = 64 << 20;

/// A container's last runs, the oldest first.
type Runs = Vec<Vec<u8>>;
/// By task: its runs, or why they could not be read.
type Kept = BTreeMap<String, Result<Arc<Runs>, String>>;

#[derive(Clone, Copy, Default)]
pub(super) struct Cursor {
    second: i64,
    offset: usize,
}

impl Cursor {
    pub(super) fn read(text: &str) -> Option<Self> {
        let (second, offset) = if text.is_empty() { ("0", "0") } else { text.split_once('+')? };
        let cursor = Self { second: second.parse().ok()?, offset: offset.parse().ok()? };
        (jiff::Timestamp::from_second(cursor.second).is_ok() && cursor.offset <= 2 * MOST_BYTES)
            .then_some(cursor)
    }
}

/// Each line's second, the length of its time, and the whole line. One without a time is the kubelet's own.
fn lines(runs: &Runs) -> impl Iterator<Item = (i64, usize, &[u8])> {
    runs.iter().flat_map(|run| run.split_inclusive(|byte| *byte == b'\n')).filter_map(|line| {
        let space = line.iter().position(|byte| *byte == b' ')?;
        let time: jiff::Timestamp = str::from_utf8(&line[..space]).ok()?.parse().ok()?;
        Some((time.as_second(), space + 1, line))
    })
}

fn tail(request: &LogRequest) -> Option<usize> {
    request.tail.filter(|_| request.cursor.is_empty()).map(|bytes| bytes.try_into().unwrap_or(usize::MAX))
}

pub(super) fn chunk(runs: &Runs, from: Cursor, request: &LogRequest) -> LogChunk {
    let whole = || lines(runs).map(|(_, time, line)| line.len() - time).sum::<usize>();
    let mut unwanted = tail(request).map_or(0, |tail| whole().saturating_sub(tail));
    let (mut data, mut at, mut position) = (Vec::new(), from, 0);
    for (second, time, line) in lines(runs).filter(|(second, ..)| *second >= from.second) {
        let seen = from.offset.saturating_sub(position);
        position += line.len();
        if seen >= line.len() {
            continue;
        } else if data.len() >= request.limit {
            break;
        }
        let skipped = unwanted.min(line.len() - seen.max(time));
        let start = seen.max(time) + skipped;
        let end = line.len().min(start + request.limit - data.len());
        unwanted -= skipped;
        data.extend_from_slice(&line[start..end]);
        // The two streams' lines may be a little out of order.
        if second > at.second {
            at = Cursor { second, offset: end };
        } else if second == at.second {
            at.offset += end - seen;
        }
    }
    LogChunk::new(data, format!("{}+{}", at.second, at.offset))
}

/// The run before the present one is read last, so that a restart between the two requests loses nothing.
fn runs(session: &Session, pod: &Value, task: &Task, options: &str, most: usize) -> Result<Runs, ApiError> {
    let (name, options) = (container(task), format!("{options}&limitBytes={most}"));
    let present = session.output(pod, &name, &options)?;
    let before = session.output(pod, &name, &format!("{options}&previous=true"))?;
    let is_same = !present.is_empty() && before.starts_with(&present);
    Ok(if is_same || before.len() >= most { vec![before] } else { vec![before, present] })
}

/// Enough of the task's output for the [`chunk`] at `from`.
pub(super) fn read(
    session: &Session,
    pod: &Value,
    task: &Task,
    from: Cursor,
    request: &LogRequest,
) -> Result<Runs, ApiError> {
    let since = jiff::Timestamp::from_second(from.second).unwrap_or_default();
    let most = if tail(request).is_some() { MOST_BYTES } else { from.offset + 2 * request.limit + 4096 };
    runs(session, pod, task, &format!("&sinceTime={since}"), most)
}

/// The end of each task's output.
pub(super) fn read_ends(session: &Session, pod: &Value, tasks: &[Task]) -> Kept {
    let end = |task| {
        let (mut runs, mut room) =
            (runs(session, pod, task, &format!("&tailLines={KEPT_LINES}"), MOST_BYTES)?, KEPT_BYTES_OF_TASK);
        for run in runs.iter_mut().rev() {
            // What is left of a line that is cut has no time, and is passed over.
            *run = run[run.len().saturating_sub(room)..].to_vec();
            room -= run.len();
        }
        Ok(Arc::new(runs))
    };
    tasks.iter().map(|task| (task.name.clone(), end(task).map_err(|error: ApiError| error.message))).collect()
}

/// The output of deleted pods, by their names. The oldest goes when it is too old, or when there is too much.
#[derive(Default)]
pub(super) struct KeptLogs {
    pods: BTreeMap<String, Kept>,
    /// Each pod's name and size, and until when it is kept.
    order: VecDeque<(String, usize, Timestamp)>,
    bytes: usize,
}

impl KeptLogs {
    pub(super) fn keep(&mut self, pod: &str, kept: Kept, now: Timestamp) {
        if !self.has(pod) {
            let output: usize = kept.values().flatten().flat_map(|runs| runs.iter()).map(Vec::len).sum();
            // A pod without output has its cost too.
            let size = output + 1024;
            self.pods.insert(pod.into(), kept);
            self.order.push_back((pod.into(), size, now + RETENTION));
            self.bytes += size;
        }
        self.forget(now);
    }

    pub(super) fn has(&self, pod: &str) -> bool {
        self.pods.contains_key(pod)
    }

    pub(super) fn get(&mut self, pod: &str, task: &str, now: Timestamp) -> Option<Result<Arc<Runs>, String>> {
        self.forget(now);
        self.pods.get(pod)?.get(task).cloned()
    }

    fn forget(&mut self, now: Timestamp) {
        while let Some((pod, size, _)) =
            self.order.pop_front_if(|(.., until)| *until <= now || self.bytes > KEPT_BYTES)
        {
            self.pods.remove(&pod);
            self.bytes -= size;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_of_any_size_give_each_byte_once_whether_or_not_the_kubelet_skips_to_the_cursor() {
        let line = |second: u8, text: &str| format!("2026-01-01T01:00:{second:02}.500000000+01:00 {text}");
        let before = [line(1, "one\n"), line(1, "\n"), line(2, "cut short")].concat();
        let all = [before, [line(2, "again and again\n"), line(4, "é last\n")].concat(), "gone".into()];
        let all: Runs = all.map(String::into_bytes).into();
        for limit in 1..50 {
            let (mut request, mut read) = (LogRequest { limit, ..LogRequest::default() }, Vec::new());
            for _ in 0..50 {
                let from = Cursor::read(&request.cursor).unwrap();
                let newer = lines(&all).filter(|(second, ..)| *second >= from.second);
                let next = chunk(&newer.map(|(.., line)| line.to_vec()).collect(), from, &request);
                assert!(next == chunk(&all, from, &request) && next.data.len() <= limit);
                read.extend(next.data);
                request.cursor = next.cursor;
            }
            assert_eq!(String::from_utf8(read).unwrap(), "one\n\ncut shortagain and again\né last\n");
        }
        let end = |tail| {
            chunk(
                &all,
                Cursor::default(),
                &LogRequest { tail: Some(tail), limit: 99, ..LogRequest::default() },
            )
        };
        assert_eq!((end(11).data, end(0).data), ("in\né last\n".into(), Vec::new()));
        assert_eq!(end(0).cursor, end(999).cursor);
    }

    #[test]
    fn kept_output_goes_when_it_is_old_or_there_is_too_much() {
        let (mut kept, now) = (KeptLogs::default(), Timestamp::default());
        let output = Arc::new(vec![vec![0; KEPT_BYTES_OF_TASK]]);
        for pod in 0..70 {
            kept.keep(&pod.to_string(), [("app".into(), Ok(output.clone()))].into(), now);
        }
        assert_eq!(["6", "7", "69"].map(|pod| kept.get(pod, "app", now).is_some()), [false, true, true]);
        assert!(kept.get("69", "app", now + RETENTION).is_none() && kept.bytes == 0);
    }
}
