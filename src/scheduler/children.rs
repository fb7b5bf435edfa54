//! What hosts do to have a periodic or parameterized job run. Each is part of one write.

use crate::model::{Commit, Dispatch, Error, JobId, Result, Trigger};
use crate::rules;
use crate::store::Tx;

fn refusal(verb: &str, id: &JobId, why: &str) -> Error {
    Error::Conflict(format!("can't {verb} job {:?}: {why}", id.to_string()))
}

pub(crate) fn launch(tx: &mut Tx, id: &JobId) -> Result<Commit> {
    let version = tx.current_version(tx.job(id)?.id);
    let why = match version.spec.periodic() {
        None => "it is not periodic",
        Some(_) if version.spec.awaits_dispatch() => "its schedule sleeps until it is dispatched",
        Some(_) if version.stopped => "it is stopped",
        Some(periodic) if !periodic.enabled => "its periodic block is not enabled",
        Some(_) => {
            let (job, now) = (version.job, tx.now);
            return Ok(rules::launch(tx, job, now));
        }
    };
    Err(refusal("launch", id, why))
}

/// `request` has been checked.
pub(crate) fn dispatch(
    tx: &mut Tx,
    id: &JobId,
    request: &Dispatch,
    random: &mut fastrand::Rng,
) -> Result<Commit> {
    let version = tx.current_version(tx.job(id)?.id);
    let rules = version.spec.parameterized().filter(|_| version.spec.awaits_dispatch());
    let rules = rules.ok_or_else(|| refusal("dispatch", id, "it is not parameterized"))?;
    if version.stopped {
        return Err(refusal("dispatch", id, "it is stopped"));
    }
    if let Some(why) = request.objection(&rules) {
        return Err(Error::Invalid(format!("job {:?} {why}", id.to_string())));
    }
    if let Some(child) = tx.child_with_token(id, &request.idempotency_token) {
        return Ok(rules::found_child(tx, child));
    }
    let seconds = rules::unix_seconds(tx.now);
    let mut children =
        std::iter::repeat_with(|| version.spec.dispatched_child(request, seconds, random.u32(..)));
    let child = children.find(|it| tx.find_job(&it.job_id()).is_none()).expect("some id is free");
    Ok(rules::add_child(tx, child, request.idempotency_token.clone(), Trigger::JobRegister))
}
