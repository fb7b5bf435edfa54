//! Controllers, from bootstrap to destruction.

use std::time::Duration;

use fleetcore::bootstrap::{Request, Step};
use fleetcore::providers::{KubernetesBootstrap, KubernetesCluster};
use fleetcore::{Cancel, Error};
use serde_json::{Value, json};

use super::plane::{PATIENCE, Plane, eventually};
use super::tunnel::Tunnel;

#[expect(dead_code, reason = "its main is not called")]
#[path = "../../../examples/kubernetes.rs"]
mod example;

const KINDS: &str = "services,secrets,statefulsets,pods,pvc,roles,rolebindings";

/// A request for a controller with a name of its own. From here on kubectl looks into its namespace.
pub fn prepare(plane: &mut Plane) -> (KubernetesBootstrap, Request) {
    let name = plane.namespace.clone();
    let request = json!({
        "name": name, "owner": {"fleet": name, "controller": "boss", "naming": "juju"},
        "storage_class": "standard", "timeout_ms": PATIENCE.as_millis() as u64,
        "payload": serde_json::from_str::<Value>(include_str!("payloads/juju.json")).unwrap(),
    });
    let bootstrap = KubernetesBootstrap::new(plane.settings()).unwrap();
    plane.namespace = format!("controller-{name}");
    (bootstrap, serde_json::from_value(request).unwrap())
}

fn grant(request: &mut Request, cluster_wide: bool) {
    let rules = json!([{"api_groups": [""], "resources": ["pods"], "verbs": ["list"]}]);
    request.payload.service_account =
        serde_json::from_value(json!({"cluster_wide": cluster_wide, "rules": rules})).unwrap();
}

pub fn only_the_namespace_is_left(plane: &Plane) {
    eventually("the objects have gone", || plane.names(KINDS, "").is_empty());
    assert_eq!(plane.names("configmaps,serviceaccounts", "juju-app"), [""; 0]);
    assert_eq!(plane.get(&format!("namespace/{}", plane.namespace))["status"]["phase"], "Active");
}

#[test]
fn a_controller_is_bootstrapped_found_and_destroyed() {
    let Some(mut plane) = Plane::shared() else { return };
    let ((bootstrap, mut request), cancel) = (prepare(&mut plane), Cancel::new());
    (request.cloud, request.wait_for_ready) = ("ec2".into(), true);
    // The stand-in, like many clouds, gives a load balancer another address than it asks for.
    request.external_ips = vec!["192.0.2.9".into()];
    grant(&mut request, true);
    assert_eq!(bootstrap.find(&request.owner, &cancel), Ok(None));
    let mut steps = Vec::new();
    let controller = bootstrap.deploy(&request, &cancel, |progress| steps.push(progress.step)).unwrap();
    // The pod's events are written apart from its status, and may come after it.
    steps.retain(|step| *step != Step::Event);
    assert_eq!((steps.first(), steps.last()), (Some(&Step::Namespace), Some(&Step::Pod)));

    let balancer = plane.get("service/controller-service")["status"]["loadBalancer"].take();
    assert_eq!(json!(controller.addresses), json!([balancer["ingress"][0]["ip"]]));
    let template = r#"--output=go-template={{index .data "shared-secret" | base64decode}}"#;
    let secret = plane.kubectl(&["get", "secret/controller-secret", template]);
    assert_eq!((secret.len(), &secret), (1024, &controller.secrets["shared-secret"]));
    assert!(
        !format!("{controller:?} {request:?}").contains(&secret)
            && !format!("{request:?}").contains("private key")
    );
    assert_eq!(plane.get("pod/controller-0")["spec"]["serviceAccountName"], "controller");
    assert_eq!(plane.get("pvc/storage-controller-0")["status"]["capacity"]["storage"], "20Gi");
    let account = format!("--as=system:serviceaccount:{}:controller", plane.namespace);
    assert_eq!(plane.kubectl(&["auth", "can-i", "list", "pods", "--all-namespaces", &account]).trim(), "yes");

    let again = bootstrap.deploy(&request, &cancel, |_| {}).unwrap_err().to_string();
    assert!(again.starts_with(&format!(
        "a controller called {:?} already exists on this k8s cluster.\n",
        request.name
    )));
    assert_eq!(bootstrap.find(&request.owner, &cancel).unwrap().unwrap().namespace, plane.namespace);
    let mut stranger = request.owner.clone();
    stranger.controller = "another".into();
    assert!(matches!(
        bootstrap.destroy(&request.name, &stranger, PATIENCE, &cancel),
        Err(Error::Conflict(_))
    ));
    assert_eq!(plane.get("pod/controller-0")["status"]["phase"], "Running");

    bootstrap.destroy(&request.name, &request.owner, PATIENCE, &cancel).unwrap();
    assert_eq!(plane.get(&format!("namespace/{}", plane.namespace)), Value::Null);
    let role = format!("clusterrolebinding/{}:controller", plane.namespace);
    eventually("the binding has gone", || plane.get(&role).is_null());
}

