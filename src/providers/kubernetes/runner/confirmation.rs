//! The proof that an allocation has been well for its `min_healthy_time`.
//!
//! A pod can show a container as running long after it has exited, so the time alone proves nothing.
//! When it is up, the kubelet is asked twice, one question after the other's answer. A kubelet answers
//! from a look at its containers that is newer than its previous answer. So the second answer is from
//! after the first question, and if the same containers still run there, they have run throughout.
//!
//! That holds only as far as the container runtime knows of an exit, and an older kubelet cannot answer.
//! So tasks that no check reaches are first watched for longer, and late news has time to come.

use std::time::Duration;

use serde_json::Value;

use crate::manifests::allocation::question::{ask, can_answer, has_answered};
use crate::manifests::pod_status::LONGEST_WATCH;
use crate::model::job::Group;
use crate::model::{Assignment, CheckStatus, Health, Report, Timestamp};
use crate::rollout::HealthRules;

const QUESTIONS: u64 = 2;
/// How long before the healthy deadline a watch ends, for the verdict to reach the engine in time.
const MARGIN: Duration = Duration::from_secs(3);
/// What the questions need besides.
const TIME_TO_ANSWER: Duration = Duration::from_secs(7);
/// How often to look whether a silent node is back.
const POLL: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct HealthConfirmation {
    /// From when the engine counts the healthy deadline, as near as the runner can tell.
    began: Timestamp,
    /// Whether an earlier runner started the pod, so that nobody knows how long that took.
    is_adopted: bool,
    /// The sum of the restarts at the first look.
    first_restarts: Option<u64>,
    progress: Progress,
}

/// What has been shown since anything was last wrong.
#[derive(Default)]
struct Progress {
    /// Since when the pod has shown all well, and the sum of the restarts then.
    well_since: Option<(Timestamp, u64)>,
    /// The number of the question that awaits its answer.
    open: Option<u64>,
    answers: u64,
    is_passed: bool,
}

/// What a confirmation needs next.
pub(super) enum NextStep {
    /// Nothing until the pod changes.
    AwaitChange,
    Time(Timestamp),
    /// This patch to the pod.
    Question(Value),
    /// To be reported healthy. It says this once.
    Verdict,
}

/// Whether a passing check has reached each task that keeps running. A task has at most one.
fn is_covered_by_checks(report: &Report, group: &Group) -> bool {
    let passing = report.checks.iter().filter(|check| check.status == CheckStatus::Passing);
    passing.count() >= group.tasks.iter().filter(|task| task.runs_once_at().is_none()).count()
}

impl HealthConfirmation {
    pub(super) fn new(now: Timestamp, is_adopted: bool) -> Self {
        Self { began: now, is_adopted, ..Self::default() }
    }

    pub(super) fn is_passed(&self) -> bool {
        self.progress.is_passed
    }

    /// Asks for the whole proof again, by the same deadline.
    pub(super) fn repeat(&mut self) {
        self.progress = Progress::default();
    }

    /// `report` is what `pod` says now, and `is_node_ready` whether its node is ready.
    pub(super) fn reconcile(
        &mut self,
        pod: &Value,
        report: &Report,
        assignment: &Assignment,
        is_node_ready: bool,
        now: Timestamp,
    ) -> NextStep {
        let (allocation, group) = (&assignment.allocation, assignment.group());
        let rules = HealthRules::of(allocation.deployment, group);
        let is_open = allocation.health == Health::Unset && !self.progress.is_passed;
        let Some(time) = rules.time_to_confirm().filter(|_| is_open) else { return NextStep::AwaitChange };
        if !is_node_ready {
            // The engine too begins again when the node is back.
            *self = Self::new(now, true);
            return NextStep::Time(now + POLL);
        }
        let restarts = report.tasks.iter().map(|task| u64::from(task.restarts)).sum();
        let has_restarted = *self.first_restarts.get_or_insert(restarts) != restarts;
        let is_well = rules.is_well(report, group);
        if !is_well || self.progress.well_since.is_some_and(|(_, before)| before != restarts) {
            self.repeat();
        }
        if !is_well {
            return NextStep::AwaitChange;
        }
        let progress = &mut self.progress;
        let since = progress.well_since.get_or_insert((now, restarts)).0;
        let mut due = since + time;
        if !is_covered_by_checks(report, group) {
            // A runtime that is slow to start a container is slow to notice its exit.
            let start = (can_answer(pod) && !self.is_adopted).then(|| since.since(self.began));
            let end = due + start.map_or(LONGEST_WATCH, |start| start.min(LONGEST_WATCH));
            let margin = if can_answer(pod) { MARGIN + TIME_TO_ANSWER } else { MARGIN };
            let last = self.began + rules.healthy_deadline.saturating_sub(margin);
            // A crash loop must not pass by running just when the deadline is near.
            due = if has_restarted { end } else { last.clamp(due, end) };
        }
        if now < due {
            return NextStep::Time(due);
        }
        if progress.open.take_if(|number| has_answered(pod, *number)).is_some() {
            progress.answers += 1;
        }
        progress.is_passed = progress.answers == QUESTIONS || !can_answer(pod);
        if progress.is_passed {
            return NextStep::Verdict;
        }
        // The number only has to differ from those of earlier questions.
        let number = *progress
            .open
            .get_or_insert(now.since(Timestamp::default()).as_micros() as u64 + progress.answers);
        ask(pod, number).map_or(NextStep::AwaitChange, NextStep::Question)
    }
}
