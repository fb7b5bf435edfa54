//! The procedure on a scripted cluster and a clock that only waiting moves.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use super::environment::{Environment, WatchTarget};
use super::procedure;
use crate::bootstrap::stack::Stack;
use crate::manifests::object::{Kind, NAMESPACE, Object, POD, SERVICE};
use crate::model::bootstrap::{Bootstrapped, Request};
use crate::model::{Error, Result};
use crate::providers::kubernetes::client::{ApiError, Fault};

const STACK: &str = "juju-controller-test";

#[derive(Default)]
struct Script {
    /// By `Kind/name`.
    objects: RefCell<BTreeMap<String, Value>>,
    /// By the kind that they are about.
    events: BTreeMap<&'static str, Value>,
    /// The pod's status from the first notification on.
    pod: Value,
    /// The statuses that take its place, each from its second on.
    later: Vec<(u64, Value)>,
    /// When the service gets its address.
    address_at: Duration,
    /// The kind whose write fails.
    broken: &'static str,
    now: Cell<Duration>,
    is_notified: Cell<bool>,
    log: RefCell<Vec<String>>,
}

impl Script {
    fn new() -> Self {
        let script = Self { pod: json!({"phase": "Running"}), ..Self::default() };
        script.objects.borrow_mut().insert("StorageClass/some-storage".into(), json!({}));
        script
    }

    fn note(&self, line: impl Into<String>) {
        self.log.borrow_mut().push(line.into());
    }

    /// The lines of the log that start with one of these words.
    fn lines(&self, words: &[&str]) -> Vec<String> {
        self.log
            .borrow()
            .iter()
            .filter(|line| words.iter().any(|word| line.starts_with(word)))
            .cloned()
            .collect()
    }

    fn object(&self, kind: &str, suffix: &str) -> Value {
        self.objects.borrow()[&format!("{kind}/{STACK}{suffix}")].clone()
    }

    fn deploy(&mut self, request: &Request) -> (Result<Bootstrapped>, Vec<String>) {
        let mut told = Vec::new();
        (procedure::deploy(self, request, &mut |progress| told.push(progress.message.clone())), told)
    }
}

impl Environment for Script {
    fn get(&self, kind: &Kind, _: &str, name: &str) -> Result<Option<Value>, ApiError> {
        self.note(format!("get {}/{name}", kind.name));
        if *kind == POD && self.is_notified.get() && !self.pod.is_null() {
            let latest = self.later.iter().rfind(|(second, _)| *second <= self.now.get().as_secs());
            return Ok(Some(POD.object(name, json!({"status": latest.map_or(&self.pod, |it| &it.1)}))));
        }
        let mut object = self.objects.borrow().get(&format!("{}/{name}", kind.name)).cloned();
        if let Some(service) =
            object.as_mut().filter(|_| *kind == SERVICE && self.now.get() >= self.address_at)
        {
            service["spec"]["clusterIP"] = json!("1.1.1.1");
        }
        Ok(object)
    }

    fn apply(&self, kind: &Kind, _: &str, object: &Value, _: Option<&Value>) -> Result<Value, ApiError> {
        self.note(format!("apply {}", kind.name));
        self.objects.borrow_mut().insert(format!("{}/{}", kind.name, object.name()), object.clone());
        if kind.name == self.broken {
            Err(ApiError::new(Fault::Unavailable, "no answer"))
        } else {
            Ok(object.clone())
        }
    }

    fn delete(&self, kind: &Kind, _: &Value) -> Result<(), ApiError> {
        self.note(format!("delete {}", kind.name));
        Err(ApiError::new(Fault::Forbidden, "not allowed"))
    }

    fn namespaces(&self) -> Result<Vec<Value>, ApiError> {
        self.note("list namespaces");
        Ok(self.objects.borrow().values().filter(|object| object.is_a(&NAMESPACE)).cloned().collect())
    }

    fn events(&self, kind: &Kind, _: &str, _: &str) -> Result<Vec<Value>, ApiError> {
        let events =
            self.events.get(&*kind.name).ok_or_else(|| ApiError::new(Fault::Forbidden, "not allowed"))?;
        Ok(events.list().into())
    }

    fn watch(&mut self, _: &str, subject: WatchTarget<'_>) -> Result<(), ApiError> {
        self.note(format!("watch {subject:?}"));
        Ok(())
    }

