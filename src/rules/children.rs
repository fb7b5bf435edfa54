//! Storing the child of a periodic or parameterized job.

use std::sync::Arc;

use super::evaluations::evaluate;
use super::versions::submit;
use crate::model::{Commit, Job, Timestamp, Trigger};
use crate::store::{JobKey, JobRecord, Store, Tx};

pub(crate) fn unix_seconds(time: Timestamp) -> u64 {
    time.since(Timestamp::default()).as_secs()
}

/// The answer for a child that exists already.
pub(crate) fn found_child(store: &Store, child: JobKey) -> Commit {
    let job_version = Some(store.current_version(child).number);
    Commit { job_version, child: Some(store.jobs[child].job_id()), ..Commit::default() }
}

/// Stores a new child, and has it scheduled unless it is a periodic parent itself.
pub(crate) fn add_child(tx: &mut Tx, spec: Job, token: String, trigger: Trigger) -> Commit {
    let child = submit(tx, Arc::new(spec));
    tx.update(child, |it: &mut JobRecord| it.token = token);
    let evaluation = (!tx.jobs[child].is_parent).then(|| evaluate(tx, child, trigger));
    Commit { evaluation, ..found_child(tx, child) }
}

/// Launches the periodic job's child for the second of `time`, unless it has that child.
pub(crate) fn launch(tx: &mut Tx, parent: JobKey, time: Timestamp) -> Commit {
    let spec = tx.current_version(parent).spec.periodic_child(unix_seconds(time));
    match tx.find_job(&spec.job_id()) {
        Some(child) => found_child(tx, child.id),
        None => add_child(tx, spec, String::new(), Trigger::PeriodicJob),
    }
}

/// When the job's current version launches next after `time`.
pub(crate) fn launch_after(store: &Store, job: JobKey, time: Timestamp) -> Option<Timestamp> {
    let version = store.current_version(job);
    let launches = !version.stopped && !version.spec.awaits_dispatch();
    version.spec.periodic().filter(|it| launches && it.enabled)?.next_after(time)
}
