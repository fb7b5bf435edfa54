//! Jobs: their outline, their versions and where they stand.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use super::{fleetcore_pair, fleetcore_shortfall, millis, mirror, nanos, paged_answers, show};
use crate::ffi::enums::{fleetcore_job_outcome, fleetcore_job_status, fleetcore_job_type};
use crate::ffi::pointer::{Ptr, Text};
use crate::ffi::request::answers;
use crate::model::job::{Constraint, Group, Task};
use crate::model::{Assignment, Children, Job, JobSummary, JobVersion};

/// One key of a task's `config`, or of an application's settings. Strings are given as they are, and other values as JSON.
#[repr(C)]
pub struct fleetcore_config_entry {
    size: usize,
    key: Text,
    value: Text,
    /// The items, if the value is a list.
    items: Ptr<Text>,
    item_count: usize,
}
show!((&String, &Value) => fleetcore_config_entry, |it, arena| {
    key: arena.text(it.0),
    value: arena.text(config_text(it.1)),
    items: arena.texts(it.1.as_array().into_iter().flatten().map(config_text)),
    item_count: it.1.as_array().map_or(0, Vec::len),
});

fn config_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

/// A task with its config and environment, either as written or as one allocation gets them.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(in crate::ffi) struct ResolvedTask<'a> {
    #[serde(skip)]
    task: &'a Task,
    name: &'a str,
    driver: &'a str,
    config: BTreeMap<String, Value>,
    environment: BTreeMap<String, String>,
    /// Where it wants the payload of a dispatch, under its `local` directory; empty if it does not ask for it.
    payload_file: &'a str,
}

impl<'a> ResolvedTask<'a> {
    fn new(task: &'a Task, config: BTreeMap<String, Value>, environment: BTreeMap<String, String>) -> Self {
        let payload_file = task.payload_file().unwrap_or_default();
        Self { task, name: &task.name, driver: &task.driver, config, environment, payload_file }
    }

    fn as_written(task: &'a Task) -> Self {
        Self::new(task, task.config.clone(), task.env.clone())
    }

    pub(super) fn tasks_of(assignment: &'a Assignment) -> Vec<Self> {
        let resolve = |task| {
            let environment = assignment.environment(task);
            Self::new(task, assignment.config(task, &environment), environment)
        };
        assignment.group().tasks.iter().map(resolve).collect()
    }
}

/// A condition on the machines of a job, group or task.
#[repr(C)]
pub struct fleetcore_job_constraint {
    size: usize,
    attribute: Text,
    /// The constraint's `operator`.
    comparison: Text,
    value: Text,
}
show!(Constraint => fleetcore_job_constraint, |it, arena| {
    attribute: arena.text(&it.attribute),
    comparison: arena.text(&it.operator),
    value: arena.text(&it.value),
});

/// A program to run.
#[repr(C)]
pub struct fleetcore_task {
    size: usize,
    name: Text,
    driver: Text,
    config: Ptr<Ptr<fleetcore_config_entry>>,
    config_count: usize,
    environment: Ptr<fleetcore_pair>,
    environment_count: usize,
    cpu_mhz: u32,
    cores: u32,
    memory_mib: u32,
    user: Text,
    kill_signal: Text,
    kill_timeout_ms: u64,
    leader: bool,
    /// `prestart`, `poststart` or `poststop`; empty for a main task.
    hook: Text,
    sidecar: bool,
    meta: Ptr<fleetcore_pair>,
    meta_count: usize,
    constraints: Ptr<Ptr<fleetcore_job_constraint>>,
    constraint_count: usize,
    /// Where it wants the payload of a dispatch, under its `local` directory; empty if it does not ask for it.
    payload_file: Text,
}
show!(ResolvedTask<'_> => fleetcore_task, |it, arena| {
    name: arena.text(it.name),
    driver: arena.text(it.driver),
    config: arena.list(&Vec::from_iter(&it.config)),
    config_count: it.config.len(),
    environment: arena.pairs(&it.environment),
    environment_count: it.environment.len(),
    cpu_mhz: it.task.resources.cpu_mhz,
    cores: it.task.resources.cores,
    memory_mib: it.task.resources.memory_mib,
    user: arena.text(&it.task.user),
    kill_signal: arena.text(&it.task.kill_signal),
    kill_timeout_ms: millis(it.task.kill_timeout),
    leader: it.task.leader,
    hook: arena.text(it.task.lifecycle.as_ref().map_or("", |lifecycle| lifecycle.hook.as_str())),
    sidecar: it.task.lifecycle.as_ref().is_some_and(|lifecycle| lifecycle.sidecar),
    meta: arena.pairs(&it.task.meta),
    meta_count: it.task.meta.len(),
    constraints: arena.list(&it.task.constraints),
    constraint_count: it.task.constraints.len(),
    payload_file: arena.text(it.payload_file),
});

