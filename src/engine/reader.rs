//! Runs long queries on a snapshot of the store, one at a time, on a thread that lasts as long as each.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;

use crossbeam::channel::{self, Receiver};
use parking_lot::Mutex;

use super::controllers::Outcome;
use super::reentry::panic_message;
use super::shared::Shared;
use crate::model::{Error, Result, Timestamp};
use crate::store::{Snapshot, Store};

#[derive(Default)]
pub(super) struct Reader {
    is_busy: AtomicBool,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Reader {
    /// Waits for the query that is running, if one is.
    pub(super) fn join(&self) {
        self.thread.lock().take().map(JoinHandle::join);
    }
}

type Read<T> = Box<dyn FnOnce(Snapshot, Timestamp) -> T + Send>;

/// A query that is too long for the control loop.
pub(super) struct LongQuery<T> {
    shared: Arc<Shared>,
    /// None once it has begun.
    read: Option<Read<T>>,
    answer: Option<Receiver<T>>,
}

impl<T: Send + 'static> LongQuery<T> {
    pub(super) fn new(
        shared: Arc<Shared>,
        read: impl FnOnce(Snapshot, Timestamp) -> T + Send + 'static,
    ) -> Self {
        Self { shared, read: Some(Box::new(read)), answer: None }
    }

    /// Begins it on `store` if the reader is free, and gives the answer if that has come. Only the
    /// loop calls this, between turns, and it is woken whenever there is reason to call again.
    pub(super) fn poll(&mut self, store: &Store, now: Timestamp) -> Result<Option<T>> {
        let reader = &self.shared.reader;
        let Some(read) = self.read.take_if(|_| !reader.is_busy.load(Ordering::SeqCst)) else {
            return Ok(self.answer.as_ref().and_then(|answer| answer.try_recv().ok()));
        };
        let snapshot = store.snapshot();
        if self.shared.manual.is_some() {
            return Ok(Some(read(snapshot, now)));
        }
        reader.join();
        reader.is_busy.store(true, Ordering::SeqCst);
        let (shared, (sender, receiver)) = (self.shared.clone(), channel::bounded(1));
        let thread = crate::os::spawn("fleetcore-read".into(), move || {
            let result = catch_unwind(AssertUnwindSafe(|| drop(sender.send(read(snapshot, now)))));
            shared.reader.is_busy.store(false, Ordering::SeqCst);
            let panicked = |panic: Box<_>| Outcome::Panic(format!("a query: {}", panic_message(&*panic)));
            shared.deliver(result.map_or_else(panicked, |()| Outcome::Nothing));
        });
        *reader.thread.lock() = Some(thread.map_err(|error| {
            reader.is_busy.store(false, Ordering::SeqCst);
            Error::Provider(format!("cannot start a thread for the query: {error}"))
        })?);
        self.answer = Some(receiver);
        Ok(None)
    }
}
