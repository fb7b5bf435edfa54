//! The calls that the worker makes to the cluster.

use std::time::Duration;

use fleetcore::providers::MemoryJournal;
use fleetcore::workload::{ClusterReport, Spec};
use fleetcore::{Error, Life, NoticeKind, OnError, PortError};
use serde_json::json;

use super::rig::{Rig, Scripted, builder, from};

const NONE: [&str; 0] = [];
const REMOVAL: [&str; 2] = ["unexpose gitlab", "delete gitlab"];

fn failed(message: &str) -> PortError {
    PortError::Failed(message.into())
}

#[test]
fn a_worker_needs_a_cluster_and_can_be_switched_off() {
    let error = builder(json!({"worker": true})).open().unwrap_err();
    assert_eq!(error.to_string(), "missing Cluster not valid");
    let rig = Rig::open(builder(json!({"worker": false})), MemoryJournal::new(), Scripted::default());
    rig.deploy(json!({}));
    assert!(rig.engine.applications().set_spec("gitlab", Spec::Pod("bad".into())).is_err());
    assert_eq!(rig.calls_within(60), NONE);
}

#[test]
fn an_alive_or_dying_application_is_ensured_once_however_often_it_is_heard_of() {
    let rig = Rig::running(json!({}));
    assert_eq!(rig.last_ensured().info.unwrap().spec, Spec::Pod("one".into()));
    rig.engine.applications().set_spec("gitlab", Spec::Pod("one".into())).unwrap();
    rig.engine.applications().set_life("gitlab", Life::Dying).unwrap();
    assert_eq!(rig.calls_within(3600), NONE);
    assert_eq!(rig.reopen(&["gitlab"]).calls_within(3600)[1..], ["list", "ensure gitlab 5"]);
}

#[test]
fn a_dead_application_is_left_alone_until_it_is_removed() {
    let rig = Rig::running(json!({}));
    rig.engine.applications().set_life("gitlab", Life::Dead).unwrap();
    assert!(matches!(rig.engine.applications().scale("gitlab", 1), Err(Error::Conflict(_))));
    assert_eq!(rig.calls_within(3600), NONE);
    let rig = rig.reopen(&["gitlab"]);
    assert_eq!(rig.calls_within(3600)[1..], ["list"]);
    rig.engine.applications().remove("gitlab").unwrap();
    assert_eq!(rig.calls(), REMOVAL);
}

#[test]
fn a_dead_application_can_be_scaled_to_zero() {
    for reopen in [false, true] {
        let mut rig = Rig::running(json!({}));
        rig.engine.applications().set_life("gitlab", Life::Dead).unwrap();
        if reopen {
            rig = rig.reopen(&["gitlab"]);
            rig.calls();
        }
        rig.engine.applications().scale("gitlab", 0).unwrap();
        assert_eq!(rig.calls_within(3600), ["ensure gitlab 0"]);
    }
}

#[test]
fn after_a_closed_watch_everything_is_asked_for_again() {
    let rig = Rig::running(json!({}));
    rig.cluster.send(vec![ClusterReport::WatchClosed]);
    assert_eq!(rig.calls(), NONE);
    assert_eq!(rig.notices(NoticeKind::CallFailed), ["applications: watcher closed channel"]);
    let mut calls = rig.calls_within(60);
    calls.sort();
    assert_eq!(calls, ["ensure gitlab 5", "list"]);
}

#[test]
fn a_closed_watch_ends_a_worker_that_is_to_stop_until_it_is_resumed() {
    let stopping = builder(json!({})).configure(|it| it.on_error = OnError::Stop);
    let rig = Rig::open(stopping, MemoryJournal::new(), Scripted::default());
    rig.calls();
    rig.cluster.send(vec![ClusterReport::WatchClosed]);
    rig.deploy(json!({}));
    assert_eq!(rig.calls_within(3600), NONE);
    assert_eq!(rig.notices(NoticeKind::ComponentStopped), ["applications: watcher closed channel"]);
    rig.engine.resume().unwrap();
    let mut calls = rig.calls();
    calls.sort();
    assert_eq!(calls, ["ensure gitlab 5", "list"]);
}

