//! When the engine should hear of the fleet's pods that no call has named.

use std::time::Duration;

use crate::control::{AT_ONCE, earliest};
use crate::model::{Stray, Timestamp};

/// Most such pods are about to be adopted, so changes are gathered for this long.
const DEBOUNCE: Duration = Duration::from_secs(2);

pub(super) struct StrayPods {
    /// By name.
    reported: Vec<Stray>,
    reported_at: Timestamp,
    due: Option<Timestamp>,
}

impl StrayPods {
    /// Those that are there at the start are told at once.
    pub(super) fn new() -> Self {
        Self { reported: Vec::new(), reported_at: AT_ONCE, due: Some(AT_ONCE) }
    }

    /// A pod that no call has named has come, changed or gone.
    pub(super) fn touch(&mut self, now: Timestamp) {
        self.due = earliest([self.due, Some(now + DEBOUNCE)]);
    }

    /// A call has named this pod.
    pub(super) fn track(&mut self, name: &str) {
        if self.reported.binary_search_by(|it| it.name.as_str().cmp(name)).is_ok() {
            self.touch(self.reported_at);
        }
    }

    pub(super) fn deadline(&self) -> Option<Timestamp> {
        self.due
    }

    /// All of them, if it is time and they have changed. `present` has them by name.
    pub(super) fn take_report(
        &mut self,
        present: impl Iterator<Item = Stray>,
        now: Timestamp,
    ) -> Option<Vec<Stray>> {
        self.due.take_if(|due| *due <= now)?;
        let before = std::mem::replace(&mut self.reported, present.collect());
        self.reported_at = now;
        (before != self.reported).then(|| self.reported.clone())
    }
}
