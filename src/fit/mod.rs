//! Does it fit, and how well: feasibility, scores and packing.
//!
//! Work is kept at three levels, each for as long as it stays true. The [`Fleet`] lists the
//! schedulable machines. [`Candidates`] are those that one set of [`Rules`] admits, shared by all
//! groups with these rules. A [`Ranking`] orders the candidates for one group, and follows the
//! store's log of changed machines from one evaluation to the next.

mod candidates;
mod explain;
mod fleet;
mod lack;
mod needs;
mod ports;
mod ranking;
mod requirements;
mod rules;
mod score;
#[cfg(test)]
mod tests;
mod value_counts;

use std::collections::VecDeque;
use std::sync::Arc;

use crossbeam::atomic::AtomicCell;

use crate::model::job::Constraint;
use crate::model::{AllocationId, Capacity};
use crate::store::{AllocationRecord, MachineKey, Ports, Store, VersionKey};
use candidates::Candidates;
use fleet::{Fleet, Usages};
pub(crate) use lack::Lack;
use needs::Needs;
pub(crate) use needs::demand;
use ranking::Ranking;
pub(crate) use requirements::Requirements;
use rules::{Filter, Rules};
use value_counts::ValueCounts;

/// How many sets of rules, and how many groups, are remembered. Each costs some tens of bytes a machine.
const REMEMBERED: usize = 32;

/// Where a group's ranking waits between placers.
type RankingCache = Arc<AtomicCell<Option<Box<Ranking>>>>;

struct KnownRules {
    filter: Arc<Filter>,
    candidates: Option<Arc<Candidates>>,
}

struct KnownGroup {
    needs: Arc<Needs>,
    /// What its rules have on top of the group's own.
    within: Option<Constraint>,
    cache: RankingCache,
    /// For [`Fitter::still_fits`]: a census for each `distinct_property`, and their mark in the log of machines.
    properties: Option<(Vec<ValueCounts>, u64)>,
}

/// Caches that outlive one evaluation. It serves one store: [`clear`](Self::clear) it for another.
pub(crate) struct Fitter {
    pool: Option<Arc<rayon::ThreadPool>>,
    fleet: Option<(Arc<Fleet>, Usages)>,
    /// In both, the most recently used comes first.
    rules: VecDeque<KnownRules>,
    groups: VecDeque<KnownGroup>,
}

/// Where one allocation can go.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Fit {
    pub machine: MachineKey,
    pub takes: Capacity,
    pub ports: Ports,
}

impl Fitter {
    /// Large fleets are examined on `pool`. No result depends on it.
    pub(crate) fn new(pool: Option<Arc<rayon::ThreadPool>>) -> Self {
        Self { pool, fleet: None, rules: VecDeque::new(), groups: VecDeque::new() }
    }

    pub(crate) fn clear(&mut self) {
        *self = Self::new(self.pool.take());
    }

    /// Starts a run of placements of a group that the version has. If the group was placed lately
    /// and that placer is dropped, this costs only what has changed since.
    pub(crate) fn placer(&mut self, store: &Store, version: VersionKey, group: &str) -> Placer {
        self.placer_within(store, version, group, None)
    }

    /// The same, among the machines that also meet `within`.
    pub(crate) fn placer_within(
        &mut self,
        store: &Store,
        version: VersionKey,
        group: &str,
        within: Option<&Constraint>,
    ) -> Placer {
        let known =
            self.known_group(store, version, group, within).expect("a version has the group to place");
        let (needs, cache) = (known.needs.clone(), known.cache.clone());
        let kept = cache.take().and_then(|mut ranking| ranking.catch_up(store).then_some(ranking));
        let ranking = kept.unwrap_or_else(|| Box::new(self.rank(store, needs.clone())));
        Placer { ranking: Some(ranking), needs, cache }
    }

    /// Whether the allocation's machine meets the version's rules, whatever runs there.
    pub(crate) fn admits(
        &mut self,
        store: &Store,
        version: VersionKey,
        allocation: &AllocationRecord,
    ) -> bool {
        let known = self.known_group(store, version, &allocation.group, None);
        let both = known.zip(store.machines.get(allocation.machine));
        both.is_some_and(|(known, machine)| {
            known.needs.filter.obstacle(&machine.name, &machine.profile).is_none()
        })
    }

