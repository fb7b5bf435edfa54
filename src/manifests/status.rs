//! What services, workloads and storage say of themselves.

use serde_json::Value;

use super::names::mebibytes;
use super::object::{DAEMON_SET, Object};
use crate::model::workload::{Status, StatusValue, VolumeState};

/// A service's IP addresses and host names.
pub(crate) fn addresses(service: &Value) -> Vec<String> {
    let spec = &service["spec"];
    let candidates: Vec<&Value> = match spec["type"].text() {
        "LoadBalancer" => {
            // `loadBalancerIP` is only a wish, which the cluster may refuse or ignore.
            let ingress = service["status"]["loadBalancer"]["ingress"].list().iter();
            ingress.flat_map(|at| [&at["ip"], &at["hostname"]]).collect()
        }
        "ExternalName" => vec![&spec["externalName"]],
        "NodePort" => spec["externalIPs"].list().iter().collect(),
        _ => vec![&spec["clusterIP"]],
    };
    let mut addresses = Vec::new();
    for address in candidates.into_iter().map(|address| address.text().to_owned()) {
        if !matches!(address.as_str(), "" | "None") && !addresses.contains(&address) {
            addresses.push(address);
        }
    }
    addresses
}

/// How many pods a workload asks for. A DaemonSet does not know until its controller has seen it.
pub(super) fn scale(workload: &Value) -> Option<u32> {
    let count = if workload.is_a(&DAEMON_SET) {
        workload["status"].get("observedGeneration").map(|_| &workload["status"]["desiredNumberScheduled"])?
    } else {
        &workload["spec"]["replicas"]
    };
    count.as_u64()?.try_into().ok()
}

/// A workload's status. `failure` is why its controller last could not create a pod, if it could not.
pub(super) fn of_workload(workload: &Value, failure: Option<&str>) -> Status {
    let ready = &workload["status"][if workload.is_a(&DAEMON_SET) { "numberReady" } else { "readyReplicas" }];
    // A Deployment's event is on its ReplicaSet, and is repeated in this condition.
    let condition = condition(workload, "ReplicaFailure").filter(|found| found["reason"] == "FailedCreate");
    match condition.map(|found| found["message"].text()).or(failure) {
        Some(message) if !workload.is_deleting() => Status::new(StatusValue::Blocked, message),
        _ if scale(workload).map(u64::from) == Some(ready.as_u64().unwrap_or(0))
            && !is_updating(workload) =>
        {
            Status::new(StatusValue::Active, "")
        }
        _ if workload.is_deleting() => Status::new(StatusValue::Terminated, ""),
        _ => Status::new(StatusValue::Waiting, ""),
    }
}

/// Whether the workload's controller has yet to replace pods. Those count as ready until it has.
fn is_updating(workload: &Value) -> bool {
    let (status, strategy) = (&workload["status"], &workload["spec"]["updateStrategy"]);
    let keys = if workload.is_a(&DAEMON_SET) {
        ["currentNumberScheduled", "updatedNumberScheduled"]
    } else {
        ["replicas", "updatedReplicas"]
    };
    let [all, updated] = keys.map(|key| status[key].as_u64().unwrap_or(0));
    let spared = match strategy["type"].text() {
        "OnDelete" => all,
        _ => strategy["rollingUpdate"]["partition"].as_u64().unwrap_or(0),
    };
    let is_unseen = |seen| Some(seen) < workload["metadata"]["generation"].as_u64();
    status["observedGeneration"].as_u64().is_some_and(is_unseen) || all.saturating_sub(updated) > spared
}

/// The condition of this type in an object's status.
pub(crate) fn condition<'a>(object: &'a Value, name: &str) -> Option<&'a Value> {
    object["status"]["conditions"].list().iter().find(|condition| condition["type"] == name)
}

/// The status of a claim or a volume.
pub(super) fn of_storage(object: &Value) -> Status {
    let value = match object["status"]["phase"].text() {
        "" | "Pending" => StatusValue::Pending,
        "Bound" => StatusValue::Attached,
        "Lost" | "Available" | "Released" => StatusValue::Detached,
        "Failed" => StatusValue::Error,
        _ => StatusValue::Unknown,
    };
    Status::new(value, object["status"]["message"].text())
}

pub(super) fn volume_state(volume: &Value) -> VolumeState {
    VolumeState {
        provider_id: volume.name().into(),
        size_mib: mebibytes(volume["spec"]["capacity"]["storage"].text()).unwrap_or_default(),
        persistent: volume["spec"]["persistentVolumeReclaimPolicy"] == "Retain",
        status: of_storage(volume),
    }
}
