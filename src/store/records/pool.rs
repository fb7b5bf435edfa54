//! A pool's record, and its part of each of its machines' records.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{JobKey, MachineKey, MachineRecord};
use crate::model::id::serial;
use crate::model::{
    AllocationId, Error, EventKind, Life, Pool, PoolProfile, PoolSpec, PoolStatus, Profile, Removed, Result,
    Timestamp, is_default,
};
use crate::store::export::{Audit, Finding, require};
use crate::store::schema::{Behaviour, Independent};
use crate::store::{Stamps, Store};

serial!(
    /// One life of a pool. Its record outlives those of its machines.
    pub(crate) PoolKey
);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct PoolRecord {
    pub id: PoolKey,
    pub spec: Arc<PoolSpec>,
    pub life: Life,
    /// Rises when a new spec makes other machines than the last one did.
    pub generation: u32,
    /// The number in the id of its newest machine.
    pub numbered: u64,
    /// The newest machine of this generation to be ready, for each type in each zone.
    #[serde(skip_serializing_if = "is_default")]
    pub samples: Vec<Sample>,
    #[serde(skip_serializing_if = "is_default", rename = "setbacks")]
    pub failures: StartFailures,
    pub status: PoolStatus,
    pub stamps: Stamps,
}

/// What one machine turned out to offer. It is kept after the machine has gone, so that a wrong
/// expectation is paid for once.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct Sample {
    pub machine: MachineKey,
    pub instance_type: String,
    pub zone: String,
    pub profile: Arc<Profile>,
}

/// The starts that came to nothing.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct StartFailures {
    /// How often machines were in error since one last became ready.
    pub errors: u32,
    /// No machine is added before this.
    pub not_before: Timestamp,
    /// What became of the last one, in words, unless a machine has become ready since.
    pub cause: String,
    /// Each a type, a zone (empty for all), and until when they are avoided. Oldest first.
    pub avoided: Vec<(String, String, Timestamp)>,
}

/// What makes a machine a pool's own. Only the pool gives it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct Member {
    pub pool: PoolKey,
    pub generation: u32,
    /// The pool's, when the machine was added.
    #[serde(skip_serializing_if = "is_default")]
    pub profile: Arc<PoolProfile>,
    /// The zone that it is meant for.
    pub zone: String,
    /// How many blocked allocations of which groups it is meant for.
    #[serde(skip_serializing_if = "is_default")]
    pub shares: Vec<(JobKey, String, u32)>,
    /// It is for a spread, and takes no allocations until those added with it can. Otherwise the
    /// first to be ready would get them all.
    #[serde(skip_serializing_if = "is_default")]
    pub held: bool,
    /// The pool drains it, to remove it. A host that uncordons it calls that off.
    #[serde(skip_serializing_if = "is_default")]
    pub leaving: bool,
    /// The pool has its work moved, to remove it: each allocation, with the machine that is to take it.
    #[serde(skip_serializing_if = "is_default")]
    pub vacating: Option<Vec<(AllocationId, MachineKey)>>,
    /// Why that was last called off, if something went wrong.
    #[serde(skip_serializing_if = "is_default")]
    pub vacating_failure: String,
}

impl Member {
    /// Adds what the pool gives its machines.
    pub(super) fn describe_in(&self, store: &Store, profile: &mut Arc<Profile>) {
        let described = self.profile.applied_to(Profile::clone(profile), &store.pools[self.pool].spec.name);
        if described != **profile {
            *profile = Arc::new(described);
        }
    }
}

impl MachineRecord {
    pub(crate) fn member(&self) -> Option<&Member> {
        self.provision.as_ref()?.member.as_ref()
    }

    /// Whether its pool keeps allocations off it for now.
    pub(crate) fn is_held(&self) -> bool {
        self.member().is_some_and(|member| member.held || member.vacating.is_some())
    }

    /// Where its work is to go, if its pool is vacating it.
    pub(crate) fn vacating(&self) -> Option<&[(AllocationId, MachineKey)]> {
        self.member()?.vacating.as_deref()
    }
}

impl PoolRecord {
    pub(crate) fn show(&self) -> Pool {
        Pool {
            spec: self.spec.clone(),
            life: self.life,
            status: self.status.clone(),
            create_index: self.stamps.created,
            modify_index: self.stamps.modified,
        }
    }
}

impl Independent for PoolRecord {}

impl Behaviour for PoolRecord {
    fn audit(&self, audit: &mut Audit) -> Finding {
        self.spec.validate().map_err(|error| error.to_string())?;
        require(
            self.generation.max(self.failures.errors) < u32::MAX / 2 && self.numbered < u64::MAX / 2,
            "its counters are out of range",
        )?;
        audit.unique("pool name", &self.spec.name)
    }

    fn event(&self, _: &Store) -> Option<EventKind> {
        Some(EventKind::Pool(self.show()))
    }

    fn removed(&self) -> Option<Removed> {
        Some(Removed::Pool(self.spec.name.clone()))
    }
}

impl Store {
    /// There are few enough pools to scan.
    pub(crate) fn find_pool(&self, name: &str) -> Option<&PoolRecord> {
        self.pools.iter().find(|pool| pool.spec.name == name)
    }

    pub(crate) fn pool(&self, name: &str) -> Result<&PoolRecord> {
        self.find_pool(name).ok_or_else(|| Error::NotFound(format!("unknown pool {name:?}")))
    }
}
