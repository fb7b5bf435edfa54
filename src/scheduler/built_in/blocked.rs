//! The blocked evaluations, and which of them are worth running again.
//!
//! Running one looks at every machine, so it is not done on the chance that there is room. Each is
//! filed under what it lacks. When room may have appeared on some machines, a *search* goes through
//! the waiters by rank and tests only those machines. Once a lack is met on none of them, all who
//! share it are passed over. Once the machines are too full for the smallest lack, the search ends.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};
use std::time::Duration;

use super::lacks::Lacks;
use crate::control::AT_ONCE;
use crate::fit::Lack;
use crate::model::{EvaluationId, EvaluationStatus, JobType, Timestamp};
use crate::scheduler::queue::Rank;
use crate::scheduler::unplaced::FEW;
use crate::store::{AllocationRecord, Change, MachineKey, Store};

/// A shortfall's reasons count the machines, so they age as the fleet changes. They are worked out
/// again when nothing else waits, and each time is followed by a rest for each machine, and as for
/// this many more, which is longer for a job with many groups that wait. Rests that were not needed are saved up, so a small fleet's reasons never lag.
const REST_PER_MACHINE: Duration = Duration::from_micros(200);
const REST_BASE: usize = 100;
const MOST_REST_SAVED: Duration = Duration::from_secs(2);
/// The [`Waiter::seen`] of one that has not run since the engine opened, whose lacks are not known.
const UNKNOWN: u64 = 0;

#[derive(Default)]
pub(super) struct Blocked {
    waiters: BTreeMap<EvaluationId, Waiter>,
    lacks: Lacks,
    /// Those whose reasons are the oldest come first.
    by_seen: BTreeSet<(u64, Rank)>,
    /// Those whose own job has let go of something, which may free a distinct value anywhere.
    woken: BTreeSet<Rank>,
    /// Those that would fit by evictions, once a service can spare more.
    awaiting_budgets: BTreeSet<Rank>,
    /// The machines for the next search.
    openings: BTreeSet<MachineKey>,
    /// The machines of the present search.
    searched: Vec<MachineKey>,
    /// How far the search has got among those who are first in line for a lack; none once it has met all.
    cursor: Option<Cursor>,
    /// The next waiter for each lack that the present search has met, with the first of those machines that
    /// may still meet it.
    next_in_line: BTreeMap<Rank, Vec<(Lack, usize)>>,
    /// Counts the changes that age the reasons.
    changes: u64,
    offer_generation: u64,
    rests_until: Timestamp,
}

#[derive(Default)]
struct Cursor {
    passed: Option<Rank>,
    /// The machines of the search before this one are full.
    machine: usize,
}

struct Waiter {
    rank: Rank,
    lacks: Vec<Lack>,
    /// The count of changes when it last ran.
    seen: u64,
}

impl Blocked {
    pub(super) fn of(store: &Store) -> Self {
        let offer_generation = store.offer_generation();
        let mut blocked = Self { changes: UNKNOWN + 1, offer_generation, ..Self::default() };
        for evaluation in store.evaluations.iter().filter(|it| it.status == EvaluationStatus::Blocked) {
            let rank = Rank::of_blocked(store, evaluation);
            blocked.insert(Waiter { rank, lacks: Vec::new(), seen: UNKNOWN });
        }
        blocked
    }

    /// Notes what a blocked evaluation lacks, now that its job has been scheduled.
    pub(super) fn file(&mut self, rank: Rank, lacks: Vec<Lack>) {
        self.forget(rank.evaluation);
        self.insert(Waiter { rank, lacks, seen: self.changes });
    }

    /// The same for one that has kept its reasons, which are therefore due to be worked out again.
    pub(super) fn file_with_old_reasons(&mut self, rank: Rank, lacks: Vec<Lack>) {
        let seen = self.waiters.get(&rank.evaluation).map_or(self.changes, |waiter| waiter.seen);
        self.forget(rank.evaluation);
        self.insert(Waiter { rank, lacks, seen });
    }

    /// Has one that is filed run again whenever a service may be able to spare more.
    pub(super) fn await_budgets(&mut self, rank: Rank) {
        self.awaiting_budgets.insert(rank);
    }

    pub(super) fn awaits_budgets(&self, id: EvaluationId) -> bool {
        self.waiters.get(&id).is_some_and(|it| self.awaiting_budgets.contains(&it.rank))
    }

