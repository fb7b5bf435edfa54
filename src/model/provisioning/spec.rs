//! What a host asks for when it adds a machine.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Credentials, Instance, Launch};
use crate::model::{Error, MachineConstraints, MachineId, Result, is_default};

/// A machine for the provisioner to look after. Only `id` is required.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct MachineSpec {
    /// The host's name for it.
    pub id: MachineId,
    /// What it must have.
    #[serde(skip_serializing_if = "is_default")]
    pub constraints: MachineConstraints,
    /// The types that it may have, best first; a shortage moves it to the next. When empty, it gets
    /// the cheapest type that suits its constraints.
    #[serde(skip_serializing_if = "is_default")]
    pub instance_types: Vec<String>,
    /// `zone=NAME`, or a directive for the broker such as `subnet=subnet-1`.
    #[serde(skip_serializing_if = "is_default")]
    pub placement: String,
    /// Its operating system and channel, such as `ubuntu@24.04`.
    #[serde(skip_serializing_if = "is_default")]
    pub base: String,
    /// Tags for its instance.
    #[serde(skip_serializing_if = "is_default")]
    pub tags: BTreeMap<String, String>,
    /// The [labels](crate::Machine::labels) that its record starts with.
    #[serde(skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
    /// Its distribution groups. It is spread over zones among the machines that share any of them.
    #[serde(skip_serializing_if = "is_default")]
    pub groups: Vec<String>,
    /// Whether it is a controller. Controllers are spread among themselves.
    #[serde(skip_serializing_if = "is_default")]
    pub controller: bool,
    /// The subnets of each network space, by the space's name.
    #[serde(skip_serializing_if = "is_default")]
    pub spaces: BTreeMap<String, Vec<Subnet>>,
    /// The spaces that its applications' endpoints are bound to.
    #[serde(skip_serializing_if = "is_default")]
    pub bindings: Vec<Binding>,
    /// Whether its instance is spared when it is removed.
    #[serde(skip_serializing_if = "is_default")]
    pub keep_instance: bool,
    /// An instance that already runs, to take over in place of starting one.
    #[serde(skip_serializing_if = "is_default")]
    pub instance: Option<Instance>,
    /// The token of all its launches, for a host that keeps its own records. They then stay in one
    /// zone, with one type.
    #[serde(skip_serializing_if = "is_default")]
    pub token: String,
    /// The zone of all its launches.
    #[serde(skip_serializing_if = "is_default")]
    pub zone: String,
    /// Whether a launch with `token` in `zone` may already be under way. It is awaited and looked
    /// for, and repeated only when the launch deadline has passed.
    #[serde(skip_serializing_if = "is_default")]
    pub in_flight: bool,
    /// Credentials of the host's own, in place of random ones. Records never show them.
    #[serde(skip_serializing)]
    pub credentials: Option<Credentials>,
}

/// What to change of a machine that has no instance yet. What is absent stays.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Correction {
    /// Its constraints, in place of all that it had.
    pub constraints: Option<MachineConstraints>,
    /// Its distribution groups.
    pub groups: Option<Vec<String>>,
}

/// A subnet of a network space. One without an id or zones is passed over.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Subnet {
    /// The provider's id for it.
    pub id: String,
    /// The zones that it reaches.
    pub zones: Vec<String>,
}

impl Subnet {
    /// The subnet `id`, which reaches `zones`.
    pub fn new<S: Into<String>>(id: impl Into<String>, zones: impl IntoIterator<Item = S>) -> Self {
        Self { id: id.into(), zones: zones.into_iter().map(Into::into).collect() }
    }
}

/// An application's endpoint and the space that it must be reachable in.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Binding {
    /// The application's name.
    pub application: String,
    /// The endpoint's name.
    pub endpoint: String,
    /// The space's name.
    pub space: String,
}

impl Binding {
    /// Binds `endpoint` of `application` to `space`.
    pub fn new(
        application: impl Into<String>,
        endpoint: impl Into<String>,
        space: impl Into<String>,
    ) -> Self {
        Self { application: application.into(), endpoint: endpoint.into(), space: space.into() }
    }
}

impl MachineSpec {
    /// The most that a provider is known to accept in a token.
    const MAX_TOKEN_BYTES: usize = 64;

    /// A machine that asks for nothing in particular.
    pub fn new(id: impl Into<MachineId>) -> Self {
        Self { id: id.into(), ..Self::default() }
    }

    /// Sets the constraints.
    pub fn constraints(mut self, constraints: MachineConstraints) -> Self {
        self.constraints = constraints;
        self
    }

    /// Adds a distribution group.
    pub fn group(mut self, group: impl Into<String>) -> Self {
        self.groups.push(group.into());
        self
    }

    /// Takes over an instance that already runs.
    pub fn instance(mut self, instance: Instance) -> Self {
        self.instance = Some(instance);
        self
    }

    /// Refuses what no broker could start.
    pub(crate) fn validate(&self) -> Result<()> {
        let ours = [Launch::FLEET_TAG, Launch::MACHINE_TAG, Launch::TOKEN_TAG];
        let mut texts = [&self.placement, &self.base, &self.zone].into_iter().chain(&self.groups);
        let why = if self.token.len() > Self::MAX_TOKEN_BYTES
            || !self.token.bytes().all(|byte| byte.is_ascii_graphic())
        {
            format!("a token is at most {} printable ASCII characters", Self::MAX_TOKEN_BYTES)
        } else if let Some(tag) = ours.iter().find(|tag| self.tags.contains_key(**tag)) {
            format!("the tag {tag:?} is set by the engine")
        } else if let Some(text) = texts.find(|text| text.contains(char::is_control)) {
            format!("{text:?} contains a control character")
        } else if self.tags.iter().any(|(name, value)| name.contains('\0') || value.contains('\0')) {
            "a tag contains a NUL character".into()
        } else if self.groups.iter().any(String::is_empty) {
            "a group's name is empty".into()
        } else if self.in_flight && self.token.is_empty() {
            "a launch in flight needs its token".into()
        } else if self.in_flight && self.instance.is_some() {
            "it cannot both have an instance and be in flight".into()
        } else {
            return Ok(());
        };
        Err(Error::Invalid(format!("machine {}: {why}", self.id)))
    }
}
