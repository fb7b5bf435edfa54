//! What C asks of a pool.

use std::time::Duration;

use super::read;
use crate::ffi::pointer::{Bool, Ptr, Text};
use crate::ffi::views::fleetcore_device;
use crate::model::{PoolProfile, PoolSpec};

/// What a pool should be. Tags, network spaces and what else its machines offer need `json`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_pool_spec {
    size: usize,
    json: Text,
    /// The `node_pool` of the jobs that it serves; `default` by default.
    name: Text,
    /// How many machines it keeps when there is no work.
    minimum: u32,
    /// How many it may have; 10 by default. A maximum of 0 needs `json`.
    maximum: u32,
    /// What each machine must have, in the constraints language.
    constraints: Text,
    /// The zones that it may use; all by default.
    zones: Ptr<Text>,
    zone_count: usize,
    base: Text,
    /// How long a machine may be starting or down before it is replaced; 10 minutes by default.
    ready_timeout_ms: u64,
    /// How long a machine stays empty before it is removed; 5 minutes by default.
    idle_time_ms: u64,
    /// The devices to expect of a machine whose instance type lists none, with any ids.
    devices: Ptr<Ptr<fleetcore_device>>,
    device_count: usize,
    /// Whether it moves services to remove machines, or to replace them by cheaper ones. That needs the built-in scheduler.
    consolidate: Bool,
}
read!(fleetcore_pool_spec up to idle_time_ms => PoolSpec, or json, |it| {
    let default = PoolSpec::default();
    let duration = |millis, default| if millis == 0 { default } else { Duration::from_millis(millis) };
    PoolSpec {
        name: it.name.optional("name")?.unwrap_or(&default.name).into(),
        minimum: it.minimum,
        maximum: if it.maximum == 0 { default.maximum } else { it.maximum },
        constraints: it.constraints.string("constraints")?.parse()?,
        zones: it.zones.strings(it.zone_count, "zones")?,
        base: it.base.string("base")?,
        ready_timeout: duration(it.ready_timeout_ms, default.ready_timeout),
        idle_time: duration(it.idle_time_ms, default.idle_time),
        profile: PoolProfile { devices: it.devices.each_record(it.device_count, "devices")?, ..default.profile },
        consolidate: it.consolidate.get(),
        ..default
    }
});