/// Tasks that run together.
#[repr(C)]
pub struct fleetcore_group {
    size: usize,
    name: Text,
    count: u32,
    /// From its `update` block, with percentages worked out.
    max_parallel: u32,
    canaries: u32,
    max_surge: u32,
    /// The labels of its ports, in the order in which an allocation has them.
    ports: Ptr<Text>,
    port_count: usize,
    /// Its tasks, with their config and `env` as written.
    tasks: Ptr<Ptr<fleetcore_task>>,
    task_count: usize,
    meta: Ptr<fleetcore_pair>,
    meta_count: usize,
    constraints: Ptr<Ptr<fleetcore_job_constraint>>,
    constraint_count: usize,
    disk_mib: u32,
    min_healthy_time_ms: u64,
    healthy_deadline_ms: u64,
    progress_deadline_ms: u64,
    auto_revert: bool,
    auto_promote: bool,
}
show!(Group => fleetcore_group, |it, arena| {
    name: arena.text(&it.name),
    count: it.count,
    max_parallel: it.max_parallel(),
    canaries: it.canaries(),
    max_surge: it.max_surge(),
    ports: arena.texts(it.ports().map(|port| &port.label)),
    port_count: it.ports().count(),
    tasks: arena.list(&Vec::from_iter(it.tasks.iter().map(ResolvedTask::as_written))),
    task_count: it.tasks.len(),
    meta: arena.pairs(&it.meta),
    meta_count: it.meta.len(),
    constraints: arena.list(&it.constraints),
    constraint_count: it.constraints.len(),
    disk_mib: it.ephemeral_disk.size_mib,
    min_healthy_time_ms: millis(it.update.min_healthy_time),
    healthy_deadline_ms: millis(it.update.healthy_deadline),
    progress_deadline_ms: millis(it.update.progress_deadline),
    auto_revert: it.update.auto_revert,
    auto_promote: it.update.auto_promote,
});

/// The outline of a job. Its JSON has the rest.
#[repr(C)]
pub struct fleetcore_job {
    size: usize,
    job_namespace: Text,
    id: Text,
    priority: u32,
    groups: Ptr<Ptr<fleetcore_group>>,
    group_count: usize,
    meta: Ptr<fleetcore_pair>,
    meta_count: usize,
    constraints: Ptr<Ptr<fleetcore_job_constraint>>,
    constraint_count: usize,
    name: Text,
    node_pool: Text,
    datacenters: Ptr<Text>,
    datacenter_count: usize,
    /// What a host with its own scheduler runs, in place of tasks.
    payload: Text,
    job_type: fleetcore_job_type,
    /// Whether it runs nothing itself, and only has children. Then one of the next two holds, or both.
    is_parent: bool,
    /// Whether it has a `periodic` block.
    is_periodic: bool,
    /// Whether it is parameterized, and not itself the child of a dispatch.
    awaits_dispatch: bool,
}
show!(Job => fleetcore_job, |it, arena| {
    job_namespace: arena.text(&it.namespace),
    id: arena.text(&it.id),
    priority: it.priority,
    groups: arena.list(&it.groups),
    group_count: it.groups.len(),
    meta: arena.pairs(&it.meta),
    meta_count: it.meta.len(),
    constraints: arena.list(&it.constraints),
    constraint_count: it.constraints.len(),
    name: arena.text(&it.name),
    node_pool: arena.text(&it.node_pool),
    datacenters: arena.texts(&it.datacenters),
    datacenter_count: it.datacenters.len(),
    payload: arena.text(&it.payload),
    job_type: it.job_type().into(),
    is_parent: it.is_parent(),
    is_periodic: it.periodic().is_some(),
    awaits_dispatch: it.awaits_dispatch(),
});

