//! Starting, restarting and stopping tasks.

use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::ports::PortError;

#[test]
fn a_task_runs_in_its_directories_and_leaves_nothing() {
    let root = Root::new();
    let mut host = root.host();
    let script = "echo out $PWD $NOMAD_TASK_DIR ${NOMAD_JOB_ID} $CARGO; echo err >&2
        touch $NOMAD_ALLOC_DIR/data/a $NOMAD_SECRETS_DIR/b $TMPDIR/c && chmod 500 $TMPDIR
        sleep 600 & echo $! >>$OUT/pids; echo $$ >>$OUT/pids; wait";
    let app = alone(1, shell("app", script));
    assert_eq!(host.start(&app), Progress::Done);
    let seen = host.until(&app, |seen| seen.status == ClientStatus::Running);
    assert_eq!(seen.tasks["app"].status, TaskStatus::Running);

    let pids = root.lines("pids", 2);
    let dir = root.path().join("m1/1-0");
    let log = |stream| fs::read_to_string(dir.join(format!("alloc/logs/app.{stream}.0"))).unwrap();
    eventually(|| log("stdout").ends_with('\n') && log("stderr").ends_with('\n'));
    assert_eq!(log("stdout"), format!("out {0}/app {0}/app/local shop\n", dir.display()));
    assert_eq!(log("stderr"), "err\n");

    assert_eq!(host.start(&app), Progress::Done);
    let seen = host.stop(&app);
    assert_eq!((seen.status, seen.tasks["app"].status), (ClientStatus::Complete, TaskStatus::Complete));
    assert_eq!(root.lines("pids", 2), pids, "it started once");
    assert!(!pids.iter().any(|pid| is_alive(pid)) && root.is_empty());
    assert_eq!(host.local.runner.stop(&NeverCancelled, &app), Ok(Progress::Done));
}

#[test]
#[allow(unsafe_code)]
fn a_child_has_clean_signals_and_none_of_our_descriptors() {
    use std::os::fd::AsRawFd;

    let root = Root::new();
    let inheritable = fs::File::open("/dev/null").unwrap();
    // SAFETY: the call takes no pointers, and the descriptor is ours.
    unsafe { libc::fcntl(inheritable.as_raw_fd(), libc::F_SETFD, 0) };
    let mut host = root.host();
    let app = alone(1, with(shell("app", ""), json!({"Config": {"command": "sleep", "args": [600]}})));
    host.start(&app);

    let processes = program::recorded(&AllocationDir::new(&root.path(), &app), "task").unwrap();
    let running = || processes[0].identity().running().unwrap();
    eventually(|| running().is_some());
    let process = PathBuf::from(format!("/proc/{}", running().unwrap().pid));
    let status = fs::read_to_string(process.join("status")).unwrap();
    // The test harness ignores SIGPIPE, and the runner's thread blocks nearly everything.
    assert!(status.contains("SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000"), "{status}");
    // The program's own start-up opens files for a moment.
    eventually(|| layout::entries(&process.join("fd")).unwrap().len() == 3);
    host.stop(&app);
}

#[test]
fn a_command_that_cannot_run_fails_at_once_with_the_reason() {
    let root = Root::new();
    let mut host = root.host();
    let garbage = root.file("garbage");
    fs::write(&garbage, "\0\0").unwrap();
    fs::set_permissions(&garbage, fs::Permissions::from_mode(0o755)).unwrap();
    let cases = [
        (json!({"command": "/no/such/program"}), "\"/no/such/program\": No such file or directory"),
        (json!({"command": "no-such-program"}), "No such file or directory"),
        (json!({"command": "/dev/null"}), "Permission denied"),
        (json!({"command": garbage}), "Exec format error"),
        (json!({"command": "true", "args": ["\0"]}), "NUL byte"),
        (json!({"command": "true", "work_dir": "/no/such"}), "working directory does not exist"),
    ];
    for (id, (config, reason)) in (1..).zip(cases) {
        let policy = json!({"Attempts": 5, "Delay": 0});
        let broken = with(shell("app", ""), json!({"Config": config, "RestartPolicy": policy}));
        let app = assignment(id, json!({"Tasks": [shell("other", "exec sleep 600"), broken]}));
        host.start(&app);
        let seen = host.end(&app);
        assert_eq!((seen.status, seen.tasks["app"].restarts), (ClientStatus::Failed, 0));
        assert!(seen.message.contains(reason), "{}", seen.message);
    }
}

