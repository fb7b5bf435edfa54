//! Fetching and unpacking a task's artifacts.

mod download;
mod tree;
mod unpack;

use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use ureq::Agent;

use super::beneath::{self, Owner};
use crate::model::Assignment;
use crate::model::job::Task;
use crate::model::job::artifact::Plan;

/// What one artifact may take.
#[derive(Debug, Clone, Copy)]
pub(super) struct Limits {
    pub(super) download_bytes: u64,
    pub(super) unpacked_bytes: u64,
    /// Files, directories and links.
    pub(super) entries: u64,
    /// How long a server may send nothing.
    pub(super) stall: Duration,
    /// How long one request may take.
    pub(super) request: Duration,
}

pub(super) const LIMITS: Limits = Limits {
    download_bytes: 4 << 30,
    unpacked_bytes: 8 << 30,
    entries: 100_000,
    stall: Duration::from_secs(60),
    request: Duration::from_secs(30 * 60),
};

/// Why an artifact is not in place. No message shows credentials, headers or a query.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(super) enum FetchError {
    #[error("the download was cancelled")]
    Cancelled,
    /// Repeating may help.
    #[error("{0}")]
    Transient(String),
    /// Repeating cannot help until the job or the file changes.
    #[error("{0}")]
    Permanent(String),
}

impl FetchError {
    fn within(self, context: impl std::fmt::Display) -> Self {
        match self {
            Self::Cancelled => Self::Cancelled,
            Self::Transient(cause) => Self::Transient(format!("{context}: {cause}")),
            Self::Permanent(cause) => Self::Permanent(format!("{context}: {cause}")),
        }
    }
}

/// An error from a file or a decoder. Only a machine that is short of something may do better later.
impl From<io::Error> for FetchError {
    fn from(error: io::Error) -> Self {
        use libc::{EDQUOT, EIO, EMFILE, ENFILE, ENOMEM, ENOSPC};
        match error.raw_os_error() {
            Some(EDQUOT | EIO | EMFILE | ENFILE | ENOMEM | ENOSPC) => Self::Transient(error.to_string()),
            _ => Self::Permanent(error.to_string()),
        }
    }
}

/// Ends a [`fetch`] from another thread.
#[derive(Clone, Default)]
pub(super) struct Cancel(Arc<Mutex<Cancellation>>);

#[derive(Default)]
struct Cancellation {
    is_cancelled: bool,
    /// Of the request under way.
    agent: Option<Agent>,
}

impl Cancel {
    /// It does not block. The fetch ends at once, unless it is resolving a name or connecting.
    pub(super) fn cancel(&self) {
        let mut state = self.0.lock();
        state.is_cancelled = true;
        if let Some(agent) = state.agent.take() {
            agent.shutdown();
        }
    }

    fn check(&self) -> Result<(), FetchError> {
        if self.0.lock().is_cancelled { Err(FetchError::Cancelled) } else { Ok(()) }
    }

    fn interrupt(&self, agent: Option<Agent>) -> Result<(), FetchError> {
        self.0.lock().agent = agent;
        self.check()
    }
}

/// Puts the artifacts of `task` in place, in order. It blocks, and is safe to repeat. Those with `chown` are given
/// to `owner`.
pub(super) fn fetch(
    assignment: &Assignment,
    task: &Task,
    task_dir: &Path,
    owner: Owner,
    cancel: &Cancel,
) -> Result<(), FetchError> {
    for artifact in task.artifacts() {
        let plan = artifact.plan(assignment, task).map_err(FetchError::Permanent)?;
        let owner = if plan.chown { owner } else { Owner::default() };
        Fetch { plan: &plan, task_dir, owner, cancel, limits: LIMITS }.run()?;
    }
    Ok(())
}

/// The fetching of one artifact.
pub(super) struct Fetch<'a> {
    pub(super) plan: &'a Plan,
    pub(super) task_dir: &'a Path,
    pub(super) owner: Owner,
    pub(super) cancel: &'a Cancel,
    pub(super) limits: Limits,
}

impl Fetch<'_> {
    pub(super) fn run(&self) -> Result<(), FetchError> {
        let result = beneath::scratch(self.task_dir).map_err(FetchError::from).and_then(|mut file| {
            self.download(&mut file)?;
            self.place(file)
        });
        // This closes the connections, and tells an interrupted request from one that failed.
        self.cancel.interrupt(None)?;
        result.map_err(|error| error.within(format_args!("cannot fetch {}", self.plan.shown)))
    }
}

/// The bytes that may still be copied.
struct Budget<'a> {
    cancel: &'a Cancel,
    what: &'static str,
    limit_bytes: u64,
    used_bytes: u64,
}

impl Budget<'_> {
    fn spend(&mut self, bytes: u64) -> Result<(), FetchError> {
        self.used_bytes = self.used_bytes.saturating_add(bytes);
        if self.used_bytes > self.limit_bytes {
            return Err(self.exceeded());
        }
        self.cancel.check()
    }

    fn exceeded(&self) -> FetchError {
        FetchError::Permanent(format!("{} has more than {} bytes", self.what, self.limit_bytes))
    }

    /// Copies to the end, and gives the count. `unreadable` judges an error of `from`.
    fn copy(
        &mut self,
        from: &mut dyn Read,
        to: &mut dyn Write,
        unreadable: fn(io::Error) -> FetchError,
    ) -> Result<u64, FetchError> {
        let (mut buffer, before) = (vec![0; 64 << 10], self.used_bytes);
        loop {
            match from.read(&mut buffer) {
                Ok(0) => return Ok(self.used_bytes - before),
                Ok(count) => {
                    self.spend(count as u64)?;
                    to.write_all(&buffer[..count])?;
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => self.cancel.check()?,
                Err(error) => return Err(unreadable(error)),
            }
        }
    }
}
