//! One call to the host: what it can ask about the call, and how it answers.

use std::any::Any;
use std::sync::{Arc, OnceLock};
use std::thread::{self, ThreadId};
use std::time::Duration;

use parking_lot::Mutex;

use super::{Host, Table};
use crate::ffi::engine::fleetcore_engine;
use crate::ffi::error::{fleetcore_error, fleetcore_status, guard, guard_output};
use crate::ffi::pointer::{Bool, Context, Out, OwnedText, Ptr, Text, required};
use crate::ffi::views::{
    fleetcore_agent, fleetcore_image, fleetcore_instance, fleetcore_instance_type, millis,
};
use crate::model::{Error, Problem, Result, Zone};
use crate::ports::{Batch, BrokerError, Call, PortError};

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
    pub(super) fn broker_error(number: u32) -> Option<BrokerErrorVariant> {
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

/// One running callback. Any thread may use it until the callback returns.
pub struct fleetcore_call<'a> {
    engine: &'a fleetcore_engine,
    info: CallInfo<'a>,
    json: OnceLock<OwnedText>,
    /// The thread of the callback.
    thread: ThreadId,
    /// Whether wakers may still run. They hold the lock, so that none outlasts the callback.
    running: Arc<Mutex<bool>>,
    reply: Mutex<PartialReply>,
}

/// What a callback can ask for, besides its arguments.
#[derive(Clone, Copy, Default)]
pub(super) struct CallInfo<'a> {
    /// None for those that cannot be cancelled.
    pub call: Option<&'a dyn Call>,
    pub json: Option<&'a (dyn Fn() -> String + Sync)>,
    pub status: Option<&'a dyn Fn(&str)>,
}

impl<'a> CallInfo<'a> {
    pub(super) fn new(call: &'a dyn Call, json: &'a (dyn Fn() -> String + Sync)) -> Self {
        Self { call: Some(call), json: Some(json), status: None }
    }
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

impl<T: Table> Host<T> {
    /// Runs a callback that answers with items of type `I`. One that is not set is done, with none.
    pub(super) fn invoke<F, I: Send + 'static>(
        &self,
        callback: Option<F>,
        info: CallInfo,
        run: impl FnOnce(F, Ptr<fleetcore_call>) -> u32,
    ) -> Reply<I> {
        let call = fleetcore_call {
            engine: &self.engine,
            info,
            json: OnceLock::new(),
            thread: thread::current().id(),
            running: Arc::new(Mutex::new(true)),
            reply: Mutex::new(PartialReply {
                items: Box::new(Vec::<I>::new()),
                message: String::new(),
                item_error: None,
            }),
        };
        let mut outcome = callback.map_or(fleetcore_outcome::Done as u32, |it| run(it, Ptr::to(&call)));
        *call.running.lock() = false;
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

/// The callback's arguments as JSON: the launch, assignment, job, wanted, workload or inquiry, or an object
/// of the named arguments, such as `fleet` and `ids`. It is `null` for the others. It may hold secrets.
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

/// Has `wake(context)` run once if the call is cancelled, at once if it already is, and never after
/// the callback has returned, so `context` needs no destructor. `wake` runs on the cancelling
/// thread, and may neither block nor call the library.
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
            let running = call.running.clone();
            cancellable.on_cancel(Box::new(move || {
                let running = running.lock();
                if *running {
                    wake(context);
                }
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
        let status = call.info.status.filter(|_| call.thread == thread::current().id());
        let refusal = || Error::Invalid("only the thread of a broker's start can set a status".into());
        status.ok_or_else(refusal)?(message.get("message")?);
        Ok(())
    })
}

/// Adds an instance to the answer. Here and in every fleetcore_call_add_*, an item that is refused
/// makes the callback's outcome UNKNOWN, whatever it returns.
/// [Never blocks. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_call_add_instance(
    call: Ptr<fleetcore_call>,
    instance: Ptr<fleetcore_instance>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    add(call, error, || instance.record("instance"))
}

/// Adds a zone to the answer.
/// [Never blocks. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_call_add_zone(
    call: Ptr<fleetcore_call>,
    name: Text,
    available: Bool,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    add(call, error, || Ok(Zone { name: name.get("name")?.into(), available: available.get() }))
}

/// Adds an instance type to the answer.
/// [Never blocks. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_call_add_instance_type(
    call: Ptr<fleetcore_call>,
    instance_type: Ptr<fleetcore_instance_type>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    add(call, error, || instance_type.record("instance_type"))
}

/// Adds an image to the answer.
/// [Never blocks. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_call_add_image(
    call: Ptr<fleetcore_call>,
    image: Ptr<fleetcore_image>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    add(call, error, || image.record("image"))
}

/// Answers with an agent.
/// [Never blocks. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_call_add_agent(
    call: Ptr<fleetcore_call>,
    agent: Ptr<fleetcore_agent>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    add(call, error, || agent.record("agent"))
}

/// Adds a problem with the job's or spec's field at `path`, such as `TaskGroups[0].Tasks[1].Driver`, or NULL.
/// [Never blocks. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_call_add_problem(
    call: Ptr<fleetcore_call>,
    path: Text,
    message: Text,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    add(call, error, || Ok(Problem::new(path.string("path")?, message.get("message")?)))
}

/// Adds a batch to the answer, as it was appended.
/// [Never blocks. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_call_add_batch(
    call: Ptr<fleetcore_call>,
    epoch: u64,
    number: u64,
    bytes: Ptr<u8>,
    length: usize,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    add(call, error, || Ok(Batch::new(epoch, number, bytes.bytes(length, "bytes")?.into())))
}