    fn wait(&self, limit: Duration) -> Option<Value> {
        if self.is_notified.replace(true) {
            let changes =
                self.later.iter().map(|it| Duration::from_secs(it.0).saturating_sub(self.now.get()));
            self.pause(changes.filter(|time| !time.is_zero()).fold(limit, Duration::min));
        }
        None
    }

    fn stop_watching(&mut self) {
        self.note("stop watching");
    }

    fn elapsed(&self) -> Duration {
        self.now.get()
    }

    fn pause(&self, duration: Duration) {
        self.note(format!("pause {duration:?}"));
        self.now.set(self.now.get() + duration);
    }

    fn is_cancelled(&self) -> bool {
        false
    }

    fn begin_clean_up(&mut self) {}
}

fn request() -> Request {
    let payload = include_str!("../../../../tests/suite/kubernetes/payloads/juju.json");
    let request = json!({
        "name": "1", "stack": STACK, "owner": {"fleet": "fleet", "controller": "boss", "naming": "juju"},
        "storage_class": "some-storage", "constraints": "root-disk=10000M mem=4000M", "timeout_ms": 600_000,
        "external_ips": ["10.0.0.1"], "payload": serde_json::from_str::<Value>(payload).unwrap(),
    });
    serde_json::from_value(request).unwrap()
}

fn annotations() -> Value {
    json!({"juju.io/model": "fleet", "juju.io/controller": "boss", "juju.io/is-controller": "true"})
}

fn event(reason: &str, message: &str, second: u8) -> Value {
    json!({"type": "Normal", "reason": reason, "message": message, "lastTimestamp": format!("2026-01-01T00:00:{second:02}Z")})
}

#[test]
fn the_namespace_that_bears_all_three_annotations_is_the_controllers() {
    let (script, owner) = (Script::new(), request().owner);
    let add = |name: &str, annotations| {
        script.apply(
            &NAMESPACE,
            "",
            &NAMESPACE.object(name, json!({"metadata": {"annotations": annotations}})),
            None,
        )
    };
    add("controller", json!({"juju.io/model": "fleet", "juju.io/controller": "boss"})).unwrap();
    assert_eq!(procedure::find(&script, &owner), Ok(None));
    add("controller-1", annotations()).unwrap();
    script.log.take();
    let found = json!(procedure::find(&script, &owner).unwrap());
    assert_eq!(found, json!({"name": "1", "namespace": "controller-1", "annotations": annotations()}));
    assert_eq!(script.log.take(), ["list namespaces"]);
}

#[test]
fn the_cloud_chooses_the_services_type() {
    let balanced = ["azure", "ec2", "gce", "openstack", "maas"].map(|cloud| (cloud, "LoadBalancer"));
    for (cloud, kind) in
        balanced.into_iter().chain(["microk8s", "lxd", "unknown-cloud"].map(|it| (it, "ClusterIP")))
    {
        let service = Stack::new(&Request { cloud: cloud.into(), ..request() }).unwrap().service();
        let annotations = match cloud {
            "ec2" => json!({"service.beta.kubernetes.io/aws-load-balancer-backend-protocol": "tcp"}),
            _ => json!({"juju.io/controller": "boss"}),
        };
        assert_eq!(
            (service["spec"]["type"].text(), &service["metadata"]["annotations"]),
            (kind, &annotations)
        );
    }
}

#[test]
fn the_request_can_override_the_services_type() {
    let spec = |kind: &str, host: &str| {
        let request = Request {
            service_type: kind.into(),
            external_name: host.into(),
            cloud: "gce".into(),
            ..request()
        };
        Stack::new(&request).map(|stack| stack.service()["spec"].take()).map_err(|error| error.to_string())
    };
    assert_eq!(spec("cluster", "").unwrap()["type"], "ClusterIP");
    assert_eq!(spec("loadbalancer", "").unwrap()["loadBalancerIP"], "10.0.0.1");
    assert_eq!(spec("external", "api.test").unwrap()["externalName"], "api.test");
    assert_eq!(spec("nodeport", "").unwrap_err(), "service type \"nodeport\" not supported");
    assert_eq!(spec("omit", "").unwrap_err(), "service type \"omit\" not valid for a controller");
    let conflict = "external name \"api.test\" provided but service type was set to \"LoadBalancer\"";
    assert_eq!(spec("", "api.test").unwrap_err(), conflict);
}

