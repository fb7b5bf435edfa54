//! One call to the host: what it can ask about the call, and how it answers.

use std::any::Any;
use std::cell::Cell;
use std::sync::{Arc, OnceLock};
use std::thread::{self, ThreadId};
use std::time::Duration;

use crossbeam::channel::{self, Receiver, Sender};
use parking_lot::{Mutex, ReentrantMutex};
use serde::Serialize;

use super::{Host, Table};
use crate::ffi::engine::fleetcore_engine;
use crate::ffi::error::{fleetcore_error, fleetcore_status, guard, guard_output};
use crate::ffi::pointer::{Arena, Context, Out, OwnedText, Ptr, Text, required};
use crate::ffi::queue::{Callback, Queue, run_on};
use crate::ffi::views::{fleetcore_workload, millis};
use crate::model::workload::{Config, Spec, Workload};
use crate::model::{Error, Problem, Result};
use crate::ports::{BrokerError, Call, PortError};

/// What a callback returns. Give the reason for a failure with fleetcore_call_set_message. A value
/// that its table does not know counts as UNKNOWN, which outside a broker's calls and a journal's
/// `append` is FAILED.
#[repr(u32)]
#[derive(Clone, Copy, PartialEq)]
pub enum fleetcore_outcome {
    /// It is done.
    Done = 0,
    /// It is under way, holds no worker, and will be reported or completed later.
    Pending = 1,
    /// It had no effect, and may work later.
    Failed = 2,
    /// Repeating cannot help until the request changes.
    Rejected = 3,
    /// It may or may not have had its effect.
    Unknown = 4,
    /// Broker: it may work later, and unlike with FAILED the zone makes no difference.
    ZoneIndependent = 5,
    /// Broker: the zone has run out of this instance type.
    Shortage = 6,
    /// Broker: the provider wants fewer calls.
    Throttled = 7,
    /// Broker: the provider refuses the credential. Calls wait for fleetcore_provisioner_resume.
    InvalidCredential = 8,
    /// Journal: a newer epoch was claimed.
    Fenced = 9,
}

/// A variant of [`BrokerError`].
type BrokerErrorVariant = fn(String) -> BrokerError;

impl fleetcore_outcome {
    pub(super) fn is(self, number: u32) -> bool {
        self as u32 == number
    }

    /// The broker's failure with this number.
    pub(in crate::ffi) fn broker_error(number: u32) -> Option<BrokerErrorVariant> {
        let failures: [(Self, BrokerErrorVariant); 7] = [
            (Self::Failed, BrokerError::Failed),
            (Self::Rejected, BrokerError::Rejected),
            (Self::Unknown, BrokerError::Unknown),
            (Self::ZoneIndependent, BrokerError::ZoneIndependent),
            (Self::Shortage, BrokerError::Shortage),
            (Self::Throttled, BrokerError::Throttled),
            (Self::InvalidCredential, BrokerError::InvalidCredential),
        ];
        failures.iter().find(|(outcome, _)| outcome.is(number)).map(|(_, failure)| *failure)
    }
}

/// One running callback. Any thread may use it until the callback returns, or if that has deferred it, until
/// it is finished.
pub struct fleetcore_call<'a> {
    engine: &'a fleetcore_engine,
    info: CallInfo<'a>,
    json: OnceLock<OwnedText>,
    /// The thread of the callback.
    thread: OnceLock<ThreadId>,
    /// Whether its caller can wait for a later answer without holding up the thread that is to give it.
    may_defer: bool,
    /// Once it is deferred, the way to its outcome.
    finish: Mutex<Option<Sender<u32>>>,
    finished: OnceLock<Receiver<u32>>,
    /// What is made for it on demand.
    arena: Mutex<Arena>,
    /// Whether wakers may still run. They hold the lock, so that none outlasts the host's answer.
    running: Arc<ReentrantMutex<Cell<bool>>>,
    reply: Mutex<PartialReply>,
}

/// What a callback can ask for, besides its arguments.
#[derive(Clone, Copy, Default)]
pub(super) struct CallInfo<'a> {
    /// None for those that cannot be cancelled.
    pub call: Option<&'a dyn Call>,
    pub json: Option<&'a (dyn Fn() -> String + Sync)>,
    pub status: Option<&'a dyn Fn(&str)>,
    pub workload: Option<&'a Workload>,
}

