//! The worker pool: blocking calls to ports, with quotas, deadlines and one call for each record.
//!
//! Threads start on demand. On the manual clock there are none, and `advance` runs the calls.

mod queue;
mod state;
#[cfg(test)]
mod tests;
mod work;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use crossbeam::channel::{self, Sender};
use parking_lot::{Condvar, Mutex};

use self::state::{Overdue, Running, State};
pub(super) use self::work::{Lane, Order, PendingCall, Route, Routed, Started, Work};
use super::clock::Clock;
use super::leadership::lease::LeaderLease;
use super::metrics::Metrics;
use super::outcome::Outcome;
use super::reentry::{Callbacks, Inside, panic_message};
use super::settings::Quotas;
use super::wait::Cancel;
use crate::model::Timestamp;
use crate::ports::Call;

struct Workers {
    calls: State,
    /// Threads that have not decided to end, and how many of them wait for a call.
    threads: usize,
    idle: usize,
    handles: Vec<JoinHandle<()>>,
    closed: bool,
}

pub(super) struct Pool {
    workers: Mutex<Workers>,
    work_ready: Condvar,
    engine: EngineParts,
}

/// What a worker needs of its engine.
pub(super) struct EngineParts {
    pub clock: Arc<Clock>,
    pub lease: Arc<LeaderLease>,
    pub callbacks: Callbacks,
    pub outcomes: Sender<Outcome>,
}

impl Pool {
    pub(super) fn new(size: usize, quotas: Quotas, engine: EngineParts) -> Self {
        let workers = Workers {
            calls: State::new(size, quotas),
            threads: 0,
            idle: 0,
            handles: Vec::new(),
            closed: false,
        };
        Self { workers: Mutex::new(workers), work_ready: Condvar::new(), engine }
    }

    pub(super) fn submit(&self, epoch: u64, orders: Vec<Order>, now: Timestamp) {
        let Workers { calls, closed, .. } = &mut *self.workers.lock();
        calls.epoch = epoch;
        for order in orders.into_iter().filter(|_| !*closed) {
            match order {
                Order::Call(call) => calls.submit(call, now),
                Order::Prioritise(subject) => calls.prioritise(subject, now),
            }
        }
    }

    /// Queues a call from outside the loop, under the epoch in which the engine leads. It is dropped if the pool is closed.
    pub(super) fn submit_now(self: &Arc<Self>, call: Routed) -> std::io::Result<()> {
        let leading = self.engine.lease.leading(self.engine.clock.now());
        let mut workers = self.workers.lock();
        if workers.closed {
            return Ok(());
        }
        // Just after opening, no turn has told it yet.
        workers.calls.epoch = leading.unwrap_or(workers.calls.epoch);
        workers.calls.submit(call, self.engine.clock.now());
        // The loop times the call.
        let _ = self.engine.outcomes.send(Outcome::Nothing);
        self.find_thread(&mut workers)
    }

    pub(super) fn epoch(&self) -> u64 {
        self.workers.lock().calls.epoch
    }

