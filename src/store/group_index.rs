//! One group's allocations, sorted so that reconciling costs what changed and not the group's size.
//!
//! A *holder* is an allocation that [holds a slot](AllocationRecord::holds_slot). A *displaced*
//! holder must leave its machine or has done so.

use std::collections::{BTreeMap, BTreeSet, btree_set};

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::Slot;
use super::indexes::{count, moved, step, toggle, toggle_under};
use super::{AllocationRecord, MachineKey, VecMap, VecSet, VersionKey, Wave};
use crate::model::{AllocationId, DeploymentId, DesiredStatus, Health};

/// Holders that a new version treats alike.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Cohort {
    pub version: VersionKey,
    /// The version whose placement rules their machines do not meet.
    pub misfit: Option<VersionKey>,
    /// The version in one of whose waves they are.
    pub wave: Option<VersionKey>,
}

/// Displaced holders whose replacements run the same version.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct DisplacedKind {
    pub version: VersionKey,
    pub canary: bool,
    has_served: bool,
}

/// A group's holders within one deployment.
#[derive(Default, PartialEq)]
pub(crate) struct Tally {
    /// Those flagged as canaries, with their name indexes.
    pub canaries: BTreeSet<(u32, AllocationId)>,
    /// Not displaced, and without a verdict.
    pub undecided: u32,
    /// Not displaced, and unhealthy.
    pub unhealthy: u32,
    /// Live and healthy.
    pub healthy: u32,
    /// Healthy, staying on a machine that is not down, and counted as canaries.
    pub healthy_canaries: u32,
    /// Settled, and flagged as canaries.
    pub settled_canaries: u32,
    /// Settled and unhealthy, and not flagged as canaries.
    pub settled_unhealthy: u32,
}

static NO_TALLY: Tally = Tally {
    canaries: BTreeSet::new(),
    undecided: 0,
    unhealthy: 0,
    healthy: 0,
    healthy_canaries: 0,
    settled_canaries: 0,
    settled_unhealthy: 0,
};

/// A group's allocations on one machine.
#[derive(Default, PartialEq)]
pub(crate) struct Present {
    pub live: u32,
    /// Those of the live ones that are there to stay.
    pub staying: u32,
}

#[derive(Default)]
#[cfg_attr(test, derive(PartialEq))]
pub(crate) struct GroupIndex {
    /// How many allocations it has, in any state.
    members: u32,
    pub holders: u32,
    /// The holders at each name index. The last entry is never empty.
    names: SmallVec<[SmallVec<[AllocationId; 2]>; 1]>,
    /// The name indexes below `names.len()` that have no holder.
    gaps: BTreeSet<u32>,
    /// The name indexes that have several holders.
    pub shared: BTreeSet<u32>,
    /// The holders that are not displaced, with their name indexes.
    pub cohorts: VecMap<Cohort, VecSet<(u32, AllocationId)>>,
    pub displaced: BTreeSet<AllocationId>,
    pub displaced_by_kind: BTreeMap<DisplacedKind, BTreeSet<AllocationId>>,
    /// Those among them that still run.
    pub migrating: BTreeSet<AllocationId>,
    /// The holders that have failed and are not displaced.
    pub failed: BTreeSet<AllocationId>,
    /// How many of them each cohort has.
    pub failed_in: VecMap<Cohort, u32>,
    /// How many of them were healthy, and still relieve an outgoing allocation.
    pub failed_relieving: u32,
    /// The outdated holders that are not displaced, by wave and with their name indexes.
    waves: BTreeMap<Wave, BTreeSet<(u32, AllocationId)>>,
    /// The holders that relieve an outgoing allocation, and those among them that are healthy.
    pub relieving: BTreeSet<AllocationId>,
    pub can_relieve: BTreeSet<AllocationId>,
    pub tallies: VecMap<DeploymentId, Tally>,
    /// How many allocations of each version are meant to run, or are owed a replacement.
    pub wanted: VecMap<VersionKey, u32>,
    /// The machines that have live allocations.
    pub machines: FxHashMap<MachineKey, Present>,
    /// For a system or sysbatch job, the holders on each machine.
    pub by_machine: BTreeMap<MachineKey, BTreeSet<AllocationId>>,
    /// The allocations that were replaced while their machine is down, and may come back.
    pub standby: BTreeSet<AllocationId>,
    /// How many holders of each version are [waited for](Slot::Disconnected), and so in no cohort.
    pub withheld: VecMap<VersionKey, u32>,
    /// How many allocations are [settled](AllocationRecord::is_settled).
    pub settled: u32,
    /// How many are [up](AllocationRecord::is_up) and not settled.
    pub up_unsettled: u32,
    /// Those that are [settling in](AllocationRecord::is_settling_in).
    pub settling_in: BTreeSet<AllocationId>,
}