#[test]
fn a_task_restarts_by_its_policy_and_recent_failures_are_kept() {
    let root = Root::new();
    let mut host = Host::on(&root.path(), LocalSettings { keep_failed: 2, ..LocalSettings::default() });
    let script = "echo run; echo x >$NOMAD_SECRETS_DIR/key; sleep 600 & echo $! >>$OUT/pids; exit 3";
    let task = with(shell("app", script), json!({"RestartPolicy": {"Attempts": 2, "Delay": SECOND / 100}}));
    for id in 1..=3 {
        let app = alone(id, task.clone());
        host.start(&app);
        let seen = host.end(&app);
        assert_eq!((seen.status, seen.tasks["app"].restarts), (ClientStatus::Failed, 2));
        assert_eq!(seen.message, "task \"app\" failed: exited with code 3");
    }
    assert!(!root.lines("pids", 9).iter().any(|pid| is_alive(pid)));
    let failed = root.path().join("m1/failed");
    assert_eq!(layout::entries(&failed).unwrap().len(), 2);
    assert!(!failed.join("1-0").exists() && !failed.join("3-0/app/secrets").exists());
    assert_eq!(fs::read_to_string(failed.join("3-0/alloc/logs/app.stdout.0")).unwrap(), "run\nrun\nrun\n");
    drop(host);
    let host = root.host();
    assert!(matches!(host.local.runner.start(&NeverCancelled, &alone(3, task)), Err(PortError::Rejected(_))));
}

#[test]
fn a_start_that_is_repeated_after_the_end_runs_nothing() {
    let root = Root::new();
    let mut host = Host::on(&root.path(), LocalSettings { keep_failed: 0, ..LocalSettings::default() });
    let stopped = alone(1, shell("app", "exec sleep 600"));
    let failed = alone(2, with(shell("app", "exit 3"), json!({"RestartPolicy": {"Attempts": 0}})));
    host.start(&stopped);
    host.start(&failed);
    host.stop(&stopped);
    let reason = host.end(&failed).message.clone();
    assert_eq!(host.start(&stopped), Progress::Pending);
    assert_eq!(host.local.runner.start(&NeverCancelled, &failed), Err(PortError::Rejected(reason)));
    assert_eq!(layout::entries(&root.path().join("m1")).unwrap(), [] as [PathBuf; 0]);
}

#[test]
fn a_stop_that_comes_while_the_directory_goes_keeps_the_failure() {
    let root = Root::new();
    let mut host = Host::on(&root.path(), LocalSettings { keep_failed: 0, ..LocalSettings::default() });
    let failed = alone(1, with(shell("app", "exit 3"), json!({"RestartPolicy": {"Attempts": 0}})));
    host.start(&failed);
    let reason = host.end(&failed).message.clone();
    layout::AllocationDir::new(&root.path(), &failed).create(&failed).unwrap();
    host.seen.clear();
    let seen = host.stop(&failed);
    assert_eq!((seen.status, &seen.message), (ClientStatus::Failed, &reason));
    assert!(root.is_empty());
}

#[test]
fn a_start_that_comes_after_its_machine_was_stopped_runs_nothing() {
    let root = Root::new();
    let mut host = root.host();
    let (lost, machine) = (alone(1, shell("app", "exec sleep 600")), root.path().join("m1"));
    host.start(&lost);
    host.local.runner.runtime().evict(&NeverCancelled, &machine).unwrap();
    assert_eq!(host.end(&lost).status, ClientStatus::Lost);
    layout::remove_tree(&machine).unwrap();
    assert_eq!(host.start(&lost), Progress::Pending);
    assert!(!machine.exists());
}

#[test]
fn a_panic_on_the_runners_thread_is_reported() {
    let root = Root::new();
    let runner = Local::new(root.path(), LocalSettings::default()).unwrap().runner;
    let troubles = crate::providers::doubles::attach_panicking(&runner);
    assert!(runner.start(&NeverCancelled, &alone(1, shell("app", "exit 0"))).is_err());
    assert_eq!(
        troubles.recv_timeout(PATIENCE).unwrap(),
        "a thread of the local runner has panicked, and reports no more"
    );
}

#[test]
fn a_group_that_ignores_its_signal_is_killed_after_the_timeout() {
    let root = Root::new();
    let mut host = root.host();
    // The leader goes at the signal, and its child stays.
    let script = r#"sh -c 'trap "" TERM; echo $$ >>$OUT/pids; exec sleep 600' & wait"#;
    let app = alone(1, with(shell("app", script), json!({"KillTimeout": SECOND / 10})));
    host.start(&app);
    let pids = root.lines("pids", 1);
    assert_eq!(host.stop(&app).tasks["app"].message, "was killed after its kill_timeout");
    assert!(!is_alive(&pids[0]));
}

