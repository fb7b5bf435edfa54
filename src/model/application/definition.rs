//! What a host asks of an application.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::workload::{Config, DeploymentInfo, DeviceRequest, Spec};
use crate::model::{MachineConstraints, word_enum};

/// An application to deploy. Only `name` is required.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Definition {
    /// At most 52 lower-case letters, digits and hyphens, from a letter to a letter or digit.
    pub name: String,
    /// How many pods should run; 1 by default, and at most 10,000.
    pub scale: i64,
    /// What they run. Nothing is deployed until there is one.
    pub spec: Option<Spec>,
    /// Its settings.
    pub config: Config,
    /// Who deploys its pods.
    pub mode: DeploymentMode,
    /// How its pods are managed and reached.
    pub deployment: DeploymentInfo,
    /// Counts changes to its package.
    pub modified_version: u64,
    /// Limits for each container, and which nodes its pods may run on.
    pub constraints: MachineConstraints,
    /// The storage that each unit gets, by store name.
    pub storage: BTreeMap<String, StorageRequest>,
    /// The devices that each container gets.
    pub devices: Vec<DeviceRequest>,
}

impl Default for Definition {
    fn default() -> Self {
        Self {
            name: String::new(),
            scale: 1,
            spec: None,
            config: Config::new(),
            mode: DeploymentMode::Workload,
            deployment: DeploymentInfo::default(),
            modified_version: 0,
            constraints: MachineConstraints::default(),
            storage: BTreeMap::new(),
            devices: Vec::new(),
        }
    }
}

impl Definition {
    /// One pod, with no spec yet.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// Sets `spec`.
    pub fn spec(mut self, spec: Spec) -> Self {
        self.spec = Some(spec);
        self
    }

    /// Sets `scale`.
    pub fn scale(mut self, scale: i64) -> Self {
        self.scale = scale;
        self
    }

    /// Adds a store.
    pub fn store(mut self, name: impl Into<String>, request: StorageRequest) -> Self {
        self.storage.insert(name.into(), request);
        self
    }
}

/// Settings may hold secrets, so it shows only their keys.
impl fmt::Debug for Definition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Definition");
        fields.field("name", &self.name).field("scale", &self.scale).field("spec", &self.spec);
        fields.field("config", &self.config.keys()).field("storage", &self.storage).finish_non_exhaustive()
    }
}

word_enum! {
    /// Who deploys an application's pods.
    DeploymentMode {
        /// The worker, from the spec.
        Workload = "workload",
        /// Someone else. The worker only observes them.
        Operator = "operator",
    }
}

/// What each unit needs of one store.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct StorageRequest {
    /// The size of each instance; 1,024 by default.
    pub size_mib: u64,
    /// How many instances; 1 by default.
    pub count: u32,
    /// A pool of the settings, or the provider `kubernetes`, `rootfs` or `tmpfs`. By default the
    /// setting `workload_storage`.
    pub pool: String,
    /// Where a single instance is mounted. Several are mounted at `LOCATION/STORE/INDEX`, as is one
    /// without a location, under the naming's.
    pub location: String,
    /// Whether it is mounted read-only.
    pub read_only: bool,
}

impl Default for StorageRequest {
    fn default() -> Self {
        Self::new(1024, "")
    }
}

impl StorageRequest {
    /// One writable instance from `pool`.
    pub fn new(size_mib: u64, pool: impl Into<String>) -> Self {
        Self { size_mib, count: 1, pool: pool.into(), location: String::new(), read_only: false }
    }
}

/// Changes to an application, made together. What is absent stays as it is.
///
/// Kubernetes cannot change `deployment`, `storage` or `devices` once they are applied. While one
/// differs, the worker applies nothing and says so in the application's status.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(test, schemars(rename = "ApplicationUpdate"))]
#[non_exhaustive]
pub struct Update {
    /// What its pods run.
    pub spec: Option<Spec>,
    /// Counts changes to its package. A new value replaces the pods.
    pub modified_version: Option<u64>,
    /// Limits for each container, and which nodes its pods may run on.
    pub constraints: Option<MachineConstraints>,
    /// How its pods are managed and reached.
    pub deployment: Option<DeploymentInfo>,
    /// The storage that each unit gets, by store name.
    pub storage: Option<BTreeMap<String, StorageRequest>>,
    /// The devices that each container gets.
    pub devices: Option<Vec<DeviceRequest>>,
}
