//! A controller to put on Kubernetes, and what becomes of it.

mod payload;

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::payload::{Container, ContainerPort, File, Mount, Payload, PolicyRule, Probe, ServiceAccount};
use super::time::millis;
use super::workload::Owner;
use super::{MachineConstraints, word_enum};

/// A controller to bootstrap. `name`, `owner`, `storage_class` and `payload` are required.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(test, schemars(rename = "BootstrapRequest"))]
#[non_exhaustive]
pub struct Request {
    /// The controller's name. Its namespace is `controller-NAME`.
    pub name: String,
    /// The ids by which it is found and destroyed later. Both must be set.
    pub owner: Owner,
    /// What its objects' names start with; `controller` by default.
    pub stack: String,
    /// The cloud that the cluster is in, such as `ec2` or `gce`, which chooses the service's type.
    pub cloud: String,
    /// `cluster`, `loadbalancer` or `external`, in place of the cloud's choice.
    pub service_type: String,
    /// The host name of an `external` service.
    pub external_name: String,
    /// The service's external IP addresses. A load balancer is asked for the first.
    pub external_ips: Vec<String>,
    /// The class of its storage. `NAMESPACE-CLASS` is preferred to `CLASS`.
    pub storage_class: String,
    /// `root-disk` sizes its storage, 20 GiB by default. The rest apply as to an application.
    pub constraints: MachineConstraints,
    /// How long to wait for the address, and again for the pod; 20 minutes by default.
    #[serde(with = "millis", rename = "timeout_ms")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub timeout: Duration,
    /// Whether the pod's probes must pass. Otherwise each container must have run for five seconds.
    pub wait_for_ready: bool,
    /// What the pod runs.
    pub payload: Payload,
}

impl Default for Request {
    fn default() -> Self {
        Self {
            name: String::new(),
            owner: Owner::default(),
            stack: "controller".into(),
            cloud: String::new(),
            service_type: String::new(),
            external_name: String::new(),
            external_ips: Vec::new(),
            storage_class: String::new(),
            constraints: MachineConstraints::default(),
            timeout: Duration::from_secs(1200),
            wait_for_ready: false,
            payload: Payload::default(),
        }
    }
}

/// A controller that is running. `Debug` shows only the keys of its secrets.
#[derive(Clone, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Bootstrapped {
    /// Its namespace.
    pub namespace: String,
    /// Its service's IP addresses and host names.
    pub addresses: Vec<String>,
    /// The contents of the files that were generated, by key.
    pub secrets: BTreeMap<String, String>,
}

impl fmt::Debug for Bootstrapped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Bootstrapped");
        fields.field("namespace", &self.namespace).field("addresses", &self.addresses);
        fields.field("secrets", &self.secrets.keys()).finish()
    }
}

/// A controller that was bootstrapped earlier.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[cfg_attr(test, schemars(rename = "BootstrapFound"))]
#[non_exhaustive]
pub struct Found {
    /// Its name.
    pub name: String,
    /// Its namespace.
    pub namespace: String,
    /// The annotations by which it was found.
    pub annotations: BTreeMap<String, String>,
}

/// News of a bootstrap that is under way.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[cfg_attr(test, schemars(rename = "BootstrapProgress"))]
#[non_exhaustive]
pub struct Progress {
    /// What it is doing.
    pub step: Step,
    /// The same, for people.
    pub message: String,
}

word_enum! {
    /// The steps of a bootstrap, in order.
    #[cfg_attr(test, schemars(rename = "BootstrapStep"))]
    Step {
        /// Creating the namespace.
        Namespace = "namespace",
        /// Creating the service.
        Service = "service",
        /// Waiting for the service's address.
        Address = "address",
        /// Creating the service account, if the payload has one.
        Account = "account",
        /// Creating the secret.
        Secret = "secret",
        /// Creating the config map.
        ConfigMap = "configmap",
        /// Creating the StatefulSet.
        StatefulSet = "statefulset",
        /// The cluster has said something new about the pod.
        Event = "event",
        /// The pod's images are being downloaded.
        Images = "images",
        /// The pod is running.
        Pod = "pod",
        /// Deleting what was created, after a failure.
        CleanUp = "clean-up",
    }
}
