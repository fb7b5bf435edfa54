//! A host's call that takes several queries and calls to ports, and so runs outside the loop.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use crossbeam::channel;

use super::outcome::Outcome;
use super::pool::{Lane, Routed, Work};
use super::ports::Ports;
use super::reentry::Inside;
use super::request::{Context, Kind};
use super::shared::Shared;
use super::ticket::{AnyTicket, Boxed, Promise, Ticket, boxed, request, unboxed};
use super::wait::{Cancel, Wait, Waiting};
use crate::model::{Error, Result};
use crate::ports::Call;

/// The longest that an errand may spend in pauses.
pub(super) const LONGEST_PAUSES: Duration = Duration::from_secs(10);

pub(super) struct Errand<'a> {
    pub shared: &'a Arc<Shared>,
    waiting: Waiting<'a>,
    place: Place<'a>,
}

/// On which thread an errand runs.
enum Place<'a> {
    /// A host's, which waits while a worker calls the port.
    Host,
    /// A worker, under this call.
    Worker(&'a dyn Call),
    /// One that no worker can be relied on to help: it is in a callback, serves the ports' queue, or drives the
    /// manual clock. It calls ports itself, and never pauses.
    Alone,
}

/// Runs it on this thread if the caller may `wait`, and else on a worker.
pub(super) fn start<T: Send + 'static>(
    shared: &Arc<Shared>,
    wait: Option<&Wait>,
    name: &'static str,
    run: impl FnOnce(&Errand) -> Result<T> + Send + 'static,
) -> Result<Ticket<T>> {
    start_boxed(shared, wait, name, Box::new(move |errand| boxed(run(errand)))).map(Ticket::of)
}

type Run = Box<dyn FnOnce(&Errand) -> Result<Boxed> + Send>;
type PortCall = Box<dyn FnOnce(&Ports, &dyn Call) -> Result<Boxed> + Send>;

fn start_boxed(shared: &Arc<Shared>, wait: Option<&Wait>, name: &'static str, run: Run) -> Result<AnyTicket> {
    shared.callbacks.refuse_from(Inside::Sealed, "call the engine")?;
    shared.check_open()?;
    if wait.is_some() || shared.settings.manual_clock {
        let (promise, ticket) = Promise::new(shared);
        promise.keep(run(&Errand::here(shared, wait.unwrap_or(&Wait::FOREVER))));
        return Ok(ticket);
    }
    if Arc::strong_count(&shared.errands.1) > shared.settings.queue_depth {
        return Err(Error::Busy);
    }
    let timeout = shared.settings.call_timeout.saturating_add(LONGEST_PAUSES);
    on_worker(shared, name, timeout, move |shared, call| {
        let cancel = Cancel::new();
        let wait = Wait::from(&cancel);
        call.on_cancel(Box::new(move || cancel.cancel()));
        run(&Errand { shared, waiting: wait.begin(), place: Place::Worker(call) })
    })
}

/// The ticket has its answer as soon as the call is cancelled, however long the port takes to notice.
fn on_worker(
    shared: &Arc<Shared>,
    name: &'static str,
    timeout: Duration,
    run: impl FnOnce(&Arc<Shared>, &dyn Call) -> Result<Boxed> + Send + 'static,
) -> Result<AnyTicket> {
    let (promise, ticket) = Promise::new(shared);
    let (promise, engine, token) = (Arc::new(promise), Arc::downgrade(shared), shared.errands.1.clone());
    let unanswered = promise.clone();
    let work = Work {
        lane: Lane::Errand,
        subject: ("errand", shared.errands.0.fetch_add(1, Ordering::Relaxed)),
        name: name.into(),
        timeout,
        run: Box::new(move |call| {
            let Some(shared) = engine.upgrade() else { return Outcome::Nothing };
            let (cancelled, _token) = (Arc::downgrade(&promise), token);
            // A call that is merely overdue gets its answer below.
            call.on_cancel(Box::new(move || {
                let has_ended =
                    |it: Arc<Shared>| it.is_closed() || it.lease.leading(it.clock.now()).is_none();
                if let Some(promise) = cancelled.upgrade().filter(|_| engine.upgrade().is_none_or(has_ended))
                {
                    promise.give_up();
                }
            }));
            let answer = run(&shared, call);
            if answer.is_ok() || !call.is_cancelled() {
                promise.keep(answer);
            }
            Outcome::Nothing
        }),
        unknown: Box::new(move |reason| {
            unanswered.keep(Err(Error::TimedOut(reason)));
            Outcome::Nothing
        }),
    };
    let cannot = |error| Error::Provider(format!("cannot start a worker: {error}"));
    shared.pool.submit_now(Routed::from(work)).map_err(cannot)?;
    Ok(ticket)
}

