//! Sending a command or query, and the ticket for its answer.
//!
//! Answers travel boxed, so that the library has one copy of this code and of its channel, and not one for each call.

use std::any::Any;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use crossbeam::channel::{self, Receiver, Sender};
use parking_lot::Mutex;

use super::event_queue::Queue;
use super::reentry::{Callbacks, Inside};
use super::request::{Context, Kind, OnSuccess, Request};
use super::shared::{Input, Shared};
use super::subscription::Subscription;
use super::wait::{Wait, Waiting};
use crate::model::{Error, Result};
use crate::store::{Awaited, Store};

/// Whom to tell when a ticket has its answer.
#[derive(Default)]
enum Notify {
    #[default]
    Nobody,
    Subscriber(Arc<Queue>, u64),
    Answered,
}

/// An answer of the type that its [`Ticket`] knows.
pub(super) type Boxed = Box<dyn Any + Send>;

pub(super) fn boxed<T: Send + 'static>(answer: Result<T>) -> Result<Boxed> {
    answer.map(|answer| Box::new(answer) as Boxed)
}

pub(super) fn unboxed<T: 'static>(answer: Boxed) -> T {
    *answer.downcast().expect("an answer has the type that was asked for")
}

/// Takes the answer, and whether it is stale.
type Answer = Sender<(Result<Boxed>, bool)>;

/// Gives the answer, once there is one.
type Run = Box<dyn FnMut(&mut Context) -> Option<Result<Boxed>> + Send>;

struct Pending {
    kind: Kind,
    awaited: Option<Awaited>,
    run: Run,
    answer: Option<Result<Boxed>>,
    is_stale: bool,
    on_success: Option<OnSuccess>,
    sender: Answer,
    /// Shared with the ticket alone, so its count tells whether that is gone.
    notify: Arc<Mutex<Notify>>,
    callbacks: Callbacks,
}

impl Request for Pending {
    fn kind(&self) -> Kind {
        self.kind
    }

    fn awaited(&self) -> Option<&Awaited> {
        self.awaited.as_ref()
    }

    fn is_abandoned(&self) -> bool {
        self.kind != Kind::Command && Arc::strong_count(&self.notify) == 1
    }

    fn run(&mut self, context: &mut Context) -> bool {
        if self.is_abandoned() {
            return true;
        }
        self.answer = (self.run)(context);
        self.on_success = context.on_success.take();
        self.is_stale = context.not_leader.is_some() || (self.is_stale && self.kind == Kind::Query);
        // A follower has no controllers, whatever its settings say.
        if let (Some(Err(error @ Error::Disabled(_))), Some(refusal)) =
            (&mut self.answer, &context.not_leader)
        {
            *error = refusal.clone();
        }
        self.answer.is_some()
    }

    fn finish(self: Box<Self>, error: Option<&Error>) {
        if let Some(answer) = error.cloned().map(Err).or(self.answer) {
            if let Some(on_success) = self.on_success.filter(|_| answer.is_ok()) {
                on_success();
            }
            let _ = self.sender.send((answer, self.is_stale));
        }
        announce(&self.notify, &self.callbacks);
    }
}

/// Queues a request. If the queue is full, it waits as `room` allows; without that, not at all.
pub(super) fn request<T: Send + 'static>(
    shared: &Arc<Shared>,
    kind: Kind,
    awaited: Option<Awaited>,
    room: Option<&Waiting>,
    mut run: impl FnMut(&mut Context) -> Option<Result<T>> + Send + 'static,
) -> Result<Ticket<T>> {
    enqueue(shared, kind, awaited, room, Box::new(move |context| run(context).map(boxed))).map(Ticket::of)
}

fn enqueue(
    shared: &Arc<Shared>,
    kind: Kind,
    awaited: Option<Awaited>,
    room: Option<&Waiting>,
    run: Run,
) -> Result<AnyTicket> {
    let (sender, ticket) = AnyTicket::new(shared, kind);
    let pending = Pending {
        kind,
        awaited,
        run,
        answer: None,
        is_stale: false,
        on_success: None,
        sender,
        notify: ticket.notify.clone(),
        callbacks: shared.callbacks.clone(),
    };
    shared.send(Input::Request(Box::new(pending)), room)?;
    Ok(ticket)
}

/// Gives a ticket its answer, without the loop. If it is dropped first, the answer is why the engine has ceased to lead.
pub(super) struct Promise {
    shared: Weak<Shared>,
    open: Mutex<Option<(Answer, Arc<Mutex<Notify>>)>>,
    callbacks: Callbacks,
}

impl Promise {
    pub(super) fn new(shared: &Arc<Shared>) -> (Self, AnyTicket) {
        let (sender, ticket) = AnyTicket::new(shared, Kind::Query);
        let open = Mutex::new(Some((sender, ticket.notify.clone())));
        (Self { shared: Arc::downgrade(shared), open, callbacks: shared.callbacks.clone() }, ticket)
    }

    /// Only the first answer counts.
    pub(super) fn keep(&self, answer: Result<Boxed>) {
        let Some((sender, notify)) = self.open.lock().take() else { return };
        let _ = sender.send((answer, false));
        announce(&notify, &self.callbacks);
    }

