//! The constraints language: what a machine must have, as text such as `mem=4G zones=a,b`.

mod parse;
mod rules;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub use self::rules::ConstraintRules;
use super::{Error, Result, word_enum};

word_enum! {
    /// What a constraint is about. The variants are in printing order.
    ConstraintKey {
        /// The processor architecture.
        Arch = "arch",
        /// The kind of container that the machine is.
        Container = "container",
        /// The fewest cores.
        Cores = "cores",
        /// The least processing power, where 100 is one reference core.
        CpuPower = "cpu-power",
        /// The provider's role for the instance.
        InstanceRole = "instance-role",
        /// The instance type, by name.
        InstanceType = "instance-type",
        /// The least memory.
        Mem = "mem",
        /// The smallest root disk.
        RootDisk = "root-disk",
        /// Where the root disk comes from.
        RootDiskSource = "root-disk-source",
        /// Tags that the instance type must have.
        Tags = "tags",
        /// Network spaces that the machine must be in or, after `^`, must not be bound to.
        Spaces = "spaces",
        /// The kind of virtualisation.
        VirtType = "virt-type",
        /// The zones that the machine may be in.
        Zones = "zones",
        /// Whether the instance gets a public address.
        AllocatePublicIp = "allocate-public-ip",
        /// The image, by id.
        ImageId = "image-id",
    }
}

use ConstraintKey as Key;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Value {
    /// Set to nothing: it asks for nothing, and keeps a fallback out.
    Blank,
    Text(String),
    Count(u64),
    Mebibytes(u64),
    List(Vec<String>),
    Flag(bool),
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Blank => Ok(()),
            Self::Text(text) => f.write_str(text),
            Self::Count(count) => write!(f, "{count}"),
            Self::Mebibytes(size) => write!(f, "{size}M"),
            Self::List(items) => f.write_str(&items.join(",")),
            Self::Flag(flag) => write!(f, "{flag}"),
        }
    }
}

/// What a machine must have. It parses from text, prints in canonical form, and is that text in JSON.
///
/// A key that is set to nothing (`mem=`) reads like one that is not set, but takes no fallback.
///
/// ```
/// let constraints: fleetcore::MachineConstraints = "mem=4G arch=amd64".parse()?;
/// assert_eq!(constraints.memory_mib(), Some(4096));
/// assert_eq!(constraints.to_string(), "arch=amd64 mem=4096M");
/// # Ok::<(), fleetcore::Error>(())
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "String"))]
pub struct MachineConstraints(BTreeMap<Key, Value>);

impl MachineConstraints {
    /// Both sets together. It fails if they share a key.
    pub fn merge(&self, other: &Self) -> Result<Self> {
        let mut merged = self.clone();
        for (&key, value) in &other.0 {
            merged.insert_new(key, value.clone())?;
        }
        Ok(merged)
    }

    /// These constraints with `key` set to `value`, which is written as after `=`, without escapes.
    pub fn with(mut self, key: ConstraintKey, value: &str) -> Result<Self> {
        match parse::value(key, value)? {
            Some(value) => self.0.insert(key, value),
            None => self.0.remove(&key),
        };
        Ok(self)
    }

    /// Whether no key is set.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether `key` is set, even to nothing.
    pub fn is_set(&self, key: ConstraintKey) -> bool {
        self.0.contains_key(&key)
    }

    /// `arch`.
    pub fn arch(&self) -> Option<&str> {
        self.text(Key::Arch)
    }

    /// `container`.
    pub fn container(&self) -> Option<&str> {
        self.text(Key::Container)
    }

    /// `cores`.
    pub fn cores(&self) -> Option<u64> {
        self.number(Key::Cores)
    }

    /// `cpu-power`.
    pub fn cpu_power(&self) -> Option<u64> {
        self.number(Key::CpuPower)
    }

    /// `instance-role`.
    pub fn instance_role(&self) -> Option<&str> {
        self.text(Key::InstanceRole)
    }

    /// `instance-type`.
    pub fn instance_type(&self) -> Option<&str> {
        self.text(Key::InstanceType)
    }

    /// `mem`.
    pub fn memory_mib(&self) -> Option<u64> {
        self.number(Key::Mem)
    }

    /// `root-disk`.
    pub fn root_disk_mib(&self) -> Option<u64> {
        self.number(Key::RootDisk)
    }

    /// `root-disk-source`.
    pub fn root_disk_source(&self) -> Option<&str> {
        self.text(Key::RootDiskSource)
    }

    /// `tags`.
    pub fn tags(&self) -> &[String] {
        self.list(Key::Tags)
    }

    /// The `spaces` that the machine must be in.
    pub fn spaces(&self) -> impl Iterator<Item = &str> {
        self.list(Key::Spaces).iter().map(String::as_str).filter(|space| !space.starts_with('^'))
    }

    /// The `spaces` that were written with `^`, without it.
    pub fn negated_spaces(&self) -> impl Iterator<Item = &str> {
        self.list(Key::Spaces).iter().filter_map(|space| space.strip_prefix('^'))
    }

    /// `virt-type`.
    pub fn virt_type(&self) -> Option<&str> {
        self.text(Key::VirtType)
    }

    /// `zones`; empty for any.
    pub fn zones(&self) -> &[String] {
        self.list(Key::Zones)
    }

    /// `allocate-public-ip`.
    pub fn allocate_public_ip(&self) -> Option<bool> {
        match self.0.get(&Key::AllocatePublicIp)? {
            Value::Flag(flag) => Some(*flag),
            _ => None,
        }
    }

    /// `image-id`.
    pub fn image_id(&self) -> Option<&str> {
        self.text(Key::ImageId)
    }

    fn text(&self, key: Key) -> Option<&str> {
        match self.0.get(&key)? {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }

    fn number(&self, key: Key) -> Option<u64> {
        match self.0.get(&key)? {
            Value::Count(number) | Value::Mebibytes(number) => Some(*number),
            _ => None,
        }
    }

    fn list(&self, key: Key) -> &[String] {
        match self.0.get(&key) {
            Some(Value::List(items)) => items,
            _ => &[],
        }
    }

    fn insert_new(&mut self, key: Key, value: Value) -> Result<()> {
        match self.0.insert(key, value) {
            None => Ok(()),
            Some(_) => Err(parse::bad(key, "already set")),
        }
    }
}

impl FromStr for MachineConstraints {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut constraints = Self::default();
        for word in parse::words(text)? {
            let (key, value) = parse::pair(&word)?;
            if let Some(value) = parse::value(key, value)? {
                constraints.insert_new(key, value)?;
            }
        }
        Ok(constraints)
    }
}

impl fmt::Display for MachineConstraints {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (number, (key, value)) in self.0.iter().enumerate() {
            let gap = if number == 0 { "" } else { " " };
            write!(f, "{gap}{key}={}", value.to_string().replace(' ', "\\ "))?;
        }
        Ok(())
    }
}

impl Serialize for MachineConstraints {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for MachineConstraints {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        String::deserialize(from)?.parse().map_err(serde::de::Error::custom)
    }
}