impl AllocationRecord {
    /// The cohort that it is in, if any.
    pub(crate) fn cohort(&self) -> Option<Cohort> {
        // One that has failed waits to be rescheduled, wherever it was.
        let misfit = self.detail().misfit.filter(|_| self.is_live());
        let cohort = Cohort { version: self.version, misfit, wave: self.wave().map(|it| it.version) };
        matches!(self.slot(), Slot::Filled | Slot::Failed | Slot::Finished).then_some(cohort)
    }

    /// Whether it may be in one of the indexes that are empty in a group at rest, or in a plain rollout.
    fn is_unusual(&self) -> bool {
        let detail = self.detail();
        !matches!(self.slot(), Slot::Filled | Slot::Finished | Slot::Released)
            || detail.wave.is_some()
            || detail.relieves.is_some()
            || detail.moved_in
            || detail.may_restart
    }

    /// The wave that is to replace it, unless it has taken that version or a later one in place.
    fn wave(&self) -> Option<&Wave> {
        self.detail().wave.as_ref().filter(|it| it.version > self.version)
    }
}

type Record = AllocationRecord;

/// The entry of an index that only knows whether `test` holds.
fn flag(test: impl Fn(&Record) -> bool) -> impl Fn(&Record) -> Option<()> {
    move |it| test(it).then_some(())
}

impl GroupIndex {
    pub(crate) fn tally(&self, deployment: DeploymentId) -> &Tally {
        self.tallies.get(&deployment).unwrap_or(&NO_TALLY)
    }

    /// The holders of a name index, by id.
    pub(crate) fn holders_of(&self, index: u32) -> &[AllocationId] {
        self.names.get(index as usize).map_or(&[], |holders| holders)
    }

    /// One more than the highest name index that has a holder.
    pub(crate) fn name_limit(&self) -> u32 {
        self.names.len() as u32
    }

