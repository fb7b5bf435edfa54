//! Work that is meant to end, and the payloads of dispatches.

use std::sync::Arc;

use super::*;
use crate::model::Dispatch;

const AWAIT_GO: &str = "echo $$ >>$OUT/pids; until test -e $OUT/go; do sleep 0.02; done";

fn batch(id: u64, tasks: &[Value]) -> Assignment {
    let mut it = assignment(id, json!({"Tasks": tasks}));
    Arc::make_mut(&mut it.job).kind = "batch".into();
    it
}

fn hook(name: &str, sidecar: bool, script: &str) -> Value {
    with(shell(name, script), json!({"Lifecycle": {"Hook": name, "Sidecar": sidecar}}))
}

#[test]
fn work_is_retried_and_then_sidecars_stop_and_poststop_tasks_run() {
    let root = Root::new();
    let mut host = root.host();
    let sidecar = "trap 'echo sidecar >>$OUT/story; exit' TERM; touch $OUT/go; while :; do sleep 0.02; done";
    let flaky = format!("{AWAIT_GO}; test -e tried || {{ touch tried; exit 1; }}; echo work >>$OUT/story");
    let tasks = [
        shell("quick", "true"),
        with(shell("flaky", &flaky), json!({"RestartPolicy": {"Attempts": 1, "Delay": 0}})),
        hook("prestart", true, sidecar),
        hook("poststop", false, "echo poststop >>$OUT/story"),
    ];
    let app = batch(1, &tasks);
    host.start(&app);
    let seen = host.end(&app);
    assert_eq!((seen.status, seen.tasks["flaky"].restarts), (ClientStatus::Complete, 1));
    assert_eq!(root.lines("story", 3), ["work", "sidecar", "poststop"]);
}

#[test]
fn the_latest_work_keeps_its_logs_but_not_its_secrets() {
    let root = Root::new();
    let mut host = root.host();
    let apps = [1, 2, 3, 4, 5, 6].map(|id| batch(id, &[shell("app", "echo result; touch secrets/key")]));
    for app in &apps {
        host.start(app);
        assert_eq!(host.end(app).status, ClientStatus::Complete);
    }
    let last = AllocationDir::new(&root.path(), &apps[5]);
    let done = last.machine().join(layout::DONE);
    let kept = AllocationDir(done.join(AllocationDir::name(&apps[5])));
    assert_eq!(fs::read_to_string(kept.logs().join("app.stdout.0")).unwrap(), "result\n");
    assert!(!kept.task("app").join("secrets").exists() && !last.0.exists());
    assert_eq!(done.read_dir().unwrap().count(), 5);
}

#[test]
fn the_leader_decides_how_work_ends() {
    let root = Root::new();
    let mut host = root.host();
    for (id, script, status) in [(1, "true", ClientStatus::Complete), (2, "exit 3", ClientStatus::Failed)] {
        let leader = with(shell("leader", script), json!({"Leader": true}));
        let app = batch(id, &[leader, shell("follower", "exec sleep 600")]);
        host.start(&app);
        assert_eq!(host.end(&app).status, status);
    }
}

#[test]
fn an_exit_that_no_runner_saw_counts_for_what_it_was() {
    let root = Root::new();
    let endings = [
        (1, "exit 0", ClientStatus::Complete),
        (2, "exit 3", ClientStatus::Failed),
        // The shell that would write the code down dies too.
        (3, "kill -KILL 0", ClientStatus::Failed),
    ];
    let apps = endings.map(|(id, last, _)| batch(id, &[shell("app", &format!("{AWAIT_GO}; {last}"))]));
    let first = root.host();
    for app in &apps {
        first.start(app);
    }
    let pids = root.lines("pids", 3);
    first.local.runner.detach();
    assert!(first.reports.try_iter().all(|(_, it)| !it.status.is_some_and(ClientStatus::is_terminal)));
    fs::write(root.file("go"), "").unwrap();
    eventually(|| !pids.iter().any(|pid| is_alive(pid)));

    let mut host = root.host();
    for (app, (_, _, status)) in apps.iter().zip(endings) {
        host.start(app);
        assert_eq!(host.end(app).status, status);
    }
    assert_eq!(root.lines("pids", 3), pids);
}

#[test]
fn work_whose_last_report_was_lost_is_not_done_again() {
    let root = Root::new();
    let app = batch(1, &[shell("app", "echo ran >>$OUT/story")]);
    for _ in 0..2 {
        let mut host = root.host();
        host.start(&app);
        let seen = host.end(&app);
        assert_eq!((seen.status, seen.tasks["app"].status), (ClientStatus::Complete, TaskStatus::Complete));
        host.local.runner.detach();
    }
    assert_eq!(root.lines("story", 1), ["ran"]);
}

#[test]
fn work_that_was_stopped_and_is_wanted_again_has_failed() {
    let root = Root::new();
    let app = batch(1, &[shell("app", "exec sleep 600"), hook("poststop", false, AWAIT_GO)]);
    let first = root.host();
    first.start(&app);
    assert_eq!(first.local.runner.stop(&NeverCancelled, &app), Ok(Progress::Pending));
    root.lines("pids", 1);
    first.local.runner.detach();

    let mut host = root.host();
    host.start(&app);
    fs::write(root.file("go"), "").unwrap();
    assert_eq!(host.end(&app).message, "it was stopped before it had done its work");
}

#[test]
fn a_child_gets_its_payload_inside_its_own_directory_or_fails() {
    let root = Root::new();
    let mut host = root.host();
    let mut run = |id, file: &str, before: &str| {
        let script = "cp local/in/put $OUT/payload; echo $NOMAD_JOB_ID >$OUT/job";
        let task = with(shell("app", script), json!({"DispatchPayload": {"File": file}}));
        let mut app = batch(id, &[hook("prestart", false, before), task]);
        app.job = app.job.dispatched_child(&Dispatch::default().payload([0, 255, 10]), 1, 2).into();
        app.allocation.job = app.job.job_id();
        assert_eq!(host.local.runner.check(&app.job), []);
        host.start(&app);
        host.end(&app).message.clone()
    };
    assert_eq!(run(1, "./in/put", "mkdir ../app/local/in; ln -s $OUT/put ../app/local/in/put"), "");
    assert_eq!(fs::read(root.file("payload")).unwrap(), [0, 255, 10]);
    assert_eq!(root.lines("job", 1), ["shop/dispatch-1-00000002"]);

    let elsewhere = root.file("put");
    for (id, file, before) in [
        (2, "in/put", "ln -s $OUT ../app/local/in"),
        (3, "../../../../../put", "true"),
        (4, elsewhere.to_str().unwrap(), "true"),
    ] {
        let cause = if id == 2 {
            "leads outside the task's directories"
        } else {
            "is not inside the task's local directory"
        };
        assert!(run(id, file, before).ends_with(cause), "{file}");
    }
    assert!(!elsewhere.exists());
}
