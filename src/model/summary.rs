//! A stored job: where it stands, and its versions.

use std::sync::Arc;

use serde::Serialize;

use super::{DeploymentId, Index, Job, JobId, JobType, Rebalance, Shortfall, Timestamp, word_enum};

word_enum! {
    /// Whether a job is doing anything.
    JobStatus {
        /// It has no live allocation, but an open evaluation.
        Pending = "pending",
        /// It has a live allocation, or is a system job or a parent that is not stopped.
        Running = "running",
        /// It has neither.
        Dead = "dead",
    }
}

word_enum! {
    /// How a batch or sysbatch job has ended.
    JobOutcome {
        /// It has work left, or is a job that never finishes.
        Unfinished = "unfinished",
        /// All its allocations are complete.
        Succeeded = "succeeded",
        /// Some have failed for good, or it is a sysbatch job that ran nowhere or was cut short somewhere.
        Failed = "failed",
        /// It was stopped.
        Stopped = "stopped",
    }
}

/// How many children a periodic or parameterized job has, by their status.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Children {
    /// Those that wait to run.
    pub pending: u32,
    /// Those that run.
    pub running: u32,
    /// Those that have ended, and are still kept.
    pub dead: u32,
}

/// Where a job stands, as of one index.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct JobSummary {
    /// Its namespace and id.
    pub id: JobId,
    /// Its current version, counting from 0.
    pub version: u64,
    /// Whether that version is stable.
    pub stable: bool,
    /// Whether it is stopped.
    pub stopped: bool,
    /// Whether it is doing anything.
    pub status: JobStatus,
    /// How many live allocations it has.
    pub allocations: u32,
    /// Its newest deployment.
    pub deployment: Option<DeploymentId>,
    /// What cannot be placed, and why.
    pub shortfalls: Vec<Shortfall>,
    /// The write that created it.
    pub create_index: Index,
    /// The write that last changed it.
    pub modify_index: Index,
    /// Its type.
    pub job_type: JobType,
    /// How it has ended, if it is a batch or sysbatch job.
    pub outcome: JobOutcome,
    /// How many of such a job's allocations are complete. Like `allocations`, it changes without an event.
    pub completed: u32,
    /// How many of its allocations have failed and are not replaced. It changes without an event too.
    pub failed: u32,
    /// The job that launched or dispatched it.
    pub parent: Option<JobId>,
    /// Its own children.
    pub children: Children,
    /// When it next launches one.
    pub next_launch: Option<Timestamp>,
    /// Its latest rebalance.
    pub rebalance: Option<Rebalance>,
}

/// One version of a job.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct JobVersion {
    /// Its number.
    pub version: u64,
    /// Whether a failed deployment may revert to it. A successful deployment sets this.
    pub stable: bool,
    /// Whether it stops the job.
    pub stopped: bool,
    /// When it was stored.
    pub submitted_at: Timestamp,
    /// What it runs.
    pub job: Arc<Job>,
    /// What it was made from, if it was submitted with that, as Nomad's API does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Arc<str>>,
}
