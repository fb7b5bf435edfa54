//! The requests about machines.

use std::time::Duration;

use super::*;
use crate::ffi::views::fleetcore_profile;

/// Reports a machine ready for allocations. A new id adds a machine that needs no broker.
/// Registering again updates the profile, and brings back one that was down.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_machine_register(
    engine: Option<&fleetcore_engine>,
    machine: Text,
    profile: Ptr<fleetcore_profile>,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| {
        calls.machines().register(machine.get("machine")?, profile.record("profile")?)
    })
}

/// Registers all the machines in one write, or none.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_machine_register_all(
    engine: Option<&fleetcore_engine>,
    machines: Ptr<fleetcore_registration>,
    count: usize,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| {
        calls.machines().register_all(machines.records(count, "machines")?)
    })
}

/// Gives these machines a fresh time to live, and answers with those that must register again. It
/// needs the setting `heartbeat_ttl_ms`.
/// [Request. Any thread. Free `*result`: `texts`, `count`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_machine_heartbeat(
    engine: Option<&fleetcore_engine>,
    machines: Ptr<Text>,
    count: usize,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| {
        calls
            .machines()
            .heartbeat(machines.strings::<Vec<_>>(count, "machines")?.into_iter().map(Into::into).collect())
    })
}

/// Reports a machine down. Its allocations are lost and replaced.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_machine_set_down(
    engine: Option<&fleetcore_engine>,
    machine: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.machines().set_down(machine.get("machine")?))
}

/// Confirms that every suspected machine is down. Their allocations are lost and replaced.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_machine_set_suspected_down(
    engine: Option<&fleetcore_engine>,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.machines().set_suspected_down())
}

/// Keeps new allocations off a machine. Those on it stay.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_machine_cordon(
    engine: Option<&fleetcore_engine>,
    machine: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.machines().cordon(machine.get("machine")?))
}

/// Makes a machine eligible again, and ends its drain.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_machine_uncordon(
    engine: Option<&fleetcore_engine>,
    machine: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.machines().uncordon(machine.get("machine")?))
}

/// Calls a machine's drain off, and leaves it cordoned.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_machine_end_drain(
    engine: Option<&fleetcore_engine>,
    machine: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.machines().end_drain(machine.get("machine")?))
}

/// Cordons a machine and moves its allocations away, at the pace of each group's `migrate` block.
/// After `deadline_ms` the rest move at once; a negative one never comes.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_machine_drain(
    engine: Option<&fleetcore_engine>,
    machine: Text,
    deadline_ms: i64,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| {
        calls
            .machines()
            .drain(machine.get("machine")?, deadline_ms.try_into().ok().map(Duration::from_millis))
    })
}

/// Removes a machine. Allocations still on it are lost and replaced. The record of a provisioned
/// one stays until its instance has been stopped.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_machine_remove(
    engine: Option<&fleetcore_engine>,
    machine: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.machines().remove(machine.get("machine")?))
}

/// One machine.
/// [Request. Any thread. Free `*result`: `machine`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_machine_get(
    engine: Option<&fleetcore_engine>,
    machine: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.machines().get(machine.get("machine")?))
}

/// A page of machines. A NULL filter matches all.
/// [Request. Any thread. Free `*result`: `machines`, `count`, `more`, `next`, `index`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_machine_list(
    engine: Option<&fleetcore_engine>,
    filter: Ptr<fleetcore_filter>,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| {
        calls.machines().list(filter.optional_record()?.unwrap_or_default())
    })
}

/// What should run on a machine, for a host without a runner. Anything else on it should stop.
/// Report each of `stopping` complete once it does not run, even if it never did. Subscribe from `index` to follow them.
/// [Request. Any thread. Free `*result`: `assignments`, `count`, `stopping`, `stopping_count`, `index`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_machine_assignments(
    engine: Option<&fleetcore_engine>,
    machine: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.machines().assignments(machine.get("machine")?))
}

/// Replaces the machine's labels.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_machine_set_labels(
    engine: Option<&fleetcore_engine>,
    machine: Text,
    labels: Ptr<fleetcore_pair>,
    count: usize,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| {
        calls.machines().set_labels(machine.get("machine")?, labels.map(count, "labels")?)
    })
}