impl<'a> CallInfo<'a> {
    pub(super) fn new(call: &'a dyn Call, json: &'a (dyn Fn() -> String + Sync)) -> Self {
        Self { call: Some(call), json: Some(json), ..Self::default() }
    }
}

/// The arguments of a callback that has no record of its own. It has only some of these keys.
#[derive(Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "CallArguments"))]
pub(in crate::ffi) struct Arguments<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fleet: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ids: Option<&'a [String]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub application: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spec: Option<&'a Spec>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config: Option<&'a Config>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<&'a str>,
}

struct PartialReply {
    /// A `Vec` of what this callback answers with.
    items: Box<dyn Any + Send>,
    message: String,
    /// Why an item was refused. The answer is then incomplete, and must not pass for the whole.
    item_error: Option<Error>,
}

/// What a callback said.
pub(super) struct Reply<T> {
    pub outcome: u32,
    pub message: String,
    pub items: Vec<T>,
}

impl<T> Reply<T> {
    pub(super) fn for_port(self) -> Result<Vec<T>, PortError> {
        match self.outcome {
            outcome if fleetcore_outcome::Done.is(outcome) => Ok(self.items),
            outcome if fleetcore_outcome::Rejected.is(outcome) => Err(PortError::Rejected(self.message)),
            _ => Err(PortError::Failed(self.message)),
        }
    }

    pub(super) fn for_broker(self) -> Result<Vec<T>, BrokerError> {
        if fleetcore_outcome::Done.is(self.outcome) {
            return Ok(self.items);
        }
        Err(fleetcore_outcome::broker_error(self.outcome).unwrap_or(BrokerError::Unknown)(self.message))
    }
}

impl Reply<Problem> {
    /// A failure that gave no problem is one itself.
    pub(super) fn for_check(self) -> Vec<Problem> {
        match self.items.is_empty() {
            true => self.for_port().unwrap_or_else(|error| vec![Problem::new("", error.to_string())]),
            false => self.items,
        }
    }
}

impl fleetcore_call<'_> {
    /// Has the callback run, here or from `queue`, and waits for its outcome.
    fn run(&self, queue: Option<&Queue>, callback: impl FnOnce() -> u32) -> u32 {
        let (mut callback, mut outcome) = (Some(callback), None);
        let mut once = || {
            let is_late = queue.is_some() && self.info.call.is_some_and(Call::is_cancelled);
            if let Some(callback) = callback.take().filter(|_| !is_late) {
                self.thread.get_or_init(|| thread::current().id());
                outcome = Some(callback());
                if self.finished.get().is_none() {
                    self.running.lock().set(false);
                }
            }
        };
        match queue {
            Some(queue) => run_on(queue, &mut once),
            None => once(),
        }
        let deferred = self.finished.get().and_then(|finished| finished.recv().ok());
        deferred.or(outcome).unwrap_or_else(|| {
            self.reply.lock().message =
                "the call was cancelled, or its queue freed, before it was served".into();
            fleetcore_outcome::Failed as u32
        })
    }
}

impl<T: Table> Host<T> {
    /// Runs a callback that answers with items of type `I`. One that is not set is done, with none.
    pub(super) fn invoke<F, I: Send + 'static>(
        &self,
        callback: Option<F>,
        info: CallInfo,
        run: impl FnOnce(F, Ptr<fleetcore_call>, &Arena) -> u32,
    ) -> Reply<I> {
        let (queue, arguments) = (self.queue(), Arena::default());
        let call = fleetcore_call {
            engine: &self.engine,
            info,
            json: OnceLock::new(),
            thread: OnceLock::new(),
            may_defer: !self.engine.is_manual() && queue.is_some() == self.engine.queue().is_some(),
            finish: Mutex::default(),
            finished: OnceLock::new(),
            arena: Mutex::default(),
            running: Arc::new(ReentrantMutex::new(Cell::new(true))),
            reply: Mutex::new(PartialReply {
                items: Box::new(Vec::<I>::new()),
                message: String::new(),
                item_error: None,
            }),
        };
        let mut outcome = match callback {
            Some(callback) => call.run(queue, || run(callback, Ptr::to(&call), &arguments)),
            None => fleetcore_outcome::Done as u32,
        };
        let PartialReply { items, mut message, item_error } = call.reply.into_inner();
        if let Some(error) = item_error {
            (outcome, message) = (fleetcore_outcome::Unknown as u32, format!("a wrong answer: {error}"));
        } else if message.is_empty() {
            message = format!("a callback of the {} returned {outcome}, and no message", T::NAME);
        }
        Reply { outcome, message, items: items.downcast().map_or_else(|_| Vec::new(), |items| *items) }
    }
}

