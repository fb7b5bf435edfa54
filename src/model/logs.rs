//! Reading a task's output.

use serde::{Deserialize, Serialize};

use super::{bytes, word_enum};

word_enum! {
    /// One of a task's two outputs.
    LogStream {
        /// Standard output.
        Stdout = "stdout",
        /// Standard error.
        Stderr = "stderr",
    }
}

/// Which part of a task's output to read.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct LogRequest {
    /// The task's name. It may be empty if the group has only one.
    pub task: String,
    /// Which output.
    pub stream: LogStream,
    /// Where to go on: the `cursor` of the chunk before. Empty is the oldest output that is kept.
    pub cursor: String,
    /// Without a cursor, starts this many bytes before the end.
    pub tail: Option<u64>,
    /// The most bytes in the chunk: 64 KiB if zero, and never more than 1 MiB.
    pub limit: usize,
    /// Whether to wait until there is some output, or the task has ended. The engine does the waiting.
    pub follow: bool,
}

impl LogRequest {
    /// The task's standard output, from its start.
    pub fn new(task: impl Into<String>) -> Self {
        Self { task: task.into(), ..Self::default() }
    }
}

/// A part of a task's output.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct LogChunk {
    /// The bytes. It is empty if there is no more for now.
    #[serde(serialize_with = "bytes::serialize")]
    #[cfg_attr(test, schemars(with = "String"))]
    pub data: Vec<u8>,
    /// Where the next chunk starts. Only the runner that gave it can read it.
    pub cursor: String,
    /// Whether the task has ended and there is no more to read. The engine sets it.
    pub ended: bool,
}

impl LogChunk {
    /// These bytes, which end at `cursor`.
    pub fn new(data: impl Into<Vec<u8>>, cursor: impl Into<String>) -> Self {
        Self { data: data.into(), cursor: cursor.into(), ended: false }
    }
}
