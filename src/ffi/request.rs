//! The one path of every command and query: how it waits, and its result.

use std::cell::{OnceCell, RefCell};
use std::convert::identity;
use std::ffi::c_void;
use std::time::Duration;

use serde::Serialize;

use super::bulk::{Outputs, fleetcore_item};
use super::engine::fleetcore_engine;
use super::error::{Failure, fleetcore_error, fleetcore_status, guard, guard_free, guard_output};
use super::events::{fleetcore_event, fleetcore_subscription};
use super::pointer::{
    Arena, Bool, Out, Owned, OwnedText, Ptr, Text, backing, free_from_c, into_c, required, versioned,
};
use super::views::*;
use crate::model::{Error, Result};
use crate::{Cancel, Handle, NonBlocking, Subscription, Ticket, Wait};

/// Wakes the calls that wait with it.
pub struct fleetcore_cancel(pub(super) Cancel);

/// How a call waits. NULL, or all zeroes, waits until there is an answer or the engine shuts down.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct fleetcore_wait {
    size: usize,
    /// Gives up after this long in real time, with FLEETCORE_STATUS_TIMED_OUT; 0 for no limit.
    timeout_ms: u64,
    /// Gives up when this fires, with FLEETCORE_STATUS_CANCELLED.
    cancel: Ptr<fleetcore_cancel>,
    /// Makes a request return a pending result at once. The two members above then have no effect.
    nonblocking: Bool,
    /// Where a non-blocking request's completion is announced. Such events are never dropped.
    notify: Ptr<fleetcore_subscription>,
    /// A number of your choice, which that event and the result carry.
    ticket: u64,
}
versioned!(fleetcore_wait: ticket);

impl fleetcore_wait {
    /// Its time starts to run now.
    fn limits(&self) -> Wait {
        let mut wait = Wait::FOREVER;
        if self.timeout_ms > 0 {
            wait = wait.timeout(Duration::from_millis(self.timeout_ms)).starting_now();
        }
        if let Some(cancel) = self.cancel.handle() {
            wait = wait.cancel(&cancel.0);
        }
        wait
    }
}

/// The wait of a call that has no pending result.
pub(super) fn blocking(wait: Ptr<fleetcore_wait>) -> Result<Wait> {
    let wait = wait.copy()?.unwrap_or_default();
    if wait.nonblocking.get() || !wait.notify.is_null() {
        return Err(Error::Invalid("this call takes neither wait.nonblocking nor wait.notify".into()));
    }
    Ok(wait.limits())
}

