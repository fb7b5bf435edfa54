//! Machines: what they offer to allocations, and where they are in their life.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::text::quoted;
use super::{Device, Error, Index, MachineId, Provisioning, Result, Timestamp, is_default, word_enum};

/// An amount of each resource that placement accounts for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Capacity {
    /// CPU, in MHz over all cores.
    pub cpu_mhz: u64,
    /// Memory, in MiB.
    pub memory_mib: u64,
    /// Disk, in MiB.
    pub disk_mib: u64,
}

impl Capacity {
    /// This much CPU, memory and disk.
    pub const fn new(cpu_mhz: u64, memory_mib: u64, disk_mib: u64) -> Self {
        Self { cpu_mhz, memory_mib, disk_mib }
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        self.zip(other, u64::saturating_add)
    }

    pub(crate) fn minus(self, other: Self) -> Self {
        self.zip(other, u64::saturating_sub)
    }

    pub(crate) fn holds(self, other: Self) -> bool {
        self.cpu_mhz >= other.cpu_mhz
            && self.memory_mib >= other.memory_mib
            && self.disk_mib >= other.disk_mib
    }

    fn zip(self, other: Self, f: impl Fn(u64, u64) -> u64) -> Self {
        Self::new(
            f(self.cpu_mhz, other.cpu_mhz),
            f(self.memory_mib, other.memory_mib),
            f(self.disk_mib, other.disk_mib),
        )
    }
}

/// What a ready machine offers: everything that constraints, scores and ports can depend on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Profile {
    /// `${node.unique.name}`. When empty, the machine's id stands in.
    pub name: String,
    /// Where its allocations' ports are reached.
    pub address: String,
    /// `${node.datacenter}`; `dc1` by default.
    pub datacenter: String,
    /// `${node.class}`.
    pub class: String,
    /// `${node.pool}`, matched against a job's `node_pool`; `default` by default.
    pub pool: String,
    /// `${attr.KEY}`. With `allocation.immutable` set to `true`, a change to services, checks or kill
    /// settings replaces the allocations here, where it would otherwise update them in place. With
    /// `allocation.confirmed`, an allocation here is healthy only when its runner reports it so.
    pub attributes: BTreeMap<String, String>,
    /// `${meta.KEY}`.
    pub meta: BTreeMap<String, String>,
    /// The task drivers that it can run.
    pub drivers: BTreeSet<String>,
    /// All that it has.
    pub capacity: Capacity,
    /// The part of the capacity that allocations may not use.
    pub reserved: Capacity,
    /// How many cores share its CPU; needed only by tasks that ask for `cores`.
    pub cores: u32,
    /// Ports that allocations may not use.
    pub reserved_ports: BTreeSet<u16>,
    /// The lowest dynamic port; 20000 by default.
    pub min_dynamic_port: u16,
    /// The highest dynamic port; 32000 by default.
    pub max_dynamic_port: u16,
    /// Its devices, such as GPUs.
    #[serde(skip_serializing_if = "is_default")]
    pub devices: Vec<Device>,
    /// Its host volumes, by the name that a group gives as a volume's `source`.
    #[serde(skip_serializing_if = "is_default")]
    pub volumes: BTreeMap<String, HostVolume>,
    /// Its further addresses, by the name that a port gives as its `host_network`. Each address has
    /// static ports of its own.
    #[serde(skip_serializing_if = "is_default")]
    pub host_networks: BTreeMap<String, String>,
}

/// A directory of a machine that allocations may mount.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct HostVolume {
    /// Where it is on the machine. Only the runner reads this.
    pub path: String,
    /// Whether it is offered only to groups that do not write to it.
    pub read_only: bool,
}

impl HostVolume {
    /// The directory at `path`, for reading and writing.
    pub fn new(path: impl Into<String>) -> Self {
        Self { path: path.into(), read_only: false }
    }
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            name: String::new(),
            address: String::new(),
            datacenter: "dc1".into(),
            class: String::new(),
            pool: "default".into(),
            attributes: BTreeMap::new(),
            meta: BTreeMap::new(),
            drivers: BTreeSet::new(),
            capacity: Capacity::default(),
            reserved: Capacity::default(),
            cores: 0,
            reserved_ports: BTreeSet::new(),
            min_dynamic_port: 20000,
            max_dynamic_port: 32000,
            devices: Vec::new(),
            volumes: BTreeMap::new(),
            host_networks: BTreeMap::new(),
        }
    }
}

/// A machine that is ready, with what it offers.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Registration {
    /// Its id.
    pub machine: MachineId,
    /// What it offers.
    pub profile: Profile,
}

impl Registration {
    /// Says that `machine` offers `profile`.
    pub fn new(machine: impl Into<MachineId>, profile: Profile) -> Self {
        Self { machine: machine.into(), profile }
    }
}

