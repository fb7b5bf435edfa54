//! What a cluster sees of an application.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::word_enum;

/// One piece of news from a cluster.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ClusterReport {
    /// The whole present state of one application. It replaces every earlier one.
    Application(Box<Observation>),
    /// The cluster cannot be watched, for this reason: it is unreachable, say, or refuses the
    /// credential. Observations are stale until [`InStep`](Self::InStep).
    Trouble(String),
    /// The cluster is being watched, and every application that has objects has been reported.
    /// It is sent after the first look and when trouble ends.
    InStep,
    /// A watch has closed, so that changes may have been missed. The worker ends under `on_error = stop`. By default
    /// it lists and ensures every application again, after a pause.
    WatchClosed,
}

/// The state of one application's objects.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Observation {
    /// The application's name.
    pub application: String,
    /// The incarnation that the workload was last ensured for. Absent when there is no workload,
    /// or the cluster does not keep it.
    pub incarnation: Option<u64>,
    /// The cluster's id for the workload object; empty when there is none. Generations can be
    /// compared only while this stays the same.
    pub workload_id: String,
    /// How many pods the workload asks for.
    pub scale: Option<u32>,
    /// Counts changes to what the workload asks for.
    pub generation: Option<u64>,
    /// The workload's status; `unknown` when there is none.
    pub status: Status,
    /// The service in front of the pods.
    pub service: Option<ServiceState>,
    /// The pods that are not being deleted, in the order of their ids.
    pub pods: Vec<PodState>,
    /// How many more pods are being deleted.
    pub terminating: u32,
    /// The status of the application's operator pod, if there is one.
    pub operator: Option<Status>,
}

impl Observation {
    /// An application that has no objects.
    pub fn new(application: impl Into<String>) -> Self {
        Self { application: application.into(), ..Self::default() }
    }
}

/// A service.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ServiceState {
    /// The cluster's id for it.
    pub provider_id: String,
    /// Its IP addresses and host names.
    pub addresses: Vec<String>,
}

/// A pod.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct PodState {
    /// The cluster's id for it. A stateful pod's replacement has the same id.
    pub provider_id: String,
    /// Its IP address; empty until it has one.
    pub address: String,
    /// Its containers' ports, such as `80/TCP`.
    pub ports: Vec<String>,
    /// Whether a replacement takes over its id and storage.
    pub stateful: bool,
    /// Its status.
    pub status: Status,
    /// The unit that it is annotated with, such as `shop/7`; empty if none. A pod that has no unit gets that name,
    /// unless another pod has it.
    pub unit: String,
    /// Its filesystems, in the order that they are mounted.
    pub filesystems: Vec<FilesystemState>,
}

/// A filesystem that a pod mounts.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct FilesystemState {
    /// The store that it is an instance of.
    pub store: String,
    /// The cluster's id for it.
    pub provider_id: String,
    /// Its size.
    pub size_mib: u64,
    /// Where it is mounted.
    pub mount_point: String,
    /// Whether it is mounted read-only.
    pub read_only: bool,
    /// Its status.
    pub status: Status,
    /// The volume behind it, if any.
    pub volume: Option<VolumeState>,
}

/// The volume behind a filesystem.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct VolumeState {
    /// The cluster's id for it.
    pub provider_id: String,
    /// Its size.
    pub size_mib: u64,
    /// Whether it outlives its claim.
    pub persistent: bool,
    /// Its status.
    pub status: Status,
}

/// How a workload, pod, unit, filesystem or volume is doing.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Status {
    /// In a word.
    pub value: StatusValue,
    /// The detail, for people.
    pub message: String,
    /// The detail, for programs.
    pub data: BTreeMap<String, Value>,
}

impl Status {
    /// A status with no data.
    pub fn new(value: StatusValue, message: impl Into<String>) -> Self {
        Self { value, message: message.into(), data: BTreeMap::new() }
    }
}

word_enum! {
    /// A [`Status`] in a word.
    StatusValue {
        /// Not known, or nothing new.
        Unknown = "unknown",
        /// A pod waits for a node.
        Allocating = "allocating",
        /// A pod fits on no node.
        Blocked = "blocked",
        /// A pod is starting, or not ready.
        Maintenance = "maintenance",
        /// A pod is ready.
        Running = "running",
        /// A unit's agent has nothing to do.
        Idle = "idle",
        /// A workload or unit waits for its pods.
        Waiting = "waiting",
        /// All of a workload's pods are ready.
        Active = "active",
        /// It is being deleted, or is gone.
        Terminated = "terminated",
        /// It has failed; the message says why.
        Error = "error",
        /// Storage is not provisioned yet.
        Pending = "pending",
        /// Storage is in use.
        Attached = "attached",
        /// Storage is not in use.
        Detached = "detached",
    }
}
