//! An evaluation's record.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::JobKey;
use crate::model::{
    DeploymentId, Error, Evaluation, EvaluationId, EvaluationStatus, EventKind, Index, Removed, Result,
    Shortfall, Timestamp, Trigger, is_default,
};
use crate::store::export::{Audit, Finding, require};
use crate::store::indexes::{Indexes, moved, toggle};
use crate::store::schema::{Behaviour, Independent};
use crate::store::{Stamps, Store, Tx};

const BLOCKED: &str = "created to place remaining allocations";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct EvaluationRecord {
    pub id: EvaluationId,
    pub job: JobKey,
    #[serde(skip_serializing_if = "is_default")]
    pub deployment: Option<DeploymentId>,
    pub priority: u32,
    pub trigger: Trigger,
    /// It goes before those of any priority, so that a new machine's room is not gone when a system job comes.
    #[serde(skip_serializing_if = "is_default")]
    pub goes_first: bool,
    pub status: EvaluationStatus,
    #[serde(skip_serializing_if = "is_default")]
    pub not_before: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub shortfalls: Vec<Arc<Shortfall>>,
    #[serde(skip_serializing_if = "is_default")]
    pub seen_index: Index,
    #[serde(skip_serializing_if = "is_default")]
    pub ended_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub created_at: Timestamp,
    pub stamps: Stamps,
}

impl EvaluationRecord {
    /// Whether it is pending and its time has come.
    pub(crate) fn is_runnable(&self, now: Timestamp) -> bool {
        self.status == EvaluationStatus::Pending && self.not_before.is_none_or(|time| time <= now)
    }

    pub(super) fn shown_shortfalls(&self) -> Vec<Shortfall> {
        self.shortfalls.iter().map(|it| Shortfall::clone(it)).collect()
    }

    /// The last write that it has taken into account, or will. One that waits for a time or for
    /// room may never run, so it stands for nothing.
    fn covers(&self) -> Option<Index> {
        match self.status {
            EvaluationStatus::Pending if self.not_before.is_none() => Some(self.stamps.created),
            EvaluationStatus::Complete | EvaluationStatus::Failed => Some(self.seen_index),
            _ => None,
        }
    }
}

impl Independent for EvaluationRecord {}

impl Behaviour for EvaluationRecord {
    fn reindex(indexes: &mut Indexes, before: Option<&Self>, after: Option<&Self>) {
        let Some(&Self { id, job, .. }) = after.or(before) else { return };
        let job = indexes.job_mut(job);
        moved(before, after, |_| Some(()), |(), present| toggle(&mut job.evaluations, id, present));
        let pending = |it: &Self| (it.status == EvaluationStatus::Pending).then_some(it.not_before);
        moved(before, after, pending, |time, present| toggle(&mut job.pending, (time, id), present));
        let blocked = |it: &Self| (it.status == EvaluationStatus::Blocked).then_some(());
        moved(before, after, blocked, |(), present| toggle(&mut job.blocked, id, present));
        moved(before, after, Self::covers, |index, present| toggle(&mut job.covered, (index, id), present));
    }

    fn keep_invariants(&mut self, _: Option<&Self>, tx: &Tx) {
        if !self.status.is_open() {
            self.ended_at.get_or_insert(tx.now);
        }
    }

    fn audit(&self, audit: &mut Audit) -> Finding {
        let job = audit.store.jobs.get(self.job).ok_or("its job is missing")?;
        require(!job.is_parent, "its job runs nothing itself")?;
        require(!(job.purged && self.status.is_open()), "it is open for a purged job")?;
        if self.status == EvaluationStatus::Blocked {
            audit.unique("blocked evaluation of job", self.job)
        } else {
            Ok(())
        }
    }

    fn event(&self, store: &Store) -> Option<EventKind> {
        Some(EventKind::Evaluation(store.show_evaluation(self)))
    }

    fn removed(&self) -> Option<Removed> {
        Some(Removed::Evaluation(self.id))
    }
}

impl Store {
    pub(crate) fn show_evaluation(&self, it: &EvaluationRecord) -> Evaluation {
        Evaluation {
            id: it.id,
            job: self.jobs[it.job].job_id(),
            deployment: it.deployment,
            priority: it.priority,
            trigger: it.trigger,
            status: it.status,
            description: if it.status == EvaluationStatus::Blocked { BLOCKED } else { "" }.into(),
            not_before: it.not_before,
            shortfalls: it.shown_shortfalls(),
            seen_index: it.seen_index,
            create_index: it.stamps.created,
            modify_index: it.stamps.modified,
            created_at: it.created_at,
        }
    }

    pub(crate) fn evaluation(&self, id: EvaluationId) -> Result<&EvaluationRecord> {
        self.evaluations.get(id).ok_or_else(|| Error::NotFound(format!("unknown evaluation \"{id}\"")))
    }

    /// Whether the job has an evaluation that waits only for the scheduler.
    pub(crate) fn awaits_scheduling(&self, job: JobKey) -> bool {
        self.job_index(job).pending.first().is_some_and(|(not_before, _)| not_before.is_none())
    }

    /// Whether the job has an evaluation that waits for exactly this time.
    pub(crate) fn has_evaluation_at(&self, job: JobKey, time: Timestamp) -> bool {
        let mut later = self.job_index(job).pending.after(&(Some(time), EvaluationId::default()));
        later.next().is_some_and(|(not_before, _)| *not_before == Some(time))
    }

    /// The job's one blocked evaluation.
    pub(crate) fn blocked_evaluation(&self, job: JobKey) -> Option<&EvaluationRecord> {
        Some(&self.evaluations[*self.job_index(job).blocked.first()?])
    }
}
