//! Allocations, and all that is needed to run them.

use serde::Serialize;

use super::check::fleetcore_check;
use super::{
    Show, ToMember, fleetcore_pair, fleetcore_profile, fleetcore_service_instance, fleetcore_task, mirror,
    paged_answers, show,
};
use crate::ffi::enums::{fleetcore_client_status, fleetcore_desired_status, fleetcore_health};
use crate::ffi::pointer::{Arena, Bool, Ptr, Text};
use crate::ffi::request::{Answer, fleetcore_result, to_json};
use crate::ffi::views::ResolvedTask;
use crate::model::{
    Allocation, AllocationId, AssignedDevice, Assignment, Assignments, CheckState, Index, Port,
    ResolvedCheck, ServiceInstance, TaskEvent, TaskState, bytes,
};

/// A port given to an allocation.
#[repr(C)]
pub struct fleetcore_port {
    size: usize,
    label: Text,
    /// The port on the machine.
    value: u16,
    /// The port inside the task's network; `value` unless the job maps it.
    to: u16,
    /// Where it is reached: the address of its host network, or else the machine's.
    address: Text,
}
mirror!(Port => fleetcore_port, [label, value, to, address]);

/// A device, or a share of one, that a task of an allocation has.
#[repr(C)]
pub struct fleetcore_assigned_device {
    size: usize,
    task: Text,
    /// The device's name and id on its machine.
    name: Text,
    id: Text,
    /// How many thousandths of it the task has; 1000 for all.
    share: u32,
}
mirror!(AssignedDevice => fleetcore_assigned_device, [task, name, id, share]);

/// The state of one task of an allocation.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_task_state {
    pub size: usize,
    pub name: Text,
    /// A fleetcore_task_status.
    pub status: u32,
    /// A rise starts `min_healthy_time` afresh.
    pub restarts: u32,
    /// What last happened to it.
    pub message: Text,
    /// Whether it has exited, and the code of its last exit; 128 plus the number if a signal ended it.
    pub has_exit_code: Bool,
    pub exit_code: i32,
    /// Whether its templates have changed so that it must restart. It waits for its allocation's `may_restart`.
    pub outdated: Bool,
    /// When it last started, and when it ended for good. For a zero in a report, the engine takes the time at
    /// which it heard.
    pub started_at: u64,
    pub finished_at: u64,
    /// Its last ten changes, oldest first. The engine keeps them; those in a report are not read.
    pub events: Ptr<Ptr<fleetcore_task_event>>,
    pub event_count: usize,
}
show!(TaskState => fleetcore_task_state, |it, arena| {
    name: arena.text(&it.name),
    status: it.status.to_member(arena),
    restarts: it.restarts,
    message: arena.text(&it.message),
    has_exit_code: it.exit_code.is_some().into(),
    exit_code: it.exit_code.unwrap_or(0),
    outdated: it.outdated.into(),
    started_at: it.started_at.to_member(arena),
    finished_at: it.finished_at.to_member(arena),
    events: it.events.to_member(arena),
    event_count: it.events.len(),
});

/// A change of a task's status, restarts or message.
#[repr(C)]
pub struct fleetcore_task_event {
    size: usize,
    at: u64,
    /// A fleetcore_task_status.
    status: u32,
    message: Text,
}
mirror!(TaskEvent => fleetcore_task_event, [at, status, message]);

/// The state of one check of an allocation.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_check_state {
    pub size: usize,
    /// As its fleetcore_check has it.
    pub name: Text,
    /// A fleetcore_check_status.
    pub status: u32,
    pub message: Text,
}
mirror!(CheckState => fleetcore_check_state, [name, status, message]);

/// One copy of a job's group on one machine.
#[repr(C)]
pub struct fleetcore_allocation {
    size: usize,
    id: u64,
    /// `job.group[index]`. A replacement inherits it.
    name: Text,
    job_namespace: Text,
    job: Text,
    job_version: u64,
    group: Text,
    index: u32,
    machine: Text,
    /// Where its ports are reached.
    address: Text,
    ports: Ptr<Ptr<fleetcore_port>>,
    port_count: usize,
    deployment: u64,
    desired: fleetcore_desired_status,
    /// Why the scheduler stopped it.
    desired_description: Text,
    status: fleetcore_client_status,
    /// The reason last given for its status or verdict.
    message: Text,
    /// Whether it should run and has not ended.
    live: bool,
    /// Its rollout's verdict. An update in place clears it, and a check that fails later leaves it.
    health: fleetcore_health,
    health_at: u64,
    /// Whether it is a canary that awaits promotion, and whether it ever was one.
    canary: bool,
    placed_as_canary: bool,
    /// Whether the deployment watcher permits its replacement once it has failed.
    reschedule: bool,
    /// Whether a drain wants it moved.
    migrate: bool,
    /// How many failed allocations came before it in its line.
    reschedules: u32,
    /// The allocations that it replaces and that replaces it.
    previous: u64,
    next: u64,
    tasks: Ptr<Ptr<fleetcore_task_state>>,
    task_count: usize,
    checks: Ptr<Ptr<fleetcore_check_state>>,
    check_count: usize,
    created_at: u64,
    create_index: u64,
    modify_index: u64,
    /// Whether it can take traffic now: it is live and running, is not judged unhealthy, and passes its checks.
    serving: bool,
    /// The host's own.
    labels: Ptr<fleetcore_pair>,
    label_count: usize,
    devices: Ptr<Ptr<fleetcore_assigned_device>>,
    device_count: usize,
    /// The allocation for which it was evicted, and those that were evicted for it.
    preempted_by: u64,
    preempted: Ptr<u64>,
    preempted_count: usize,
    /// Whether its turn has come to restart the tasks that are `outdated`.
    may_restart: bool,
}
mirror!(Allocation => fleetcore_allocation, [
    id, name, job, job_version, group, index, machine, address, ports, deployment, desired,
    desired_description, status, message, health, health_at, canary, placed_as_canary, reschedule, migrate,
    reschedules, previous, next, tasks, checks, created_at, create_index, modify_index, serving, labels,
    devices, preempted_by, preempted, may_restart,
], |it, arena| {
    job_namespace: arena.text(&it.job.namespace),
    port_count: it.ports.len(),
    live: it.is_live(),
    task_count: it.tasks.len(),
    check_count: it.checks.len(),
    label_count: it.labels.len(),
    device_count: it.devices.len(),
    preempted_count: it.preempted.len(),
});
paged_answers!(Allocation => allocation, allocations);

