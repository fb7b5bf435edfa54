//! What an analyzer is asked, and what it answers.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Allocation, DeploymentId, JobId, StepProgress};

/// One question of an analysis step: is the new version good?
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Inquiry {
    /// The analysis's name in the job.
    pub name: String,
    /// Its arguments there.
    pub args: BTreeMap<String, String>,
    /// The deployment.
    pub deployment: DeploymentId,
    /// Its job.
    pub job: JobId,
    /// The version that it rolls out.
    pub job_version: u64,
    /// The group's name.
    pub group: String,
    /// The step, with the answers so far.
    pub step: StepProgress,
    /// The group's live allocations of earlier versions, by id; at most the 10,000 with the lowest names.
    pub old: Vec<Allocation>,
    /// Those of the new version, likewise.
    pub new: Vec<Allocation>,
}

impl Inquiry {
    /// The most allocations in each list. Of more, those with the lowest names are listed.
    pub(crate) const MAX_ALLOCATIONS: usize = 10_000;
}

/// An analyzer's answer, with its reason for the status. The reason may be empty.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// The new version is good.
    Pass(String),
    /// It is not.
    Fail(String),
    /// It is too early to say.
    Wait(String),
}
