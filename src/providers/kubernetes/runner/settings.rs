//! Which nodes the runner uses, and how long it waits for them.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;

use crate::manifests::allocation::{Scope, Toleration};
use crate::manifests::names::Rule;
use crate::model::time::millis;
use crate::model::{Error, HostVolume, Job, Problem, Result, Trust};

/// The settings of a [`KubernetesRunner`](super::KubernetesRunner).
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct KubernetesRunnerSettings {
    /// The labels that a node must have to be a machine; by default every node is one.
    pub node_selector: BTreeMap<String, String>,
    /// The taints that do not close a machine, each as `KEY` or `KEY=VALUE`.
    pub tolerations: Vec<String>,
    /// Whether an allocation's ports are opened on its node; true by default.
    pub host_ports: bool,
    /// How long a node may be not ready before its allocations are lost; 30 s by default.
    #[serde(rename = "node_grace_ms", with = "millis")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub node_grace: Duration,
    /// How long a pod may go unscheduled, or fail to get its sandbox, volumes or image, before its allocation fails;
    /// 2 minutes by default.
    #[serde(rename = "stuck_timeout_ms", with = "millis")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub stuck_timeout: Duration,
    /// What a job may reach of its node; nothing by default.
    pub trust: Trust,
    /// The host volumes that every node offers, by name. A node's annotation `volume.fleetcore/NAME` adds one.
    pub volumes: BTreeMap<String, HostVolume>,
    /// The directory of each node in which sticky disks are kept; `/var/lib/fleetcore` by default. Empty refuses them.
    pub sticky_directory: String,
    /// The image that writes templates and sends signals. It needs a static BusyBox at `/bin/busybox`;
    /// `docker.io/library/busybox:1.37.0-musl` by default.
    pub helper_image: String,
    /// The image that fetches artifacts. It needs curl, its certificate authorities and BusyBox;
    /// `docker.io/curlimages/curl:8.16.0` by default.
    pub fetch_image: String,
}

impl Default for KubernetesRunnerSettings {
    fn default() -> Self {
        Self {
            node_selector: BTreeMap::new(),
            tolerations: Vec::new(),
            host_ports: true,
            node_grace: Duration::from_secs(30),
            stuck_timeout: Duration::from_secs(120),
            trust: Trust::default(),
            volumes: BTreeMap::new(),
            sticky_directory: "/var/lib/fleetcore".into(),
            helper_image: "docker.io/library/busybox:1.37.0-musl".into(),
            fetch_image: "docker.io/curlimages/curl:8.16.0".into(),
        }
    }
}

impl KubernetesRunnerSettings {
    /// What a runner with these settings would refuse in `job`. It needs no cluster, and neither runs nor
    /// fetches anything. If the settings themselves are wrong, that is the one problem.
    pub fn check(&self, job: &Job) -> Vec<Problem> {
        match self.scope("default") {
            Ok(scope) => scope.problems(job),
            Err(error) => vec![Problem::new("", format!("the runner's settings are wrong: {error}"))],
        }
    }

    /// Checks the settings, and gives their scope, which has no fleet yet.
    pub(super) fn scope(&self, namespace: &str) -> Result<Scope> {
        let invalid = |key: &str, cause| Error::Invalid(format!("in {key}, {cause}"));
        for (key, value) in &self.node_selector {
            let checked = Rule::Key.check(key).and(Rule::LabelValue.check(value));
            checked.map_err(|cause| invalid("node_selector", cause))?;
        }
        if self.stuck_timeout < Duration::from_secs(1) {
            return Err(Error::Invalid("stuck_timeout_ms must be at least 1000".into()));
        }
        if let Some(complaint) = self.trust.complaint() {
            return Err(Error::Invalid(complaint));
        }
        for (key, image) in [("helper_image", &self.helper_image), ("fetch_image", &self.fetch_image)] {
            let checked =
                if image.is_empty() { Err("an image is needed".into()) } else { Rule::Image.check(image) };
            checked.map_err(|cause| invalid(key, cause))?;
        }
        let sticky = Some(("sticky_directory", &self.sticky_directory)).filter(|(_, path)| !path.is_empty());
        for (key, path) in self.volumes.values().map(|volume| ("volumes", &volume.path)).chain(sticky) {
            if !path.starts_with('/') || path.split('/').any(|part| part == "..") {
                return Err(invalid(
                    key,
                    format!("a path must be absolute and without \"..\"; got {path:?}"),
                ));
            }
        }
        let read = |text: &String| Toleration::read(text).map_err(|cause| invalid("tolerations", cause));
        Ok(Scope {
            fleet: String::new(),
            namespace: namespace.into(),
            tolerations: self.tolerations.iter().map(read).collect::<Result<_>>()?,
            host_ports: self.host_ports,
            trust: self.trust.clone(),
            volumes: self.volumes.clone(),
            sticky_directory: self.sticky_directory.clone(),
            helper_image: self.helper_image.clone(),
            fetch_image: self.fetch_image.clone(),
        })
    }
}
