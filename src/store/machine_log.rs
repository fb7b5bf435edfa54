//! Which machines changed lately, so that placement can mend its caches instead of rebuilding them.

use std::collections::VecDeque;

use super::{MachineKey, Store};

const KEPT: usize = 8192;

/// The machines whose live allocations or profile changed, oldest first. Undoing is a change too.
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
}

impl Store {
    /// The present moment, for [`Self::machines_changed_since`].
    pub(crate) fn machine_log_position(&self) -> u64 {
        self.indexes.machine_log.total
    }

    /// The machines whose live allocations or profile changed since `mark`, with repeats. `None`
    /// if that is too long ago.
    pub(crate) fn machines_changed_since(
        &self,
        mark: u64,
    ) -> Option<impl ExactSizeIterator<Item = MachineKey>> {
        let machine_log = &self.indexes.machine_log;
        let length = usize::try_from(machine_log.total.checked_sub(mark)?).ok()?;
        Some(machine_log.recent.range(machine_log.recent.len().checked_sub(length)?..).copied())
    }
}
