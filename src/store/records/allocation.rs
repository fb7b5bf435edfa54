//! An allocation's record, and how hosts see it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{JobKey, MachineKey, Slot, VersionKey};
use crate::model::job::Group;
use crate::model::time::nanos;
use crate::model::{
    Allocation, AllocationId, AssignedDevice, Assignment, Capacity, CheckState, CheckStatus, ClientStatus,
    DeploymentId, DesiredStatus, Device, Error, EventKind, Health, Index, JobId, JobType, MachineId, Port,
    Removed, Result, TaskState, Timestamp, is_default,
};
use crate::store::export::{Audit, Finding, require};
use crate::store::indexes::Indexes;
use crate::store::schema::Behaviour;
use crate::store::{Stamps, Store, Tx};

/// The exact descriptions that hosts match on.
pub(crate) mod stop_reason {
    pub(crate) const NOT_NEEDED: &str = "alloc not needed due to job update";
    pub(crate) const UPDATING: &str = "alloc is being updated due to job update";
    pub(crate) const MIGRATING: &str = "alloc is being migrated";
    pub(crate) const TAINTED: &str = "alloc not needed as node is tainted";
    pub(crate) const LOST: &str = "alloc is lost since its node is down";
    pub(crate) const RECONNECTED: &str = "alloc not needed due to disconnected client reconnect";
    pub(crate) const RESCHEDULED: &str = "alloc was rescheduled because it failed";
    pub(crate) const REBALANCING: &str = "alloc is being moved to rebalance its job";
    pub(crate) const CONSOLIDATING: &str = "alloc is being moved to consolidate its pool";
    pub(crate) const MOVE_CALLED_OFF: &str = "alloc not needed since its move was called off";
}

/// Port numbers, in the order of [`Group::ports`].
pub(crate) type Ports = SmallVec<[u16; 8]>;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct AllocationRecord {
    pub id: AllocationId,
    pub job: JobKey,
    pub version: VersionKey,
    /// Its job's.
    #[serde(skip_serializing_if = "is_default")]
    pub job_type: JobType,
    pub group: Arc<str>,
    pub index: u32,
    pub machine: MachineKey,
    /// Kept here because an allocation can outlive its machine's record, or never have one.
    pub machine_name: MachineId,
    #[serde(with = "triple")]
    #[cfg_attr(test, schemars(with = "[u64; 3]"))]
    pub takes: Capacity,
    #[serde(skip_serializing_if = "is_default")]
    #[cfg_attr(test, schemars(with = "Vec<u16>"))]
    pub ports: Ports,
    #[serde(skip_serializing_if = "is_default")]
    pub deployment: Option<DeploymentId>,
    #[serde(skip_serializing_if = "is_default")]
    pub desired: DesiredStatus,
    #[serde(skip_serializing_if = "is_default")]
    pub status: ClientStatus,
    #[serde(skip_serializing_if = "is_default")]
    pub health: Health,
    #[serde(skip_serializing_if = "is_default")]
    pub health_at: Timestamp,
    /// The write that gave the verdict.
    #[serde(skip_serializing_if = "is_default")]
    pub health_index: Index,
    /// It has no healthy verdict at present, but it or one that it stands in for had one.
    #[serde(skip_serializing_if = "is_default")]
    pub was_healthy: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub canary: bool,
    /// Its deployment has counted it as a canary.
    #[serde(skip_serializing_if = "is_default")]
    pub listed: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub reschedule: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub migrate: bool,
    /// It was lost or moved off its machine, and keeps its slot until a replacement fits.
    #[serde(skip_serializing_if = "is_default")]
    pub owed: bool,
    /// It was lost, or seen running after its end, and no runner has said since that it is stopped.
    #[serde(skip_serializing_if = "is_default")]
    pub may_still_run: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub previous: Option<AllocationId>,
    pub created_at: Timestamp,
    #[serde(skip_serializing_if = "is_default")]
    pub detail: Option<Box<Detail>>,
    pub stamps: Stamps,
}

