//! The host's end of a queue of events.

use std::os::fd::BorrowedFd;
use std::sync::Arc;

use super::event_queue::Queue;
use super::reentry::Inside;
use super::shared::Shared;
use super::wait::Wait;
use crate::model::{Error, Event, Result};

/// A stream of events, ordered by index. Threads may share it; each event goes to one of them.
/// Dropping it unsubscribes.
pub struct Subscription {
    shared: Arc<Shared>,
    queue: Arc<Queue>,
}

impl Subscription {
    pub(super) fn new(shared: Arc<Shared>, queue: Arc<Queue>) -> Self {
        Self { shared, queue }
    }

    pub(super) fn queue(&self) -> Arc<Queue> {
        self.queue.clone()
    }

    /// The next event, if one is waiting. After shutdown and the last event, the engine's error.
    pub fn try_next(&self) -> Result<Option<Event>> {
        self.queue.pop()
    }

    /// Blocks for the next event. A callback may not wait here.
    pub fn next(&self, wait: impl Into<Wait>) -> Result<Event> {
        let wait = wait.into();
        let waiting = wait.begin();
        loop {
            if let Some(event) = self.try_next()? {
                return Ok(event);
            }
            self.shared.callbacks.refuse_from(Inside::Port, "wait for events")?;
            waiting.receive(self.queue.bell())?;
        }
    }

    /// A descriptor for `poll` that is readable exactly while [`try_next`](Self::try_next) has an
    /// event or an error to give. Do not read from it.
    pub fn descriptor(&self) -> Result<BorrowedFd<'_>> {
        self.queue.descriptor()
    }

    /// Ends the stream and wakes its readers, which get [`Error::Cancelled`] after the last event.
    pub fn close(&self) {
        self.shared.unsubscribe(&self.queue);
        self.queue.end(&Error::Cancelled);
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.close();
    }
}

impl std::fmt::Debug for Subscription {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Subscription").field("interest", &self.queue.interest).finish_non_exhaustive()
    }
}
