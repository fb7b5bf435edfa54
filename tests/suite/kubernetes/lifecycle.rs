//! Applications from deployment to removal, and what is reported on the way.

use fleetcore::workload::{
    DeviceRequest, FilesystemRequest, Naming, Observation, Owner, Status, StatusValue, WorkloadType,
};
use fleetcore::{Cluster, PortError};
use serde_json::json;

use super::fleet::{Fleet, Unhurried, ids, info, runs, shop, spec};
use super::plane::{Plane, eventually};

#[test]
fn a_stateless_application_is_deployed_scaled_upgraded_and_removed() {
    let Some(plane) = Plane::shared() else { return };
    let fleet = Fleet::on(&plane);
    let first = fleet.deploy(&shop(2, spec("web:1")));
    let (service, pod) = (plane.get("service/shop"), &first.pods[0]);
    assert_eq!(
        json!(first.service),
        json!({"provider_id": service["metadata"]["uid"], "addresses": [service["spec"]["clusterIP"]]})
    );
    assert_eq!((pod.stateful, &pod.ports[..]), (false, &["80/TCP".to_owned()][..]));

    fleet.cluster.annotate(&Unhurried, "shop", &pod.provider_id, "shop/0").unwrap();
    fleet.cluster.annotate(&Unhurried, "shop", "a pod that has gone", "shop/1").unwrap();
    fleet.until(|seen| seen.pods[0].unit == "shop/0");
    let pods = plane.get("pods");
    let live =
        pods["items"].as_array().unwrap().iter().find(|it| it["metadata"]["uid"] == pod.provider_id).unwrap();
    assert_eq!(live["metadata"]["annotations"]["fleetcore/unit"], "shop/0");
    assert_eq!(live["status"]["podIP"], pod.address);

    let scaled = fleet.deploy(&shop(3, spec("web:1")));
    assert!(ids(&first).iter().all(|id| ids(&scaled).contains(id)) && scaled.generation > first.generation);
    fleet.ensure(&shop(3, spec("web:2"))).unwrap();
    fleet.until(|seen| runs(seen, 3) && ids(seen).iter().all(|id| !ids(&scaled).contains(id)));

    let mut stopped = shop(0, "");
    stopped.info = None;
    fleet.deploy(&stopped);
    fleet.deploy(&shop(1, spec("web:2")));
    assert_eq!(fleet.applications(), ["shop"]);
    fleet.remove("shop");
    assert_eq!(plane.names("deployments,replicasets,pods,services", ""), [""; 0]);
    assert_eq!(fleet.applications(), [""; 0]);
    fleet.remove("shop");
}

