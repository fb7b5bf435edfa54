//! What a [`Cluster`](crate::Cluster) is asked to run for an application, and what it reports back.

mod naming;
mod observation;

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::naming::Naming;
pub(crate) use self::naming::naming_or_preset;
pub use self::observation::{
    ClusterReport, FilesystemState, Observation, PodState, ServiceState, Status, StatusValue, VolumeState,
};
use super::{MachineConstraints, word_enum};

/// Whose objects a cluster manages, and how it marks them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Owner {
    /// The fleet's id. An object that does not carry it is never changed or deleted.
    pub fleet: String,
    /// The id of the controller that the fleet belongs to, if any.
    pub controller: String,
    /// The keys under which objects carry these ids and the rest. JSON may name a preset.
    #[serde(deserialize_with = "naming_or_preset")]
    pub naming: Naming,
}

impl Owner {
    /// The fleet with this id, under the default naming.
    pub fn new(fleet: impl Into<String>) -> Self {
        Self { fleet: fleet.into(), ..Self::default() }
    }
}

/// An application's settings. The cluster reads the keys that [`Naming`] lists and ignores the rest.
pub type Config = BTreeMap<String, Value>;

/// What should run for one application.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Workload {
    /// The application's name.
    pub application: String,
    /// Tells this application from an earlier one of the same name. Observations repeat it.
    pub incarnation: u64,
    /// How many pods should run.
    pub scale: u32,
    /// What they run. It is absent at scale 0, which stops the pods and changes nothing else.
    pub info: Option<ProvisioningInfo>,
    /// The application's settings.
    pub config: Config,
}

impl fmt::Debug for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Workload");
        fields.field("application", &self.application).field("incarnation", &self.incarnation);
        fields.field("scale", &self.scale).field("info", &self.info);
        fields.field("config", &self.config.keys()).finish()
    }
}

impl Workload {
    /// `scale` pods of `info`, with no settings.
    pub fn new(application: impl Into<String>, scale: u32, info: ProvisioningInfo) -> Self {
        Self { application: application.into(), scale, info: Some(info), ..Self::default() }
    }
}

/// Everything that shapes an application's pods.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct ProvisioningInfo {
    /// The containers and the objects that go with them.
    pub spec: Spec,
    /// How the pods are managed and reached.
    pub deployment: DeploymentInfo,
    /// Counts changes to the application's package. A new value replaces the pods.
    pub modified_version: u64,
    /// Limits for each container, and which nodes the pods may run on.
    pub constraints: MachineConstraints,
    /// The filesystems that each pod gets.
    pub filesystems: Vec<FilesystemRequest>,
    /// The devices that each container gets.
    pub devices: Vec<DeviceRequest>,
    /// The operator's image, for a cluster that runs operators.
    pub image: String,
    /// Tags for the application's objects.
    pub tags: BTreeMap<String, String>,
}

impl ProvisioningInfo {
    /// This spec, with no storage, devices or constraints.
    pub fn new(spec: Spec) -> Self {
        Self { spec, ..Self::default() }
    }
}

/// The YAML that describes an application. It may hold secrets, so `Debug` shows only its size.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Spec {
    /// A pod spec, version 3.
    Pod(String),
    /// Kubernetes objects, one a document.
    Raw(String),
}

impl Default for Spec {
    fn default() -> Self {
        Self::Pod(String::new())
    }
}

impl fmt::Debug for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pod(text) => write!(f, "Pod({} bytes)", text.len()),
            Self::Raw(text) => write!(f, "Raw({} bytes)", text.len()),
        }
    }
}

/// How an application's pods are managed and reached.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct DeploymentInfo {
    /// When absent, stateful if there are filesystems and stateless otherwise.
    pub workload_type: Option<WorkloadType>,
    /// The kind of service in front of the pods.
    pub service_type: ServiceType,
}

word_enum! {
    /// What manages an application's pods.
    WorkloadType {
        /// A Deployment: pods are interchangeable.
        Stateless = "stateless",
        /// A StatefulSet: each pod keeps its name and its storage.
        Stateful = "stateful",
        /// A DaemonSet: one pod on each node.
        Daemon = "daemon",
    }
}

word_enum! {
    /// How an application's pods are reached.
    ServiceType {
        /// By an address inside the cluster.
        Cluster = "cluster",
        /// Through a load balancer.
        LoadBalancer = "loadbalancer",
        /// By a DNS name outside the cluster.
        External = "external",
        /// There is no service.
        Omit = "omit",
    }
}

/// One filesystem that each pod gets.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct FilesystemRequest {
    /// The store that it is an instance of.
    pub store: String,
    /// Its size.
    pub size_mib: u64,
    /// `kubernetes` for a claim; `rootfs` or `tmpfs` for a directory that ends with the pod.
    pub provider: String,
    /// The storage pool's attributes, such as `storage-class`.
    pub attributes: BTreeMap<String, String>,
    /// Tags for its claim.
    pub tags: BTreeMap<String, String>,
    /// Where the first container sees it.
    pub mount_point: String,
    /// Whether it is mounted read-only.
    pub read_only: bool,
}

impl FilesystemRequest {
    /// A writable claim on the cluster's default storage class.
    pub fn new(store: impl Into<String>, size_mib: u64, mount_point: impl Into<String>) -> Self {
        Self {
            store: store.into(),
            size_mib,
            provider: "kubernetes".into(),
            mount_point: mount_point.into(),
            ..Self::default()
        }
    }
}

/// Devices of one kind that each container gets.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct DeviceRequest {
    /// The resource's name in the cluster, such as `nvidia.com/gpu`.
    pub kind: String,
    /// How many.
    pub count: u64,
    /// `gpu` chooses the nodes whose `accelerator` label has that value.
    pub attributes: BTreeMap<String, String>,
}

impl DeviceRequest {
    /// `count` devices of this kind.
    pub fn new(kind: impl Into<String>, count: u64) -> Self {
        Self { kind: kind.into(), count, attributes: BTreeMap::new() }
    }
}