/// The body of every export that adds to an answer.
pub(super) fn add<T: 'static>(
    call: Ptr<fleetcore_call>,
    error: Out<Box<fleetcore_error>>,
    read: impl FnOnce() -> Result<T>,
) -> fleetcore_status {
    guard(error, || {
        let reply = &mut *required(call.handle(), "call")?.reply.lock();
        let added = match reply.items.downcast_mut::<Vec<T>>() {
            Some(items) => read().map(|item| items.push(item)),
            None => Err(Error::Invalid("this callback does not answer with such an item".into())),
        };
        if let Err(error) = &added {
            reply.item_error = Some(error.clone());
        }
        Ok(added?)
    })
}

/// The callback's arguments as JSON: the launch, assignment, job, wanted, workload, inquiry or secret-request, or an
/// object of the named arguments (call-arguments.schema.json). It is `null` for the others. It may hold secrets.
/// [Never blocks. Any thread. `*json` lives as long as the call.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_call_json(
    call: Ptr<fleetcore_call>,
    json: Out<Text>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard_output((json, "json"), error, || {
        let call = required(call.handle(), "call")?;
        let json = || OwnedText::new(&call.info.json.map_or("null".into(), |json| json()));
        Ok(call.json.get_or_init(json).text())
    })
}

/// What a cluster's callback is about. `ensure` gets all of it; `check` gets the application and the spec, and
/// `expose` and `check_config` the application and the settings.
/// [Never blocks. Any thread. `*workload` lives as long as the call.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_call_workload(
    call: Ptr<fleetcore_call>,
    workload: Out<Ptr<fleetcore_workload>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard_output((workload, "workload"), error, || {
        let call = required(call.handle(), "call")?;
        let workload =
            call.info.workload.ok_or_else(|| Error::Invalid("this callback has no workload".into()))?;
        Ok(call.arena.lock().one(workload))
    })
}

/// Says that the call will be answered later. What the callback returns is then ignored, and the call and the
/// callback's arguments live until you call fleetcore_call_finish, which you must, even if the call is cancelled.
/// Meanwhile it holds a worker and its time runs.
///
/// It is FLEETCORE_STATUS_REENTRANT, and you must answer at once, where the engine's caller is waiting on this very
/// thread: on the manual clock, and in a submission's `check` or a blocking open on the thread that serves the queue.
/// [Never blocks. Only inside the callback, once.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_call_defer(
    call: Ptr<fleetcore_call>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard(error, || {
        let (call, (finish, finished)) = (required(call.handle(), "call")?, channel::bounded(1));
        if !call.may_defer {
            return Err(Error::Reentrant(
                "this call must be answered at once, since its caller waits here".into(),
            )
            .into());
        }
        call.finished.set(finished).map_err(|_| Error::Conflict("the call is deferred already".into()))?;
        *call.finish.lock() = Some(finish);
        Ok(())
    })
}

/// Ends a deferred call with the fleetcore_outcome that its callback would have returned. Add the items and the
/// message first. Afterwards the call is gone.
/// [Never blocks. Any thread, once.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_call_finish(
    call: Ptr<fleetcore_call>,
    outcome: u32,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard(error, || {
        let call = required(call.handle(), "call")?;
        let finish =
            call.finish.lock().take().ok_or_else(|| Error::Conflict("the call was not deferred".into()))?;
        call.running.lock().set(false);
        let _ = finish.send(outcome);
        Ok(())
    })
}

