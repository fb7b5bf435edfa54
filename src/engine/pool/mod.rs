//! The worker pool: blocking calls to ports, with quotas, deadlines and one call for each record.
//!
//! Threads start on demand. On the manual clock there are none, and `advance` runs the calls.

mod queue;
mod state;
#[cfg(test)]
mod tests;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use crossbeam::channel::{self, Receiver};
use parking_lot::{Condvar, Mutex};

use self::state::{Overdue, Running, State};
use super::controllers::Outcome;
use super::metrics::Metrics;
use super::reentry::{Inside, panic_message};
use super::settings::Quotas;
use super::shared::Shared;
use super::wait::Cancel;
use crate::dispatch::Rank;
use crate::model::{AllocationId, Timestamp};
use crate::ports::Call;

/// A kind of call. Each has a queue and a quota, and they take turns.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Lane {
    Launch,
    Stop,
    /// Listings and other questions to a broker.
    Lookup,
    Runner,
    Cluster,
    /// Attaching and detaching the ports as leadership changes.
    Handover,
    /// A follower's reads of the journal.
    Following,
    Analysis,
    Journal,
}

impl Lane {
    fn needs_lease(self) -> bool {
        !matches!(self, Self::Handover | Self::Following)
    }
}

const LANES: usize = Lane::Journal as usize + 1;

