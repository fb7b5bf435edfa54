//! The requests about variables.

use super::*;

/// Creates a variable, or replaces all its items. The commit's index is its `modify_index`.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_variable_set(
    engine: Option<&fleetcore_engine>,
    job_namespace: Text,
    path: Text,
    items: Ptr<fleetcore_pair>,
    count: usize,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| {
        calls.variables().set(namespace(&job_namespace)?, path.get("path")?, items.map(count, "items")?)
    })
}

/// Like fleetcore_variable_set, but FLEETCORE_STATUS_STALE unless `index` is the variable's `modify_index`, or is 0
/// and there is no such variable.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_variable_set_if(
    engine: Option<&fleetcore_engine>,
    job_namespace: Text,
    path: Text,
    items: Ptr<fleetcore_pair>,
    count: usize,
    index: u64,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| {
        calls.variables().set_if(
            namespace(&job_namespace)?,
            path.get("path")?,
            items.map(count, "items")?,
            index,
        )
    })
}

/// Removes a variable, if there is one.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_variable_remove(
    engine: Option<&fleetcore_engine>,
    job_namespace: Text,
    path: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| {
        calls.variables().remove(namespace(&job_namespace)?, path.get("path")?)
    })
}

/// Removes a variable on the condition of fleetcore_variable_set_if.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_variable_remove_if(
    engine: Option<&fleetcore_engine>,
    job_namespace: Text,
    path: Text,
    index: u64,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| {
        calls.variables().remove_if(namespace(&job_namespace)?, path.get("path")?, index)
    })
}

/// One variable, with its items.
/// [Request. Any thread. Free `*result`: `variable`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_variable_get(
    engine: Option<&fleetcore_engine>,
    job_namespace: Text,
    path: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| {
        calls.variables().get(namespace(&job_namespace)?, path.get("path")?)
    })
}

/// A page of variables, without their items. A NULL filter matches all.
/// [Request. Any thread. Free `*result`: `variables`, `count`, `more`, `next_name`, `index`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_variable_list(
    engine: Option<&fleetcore_engine>,
    filter: Ptr<fleetcore_name_filter>,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| {
        calls.variables().list(filter.optional_record()?.unwrap_or_default())
    })
}
