//! The worker pool: blocking calls to ports, with quotas, deadlines and one call for each record.
//!
//! Threads start on demand. On the manual clock there are none, and `advance` runs the calls.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use crossbeam::channel::{self, Receiver};
use parking_lot::{Condvar, Mutex};

use super::controllers::Outcome;
use super::metrics::Metrics;
use super::reentry::{Inside, panic_message};
use super::settings::Quotas;
use super::shared::Shared;
use super::wait::Cancel;
use crate::control::earliest;
use crate::model::Timestamp;
use crate::ports::Call;

/// How many workers that are stuck in overdue calls get a replacement.
const MOST_REPLACED: usize = 64;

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
    pub unknown: Box<dyn FnOnce(String) -> Outcome + Send>,
}

/// A call without a deadline, whose result its caller collects.
pub(super) struct Errand<T>(Receiver<T>);

impl<T> Errand<T> {
    /// Takes the result, if it has come.
    pub(super) fn result(&self) -> Option<T> {
        self.0.try_recv().ok()
    }
}

struct Running {
    lane: Lane,
    name: String,
    cancel: Cancel,
    /// Taken when the call is overdue or abandoned.
    awaited: Option<Awaited>,
}

struct Awaited {
    lane: Lane,
    subject: Subject,
    deadline: Timestamp,
    unknown: Box<dyn FnOnce(String) -> Outcome + Send>,
}

/// A call that a thread has taken.
pub(super) struct Started {
    number: u64,
    lane: Lane,
    cancel: Cancel,
    run: Run,
}

#[derive(Default)]
struct State {
    size: usize,
    quotas: [usize; LANES],
    epoch: u64,
    queues: [VecDeque<Work>; LANES],
    /// The subjects with a call queued or running, and the calls that wait behind it.
    behind: HashMap<Subject, VecDeque<Work>>,
    running: BTreeMap<u64, Running>,
    /// How many calls of each lane run and are not overdue.
    busy: [usize; LANES],
    calls: u64,
    next_lane: usize,
    /// No call that starts from now on is overdue sooner than this after.
    shortest_timeout: Option<Duration>,
    /// Threads that have not decided to end, and how many of them wait for a call.
    threads: usize,
    idle: usize,
    handles: Vec<JoinHandle<()>>,
    closed: bool,
}

impl State {
    fn stuck(&self) -> usize {
        self.running.len() - self.busy.iter().sum::<usize>()
    }

    /// The next lane in turn that may start a call, given the calls in `busy`.
    fn ready_lane(&self, busy: &[usize; LANES]) -> Option<usize> {
        let has_room = busy.iter().sum::<usize>() < self.size;
        (0..LANES).map(|turn| (self.next_lane + turn) % LANES).find(|&lane| {
            let within_quota = self.quotas[lane] == 0 || busy[lane] < self.quotas[lane];
            self.queues[lane].len() > busy[lane] - self.busy[lane]
                && (busy[lane] == 0 || (has_room && within_quota))
        })
    }

    /// How many calls could start now.
    fn startable(&self) -> usize {
        let mut busy = self.busy;
        std::iter::from_fn(|| self.ready_lane(&busy).map(|lane| busy[lane] += 1)).count()
    }

    fn start(&mut self, now: Timestamp) -> Option<Started> {
        let index = self.ready_lane(&self.busy)?;
        let Work { lane, subject, name, timeout, run, unknown } = self.queues[index].pop_front()?;
        self.next_lane = index + 1;
        self.busy[index] += 1;
        self.calls += 1;
        let cancel = Cancel::for_call(timeout, self.epoch);
        let awaited = Some(Awaited { lane, subject, deadline: now + timeout, unknown });
        self.running.insert(self.calls, Running { lane, name, cancel: cancel.clone(), awaited });
        Some(Started { number: self.calls, lane, cancel, run })
    }

    fn release(&mut self, awaited: &Awaited) {
        self.busy[awaited.lane as usize] -= 1;
        match self.behind.get_mut(&awaited.subject).and_then(VecDeque::pop_front) {
            Some(next) => self.queues[next.lane as usize].push_back(next),
            None => drop(self.behind.remove(&awaited.subject)),
        }
    }
}

