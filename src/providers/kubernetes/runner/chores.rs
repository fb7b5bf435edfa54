//! The work that waits for kubelets or for the engine, and so must not hold up the reports.

use std::collections::BTreeMap;

use crate::control::{Timers, earliest};
use crate::model::Timestamp;

/// What to do for the pod of this name.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Chore {
    /// Bring it its disk.
    Migrate(String),
    /// Keep its logs, and delete it.
    Remove(String),
    /// Bring its files up to date, and make it if it has waited for them.
    Render(String),
}

/// Repeated chores merge, and one thread has each. A chore that is added while it is being done is done again.
#[derive(Default)]
pub(super) struct Chores {
    due: Timers<Chore>,
    /// Each with when it is due again.
    taken: BTreeMap<Chore, Option<Timestamp>>,
}

impl Chores {
    pub(super) fn add(&mut self, chore: Chore, time: Timestamp) {
        match self.taken.get_mut(&chore) {
            Some(again) => *again = earliest([*again, Some(time)]),
            None => self.due.set(chore.clone(), earliest([self.due.get(&chore), Some(time)])),
        }
    }

    pub(super) fn take(&mut self, now: Timestamp) -> Option<Chore> {
        let chore = self.due.pop(now)?;
        self.taken.insert(chore.clone(), None);
        Some(chore)
    }

    pub(super) fn finish(&mut self, chore: Chore, next: Option<Timestamp>) {
        let again = self.taken.remove(&chore).flatten();
        self.due.set(chore, earliest([again, next]));
    }

    pub(super) fn deadline(&self) -> Option<Timestamp> {
        self.due.next()
    }
}
