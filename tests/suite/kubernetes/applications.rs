//! An engine's applications on the real control plane.

use std::collections::BTreeMap;

use fleetcore::application::{Definition, StorageRequest, Unit};
use fleetcore::providers::{KubernetesAccess, KubernetesCluster, KubernetesSettings, MemoryJournal};
use fleetcore::workload::{Spec, StatusValue};
use fleetcore::{Engine, Error, EventKind, Interest, NoticeKind, Subscription, Topic};
use serde_json::{Value, json};

use super::fleet::spec;
use super::plane::{PATIENCE, Plane, eventually};

const EVERYTHING: &str = "deployments,statefulsets,replicasets,pods,services,ingresses";

struct Host<'a> {
    plane: &'a Plane,
    engine: Engine,
    events: Subscription,
}

fn shop(scale: i64) -> Definition {
    Definition::new("shop").spec(Spec::Pod(spec("web:1"))).scale(scale)
}

fn stateful(scale: i64) -> Definition {
    shop(scale).store("data", StorageRequest::new(100, ""))
}

fn names(units: &[Unit]) -> Vec<&str> {
    units.iter().map(|unit| &*unit.name).collect()
}

impl<'a> Host<'a> {
    fn new(plane: &'a Plane) -> Self {
        Self::open(plane, plane.settings(), &MemoryJournal::new(), true)
    }

    fn open(plane: &'a Plane, access: KubernetesSettings, journal: &MemoryJournal, worker: bool) -> Self {
        let builder =
            Engine::builder().journal(journal.clone()).cluster(KubernetesCluster::new(access).unwrap());
        let builder = builder.configure(|settings| {
            settings.fleet_id = plane.namespace.clone();
            (settings.applications.worker, settings.applications.workload_storage) =
                (Some(worker), "standard".into());
        });
        let engine = builder.open().unwrap();
        let events =
            engine.subscribe(Interest::topics([Topic::Applications, Topic::Notices]).capacity(1 << 20));
        Self { plane, events: events.unwrap(), engine }
    }

    /// Looks again after each event.
    #[track_caller]
    fn until(&self, holds: impl Fn() -> bool) {
        while !holds() {
            let state = || (self.engine.applications().get("shop"), self.engine.applications().units("shop"));
            assert!(self.events.next(PATIENCE).is_ok(), "{:#?}", state());
        }
    }

    fn status(&self) -> String {
        let status = self.engine.applications().get("shop").unwrap().status;
        format!("{}: {}", status.value, status.message)
    }

    /// Waits until kubectl sees exactly `count` pods, all of `image`, and they are the running units.
    #[track_caller]
    fn settled(&self, count: usize, image: &str) -> Vec<Unit> {
        let units = || self.engine.applications().units("shop").unwrap();
        let is_running = |unit: &Unit| unit.container_status.value == StatusValue::Running;
        self.until(|| units().len() == count && units().iter().all(is_running));
        eventually("the pods are the units", || {
            let pods = self.plane.get("pods")["items"].as_array().cloned().unwrap_or_default();
            let entry = |pod: &Value| {
                let unit =
                    pod["metadata"]["annotations"]["fleetcore/unit"].as_str().unwrap_or_default().to_owned();
                (unit, json!([pod["status"]["podIP"], pod["spec"]["containers"][0]["image"], true]))
            };
            let stored =
                units().into_iter().map(|it| (it.name.clone(), json!([it.address, image, is_running(&it)])));
            pods.len() == count && BTreeMap::from_iter(pods.iter().map(entry)) == BTreeMap::from_iter(stored)
        });
        self.until(|| self.status() == "active: ");
        let application = self.engine.applications().get("shop").unwrap();
        assert_eq!((application.scale as usize, application.scale_protected), (count, false));
        units()
    }

    fn remove(&self) {
        self.engine.applications().remove("shop").unwrap();
        self.cleared();
    }

    fn cleared(&self) {
        let next = || self.events.next(PATIENCE).unwrap().kind;
        while !matches!(next(), EventKind::Notice(notice) if notice.kind == NoticeKind::ResourcesCleared) {}
        assert_eq!(self.plane.names("pods", "fleetcore/application=shop"), [""; 0]);
    }
}

