//! Opening a transaction. Each ends by having system jobs follow the machines that it changed, and by
//! bringing the statuses of the jobs that it concerns up to date.

use std::convert::Infallible;

use super::arrivals::follow_machines;
use super::job_status::refresh_job_statuses;
use crate::model::{Commit, Timestamp};
use crate::store::{Store, Tx};

/// Runs a transaction that is undone if it fails.
pub(crate) fn try_write<T, E>(
    store: &mut Store,
    now: Timestamp,
    body: impl FnOnce(&mut Tx) -> Result<T, E>,
) -> Result<T, E> {
    let start = store.changes().len();
    store.transact(now, |tx| {
        let value = body(tx)?;
        follow_machines(tx, start);
        refresh_job_statuses(tx, start);
        Ok(value)
    })
}

/// Runs a transaction that cannot fail.
pub(crate) fn write<T>(store: &mut Store, now: Timestamp, body: impl FnOnce(&mut Tx) -> T) -> T {
    let Ok(value) = try_write(store, now, |tx| Ok::<T, Infallible>(body(tx)));
    value
}

/// Runs a transaction for a command, and fills in the index of its answer.
pub(crate) fn command<E>(
    store: &mut Store,
    now: Timestamp,
    body: impl FnOnce(&mut Tx) -> Result<Commit, E>,
) -> Result<Commit, E> {
    let commit = try_write(store, now, body)?;
    Ok(Commit { index: store.index(), ..commit })
}

/// Runs a transaction to see what it would do, and undoes it.
pub(crate) fn rehearse<T>(store: &mut Store, now: Timestamp, body: impl FnOnce(&mut Tx) -> T) -> T {
    let Err(value) = try_write(store, now, |tx| Err::<Infallible, T>(body(tx)));
    value
}
