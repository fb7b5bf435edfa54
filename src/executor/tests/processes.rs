//! What becomes of a task's processes, and what they cost the host.
#![allow(unsafe_code)]

mod logs;
mod sandbox;
mod users;

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use super::*;
use crate::os::process::{Identity, Process};
use crate::os::user::own_uid;

const ALONE: &str = "FLEETCORE_TEST_ALONE";

/// Whether the calling test has a process to itself. If not, this runs it in one, after the words `before`.
fn is_alone(before: &[&str]) -> bool {
    if std::env::var_os(ALONE).is_some() {
        return true;
    }
    let mut command = Command::new("env");
    command.args(before).arg(std::env::current_exe().unwrap()).env(ALONE, "1");
    let output = command.args(["--exact", std::thread::current().name().unwrap()]).output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(said.contains("1 passed"), "{said}");
    false
}

fn dir_of(root: &Root, assignment: &Assignment) -> AllocationDir {
    AllocationDir::new(&root.path(), assignment)
}

/// The process of an allocation's only task.
fn process_of(root: &Root, assignment: &Assignment) -> Process {
    let mut found = Vec::new();
    eventually(|| {
        found = program::recorded(&dir_of(root, assignment), "task").unwrap();
        found.first().is_some_and(|it| it.identity().running().unwrap().is_some())
    });
    found.remove(0)
}

/// The lines that a task has printed, once there are `count`.
fn printed(dir: &AllocationDir, task: &str, count: usize) -> Vec<String> {
    let read = |stream| fs::read_to_string(dir.log(task, stream)).unwrap_or_default();
    let since = Instant::now();
    eventually(|| {
        assert!(since.elapsed() < PATIENCE / 2, "{}{}", read("stdout"), read("stderr"));
        read("stdout").matches('\n').count() >= count
    });
    read("stdout").lines().map(String::from).collect()
}

/// Leaves three processes outside its group: by `timeout`, by `setsid`, and by a double fork with no variables.
const DAEMONS: &str = r#"note='echo $$ >>$0; exec sleep 600'
    timeout 600 sh -c "$note" $OUT/pids &
    setsid sh -c "$note" $OUT/pids &
    (env -i setsid sh -c "$note" $OUT/pids &)"#;

#[test]
fn daemons_get_the_signal_that_stops_their_task() {
    let root = Root::new();
    let mut host = root.host();
    let app = alone(1, shell("app", &format!("{DAEMONS}; wait")));
    host.start(&app);
    let pids = root.lines("pids", 3);
    assert_eq!(host.stop(&app).tasks["app"].message, "was stopped");
    assert!(!pids.iter().any(|pid| is_alive(pid)));
}

#[test]
fn daemons_end_with_their_task_while_no_host_watches() {
    let root = Root::new();
    let app =
        alone(1, shell("app", &format!("{DAEMONS}; until test -e $OUT/go; do sleep 0.02; done; exit 7")));
    let host = root.host();
    host.start(&app);
    let pids = root.lines("pids", 3);
    host.local.runner.detach();
    fs::write(root.file("go"), "").unwrap();
    eventually(|| !pids.iter().any(|pid| is_alive(pid)));
    let mut host = root.host();
    host.start(&app);
    assert_eq!(host.end(&app).message, "task \"app\" failed: exited with code 7");
}

#[test]
fn a_task_whose_keeper_is_killed_does_not_run_on() {
    let root = Root::new();
    let mut host = root.host();
    let app = alone(1, shell("app", "sleep 600 & echo $! >>$OUT/pids; echo $$ >>$OUT/pids; wait"));
    host.start(&app);
    let pids = root.lines("pids", 2);
    // SAFETY: the call takes no pointers.
    unsafe { libc::kill(process_of(&root, &app).identity().pid, libc::SIGKILL) };
    assert_eq!(host.end(&app).message, "task \"app\" failed: was ended by signal 9");
    eventually(|| !pids.iter().any(|pid| is_alive(pid)));
}

