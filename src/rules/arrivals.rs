//! System and sysbatch jobs follow the machines that come, change and go.

use std::collections::BTreeSet;

use super::evaluations::evaluate_with;
use crate::model::Trigger;
use crate::store::{Change, JobKey, MachineRecord, Tx};

/// Has those jobs evaluated in whose pool the changes from `start` on have altered what a machine offers.
pub(super) fn follow_machines(tx: &mut Tx, start: usize) {
    if tx.per_machine_jobs().is_empty() {
        return;
    }
    let mut pools = BTreeSet::new();
    for change in &tx.changes()[start..] {
        let Change::Machine(key, before) = change else { continue };
        let (before, after) = (before.as_deref(), tx.machines.get(*key));
        if after.is_none() || before.and_then(MachineRecord::offer) != after.and_then(MachineRecord::offer) {
            pools.extend(before.into_iter().chain(after).map(|it| &it.profile.pool));
        }
    }
    let jobs = tx.per_machine_jobs().iter().copied().take_while(|_| !pools.is_empty());
    let jobs: Vec<JobKey> =
        jobs.filter(|job| pools.contains(&tx.current_version(*job).spec.node_pool)).collect();
    for job in jobs {
        let goes_first = !tx.jobs[job].job_type.finishes();
        evaluate_with(tx, job, Trigger::MachineUpdate, |it| it.goes_first = goes_first);
    }
}
