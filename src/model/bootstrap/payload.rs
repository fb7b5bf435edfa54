//! What a controller's pod runs.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// The containers and files of a controller's pod.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(test, schemars(rename = "BootstrapPayload"))]
#[non_exhaustive]
pub struct Payload {
    /// The port that the service forwards.
    pub api_port: u16,
    /// Where every container sees the pod's storage.
    pub data_directory: String,
    /// At least one.
    pub containers: Vec<Container>,
    /// The files that containers can mount.
    pub files: Vec<File>,
    /// Leaves secret files and the storage to root alone, for programs that run as root and refuse
    /// a key that a group can read. Otherwise they also belong to a group that every container is in.
    pub owner_only: bool,
    /// An account for the pod to run as, in place of the namespace's default.
    pub service_account: Option<ServiceAccount>,
}

/// One container. `Debug` leaves out its command line and environment, which may hold secrets.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(test, schemars(rename = "BootstrapContainer"))]
#[non_exhaustive]
pub struct Container {
    /// Its name.
    pub name: String,
    /// Its image, which is pulled if the node does not have it.
    pub image: String,
    /// The program, in place of the image's.
    pub command: Vec<String>,
    /// The program's arguments.
    pub args: Vec<String>,
    /// Where it starts.
    pub working_directory: String,
    /// Its environment.
    pub env: BTreeMap<String, String>,
    /// Its TCP ports.
    pub ports: Vec<ContainerPort>,
    /// What it mounts besides the data directory.
    pub mounts: Vec<Mount>,
    /// Says whether it is ready. By default it starts after 5 s and has 1 s to answer.
    pub readiness_probe: Option<Probe>,
    /// Says whether it must be restarted. By default it starts after 30 s and has 5 s to answer.
    pub liveness_probe: Option<Probe>,
    /// Holds back the other two until it passes. By default it starts at once and has 1 s to answer.
    pub startup_probe: Option<Probe>,
}

impl fmt::Debug for Container {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Container")
            .field("name", &self.name)
            .field("image", &self.image)
            .finish_non_exhaustive()
    }
}

/// A TCP port of a container.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(test, schemars(rename = "BootstrapContainerPort"))]
#[non_exhaustive]
pub struct ContainerPort {
    /// Its name, if it has one.
    pub name: String,
    /// Its number.
    pub port: u16,
}

/// A file of the payload, or a directory of the pod's storage, in a container.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(test, schemars(rename = "BootstrapMount"))]
#[non_exhaustive]
pub struct Mount {
    /// Where the container sees it. A relative path is under the data directory.
    pub path: String,
    /// The key of the file. Give this or `directory`.
    pub file: String,
    /// The directory's path in the storage.
    pub directory: String,
    /// Whether it is mounted read-only.
    pub read_only: bool,
}

/// A check of a container: a command, an HTTP request, or else a TCP connection.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(test, schemars(rename = "BootstrapProbe"))]
#[non_exhaustive]
pub struct Probe {
    /// The command to run in the container. Give this or `port`.
    pub command: Vec<String>,
    /// The port to connect to.
    pub port: u16,
    /// The path to get from that port.
    pub http_path: String,
    /// How long after the container's start the first check comes.
    pub delay_s: Option<u16>,
    /// How long a check may take.
    pub timeout_s: Option<u16>,
    /// The time between checks; 10 by default.
    pub period_s: Option<u16>,
    /// How many failures in a row count; 3 by default.
    pub failure_threshold: Option<u16>,
}

/// A key of the controller's secret or config map. `Debug` leaves out its content.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(test, schemars(rename = "BootstrapFile"))]
#[non_exhaustive]
pub struct File {
    /// Its key, by which mounts name it.
    pub key: String,
    /// Its name in its volume; the key by default.
    pub name: String,
    /// Whether it goes into the secret, and can be read only by root and the containers' own group.
    pub secret: bool,
    /// Its text.
    pub content: Option<String>,
    /// For a secret without `content`: how many base64 characters to draw from the system's random
    /// source.
    pub random_length: u16,
}

impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("File").field("key", &self.key).field("secret", &self.secret).finish_non_exhaustive()
    }
}

/// What the controller's pod may do in the cluster.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(test, schemars(rename = "BootstrapServiceAccount"))]
#[non_exhaustive]
pub struct ServiceAccount {
    /// Whether the rules hold in every namespace, and not only in its own.
    pub cluster_wide: bool,
    /// Its permissions.
    pub rules: Vec<PolicyRule>,
}

/// Permission to do these things to these resources.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(test, schemars(rename = "BootstrapPolicyRule"))]
#[non_exhaustive]
pub struct PolicyRule {
    /// Such as `apps`; `""` is the core group.
    pub api_groups: Vec<String>,
    /// Such as `pods`.
    pub resources: Vec<String>,
    /// Such as `get`.
    pub verbs: Vec<String>,
}
