//! Knows when a thread is inside a callback, so that a call that would deadlock fails instead.

use std::any::Any;
use std::cell::RefCell;
use std::sync::Arc;

use super::serving::ServingThread;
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
pub(super) struct Callbacks(Arc<Option<Arc<ServingThread>>>);

/// Whether this thread runs host code for which a control loop may be waiting.
pub(super) fn is_sealed() -> bool {
    CALLBACKS
        .try_with(|all| all.borrow().iter().any(|(_, inside)| *inside == Inside::Sealed))
        .unwrap_or(false)
}

impl Callbacks {
    pub(super) fn new(serving: Option<Arc<ServingThread>>) -> Self {
        Self(Arc::new(serving))
    }

    pub(super) fn wake_serving_thread(&self) {
        if let Some(serving) = &*self.0 {
            serving.flag.set();
        }
    }

    /// Whether the control loop may be waiting for this thread to serve its queue.
    pub(super) fn is_awaited_here(&self) -> bool {
        (*self.0).as_ref().is_some_and(|it| it.holds_the_loop() && it.is_this_thread())
    }

    /// Fails where the control loop could not answer a call that waits.
    pub(super) fn refuse_blocking(&self) -> Result<()> {
        if self.is_awaited_here() {
            let rule =
                "the thread that serves a journal from its queue may make only calls that do not block";
            return Err(Error::Reentrant(rule.into()));
        }
        Ok(())
    }

    /// Runs host code, with the host's signal mask.
    pub(super) fn run<T>(&self, inside: Inside, run: impl FnOnce() -> T) -> T {
        let _ = CALLBACKS
            .try_with(|callbacks| callbacks.borrow_mut().push((Arc::as_ptr(&self.0).addr(), inside)));
        let _leave = CallbackGuard;
        crate::os::with_host_signals(run)
    }

    /// Fails if this thread is in a callback of this engine that is `inside` or stricter. The thread that
    /// serves the ports' queue always counts as inside a port.
    pub(super) fn refuse_from(&self, inside: Inside, what: &str) -> Result<()> {
        if inside == Inside::Port && (*self.0).as_ref().is_some_and(|it| it.is_this_thread()) {
            return Err(Error::Reentrant(format!(
                "the thread that serves the queue may not block to {what}"
            )));
        }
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