    /// Has `run` called on the pool. The loop is woken when it has returned.
    pub(super) fn call<T: Send + 'static>(
        &self,
        lane: Lane,
        name: &'static str,
        run: impl FnOnce() -> T + Send + 'static,
    ) -> PendingCall<T> {
        let (sender, receiver) = channel::bounded(1);
        let run = Box::new(move |_: &dyn Call| {
            let _ = sender.send(run());
            Outcome::Nothing
        });
        let (subject, unknown) = ((name, 0), Box::new(|_| Outcome::Nothing));
        let work = Work { lane, subject, name: name.into(), timeout: Duration::MAX, run, unknown };
        self.submit(0, vec![work.into()], Timestamp::default());
        PendingCall(receiver)
    }

    pub(super) fn size(&self) -> usize {
        self.workers.lock().calls.size()
    }

    /// Running calls finish, and queued ones stay.
    pub(super) fn resize(&self, size: usize) {
        self.workers.lock().calls.resize(size);
        self.work_ready.notify_all();
    }

    /// Gives the running calls back the time of a stall that has just ended.
    pub(super) fn postpone(&self, stall: Duration, now: Timestamp) {
        self.workers.lock().calls.postpone(stall, now);
    }

    /// Finds a thread for the next call that may start. That thread does the same for the one after.
    pub(super) fn start_worker(self: &Arc<Self>) -> std::io::Result<()> {
        self.find_thread(&mut self.workers.lock())
    }

    fn find_thread(self: &Arc<Self>, workers: &mut Workers) -> std::io::Result<()> {
        if workers.calls.next().is_none() {
            return Ok(());
        }
        if workers.threads > workers.calls.running.len() {
            self.work_ready.notify_one();
            return Ok(());
        }
        let pool = self.clone();
        match crate::os::spawn("fleetcore-work".into(), move || pool.work()) {
            Ok(handle) => workers.handles.push(handle),
            Err(_) if workers.threads > workers.calls.stuck() => return Ok(()),
            Err(error) => return Err(error),
        }
        workers.threads += 1;
        let ended: Vec<_> = workers.handles.extract_if(.., |handle| handle.is_finished()).collect();
        for handle in ended {
            let _ = handle.join();
        }
        Ok(())
    }

    fn work(self: &Arc<Self>) {
        let mut workers = self.workers.lock();
        loop {
            if let Some(started) = workers.calls.start(self.engine.clock.now()) {
                // It cannot fail, since this thread's call is not overdue.
                let _ = self.find_thread(&mut workers);
                drop(workers);
                self.run(started);
                workers = self.workers.lock();
            } else if workers.closed || workers.idle + workers.calls.busy() > workers.calls.size() {
                // One beyond the size stays, for the kind of call that gets a worker although the pool is full.
                workers.threads -= 1;
                return;
            } else {
                workers.idle += 1;
                self.work_ready.wait(&mut workers);
                workers.idle -= 1;
            }
        }
    }

    pub(super) fn has_call_to_start(&self) -> bool {
        self.workers.lock().calls.next().is_some()
    }

    /// Takes a call for this thread to [`run`](Self::run).
    pub(super) fn take(&self, now: Timestamp) -> Option<Started> {
        self.workers.lock().calls.start(now)
    }

    pub(super) fn run(&self, Started { number, lane, cancel, run }: Started) {
        let inside =
            if matches!(lane, Lane::Journal | Lane::Following) { Inside::Sealed } else { Inside::Port };
        // The loop may not have noticed yet that the lease is over. It will start afresh when it does.
        let may_call =
            !lane.needs_lease() || self.engine.lease.leading(self.engine.clock.now()) == Some(cancel.epoch());
        let run = |cancel: &Cancel| if may_call { run(cancel) } else { Outcome::Nothing };
        let result = self.engine.callbacks.run(inside, || catch_unwind(AssertUnwindSafe(|| run(&cancel))));
        let has_failed = result.as_ref().is_ok_and(Outcome::is_failure);
        let mut workers = self.workers.lock();
        let Some(Running { name, awaited, .. }) =
            workers.calls.finish(number, has_failed, self.engine.clock.now())
        else {
            return;
        };
        // The outcome is sent under the lock, so that a pool without calls has no outcome to come.
        let _ = self.engine.outcomes.send(match result {
            Ok(outcome) if awaited.is_some() => outcome,
            Ok(_) => Outcome::Nothing,
            Err(panic) => Outcome::Panic(format!("{name}: {}", panic_message(&*panic))),
        });
    }

    /// Says whose calls have started since it was last asked.
    pub(super) fn take_begun(&self) -> Option<Outcome> {
        let begun = std::mem::take(&mut self.workers.lock().calls.begun);
        (!begun.is_empty()).then_some(Outcome::Begun(begun))
    }

    /// Makes room beside the calls that are slow, gives up on those that are overdue, and returns their outcomes.
    pub(super) fn expire(&self, now: Timestamp) -> Vec<Outcome> {
        let overdue = self.workers.lock().calls.expire(now);
        let outcome = |Overdue { cancel, reason, unknown }| {
            cancel.cancel();
            unknown(reason)
        };
        overdue.into_iter().map(outcome).collect()
    }

    /// When a call can first be slow or overdue.
    pub(super) fn deadline(&self, now: Timestamp) -> Option<Timestamp> {
        self.workers.lock().calls.deadline(now)
    }

    /// Drops the queued calls, cancels the running ones, and takes no more.
    pub(super) fn close(&self) {
        let mut workers = self.workers.lock();
        workers.closed = true;
        let dropped = workers.calls.clear();
        let cancels: Vec<Cancel> = workers.calls.running.values().map(|call| call.cancel.clone()).collect();
        drop(workers);
        self.work_ready.notify_all();
        for cancel in &cancels {
            cancel.cancel();
        }
        drop(dropped);
    }

    /// Drops the queued calls, and cancels the running ones, whose outcomes nobody wants any more.
    pub(super) fn abandon(&self) {
        let mut workers = self.workers.lock();
        let dropped = (workers.calls.clear(), workers.calls.abandon());
        let cancels: Vec<Cancel> = workers.calls.running.values().map(|call| call.cancel.clone()).collect();
        drop(workers);
        for cancel in &cancels {
            cancel.cancel();
        }
        drop(dropped);
    }

    /// Whether a call that was made as the leader has yet to return.
    pub(super) fn has_abandoned_calls(&self) -> bool {
        self.workers.lock().calls.running.values().any(|call| call.lane.needs_lease())
    }

    pub(super) fn measure(&self, metrics: &mut Metrics) {
        let calls = &self.workers.lock().calls;
        (metrics.workers, metrics.calls, metrics.calls_queued) =
            (calls.size() as u64, calls.calls, calls.queued() as u64);
        metrics.calls_stuck = calls.stuck() as u64;
        metrics.calls_running = calls.running.len() as u64 - metrics.calls_stuck;
    }

    /// The names of the calls that have not returned.
    pub(super) fn running(&self) -> Vec<String> {
        self.workers.lock().calls.running.values().map(|call| call.name.clone()).collect()
    }

    /// Waits for the threads of a closed pool.
    pub(super) fn join(&self) {
        let handles = std::mem::take(&mut self.workers.lock().handles);
        for handle in handles {
            let _ = handle.join();
        }
    }
}