#[test]
fn a_controller_is_deployed_step_by_step() {
    let mut script = Script { address_at: Duration::from_secs(1), ..Script::new() };
    let events = [
        ("Pulling", "a"),
        ("Pulled", "a"),
        ("Pulling", "b"),
        ("Started", "Started a"),
        ("Started", "Started b"),
    ];
    script.events.insert(
        "Pod",
        events
            .iter()
            .zip(0..5)
            .rev()
            .map(|(it, second)| event(it.0, it.1, second))
            .collect::<Vec<_>>()
            .into(),
    );
    let (result, told) = script.deploy(&request());
    let controller = result.unwrap();
    assert_eq!(
        (&*controller.namespace, &controller.addresses[..]),
        ("controller-1", &["1.1.1.1".to_owned()][..])
    );
    let classes = ["get StorageClass/controller-1-some-storage", "get StorageClass/some-storage"];
    let steps = [
        &classes[..],
        &["apply Namespace", "apply Service", "pause 3s", "apply Secret", "apply ConfigMap"],
        &classes,
        &["watch Pods(\"juju-app\", \"juju-controller-test\")", "apply StatefulSet"],
        &["watch Events(\"juju-controller-test-0\")", "stop watching"],
    ];
    assert_eq!(script.lines(&["get Storage", "apply", "pause", "watch", "stop", "delete"]), steps.concat());
    assert_eq!(
        told[6..],
        ["Downloading images", "Pulled images", "Started a", "Started b", "Starting controller pod"]
    );

    assert_eq!(script.objects.borrow()["Namespace/controller-1"]["metadata"]["annotations"], annotations());
    let service = json!({
        "type": "ClusterIP", "externalIPs": ["10.0.0.1"], "selector": {"juju-app": STACK},
        "ports": [{"name": "api-server", "port": 17070, "targetPort": 17070}],
    });
    assert_eq!(script.object("Service", "-service")["spec"], service);
    let secret = script.object("Secret", "-secret");
    assert_eq!(secret["data"]["server.pem"], "Y2VydGlmaWNhdGUKcHJpdmF0ZSBrZXk=");
    assert_eq!((secret["type"].text(), secret["data"]["shared-secret"].text().len()), ("Opaque", 1368));
    let settings = json!({"agent.conf": "agent: settings", "bootstrap-params": "bootstrap: parameters"});
    assert_eq!(script.object("ConfigMap", "-configmap")["data"], settings);
    assert_ne!(Script::new().deploy(&request()).0.unwrap().secrets, controller.secrets);
}

