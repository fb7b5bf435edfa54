//! The facade's permission check, watchers, reads and plain writes.

use std::fmt::Debug;
use std::time::Duration;

use fleetcore::application::{Answer, Caller, Definition, DeploymentMode, NewUnit, StatusReport, Watch};
use fleetcore::workload::{Spec, StatusValue};
use fleetcore::{Engine, Error, Facade, Life};
use serde_json::{Value, json};

use super::rig::{GITLAB, Rig, bare, builder, from, refusal, with};

/// The second is of the wrong kind.
const TAGS: [&str; 2] = [GITLAB, "unit-gitlab-0"];

fn gitlab() -> (Engine, Facade) {
    bare(json!({}), json!({}))
}

/// The answer for `gitlab`, given that the one for its unit is the tag's error.
#[track_caller]
fn first<T: Debug>(mut answers: Vec<Answer<T>>) -> T {
    assert_eq!(answers.len(), 2);
    assert_eq!(refusal(&answers[1]), ("\"unit-gitlab-0\" is not a valid application tag", ""));
    answers.remove(0).unwrap()
}

/// The event after `last`, if there is one already.
fn pending(engine: &Engine, facade: &Facade, last: &Watch) -> Option<Result<Watch, Error>> {
    facade.through(engine.nonblocking()).unwrap().next(last).unwrap().take()
}

#[test]
fn only_a_controller_gets_the_facade() {
    let (engine, facade) = gitlab();
    assert_eq!(engine.facade(&Caller::default()).unwrap_err(), Error::Denied("permission denied".into()));
    let other = builder(json!({})).open().unwrap();
    assert_eq!(
        facade.through(other.handle()).unwrap_err().to_string(),
        "the facade belongs to another engine"
    );
}

#[test]
fn the_applications_watcher_names_them_all_and_then_those_whose_life_changes() {
    let engine = builder(json!({})).open().unwrap();
    let (applications, facade) = (engine.applications(), engine.facade(&Caller::CONTROLLER).unwrap());
    applications.deploy(Definition::new("hadoop")).unwrap();
    applications.deploy(Definition::new("db2")).unwrap();
    let watch = facade.watch_applications().unwrap();
    assert_eq!(json!(watch), json!({"id": "1", "number": 0, "changes": ["db2", "hadoop"]}));

    applications.scale("db2", 3).unwrap();
    assert_eq!(pending(&engine, &facade, &watch), None);
    applications.set_life("hadoop", Life::Dying).unwrap();
    applications.remove("db2").unwrap();
    applications.deploy(Definition::new("db2")).unwrap();
    let next = facade.next(&watch).unwrap();
    assert_eq!(next.changes, ["db2", "hadoop"]);
    assert_eq!(facade.next(&watch).unwrap(), next, "an event is kept until it is handed back");
    assert_eq!(pending(&engine, &facade, &next), None);
}

#[test]
fn the_spec_watcher_fires_for_the_spec_alone() {
    let (engine, facade) = gitlab();
    let watch = first(facade.watch_spec(&TAGS).unwrap());
    assert_eq!(watch.id, "1");
    engine.applications().scale("gitlab", 1).unwrap();
    assert_eq!(pending(&engine, &facade, &watch), None);
    engine.applications().set_spec("gitlab", Spec::Pod("one".into())).unwrap();
    assert_eq!(facade.next(&watch).unwrap().number, 1);
}

#[test]
fn the_scale_watcher_fires_for_the_scale_alone() {
    let (engine, facade) = gitlab();
    let watch = first(facade.watch_scale(&TAGS).unwrap());
    assert_eq!(watch.id, "1");
    engine.applications().set_spec("gitlab", Spec::Pod("one".into())).unwrap();
    assert_eq!(pending(&engine, &facade, &watch), None);
    engine.applications().scale("gitlab", 1).unwrap();
    assert_eq!(facade.next(&watch).unwrap().number, 1);
    assert_eq!(first(facade.watch_scale(&TAGS).unwrap()).id, "2");
}

#[test]
fn the_trust_hash_watcher_gives_a_hash_of_all_the_settings() {
    let (engine, facade) = gitlab();
    let mut watch = first(facade.watch_trust_hash(&TAGS).unwrap());
    assert_eq!((&*watch.id, watch.changes.len()), ("1", 0));
    assert_eq!(pending(&engine, &facade, &watch), None);
    let hashes = [json!({"trust": true}), json!({"foo": "bar"}), json!({"foo": null})].map(|changes| {
        engine.applications().configure("gitlab", from(changes)).unwrap();
        watch = facade.next(&watch).unwrap();
        watch.changes[0].clone()
    });
    assert!(hashes[0] != hashes[1] && hashes[0] == hashes[2], "{hashes:?}");
}

