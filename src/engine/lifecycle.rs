//! The engine as its owner sees it: time, and the end.

use std::convert::Infallible;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossbeam::channel::{self, Receiver, RecvTimeoutError};
use parking_lot::Mutex;

use super::core::Core;
use super::handle::{Blocking, Handle};
use super::manual::Manual;
use super::reentry::Inside;
use super::shared::Shared;
use super::threaded;
use crate::model::{Error, Result};

/// How long dropping an engine waits for its shutdown.
const DROP_TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// A running fleetcore. Its calls are those of [`Handle`], grouped by noun.
///
/// Dropping it shuts it down, waiting up to ten seconds. Workloads keep running.
pub struct Engine {
    handle: Handle,
    fleet_id: String,
    control: Control,
}

/// What runs the turns.
enum Control {
    Thread(ControlThread),
    Manual(Arc<Manual>),
}

struct ControlThread {
    /// Disconnects when the thread has let go of everything.
    ended: Receiver<Infallible>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Engine {
    pub(super) fn start(shared: Arc<Shared>, core: Core, fleet_id: String) -> Result<Self> {
        let control = match shared.settings.manual_clock {
            true => {
                let manual = Arc::new(Manual::new(core));
                shared.manual_loop.get_or_init(|| manual.clone());
                Control::Manual(manual)
            }
            false => {
                let (alive, ended) = channel::bounded(0);
                let shared = shared.clone();
                let thread = crate::os::spawn("fleetcore".into(), move || {
                    threaded::run(&shared, core);
                    drop(alive);
                    shared.callbacks.wake_serving_thread();
                });
                let thread = thread
                    .map_err(|error| Error::Provider(format!("cannot start the control thread: {error}")))?;
                Control::Thread(ControlThread { ended, thread: Mutex::new(Some(thread)) })
            }
        };
        Ok(Self { handle: Handle::new(shared, Blocking::default()), fleet_id, control })
    }

    /// A handle for callbacks and other threads. It does not keep the engine running.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// The id with which providers mark what belongs to this fleet, as it was at opening.
    pub fn fleet_id(&self) -> &str {
        &self.fleet_id
    }

    /// Moves the manual clock on, running timers and callbacks on this thread until all is quiet.
    /// Commands alone call no broker or runner: advance by zero to have that done.
    pub fn advance(&self, duration: Duration) -> Result<()> {
        match &self.control {
            Control::Manual(manual) => manual.advance(&self.handle.shared, duration),
            Control::Thread(_) => Err(Error::Disabled("the manual clock is not enabled".into())),
        }
    }

    /// How far the manual clock has to advance until something is due: zero while a call to a port waits, and
    /// none if nothing is timed.
    pub fn next_timer(&self) -> Result<Option<Duration>> {
        match &self.control {
            Control::Manual(manual) => manual.next_timer(&self.handle.shared),
            Control::Thread(_) => Err(Error::Disabled("the manual clock is not enabled".into())),
        }
    }

    /// Begins a [`shutdown`](Self::shutdown) without waiting for it. Go on serving the
    /// [queue](crate::Builder::queue), and answer every call, until [`has_shut_down`](Self::has_shut_down).
    /// On the manual clock it is the whole shutdown.
    pub fn begin_shutdown(&self) -> Result<()> {
        if let Control::Manual(_) = self.control {
            return self.shutdown(LONGEST_TIMEOUT);
        }
        self.handle.shared.set_abandoned(false);
        self.handle.shared.close(Error::ShutDown);
        Ok(())
    }

    /// Whether the engine's threads have ended and its ports have been dropped. It does not wait for that.
    pub fn has_shut_down(&self) -> bool {
        match &self.control {
            Control::Thread(thread) => thread.join(Instant::now()),
            Control::Manual(manual) => manual.has_finished(),
        }
    }

    /// Refuses further calls, wakes waiting ones, cancels callbacks, journals their outcomes and
    /// joins the engine's threads. Workloads keep running. After it succeeds, no callback runs and
    /// the ports have been dropped. Any thread may call it, more than once, but no callback.
    ///
    /// If a callback outlasts `timeout`, the error names it. No new callback starts then, what the
    /// stuck one uses stays alive until it returns, and the shutdown can be tried again.
    pub fn shutdown(&self, timeout: Duration) -> Result<()> {
        let shared = &self.handle.shared;
        shared.callbacks.refuse_from(Inside::Port, "shut the engine down")?;
        shared.set_abandoned(false);
        shared.close(Error::ShutDown);
        let deadline = Instant::now() + timeout.min(LONGEST_TIMEOUT);
        let ended = match &self.control {
            Control::Thread(thread) => thread.join(deadline),
            Control::Manual(manual) => manual.finish(shared, deadline),
        };
        if ended {
            return Ok(());
        }
        shared.set_abandoned(true);
        shared.end_subscriptions();
        let names = shared.unfinished();
        let waiting_for = if names.is_empty() { "the control loop".into() } else { names.join(", ") };
        Err(Error::TimedOut(format!("shutdown timed out after {timeout:?}, waiting for {waiting_for}")))
    }
}

impl ControlThread {
    fn join(&self, deadline: Instant) -> bool {
        let ended = self.ended.recv_deadline(deadline) == Err(RecvTimeoutError::Disconnected);
        if ended {
            // The lock is held meanwhile, so that a second caller also returns only after the join.
            let mut thread = self.thread.lock();
            thread.take().map(JoinHandle::join);
        }
        ended
    }
}

impl std::ops::Deref for Engine {
    type Target = Handle;

    fn deref(&self) -> &Handle {
        &self.handle
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        let shared = &self.handle.shared;
        // After a shutdown that timed out, or from a callback, the control thread ends by itself.
        if shared.is_abandoned() || self.shutdown(DROP_TIMEOUT).is_err() {
            shared.close(Error::ShutDown);
            // The manual clock has no such thread, so the ports are detached here if none is in use.
            if let Control::Manual(manual) = &self.control {
                manual.finish(shared, Instant::now());
            }
        }
    }
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Engine").field("fleet_id", &self.fleet_id).finish_non_exhaustive()
    }
}