impl Profile {
    pub(crate) const IMMUTABLE: &str = "allocation.immutable";
    pub(crate) const CONFIRMED: &str = "allocation.confirmed";
    /// The attribute by which an engine knows the machines that have an executor.
    pub(crate) const EXECUTOR: &str = "executor.format";

    /// A machine with this capacity that runs these drivers.
    pub fn new<S: Into<String>>(capacity: Capacity, drivers: impl IntoIterator<Item = S>) -> Self {
        Self { capacity, drivers: drivers.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// Refuses what the machine `id` cannot offer.
    pub(crate) fn check(&self, id: &MachineId) -> Result<()> {
        let (low, high) = (self.min_dynamic_port, self.max_dynamic_port);
        let is_unusable = |(name, address): &(&String, &String)| is_usual_network(name) || address.is_empty();
        let why = if low == 0 || low > high {
            format!("{low} to {high} is no range of ports")
        } else if let Some((name, _)) = self.host_networks.iter().find(is_unusable) {
            format!("the host network {} needs an address, and a name other than \"default\"", quoted(name))
        } else if let Some(why) = Device::objection(&self.devices) {
            why
        } else {
            return Ok(());
        };
        Err(Error::Invalid(format!("machine {:?}: {why}", id.as_str())))
    }

    /// The address of a port's `host_network`, which may be a reference such as `${meta.network}`.
    pub(crate) fn address_on<'a>(&'a self, id: &'a MachineId, network: &str) -> Option<&'a str> {
        let reference = network.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
        let name = reference.map_or(Some(network), |reference| self.lookup(id, reference))?;
        Some(if is_usual_network(name) { &self.address } else { self.host_networks.get(name)? })
    }

    /// Whether an allocation's services, checks and kill settings are fixed once it has started.
    pub(crate) fn is_immutable(&self) -> bool {
        self.attributes.get(Self::IMMUTABLE).is_some_and(|value| value == "true")
    }

    /// Whether news of its allocations may come late, so that only their runner can say that one has
    /// been well for its `min_healthy_time`.
    pub(crate) fn needs_confirmation(&self) -> bool {
        self.attributes.get(Self::CONFIRMED).is_some_and(|value| value == "true")
    }

    /// What allocations may use in all.
    pub(crate) fn usable(&self) -> Capacity {
        self.capacity.minus(self.reserved)
    }

    /// The value of a reference such as `attr.kernel.name`, written without `${` and `}`.
    pub(crate) fn lookup<'a>(&'a self, id: &'a MachineId, reference: &str) -> Option<&'a str> {
        match reference {
            "node.unique.id" => Some(id.as_str()),
            "node.unique.name" if self.name.is_empty() => Some(id.as_str()),
            "node.unique.name" => Some(&self.name),
            "node.datacenter" => Some(&self.datacenter),
            "node.class" => Some(&self.class),
            "node.pool" => Some(&self.pool),
            _ => match reference.split_once('.')? {
                ("attr", key) => self.attributes.get(key).map(String::as_str),
                ("meta", key) => self.meta.get(key).map(String::as_str),
                _ => None,
            },
        }
    }
}

/// Whether a `host_network` stands for the machine's own address.
pub(crate) fn is_usual_network(name: &str) -> bool {
    matches!(name, "" | "default")
}

word_enum! {
    /// How far a record is on its way out. It only moves forwards.
    Life {
        /// In use.
        Alive = "alive",
        /// Its removal was asked for.
        Dying = "dying",
        /// Only cleaning up is left.
        Dead = "dead",
    }
}

word_enum! {
    /// Whether a machine can run allocations.
    Readiness {
        /// Not yet reported ready.
        Pending = "pending",
        /// Reported ready, with its profile.
        Ready = "ready",
        /// Reported down, silent past its time to live, or its instance is gone.
        Down = "down",
        /// Silent together with most others, so that the fault may be the observer's. It takes no new
        /// allocations, and keeps those that it has.
        Suspected = "suspected",
        /// Down, with allocations that their `lost_after` still waits for.
        Disconnected = "disconnected",
    }
}

/// A machine, as of one index.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Machine {
    /// Its id.
    pub id: MachineId,
    /// Whether it is being removed.
    pub life: Life,
    /// Whether it can run allocations.
    pub readiness: Readiness,
    /// Whether new allocations may be placed on it.
    pub eligible: bool,
    /// Whether its allocations are being moved away.
    pub draining: bool,
    /// When a drain stops waiting for replacements to be healthy.
    pub drain_deadline: Option<Timestamp>,
    /// What it offers.
    pub profile: Arc<Profile>,
    /// What its live allocations take.
    pub used: Capacity,
    /// How many live allocations it has.
    pub allocations: u32,
    /// Its instance and how that is coming along, unless the host registered the machine itself.
    pub provisioning: Option<Box<Provisioning>>,
    /// The write that created it.
    pub create_index: Index,
    /// The write that last changed it.
    pub modify_index: Index,
    /// The host's own labels. The engine only keeps them.
    pub labels: BTreeMap<String, String>,
}