impl<'a> Errand<'a> {
    /// One that runs on this thread.
    pub(super) fn here(shared: &'a Arc<Shared>, wait: &'a Wait) -> Self {
        let is_alone =
            shared.settings.manual_clock || shared.callbacks.refuse_from(Inside::Port, "wait").is_err();
        Self { shared, waiting: wait.begin(), place: if is_alone { Place::Alone } else { Place::Host } }
    }

    /// Runs `read` between turns, if the engine leads.
    pub(super) fn ask<T: Send + 'static>(
        &self,
        read: impl FnOnce(&mut Context) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut read = Some(read);
        let run = move |context: &mut Context| {
            context.not_leader.clone().map(Err).or_else(|| read.take().map(|read| read(context)))
        };
        request(self.shared, Kind::Query, None, Some(&self.waiting), run)?.finish(&self.waiting)
    }

    /// Runs `write` in a turn, and answers once that is in the journal.
    #[cfg(feature = "local")]
    pub(super) fn command<T: Send + 'static>(
        &self,
        write: impl FnOnce(&mut Context) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut write = Some(write);
        let run = move |context: &mut Context| write.take().map(|write| write(context));
        request(self.shared, Kind::Command, None, Some(&self.waiting), run)?.finish(&self.waiting)
    }

    /// Waits for up to `time` for the sender of `news` to be dropped, if the thread is the host's own.
    #[cfg(feature = "local")]
    pub(super) fn hold(&self, news: &channel::Receiver<()>, time: Duration) -> Result<()> {
        if matches!(self.place, Place::Host) {
            self.waiting.pause(news, Some(std::time::Instant::now() + time))?;
        }
        Ok(())
    }

    /// Calls a port, under the engine's `call_timeout`.
    pub(super) fn call<T: Send + 'static>(
        &self,
        name: &'static str,
        run: impl FnOnce(&Ports, &dyn Call) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.call_boxed(name, Box::new(move |ports, call| boxed(run(ports, call)))).map(unboxed)
    }

    fn call_boxed(&self, name: &'static str, run: PortCall) -> Result<Boxed> {
        let (shared, timeout) = (self.shared, self.shared.settings.call_timeout);
        let run = move |shared: &Arc<Shared>, call: &dyn Call| shared.with_ports(|ports| run(ports, call))?;
        match self.place {
            Place::Host => on_worker(shared, name, timeout, run)?.finish(&self.waiting),
            Place::Worker(call) => run(shared, call),
            Place::Alone => run(shared, &Cancel::for_call(timeout, shared.pool.epoch())),
        }
    }

    /// Waits for `time` if it can, and says whether it has.
    pub(super) fn pause(&self, time: Duration) -> Result<bool> {
        if matches!(self.place, Place::Alone) {
            return Ok(false);
        }
        self.waiting.receive(&channel::after(time)).map(|_| true)
    }
}

#[cfg(not(feature = "templates"))]
impl Errand<'_> {
    pub(super) fn render(
        &self,
        _: crate::model::AllocationId,
        _: crate::model::RenderRequest,
    ) -> Result<crate::model::Rendering> {
        Err(Error::Disabled("this library was built without the feature templates".into()))
    }
}
