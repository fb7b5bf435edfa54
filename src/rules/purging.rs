//! Forgetting a job.

use super::allocations::update_allocation;
use super::evaluations::cancel_evaluation;
use super::versions::{Origin, add_version};
use crate::model::{AllocationId, EvaluationId};
use crate::store::{JobKey, JobRecord, Slot, Tx, stop_reason};

/// Stops the allocations here and now, since no scheduler will see the job again.
pub(crate) fn purge(tx: &mut Tx, job: JobKey) {
    add_version(tx, job, tx.current_version(job).spec.clone(), Origin::Stopped);
    let index = tx.job_index(job);
    let is_wanted =
        |id: &AllocationId| tx.allocations[*id].holds_slot() || tx.allocations[*id].slot() == Slot::Standby;
    let wanted: Vec<AllocationId> = index.allocations.iter().copied().filter(is_wanted).collect();
    let open: Vec<EvaluationId> =
        index.pending.iter().map(|(_, id)| id).chain(&index.blocked).copied().collect();
    for id in wanted {
        update_allocation(tx, id, |it| it.stop(stop_reason::NOT_NEEDED));
    }
    for id in open {
        cancel_evaluation(tx, id);
    }
    tx.update(job, |job: &mut JobRecord| job.purged = true);
}