#[test]
fn a_wait_for_a_new_spec_is_not_ended_by_what_was_seen_of_the_old_one() {
    let rig = Rig::running(json!({"scale": 1}));
    let seen = |status: &str, terminating: u32| {
        let pods = json!([{"provider_id": "a", "unit": "gitlab/0"}]);
        json!({"workload_id": "w", "scale": 1, "status": {"value": status}, "pods": pods, "terminating": terminating})
    };
    rig.observe(seen("active", 0));
    rig.engine.applications().set_spec("gitlab", Spec::Pod("two".into())).unwrap();
    let applied = rig.engine.nonblocking().applications().wait_applied("gitlab").unwrap();
    rig.cluster.0.lock().meanwhile = vec![super::rig::seen(seen("active", 0))];
    rig.calls();
    for (status, terminating) in [("waiting", 0), ("active", 1), ("active", 0)] {
        assert_eq!(applied.take(), None);
        rig.observe(seen(status, terminating));
    }
    assert_eq!(applied.take().unwrap().unwrap().name, "gitlab");

    rig.cluster.fail("ensure", PortError::Rejected("too big".into()));
    rig.engine.applications().set_spec("gitlab", Spec::Pod("three".into())).unwrap();
    let applied = rig.engine.nonblocking().applications().wait_applied("gitlab").unwrap();
    rig.calls();
    assert_eq!(applied.take(), Some(Err(Error::Conflict("too big".into()))));
}

#[test]
fn a_wait_is_not_ended_by_a_late_report_and_does_not_last_for_ever() {
    let rig = Rig::running(json!({"scale": 1}));
    let (applications, calls) = (rig.engine.applications(), rig.engine.nonblocking());
    let seen = |scale: u32, generation: u64| {
        let pods = Vec::from_iter((0..scale).map(|it| json!({"provider_id": it.to_string()})));
        json!({"workload_id": "w", "scale": scale, "generation": generation, "status": {"value": "active"}, "pods": pods})
    };
    rig.observe(seen(1, 5));
    applications.scale("gitlab", 3).unwrap();
    let applied = calls.applications().wait_applied("gitlab").unwrap();
    rig.calls();
    for (scale, generation) in [(1, 5), (3, 4), (3, 6)] {
        assert_eq!(applied.take(), None);
        rig.observe(seen(scale, generation));
    }
    assert!(applied.take().unwrap().is_ok());

    applications.set_life("gitlab", Life::Dead).unwrap();
    applications.scale("gitlab", 0).unwrap();
    let applied = calls.applications().wait_applied("gitlab").unwrap();
    rig.cluster.0.lock().meanwhile = vec![super::rig::seen(seen(0, 7))];
    rig.calls();
    rig.observe(seen(0, 7));
    assert!(applied.take().unwrap().is_ok());

    rig.deploy(json!({"name": "empty", "spec": null}));
    assert_eq!(
        applications.wait_applied("empty"),
        Err(Error::Conflict("application empty has no spec".into()))
    );
}

#[test]
fn units_keep_the_names_that_their_pods_have() {
    let rig = Rig::running(json!({"scale": 4}));
    let pods = [("a", ""), ("b", "gitlab/7"), ("c", "gitlab/3"), ("d", "gitlab/7")];
    let pods =
        pods.map(|(id, unit)| json!({"provider_id": id, "unit": unit, "status": {"value": "running"}}));
    let calls = rig.observe(json!({"pods": pods}));
    let units = ["gitlab/3 c running", "gitlab/7 b running", "gitlab/8 a running", "gitlab/9 d running"];
    assert_eq!(rig.units(), units);
    assert_eq!(calls, ["annotate a gitlab/8", "annotate d gitlab/9"]);
    rig.observe(json!({"scale": 4, "pods": [{"provider_id": "e", "unit": "gitlab/7", "status": {"value": "running"}}]}));
    assert_eq!(rig.units(), ["gitlab/7 e running"]);
}

#[test]
fn a_removed_application_is_unexposed_and_deleted_and_its_name_starts_afresh() {
    let rig = Rig::running(json!({}));
    let first = rig.gitlab().incarnation;
    let old = json!({"incarnation": first, "workload_id": "w", "scale": 5, "generation": 9, "pods": [{"provider_id": "a"}]});
    rig.observe(old.clone());
    rig.engine.applications().remove("gitlab").unwrap();
    rig.deploy(json!({"scale": 2}));
    assert_eq!(rig.calls(), ["unexpose gitlab", "delete gitlab", "ensure gitlab 2"]);

    assert_eq!(rig.observe(old), NONE);
    assert_eq!(rig.observe(json!({"pods": [{"provider_id": "a"}]})), NONE);
    let new = rig.gitlab();
    assert!(new.incarnation > first && rig.last_ensured().incarnation == new.incarnation);
    assert_eq!((new.scale, new.generation, rig.units().len()), (2, 0, 0));
}

