//! The way into an engine, blocking or not.

use std::sync::Arc;

use super::errand::{self, Errand};
use super::event_queue::{CatchUp, Interest, Queue};
use super::leadership::lease::Leadership;
use super::metrics::Metrics;
use super::outcome::Outcome;
use super::reader::LongQuery;
use super::reentry::Inside;
use super::request::{Context, Kind};
use super::settings::pool_size;
use super::shared::Shared;
use super::subscription::Subscription;
use super::ticket::{Ticket, request};
use super::wait::Wait;
use crate::model::{Changes, Commit, Error, Index, Notice, NoticeKind, Result, Timestamp};
use crate::store::{Awaited, Store, Tx};

/// The most items in one call.
const LONGEST_BATCH: usize = 100_000;
const LONGEST_CHANGES: usize = 10_000;

/// Sends commands and queries to an engine. Clones are cheap, and any thread may use one.
///
/// A command is atomic, and answers once it is durable. A query sees only what is durable. While
/// the engine's queue is full, a blocking call waits and a non-blocking one is [`Error::Busy`].
#[derive(Clone)]
pub struct Handle<M = Blocking> {
    pub(super) shared: Arc<Shared>,
    mode: M,
}

/// How a [`Handle`]'s calls give their answer: [`Blocking`], [`NonBlocking`] or [`Marking`].
pub trait Mode: sealed::Mode {
    /// The answer `T` itself, or a [`Ticket`] for it.
    type Reply<T>;

    #[doc(hidden)]
    fn reply<T>(ticket: Ticket<T>, finish: impl FnOnce(&Ticket<T>) -> Result<T>) -> Result<Self::Reply<T>>;
}

mod sealed {
    pub trait Mode {
        /// How long to wait for room in the queue; none for not at all.
        fn wait(&self) -> Option<&super::Wait>;
    }
}

/// Calls wait for their answer.
#[derive(Debug, Clone, Default)]
pub struct Blocking(Wait);

/// Calls return a [`Ticket`] at once.
#[derive(Debug, Clone)]
pub struct NonBlocking(Option<Wait>);

/// Calls wait for their answer, and give it [`Marked`].
#[derive(Debug, Clone)]
pub struct Marking(Wait);

/// An answer, and whether it may be out of date.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Marked<T> {
    /// The answer.
    pub value: T,
    /// Whether it came from a follower, and so may lack the leader's latest writes.
    pub stale: bool,
}

impl sealed::Mode for Marking {
    fn wait(&self) -> Option<&Wait> {
        Some(&self.0)
    }
}

impl Mode for Marking {
    type Reply<T> = Marked<T>;

    fn reply<T>(ticket: Ticket<T>, finish: impl FnOnce(&Ticket<T>) -> Result<T>) -> Result<Marked<T>> {
        Ok(Marked { value: finish(&ticket)?, stale: ticket.is_stale() })
    }
}

impl sealed::Mode for Blocking {
    fn wait(&self) -> Option<&Wait> {
        Some(&self.0)
    }
}

impl Mode for Blocking {
    type Reply<T> = T;

    fn reply<T>(ticket: Ticket<T>, finish: impl FnOnce(&Ticket<T>) -> Result<T>) -> Result<T> {
        finish(&ticket)
    }
}

impl sealed::Mode for NonBlocking {
    fn wait(&self) -> Option<&Wait> {
        self.0.as_ref()
    }
}

impl Mode for NonBlocking {
    type Reply<T> = Ticket<T>;

    fn reply<T>(ticket: Ticket<T>, _: impl FnOnce(&Ticket<T>) -> Result<T>) -> Result<Ticket<T>> {
        Ok(ticket)
    }
}

pub(super) fn check_batch<T>(items: &[T]) -> Result<()> {
    if items.len() > LONGEST_BATCH {
        return Err(Error::Limit(format!(
            "a batch may have at most {LONGEST_BATCH} items; got {}",
            items.len()
        )));
    }
    Ok(())
}

