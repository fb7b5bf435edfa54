//! What can be looked up without a scan. Every write keeps it current.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::applications::ApplicationIndex;
use super::device_versions::DeviceVersions;
use super::families::FamilyIndex;
use super::load::{Load, Standing};
use super::machine_log::MachineLog;
use super::provision_index::ProvisionIndex;
use super::silence::SilenceIndex;
use super::{
    AllocationRecord, GroupIndex, JobKey, JobRecord, MachineKey, MachineRecord, Slot, Store, VariableIndex,
    VecMap, VecSet, VersionKey,
};
use crate::model::{
    AllocationId, DeploymentId, Error, EvaluationId, Index, JobId, MachineId, Result, Timestamp,
};

#[derive(Default)]
pub(crate) struct Indexes {
    pub(super) machine_keys: BTreeMap<MachineId, MachineKey>,
    pub(super) job_keys: FxHashMap<Arc<JobId>, JobKey>,
    /// The jobs that were purged, and whose records are still here.
    pub(super) purged_jobs: BTreeMap<Arc<JobId>, BTreeSet<JobKey>>,
    pub(super) jobs: FxHashMap<JobKey, Box<JobIndex>>,
    /// For each version with many groups, where it has each.
    pub(super) group_positions: FxHashMap<VersionKey, FxHashMap<String, usize>>,
    /// The system and sysbatch jobs that a machine which joins gets.
    pub(super) per_machine_jobs: BTreeSet<JobKey>,
    pub(super) device_versions: DeviceVersions,
    pub(super) families: FamilyIndex,
    pub(super) applications: ApplicationIndex,
    pub(super) provisions: ProvisionIndex,
    pub(super) silences: SilenceIndex,
    pub(super) variables: VariableIndex,
    loads: FxHashMap<MachineKey, Load>,
    /// Each machine's allocations that [have crashed](AllocationRecord::has_crashed).
    crashed: FxHashMap<MachineKey, BTreeMap<VersionKey, BTreeSet<AllocationId>>>,
    /// By status.
    pub(super) deployment_counts: VecMap<u8, u32>,
    /// How many allocations and deployments refer to each version.
    references: VecMap<VersionKey, u32>,
    /// The machines that became schedulable or ceased to be, or changed their profile while they were.
    pub(super) offer_log: MachineLog,
    /// The machines whose live or crashed allocations, or profile, changed.
    pub(super) machine_log: MachineLog,
    /// What lookups answer for a key without entries.
    empty: (JobIndex, GroupIndex, Load),
}

/// One job's records.
#[derive(Default)]
#[cfg_attr(test, derive(PartialEq))]
pub(crate) struct JobIndex {
    /// The groups that have allocations, whether or not the current version has them.
    pub groups: VecMap<Arc<str>, Box<GroupIndex>>,
    pub allocations: VecSet<AllocationId>,
    /// How many of them are live.
    pub live: u32,
    /// How many of those are on suspected machines.
    pub suspected: u32,
    /// How many have not ended, live or not.
    unended: u32,
    pub slots: SlotCounts,
    pub deployments: VecSet<DeploymentId>,
    pub evaluations: VecSet<EvaluationId>,
    /// With the time before which each may not run, so those without one come first.
    pub pending: VecSet<(Option<Timestamp>, EvaluationId)>,
    pub blocked: VecSet<EvaluationId>,
    /// Evaluations by the last write that they take into account.
    pub covered: VecSet<(Index, EvaluationId)>,
}

/// How many of a job's allocations hold a slot without running in it.
#[derive(Default, PartialEq)]
pub(crate) struct SlotCounts {
    pub finished: u32,
    pub failed: u32,
    /// Those of the failed that will not be rescheduled.
    pub spent: u32,
    pub owed: u32,
    /// Those that are lost, and whose replacement waits until they must have stopped.
    pub withheld: u32,
}

impl SlotCounts {
    fn move_allocation(&mut self, before: Option<&AllocationRecord>, after: Option<&AllocationRecord>) {
        let entry = |it: &AllocationRecord| (!it.is_live()).then(|| (it.slot(), it.detail().spent));
        moved(before, after, entry, |(slot, is_spent), up| {
            let counters = [
                (&mut self.finished, slot == Slot::Finished),
                (&mut self.failed, slot == Slot::Failed),
                (&mut self.spent, slot == Slot::Failed && is_spent),
                (&mut self.owed, slot == Slot::Owed),
                (&mut self.withheld, slot == Slot::Disconnected),
            ];
            for (counter, _) in counters.into_iter().filter(|(_, counted)| *counted) {
                step(counter, up);
            }
        });
    }
}