#[test]
fn a_task_that_is_stopped_as_it_starts_gets_its_signal() {
    let root = Root::new();
    let mut host = root.host();
    for (id, driver) in (1..=20).zip(["raw_exec", "exec"].into_iter().cycle()) {
        let config = json!({"Driver": driver, "Config": {"command": "sleep", "args": [600]}});
        let app = alone(id, with(shell("app", ""), config));
        host.start(&app);
        assert_eq!(host.stop(&app).status, ClientStatus::Complete);
    }
}

#[test]
fn a_signal_for_the_task_reaches_only_its_first_process() {
    let root = Root::new();
    let mut host = root.host();
    let script = "trap 'echo hup >>$OUT/story' HUP; sleep 600 & echo $! >>$OUT/story; while :; do wait; done";
    let app = alone(1, shell("app", script));
    host.start(&app);
    let child = root.lines("story", 1).remove(0);
    assert!(process_of(&root, &app).signal_task(libc::SIGHUP));
    assert_eq!(root.lines("story", 2)[1], "hup");
    assert!(is_alive(&child));
    host.stop(&app);
}

#[test]
fn wrappers_whose_children_linger_leave_the_runner_asleep() {
    if !is_alone(&[]) {
        return;
    }
    let root = Root::new();
    let host = root.host();
    let script = r#"sh -c 'trap "" TERM; echo $$ >>$OUT/pids; exec sleep 600' & wait"#;
    let apps = Vec::from_iter((1..=10).map(|id| alone(id, shell("app", script))));
    apps.iter().for_each(|app| _ = host.start(app));
    let pids = root.lines("pids", apps.len());
    let processes = Vec::from_iter(apps.iter().map(|app| process_of(&root, app)));
    apps.iter().for_each(|app| _ = host.local.runner.stop(&NeverCancelled, app).unwrap());
    eventually(|| processes.iter().all(|it| it.identity().running().unwrap().is_none()));

    let sleeps = || {
        let threads = layout::entries("/proc/self/task".as_ref()).unwrap().into_iter();
        let statuses = threads.filter_map(|thread| fs::read_to_string(thread.join("status")).ok());
        let ours = statuses.filter(|status| status.starts_with("Name:\tfleetcore-"));
        Vec::from_iter(ours.map(|status| status.split_once("voluntary_ctxt_switches").unwrap().1.to_owned()))
    };
    eventually(|| {
        let before = sleeps();
        std::thread::sleep(10 * program::POLL_INTERVAL);
        !before.is_empty() && before == sleeps()
    });
    assert!(pids.iter().all(|pid| is_alive(pid)), "they have until their kill_timeout");
    Reaper::default().kill(processes);
}

#[test]
fn the_host_is_never_forked() {
    static HAS_FORKED: AtomicBool = AtomicBool::new(false);
    extern "C" fn note() {
        HAS_FORKED.store(true, Ordering::SeqCst);
    }
    if !is_alone(&[]) {
        return;
    }
    // SAFETY: the handler only sets a flag.
    unsafe { libc::pthread_atfork(Some(note), None, None) };
    let root = Root::new();
    let mut host = root.host();
    let check = json!({"Name": "ok", "Type": "script", "Command": "true", "Timeout": 60 * SECOND});
    let app = alone(1, with(shell("app", "exec sleep 600"), json!({"Services": [{"Checks": [check]}]})));
    host.start(&app);
    host.until(&app, |seen| seen.check_is("ok", CheckStatus::Passing));
    host.stop(&app);
    assert!(!HAS_FORKED.load(Ordering::SeqCst));
}

