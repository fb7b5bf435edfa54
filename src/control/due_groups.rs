//! Which of a job's groups a controller must look at, so that a change to one costs no look at the rest.

use std::sync::Arc;

use super::{AT_ONCE, Timers};
use crate::model::Timestamp;
use crate::store::{GroupTable, VecSet};

/// A group is due when it is woken, and when its progress differs from what was last seen. At first,
/// that is so of every group in the deployment.
#[derive(Default)]
pub(crate) struct DueGroups {
    seen: GroupTable,
    timers: Timers<Arc<str>>,
}

impl DueGroups {
    pub(crate) fn wake(&mut self, group: &Arc<str>) {
        self.wake_at(group, Some(AT_ONCE));
    }

    /// Replaces the group's timer. Call it for each group that was taken.
    pub(crate) fn wake_at(&mut self, group: &Arc<str>, time: Option<Timestamp>) {
        if self.timers.get(group) != time {
            self.timers.set(group.clone(), time);
        }
    }

    pub(crate) fn take(&mut self, progress: &GroupTable, now: Timestamp) -> VecSet<Arc<str>> {
        let mut due = VecSet::default();
        due.extend(std::iter::from_fn(|| self.timers.pop(now)));
        for group in progress.differing_from(&self.seen) {
            if !due.contains(&*group.name) {
                due.insert(group.name.as_str().into());
            }
        }
        self.seen.clone_from(progress);
        due
    }

    /// The earliest timer.
    pub(crate) fn next(&self) -> Option<Timestamp> {
        self.timers.next()
    }
}
