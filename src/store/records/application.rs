//! The records of applications, their units and their storage.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::application::{DeploymentMode, Filesystem, StorageRequest, TimedStatus, Volume, checks};
use crate::model::id::serial;
use crate::model::workload::{Config, DeploymentInfo, DeviceRequest, ServiceState, Spec};
use crate::model::{EventKind, Life, MachineConstraints, Removed, Result};
use crate::store::export::{Audit, Finding, require};
use crate::store::indexes::Indexes;
use crate::store::schema::{Behaviour, Independent};
use crate::store::{Stamps, Store};

serial!(
    /// One incarnation of an application: a name that is deployed again gets a new key.
    pub(crate) ApplicationKey
);
serial!(pub(crate) UnitKey);
serial!(pub(crate) StorageKey);
serial!(pub(crate) LeftoverKey);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct ApplicationRecord {
    pub id: ApplicationKey,
    pub name: String,
    pub life: Life,
    pub mode: DeploymentMode,
    pub wanted: Wanted,
    /// The shape that the cluster has taken, and cannot change.
    pub applied_shape: Option<Arc<Shape>>,
    pub scale_protected: bool,
    pub generation: u64,
    /// The workload object whose generation that is.
    pub workload_id: String,
    pub exposed: bool,
    /// Whether the cluster may have a route to it. It is set with `exposed`, and cleared after.
    pub routed: bool,
    pub has_resources: bool,
    /// Whether it was ensured at scale 0, in a store that must tell its objects from an earlier one's.
    #[serde(skip_serializing_if = "crate::model::is_default")]
    pub was_ensured_empty: bool,
    pub service: Option<ServiceState>,
    pub status: TimedStatus,
    /// Why the worker cannot apply or watch it. It hides `status`, which reports go on changing.
    pub fault: Option<TimedStatus>,
    /// Whether its pods were stateful when it last had any.
    pub stateful: Option<bool>,
    pub next_unit: u64,
    pub stamps: Stamps,
}

/// Everything that an ensure applies.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct Wanted {
    pub scale: u32,
    pub spec: Option<Arc<Spec>>,
    pub config: Arc<Config>,
    pub modified_version: u64,
    pub constraints: MachineConstraints,
    pub shape: Arc<Shape>,
}

/// What Kubernetes cannot change in a workload.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct Shape {
    pub deployment: DeploymentInfo,
    pub storage: BTreeMap<String, StorageRequest>,
    pub devices: Vec<DeviceRequest>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct UnitRecord {
    pub id: UnitKey,
    pub application: String,
    pub number: u64,
    pub life: Life,
    pub provider_id: String,
    pub address: String,
    pub ports: Vec<String>,
    pub agent_status: TimedStatus,
    pub container_status: TimedStatus,
    /// Its storage instances, by store and then by index.
    pub storage: Vec<StorageKey>,
    pub stamps: Stamps,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct StorageRecord {
    pub id: StorageKey,
    pub store: String,
    pub application: String,
    /// Its unit's name.
    pub owner: Option<String>,
    pub filesystem: Filesystem,
    pub volume: Option<Volume>,
    pub stamps: Stamps,
}

/// The name of a removed application, until the worker has deleted its objects. Without it, one that
/// is deployed under that name around a restart would take them over, with their route.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct LeftoverRecord {
    pub id: LeftoverKey,
    pub name: String,
    pub stamps: Stamps,
}

impl ApplicationRecord {
    /// What the commands check as they build it.
    fn check(&self) -> Result<()> {
        let Wanted { scale, spec, config, shape, .. } = &self.wanted;
        checks::check_application_name(&self.name)?;
        checks::check_scale((*scale).into())?;
        spec.iter().try_for_each(|spec| checks::check_spec_size(spec))?;
        checks::check_config(config)?;
        self.applied_shape
            .iter()
            .chain([shape])
            .try_for_each(|it| checks::check_requests(&it.storage, &it.devices))
    }

    pub(crate) fn shown_status(&self) -> &TimedStatus {
        self.fault.as_ref().unwrap_or(&self.status)
    }
}

impl UnitRecord {
    pub(crate) fn name(&self) -> String {
        format!("{}/{}", self.application, self.number)
    }

    pub(crate) fn tag(&self) -> String {
        format!("unit-{}-{}", self.application, self.number)
    }
}

impl StorageRecord {
    pub(crate) fn name(&self) -> String {
        format!("{}/{}", self.store, self.id.0 - 1)
    }
}

impl Independent for ApplicationRecord {}

impl Behaviour for ApplicationRecord {
    fn audit(&self, audit: &mut Audit) -> Finding {
        require(self.next_unit < u64::MAX / 2, "its next unit is out of range")?;
        require(self.routed || !self.exposed, "it is exposed and has no route")?;
        self.check().map_err(|error| error.to_string())?;
        audit.next_units.insert(self.name.clone(), self.next_unit);
        audit.unique("application name", &self.name)
    }

    fn reindex(indexes: &mut Indexes, before: Option<&Self>, after: Option<&Self>) {
        indexes.applications.move_application(before, after);
    }

    fn event(&self, store: &Store) -> Option<EventKind> {
        Some(EventKind::Application(store.show_application(self)))
    }

    fn removed(&self) -> Option<Removed> {
        Some(Removed::Application(self.name.clone()))
    }
}

impl Independent for UnitRecord {}

impl Behaviour for UnitRecord {
    fn audit(&self, audit: &mut Audit) -> Finding {
        let next = audit.next_units.get(&self.application).ok_or("its application is missing")?;
        require(self.number < *next, "its application has not given its number")?;
        for key in &self.storage {
            let own = |it: &StorageRecord| it.owner == Some(self.name());
            require(audit.store.storage.get(*key).is_some_and(own), "its storage is missing or another's")?;
            audit.unique("storage instance", key)?;
        }
        if self.life == Life::Alive && !self.provider_id.is_empty() {
            audit.unique("pod", (&self.application, &self.provider_id))?;
        }
        audit.unique("unit name", self.name())
    }

    fn reindex(indexes: &mut Indexes, before: Option<&Self>, after: Option<&Self>) {
        indexes.applications.move_unit(before, after);
    }

    fn event(&self, store: &Store) -> Option<EventKind> {
        Some(EventKind::Unit(store.show_unit(self)))
    }

    fn removed(&self) -> Option<Removed> {
        Some(Removed::Unit(self.name()))
    }
}

impl Independent for StorageRecord {}

impl Behaviour for StorageRecord {
    fn audit(&self, audit: &mut Audit) -> Finding {
        require(self.owner.is_some() == audit.has("storage instance", self.id), "its owner does not have it")
    }

    fn reindex(indexes: &mut Indexes, before: Option<&Self>, after: Option<&Self>) {
        indexes.applications.move_storage(before, after);
    }

    fn event(&self, store: &Store) -> Option<EventKind> {
        Some(EventKind::Storage(store.show_storage(self)))
    }

    fn removed(&self) -> Option<Removed> {
        Some(Removed::Storage(self.name()))
    }
}

impl Independent for LeftoverRecord {}

impl Behaviour for LeftoverRecord {
    fn audit(&self, audit: &mut Audit) -> Finding {
        checks::check_application_name(&self.name).map_err(|error| error.to_string())?;
        audit.unique("removed application", &self.name)
    }

    fn reindex(indexes: &mut Indexes, before: Option<&Self>, after: Option<&Self>) {
        indexes.applications.move_leftover(before, after);
    }
}
