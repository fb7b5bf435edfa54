//! Pools: sets of machines that grow with blocked work and shrink when they are idle.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    Capacity, ConstraintKey, Device, Error, Index, Life, MachineConstraints, MachineId, MachineSpec, Profile,
    Result, Subnet, is_default, time,
};

/// What a host asks of a pool. Every key is optional in JSON, where durations end in `_ms`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct PoolSpec {
    /// The `node_pool` of the jobs that it serves; `default` by default.
    pub name: String,
    /// How many machines it keeps when there is no work.
    pub minimum: u32,
    /// How many it may have, counting those that are starting or leaving; 10 by default.
    pub maximum: u32,
    /// What each machine must have.
    pub constraints: MachineConstraints,
    /// The zones that it may use; empty for all.
    pub zones: Vec<String>,
    /// Its machines' operating system and channel, such as `ubuntu@24.04`.
    pub base: String,
    /// Tags for its instances.
    pub tags: BTreeMap<String, String>,
    /// The subnets of each network space that the constraints name.
    pub spaces: BTreeMap<String, Vec<Subnet>>,
    /// What its machines offer, beyond what the broker says.
    pub profile: PoolProfile,
    /// How long a machine may be starting or down before it is replaced, and how long a drain waits
    /// for replacements; 10 minutes by default.
    #[serde(rename = "ready_timeout_ms", with = "time::millis")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub ready_timeout: Duration,
    /// How long a machine stays empty before it is removed; 5 minutes by default.
    #[serde(rename = "idle_time_ms", with = "time::millis")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub idle_time: Duration,
    /// Whether it moves services to remove machines, or to replace them by cheaper ones; false by default.
    /// It needs the built-in scheduler.
    #[serde(skip_serializing_if = "is_default")]
    pub consolidate: bool,
}

impl Default for PoolSpec {
    fn default() -> Self {
        Self::new("default", 0, 10)
    }
}

impl PoolSpec {
    const LONGEST_NAME: usize = 128;
    const MOST_MACHINES: u32 = 100_000;

    /// A pool of `minimum` to `maximum` machines of any kind.
    pub fn new(name: impl Into<String>, minimum: u32, maximum: u32) -> Self {
        Self {
            name: name.into(),
            minimum,
            maximum,
            constraints: MachineConstraints::default(),
            zones: Vec::new(),
            base: String::new(),
            tags: BTreeMap::new(),
            spaces: BTreeMap::new(),
            profile: PoolProfile::default(),
            ready_timeout: Duration::from_secs(600),
            idle_time: Duration::from_secs(300),
            consolidate: false,
        }
    }

    /// Sets the constraints.
    pub fn constraints(mut self, constraints: MachineConstraints) -> Self {
        self.constraints = constraints;
        self
    }

    /// Sets the idle time.
    pub fn idle_time(mut self, idle_time: Duration) -> Self {
        self.idle_time = idle_time;
        self
    }

    /// Switches consolidation on.
    pub fn consolidating(mut self) -> Self {
        self.consolidate = true;
        self
    }

    /// What all its machines ask for.
    pub(crate) fn machine(&self, id: MachineId) -> MachineSpec {
        MachineSpec {
            base: self.base.clone(),
            tags: self.tags.clone(),
            spaces: self.spaces.clone(),
            ..MachineSpec::new(id).constraints(self.constraints.clone()).group(format!("pool:{}", self.name))
        }
    }

    /// Whether a machine of one tells what a machine of the other will be like.
    pub(crate) fn makes_the_same_as(&self, other: &Self) -> bool {
        (&self.constraints, &self.base, &self.profile) == (&other.constraints, &other.base, &other.profile)
    }