#[test]
fn a_stateful_application_keeps_its_pods_ids_and_storage() {
    let Some(plane) = Plane::shared() else { return };
    let mut owner = Owner::new(&plane.namespace);
    owner.naming = Naming::juju();
    let fleet = Fleet::attach(plane.settings(), &owner);
    let stateful = |scale, spec: &str| {
        let (mut workload, mut data) = (shop(scale, spec), FilesystemRequest::new("data", 100, "/srv/data"));
        data.attributes.insert("storage-class".into(), "fast".into());
        data.attributes.insert("storage-provisioner".into(), "fleetcore.test/disk".into());
        let mut cache = FilesystemRequest::new("cache", 8, "/srv/cache");
        cache.provider = "tmpfs".into();
        info(&mut workload).filesystems = vec![data, cache];
        workload
    };
    let is_attached = |seen: &Observation| {
        let volumes = seen.pods.iter().flat_map(|pod| &pod.filesystems).filter_map(|it| it.volume.as_ref());
        volumes.filter(|volume| volume.status.value == StatusValue::Attached).count() == 2
    };
    fleet.ensure(&stateful(2, &spec("db:1"))).unwrap();
    let first = fleet.until(|seen| runs(seen, 2) && is_attached(seen));
    assert_eq!(ids(&first), ["shop-0", "shop-1"]);
    let suffix = plane.get("statefulset/shop")["metadata"]["annotations"]["juju-app-uuid"].take();
    let claim = plane.get(&format!("pvc/data-{}-shop-0", suffix.as_str().unwrap()));
    assert_eq!(claim["spec"]["storageClassName"], format!("{}-fast", plane.namespace));
    let attached = json!({"value": "attached", "message": "", "data": {}});
    let expected = json!({
        "store": "data", "provider_id": claim["metadata"]["uid"], "size_mib": 100, "mount_point": "/srv/data",
        "read_only": false, "status": attached,
        "volume": {"provider_id": claim["spec"]["volumeName"], "size_mib": 100, "persistent": false, "status": attached},
    });
    assert_eq!(json!(first.pods[0].filesystems[0]), expected);
    assert_eq!((&*first.pods[0].filesystems[1].store, first.pods[0].filesystems[1].size_mib), ("cache", 8));

    // The kind and the scale policy cannot change any more, but the whole pod can.
    let mut upgrade =
        stateful(2, &spec("db:2").replace("[{name", "[{name: prepare, init: true, image: sh}, {name"));
    info(&mut upgrade).deployment.workload_type = Some(WorkloadType::Stateless);
    fleet.ensure(&upgrade).unwrap();
    let is_new =
        |seen: &Observation| seen.pods.iter().zip(&first.pods).all(|(new, old)| new.address != old.address);
    let upgraded = fleet.until(|seen| runs(seen, 2) && is_new(seen));
    assert_eq!((ids(&upgraded), &upgraded.pods[0].filesystems), (ids(&first), &first.pods[0].filesystems));
    assert_eq!(plane.get("pod/shop-1")["spec"]["initContainers"][0]["name"], "prepare");

    let on_delete = spec("db:2") + "service: {scalePolicy: serial, updateStrategy: {type: OnDelete}}";
    assert_eq!(ids(&fleet.deploy(&stateful(1, &on_delete))), ["shop-0"]);
    assert_eq!(plane.names("services", "juju-app=shop"), ["service/shop", "service/shop-endpoints"]);
    fleet.remove("shop");
    assert_eq!(plane.names("statefulsets,pods,services", ""), [""; 0]);
    assert_eq!(plane.names("pvc", "juju-storage=data").len(), 2);
    assert_eq!(fleet.applications(), [""; 0]);
}

#[test]
fn a_daemon_runs_on_the_nodes_that_its_constraints_and_devices_allow() {
    let Some(plane) = Plane::shared() else { return };
    let (fleet, mut workload) = (Fleet::on(&plane), shop(1, spec("agent:1")));
    info(&mut workload).deployment.workload_type = Some(WorkloadType::Daemon);
    info(&mut workload).constraints = "mem=64M cpu-power=50 arch=amd64 zones=zone-a,zone-c".parse().unwrap();
    let nodes =
        || plane.kubectl(&["get", "pods", "--sort-by=.spec.nodeName", "--output=jsonpath={..nodeName}"]);
    fleet.ensure(&workload).unwrap();
    fleet.until(|seen| runs(seen, 2));
    assert_eq!(nodes(), "node-a node-c");

    let mut gpu = DeviceRequest::new("nvidia.com/gpu", 2);
    gpu.attributes.insert("gpu".into(), "nvidia-tesla-p100".into());
    info(&mut workload).devices = vec![gpu];
    info(&mut workload).constraints =
        "tags=^kubernetes.io/hostname=node-a|node-b,anti-pod.tier=db".parse().unwrap();
    fleet.deploy(&workload);
    // The one pod that ran just now may have been an old one.
    let output = r"--output=jsonpath={..nodeName} {..limits.nvidia\.com/gpu}";
    eventually("only the new pod is left", || plane.kubectl(&["get", "pods", output]) == "node-c 2");
}