#[test]
fn resources_count_as_cleared_when_the_pods_and_the_operator_have_gone() {
    let rig = Rig::running(json!({}));
    rig.engine.applications().remove("gitlab").unwrap();
    assert_eq!(
        rig.engine.applications().get("gitlab").unwrap_err().to_string(),
        "application gitlab not found"
    );
    assert_eq!(rig.calls(), REMOVAL);
    rig.observe(json!({"terminating": 1}));
    rig.observe(json!({"operator": {"value": "running"}}));
    assert_eq!(rig.notices(NoticeKind::ResourcesCleared), NONE);
    assert_eq!(rig.observe(json!({})), NONE);
    assert_eq!(rig.notices(NoticeKind::ResourcesCleared), ["gitlab: its pods have gone"]);
}

#[test]
fn objects_of_no_application_are_deleted_at_the_start_of_a_complete_store() {
    let rig = Rig::running(json!({"name": "mysql"}));
    rig.engine.provisioner().declare_complete().unwrap();
    let rig = rig.reopen(&["gitlab", "mysql"]);
    assert_eq!(rig.calls()[1..], ["list", "ensure mysql 5"]);
    rig.cluster.send(vec![ClusterReport::InStep]);
    assert_eq!(rig.calls(), ["list", "unexpose gitlab", "delete gitlab"]);
}

#[test]
fn what_an_earlier_application_left_is_deleted_even_if_the_new_one_has_no_spec() {
    let rig = Rig::new();
    rig.deploy(json!({"spec": null}));
    let stranger = json!({"incarnation": 77, "workload_id": "w", "pods": [{"provider_id": "a"}]});
    assert_eq!(rig.observe(stranger.clone()), REMOVAL);
    assert_eq!((rig.observe(stranger), rig.units()), (vec![], vec![]));
}

#[test]
fn a_cluster_that_cannot_be_attached_fails_the_opening() {
    let cluster = Scripted::default();
    cluster.fail("attach", failed("no watch"));
    assert_eq!(builder(json!({})).cluster(cluster).open().unwrap_err().to_string(), "no watch");
}

#[test]
fn any_failed_call_ends_a_worker_that_is_to_stop_on_errors() {
    for verb in ["list", "ensure", "annotate", "unexpose", "delete"] {
        let (cluster, stopping) =
            (Scripted::default(), builder(json!({})).configure(|it| it.on_error = OnError::Stop));
        cluster.fail(verb, failed("boom"));
        let rig = Rig::open(stopping, MemoryJournal::new(), cluster);
        let mut calls = rig.calls();
        rig.deploy(json!({}));
        calls.extend(rig.observe(json!({"pods": [{"provider_id": "a"}]})));
        rig.engine.applications().remove("gitlab").unwrap();
        calls.extend(rig.calls_within(3600));
        assert_eq!(calls.iter().position(|call| call.starts_with(verb)), Some(calls.len() - 1), "{calls:?}");
        assert_eq!(rig.notices(NoticeKind::ComponentStopped), ["applications: boom"]);
    }
}

#[test]
fn shutting_down_detaches_and_deletes_nothing() {
    let rig = Rig::running(json!({}));
    rig.engine.shutdown(Duration::from_secs(60)).unwrap();
    assert_eq!(rig.cluster.0.lock().calls, ["detach"]);
}

#[test]
fn a_failed_call_is_retried_with_backoff_and_holds_up_no_other_application() {
    let rig = Rig::new();
    rig.cluster.fail("ensure gitlab", failed("no route to host"));
    rig.deploy(json!({}));
    rig.deploy(json!({"name": "mysql"}));
    assert_eq!(rig.calls(), ["ensure gitlab 5", "ensure mysql 5"]);
    assert_eq!(rig.calls_within(10), ["ensure gitlab 5"; 3]);
    rig.observe(json!({"status": {"value": "active"}}));
    assert_eq!(rig.status(), "error: no route to host");
    rig.cluster.mend();
    assert_eq!(rig.calls_within(3600), ["ensure gitlab 5"]);
    assert_eq!(rig.status(), "active: ");
}

#[test]
fn a_rejected_ensure_is_the_status_until_the_request_changes() {
    let rig = Rig::new();
    rig.cluster.fail("ensure", PortError::Rejected("ports are required".into()));
    rig.deploy(json!({}));
    assert_eq!(rig.calls_within(3600), ["ensure gitlab 5"]);
    assert_eq!(rig.status(), "error: ports are required");
    rig.cluster.mend();
    rig.engine.applications().set_spec("gitlab", Spec::Pod("two".into())).unwrap();
    assert_eq!(rig.calls(), ["ensure gitlab 5"]);
    assert_eq!(rig.status(), "waiting: ");
}