#[test]
fn more_tasks_than_descriptors_all_run_and_leave_the_host_some() {
    const LIMIT: u64 = 64;
    if !is_alone(&["sh", "-c", &format!("ulimit -n {LIMIT}; exec \"$@\""), "sh"]) {
        return;
    }
    let root = Root::new();
    let mut host = root.host();
    let apps =
        Vec::from_iter((1..=LIMIT).map(|id| alone(id, shell("app", "echo >>$OUT/up; exec sleep 600"))));
    apps.iter().for_each(|app| _ = host.start(app));
    root.lines("up", apps.len());
    drop(Vec::from_iter((0..LIMIT / 8).map(|_| fs::File::open("/dev/null").unwrap())));
    apps.iter().for_each(|app| _ = host.local.runner.stop(&NeverCancelled, app).unwrap());
    for app in &apps {
        assert_eq!(host.end(app).tasks["app"].message, "was stopped");
    }
}

#[test]
fn a_group_that_release_0_1_started_is_adopted_and_stopped() {
    let root = Root::new();
    let app = alone(1, with(shell("app", "touch $OUT/again"), json!({"KillTimeout": SECOND / 10})));
    let dir = dir_of(&root, &app);
    dir.create(&app).unwrap();
    let script = r#"sh -c 'trap "" TERM; echo $$ >>$0; exec sleep 600' $0 & wait"#;
    let mut command = Command::new("sh");
    let pid = command
        .args(["-c", script])
        .arg(root.file("pids"))
        .process_group(0)
        .spawn()
        .map(|it| it.id())
        .unwrap();
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let started: u64 = stat.split(' ').nth(21).unwrap().parse().unwrap();
    let process = json!({"pid": pid, "started": started, "boot": crate::os::process::boot_id().unwrap()});
    assert!(serde_json::from_value::<Identity>(process.clone()).unwrap().has_no_keeper());
    let restarts = crate::model::restart::Restarts::default();
    let record =
        json!({"phase": "running", "process": process, "restarts": restarts, "has_run": true, "message": ""});
    layout::save(&dir.record("task", "app"), &record).unwrap();

    let child = root.lines("pids", 1).remove(0);
    let mut host = root.host();
    assert_eq!(host.start(&app), Progress::Done);
    assert_eq!(host.stop(&app).tasks["app"].message, "was killed after its kill_timeout");
    assert!(!is_alive(&child) && !root.file("again").exists());
}

#[test]
fn raw_exec_sets_the_oom_score_and_withholds_denied_variables() {
    let root = Root::new();
    let mut host = root.host();
    let script = "cat /proc/self/oom_score_adj; echo $A_TOKEN-$A_KEY_B-$KEPT-$TMPDIR; exec sleep 600";
    let denied = ["*_TOKEN", "A*KEY*", "TMPDIR", "KEP"];
    let config =
        json!({"command": "sh", "args": ["-c", script], "oom_score_adj": 999, "denied_envvars": denied});
    let env = json!({"A_TOKEN": "a", "A_KEY_B": "b", "KEPT": "c"});
    let app = alone(1, with(shell("app", ""), json!({"Config": config, "Env": env})));
    host.start(&app);
    assert_eq!(printed(&dir_of(&root, &app), "app", 2), ["999", "--c-"]);
    host.stop(&app);
}

#[test]
fn only_a_command_in_the_allocation_is_made_executable() {
    let root = Root::new();
    let mut host = root.host();
    let task = |command: &str| with(shell("app", ""), json!({"Config": {"command": command}}));
    let (own, linked) = (alone(1, task("run")), alone(2, task("local/run")));
    let place = |app| dir_of(&root, app).task("app").join("local/run");
    [&own, &linked].into_iter().for_each(|app| dir_of(&root, app).create(app).unwrap());
    for path in [place(&own), root.file("run")] {
        fs::write(path, "#!/bin/sh\necho ran; exec sleep 600").unwrap();
    }
    std::os::unix::fs::symlink(root.file("run"), place(&linked)).unwrap();
    host.start(&own);
    assert_eq!(printed(&dir_of(&root, &own), "app", 1), ["ran"]);
    host.stop(&own);
    host.start(&linked);
    assert!(host.end(&linked).message.contains("Permission denied"));
}
