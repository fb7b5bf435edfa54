//! The orders in which calls, watches and the server's answers can come.

mod batch;

use std::time::Duration;

use serde_json::{Value, json};

use super::KubernetesRunnerSettings;
use super::services::LINGER;
use super::tracker::{Action, ENDED_RETENTION, Round, StartMode, Tracker, WATCHED};
use crate::manifests::allocation::Scope;
use crate::manifests::allocation::service::{membership, offers};
use crate::manifests::object::{EVENT, NODE, Object, POD, SERVICE};
use crate::model::{Assignment, ClientStatus, Health, JobType, Timestamp};
use crate::providers::doubles;
use crate::providers::kubernetes::client::{ApiError, Change, Fault};

struct Scene {
    tracker: Tracker,
    scope: Scope,
    now: Timestamp,
    assignment: Assignment,
    /// The allocation's pod, running.
    pod: Value,
}

fn node(ready: &str, is_cordoned: bool) -> Value {
    let status = json!({"allocatable": {"pods": "9"}, "conditions": [{"type": "Ready", "status": ready}]});
    json!({"metadata": {"name": "m1"}, "spec": {"unschedulable": is_cordoned}, "status": status})
}

fn statuses(round: &Round) -> Vec<ClientStatus> {
    round.reports.iter().filter_map(|report| report.status).collect()
}

impl Scene {
    /// The call to start has made the pod, and the watch has not shown it yet.
    fn new() -> Self {
        Self::with(|_| {})
    }

    /// The same, with this change to the group.
    fn with(edit: impl FnOnce(&mut Value)) -> Self {
        Self::of_type(JobType::Service, edit)
    }

    fn of_type(kind: JobType, edit: impl FnOnce(&mut Value)) -> Self {
        let settings = KubernetesRunnerSettings::default();
        let scope = settings.scope("shop").unwrap().for_fleet("ours");
        let task = json!({"Name": "app", "Driver": "docker", "Config": {"image": "app:1"}});
        let mut group =
            json!({"Name": "web", "Services": [{"Name": "web", "PortLabel": "80"}], "Tasks": [task]});
        edit(&mut group);
        let mut assignment = doubles::assignment(1, group);
        std::sync::Arc::make_mut(&mut assignment.job).kind = kind.to_string();
        let mut pod = scope.pod(&assignment).unwrap();
        (pod["metadata"]["uid"], pod["metadata"]["namespace"]) = (json!("u1"), json!("shop"));
        pod["spec"]["nodeName"] = json!("m1");
        pod["status"] =
            json!({"phase": "Running", "containerStatuses": [{"name": "app", "state": {"running": {}}}]});

        let (mut tracker, now) =
            (Tracker::new(scope.clone(), &settings, Duration::from_secs(1)), Timestamp::default());
        for kind in WATCHED.iter() {
            tracker.take(kind, Change::Listed(Vec::new()), now);
        }
        tracker.take(&NODE, Change::Put(node("True", false)), now);
        assert_eq!(tracker.start(&assignment, offers(&pod).into_keys().collect(), now), StartMode::Create);
        tracker.found(pod.name(), Some(&pod), now);
        assert!(tracker.round(now).machines.is_some());
        Self { tracker, scope, now, assignment, pod }
    }

    fn after(&mut self, seconds: u64) -> Round {
        self.now = self.now + Duration::from_secs(seconds);
        self.tracker.round(self.now)
    }

    /// The watch shows the pod with this change.
    fn show(&mut self, edit: impl FnOnce(&mut Value)) -> Round {
        edit(&mut self.pod);
        self.tracker.take(&POD, Change::Put(self.pod.clone()), self.now);
        self.after(0)
    }

    fn show_deleting(&mut self) -> Round {
        self.show(|pod| pod["metadata"]["deletionTimestamp"] = json!("2026-01-01T00:00:00Z"))
    }

    fn show_restarts(&mut self, count: u32) -> Round {
        self.show(|pod| pod["status"]["containerStatuses"][0]["restartCount"] = json!(count))
    }

    fn show_unscheduled(&mut self) -> Round {
        self.show(|pod| (pod["spec"]["nodeName"], pod["status"]) = (Value::Null, json!({"phase": "Pending"})))
    }

    /// The kubelet reports on the pod's present spec.
    fn show_observed(&mut self) -> Round {
        self.show(|pod| {
            let generation = pod["metadata"]["generation"].as_u64().unwrap_or(1);
            (pod["metadata"]["generation"], pod["status"]["observedGeneration"]) =
                (json!(generation), json!(generation));
            pod["status"]["conditions"] = json!([{"type": "Ready", "observedGeneration": generation}]);
        })
    }

