//! A queue from which one thread of the host's takes the calls to its ports.

use std::collections::VecDeque;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use crossbeam::channel::{self, Sender};
use parking_lot::Mutex;

use super::reentry::is_sealed;
use super::serving::ServingThread;
use crate::model::{Error, Result};
use crate::ports::PortError;

/// Carries messages of the host's own type from its ports to its event loop. Clones share one queue.
///
/// A port's method calls [`ask`](Self::ask), which holds its worker until the loop has answered. The loop
/// polls the descriptor, calls [`take`](Self::take), and answers through each [`Responder`] at once or later. Give the
/// queue to [`Builder::queue`](crate::Builder::queue) too.
///
/// The *serving thread* is the one that last took from the queue, and at first the one that made it.
pub struct CallQueue<T> {
    pub(super) serving: Arc<ServingThread>,
    /// None once it is closed.
    messages: Arc<Mutex<Option<VecDeque<T>>>>,
}

/// Answers one call. Dropping it fails the call.
#[derive(Debug)]
pub struct Responder<R>(Sender<R>);

impl<R> Responder<R> {
    /// Gives the answer. It never blocks.
    pub fn send(self, answer: R) {
        let _ = self.0.send(answer);
    }
}

impl<T> CallQueue<T> {
    /// An empty queue, for one engine.
    pub fn new() -> Result<Self> {
        let failure = |error| Error::Provider(format!("cannot make the queue's descriptor: {error}"));
        let messages = Arc::new(Mutex::new(Some(VecDeque::new())));
        Ok(Self { serving: Arc::new(ServingThread::new().map_err(failure)?), messages })
    }

    /// Queues the message, and blocks until it is answered. It fails if the responder is dropped or the
    /// queue closed, and on the serving thread, which would wait for itself.
    pub fn ask<R>(&self, message: impl FnOnce(Responder<R>) -> T) -> Result<R, PortError> {
        if self.serving.is_this_thread() {
            return Err(PortError::Rejected("a port was called on the thread that serves its queue".into()));
        }
        if is_sealed() {
            self.serving.note_that_it_holds_the_loop();
        }
        let (sender, answer) = channel::bounded(1);
        self.tell(message(Responder(sender)));
        answer.recv().map_err(|_| PortError::Failed("the host's queue gave no answer".into()))
    }

    /// Queues a message that needs no answer, such as a port's `attach`. It never blocks.
    pub fn tell(&self, message: T) {
        if let Some(messages) = &mut *self.messages.lock() {
            messages.push_back(message);
            self.serving.flag.set();
        }
    }

    /// The oldest message, if there is one. It never blocks.
    pub fn take(&self) -> Option<T> {
        self.serving.claim();
        let mut messages = self.messages.lock();
        let first = messages.as_mut().and_then(VecDeque::pop_front);
        if messages.as_ref().is_none_or(VecDeque::is_empty) {
            self.serving.flag.clear();
        }
        first
    }

    /// Fails the calls that wait in the queue, and all later ones.
    pub fn close(&self) {
        let dropped = self.messages.lock().take();
        self.serving.release();
        drop(dropped);
    }
}

#[cfg(feature = "ffi")]
impl<T> CallQueue<T> {
    pub(crate) fn serving(&self) -> &ServingThread {
        &self.serving
    }

    pub(crate) fn len(&self) -> usize {
        self.messages.lock().as_ref().map_or(0, VecDeque::len)
    }
}

/// It is readable while there is a message. It also becomes so, until the next [`take`](CallQueue::take), when
/// the engine has opened or ended, and when a [`Ticket`](crate::Ticket) that notifies nobody has its answer.
/// Do not read from it.
impl<T> AsFd for CallQueue<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.serving.flag.as_fd()
    }
}

impl<T> Clone for CallQueue<T> {
    fn clone(&self) -> Self {
        Self { serving: self.serving.clone(), messages: self.messages.clone() }
    }
}

impl<T> std::fmt::Debug for CallQueue<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("CallQueue").finish_non_exhaustive()
    }
}
