//! Which nodes the runner uses, and how long it waits for them.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;

use crate::manifests::allocation::{Scope, Toleration};
use crate::manifests::names::Rule;
use crate::model::time::millis;
use crate::model::{Error, Result, Trust};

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
        }
    }
}

impl KubernetesRunnerSettings {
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
        let read = |text: &String| Toleration::read(text).map_err(|cause| invalid("tolerations", cause));
        Ok(Scope {
            fleet: String::new(),
            namespace: namespace.into(),
            tolerations: self.tolerations.iter().map(read).collect::<Result<_>>()?,
            host_ports: self.host_ports,
            trust: self.trust.clone(),
            ..Scope::default()
        })
    }
}
