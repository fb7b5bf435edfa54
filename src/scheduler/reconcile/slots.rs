//! Which of a group's holders have a slot that the job does not want.

use super::pass::Pass;
use super::{spread, surplus};
use crate::scheduler::plan::Action;
use crate::store::AllocationRecord;

impl<'a> Pass<'a> {
    /// For a group that the job no longer has, or a job that is stopped.
    pub(super) fn stop_all(&mut self) {
        self.match_count(0);
    }

    /// A service wants `count` slots, on any machines. Canaries that await promotion come on top. Stops the
    /// holders beyond that, and returns how many slots nothing holds.
    pub(super) fn match_count(&mut self, count: u32) -> u32 {
        let (store, index) = (self.job.store, self.index);
        let regular = index.holders - self.changes.stop - self.count_canaries();
        let promoted = self.job.deployment.filter(|_| self.progress.is_some_and(|it| it.promoted));
        let mut surplus = regular.saturating_sub(count);
        self.stop_some(surplus::cheapest(store, index, promoted.map(|it| it.id)), &mut surplus);
        if let Some(group) = self.group.filter(|_| surplus > 0 && count > 0) {
            let holders = surplus::highest(store, index).filter(|it| self.may_be_surplus(it));
            let unwanted = spread::least_needed(store, &self.job.version.spec, group, holders, surplus);
            self.stop_some(unwanted.into_iter(), &mut surplus);
        }
        self.stop_some(surplus::highest(store, index), &mut surplus);
        count.saturating_sub(regular)
    }

    fn may_be_surplus(&self, allocation: &AllocationRecord) -> bool {
        !self.is_unpromoted_canary(allocation) && !self.gone.contains(&allocation.id)
    }

    fn stop_some(&mut self, mut candidates: impl Iterator<Item = &'a AllocationRecord>, surplus: &mut u32) {
        while *surplus > 0
            && let Some(allocation) = candidates.next()
        {
            if self.may_be_surplus(allocation) {
                self.stop(allocation);
                *surplus -= 1;
            }
        }
    }

    /// Stops the disconnected allocations whose replacements have given up their slots.
    pub(super) fn stop_needless_standbys(&mut self) {
        for id in &self.index.standby {
            if self.names.holders(self.job.store.allocations[*id].index) == 0 {
                self.actions.push(Action::Stop(*id));
            }
        }
    }
}