    /// The server takes the round's one action, which is a question.
    fn take_question(&mut self, round: Round) {
        let ([Action::Ask(_, patch)], []) = (&round.actions[..], &round.reports[..]) else {
            panic!("{round:?}")
        };
        let round = self.show(|pod| {
            pod["spec"]["tolerations"] = patch["spec"]["tolerations"].clone();
            pod["metadata"]["generation"] = json!(pod["metadata"]["generation"].as_u64().unwrap() + 1);
        });
        assert_eq!(round, Round::default());
    }

    fn show_event(&mut self, reason: &str, field: &str, second: u8) -> Round {
        let event = json!({
            "metadata": {"name": reason},
            "involvedObject": {"name": self.pod.name(), "uid": self.pod.uid(), "fieldPath": field},
            "reason": reason,
            "lastTimestamp": format!("2026-01-01T00:00:{second:02}Z"),
        });
        self.tracker.take(&EVENT, Change::Put(event), self.now);
        self.after(0)
    }

    /// The seconds until the allocation is reported healthy, if nothing more happens.
    fn time_to_health(&mut self) -> Option<u64> {
        (1..=600).find(|_| self.after(1).reports.iter().any(|report| report.health == Health::Healthy))
    }

    fn answer(&mut self, exists: bool) -> Round {
        self.tracker.confirmed(self.pod.name(), exists.then_some(&self.pod), self.now);
        self.after(0)
    }

    fn confirm(&self) -> [Action; 1] {
        [Action::Confirm(self.pod.name().into())]
    }
}

#[test]
fn a_pod_that_the_watch_does_not_show_is_lost_only_when_the_server_says_so() {
    let mut scene = Scene::new();
    for exists in [true, true, false] {
        let round = scene.after(2);
        assert!(round.actions == scene.confirm() && round.reports.is_empty());
        assert_eq!(statuses(&scene.answer(exists)), Vec::from_iter((!exists).then_some(ClientStatus::Lost)));
    }
}

#[test]
fn nothing_is_concluded_while_a_watch_is_down_and_three_that_fail_alike_are_one_trouble() {
    let mut scene = Scene::new();
    scene.tracker.take(&NODE, Change::Put(node("Unknown", false)), scene.now);
    for kind in WATCHED {
        scene.tracker.take(kind, Change::Failed(ApiError::new(Fault::Unavailable, "no route")), scene.now);
    }
    let troubles = vec!["cannot watch the cluster: no route".into()];
    assert_eq!(scene.after(3600), Round { troubles, ..Round::default() });
    assert_eq!(scene.tracker.deadline(), None);

    for (kind, objects) in
        [(&NODE, vec![node("True", false)]), (&POD, vec![scene.pod.clone()]), (&SERVICE, vec![])]
    {
        scene.tracker.take(kind, Change::Listed(objects), scene.now);
    }
    let round = scene.after(0);
    assert_eq!((statuses(&round), round.machines), (vec![ClientStatus::Running], None));
}

#[test]
fn a_failure_is_told_once_the_pod_is_going_and_a_late_start_makes_no_other() {
    let mut scene = Scene::new();
    assert_eq!(statuses(&scene.show_restarts(2)), [ClientStatus::Running]);
    let round = scene.show_restarts(3);
    assert!(matches!(round.actions[..], [Action::Delete(_)]) && round.reports.is_empty());
    scene.tracker.failed(&round.actions[0], "busy", scene.now);
    assert_eq!(scene.after(5).actions, round.actions);

    assert_eq!(statuses(&scene.show_deleting()), [ClientStatus::Failed]);
    assert_eq!(scene.tracker.start(&scene.assignment, Vec::new(), scene.now), StartMode::Nothing);
    assert_eq!(statuses(&scene.after(0)), [ClientStatus::Failed]);
}

#[test]
fn restarts_count_only_within_their_interval_and_not_from_before_an_adoption() {
    let mut scene = Scene::new();
    scene.assignment.allocation.status = ClientStatus::Running;
    scene.tracker.start(&scene.assignment, Vec::new(), scene.now);
    for count in [50, 52, 54] {
        assert_eq!(scene.show_restarts(count).actions, []);
        scene.after(1800);
    }
}

#[test]
fn a_stopped_pod_is_complete_and_one_that_lands_afterwards_is_deleted() {
    let mut scene = Scene::new();
    scene.tracker.stop(&scene.assignment, Vec::new(), scene.now);
    assert_eq!(scene.after(0).actions, scene.confirm());
    assert_eq!(statuses(&scene.answer(false)), [ClientStatus::Complete]);
    assert!(matches!(scene.show(|_| {}).actions[..], [Action::Delete(_)]));
    assert_eq!(scene.show_deleting(), Round::default());
    scene.after(ENDED_RETENTION.as_secs());
    assert_eq!(scene.tracker.deadline(), None);
}

