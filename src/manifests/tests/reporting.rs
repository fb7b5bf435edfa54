//! What objects are reported as.

use serde_json::{Value, json};

use super::owner;
use crate::manifests::object::{
    CLAIM, DAEMON_SET, DEPLOYMENT, EVENT, Kind, POD, SERVICE, STATEFUL_SET, VOLUME,
};
use crate::manifests::pod_status::of_pod;
use crate::manifests::status::addresses;
use crate::manifests::view::View;
use crate::model::workload::{Observation, Status, StatusValue as Word};

fn view() -> View {
    View::new(owner(), "ns".into())
}

/// Adds an object of the application `shop`, whose UID is its name after `uid-`.
fn put(view: &mut View, kind: &'static Kind, name: &str, mut body: Value) {
    body["metadata"]["uid"] = json!(format!("uid-{name}"));
    body["metadata"]["labels"] = json!({"fleetcore/fleet": "f1", "juju-app": "shop"});
    view.put(kind, kind.object(name, body));
}

#[test]
fn a_pods_status_is_decided_by_its_first_untrue_condition() {
    let pod = |statuses: [&str; 4], reason: &str| {
        let names = ["PodScheduled", "Initialized", "ContainersReady", "Ready"].into_iter().zip(statuses);
        let given = names.filter(|(_, status)| !status.is_empty());
        let conditions: Value = given
            .map(|(name, status)| json!({"type": name, "status": status, "reason": reason, "message": name}))
            .collect();
        json!({"status": {"phase": "Running", "conditions": conditions}})
    };
    for (statuses, reason, value, message) in [
        (["", "", "", ""], "", Word::Unknown, ""),
        (["Unknown", "True", "True", "True"], "", Word::Unknown, "PodScheduled"),
        (["False", "", "", ""], "Unschedulable", Word::Blocked, "PodScheduled"),
        (["False", "", "", ""], "SchedulingGated", Word::Allocating, "PodScheduled"),
        (["True", "False", "False", "False"], "", Word::Maintenance, "Initialized"),
        (["True", "", "False", "False"], "", Word::Maintenance, "ContainersReady"),
        (["True", "True", "True", "False"], "", Word::Maintenance, "Ready"),
        (["True", "True", "True", ""], "", Word::Unknown, ""),
        (["True", "", "True", "True"], "", Word::Running, ""),
    ] {
        assert_eq!(of_pod(&pod(statuses, reason), &[]), Status::new(value, message), "{statuses:?}");
    }
}

/// A pod that is scheduled and not ready, with one container called `web`.
fn unready(state: Value, last: Value) -> Value {
    let conditions = json!([
        {"type": "PodScheduled", "status": "True"}, {"type": "ContainersReady", "status": "False", "message": "unready"},
    ]);
    json!({"status": {"conditions": conditions, "containerStatuses": [{"name": "web", "state": state, "lastState": last}]}})
}

fn waiting(reason: &str) -> Value {
    json!({"waiting": {"reason": reason, "message": "why"}})
}

fn exited(reason: &str, code: i32) -> Value {
    json!({"terminated": {"reason": reason, "exitCode": code}})
}