/// The answer to a request, or the ticket for it. Members that the request does not name are zero.
#[repr(C)]
#[derive(Default)]
pub struct fleetcore_result {
    pub size: usize,
    /// The library's own.
    pub internal: Ptr<c_void>,
    /// Whether the answer has yet to be taken.
    pub pending: bool,
    /// Whether the answer came from a follower, and so may lack the leader's latest writes.
    pub stale: bool,
    /// The request's `wait->ticket`.
    pub ticket: u64,
    /// The index that a list reflects, or that a command took effect at.
    pub index: u64,
    /// The length of whichever list is set.
    pub count: usize,
    /// Whether another page follows, and what to ask for it with.
    pub more: bool,
    pub next: u64,
    pub number: u64,
    pub yes: bool,
    pub text: Text,
    pub texts: Ptr<Text>,
    pub commit: Ptr<fleetcore_commit>,
    pub commits: Ptr<Ptr<fleetcore_commit>>,
    pub job: Ptr<fleetcore_job_summary>,
    pub jobs: Ptr<Ptr<fleetcore_job_summary>>,
    pub versions: Ptr<Ptr<fleetcore_job_version>>,
    pub deployment: Ptr<fleetcore_deployment>,
    pub deployments: Ptr<Ptr<fleetcore_deployment>>,
    pub allocation: Ptr<fleetcore_allocation>,
    pub allocations: Ptr<Ptr<fleetcore_allocation>>,
    pub assignment: Ptr<fleetcore_assignment>,
    pub assignments: Ptr<Ptr<fleetcore_assignment>>,
    pub evaluation: Ptr<fleetcore_evaluation>,
    pub evaluations: Ptr<Ptr<fleetcore_evaluation>>,
    pub machine: Ptr<fleetcore_machine>,
    pub machines: Ptr<Ptr<fleetcore_machine>>,
    pub dry_run: Ptr<fleetcore_dry_run>,
    pub lease: Ptr<fleetcore_lease>,
    pub planned: Ptr<fleetcore_planned>,
    pub provisioner: Ptr<fleetcore_provisioner_state>,
    pub leadership: Ptr<fleetcore_leadership>,
    pub sweep: Ptr<fleetcore_sweep>,
    pub events: Ptr<Ptr<fleetcore_event>>,
    pub constraints: Ptr<fleetcore_constraints>,
    pub subscription: Ptr<fleetcore_subscription>,
    pub pool: Ptr<fleetcore_pool>,
    pub pools: Ptr<Ptr<fleetcore_pool>>,
    pub application: Ptr<fleetcore_application>,
    pub applications: Ptr<Ptr<fleetcore_application>>,
    pub units: Ptr<Ptr<fleetcore_unit>>,
    pub storage: Ptr<Ptr<fleetcore_storage>>,
    pub strays: Ptr<fleetcore_strays>,
    pub items: Ptr<Ptr<fleetcore_item>>,
    pub instances: Ptr<Ptr<fleetcore_instance>>,
    /// An application's settings.
    pub config: Ptr<Ptr<fleetcore_config_entry>>,
    pub kubernetes_namespace: Text,
    pub log: Ptr<fleetcore_log_chunk>,
    pub rendering: Ptr<fleetcore_rendering>,
    pub services: Ptr<Ptr<fleetcore_service_summary>>,
    pub service_instances: Ptr<Ptr<fleetcore_service_instance>>,
    pub variable: Ptr<fleetcore_variable>,
    pub variables: Ptr<Ptr<fleetcore_variable>>,
    /// In place of `next`, for a page of services or variables.
    pub next_name: Text,
    /// An executor's message, or the answer to one: `count` bytes.
    pub bytes: Ptr<u8>,
    pub profile: Ptr<fleetcore_profile>,
    pub rebalance: Ptr<fleetcore_rebalance>,
    pub rebalance_dry_run: Ptr<fleetcore_rebalance_dry_run>,
    pub consolidation_dry_run: Ptr<fleetcore_consolidation_dry_run>,
    /// Beside a machine's `assignments`, its allocations whose stop awaits a report.
    pub stopping: Ptr<u64>,
    pub stopping_count: usize,
}

/// What a request can answer.
pub(super) trait Answer: Send + 'static {
    /// Sets the members that show it. Whole documents set none.
    fn fill(&self, result: &mut fleetcore_result, arena: &Arena);

    fn json(&self) -> String;
}

/// Implements [`Answer`] for types whose JSON is their own.
macro_rules! answers {
    ($($kind:ty => |$it:pat_param, $result:pat_param, $arena:pat_param| $fill:expr;)*) => {$(
        impl $crate::ffi::request::Answer for $kind {
            fn fill(
                &self,
                $result: &mut $crate::ffi::request::fleetcore_result,
                $arena: &$crate::ffi::pointer::Arena,
            ) {
                let $it = self;
                $fill
            }

            fn json(&self) -> String {
                $crate::ffi::request::to_json(self)
            }
        }
    )*};
}
pub(super) use answers;

pub(super) fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("records have only text for keys")
}

impl<T: Answer> Answer for Option<T> {
    fn fill(&self, result: &mut fleetcore_result, arena: &Arena) {
        if let Some(answer) = self {
            answer.fill(result, arena);
        }
    }

    fn json(&self) -> String {
        self.as_ref().map_or("null".into(), T::json)
    }
}

/// An answer from a follower.
struct Stale(Box<dyn Answer>);

impl Answer for Stale {
    fn fill(&self, result: &mut fleetcore_result, arena: &Arena) {
        self.0.fill(result, arena);
        result.stale = true;
    }

    fn json(&self) -> String {
        self.0.json()
    }
}

/// A [`Ticket`] for any answer.
trait PendingAnswer {
    /// Without a wait it does not block. The outer failure leaves the request pending.
    fn take(&self, wait: Option<&Wait>) -> Result<Result<Box<dyn Answer>>, Failure>;