#[test]
fn the_stateful_set_carries_the_payload() {
    let (mut script, request) = (Script::new(), request());
    script.deploy(&request).0.unwrap();
    let metadata = |name: &str| json!({"name": name, "labels": {"juju-app": STACK}, "annotations": {"juju.io/controller": "boss"}});
    let volume = |key: &str| format!("{STACK}-{}", key.replace('.', "-"));
    let secret = |key, path| json!({"name": volume(key), "secret": {"secretName": volume("secret"), "defaultMode": 256, "items": [{"key": key, "path": path}]}});
    let plain = |key, path| json!({"name": volume(key), "configMap": {"name": volume("configmap"), "items": [{"key": key, "path": path}]}});
    let mount = |key, name| json!({"name": volume(key), "mountPath": format!("/var/lib/juju/{name}"), "subPath": name, "readOnly": true});
    let (pem, shared) = (mount("server.pem", "template-server.pem"), mount("shared-secret", "shared-secret"));
    let (data, limits) =
        (json!({"name": "storage", "mountPath": "/var/lib/juju"}), json!({"limits": {"memory": "4000Mi"}}));
    let [database, server] = &request.payload.containers[..] else { unreachable!() };
    let probe = |delay, timeout| {
        json!({
            "exec": {"command": database.readiness_probe.as_ref().unwrap().command}, "initialDelaySeconds": delay,
            "timeoutSeconds": timeout, "periodSeconds": 10, "successThreshold": 1, "failureThreshold": 3,
        })
    };
    let lifecycle = json!({"postStart": {"sleep": {"seconds": 5}}});
    let database = json!({
        "lifecycle": lifecycle,
        "name": "mongodb", "image": "jujusolutions/juju-db:4.0", "imagePullPolicy": "IfNotPresent", "resources": limits,
        "command": ["mongod"], "args": database.args, "readinessProbe": probe(5, 1), "livenessProbe": probe(30, 5),
        "ports": [{"name": "mongodb", "containerPort": 37017, "protocol": "TCP"}],
        "volumeMounts": [data, {"name": "storage", "mountPath": "/var/lib/juju/db", "subPath": "db"}, pem, shared],
    });
    let agent = json!({"name": volume("agent.conf"), "mountPath": "/var/lib/juju/agents/controller-0/template-agent.conf", "subPath": "template-agent.conf"});
    let server = json!({
        "name": "api-server", "image": server.image, "imagePullPolicy": "IfNotPresent", "resources": limits,
        "command": ["/bin/sh"], "args": server.args, "workingDir": "/var/lib/juju", "lifecycle": lifecycle,
        "volumeMounts": [data, agent, pem, shared, mount("bootstrap-params", "bootstrap-params")],
    });
    let volumes = [
        secret("server.pem", "template-server.pem"),
        secret("shared-secret", "shared-secret"),
        plain("agent.conf", "template-agent.conf"),
        plain("bootstrap-params", "bootstrap-params"),
    ];
    let expected = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": metadata(STACK), "spec": {
        "replicas": 1, "serviceName": volume("service"), "selector": {"matchLabels": {"juju-app": STACK}},
        "template": {
            "metadata": metadata(&volume("0")),
            "spec": {"restartPolicy": "Always", "containers": [database, server], "volumes": volumes},
        },
        "volumeClaimTemplates": [{"metadata": metadata("storage"), "spec": {
            "accessModes": ["ReadWriteOnce"], "storageClassName": "some-storage",
            "resources": {"requests": {"storage": "10000Mi"}},
        }}],
    }});
    assert_eq!(script.object("StatefulSet", ""), expected);
}

#[test]
fn a_failure_names_its_step_and_deletes_what_may_have_been_created() {
    let mut script = Script { broken: "ConfigMap", ..Script::new() };
    assert_eq!(
        script.deploy(&request()).0,
        Err(Error::Provider("creating configmap for controller: no answer".into()))
    );
    assert_eq!(script.lines(&["delete"]), ["delete Service", "delete Secret", "delete ConfigMap"]);

    let mut script = Script { address_at: Duration::MAX, ..Script::new() };
    let expected =
        "creating service for controller: waiting for controller service address fully provisioned timeout";
    assert_eq!(script.deploy(&request()).0, Err(Error::TimedOut(expected.into())));
    assert_eq!((script.elapsed().as_secs(), script.lines(&["delete"])), (600, vec!["delete Service".into()]));
}

/// The status of a pod whose only container is in this state.
fn container(restarts: u32, state: &str) -> Value {
    let status = json!({"name": "db", "restartCount": restarts, "state": {state: {"exitCode": 3}}});
    json!({"phase": "Running", "containerStatuses": [status]})
}

#[test]
fn a_container_must_be_running_but_may_have_exited_before() {
    let deploy = |pod| Script { pod, ..Script::new() }.deploy(&request()).0;
    assert!(deploy(container(2, "running")).is_ok());
    assert!(matches!(deploy(container(0, "terminated")), Err(Error::TimedOut(_))));
}

#[test]
fn a_pod_is_watched_for_as_long_as_it_took_to_start_and_afresh_after_a_restart() {
    let deploy = |later: &[(u64, u32, &str)]| {
        let later = later.iter().map(|(second, restarts, state)| (*second, container(*restarts, state)));
        let mut script = Script { pod: json!({"phase": "Pending"}), later: later.collect(), ..Script::new() };
        (script.deploy(&request()).0.is_ok(), script.elapsed().as_secs())
    };
    assert_eq!(deploy(&[(8, 0, "running")]), (true, 16));
    assert_eq!(deploy(&[(100, 0, "running"), (110, 1, "running")]), (true, 140));
    // As a real node under load reports a command that exits at once.
    let late = [(100, 0, "running"), (109, 0, "terminated"), (158, 1, "running"), (172, 1, "terminated")];
    assert_eq!(deploy(&[&late[..], &[(200, 2, "terminated")]].concat()), (false, 200));
}