/// What a newly placed allocation does not need.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct Detail {
    #[serde(skip_serializing_if = "is_default")]
    pub stop_reason: Cow<'static, str>,
    #[serde(skip_serializing_if = "is_default")]
    pub message: String,
    #[serde(skip_serializing_if = "is_default")]
    pub tasks: Vec<TaskState>,
    #[serde(skip_serializing_if = "is_default")]
    pub checks: Vec<CheckState>,
    #[serde(skip_serializing_if = "is_default")]
    pub next: Option<AllocationId>,
    /// When it ceased to be live.
    #[serde(skip_serializing_if = "is_default")]
    pub ended_at: Option<Timestamp>,
    /// How many reschedules led to it.
    #[serde(skip_serializing_if = "is_default")]
    pub reschedules: u32,
    /// The latest of them, oldest first.
    #[serde(skip_serializing_if = "is_default")]
    pub attempts: Vec<Attempt>,
    /// When the timed evaluation that will replace it runs.
    #[serde(skip_serializing_if = "is_default")]
    pub reschedule_at: Option<Timestamp>,
    /// The version whose placement rules its machine was found not to meet.
    #[serde(skip_serializing_if = "is_default")]
    pub misfit: Option<VersionKey>,
    /// The outgoing allocation that stops when this one is healthy.
    #[serde(skip_serializing_if = "is_default")]
    pub relieves: Option<AllocationId>,
    /// While it is outgoing, the replacement that has its slot.
    #[serde(skip_serializing_if = "is_default")]
    pub relieved_by: Option<AllocationId>,
    /// The wave that replaces it.
    #[serde(skip_serializing_if = "is_default")]
    pub wave: Option<Wave>,
    #[serde(skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
    /// It took the place of one that was moved or lost. Its verdict clears this.
    #[serde(skip_serializing_if = "is_default")]
    pub moved_in: bool,
    /// That verdict was unhealthy, and the one whose place it took had been healthy.
    #[serde(skip_serializing_if = "is_default")]
    pub move_failed: bool,
    /// It has failed, is no service's, and will not be rescheduled.
    #[serde(skip_serializing_if = "is_default")]
    pub spent: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub devices: Vec<AssignedDevice>,
    #[serde(skip_serializing_if = "is_default")]
    pub preempted_by: Option<AllocationId>,
    #[serde(skip_serializing_if = "is_default")]
    pub preempted: Vec<AllocationId>,
    /// Its machine is down, and its group's `disconnect` block has it waited for.
    #[serde(skip_serializing_if = "is_default")]
    pub disconnection: Option<Disconnection>,
    /// What its machine scored, if it may come to be compared with a replacement.
    #[serde(skip_serializing_if = "is_default")]
    pub score: Option<i64>,
    /// It may restart its outdated tasks, and counts as away until it has proved itself.
    #[serde(skip_serializing_if = "is_default")]
    pub may_restart: bool,
    /// It has not done so within its `healthy_deadline`.
    #[serde(skip_serializing_if = "is_default")]
    pub restart_failed: bool,
    /// It is the replacement in a move that nothing forced, and has no verdict yet.
    #[serde(skip_serializing_if = "is_default")]
    pub moving: Option<Purpose>,
}

/// What a move is for.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub(crate) enum Purpose {
    Rebalance,
    Consolidation,
}

impl Purpose {
    pub(crate) fn stop_reason(self) -> &'static str {
        match self {
            Self::Rebalance => stop_reason::REBALANCING,
            Self::Consolidation => stop_reason::CONSOLIDATING,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Disconnection {
    pub since: Timestamp,
    /// What it was last known to be doing.
    pub status: ClientStatus,
}

/// One wave of one version's rollout. Waves go in this order.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Wave {
    pub version: VersionKey,
    pub rank: u32,
    pub value: Option<Arc<str>>,
}

/// One reschedule.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Attempt {
    pub at: Timestamp,
    /// The wait that came before it.
    #[serde(with = "nanos")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub delay: Duration,
    /// Where the predecessor failed.
    pub machine: MachineKey,
}

static NO_DETAIL: Detail = Detail {
    stop_reason: Cow::Borrowed(""),
    message: String::new(),
    tasks: Vec::new(),
    checks: Vec::new(),
    next: None,
    ended_at: None,
    reschedules: 0,
    attempts: Vec::new(),
    reschedule_at: None,
    misfit: None,
    relieves: None,
    relieved_by: None,
    wave: None,
    labels: BTreeMap::new(),
    moved_in: false,
    move_failed: false,
    spent: false,
    devices: Vec::new(),
    preempted_by: None,
    preempted: Vec::new(),
    disconnection: None,
    score: None,
    may_restart: false,
    restart_failed: false,
    moving: None,
};

