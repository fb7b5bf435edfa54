//! The items with which callbacks answer.

use super::call::{add, fleetcore_call};
use crate::ffi::error::{fleetcore_error, fleetcore_status};
use crate::ffi::pointer::{Bool, Out, Ptr, Text};
use crate::ffi::views::{fleetcore_agent, fleetcore_image, fleetcore_instance, fleetcore_instance_type};
use crate::model::{Credentials, LogChunk, Problem, Zone};
use crate::ports::Batch;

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

/// Adds a task's output to the answer of a runner's `logs`, in all no more than the request's limit. `cursor` is
/// where these bytes end, in words of your own, and comes back in the next request. With no output yet, add 0
/// bytes, or else the request's cursor stays.
/// [Never blocks. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_call_add_log_chunk(
    call: Ptr<fleetcore_call>,
    data: Ptr<u8>,
    length: usize,
    cursor: Text,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    add(call, error, || Ok(LogChunk::new(data.bytes(length, "data")?, cursor.get("cursor")?)))
}

/// Answers a catalog's `credentials`. With a NULL `nonce`, the engine makes one.
/// [Never blocks. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_call_add_credentials(
    call: Ptr<fleetcore_call>,
    password: Text,
    nonce: Text,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    add(call, error, || {
        Ok(Credentials { password: password.get("password")?.into(), nonce: nonce.string("nonce")? })
    })
}
