//! Does it fit, and how well: feasibility, scores and packing.
//!
//! Work is kept at three levels, each for as long as it stays true. The [`Tiers`] list the
//! schedulable machines. [`Candidates`] are those of a tier that one set of [`Rules`] admits, shared by all
//! groups with these rules. [`Rankings`] order the candidates for one group, and follow the
//! store's log of changed machines from one evaluation to the next. A small group's come from a
//! [tree](room_tree) of the candidates instead, and cost too little to keep.

mod candidates;
mod devices;
mod entry;
mod eviction;
mod examined;
mod examiner;
mod expected;
mod explain;
mod fleet;
mod frontier;
mod kept_room;
mod lack;
mod machine_scores;
mod needs;
mod ports;
mod ranking;
mod rankings;
mod requirements;
mod room_tree;
mod rules;
mod score;
mod site;
#[cfg(test)]
mod tests;
mod tiers;
mod usable_devices;
mod value_counts;

use std::collections::VecDeque;
use std::sync::Arc;

use crossbeam::atomic::AtomicCell;

use crate::model::job::Constraint;
use crate::model::{AllocationId, AssignedDevice, Capacity, Preemption};
use crate::store::{AllocationRecord, MachineKey, Ports, Store, VersionKey};
use candidates::Candidates;
use eviction::Evictions;
use examined::Examined;
pub(crate) use examiner::Examiner;
use expected::Expected;
pub(crate) use lack::Lack;
use needs::Needs;
pub(crate) use needs::demand;
pub(crate) use ports::PortNeed;
use rankings::{Rankings, is_worth_mending};
pub(crate) use requirements::Requirements;
use rules::{Filter, Rules};
use tiers::Tiers;

/// How many sets of rules, and how many groups, are remembered. Each costs some tens of bytes a machine,
/// and rules that have a tree about 250.
const REMEMBERED: usize = 32;

/// Where a group's rankings wait between placers.
type RankingCache = Arc<AtomicCell<Option<Box<Rankings>>>>;

struct KnownRules {
    filter: Arc<Filter>,
    /// Those of each tier that was examined.
    candidates: Vec<Examined>,
}

struct KnownGroup {
    version: VersionKey,
    needs: Arc<Needs>,
    /// What its rules have on top of the group's own.
    within: Option<Constraint>,
    cache: RankingCache,
    /// Where the store's log of machines was when its last placer began, if the cache may hold anything.
    ranked_at: Option<u64>,
}

/// Caches that outlive one evaluation. It serves one store: [`clear`](Self::clear) it for another.
pub(crate) struct Fitter {
    pool: Option<Arc<rayon::ThreadPool>>,
    pub preemption: Preemption,
    tiers: Tiers,
    expected: Expected,
    /// In both, the most recently used comes first.
    rules: VecDeque<KnownRules>,
    groups: VecDeque<KnownGroup>,
}

/// Where one allocation can go.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Fit {
    pub machine: MachineKey,
    pub takes: Capacity,
    pub ports: Ports,
    pub devices: Vec<AssignedDevice>,
    /// What must be evicted for it.
    pub victims: Vec<AllocationId>,
    /// What its machine scored, if it was chosen for that.
    pub score: Option<i64>,
}

/// Why it can go nowhere.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum NoRoom {
    AtAll,
    /// Evictions would make room, but the victims' groups cannot spare them now.
    WithinBudgets,
}

impl Fitter {
    /// Large fleets are examined on `pool`. No result depends on it.
    pub(crate) fn new(pool: Option<Arc<rayon::ThreadPool>>) -> Self {
        Self {
            pool,
            preemption: Preemption::default(),
            tiers: Tiers::default(),
            expected: Expected::default(),
            rules: VecDeque::new(),
            groups: VecDeque::new(),
        }
    }

    pub(crate) fn preempting(self, preemption: Preemption) -> Self {
        Self { preemption, ..self }
    }

    pub(crate) fn pool(&self) -> Option<&Arc<rayon::ThreadPool>> {
        self.pool.as_ref()
    }

    pub(crate) fn clear(&mut self) {
        *self = Self::new(self.pool.take()).preempting(self.preemption);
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
        let (is_new_fleet, position) = (self.tiers.catch_up(store), store.machine_log_position());
        for known in self.rules.iter_mut().filter(|_| is_new_fleet) {
            known.candidates.clear();
        }
        // The next ranking gets their memory while the processor's caches still hold it.
        let is_outdated =
            |at: &mut u64| is_new_fleet || !is_worth_mending((position - *at) as usize, store.machines.len());
        for known in &mut self.groups {
            if known.ranked_at.take_if(is_outdated).is_some() {
                known.cache.store(None);
            }
        }
        let known =
            self.known_group(store, version, group, within).expect("a version has the group to place");
        known.ranked_at = Some(position);
        let cache = known.cache.clone();
        let mut rankings = cache.take().map_or_else(|| Rankings::new(known.needs.clone()), |it| *it);
        rankings.catch_up(store, &self.tiers, &mut self.expected);
        for tier in 0..self.tiers.all.len() {
            let fleet = &self.tiers.all[tier].fleet;
            if !fleet.keys.is_empty() && !rankings.has(fleet) {
                self.rank(store, &mut rankings, tier);
            }
        }
        Placer { rankings, cache, evictions: None }
    }

