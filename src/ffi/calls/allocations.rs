//! The requests about allocations.

use super::*;
use crate::ffi::views::{fleetcore_log_request, fleetcore_render_request};
use crate::model::AllocationId;

/// Stores what the host's agents say about their allocations, in one write.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_allocation_report(
    engine: Option<&fleetcore_engine>,
    reports: Ptr<fleetcore_report>,
    count: usize,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.allocations().report(reports.records(count, "reports")?))
}

/// Stops one allocation and places another under its name.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_allocation_replace(
    engine: Option<&fleetcore_engine>,
    allocation: u64,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.allocations().replace(AllocationId(allocation)))
}

/// One allocation.
/// [Request. Any thread. Free `*result`: `allocation`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_allocation_get(
    engine: Option<&fleetcore_engine>,
    allocation: u64,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.allocations().get(AllocationId(allocation)))
}

/// One allocation with all that is needed to run it.
/// [Request. Any thread. Free `*result`: `assignment`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_allocation_assignment(
    engine: Option<&fleetcore_engine>,
    allocation: u64,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.allocations().assignment(AllocationId(allocation)))
}

/// A page of allocations. A NULL filter matches all.
/// [Request. Any thread. Free `*result`: `allocations`, `count`, `more`, `next`, `index`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_allocation_list(
    engine: Option<&fleetcore_engine>,
    filter: Ptr<fleetcore_filter>,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| {
        calls.allocations().list(filter.optional_record()?.unwrap_or_default())
    })
}

/// Replaces the allocation's labels. Its replacement starts with none.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_allocation_set_labels(
    engine: Option<&fleetcore_engine>,
    allocation: u64,
    labels: Ptr<fleetcore_pair>,
    count: usize,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| {
        calls.allocations().set_labels(AllocationId(allocation), labels.map(count, "labels")?)
    })
}

/// Replaces each `${NAME}` of the task's environment in `text`, and each `${node.KEY}`, `${attr.KEY}` and
/// `${meta.KEY}` of its machine. Unknown references stay as they are.
/// [Request. Any thread. Free `*result`: `text`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_allocation_interpolate(
    engine: Option<&fleetcore_engine>,
    allocation: u64,
    task: Text,
    text: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| {
        calls.allocations().interpolate(AllocationId(allocation), task.get("task")?, text.get("text")?)
    })
}

/// Has the runner read a part of a task's output, also after the allocation has ended. A NULL request is the start
/// of the only task's standard output. To follow a task, ask again with each chunk's `cursor` until one has `ended`.
/// With `follow` each request waits for ten seconds at most, and not at all in a callback or on the manual clock.
/// [Request. Any thread. Free `*result`: `log`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_allocation_logs(
    engine: Option<&fleetcore_engine>,
    allocation: u64,
    request: Ptr<fleetcore_log_request>,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| {
        calls.allocations().logs(AllocationId(allocation), request.optional_record()?.unwrap_or_default())
    })
}

/// Has the runner send a signal, such as `SIGHUP`, to a task; or with NULL for `task`, to every one that runs.
/// [Request. Any thread. Free `*result`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_allocation_signal(
    engine: Option<&fleetcore_engine>,
    allocation: u64,
    task: Text,
    signal: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| {
        calls.allocations().signal(AllocationId(allocation), &task.string("task")?, signal.get("signal")?)
    })
}

/// Has the runner begin to restart a task in place; or with NULL for `task`, every one that runs. It uses no
/// attempt of the `restart` policy.
/// [Request. Any thread. Free `*result`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_allocation_restart(
    engine: Option<&fleetcore_engine>,
    allocation: u64,
    task: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| {
        calls.allocations().restart(AllocationId(allocation), &task.string("task")?)
    })
}

/// Renders a task's templates, for a host that runs the task itself. FLEETCORE_STATUS_INVALID means that the
/// request or a template is at fault.
/// [Request. Any thread. Free `*result`: `rendering`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_allocation_render(
    engine: Option<&fleetcore_engine>,
    allocation: u64,
    request: Ptr<fleetcore_render_request>,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| {
        calls.allocations().render(AllocationId(allocation), request.record("request")?)
    })
}