/// The engine that calls. A worker's callback can start before fleetcore_engine_open has returned,
/// and this waits for that. A journal's callback is refused, as is a cluster's `attach`.
/// [Blocks until the engine has opened. Any thread. `*engine` lives as long as the call.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_call_engine(
    call: Ptr<fleetcore_call>,
    engine: Out<Ptr<fleetcore_engine>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard_output((engine, "engine"), error, || {
        let call = required(call.handle(), "call")?;
        if call.info.json.is_none() {
            let refusal = "a journal callback or a cluster's attach may not call the engine";
            return Err(Error::Reentrant(refusal.into()).into());
        }
        call.engine.await_opening();
        Ok(Ptr::to(call.engine))
    })
}

/// How long the call may take in all, after which its outcome counts as unknown. It is 0 for a
/// journal's callbacks, `check` and `attach`, which have no limit and are never cancelled.
/// [Never blocks. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_call_timeout(
    call: Ptr<fleetcore_call>,
    timeout_ms: Out<u64>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard_output((timeout_ms, "timeout_ms"), error, || {
        Ok(required(call.handle(), "call")?.info.call.map_or(0, |call| millis(call.timeout()).max(1)))
    })
}

/// The journal epoch of the engine that calls, with which a provider can refuse a deposed engine.
/// It is 0 where the time-out is.
/// [Never blocks. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_call_epoch(
    call: Ptr<fleetcore_call>,
    epoch: Out<u64>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard_output((epoch, "epoch"), error, || {
        Ok(required(call.handle(), "call")?.info.call.map_or(0, Call::epoch))
    })
}

/// Sleeps for `duration_ms`, which may be 0 for a mere test. It is FLEETCORE_STATUS_CANCELLED as
/// soon as the call is: its time is up, its result is not wanted, or the engine is shutting down.
/// [Blocks for up to `duration_ms`. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_call_sleep(
    call: Ptr<fleetcore_call>,
    duration_ms: u64,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard(error, || {
        let duration = Duration::from_millis(duration_ms);
        match required(call.handle(), "call")?.info.call {
            Some(call) if call.is_cancelled() || call.wait_cancelled(duration) => {
                return Err(Error::Cancelled.into());
            }
            Some(_) => {}
            None => thread::sleep(duration),
        }
        Ok(())
    })
}

/// Has `wake(context)` run once if the call is or gets cancelled. It never runs after the callback has
/// returned, or if that has deferred the call, after it is finished; so `context` needs no destructor.
/// `wake` runs on the cancelling thread, and may neither block nor call the library. With a queue it
/// runs from there instead, like a callback, and may finish the call.
/// [Never blocks. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_call_on_cancel(
    call: Ptr<fleetcore_call>,
    wake: Option<extern "C" fn(context: Context)>,
    context: Context,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard(error, || {
        let (call, wake) = (required(call.handle(), "call")?, required(wake, "wake")?);
        if let Some(cancellable) = call.info.call {
            let (running, queue) = (call.running.clone(), call.engine.queue().cloned());
            let wake = move || {
                let running = running.lock();
                if running.get() {
                    wake(context);
                }
            };
            cancellable.on_cancel(Box::new(move || match queue {
                Some(queue) => queue.tell(Callback::Owned(Box::new(wake))),
                None => wake(),
            }));
        }
        Ok(())
    })
}

/// Gives the reason for the failure that the callback is about to return.
/// [Never blocks. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_call_set_message(
    call: Ptr<fleetcore_call>,
    message: Text,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard(error, || {
        required(call.handle(), "call")?.reply.lock().message = message.get("message")?.into();
        Ok(())
    })
}

/// In a broker's `start`, shows a message in the machine's record.
/// [Blocks while the engine's queue is full. Only the callback's own thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_call_set_status(
    call: Ptr<fleetcore_call>,
    message: Text,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard(error, || {
        let call = required(call.handle(), "call")?;
        let status = call.info.status.filter(|_| call.thread.get() == Some(&thread::current().id()));
        let refusal = || Error::Invalid("only the thread of a broker's start can set a status".into());
        status.ok_or_else(refusal)?(message.get("message")?);
        Ok(())
    })
}
