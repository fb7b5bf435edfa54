//! The groups of one job that have found no room, when they are many.
//!
//! They are set aside with what they lack, and an evaluation tries only the first few for which a
//! machine that has changed may have room. If room is left after that, the next tries twice as many.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::reconcile::Memo;
use crate::fit::Lack;
use crate::model::Shortfall;
use crate::store::{MachineKey, Store};

/// A job with no more shortfalls than this has them all tried each time.
pub(super) const FEW: usize = 16;

#[derive(Default)]
pub(super) struct UnplacedGroups {
    groups: BTreeMap<Arc<str>, Vec<(Arc<Shortfall>, Lack)>>,
    by_lack: FxHashMap<Lack, BTreeSet<Arc<str>>>,
    /// Those that the memo has yet to set aside.
    new: Vec<Arc<str>>,
    /// All have been tried on what changed before this.
    seen: Mark,
    /// The last evaluation's start, and whether it left some that might have had room.
    began: Mark,
    has_untried: bool,
    /// How many evaluations in a row have left room unused.
    doublings: u32,
}

/// A point in the store's two logs of machines.
#[derive(Clone, Copy, Default)]
struct Mark {
    loads: u64,
    offers: u64,
}

impl UnplacedGroups {
    pub(super) fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    /// Has the memo pass over all of them in the evaluation that begins.
    pub(super) fn wake_all(&mut self, store: &Store, memo: &mut Memo) {
        for group in self.groups.keys() {
            memo.wake(group);
        }
        *self = Self { began: Mark::of(store), ..Self::default() };
    }

    /// The same for the first that may have room.
    pub(super) fn wake_some(&mut self, store: &Store, memo: &mut Memo) {
        let changed = if self.is_empty() { None } else { self.changed_machines(store) };
        let Some(changed) = changed else {
            return self.wake_all(store, memo);
        };
        for group in self.new.drain(..) {
            memo.set_aside(&group);
        }
        let most = FEW << self.doublings;
        let met = self.by_lack.iter().filter(|(lack, _)| is_met(store, lack, &changed));
        let mut hopeful = Vec::from_iter(met.flat_map(|(_, groups)| groups.iter().take(most + 1)));
        (self.began, self.has_untried) = (Mark::of(store), hopeful.len() > most);
        if self.has_untried {
            hopeful.select_nth_unstable(most);
        }
        for group in hopeful.into_iter().take(most) {
            memo.wake(group);
        }
    }

    /// Drops a group that the evaluation passes over.
    pub(super) fn forget(&mut self, group: &str) {
        for (_, lack) in self.groups.remove(group).into_iter().flatten() {
            if self.by_lack.get_mut(&lack).is_some_and(|groups| groups.remove(group) && groups.is_empty()) {
                self.by_lack.remove(&lack);
            }
        }
    }

    /// Adds what the evaluation could not place, and returns all the job's shortfalls and lacks.
    pub(super) fn merge(
        &mut self,
        shortfalls: Vec<Shortfall>,
        lacks: Vec<Lack>,
    ) -> (Vec<Arc<Shortfall>>, Vec<Lack>) {
        if self.is_empty() && shortfalls.len() <= FEW {
            return (shortfalls.into_iter().map(Arc::new).collect(), lacks);
        }
        for (shortfall, lack) in shortfalls.into_iter().zip(lacks) {
            let group: Arc<str> = shortfall.group.as_str().into();
            self.by_lack.entry(lack.clone()).or_default().insert(group.clone());
            self.groups.entry(group.clone()).or_default().push((Arc::new(shortfall), lack));
            self.new.push(group);
        }
        self.new.retain(|group| self.groups[group].iter().all(|(_, lack)| !lack.spans_machines()));
        let all = self.groups.values().flatten().map(|(shortfall, _)| shortfall.clone());
        (all.collect(), self.by_lack.keys().cloned().collect())
    }

    /// Ends the evaluation, and says whether another must follow for groups that it did not try.
    pub(super) fn needs_another_pass(&mut self, store: &Store) -> bool {
        let has_room = |changed: BTreeSet<_>| self.by_lack.keys().any(|lack| is_met(store, lack, &changed));
        let again = self.has_untried && self.changed_machines(store).is_none_or(has_room);
        (self.seen, self.doublings) = if again { (self.seen, self.doublings + 1) } else { (self.began, 0) };
        again
    }

    /// None if the logs do not reach back far enough.
    fn changed_machines(&self, store: &Store) -> Option<BTreeSet<MachineKey>> {
        let loads = store.machines_changed_since(self.seen.loads)?;
        Some(loads.chain(store.offers_changed_since(self.seen.offers)?).collect())
    }
}

impl Mark {
    fn of(store: &Store) -> Self {
        Self { loads: store.machine_log_position(), offers: store.offer_generation() }
    }
}

fn is_met(store: &Store, lack: &Lack, machines: &BTreeSet<MachineKey>) -> bool {
    machines.iter().any(|machine| lack.is_met_on(store, *machine))
}