#[test]
fn trouble_with_the_cluster_is_every_status_and_its_end_hastens_retries() {
    let rig = Rig::running(json!({}));
    rig.cluster.fail("ensure", failed("refused"));
    rig.cluster.send(vec![ClusterReport::Trouble("the credential has expired".into())]);
    rig.engine.applications().scale("gitlab", 2).unwrap();
    rig.calls_within(600);
    assert_eq!(rig.status(), "error: the credential has expired");
    rig.cluster.mend();
    rig.cluster.send(vec![ClusterReport::InStep]);
    assert_eq!(rig.calls(), ["ensure gitlab 2"]);
    assert_eq!(rig.status(), "waiting: ");
}

#[test]
fn pods_wait_for_a_spec_and_scale_zero_needs_none() {
    let rig = Rig::new();
    rig.deploy(json!({"spec": null}));
    rig.deploy(json!({"name": "observed", "mode": "operator"}));
    assert_eq!(rig.calls_within(60), NONE);
    rig.engine.applications().scale("gitlab", 0).unwrap();
    assert_eq!((rig.calls(), rig.last_ensured().info), (vec!["ensure gitlab 0".into()], None));
}

#[test]
fn new_settings_and_a_new_version_are_applied_at_once() {
    let rig = Rig::running(json!({"config": {"a": 1, "b": 2}}));
    rig.engine.applications().configure("gitlab", from(json!({"a": null, "c": 3}))).unwrap();
    assert_eq!((rig.calls().len(), json!(rig.last_ensured().config)), (1, json!({"b": 2, "c": 3})));
    rig.engine.applications().update("gitlab", from(json!({"modified_version": 2}))).unwrap();
    assert_eq!((rig.calls().len(), rig.last_ensured().info.unwrap().modified_version), (1, 2));
}

#[test]
fn what_kubernetes_cannot_update_is_not_applied_even_after_a_restart() {
    let mut rig = Rig::running(json!({}));
    for (update, part) in [
        (json!({"devices": [{"kind": "gpu", "count": 1}]}), "devices"),
        (json!({"storage": {"data": {"pool": "tmpfs"}}}), "storage"),
        (json!({"deployment": {"workload_type": "daemon"}}), "deployment info"),
    ] {
        rig.engine.applications().update("gitlab", from(update)).unwrap();
        assert_eq!(rig.calls(), NONE);
        rig = rig.reopen(&["gitlab"]);
        assert_eq!(rig.calls()[1..], ["list"]);
        assert_eq!(rig.status(), format!("error: k8s does not support updating {part}"));
    }
    rig.engine
        .applications()
        .update("gitlab", from(json!({"devices": [], "storage": {}, "deployment": {}})))
        .unwrap();
    assert_eq!((rig.calls().len(), &*rig.status()), (1, "waiting: "));
}

#[test]
fn the_route_follows_the_settings_and_its_removal_survives_a_restart() {
    let rig = Rig::running(json!({}));
    let applications = rig.engine.applications();
    let host = |name| applications.configure("gitlab", from(json!({"juju-external-hostname": name})));
    assert_eq!(applications.expose("gitlab").unwrap_err().to_string(), "external hostname required");
    host(Some("a.test")).unwrap();
    applications.expose("gitlab").unwrap();
    assert_eq!(rig.calls(), ["ensure gitlab 5", "expose gitlab a.test"]);
    host(Some("b.test")).unwrap();
    assert_eq!(rig.calls(), ["ensure gitlab 5", "expose gitlab b.test"]);
    assert_eq!(host(None).unwrap_err().to_string(), "external hostname required");

    applications.unexpose("gitlab").unwrap();
    let rig = rig.reopen(&["gitlab"]);
    assert_eq!(rig.calls()[2..], ["unexpose gitlab", "ensure gitlab 5"]);
    assert_eq!(rig.reopen(&["gitlab"]).calls()[2..], ["ensure gitlab 5"]);
}

#[test]
fn a_workload_that_someone_deletes_is_made_again() {
    let rig = Rig::running(json!({}));
    assert_eq!(rig.observe(json!({"workload_id": "first", "scale": 5, "generation": 8})), NONE);
    assert_eq!(rig.observe(json!({})), ["ensure gitlab 5"]);
    rig.observe(json!({"workload_id": "second", "scale": 6, "generation": 2}));
    assert_eq!((rig.gitlab().scale, rig.gitlab().generation), (6, 2));
}