    /// Whether the allocation could be updated in place: its machine meets the version's rules and
    /// has room, not counting the allocation itself. The machine need not be schedulable.
    pub(crate) fn still_fits(
        &mut self,
        store: &Store,
        version: VersionKey,
        allocation: &AllocationRecord,
    ) -> bool {
        let Some(machine) = store.machines.get(allocation.machine) else { return false };
        let Some(known) = self.known_group(store, version, &allocation.group, None) else { return false };
        let (needs, profile) = (&known.needs, &*machine.profile);
        let (own, own_takes) = if allocation.is_live() { (1, allocation.takes) } else { Default::default() };
        let wanted = store.load(machine.id).used.minus(own_takes).plus(demand(needs.group(), profile));
        if needs.filter.obstacle(&machine.name, profile).is_some()
            || !profile.usable().holds(wanted)
            || needs.distinct_hosts.is_some_and(|scope| needs.count_on(store, scope, machine.id) > own)
        {
            return false;
        }
        let kept = known.properties.take().and_then(|(mut counts_by_property, mark)| {
            for changed in store.machines_changed_since(mark)? {
                for value_counts in counts_by_property.iter_mut() {
                    value_counts.recount(store, needs, changed, None);
                }
            }
            Some(counts_by_property)
        });
        let counts_by_property = kept.unwrap_or_else(|| ValueCounts::of_properties(store, needs));
        let (counts_by_property, _) =
            known.properties.insert((counts_by_property, store.machine_log_position()));
        let mut limits = needs.filter.rules.properties.iter().zip(&*counts_by_property);
        limits.all(|(property, value_counts)| {
            value_counts.count_beside(machine).saturating_sub(own) < property.limit
        })
    }

    fn known_group(
        &mut self,
        store: &Store,
        version: VersionKey,
        name: &str,
        within: Option<&Constraint>,
    ) -> Option<&mut KnownGroup> {
        // An undone write frees its key for another version, so the key alone proves nothing.
        let version = &store.versions[version];
        if !promote(&mut self.groups, |known| {
            known.needs.is_for(version, name) && known.within.as_ref() == within
        }) {
            let position = store.group_position(version, name)?;
            let rules = Rules::of(&version.spec, &version.spec.groups[position]).within(within);
            let filter = self.known_rules(&rules).filter.clone();
            let needs = Arc::new(Needs::new(version, position, filter));
            remember(
                &mut self.groups,
                KnownGroup {
                    needs,
                    within: within.cloned(),
                    cache: RankingCache::default(),
                    properties: None,
                },
            );
        }
        self.groups.front_mut()
    }

    fn known_rules(&mut self, rules: &Rules) -> &mut KnownRules {
        if !promote(&mut self.rules, |known| known.filter.rules == *rules) {
            let filter = Arc::new(Filter::new(rules.clone()));
            remember(&mut self.rules, KnownRules { filter, candidates: None });
        }
        &mut self.rules[0]
    }

    fn rank(&mut self, store: &Store, needs: Arc<Needs>) -> Ranking {
        let current = self.fleet.take().filter(|(fleet, _)| fleet.is_current(store));
        let (fleet, mut usages) = current.unwrap_or_else(|| {
            for known in &mut self.rules {
                known.candidates = None;
            }
            for known in self.groups.iter() {
                known.cache.store(None);
            }
            (Arc::new(Fleet::new(store)), Usages::default())
        });
        let pool = self.pool.clone();
        let examine = || Arc::new(Candidates::new(store, fleet.clone(), &needs.filter, pool.as_deref()));
        let candidates = self.known_rules(&needs.filter.rules).candidates.get_or_insert_with(examine).clone();
        let ranking = Ranking::new(store, needs, candidates, usages.current(store, &fleet));
        self.fleet = Some((fleet, usages));
        ranking
    }
}

/// Moves the entry that is `wanted` to the front, if there is one.
fn promote<T>(recent: &mut VecDeque<T>, wanted: impl Fn(&T) -> bool) -> bool {
    let found = recent.iter().position(wanted).and_then(|at| recent.remove(at));
    found.map(|entry| recent.push_front(entry)).is_some()
}

fn remember<T>(recent: &mut VecDeque<T>, entry: T) {
    recent.truncate(REMEMBERED - 1);
    recent.push_front(entry);
}

/// One run of placements of one group. While it lives, only its job's allocations may change.
pub(crate) struct Placer {
    /// Present until it is dropped.
    ranking: Option<Box<Ranking>>,
    needs: Arc<Needs>,
    cache: RankingCache,
}

impl Placer {
    /// The best-scoring machine of all, ties by machine id. `avoid` lists the machines where a
    /// predecessor failed, and `salt` seeds the choice of dynamic ports. It reserves nothing.
    pub(crate) fn best(&mut self, store: &Store, avoid: &[MachineKey], salt: u64) -> Option<Fit> {
        self.ranking.as_mut()?.best(store, avoid, salt)
    }

    /// Must follow each change of what the job has on `machine`, which need not exist.
    pub(crate) fn refresh(&mut self, store: &Store, machine: MachineKey) {
        if let Some(ranking) = &mut self.ranking {
            ranking.refresh(store, machine);
        }
    }

    /// Why [`best`](Self::best) found nothing, in words.
    pub(crate) fn explain(&self, store: &Store) -> Vec<String> {
        explain::reasons(store, &self.needs)
    }

    /// What a machine would have to offer, counting the room that `leaving` would give up.
    pub(crate) fn lack(&self, leaving: Option<AllocationId>) -> Lack {
        Lack::new(self.needs.clone(), leaving)
    }
}

impl Drop for Placer {
    fn drop(&mut self) {
        self.cache.store(self.ranking.take());
    }
}
