//! Evaluations, and what a host's own scheduler gets.

use super::{fleetcore_deployment, fleetcore_job_version, nanos, paged_answers, show};
use crate::ffi::enums::fleetcore_evaluation_status;
use crate::ffi::pointer::{Ptr, Text};
use crate::ffi::request::answers;
use crate::model::{Evaluation, Lease, Planned, Shortfall};

/// Why some allocations of a group fit nowhere.
#[repr(C)]
pub struct fleetcore_shortfall {
    size: usize,
    group: Text,
    job_version: u64,
    /// How many allocations are waiting.
    unplaced: u32,
    /// In words: how many machines each constraint removed, and which resource ran out by how much.
    reasons: Ptr<Text>,
    reason_count: usize,
}
show!(Shortfall => fleetcore_shortfall, |it, arena| {
    group: arena.text(&it.group),
    job_version: it.job_version,
    unplaced: it.unplaced,
    reasons: arena.texts(&it.reasons),
    reason_count: it.reasons.len(),
});

/// A request to schedule one job.
#[repr(C)]
pub struct fleetcore_evaluation {
    size: usize,
    id: u64,
    job_namespace: Text,
    job: Text,
    /// The deployment that it concerns or created.
    deployment: u64,
    priority: u32,
    /// What asked for it, such as `job-register` or `deployment-watcher`.
    trigger: Text,
    status: fleetcore_evaluation_status,
    /// Why it is blocked.
    description: Text,
    not_before: u64,
    shortfalls: Ptr<Ptr<fleetcore_shortfall>>,
    shortfall_count: usize,
    /// The index that the scheduler saw.
    seen_index: u64,
    create_index: u64,
    modify_index: u64,
    /// Zero if release 0.1 stored it.
    created_at: u64,
}
show!(Evaluation => fleetcore_evaluation, |it, arena| {
    id: it.id.0,
    job_namespace: arena.text(&it.job.namespace),
    job: arena.text(&it.job.id),
    deployment: it.deployment.unwrap_or_default().0,
    priority: it.priority,
    trigger: arena.text(it.trigger.as_str()),
    status: it.status.into(),
    description: arena.text(&it.description),
    not_before: nanos(it.not_before),
    shortfalls: arena.list(&it.shortfalls),
    shortfall_count: it.shortfalls.len(),
    seen_index: it.seen_index,
    create_index: it.create_index,
    modify_index: it.modify_index,
    created_at: nanos(it.created_at),
});
paged_answers!(Evaluation => evaluation, evaluations);

/// An evaluation that the host has taken. Until it answers, releases it or runs out of time, no
/// other evaluation of the job is handed out.
#[repr(C)]
pub struct fleetcore_lease {
    size: usize,
    evaluation: Ptr<fleetcore_evaluation>,
    /// Tells this taking of it from any other.
    token: u64,
    /// The job's current version.
    job: Ptr<fleetcore_job_version>,
    /// That version's newest deployment, whatever its status, or NULL.
    deployment: Ptr<fleetcore_deployment>,
    index: u64,
}
show!(Lease => fleetcore_lease, |it, arena| {
    evaluation: arena.one(&it.evaluation),
    token: it.token,
    job: arena.one(&it.job),
    deployment: arena.maybe(it.deployment.as_ref()),
    index: it.index,
});

/// What a plan wrote.
#[repr(C)]
pub struct fleetcore_planned {
    size: usize,
    index: u64,
    /// The job's active deployment.
    deployment: u64,
    /// The new allocations, in the order of the placements.
    allocations: Ptr<u64>,
    allocation_count: usize,
}
show!(Planned => fleetcore_planned, |it, arena| {
    index: it.index,
    deployment: it.deployment.unwrap_or_default().0,
    allocations: arena.array(it.allocations.iter().map(|id| id.0)),
    allocation_count: it.allocations.len(),
});

answers! {
    Lease => |it, result, arena| result.lease = arena.one(it);
    Planned => |it, result, arena| (result.planned, result.index) = (arena.one(it), it.index);
}
