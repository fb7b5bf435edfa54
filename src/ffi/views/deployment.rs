//! Deployments, and what commands wrote.

use super::{
    fleetcore_pair, fleetcore_step_progress, fleetcore_wave_progress, millis, nanos, paged_answers, show,
    version,
};
use crate::ffi::enums::fleetcore_deployment_status;
use crate::ffi::pointer::{Ptr, Text};
use crate::ffi::request::answers;
use crate::model::{Commit, Deployment, GroupProgress};

/// What a command wrote.
#[repr(C)]
pub struct fleetcore_commit {
    size: usize,
    /// An index at which the command has taken effect.
    index: u64,
    /// The evaluation that it created.
    evaluation: u64,
    /// The job's current version afterwards, or -1 if it concerned no job.
    job_version: i64,
    /// The version that it restored, as a new version of the job, or -1.
    reverted_to: i64,
    /// The id of the child that a dispatch or a launch made, or found. It is in its parent's namespace.
    child: Text,
    /// For a submission, the job's settings that have no effect, one a line.
    warnings: Text,
}
show!(Commit => fleetcore_commit, |it, arena| {
    index: it.index,
    evaluation: it.evaluation.unwrap_or_default().0,
    job_version: version(it.job_version),
    reverted_to: version(it.reverted_to),
    child: arena.text(it.child.as_ref().map_or("", |child| &child.id)),
    warnings: arena.text(&it.warnings),
});

answers! {
    Commit => |it, result, arena| (result.commit, result.index) = (arena.one(it), it.index);
    Vec<Commit> => |all, result, arena| (result.commits, result.count) = (arena.list(all), all.len());
}

/// How far one group is in a deployment.
#[repr(C)]
pub struct fleetcore_group_progress {
    size: usize,
    name: Text,
    auto_revert: bool,
    auto_promote: bool,
    promoted: bool,
    /// How long it may go without a new healthy allocation (0 for no limit), and when that ends.
    progress_deadline_ms: u64,
    progress_by: u64,
    desired_canaries: u32,
    desired_total: u32,
    /// These four count all that were ever placed or judged, whether or not they still run.
    placed_canaries: u32,
    placed: u32,
    healthy: u32,
    unhealthy: u32,
    /// How many replacements may run beside the allocations that they replace.
    max_surge: u32,
    /// The groups that must be done before it begins, and are not yet.
    waits_for: Ptr<Text>,
    waits_for_count: usize,
    /// Where it is among its steps and its waves; NULL if this rollout has none.
    step: Ptr<fleetcore_step_progress>,
    wave: Ptr<fleetcore_wave_progress>,
    /// Why its surge or its wave finds no room.
    shortfall: Text,
    /// What holds it back, in a line such as `step 2 of 5: baking for 10m0s`; or empty.
    description: Text,
}
show!(GroupProgress => fleetcore_group_progress, |it, arena| {
    name: arena.text(&it.name),
    auto_revert: it.auto_revert,
    auto_promote: it.auto_promote,
    promoted: it.promoted,
    progress_deadline_ms: millis(it.progress_deadline),
    progress_by: nanos(it.progress_by),
    desired_canaries: it.desired_canaries,
    desired_total: it.desired_total,
    placed_canaries: it.placed_canaries,
    placed: it.placed,
    healthy: it.healthy,
    unhealthy: it.unhealthy,
    max_surge: it.max_surge,
    waits_for: arena.texts(&it.waits_for),
    waits_for_count: it.waits_for.len(),
    step: arena.maybe(it.step.as_ref()),
    wave: arena.maybe(it.wave.as_ref()),
    shortfall: arena.text(&it.shortfall),
    description: arena.text(&it.description),
});

/// The rollout of one version of a job.
#[repr(C)]
pub struct fleetcore_deployment {
    size: usize,
    id: u64,
    job_namespace: Text,
    job: Text,
    job_version: u64,
    status: fleetcore_deployment_status,
    /// The status in a sentence, with the cause of a failure and what was done about it.
    description: Text,
    /// Whether only a manual promotion is missing: its canaries are all healthy, or a step awaits approval.
    needs_promotion: bool,
    /// The stable version that its failure restored, as a new version of the job, or -1.
    reverted_to: i64,
    groups: Ptr<Ptr<fleetcore_group_progress>>,
    group_count: usize,
    created_at: u64,
    ended_at: u64,
    create_index: u64,
    modify_index: u64,
    /// The host's own.
    labels: Ptr<fleetcore_pair>,
    label_count: usize,
}
show!(Deployment => fleetcore_deployment, |it, arena| {
    id: it.id.0,
    job_namespace: arena.text(&it.job.namespace),
    job: arena.text(&it.job.id),
    job_version: it.job_version,
    status: it.status.into(),
    description: arena.text(&it.description),
    needs_promotion: it.needs_promotion,
    reverted_to: version(it.reverted_to),
    groups: arena.list(&it.groups),
    group_count: it.groups.len(),
    created_at: nanos(it.created_at),
    ended_at: nanos(it.ended_at),
    create_index: it.create_index,
    modify_index: it.modify_index,
    labels: arena.pairs(&it.labels),
    label_count: it.labels.len(),
});
paged_answers!(Deployment => deployment, deployments);
