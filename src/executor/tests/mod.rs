//! The local provider with real processes, and test doubles in place of the engine.

mod adoption;
mod artifacts;
mod batch;
mod changes;
mod checks;
mod docker;
mod fleet;
mod https;
mod machines;
mod operating;
mod preparing;
mod processes;
mod refusals;
mod remote;
mod renderer;
mod supplies;
mod tasks;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crossbeam::channel::Receiver;
use serde_json::{Value, json};

use super::layout::{self, AllocationDir};
use super::program::{self, Reaper};
use super::*;
use crate::model::{
    Assignment, CheckState, CheckStatus, ClientStatus, Report, Result, TaskState, TaskStatus,
};
use crate::ports::{Progress, Runner};
use crate::providers::doubles::{NeverCancelled, assignment, listen};
use crate::providers::{Local, LocalSettings};

/// Only a test that is about to fail waits this long.
const PATIENCE: Duration = Duration::from_secs(60);
const SECOND: u64 = 1_000_000_000;

/// A root that leaves no process behind, even if the test fails.
struct Root(tempfile::TempDir);

impl Root {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self) -> PathBuf {
        self.0.path().canonicalize().unwrap().join("root")
    }

    /// A file beside the root, which outlasts an allocation.
    fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn host(&self) -> Host {
        Host::on(&self.path(), LocalSettings::default())
    }

    /// The lines of a file beside the root, once it has `count`.
    fn lines(&self, name: &str, count: usize) -> Vec<String> {
        let read = || fs::read_to_string(self.file(name)).unwrap_or_default();
        eventually(|| read().matches('\n').count() >= count);
        read().lines().map(String::from).collect()
    }

    /// Whether nothing is left but the logs of allocations that have ended.
    fn is_empty(&self) -> bool {
        let has_only_logs =
            |machine: &PathBuf| layout::entries(machine).unwrap() == [machine.join(kept_logs::FOLDER)];
        layout::entries(&self.path()).unwrap().iter().all(has_only_logs)
    }
}

impl Drop for Root {
    fn drop(&mut self) {
        for machine in layout::entries(&self.path()).unwrap() {
            for dir in layout::entries(&machine).unwrap() {
                Reaper::default().kill(program::recorded(&AllocationDir(dir), "").unwrap());
            }
        }
    }
}

/// Waits for what another process does, and announces by no event.
fn eventually(mut is_done: impl FnMut() -> bool) {
    let since = Instant::now();
    while !is_done() {
        assert!(since.elapsed() < PATIENCE, "it never happened");
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn is_alive(pid: &str) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

/// A task that runs `script`, with `$OUT` as the directory around the root. It has no restarts.
fn shell(name: &str, script: &str) -> Value {
    json!({
        "Name": name,
        "Driver": "raw_exec",
        "Config": {"command": "sh", "args": ["-c", script]},
        "RestartPolicy": {"Attempts": 0},
        "KillSignal": "SIGTERM",
        "KillTimeout": 2 * PATIENCE.as_secs() * SECOND,
    })
}

fn with(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

fn alone(id: u64, task: Value) -> Assignment {
    assignment(id, json!({"Tasks": [task]}))
}

/// What the reports about one allocation add up to.
#[derive(Debug, Default)]
struct Seen {
    status: ClientStatus,
    message: String,
    tasks: BTreeMap<String, TaskState>,
    checks: BTreeMap<String, CheckState>,
    reports: usize,
}

impl Seen {
    fn says(&self, task: &str, words: &str) -> bool {
        self.tasks.get(task).is_some_and(|task| task.message.contains(words))
    }

    fn has_restarted(&self, task: &str, times: u32) -> bool {
        self.tasks.get(task).is_some_and(|task| (task.status, task.restarts) == (TaskStatus::Running, times))
    }

    fn check_is(&self, name: &str, status: CheckStatus) -> bool {
        self.checks.get(name).is_some_and(|check| check.status == status)
    }
}

/// A provider whose runner is attached.
struct Host {
    local: Local,
    reports: Receiver<(Duration, Report)>,
    seen: BTreeMap<u64, Seen>,
}

impl Host {
    fn on(root: &Path, mut settings: LocalSettings) -> Self {
        settings.environment.insert("OUT".into(), root.parent().unwrap().display().to_string());
        let local = Local::new(root, settings).unwrap();
        Self { reports: listen(&local.runner), local, seen: BTreeMap::new() }
    }

    fn start(&self, assignment: &Assignment) -> Progress {
        self.local.runner.start(&NeverCancelled, assignment).unwrap()
    }

    fn stop(&mut self, assignment: &Assignment) -> &Seen {
        assert_eq!(self.local.runner.stop(&NeverCancelled, assignment), Ok(Progress::Pending));
        self.end(assignment)
    }

    fn end(&mut self, assignment: &Assignment) -> &Seen {
        self.until(assignment, |seen| seen.status.is_terminal())
    }

    fn until(&mut self, assignment: &Assignment, holds: impl Fn(&Seen) -> bool) -> &Seen {
        let id = assignment.allocation.id.0;
        while !holds(self.seen.entry(id).or_default()) {
            let Ok((_, report)) = self.reports.recv_timeout(PATIENCE) else { panic!("{:#?}", self.seen) };
            let seen = self.seen.entry(report.allocation.0).or_default();
            seen.reports += 1;
            if let Some(status) = report.status {
                (seen.status, seen.message) = (status, report.message);
            }
            for task in report.tasks {
                assert_ne!(seen.tasks.insert(task.name.clone(), task.clone()), Some(task), "no change");
            }
            for check in report.checks {
                assert_ne!(seen.checks.insert(check.name.clone(), check.clone()), Some(check), "no change");
            }
        }
        &self.seen[&id]
    }
}
