//! The work that is blocked on a pool, and where its jobs already run.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::forecast::Shape;
use crate::fit::{Requirements, demand};
use crate::model::job::{Operand, Spread};
use crate::model::{EvaluationId, Profile};
use crate::rules;
use crate::store::{AllocationRecord, EvaluationRecord, JobKey, MachineRecord, Store, VersionRecord};

/// The blocked allocations of one group.
pub(super) struct Need {
    pub job: JobKey,
    pub requirements: Requirements,
    /// Names it in messages.
    pub label: String,
    /// How many have no place yet.
    pub left: u32,
    /// The most that each of these tallies allows at one value.
    pub limits: Vec<(usize, u32)>,
    /// The tally of each of its spreads.
    pub spreads: Vec<(usize, Spread)>,
}

/// How many allocations of a job or a group there are, or will be, at each value of an attribute.
pub(super) struct Tally {
    pub attribute: String,
    operand: Operand,
    /// Whether each machine has a value of its own.
    pub is_unique: bool,
    counts: BTreeMap<String, u32>,
}

impl Tally {
    /// The value on a machine of this shape, which `number` tells from others.
    pub(super) fn value(&self, shape: &Shape, number: usize) -> Option<String> {
        match self.is_unique {
            true => Some(format!("#{number}")),
            false => self.operand.on(&shape.id, &shape.profile).map(Into::into),
        }
    }

    pub(super) fn count(&self, value: &str) -> u32 {
        self.counts.get(value).copied().unwrap_or(0)
    }

    pub(super) fn add(&mut self, value: String) {
        *self.counts.entry(value).or_default() += 1;
    }
}

#[derive(Default)]
pub(super) struct Demand {
    /// Those of higher priority first, and then the larger.
    pub needs: Vec<Need>,
    pub tallies: Vec<Tally>,
    /// The position of the tally for each job, group (none for all) and attribute.
    positions: BTreeMap<(JobKey, Option<String>, String, Purpose), usize>,
}

/// The versions of a job that may have allocations to place, the current one first.
pub(super) fn versions(store: &Store, job: JobKey) -> impl Iterator<Item = &VersionRecord> {
    let retained = store.jobs.get(job).into_iter().flat_map(|job| job.versions.iter().rev());
    let wanted = store.job_index(job).groups.values().flat_map(|group| group.wanted.keys());
    retained.chain(wanted).filter_map(|key| store.versions.get(*key))
}

/// Whether a blocked evaluation asks for the same as `before`, whatever reasons it gives. Only its reasons
/// show that a group has moved on to another wave.
pub(super) fn is_unchanged(store: &Store, it: &EvaluationRecord, before: &EvaluationRecord) -> bool {
    it.shortfalls.len() == before.shortfalls.len()
        && it.shortfalls.iter().zip(&before.shortfalls).all(|(new, old)| {
            (&new.group, new.job_version, new.unplaced) == (&old.group, old.job_version, old.unplaced)
                && (new.reasons == old.reasons || rules::wave_constraint(store, it.job, &new.group).is_none())
        })
}

impl Demand {
    pub(super) fn on(store: &Store, pool: &str, blocked: &BTreeSet<EvaluationId>) -> Self {
        // Another machine is no help to a job that lacks room on a certain one.
        let is_wanted = |job| {
            store.jobs.get(job).is_some_and(|it| !it.purged && !it.job_type.is_per_machine())
                && !store.current_version(job).stopped
        };
        let mut found = Vec::new();
        for evaluation in blocked.iter().map(|id| &store.evaluations[*id]).filter(|it| is_wanted(it.job)) {
            for shortfall in &evaluation.shortfalls {
                let version = versions(store, evaluation.job).find(|it| it.number == shortfall.job_version);
                let is_current = shortfall.job_version == store.current_version(evaluation.job).number;
                let wave =
                    rules::wave_constraint(store, evaluation.job, &shortfall.group).filter(|_| is_current);
                if let Some(version) = version.filter(|it| it.spec.node_pool == pool)
                    && let Some(requirements) = Requirements::new(version, &shortfall.group, wave.as_ref())
                {
                    found.push((version, requirements, shortfall.unplaced));
                }
            }
        }
        found.sort_by_cached_key(|(version, requirements, _)| {
            let size = demand(requirements.group(), &Profile::default());
            (Reverse((version.spec.priority, size.memory_mib, size.cpu_mhz)), version.job)
        });
        let mut demand = Self::default();
        for (version, requirements, left) in found {
            demand.push(store, version, requirements, left);
        }
        demand
    }