impl<M: Mode> Handle<M> {
    pub(super) fn new(shared: Arc<Shared>, mode: M) -> Self {
        Self { shared, mode }
    }

    /// A handle whose calls block, each for no longer than `wait` allows.
    pub fn within(&self, wait: impl Into<Wait>) -> Handle {
        Handle::new(self.shared.clone(), Blocking(wait.into()))
    }

    /// A handle whose calls return a [`Ticket`] at once.
    pub fn nonblocking(&self) -> Handle<NonBlocking> {
        Handle::new(self.shared.clone(), NonBlocking(None))
    }

    /// A handle whose calls block as this one's do, and say of each answer whether it may be stale.
    pub fn marked(&self) -> Handle<Marking> {
        Handle::new(self.shared.clone(), Marking(self.mode.wait().cloned().unwrap_or_default()))
    }

    /// Who leads the fleet. It never blocks, and still answers after shutdown.
    pub fn leadership(&self) -> Leadership {
        self.shared.lease.show(self.now())
    }

    /// The time on the engine's clock. It never blocks.
    pub fn now(&self) -> Timestamp {
        self.shared.clock.now()
    }

    /// Counters, gauges and latencies. It never blocks, and still answers after shutdown.
    pub fn metrics(&self) -> Metrics {
        let mut metrics = self.shared.metrics.lock().clone();
        metrics.queue_depth = self.shared.inputs.1.len() as u64;
        metrics.queue_capacity = self.shared.settings.queue_depth as u64;
        metrics.leading = self.shared.lease.leading(self.now()).is_some().into();
        self.shared.pool.measure(&mut metrics);
        metrics
    }

    /// The whole state as JSON, for [`Builder::import`](crate::Builder::import). It holds jobs'
    /// environments and machines' passwords, so keep it private. It is the state of one moment, and
    /// other calls go on while it is written.
    pub fn export(&self) -> Result<M::Reply<String>> {
        let mut export = LongQuery::new(self.shared.reader.clone(), |snapshot, _| snapshot.export());
        self.long_query(move |context| export.poll(context.store(), context.turn.now))
    }

    /// Starts a stream of events.
    pub fn subscribe(&self, interest: Interest) -> Result<M::Reply<Subscription>> {
        let (shared, mut past) = (self.shared.clone(), CatchUp::new(Queue::new(interest)?));
        self.long_query(move |context| {
            if !past.advance(context.store()) {
                shared.deliver(Outcome::Nothing);
                return Ok(None);
            }
            shared.subscribe(past.queue.clone());
            Ok(Some(Subscription::new(shared.clone(), past.queue.clone())))
        })
    }

    /// The present state of the records that changed after `since`, and the deletions, in pages of
    /// about `limit` (1,000 if zero). A page never ends inside one write.
    pub fn changes(&self, since: Index, limit: usize) -> Result<M::Reply<Changes>> {
        let limit = if limit == 0 { LONGEST_CHANGES / 10 } else { limit.min(LONGEST_CHANGES) };
        self.query(move |store| Ok(store.changes_since(since, limit)))
    }

    /// Starts every component again that an error has stopped under [`OnError::Stop`](crate::OnError::Stop). Each
    /// goes on from where it was, and repeats the call that failed.
    pub fn resume(&self) -> Result<M::Reply<()>> {
        self.command(|context| {
            context.controllers.resume();
            Ok(())
        })
    }

    /// Changes how many calls to ports run at once. Running calls finish and queued ones stay.
    pub fn set_workers(&self, workers: usize) -> Result<M::Reply<()>> {
        let (shared, size) = (self.shared.clone(), pool_size(workers)?);
        self.command(move |context| {
            if let Some(provisioner) = &mut context.controllers.provisioner {
                provisioner.set_workers(size);
            }
            if context.controllers.resized.replace(size).unwrap_or_else(|| shared.pool.size()) != size {
                context.turn.notices.push(Notice::new(
                    NoticeKind::ResizedWorkerPool,
                    "pool",
                    format!("{size} workers"),
                ));
            }
            context.on_success = Some(Box::new(move || shared.pool.resize(size)));
            Ok(())
        })
    }

