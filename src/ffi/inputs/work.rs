//! Filters, reports and plans.

use super::{job_id, nonzero, read};
use crate::ffi::enums::{
    fleetcore_check_status, fleetcore_client_status, fleetcore_health, fleetcore_task_status,
};
use crate::ffi::pointer::{Bool, Ptr, Text};
use crate::ffi::views::fleetcore_pair;
use crate::ffi::views::{fleetcore_check_state, fleetcore_task_state};
use crate::model::{
    AllocationId, CheckState, DeploymentId, EvaluationId, Filter, Placement, Plan, PlannedGroup, Report,
    TaskState,
};

/// Which records to list. A record must match every member that is set; one that its kind does not
/// have is an error.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_filter {
    size: usize,
    json: Text,
    /// The namespace of `job`; or alone, every job in it.
    job_namespace: Text,
    job: Text,
    /// The start of a machine's id, or of the id of a record's job.
    prefix: Text,
    /// An allocation's group, or one of a machine's distribution groups.
    group: Text,
    machine: Text,
    deployment: u64,
    /// The word for a status, such as `running`; for machines, that for their readiness.
    status: Text,
    /// Only live allocations, active deployments, open evaluations, jobs that are not dead, or
    /// machines that take allocations.
    active: Bool,
    /// The `next` of the page before.
    after: u64,
    /// The most records in the page: 1,000 by default, and never more than 10,000.
    limit: usize,
    /// The word for a provisioned machine's status, such as `error`.
    provisioning: Text,
    /// Only machines, deployments or allocations that have all of these.
    labels: Ptr<fleetcore_pair>,
    label_count: usize,
}
read!(fleetcore_filter up to limit => Filter, or json, |it| Filter {
    job: (!it.job.is_null()).then(|| job_id(it.job_namespace, it.job)).transpose()?,
    namespace: it.job_namespace.optional("job_namespace")?.filter(|_| it.job.is_null()).map(Into::into),
    prefix: it.prefix.optional("prefix")?.map(Into::into),
    group: it.group.optional("group")?.map(Into::into),
    machine: it.machine.optional("machine")?.map(Into::into),
    deployment: nonzero(it.deployment).map(DeploymentId),
    status: it.status.optional("status")?.map(Into::into),
    active: it.active.get(),
    after: it.after,
    limit: it.limit,
    provisioning: it.provisioning.optional("provisioning")?.map(str::parse).transpose()?,
    labels: it.labels.map(it.label_count, "labels")?,
});

read!(fleetcore_task_state up to message => TaskState, |it| TaskState {
    name: it.name.get("a task's name")?.into(),
    status: fleetcore_task_status::read(it.status)?,
    restarts: it.restarts,
    message: it.message.string("a task's message")?,
    exit_code: it.has_exit_code.get().then_some(it.exit_code),
    outdated: it.outdated.get(),
    started_at: (it.started_at > 0).then(|| crate::model::Timestamp::from_unix_nanos(it.started_at)),
    finished_at: (it.finished_at > 0).then(|| crate::model::Timestamp::from_unix_nanos(it.finished_at)),
    events: Vec::new(),
});

read!(fleetcore_check_state up to message => CheckState, |it| CheckState {
    name: it.name.get("a check's name")?.into(),
    status: fleetcore_check_status::read(it.status)?,
    message: it.message.string("a check's message")?,
});

/// News about one allocation. What it leaves out stays as it was, and a status alone is enough. The
/// engine derives the verdict from the status, tasks and checks, unless `health` gives one. Reports
/// about an allocation that has ended, or is unknown, are ignored.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_report {
    size: usize,
    json: Text,
    allocation: u64,
    /// A fleetcore_client_status.
    status: u32,
    /// A fleetcore_health.
    health: u32,
    /// Why it has that status.
    message: Text,
    tasks: Ptr<fleetcore_task_state>,
    task_count: usize,
    checks: Ptr<fleetcore_check_state>,
    check_count: usize,
}
read!(fleetcore_report up to check_count => Report, or json, |it| Report {
    allocation: AllocationId(it.allocation),
    status: nonzero(it.status).map(fleetcore_client_status::read).transpose()?,
    message: it.message.string("message")?,
    health: fleetcore_health::read(it.health)?,
    tasks: it.tasks.records(it.task_count, "tasks")?,
    checks: it.checks.records(it.check_count, "checks")?,
});

/// A group's goal in a deployment. Its other settings come from the job's `update` block.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_planned_group {
    size: usize,
    name: Text,
    desired_total: u32,
    desired_canaries: u32,
}
read!(fleetcore_planned_group up to desired_canaries => PlannedGroup, |it| {
    PlannedGroup::new(it.name.get("a group's name")?, it.desired_total, it.desired_canaries)
});

/// An allocation that the host's scheduler places.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_placement {
    size: usize,
    group: Text,
    /// The number in its name.
    index: u32,
    /// It need not be registered.
    machine: Text,
    canary: Bool,
    /// The allocation that it replaces, which is stopped.
    replaces: u64,
    /// Whether it runs the retained `job_version`, outside the deployment, and not the current one.
    has_job_version: Bool,
    job_version: u64,
    /// Its port numbers, in the order of its fleetcore_group's labels; or none.
    ports: Ptr<u16>,
    port_count: usize,
}
read!(fleetcore_placement up to port_count => Placement, |it| Placement {
    group: it.group.get("a placement's group")?.into(),
    index: it.index,
    machine: it.machine.get("a placement's machine")?.into(),
    canary: it.canary.get(),
    replaces: nonzero(it.replaces).map(AllocationId),
    job_version: it.has_job_version.get().then_some(it.job_version),
    ports: it.ports.items(it.port_count, "ports")?.into(),
});

/// The host's answer to an evaluation.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_plan {
    size: usize,
    json: Text,
    /// From the lease.
    evaluation: u64,
    token: u64,
    /// Groups that enter the deployment, which starts if none is active.
    groups: Ptr<fleetcore_planned_group>,
    group_count: usize,
    /// Allocations to stop.
    stop: Ptr<u64>,
    stop_count: usize,
    /// Allocations that take the current version in place, and join the deployment.
    update: Ptr<u64>,
    update_count: usize,
    place: Ptr<fleetcore_placement>,
    place_count: usize,
    /// Groups whose placements fit nowhere. Their progress deadline starts all the same.
    blocked: Ptr<Text>,
    blocked_count: usize,
    /// No work remains, so the deployment succeeds once its groups are done.
    finished: Bool,
}
read!(fleetcore_plan up to finished => Plan, or json, |it| Plan {
    evaluation: EvaluationId(it.evaluation),
    token: it.token,
    groups: it.groups.records(it.group_count, "groups")?,
    stop: it.stop.allocations(it.stop_count, "stop")?,
    update: it.update.allocations(it.update_count, "update")?,
    place: it.place.records(it.place_count, "place")?,
    blocked: it.blocked.strings(it.blocked_count, "blocked")?,
    finished: it.finished.get(),
});