    fn insert(&mut self, waiter: Waiter) {
        for lack in &waiter.lacks {
            self.lacks.edit(lack, |ranks| _ = ranks.insert(waiter.rank));
        }
        self.by_seen.insert((waiter.seen, waiter.rank));
        self.waiters.insert(waiter.rank.evaluation, waiter);
    }

    pub(super) fn forget(&mut self, id: EvaluationId) {
        let Some(Waiter { rank, lacks, seen }) = self.waiters.remove(&id) else { return };
        self.by_seen.remove(&(seen, rank));
        self.woken.remove(&rank);
        self.awaiting_budgets.remove(&rank);
        for lack in lacks {
            self.lacks.edit(&lack, |ranks| _ = ranks.remove(&rank));
        }
    }

    pub(super) fn observe(&mut self, store: &Store, change: &Change) {
        if !self.awaiting_budgets.is_empty() && may_raise_budget(store, change) {
            self.woken.extend(&self.awaiting_budgets);
        }
        match change {
            Change::Evaluation(id, Some(_))
                if store.evaluations.get(*id).is_none_or(|it| it.status != EvaluationStatus::Blocked) =>
            {
                self.forget(*id);
            }
            Change::Machine(key, before) => {
                let generation = store.offer_generation();
                self.changes +=
                    u64::from(std::mem::replace(&mut self.offer_generation, generation) != generation);
                let offered = before.as_ref().filter(|it| it.is_schedulable()).map(|it| &it.profile);
                match store.machines.get(*key).filter(|it| it.is_schedulable()) {
                    Some(machine) if offered == Some(&machine.profile) => {}
                    Some(_) => drop(self.openings.insert(*key)),
                    None => drop(self.openings.remove(key)),
                }
            }
            Change::Allocation(id, Some(before))
                if before.is_live() && !store.allocations.get(*id).is_some_and(|it| it.is_live()) =>
            {
                self.changes += 1;
                if store.machines.get(before.machine).is_some_and(|it| it.is_schedulable()) {
                    self.openings.insert(before.machine);
                }
                let own = store.blocked_evaluation(before.job).and_then(|it| self.waiters.get(&it.id));
                self.woken.extend(own.map(|it| it.rank));
            }
            // It has given up the room that it kept.
            Change::Allocation(id, Some(before))
                if before.has_crashed()
                    && !store.allocations.get(*id).is_some_and(|it| it.has_crashed())
                    && store.machines.get(before.machine).is_some_and(|it| it.is_schedulable()) =>
            {
                self.changes += 1;
                self.openings.insert(before.machine);
            }
            // A crashed allocation that no longer fits beside it keeps no room.
            Change::Allocation(id, None) => {
                let machine = store.allocations.get(*id).map(|it| it.machine);
                self.openings.extend(machine.filter(|key| store.crashed_on(*key).next().is_some()));
            }
            _ => {}
        }
    }

    /// The first evaluation that may have found room, if it ranks before `rival`. Each machine that
    /// is tested takes one of `tests`; when they are spent, the search waits where it is.
    pub(super) fn next_with_room(
        &mut self,
        store: &Store,
        rival: Option<Rank>,
        tests: &mut usize,
    ) -> Option<EvaluationId> {
        let woken = self.woken.first().copied().filter(|rank| rival.is_none_or(|rival| *rank < rival));
        let found = self.search(store, woken.or(rival), tests);
        found.or_else(|| woken.and_then(|_| self.woken.pop_first())).map(|rank| rank.evaluation)
    }

    fn search(&mut self, store: &Store, rival: Option<Rank>, tests: &mut usize) -> Option<Rank> {
        while *tests > 0 {
            self.meet_next_lacks(store, tests);
            if self.next_in_line.is_empty() && !self.openings.is_empty() {
                self.begin_search();
                *tests = tests.saturating_sub(self.next_in_line.len());
                continue;
            }
            let first = self.next_in_line.first_entry()?;
            if rival.is_some_and(|rival| rival < *first.key()) {
                return None;
            }
            let (rank, lacks) = first.remove_entry();
            let mut has_room = false;
            for (lack, from) in lacks {
                let Some(ranks) = self.lacks.waiters(&lack) else { continue };
                let machines = &self.searched[from..];
                let passed = machines.iter().position(|machine| lack.is_met_on(store, *machine));
                *tests = tests.saturating_sub(passed.map_or(machines.len(), |passed| passed + 1));
                let Some(passed) = passed else { continue };
                has_room |= ranks.contains(&rank);
                if let Some(next) = ranks.range((Excluded(rank), Unbounded)).next() {
                    self.next_in_line.entry(*next).or_default().push((lack, from + passed));
                }
            }
            if has_room {
                return Some(rank);
            }
        }
        None
    }

