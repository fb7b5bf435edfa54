//! Applications, their units and their storage, and what the facade takes and answers.

pub(crate) mod checks;
mod definition;
mod facade;
mod settings;

use serde::{Deserialize, Serialize};

pub use self::definition::{Definition, DeploymentMode, StorageRequest, Update};
pub use self::facade::{
    Answer, Caller, ErrorCode, ItemError, NewUnit, PodUnit, ServiceReport, StatusReport, UnitsReport,
    UnitsUpdate, Watch,
};
pub use self::settings::{ApplicationSettings, StoragePool};
use super::workload::{ServiceState, Status, StatusValue};
use super::{Index, Life, Timestamp};

/// Where an application stands. Its spec and its settings may hold secrets, and are left out.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Application {
    /// Its name.
    pub name: String,
    /// Tells it from an earlier application of the same name.
    pub incarnation: u64,
    /// How far it is on its way out.
    pub life: Life,
    /// Who deploys its pods.
    pub mode: DeploymentMode,
    /// How many pods should run.
    pub scale: u32,
    /// Whether the host set `scale` and the cluster has yet to report it. Until then, no other
    /// reported scale is accepted.
    pub scale_protected: bool,
    /// The workload's generation when a reported scale was last accepted.
    pub generation: u64,
    /// Counts changes to its package.
    pub modified_version: u64,
    /// Whether it should be reachable from outside the cluster.
    pub exposed: bool,
    /// Whether it may have objects in the cluster.
    pub has_resources: bool,
    /// The service in front of its pods, once one has been reported.
    pub service: Option<ServiceState>,
    /// The operator status: why it cannot be applied or watched, or else what was last reported.
    pub status: TimedStatus,
    /// The write that last changed it.
    pub modify_index: Index,
}

/// One member of an application. A stateful pod's replacement takes over its unit.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Unit {
    /// `APPLICATION/N`. An application never gives a number twice, but a pod or the host may bring one.
    pub name: String,
    /// Its application's name.
    pub application: String,
    /// `dying` once its pod has gone for good.
    pub life: Life,
    /// The cluster's id for its pod; empty until it has one.
    pub provider_id: String,
    /// Its pod's IP address; empty until it has one.
    pub address: String,
    /// Its pod's ports, such as `80/TCP`.
    pub ports: Vec<String>,
    /// `allocating`, `idle` or `error`.
    pub agent_status: TimedStatus,
    /// How its pod is doing.
    pub container_status: TimedStatus,
    /// The write that last changed it.
    pub modify_index: Index,
}

/// One instance of a store.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Storage {
    /// `STORE/N`. A fleet never gives a number twice.
    pub name: String,
    /// The name of the application that it was made for.
    pub application: String,
    /// The unit that owns it; none once it has outlived that.
    pub owner: Option<String>,
    /// Its filesystem.
    pub filesystem: Filesystem,
    /// The volume behind that, if its provider has volumes.
    pub volume: Option<Volume>,
    /// The write that last changed it.
    pub modify_index: Index,
}

/// A storage instance's filesystem, and how it is attached.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Filesystem {
    /// The cluster's id for it; empty until it is provisioned.
    pub provider_id: String,
    /// Its size, once it is provisioned.
    pub size_mib: u64,
    /// Where it is mounted.
    pub mount_point: String,
    /// Whether it is mounted read-only.
    pub read_only: bool,
    /// Its status.
    pub status: TimedStatus,
}

/// The volume behind a filesystem, and how it is attached.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Volume {
    /// The cluster's id for it; empty until it is provisioned.
    pub provider_id: String,
    /// Its size, once it is provisioned.
    pub size_mib: u64,
    /// Whether it outlives its claim.
    pub persistent: bool,
    /// Whether it is attached read-only.
    pub read_only: bool,
    /// Its status.
    pub status: TimedStatus,
}

/// A [`Status`] and when it was set.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct TimedStatus {
    /// In a word.
    pub value: StatusValue,
    /// The detail, for people.
    pub message: String,
    /// The detail, for programs.
    pub data: std::collections::BTreeMap<String, serde_json::Value>,
    /// When it was set.
    pub since: Timestamp,
}

impl TimedStatus {
    pub(crate) fn new(value: StatusValue, message: impl Into<String>, since: Timestamp) -> Self {
        Self { value, message: message.into(), since, ..Self::default() }
    }

    pub(crate) fn of(status: &Status, since: Timestamp) -> Self {
        Self { data: status.data.clone(), ..Self::new(status.value, &status.message, since) }
    }
}
