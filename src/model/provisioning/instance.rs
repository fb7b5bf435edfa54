//! What a broker says about instances and zones.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::{Profile, is_default};

/// A computer at the provider. Only `id` is required.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Instance {
    /// The provider's id for it.
    pub id: String,
    /// Its zone. When empty, the zone of its launch stands in.
    #[serde(skip_serializing_if = "is_default")]
    pub zone: String,
    /// The name of its type. When empty, the type of its launch stands in.
    #[serde(skip_serializing_if = "is_default")]
    pub instance_type: String,
    /// Its tags. A listing must give at least the three that [`Launch`](super::Launch) names.
    #[serde(skip_serializing_if = "is_default")]
    pub tags: BTreeMap<String, String>,
    /// Whether it exists but does not run.
    #[serde(skip_serializing_if = "is_default")]
    pub powered_off: bool,
    /// Whether the provider says that it was destroyed. A listing may leave such an instance out, but
    /// only this word is believed of most machines at once.
    #[serde(skip_serializing_if = "is_default")]
    pub terminated: bool,
    /// A name for people.
    #[serde(skip_serializing_if = "is_default")]
    pub display_name: String,
    /// What it is made of.
    #[serde(skip_serializing_if = "is_default")]
    pub hardware: Hardware,
    /// Its network interfaces.
    #[serde(skip_serializing_if = "is_default")]
    pub interfaces: Vec<Interface>,
    /// The provider's ids for its volumes.
    #[serde(skip_serializing_if = "is_default")]
    pub volumes: Vec<String>,
    /// What it offers to allocations. With a profile its machine is ready at once; without, the
    /// machine waits for the host's report. Give it in listings too, for launches that are adopted.
    #[serde(skip_serializing_if = "is_default")]
    pub profile: Option<Profile>,
}

impl Instance {
    /// The instance with this id.
    pub fn new(id: impl Into<String>) -> Self {
        Self { id: id.into(), ..Self::default() }
    }

    /// Sets the zone.
    pub fn zone(mut self, zone: impl Into<String>) -> Self {
        self.zone = zone.into();
        self
    }

    /// Sets the tags.
    pub fn tags(mut self, tags: BTreeMap<String, String>) -> Self {
        self.tags = tags;
        self
    }

    /// Sets the profile.
    pub fn profile(mut self, profile: Profile) -> Self {
        self.profile = Some(profile);
        self
    }

    /// The value of a tag.
    pub fn tag(&self, name: &str) -> Option<&str> {
        self.tags.get(name).map(String::as_str)
    }
}

/// What an instance is made of, as far as the provider says.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Hardware {
    /// Its architecture.
    pub arch: String,
    /// Its cores.
    pub cores: Option<u64>,
    /// Its processing power, where 100 is one reference core.
    pub cpu_power: Option<u64>,
    /// Its memory.
    pub memory_mib: Option<u64>,
    /// The size of its root disk.
    pub root_disk_mib: Option<u64>,
    /// Where its root disk comes from.
    pub root_disk_source: String,
    /// The tags of its type.
    pub tags: Vec<String>,
}

/// A network interface of an instance.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Interface {
    /// Its name or id.
    pub name: String,
    /// The provider's id for its subnet.
    pub subnet: String,
    /// Its addresses.
    pub addresses: Vec<String>,
}

/// An availability zone.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Zone {
    /// Its name.
    pub name: String,
    /// Whether instances can be started in it.
    pub available: bool,
}

impl Zone {
    /// An available zone.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), available: true }
    }
}
