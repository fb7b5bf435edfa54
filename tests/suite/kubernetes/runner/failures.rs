//! Pods and nodes that go away, and pods that cannot start.

use std::time::Duration;

use fleetcore::{ClientStatus, DeploymentStatus, Filter, Readiness};
use serde_json::json;

use super::rig::{Cluster, Fleet, site};
use crate::kubernetes::plane::eventually;

#[test]
fn a_pod_that_is_deleted_or_evicted_is_replaced() {
    let Some(cluster) = Cluster::new() else { return };
    let (fleet, mut job) = (cluster.open("store"), site("web:1"));
    job.groups[0].reschedule.delay = Duration::from_secs(5);
    let live = fleet.roll_out(&job);
    let [deleted, drained, squeezed] = [0, 1, 2].map(|at| cluster.pod_name(live[at].id));

    let status =
        json!({"status": {"phase": "Failed", "reason": "Evicted", "message": "low on memory"}}).to_string();
    cluster.plane.kubectl(&["patch", "pod", &squeezed, "--subresource=status", "--patch", &status]);
    let selector = format!("--pod-selector=fleetcore/allocation={}", live[1].id);
    cluster.plane.kubectl(&[
        "drain",
        live[1].machine.as_str(),
        "--force",
        "--delete-emptydir-data",
        &selector,
    ]);
    assert!(cluster.plane.get(&format!("pod/{drained}")).is_null());
    cluster.plane.kubectl(&["delete", "pod", &deleted, "--force", "--grace-period=0"]);

    for (at, status, cause) in [
        (0, ClientStatus::Lost, "its pod was deleted"),
        (1, ClientStatus::Lost, "its pod was"),
        (2, ClientStatus::Failed, "its node ended its pod (Evicted: low on memory)"),
    ] {
        eventually("it has a successor", || fleet.allocation(live[at].id).next.is_some());
        let old = fleet.allocation(live[at].id);
        assert!(old.status == status && old.message.starts_with(cause), "{old:?}");
    }
    eventually("three run elsewhere", || {
        let elsewhere = fleet.live().into_iter().filter(|it| it.machine != live[1].machine);
        elsewhere.filter(|it| it.status == ClientStatus::Running).count() == 3
    });
    cluster.await_images(&["web:1"; 3]);
    cluster.await_endpoints("site", &fleet.live());
}

#[test]
fn work_leaves_a_lost_node_and_its_pod_goes_when_it_returns() {
    let Some(cluster) = Cluster::new() else { return };
    let fleet = cluster.open("store");
    let live = fleet.roll_out(&site("web:1"));
    let (silent, gone) = (live[0].machine.as_str(), live[1].machine.as_str());

    cluster.set_ready(silent, "Unknown");
    let (lost, next) = fleet.replacement(live[0].id);
    assert_eq!(
        (lost.status, lost.desired_description.as_str()),
        (ClientStatus::Lost, "alloc is lost since its node is down")
    );
    assert_ne!(next.machine, lost.machine);
    assert_eq!(fleet.machines().get(silent).unwrap().readiness, Readiness::Down);
    cluster.await_endpoints("site", &fleet.live());
    assert!(cluster.pod(lost.id)["metadata"]["deletionTimestamp"].is_string());

    cluster.set_ready(silent, "True");
    cluster.await_images(&["web:1"; 3]);
    eventually("it is ready", || fleet.machines().get(silent).unwrap().readiness == Readiness::Ready);

    // This one goes while no engine is looking.
    drop(fleet);
    cluster.plane.kubectl(&["delete", "node", gone]);
    let fleet = cluster.open("store");
    assert_eq!(fleet.replacement(live[1].id).0.status, ClientStatus::Lost);
    assert_eq!(fleet.all_machines().len(), 2);
    cluster.await_images(&["web:1"; 3]);
    cluster.await_endpoints("site", &fleet.live());
}

#[test]
fn when_every_node_loses_the_control_plane_no_pod_is_deleted() {
    let Some(mut cluster) = Cluster::new() else { return };
    // Long enough for three calls of kubectl on a busy machine.
    cluster.settings.node_grace = Duration::from_secs(8);
    let fleet = cluster.open("store");
    let live = fleet.roll_out(&site("web:1"));
    let set_all = |status| ["a", "b", "c"].map(|letter| cluster.set_ready(&cluster.node(letter), status));
    let are_all = |fleet: &Fleet, readiness| fleet.all_machines().iter().all(|it| it.readiness == readiness);

    set_all("Unknown");
    eventually("all are suspected", || are_all(&fleet, Readiness::Suspected));
    drop(fleet);
    let fleet = cluster.open("store");
    assert!(are_all(&fleet, Readiness::Suspected));
    set_all("True");
    eventually("all are ready", || are_all(&fleet, Readiness::Ready));
    assert_eq!(
        Vec::from_iter(fleet.live().iter().map(|it| it.id)),
        Vec::from_iter(live.iter().map(|it| it.id))
    );
    let deletions = cluster.pods().into_iter().map(|pod| pod["metadata"]["deletionTimestamp"].is_string());
    assert_eq!(Vec::from_iter(deletions), [false; 3]);
}

#[test]
fn a_pod_that_cannot_get_its_image_fails_its_allocation_and_is_deleted() {
    let Some(mut cluster) = Cluster::new() else { return };
    cluster.settings.stuck_timeout = Duration::from_secs(5);
    let (fleet, mut job) = (cluster.open("store"), site("missing:1"));
    job.groups[0].count = 1;
    assert_eq!(fleet.submit(&job).status, DeploymentStatus::Failed);
    let failed = &fleet.allocations().list(Filter::all()).unwrap().items[0];
    assert_eq!(failed.message, "task \"server\" cannot start: ImagePullBackOff: no such image");
    cluster.await_images(&[]);
}

#[test]
fn someone_elses_service_is_left_alone_and_holds_the_job_back() {
    let Some(cluster) = Cluster::new() else { return };
    cluster.plane.kubectl(&["create", "service", "clusterip", "site", "--tcp=81"]);
    let (fleet, theirs) = (cluster.open("store"), cluster.plane.get("service/site"));
    fleet.jobs().submit(site("web:1")).unwrap();
    let cause = "starting failed: the Service \"site\" exists and is someone else's";
    eventually("all say why", || fleet.live().iter().filter(|it| it.message == cause).count() == 3);
    assert_eq!((cluster.plane.get("service/site"), cluster.pods()), (theirs, Vec::new()));

    cluster.plane.kubectl(&["delete", "service", "site"]);
    assert_eq!(fleet.outcome(&site("web:1"), 0).status, DeploymentStatus::Successful);
    cluster.await_endpoints("site", &fleet.live());
}