pub(super) struct Pool {
    state: Mutex<State>,
    work_ready: Condvar,
}

impl Pool {
    pub(super) fn new(size: usize, quotas: Quotas) -> Self {
        let mut state = State { size, ..State::default() };
        for (lane, quota) in [
            (Lane::Launch, quotas.launches),
            (Lane::Stop, quotas.stops),
            (Lane::Runner, quotas.runner),
            (Lane::Analysis, quotas.analyses),
        ] {
            state.quotas[lane as usize] = quota;
        }
        Self { state: Mutex::new(state), work_ready: Condvar::new() }
    }

    pub(super) fn submit(&self, epoch: u64, work: Vec<Work>) {
        let state = &mut *self.state.lock();
        state.epoch = epoch;
        for work in work.into_iter().filter(|_| !state.closed) {
            state.shortest_timeout =
                Some(state.shortest_timeout.map_or(work.timeout, |it| it.min(work.timeout)));
            if let Some(waiting) = state.behind.get_mut(&work.subject) {
                waiting.push_back(work);
            } else {
                state.behind.insert(work.subject, VecDeque::new());
                state.queues[work.lane as usize].push_back(work);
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
        self.submit(0, vec![Work { lane, subject, name: name.into(), timeout: Duration::MAX, run, unknown }]);
        Errand(receiver)
    }

    pub(super) fn size(&self) -> usize {
        self.state.lock().size
    }

    /// Running calls finish, and queued ones stay.
    pub(super) fn resize(&self, size: usize) {
        self.state.lock().size = size;
        self.work_ready.notify_all();
    }

    /// Gives the running calls back the time of a stall that has just ended.
    pub(super) fn postpone(&self, stall: Duration, now: Timestamp) {
        for call in self.state.lock().running.values_mut() {
            let latest = now + call.cancel.timeout();
            call.awaited
                .iter_mut()
                .for_each(|awaited| awaited.deadline = latest.min(awaited.deadline + stall));
        }
    }

    /// Wakes and starts threads for the calls that may start.
    pub(super) fn staff(&self, shared: &Arc<Shared>) -> std::io::Result<()> {
        let mut state = self.state.lock();
        let startable = state.startable();
        for _ in 0..startable.min(state.idle) {
            self.work_ready.notify_one();
        }
        while state.threads - state.running.len() < startable
            && state.threads < state.size + LANES + MOST_REPLACED
        {
            let worker = shared.clone();
            match crate::os::spawn("fleetcore-work".into(), move || worker.pool.work(&worker)) {
                Ok(handle) => state.handles.push(handle),
                Err(_) if state.threads > state.stuck() => break,
                Err(error) => return Err(error),
            }
            state.threads += 1;
            let ended: Vec<_> = state.handles.extract_if(.., |handle| handle.is_finished()).collect();
            ended.into_iter().for_each(|handle| drop(handle.join()));
        }
        Ok(())
    }

    fn work(&self, shared: &Shared) {
        let mut state = self.state.lock();
        loop {
            if let Some(started) = state.start(shared.clock.now()) {
                drop(state);
                self.run(shared, started);
                state = self.state.lock();
            } else if state.closed || state.threads - state.stuck() > state.size {
                state.threads -= 1;
                return;
            } else {
                state.idle += 1;
                self.work_ready.wait(&mut state);
                state.idle -= 1;
            }
        }
    }

    /// Takes a call for this thread to [`run`](Self::run).
    pub(super) fn take(&self, now: Timestamp) -> Option<Started> {
        self.state.lock().start(now)
    }

    pub(super) fn run(&self, shared: &Shared, Started { number, lane, cancel, run }: Started) {
        let inside =
            if matches!(lane, Lane::Journal | Lane::Following) { Inside::Sealed } else { Inside::Port };
        // The loop may not have noticed yet that the lease is over. It will start afresh when it does.
        let may_call =
            !lane.needs_lease() || shared.tenure.leading(shared.clock.now()) == Some(cancel.epoch());
        let run = |cancel: &Cancel| if may_call { run(cancel) } else { Outcome::Nothing };
        let result = shared.callback(inside, || catch_unwind(AssertUnwindSafe(|| run(&cancel))));
        let mut state = self.state.lock();
        let Some(Running { name, awaited, .. }) = state.running.remove(&number) else { return };
        // The outcome is sent under the lock, so that a pool without calls has no outcome to come.
        match result {
            Ok(outcome) if awaited.is_some() => shared.deliver(outcome),
            Ok(_) => shared.deliver(Outcome::Nothing),
            Err(panic) => shared.deliver(Outcome::Panic(format!("{name}: {}", panic_message(&*panic)))),
        }
        awaited.inspect(|awaited| state.release(awaited));
    }

    /// Gives up on the calls that are overdue, and returns their outcomes.
    pub(super) fn expire(&self, now: Timestamp) -> Vec<Outcome> {
        let mut state = self.state.lock();
        let overdue = |call: &mut Running| {
            let awaited = call.awaited.take_if(|awaited| awaited.deadline <= now)?;
            Some((
                awaited,
                call.cancel.clone(),
                format!("{} timed out after {:?}", call.name, call.cancel.timeout()),
            ))
        };
        let overdue: Vec<_> = state.running.values_mut().filter_map(overdue).collect();
        overdue.iter().for_each(|(awaited, ..)| state.release(awaited));
        drop(state);
        let outcome = |(awaited, cancel, reason): (Awaited, Cancel, String)| {
            cancel.cancel();
            (awaited.unknown)(reason)
        };
        overdue.into_iter().map(outcome).collect()
    }

    /// When a call can first be overdue.
    pub(super) fn deadline(&self, now: Timestamp) -> Option<Timestamp> {
        let state = self.state.lock();
        let queued = state.shortest_timeout.filter(|_| state.queues.iter().any(|queue| !queue.is_empty()));
        let running =
            state.running.values().map(|call| call.awaited.as_ref().map(|awaited| awaited.deadline));
        earliest(running.chain([queued.map(|timeout| now + timeout)]))
    }

    /// Drops the queued calls, cancels the running ones, and takes no more.
    pub(super) fn close(&self) {
        let mut state = self.state.lock();
        state.closed = true;
        let dropped = (std::mem::take(&mut state.queues), std::mem::take(&mut state.behind));
        let cancels: Vec<Cancel> = state.running.values().map(|call| call.cancel.clone()).collect();
        drop(state);
        self.work_ready.notify_all();
        cancels.iter().for_each(Cancel::cancel);
        drop(dropped);
    }

    /// Drops the queued calls, and cancels the running ones, whose outcomes nobody wants any more.
    pub(super) fn abandon(&self) {
        let mut state = self.state.lock();
        let dropped = (std::mem::take(&mut state.queues), std::mem::take(&mut state.behind));
        state.busy = [0; LANES];
        let abandon = |call: &mut Running| (call.cancel.clone(), call.awaited.take());
        let abandoned: Vec<_> = state.running.values_mut().map(abandon).collect();
        drop(state);
        abandoned.iter().for_each(|(cancel, _)| cancel.cancel());
        drop(dropped);
    }

    /// Whether a call that was made as the leader has yet to return.
    pub(super) fn has_abandoned_calls(&self) -> bool {
        self.state.lock().running.values().any(|call| call.lane.needs_lease())
    }

    pub(super) fn measure(&self, metrics: &mut Metrics) {
        let state = self.state.lock();
        let queued = state.queues.iter().chain(state.behind.values()).map(VecDeque::len).sum::<usize>();
        (metrics.workers, metrics.calls, metrics.calls_queued) =
            (state.size as u64, state.calls, queued as u64);
        metrics.calls_stuck = state.stuck() as u64;
        metrics.calls_running = state.running.len() as u64 - metrics.calls_stuck;
    }

    /// The names of the calls that have not returned.
    pub(super) fn running(&self) -> Vec<String> {
        self.state.lock().running.values().map(|call| call.name.clone()).collect()
    }

    /// Waits for the threads of a closed pool.
    pub(super) fn join(&self) {
        let handles = std::mem::take(&mut self.state.lock().handles);
        handles.into_iter().for_each(|handle| drop(handle.join()));
    }
}
