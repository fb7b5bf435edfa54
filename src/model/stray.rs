//! What runs under the fleet's id and is in no record.

use serde::Serialize;

use super::{AllocationId, Timestamp};

/// What a runner has for an allocation about which it has had no call.
///
/// A store that starts empty or from an export gives the ids of an earlier store again. So only the
/// id and the time together say which allocation it is.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Stray {
    /// The allocation's id.
    pub allocation: AllocationId,
    /// The allocation's `created_at`. Without it, this is left alone for as long as any allocation
    /// with that id may run.
    pub created_at: Option<Timestamp>,
    /// What the runner calls it, such as its pod or directory.
    pub name: String,
}

impl Stray {
    /// What the runner started for the allocation with this id and `created_at`, and calls `name`.
    pub fn new(
        allocation: AllocationId,
        created_at: impl Into<Option<Timestamp>>,
        name: impl Into<String>,
    ) -> Self {
        Self { allocation, created_at: created_at.into(), name: name.into() }
    }
}

/// What the runner and the cluster have of this fleet, and the store does not know.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Strays {
    /// Whether the host has declared the store complete, so that these are being stopped.
    pub complete: bool,
    /// The runner's, by allocation id.
    pub allocations: Vec<Stray>,
    /// The names of the cluster's applications, in order.
    pub applications: Vec<String>,
}