/// One version of a job.
#[repr(C)]
pub struct fleetcore_job_version {
    size: usize,
    version: u64,
    /// Whether a failed deployment may revert to it.
    stable: bool,
    stopped: bool,
    submitted_at: u64,
    job: Ptr<fleetcore_job>,
    /// What it was made from, if Nomad's API was given that; else empty.
    source: Text,
}
show!(JobVersion => fleetcore_job_version, |it, arena| {
    version: it.version,
    stable: it.stable,
    stopped: it.stopped,
    submitted_at: nanos(it.submitted_at),
    job: arena.one(&*it.job),
    source: arena.text(it.source.as_deref().unwrap_or_default()),
});

/// How many children a periodic or parameterized job has, by their status.
#[repr(C)]
pub struct fleetcore_children {
    size: usize,
    pending: u32,
    running: u32,
    /// Those that have ended, and are still kept.
    dead: u32,
}
mirror!(Children => fleetcore_children, [pending, running, dead]);

/// Where a job stands.
#[repr(C)]
pub struct fleetcore_job_summary {
    size: usize,
    job_namespace: Text,
    id: Text,
    /// Its current version, counting from 0.
    version: u64,
    stable: bool,
    stopped: bool,
    status: fleetcore_job_status,
    /// How many live allocations it has.
    allocations: u32,
    /// Its newest deployment.
    deployment: u64,
    /// What cannot be placed, and why.
    shortfalls: Ptr<Ptr<fleetcore_shortfall>>,
    shortfall_count: usize,
    create_index: u64,
    modify_index: u64,
    job_type: fleetcore_job_type,
    outcome: fleetcore_job_outcome,
    /// How many allocations of a batch or sysbatch job are complete, and how many of any job have failed and
    /// are not replaced. Like `allocations`, they change without an event.
    completed: u32,
    failed: u32,
    /// The id of the job that launched or dispatched it, in the same namespace.
    parent: Text,
    /// Its own children; never NULL.
    children: Ptr<fleetcore_children>,
    /// When it next launches one.
    next_launch: u64,
    /// Its latest rebalance; NULL if it never had one.
    rebalance: Ptr<super::fleetcore_rebalance>,
}
show!(JobSummary => fleetcore_job_summary, |it, arena| {
    job_namespace: arena.text(&it.id.namespace),
    id: arena.text(&it.id.id),
    version: it.version,
    stable: it.stable,
    stopped: it.stopped,
    status: it.status.into(),
    allocations: it.allocations,
    deployment: it.deployment.unwrap_or_default().0,
    shortfalls: arena.list(&it.shortfalls),
    shortfall_count: it.shortfalls.len(),
    create_index: it.create_index,
    modify_index: it.modify_index,
    job_type: it.job_type.into(),
    outcome: it.outcome.into(),
    completed: it.completed,
    failed: it.failed,
    parent: arena.text(it.parent.as_ref().map_or("", |parent| &parent.id)),
    children: arena.one(&it.children),
    next_launch: nanos(it.next_launch),
    rebalance: arena.maybe(it.rebalance.as_ref()),
});
paged_answers!(JobSummary => job, jobs);

answers! {
    Vec<JobVersion> => |all, result, arena| (result.versions, result.count) = (arena.list(all), all.len());
}
