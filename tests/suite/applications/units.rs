//! What the worker stores of the cluster's observations.

use std::time::Duration;

use fleetcore::workload::ClusterReport;
use fleetcore::{EventKind, Interest, NoticeKind, Removed, Topic};
use serde_json::{Value, json};

use super::rig::{Rig, seen};

const NONE: [&str; 0] = [];

fn running(id: &str) -> Value {
    json!({"provider_id": id, "status": {"value": "running"}})
}

#[test]
fn pods_become_units_and_are_marked_with_them() {
    let rig = Rig::running(json!({"scale": 2}));
    let service = json!({"provider_id": "id", "addresses": ["10.0.0.1"]});
    let calls = rig.observe(json!({"scale": 2, "service": service, "pods": [running("b"), running("a")]}));
    assert_eq!(calls, ["annotate a gitlab/0", "annotate b gitlab/1"]);
    assert_eq!((json!(rig.gitlab().service), rig.gitlab().scale_protected), (service, false));

    let events = rig.engine.subscribe(Interest::topics([Topic::Applications])).unwrap();
    assert_eq!(
        rig.observe(json!({"scale": 2, "pods": [running("b"), running("c")]})),
        ["annotate c gitlab/2"]
    );
    assert_eq!(rig.units(), ["gitlab/1 b running", "gitlab/2 c running"]);
    let events: Vec<_> = std::iter::from_fn(|| events.try_next().unwrap()).map(|event| event.kind).collect();
    assert!(events.contains(&EventKind::Removed(Removed::Unit("gitlab/0".into()))));
    assert!(events.iter().any(|event| matches!(event, EventKind::Unit(unit) if unit.name == "gitlab/2")));
}

#[test]
fn an_address_that_the_service_no_longer_has_is_dropped() {
    let rig = Rig::running(json!({"scale": 1}));
    for addresses in [json!(["192.0.2.1"]), json!([])] {
        let service = json!({"provider_id": "id", "addresses": addresses});
        rig.observe(json!({"scale": 1, "service": service}));
        assert_eq!(json!(rig.gitlab().service), service);
    }
}

#[test]
fn a_stateful_pod_that_is_replaced_before_its_mark_is_seen_is_marked_again() {
    let rig = Rig::running(json!({"scale": 1}));
    let with_mark =
        |unit| json!({"scale": 1, "pods": [{"provider_id": "gitlab-0", "stateful": true, "unit": unit}]});
    assert_eq!(rig.observe(with_mark("")), ["annotate gitlab-0 gitlab/0"]);
    // The replacement looks the same, so the cluster has nothing to report.
    assert_eq!(rig.calls_within(59), NONE);
    assert_eq!(rig.calls_within(1), ["annotate gitlab-0 gitlab/0"]);
    assert_eq!(rig.observe(with_mark("gitlab/0")), NONE);
    assert_eq!(rig.calls_within(3600), NONE);
}

#[test]
fn a_mark_that_is_never_seen_is_repeated_three_times_and_once_after_a_broken_watch() {
    let rig = Rig::running(json!({"scale": 1}));
    assert_eq!(rig.observe(json!({"scale": 1, "pods": [running("a")]})), ["annotate a gitlab/0"]);
    assert_eq!(rig.calls_within(3600), ["annotate a gitlab/0"; 3]);
    rig.cluster.send(vec![ClusterReport::Trouble("no answer".into()), ClusterReport::InStep]);
    assert_eq!(rig.calls_within(3600), ["annotate a gitlab/0"]);
}

#[test]
fn a_repeated_observation_writes_nothing() {
    let rig = Rig::running(json!({"scale": 1, "storage": {"data": {"pool": "tmpfs"}}}));
    let mut pod = running("a");
    pod["filesystems"] = json!([{"store": "data", "provider_id": "fs", "status": {"value": "attached"}}]);
    let observation = json!({"scale": 1, "status": {"value": "active"}, "pods": [pod]});
    rig.observe(observation.clone());
    let index = rig.engine.changes(0, 0).unwrap().index;
    rig.engine.advance(Duration::from_secs(5)).unwrap();
    assert_eq!(rig.observe(observation), NONE);
    assert_eq!(rig.engine.changes(0, 0).unwrap().index, index);
}

#[test]
fn the_hosts_latest_scale_wins_over_reports_from_before_it() {
    let rig = Rig::running(json!({"scale": 1}));
    rig.engine.applications().scale("gitlab", 3).unwrap();
    rig.engine.applications().scale("gitlab", 1).unwrap();
    rig.cluster.0.lock().meanwhile = vec![seen(json!({"scale": 3, "generation": 2}))];
    assert_eq!(rig.observe(json!({"scale": 1, "generation": 1})), ["ensure gitlab 3", "ensure gitlab 1"]);
    assert_eq!((rig.gitlab().scale, rig.gitlab().scale_protected), (1, true));
    rig.observe(json!({"scale": 1, "generation": 3}));
    assert_eq!((rig.gitlab().scale, rig.gitlab().scale_protected), (1, false));
}

#[test]
fn a_scale_that_is_set_in_the_cluster_is_adopted_only_after_the_hosts_was_seen() {
    let rig = Rig::running(json!({}));
    rig.observe(json!({"scale": 5, "generation": 1}));
    assert_eq!((rig.observe(json!({"scale": 8, "generation": 2})), rig.gitlab().scale), (vec![], 8));

    rig.engine.applications().scale("gitlab", 8).unwrap();
    assert_eq!(rig.calls(), ["ensure gitlab 8"]);
    assert_eq!(rig.observe(json!({"scale": 9, "generation": 3})), ["ensure gitlab 8"]);
    assert_eq!(rig.gitlab().scale, 8);
}

#[test]
fn an_operators_status_is_copied_and_its_loss_is_terminated() {
    let rig = Rig::running(json!({}));
    rig.observe(json!({}));
    assert_eq!(rig.status(), "waiting: ");
    rig.observe(json!({"operator": {"value": "running", "message": "up"}}));
    assert_eq!(rig.status(), "running: up");
    rig.observe(json!({}));
    assert_eq!(rig.status(), "terminated: ");
}

#[test]
fn a_report_that_is_not_valid_is_a_notice_and_changes_no_unit() {
    let rig = Rig::running(json!({}));
    rig.observe(json!({"pods": [running("a")]}));
    rig.observe(json!({"scale": 5, "pods": [running("")]}));
    let notice = "gitlab: the cluster's report is not valid: the pod id \"\" is empty or repeated";
    assert_eq!(rig.notices(NoticeKind::CallFailed), [notice]);
    assert_eq!(rig.units(), ["gitlab/0 a running"]);
}

#[test]
fn units_and_their_storage_survive_a_restart() {
    let rig = Rig::running(json!({"scale": 2, "storage": {"data": {"pool": "kubernetes"}}}));
    rig.observe(json!({"scale": 2, "pods": [running("a"), running("b")]}));
    let stored =
        |rig: &Rig| json!([rig.gitlab(), rig.units(), rig.engine.applications().storage("gitlab").unwrap()]);
    let before = stored(&rig);
    let rig = rig.reopen(&["gitlab"]);
    assert_eq!(stored(&rig), before);
    rig.observe(json!({"scale": 2, "pods": [running("b"), running("c")]}));
    assert_eq!(rig.units(), ["gitlab/1 b running", "gitlab/2 c running"]);
}
