//! An allocation's record, and the deployment counters that follow from writing it.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{DeploymentRecord, JobKey, MachineKey, VersionKey};
use crate::model::job::{Group, Reschedule};
use crate::model::time::nanos;
use crate::model::{
    AllocationId, Capacity, CheckState, ClientStatus, DeploymentId, DesiredStatus, Error, EventKind, Health,
    Index, MachineId, Removed, Result, TaskState, Timestamp, is_default,
};
use crate::store::export::{Audit, Finding, require};
use crate::store::indexes::Indexes;
use crate::store::schema::Behaviour;
use crate::store::{Stamps, Store, Tx, Wave};

/// The exact descriptions that hosts match on.
pub(crate) mod stop_reason {
    pub(crate) const NOT_NEEDED: &str = "alloc not needed due to job update";
    pub(crate) const UPDATING: &str = "alloc is being updated due to job update";
    pub(crate) const MIGRATING: &str = "alloc is being migrated";
    pub(crate) const LOST: &str = "alloc is lost since its node is down";
    pub(crate) const RESCHEDULED: &str = "alloc was rescheduled because it failed";
}

/// Port numbers, in the order of [`Group::ports`].
pub(crate) type Ports = SmallVec<[u16; 8]>;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct AllocationRecord {
    pub id: AllocationId,
    pub job: JobKey,
    pub version: VersionKey,
    pub group: Arc<str>,
    pub index: u32,
    pub machine: MachineKey,
    /// Kept here because an allocation can outlive its machine's record, or never have one.
    pub machine_name: MachineId,
    #[serde(with = "triple")]
    pub takes: Capacity,
    #[serde(skip_serializing_if = "is_default")]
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
    /// It took the place of one that was moved or lost. Its verdict clears this.
    #[serde(skip_serializing_if = "is_default")]
    pub moved_in: bool,
    /// That verdict was unhealthy, and the one whose place it took had been healthy.
    #[serde(skip_serializing_if = "is_default")]
    pub move_failed: bool,
}

/// One reschedule.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Attempt {
    pub at: Timestamp,
    /// The wait that came before it.
    #[serde(with = "nanos")]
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
    moved_in: false,
    move_failed: false,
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

    pub(crate) fn is_live(&self) -> bool {
        self.desired == DesiredStatus::Run && !self.status.is_terminal()
    }

    /// Whether it was told to stop and has not been reported ended.
    pub(crate) fn is_stopping(&self) -> bool {
        self.desired != DesiredStatus::Run && !self.status.is_terminal()
    }

    /// Whether it counts towards its group's `count`: live, or failed or owed and not yet replaced.
    pub(crate) fn holds_slot(&self) -> bool {
        let failed = self.desired == DesiredStatus::Run && self.status == ClientStatus::Failed;
        (self.is_live() || failed || self.owed) && !self.is_outgoing()
    }

    /// Whether it, or one that it stands in for, has ever been healthy.
    pub(crate) fn has_served(&self) -> bool {
        self.health == Health::Healthy || self.was_healthy
    }

    /// Tells it to stop and gives up its slot. The first reason stays.
    pub(crate) fn stop(&mut self, reason: impl Into<Cow<'static, str>>) {
        self.owed = false;
        if self.desired == DesiredStatus::Run {
            self.desired = DesiredStatus::Stop;
            self.detail_mut().stop_reason = reason.into();
        }
    }

    /// Marks it lost with its machine. If it was live, it is owed a replacement.
    pub(crate) fn lose(&mut self) {
        if self.is_live() {
            self.stop(stop_reason::LOST);
            self.owed = true;
        }
        (self.status, self.may_still_run) = (ClientStatus::Lost, true);
    }

    /// Whether `policy` allows another reschedule for a failure at `time`.
    pub(crate) fn may_reschedule(&self, policy: &Reschedule, time: Timestamp) -> bool {
        let recent = self.detail().attempts.iter().filter(|attempt| time.since(attempt.at) < policy.interval);
        policy.unlimited || recent.count() < policy.attempts as usize
    }

    /// Moves it to another version in place. In a new deployment it must prove itself again.
    pub(crate) fn adopt(&mut self, version: VersionKey, deployment: Option<DeploymentId>) {
        self.version = version;
        if self.deployment != deployment {
            self.deployment = deployment;
            (self.health, self.canary, self.listed, self.reschedule) = (Health::Unset, false, false, false);
        }
    }

    /// Whether a deployment needs promotion is read from its canaries, so subscribers must hear of it
    /// when one of them becomes, or ceases to be, live and healthy.
    fn touch_unpromoted_deployment(&self, before: Option<&Self>, tx: &mut Tx) {
        let counts = |it: &Self| it.listed && it.is_live() && !it.migrate && it.health == Health::Healthy;
        let changed = self.deployment.filter(|_| before.is_some_and(counts) != counts(self));
        let awaits = |it: &DeploymentRecord| it.status.is_active() && it.unpromoted().next().is_some();
        if let Some(id) = changed.filter(|id| tx.deployments.get(*id).is_some_and(awaits)) {
            let index = tx.index();
            tx.update(id, |it: &mut DeploymentRecord| it.stamps.modified = index);
        }
    }

    fn count_in_deployment(&mut self, before: Option<&Self>, tx: &mut Tx) {
        let Some(id) = self.deployment else { return };
        let was = before.filter(|before| before.deployment == self.deployment).map(|before| before.health);
        let (placed, healthy, unhealthy) = match (was, self.health) {
            (None, _) => (1, 0, 0),
            (Some(Health::Unset), Health::Healthy) => (0, 1, 0),
            (Some(Health::Unset), Health::Unhealthy) => (0, 0, 1),
            (Some(Health::Healthy), Health::Unhealthy) => (0, -1, 1),
            _ => return,
        };
        if tx.deployments.get(id).and_then(|deployment| deployment.group(&self.group)).is_none() {
            return;
        }
        let newly_listed = self.canary && !self.listed;
        self.listed |= self.canary;
        let now = tx.now;
        tx.update(id, |deployment: &mut DeploymentRecord| {
            let Some(group) = deployment.group_mut(&self.group) else { return };
            group.placed += placed;
            group.healthy = group.healthy.saturating_add_signed(healthy);
            group.unhealthy += unhealthy;
            group.placed_canaries += u32::from(newly_listed);
            if placed > 0 {
                group.start_deadline(now);
            } else if healthy > 0 {
                group.extend_deadline(now);
            }
        });
    }
}

