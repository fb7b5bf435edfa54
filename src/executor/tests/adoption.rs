//! Runners that come and go, in hosts that die or treat their children unusually.

use std::process::{Child, Command, Stdio};

use super::*;
use crate::ports::PortError;

/// Tells a copy of the test binary that it is the host, and on which root.
const HOST_ROOT: &str = "FLEETCORE_TEST_HOST_ROOT";

/// Runs the test `name` of this module in a process of its own.
fn host_process(name: &str, root: &Root) -> Child {
    let test = format!("{}::{name}", module_path!().split_once("::").unwrap().1);
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", &test]).env(HOST_ROOT, root.path()).stdout(Stdio::piped()).spawn().unwrap()
}

fn as_host() -> Option<Host> {
    std::env::var_os(HOST_ROOT).map(|root| Host::on(root.as_ref(), LocalSettings::default()))
}

fn sleeper(id: u64) -> Assignment {
    alone(id, shell("app", "echo $$ >>$OUT/pids; exec sleep 600"))
}

#[test]
fn a_new_runner_adopts_what_runs_and_stops_what_it_knows_only_from_disk() {
    let root = Root::new();
    let first = root.host();
    first.start(&sleeper(1));
    root.lines("pids", 1);
    first.start(&sleeper(2));
    let pids = root.lines("pids", 2);

    let mut second = root.host();
    let refused = second.local.runner.start(&NeverCancelled, &sleeper(1));
    assert!(matches!(refused, Err(PortError::Failed(why)) if why.contains("another runner")));
    first.local.runner.detach();
    assert_eq!(second.start(&sleeper(1)), Progress::Done);
    assert_eq!(second.until(&sleeper(1), |seen| seen.reports > 0).tasks["app"].status, TaskStatus::Running);

    // A lost allocation's assignment may no longer say where it was.
    let mut lost = sleeper(2);
    (lost.allocation.status, lost.instance) = (ClientStatus::Lost, Some("gone".into()));
    assert_eq!(second.local.runner.stop(&NeverCancelled, &lost), Ok(Progress::Done));
    assert!(is_alive(&pids[0]) && !is_alive(&pids[1]));
    second.stop(&sleeper(1));
    assert!(!is_alive(&pids[0]) && root.is_empty());
    assert_eq!(root.lines("pids", 2), pids);
}

#[test]
fn what_ended_while_no_runner_watched_is_followed_up() {
    let root = Root::new();
    let wait = "echo $$ >>$OUT/pids; until test -e $OUT/go; do sleep 0.02; done";
    let before = with(shell("before", wait), json!({"Lifecycle": {"Hook": "prestart"}}));
    let prepared = assignment(1, json!({"Tasks": [before, shell("app", "exec sleep 600")]}));
    let crashed = alone(2, shell("app", &format!("sleep 600 & echo $! >$OUT/stray; {wait}")));
    if let Some(host) = as_host() {
        for app in [prepared, crashed].iter() {
            assert_eq!(host.start(app), Progress::Done);
        }
        return;
    }
    assert!(
        host_process("what_ended_while_no_runner_watched_is_followed_up", &root).wait().unwrap().success()
    );
    let pids = root.lines("pids", 2);
    fs::write(root.file("go"), "").unwrap();
    eventually(|| !pids.iter().any(|pid| is_alive(pid)));

    let mut host = root.host();
    host.start(&prepared);
    host.until(&prepared, |seen| seen.reports > 0 && seen.tasks["app"].status == TaskStatus::Running);
    host.start(&crashed);
    assert_eq!(host.end(&crashed).message, "task \"app\" failed: exited with code 0");
    assert!(!is_alive(&root.lines("stray", 1)[0]));
    assert_eq!(root.lines("pids", 2), pids);
    host.stop(&prepared);
}