    fn begin_search(&mut self) {
        self.searched = std::mem::take(&mut self.openings).into_iter().collect();
        self.cursor = Some(Cursor::default());
        for (first, lack) in self.lacks.without_size() {
            self.next_in_line.entry(first).or_default().push((lack.clone(), 0));
        }
    }

    /// Puts the next waiter who is first for some lacks in line, unless another in line goes before it.
    fn meet_next_lacks(&mut self, store: &Store, tests: &mut usize) {
        let Some(cursor) = &mut self.cursor else { return };
        let least = self.lacks.least();
        let is_full = |key: &&MachineKey| {
            store
                .machines
                .get(**key)
                .is_none_or(|it| !it.profile.usable().holds(store.load(it.id).used.plus(least)))
        };
        let full = self.searched[cursor.machine..].iter().take_while(is_full).count();
        (cursor.machine, *tests) = (cursor.machine + full, tests.saturating_sub(full));
        let Some(rank) =
            self.lacks.next_first(cursor.passed).filter(|_| cursor.machine < self.searched.len())
        else {
            self.cursor = None;
            return;
        };
        if self.next_in_line.keys().next().is_some_and(|next| *next < rank) {
            return;
        }
        cursor.passed = Some(rank);
        let line = self.next_in_line.entry(rank).or_default();
        let met = line.len();
        for lack in &self.waiters[&rank.evaluation].lacks {
            let is_first = self.lacks.waiters(lack).and_then(BTreeSet::first) == Some(&rank);
            if is_first && lack.least().is_some() && line[..met].iter().all(|(other, _)| other != lack) {
                line.push((lack.clone(), cursor.machine));
            }
        }
    }

    /// Whether some evaluation may have room that it has not seen.
    pub(super) fn is_searching(&self) -> bool {
        let has_news = !self.openings.is_empty() && !self.lacks.is_empty();
        has_news || self.cursor.is_some() || !self.next_in_line.is_empty() || !self.woken.is_empty()
    }

    /// The evaluation whose reasons are the oldest, if it is time to work them out again.
    pub(super) fn next_outdated(&mut self, store: &Store, now: Timestamp) -> Option<EvaluationId> {
        self.refresh_time().filter(|time| *time <= now)?;
        let (seen, rank) = *self.by_seen.first()?;
        if seen != UNKNOWN {
            let groups = store.evaluations.get(rank.evaluation).map_or(0, |it| it.shortfalls.len());
            let machines =
                u32::try_from((store.machines.len() + REST_BASE) * (1 + groups / FEW)).unwrap_or(u32::MAX);
            self.rests_until =
                self.rests_until.max(now.earlier_by(MOST_REST_SAVED)) + REST_PER_MACHINE * machines;
        }
        Some(rank.evaluation)
    }

    fn refresh_time(&self) -> Option<Timestamp> {
        let (seen, _) = self.by_seen.first().filter(|(seen, _)| *seen < self.changes)?;
        Some(if *seen == UNKNOWN { AT_ONCE } else { self.rests_until })
    }

    pub(super) fn deadline(&self) -> Option<Timestamp> {
        if self.is_searching() { Some(AT_ONCE) } else { self.refresh_time() }
    }
}

fn may_raise_budget(store: &Store, change: &Change) -> bool {
    match change {
        Change::Allocation(id, Some(before)) if before.job_type == JobType::Service => {
            let standing = |it: &AllocationRecord| {
                (it.is_up(), it.is_settled(), it.is_settling_in(), it.is_displaced(), it.canary)
            };
            store.allocations.get(*id).is_some_and(|it| standing(it) != standing(before))
        }
        Change::Deployment(id, Some(before)) => {
            store.deployments.get(*id).is_some_and(|it| it.status != before.status)
        }
        Change::Machine(key, Some(before)) => before.is_suspected() && !store.is_suspected(*key),
        Change::Version(_, None) => true,
        _ => false,
    }
}
