//! The requests about jobs.

use super::*;
use crate::ffi::jobfile::{self, fleetcore_jobfile};

/// Stores the job as its next version and has it scheduled. An unchanged job gets an evaluation and
/// no version. An invalid one, or one that the runner cannot honour, changes nothing. The runner's
/// `check` runs on this thread. A periodic or parameterized job gets no evaluation. The commit's `warnings`
/// name the settings that have no effect.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_job_submit(
    engine: Option<&fleetcore_engine>,
    file: Option<&fleetcore_jobfile>,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.jobs().submit(jobfile::job(file)?))
}

/// Submits all the jobs in one write, or none.
/// [Request. Any thread. Free `*result`: `commits`, `count`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_job_submit_all(
    engine: Option<&fleetcore_engine>,
    files: Ptr<Ptr<fleetcore_jobfile>>,
    count: usize,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| {
        calls.jobs().submit_all(
            files
                .items(count, "files")?
                .iter()
                .map(|file| jobfile::job(file.handle()))
                .collect::<Result<_, _>>()?,
        )
    })
}

/// Says what submitting the job would do, and refuses what that would refuse. It changes nothing.
/// [Request. Any thread. Free `*result`: `dry_run`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_job_dry_run(
    engine: Option<&fleetcore_engine>,
    file: Option<&fleetcore_jobfile>,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.jobs().dry_run(jobfile::job(file)?))
}

/// Fails as a submission would if the job is invalid, or the runner cannot honour it. It changes nothing.
/// [Request. Any thread. Free `*result`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_job_check(
    engine: Option<&fleetcore_engine>,
    file: Option<&fleetcore_jobfile>,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.jobs().check(&jobfile::job(file)?))
}

/// Has the job scheduled as it is. Unlike submitting it again, this cannot undo a revert or a stop.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_job_evaluate(
    engine: Option<&fleetcore_engine>,
    job_namespace: Text,
    job: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.jobs().evaluate(job_id(job_namespace, job)?))
}

/// Stops the job's allocations and cancels its deployment. Its versions stay, and its children go on.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_job_stop(
    engine: Option<&fleetcore_engine>,
    job_namespace: Text,
    job: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.jobs().stop(job_id(job_namespace, job)?))
}

/// Stops the job and forgets it.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_job_purge(
    engine: Option<&fleetcore_engine>,
    job_namespace: Text,
    job: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.jobs().purge(job_id(job_namespace, job)?))
}

/// Stores the current version again with another count for one group. It is refused while a
/// deployment is active.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_job_scale(
    engine: Option<&fleetcore_engine>,
    job_namespace: Text,
    job: Text,
    group: Text,
    count: u32,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| {
        calls.jobs().scale(job_id(job_namespace, job)?, group.get("group")?, count)
    })
}

/// Submits a retained version again, as a new version.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_job_revert(
    engine: Option<&fleetcore_engine>,
    job_namespace: Text,
    job: Text,
    version: u64,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.jobs().revert(job_id(job_namespace, job)?, version))
}

/// Says whether a failed deployment may revert to this version.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_job_set_stable(
    engine: Option<&fleetcore_engine>,
    job_namespace: Text,
    job: Text,
    version: u64,
    stable: Bool,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| {
        calls.jobs().set_stable(job_id(job_namespace, job)?, version, stable.get())
    })
}

/// Where the job stands.
/// [Request. Any thread. Free `*result`: `job`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_job_get(
    engine: Option<&fleetcore_engine>,
    job_namespace: Text,
    job: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.jobs().get(job_id(job_namespace, job)?))
}

/// Its retained versions, newest first.
/// [Request. Any thread. Free `*result`: `versions`, `count`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_job_versions(
    engine: Option<&fleetcore_engine>,
    job_namespace: Text,
    job: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.jobs().versions(job_id(job_namespace, job)?))
}

/// A page of jobs. A NULL filter matches all.
/// [Request. Any thread. Free `*result`: `jobs`, `count`, `more`, `next`, `index`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_job_list(
    engine: Option<&fleetcore_engine>,
    filter: Ptr<fleetcore_filter>,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| {
        calls.jobs().list(filter.optional_record()?.unwrap_or_default())
    })
}

/// Waits until the deployment of this version has ended or needs promotion. The answer is NULL if
/// the version was scheduled, or superseded, without one. A callback may not block here.
/// [Request. Any thread. Free `*result`: `deployment`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_job_wait(
    engine: Option<&fleetcore_engine>,
    job_namespace: Text,
    job: Text,
    version: u64,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.jobs().wait(job_id(job_namespace, job)?, version))
}

/// Submits the job only if it has got no new version since `index`, and is otherwise FLEETCORE_STATUS_STALE.
/// Give the `modify_index` of the job as you read it, or the index of your own last commit; or 0 if the job
/// must not exist.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_job_submit_if(
    engine: Option<&fleetcore_engine>,
    file: Option<&fleetcore_jobfile>,
    index: u64,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.jobs().submit_if(jobfile::job(file)?, index))
}

/// Scales on the condition of fleetcore_job_submit_if.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_job_scale_if(
    engine: Option<&fleetcore_engine>,
    job_namespace: Text,
    job: Text,
    group: Text,
    count: u32,
    index: u64,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| {
        calls.jobs().scale_if(job_id(job_namespace, job)?, group.get("group")?, count, index)
    })
}

/// Waits until the job is stopped, purged or unknown, and each of its allocations has ended or is lost.
/// Without a runner a purge forgets them at once, so stop and wait first. A callback may not wait here.
/// [Request. Any thread. Free `*result`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_job_wait_stopped(
    engine: Option<&fleetcore_engine>,
    job_namespace: Text,
    job: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.jobs().wait_stopped(job_id(job_namespace, job)?))
}

/// Waits until a batch or sysbatch job has ended, and gives it with its `outcome`. A job of another type,
/// or a parent, is FLEETCORE_STATUS_CONFLICT. A callback may not wait here.
/// [Request. Any thread. Free `*result`: `job`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_job_wait_finished(
    engine: Option<&fleetcore_engine>,
    job_namespace: Text,
    job: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.jobs().wait_finished(job_id(job_namespace, job)?))
}

/// Has the job's failed allocations replaced now, whatever their reschedule policy says.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_job_retry(
    engine: Option<&fleetcore_engine>,
    job_namespace: Text,
    job: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.jobs().retry(job_id(job_namespace, job)?))
}

/// Runs a child of a parameterized job, which the commit names. A NULL `dispatch` gives it nothing.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_job_dispatch(
    engine: Option<&fleetcore_engine>,
    job_namespace: Text,
    job: Text,
    dispatch: Ptr<fleetcore_dispatch>,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| {
        calls.jobs().dispatch(job_id(job_namespace, job)?, dispatch.optional_record()?.unwrap_or_default())
    })
}

/// Launches a child of a periodic job now, even beside one that runs, and names it in the commit. Two
/// launches in one second make one child.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_job_launch(
    engine: Option<&fleetcore_engine>,
    job_namespace: Text,
    job: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.jobs().launch(job_id(job_namespace, job)?))
}
