//! Asking for many records, a page at a time.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{AllocationId, Assignment, DeploymentId, Index, JobId, MachineId, MachineStatus};

/// Which records to list. A record must match every field that is set; a field that its kind does
/// not have is an error.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Filter {
    /// Only those of this job.
    pub job: Option<JobId>,
    /// Only those of jobs in this namespace.
    pub namespace: Option<String>,
    /// Only machines whose id starts with this, or records whose job's id does.
    pub prefix: Option<String>,
    /// Only allocations of this group, or machines in this distribution group.
    pub group: Option<String>,
    /// Only allocations on this machine.
    pub machine: Option<MachineId>,
    /// Only allocations or evaluations of this deployment.
    pub deployment: Option<DeploymentId>,
    /// Only those whose status (for machines, readiness) has this word.
    pub status: Option<String>,
    /// Only provisioned machines with this status.
    pub provisioning: Option<MachineStatus>,
    /// Only machines, deployments or allocations that have all these labels.
    pub labels: BTreeMap<String, String>,
    /// Only live allocations, active deployments, open evaluations, jobs that are not dead, or
    /// machines that take allocations.
    pub active: bool,
    /// Where to go on: the `next` of the page before.
    pub after: u64,
    /// The most records in the page: 1,000 if zero, and never more than 10,000.
    pub limit: usize,
}

impl Filter {
    /// Matches everything.
    pub fn all() -> Self {
        Self::default()
    }

    /// Matches the records of one job.
    pub fn job(job: impl Into<JobId>) -> Self {
        Self { job: Some(job.into()), ..Self::default() }
    }

    /// Sets `active`.
    pub fn active(mut self) -> Self {
        self.active = true;
        self
    }

    /// Sets `after`.
    pub fn after(mut self, after: u64) -> Self {
        self.after = after;
        self
    }

    /// Sets `limit`.
    pub fn limit(mut self, limit: usize) -> Self {
        self.limit = limit;
        self
    }
}

/// Some records, oldest first.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Page<T> {
    /// The records. A page that is not the last may be short, or even empty.
    pub items: Vec<T>,
    /// The [`Filter::after`] of the next page; none on the last.
    pub next: Option<u64>,
    /// The index that the page reflects.
    pub index: Index,
}

/// Which services or variables to list.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct NameFilter {
    /// Only those in this namespace.
    pub namespace: Option<String>,
    /// Only services whose name starts with this, or variables whose path does.
    pub prefix: String,
    /// Where to go on: the `next` of the page before.
    pub after: String,
    /// The most in the page: 1,000 if zero, and never more than 10,000.
    pub limit: usize,
}

impl NameFilter {
    /// Matches everything, in every namespace.
    pub fn all() -> Self {
        Self::default()
    }

    /// Matches what is in one namespace.
    pub fn namespace(namespace: impl Into<String>) -> Self {
        Self { namespace: Some(namespace.into()), ..Self::default() }
    }

    /// Sets `prefix`.
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    /// Sets `after`.
    pub fn after(self, after: impl Into<String>) -> Self {
        Self { after: after.into(), ..self }
    }

    /// Sets `limit`.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }
}

/// Some services or variables, by namespace and then by name or path.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct NamePage<T> {
    /// The services or variables.
    pub items: Vec<T>,
    /// The `after` of the next page's filter; none on the last.
    pub next: Option<String>,
    /// The index that the page reflects.
    pub index: Index,
}

/// What should run on one machine.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Assignments {
    /// Its live allocations, by id. Anything else on the machine should stop.
    pub items: Vec<Assignment>,
    /// The index that they reflect. Subscribe from it to follow them.
    pub index: Index,
    /// The allocations whose stop awaits a report, by id. Report each `complete` once it does not run,
    /// even if it never did.
    pub stopping: Vec<AllocationId>,
}
