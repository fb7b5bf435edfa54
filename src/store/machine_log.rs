//! Which machines changed lately, so that placement can mend its caches instead of rebuilding them.

use std::collections::VecDeque;

use super::{MachineKey, Store};

const KEPT: usize = 8192;

/// The machines that changed in some way, oldest first. Undoing is a change too.
#[derive(Default)]
pub(super) struct MachineLog {
    recent: VecDeque<MachineKey>,
    total: u64,
}

impl MachineLog {
    pub(super) fn push(&mut self, machine: MachineKey) {
        if self.recent.len() == KEPT {
            self.recent.pop_front();
        }
        self.recent.push_back(machine);
        self.total += 1;
    }

    fn since(&self, mark: u64) -> Option<impl ExactSizeIterator<Item = MachineKey>> {
        let length = usize::try_from(self.total.checked_sub(mark)?).ok()?;
        Some(self.recent.range(self.recent.len().checked_sub(length)?..).copied())
    }
}

impl Store {
    /// The present moment, for [`Self::machines_changed_since`].
    pub(crate) fn machine_log_position(&self) -> u64 {
        self.indexes.machine_log.total
    }

    /// The machines whose live or crashed allocations, or profile, changed since `mark`, with repeats. `None`
    /// if that is too long ago.
    pub(crate) fn machines_changed_since(
        &self,
        mark: u64,
    ) -> Option<impl ExactSizeIterator<Item = MachineKey>> {
        self.indexes.machine_log.since(mark)
    }

    /// Rises whenever the set of schedulable machines, or the profile of one, changes. It never
    /// falls, not even when a write is undone.
    pub(crate) fn offer_generation(&self) -> u64 {
        self.indexes.offer_log.total
    }

    /// The machines that have raised it since `generation`, with repeats. `None` if that is too long ago.
    pub(crate) fn offers_changed_since(
        &self,
        generation: u64,
    ) -> Option<impl ExactSizeIterator<Item = MachineKey>> {
        self.indexes.offer_log.since(generation)
    }
}
