//! The requests about the service catalog.

use super::*;

/// A page of the names that have an instance, each with its instances' tags. A NULL filter matches all.
/// [Request. Any thread. Free `*result`: `services`, `count`, `more`, `next_name`, `index`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_service_list(
    engine: Option<&fleetcore_engine>,
    filter: Ptr<fleetcore_name_filter>,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| {
        calls.services().list(filter.optional_record()?.unwrap_or_default())
    })
}

/// A page of a service's instances, whatever their checks say. An unknown name has none. A NULL filter matches all.
/// [Request. Any thread. Free `*result`: `service_instances`, `count`, `more`, `next`, `index`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_service_instances(
    engine: Option<&fleetcore_engine>,
    job_namespace: Text,
    name: Text,
    filter: Ptr<fleetcore_service_instance_filter>,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| {
        calls.services().instances(
            namespace(&job_namespace)?,
            name.get("name")?,
            filter.optional_record()?.unwrap_or_default(),
        )
    })
}
