//! Canaries, reverts and restarts, and the Service that follows them.

use std::time::Duration;

use fleetcore::job::HealthCheck;
use fleetcore::{Allocation, ClientStatus, DeploymentStatus, Filter, Health, Report};
use serde_json::{Value, json};

use super::rig::{Cluster, site};
use crate::kubernetes::plane::eventually;

fn ids(allocations: &[Allocation]) -> Vec<u64> {
    allocations.iter().map(|it| it.id.0).collect()
}

fn uid(object: &Value) -> &str {
    object["metadata"]["uid"].as_str().unwrap()
}

#[test]
fn a_canary_is_promoted_and_the_service_follows_until_the_job_stops() {
    let Some(cluster) = Cluster::new() else { return };
    let fleet = cluster.open("store");
    let first = fleet.roll_out(&site("web:1"));
    let nodes =
        cluster.plane.kubectl(&["get", "pods", "--sort-by=.spec.nodeName", "--output=jsonpath={..nodeName}"]);
    assert_eq!(nodes, ["a", "b", "c"].map(|letter| cluster.node(letter)).join(" "));
    cluster.await_endpoints("site", &first);
    let service = cluster.plane.get("service/site");
    assert_eq!(service["spec"]["ports"][0]["port"], 80);

    let deployment = fleet.submit(&site("web:2"));
    assert_eq!(deployment.description, "Deployment is running but requires manual promotion");
    cluster.await_images(&["web:1", "web:1", "web:1", "web:2"]);
    cluster.await_endpoints("site", &fleet.live());
    fleet.deployments().promote(deployment.id).unwrap();
    assert_eq!(fleet.outcome(&site("web:2"), 1).status, DeploymentStatus::Successful);
    cluster.await_images(&["web:2"; 3]);
    cluster.await_endpoints("site", &fleet.live());
    assert_eq!(uid(&cluster.plane.get("service/site")), uid(&service));

    let last = fleet.live();
    fleet.jobs().stop("site").unwrap();
    eventually("all have stopped", || {
        last.iter().all(|it| fleet.allocation(it.id).status == ClientStatus::Complete)
    });
    assert_eq!(cluster.plane.names("pods,services", "fleetcore/fleet"), [""; 0]);
}

#[test]
fn a_version_that_never_gets_ready_or_keeps_exiting_is_reverted() {
    let Some(cluster) = Cluster::new() else { return };
    let fleet = cluster.open("store");
    let stable = fleet.roll_out(&site("web:1"));
    let mut unready = site("unready:2");
    unready.groups[0].update.healthy_deadline = Duration::from_secs(5);
    for (job, cause) in
        [(unready, "readiness probe"), (site("flapping:3"), "has no restarts left: exited with code 1")]
    {
        let failed = fleet.submit(&job);
        assert!(failed.description.contains("rolling back to job version"), "{}", failed.description);
        assert_eq!(fleet.outcome(&job, failed.job_version + 1).status, DeploymentStatus::Successful);
        let canary = fleet.allocations().list(Filter::all()).unwrap().items.pop().unwrap();
        assert!(canary.placed_as_canary && canary.health == Health::Unhealthy, "{canary:?}");
        let said = format!("{} {}", canary.message, canary.checks.first().map_or("", |it| &it.message));
        assert!(said.to_lowercase().contains(cause), "{said}");
        cluster.await_images(&["web:1"; 3]);
        assert_eq!(ids(&fleet.live()), ids(&stable));
        cluster.await_endpoints("site", &stable);
    }
}