#[test]
fn a_container_that_is_down_gives_its_reason_and_exit_code() {
    let oom = || exited("OOMKilled", 137);
    for (state, last, message) in [
        (exited("Error", 3), json!({}), "container error: exited with code 3 (Error)"),
        (exited("Completed", 0), oom(), "container error: exited with code 0 (Completed)"),
        (oom(), json!({}), "container error: exited with code 137 (OOMKilled)"),
        (waiting("CrashLoopBackOff"), oom(), "crash loop backoff: exited with code 137 (OOMKilled)"),
        (waiting("CrashLoopBackOff"), json!({}), "crash loop backoff: why"),
        (waiting("ErrImagePull"), json!({}), "OCI image pull error: why"),
        (waiting("ImagePullBackOff"), oom(), "OCI image pull error: why"),
        (
            waiting("CreateContainerConfigError"),
            json!({}),
            "container error: CreateContainerConfigError: why",
        ),
    ] {
        let mut pod = unready(state, last);
        assert_eq!(of_pod(&pod, &[]), Status::new(Word::Error, message));
        pod["status"]["initContainerStatuses"] = json!([{"name": "first", "state": exited("Completed", 0)}]);
        assert_eq!(of_pod(&pod, &[]).message, format!("container web: {message}"));
        pod["metadata"]["deletionTimestamp"] = json!("2030-01-01T00:00:00Z");
        assert_eq!(of_pod(&pod, &[]).value, Word::Terminated);
    }
    assert_eq!(
        of_pod(&unready(waiting("PodInitializing"), json!({})), &[]),
        Status::new(Word::Maintenance, "unready")
    );

    let (mut pod, restarted) =
        (unready(json!({"running": {}}), oom()), "restarted after it exited with code 137 (OOMKilled)");
    assert_eq!(of_pod(&pod, &[]), Status::new(Word::Maintenance, restarted));
    pod["status"]["conditions"] = json!(
        ["PodScheduled", "ContainersReady", "Ready"].map(|name| json!({"type": name, "status": "True"}))
    );
    assert_eq!(of_pod(&pod, &[]), Status::new(Word::Running, restarted));
    (pod["status"]["phase"], pod["status"]["reason"]) = (json!("Failed"), json!("Evicted"));
    assert_eq!(of_pod(&pod, &[]), Status::new(Word::Error, "the pod failed (Evicted)"));
}

#[test]
fn a_pods_warning_is_its_cause_only_while_it_applies() {
    let warn = |view: &mut View, uid: &str, reason: &str, message: &str, second: u8| {
        let subject = json!({"kind": "Pod", "name": "p", "uid": uid, "fieldPath": "spec.containers{web}"});
        let time = format!("2030-01-01T00:00:0{second}Z");
        let event =
            json!({"involvedObject": subject, "reason": reason, "message": message, "lastTimestamp": time});
        put(view, &EVENT, message, event);
    };
    let status = |view: &mut View, pod: &Value| {
        put(view, &POD, "p", pod.clone());
        let status = view.observe("shop").pods.remove(0).status;
        format!("{}: {}", status.value, status.message)
    };
    let (view, mut pod) = (&mut view(), unready(waiting("ContainerCreating"), json!({})));
    warn(view, "uid-p", "FailedMount", "no disk", 1);
    warn(view, "uid-p", "DNSConfigForming", "harmless", 2);
    warn(view, "an earlier pod's", "FailedMount", "another's", 2);
    assert_eq!(status(view, &pod), "error: FailedMount: no disk");
    pod["status"]["conditions"]
        .as_array_mut()
        .unwrap()
        .push(json!({"type": "PodReadyToStartContainers", "status": "True"}));
    assert_eq!(status(view, &pod), "maintenance: unready");

    view.take_changed();
    warn(view, "uid-p", "Unhealthy", "Liveness probe failed: 500", 4);
    assert!(view.take_changed().contains("shop"));
    let since = |second| {
        unready(json!({"running": {"startedAt": format!("2030-01-01T00:00:0{second}Z")}}), json!({}))
    };
    assert_eq!(status(view, &since(3)), "maintenance: Liveness probe failed: 500");
    assert_eq!(status(view, &since(5)), "maintenance: unready");
    let killed = unready(exited("Error", 137), json!({}));
    assert_eq!(
        status(view, &killed),
        "error: container error: exited with code 137 (Error); Liveness probe failed: 500"
    );
    view.replace(&EVENT, Vec::new());
    assert_eq!(status(view, &since(3)), "maintenance: unready");
}