    fn notify(&self, subscription: &Subscription, number: u64);
}

/// A ticket, and what makes C's answer of the engine's.
struct Converted<T, F>(Ticket<T>, F);

impl<T, A: Answer, F: Fn(T) -> A> PendingAnswer for Converted<T, F> {
    fn take(&self, wait: Option<&Wait>) -> Result<Result<Box<dyn Answer>>, Failure> {
        let Self(ticket, convert) = self;
        Ok(take_answer(ticket, wait)?.map(|answer| {
            let answer: Box<dyn Answer> = Box::new(convert(answer));
            if ticket.is_stale() { Box::new(Stale(answer)) } else { answer }
        }))
    }

    fn notify(&self, subscription: &Subscription, number: u64) {
        self.0.notify(subscription, number);
    }
}

enum State {
    Pending(Box<dyn PendingAnswer>),
    Failed(Error),
    Answered(Box<dyn Answer>),
}

pub(super) struct Backing {
    state: RefCell<State>,
    arena: Arena,
    json: OnceCell<OwnedText>,
}

impl Owned for fleetcore_result {
    type Backing = Backing;

    fn internal(&self) -> &Ptr<c_void> {
        &self.internal
    }
}

impl fleetcore_result {
    fn new(state: State, ticket: u64) -> Box<Self> {
        let (arena, mut view) = (Arena::default(), Self { ticket, ..Self::default() });
        match &state {
            State::Answered(answer) => answer.fill(&mut view, &arena),
            _ => view.pending = true,
        }
        let backing = Backing { state: state.into(), arena, json: OnceCell::new() };
        into_c(backing, |internal| Self { size: size_of::<Self>(), internal, ..view })
    }

    pub(super) fn of(answer: impl Answer) -> Box<Self> {
        Self::new(State::Answered(Box::new(answer)), 0)
    }

    fn resolve(&mut self, wait: Option<Wait>) -> Result<(), Failure> {
        let (size, internal, ticket) = (self.size, self.internal, self.ticket);
        let mut view = Self { size, internal, ticket, ..Self::default() };
        let backing = required(backing(self), "result.internal")?;
        let mut state = backing.state.borrow_mut();
        let answer = match &*state {
            State::Pending(pending) => pending.take(wait.as_ref())?,
            State::Failed(error) => return Err(error.clone().into()),
            State::Answered(_) => return Ok(()),
        };
        let outcome = match answer {
            Err(error) => {
                *state = State::Failed(error.clone());
                Err(error.into())
            }
            Ok(answer) => {
                answer.fill(&mut view, &backing.arena);
                *state = State::Answered(answer);
                Ok(())
            }
        };
        drop(state);
        *self = view;
        outcome
    }
}

fn take_answer<T>(ticket: &Ticket<T>, wait: Option<&Wait>) -> Result<Result<T>, Failure> {
    match wait {
        Some(wait) => Ok(ticket.try_wait(wait)?),
        None => ticket.take().ok_or(Failure::Pending),
    }
}

/// The body of every request. `call` reads the arguments and makes the call.
pub(super) fn send<T: Answer>(
    engine: Option<&fleetcore_engine>,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
    call: impl FnOnce(&Handle<NonBlocking>) -> Result<Ticket<T>>,
) -> fleetcore_status {
    send_as(engine, wait, (result, error), call, identity)
}

/// Like [`send`], for an answer that C sees as what `convert` makes of it.
pub(super) fn send_as<T: 'static, A: Answer>(
    engine: Option<&fleetcore_engine>,
    wait: Ptr<fleetcore_wait>,
    outputs: Outputs,
    call: impl FnOnce(&Handle<NonBlocking>) -> Result<Ticket<T>>,
    convert: impl Fn(T) -> A + 'static,
) -> fleetcore_status {
    send_any(engine, wait, outputs, Box::new(|calls| Ok(Box::new(Converted(call(calls)?, convert)))))
}

type AnyCall<'a> = Box<dyn FnOnce(&Handle<NonBlocking>) -> Result<Box<dyn PendingAnswer>> + 'a>;