/// A task that notes when it has started and when `signal` reaches it.
fn noting(name: &str, signal: &str) -> Value {
    let script = format!(
        "trap 'echo stop {name} >>$OUT/story; exit' {signal}; echo {name} >>$OUT/up; while :; do sleep 0.02; done"
    );
    with(shell(name, &script), json!({"KillSignal": format!("SIG{signal}")}))
}

#[test]
fn hooks_and_the_leader_start_and_stop_in_order() {
    let root = Root::new();
    let mut host = root.host();
    let hook = |name: &str, script: &str| with(shell(name, script), json!({"Lifecycle": {"Hook": name}}));
    let tasks = [
        hook("poststop", "echo poststop >>$OUT/story"),
        hook("poststart", "echo poststart >>$OUT/story"),
        with(noting("sidecar", "TERM"), json!({"Lifecycle": {"Hook": "prestart", "Sidecar": true}})),
        with(noting("follower", "INT"), json!({"KillSignal": ""})),
        with(noting("leader", "USR1"), json!({"Leader": true})),
        hook("prestart", "until test -e $OUT/go; do sleep 0.02; done; echo prestart >>$OUT/story"),
    ];
    let app = assignment(1, json!({"Tasks": tasks}));
    host.start(&app);
    assert_eq!(host.until(&app, |seen| seen.reports > 0).tasks["leader"].status, TaskStatus::Pending);
    assert_eq!(root.lines("up", 1), ["sidecar"]);
    fs::write(root.file("go"), "").unwrap();
    host.until(&app, |seen| seen.tasks["poststart"].status == TaskStatus::Complete);
    root.lines("up", 3);
    assert_eq!(host.stop(&app).status, ClientStatus::Complete);
    let story = ["prestart", "poststart", "stop leader", "stop follower", "stop sidecar", "poststop"];
    assert_eq!(root.lines("story", 6), story);
}

#[test]
fn a_failed_prestart_task_keeps_the_main_task_from_starting() {
    let root = Root::new();
    let mut host = root.host();
    let before = with(shell("before", "exit 4"), json!({"Lifecycle": {"Hook": "prestart"}}));
    let app = assignment(1, json!({"Tasks": [before, shell("app", "touch $OUT/ran")]}));
    host.start(&app);
    assert_eq!(host.end(&app).message, "task \"before\" failed: exited with code 4");
    assert!(!root.file("ran").exists());
}

#[test]
fn a_shutdown_delay_holds_the_signal_back_until_the_runner_detaches() {
    let delay = json!({"ShutdownDelay": 3600 * SECOND});
    let of_group = with(json!({"Tasks": [noting("app", "TERM")]}), delay.clone());
    for app in [assignment(1, of_group), alone(1, with(noting("app", "TERM"), delay))] {
        let root = Root::new();
        let mut host = root.host();
        host.start(&app);
        root.lines("up", 1);
        assert_eq!(host.local.runner.stop(&NeverCancelled, &app), Ok(Progress::Pending));
        let other = alone(2, shell("other", "sleep 0.1"));
        host.start(&other);
        host.end(&other);
        assert!(!root.file("story").exists());
        host.local.runner.detach();
        assert_eq!(fs::read_to_string(root.file("story")).unwrap(), "stop app\n");
        assert_eq!(host.end(&app).status, ClientStatus::Complete);
    }
}

#[test]
fn no_name_leads_outside_the_root() {
    let root = Root::new();
    let mut host = root.host();
    let long = "é".repeat(300);
    let names = ["..", "../../x", ".", "", "/etc", "a\nb", "%2E.", ".run", &long, &long[2..]];
    for (id, name) in (1..).zip(names) {
        let mut app = alone(id, shell(name, "pwd >>$OUT/places; exec sleep 600"));
        app.allocation.machine = name.into();
        assert_eq!(host.start(&app), Progress::Done, "{name:?}");
        let place = root.lines("places", id as usize).pop().unwrap();
        assert_eq!(Path::new(&place).strip_prefix(root.path()).unwrap().components().count(), 3, "{place}");
        host.stop(&app);
    }
    let mut places = root.lines("places", names.len());
    for place in places.iter_mut() {
        *place = place.rsplit('/').next().unwrap().into();
    }
    assert_eq!(places.iter().collect::<std::collections::BTreeSet<_>>().len(), names.len());
    assert!(root.is_empty());
}