/// Calls `apply` to take out a record's old entry and put in its new one, if they differ.
#[inline]
pub(super) fn moved<'a, R, E: PartialEq>(
    before: Option<&'a R>,
    after: Option<&'a R>,
    entry: impl Fn(&'a R) -> Option<E>,
    mut apply: impl FnMut(E, bool),
) {
    let (old, new) = (before.and_then(&entry), after.and_then(&entry));
    if old != new {
        if let Some(entry) = old {
            apply(entry, false);
        }
        if let Some(entry) = new {
            apply(entry, true);
        }
    }
}

pub(super) trait Set<T> {
    /// Puts the item in or takes it out, and says whether that changed anything.
    fn set(&mut self, item: T, present: bool) -> bool;
}

impl<T: Ord> Set<T> for BTreeSet<T> {
    fn set(&mut self, item: T, present: bool) -> bool {
        if present { self.insert(item) } else { self.remove(&item) }
    }
}

impl<T: Ord> Set<T> for VecSet<T> {
    fn set(&mut self, item: T, present: bool) -> bool {
        if present { self.insert(item) } else { self.remove(&item) }
    }
}

pub(super) fn toggle<T>(set: &mut impl Set<T>, item: T, present: bool) {
    assert!(set.set(item, present), "an index disagrees with its table");
}

/// The same in the set under `key`, keeping no empty sets.
pub(super) fn toggle_under<K: Ord + Clone, T: Ord>(
    sets: &mut BTreeMap<K, BTreeSet<T>>,
    key: K,
    item: T,
    present: bool,
) {
    let set = sets.entry(key.clone()).or_default();
    toggle(set, item, present);
    if set.is_empty() {
        sets.remove(&key);
    }
}

pub(super) fn step(count: &mut u32, up: bool) {
    *count = count.checked_add_signed(if up { 1 } else { -1 }).expect("an index disagrees with its table");
}

/// Counts `key` up or down, keeping no zeros.
pub(super) fn count<K: Ord + Copy>(counts: &mut VecMap<K, u32>, key: K, up: bool) {
    let entry = counts.get_or_insert_with(key, || 0);
    step(entry, up);
    if *entry == 0 {
        counts.remove(&key);
    }
}

impl Indexes {
    pub(super) fn job_mut(&mut self, job: JobKey) -> &mut JobIndex {
        self.jobs.entry(job).or_default()
    }

    pub(super) fn count_reference(&mut self, version: VersionKey, up: bool) {
        count(&mut self.references, version, up);
    }

    pub(super) fn move_allocation(
        &mut self,
        before: Option<&AllocationRecord>,
        after: Option<&AllocationRecord>,
    ) {
        let Some(allocation) = after.or(before) else { return };
        let id = allocation.id;
        moved(before, after, |it| Some(it.version), |version, up| self.count_reference(version, up));
        self.move_on_machine(allocation, before, after);
        self.move_crashed(allocation, before, after);

        let is_suspected = self.silences.suspected.contains(&allocation.machine);
        let job = self.job_mut(allocation.job);
        moved(before, after, |_| Some(()), |(), present| toggle(&mut job.allocations, id, present));
        moved(
            before,
            after,
            |it| it.is_live().then_some(()),
            |(), up| {
                step(&mut job.live, up);
                if is_suspected {
                    step(&mut job.suspected, up);
                }
            },
        );
        moved(
            before,
            after,
            |it| (!it.status.is_terminal()).then_some(()),
            |(), up| step(&mut job.unended, up),
        );
        job.slots.move_allocation(before, after);
        let group = match job.groups.get_mut(&*allocation.group) {
            Some(group) => group,
            None => job.groups.get_or_insert_with(allocation.group.clone(), Box::default),
        };
        if group.move_allocation(id, before, after) == 0 {
            job.groups.remove(&*allocation.group);
        }
    }

    /// Counts a machine's allocations as it becomes suspected, or ceases to be.
    pub(super) fn count_as_suspected(&mut self, machine: MachineKey, up: bool) {
        for job in self.loads.get(&machine).into_iter().flat_map(|load| load.live.values()) {
            step(&mut self.jobs.entry(*job).or_default().suspected, up);
        }
    }

    fn move_crashed(
        &mut self,
        it: &AllocationRecord,
        before: Option<&AllocationRecord>,
        after: Option<&AllocationRecord>,
    ) {
        moved(
            before,
            after,
            |it| it.has_crashed().then_some(it.version),
            |version, present| {
                let by_version = self.crashed.entry(it.machine).or_default();
                toggle_under(by_version, version, it.id, present);
                if by_version.is_empty() {
                    self.crashed.remove(&it.machine);
                }
                self.machine_log.push(it.machine);
            },
        );
    }