    pub(crate) fn validate(&self) -> Result<()> {
        let Self { name, minimum, maximum, .. } = self;
        if name.len() > Self::LONGEST_NAME {
            return Err(Error::Limit(format!("a pool's name may have at most {} bytes", Self::LONGEST_NAME)));
        }
        if *maximum > Self::MOST_MACHINES {
            return Err(Error::Limit(format!("a pool may have at most {} machines", Self::MOST_MACHINES)));
        }
        let is_zone = |zone: &String| {
            let parsed = MachineConstraints::default().with(ConstraintKey::Zones, zone);
            parsed.is_ok_and(|it| it.zones() == std::slice::from_ref(zone))
        };
        let allowed = self.constraints.zones();
        let PoolProfile { datacenter, class, attributes, meta, .. } = &self.profile;
        let labels = attributes.iter().chain(meta).flat_map(|(key, value)| [key, value]);
        let why = if name.is_empty() || name.contains(char::is_control) {
            "its name is empty or has a control character".into()
        } else if minimum > maximum {
            format!("its minimum of {minimum} is above its maximum of {maximum}")
        } else if self.ready_timeout.is_zero() {
            "ready_timeout_ms must be above zero".into()
        } else if let Some(zone) = self.zones.iter().find(|zone| !is_zone(zone)) {
            format!("{zone:?} cannot name a zone")
        } else if let Some(zone) = self.zones.iter().find(|it| !allowed.is_empty() && !allowed.contains(it)) {
            format!("its constraints do not allow zone {zone:?}")
        } else if let Some(text) = labels.chain([datacenter, class]).find(|text| text.contains('\0')) {
            format!("{text:?} contains a NUL character")
        } else if let Some(why) = Device::objection(&Device::renumbered(&self.profile.devices)) {
            why
        } else {
            return self.machine(format!("of pool {name:?}").into()).validate();
        };
        Err(Error::Invalid(format!("pool {name:?}: {why}")))
    }
}

/// What a pool's machines offer. `drivers`, `capacity` and `devices` say what to expect of a machine, whose own
/// report then counts. The rest is added to each machine's profile.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct PoolProfile {
    /// The drivers to expect. When empty, those that the broker names, or else any.
    #[serde(skip_serializing_if = "is_default")]
    pub drivers: BTreeSet<String>,
    /// The size to expect where the instance type does not give it; zero for unknown.
    #[serde(skip_serializing_if = "is_default")]
    pub capacity: Capacity,
    /// The least that each machine keeps from allocations.
    #[serde(skip_serializing_if = "is_default")]
    pub reserved: Capacity,
    /// Each machine's datacenter, unless empty.
    #[serde(skip_serializing_if = "is_default")]
    pub datacenter: String,
    /// Each machine's class, unless empty.
    #[serde(skip_serializing_if = "is_default")]
    pub class: String,
    /// `${attr.KEY}`, for machines that do not report that key.
    #[serde(skip_serializing_if = "is_default")]
    pub attributes: BTreeMap<String, String>,
    /// `${meta.KEY}`, for machines that do not report that key.
    #[serde(skip_serializing_if = "is_default")]
    pub meta: BTreeMap<String, String>,
    /// The devices to expect where the instance type lists none, with any ids.
    #[serde(skip_serializing_if = "is_default")]
    pub devices: Vec<Device>,
}

impl PoolProfile {
    /// `profile` as a machine of the pool named `pool` has it.
    pub(crate) fn applied_to(&self, mut profile: Profile, pool: &str) -> Profile {
        profile.pool = pool.into();
        profile.reserved = profile.reserved.plus(self.reserved.minus(profile.reserved));
        for (own, given) in [(&mut profile.datacenter, &self.datacenter), (&mut profile.class, &self.class)] {
            if !given.is_empty() {
                own.clone_from(given);
            }
        }
        for (own, given) in [(&mut profile.attributes, &self.attributes), (&mut profile.meta, &self.meta)] {
            for (key, value) in given {
                own.entry(key.clone()).or_insert_with(|| value.clone());
            }
        }
        profile
    }
}

/// How a pool is doing.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct PoolStatus {
    /// How many machines it has: the sum of the next four.
    pub machines: u32,
    /// Those that take no allocations yet.
    pub starting: u32,
    /// Those that are ready.
    pub ready: u32,
    /// Those that are down, and may come back.
    pub down: u32,
    /// Those that are being vacated, drained or removed.
    pub leaving: u32,
    /// How many allocations are blocked on it.
    pub unplaced: u32,
    /// In words, why blocked work gets no machines or why machines fail to start. Empty if all is well.
    pub problems: Vec<String>,
}

/// A pool, as of one index.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Pool {
    /// What the host asked for, its name included.
    pub spec: Arc<PoolSpec>,
    /// `dying` from its removal until its last machine is gone.
    pub life: Life,
    /// How it is doing.
    pub status: PoolStatus,
    /// The write that created it.
    pub create_index: Index,
    /// The write that last changed it.
    pub modify_index: Index,
}
