//! Runs long queries on a snapshot of the store, one at a time, on a thread that lasts as long as each.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;

use crossbeam::channel::{self, Receiver, Sender};
use parking_lot::Mutex;

use super::outcome::Outcome;
use super::reentry::panic_message;
use crate::model::{Error, Result, Timestamp};
use crate::store::{Snapshot, Store};

pub(super) struct Reader {
    /// None on the manual clock, where a query runs on its caller's thread.
    outcomes: Option<Sender<Outcome>>,
    is_busy: AtomicBool,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Reader {
    pub(super) fn new(outcomes: Option<Sender<Outcome>>) -> Self {
        Self { outcomes, is_busy: AtomicBool::new(false), thread: Mutex::default() }
    }

    /// Waits for the query that is running, if one is.
    pub(super) fn join(&self) {
        self.thread.lock().take().map(JoinHandle::join);
    }
}

type Read<T> = Box<dyn FnOnce(Snapshot, Timestamp) -> T + Send>;

/// A query that is too long for the control loop.
pub(super) struct LongQuery<T> {
    reader: Arc<Reader>,
    /// None once it has begun.
    read: Option<Read<T>>,
    answer: Option<Receiver<T>>,
}

impl<T: Send + 'static> LongQuery<T> {
    pub(super) fn new(
        reader: Arc<Reader>,
        read: impl FnOnce(Snapshot, Timestamp) -> T + Send + 'static,
    ) -> Self {
        Self { reader, read: Some(Box::new(read)), answer: None }
    }

    /// Begins it on `store` if the reader is free, and gives the answer if that has come. Only the
    /// loop calls this, between turns, and it is woken whenever there is reason to call again.
    pub(super) fn poll(&mut self, store: &Store, now: Timestamp) -> Result<Option<T>> {
        let reader = &self.reader;
        let Some(read) = self.read.take_if(|_| !reader.is_busy.load(Ordering::SeqCst)) else {
            return Ok(self.answer.as_ref().and_then(|answer| answer.try_recv().ok()));
        };
        let snapshot = store.snapshot();
        let Some(outcomes) = reader.outcomes.clone() else { return Ok(Some(read(snapshot, now))) };
        reader.join();
        reader.is_busy.store(true, Ordering::SeqCst);
        let (own, (sender, receiver)) = (reader.clone(), channel::bounded(1));
        let thread = crate::os::spawn("fleetcore-read".into(), move || {
            let result = catch_unwind(AssertUnwindSafe(|| drop(sender.send(read(snapshot, now)))));
            own.is_busy.store(false, Ordering::SeqCst);
            let panicked = |panic: Box<_>| Outcome::Panic(format!("a query: {}", panic_message(&*panic)));
            let _ = outcomes.send(result.map_or_else(panicked, |()| Outcome::Nothing));
        });
        *reader.thread.lock() = Some(thread.map_err(|error| {
            reader.is_busy.store(false, Ordering::SeqCst);
            Error::Provider(format!("cannot start a thread for the query: {error}"))
        })?);
        self.answer = Some(receiver);
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::lifecycle::Engine;
    use crate::model::Profile;

    #[test]
    fn commands_go_on_beside_a_long_query_which_sees_none_of_them() {
        let engine = Engine::builder().open().unwrap();
        engine.machines().register("a", Profile::default()).unwrap();
        let before = engine.export().unwrap();
        let ((enter, entered), (let_go, gate)) = (channel::bounded(1), channel::bounded::<()>(0));
        let mut query = LongQuery::new(engine.shared.reader.clone(), move |snapshot, _| {
            let _ = (enter.send(()), gate.recv());
            snapshot.export()
        });
        let held =
            engine.nonblocking().long_query(move |context| query.poll(context.store(), context.turn.now));
        entered.recv().unwrap();
        let next = engine.nonblocking().export().unwrap();
        engine.machines().cordon("a").unwrap();
        engine.machines().register("b", Profile::default()).unwrap();
        drop(let_go);
        assert_eq!(held.unwrap().wait(std::time::Duration::from_secs(120)).unwrap(), before);
        assert_eq!(next.wait(std::time::Duration::from_secs(120)).unwrap(), engine.export().unwrap());
    }
}