#[test]
fn an_unscheduled_pod_waits_for_room_but_not_for_a_node_that_has_closed() {
    let mut scene = Scene::new();
    let mut leaving = scene.pod.clone();
    leaving["metadata"]["name"] = json!("earlier");
    (leaving["metadata"]["uid"], leaving["metadata"]["deletionTimestamp"]) = (json!("u0"), json!("soon"));
    scene.tracker.take(&POD, Change::Put(leaving.clone()), scene.now);
    scene.show_unscheduled();
    assert_eq!(scene.after(1000).actions, []);
    scene.tracker.take(&POD, Change::Deleted(leaving), scene.now);
    assert_eq!((scene.after(119).actions.len(), scene.after(1).actions.len()), (0, 1));
    assert_eq!(statuses(&scene.show_deleting()), [ClientStatus::Failed]);

    let mut scene = Scene::new();
    scene.show_unscheduled();
    scene.tracker.take(&NODE, Change::Put(node("True", true)), scene.now);
    let round = scene.after(1);
    assert!(round.machines.unwrap()[0].closed && round.actions.len() == 1);
    assert_eq!(statuses(&scene.show_deleting()), [ClientStatus::Lost]);
}

#[test]
fn a_node_that_is_not_ready_closes_at_once_and_is_down_after_its_grace() {
    let mut scene = Scene::new();
    scene.tracker.take(&NODE, Change::Put(node("False", false)), scene.now);
    let states =
        [0, 29, 1].map(|seconds| scene.after(seconds).machines.map(|all| (all[0].closed, all[0].down)));
    assert_eq!(states, [Some((true, false)), None, Some((true, true))]);
}

#[test]
fn a_service_comes_with_its_first_healthy_pod_and_outlives_its_last() {
    let mut scene = Scene::new();
    assert_eq!(scene.show(|_| {}).actions, []);
    let joined = membership(&scene.pod, Health::Healthy).unwrap()["metadata"]["labels"].take();
    let round = scene.show(|pod| {
        pod["metadata"]["labels"].as_object_mut().unwrap().extend(joined.as_object().unwrap().clone())
    });
    let service = scene.scope.service("web", &[80].into());
    assert_eq!(round.actions, [Action::Publish(service.clone())]);

    scene.tracker.take(&SERVICE, Change::Put(service.clone()), scene.now);
    assert_eq!(scene.show_deleting().actions, []);
    assert_eq!(scene.after(LINGER.as_secs() - 1).actions, []);
    assert_eq!(scene.after(1).actions, [Action::Withdraw(service)]);
}

#[test]
fn the_pods_that_no_call_names_are_put_to_the_engine_whenever_they_change() {
    let mut scene = Scene::new();
    scene.show(|_| {});
    assert_eq!(scene.show(|pod| pod["metadata"]["name"] = json!("late")).strays, None);
    let allocation = scene.assignment.allocation.clone();
    let late = crate::model::Stray::new(allocation.id, allocation.created_at, "late");
    assert_eq!(scene.after(2).strays, Some(vec![late]));
    assert_eq!(scene.after(3600).strays, None);

    scene.show(|pod| {
        (pod["metadata"]["name"], pod["metadata"]["deletionTimestamp"]) = (json!("late"), json!("soon"));
    });
    assert_eq!(scene.after(2).strays, Some(Vec::new()));
}

#[test]
fn a_pods_labels_are_mended_only_once_the_call_that_sets_them_has_had_its_time() {
    let mut scene = Scene::new();
    scene.show(|_| {});
    scene.assignment.allocation.health = Health::Healthy;
    scene.tracker.start(&scene.assignment, Vec::new(), scene.now);
    assert_eq!(scene.after(60).actions, []);
    scene.tracker.found(scene.pod.name(), Some(&scene.pod), scene.now);
    assert_eq!(scene.show(|_| {}).actions, []);
    let patch = json!({"metadata": {"labels": {"service.fleetcore/web": "healthy"}}});
    assert!(matches!(&scene.after(2).actions[..], [Action::Relabel(_, it)] if *it == patch));
}

#[test]
fn health_takes_two_answers_from_after_min_healthy_time_and_a_restart_begins_it_afresh() {
    let mut scene = Scene::new();
    scene.show_observed();
    for (restarts, time) in [(1, 10), (1, 40)] {
        assert_eq!(scene.after(time - 1), Round::default());
        let first = scene.after(1);
        scene.take_question(first);
        assert_eq!(scene.after(3600), Round::default());
        let second = scene.show_observed();
        scene.take_question(second);

        let count = &mut scene.pod["status"]["containerStatuses"][0]["restartCount"];
        let has_restarted = std::mem::replace(count, json!(restarts)) != restarts;
        let verdict = if has_restarted { Health::Unset } else { Health::Healthy };
        assert_eq!(scene.show_observed().reports[0].health, verdict);
    }
    assert_eq!(scene.show_observed(), Round::default());
    assert_eq!(scene.pod["spec"]["tolerations"].list().len(), 1);
}

