//! What can go wrong, classified by what the caller should do about it.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The result of a call into fleetcore.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Unless a variant says otherwise, the call changed nothing.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument or setting is wrong. Repeating cannot help.
    #[error("{0}")]
    Invalid(String),
    /// A document, such as a job file, has these problems.
    #[error("{0}")]
    Document(#[from] Problems),
    /// The call names a record that does not exist.
    #[error("{0}")]
    NotFound(String),
    /// The caller, or its credential, lacks the permission.
    #[error("{0}")]
    Denied(String),
    /// The record's present state forbids the call. It may succeed later.
    #[error("{0}")]
    Conflict(String),
    /// The call rests on records that have changed since. Read them again.
    #[error("{0}")]
    Stale(String),
    /// The call needs a component that is switched off.
    #[error("{0}")]
    Disabled(String),
    /// The input is past the limit that the message names.
    #[error("{0}")]
    Limit(String),
    /// A non-blocking call found the command queue full. Try again.
    #[error("the command queue is full")]
    Busy,
    /// The caller cancelled its wait. A command that had been queued may still take effect.
    #[error("cancelled")]
    Cancelled,
    /// The wait ran out of time. A command that had been queued may still take effect.
    #[error("{0}")]
    TimedOut(String),
    /// The engine is shutting down or has shut down.
    #[error("the engine is shut down")]
    ShutDown,
    /// A callback made a call that would wait for that same callback.
    #[error("{0}")]
    Reentrant(String),
    /// The journal could not be opened, or refused the write.
    #[error("{0}")]
    Journal(String),
    /// This engine does not lead, and serves reads only. The message names the leader if it is known.
    #[error("{0}")]
    NotLeader(String),
    /// The operating system or a provider failed the call.
    #[error("{0}")]
    Provider(String),
    /// The engine met a panic or corruption and has stopped. Every call now returns the cause.
    #[error("the engine has failed: {0}")]
    Failed(String),
}

/// A place in a document.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Position {
    /// The file's name as the host gave it; empty for text without one.
    pub file: String,
    /// Counts from 1.
    pub line: u32,
    /// Counts characters from 1.
    pub column: u32,
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.file.is_empty() {
            write!(f, "{}:", self.file)?;
        }
        write!(f, "{}:{}", self.line, self.column)
    }
}

/// One thing that is wrong with a document.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Problem {
    /// The field, by its JSON names: `TaskGroups[0].Update.Canary`. Empty for the whole document.
    pub path: String,
    /// The cause.
    pub message: String,
    /// Where the field was written, if the document came from text.
    pub position: Option<Position>,
}

impl Problem {
    /// A problem with the field at `path`.
    pub fn new(path: impl Into<String>, message: impl Into<String>) -> Self {
        Self { path: path.into(), message: message.into(), position: None }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.position {
            Some(position) => write!(f, "{position}: ")?,
            None if !self.path.is_empty() => write!(f, "{}: ", self.path)?,
            None => {}
        }
        f.write_str(&self.message)
    }
}

/// Everything that is wrong with a document. It prints one problem a line.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Problems(pub(crate) Vec<Problem>);

impl std::ops::Deref for Problems {
    type Target = [Problem];

    fn deref(&self) -> &[Problem] {
        &self.0
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (number, problem) in self.iter().enumerate() {
            write!(f, "{}{problem}", if number == 0 { "" } else { "\n" })?;
        }
        Ok(())
    }
}

impl std::error::Error for Problems {}