    pub(super) fn unplaced(&self) -> u32 {
        self.needs.iter().fold(0, |sum, need| need.left.saturating_add(sum))
    }

    /// Whether some of it seems to fit on the machine as it is, if that took allocations.
    pub(super) fn could_use(&self, store: &Store, machine: &MachineRecord) -> bool {
        let (id, profile, load) = (&machine.name, &*machine.profile, store.load(machine.id));
        self.needs.iter().any(|need| {
            let has_room = |(tally, limit): &(usize, u32)| match &self.tallies[*tally] {
                it if it.is_unique => load.live.values().all(|job| *job != need.job),
                it => it.operand.on(id, profile).is_some_and(|value| it.count(value) < *limit),
            };
            let it = &need.requirements;
            it.takes(id, profile).is_some_and(|takes| profile.usable().holds(load.used.plus(takes)))
                && it.ports().iter().all(|port| !port.is_exclusive() || !load.ports.contains_key(&port.value))
                && it.devices_on(id, profile, &load.devices).is_some()
                && need.limits.iter().all(has_room)
        })
    }

    fn push(&mut self, store: &Store, version: &VersionRecord, requirements: Requirements, left: u32) {
        let group = requirements.group().name.as_str();
        let limits = requirements.limits();
        let limits = limits
            .map(|(it, limit, group)| (self.tally(store, version, group, it, Purpose::Limit), limit))
            .collect();
        let spreads = requirements.spreads().iter();
        let spreads = spreads
            .map(|it| (self.tally(store, version, Some(group), &it.attribute, Purpose::Spread), it.clone()))
            .collect();
        let label = format!("group {group:?} of job {:?}", store.jobs[version.job].name.to_string());
        self.needs.push(Need { job: version.job, requirements, label, left, limits, spreads });
    }

    fn tally(
        &mut self,
        store: &Store,
        version: &VersionRecord,
        group: Option<&str>,
        attribute: &str,
        purpose: Purpose,
    ) -> usize {
        let key = (version.job, group.map(Into::into), attribute.to_string(), purpose);
        *self.positions.entry(key).or_insert_with(|| {
            let mut tally = Tally {
                attribute: attribute.into(),
                operand: Operand::new(attribute),
                is_unique: attribute.contains(".unique."),
                counts: BTreeMap::new(),
            };
            if !tally.is_unique {
                count_running(store, version, group, purpose, &mut tally);
            }
            self.tallies.push(tally);
            self.tallies.len() - 1
        })
    }
}

/// What a tally is for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Purpose {
    /// A spread is about where the group ends up, once all older allocations have made way.
    Spread,
    /// A limit must hold for the very next placement, for which at most one makes way.
    Limit,
}

/// Counts the allocations that will still be there when the blocked ones are placed. None makes way
/// for a canary or a surge.
fn count_running(
    store: &Store,
    version: &VersionRecord,
    group: Option<&str>,
    purpose: Purpose,
    tally: &mut Tally,
) {
    let groups = store.job_index(version.job).groups.iter();
    for (name, index) in groups.filter(|(name, _)| group.is_none_or(|group| group == &***name)) {
        let progress = rules::unfinished_deployment(store, version.job).and_then(|it| it.group(name));
        let updates = !progress.is_some_and(|it| it.awaits_promotion());
        // Missing and displaced allocations are placed before any update.
        let is_full = index.displaced.is_empty()
            && version.spec.group(name).is_some_and(|it| index.holders >= it.count);
        let older = index.cohorts.iter().filter(|(it, _)| it.version != version.id);
        let next =
            older.filter_map(|(_, members)| members.first()).min().filter(|_| is_full).map(|(_, id)| *id);
        let makes_way = |it: &AllocationRecord| match purpose {
            Purpose::Spread => updates && it.version != version.id,
            Purpose::Limit => updates && progress.is_none_or(|it| it.max_surge == 0) && Some(it.id) == next,
        };
        let allocations = index.cohorts.values().flatten().map(|(_, id)| &store.allocations[*id]);
        let outgoing = index.relieving.iter().filter_map(|id| store.allocations[*id].detail().relieves);
        let allocations = allocations.chain(outgoing.filter_map(|id| store.allocations.get(id)));
        let staying = allocations.filter(|it| it.is_live() && !makes_way(it));
        for machine in staying.filter_map(|it| store.machines.get(it.machine)) {
            if let Some(value) = tally.operand.on(&machine.name, &machine.profile) {
                tally.add(value.into());
            }
        }
    }
}