#[test]
fn the_questions_wait_for_as_long_again_as_the_pod_took_to_start() {
    for (start, is_adopted, time) in [(8, false, 18), (100, false, 40), (270, false, 20), (0, true, 40)] {
        let mut scene = Scene::new();
        if is_adopted {
            // The runner has forgotten the allocation, as a new one would have.
            scene.answer(false);
            scene.after(ENDED_RETENTION.as_secs());
            scene.assignment.allocation.status = ClientStatus::Running;
            assert_eq!(scene.tracker.start(&scene.assignment, Vec::new(), scene.now), StartMode::Adopt);
            scene.tracker.found(scene.pod.name(), Some(&scene.pod), scene.now);
        }
        scene.after(start);
        scene.show_observed();
        let is_question = |action: &Action| matches!(action, Action::Ask(..));
        assert_eq!((1..=60).find(|_| scene.after(1).actions.iter().any(is_question)), Some(time), "{start}");
    }
}

#[test]
fn a_kubelet_that_cannot_answer_gets_time_to_tell_of_an_exit() {
    let mut scene = Scene::new();
    scene.show(|_| {});
    assert_eq!(scene.after(39), Round::default());
    assert_eq!(scene.show_restarts(1).reports[0].health, Health::Unset);
    assert_eq!(scene.time_to_health(), Some(40));
}

#[test]
fn that_watch_ends_before_a_short_deadline_unless_a_task_has_restarted() {
    for (deadline, restarts, time) in [(300, 0, 40), (30, 0, 22), (16, 0, 10), (30, 1, 40)] {
        let mut scene =
            Scene::with(|group| group["Migrate"] = json!({"HealthyDeadline": deadline * 1_000_000_000_u64}));
        scene.after(5);
        // A repeated start does not move the engine's deadline.
        scene.tracker.start(&scene.assignment, Vec::new(), scene.now);
        scene.show(|_| {});
        scene.show_restarts(restarts);
        assert_eq!(scene.time_to_health(), Some(time), "{deadline} {restarts}");
    }
}

#[test]
fn that_watch_is_spared_only_if_a_check_has_reached_every_task() {
    for (names, time) in [(&["app"][..], 10), (&["app", "helper"], 40)] {
        let mut scene = Scene::with(|group| {
            let task = |name| json!({"Name": name, "Driver": "docker", "Config": {"image": "app:1"}});
            group["Tasks"] = names.iter().map(task).collect();
            group["Services"][0]["Checks"] =
                json!([{"Type": "tcp", "Interval": 5_000_000_000_u64, "Timeout": 1_000_000_000}]);
        });
        let running = |name| json!({"name": name, "ready": true, "state": {"running": {}}});
        scene.show(|pod| pod["status"]["containerStatuses"] = names.iter().map(running).collect());
        assert_eq!(scene.time_to_health(), Some(time));
    }
}

#[test]
fn nothing_becomes_healthy_on_a_silent_node() {
    let mut scene = Scene::new();
    scene.show(|_| {});
    scene.tracker.take(&NODE, Change::Put(node("Unknown", false)), scene.now);
    assert_eq!(scene.time_to_health(), None);
    scene.tracker.take(&NODE, Change::Put(node("True", false)), scene.now);
    assert_eq!(scene.time_to_health(), Some(45));
}

#[test]
fn a_failed_mount_holds_a_pod_up_only_until_it_gets_further() {
    for is_mended in [false, true] {
        let mut scene = Scene::new();
        scene.show(|pod| pod["status"] = json!({"phase": "Pending"}));
        let round = scene.show_event("FailedMount", "", 1);
        assert_eq!(round.reports[0].tasks[0].message, "its pod cannot start (FailedMount)");
        if is_mended {
            assert_eq!(
                scene.show_event("Pulling", "spec.containers{app}", 2).reports[0].tasks[0].message,
                ""
            );
        }
        assert_eq!(scene.after(120).actions.is_empty(), is_mended);
    }
}

#[test]
fn an_account_that_may_not_watch_events_is_told_once_and_holds_nothing_up() {
    let mut scene = Scene::new();
    for troubles in [1, 0] {
        scene.tracker.take(&EVENT, Change::Failed(ApiError::new(Fault::Forbidden, "no")), scene.now);
        assert_eq!(scene.after(60).troubles.len(), troubles);
    }
    assert_eq!(statuses(&scene.show(|_| {})), [ClientStatus::Running]);
}
