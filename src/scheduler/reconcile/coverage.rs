//! What a group of a system or sysbatch job still has to do on each machine. It lasts from one pass to the
//! next, so that a pass looks only at the machines that have changed.

use std::collections::BTreeSet;

use crate::scheduler::plan::Target;
use crate::store::{GroupIndex, MachineKey, Store};

/// A machine is in at most one of the sets, and in none if all is done there.
#[derive(Default)]
pub(super) struct Coverage {
    /// It lacks an allocation, and may have room.
    pub vacant: BTreeSet<MachineKey>,
    /// It lacks one, and has no room.
    pub full: BTreeSet<MachineKey>,
    /// Its allocation must be replaced. Those that are not healthy go first.
    pub ailing: BTreeSet<MachineKey>,
    pub outdated: BTreeSet<MachineKey>,
    /// It must be replaced, and there is no room for the new one.
    pub cramped: BTreeSet<MachineKey>,
    /// It has an older version, and does not suit the current one.
    pub unwanted: BTreeSet<MachineKey>,
    /// It went down before its allocation had a verdict, and is waited for.
    pub cut_off: BTreeSet<MachineKey>,
    /// Those to look at again, whatever the store's logs say.
    pub changed: BTreeSet<MachineKey>,
    /// The version for which the full ones have no room.
    target: Option<Target>,
    /// Where the store's logs of loads and of offers were at the last pass.
    marks: Option<(u64, u64)>,
}

impl Coverage {
    /// Takes the machines that need a look out of all the sets.
    pub(super) fn take_changed(&mut self, store: &Store, index: &GroupIndex) -> BTreeSet<MachineKey> {
        let marks = self.marks.replace((store.machine_log_position(), store.offer_generation()));
        let logged = marks.and_then(|(loads, offers)| {
            Some(store.machines_changed_since(loads)?.chain(store.offers_changed_since(offers)?))
        });
        let Some(logged) = logged else {
            *self = Self { marks: self.marks, ..Self::default() };
            return store.machines.iter().map(|it| it.id).chain(index.by_machine.keys().copied()).collect();
        };
        let mut changed = std::mem::take(&mut self.changed);
        changed.extend(logged);
        let Self { vacant, full, ailing, outdated, cramped, unwanted, cut_off, .. } = self;
        for set in [vacant, full, ailing, outdated, cramped, unwanted, cut_off]
            .into_iter()
            .filter(|set| !set.is_empty())
        {
            for key in &changed {
                set.remove(key);
            }
        }
        changed
    }

    /// Says which version the vacant machines get.
    pub(super) fn aim_at(&mut self, target: Target) {
        if self.target.replace(target) != Some(target) {
            self.vacant.append(&mut self.full);
        }
    }

    /// How many allocations must be replaced.
    pub(super) fn count_outdated(&self) -> u32 {
        (self.ailing.len() + self.outdated.len() + self.cramped.len()) as u32
    }
}
