//! Deployments: the rollout of one job version.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::job::Update;
use super::time::nanos;
use super::{DeploymentId, Index, JobId, StepProgress, Timestamp, WaveProgress, is_default, word_enum};

word_enum! {
    /// Where a deployment is.
    DeploymentStatus {
        /// Under way.
        Running = "running",
        /// Held by an operator.
        Paused = "paused",
        /// Every group is done.
        Successful = "successful",
        /// The job was stopped or has a newer version.
        Cancelled = "cancelled",
        /// Unhealthy allocations, a deadline, an analysis or an operator ended it.
        Failed = "failed",
    }
}

impl DeploymentStatus {
    /// Whether the deployment is running or paused. Any other status never changes.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Running | Self::Paused)
    }
}

/// The exact descriptions that hosts match on.
pub(crate) mod description {
    pub(crate) const RUNNING: &str = "Deployment is running";
    pub(crate) const NEEDS_PROMOTION: &str = "Deployment is running but requires manual promotion";
    pub(crate) const AUTO_PROMOTION: &str = "Deployment is running pending automatic promotion";
    pub(crate) const PAUSED: &str = "Deployment is paused";
    pub(crate) const SUCCESSFUL: &str = "Deployment completed successfully";
    pub(crate) const JOB_STOPPED: &str = "Cancelled because job is stopped";
    pub(crate) const NEWER_JOB: &str = "Cancelled due to newer version of job";
    pub(crate) const UNHEALTHY: &str = "Failed due to unhealthy allocations";
    pub(crate) const DEADLINE: &str = "Failed due to progress deadline";
    pub(crate) const FAILED_BY_OPERATOR: &str = "Deployment marked as failed";
    pub(crate) const ANALYSIS: &str = "Failed due to analysis";
    pub(crate) const ANALYSIS_ERRORS: &str = "Failed due to errors in analysis";
}

/// How far one group is in a deployment.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct GroupProgress {
    /// The group's name.
    pub name: String,
    /// Whether its failure reverts the job.
    pub auto_revert: bool,
    /// Whether healthy canaries promote it.
    pub auto_promote: bool,
    /// How long it may go without a new healthy allocation; zero for no limit.
    #[serde(with = "nanos", rename = "progress_deadline_ns")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub progress_deadline: Duration,
    /// When that time runs out. It keeps its last value while the deadline does not run.
    pub progress_by: Option<Timestamp>,
    /// Whether it was promoted.
    pub promoted: bool,
    /// How many canaries it wants.
    pub desired_canaries: u32,
    /// How many allocations it wants.
    pub desired_total: u32,
    /// How many canaries were ever placed.
    pub placed_canaries: u32,
    /// How many allocations were ever placed or updated in place.
    pub placed: u32,
    /// How many were judged healthy, whether or not they still run.
    pub healthy: u32,
    /// How many were judged unhealthy.
    pub unhealthy: u32,
    /// How many replacements may run beside the allocations that they replace.
    #[serde(skip_serializing_if = "is_default")]
    pub max_surge: u32,
    /// The groups that must be done before it begins, and are not yet.
    #[serde(skip_serializing_if = "is_default")]
    pub waits_for: Vec<String>,
    /// Where it is among its steps, if this rollout has any.
    #[serde(skip_serializing_if = "is_default")]
    pub step: Option<StepProgress>,
    /// Where it is among its waves, if this rollout has any.
    #[serde(skip_serializing_if = "is_default")]
    pub wave: Option<WaveProgress>,
    /// Why its surge or its wave finds no room.
    #[serde(skip_serializing_if = "is_default")]
    pub shortfall: String,
    /// The last four in a line, such as `step 2 of 5: baking for 10m0s`; empty if nothing holds it back.
    #[serde(skip_serializing_if = "is_default")]
    pub description: String,
}

impl GroupProgress {
    /// A group as it enters a deployment.
    pub(crate) fn entering(name: &str, update: &Update, desired_total: u32, desired_canaries: u32) -> Self {
        Self {
            name: name.into(),
            auto_revert: update.auto_revert,
            auto_promote: update.auto_promote,
            progress_deadline: update.progress_deadline,
            desired_total,
            desired_canaries,
            ..Self::default()
        }
    }

    /// Whether it wants canaries and has not been promoted.
    pub fn awaits_promotion(&self) -> bool {
        self.desired_canaries > 0 && !self.promoted
    }

    /// Whether it awaits promotion, and its canaries' turn has come.
    pub(crate) fn is_in_canary_phase(&self) -> bool {
        self.awaits_promotion() && !self.is_waiting()
    }

    /// Whether as many healthy verdicts were counted as success needs.
    pub(crate) fn has_enough_verdicts(&self) -> bool {
        self.healthy >= self.desired_total.max(self.desired_canaries)
    }

    /// Starts the progress deadline, unless it runs already.
    pub(crate) fn start_deadline(&mut self, now: Timestamp) {
        if self.progress_by.is_none() {
            self.extend_deadline(now);
        }
    }

    /// Gives the group a full period from `now`.
    pub(crate) fn extend_deadline(&mut self, now: Timestamp) {
        if !self.progress_deadline.is_zero() {
            self.progress_by = self.progress_by.max(Some(now + self.progress_deadline));
        }
    }

    /// Gives the group a full period from `now`, if its deadline runs.
    pub(crate) fn restart_deadline(&mut self, now: Timestamp) {
        if self.progress_by.is_some() {
            self.extend_deadline(now);
        }
    }
}

/// A deployment, as of one index.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Deployment {
    /// Its id.
    pub id: DeploymentId,
    /// Its job.
    pub job: JobId,
    /// The version that it rolls out.
    pub job_version: u64,
    /// Where it is.
    pub status: DeploymentStatus,
    /// The same in a sentence, with the cause of a failure and what was done about it.
    pub description: String,
    /// Whether only a manual promotion is missing: its canaries are all healthy, or a step awaits approval.
    pub needs_promotion: bool,
    /// The stable version that its failure restored, as a new version of the job.
    pub reverted_to: Option<u64>,
    /// The groups that take part, by name.
    pub groups: Vec<GroupProgress>,
    /// When it began.
    pub created_at: Timestamp,
    /// When it ended.
    pub ended_at: Option<Timestamp>,
    /// The write that created it.
    pub create_index: Index,
    /// The write that last changed it.
    pub modify_index: Index,
    /// The host's own labels. The engine only keeps them.
    pub labels: BTreeMap<String, String>,
}

impl Deployment {
    /// The progress of the group `name`.
    pub fn group(&self, name: &str) -> Option<&GroupProgress> {
        self.groups.iter().find(|group| group.name == name)
    }
}
