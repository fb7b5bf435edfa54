//! Allocations, and all that is needed to run them.

use serde::Serialize;

use super::check::fleetcore_check;
use super::{Show, fleetcore_profile, fleetcore_task, listed, nanos, show};
use crate::ffi::enums::{fleetcore_check_status, fleetcore_task_status};
use crate::ffi::enums::{fleetcore_client_status, fleetcore_desired_status, fleetcore_health};
use crate::ffi::pointer::{Arena, Ptr, Text};
use crate::ffi::request::{Answer, fleetcore_result, to_json};
use crate::ffi::views::Resolved;
use crate::model::{Allocation, Assignment, Assignments, CheckState, Port, ResolvedCheck, TaskState};

/// A port given to an allocation.
#[repr(C)]
pub struct fleetcore_port {
    size: usize,
    label: Text,
    /// The port on the machine.
    value: u16,
    /// The port inside the task's network; `value` unless the job maps it.
    to: u16,
}
show!(Port => fleetcore_port, |it, arena| { label: arena.text(&it.label), value: it.value, to: it.to });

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
}
show!(TaskState => fleetcore_task_state, |it, arena| {
    name: arena.text(&it.name),
    status: fleetcore_task_status::from(it.status) as u32,
    restarts: it.restarts,
    message: arena.text(&it.message),
});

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
show!(CheckState => fleetcore_check_state, |it, arena| {
    name: arena.text(&it.name),
    status: fleetcore_check_status::from(it.status) as u32,
    message: arena.text(&it.message),
});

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
}
show!(Allocation => fleetcore_allocation, |it, arena| {
    id: it.id.0,
    name: arena.text(&it.name),
    job_namespace: arena.text(&it.job.namespace),
    job: arena.text(&it.job.id),
    job_version: it.job_version,
    group: arena.text(&it.group),
    index: it.index,
    machine: arena.text(it.machine.as_str()),
    address: arena.text(&it.address),
    ports: arena.list(&it.ports),
    port_count: it.ports.len(),
    deployment: it.deployment.unwrap_or_default().0,
    desired: it.desired.into(),
    desired_description: arena.text(&it.desired_description),
    status: it.status.into(),
    message: arena.text(&it.message),
    live: it.is_live(),
    health: it.health.into(),
    health_at: nanos(it.health_at),
    canary: it.canary,
    placed_as_canary: it.placed_as_canary,
    reschedule: it.reschedule,
    migrate: it.migrate,
    reschedules: it.reschedules,
    previous: it.previous.unwrap_or_default().0,
    next: it.next.unwrap_or_default().0,
    tasks: arena.list(&it.tasks),
    task_count: it.tasks.len(),
    checks: arena.list(&it.checks),
    check_count: it.checks.len(),
    created_at: nanos(it.created_at),
    create_index: it.create_index,
    modify_index: it.modify_index,
});
listed!(Allocation => allocation, allocations);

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
}

impl Show for Assignment {
    type View = fleetcore_assignment;

    fn show(&self, arena: &Arena) -> fleetcore_assignment {
        let Runnable { tasks, checks, .. } = runnable(self);
        fleetcore_assignment {
            size: size_of::<fleetcore_assignment>(),
            allocation: arena.one(&self.allocation),
            tasks: arena.list(&tasks),
            task_count: tasks.len(),
            checks: arena.list(&checks),
            check_count: checks.len(),
            profile: arena.one(&*self.profile),
            instance: arena.text(self.instance.as_deref().unwrap_or_default()),
        }
    }
}

/// An assignment's JSON, with what Rust gets from its methods.
#[derive(Serialize)]
struct Runnable<'a> {
    #[serde(flatten)]
    assignment: &'a Assignment,
    tasks: Vec<Resolved<'a>>,
    checks: Vec<ResolvedCheck>,
}

fn runnable(assignment: &Assignment) -> Runnable<'_> {
    Runnable { assignment, tasks: Resolved::tasks_of(assignment), checks: assignment.checks() }
}

impl Answer for Assignment {
    fn fill(&self, result: &mut fleetcore_result, arena: &Arena) {
        result.assignment = arena.one(self);
    }

    fn json(&self) -> String {
        to_json(&runnable(self))
    }
}

impl Answer for Assignments {
    fn fill(&self, result: &mut fleetcore_result, arena: &Arena) {
        (result.assignments, result.count) = (arena.list(&self.items), self.items.len());
        result.index = self.index;
    }

    fn json(&self) -> String {
        let items: Vec<_> = self.items.iter().map(runnable).collect();
        format!(r#"{{"items":{},"index":{}}}"#, to_json(&items), self.index)
    }
}
