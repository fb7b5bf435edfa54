//! Pools.

use super::{fleetcore_device, show};
use crate::ffi::enums::fleetcore_life;
use crate::ffi::pointer::{Ptr, Text};
use crate::ffi::request::answers;
use crate::model::Pool;

/// A pool, and how it is doing. Its whole specification is in the JSON.
#[repr(C)]
pub struct fleetcore_pool {
    size: usize,
    name: Text,
    /// DYING from its removal until its last machine is gone.
    life: fleetcore_life,
    minimum: u32,
    maximum: u32,
    /// How many machines it has: the sum of the next four.
    machines: u32,
    starting: u32,
    ready: u32,
    down: u32,
    leaving: u32,
    /// How many allocations are blocked on it.
    unplaced: u32,
    /// In words, why blocked work gets no machines or why machines fail to start.
    problems: Ptr<Text>,
    problem_count: usize,
    create_index: u64,
    modify_index: u64,
    /// The devices that it expects of a machine whose instance type lists none.
    devices: Ptr<Ptr<fleetcore_device>>,
    device_count: usize,
    consolidate: bool,
}
show!(Pool => fleetcore_pool, |it, arena| {
    name: arena.text(&it.spec.name),
    life: it.life.into(),
    minimum: it.spec.minimum,
    maximum: it.spec.maximum,
    machines: it.status.machines,
    starting: it.status.starting,
    ready: it.status.ready,
    down: it.status.down,
    leaving: it.status.leaving,
    unplaced: it.status.unplaced,
    problems: arena.texts(&it.status.problems),
    problem_count: it.status.problems.len(),
    create_index: it.create_index,
    modify_index: it.modify_index,
    devices: arena.list(&it.spec.profile.devices),
    device_count: it.spec.profile.devices.len(),
    consolidate: it.spec.consolidate,
});

answers! {
    Pool => |it, result, arena| result.pool = arena.one(it);
    Vec<Pool> => |pools, result, arena| (result.pools, result.count) = (arena.list(pools), pools.len());
}
