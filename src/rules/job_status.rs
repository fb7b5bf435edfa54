//! A job's status, which follows from its allocations and evaluations.

use crate::model::JobStatus;
use crate::model::job::JobType;
use crate::store::{Change, JobKey, JobRecord, Store, Tx};

fn job_status(store: &Store, job: JobKey) -> JobStatus {
    let index = store.job_index(job);
    match store.current_version(job).job_type() {
        JobType::Service if index.live > 0 => JobStatus::Running,
        JobType::Service if index.pending.is_empty() && index.blocked.is_empty() => JobStatus::Dead,
        JobType::Service => JobStatus::Pending,
    }
}

/// Brings up to date the status of each job that the changes from `start` on concern.
pub(super) fn refresh_job_statuses(tx: &mut Tx, start: usize) {
    let concerned = tx.changes()[start..].iter().filter_map(|change| match change {
        Change::Allocation(id, _) => tx.allocations.get(*id).map(|it| it.job),
        Change::Evaluation(id, _) => tx.evaluations.get(*id).map(|it| it.job),
        _ => None,
    });
    let mut last = None;
    let outdated: Vec<JobKey> = concerned
        .filter(|job| last.replace(*job) != Some(*job) && tx.jobs[*job].status != job_status(tx, *job))
        .collect();
    for job in outdated {
        let status = job_status(tx, job);
        tx.update(job, |job: &mut JobRecord| job.status = status);
    }
}
