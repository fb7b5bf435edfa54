//! Objects that an earlier store left under the fleet's id.

use fleetcore::providers::MemoryJournal;
use fleetcore::workload::ClusterReport;
use fleetcore::{Builder, Error, NoticeKind, PortError};
use serde_json::json;

use super::rig::{Rig, Scripted, builder, seen};

const NO_CALLS: [&str; 0] = [];

fn open(builder: Builder, existing: &[&str]) -> Rig {
    let cluster = Scripted::default();
    cluster.0.lock().existing = existing.iter().map(|name| name.to_string()).collect();
    Rig::open(builder, MemoryJournal::new(), cluster)
}

/// The calls within a time that change something.
fn changes(rig: &Rig, seconds: u64) -> Vec<String> {
    let is_change = |call: &String| call != "list" && !call.starts_with("attach");
    rig.calls_within(seconds).into_iter().filter(is_change).collect()
}

fn strays(rig: &Rig) -> Vec<String> {
    rig.engine.strays().unwrap().applications
}

#[test]
fn an_empty_store_reports_the_last_runs_applications_and_deletes_them_once_it_is_complete() {
    let rig = open(builder(json!({})), &["gitlab", "wiki"]);
    assert_eq!(changes(&rig, 600), NO_CALLS);
    assert_eq!(strays(&rig), ["gitlab", "wiki"]);
    assert_eq!(rig.notices(NoticeKind::StrayFound).len(), 2);

    // Someone deletes one by hand.
    rig.cluster.0.lock().existing.pop();
    assert_eq!(changes(&rig, 60), NO_CALLS);
    assert_eq!(strays(&rig), ["gitlab"]);
    rig.engine.provisioner().declare_complete().unwrap();
    assert_eq!(changes(&rig, 0), ["unexpose gitlab", "delete gitlab"]);
    assert_eq!(strays(&rig), NO_CALLS);
}

#[test]
fn a_new_application_neither_takes_over_nor_destroys_the_stray_of_its_name() {
    let rig = open(builder(json!({})), &["gitlab"]);
    rig.deploy(json!({}));
    // It has the incarnation that the new one has.
    rig.cluster
        .send(vec![seen(json!({"incarnation": 1, "workload_id": "w", "pods": [{"provider_id": "p"}]}))]);
    assert_eq!(changes(&rig, 600), NO_CALLS);
    assert!(rig.status().starts_with("error: the cluster has objects of this name"), "{}", rig.status());
    assert_eq!(rig.units(), NO_CALLS);

    rig.engine.applications().remove("gitlab").unwrap();
    assert_eq!(changes(&rig, 600), NO_CALLS);
    assert_eq!(rig.notices(NoticeKind::ResourcesCleared), ["gitlab: it had no pods"]);
    rig.deploy(json!({}));
    let rig = rig.reopen(&["gitlab"]);
    assert_eq!(changes(&rig, 600), NO_CALLS);
    assert_eq!(strays(&rig), ["gitlab"]);

    rig.cluster.fail("delete", PortError::Failed("no route".into()));
    rig.engine.provisioner().declare_complete().unwrap();
    assert_eq!(changes(&rig, 0), ["unexpose gitlab", "delete gitlab"]);
    let rig = rig.reopen(&["gitlab"]);
    assert_eq!(changes(&rig, 0), ["unexpose gitlab", "delete gitlab", "ensure gitlab 5"]);
    assert_eq!(rig.status(), "waiting: ");
}

#[test]
fn nothing_is_made_until_the_cluster_has_said_what_it_has() {
    let rig = open(builder(json!({})), &[]);
    rig.cluster.fail("list", PortError::Failed("no route".into()));
    rig.deploy(json!({}));
    assert_eq!(changes(&rig, 10), NO_CALLS);
    assert_eq!(rig.status(), "error: no route");
    rig.cluster.mend();
    assert_eq!(changes(&rig, 60), ["ensure gitlab 5"]);
}

#[test]
fn an_import_carries_on_with_its_own_incarnation_and_leaves_a_later_one_alone() {
    let export = Rig::running(json!({})).engine.export().unwrap();
    for (incarnation, is_own) in [(1, true), (2, false)] {
        let rig = open(builder(json!({})).import(export.clone()), &["gitlab"]);
        assert_eq!(changes(&rig, 10), NO_CALLS);
        rig.cluster
            .send(vec![seen(json!({"incarnation": incarnation, "workload_id": "w"})), ClusterReport::InStep]);
        assert_eq!((changes(&rig, 600).len(), strays(&rig).is_empty()), (usize::from(is_own), is_own));
        rig.engine.provisioner().declare_complete().unwrap();
        assert_eq!(changes(&rig, 0).len(), usize::from(!is_own));
    }
}

#[test]
fn an_application_that_is_newer_than_the_store_withdraws_an_earlier_engines_declaration() {
    let rig = Rig::new();
    rig.engine.provisioner().declare_complete().unwrap();
    let rig = rig.reopen(&["gitlab"]);
    assert_eq!(changes(&rig, 10), NO_CALLS);
    rig.cluster.send(vec![seen(json!({"incarnation": 1, "workload_id": "w"})), ClusterReport::InStep]);
    assert_eq!(changes(&rig, 600), NO_CALLS);
    assert!(!rig.engine.strays().unwrap().complete);
    rig.engine.provisioner().declare_complete().unwrap();
    assert_eq!(changes(&rig, 0), ["unexpose gitlab", "delete gitlab"]);
}

#[test]
fn a_deletion_that_an_export_owes_waits_too() {
    let rig = Rig::running(json!({}));
    rig.engine.applications().remove("gitlab").unwrap();
    let rig = open(builder(json!({})).import(rig.engine.export().unwrap()), &["gitlab"]);
    assert_eq!(changes(&rig, 600), NO_CALLS);
    rig.engine.provisioner().declare_complete().unwrap();
    assert_eq!(changes(&rig, 0), ["unexpose gitlab", "delete gitlab"]);
}

#[test]
fn a_clusters_failure_fails_the_engine_and_deletes_nothing() {
    let rig = Rig::running(json!({}));
    rig.cluster.reporter().report_failure("a watch has panicked".into());
    let _ = rig.engine.advance(std::time::Duration::ZERO);
    assert_eq!(rig.engine.applications().remove("gitlab"), Err(Error::Failed("a watch has panicked".into())));
    assert!(rig.cluster.0.lock().calls.iter().all(|call| call == "detach"));
}
