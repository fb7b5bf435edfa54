//! The allocations that wait for a call of one rank. Each machine and each job has a share of its own,
//! so there is nothing that one of them could fill.

use std::collections::BTreeSet;
use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::model::AllocationId;
use crate::store::{JobKey, MachineKey};

/// The machines that have calls divide this many among them. Beyond its share, allocations wait as records.
const SHARED: usize = 2048;
/// What each machine and each job may have under way in any case.
const LEAST_OF_MACHINE: usize = 4;
const LEAST_OF_JOB: usize = 8;

#[derive(Default)]
struct Share {
    waiting: BTreeSet<AllocationId>,
    sent: usize,
}

struct Shares<K> {
    by_key: FxHashMap<K, Share>,
    /// For each share in which one waits: its calls under way, and the oldest that waits.
    heads: BTreeSet<(usize, AllocationId)>,
}

impl<K> Default for Shares<K> {
    fn default() -> Self {
        Self { by_key: FxHashMap::default(), heads: BTreeSet::new() }
    }
}

impl<K: Hash + Eq + Copy> Shares<K> {
    fn edit(&mut self, key: K, edit: impl FnOnce(&mut Share)) {
        let share = self.by_key.entry(key).or_default();
        let head = |share: &Share| share.waiting.first().map(|id| (share.sent, *id));
        let before = head(share);
        edit(share);
        let after = head(share);
        if before != after {
            if let Some(head) = &before {
                self.heads.remove(head);
            }
            self.heads.extend(after);
        }
        if share.sent == 0 && after.is_none() {
            self.by_key.remove(&key);
        }
    }

    fn next_below(&self, limit: usize) -> Option<AllocationId> {
        self.heads.first().filter(|(sent, _)| *sent < limit).map(|(_, id)| *id)
    }
}

/// Whose shares a call takes.
#[derive(Clone, Copy)]
pub(crate) struct Owners {
    pub machine: MachineKey,
    pub job: JobKey,
}

#[derive(Default)]
pub(super) struct CallLimits {
    machines: Shares<MachineKey>,
    jobs: Shares<JobKey>,
}

impl CallLimits {
    fn edit(&mut self, owners: Owners, edit: impl Fn(&mut Share)) {
        self.machines.edit(owners.machine, &edit);
        self.jobs.edit(owners.job, &edit);
    }

    pub(super) fn join(&mut self, owners: Owners, id: AllocationId) {
        self.edit(owners, |share| _ = share.waiting.insert(id));
    }

    pub(super) fn leave(&mut self, owners: Owners, id: AllocationId) {
        self.edit(owners, |share| _ = share.waiting.remove(&id));
    }

    /// Its call is under way.
    pub(super) fn send(&mut self, owners: Owners, id: AllocationId) {
        self.edit(owners, |share| {
            share.waiting.remove(&id);
            share.sent += 1;
        });
    }

    pub(super) fn finish(&mut self, owners: Owners) {
        self.edit(owners, |share| share.sent -= 1);
    }

    /// The allocation whose turn it is, if its machine or its job has room.
    pub(super) fn next(&self) -> Option<AllocationId> {
        let of_machine = (SHARED / self.machines.by_key.len().max(2)).max(LEAST_OF_MACHINE);
        self.machines.next_below(of_machine).or_else(|| self.jobs.next_below(LEAST_OF_JOB))
    }
}
