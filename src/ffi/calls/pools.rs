//! The requests about pools.

use super::*;

/// Creates the pool, or changes the one of that name. It needs a broker.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_pool_set(
    engine: Option<&fleetcore_engine>,
    spec: Ptr<fleetcore_pool_spec>,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.pools().set(spec.record("spec")?))
}

/// Drains and removes the pool's machines. Its record goes with the last of them.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_pool_remove(
    engine: Option<&fleetcore_engine>,
    pool: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.pools().remove(pool.get("pool")?))
}

/// One pool.
/// [Request. Any thread. Free `*result`: `pool`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_pool_get(
    engine: Option<&fleetcore_engine>,
    pool: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.pools().get(pool.get("pool")?))
}

/// Every pool.
/// [Request. Any thread. Free `*result`: `pools`, `count`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_pool_list(
    engine: Option<&fleetcore_engine>,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.pools().list())
}

/// Waits until there is no pool of this name. A callback may not wait here.
/// [Request. Any thread. Free `*result`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_pool_wait_removed(
    engine: Option<&fleetcore_engine>,
    name: Text,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.pools().wait_removed(name.get("name")?))
}
