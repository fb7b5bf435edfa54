//! What hosts' threads, the workers and the control loop have in common.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use crossbeam::channel::{self, Receiver, Sender};
use parking_lot::{Mutex, RwLock};

use super::clock::Clock;
use super::event_queue::Queue;
use super::leadership::lease::LeaderLease;
use super::metrics::Metrics;
use super::outcome::Outcome;
use super::pool::{EngineParts, Pool};
use super::ports::Ports;
use super::reader::Reader;
use super::reentry::{Callbacks, Inside};
use super::request::Request;
use super::settings::{Settings, pool_size};
use super::subscribers::Subscribers;
use super::wait::{Wait, Waiting};
use crate::model::{Error, MachineId, Result, Timestamp};

/// What waits in the bounded queue.
pub(super) enum Input {
    Request(Box<dyn Request>),
    /// Something that a port says on a thread of its own.
    News(Outcome),
}

/// The control loop of an engine without threads, where whoever sends an input runs the turns.
pub(super) trait ManualLoop: Send + Sync {
    /// Whether the last turn is in doubt, and only time will make the engine ask again.
    fn is_unsure(&self) -> bool;
    /// Runs turns until none is due, and says when the next one is.
    fn settle(&self, shared: &Arc<Shared>, waiting: &Waiting) -> Result<Option<Timestamp>>;
}

pub(super) struct Shared {
    pub settings: Settings,
    pub clock: Arc<Clock>,
    pub pool: Arc<Pool>,
    pub reader: Arc<Reader>,
    pub callbacks: Callbacks,
    pub lease: Arc<LeaderLease>,
    /// The control loop owns the ports, so that they are dropped when it ends.
    pub ports: OnceLock<Weak<Ports>>,
    /// Held for reading while a host's thread calls a port, so that shutdown can wait for that.
    pub host_calls: RwLock<()>,
    /// Set once an engine on the manual clock has opened.
    pub manual_loop: OnceLock<Arc<dyn ManualLoop>>,
    /// When it is full, callers wait or are told [`Error::Busy`].
    pub inputs: (Sender<Input>, Receiver<Input>),
    /// How many errands have been sent to the pool, and a token of which each open one holds a clone.
    pub errands: (AtomicU64, Arc<()>),
    /// How many threads wait for room in `inputs`.
    senders: AtomicUsize,
    /// The machines whose heartbeats met a crowded queue. They count at once, and also if they never get in.
    early_beats: Mutex<BTreeSet<MachineId>>,
    /// Bounded by the calls that controllers have asked for, so that a worker never waits here.
    pub outcomes: (Sender<Outcome>, Receiver<Outcome>),
    /// What ports have said before the first turn, while nothing would empty a full queue.
    early_news: Mutex<Option<Vec<Outcome>>>,
    /// What the control loop counts. The lock is never held for long.
    pub metrics: Mutex<Metrics>,
    pub subscribers: Mutex<Subscribers>,
    /// Why the engine takes no more requests.
    end: Mutex<Option<Error>>,
    closed: AtomicBool,
    /// A shutdown has timed out, so no more host code may start.
    abandoned: AtomicBool,
    /// The host code that the control loop is waiting for.
    activity: Mutex<Option<&'static str>>,
}

impl Shared {
    pub(super) fn new(settings: Settings, callbacks: Callbacks) -> Result<Arc<Self>> {
        settings.check()?;
        let manual = settings.manual_clock;
        let clock =
            Arc::new(if manual { Clock::manual(settings.manual_clock_start) } else { Clock::system() });
        let lease = Arc::new(LeaderLease::new(&settings.leadership, settings.call_timeout));
        let outcomes = channel::unbounded();
        let parts = EngineParts {
            clock: clock.clone(),
            lease: lease.clone(),
            callbacks: callbacks.clone(),
            outcomes: outcomes.0.clone(),
        };
        Ok(Arc::new(Self {
            clock,
            pool: Arc::new(Pool::new(pool_size(settings.workers)?, settings.quotas, parts)),
            reader: Arc::new(Reader::new((!manual).then(|| outcomes.0.clone()))),
            callbacks,
            lease,
            ports: OnceLock::new(),
            host_calls: RwLock::new(()),
            manual_loop: OnceLock::new(),
            inputs: channel::bounded(settings.queue_depth),
            errands: Default::default(),
            senders: AtomicUsize::new(0),
            early_beats: Mutex::default(),
            outcomes,
            early_news: Mutex::new(Some(Vec::new())),
            metrics: Mutex::default(),
            subscribers: Mutex::default(),
            end: Mutex::default(),
            closed: AtomicBool::new(false),
            abandoned: AtomicBool::new(false),
            activity: Mutex::default(),
            settings,
        }))
    }

    pub(super) fn is_closed(&self) -> bool {
        self.closed.load(Ordering::SeqCst)
    }

    /// Fails once the engine has shut down or failed.
    pub(super) fn check_open(&self) -> Result<()> {
        if self.is_closed() { Err(self.end_error()) } else { Ok(()) }
    }

    pub(super) fn end_error(&self) -> Error {
        self.end.lock().clone().unwrap_or(Error::ShutDown)
    }

    /// Refuses requests from now on, fails the queued ones and cancels the calls to ports. A
    /// failure outranks a shutdown as the reason.
    pub(super) fn close(&self, reason: Error) {
        let mut end = self.end.lock();
        if !matches!(*end, Some(Error::Failed(_))) {
            *end = Some(reason);
        }
        drop(end);
        self.closed.store(true, Ordering::SeqCst);
        self.fail_queued();
        self.pool.close();
        self.deliver(Outcome::Nothing);
    }

