//! The evaluations that wait for a scheduler, in the order of their [`Rank`].

use std::cmp::Reverse;

use crate::control::Timers;
use crate::model::{EvaluationId, EvaluationStatus, Timestamp, Trigger};
use crate::store::{EvaluationRecord, Store, VecSet};

/// An evaluation's place in line: system jobs for a new machine first, then the highest priority, then those
/// that replace allocations which a job has lost, then the oldest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    goes_first: Reverse<bool>,
    priority: Reverse<u32>,
    replaces: Reverse<bool>,
    pub evaluation: EvaluationId,
}

impl Rank {
    fn of(it: &EvaluationRecord) -> Self {
        use Trigger::{AllocationFailure, AllocationStop, MachineDrain, MachineUpdate, Preemption};
        let replaces = matches!(
            it.trigger,
            MachineUpdate | MachineDrain | AllocationFailure | AllocationStop | Preemption
        );
        Self {
            goes_first: Reverse(it.goes_first),
            priority: Reverse(it.priority),
            replaces: Reverse(replaces),
            evaluation: it.id,
        }
    }

    /// A blocked evaluation stands for whatever its job lacks at present.
    pub(super) fn of_blocked(store: &Store, it: &EvaluationRecord) -> Self {
        let index = store.job_index(it.job);
        let is_displaced = index.groups.values().any(|group| !group.displaced.is_empty());
        Self {
            goes_first: Reverse(false),
            priority: Reverse(store.current_version(it.job).spec.priority),
            replaces: Reverse(is_displaced || index.slots.failed > index.slots.spent),
            evaluation: it.id,
        }
    }
}

#[derive(Default)]
pub(super) struct Queue {
    ready: VecSet<Rank>,
    later: Timers<EvaluationId>,
}

impl Queue {
    pub(super) fn of(store: &Store, now: Timestamp) -> Self {
        let mut queue = Self::default();
        for it in store.evaluations.iter() {
            queue.note(store, it.id, None, now);
        }
        queue
    }

    /// Follows a change of an evaluation.
    pub(super) fn note(
        &mut self,
        store: &Store,
        id: EvaluationId,
        before: Option<&EvaluationRecord>,
        now: Timestamp,
    ) {
        match store.evaluations.get(id) {
            Some(it) if it.is_runnable(now) => self.push(it),
            Some(it) if it.status == EvaluationStatus::Pending => self.later.set(id, it.not_before),
            Some(it) if it.status == EvaluationStatus::Blocked => {}
            _ => {
                if let Some(before) = before {
                    self.ready.remove(&Rank::of(before));
                }
                self.later.set(id, None);
            }
        }
    }

    pub(super) fn push(&mut self, evaluation: &EvaluationRecord) {
        self.ready.insert(Rank::of(evaluation));
    }

    /// Makes ready those whose time has come.
    pub(super) fn wake(&mut self, store: &Store, now: Timestamp) {
        while let Some(id) = self.later.pop(now) {
            self.note(store, id, None, now);
        }
    }

    pub(super) fn first(&self) -> Option<Rank> {
        self.ready.first().copied()
    }

    pub(super) fn pop(&mut self) -> Option<EvaluationId> {
        self.ready.pop_first().map(|rank| rank.evaluation)
    }

    pub(super) fn ready(&self) -> impl Iterator<Item = EvaluationId> {
        self.ready.iter().map(|rank| rank.evaluation)
    }

    /// When the next timed evaluation becomes ready.
    pub(super) fn next_wake(&self) -> Option<Timestamp> {
        self.later.next()
    }
}
