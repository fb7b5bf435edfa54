//! What a host's own scheduler takes and answers, and what a dry run says.

use serde::{Deserialize, Serialize};

use super::{
    Allocation, AllocationId, Deployment, DeploymentId, Evaluation, EvaluationId, Index, JobVersion,
    MachineId, Shortfall, StepProgress, is_default,
};

/// An evaluation that a host has taken. Until it answers, releases it or runs out of time, no other
/// evaluation of the job is handed out.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Lease {
    /// The evaluation.
    pub evaluation: Evaluation,
    /// Tells this taking of it from any other.
    pub token: u64,
    /// The job's current version.
    pub job: JobVersion,
    /// That version's newest deployment, whatever its status.
    pub deployment: Option<Deployment>,
    /// The index at which it was taken.
    pub index: Index,
}

/// A host's answer to an evaluation. All of it is stored in one write, or none of it.
///
/// It is [stale](crate::Error::Stale) if the lease has ended, if the job has a newer version, if the
/// deployment was paused, resumed, promoted, moved on or ended since, or if an allocation or machine that it
/// builds on is gone.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Plan {
    /// The evaluation that it answers.
    pub evaluation: EvaluationId,
    /// The lease's token.
    pub token: u64,
    /// Groups that enter the deployment, which starts if none is active. A group that has entered
    /// already keeps what it has.
    pub groups: Vec<PlannedGroup>,
    /// Allocations to stop.
    pub stop: Vec<AllocationId>,
    /// Allocations that take the current version in place, and join the deployment.
    pub update: Vec<AllocationId>,
    /// New allocations.
    pub place: Vec<Placement>,
    /// Groups whose placements fit nowhere. Their progress deadline starts all the same.
    pub blocked: Vec<String>,
    /// No work remains, so the deployment succeeds once its groups are done.
    pub finished: bool,
}

impl Plan {
    /// An answer to `lease` that does nothing yet.
    pub fn new(lease: &Lease) -> Self {
        Self { evaluation: lease.evaluation.id, token: lease.token, ..Self::default() }
    }
}

/// A group's goal in a deployment. Its other settings come from the job's `update` block.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct PlannedGroup {
    /// The group's name.
    pub name: String,
    /// How many healthy allocations make it done.
    pub desired_total: u32,
    /// How many healthy canaries it needs to be promoted.
    pub desired_canaries: u32,
}

impl PlannedGroup {
    /// The group `name` with this goal.
    pub fn new(name: impl Into<String>, desired_total: u32, desired_canaries: u32) -> Self {
        Self { name: name.into(), desired_total, desired_canaries }
    }
}

/// An allocation that a host's scheduler places.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Placement {
    /// Its group.
    pub group: String,
    /// The number in its name.
    pub index: u32,
    /// Its machine, which need not be registered.
    pub machine: MachineId,
    /// Whether it is a canary.
    pub canary: bool,
    /// The allocation that it replaces, which is stopped.
    pub replaces: Option<AllocationId>,
    /// A retained version to run in place of the current one, outside the deployment.
    pub job_version: Option<u64>,
    /// Its port numbers, in the order of [`Group::ports`](crate::job::Group::ports); or none.
    pub ports: Vec<u16>,
}

impl Placement {
    /// The allocation `group[index]` on `machine`.
    pub fn new(group: impl Into<String>, index: u32, machine: impl Into<MachineId>) -> Self {
        Self { group: group.into(), index, machine: machine.into(), ..Self::default() }
    }
}

/// What a [`Plan`] wrote.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Planned {
    /// The write.
    pub index: Index,
    /// The job's active deployment.
    pub deployment: Option<DeploymentId>,
    /// The new allocations, in the order of the placements.
    pub allocations: Vec<AllocationId>,
}

/// What a submission would do.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct DryRun {
    /// The version that the job would have.
    pub job_version: u64,
    /// Whether that is a new version.
    pub changed: bool,
    /// Each group that the job has or would lose, by name.
    pub groups: Vec<GroupChanges>,
    /// What of the first step would fit nowhere, and why.
    pub shortfalls: Vec<Shortfall>,
    /// The allocations of other jobs that the first step would evict, as they are now.
    pub preempted: Vec<Allocation>,
    /// The job's settings that have no effect, one a line.
    pub warnings: String,
}

/// What a submission would do to one group, over the whole rollout.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct GroupChanges {
    /// The group's name.
    pub name: String,
    /// How many allocations would be created to reach its count, or for ones that are gone.
    pub create: u32,
    /// How many canaries would come first.
    pub canaries: u32,
    /// How many allocations would be updated in place.
    pub update_in_place: u32,
    /// How many would be replaced.
    pub replace: u32,
    /// How many would be stopped.
    pub stop: u32,
    /// The replacements by cause.
    pub replacements: Vec<Replacement>,
    /// How many would be replaced at once; zero for all.
    pub max_parallel: u32,
    /// In place of that, how many replacements would start beside the old allocations.
    #[serde(skip_serializing_if = "is_default")]
    pub max_surge: u32,
    /// The groups that would have to be done first.
    #[serde(skip_serializing_if = "is_default")]
    pub waits_for: Vec<String>,
    /// The steps to come, each as it would begin.
    #[serde(skip_serializing_if = "is_default")]
    pub steps: Vec<StepProgress>,
    /// The waves to come.
    #[serde(skip_serializing_if = "is_default")]
    pub waves: Vec<PlannedWave>,
}

/// One wave of a rollout that is to come.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct PlannedWave {
    /// The attribute's value on its machines; none if they lack it.
    pub value: Option<String>,
    /// How many allocations it would replace.
    pub count: u32,
}

/// Allocations that would be replaced for one cause.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Replacement {
    /// The version that they run.
    pub job_version: u64,
    /// How many they are.
    pub count: u32,
    /// The changed fields that force it, such as `task "web": env.VERSION`.
    pub forced_by: Vec<String>,
}