impl Behaviour for AllocationRecord {
    fn reindex(indexes: &mut Indexes, before: Option<&Self>, after: Option<&Self>) {
        indexes.move_allocation(before, after);
    }

    fn on_write(&mut self, before: Option<&Self>, tx: &mut Tx) {
        if before.map_or(Health::Unset, |before| before.health) != self.health {
            (self.health_at, self.health_index) = (tx.now, tx.index());
            self.was_healthy = self.health != Health::Healthy && before.is_some_and(Self::has_served);
            if self.detail().moved_in || self.detail().move_failed {
                let has_failed =
                    self.detail().moved_in && self.was_healthy && self.health == Health::Unhealthy;
                let detail = self.detail_mut();
                (detail.moved_in, detail.move_failed) = (false, has_failed);
            }
        }
        self.mind_pair(tx);
        if !self.is_live() {
            self.detail_mut().ended_at.get_or_insert(tx.now);
        }
        self.count_in_deployment(before, tx);
        self.touch_unpromoted_deployment(before, tx);
    }

    fn audit(&self, audit: &mut Audit) -> Finding {
        let store = audit.store;
        let spec = &audit.version_of(self.job, self.version)?.spec;
        require(spec.group(&self.group).is_some(), "its version lacks its group")?;
        require(
            self.index < Self::INDEX_LIMIT && self.detail().reschedules < u32::MAX / 2,
            "a number in it is out of range",
        )?;
        require(self.machine <= store.machines.last_id(), "its machine was never added")?;
        require(!(self.owed && self.desired == DesiredStatus::Run), "it is both owed and meant to run")?;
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
    pub(crate) fn allocation(&self, id: AllocationId) -> Result<&AllocationRecord> {
        self.allocations.get(id).ok_or_else(|| Error::NotFound(format!("unknown alloc \"{id}\"")))
    }

    /// How many of a group's slots the allocations of one version hold.
    pub(crate) fn count_holders(&self, job: JobKey, group: &str, version: VersionKey) -> u32 {
        let index = self.group_index(job, group);
        let settled =
            index.cohorts.iter().filter(|(it, _)| it.version == version).map(|(_, members)| members.len());
        let displaced = index.displaced.iter().filter(|id| self.allocations[**id].version == version);
        (settled.sum::<usize>() + displaced.count()) as u32
    }

    /// The group that the allocation runs, in its own version of the job.
    pub(crate) fn group_of(&self, allocation: &AllocationRecord) -> &Group {
        let spec = &self.versions[allocation.version].spec;
        spec.group(&allocation.group).expect("an allocation's version has its group")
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
