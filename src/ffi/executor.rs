//! The executor, for a C host's own agent, and the engine's side of it.

use serde::Serialize;

use super::engine::fleetcore_engine;
use super::error::{fleetcore_error, fleetcore_status, guard, guard_free, guard_output};
use super::pointer::{Out, Ptr, Text, required};
use super::request::{answers, blocking, fleetcore_result, fleetcore_wait, send_as};
use crate::model::{Profile, bytes};

/// Runs one machine's allocations for an engine elsewhere. The host carries each of its messages to
/// fleetcore_machine_exchange, and the answer back.
pub struct fleetcore_executor(built::Executor);

/// A message or its answer. Its JSON is base64.
#[derive(Serialize)]
struct Bytes(#[serde(serialize_with = "bytes::serialize")] Vec<u8>);

answers! {
    Bytes => |it, result, arena| (result.bytes, result.count) = (arena.bytes(&it.0), it.0.len());
    Profile => |it, result, arena| result.profile = arena.one(it);
}

/// Locks the folder `data`, which is created if it is missing, measures this machine, and adopts the tasks that an
/// earlier executor left there. `settings` is NULL or the JSON document `executor-settings`. Without the feature `local`
/// this is FLEETCORE_STATUS_DISABLED.
/// [Blocks while it measures. Any thread. Free `*executor`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_executor_open(
    data: Text,
    settings: Text,
    executor: Out<Box<fleetcore_executor>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard_output((executor, "executor"), error, || {
        let (data, settings) = (data.get("data")?, settings.optional("settings")?.unwrap_or("{}"));
        Ok(Box::new(fleetcore_executor(built::open(data, settings)?)))
    })
}

/// What the machine offers. Its messages register that, so you need not.
/// [Never blocks. Any thread. Free `*result`: `profile`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_executor_profile(
    executor: Option<&fleetcore_executor>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard_output((result, "result"), error, || {
        Ok(fleetcore_result::of(required(executor, "executor")?.0.profile()))
    })
}

/// Waits until a message is due. Send each at once, even while an earlier one has no answer yet, and never repeat one:
/// the executor does that itself. Once it is closed, this is FLEETCORE_STATUS_SHUT_DOWN.
/// [Blocks as `wait` says. Any thread. Free `*result`: `bytes`, `count`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_executor_next_message(
    executor: Option<&fleetcore_executor>,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard_output((result, "result"), error, || {
        Ok(fleetcore_result::of(Bytes(required(executor, "executor")?.0.next_message(blocking(wait)?)?)))
    })
}

/// Takes an answer, in any order. One of an older epoch, of another fleet or for another machine is
/// FLEETCORE_STATUS_CONFLICT, and what is no answer FLEETCORE_STATUS_INVALID. Neither changes anything.
/// [Blocks briefly. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_executor_receive(
    executor: Option<&fleetcore_executor>,
    answer: Ptr<u8>,
    length: usize,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard(error, || Ok(required(executor, "executor")?.0.receive(answer.bytes(length, "answer")?)?))
}

/// For a machine that is given up: stops every task, starts no more, and waits until they have ended.
/// [Blocks as `wait` says. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_executor_stop_all(
    executor: Option<&fleetcore_executor>,
    wait: Ptr<fleetcore_wait>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard(error, || Ok(required(executor, "executor")?.0.stop_all(blocking(wait)?)?))
}

/// Wakes the waiting calls, ends the executor's threads and unlocks its folder. Tasks keep running.
/// [Blocks until the threads have ended. Any thread, more than once.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_executor_close(
    executor: Option<&fleetcore_executor>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard(error, || {
        required(executor, "executor")?.0.close();
        Ok(())
    })
}

/// Closes an executor, and frees it. Its results stay valid.
/// [Blocks as closing does. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_executor_free(executor: Option<Box<fleetcore_executor>>) {
    guard_free(|| drop(executor));
}

/// Takes a message from the executor of `machine`, whom you have authenticated, and answers it. That registers the
/// machine, counts as its heartbeat and stores its reports. The configuration needs `executors`. A message has at most
/// 4 MiB. An answer may hold secrets. A blocking request holds it back for up to five seconds, until there is news; a
/// non-blocking one does not, and the executor then asks four times a second.
/// [Request. Any thread. Free `*result`: `bytes`, `count`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_machine_exchange(
    engine: Option<&fleetcore_engine>,
    machine: Text,
    message: Ptr<u8>,
    length: usize,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    let exchange =
        |calls: &_| built::exchange(calls, machine.get("machine")?, message.bytes(length, "message")?);
    send_as(engine, wait, (result, error), exchange, Bytes)
}

#[cfg(feature = "local")]
mod built {
    use crate::config::json::from_text;
    pub(super) use crate::executor::Executor;
    use crate::executor::MAX_MESSAGE_BYTES;
    use crate::os::without_host_code;
    use crate::{Handle, NonBlocking, Result, Ticket};

    pub(super) fn open(data: &str, settings: &str) -> Result<Executor> {
        let settings = from_text("settings", settings)?;
        without_host_code(|| Executor::open(data, settings))
    }

    pub(super) fn exchange(
        calls: &Handle<NonBlocking>,
        machine: &str,
        message: &[u8],
    ) -> Result<Ticket<Vec<u8>>> {
        // One byte too many is enough to have it refused.
        calls.machines().exchange(machine, message[..message.len().min(MAX_MESSAGE_BYTES + 1)].to_vec())
    }
}

#[cfg(not(feature = "local"))]
mod built {
    use crate::{Error, Handle, NonBlocking, Profile, Result, Ticket, Wait};

    pub(super) enum Executor {}

    impl Executor {
        pub(super) fn profile(&self) -> Profile {
            match *self {}
        }

        pub(super) fn next_message(&self, _: Wait) -> Result<Vec<u8>> {
            match *self {}
        }

        pub(super) fn receive(&self, _: &[u8]) -> Result<()> {
            match *self {}
        }

        pub(super) fn stop_all(&self, _: Wait) -> Result<()> {
            match *self {}
        }

        pub(super) fn close(&self) {
            match *self {}
        }
    }

    fn not_built() -> Error {
        Error::Disabled("fleetcore was built without the `local` feature".into())
    }

    pub(super) fn open(_: &str, _: &str) -> Result<Executor> {
        Err(not_built())
    }

    pub(super) fn exchange(_: &Handle<NonBlocking>, _: &str, _: &[u8]) -> Result<Ticket<Vec<u8>>> {
        Err(not_built())
    }
}
