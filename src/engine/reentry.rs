//! Knows when a thread is inside a callback, so that a call that would deadlock fails instead.

use std::any::Any;
use std::cell::RefCell;
use std::sync::Arc;

use crate::model::{Error, Result};

/// The kind of host code that a thread is running for an engine.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Inside {
    /// A broker, runner or cluster. It may send commands and queries.
    Port,
    /// A journal or a logger, for which the control loop may be waiting. It may not call at all.
    Sealed,
}

thread_local! {
    /// This thread's open callbacks, by the address of their engine's [`Callbacks`]. Empty between them.
    static CALLBACKS: RefCell<Vec<(usize, Inside)>> = const { RefCell::new(Vec::new()) };
}

struct CallbackGuard;

impl Drop for CallbackGuard {
    fn drop(&mut self) {
        let _ = CALLBACKS.try_with(|callbacks| callbacks.borrow_mut().pop());
    }
}

/// One engine's callbacks. Clones stand for the same engine.
#[derive(Clone, Default)]
pub(super) struct Callbacks(Arc<()>);

impl Callbacks {
    /// Runs host code, with the host's signal mask.
    pub(super) fn run<T>(&self, inside: Inside, run: impl FnOnce() -> T) -> T {
        let _ = CALLBACKS
            .try_with(|callbacks| callbacks.borrow_mut().push((Arc::as_ptr(&self.0).addr(), inside)));
        let _leave = CallbackGuard;
        crate::os::with_host_signals(run)
    }

    /// Fails if this thread is in a callback of this engine that is `inside` or stricter.
    pub(super) fn refuse_from(&self, inside: Inside, what: &str) -> Result<()> {
        let ours =
            |(engine, kind): &(usize, Inside)| *engine == Arc::as_ptr(&self.0).addr() && *kind >= inside;
        if !CALLBACKS.try_with(|callbacks| callbacks.borrow().iter().any(ours)).unwrap_or(false) {
            return Ok(());
        }
        let who = if inside == Inside::Port { "a callback" } else { "a journal or log callback" };
        Err(Error::Reentrant(format!("{who} may not {what}")))
    }
}

/// What a caught panic said.
pub(crate) fn panic_message(panic: &(dyn Any + Send)) -> String {
    let text = panic.downcast_ref::<&str>().copied().or(panic.downcast_ref::<String>().map(String::as_str));
    format!("panic: {}", text.unwrap_or("no message"))
}
