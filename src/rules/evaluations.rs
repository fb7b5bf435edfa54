//! Asking for a job to be scheduled, and ending that request.

use std::collections::BTreeSet;

use crate::model::{EvaluationId, EvaluationStatus, Index, Timestamp, Trigger};
use crate::store::{EvaluationRecord, JobKey, Tx};

/// Asks for the job to be scheduled. `adjust` may change the request before it is stored.
pub(crate) fn evaluate_with(
    tx: &mut Tx,
    job: JobKey,
    trigger: Trigger,
    adjust: impl FnOnce(&mut EvaluationRecord),
) -> EvaluationId {
    let (priority, created_at) = (tx.current_version(job).spec.priority, tx.now);
    tx.insert(|id| {
        let mut evaluation =
            EvaluationRecord { id, job, priority, trigger, created_at, ..Default::default() };
        adjust(&mut evaluation);
        evaluation
    })
}

/// Asks for the job to be scheduled.
pub(crate) fn evaluate(tx: &mut Tx, job: JobKey, trigger: Trigger) -> EvaluationId {
    evaluate_with(tx, job, trigger, |_| {})
}

/// Completes an evaluation that saw the store at `seen_index` and time `seen_at`, and cancels
/// the job's others that would have seen no more.
pub(crate) fn complete_evaluation(tx: &mut Tx, id: EvaluationId, seen_index: Index, seen_at: Timestamp) {
    tx.update(id, |it: &mut EvaluationRecord| {
        (it.status, it.seen_index) = (EvaluationStatus::Complete, seen_index);
        it.shortfalls.clear();
    });
    let pending = tx.job_index(tx.evaluations[id].job).pending.iter();
    let runnable = pending.take_while(|(not_before, _)| *not_before <= Some(seen_at)).map(|(_, id)| *id);
    let needless = runnable.filter(|id| tx.evaluations[*id].stamps.created <= seen_index);
    for id in BTreeSet::from_iter(needless) {
        cancel_evaluation(tx, id);
    }
}

pub(crate) fn cancel_evaluation(tx: &mut Tx, id: EvaluationId) {
    tx.update(id, |it: &mut EvaluationRecord| it.status = EvaluationStatus::Cancelled);
}