#[test]
fn a_load_balancers_requested_address_is_none_until_it_is_assigned() {
    let mut script = Script::new();
    script.events.insert(
        "Service",
        json!([{"type": "Warning", "reason": "SyncLoadBalancerFailed", "message": "taken"}]),
    );
    let error = script.deploy(&Request { cloud: "gce".into(), ..request() }).0.unwrap_err().to_string();
    assert!(error.ends_with("address fully provisioned timeout: SyncLoadBalancerFailed - taken"), "{error}");
}

#[test]
fn a_pod_that_does_not_run_always_has_a_reason() {
    let unschedulable = json!([{"type": "PodScheduled", "reason": "Unschedulable", "message": "no nodes"}]);
    let pulling =
        json!([{"name": "db", "state": {"waiting": {"reason": "ErrImagePull", "message": "denied"}}}]);
    let late = "timed out waiting for controller pod:";
    for (pod, reason) in [
        (json!({"phase": "Pending", "conditions": unschedulable}), format!("{late} unschedulable: no nodes")),
        (
            json!({"phase": "Pending", "reason": "Slow", "message": "wait"}),
            format!("{late} pending: Slow - wait"),
        ),
        (
            json!({"phase": "Pending", "containerStatuses": pulling}),
            format!("{late} pending: OCI image pull error: denied"),
        ),
        (json!({"phase": "Pending"}), format!("{late} pending: FailedMount: no disk")),
        (container(0, "running"), format!("{late} not ready: SandboxChanged - again")),
        (container(1, "terminated"), format!("{late} not ready: container error: exited with code 3")),
        (
            container(2, "terminated"),
            "controller pod failed: container db keeps exiting: it last exited with code 3".into(),
        ),
        (Value::Null, format!("{late} the pod was not created: FailedCreate - over quota")),
        (json!({"phase": "Failed", "reason": "Evicted"}), "controller pod failed: Evicted".into()),
        (json!({"phase": "Succeeded"}), "controller pod terminated unexpectedly".into()),
    ] {
        let mut script = Script { pod, address_at: Duration::from_secs(300), ..Script::new() };
        script
            .events
            .insert("Pod", json!([event("FailedMount", "no disk", 2), event("SandboxChanged", "again", 3)]));
        script.events.insert("StatefulSet", json!([event("FailedCreate", "over quota", 1)]));
        let error = script.deploy(&Request { wait_for_ready: true, ..request() }).0.unwrap_err();
        assert_eq!(error.to_string(), format!("creating statefulset for controller: {reason}"));
        assert_eq!(script.elapsed().as_secs(), if reason.starts_with(late) { 900 } else { 300 });
    }
}

#[test]
fn a_request_that_cannot_work_creates_nothing() {
    type Spoil = fn(&mut Request);
    let cases: [(Spoil, &str); 10] = [
        (|it| it.name = "a/b".into(), "the namespace of the controller \"a/b\""),
        (|it| it.owner.controller.clear(), "the controller's id is empty"),
        (|it| it.storage_class.clear(), "storage_class: a controller needs a storage class"),
        (
            |it| it.storage_class = "other".into(),
            "there is no storage class \"controller-1-other\" or \"other\"",
        ),
        (|it| it.external_ips[0] = "here".into(), "external_ips[0]: \"here\" is not an IP address"),
        (|it| it.payload.containers[1].name = "mongodb".into(), "payload.containers[1].name: is used twice"),
        (
            |it| it.payload.containers[0].mounts[1].file = "x".into(),
            "payload.containers[0].mounts[1].file: the payload has no file \"x\"",
        ),
        (
            |it| it.payload.containers[0].startup_probe = Some(Default::default()),
            "payload.containers[0].startup_probe: needs either",
        ),
        (|it| it.payload.files[1].secret = false, "payload.files[1]: needs content"),
        (
            |it| it.payload.files[2].content = Some("x".repeat(2 << 20)),
            "payload.files: the secret and the config map",
        ),
    ];
    for (spoil, cause) in cases {
        let (mut script, mut request) = (Script::new(), request());
        spoil(&mut request);
        let error = script.deploy(&request).0.unwrap_err().to_string();
        assert!(error.starts_with(cause) && script.lines(&["apply"]).is_empty(), "{error}");
    }
}