    pub(super) fn give_up(&self) {
        if self.open.lock().is_some() {
            let leading = self.shared.upgrade().ok_or(Error::ShutDown);
            let refusal = leading.and_then(|it| it.check_open().map(|()| it.lease.refusal(it.clock.now())));
            self.keep(Err(refusal.unwrap_or_else(|ended| ended)));
        }
    }
}

impl Drop for Promise {
    fn drop(&mut self) {
        self.give_up();
    }
}

fn announce(notify: &Mutex<Notify>, callbacks: &Callbacks) {
    let notify = std::mem::replace(&mut *notify.lock(), Notify::Answered);
    match notify {
        Notify::Subscriber(queue, number) => queue.complete(number),
        _ => callbacks.wake_serving_thread(),
    }
}

/// Runs a query, and blocks for its answer.
pub(super) fn ask<T: Send + 'static>(
    shared: &Arc<Shared>,
    wait: &Wait,
    read: impl Fn(&Store) -> T + Send + 'static,
) -> Result<T> {
    let waiting = wait.begin();
    let run = move |context: &mut Context| Some(Ok(read(context.store())));
    request(shared, Kind::Query, None, Some(&waiting), run)?.finish(&waiting)
}

/// The answer to a non-blocking call, once there is one. Dropping it does not undo a command.
pub struct Ticket<T> {
    any: AnyTicket,
    unbox: fn(Boxed) -> T,
}

impl<T> Ticket<T> {
    /// The answer of `any` must be a `T`.
    pub(super) fn of(any: AnyTicket) -> Self
    where
        T: 'static,
    {
        Self { any, unbox: unboxed }
    }

    /// Takes the answer, if it has come. It never blocks.
    pub fn take(&self) -> Option<Result<T>> {
        Some(self.any.take()?.map(self.unbox))
    }

    /// Whether the answer that was taken came from a follower, and so may lack the leader's latest writes.
    pub fn is_stale(&self) -> bool {
        self.any.is_stale.load(Ordering::SeqCst)
    }

    /// Blocks until the answer comes, and takes it. After a time-out it can be called again.
    pub fn wait(&self, wait: impl Into<Wait>) -> Result<T> {
        self.finish(&wait.into().begin())
    }

    /// Has [`Completed`](crate::EventKind::Completed) with this `number` delivered to `subscription`
    /// when the answer is there, at once if it is. Such events are never dropped.
    pub fn notify(&self, subscription: &Subscription, number: u64) {
        self.any.notify(subscription.queue(), number);
    }

    /// Like [`wait`](Self::wait), but the outer error is the wait's own, and leaves the answer to come.
    #[cfg(feature = "ffi")]
    pub(crate) fn try_wait(&self, wait: &Wait) -> Result<Result<T>> {
        Ok(self.any.receive(&wait.begin())?.map(self.unbox))
    }

    pub(super) fn finish<'a>(&'a self, waiting: &Waiting<'a>) -> Result<T> {
        self.any.finish(waiting).map(self.unbox)
    }
}

/// A [`Ticket`] without the type of its answer.
pub(super) struct AnyTicket {
    shared: Arc<Shared>,
    kind: Kind,
    receiver: Receiver<(Result<Boxed>, bool)>,
    is_stale: AtomicBool,
    notify: Arc<Mutex<Notify>>,
}

impl AnyTicket {
    fn new(shared: &Arc<Shared>, kind: Kind) -> (Answer, Self) {
        let (sender, receiver) = channel::bounded(1);
        (
            sender,
            Self { shared: shared.clone(), kind, receiver, is_stale: false.into(), notify: Arc::default() },
        )
    }

    fn take(&self) -> Option<Result<Boxed>> {
        self.receiver.try_recv().ok().map(|answer| self.open(answer))
    }

    fn open(&self, (answer, is_stale): (Result<Boxed>, bool)) -> Result<Boxed> {
        self.is_stale.store(is_stale, Ordering::SeqCst);
        answer
    }

    fn notify(&self, queue: Arc<Queue>, number: u64) {
        match &mut *self.notify.lock() {
            Notify::Answered => queue.complete(number),
            notify => *notify = Notify::Subscriber(queue, number),
        }
    }

    pub(super) fn finish<'a>(&'a self, waiting: &Waiting<'a>) -> Result<Boxed> {
        self.receive(waiting)?
    }

    fn receive<'a>(&'a self, waiting: &Waiting<'a>) -> Result<Result<Boxed>> {
        if let Some(answer) = self.take() {
            return Ok(answer);
        }
        match self.kind {
            Kind::Wait => {
                self.shared.callbacks.refuse_from(Inside::Port, "wait for the engine's progress")?
            }
            _ => self.shared.callbacks.refuse_from(Inside::Sealed, "call the engine")?,
        }
        self.shared.callbacks.refuse_blocking()?;
        if self.kind != Kind::Wait && self.shared.is_held_by_manual_clock() && self.receiver.is_empty() {
            return Err(Error::TimedOut(
                "the journal's answer is unknown; advance the clock to ask again".into(),
            ));
        }
        Ok(match waiting.receive(&self.receiver)? {
            Some(answer) => self.open(answer),
            None => Err(Error::Invalid("the ticket's answer was taken already".into())),
        })
    }
}

impl<T> std::fmt::Debug for Ticket<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Ticket").field("answered", &!self.any.receiver.is_empty()).finish()
    }
}