#[test]
fn a_stateless_application_has_the_right_units_from_deployment_to_removal() {
    let Some(plane) = Plane::shared() else { return };
    let host = Host::new(&plane);
    let applications = host.engine.applications();
    applications.deploy(shop(2)).unwrap();
    assert_eq!(names(&host.settled(2, "web:1")), ["shop/0", "shop/1"]);
    let (stored, live) = (applications.get("shop").unwrap().service, plane.get("service/shop"));
    assert_eq!(
        json!(stored),
        json!({"provider_id": live["metadata"]["uid"], "addresses": [live["spec"]["clusterIP"]]})
    );
    applications.scale("shop", 3).unwrap();
    assert_eq!(names(&host.settled(3, "web:1")), ["shop/0", "shop/1", "shop/2"]);
    applications.set_spec("shop", Spec::Pod(spec("web:2"))).unwrap();
    host.engine.within(PATIENCE).applications().wait_applied("shop").unwrap();
    let images = plane.kubectl(&["get", "pods", "--output=jsonpath={.items[*].spec.containers[0].image}"]);
    assert_eq!(images, "web:2 web:2 web:2");
    assert_eq!(names(&host.settled(3, "web:2")), ["shop/3", "shop/4", "shop/5"]);
    applications.scale("shop", 1).unwrap();
    assert!(["shop/3", "shop/4", "shop/5"].contains(&names(&host.settled(1, "web:2"))[0]));

    let unusable = applications.configure("shop", [("external-hostname".into(), json!("shop test"))].into());
    assert!(matches!(unusable, Err(Error::Document(_))), "{unusable:?}");
    assert!(applications.config("shop").unwrap().is_empty());
    applications.configure("shop", [("external-hostname".into(), json!("shop.test"))].into()).unwrap();
    applications.expose("shop").unwrap();
    eventually("there is a route", || plane.get("ingress/shop")["spec"]["rules"][0]["host"] == "shop.test");
    applications.unexpose("shop").unwrap();
    eventually("the route has gone", || plane.get("ingress/shop").is_null());
    applications.scale("shop", 0).unwrap();
    host.settled(0, "");
    host.remove();
    eventually("the objects have gone", || plane.names(EVERYTHING, "").is_empty());
}

#[test]
fn a_stateful_application_keeps_its_units_and_storage_through_upgrades() {
    let Some(plane) = Plane::shared() else { return };
    let host = Host::new(&plane);
    let applications = host.engine.applications();
    let identities =
        |units: Vec<Unit>| Vec::from_iter(units.into_iter().map(|unit| (unit.name, unit.provider_id)));
    applications.deploy(stateful(1)).unwrap();
    let first = identities(host.settled(1, "web:1"));
    assert_eq!(first, [("shop/0".into(), "shop-0".into())]);
    applications.set_spec("shop", Spec::Pod(spec("web:2"))).unwrap();
    assert_eq!(identities(host.settled(1, "web:2")), first);

    applications.scale("shop", 3).unwrap();
    let all = identities(host.settled(3, "web:2"));
    applications.set_spec("shop", Spec::Pod(spec("web:3"))).unwrap();
    assert_eq!(identities(host.settled(3, "web:3")), all);
    let storage = || applications.storage("shop").unwrap();
    host.until(|| {
        storage().iter().all(|it| it.volume.as_ref().unwrap().status.value == StatusValue::Attached)
    });
    let stored =
        storage().into_iter().map(|it| (it.filesystem.provider_id, json!(it.volume.unwrap().provider_id)));
    let claims = plane.get("pvc")["items"].as_array().unwrap().clone();
    let live = claims
        .iter()
        .map(|it| (it["metadata"]["uid"].as_str().unwrap().to_owned(), it["spec"]["volumeName"].clone()));
    assert_eq!(BTreeMap::from_iter(stored), BTreeMap::from_iter(live));

    applications.scale("shop", 1).unwrap();
    assert_eq!(identities(host.settled(1, "web:3")), first);
    assert_eq!(Vec::from_iter(storage().into_iter().map(|it| it.owner)), [Some("shop/0".into()), None, None]);
    host.remove();
    assert_eq!((plane.names(EVERYTHING, "").len(), plane.names("pvc", "").len(), storage().len()), (0, 3, 3));
}

#[test]
fn scaling_straight_after_deploying_is_not_lost_and_the_cluster_may_scale_afterwards() {
    let Some(plane) = Plane::shared() else { return };
    let host = Host::new(&plane);
    host.engine.applications().deploy(shop(1)).unwrap();
    host.engine.applications().scale("shop", 3).unwrap();
    host.settled(3, "web:1");
    assert_eq!(plane.get("deployment/shop")["spec"]["replicas"], 3);
    plane.kubectl(&["scale", "deployment/shop", "--replicas=2"]);
    host.settled(2, "web:1");
}

#[test]
fn scaling_from_thirty_to_one_strands_no_unit() {
    for definition in [shop(30), stateful(30)] {
        let Some(plane) = Plane::shared() else { return };
        let host = Host::new(&plane);
        host.engine.applications().deploy(definition).unwrap();
        host.settled(30, "web:1");
        host.engine.applications().scale("shop", 1).unwrap();
        host.settled(1, "web:1");
    }
}