#[test]
fn a_name_that_is_used_again_inherits_nothing() {
    let Some(plane) = Plane::shared() else { return };
    let mut workload = shop(2, spec("db:1"));
    info(&mut workload).filesystems = vec![FilesystemRequest::new("data", 10, "/data")];
    let old = Fleet::on(&plane).deploy(&workload);

    // The application was removed and made again while no engine ran.
    let fleet = Fleet::on(&plane);
    assert_eq!(ids(&fleet.until(|_| true)), ids(&old));
    (workload.incarnation, workload.scale) = (7, 1);
    fleet.ensure(&workload).unwrap();
    let new = fleet.until(|seen| runs(seen, 1) && !seen.pods[0].filesystems.is_empty());
    assert_eq!((new.incarnation, new.generation), (Some(7), Some(1)));
    assert!(new.workload_id != old.workload_id && new.pods[0].address != old.pods[0].address);
    assert_eq!(plane.names("pvc", "").len(), 3);
}

#[test]
fn a_stateful_set_that_is_made_again_keeps_its_claims() {
    let Some(plane) = Plane::shared() else { return };
    let (fleet, mut workload) = (Fleet::on(&plane), shop(1, spec("db:1")));
    info(&mut workload).filesystems = vec![FilesystemRequest::new("data", 10, "/data")];
    fleet.deploy(&workload);
    let claims = plane.names("pvc", "");
    plane.kubectl(&["delete", "statefulset/shop"]);
    fleet.until(|seen| seen.workload_id.is_empty() && seen.pods.is_empty() && seen.terminating == 0);
    fleet.deploy(&workload);
    assert_eq!((claims.len(), plane.names("pvc", "")), (1, claims));
}

#[test]
fn no_observation_after_an_ensure_is_older_than_it() {
    let Some(plane) = Plane::shared() else { return };
    let fleet = Fleet::on(&plane);
    fleet.ensure(&shop(1, spec("web:1"))).unwrap();
    for scale in [5, 2, 4, 1] {
        fleet.ensure(&shop(scale, spec("web:1"))).unwrap();
        fleet.reports.try_iter().for_each(drop);
        // This one changes nothing, and is answered all the same.
        fleet.ensure(&shop(scale, spec("web:1"))).unwrap();
        assert_eq!(fleet.until(|_| true).scale, Some(scale));
    }
}

#[test]
fn statuses_say_why_pods_do_not_run() {
    let Some(plane) = Plane::shared() else { return };
    let fleet = Fleet::on(&plane);
    let named = |name: &str, spec: String| {
        let mut workload = shop(1, spec);
        workload.application = name.into();
        workload
    };
    let pod_status = |name: &str, value| {
        let seen = fleet
            .until(|seen| seen.application == name && seen.pods.iter().any(|pod| pod.status.value == value));
        seen.pods[0].status.message.clone()
    };
    fleet.ensure(&named("lost", spec("missing:1"))).unwrap();
    assert_eq!(pod_status("lost", StatusValue::Error), "OCI image pull error: no such image");

    let mut nowhere = named("nowhere", spec("web:1"));
    info(&mut nowhere).constraints = "zones=zone-z".parse().unwrap();
    fleet.ensure(&nowhere).unwrap();
    let why = pod_status("nowhere", StatusValue::Blocked);
    // Other tests add nodes, which are tainted.
    assert!(why.starts_with("0/") && why.contains(" 3 node(s) didn't match Pod's node affinity"), "{why}");

    for kind in [WorkloadType::Stateless, WorkloadType::Stateful, WorkloadType::Daemon] {
        let mut refused =
            named(kind.as_str(), spec("web:1") + "kubernetesResources: {pod: {priorityClassName: absent}}");
        info(&mut refused).deployment.workload_type = Some(kind);
        fleet.ensure(&refused).unwrap();
        let seen = fleet
            .until(|seen| seen.application == kind.as_str() && seen.status.message.contains("PriorityClass"));
        assert_eq!(seen.status.value, StatusValue::Blocked);
    }
}

