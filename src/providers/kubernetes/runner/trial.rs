//! The proof that an allocation has been well for its `min_healthy_time`.
//!
//! A pod can show a container as running long after it has exited, so the time alone proves nothing.
//! When it is up, the kubelet is asked twice, one question after the other's answer. A kubelet answers
//! from a look at its containers that is newer than its previous answer. So the second answer is from
//! after the first question, and if the same containers still run there, they have run throughout.

use serde_json::Value;

use crate::manifests::allocation::question::{ask, can_answer, has_answered};
use crate::model::{Assignment, Health, Report, Timestamp};
use crate::rollout::HealthRules;

const QUESTIONS: u64 = 2;

#[derive(Default)]
pub(super) struct Trial {
    /// Since when the pod has shown all well, and the sum of the restarts then.
    well_since: Option<(Timestamp, u64)>,
    /// The number of the question that awaits its answer.
    open: Option<u64>,
    answers: u64,
    is_passed: bool,
}

/// What a trial needs next.
pub(super) enum Need {
    /// Nothing until the pod changes.
    News,
    Time(Timestamp),
    /// This patch to the pod.
    Question(Value),
    /// To be reported healthy. It says this once.
    Verdict,
}

impl Trial {
    /// `report` is what `pod` says now.
    pub(super) fn look(
        &mut self,
        pod: &Value,
        report: &Report,
        assignment: &Assignment,
        now: Timestamp,
    ) -> Need {
        let (allocation, group) = (&assignment.allocation, assignment.group());
        let rules = HealthRules::of(allocation.deployment, group);
        let is_open = allocation.health == Health::Unset && !self.is_passed;
        let Some(time) = rules.time_to_confirm().filter(|_| is_open) else { return Need::News };
        let restarts = report.tasks.iter().map(|task| u64::from(task.restarts)).sum();
        let is_well = rules.is_well(report, group);
        if !is_well || self.well_since.is_some_and(|(_, before)| before != restarts) {
            *self = Self::default();
        }
        if !is_well {
            return Need::News;
        }
        let due = self.well_since.get_or_insert((now, restarts)).0 + time;
        if now < due {
            return Need::Time(due);
        }
        if self.open.take_if(|number| has_answered(pod, *number)).is_some() {
            self.answers += 1;
        }
        self.is_passed = self.answers == QUESTIONS || !can_answer(pod);
        if self.is_passed {
            return Need::Verdict;
        }
        // The number only has to differ from those of earlier questions.
        let number =
            *self.open.get_or_insert(now.since(Timestamp::default()).as_micros() as u64 + self.answers);
        ask(pod, number).map_or(Need::News, Need::Question)
    }
}
