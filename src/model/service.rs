//! The service catalog's entries.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{AllocationId, CheckState, CheckStatus, JobId, MachineId};

/// One `service` block of one allocation, interpolated.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ServiceInstance {
    /// What tells it from every other instance in the fleet.
    pub id: String,
    /// The service's name within its job's namespace.
    pub name: String,
    /// Its `canary_tags` while the allocation is a canary that has some, and else its `tags`.
    pub tags: Vec<String>,
    /// Likewise its `canary_meta` or `meta`.
    pub meta: BTreeMap<String, String>,
    /// Where it is reached.
    pub address: String,
    /// Its port there; zero if it has none.
    pub port: u16,
    /// `consul` or `nomad`, as the job wrote. Both are in the one catalog.
    pub provider: String,
    /// Its job.
    pub job: JobId,
    /// Its allocation.
    pub allocation: AllocationId,
    /// The task that declares it; empty if the group does.
    pub task: String,
    /// Where it runs.
    pub machine: MachineId,
    /// That machine's datacenter.
    pub datacenter: String,
    /// Whether its allocation is a canary that awaits promotion.
    pub canary: bool,
    /// The worst state of its checks; `passing` if it has none.
    pub status: CheckStatus,
    /// Its checks.
    pub checks: Vec<CheckState>,
}

/// A name in the catalog.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ServiceSummary {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// Every tag that one of its instances has, sorted.
    pub tags: Vec<String>,
}
