//! Terminating instances, some of which may be gone or protected.

use super::client::{Request, Session};
use super::failure::Failure;
use super::instances::{IDS_PER_REQUEST, describe, exists};

/// A policy that allows by tag gives this for an instance that is gone too, since that has no tags.
const UNAUTHORIZED: &str = "UnauthorizedOperation";

fn send(session: &Session, ids: &[String]) -> Result<(), Failure> {
    session.send(&Request::new("TerminateInstances").with_list("InstanceId", ids)).map(drop)
}

fn is_unknown(failure: &Failure) -> bool {
    failure.code().starts_with("InvalidInstanceID.")
}

fn is_forbidden(failure: &Failure) -> bool {
    matches!(failure.code(), "OperationNotPermitted" | UNAUTHORIZED)
}

/// EC2 refuses a whole request for one id in it, so a refused batch is taken apart. An instance that
/// may not be terminated fails the call, but only after all the others were.
pub(super) fn terminate(session: &Session, ids: &[String]) -> Result<(), Failure> {
    let is_early = |result: &Result<(), Failure>| {
        result.as_ref().is_err_and(|it| it.code() == "InvalidInstanceID.NotFound")
    };
    let mut outcome = Ok(());
    for batch in ids.chunks(IDS_PER_REQUEST) {
        match session.settled(|| send(session, batch), is_early) {
            Ok(()) => continue,
            Err(failure) if is_unknown(&failure) || is_forbidden(&failure) => {}
            Err(failure) => return Err(failure),
        }
        for id in terminate_listed(session, batch) {
            match terminate_one(session, id) {
                Err(failure) if is_forbidden(&failure) => outcome = outcome.and(Err(failure)),
                result => result?,
            }
        }
    }
    outcome
}

/// Tries those that exist together, so that one which is gone does not cost a request for each of the
/// others. Returns the ids that are left.
fn terminate_listed<'a>(session: &Session, ids: &'a [String]) -> Vec<&'a String> {
    let mut listed = describe(session, "instance-id", ids).unwrap_or_default();
    if listed.is_empty() || send(session, &Vec::from_iter(listed.keys().cloned())).is_err() {
        listed.clear();
    }
    ids.iter().filter(|id| !listed.contains_key(*id)).collect()
}

fn terminate_one(session: &Session, id: &String) -> Result<(), Failure> {
    match send(session, std::slice::from_ref(id)) {
        Err(failure) if is_unknown(&failure) => Ok(()),
        Err(failure) if failure.code() == UNAUTHORIZED && is_gone(session, id)? => Ok(()),
        result => result,
    }
}

/// It names the instance, because a request with only filters fails while any zone is disrupted.
fn is_gone(session: &Session, id: &str) -> Result<bool, Failure> {
    let (request, mut is_there) = (Request::new("DescribeInstances").with_list("InstanceId", [id]), false);
    let looked = session.for_each(&request, "reservationSet", |reservation| {
        is_there |= reservation.items("instancesSet").any(exists);
    });
    match looked {
        Err(failure) if !is_unknown(&failure) => Err(failure),
        _ => Ok(!is_there),
    }
}