#[test]
fn a_workload_is_not_active_until_the_pods_that_it_replaces_have_gone() {
    let partition = |at: u32| json!({"type": "RollingUpdate", "rollingUpdate": {"partition": at}});
    let counts =
        |all: u32, updated: u32| json!({"replicas": all, "updatedReplicas": updated, "readyReplicas": 2});
    let daemon = json!({"desiredNumberScheduled": 2, "currentNumberScheduled": 2, "numberReady": 2});
    for (kind, strategy, mut status, seen, value) in [
        (&DEPLOYMENT, Value::Null, counts(2, 2), 7, Word::Active),
        (&DEPLOYMENT, Value::Null, counts(2, 2), 6, Word::Waiting),
        (&DEPLOYMENT, Value::Null, counts(3, 1), 7, Word::Waiting),
        (&STATEFUL_SET, partition(0), counts(2, 1), 7, Word::Waiting),
        (&STATEFUL_SET, partition(1), counts(2, 1), 7, Word::Active),
        (&STATEFUL_SET, json!({"type": "OnDelete"}), counts(2, 0), 7, Word::Active),
        (&DAEMON_SET, Value::Null, daemon, 7, Word::Waiting),
    ] {
        let mut view = view();
        status["observedGeneration"] = json!(seen);
        let spec = json!({"replicas": 2, "updateStrategy": strategy});
        put(&mut view, kind, "shop", json!({"metadata": {"generation": 7}, "spec": spec, "status": status}));
        assert_eq!(view.observe("shop").status.value, value, "{spec} {status}");
    }
}

#[test]
fn a_services_addresses_depend_on_its_type() {
    for (kind, expected) in
        [("ClusterIP", "c"), ("LoadBalancer", "i j h"), ("ExternalName", "n"), ("NodePort", "e")]
    {
        let service = json!({
            "spec": {"type": kind, "clusterIP": "c", "loadBalancerIP": "r", "externalName": "n", "externalIPs": ["e"]},
            "status": {"loadBalancer": {"ingress": [{"ip": "i"}, {"ip": "j", "hostname": "h"}]}},
        });
        assert_eq!(addresses(&service).join(" "), expected);
    }
    let mut view = view();
    put(&mut view, &SERVICE, "shop-endpoints", json!({}));
    assert_eq!(view.observe("shop").service, None);
    for name in ["admin", "shop"] {
        put(&mut view, &SERVICE, name, json!({}));
    }
    assert_eq!(view.observe("shop").service.unwrap().provider_id, "uid-shop");
}

#[test]
fn a_workload_gives_the_scale_generation_and_status() {
    let deleting = json!({"deletionTimestamp": "2030-01-01T00:00:00Z"});
    let unseen = json!({"desiredNumberScheduled": 0, "numberReady": 0});
    let seen = json!({"observedGeneration": 7, "desiredNumberScheduled": 3, "numberReady": 3});
    for (kind, mut body, scale, value) in [
        (
            &DEPLOYMENT,
            json!({"spec": {"replicas": 2}, "status": {"readyReplicas": 2}}),
            Some(2),
            Word::Active,
        ),
        (&DEPLOYMENT, json!({"spec": {"replicas": 0}}), Some(0), Word::Active),
        (
            &STATEFUL_SET,
            json!({"spec": {"replicas": 2}, "status": {"readyReplicas": 1}}),
            Some(2),
            Word::Waiting,
        ),
        (&STATEFUL_SET, json!({"metadata": deleting, "spec": {"replicas": 2}}), Some(2), Word::Terminated),
        (&DAEMON_SET, json!({"status": unseen}), None, Word::Waiting),
        (&DAEMON_SET, json!({"status": seen}), Some(3), Word::Active),
    ] {
        let mut view = view();
        body["metadata"]["generation"] = json!(7);
        put(&mut view, kind, "shop", body);
        let seen = view.observe("shop");
        assert_eq!((seen.scale, seen.generation, seen.status.value), (scale, Some(7), value));
    }
}

