//! Ports, services and checks.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Extra, Group, Task};
use crate::model::time::nanos;
use crate::model::word_enum;

/// The ports that an allocation needs.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "PascalCase")]
#[non_exhaustive]
pub struct Network {
    /// Passed to the runner; empty means `host`.
    pub mode: String,
    /// Passed to the runner.
    pub hostname: String,
    /// Ports with a fixed number.
    #[serde(rename = "ReservedPorts")]
    pub static_ports: Vec<PortRequest>,
    /// Ports whose number placement chooses.
    pub dynamic_ports: Vec<PortRequest>,
    /// The rest.
    #[serde(flatten)]
    pub extra: Extra,
}

/// One port of a [`Network`].
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "PascalCase")]
#[non_exhaustive]
pub struct PortRequest {
    /// Its label.
    pub label: String,
    /// Its fixed number; zero for a dynamic port.
    pub value: u16,
    /// The port inside the task's network; zero or -1 for the same as outside.
    pub to: i32,
    /// The name of one of the machine's [host networks](crate::Profile::host_networks); empty for its address.
    pub host_network: String,
    /// The rest.
    #[serde(flatten)]
    pub extra: Extra,
}

impl PortRequest {
    /// The port `label` with the number `value`, or a dynamic one if that is zero.
    pub fn new(label: impl Into<String>, value: u16) -> Self {
        Self { label: label.into(), value, ..Self::default() }
    }
}

word_enum! {
    /// What a check's result means for a rollout.
    OnUpdate {
        /// It must pass.
        RequireHealthy = "require_healthy",
        /// A warning is good enough.
        IgnoreWarnings = "ignore_warnings",
        /// Any result is good enough.
        Ignore = "ignore",
    }
}

/// Something that an allocation serves. It is in the service catalog while it runs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "PascalCase")]
#[non_exhaustive]
pub struct Service {
    /// Its name.
    pub name: String,
    /// The label, or the number, of its port.
    #[serde(rename = "PortLabel")]
    pub port: String,
    /// Its tags.
    pub tags: Vec<String>,
    /// Its tags while the allocation is a canary.
    pub canary_tags: Vec<String>,
    /// Its metadata.
    pub meta: BTreeMap<String, String>,
    /// Its metadata while the allocation is a canary.
    pub canary_meta: BTreeMap<String, String>,
    /// `consul` or `nomad`, which decides the check types that are allowed.
    pub provider: String,
    /// With `driver` or `alloc`, a port's number is one inside the allocation's network.
    pub address_mode: String,
    /// The setting that its checks in a job file inherit.
    pub on_update: OnUpdate,
    /// Its checks.
    pub checks: Vec<Check>,
    /// The rest.
    #[serde(flatten)]
    pub extra: Extra,
}

impl Default for Service {
    fn default() -> Self {
        Self {
            name: String::new(),
            port: String::new(),
            tags: Vec::new(),
            canary_tags: Vec::new(),
            meta: BTreeMap::new(),
            canary_meta: BTreeMap::new(),
            provider: "consul".into(),
            address_mode: "auto".into(),
            on_update: OnUpdate::default(),
            checks: Vec::new(),
            extra: Extra::new(),
        }
    }
}

/// A test of whether a service works.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "PascalCase")]
#[non_exhaustive]
pub struct Check {
    /// Its name, which may be empty.
    pub name: String,
    /// `http`, `tcp`, `script` or `grpc`.
    #[serde(rename = "Type")]
    pub kind: String,
    /// The path of an HTTP check.
    pub path: String,
    /// The method of an HTTP check; empty means `GET`.
    pub method: String,
    /// The program of a script check.
    pub command: String,
    /// Its arguments.
    pub args: Vec<String>,
    /// The label of the port to check; empty for the service's.
    #[serde(rename = "PortLabel")]
    pub port: String,
    /// The time between runs.
    #[serde(with = "nanos")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub interval: Duration,
    /// The time that one run may take.
    #[serde(with = "nanos")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub timeout: Duration,
    /// What its result means for a rollout.
    pub on_update: OnUpdate,
    /// The rest, such as `Header` and `Body`.
    #[serde(flatten)]
    pub extra: Extra,
}

/// A check of a group, with the name under which it is reported.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct NamedCheck<'a> {
    /// The check's own name, else its service's; a repeated name gets `#2`, `#3` and so on.
    pub name: String,
    /// The check.
    pub check: &'a Check,
    /// Its service.
    pub service: &'a Service,
    /// The task that declares the service, if the group does not.
    pub task: Option<&'a Task>,
}

impl Group {
    /// Every port, in the order in which an allocation lists them: the group's, then each task's.
    pub fn ports(&self) -> impl Iterator<Item = &PortRequest> {
        let networks =
            self.networks.iter().chain(self.tasks.iter().flat_map(|task| &task.resources.networks));
        networks.flat_map(|network| network.static_ports.iter().chain(&network.dynamic_ports))
    }

    /// The group's services and then its tasks', each with the task that declares it.
    pub(crate) fn all_services(&self) -> impl Iterator<Item = (&Service, Option<&Task>)> {
        let of_tasks = self.tasks.iter().flat_map(|task| task.services.iter().map(move |s| (s, Some(task))));
        self.services.iter().map(|service| (service, None)).chain(of_tasks)
    }

    /// Every check of the group and its tasks.
    pub fn checks(&self) -> Vec<NamedCheck<'_>> {
        let (mut taken, mut repeats) = (BTreeSet::new(), BTreeMap::new());
        let mut checks = Vec::new();
        for (service, task) in self.all_services() {
            for check in &service.checks {
                let stem = if check.name.is_empty() { &service.name } else { &check.name };
                let mut name = stem.clone();
                while !taken.insert(name.clone()) {
                    let repeat = repeats.entry(stem).or_insert(1);
                    *repeat += 1;
                    name = format!("{stem}#{repeat}");
                }
                checks.push(NamedCheck { name, check, service, task });
            }
        }
        checks
    }
}