impl AllocationRecord {
    /// Name indexes stay below this. Canaries can take some beyond the largest count.
    pub(crate) const INDEX_LIMIT: u32 = 2 * crate::model::job::MAX_COUNT;

    pub(crate) fn detail(&self) -> &Detail {
        self.detail.as_deref().unwrap_or(&NO_DETAIL)
    }

    pub(crate) fn detail_mut(&mut self) -> &mut Detail {
        self.detail.get_or_insert_default()
    }

    /// Whether it, or one that it stands in for, has ever been healthy.
    pub(crate) fn has_served(&self) -> bool {
        self.health == Health::Healthy || self.was_healthy
    }

    /// For one that has failed, or is disconnected.
    pub(crate) fn failed_at(&self) -> Timestamp {
        let detail = self.detail();
        detail.ended_at.or(detail.disconnection.map(|it| it.since)).unwrap_or(self.created_at)
    }

    /// Whether the other of its pair, if it has one, says the same of it.
    fn is_well_paired(&self, store: &Store) -> bool {
        let other = |id: Option<AllocationId>| Some(store.allocations.get(id?)?.detail());
        let (old, new) = (other(self.detail().relieves), other(self.detail().relieved_by));
        let is_relieved = self.is_live() && new.is_some_and(|it| it.relieves == Some(self.id));
        old.and_then(|it| it.relieved_by).is_none_or(|by| by == self.id && self.holds_slot())
            && (is_relieved || self.detail().relieved_by.is_none())
    }

    /// Moves it to another version in place. In a new deployment it must prove itself again.
    pub(crate) fn adopt(&mut self, version: VersionKey, deployment: Option<DeploymentId>) {
        self.version = version;
        if self.deployment != deployment {
            self.deployment = deployment;
            (self.health, self.canary, self.listed, self.reschedule) = (Health::Unset, false, false, false);
        }
    }
}

impl Behaviour for AllocationRecord {
    fn reindex(indexes: &mut Indexes, before: Option<&Self>, after: Option<&Self>) {
        indexes.move_allocation(before, after);
    }

    fn keep_invariants(&mut self, _: Option<&Self>, tx: &Tx) {
        if !self.is_live() {
            self.detail_mut().ended_at.get_or_insert(tx.now);
        }
    }

    fn audit(&self, audit: &mut Audit) -> Finding {
        let store = audit.store;
        let spec = &audit.version_of(self.job, self.version)?.spec;
        require(spec.group(&self.group).is_some(), "its version lacks its group")?;
        require(spec.job_type() == self.job_type, "its job has another type")?;
        require(
            self.detail().disconnection.is_none()
                || self.is_live()
                || self.owed
                || self.detail().next.is_some(),
            "it is disconnected although it has ended",
        )?;
        require(
            self.index < Self::INDEX_LIMIT
                && self.detail().reschedules < u32::MAX / 2
                && self.detail().devices.iter().all(|it| (1..=Device::WHOLE).contains(&it.share)),
            "a number in it is out of range",
        )?;
        require(self.machine <= store.machines.last_id(), "its machine was never added")?;
        require(!(self.owed && self.desired == DesiredStatus::Run), "it is both owed and meant to run")?;
        require(
            self.detail().moving.is_none() || (self.detail().moved_in && self.slot() == Slot::Filled),
            "it is moving although its move has ended",
        )?;
        require(self.is_well_paired(store), "it and its replacement disagree")?;
        let own =
            |id| store.deployments.get(id).map_or(id <= store.deployments.last_id(), |it| it.job == self.job);
        require(self.deployment.is_none_or(own), "its deployment is another job's")
    }

    fn event(&self, store: &Store) -> Option<EventKind> {
        Some(EventKind::Allocation(store.show_allocation(self)))
    }

    fn removed(&self) -> Option<Removed> {
        Some(Removed::Allocation(self.id))
    }
}