#[test]
fn a_failure_to_create_pods_is_the_status_until_one_is_created() {
    let mut view = view();
    put(&mut view, &STATEFUL_SET, "shop", json!({"spec": {"replicas": 2}}));
    view.take_changed();
    let subject = json!({"kind": "StatefulSet", "name": "shop", "uid": "uid-shop"});
    put(
        &mut view,
        &EVENT,
        "e",
        json!({"involvedObject": subject, "reason": "FailedCreate", "message": "over quota", "lastTimestamp": "2030-01-01T00:00:00Z"}),
    );
    assert!(view.take_changed().contains("shop"));
    assert_eq!(view.observe("shop").status, Status::new(Word::Blocked, "over quota"));
    put(&mut view, &POD, "shop-0", json!({"metadata": {"creationTimestamp": "2030-01-01T00:00:05Z"}}));
    assert_eq!(view.observe("shop").status.value, Word::Waiting);
}

#[test]
fn a_filesystem_is_reported_once_its_claim_and_those_before_it_are_bound() {
    let mut view = view();
    let names = ["data-5f", "data-5f-1"];
    let mounts = names.map(|name| json!({"name": name, "mountPath": "/data", "readOnly": true}));
    let volumes = names.map(|name| json!({"name": name, "persistentVolumeClaim": {"claimName": name}}));
    let spec = json!({"containers": [{"volumeMounts": mounts}], "volumes": volumes});
    put(&mut view, &POD, "p", json!({"metadata": {"annotations": {"juju-app-uuid": "5f"}}, "spec": spec}));
    let claim = |phase| json!({"spec": {"volumeName": "v", "resources": {"requests": {"storage": "1Gi"}}}, "status": {"phase": phase}});
    put(&mut view, &CLAIM, names[0], claim("Pending"));
    put(&mut view, &CLAIM, names[1], claim("Lost"));
    assert_eq!(view.observe("shop").pods[0].filesystems, []);

    put(&mut view, &CLAIM, names[0], claim("Bound"));
    view.take_changed();
    let spec = json!({
        "claimRef": {"namespace": "ns", "name": names[0]}, "capacity": {"storage": "2Gi"},
        "persistentVolumeReclaimPolicy": "Retain",
    });
    put(&mut view, &VOLUME, "v", json!({"spec": spec, "status": {"phase": "Failed", "message": "bad disk"}}));
    assert!(view.take_changed().contains("shop"));
    let found = view.observe("shop").pods.remove(0).filesystems;
    let summary: Vec<_> = found
        .iter()
        .map(|it| (&*it.store, &*it.provider_id, it.size_mib, it.read_only, it.status.value))
        .collect();
    assert_eq!(
        summary,
        [
            ("data", "uid-data-5f", 1024, true, Word::Attached),
            ("data", "uid-data-5f-1", 1024, true, Word::Detached)
        ]
    );
    let volume = found[0].volume.clone().unwrap();
    assert_eq!(
        (volume.size_mib, volume.persistent, volume.status),
        (2048, true, Status::new(Word::Error, "bad disk"))
    );
}

#[test]
fn pods_that_are_leaving_or_absent_from_a_new_list_are_not_reported() {
    let mut view = view();
    let of = |incarnation: &str| json!({"metadata": {"annotations": {"fleetcore/incarnation": incarnation}}});
    put(&mut view, &DEPLOYMENT, "shop", of("2"));
    put(&mut view, &POD, "current", of("2"));
    put(&mut view, &POD, "earlier", of("1"));
    put(&mut view, &POD, "deleted", json!({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}}));
    view.put(&POD, POD.object("foreign", json!({"metadata": {"labels": {"juju-app": "shop"}}})));
    let seen = view.observe("shop");
    assert_eq!((seen.pods.len(), &*seen.pods[0].provider_id, seen.terminating), (1, "uid-current", 2));

    view.take_changed();
    for kind in [&POD, &DEPLOYMENT] {
        view.replace(kind, Vec::new());
    }
    assert_eq!(Vec::from_iter(view.take_changed()), ["shop"]);
    assert_eq!(view.observe("shop"), Observation::new("shop"));
}