#[test]
fn a_host_killed_while_it_starts_tasks_starts_none_twice() {
    const COUNT: u64 = 12;
    if let Some(host) = as_host() {
        for id in 1..=COUNT {
            let _ = host.start(&sleeper(id));
        }
        return;
    }
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..5 {
        let root = Root::new();
        let mut doomed = host_process("a_host_killed_while_it_starts_tasks_starts_none_twice", &root);
        let (record, since) =
            (AllocationDir::new(&root.path(), &sleeper(random.u64(1..COUNT))), Instant::now());
        // The moment between the record and the program's start is too short to sleep through.
        while !record.record("task", "app").exists() && since.elapsed() < PATIENCE {
            std::thread::yield_now();
        }
        doomed.kill().unwrap();
        doomed.wait().unwrap();

        let mut host = root.host();
        for id in 1..=COUNT {
            // A child that was just forked holds the root's lock for a moment.
            eventually(|| host.local.runner.start(&NeverCancelled, &sleeper(id)) == Ok(Progress::Done));
        }
        root.lines("pids", COUNT as usize);
        for id in 1..=COUNT {
            assert_eq!(host.stop(&sleeper(id)).status, ClientStatus::Complete);
        }
        let pids = root.lines("pids", 0);
        assert!(pids.len() == COUNT as usize && !pids.iter().any(|pid| is_alive(pid)), "{pids:?}");
    }
}

#[test]
fn a_task_that_cannot_be_recorded_never_runs() {
    let root = Root::new();
    let mut host = root.host();
    let app = sleeper(1);
    let record = AllocationDir::new(&root.path(), &app).record("task", "app");
    fs::create_dir_all(record.with_extension("draft")).unwrap();
    host.start(&app);
    assert!(host.end(&app).message.contains("Is a directory"));
    assert!(!root.file("pids").exists());
}

#[test]
#[allow(unsafe_code)]
fn a_host_may_ignore_sigchld() {
    let Some(mut host) = as_host() else {
        let root = Root::new();
        let output = host_process("a_host_may_ignore_sigchld", &root).wait_with_output().unwrap();
        let text = String::from_utf8_lossy(&output.stdout);
        return assert!(text.contains("1 passed"), "{text}");
    };
    // SAFETY: no handler is installed, and this process runs no other test.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
    let check = json!({"Name": "ok", "Type": "script", "Command": "true", "Timeout": 60 * SECOND});
    let tasks = [
        with(shell("before", "true"), json!({"Lifecycle": {"Hook": "prestart"}})),
        with(shell("app", "exec sleep 600"), json!({"Services": [{"Checks": [check]}]})),
    ];
    let app = assignment(1, json!({"Tasks": tasks}));
    host.start(&app);
    host.until(&app, |seen| seen.check_is("ok", CheckStatus::Passing));
    assert_eq!(host.stop(&app).status, ClientStatus::Complete);
    let crashing = alone(2, shell("app", "exit 1"));
    host.start(&crashing);
    assert_eq!(host.end(&crashing).message, "task \"app\" failed: exited with code 1");
}

#[test]
fn many_allocations_share_two_threads_that_sleep_when_idle() {
    const NAME: &str = "many_allocations_share_two_threads_that_sleep_when_idle";
    let Some(host) = as_host() else {
        let root = Root::new();
        let output = host_process(NAME, &root).wait_with_output().unwrap();
        let text = String::from_utf8_lossy(&output.stdout);
        return assert!(text.contains("1 passed"), "{text}");
    };
    // How often each of the runner's threads has gone to sleep.
    let sleeps = || -> Vec<String> {
        let threads = layout::entries("/proc/self/task".as_ref()).unwrap().into_iter();
        let statuses = threads.filter_map(|thread| fs::read_to_string(thread.join("status")).ok());
        let ours = statuses
            .filter(|status| status.contains("fleetcore-local") || status.contains("fleetcore-clean"));
        ours.map(|status| status.split_once("voluntary_ctxt_switches").unwrap().1.into()).collect()
    };
    for id in 1..=20 {
        let _ = host.start(&sleeper(id));
    }
    eventually(|| {
        let before = sleeps();
        std::thread::sleep(10 * program::POLL_INTERVAL);
        before.len() == 2 && before == sleeps()
    });
    host.local.runner.detach();
    eventually(|| sleeps().is_empty());
}
