//! A job's rebalance and a pool's consolidation, and their dry runs.

use super::mirror;
use crate::ffi::enums::fleetcore_rebalance_status;
use crate::ffi::pointer::{Ptr, Text};
use crate::ffi::request::answers;
use crate::model::{ConsolidationDryRun, Move, PlannedMachine, Rebalance, RebalanceDryRun};

/// A job's latest rebalance.
#[repr(C)]
pub struct fleetcore_rebalance {
    size: usize,
    status: fleetcore_rebalance_status,
    /// How many moves it has begun.
    moves_begun: u32,
    /// In words, what it waits for, why it failed, or which groups it left as they were.
    description: Text,
    /// The write that asked for it.
    create_index: u64,
}
mirror!(Rebalance => fleetcore_rebalance, [status, moves_begun, description, create_index]);

/// One allocation's move, as a dry run foresees it.
#[repr(C)]
pub struct fleetcore_move {
    size: usize,
    /// The allocation that would be replaced, and its name, which the replacement keeps.
    allocation: u64,
    name: Text,
    job_namespace: Text,
    job: Text,
    /// The machine where it runs, and the one where the replacement would.
    from: Text,
    to: Text,
    /// Whether it would stop at once. Otherwise it runs until the replacement is healthy.
    stops_first: bool,
}
mirror!(Move => fleetcore_move, [allocation, name, job, from, to, stops_first], |it, arena| {
    job_namespace: arena.text(&it.job.namespace),
});

/// What rebalancing a job would do.
#[repr(C)]
pub struct fleetcore_rebalance_dry_run {
    size: usize,
    /// Each group's moves, in their order.
    moves: Ptr<Ptr<fleetcore_move>>,
    move_count: usize,
    /// In words, which groups would wait or stay as they are, and why.
    notes: Ptr<Text>,
    note_count: usize,
}
mirror!(RebalanceDryRun => fleetcore_rebalance_dry_run, [moves, notes], |it, _arena| {
    move_count: it.moves.len(),
    note_count: it.notes.len(),
});

/// A machine that a consolidation would add.
#[repr(C)]
pub struct fleetcore_planned_machine {
    size: usize,
    /// What the dry run's moves call it, such as `(new machine 1)`.
    id: Text,
    instance_type: Text,
    zone: Text,
}
mirror!(PlannedMachine => fleetcore_planned_machine, [id, instance_type, zone]);

/// What consolidating a pool would do next.
#[repr(C)]
pub struct fleetcore_consolidation_dry_run {
    size: usize,
    /// The sum of the costs of the instance types of the machines that are not leaving, now and after the moves.
    cost: u64,
    cost_after: u64,
    /// The machines that it would remove.
    remove: Ptr<Text>,
    remove_count: usize,
    /// Those that it would start first.
    add: Ptr<Ptr<fleetcore_planned_machine>>,
    add_count: usize,
    moves: Ptr<Ptr<fleetcore_move>>,
    move_count: usize,
    /// In words, why each other machine that has work would stay.
    notes: Ptr<Text>,
    note_count: usize,
}
mirror!(ConsolidationDryRun => fleetcore_consolidation_dry_run, [cost, cost_after, remove, add, moves, notes], |it, _arena| {
    remove_count: it.remove.len(),
    add_count: it.add.len(),
    move_count: it.moves.len(),
    note_count: it.notes.len(),
});

answers! {
    Rebalance => |it, result, arena| result.rebalance = arena.one(it);
    RebalanceDryRun => |it, result, arena| result.rebalance_dry_run = arena.one(it);
    ConsolidationDryRun => |it, result, arena| result.consolidation_dry_run = arena.one(it);
}
