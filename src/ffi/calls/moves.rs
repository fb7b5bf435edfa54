//! The requests about rebalancing and consolidation.

use super::*;

/// Moves as few of a service's allocations as restore its spread, within each group's `migrate` block and after any
/// rollout or drain. The job's `rebalance` says how it stands. Asking again begins afresh. It needs the built-in scheduler.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_job_rebalance(
    engine: Option<&fleetcore_engine>,
    job_namespace: Text,
    job: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.jobs().rebalance(job_id(job_namespace, job)?))
}

/// The moves that a rebalance would make as things stand. It changes nothing, and needs the built-in scheduler.
/// [Request. Any thread. Free `*result`: `rebalance_dry_run`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_job_dry_run_rebalance(
    engine: Option<&fleetcore_engine>,
    job_namespace: Text,
    job: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.jobs().dry_run_rebalance(job_id(job_namespace, job)?))
}

/// Ends the job's rebalance, if one is running. The moves that are under way go on.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_job_cancel_rebalance(
    engine: Option<&fleetcore_engine>,
    job_namespace: Text,
    job: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.jobs().cancel_rebalance(job_id(job_namespace, job)?))
}

/// Waits until the job's latest rebalance has ended. It is FLEETCORE_STATUS_NOT_FOUND if the job never had one. A
/// callback may not wait here.
/// [Request. Any thread. Free `*result`: `rebalance`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_job_wait_rebalanced(
    engine: Option<&fleetcore_engine>,
    job_namespace: Text,
    job: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.jobs().wait_rebalanced(job_id(job_namespace, job)?))
}

/// What consolidating the pool would do next, whether or not that is switched on, if its machines had been calm for
/// long enough. It changes nothing, and needs a broker and the built-in scheduler.
/// [Request. Any thread. Free `*result`: `consolidation_dry_run`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_pool_dry_run_consolidation(
    engine: Option<&fleetcore_engine>,
    pool: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.pools().dry_run_consolidation(pool.get("pool")?))
}
