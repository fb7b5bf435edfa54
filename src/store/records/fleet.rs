//! The one record about the fleet as a whole.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::model::id::serial;
use crate::model::{AllocationId, Index, Timestamp, is_default};
use crate::store::export::{Audit, Finding, require};
use crate::store::schema::{Behaviour, Independent};
use crate::store::{Observer, Stamps, Store};

serial!(pub(crate) FleetKey);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct FleetRecord {
    pub id: FleetKey,
    /// The fleet's id, with which providers mark what belongs to it.
    pub name: String,
    /// Whether the host has declared that the store holds every machine, allocation and application of
    /// the fleet.
    pub complete: bool,
    /// Set if another store may have run under this id, and given the same ids and names. The records
    /// that were created up to this index came from an export; it is zero if the store began empty.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inherited: Option<Index>,
    /// Whether any machine is suspected. It follows the machines' records within the turn.
    #[serde(skip_serializing_if = "is_default")]
    pub braked: bool,
    /// The observers that hold machines, and have not earned trust back since they missed most.
    #[serde(skip_serializing_if = "is_default")]
    pub doubted: BTreeSet<Observer>,
    pub stamps: Stamps,
}

impl FleetRecord {
    /// Whether providers can put the id in tags and labels as it is.
    pub(crate) fn is_valid_name(name: &str) -> bool {
        let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        plain && (1..=63).contains(&name.len()) && !name.starts_with('-') && !name.ends_with('-')
    }
}

impl Independent for FleetRecord {}

impl Behaviour for FleetRecord {
    fn audit(&self, _: &mut Audit) -> Finding {
        require(Self::is_valid_name(&self.name), "its name is no fleet id")
    }
}

/// How far a store goes.
#[derive(Clone, Copy)]
pub(crate) struct Extent {
    pub index: Index,
    pub written_at: Timestamp,
    pub last_allocation: AllocationId,
}

impl Store {
    pub(crate) fn extent(&self) -> Extent {
        let last_allocation = AllocationId(self.allocations.serial);
        Extent { index: self.index, written_at: self.written_at, last_allocation }
    }

    /// The highest that any application has had.
    pub(crate) fn last_incarnation(&self) -> u64 {
        self.applications.serial
    }

    /// The engine writes this record before any controller runs.
    pub(crate) fn fleet(&self) -> &FleetRecord {
        &self.fleets[FleetKey(1)]
    }

    /// Leaves the allocation ids up to `last` to an earlier store. This is stored with the next write.
    pub(crate) fn skip_allocation_ids(&mut self, last: AllocationId) {
        self.allocations.serial = self.allocations.serial.max(last.0);
    }
}