#[test]
fn a_watcher_that_is_stopped_or_has_lost_its_application_is_a_closed_channel() {
    let (engine, facade) = gitlab();
    let (all, scale) = (facade.watch_applications().unwrap(), first(facade.watch_scale(&TAGS).unwrap()));
    let waiting = facade.through(engine.nonblocking()).unwrap().next(&all).unwrap();
    facade.stop_watcher(&all.id).unwrap();
    assert_eq!(waiting.take().unwrap().unwrap_err().to_string(), "watcher closed channel");
    engine.applications().remove("gitlab").unwrap();
    assert_eq!(facade.next(&scale).unwrap_err().to_string(), "watcher closed channel");
}

fn provisioned(spec: Value) -> Value {
    let settings = json!({
        "agent_version": "2.6-beta3.666", "constraints": "mem=1G arch=amd64", "tags": {"team": "ci"},
        "workload_storage": "k8s-storage", "storage_pools": {"k8s-storage": {"attributes": {"foo": "bar"}}},
    });
    let definition = json!({
        "spec": spec, "modified_version": 888, "constraints": "mem=64G",
        "deployment": {"workload_type": "stateful", "service_type": "loadbalancer"},
        "devices": [{"kind": "nvidia.com/gpu", "count": 3, "attributes": {"gpu": "nvidia-tesla-p100"}}],
        "storage": {"data": {"size_mib": 100, "read_only": true}, "logs": {"size_mib": 200, "pool": "rootfs"}},
    });
    json!(first(bare(settings, definition).1.provisioning_info(&TAGS).unwrap()))
}

#[test]
fn provisioning_info_joins_the_application_with_the_fleets_settings() {
    let tags = json!({"juju-model-uuid": "fleet", "juju-controller-uuid": "boss", "team": "ci"});
    let owned = with(tags.clone(), json!({"juju-storage-owner": "gitlab"}));
    let expected = json!({
        "spec": {"pod": "spec(gitlab)"}, "modified_version": 888, "constraints": "arch=amd64 mem=65536M",
        "deployment": {"workload_type": "stateful", "service_type": "loadbalancer"},
        "devices": [{"kind": "nvidia.com/gpu", "count": 3, "attributes": {"gpu": "nvidia-tesla-p100"}}],
        "image": "docker.io/jujusolutions/jujud-operator:2.6-beta3.666", "tags": tags,
        "filesystems": [
            {
                "store": "data", "size_mib": 100, "provider": "kubernetes", "tags": owned, "read_only": true,
                "attributes": {"storage-class": "k8s-storage", "foo": "bar"},
                "mount_point": "/var/lib/juju/storage/data/0",
            },
            {
                "store": "logs", "size_mib": 200, "provider": "rootfs", "tags": owned, "read_only": false,
                "attributes": {}, "mount_point": "/var/lib/juju/storage/logs/0",
            },
        ],
    });
    assert_eq!(provisioned(json!({"pod": "spec(gitlab)"})), expected);
}

#[test]
fn provisioning_info_carries_a_raw_spec_in_place_of_a_pod_spec() {
    let raw = json!({"raw": "raw spec(gitlab)"});
    assert_eq!(provisioned(raw.clone()), with(provisioned(json!({"pod": ""})), json!({"spec": raw})));
}

#[test]
fn provisioning_info_is_not_found_until_there_is_a_spec() {
    let answers = gitlab().1.provisioning_info(&[GITLAB, "application-mysql"]).unwrap();
    assert_eq!(refusal(&answers[0]), ("k8s spec for application gitlab not found", "not found"));
    assert_eq!(refusal(&answers[1]), ("application mysql not found", "not found"));
}

#[test]
fn a_location_is_the_mount_point_of_one_instance_and_the_parent_of_several() {
    let storage = json!({
        "one": {"pool": "tmpfs", "location": "/srv"}, "two": {"pool": "tmpfs", "location": "/opt/", "count": 2},
    });
    let (_engine, facade) = bare(json!({}), json!({"spec": {"pod": ""}, "storage": storage}));
    let filesystems = first(facade.provisioning_info(&TAGS).unwrap()).filesystems;
    assert_eq!(
        Vec::from_iter(filesystems.iter().map(|it| &*it.mount_point)),
        ["/srv", "/opt/two/0", "/opt/two/1"]
    );
}

#[test]
fn the_scale_is_read() {
    assert_eq!(first(gitlab().1.scale(&TAGS).unwrap()), 5);
}

#[test]
fn the_deployment_mode_is_the_definitions_and_workload_by_default() {
    assert_eq!(first(gitlab().1.deployment_mode(&TAGS).unwrap()), DeploymentMode::Workload);
    for mode in [DeploymentMode::Workload, DeploymentMode::Operator] {
        let (_engine, facade) = bare(json!({}), json!({"mode": mode}));
        assert_eq!(first(facade.deployment_mode(&TAGS).unwrap()), mode);
    }
}

#[test]
fn the_host_can_choose_a_units_number() {
    let (_engine, facade) = gitlab();
    let units =
        [Some(7), Some(3), Some(7), None].map(|number| from(json!({"tag": GITLAB, "number": number})));
    let answers = facade.add_units(units.into()).unwrap();
    assert_eq!(refusal(&answers[2]).0, "unit gitlab/7 exists already");
    assert_eq!(
        Vec::from_iter(answers.into_iter().flatten()),
        ["unit-gitlab-7", "unit-gitlab-3", "unit-gitlab-8"]
    );
}

