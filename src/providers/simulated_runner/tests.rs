use serde_json::{Value, json};

use super::*;
use crate::model::job::JobType;
use crate::providers::doubles::{NeverCancelled, assignment, listen};

/// The reports from starting a group of these tasks twice.
fn reports(tasks: Value) -> Vec<(Duration, Report)> {
    let runner = SimulatedRunner::new();
    let reports = listen(&runner);
    let assignment = assignment(1, json!({"Tasks": tasks}));
    for _ in 0..2 {
        assert_eq!(runner.start(&NeverCancelled, &assignment), Ok(Progress::Done));
    }
    reports.try_iter().collect()
}

fn statuses(reports: &[(Duration, Report)]) -> Vec<&'static str> {
    reports.iter().flat_map(|(_, report)| &report.tasks).map(|task| task.status.as_str()).collect()
}

#[test]
fn tasks_keep_running_and_checks_pass() {
    let reports = reports(json!([
        {"Name": "app", "Driver": "docker", "Services": [{"Name": "web", "Checks": [{}]}]},
        {"Name": "nap", "Config": {"command": "/bin/sleep", "args": ["1"]}},
        {"Name": "before", "Lifecycle": {"Hook": "prestart"}, "Config": {"command": "true"}},
        {"Name": "after", "Lifecycle": {"Hook": "poststop"}},
    ]));
    assert_eq!(statuses(&reports), ["running", "running", "complete", "pending"]);
    assert_eq!(reports[0].1.checks, [CheckState::new("web", CheckStatus::Passing)]);
}

#[test]
fn a_task_that_exits_uses_its_restarts_and_fails() {
    for (config, lasts) in [
        (json!({"command": "/bin/false"}), 0),
        (json!({"command": "/bin/sh", "args": ["-c", "exit 1"]}), 0),
        (json!({"command": "bash", "args": ["-c", "sleep 100 && exit 1"]}), 300),
    ] {
        let reports = reports(json!([{"Name": "app", "Config": config}]));
        assert_eq!(statuses(&reports), ["running", "pending", "running", "pending", "running", "failed"]);
        let (delay, last) = reports.last().unwrap();
        assert!((30..38).contains(&(delay.as_secs() - lasts)), "{delay:?}");
        assert_eq!((last.status, last.tasks[0].restarts), (Some(ClientStatus::Failed), 2));
        assert_eq!(last.message, "task \"app\" failed: exited with code 1");
    }
}

#[test]
fn a_prestart_task_that_restarts_for_ever_holds_up_the_rest() {
    let reports = reports(json!([{"Name": "app"}, {
        "Name": "before",
        "Lifecycle": {"Hook": "prestart"},
        "Config": {"command": "false"},
        "RestartPolicy": {"Mode": "delay"},
    }]));
    let statuses = statuses(&reports);
    assert_eq!((statuses[0], statuses[statuses.len() - 1]), ("pending", "pending"));
    assert!(reports.iter().all(|(_, report)| report.status.is_none()));
}

/// The last report about a batch job's group of these tasks, with its delay in whole seconds.
fn end(tasks: Value) -> (u64, Report) {
    let runner = SimulatedRunner::new();
    let reports = listen(&runner);
    let mut assignment = assignment(1, json!({"Tasks": tasks}));
    Arc::make_mut(&mut assignment.job).kind = JobType::Batch.to_string();
    assert_eq!(runner.start(&NeverCancelled, &assignment), Ok(Progress::Done));
    let (delay, report) = reports.try_iter().last().unwrap();
    (delay.as_secs(), report)
}

fn shell(name: &str, script: &str) -> Value {
    json!({"Name": name, "Config": {"command": "sh", "args": ["-c", script]}})
}

#[test]
fn batch_work_is_complete_when_its_last_main_task_has_ended() {
    for (tasks, seconds) in [
        (json!([{"Name": "quiet"}]), 1),
        (json!([shell("app", "true")]), 0),
        (json!([shell("short", "sleep 5"), shell("long", "sleep 60; exit 0")]), 60),
        (
            json!([
                shell("app", "sleep 5"),
                {"Name": "beside", "Lifecycle": {"Hook": "prestart", "Sidecar": true}},
                {"Name": "after", "Lifecycle": {"Hook": "poststop"}},
            ]),
            5,
        ),
    ] {
        let (delay, report) = end(tasks);
        assert_eq!((delay, report.status), (seconds, Some(ClientStatus::Complete)));
        assert!(report.tasks.iter().all(|task| task.status == TaskStatus::Complete), "{report:?}");
    }
    assert_eq!(end(json!([shell("app", "sleep infinity")])).1.status, None);
}

#[test]
fn a_leader_ends_batch_work_unless_another_task_has_failed() {
    let with_leader = |script| {
        let mut leader = shell("leader", script);
        leader["Leader"] = true.into();
        end(json!([leader, shell("other", "false")])).1.status
    };
    assert_eq!(with_leader("sleep 5"), Some(ClientStatus::Complete));
    assert_eq!(with_leader("sleep 500"), Some(ClientStatus::Failed));
    let (_, report) = end(json!([shell("app", "true"), shell("other", "false")]));
    assert_eq!(report.status, Some(ClientStatus::Failed));
}
