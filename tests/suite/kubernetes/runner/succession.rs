//! What a leader may leave behind, and must leave alone, when it is deposed.

use fleetcore::providers::MemoryJournal;
use fleetcore::{Election, Engine};
use serde_json::json;

use super::rig::{Cluster, Fleet, site};
use crate::kubernetes::plane::{PATIENCE, eventually};

fn open(cluster: &Cluster, journal: &MemoryJournal) -> Fleet {
    cluster.open_with(Engine::builder().journal(journal.clone()).configure(|it| it.fleet_id = "ours".into()))
}

/// Ends the engine's lease, and waits until it has detached its runner and leads anew.
fn depose(fleet: &Fleet, journal: &MemoryJournal) {
    let epoch = fleet.leadership().epoch;
    journal.resign(epoch).unwrap();
    eventually("it leads again", || {
        let now = fleet.leadership();
        now.leading && now.epoch > epoch
    });
}

#[test]
fn an_idle_service_is_deleted_at_shutdown_but_not_when_the_lead_is_lost() {
    let Some(cluster) = Cluster::new() else { return };
    let metadata =
        json!({"name": "idle", "labels": {"fleetcore/fleet": "ours", "fleetcore/service": "idle"}});
    let spec = json!({"ports": [{"port": 80}]});
    cluster.plane.create(
        &json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}).to_string(),
    );
    let journal = MemoryJournal::shared();
    let fleet = open(&cluster, &journal);
    depose(&fleet, &journal);
    assert_eq!(cluster.plane.names("services", "fleetcore/fleet"), ["service/idle"]);

    cluster.await_endpoints("site", &fleet.roll_out(&site("web:1")));
    fleet.shutdown(PATIENCE).unwrap();
    assert_eq!(cluster.plane.names("services", "fleetcore/fleet"), ["service/site"]);
}

#[test]
fn a_late_pod_is_deleted_if_its_allocation_has_ended_or_is_forgotten() {
    let Some(cluster) = Cluster::new() else { return };
    let journal = MemoryJournal::shared();
    let fleet = cluster.open_with(Engine::builder().journal(journal.clone()));
    let forgotten = fleet.roll_out(&site("web:1"))[0].id;
    fleet.jobs().purge("site").unwrap();
    eventually("its record is gone", || fleet.allocations().get(forgotten).is_err());
    let ended = fleet.roll_out(&site("web:2"))[0].id;
    fleet.allocations().replace(ended).unwrap();
    eventually("it has ended", || fleet.allocation(ended).status.is_terminal());
    depose(&fleet, &journal);

    let squat = |name: &str, id: u64, node: &str| {
        let labels = json!({"fleetcore/fleet": fleet.fleet_id(), "fleetcore/allocation": id.to_string()});
        cluster.squat(name, &cluster.node(node), labels);
    };
    squat("forgotten", forgotten.0, "b");
    squat("ended", ended.0, "c");
    cluster.await_images(&["web:2", "web:2", "web:2"]);

    // This store never had it, so the store may be a backup. Then no deleted record speaks for a pod.
    let strays = || Vec::from_iter(fleet.strays().unwrap().allocations.iter().map(|it| it.allocation.0));
    squat("unknown", 999, "a");
    eventually("it is reported", || strays() == [999]);
    squat("doubtful", forgotten.0, "b");
    eventually("both are reported", || strays().len() == 2);
    cluster.await_images(&["theirs:1", "theirs:1", "web:2", "web:2", "web:2"]);
    assert_eq!(cluster.plane.names("pods", "fleetcore/allocation=999"), ["pod/unknown"]);
}

#[test]
fn an_empty_store_leaves_the_last_runs_pods_until_it_is_declared_complete() {
    let Some(cluster) = Cluster::new() else { return };
    let last = open(&cluster, &MemoryJournal::new());
    let ids = Vec::from_iter(last.roll_out(&site("web:1")).iter().map(|it| it.id));
    drop(last);

    // Its own allocations with the same ids come, end and are forgotten. They need no port of the nodes.
    let mut cluster = cluster;
    cluster.settings.host_ports = false;
    let journal = MemoryJournal::shared();
    let fleet = open(&cluster, &journal);
    assert_eq!(Vec::from_iter(fleet.roll_out(&site("web:2")).iter().map(|it| it.id)), ids);
    fleet.jobs().purge("site").unwrap();
    eventually("their records are gone", || fleet.allocations().get(ids[0]).is_err());
    depose(&fleet, &journal);
    fleet.roll_out(&site("web:3"));
    let strays = || Vec::from_iter(fleet.strays().unwrap().allocations.iter().map(|it| it.allocation));
    eventually("they are reported", || strays() == ids);
    cluster.await_images(&["web:1", "web:1", "web:1", "web:3", "web:3", "web:3"]);

    fleet.provisioner().declare_complete().unwrap();
    cluster.await_images(&["web:3", "web:3", "web:3"]);
    assert_eq!((strays(), fleet.live().len()), (Vec::new(), 3));
}

#[test]
fn a_late_change_of_a_pods_services_is_undone() {
    let Some(cluster) = Cluster::new() else { return };
    let fleet = cluster.open("store");
    let live = fleet.roll_out(&site("web:1"));
    cluster.await_endpoints("site", &live);
    cluster.plane.kubectl(&["label", "pod", &cluster.pod_name(live[0].id), "service.fleetcore/site-"]);
    eventually("it is back", || cluster.plane.names("pods", "service.fleetcore/site=healthy").len() == 3);
}
