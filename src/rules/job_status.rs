//! A job's status and outcome, which follow from its allocations and evaluations.

use std::collections::BTreeSet;

use super::versions::touch_job;
use crate::model::{JobOutcome, JobStatus, JobType};
use crate::store::{Change, JobKey, JobRecord, Store, Tx};

fn status(store: &Store, job: &JobRecord) -> JobStatus {
    let index = store.job_index(job.id);
    if job.is_parent || job.job_type == JobType::System {
        if store.current_version(job.id).stopped { JobStatus::Dead } else { JobStatus::Running }
    } else if index.live > 0 {
        JobStatus::Running
    } else if index.pending.is_empty() && index.blocked.is_empty() && index.slots.withheld == 0 {
        JobStatus::Dead
    } else {
        JobStatus::Pending
    }
}

fn outcome(store: &Store, job: &JobRecord) -> JobOutcome {
    if !job.job_type.finishes() || job.is_parent {
        return JobOutcome::Unfinished;
    }
    let (index, version) = (store.job_index(job.id), store.current_version(job.id));
    let slots = &index.slots;
    // A timed evaluation may outlast the failure that it was for.
    let may_reschedule = slots.failed > slots.spent && !index.pending.is_empty();
    let is_waiting = may_reschedule || !index.blocked.is_empty() || store.awaits_scheduling(job.id);
    if index.live + slots.withheld > 0 || is_waiting {
        return JobOutcome::Unfinished;
    }
    let count: u32 = version.spec.groups.iter().map(|group| group.count).sum();
    let needed = if job.job_type.is_per_machine() { count.min(1) } else { count };
    match slots.finished >= needed && slots.failed + slots.owed == 0 {
        _ if version.stopped => JobOutcome::Stopped,
        true => JobOutcome::Succeeded,
        false => JobOutcome::Failed,
    }
}

/// Brings up to date the status of each job that the changes from `start` on concern, and tells subscribers of
/// the parents whose children have changed.
pub(super) fn refresh_job_statuses(tx: &mut Tx, start: usize) {
    let concerned = tx.changes()[start..].iter().filter_map(|change| match change {
        Change::Allocation(id, _) => tx.allocations.get(*id).map(|it| it.job),
        Change::Evaluation(id, _) => tx.evaluations.get(*id).map(|it| it.job),
        Change::Version(id, None) => tx.versions.get(*id).map(|it| it.job),
        _ => None,
    });
    let mut last = None;
    let jobs = concerned.filter(|job| last.replace(*job) != Some(*job)).map(|job| &tx.jobs[job]);
    let outdated: Vec<(JobKey, JobStatus, JobOutcome)> = jobs
        .map(|job| (job, status(tx, job), outcome(tx, job)))
        .filter(|(job, status, outcome)| (job.status, job.outcome) != (*status, *outcome))
        .map(|(job, status, outcome)| (job.id, status, outcome))
        .collect();
    let now = tx.now;
    for (job, status, outcome) in outdated {
        tx.update(job, |job: &mut JobRecord| {
            // What the host declared to last stays until it is purged.
            let is_collected = job.job_type.finishes() && (!job.is_parent || job.name.parent().is_some());
            let ended_at = job.ended_at.unwrap_or(now);
            job.ended_at = (status == JobStatus::Dead && is_collected).then_some(ended_at);
            (job.status, job.outcome) = (status, outcome);
        });
    }
    let parents = tx.changes()[start..].iter().filter_map(|change| {
        let Change::Job(key, before) = change else { return None };
        let child = tx.jobs.get(*key).filter(|it| it.job_type.finishes())?;
        let is_news = before.as_ref().is_none_or(|it| (it.status, it.purged) != (child.status, child.purged));
        Some(tx.find_job(&child.name.parent().filter(|_| is_news)?)?.id)
    });
    for parent in BTreeSet::from_iter(parents) {
        touch_job(tx, parent);
    }
}
