//! What Nomad's allocations and evaluations say of one another, and the engine's records do not.

use std::rc::Rc;

use super::exchange::Exchange;
use super::http::{Outcome, if_found};
use crate::{Allocation, Evaluation, EvaluationId, EvaluationStatus, Filter, JobId, JobVersion};

/// A job's current version and its evaluations. A request reads them once.
pub(super) struct Schedule {
    pub version: Option<JobVersion>,
    /// Those that have run, by the index that they saw.
    run: Vec<Evaluation>,
    blocked: Option<Evaluation>,
}

impl Schedule {
    /// An evaluation places between its look at the store and its own last write.
    pub(super) fn placer(&self, allocation: &Allocation) -> Option<EvaluationId> {
        let earlier = &self.run[..self.run.partition_point(|it| it.seen_index < allocation.create_index)];
        earlier.last().filter(|it| allocation.create_index <= it.modify_index).map(|it| it.id)
    }

    /// Here the job's blocked evaluation has what could not be placed. Nomad's clients look for it in the one that they
    /// asked for, which is right unless the job has got another version since.
    pub(super) fn blocked_after(&self, evaluation: &Evaluation) -> Option<&Evaluation> {
        let is_current = self.version.as_ref()?.submitted_at <= evaluation.created_at;
        self.blocked.as_ref().filter(|_| is_current && evaluation.status == EvaluationStatus::Complete)
    }
}

impl Exchange<'_> {
    pub(super) fn schedule(&self, job: &JobId) -> Outcome<Rc<Schedule>> {
        if let Some(known) = self.schedules.borrow().get(job) {
            return Ok(known.clone());
        }
        let mut run = self.records::<Evaluation>(Filter::job(job)).collect::<Outcome<Vec<_>>>()?;
        let blocked = run.iter().find(|it| it.status == EvaluationStatus::Blocked).cloned();
        run.retain(|it| it.seen_index > 0);
        run.sort_by_key(|it| (it.seen_index, std::cmp::Reverse(it.id)));
        let version = if_found(self.engine.jobs().versions(job))?.into_iter().flatten().next();
        let schedule = Rc::new(Schedule { version, run, blocked });
        self.schedules.borrow_mut().insert(job.clone(), schedule.clone());
        Ok(schedule)
    }
}