/// It is not generic, so that all requests share its code.
fn send_any(
    engine: Option<&fleetcore_engine>,
    wait: Ptr<fleetcore_wait>,
    (result, error): Outputs,
    call: AnyCall,
) -> fleetcore_status {
    guard(error, || {
        let (engine, wait) = (required(engine, "engine")?, wait.copy()?.unwrap_or_default());
        let limits = (!wait.nonblocking.get()).then(|| wait.limits());
        if limits.is_some() && !wait.notify.is_null() {
            return Err(Error::Invalid("wait.notify needs wait.nonblocking".into()).into());
        }
        let pending = engine.with_handle(|handle| call(&handle.ticketed(limits.clone())))?;
        let state = match limits {
            Some(limits) => State::Answered(pending.take(Some(&limits))??),
            None => {
                if let Some(subscription) = wait.notify.handle() {
                    pending.notify(&subscription.0, wait.ticket);
                }
                State::Pending(pending)
            }
        };
        if let Some(result) = result {
            result.write(fleetcore_result::new(state, wait.ticket));
        }
        Ok(())
    })
}

/// Fills a pending result in, and returns its request's status, as often as it is asked. While
/// there is no answer, that is FLEETCORE_STATUS_PENDING.
/// [Never blocks. One thread at a time for each result.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_result_take(
    result: Option<&mut fleetcore_result>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard(error, || required(result, "result")?.resolve(None))
}

/// Like fleetcore_result_take, but waits for the answer. After a time-out it can be called again.
/// [Blocks as `wait` says. One thread at a time for each result.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_result_wait(
    result: Option<&mut fleetcore_result>,
    wait: Ptr<fleetcore_wait>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard(error, || required(result, "result")?.resolve(Some(blocking(wait)?)))
}

/// The whole answer as JSON. A pending result must have been taken.
/// [Never blocks. One thread at a time for each result. `*json` lives as long as the result.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_result_json(
    result: Option<&fleetcore_result>,
    json: Out<Text>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard_output((json, "json"), error, || {
        let backing = required(backing(required(result, "result")?), "result.internal")?;
        match &*backing.state.borrow() {
            State::Pending(_) => Err(Failure::Pending),
            State::Failed(error) => Err(error.clone().into()),
            State::Answered(answer) => Ok(backing.json.get_or_init(|| OwnedText::new(&answer.json())).text()),
        }
    })
}

/// Frees a result, before or after its engine. Freeing a pending one gives up a query or a wait,
/// and does not undo a command.
/// [Never blocks. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_result_free(result: *mut fleetcore_result) {
    guard_free(|| free_from_c(result.into()));
}

/// Makes a cancel handle, which any number of calls on any engine may share.
/// [Never blocks. Any thread. Free `*cancel`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_cancel_new(
    cancel: Out<Box<fleetcore_cancel>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard_output((cancel, "cancel"), error, || Ok(Box::new(fleetcore_cancel(Cancel::new()))))
}

/// Wakes every call that waits with this handle, now and later.
/// [Never blocks. Any thread, but not a signal handler.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_cancel_fire(
    cancel: Option<&fleetcore_cancel>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard(error, || {
        required(cancel, "cancel")?.0.cancel();
        Ok(())
    })
}

/// Frees a cancel handle.
/// [Never blocks. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_cancel_free(cancel: Option<Box<fleetcore_cancel>>) {
    guard_free(|| drop(cancel));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::providers::{SimulatedBroker, SimulatedBrokerSettings};
    use crate::{Engine, Job, job};

    #[test]
    fn an_answer_that_is_a_time_out_ends_the_request_and_a_wait_that_times_out_does_not() {
        let broker = SimulatedBroker::new(SimulatedBrokerSettings::default());
        let engine = Engine::builder().manual_clock().broker(broker).open().unwrap();
        let briefly = || Some(Wait::FOREVER.timeout(Duration::from_millis(1)));
        let unlisted = engine.nonblocking().provisioner().preview_sweep().unwrap();
        assert!(matches!(take_answer(&unlisted, briefly().as_ref()), Ok(Err(Error::TimedOut(_)))));

        engine.jobs().submit(Job::new("j", [job::Group::new("g", 1, [job::Task::new("t", "d")])])).unwrap();
        let unfinished = engine.nonblocking().jobs().wait("j", 0).unwrap();
        assert!(take_answer(&unfinished, briefly().as_ref()).is_err());
    }
}
