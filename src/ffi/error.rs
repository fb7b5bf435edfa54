//! Statuses, the error object, and the guard around every export.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use super::pointer::{Arena, Out, Owned, Ptr, Text, free_from_c, into_c};
use super::views::Show;
use crate::engine::panic_message;
use crate::model::{Error, Problem};

/// How a call went. Unless a value says otherwise, a call that failed changed nothing.
#[repr(u32)]
#[derive(Clone, Copy, PartialEq)]
pub enum fleetcore_status {
    /// It succeeded.
    Ok = 0,
    /// An argument or setting is wrong. Repeating cannot help.
    Invalid = 1,
    /// A document, such as a job file, has the problems that the error lists.
    Document = 2,
    /// The call names a record that does not exist.
    NotFound = 3,
    /// The record's present state forbids the call. It may succeed later.
    Conflict = 4,
    /// The call rests on records that have changed since. Read them again.
    Stale = 5,
    /// The call needs a component that is switched off.
    Disabled = 6,
    /// The input is past the limit that the message names.
    Limit = 7,
    /// A non-blocking request found the queue full. Try again.
    Busy = 8,
    /// The wait was cancelled. A command may still take effect.
    Cancelled = 9,
    /// The wait ran out of time. A command may still take effect.
    TimedOut = 10,
    /// The engine is shutting down or has shut down.
    ShutDown = 11,
    /// A callback made a call that would wait for that same callback.
    Reentrant = 12,
    /// The journal could not be opened, or refused the write.
    Journal = 13,
    /// This engine does not lead, and serves reads only. The message names the leader if it is known.
    NotLeader = 14,
    /// The operating system or a provider failed the call.
    Provider = 15,
    /// The engine met a panic or corruption and has stopped. Every call now returns the cause.
    Failed = 16,
    /// This call met a bug in the library.
    Panic = 17,
    /// The result has no answer yet.
    Pending = 18,
    /// The caller, or its credential, lacks the permission.
    Denied = 19,
}

/// Why a call failed.
#[repr(C)]
pub struct fleetcore_error {
    size: usize,
    /// The library's own.
    internal: Ptr<c_void>,
    status: fleetcore_status,
    /// The cause. For a document it has one problem a line, as `file:line:column: cause`.
    message: Text,
    /// What is wrong with a document.
    problems: Ptr<Ptr<fleetcore_problem>>,
    problem_count: usize,
}

/// One thing that is wrong with a document.
#[repr(C)]
pub struct fleetcore_problem {
    size: usize,
    /// The field, by its JSON names: `TaskGroups[0].Update.Canary`.
    path: Text,
    message: Text,
    file: Text,
    /// Lines and columns count from 1, and are 0 when the problem has no place.
    line: u32,
    column: u32,
}

impl Owned for fleetcore_error {
    type Backing = Arena;

    fn internal(&self) -> &Ptr<c_void> {
        &self.internal
    }
}

impl Show for Problem {
    type View = fleetcore_problem;

    fn show(&self, arena: &Arena) -> fleetcore_problem {
        let position = self.position.clone().unwrap_or_default();
        fleetcore_problem {
            size: size_of::<fleetcore_problem>(),
            path: arena.text(&self.path),
            message: arena.text(&self.message),
            file: arena.text(position.file),
            line: position.line,
            column: position.column,
        }
    }
}

/// An [`Error`], or one of the two failures that only C has.
pub(super) enum Failure {
    Error(Error),
    Panic(String),
    Pending,
}

impl<E: Into<Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

impl Failure {
    fn status(&self) -> fleetcore_status {
        use fleetcore_status as Status;
        match self {
            Self::Error(Error::Invalid(_)) => Status::Invalid,
            Self::Error(Error::Document(_)) => Status::Document,
            Self::Error(Error::NotFound(_)) => Status::NotFound,
            Self::Error(Error::Denied(_)) => Status::Denied,
            Self::Error(Error::Conflict(_)) => Status::Conflict,
            Self::Error(Error::Stale(_)) => Status::Stale,
            Self::Error(Error::Disabled(_)) => Status::Disabled,
            Self::Error(Error::Limit(_)) => Status::Limit,
            Self::Error(Error::Busy) => Status::Busy,
            Self::Error(Error::Cancelled) => Status::Cancelled,
            Self::Error(Error::TimedOut(_)) => Status::TimedOut,
            Self::Error(Error::ShutDown) => Status::ShutDown,
            Self::Error(Error::Reentrant(_)) => Status::Reentrant,
            Self::Error(Error::Journal(_)) => Status::Journal,
            Self::Error(Error::NotLeader(_)) => Status::NotLeader,
            Self::Error(Error::Provider(_)) => Status::Provider,
            Self::Error(Error::Failed(_)) => Status::Failed,
            Self::Panic(_) => Status::Panic,
            Self::Pending => Status::Pending,
        }
    }

    fn for_c(&self) -> Box<fleetcore_error> {
        let arena = Arena::default();
        let message = match self {
            Self::Error(error) => arena.text(error.to_string()),
            Self::Panic(message) => arena.text(message),
            Self::Pending => arena.text("the request has no answer yet"),
        };
        let (problems, problem_count) = match self {
            Self::Error(Error::Document(problems)) => (arena.list(problems.iter()), problems.len()),
            _ => Default::default(),
        };
        let (size, status) = (size_of::<fleetcore_error>(), self.status());
        into_c(arena, |internal| fleetcore_error { size, internal, status, message, problems, problem_count })
    }
}

/// The body of every export that returns a status.
pub(super) fn guard(
    error: Out<Box<fleetcore_error>>,
    body: impl FnOnce() -> Result<(), Failure>,
) -> fleetcore_status {
    report(error, catch_unwind(AssertUnwindSafe(body)))
}

#[inline(never)]
fn report(
    error: Out<Box<fleetcore_error>>,
    outcome: thread::Result<Result<(), Failure>>,
) -> fleetcore_status {
    let failure = match outcome {
        Ok(Ok(())) => return fleetcore_status::Ok,
        Ok(Err(failure)) => failure,
        Err(panic) => Failure::Panic(panic_message(&*panic)),
    };
    if let Some(error) = error {
        error.write(failure.for_c());
    }
    failure.status()
}

/// The body of an export whose one output, `name`, is what `make` gives.
pub(super) fn guard_output<T>(
    (output, name): (Out<T>, &str),
    error: Out<Box<fleetcore_error>>,
    make: impl FnOnce() -> Result<T, Failure>,
) -> fleetcore_status {
    guard(error, || {
        super::pointer::required(output, name)?.write(make()?);
        Ok(())
    })
}

/// The body of every export that frees.
pub(super) fn guard_free(body: impl FnOnce()) {
    drop(catch_unwind(AssertUnwindSafe(body)));
}

/// Frees an error.
/// [Never blocks. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_error_free(error: *mut fleetcore_error) {
    guard_free(|| free_from_c(error.into()));
}

#[cfg(test)]
mod tests {
    use std::mem::MaybeUninit;

    use super::*;

    #[test]
    fn a_panic_becomes_a_status_with_its_message() {
        let mut error = MaybeUninit::uninit();
        assert!(guard(Some(&mut error), || panic!("a\0bug")) == fleetcore_status::Panic);
        // SAFETY: a failure writes the error.
        let error = unsafe { error.assume_init() };
        assert_eq!(error.message.get("message"), Ok("panic: a\u{fffd}bug"));
        fleetcore_error_free(Box::into_raw(error));
    }
}
