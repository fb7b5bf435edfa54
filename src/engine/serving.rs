//! What an engine knows of the thread that serves its host's queue of calls.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, ThreadId};

use parking_lot::Mutex;

use crate::os::Flag;

pub(crate) struct ServingThread {
    /// Wakes it.
    pub flag: Flag,
    id: Mutex<Option<ThreadId>>,
    /// Whether the control loop waits for it, as for a journal. It may then wait for nothing of the engine's.
    holds_the_loop: AtomicBool,
}

impl ServingThread {
    pub(super) fn new() -> io::Result<Self> {
        let id = Mutex::new(Some(thread::current().id()));
        Ok(Self { flag: Flag::new()?, id, holds_the_loop: AtomicBool::new(false) })
    }

    pub(super) fn claim(&self) {
        *self.id.lock() = Some(thread::current().id());
    }

    pub(super) fn release(&self) {
        *self.id.lock() = None;
    }

    pub(crate) fn is_this_thread(&self) -> bool {
        *self.id.lock() == Some(thread::current().id())
    }

    pub(crate) fn note_that_it_holds_the_loop(&self) {
        self.holds_the_loop.store(true, Ordering::SeqCst);
    }

    pub(super) fn holds_the_loop(&self) -> bool {
        self.holds_the_loop.load(Ordering::SeqCst)
    }
}
