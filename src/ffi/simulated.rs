//! The faults of the simulated broker.

use super::engine::fleetcore_engine;
use super::error::{fleetcore_error, fleetcore_status, guard, guard_output};
use super::pointer::{Bool, Out, Ptr, Text, required};
use super::ports::fleetcore_outcome;
use super::request::{answers, fleetcore_result};
use super::views::fleetcore_instance;
use crate::model::{Error, Instance, Result, Zone};
use crate::ports::BrokerError;
use crate::providers::SimulatedBroker;

answers! {
    Vec<Instance> => |all, result, arena| (result.instances, result.count) = (arena.list(all), all.len());
}

fn broker(engine: Option<&fleetcore_engine>) -> Result<&SimulatedBroker> {
    required(engine, "engine")?.simulated_broker()
}

fn failure(outcome: u32, message: Text) -> Result<BrokerError> {
    let refusal = || Error::Invalid(format!("{outcome} is not a fleetcore_outcome with which a start fails"));
    Ok(fleetcore_outcome::broker_error(outcome).ok_or_else(refusal)?(message.get("message")?.into()))
}

/// The instances that the simulated broker has, by id, whether or not listings show them. This and every other
/// fleetcore_simulated_* is FLEETCORE_STATUS_DISABLED unless the configuration's `broker` is `simulated`.
/// [Never blocks. Any thread. Free `*result`: `instances`, `count`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_simulated_instances(
    engine: Option<&fleetcore_engine>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard_output((result, "result"), error, || Ok(fleetcore_result::of(broker(engine)?.instances())))
}

/// Makes an instance exist as it is given, in place of any with its id.
/// [Never blocks. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_simulated_insert(
    engine: Option<&fleetcore_engine>,
    instance: Ptr<fleetcore_instance>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard(error, || {
        broker(engine)?.insert(instance.record("instance")?);
        Ok(())
    })
}

/// Makes an instance vanish.
/// [Never blocks. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_simulated_destroy(
    engine: Option<&fleetcore_engine>,
    id: Text,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard(error, || {
        broker(engine)?.destroy(id.get("id")?);
        Ok(())
    })
}

/// Makes listings leave out the instances with these ids, and show all others.
/// [Never blocks. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_simulated_hide(
    engine: Option<&fleetcore_engine>,
    ids: Ptr<Text>,
    count: usize,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard(error, || {
        broker(engine)?.hide(ids.strings::<Vec<_>>(count, "ids")?);
        Ok(())
    })
}

/// Adds a zone, or changes whether it is available.
/// [Never blocks. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_simulated_set_zone(
    engine: Option<&fleetcore_engine>,
    zone: Text,
    available: Bool,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard(error, || {
        broker(engine)?.set_zone(Zone { name: zone.get("zone")?.into(), available: available.get() });
        Ok(())
    })
}

/// Makes a zone run out of an instance type, or of every type if that is NULL.
/// [Never blocks. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_simulated_run_out(
    engine: Option<&fleetcore_engine>,
    zone: Text,
    instance_type: Text,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard(error, || {
        broker(engine)?.run_out(zone.get("zone")?, &instance_type.string("instance_type")?);
        Ok(())
    })
}

/// Ends every shortage.
/// [Never blocks. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_simulated_restock(
    engine: Option<&fleetcore_engine>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard(error, || {
        broker(engine)?.restock();
        Ok(())
    })
}

/// Makes one more start fail with this fleetcore_outcome, having made nothing.
/// [Never blocks. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_simulated_fail_start(
    engine: Option<&fleetcore_engine>,
    outcome: u32,
    message: Text,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard(error, || {
        broker(engine)?.fail_start(failure(outcome, message)?);
        Ok(())
    })
}

/// Makes one more start create its instance and then answer UNKNOWN.
/// [Never blocks. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_simulated_lose_reply(
    engine: Option<&fleetcore_engine>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard(error, || {
        broker(engine)?.lose_reply();
        Ok(())
    })
}
