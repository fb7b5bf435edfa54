//! What comes before a task's start: how far that has got, and its artifacts.

use std::io;

use super::artifact::{self, Cancel, FetchError};
use super::beneath::Owner;
use super::errands::{Errand, Errands, Kind};
use super::program::{self, AllocationContext};
use crate::model::job::Task;

/// Why a task cannot start now.
pub(super) enum Obstacle {
    /// Something is under way, and this may be said of it.
    Wait(Option<String>),
    /// A failure that the restart policy decides about.
    Passing(String),
    /// A failure that repeating cannot mend.
    Lasting(String),
}

impl Obstacle {
    /// Only a host that is short of something may do better later.
    pub(super) fn of(what: impl std::fmt::Display, error: &io::Error) -> Self {
        use libc::{EAGAIN, EDQUOT, EMFILE, ENFILE, ENOMEM, ENOSPC, ETXTBSY};
        let message = format!("{what}: {error}");
        match error.raw_os_error() {
            Some(EAGAIN | EDQUOT | EMFILE | ENFILE | ENOMEM | ENOSPC | ETXTBSY) => Self::Passing(message),
            _ => Self::Lasting(message),
        }
    }
}

/// Whose the files are that are written for `task`.
pub(super) fn owner_of(task: &Task) -> io::Result<Owner> {
    let user = program::user_of(task)?;
    Ok(user.map_or_else(Owner::default, |user| Owner { uid: Some(user.uid), gid: Some(user.gid) }))
}

/// The fetching of all of a task's artifacts. Dropping it cancels it.
pub(super) struct Download {
    errand: Errand<Result<(), FetchError>>,
    cancel: Cancel,
}

impl Download {
    pub(super) fn start(
        context: &AllocationContext,
        task: &Task,
        errands: &Errands,
    ) -> Result<Self, Obstacle> {
        let (assignment, directory) = (context.assignment.clone(), context.dir.task(&task.name));
        let (task, cancel) = (task.clone(), Cancel::default());
        let shared = cancel.clone();
        let errand = errands
            .start(Kind::Download, move |_| {
                artifact::fetch(&assignment, &task, &directory, owner_of(&task)?, &shared)
            })
            .map_err(|error| Obstacle::of("cannot start to download", &error))?;
        Ok(Self { errand, cancel })
    }

    /// How it has ended, given once.
    pub(super) fn take_result(&self) -> Option<Result<(), Obstacle>> {
        Some(self.errand.take_result()?.map_err(|error| match error {
            FetchError::Permanent(message) => Obstacle::Lasting(message),
            other => Obstacle::Passing(other.to_string()),
        }))
    }

    /// Says whether it has let go of the task's directory. If not, its errand's end will be announced.
    pub(super) fn cancel(&self) -> bool {
        self.cancel.cancel();
        self.errand.withdraw()
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        self.cancel();
    }
}
