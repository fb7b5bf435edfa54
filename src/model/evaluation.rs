//! Evaluations: requests to schedule one job.

use serde::{Deserialize, Serialize};

use super::{DeploymentId, EvaluationId, Index, JobId, Timestamp, word_enum};

word_enum! {
    /// Where an evaluation is.
    EvaluationStatus {
        /// Waiting for the scheduler.
        Pending = "pending",
        /// Waiting for room on some machine.
        Blocked = "blocked",
        /// Its plan was committed.
        Complete = "complete",
        /// The scheduler gave it up.
        Failed = "failed",
        /// Another evaluation made it needless.
        Cancelled = "cancelled",
    }
}

impl EvaluationStatus {
    /// Whether it is pending or blocked.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Pending | Self::Blocked)
    }
}

word_enum! {
    /// What asked for an evaluation.
    Trigger {
        /// A job was submitted, reverted by hand, or asked to be evaluated.
        JobRegister = "job-register",
        /// A job was stopped.
        JobDeregister = "job-deregister",
        /// A group was scaled.
        JobScaling = "job-scaling",
        /// The deployment watcher.
        DeploymentWatcher = "deployment-watcher",
        /// A machine with allocations went down or came back, or one that a system job may want has changed.
        MachineUpdate = "node-update",
        /// A drain marked allocations.
        MachineDrain = "node-drain",
        /// An allocation ended by itself.
        AllocationFailure = "alloc-failure",
        /// An operator stopped an allocation.
        AllocationStop = "alloc-stop",
        /// Allocations fitted nowhere.
        QueuedAllocations = "queued-allocs",
        /// An allocation was evicted.
        Preemption = "preemption",
        /// A periodic job launched a child.
        PeriodicJob = "periodic-job",
    }
}

/// Why some allocations of a group fit nowhere.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Shortfall {
    /// The group's name.
    pub group: String,
    /// The version of the job that they would run.
    pub job_version: u64,
    /// How many allocations are waiting.
    pub unplaced: u32,
    /// In words: how many machines each constraint removed, and which resource ran out by how much.
    pub reasons: Vec<String>,
}

impl std::fmt::Display for Shortfall {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "group {:?} has {} unplaced: {}", self.group, self.unplaced, self.reasons.join("; "))
    }
}

/// An evaluation, as of one index.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Evaluation {
    /// Its id.
    pub id: EvaluationId,
    /// The job to schedule.
    pub job: JobId,
    /// The deployment that it concerns or created.
    pub deployment: Option<DeploymentId>,
    /// Higher ones are scheduled first.
    pub priority: u32,
    /// What asked for it.
    pub trigger: Trigger,
    /// Where it is.
    pub status: EvaluationStatus,
    /// Why it is blocked.
    pub description: String,
    /// It does not run before this.
    pub not_before: Option<Timestamp>,
    /// What a blocked evaluation is waiting to place.
    pub shortfalls: Vec<Shortfall>,
    /// The index that the scheduler saw; zero until it has run.
    pub seen_index: Index,
    /// The write that created it.
    pub create_index: Index,
    /// The write that last changed it.
    pub modify_index: Index,
    /// When it was created; zero if release 0.1 stored it.
    pub created_at: Timestamp,
}