    fn fail_queued(&self) {
        let error = self.end_error();
        for input in self.inputs.1.try_iter() {
            if let Input::Request(request) = input {
                request.finish(Some(&error));
            }
        }
    }

    /// Queues an input. With no `waiting`, a full queue is [`Error::Busy`].
    pub(super) fn send(self: &Arc<Self>, input: Input, waiting: Option<&Waiting>) -> Result<()> {
        self.callbacks.refuse_from(Inside::Sealed, "call the engine")?;
        self.check_open()?;
        if waiting.is_some() {
            self.callbacks.refuse_blocking()?;
        }
        match waiting {
            Some(waiting) if !self.is_held_by_manual_clock() => {
                self.senders.fetch_add(1, Ordering::Relaxed);
                let sent = waiting.send(&self.inputs.0, input);
                self.senders.fetch_sub(1, Ordering::Relaxed);
                sent?;
            }
            _ => self.inputs.0.try_send(input).map_err(|_| Error::Busy)?,
        }
        // Whoever comes second, this or `close`, empties the queue.
        if self.is_closed() {
            self.fail_queued();
        }
        let Some(manual) = self.manual_loop.get() else { return Ok(()) };
        manual.settle(self, waiting.unwrap_or(&Wait::FOREVER.begin())).map(drop)
    }

    pub(super) fn is_held_by_manual_clock(&self) -> bool {
        self.manual_loop.get().is_some_and(|manual| manual.is_unsure())
    }

    /// How many inputs are in the queue, or wait for room in it.
    pub(super) fn waiting_inputs(&self) -> usize {
        self.inputs.1.len() + self.senders.load(Ordering::Relaxed)
    }

    /// Has these heartbeats count in the next turn, if their call may have to wait or be turned away.
    pub(super) fn note_beats(&self, ids: &[MachineId]) {
        if 2 * self.inputs.1.len() >= self.settings.queue_depth && !self.is_closed() {
            self.early_beats.lock().extend(ids.iter().cloned());
        }
    }

    pub(super) fn take_early_beats(&self) -> Vec<MachineId> {
        std::mem::take(&mut *self.early_beats.lock()).into_iter().collect()
    }

    /// Queues what a port says on a thread of its own. It blocks while the queue is full, unless that
    /// could be for ever.
    pub(super) fn tell(self: &Arc<Self>, news: Outcome) {
        if self.settings.manual_clock || self.callbacks.is_awaited_here() {
            return self.deliver(news);
        }
        if let Some(early) = &mut *self.early_news.lock() {
            return early.push(news);
        }
        let _ = self.send(Input::News(news), Some(&Wait::FOREVER.begin()));
    }

    /// What ports said before the first turn. All that they say later is queued.
    pub(super) fn take_early_news(&self) -> Vec<Outcome> {
        self.early_news.lock().take().unwrap_or_default()
    }

    /// Hands the loop the outcome of a call. It never blocks.
    pub(super) fn deliver(&self, outcome: Outcome) {
        let _ = self.outcomes.0.send(outcome);
    }

    /// Calls a port on this thread, unless the engine has ended.
    pub(super) fn with_ports<T>(&self, call: impl FnOnce(&Ports) -> T) -> Result<T> {
        self.callbacks.refuse_from(Inside::Sealed, "call the engine")?;
        self.check_open()?;
        // Only the end of the engine takes this lock for writing.
        let _calling = self.host_calls.try_read().ok_or_else(|| self.end_error())?;
        self.check_open()?;
        let ports = self.ports.get().and_then(Weak::upgrade).ok_or_else(|| self.end_error())?;
        Ok(self.callbacks.run(Inside::Port, move || call(&ports)))
    }

    /// Runs host code that the control loop waits for, so that a shutdown can name it.
    pub(super) fn host_code<T>(&self, name: &'static str, inside: Inside, run: impl FnOnce() -> T) -> T {
        let outer = self.activity.lock().replace(name);
        let value = self.callbacks.run(inside, run);
        *self.activity.lock() = outer;
        value
    }

    /// The names of the callbacks that have not returned.
    pub(super) fn unfinished(&self) -> Vec<String> {
        let mut names = self.pool.running();
        names.extend(self.activity.lock().map(String::from));
        if self.host_calls.is_locked() {
            names.push("a port's check of a submission".into());
        }
        names
    }

    pub(super) fn set_abandoned(&self, abandoned: bool) {
        self.abandoned.store(abandoned, Ordering::SeqCst);
    }

    pub(super) fn is_abandoned(&self) -> bool {
        self.abandoned.load(Ordering::SeqCst)
    }

    pub(super) fn subscribe(&self, queue: Arc<Queue>) {
        self.subscribers.lock().add(&queue);
        if self.is_closed() {
            queue.end(&self.end_error());
        }
    }

    pub(super) fn unsubscribe(&self, queue: &Arc<Queue>) {
        self.subscribers.lock().remove(queue);
    }

    pub(super) fn subscribers(&self) -> Vec<Arc<Queue>> {
        self.subscribers.lock().queues()
    }

    /// Wakes every reader of events with the reason for the end.
    pub(super) fn end_subscriptions(&self) {
        let error = self.end_error();
        for queue in self.subscribers().iter() {
            queue.end(&error);
        }
    }
}
