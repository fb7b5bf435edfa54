//! The requests about deployments.

use super::*;
use crate::model::DeploymentId;

/// Gives verdicts on allocations as an operator. Unlike a report, an unhealthy one fails the
/// deployment at once.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_deployment_set_health(
    engine: Option<&fleetcore_engine>,
    deployment: u64,
    healthy: Ptr<u64>,
    healthy_count: usize,
    unhealthy: Ptr<u64>,
    unhealthy_count: usize,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| {
        calls.deployments().set_health(
            DeploymentId(deployment),
            &healthy.allocations(healthy_count, "healthy")?,
            &unhealthy.allocations(unhealthy_count, "unhealthy")?,
        )
    })
}

/// Promotes every group. Each must have its canaries live and healthy. A group with steps moves
/// one step on, unless it is another group that waits for the promotion.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_deployment_promote(
    engine: Option<&fleetcore_engine>,
    deployment: u64,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.deployments().promote(DeploymentId(deployment)))
}

/// Promotes every group, and skips the steps and waves that are left. Groups keep their order.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_deployment_promote_fully(
    engine: Option<&fleetcore_engine>,
    deployment: u64,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.deployments().promote_fully(DeploymentId(deployment)))
}

/// Promotes the named groups, or moves them one step on.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_deployment_promote_groups(
    engine: Option<&fleetcore_engine>,
    deployment: u64,
    groups: Ptr<Text>,
    count: usize,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| {
        calls
            .deployments()
            .promote_groups(DeploymentId(deployment), &groups.strings::<Vec<_>>(count, "groups")?)
    })
}

/// Holds the deployment: nothing more is replaced, and no progress deadline, bake or analysis runs.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_deployment_pause(
    engine: Option<&fleetcore_engine>,
    deployment: u64,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.deployments().pause(DeploymentId(deployment)))
}

/// Lets the deployment go on, with a fresh progress deadline.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_deployment_resume(
    engine: Option<&fleetcore_engine>,
    deployment: u64,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.deployments().resume(DeploymentId(deployment)))
}

/// Fails the deployment, and reverts the job if any group has `auto_revert`.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_deployment_fail(
    engine: Option<&fleetcore_engine>,
    deployment: u64,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.deployments().fail(DeploymentId(deployment)))
}

/// One deployment.
/// [Request. Any thread. Free `*result`: `deployment`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_deployment_get(
    engine: Option<&fleetcore_engine>,
    deployment: u64,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.deployments().get(DeploymentId(deployment)))
}

/// A page of deployments. A NULL filter matches all.
/// [Request. Any thread. Free `*result`: `deployments`, `count`, `more`, `next`, `index`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_deployment_list(
    engine: Option<&fleetcore_engine>,
    filter: Ptr<fleetcore_filter>,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| {
        calls.deployments().list(filter.optional_record()?.unwrap_or_default())
    })
}

/// Waits until the deployment has ended or needs promotion. A callback may not block here.
/// [Request. Any thread. Free `*result`: `deployment`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_deployment_wait(
    engine: Option<&fleetcore_engine>,
    deployment: u64,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.deployments().wait(DeploymentId(deployment)))
}

/// Starts the deployment watcher from what is stored, so that overdue deadlines fire at once.
/// [Request. Any thread. Free `*result`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_deployment_enable_watcher(
    engine: Option<&fleetcore_engine>,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.deployments().enable_watcher())
}

/// Stops the deployment watcher. Commands on deployments fail until it is enabled.
/// [Request. Any thread. Free `*result`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_deployment_disable_watcher(
    engine: Option<&fleetcore_engine>,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.deployments().disable_watcher())
}

/// How many deployments the watcher is watching.
/// [Request. Any thread. Free `*result`: `number`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_deployment_watched(
    engine: Option<&fleetcore_engine>,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.deployments().watched())
}

/// Replaces the deployment's labels.
/// [Request. Any thread. Free `*result`: `commit`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_deployment_set_labels(
    engine: Option<&fleetcore_engine>,
    deployment: u64,
    labels: Ptr<fleetcore_pair>,
    count: usize,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| {
        calls.deployments().set_labels(DeploymentId(deployment), labels.map(count, "labels")?)
    })
}
