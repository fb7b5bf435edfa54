//! What the analyzer is asked, and what its answers do to a deployment.

use std::time::Duration;

use super::commands::{Revert, evaluate, fail_with};
use crate::control::Turn;
use crate::model::deployment::description;
use crate::model::job::Analysis;
use crate::model::text::one_line;
use crate::model::{
    AllocationId, DeploymentId, DeploymentStatus, GroupProgress, Inquiry, Notice, NoticeKind, StepKind,
    StepProgress, Timestamp, Verdict,
};
use crate::ports::PortError;
use crate::rules;
use crate::store::{DeploymentRecord, Store};

/// The most characters of a reason that are kept.
const REASON_LENGTH: usize = 500;

/// One asking of the analyzer. Its answer counts only while the record still describes it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Round {
    pub(super) deployment: DeploymentId,
    group: String,
    step: u32,
    /// The answers before it, of each kind.
    answers: [u32; 4],
    pub(super) due_at: Timestamp,
}

pub(crate) struct Question {
    pub round: Round,
    pub inquiry: Inquiry,
    pub timeout: Duration,
}

#[derive(Clone)]
pub(crate) struct Answer {
    pub round: Round,
    pub result: Result<Verdict, PortError>,
}

impl Round {
    /// The group's next round, if it is at an analysis.
    pub(super) fn of(deployment: DeploymentId, progress: &GroupProgress) -> Option<Self> {
        let step = progress.step.as_ref().filter(|it| it.kind == StepKind::Analysis)?;
        let answers = [step.passes, step.failures, step.waits, step.errors];
        Some(Self {
            deployment,
            group: progress.name.clone(),
            step: step.number,
            answers,
            due_at: step.due_at?,
        })
    }

    /// What it is about, if it is the next round of a running deployment.
    fn find<'a>(&self, store: &'a Store) -> Option<(&'a DeploymentRecord, &'a StepProgress, &'a Analysis)> {
        let deployment =
            store.deployments.get(self.deployment).filter(|it| it.status == DeploymentStatus::Running)?;
        let progress =
            deployment.group(&self.group).filter(|it| Self::of(deployment.id, it).as_ref() == Some(self))?;
        let step = progress.step.as_ref()?;
        Some((
            deployment,
            step,
            step.analysis(store.group(&store.versions[deployment.version], &self.group)?)?,
        ))
    }
}

impl Question {
    pub(super) fn new(store: &Store, round: Round) -> Option<Self> {
        let (deployment, step, analysis) = round.find(store)?;
        let index = store.group_index(deployment.job, &round.group);
        let side = |is_new: bool| {
            let cohorts = index.cohorts.iter().filter(|(it, _)| (it.version == deployment.version) == is_new);
            let holders = cohorts.flat_map(|(_, members)| members).map(|(_, id)| *id);
            let outgoing = index.relieving.iter().filter_map(|id| store.allocations[*id].detail().relieves);
            let ids = holders.chain(outgoing.filter(|_| !is_new));
            let live = ids.filter(|id| store.allocations.get(*id).is_some_and(|it| it.is_live()));
            let mut ids: Vec<AllocationId> = live.take(Inquiry::MAX_ALLOCATIONS).collect();
            ids.sort_unstable();
            ids.into_iter().map(|id| store.show_allocation(&store.allocations[id])).collect()
        };
        let inquiry = Inquiry {
            name: analysis.name.clone(),
            args: analysis.args.clone(),
            deployment: deployment.id,
            job: store.jobs[deployment.job].job_id(),
            job_version: store.versions[deployment.version].number,
            group: round.group.clone(),
            step: step.clone(),
            old: side(false),
            new: side(true),
        };
        Some(Self { round, inquiry, timeout: analysis.timeout })
    }
}

impl Answer {
    pub(super) fn count(self, turn: &mut Turn) {
        let Some((deployment, step, analysis)) = self.round.find(turn.store) else { return };
        let (id, group, now, mut step) = (deployment.id, &self.round.group, turn.now, step.clone());
        let (counter, reason) = match &self.result {
            Ok(Verdict::Pass(reason)) => (&mut step.passes, reason),
            Ok(Verdict::Fail(reason)) => (&mut step.failures, reason),
            Ok(Verdict::Wait(reason)) => (&mut step.waits, reason),
            Err(PortError::Failed(reason) | PortError::Rejected(reason)) => (&mut step.errors, reason),
        };
        *counter = counter.saturating_add(1);
        (step.reason, step.due_at) = (one_line(reason, REASON_LENGTH), Some(now + analysis.interval));

        let is_fatal = step.failures > analysis.max_failures
            || step.errors > analysis.max_errors
            || matches!(self.result, Err(PortError::Rejected(_)));
        let failure = is_fatal.then(|| {
            let what = if self.result.is_ok() { description::ANALYSIS } else { description::ANALYSIS_ERRORS };
            let colon = if step.reason.is_empty() { "" } else { ": " };
            format!("{what} {:?} of group {group:?}{colon}{}", analysis.name, step.reason)
        });
        let has_passed = step.passes >= analysis.passes;
        if self.result.is_err() && !is_fatal {
            let subject =
                format!("analysis {:?} of {}.{group}", analysis.name, turn.store.jobs[deployment.job].name);
            turn.notices.push(Notice::new(NoticeKind::CallFailed, subject, &step.reason));
        }
        turn.write(|tx| {
            rules::edit_progress(tx, id, group, |progress, _, _| {
                progress.step = Some(step);
                // The other answers are limited in number, so only waiting can go on for ever.
                if !matches!(self.result, Ok(Verdict::Wait(_))) {
                    progress.extend_deadline(now);
                }
            });
            if let Some(cause) = failure {
                fail_with(tx, id, &cause, Revert::Yes);
            } else if has_passed {
                rules::next_step(tx, id, group);
                evaluate(tx, id);
            }
        });
    }
}
