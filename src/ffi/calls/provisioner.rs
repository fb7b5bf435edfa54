//! The requests about the provisioner.

use super::*;
use crate::ffi::bulk::send_bulk;
use crate::ffi::enums::{fleetcore_harvest, fleetcore_modification_status};
use crate::ffi::ports::launch_result;
use crate::ffi::views::fleetcore_instance;
use crate::model::Credentials;

/// Adds all the machines in one write, or none. Each gets an instance from the broker, unless it
/// has one.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_provisioner_add(
    engine: Option<&fleetcore_engine>,
    specs: Ptr<fleetcore_machine_spec>,
    count: usize,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.provisioner().add(specs.records(count, "specs")?))
}

/// Begins the removal of all the machines, or of none. Each record goes when its instance has been
/// stopped.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_provisioner_remove(
    engine: Option<&fleetcore_engine>,
    machines: Ptr<Text>,
    count: usize,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| {
        calls.provisioner().remove(machines.strings::<Vec<_>>(count, "machines")?)
    })
}

/// Says whether the machine's instance is spared when the machine is removed.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_provisioner_set_keep_instance(
    engine: Option<&fleetcore_engine>,
    machine: Text,
    keep: Bool,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| {
        calls.provisioner().set_keep_instance(machine.get("machine")?, keep.get())
    })
}

/// Marks a machine's provisioning error as transient, so that it starts afresh.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_provisioner_retry(
    engine: Option<&fleetcore_engine>,
    machine: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.provisioner().retry(machine.get("machine")?))
}

/// Ends the pending launch with this token: with FLEETCORE_OUTCOME_DONE and an instance, or with a
/// broker's failure and a message.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_provisioner_complete(
    engine: Option<&fleetcore_engine>,
    token: Text,
    outcome: u32,
    instance: Ptr<fleetcore_instance>,
    message: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| {
        calls.provisioner().complete(token.get("token")?, launch_result(outcome, instance, message)?)
    })
}

/// Whether the machine is alive and these are its credentials.
/// [Request. Any thread. Free `*result`: `yes`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_provisioner_authenticate(
    engine: Option<&fleetcore_engine>,
    machine: Text,
    password: Text,
    nonce: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| {
        calls.provisioner().authenticate(
            machine.get("machine")?,
            &Credentials { password: password.get("password")?.into(), nonce: nonce.get("nonce")?.into() },
        )
    })
}

/// Changes which instances are stopped, to a fleetcore_harvest, until the engine is reopened.
/// [Request. Any thread. Free `*result`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_provisioner_set_harvest(
    engine: Option<&fleetcore_engine>,
    harvest: u32,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| {
        calls.provisioner().set_harvest(fleetcore_harvest::read(harvest)?)
    })
}

/// Declares that the store holds every machine, allocation and application of the fleet. Until then no
/// sweep stops anything, and strays are left alone. It needs no broker.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_provisioner_declare_complete(
    engine: Option<&fleetcore_engine>,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.provisioner().declare_complete())
}

/// The instances that a sweep would stop. It waits for a new listing if the last is old; on the
/// manual clock that is FLEETCORE_STATUS_TIMED_OUT. A callback may not block here.
/// [Request. Any thread. Free `*result`: `sweep`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_provisioner_preview_sweep(
    engine: Option<&fleetcore_engine>,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.provisioner().preview_sweep())
}

/// Stops these unknown instances, however many. It is FLEETCORE_STATUS_STALE, and stops none,
/// unless each is among those of a preview now. If the preview needed confirmation, so does every
/// later sweep while an instance that this leaves out, young or old, stays unknown.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_provisioner_confirm_sweep(
    engine: Option<&fleetcore_engine>,
    instances: Ptr<Text>,
    count: usize,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| {
        calls.provisioner().confirm_sweep(instances.strings::<Vec<_>>(count, "instances")?)
    })
}

/// Has the instances listed now, without waiting for the listing.
/// [Request. Any thread. Free `*result`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_provisioner_resync(
    engine: Option<&fleetcore_engine>,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.provisioner().resync())
}

/// Says that the broker's credential is valid again, so that calls to it go on.
/// [Request. Any thread. Free `*result`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_provisioner_resume(
    engine: Option<&fleetcore_engine>,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.provisioner().resume())
}

/// The state of the provisioner as a whole.
/// [Request. Any thread. Free `*result`: `provisioner`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_provisioner_status(
    engine: Option<&fleetcore_engine>,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.provisioner().status())
}

/// Says that these machines should exist, as often as you like. One that does is left as it is. Each item's
/// `yes` is whether the machine was added; one that is wrong, or still being removed, fails alone.
/// [Request. Any thread. Free `*result`: `items`, `count`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_provisioner_ensure(
    engine: Option<&fleetcore_engine>,
    specs: Ptr<fleetcore_machine_spec>,
    count: usize,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send_bulk(
        engine,
        wait,
        (result, error),
        || Ok(specs.copies(count, "specs")?.iter().map(Read::read).collect()),
        |calls, specs| calls.provisioner().ensure(specs),
    )
}

/// Says that these machines should not exist. Each item's `yes` is whether this began the machine's removal.
/// [Request. Any thread. Free `*result`: `items`, `count`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_provisioner_ensure_removed(
    engine: Option<&fleetcore_engine>,
    machines: Ptr<Text>,
    count: usize,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send_bulk(
        engine,
        wait,
        (result, error),
        || machines.each_string(count, "machines"),
        |calls, ids| calls.provisioner().ensure_removed(ids),
    )
}

/// Changes the constraints or groups of a machine that has no instance and no launch under way. One that is
/// in error stays so until fleetcore_provisioner_retry.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_provisioner_correct(
    engine: Option<&fleetcore_engine>,
    machine: Text,
    correction: Ptr<fleetcore_correction>,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| {
        calls.provisioner().correct(machine.get("machine")?, correction.record("correction")?)
    })
}

/// Stores how your own changes to the machine stand. `status` is a fleetcore_modification_status, and
/// `message` may be NULL. It is idle again when the machine starts afresh.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_provisioner_set_modification(
    engine: Option<&fleetcore_engine>,
    machine: Text,
    status: u32,
    message: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| {
        calls.provisioner().set_modification(
            machine.get("machine")?,
            fleetcore_modification_status::read(status)?,
            &message.string("message")?,
        )
    })
}
