//! What holds for all of a fleet's applications.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::MachineConstraints;
use crate::model::workload::{Naming, Owner, naming_or_preset};

/// The settings of applications.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ApplicationSettings {
    /// Whether the built-in worker runs. Unset, it does if there is a cluster. Without it, the host
    /// runs its own through the facade.
    pub worker: Option<bool>,
    /// The names in the cluster. In JSON it is an object, or the name of a preset.
    #[serde(deserialize_with = "naming_or_preset")]
    pub naming: Naming,
    /// The id of the controller that the fleet belongs to, if any.
    pub controller_id: String,
    /// The tag of the operator's image.
    pub agent_version: String,
    /// The constraints that an application gets unless it sets the same key.
    pub constraints: MachineConstraints,
    /// Tags for every application's objects.
    pub tags: BTreeMap<String, String>,
    /// The pool for a store that names none, and the storage class of a pool that names none.
    pub workload_storage: String,
    /// The storage pools, by name.
    pub storage_pools: BTreeMap<String, StoragePool>,
}

impl ApplicationSettings {
    pub(crate) fn owner(&self, fleet: &str) -> Owner {
        Owner { fleet: fleet.into(), controller: self.controller_id.clone(), naming: self.naming.clone() }
    }
}

/// A named way to get storage.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct StoragePool {
    /// `kubernetes`, the default, for claims; `rootfs` or `tmpfs` for directories that end with the pod.
    pub provider: String,
    /// Such as `storage-class`, `storage-provisioner` and `storage-mode`.
    pub attributes: BTreeMap<String, String>,
}
