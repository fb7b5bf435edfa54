//! How work that is meant to end is seen to have ended.

use super::*;

fn exit(code: i32) -> impl FnOnce(&mut Value) {
    move |pod| pod["status"]["containerStatuses"][0]["state"] = json!({"terminated": {"exitCode": code}})
}

#[test]
fn success_is_reported_before_the_pod_goes_and_the_pod_is_never_made_again() {
    let mut scene = Scene::of_type(JobType::Batch, |_| {});
    scene.pod["metadata"]["managedFields"] = Value::Null;
    let round = scene.show(exit(0));
    assert_eq!(statuses(&round), [ClientStatus::Complete]);
    let retire = [Action::Retire(scene.pod.clone(), scene.assignment.allocation.id)];
    assert_eq!(round.actions, retire);
    assert_eq!(scene.after(2).actions, retire);

    assert_eq!(scene.tracker.start(&scene.assignment, Vec::new(), scene.now), StartMode::Nothing);
    assert_eq!(statuses(&scene.after(0)), [ClientStatus::Complete]);
    assert_eq!(scene.after(ENDED_RETENTION.as_secs()).actions, [Action::Delete(scene.pod.clone())]);
    assert_eq!(scene.show_deleting().reports, []);
}

#[test]
fn an_exit_with_code_0_is_no_success_while_the_cluster_ends_the_pod() {
    let disruptions: [fn(&mut Value); 3] = [
        |pod| pod["metadata"]["deletionTimestamp"] = json!("2026-01-01T00:00:00Z"),
        |pod| pod["status"]["reason"] = json!("Evicted"),
        |pod| pod["status"]["conditions"] = json!([{"type": "DisruptionTarget", "status": "True"}]),
    ];
    for disrupt in disruptions {
        let mut scene = Scene::of_type(JobType::Batch, |_| {});
        disrupt(&mut scene.pod);
        scene.pod["status"]["phase"] = json!("Succeeded");
        let mut seen = statuses(&scene.show(exit(0)));
        seen.extend(statuses(&scene.show_deleting()));
        assert!(matches!(seen[..], [ClientStatus::Lost | ClientStatus::Failed]), "{seen:?}");
    }
}

#[test]
fn work_waits_for_every_main_task_unless_its_leader_has_ended() {
    for (is_leader, status) in [(false, ClientStatus::Running), (true, ClientStatus::Complete)] {
        let mut scene = Scene::of_type(JobType::Sysbatch, |group| {
            let mut other = group["Tasks"][0].clone();
            (other["Name"], group["Tasks"][0]["Leader"]) = (json!("other"), json!(is_leader));
            group["Tasks"].as_array_mut().unwrap().push(other);
        });
        assert_eq!(statuses(&scene.show(exit(0))), [status]);
    }
}

#[test]
fn work_with_no_restarts_is_tried_once() {
    let mut scene =
        Scene::of_type(JobType::Batch, |group| group["Tasks"][0]["RestartPolicy"] = json!({"Attempts": 0}));
    assert_eq!(scene.pod["spec"]["restartPolicy"], "Never");
    scene.pod["status"]["phase"] = json!("Failed");
    scene.show(exit(3));
    assert_eq!(
        scene.show_deleting().reports[0].message,
        "task \"app\" has no restarts left: exited with code 3"
    );
}