/// An allocation with all that is needed to run it. Its JSON has the whole job too.
#[repr(C)]
pub struct fleetcore_assignment {
    size: usize,
    allocation: Ptr<fleetcore_allocation>,
    /// Its tasks, with their config and whole environment interpolated.
    tasks: Ptr<Ptr<fleetcore_task>>,
    task_count: usize,
    /// The group's checks, and then each task's.
    checks: Ptr<Ptr<fleetcore_check>>,
    check_count: usize,
    /// Its machine's profile; the default one if the machine is gone or was never registered.
    profile: Ptr<fleetcore_profile>,
    /// The broker's id for the machine's instance.
    instance: Text,
    /// The payload that its job was dispatched with, to be written to each task's `payload_file`; NULL for none.
    dispatched_payload: Ptr<u8>,
    dispatched_payload_length: usize,
    /// The group's services and then each task's, interpolated, whether or not they run.
    services: Ptr<Ptr<fleetcore_service_instance>>,
    service_count: usize,
}

impl Show for Assignment {
    type View = fleetcore_assignment;

    fn show(&self, arena: &Arena) -> fleetcore_assignment {
        let ResolvedAssignment { tasks, checks, dispatched_payload, services, .. } =
            ResolvedAssignment::new(self);
        fleetcore_assignment {
            size: size_of::<fleetcore_assignment>(),
            allocation: arena.one(&self.allocation),
            tasks: arena.list(&tasks),
            task_count: tasks.len(),
            checks: arena.list(&checks),
            check_count: checks.len(),
            profile: arena.one(&*self.profile),
            instance: arena.text(self.instance.as_deref().unwrap_or_default()),
            dispatched_payload_length: dispatched_payload.len(),
            dispatched_payload: arena.bytes(&dispatched_payload),
            services: arena.list(&services),
            service_count: services.len(),
        }
    }
}

/// An allocation with all that is needed to run it, and with what Rust gets from an assignment's methods.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[cfg_attr(test, schemars(rename = "Assignment"))]
pub(in crate::ffi) struct ResolvedAssignment<'a> {
    #[serde(flatten)]
    assignment: &'a Assignment,
    tasks: Vec<ResolvedTask<'a>>,
    checks: Vec<ResolvedCheck>,
    /// The payload that its job was dispatched with, in base64.
    #[serde(serialize_with = "bytes::serialize")]
    #[cfg_attr(test, schemars(with = "String", extend("contentEncoding" = "base64")))]
    dispatched_payload: Vec<u8>,
    services: Vec<ServiceInstance>,
}

impl<'a> ResolvedAssignment<'a> {
    fn new(assignment: &'a Assignment) -> Self {
        Self {
            assignment,
            tasks: ResolvedTask::tasks_of(assignment),
            checks: assignment.checks(),
            dispatched_payload: assignment.job.dispatched_payload(),
            services: assignment.services(),
        }
    }
}

/// What should run on one machine.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "Assignments"))]
pub(in crate::ffi) struct ResolvedAssignments<'a> {
    items: Vec<ResolvedAssignment<'a>>,
    index: Index,
    /// The allocations whose stop awaits a report.
    stopping: &'a [AllocationId],
}

impl Answer for Assignment {
    fn fill(&self, result: &mut fleetcore_result, arena: &Arena) {
        result.assignment = arena.one(self);
    }

    fn json(&self) -> String {
        to_json(&ResolvedAssignment::new(self))
    }
}

impl Answer for Assignments {
    fn fill(&self, result: &mut fleetcore_result, arena: &Arena) {
        (result.assignments, result.count) = (arena.list(&self.items), self.items.len());
        (result.stopping, result.stopping_count) =
            (arena.array(self.stopping.iter().map(|id| id.0)), self.stopping.len());
        result.index = self.index;
    }

    fn json(&self) -> String {
        let items = self.items.iter().map(ResolvedAssignment::new).collect();
        to_json(&ResolvedAssignments { items, index: self.index, stopping: &self.stopping })
    }
}
