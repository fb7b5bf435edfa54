//! What a command answers.

use serde::Serialize;

use super::{EvaluationId, Index, JobId};

/// What a command wrote. By the time that a caller has it, the write is durable.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Commit {
    /// An index at which the command has taken effect.
    pub index: Index,
    /// The evaluation that it created.
    pub evaluation: Option<EvaluationId>,
    /// The job's current version afterwards, if the command concerned a job.
    pub job_version: Option<u64>,
    /// The version that it restored, as a new version of the job.
    pub reverted_to: Option<u64>,
    /// The child that a dispatch or a launch made, or found.
    pub child: Option<JobId>,
    /// For a submission, the job's settings that have no effect, one a line.
    pub warnings: String,
}
