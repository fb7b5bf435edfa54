//! The engine without threads: callers run the turns, and `advance` runs timers and callbacks.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crossbeam::channel::{self, Receiver, Sender};
use parking_lot::Mutex;

use super::core::Core;
use super::reentry::Inside;
use super::shared::{ManualLoop, Shared};
use super::wait::{Wait, Waiting};
use crate::model::{Result, Timestamp};

pub(super) struct Manual {
    /// None once the engine has shut down.
    core: Mutex<Option<Core>>,
    /// Held throughout an `advance`, and so while any port's callback runs.
    advancing: Mutex<()>,
    unsure: AtomicBool,
    /// Holds a message while a thread runs turns. Unlike `core`, it can be awaited with a cancel token.
    turn_lock: (Sender<()>, Receiver<()>),
}

impl ManualLoop for Manual {
    fn is_unsure(&self) -> bool {
        self.unsure.load(Ordering::SeqCst)
    }

    fn settle(&self, shared: &Arc<Shared>, waiting: &Waiting) -> Result<Option<Timestamp>> {
        waiting.send(&self.turn_lock.0, ())?;
        let next = self.run_turns(shared);
        let _ = self.turn_lock.1.try_recv();
        Ok(next)
    }
}

impl Manual {
    pub(super) fn new(core: Core) -> Self {
        let (advancing, unsure) = Default::default();
        Self { core: Mutex::new(Some(core)), advancing, unsure, turn_lock: channel::bounded(1) }
    }

    fn run_turns(&self, shared: &Arc<Shared>) -> Option<Timestamp> {
        let mut guard = self.core.lock();
        let core = guard.as_mut()?;
        loop {
            core.turn(shared);
            self.unsure.store(core.is_unsure(), Ordering::SeqCst);
            let deadline = core.deadline().filter(|_| !shared.is_closed());
            let has_input =
                !shared.outcomes.1.is_empty() || !(shared.inputs.1.is_empty() || core.is_unsure());
            if !has_input && deadline.is_none_or(|deadline| deadline > shared.clock.now()) {
                return deadline;
            }
        }
    }

    pub(super) fn advance(&self, shared: &Arc<Shared>, duration: Duration) -> Result<()> {
        shared.callbacks.refuse_from(Inside::Port, "advance the clock")?;
        shared.check_open()?;
        let _advancing = self.advancing.lock();
        let target = shared.clock.now() + duration;
        loop {
            let next = self.settle(shared, &Wait::FOREVER.begin())?;
            shared.check_open()?;
            if let Some(call) = shared.pool.take(shared.clock.now()) {
                shared.pool.run(call);
            } else if shared.clock.now() < target {
                shared.clock.advance_to(next.map_or(target, |next| next.min(target)));
            } else {
                return Ok(());
            }
        }
    }

    pub(super) fn next_timer(&self, shared: &Arc<Shared>) -> Result<Option<Duration>> {
        shared.callbacks.refuse_from(Inside::Sealed, "call the engine")?;
        let next = self.settle(shared, &Wait::FOREVER.begin())?;
        shared.check_open()?;
        Ok(if shared.pool.has_call_to_start() {
            Some(Duration::ZERO)
        } else {
            next.map(|it| it.since(shared.clock.now()))
        })
    }

    pub(super) fn has_finished(&self) -> bool {
        self.core.try_lock().is_some_and(|core| core.is_none())
    }

    /// Ends a closed engine on this thread. False if a callback is still running at `deadline`.
    pub(super) fn finish(&self, shared: &Arc<Shared>, deadline: Instant) -> bool {
        let Some(_advancing) = self.advancing.try_lock_until(deadline) else { return false };
        if shared.host_calls.try_write_until(deadline).is_none() {
            return false;
        }
        let Some(core) = self.core.try_lock_until(deadline).map(|mut core| core.take()) else {
            return false;
        };
        if let Some(mut core) = core {
            core.turn(shared);
            core.finish(shared);
        }
        true
    }
}