impl Store {
    fn is_serving(&self, it: &AllocationRecord) -> bool {
        if !it.is_live() || it.status != ClientStatus::Running || it.health == Health::Unhealthy {
            return false;
        }
        let (group, checks) = (self.group_of(it), &it.detail().checks);
        let services = group.services.iter().chain(group.tasks.iter().flat_map(|task| &task.services));
        // An agent may give verdicts and report no check.
        let are_known =
            it.health == Health::Healthy || checks.len() >= services.map(|it| it.checks.len()).sum();
        are_known && checks.iter().all(|it| it.status == CheckStatus::Passing)
    }

    pub(crate) fn show_allocation(&self, it: &AllocationRecord) -> Allocation {
        let (job, detail) = (&self.jobs[it.job].name, it.detail());
        let profile = self.machines.get(it.machine).map(|machine| &*machine.profile);
        let address_on = |network| profile.and_then(|profile| profile.address_on(&it.machine_name, network));
        let ports = self.group_of(it).ports().zip(&it.ports).map(|(request, &value)| Port {
            address: address_on(&request.host_network).unwrap_or_default().into(),
            label: request.label.clone(),
            value,
            to: u16::try_from(request.to).ok().filter(|to| *to > 0).unwrap_or(value),
        });
        Allocation {
            id: it.id,
            name: format!("{}.{}[{}]", job.id, it.group, it.index),
            labels: detail.labels.clone(),
            serving: self.is_serving(it),
            job: JobId::clone(job),
            job_version: self.versions[it.version].number,
            group: it.group.to_string(),
            index: it.index,
            machine: it.machine_name.clone(),
            address: profile.map(|it| it.address.clone()).unwrap_or_default(),
            ports: ports.collect(),
            deployment: it.deployment,
            desired: it.desired,
            desired_description: detail.stop_reason.to_string(),
            status: it.status,
            message: detail.message.clone(),
            health: it.health,
            health_at: (it.health != Health::Unset).then_some(it.health_at),
            canary: it.canary,
            placed_as_canary: it.listed,
            reschedule: it.reschedule,
            migrate: it.migrate,
            reschedules: detail.reschedules,
            previous: it.previous,
            next: detail.next,
            tasks: detail.tasks.clone(),
            checks: detail.checks.clone(),
            created_at: it.created_at,
            create_index: it.stamps.created,
            modify_index: it.stamps.modified,
            devices: detail.devices.clone(),
            preempted_by: detail.preempted_by,
            preempted: detail.preempted.clone(),
            may_restart: detail.may_restart && it.is_live(),
        }
    }

    pub(crate) fn show_assignment(&self, it: &AllocationRecord) -> Assignment {
        let machine = self.machines.get(it.machine);
        Assignment {
            allocation: self.show_allocation(it),
            job: self.versions[it.version].spec.clone(),
            profile: machine.map(|machine| machine.profile.clone()).unwrap_or_default(),
            instance: machine
                .and_then(|machine| Some(machine.provision.as_ref()?.instance.as_ref()?.id.clone())),
        }
    }

    pub(crate) fn allocation(&self, id: AllocationId) -> Result<&AllocationRecord> {
        self.allocations.get(id).ok_or_else(|| Error::NotFound(format!("unknown alloc \"{id}\"")))
    }

    /// Whether the allocation's runner must confirm that it is healthy.
    pub(crate) fn needs_confirmation(&self, allocation: &AllocationRecord) -> bool {
        self.machines.get(allocation.machine).is_some_and(|machine| machine.profile.needs_confirmation())
    }

    /// The group that the allocation runs, in its own version of the job.
    pub(crate) fn group_of(&self, allocation: &AllocationRecord) -> &Group {
        let version = &self.versions[allocation.version];
        self.group(version, &allocation.group).expect("an allocation's version has its group")
    }
}

/// A capacity as `[cpu, memory, disk]`, because every allocation stores one.
mod triple {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use crate::model::Capacity;

    pub(super) fn serialize<S: Serializer>(value: &Capacity, to: S) -> Result<S::Ok, S::Error> {
        (value.cpu_mhz, value.memory_mib, value.disk_mib).serialize(to)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Capacity, D::Error> {
        Deserialize::deserialize(from).map(|(cpu, memory, disk)| Capacity::new(cpu, memory, disk))
    }
}