/// The record that a call is about: a table's name and a number in it.
pub(super) type Subject = (&'static str, u64);

type Run = Box<dyn FnOnce(&dyn Call) -> Outcome + Send>;
type Unknown = Box<dyn FnOnce(String) -> Outcome + Send>;

/// One blocking call. It yields exactly one outcome, unless the engine ends or stops leading first.
pub(super) struct Work {
    pub lane: Lane,
    /// A call waits while another with the same subject is queued or running.
    pub subject: Subject,
    /// For errors: `the runner's start of web.api[0]`.
    pub name: String,
    pub timeout: Duration,
    pub run: Run,
    /// The outcome, given the reason, when `run` is overdue. What `run` returns later is dropped.
    pub unknown: Unknown,
}

/// How a call queues in its lane.
#[derive(Clone, Copy)]
pub(super) struct Route {
    /// What must answer it, such as a machine. Calls that hang on one peer delay no other's.
    pub peer: Option<Subject>,
    /// The peer is not expected to answer.
    pub is_down: bool,
    pub rank: Rank,
    /// Calls of different jobs take turns.
    pub job: u64,
    /// Whose [`Outcome::Begun`] the loop gets when the call starts.
    pub allocation: Option<AllocationId>,
}

pub(super) struct Routed {
    pub work: Work,
    pub route: Route,
}

/// Its subject is its peer. Launches are slow by nature, so the provisioner limits them itself.
impl From<Work> for Routed {
    fn from(work: Work) -> Self {
        let has_peer = !matches!(work.lane, Lane::Handover | Lane::Following | Lane::Journal);
        let peer = has_peer.then_some(work.subject);
        Self { work, route: Route { peer, is_down: false, rank: Rank::New, job: 0, allocation: None } }
    }
}

/// What a turn asks of the pool.
pub(super) enum Order {
    Call(Routed),
    /// The subject's queued call has become urgent.
    Hasten(Subject),
}

impl From<Work> for Order {
    fn from(work: Work) -> Self {
        Self::Call(work.into())
    }
}

/// A call without a deadline, whose result its caller collects.
pub(super) struct Errand<T>(Receiver<T>);

impl<T> Errand<T> {
    /// Takes the result, if it has come.
    pub(super) fn result(&self) -> Option<T> {
        self.0.try_recv().ok()
    }
}

/// A call that a thread has taken.
pub(super) struct Started {
    number: u64,
    lane: Lane,
    cancel: Cancel,
    run: Run,
}

struct Crew {
    calls: State,
    /// Threads that have not decided to end, and how many of them wait for a call.
    threads: usize,
    idle: usize,
    handles: Vec<JoinHandle<()>>,
    closed: bool,
}

pub(super) struct Pool {
    crew: Mutex<Crew>,
    work_ready: Condvar,
}

impl Pool {
    pub(super) fn new(size: usize, quotas: Quotas) -> Self {
        let crew =
            Crew { calls: State::new(size, quotas), threads: 0, idle: 0, handles: Vec::new(), closed: false };
        Self { crew: Mutex::new(crew), work_ready: Condvar::new() }
    }

    pub(super) fn submit(&self, epoch: u64, orders: Vec<Order>, now: Timestamp) {
        let Crew { calls, closed, .. } = &mut *self.crew.lock();
        calls.epoch = epoch;
        for order in orders.into_iter().filter(|_| !*closed) {
            match order {
                Order::Call(call) => calls.submit(call, now),
                Order::Hasten(subject) => calls.hasten(subject, now),
            }
        }
    }

    /// Has `run` called on the pool. The loop is woken when it has returned.
    pub(super) fn errand<T: Send + 'static>(
        &self,
        lane: Lane,
        name: &'static str,
        run: impl FnOnce() -> T + Send + 'static,
    ) -> Errand<T> {
        let (sender, receiver) = channel::bounded(1);
        let run = Box::new(move |_: &dyn Call| {
            let _ = sender.send(run());
            Outcome::Nothing
        });
        let (subject, unknown) = ((name, 0), Box::new(|_| Outcome::Nothing));
        let work = Work { lane, subject, name: name.into(), timeout: Duration::MAX, run, unknown };
        self.submit(0, vec![work.into()], Timestamp::default());
        Errand(receiver)
    }

    pub(super) fn size(&self) -> usize {
        self.crew.lock().calls.size()
    }

    /// Running calls finish, and queued ones stay.
    pub(super) fn resize(&self, size: usize) {
        self.crew.lock().calls.resize(size);
        self.work_ready.notify_all();
    }

    /// Gives the running calls back the time of a stall that has just ended.
    pub(super) fn postpone(&self, stall: Duration, now: Timestamp) {
        self.crew.lock().calls.postpone(stall, now);
    }

    /// Finds a thread for the next call that may start. That thread does the same for the one after.
    pub(super) fn staff(&self, shared: &Arc<Shared>) -> std::io::Result<()> {
        self.find_thread(&mut self.crew.lock(), shared)
    }

    fn find_thread(&self, crew: &mut Crew, shared: &Arc<Shared>) -> std::io::Result<()> {
        if crew.calls.next().is_none() {
            return Ok(());
        }
        if crew.threads > crew.calls.running.len() {
            self.work_ready.notify_one();
            return Ok(());
        }
        let worker = shared.clone();
        match crate::os::spawn("fleetcore-work".into(), move || worker.pool.work(&worker)) {
            Ok(handle) => crew.handles.push(handle),
            Err(_) if crew.threads > crew.calls.stuck() => return Ok(()),
            Err(error) => return Err(error),
        }
        crew.threads += 1;
        let ended: Vec<_> = crew.handles.extract_if(.., |handle| handle.is_finished()).collect();
        ended.into_iter().for_each(|handle| drop(handle.join()));
        Ok(())
    }

    fn work(&self, shared: &Arc<Shared>) {
        let mut crew = self.crew.lock();
        loop {
            if let Some(started) = crew.calls.start(shared.clock.now()) {
                // It cannot fail, since this thread's call is not overdue.
                let _ = self.find_thread(&mut crew, shared);
                drop(crew);
                self.run(shared, started);
                crew = self.crew.lock();
            } else if crew.closed || crew.idle + crew.calls.busy() >= crew.calls.size() {
                crew.threads -= 1;
                return;
            } else {
                crew.idle += 1;
                self.work_ready.wait(&mut crew);
                crew.idle -= 1;
            }
        }
    }

    /// Takes a call for this thread to [`run`](Self::run).
    pub(super) fn take(&self, now: Timestamp) -> Option<Started> {
        self.crew.lock().calls.start(now)
    }

    pub(super) fn run(&self, shared: &Shared, Started { number, lane, cancel, run }: Started) {
        let inside =
            if matches!(lane, Lane::Journal | Lane::Following) { Inside::Sealed } else { Inside::Port };
        // The loop may not have noticed yet that the lease is over. It will start afresh when it does.
        let may_call =
            !lane.needs_lease() || shared.tenure.leading(shared.clock.now()) == Some(cancel.epoch());
        let run = |cancel: &Cancel| if may_call { run(cancel) } else { Outcome::Nothing };
        let result = shared.callback(inside, || catch_unwind(AssertUnwindSafe(|| run(&cancel))));
        let has_failed = result.as_ref().is_ok_and(Outcome::is_failure);
        let mut crew = self.crew.lock();
        let Some(Running { name, awaited, .. }) = crew.calls.finish(number, has_failed, shared.clock.now())
        else {
            return;
        };
        // The outcome is sent under the lock, so that a pool without calls has no outcome to come.
        match result {
            Ok(outcome) if awaited.is_some() => shared.deliver(outcome),
            Ok(_) => shared.deliver(Outcome::Nothing),
            Err(panic) => shared.deliver(Outcome::Panic(format!("{name}: {}", panic_message(&*panic)))),
        }
    }

    /// Says whose calls have started since it was last asked.
    pub(super) fn take_begun(&self) -> Option<Outcome> {
        let begun = std::mem::take(&mut self.crew.lock().calls.begun);
        (!begun.is_empty()).then_some(Outcome::Begun(begun))
    }

    /// Makes room beside the calls that are slow, gives up on those that are overdue, and returns their outcomes.
    pub(super) fn expire(&self, now: Timestamp) -> Vec<Outcome> {
        let overdue = self.crew.lock().calls.expire(now);
        let outcome = |Overdue { cancel, reason, unknown }| {
            cancel.cancel();
            unknown(reason)
        };
        overdue.into_iter().map(outcome).collect()
    }

    /// When a call can first be slow or overdue.
    pub(super) fn deadline(&self, now: Timestamp) -> Option<Timestamp> {
        self.crew.lock().calls.deadline(now)
    }

    /// Drops the queued calls, cancels the running ones, and takes no more.
    pub(super) fn close(&self) {
        let mut crew = self.crew.lock();
        crew.closed = true;
        let dropped = crew.calls.clear();
        let cancels: Vec<Cancel> = crew.calls.running.values().map(|call| call.cancel.clone()).collect();
        drop(crew);
        self.work_ready.notify_all();
        cancels.iter().for_each(Cancel::cancel);
        drop(dropped);
    }

    /// Drops the queued calls, and cancels the running ones, whose outcomes nobody wants any more.
    pub(super) fn abandon(&self) {
        let mut crew = self.crew.lock();
        let dropped = (crew.calls.clear(), crew.calls.abandon());
        let cancels: Vec<Cancel> = crew.calls.running.values().map(|call| call.cancel.clone()).collect();
        drop(crew);
        cancels.iter().for_each(Cancel::cancel);
        drop(dropped);
    }

    /// Whether a call that was made as the leader has yet to return.
    pub(super) fn has_abandoned_calls(&self) -> bool {
        self.crew.lock().calls.running.values().any(|call| call.lane.needs_lease())
    }

    pub(super) fn measure(&self, metrics: &mut Metrics) {
        let calls = &self.crew.lock().calls;
        (metrics.workers, metrics.calls, metrics.calls_queued) =
            (calls.size() as u64, calls.calls, calls.queued() as u64);
        metrics.calls_stuck = calls.stuck() as u64;
        metrics.calls_running = calls.running.len() as u64 - metrics.calls_stuck;
    }

    /// The names of the calls that have not returned.
    pub(super) fn running(&self) -> Vec<String> {
        self.crew.lock().calls.running.values().map(|call| call.name.clone()).collect()
    }

    /// Waits for the threads of a closed pool.
    pub(super) fn join(&self) {
        let handles = std::mem::take(&mut self.crew.lock().handles);
        handles.into_iter().for_each(|handle| drop(handle.join()));
    }
}