    /// For questions about single machines, which need no ranking. None if the version lacks the group.
    pub(crate) fn examiner(&mut self, store: &Store, version: VersionKey, group: &str) -> Option<Examiner> {
        Some(Examiner(self.known_group(store, version, group, None)?.needs.clone()))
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
        needs.filter.obstacle(&machine.name, profile).is_none()
            && profile.usable().holds(wanted)
            // Version 0.1 gave none.
            && (needs.device_tasks.is_empty() || !allocation.detail().devices.is_empty())
            && needs.distinct_hosts.is_none_or(|scope| needs.count_on(store, scope, machine.id) <= own)
            && needs.property_at_limit(store, machine, own).is_none()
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
            known.version == version.id
                && known.needs.is_for(version, name)
                && known.within.as_ref() == within
        }) {
            let position = store.group_position(version, name)?;
            let rules = Rules::of(&version.spec, &version.spec.groups[position]).within(within);
            let filter = self.known_rules(&rules).filter.clone();
            let preempts = self.preemption.is_on_for(version.spec.job_type());
            let needs = Arc::new(Needs::new(version, position, filter, preempts));
            remember(
                &mut self.groups,
                KnownGroup {
                    version: version.id,
                    needs,
                    within: within.cloned(),
                    cache: RankingCache::default(),
                    ranked_at: None,
                },
            );
        }
        self.groups.front_mut()
    }

    fn known_rules(&mut self, rules: &Rules) -> &mut KnownRules {
        if !promote(&mut self.rules, |known| known.filter.rules == *rules) {
            let filter = Arc::new(Filter::new(rules.clone()));
            remember(&mut self.rules, KnownRules { filter, candidates: Vec::new() });
        }
        &mut self.rules[0]
    }

    fn rank(&mut self, store: &Store, rankings: &mut Rankings, tier: usize) {
        let filter = &rankings.needs.filter;
        if self.rules.front().is_none_or(|it| !Arc::ptr_eq(&it.filter, filter)) {
            self.known_rules(&filter.rules);
        }
        let known = &mut self.rules[0].candidates;
        known.retain(|it| self.tiers.has(&it.candidates.fleet));
        let tier = &mut self.tiers.all[tier];
        let new =
            || Examined::new(store, Candidates::new(store, tier.fleet.clone(), filter, self.pool.as_deref()));
        let examined = find_or_add(known, |it| Arc::ptr_eq(&it.candidates.fleet, &tier.fleet), new);
        rankings.add(store, examined, tier, &mut self.expected);
    }
}

fn find_or_add<T>(all: &mut Vec<T>, is_wanted: impl Fn(&T) -> bool, new: impl FnOnce() -> T) -> &mut T {
    match all.iter().position(is_wanted) {
        Some(at) => &mut all[at],
        None => all.push_mut(new()),
    }
}

/// Moves the entry that is `wanted` to the front, if there is one.
fn promote<T>(recent: &mut VecDeque<T>, wanted: impl Fn(&T) -> bool) -> bool {
    let found = recent.iter().position(wanted);
    if let Some(entry) = found.filter(|at| *at > 0).and_then(|at| recent.remove(at)) {
        recent.push_front(entry);
    }
    found.is_some()
}

fn remember<T>(recent: &mut VecDeque<T>, entry: T) {
    recent.truncate(REMEMBERED - 1);
    recent.push_front(entry);
}

/// One run of placements of one group. While it lives, only its job's allocations and their victims may change.
pub(crate) struct Placer {
    rankings: Rankings,
    cache: RankingCache,
    evictions: Option<Evictions>,
}

impl Placer {
    /// The best-scoring machine of all, ties by machine id. `avoid` lists the machines where a
    /// predecessor failed, and `salt` seeds the choice of dynamic ports. It reserves nothing.
    pub(crate) fn best(&mut self, store: &Store, avoid: &[MachineKey], salt: u64) -> Option<Fit> {
        self.rankings.best(store, avoid, salt)
    }

    /// For when no machine has room: the one where evictions cost least.
    pub(crate) fn best_with_evictions(&mut self, store: &Store, salt: u64) -> Result<Fit, NoRoom> {
        let needs = Some(&*self.rankings.needs).filter(|it| it.preempts).ok_or(NoRoom::AtAll)?;
        self.evictions.get_or_insert_with(|| Evictions::new(store, needs)).best(store, needs, salt)
    }

    pub(crate) fn examiner(&self) -> Examiner {
        Examiner(self.rankings.needs.clone())
    }

    /// Must follow each change of what the job has on `machine`, which need not exist.
    pub(crate) fn refresh(&mut self, store: &Store, machine: MachineKey) {
        self.rankings.refresh(store, machine);
    }
}

impl Drop for Placer {
    fn drop(&mut self) {
        self.cache.store(self.rankings.take_lasting().map(Box::new));
    }
}