#[test]
fn a_removal_while_no_worker_runs_is_carried_out_at_the_next_start() {
    let Some(plane) = Plane::shared() else { return };
    let journal = MemoryJournal::new();
    let open = |worker| Host::open(&plane, plane.settings(), &journal, worker);
    let host = open(true);
    host.engine.provisioner().declare_complete().unwrap();
    host.engine.applications().deploy(shop(2)).unwrap();
    host.settled(2, "web:1");
    host.engine.shutdown(PATIENCE).unwrap();
    let host = open(false);
    host.engine.applications().remove("shop").unwrap();
    host.engine.shutdown(PATIENCE).unwrap();
    assert_eq!(plane.names("pods", "").len(), 2);

    plane.kubectl(&["create", "service", "clusterip", "stranger", "--tcp=80"]);
    plane.kubectl(&["label", "service/stranger", "fleetcore/application=shop"]);
    let _host = open(true);
    eventually("only the stranger is left", || plane.names(EVERYTHING, "") == ["service/stranger"]);
}

#[test]
fn a_removed_name_can_be_deployed_again_at_once() {
    let Some(plane) = Plane::shared() else { return };
    let host = Host::new(&plane);
    let applications = host.engine.applications();
    applications.deploy(stateful(3)).unwrap();
    host.settled(3, "web:1");
    for definition in [stateful(2), shop(2)] {
        let image = format!("web:{}", applications.remove("shop").unwrap().index);
        applications.deploy(definition.spec(Spec::Pod(spec(&image)))).unwrap();
        assert_eq!(names(&host.settled(2, &image)), ["shop/0", "shop/1"]);
    }
    assert_eq!(plane.names("statefulsets,deployments", ""), ["deployment/shop"]);
}

#[test]
fn a_restart_of_the_api_server_is_a_status_and_nothing_is_lost() {
    let Some(plane) = Plane::exclusive() else { return };
    let host = Host::new(&plane);
    host.engine.applications().deploy(shop(1)).unwrap();
    host.settled(1, "web:1");

    let outage = plane.outage();
    host.engine.applications().scale("shop", 2).unwrap();
    host.until(|| host.status().starts_with("error: cannot reach the cluster at https://127.0.0.1:"));
    assert_eq!(names(&host.engine.applications().units("shop").unwrap()), ["shop/0"]);
    drop(outage);
    assert_eq!(names(&host.settled(2, "web:1")), ["shop/0", "shop/1"]);
    plane.kubectl(&["scale", "deployment/shop", "--replicas=3"]);
    host.settled(3, "web:1");
}

#[test]
fn a_refused_credential_is_a_status_until_it_is_renewed() {
    let Some(plane) = Plane::shared() else { return };
    let account = tempfile::tempdir().unwrap();
    std::fs::copy(plane.directory().join("pki/ca.crt"), account.path().join("ca.crt")).unwrap();
    std::fs::write(account.path().join("token"), "expired").unwrap();
    let configured =
        |path: &str| plane.kubectl(&["config", "view", "--raw", &format!("--output=jsonpath={{{path}}}")]);
    let mut access = plane.settings();
    let mut in_cluster = fleetcore::providers::InCluster::default();
    (in_cluster.server, in_cluster.directory) = (Some(configured("..server")), Some(account.path().into()));
    access.access = KubernetesAccess::InCluster(in_cluster);
    let host = Host::open(&plane, access, &MemoryJournal::new(), true);
    host.engine.applications().deploy(shop(1)).unwrap();
    host.until(|| host.status() == "error: the cluster refused the credential; it may have expired");
    std::fs::write(account.path().join("token"), configured("..token")).unwrap();
    host.settled(1, "web:1");
}

#[test]
fn a_bad_spec_is_refused_with_its_path_and_line_and_what_runs_is_untouched() {
    let Some(plane) = Plane::shared() else { return };
    let host = Host::new(&plane);
    let applications = host.engine.applications();
    applications.deploy(shop(1)).unwrap();
    let units = host.settled(1, "web:1");
    let volume = "volumeConfig: [{name: v, mountPath: /v, emptyDir: {sizeLimit: lots}}]";
    for (last, path) in [
        ("name: web\n    colour: red".into(), "containers[0].colour"),
        (format!("name: web\n    {volume}"), "containers[0].volumeConfig[0].emptyDir.sizeLimit"),
        ("init: false\n    name: Web_1".into(), "containers[0].name"),
    ] {
        let text = format!("version: 3\ncontainers:\n  - image: web:2\n    {last}\n");
        let Err(Error::Document(problems)) = applications.set_spec("shop", Spec::Pod(text)) else {
            panic!("{path}")
        };
        assert_eq!((&*problems[0].path, problems[0].position.as_ref().unwrap().line), (path, 5));
        assert!(problems.to_string().starts_with("5:") && problems.to_string().contains(path), "{problems}");
    }

    // This one is well formed, and fails only together with the rest of the application.
    applications
        .set_spec("shop", Spec::Pod("{version: 3, containers: [{name: web, image: 'web:2'}]}".into()))
        .unwrap();
    host.until(|| host.status() == "error: ports are required for kubernetes service \"shop\"");
    assert_eq!(plane.get("deployment/shop")["metadata"]["generation"], 1);
    assert_eq!(applications.units("shop").unwrap(), units);
}
