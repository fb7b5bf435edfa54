//! Devices, and pods that wait for a silent node.

use std::time::Duration;

use fleetcore::job::{Disconnect, TaskDevice};
use fleetcore::{ClientStatus, Readiness};
use serde_json::{Value, json};

use super::rig::{Cluster, site};
use crate::kubernetes::plane::eventually;

#[test]
fn a_task_gets_its_devices_as_extended_resources_that_others_have_left() {
    let Some(cluster) = Cluster::new() else { return };
    let (node, gpus) = (cluster.node("b"), json!({"nvidia.com/gpu": "3"}));
    let status = json!({"status": {"capacity": gpus, "allocatable": gpus}}).to_string();
    cluster.plane.kubectl(&["patch", "node", &node, "--subresource=status", "--patch", &status]);
    cluster.plane.kubectl(&["label", "node", &node, "nvidia.com/gpu.product=T4"]);
    let container =
        json!({"name": "it", "image": "theirs:1", "resources": {"limits": {"nvidia.com/gpu": "1"}}});
    let spec = json!({"nodeName": node, "containers": [container]});
    let theirs = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "theirs"}, "spec": spec});
    cluster.plane.create(&theirs.to_string());

    let (fleet, mut job) = (cluster.open("store"), site("web:1"));
    let offered = fleet.machines().get(node.as_str()).unwrap().profile.devices.clone();
    assert_eq!((offered[0].name.as_str(), offered[0].ids.len()), ("nvidia/gpu/T4", 2));
    job.groups[0].count = 1;
    job.groups[0].tasks[0].resources.add_device(TaskDevice::new("nvidia/gpu", 2));
    let pod = cluster.pod(fleet.roll_out(&job)[0].id);
    assert_eq!(pod["spec"]["nodeName"], node);
    assert_eq!(pod["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"], "2");
    let text = pod.to_string();
    assert!(["VISIBLE_DEVICES", "NOMAD_DEVICE", "gpu#"].iter().all(|word| !text.contains(word)), "{text}");
}

/// For how long the pod tolerates each of the two taints of a silent node.
fn patience_of(pod: &Value) -> Vec<Option<u64>> {
    let all = pod["spec"]["tolerations"].as_array().unwrap().iter();
    let evicting = all.filter(|it| it["effect"] == "NoExecute" && it["key"] != "fleetcore/question");
    evicting.map(|it| it["tolerationSeconds"].as_u64()).collect()
}

#[test]
fn with_lost_after_a_pod_stays_on_its_silent_node() {
    let Some(cluster) = Cluster::new() else { return };
    let (fleet, mut job) = (cluster.open("store"), site("web:1"));
    job.groups[0].count = 1;
    let first = fleet.roll_out(&job).remove(0);
    assert!(patience_of(&cluster.pod(first.id)).contains(&Some(300)));

    job.groups[0].count = 2;
    job.groups[0].set_disconnect(Disconnect::new(Duration::from_secs(12 * 3600), false));
    for it in fleet.roll_out(&job) {
        eventually("it would not be evicted", || patience_of(&cluster.pod(it.id)) == [None, None]);
    }

    let node = first.machine.as_str();
    cluster.set_ready(node, "Unknown");
    eventually("it is disconnected", || {
        fleet.machines().get(node).unwrap().readiness == Readiness::Disconnected
    });
    assert_eq!(fleet.allocation(first.id).status, ClientStatus::Unknown);
    cluster.set_ready(node, "True");
    eventually("it is back", || fleet.allocation(first.id).status == ClientStatus::Running);
    assert!(cluster.pod(first.id)["metadata"]["deletionTimestamp"].is_null() && fleet.live().len() == 2);
}