#[test]
fn a_bootstrap_leaves_no_watch_open_and_a_cluster_can_use_its_namespace() {
    let Some(mut plane) = Plane::shared() else { return };
    let (mut cluster, cancel) = (KubernetesCluster::new(plane.settings()).unwrap(), Cancel::new());
    let ((_, request), tunnel) = (prepare(&mut plane), Tunnel::to(&plane));
    assert_eq!(cluster.use_controllers_namespace(&request.owner, &cancel), Ok(None));
    assert_eq!(cluster.namespace(), request.name);

    let bootstrap = KubernetesBootstrap::new(tunnel.settings.clone()).unwrap();
    bootstrap.deploy(&request, &cancel, |_| {}).unwrap();
    // That closes its idle connections. A watch that went on would keep its own.
    drop(bootstrap);
    eventually("every connection is closed", || tunnel.open() == 0);
    assert!(tunnel.opened() > 1);

    assert!(cluster.use_controllers_namespace(&request.owner, &cancel).unwrap().is_some());
    assert_eq!(cluster.namespace(), plane.namespace);
}

#[test]
fn storage_that_is_never_provisioned_is_named_and_only_the_namespace_is_left() {
    let Some(mut plane) = Plane::shared() else { return };
    let (bootstrap, mut request) = prepare(&mut plane);
    let class = json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "provisioner": "fleetcore.test/never",
        "metadata": {"name": format!("{}-standard", plane.namespace)},
    });
    plane.create(&class.to_string());
    grant(&mut request, false);
    let expected = "creating statefulset for controller: timed out waiting for controller pod: \
                    unschedulable: pvc storage-controller-0 pending due to ExternalProvisioning - ";
    // A busy scheduler or volume controller may not have had its say before a short time-out.
    for seconds in [3, 12, 48, 180] {
        request.timeout = Duration::from_secs(seconds);
        let result = bootstrap.deploy(&request, &Cancel::new(), |_| {});
        let Err(Error::TimedOut(error)) = result else { panic!("{result:?}") };
        only_the_namespace_is_left(&plane);
        if error.starts_with(expected) && error.contains("fleetcore.test/never") {
            return;
        }
        assert!(request.timeout < PATIENCE, "{error}");
        bootstrap.destroy(&request.name, &request.owner, PATIENCE, &Cancel::new()).unwrap();
    }
}

#[test]
fn a_pod_that_fails_ends_the_bootstrap_at_once() {
    let Some(mut plane) = Plane::shared() else { return };
    let (bootstrap, mut request) = prepare(&mut plane);
    request.payload.containers[1].image = "failing:1".into();
    let error = bootstrap.deploy(&request, &Cancel::new(), |_| {}).unwrap_err();
    let expected = "creating statefulset for controller: controller pod failed: container api-server: container error: exited with code 1 (Error: it failed)";
    assert_eq!(error.to_string(), expected);
    only_the_namespace_is_left(&plane);
}

#[test]
fn cancelling_wakes_the_wait_for_the_pod_and_cleans_up() {
    let Some(mut plane) = Plane::shared() else { return };
    let ((bootstrap, mut request), cancel) = (prepare(&mut plane), Cancel::new());
    (request.payload.containers[1].image, request.timeout) = ("missing:1".into(), Duration::MAX);
    std::thread::scope(|scope| {
        let deploying = scope.spawn(|| bootstrap.deploy(&request, &cancel, |_| {}));
        eventually("the pod is stuck", || plane.get("pod/controller-0")["status"]["podIP"].is_string());
        cancel.cancel();
        assert_eq!(deploying.join().unwrap(), Err(Error::Cancelled));
    });
    only_the_namespace_is_left(&plane);
}

#[test]
fn the_example_runs() {
    let Some(plane) = Plane::shared() else { return };
    let mut printed = Vec::new();
    example::run(&plane.kubeconfig, &plane.namespace, "standard", &mut printed).unwrap();
    let printed = String::from_utf8(printed).unwrap();
    for line in
        ["Starting controller pod", "cache/2 is running", "data/2 belongs to cache/2", "cache is removed"]
    {
        assert!(printed.contains(line), "{printed}");
    }
    assert_eq!(plane.get(&format!("namespace/controller-{}", plane.namespace)), Value::Null);
}