    fn send<T: Send + 'static>(
        &self,
        kind: Kind,
        awaited: Option<Awaited>,
        run: impl FnMut(&mut Context) -> Option<Result<T>> + Send + 'static,
    ) -> Result<M::Reply<T>> {
        let forever = Wait::FOREVER;
        let waiting = self.mode.wait().unwrap_or(&forever).begin();
        let ticket = request(&self.shared, kind, awaited, self.mode.wait().map(|_| &waiting), run)?;
        M::reply(ticket, |ticket| ticket.finish(&waiting))
    }

    fn send_once<T: Send + 'static>(
        &self,
        kind: Kind,
        run: impl FnOnce(&mut Context) -> Result<T> + Send + 'static,
    ) -> Result<M::Reply<T>> {
        let mut run = Some(run);
        self.send(kind, None, move |context| run.take().map(|run| run(context)))
    }

    /// Runs `run` in a turn, and answers when that is durable.
    pub(super) fn command<T: Send + 'static>(
        &self,
        run: impl FnOnce(&mut Context) -> Result<T> + Send + 'static,
    ) -> Result<M::Reply<T>> {
        self.send_once(Kind::Command, run)
    }

    /// A command that is one transaction.
    pub(crate) fn write(
        &self,
        body: impl FnOnce(&mut Tx) -> Result<Commit> + Send + 'static,
    ) -> Result<M::Reply<Commit>> {
        self.command(move |context| context.commit(body))
    }

    /// Runs `run` between turns. It may change what controllers hold in memory, but not the store.
    pub(super) fn between_turns<T: Send + 'static>(
        &self,
        run: impl FnOnce(&mut Context) -> Result<T> + Send + 'static,
    ) -> Result<M::Reply<T>> {
        self.send_once(Kind::Query, run)
    }

    pub(crate) fn query<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Store) -> Result<T> + Send + 'static,
    ) -> Result<M::Reply<T>> {
        self.between_turns(move |context| read(context.store()))
    }

    /// A call that needs ports too, and so runs outside the loop.
    pub(super) fn errand<T: Send + 'static>(
        &self,
        name: &'static str,
        run: impl FnOnce(&Errand) -> Result<T> + Send + 'static,
    ) -> Result<M::Reply<T>> {
        M::reply(errand::start(&self.shared, self.mode.wait(), name, run)?, |ticket| {
            ticket.wait(Wait::FOREVER)
        })
    }

    /// A query that takes several turns. `poll` must see to it that the loop is woken for each.
    pub(super) fn long_query<T: Send + 'static>(
        &self,
        mut poll: impl FnMut(&mut Context) -> Result<Option<T>> + Send + 'static,
    ) -> Result<M::Reply<T>> {
        self.send(Kind::Query, None, move |context| poll(context).transpose())
    }

    /// Runs `poll` until it has an answer: whenever `awaited` has changed, or without that after every turn.
    pub(super) fn until<T: Send + 'static>(
        &self,
        awaited: Option<Awaited>,
        mut poll: impl FnMut(&mut Context) -> Result<Option<T>> + Send + 'static,
    ) -> Result<M::Reply<T>> {
        if self.mode.wait().is_some() {
            self.shared.callbacks.refuse_from(Inside::Port, "wait for the engine's progress")?;
        }
        self.send(Kind::Wait, awaited, move |context| poll(context).transpose())
    }
}

#[cfg(feature = "ffi")]
impl Handle {
    /// A handle whose calls return tickets, and wait for room in the queue if there is a `wait`.
    /// With it the C ABI has one path for its blocking and non-blocking forms.
    pub(crate) fn ticketed(&self, wait: Option<Wait>) -> Handle<NonBlocking> {
        Handle::new(self.shared.clone(), NonBlocking(wait))
    }
}

impl<M> std::fmt::Debug for Handle<M> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Handle").finish_non_exhaustive()
    }
}
