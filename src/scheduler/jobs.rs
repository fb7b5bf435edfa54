//! What hosts do to jobs. Each is part of one write, and asks for an evaluation.

use std::sync::Arc;

use crate::model::{AllocationId, Commit, Error, EvaluationId, Index, Job, JobId, Result, Trigger};
use crate::rules;
use crate::rules::Origin;
use crate::store::{JobKey, JobRecord, Tx, stop_reason};

fn evaluated(tx: &mut Tx, job: JobKey, trigger: Trigger) -> Commit {
    let evaluation = Some(rules::evaluate(tx, job, trigger));
    Commit {
        index: tx.index(),
        evaluation,
        job_version: Some(tx.current_version(job).number),
        reverted_to: None,
    }
}

/// Refuses a command whose caller has not seen the job's current version, having read up to `index`.
pub(crate) fn check_unchanged(tx: &Tx, id: &JobId, index: Index) -> Result<()> {
    let current = tx.find_job(id).map(|job| tx.current_version(job.id));
    let why = match current {
        None if index == 0 => return Ok(()),
        None => "does not exist".into(),
        Some(_) if index == 0 => "exists already".into(),
        Some(_) if index >= tx.index() => {
            format!("cannot have been read at index {index}, which is still to come")
        }
        Some(it) if it.stamps.created > index => {
            format!("got version {} at index {}, after {index}", it.number, it.stamps.created)
        }
        Some(_) => return Ok(()),
    };
    Err(Error::Stale(format!("job {:?} {why}", id.to_string())))
}

/// `spec` has been validated.
pub(crate) fn submit(tx: &mut Tx, spec: Arc<Job>) -> Commit {
    let job = rules::submit(tx, spec);
    evaluated(tx, job, Trigger::JobRegister)
}

pub(crate) fn evaluate(tx: &mut Tx, id: &JobId) -> Result<Commit> {
    let job = tx.job(id)?.id;
    Ok(evaluated(tx, job, Trigger::JobRegister))
}

/// As in Nomad, a job that is stopped already gets another version too.
fn store_stopped(tx: &mut Tx, job: JobKey) {
    let current = tx.current_version(job);
    rules::add_version(tx, job, current.spec.clone(), Origin::Stopped);
}

pub(crate) fn stop(tx: &mut Tx, id: &JobId) -> Result<Commit> {
    let job = tx.job(id)?.id;
    store_stopped(tx, job);
    Ok(evaluated(tx, job, Trigger::JobDeregister))
}

/// Stops the allocations here and now, since no scheduler will see the job again.
pub(crate) fn purge(tx: &mut Tx, id: &JobId) -> Result<Commit> {
    let job = tx.job(id)?.id;
    store_stopped(tx, job);
    let index = tx.job_index(job);
    let holders: Vec<AllocationId> =
        index.allocations.iter().copied().filter(|id| tx.allocations[*id].holds_slot()).collect();
    let open: Vec<EvaluationId> =
        index.pending.iter().map(|(_, id)| id).chain(&index.blocked).copied().collect();
    for id in holders {
        rules::update_allocation(tx, id, |it| it.stop(stop_reason::NOT_NEEDED));
    }
    for id in open {
        rules::cancel_evaluation(tx, id);
    }
    tx.update(job, |job: &mut JobRecord| job.purged = true);
    Ok(Commit::default())
}

pub(crate) fn scale(tx: &mut Tx, id: &JobId, group: &str, count: u32) -> Result<Commit> {
    let job = tx.job(id)?.id;
    let mut spec = Job::clone(&tx.current_version(job).spec);
    let Some(scaled) = spec.groups.iter_mut().find(|it| it.name == group) else {
        return Err(Error::NotFound(format!("job {:?} has no group {group:?}", id.to_string())));
    };
    if tx.active_deployment(job).is_some() {
        return Err(Error::Conflict("job scaling blocked due to active deployment".into()));
    }
    scaled.count = count;
    // The count was not written in the job's file, so no position there is to blame.
    spec.positions = Default::default();
    spec.validate_bounding(|it| it.name == group)?;
    rules::add_version(tx, job, Arc::new(spec), Origin::Scaled);
    Ok(evaluated(tx, job, Trigger::JobScaling))
}

pub(crate) fn revert(tx: &mut Tx, id: &JobId, number: u64) -> Result<Commit> {
    let job = tx.job(id)?.id;
    let target = tx.retained_version(job, number)?;
    if target.id == tx.jobs[job].current() {
        return Err(Error::Conflict("can't revert to current version".into()));
    }
    Ok(Commit { reverted_to: Some(number), ..submit(tx, target.spec.clone()) })
}

pub(crate) fn set_stable(tx: &mut Tx, id: &JobId, number: u64, stable: bool) -> Result<Commit> {
    let job = tx.job(id)?.id;
    rules::set_stable(tx, tx.retained_version(job, number)?.id, stable);
    Ok(Commit { job_version: Some(tx.current_version(job).number), ..Commit::default() })
}

/// Has one allocation stopped and replaced.
pub(crate) fn replace_allocation(tx: &mut Tx, id: AllocationId) -> Result<Commit> {
    let allocation = tx.allocation(id)?;
    let job = allocation.job;
    if !allocation.holds_slot() {
        return Err(Error::Conflict(format!("alloc \"{id}\" has been stopped or replaced already")));
    }
    rules::update_allocation(tx, id, |it| {
        if it.is_live() {
            it.migrate = true;
        } else {
            it.displace(stop_reason::RESCHEDULED);
        }
    });
    Ok(evaluated(tx, job, Trigger::AllocationStop))
}