#[test]
fn an_evicted_pod_is_no_unit_although_its_object_stays() {
    let Some(plane) = Plane::shared() else { return };
    let fleet = Fleet::on(&plane);
    let before = fleet.deploy(&shop(1, spec("web:1")));
    let pod = plane.names("pods", "").remove(0);
    let status = json!({"status": {"phase": "Failed", "reason": "Evicted"}}).to_string();
    plane.kubectl(&["patch", &pod, "--subresource=status", "--patch", &status]);
    fleet.until(|seen| runs(seen, 1) && ids(seen) != ids(&before));
    assert_eq!(plane.get(&pod)["status"]["reason"], "Evicted");
    fleet.remove("shop");
}

#[test]
fn a_stateless_pod_gives_up_a_claim_that_only_one_can_use_before_it_is_replaced() {
    let Some(plane) = Plane::shared() else { return };
    let fleet = Fleet::on(&plane);
    let stateless = |spec: String| {
        let (mut workload, mut data) = (shop(1, spec), FilesystemRequest::new("data", 10, "/data"));
        // The scheduler enforces this mode, so it needs no real disk.
        data.attributes.insert("storage-mode".into(), "ReadWriteOncePod".into());
        info(&mut workload).filesystems = vec![data];
        info(&mut workload).deployment.workload_type = Some(WorkloadType::Stateless);
        workload
    };
    let rolling = |image| stateless(spec(image) + "service: {updateStrategy: {type: RollingUpdate}}");
    let first = fleet.deploy(&rolling("web:1"));
    fleet.ensure(&rolling("web:2")).unwrap();
    fleet.until(|seen| seen.pods.iter().any(|pod| pod.status.message.contains("ReadWriteOncePod")));

    fleet.ensure(&stateless(spec("web:2"))).unwrap();
    fleet.until(|seen| runs(seen, 1) && ids(seen) != ids(&first));
}

#[test]
fn an_operator_pod_is_observed_and_left_alone() {
    let Some(plane) = Plane::shared() else { return };
    let fleet = Fleet::on(&plane);
    fleet.deploy(&shop(1, spec("web:1")));
    let labels = json!({"fleetcore/fleet": plane.namespace, "fleetcore/operator": "shop", "fleetcore/application": "shop"});
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "shop-operator", "labels": labels},
        "spec": {"containers": [{"name": "operator", "image": "crashing:1"}]},
    });
    plane.create(&pod.to_string());
    let crashing = Some(Status::new(StatusValue::Error, "crash loop backoff: back-off 10s"));
    assert_eq!(fleet.until(|seen| seen.operator == crashing).pods.len(), 1);

    fleet.cluster.remove(&Unhurried, "shop").unwrap();
    assert_eq!(fleet.until(|seen| seen.pods.is_empty() && seen.terminating == 0).operator, crashing);
    plane.kubectl(&["delete", "pod/shop-operator"]);
    fleet.until(|seen| *seen == Observation::new("shop"));
}

#[test]
fn watches_survive_a_restart_of_the_api_server() {
    let Some(plane) = Plane::exclusive() else { return };
    let fleet = Fleet::on(&plane);
    let before = fleet.deploy(&shop(1, spec("web:1")));

    let outage = plane.outage();
    assert!(fleet.trouble().starts_with("cannot reach the cluster at https://127.0.0.1:"));
    assert!(matches!(fleet.ensure(&shop(2, spec("web:1"))), Err(PortError::Failed(_))));
    drop(outage);
    fleet.in_step();

    plane.kubectl(&["scale", "deployment/shop", "--replicas=3"]);
    assert!(ids(&fleet.until(|seen| runs(seen, 3))).contains(&ids(&before)[0]));
    fleet.remove("shop");
}
