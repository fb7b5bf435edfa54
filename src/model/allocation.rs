//! Allocations: one copy of a job's group on one machine.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::job::Group;
use super::{
    AllocationId, AssignedDevice, CheckState, DeploymentId, Index, Job, JobId, MachineId, Profile, TaskState,
    Timestamp, word_enum,
};

word_enum! {
    /// What the scheduler wants of an allocation.
    DesiredStatus {
        /// It should run.
        Run = "run",
        /// It should stop.
        Stop = "stop",
        /// It should stop to make room for one of a higher priority.
        Evict = "evict",
    }
}

word_enum! {
    /// What an allocation is doing, as last reported.
    ClientStatus {
        /// Not running yet.
        Pending = "pending",
        /// Running.
        Running = "running",
        /// Stopped, or finished well.
        Complete = "complete",
        /// Ended badly.
        Failed = "failed",
        /// Its machine went down.
        Lost = "lost",
        /// Out of contact, and possibly running.
        Unknown = "unknown",
    }
}

impl ClientStatus {
    /// Whether the allocation has ended. Such a status never changes.
    pub fn is_terminal(self) -> bool {
        matches!(self, Self::Complete | Self::Failed | Self::Lost)
    }
}

word_enum! {
    /// The verdict on an allocation.
    Health {
        /// There is no verdict yet.
        Unset = "unset",
        /// It works.
        Healthy = "healthy",
        /// It does not.
        Unhealthy = "unhealthy",
    }
}

/// A port given to an allocation.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Port {
    /// Its label in the job.
    pub label: String,
    /// The port on the machine.
    pub value: u16,
    /// The port inside the task's network; `value` unless the job maps it.
    pub to: u16,
    /// Where it is reached: the address of its host network, or else the machine's.
    pub address: String,
}

/// An allocation, as of one index.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Allocation {
    /// Its id.
    pub id: AllocationId,
    /// `job.group[index]`. A replacement inherits it.
    pub name: String,
    /// Its job.
    pub job: JobId,
    /// The version of the job that it runs.
    pub job_version: u64,
    /// Its group's name.
    pub group: String,
    /// The number in its name.
    pub index: u32,
    /// Where it runs.
    pub machine: MachineId,
    /// That machine's address.
    pub address: String,
    /// Its ports.
    pub ports: Vec<Port>,
    /// The deployment that it belongs to.
    pub deployment: Option<DeploymentId>,
    /// What the scheduler wants.
    pub desired: DesiredStatus,
    /// Why the scheduler stopped it.
    pub desired_description: String,
    /// What it is doing.
    pub status: ClientStatus,
    /// The reason last given for its status or verdict.
    pub message: String,
    /// Its rollout's verdict. An update in place clears it, and a check that fails later leaves it.
    pub health: Health,
    /// When the verdict was given.
    pub health_at: Option<Timestamp>,
    /// Whether it is a canary that awaits promotion.
    pub canary: bool,
    /// Whether its deployment counts it among its canaries. This outlasts promotion.
    pub placed_as_canary: bool,
    /// Whether the deployment watcher permits its replacement once it has failed.
    pub reschedule: bool,
    /// Whether a drain wants it moved.
    pub migrate: bool,
    /// How many failed allocations came before it in its line.
    pub reschedules: u32,
    /// The allocation that it replaces.
    pub previous: Option<AllocationId>,
    /// The allocation that replaces it.
    pub next: Option<AllocationId>,
    /// Its tasks, as far as they were reported.
    pub tasks: Vec<TaskState>,
    /// Its checks, as far as they were reported.
    pub checks: Vec<CheckState>,
    /// When it was placed.
    pub created_at: Timestamp,
    /// The write that created it.
    pub create_index: Index,
    /// The write that last changed it.
    pub modify_index: Index,
    /// Whether it can take traffic now: it is live and running, is not judged unhealthy, and passes its checks.
    pub serving: bool,
    /// The host's own labels. The engine only keeps them.
    pub labels: BTreeMap<String, String>,
    /// The devices of its tasks.
    pub devices: Vec<AssignedDevice>,
    /// The allocation for which it was evicted.
    pub preempted_by: Option<AllocationId>,
    /// Those that were evicted for it.
    pub preempted: Vec<AllocationId>,
    /// Whether its turn has come to restart the tasks that are `outdated`.
    pub may_restart: bool,
}

impl Allocation {
    /// Whether it should run and has not ended.
    pub fn is_live(&self) -> bool {
        self.desired == DesiredStatus::Run && !self.status.is_terminal()
    }

    /// The machine's port for `label`.
    pub fn port(&self, label: &str) -> Option<u16> {
        self.ports.iter().find(|port| port.label == label).map(|port| port.value)
    }
}

/// An allocation with all that is needed to run it.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Assignment {
    /// The allocation.
    pub allocation: Allocation,
    /// Its version of the job. It always has the allocation's group.
    pub job: Arc<Job>,
    /// Its machine's profile; the default one if the machine is gone or was never registered.
    pub profile: Arc<Profile>,
    /// The broker's id for the machine's instance, if the provisioner knows one.
    pub instance: Option<String>,
}

impl Assignment {
    /// The group that the allocation runs.
    ///
    /// # Panics
    /// If the caller changed `job` or `allocation` so that the job has no such group.
    pub fn group(&self) -> &Group {
        self.job.group(&self.allocation.group).expect("an allocation's job version has its group")
    }

    /// The job without its other groups.
    #[cfg(feature = "local")]
    pub(crate) fn own_part(&self) -> Job {
        Job { groups: vec![self.group().clone()], ..Job::clone(&self.job) }
    }
}
