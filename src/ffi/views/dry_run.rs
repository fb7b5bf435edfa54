//! What a submission would do.

use super::{fleetcore_allocation, fleetcore_shortfall, fleetcore_step_progress, show};
use crate::ffi::pointer::{Ptr, Text};
use crate::ffi::request::answers;
use crate::model::{DryRun, GroupChanges, PlannedWave, Replacement};

/// The allocations that would be replaced for one cause.
#[repr(C)]
pub struct fleetcore_replacement {
    size: usize,
    /// The version that they run.
    job_version: u64,
    count: u32,
    /// The changed fields, such as `task "web": env.VERSION`.
    forced_by: Ptr<Text>,
    forced_by_count: usize,
}
show!(Replacement => fleetcore_replacement, |it, arena| {
    job_version: it.job_version,
    count: it.count,
    forced_by: arena.texts(&it.forced_by),
    forced_by_count: it.forced_by.len(),
});

/// One wave of a rollout that is to come.
#[repr(C)]
pub struct fleetcore_planned_wave {
    size: usize,
    /// The attribute's value on its machines; NULL if they lack it.
    value: Text,
    /// How many allocations it would replace.
    count: u32,
}
show!(PlannedWave => fleetcore_planned_wave, |it, arena| {
    value: it.value.as_ref().map(|value| arena.text(value)).unwrap_or_default(),
    count: it.count,
});

/// What a submission would do to one group's allocations, over the whole rollout.
#[repr(C)]
pub struct fleetcore_group_changes {
    size: usize,
    name: Text,
    create: u32,
    canaries: u32,
    update_in_place: u32,
    replace: u32,
    stop: u32,
    /// The replacements by cause.
    replacements: Ptr<Ptr<fleetcore_replacement>>,
    replacement_count: usize,
    /// How many would be replaced at once; 0 for all.
    max_parallel: u32,
    /// In place of that, how many would start beside the old ones.
    max_surge: u32,
    /// The groups that would have to be done first.
    waits_for: Ptr<Text>,
    waits_for_count: usize,
    /// The steps to come, each as it would begin.
    steps: Ptr<Ptr<fleetcore_step_progress>>,
    step_count: usize,
    waves: Ptr<Ptr<fleetcore_planned_wave>>,
    wave_count: usize,
}
show!(GroupChanges => fleetcore_group_changes, |it, arena| {
    name: arena.text(&it.name),
    create: it.create,
    canaries: it.canaries,
    update_in_place: it.update_in_place,
    replace: it.replace,
    stop: it.stop,
    replacements: arena.list(&it.replacements),
    replacement_count: it.replacements.len(),
    max_parallel: it.max_parallel,
    max_surge: it.max_surge,
    waits_for: arena.texts(&it.waits_for),
    waits_for_count: it.waits_for.len(),
    steps: arena.list(&it.steps),
    step_count: it.steps.len(),
    waves: arena.list(&it.waves),
    wave_count: it.waves.len(),
});

/// What a submission would do.
#[repr(C)]
pub struct fleetcore_dry_run {
    size: usize,
    /// The version that the job would have, and whether that is a new one.
    job_version: u64,
    changed: bool,
    /// Each group that the job has or would lose.
    groups: Ptr<Ptr<fleetcore_group_changes>>,
    group_count: usize,
    /// What of the first step would fit nowhere.
    shortfalls: Ptr<Ptr<fleetcore_shortfall>>,
    shortfall_count: usize,
    /// The allocations of other jobs that the first step would evict, as they are now.
    preempted: Ptr<Ptr<fleetcore_allocation>>,
    preempted_count: usize,
    /// The job's settings that have no effect, one a line.
    warnings: Text,
}
show!(DryRun => fleetcore_dry_run, |it, arena| {
    job_version: it.job_version,
    changed: it.changed,
    groups: arena.list(&it.groups),
    group_count: it.groups.len(),
    shortfalls: arena.list(&it.shortfalls),
    shortfall_count: it.shortfalls.len(),
    preempted: arena.list(&it.preempted),
    preempted_count: it.preempted.len(),
    warnings: arena.text(&it.warnings),
});

answers! {
    DryRun => |it, result, arena| result.dry_run = arena.one(it);
}
