//! What hosts do to jobs. Each is part of one write, and asks for an evaluation.

use std::sync::Arc;

use crate::model::{
    AllocationId, Commit, Error, Index, Job, JobId, JobOutcome, JobSummary, JobType, Problem, Result,
    Timestamp, Trigger,
};
use crate::rules;
use crate::rules::Origin;
use crate::store::{JobKey, JobRecord, Slot, Store, Tx, stop_reason};

/// A parent runs nothing itself, and gets no evaluation.
pub(super) fn evaluated(tx: &mut Tx, job: JobKey, trigger: Trigger) -> Commit {
    if trigger == Trigger::JobRegister && tx.jobs[job].job_type == JobType::System {
        give_up_failed(tx, job);
    }
    let evaluation = (!tx.jobs[job].is_parent).then(|| rules::evaluate(tx, job, trigger));
    Commit {
        index: tx.index(),
        evaluation,
        job_version: Some(tx.current_version(job).number),
        ..Commit::default()
    }
}

/// Has the job's failed allocations replaced, whatever their policy says.
fn give_up_failed(tx: &mut Tx, job: JobKey) {
    for id in Vec::from_iter(tx.job_index(job).groups.values().flat_map(|it| &it.failed).copied()) {
        rules::update_allocation(tx, id, |it| it.displace(stop_reason::RESCHEDULED));
    }
}

/// The job's warnings, as a submission returns them.
pub(crate) fn warnings(spec: &Job) -> String {
    Vec::from_iter(spec.warnings().iter().map(Problem::to_string)).join("\n")
}

/// The `warnings`, and one more if the job's schedule has no time left.
pub(crate) fn with_schedule_warning(warnings: String, spec: &Job, now: Timestamp) -> String {
    let lines = warnings.lines().map(String::from).chain(spec.schedule_warning(now).map(|it| it.to_string()));
    Vec::from_iter(lines).join("\n")
}

/// Refuses a version that would make its job another kind of job.
pub(super) fn check_successor(store: &Store, spec: &Job) -> Result<()> {
    let Some(job) = store.find_job(&spec.job_id()) else { return Ok(()) };
    let (was, is) = (&store.current_version(job.id).spec, spec);
    let change = |had: bool| if had { "stop being" } else { "become" };
    let why = if job.job_type != is.job_type() {
        format!("cannot change its type from {} to {}", job.job_type, is.job_type())
    } else if was.periodic().is_some() != is.periodic().is_some() {
        format!("cannot {} periodic", change(was.periodic().is_some()))
    } else if was.parameterized().is_some() != is.parameterized().is_some() {
        format!("cannot {} parameterized", change(was.parameterized().is_some()))
    } else {
        return Ok(());
    };
    Err(Error::Conflict(format!("job {:?} {why}; purge it first", job.name.to_string())))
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
pub(crate) fn submit(tx: &mut Tx, spec: Arc<Job>) -> Result<Commit> {
    check_successor(tx, &spec)?;
    let job = rules::submit(tx, spec);
    Ok(evaluated(tx, job, Trigger::JobRegister))
}

/// The job, unless it is a parent, which has nothing to `verb`.
fn runnable<'a>(store: &'a Store, id: &JobId, verb: &str) -> Result<&'a JobRecord> {
    let job = store.job(id)?;
    match job.is_parent {
        true => Err(Error::Conflict(format!("can't {verb} job {:?}: only its children run", id.to_string()))),
        false => Ok(job),
    }
}

pub(crate) fn evaluate(tx: &mut Tx, id: &JobId) -> Result<Commit> {
    let job = runnable(tx, id, "evaluate")?.id;
    Ok(evaluated(tx, job, Trigger::JobRegister))
}

pub(crate) fn retry(tx: &mut Tx, id: &JobId) -> Result<Commit> {
    let job = runnable(tx, id, "retry")?.id;
    give_up_failed(tx, job);
    // What a sysbatch job owes to a machine that was removed can never run.
    let displaced =
        tx.job_index(job).groups.values().flat_map(|it| &it.displaced).map(|id| &tx.allocations[*id]);
    let orphans =
        displaced.filter(|it| it.job_type.is_per_machine() && tx.machines.get(it.machine).is_none());
    for id in Vec::from_iter(orphans.map(|it| it.id)) {
        rules::update_allocation(tx, id, |it| it.stop(stop_reason::LOST));
    }
    Ok(evaluated(tx, job, Trigger::JobRegister))
}

/// The job, if it has finished.
pub(crate) fn show_if_finished(store: &Store, id: &JobId) -> Result<Option<JobSummary>> {
    let job = runnable(store, id, "wait for the end of")?;
    if !job.job_type.finishes() {
        return Err(Error::Conflict(format!(
            "job {:?} is a {} job, which never finishes",
            id.to_string(),
            job.job_type
        )));
    }
    Ok((job.outcome != JobOutcome::Unfinished).then(|| store.show_job(job)))
}

/// As in Nomad, a job that is stopped already gets another version too.
pub(crate) fn stop(tx: &mut Tx, id: &JobId) -> Result<Commit> {
    let job = tx.job(id)?.id;
    rules::add_version(tx, job, tx.current_version(job).spec.clone(), Origin::Stopped);
    Ok(evaluated(tx, job, Trigger::JobDeregister))
}

pub(crate) fn purge(tx: &mut Tx, id: &JobId) -> Result<Commit> {
    rules::purge(tx, tx.job(id)?.id);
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
    (spec.positions, spec.source) = Default::default();
    spec.validate_scaled(group)?;
    rules::add_version(tx, job, Arc::new(spec), Origin::Scaled);
    Ok(evaluated(tx, job, Trigger::JobScaling))
}

pub(crate) fn revert(tx: &mut Tx, id: &JobId, number: u64) -> Result<Commit> {
    let job = tx.job(id)?.id;
    let target = tx.retained_version(job, number)?;
    if target.id == tx.jobs[job].current() {
        return Err(Error::Conflict("can't revert to current version".into()));
    }
    Ok(Commit { reverted_to: Some(number), ..submit(tx, target.spec.clone())? })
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
    if allocation.slot() == Slot::Finished {
        return Err(Error::Conflict(format!(
            "alloc \"{id}\" has finished; a new version of its job runs it again"
        )));
    }
    rules::update_allocation(tx, id, |it| {
        if it.is_disconnected() {
            it.lose();
        } else if it.is_live() {
            it.migrate = true;
        } else {
            it.displace(stop_reason::RESCHEDULED);
        }
    });
    Ok(evaluated(tx, job, Trigger::AllocationStop))
}
