//! A stored job: where it stands, and its versions.

use std::sync::Arc;

use serde::Serialize;

use super::{DeploymentId, Index, Job, JobId, Shortfall, Timestamp, word_enum};

word_enum! {
    /// Whether a job is doing anything.
    JobStatus {
        /// It has no live allocation, but an open evaluation.
        Pending = "pending",
        /// It has a live allocation.
        Running = "running",
        /// It has neither.
        Dead = "dead",
    }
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
}
