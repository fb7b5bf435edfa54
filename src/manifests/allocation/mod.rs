//! Allocations to pods and Services, and pods and nodes back to reports.

mod claim;
mod container;
pub(crate) mod device;
pub(crate) mod directories;
pub(crate) mod disconnect;
mod disk;
pub(crate) mod files;
mod helper;
pub(crate) mod image;
mod logs;
pub(crate) mod migration;
mod mounts;
mod network;
pub(crate) mod node;
pub(crate) mod operating;
mod payload;
mod pod;
mod ports;
mod probe;
pub(crate) mod question;
pub(crate) mod reading;
pub(crate) mod restart;
mod security;
pub(crate) mod service;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use super::names::Rule;
use super::object::Object;
use crate::model::{Allocation, AllocationId, HostVolume, Stray, Timestamp, Trust};

const RUNNER: &str = "the Kubernetes runner";
/// The drivers whose tasks become containers.
const DRIVERS: [&str; 2] = ["docker", "podman"];

pub(crate) const FLEET_LABEL: &str = "fleetcore/fleet";
const ALLOCATION_LABEL: &str = "fleetcore/allocation";
/// When the allocation was placed, in nanoseconds since the Unix epoch.
const CREATED_ANNOTATION: &str = "fleetcore/created";

/// The allocation for which one of the fleet's pods was made.
pub(crate) fn allocation_of(pod: &Value) -> Option<Stray> {
    let id = pod.label(ALLOCATION_LABEL)?.parse().ok().map(AllocationId)?;
    let created_at = pod.annotation(CREATED_ANNOTATION).and_then(|nanos| nanos.parse().ok());
    Some(Stray::new(id, created_at.map(Timestamp::from_unix_nanos), pod.name()))
}

/// What all the objects of one runner have in common.
#[derive(Debug, Clone, Default)]
pub(crate) struct Scope {
    /// The fleet's id, as a label can hold it.
    pub(crate) fleet: String,
    pub(crate) namespace: String,
    pub(crate) tolerations: Vec<Toleration>,
    pub(crate) host_ports: bool,
    pub(crate) trust: Trust,
    /// The host volumes that every node offers.
    pub(crate) volumes: BTreeMap<String, HostVolume>,
    /// Where a node keeps sticky disks; empty if nowhere.
    pub(crate) sticky_directory: String,
    /// An image with a static BusyBox.
    pub(crate) helper_image: String,
    /// An image with curl and BusyBox.
    pub(crate) fetch_image: String,
}

impl Scope {
    pub(crate) fn for_fleet(&self, id: &str) -> Self {
        Self { fleet: label_value(id), ..self.clone() }
    }

    /// A store that starts afresh under the same fleet id gives out the same allocation ids, so the
    /// name also depends on when the allocation was placed.
    pub(crate) fn pod_name(&self, allocation: &Allocation) -> String {
        let stem = readable(&format!("{}-{}", allocation.job.id, allocation.group), 32);
        let life = format!("{} {} {}", self.fleet, allocation.id, allocation.created_at.unix_nanos());
        format!("{stem}-{}-{}", allocation.id, fingerprint(&life))
    }

    /// Whether this is the pod of one of the fleet's allocations.
    pub(crate) fn owns_pod(&self, pod: &Value) -> bool {
        pod.meta("namespace") == self.namespace
            && pod.label(FLEET_LABEL) == Some(&self.fleet)
            && pod.label(ALLOCATION_LABEL).is_some()
    }

    fn labels(&self) -> Value {
        json!({FLEET_LABEL: self.fleet, "app.kubernetes.io/managed-by": "fleetcore"})
    }
}

/// Lets pods onto nodes with a taint, whatever its effect.
#[derive(Debug, Clone)]
pub(crate) struct Toleration {
    key: String,
    /// `None` for any.
    value: Option<String>,
}

impl Toleration {
    /// Reads `KEY` or `KEY=VALUE`.
    pub(crate) fn read(text: &str) -> Result<Self, String> {
        let (key, value) = text.split_once('=').map_or((text, None), |(key, value)| (key, Some(value)));
        Rule::Key.check(key).and(Rule::LabelValue.check(value.unwrap_or_default()))?;
        Ok(Self { key: key.into(), value: value.map(Into::into) })
    }

    fn covers(&self, taint: &Value) -> bool {
        taint["key"] == *self.key && self.value.as_ref().is_none_or(|value| taint["value"].text() == value)
    }

    fn native(&self) -> Value {
        let operator = if self.value.is_some() { "Equal" } else { "Exists" };
        json!({"key": self.key, "operator": operator, "value": self.value})
    }
}

fn fingerprint(text: &str) -> String {
    hex::encode(&digest(&SHA256, text.as_bytes()).as_ref()[..4])
}

/// As much of `text` as a name of at most `longest` characters can show. It starts with a letter.
fn readable(text: &str, longest: usize) -> String {
    let lower = text.to_ascii_lowercase();
    let words: Vec<&str> =
        lower.split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| !it.is_empty()).collect();
    let mut name = words.join("-");
    if !name.starts_with(|c: char| c.is_ascii_lowercase()) {
        name.insert(0, 'x');
    }
    name.truncate(longest);
    name.trim_end_matches('-').into()
}

/// `text` if `rule` takes it, and otherwise a likeness that no other text shares.
fn valid_name(text: &str, rule: Rule, longest: usize) -> String {
    match rule.check(text) {
        Ok(()) => text.into(),
        Err(_) => format!("{}-{}", readable(text, longest - 9), fingerprint(text)),
    }
}

fn label_value(text: &str) -> String {
    valid_name(text, Rule::LabelValue, 63)
}

fn container_name(task: &str) -> String {
    valid_name(task, Rule::Label, 63)
}