#[test]
fn traffic_follows_verdicts_and_stays_through_an_update_in_place() {
    let Some(cluster) = Cluster::new() else { return };
    let (fleet, mut job) = (cluster.open("store"), site("web:1"));
    let update = &mut job.groups[0].update;
    (update.health_check, update.auto_revert) = (HealthCheck::Manual, false);
    fleet.jobs().submit(job.clone()).unwrap();
    eventually("all run", || {
        fleet.live().iter().filter(|it| it.status == ClientStatus::Running).count() == 3
    });
    let live = fleet.live();
    let judge = |at: usize, health| {
        fleet.allocations().report(vec![Report::new(live[at].id).health(health)]).unwrap()
    };
    for at in 0..3 {
        judge(at, Health::Healthy);
        cluster.await_endpoints("site", &live[..=at]);
    }

    job.groups[0].services[0].tags.push("new".into());
    fleet.jobs().submit(job.clone()).unwrap();
    eventually("all await a verdict", || fleet.live().iter().all(|it| it.health == Health::Unset));
    judge(0, Health::Unhealthy);
    cluster.await_endpoints("site", &live[1..]);

    let before = cluster.plane.get("service/site");
    cluster.plane.kubectl(&["delete", "service", "site"]);
    eventually("the Service is back", || !cluster.plane.get("service/site").is_null());
    assert_eq!(cluster.plane.get("service/site")["spec"]["selector"], before["spec"]["selector"]);
}

#[test]
fn a_changed_check_gets_new_pods_and_a_lone_ones_service_keeps_its_address() {
    let Some(cluster) = Cluster::new() else { return };
    let (fleet, mut job) = (cluster.open("store"), site("web:1"));
    (job.groups[0].count, job.groups[0].update.canary) = (1, 0);
    cluster.await_endpoints("site", &fleet.roll_out(&job));
    let before = cluster.plane.get("service/site");

    job.groups[0].services[0].checks[0].path = "/ready".into();
    let live = fleet.roll_out(&job);
    assert_eq!(
        cluster.pod(live[0].id)["spec"]["containers"][0]["readinessProbe"]["httpGet"]["path"],
        "/ready"
    );
    cluster.await_endpoints("site", &live);
    assert_eq!(uid(&cluster.plane.get("service/site")), uid(&before));
}

#[test]
fn a_restarted_engine_adopts_its_pods_and_touches_no_others() {
    let Some(cluster) = Cluster::new() else { return };
    let fleet = cluster.open("store");
    let old = fleet.roll_out(&site("web:1"));
    let deployment = fleet.submit(&site("web:2"));
    let canary = fleet.live().pop().unwrap();
    cluster.await_endpoints("site", &fleet.live());
    let (kept, doomed) = (cluster.pod(canary.id), cluster.pod_name(old[2].id));

    // Another fleet has the same job and allocation ids, and a stranger has copied most labels.
    let (other, mut twin) = (cluster.open("other"), site("twin:1"));
    twin.groups[0].services[0].name = "twin".into();
    other.roll_out(&twin);
    cluster.await_endpoints("twin", &other.live());
    other.shutdown(Duration::from_secs(60)).unwrap();
    cluster.squat(
        "stranger",
        &cluster.node("a"),
        json!({"fleetcore/job": "site", "fleetcore/allocation": "99"}),
    );
    eventually("the stranger runs", || cluster.plane.get("pod/stranger")["status"]["phase"] == "Running");
    let selector = format!("--selector=fleetcore/fleet!={}", fleet.fleet_id());
    let theirs = || {
        cluster.plane.kubectl(&[
            "get",
            "pods,services",
            &selector,
            "--output=jsonpath={.items[*].metadata.resourceVersion}",
        ])
    };
    let versions = theirs();

    drop(fleet);
    cluster.plane.kubectl(&["delete", "pod", &doomed]);
    let fleet = cluster.open("store");
    let (lost, _) = fleet.replacement(old[2].id);
    assert_eq!((lost.status, lost.message.as_str()), (ClientStatus::Lost, "its pod was deleted"));
    assert!(fleet.allocation(old[0].id).is_live() && fleet.allocation(old[1].id).is_live());

    fleet.deployments().promote(deployment.id).unwrap();
    assert_eq!(fleet.outcome(&site("web:2"), 1).status, DeploymentStatus::Successful);
    cluster.await_images(&["theirs:1", "twin:1", "twin:1", "twin:1", "web:2", "web:2", "web:2"]);
    cluster.await_endpoints("site", &fleet.live());
    assert_eq!(uid(&cluster.pod(canary.id)), uid(&kept));
    assert_eq!((theirs(), versions.split(' ').count()), (versions.clone(), 5));
}
