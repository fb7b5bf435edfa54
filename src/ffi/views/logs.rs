//! Asking for a task's output, and the answer.

use super::show;
use crate::ffi::enums::fleetcore_log_stream;
use crate::ffi::inputs::read;
use crate::ffi::pointer::{Bool, Ptr, Text};
use crate::ffi::request::answers;
use crate::model::{LogChunk, LogRequest};

/// Which part of a task's output to read.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_log_request {
    size: usize,
    json: Text,
    /// It may be left out if the group has only one.
    task: Text,
    /// A fleetcore_log_stream.
    stream: u32,
    /// Where to go on: the `cursor` of the chunk before. Without one, that is the oldest output that is kept.
    cursor: Text,
    /// Whether, without a cursor, to start `tail` bytes before the end.
    has_tail: Bool,
    tail: u64,
    /// The most bytes in the chunk: 64 KiB by default, and never more than 1 MiB.
    limit: usize,
    /// Whether to wait until there is some output, or the task has ended. The engine does the waiting.
    follow: Bool,
}
read!(fleetcore_log_request up to follow => LogRequest, or json, |it| LogRequest {
    task: it.task.string("task")?,
    stream: fleetcore_log_stream::read(it.stream)?,
    cursor: it.cursor.string("cursor")?,
    tail: it.has_tail.get().then_some(it.tail),
    limit: it.limit,
    follow: it.follow.get(),
});
show!(LogRequest => fleetcore_log_request, |it, arena| {
    json: Text::default(),
    task: arena.text(&it.task),
    stream: fleetcore_log_stream::from(it.stream) as u32,
    cursor: arena.text(&it.cursor),
    has_tail: it.tail.is_some().into(),
    tail: it.tail.unwrap_or(0),
    limit: it.limit,
    follow: it.follow.into(),
});

/// A part of a task's output.
#[repr(C)]
pub struct fleetcore_log_chunk {
    size: usize,
    /// Bytes of any value, with no NUL after them; NULL if there are no more for now.
    data: Ptr<u8>,
    length: usize,
    /// Where the next chunk starts.
    cursor: Text,
    /// Whether the task has ended and there is no more to read.
    ended: bool,
}
show!(LogChunk => fleetcore_log_chunk, |it, arena| {
    data: arena.bytes(&it.data),
    length: it.data.len(),
    cursor: arena.text(&it.cursor),
    ended: it.ended,
});

answers! {
    LogChunk => |it, result, arena| result.log = arena.one(it);
}