#[test]
fn the_settings_are_read() {
    let (_engine, facade) = bare(json!({}), json!({"config": {"foo": "bar"}}));
    assert_eq!(json!(first(facade.config(&TAGS).unwrap())), json!({"foo": "bar"}));
}

#[test]
fn life_is_told_of_applications_and_units_and_of_nothing_else() {
    let (_engine, facade) = gitlab();
    facade.add_units(vec![NewUnit::new(GITLAB, "gone")]).unwrap();
    facade.update_units(vec![from(json!({"tag": GITLAB, "scale": 0}))]).unwrap();
    let answers = facade.life(&["unit-gitlab-0", GITLAB, "machine-0", "unit-gitlab-1"]).unwrap();
    assert_eq!(answers[..2], [Ok(Life::Dying), Ok(Life::Alive)]);
    assert_eq!(refusal(&answers[2]), ("permission denied", "unauthorized access"));
    assert_eq!(refusal(&answers[3]), ("unit gitlab/1 not found", "not found"));
}

#[test]
fn resources_are_cleared_only_once_the_application_is_not_alive() {
    let rig = Rig::running(json!({}));
    let facade = rig.engine.facade(&Caller::CONTROLLER).unwrap();
    assert_eq!(refusal(&facade.clear_resources(&TAGS).unwrap()[0]), ("application \"gitlab\" is alive", ""));
    assert!(rig.gitlab().has_resources);
    rig.engine.applications().set_life("gitlab", Life::Dying).unwrap();
    first(facade.clear_resources(&TAGS).unwrap());
    assert!(!rig.gitlab().has_resources);
}

#[test]
fn a_services_id_and_addresses_are_stored_unless_empty() {
    let (engine, facade) = gitlab();
    let reports = TAGS.map(|tag| from(json!({"tag": tag, "provider_id": "id", "addresses": ["10.0.0.1"]})));
    first(facade.update_service(reports.into()).unwrap());
    first(facade.update_service(TAGS.map(|tag| from(json!({"tag": tag}))).into()).unwrap());
    let service = engine.applications().get("gitlab").unwrap().service;
    assert_eq!(json!(service), json!({"provider_id": "id", "addresses": ["10.0.0.1"]}));
}

#[test]
fn the_operator_status_is_stored_with_the_time() {
    let (engine, facade) = gitlab();
    engine.advance(Duration::from_secs(7)).unwrap();
    let status = json!({"value": "error", "message": "broken", "data": {"foo": "bar"}});
    let reports = vec![StatusReport::new(GITLAB, from(status.clone())), from(json!({"tag": TAGS[1]}))];
    first(facade.set_operator_status(reports).unwrap());
    let stored = engine.applications().get("gitlab").unwrap().status;
    assert_eq!(json!(stored), with(status, json!({"since": engine.now()})));

    let deep = (0..40).fold(json!(1), |inner, _| json!([inner]));
    let report = StatusReport::new(GITLAB, from(json!({"value": "active", "data": {"deep": deep}})));
    assert_eq!(
        refusal(&facade.set_operator_status(vec![report]).unwrap()[0]).0,
        "a status's data may nest at most 32 deep"
    );
    assert_eq!(engine.applications().get("gitlab").unwrap().status.value, StatusValue::Error);
}

#[test]
fn only_a_report_of_the_hosts_scale_lifts_its_protection() {
    let (engine, facade) = gitlab();
    let report =
        |fields| facade.update_service(vec![from(with(json!({"tag": GITLAB}), fields))]).unwrap().remove(0);
    let stored = || {
        engine.applications().get("gitlab").map(|it| (it.scale, it.generation, it.scale_protected)).unwrap()
    };
    engine.applications().scale("gitlab", 2).unwrap();
    let behind = report(json!({"scale": 5, "generation": 3, "provider_id": "id"}));
    assert_eq!(
        refusal(&behind),
        ("SetScale(5) without force while desired scale 2 is not applied yet", "forbidden")
    );
    assert_eq!(engine.applications().get("gitlab").unwrap().service.unwrap().provider_id, "id");
    report(json!({"addresses": ["10.0.0.1"]})).unwrap();
    assert_eq!(stored(), (2, 0, true));

    report(json!({"scale": 2, "generation": 4})).unwrap();
    assert_eq!(stored(), (2, 4, false));
    assert_eq!(
        refusal(&report(json!({"scale": 5}))),
        ("application generation 4 can not be reverted to 0", "forbidden")
    );
    assert_eq!(
        refusal(&report(json!({"scale": -1, "generation": 5}))),
        ("application scale -1 not valid", "")
    );
    report(json!({"scale": 7, "generation": 5})).unwrap();
    assert_eq!(stored(), (7, 5, false));
}