    fn move_on_machine(
        &mut self,
        it: &AllocationRecord,
        before: Option<&AllocationRecord>,
        after: Option<&AllocationRecord>,
    ) {
        let [was, is] = [before, after].map(|it| it.and_then(Standing::of));
        if was == is {
            return;
        }
        let load = self.loads.entry(it.machine).or_default();
        moved(was.as_ref(), is.as_ref(), Some, |standing, present| load.count(it, standing, present));
        if load.is_empty() {
            self.loads.remove(&it.machine);
        }
        if was.and_then(Standing::for_placement) != is.and_then(Standing::for_placement) {
            self.machine_log.push(it.machine);
        }
    }
}

impl Store {
    pub(crate) fn find_machine(&self, id: &MachineId) -> Option<&MachineRecord> {
        Some(&self.machines[*self.indexes.machine_keys.get(id)?])
    }

    pub(crate) fn machine(&self, id: &MachineId) -> Result<&MachineRecord> {
        self.find_machine(id).ok_or_else(|| Error::NotFound(format!("unknown machine {:?}", id.as_str())))
    }

    /// Every machine, by id.
    pub(crate) fn machines_by_id(&self) -> impl Iterator<Item = &MachineRecord> {
        self.indexes.machine_keys.values().map(|key| &self.machines[*key])
    }

    pub(crate) fn load(&self, machine: MachineKey) -> &Load {
        self.indexes.loads.get(&machine).unwrap_or(&self.indexes.empty.2)
    }

    /// The machine's allocations that [have crashed](AllocationRecord::has_crashed), by version.
    pub(crate) fn crashed_on(
        &self,
        machine: MachineKey,
    ) -> impl Iterator<Item = (&VersionKey, &BTreeSet<AllocationId>)> {
        self.indexes.crashed.get(&machine).into_iter().flatten()
    }

    /// The machines that have allocations which may not have ended, in order. Some may have no record.
    pub(crate) fn loaded_machines(&self) -> BTreeSet<MachineKey> {
        self.indexes.loads.keys().copied().collect()
    }

    /// The system and sysbatch jobs that a machine which joins gets.
    pub(crate) fn per_machine_jobs(&self) -> &BTreeSet<JobKey> {
        &self.indexes.per_machine_jobs
    }

    pub(crate) fn find_job(&self, id: &JobId) -> Option<&JobRecord> {
        Some(&self.jobs[*self.indexes.job_keys.get(id)?])
    }

    pub(crate) fn job(&self, id: &JobId) -> Result<&JobRecord> {
        self.find_job(id).ok_or_else(|| Error::NotFound(format!("unknown job {:?}", id.to_string())))
    }

    /// Whether nothing of a job of this name should run, and nothing is known to.
    pub(crate) fn has_stopped(&self, id: &JobId) -> bool {
        let job = self.find_job(id).map(|job| job.id);
        let mut all = self.indexes.purged_jobs.get(id).into_iter().flatten().chain(&job);
        job.is_none_or(|job| self.current_version(job).stopped)
            && all.all(|job| self.job_index(*job).unended == 0)
    }

    pub(crate) fn job_index(&self, job: JobKey) -> &JobIndex {
        self.indexes.jobs.get(&job).map_or(&self.indexes.empty.0, |it| it)
    }

    pub(crate) fn group_index(&self, job: JobKey, group: &str) -> &GroupIndex {
        self.job_index(job).groups.get(group).map_or(&self.indexes.empty.1, |it| it)
    }

    /// Whether an allocation or a deployment refers to the version.
    pub(crate) fn is_referenced(&self, version: VersionKey) -> bool {
        self.indexes.references.contains_key(&version)
    }
}

#[cfg(test)]
impl Store {
    /// Whether the indexes of jobs, allocations and machines are what the tables alone would give.
    pub(crate) fn indexes_follow_from_tables(&mut self) -> bool {
        let kept = std::mem::take(&mut self.indexes);
        self.index_all();
        let rebuilt = std::mem::replace(&mut self.indexes, kept);
        let kept = &self.indexes;
        let same_job = |key| rebuilt.jobs.get(key).map_or(&kept.empty.0, |it| it) == self.job_index(*key);
        kept.jobs.keys().chain(rebuilt.jobs.keys()).all(same_job)
            && (&kept.machine_keys, &kept.job_keys) == (&rebuilt.machine_keys, &rebuilt.job_keys)
            && (&kept.loads, &kept.references) == (&rebuilt.loads, &rebuilt.references)
            && kept.crashed == rebuilt.crashed
    }
}