    /// The name indexes below that limit that have no holder, lowest first.
    pub(crate) fn gaps(&self) -> btree_set::Iter<'_, u32> {
        self.gaps.iter()
    }

    /// The version's waves that have allocations left to replace, in order.
    pub(crate) fn waves_left(
        &self,
        version: VersionKey,
    ) -> impl Iterator<Item = (&Wave, &BTreeSet<(u32, AllocationId)>)> {
        self.waves
            .range(Wave { version, ..Wave::default() }..)
            .take_while(move |(wave, _)| wave.version == version)
    }

    /// Returns how many allocations the group has afterwards.
    pub(super) fn move_allocation(
        &mut self,
        id: AllocationId,
        before: Option<&AllocationRecord>,
        after: Option<&AllocationRecord>,
    ) -> u32 {
        moved(before, after, flag(|_| true), |(), up| step(&mut self.members, up));
        moved(before, after, |it| it.holds_slot().then_some(it.index), |index, up| self.hold(index, id, up));
        moved(
            before,
            after,
            |it| Some((it.cohort()?, it.index)),
            |(cohort, index), present| {
                let members = self.cohorts.get_or_insert_with(cohort, VecSet::default);
                toggle(members, (index, id), present);
                if members.is_empty() {
                    self.cohorts.remove(&cohort);
                }
            },
        );
        let wanted =
            |it: &Record| (it.desired == DesiredStatus::Run || it.slot() == Slot::Owed).then_some(it.version);
        moved(before, after, wanted, |version, up| count(&mut self.wanted, version, up));
        let place = |it: &Record| it.is_live().then(|| (it.machine, it.slot() == Slot::Filled));
        moved(before, after, place, |(key, stays), up| {
            let present = self.machines.entry(key).or_default();
            step(&mut present.live, up);
            if stays {
                step(&mut present.staying, up);
            }
            if present.live == 0 {
                self.machines.remove(&key);
            }
        });
        let tied = |it: &Record| (it.job_type.is_per_machine() && it.holds_slot()).then_some(it.machine);
        moved(before, after, tied, |key, up| toggle_under(&mut self.by_machine, key, id, up));
        moved(before, after, flag(Record::is_settled), |(), up| step(&mut self.settled, up));
        moved(before, after, flag(|it| it.is_up() && !it.is_settled()), |(), up| {
            step(&mut self.up_unsettled, up)
        });
        moved(before, after, TallyEntry::of, |entry, up| self.count_in_deployment(id, entry, up));
        if before.into_iter().chain(after).any(Record::is_unusual) {
            self.move_unusual(id, before, after);
        }
        self.members
    }

    fn move_unusual(&mut self, id: AllocationId, before: Option<&Record>, after: Option<&Record>) {
        moved(
            before,
            after,
            |it| Some((it.wave().filter(|_| it.cohort().is_some())?, it.index)),
            |(wave, index), present| toggle_under(&mut self.waves, wave.clone(), (index, id), present),
        );
        let relieving = flag(|it| it.detail().relieves.is_some());
        moved(before, after, relieving, |(), up| toggle(&mut self.relieving, id, up));
        moved(before, after, flag(Record::can_relieve), |(), up| toggle(&mut self.can_relieve, id, up));
        let displaced = |it: &Record| {
            it.is_displaced().then(|| DisplacedKind {
                version: it.version,
                canary: it.canary,
                has_served: it.has_served(),
            })
        };
        moved(before, after, displaced, |kind, up| {
            toggle(&mut self.displaced, id, up);
            toggle_under(&mut self.displaced_by_kind, kind, id, up);
        });
        let migrating = flag(|it| it.slot() == Slot::Migrating);
        moved(before, after, migrating, |(), up| toggle(&mut self.migrating, id, up));
        let failed = |it: &Record| {
            let is_relieving = it.health == Health::Healthy && it.detail().relieves.is_some();
            Some((it.cohort().filter(|_| it.slot() == Slot::Failed)?, is_relieving))
        };
        moved(before, after, failed, |(cohort, is_relieving), up| {
            toggle(&mut self.failed, id, up);
            count(&mut self.failed_in, cohort, up);
            if is_relieving {
                step(&mut self.failed_relieving, up);
            }
        });
        moved(before, after, flag(|it| it.slot() == Slot::Standby), |(), up| {
            toggle(&mut self.standby, id, up)
        });
        let withheld = |it: &Record| (it.slot() == Slot::Disconnected).then_some(it.version);
        moved(before, after, withheld, |version, up| count(&mut self.withheld, version, up));
        moved(before, after, flag(Record::is_settling_in), |(), up| toggle(&mut self.settling_in, id, up));
    }

    fn hold(&mut self, index: u32, id: AllocationId, present: bool) {
        step(&mut self.holders, present);
        if index >= self.name_limit() {
            if index == self.name_limit() {
                return self.names.push(smallvec![id]);
            }
            self.gaps.extend(self.name_limit()..index);
            self.names.resize_with(index as usize + 1, SmallVec::new);
        }
        let holders = &mut self.names[index as usize];
        match holders.binary_search(&id) {
            Ok(at) => drop(holders.remove(at)),
            Err(at) => holders.insert(at, id),
        }
        match (holders.len(), present) {
            (0, _) => drop(self.gaps.insert(index)),
            (1, true) => drop(self.gaps.remove(&index)),
            (1, false) | (2, true) => toggle(&mut self.shared, index, present),
            _ => {}
        }
        while self.names.last().is_some_and(SmallVec::is_empty) {
            self.names.pop();
            self.gaps.pop_last();
        }
    }

    fn count_in_deployment(&mut self, id: AllocationId, entry: TallyEntry, up: bool) {
        let tally = self.tallies.get_or_insert_with(entry.deployment, Tally::default);
        if let Some(index) = entry.canary {
            toggle(&mut tally.canaries, (index, id), up);
        }
        let healthy = entry.live && entry.health == Health::Healthy;
        let (settled, is_canary) = (entry.settled, entry.canary.is_some());
        let counters = [
            (&mut tally.undecided, !entry.displaced && entry.health == Health::Unset),
            (&mut tally.unhealthy, !entry.displaced && entry.health == Health::Unhealthy),
            (&mut tally.healthy, healthy),
            (&mut tally.healthy_canaries, healthy && entry.listed && entry.stays),
            (&mut tally.settled_canaries, settled && is_canary),
            (&mut tally.settled_unhealthy, settled && !is_canary && entry.health == Health::Unhealthy),
        ];
        for (counter, _) in counters.into_iter().filter(|(_, counted)| *counted) {
            step(counter, up);
        }
        if *tally == NO_TALLY {
            self.tallies.remove(&entry.deployment);
        }
    }
}

#[derive(PartialEq)]
struct TallyEntry {
    deployment: DeploymentId,
    /// Its name index, if it is flagged as a canary.
    canary: Option<u32>,
    health: Health,
    live: bool,
    displaced: bool,
    stays: bool,
    settled: bool,
    listed: bool,
}

impl TallyEntry {
    fn of(it: &AllocationRecord) -> Option<Self> {
        Some(Self {
            deployment: it.deployment.filter(|_| it.holds_slot())?,
            canary: it.canary.then_some(it.index),
            health: it.health,
            live: it.is_live(),
            displaced: it.is_displaced(),
            stays: it.is_staying(),
            settled: it.is_settled(),
            listed: it.listed,
        })
    }
}
