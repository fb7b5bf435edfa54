//! A runner that runs nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::model::job::{Hook, Task};
use crate::model::restart::{AfterExit, Restarts};
use crate::model::{
    AllocationId, Assignment, CheckState, CheckStatus, ClientStatus, Report, TaskState, TaskStatus, Timestamp,
};
use crate::ports::{Call, PortError, Progress, Reporter, Runner};

/// How long a command that exits at once runs.
const INSTANT: Duration = Duration::from_millis(1);
/// A task that would restart for ever stays `pending` after this many exits.
const MAX_EXITS: u32 = 100;

/// A [`Runner`] for tests and simulations, without threads or processes. It accepts any driver.
///
/// A task keeps running and its checks pass, unless its `command` and `args` say that it exits:
/// `false`, `true`, `exit N` or `sleep SECONDS; exit N`, alone or after `sh -c`. Such a task goes
/// through its restart policy on the engine's clock, and then fails. Prestart and poststart tasks
/// that are no sidecars complete at once, unless they exit with an error.
#[derive(Default)]
pub struct SimulatedRunner(Mutex<State>);

#[derive(Default)]
struct State {
    reporter: Option<Arc<dyn Reporter>>,
    started: BTreeSet<AllocationId>,
}

impl SimulatedRunner {
    /// A runner with nothing running.
    pub fn new() -> Self {
        Self::default()
    }
}

impl fmt::Debug for SimulatedRunner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SimulatedRunner").finish_non_exhaustive()
    }
}

impl Runner for SimulatedRunner {
    fn attach(&self, reporter: Arc<dyn Reporter>) {
        // Delayed reports went with the last engine, so every allocation is acted out afresh.
        *self.0.lock() = State { reporter: Some(reporter), started: BTreeSet::new() };
    }

    fn start(&self, _: &dyn Call, assignment: &Assignment) -> Result<Progress, PortError> {
        let (reporter, is_new) = {
            let mut state = self.0.lock();
            (state.reporter.clone(), state.started.insert(assignment.allocation.id))
        };
        let Some(reporter) = reporter else { return Ok(Progress::Done) };
        let mut report = Report::new(assignment.allocation.id);
        report.checks = checks(assignment);
        let mut later = BTreeMap::new();
        if is_new {
            (report.tasks, later) = simulate(assignment);
        }
        if !report.tasks.is_empty() || !report.checks.is_empty() {
            reporter.report(vec![report]);
        }
        for (delay, reports) in later {
            reporter.report_after(delay, reports);
        }
        Ok(Progress::Done)
    }

    fn stop(&self, _: &dyn Call, assignment: &Assignment) -> Result<Progress, PortError> {
        self.0.lock().started.remove(&assignment.allocation.id);
        Ok(Progress::Done)
    }

    fn detach(&self) {
        self.0.lock().reporter = None;
    }
}

/// How long the task runs and with what code it exits, if its command line says so.
fn exit_of(task: &Task) -> Option<(Duration, i32)> {
    let command = task.config.get("command")?.as_str()?;
    let args = task.config.get("args").and_then(|args| args.as_array()).into_iter().flatten();
    let words: Vec<&str> = [command].into_iter().chain(args.filter_map(|arg| arg.as_str())).collect();
    let script = match words[..] {
        [shell, "-c", script, ..] if shell.ends_with("sh") => script.replace("&&", ";"),
        _ => words.join(" "),
    };
    let mut lasts = INSTANT;
    for step in script.split([';', '\n']).filter(|step| !step.trim().is_empty()) {
        let mut words = step.split_whitespace();
        match (words.next()?.rsplit('/').next()?, words.next()) {
            ("false", _) => return Some((lasts, 1)),
            ("true", _) | ("exit", None) => return Some((lasts, 0)),
            ("exit", Some(code)) => return Some((lasts, code.parse().ok()?)),
            ("sleep", Some(seconds)) => {
                lasts = lasts.checked_add(Duration::try_from_secs_f64(seconds.parse().ok()?).ok()?)?;
            }
            _ => return None,
        }
    }
    None
}

/// The exit of a task that thereby needs a restart.
fn crash_of(task: &Task) -> Option<(Duration, i32)> {
    exit_of(task).filter(|&(_, code)| match task.runs_once_at() {
        Some(hook) => hook != Hook::Poststop && code != 0,
        None => true,
    })
}

fn checks(assignment: &Assignment) -> Vec<CheckState> {
    let group = assignment.group();
    let crashes_at_once = |task: &Task| crash_of(task).is_some_and(|(lasts, _)| lasts == INSTANT);
    let states = group.checks().into_iter().map(|named| {
        let fails = named.task.map_or_else(|| group.tasks.iter().any(crashes_at_once), crashes_at_once);
        CheckState::new(named.name, if fails { CheckStatus::Failing } else { CheckStatus::Passing })
    });
    states.collect()
}

/// The tasks' first states, and the reports that follow, by their delay.
fn simulate(assignment: &Assignment) -> (Vec<TaskState>, BTreeMap<Duration, Vec<Report>>) {
    let (allocation, tasks) = (&assignment.allocation, &assignment.group().tasks);
    let prepares = |task: &Task| task.lifecycle.as_ref().is_some_and(|when| when.hook == Hook::Prestart);
    let is_held_up =
        tasks.iter().any(|task| task.runs_once_at() == Some(Hook::Prestart) && crash_of(task).is_some());
    let mut random = fastrand::Rng::with_seed(allocation.id.0);
    let mut first = Vec::new();
    let mut later: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for task in tasks {
        let mut state = TaskState::new(&task.name, TaskStatus::Running);
        state.restarts =
            allocation.tasks.iter().find(|old| old.name == task.name).map_or(0, |old| old.restarts);
        if task.runs_once_at() == Some(Hook::Poststop) || is_held_up && !prepares(task) {
            state.status = TaskStatus::Pending;
        } else if let Some(exit) = crash_of(task) {
            for (delay, state) in crashes(task, exit, state.restarts, &mut random) {
                let mut report = Report::new(allocation.id);
                if state.status == TaskStatus::Failed {
                    let message = format!("task {:?} failed: {}", task.name, state.message);
                    report = report.status(ClientStatus::Failed).message(message);
                }
                later.entry(delay).or_default().push(report.task(state));
            }
        } else if task.runs_once_at().is_some() {
            state.status = TaskStatus::Complete;
        }
        first.push(state);
    }
    (first, later)
}

/// The states of a task that always exits in the same way, each with its time since the start.
fn crashes(
    task: &Task,
    (lasts, code): (Duration, i32),
    earlier_restarts: u32,
    random: &mut fastrand::Rng,
) -> Vec<(Duration, TaskState)> {
    let start = Timestamp::default();
    let mut restarts = Restarts::new(start);
    restarts.total = earlier_restarts;
    let mut now = start;
    let mut states = Vec::new();
    for exits in 1..=MAX_EXITS {
        now = now + lasts;
        let after = restarts.after_exit(task, Some(code), now, random);
        let message = format!("exited with code {code}");
        let state = |status| TaskState {
            restarts: restarts.total,
            message: message.clone(),
            ..TaskState::new(&task.name, status)
        };
        let AfterExit::Restart(wait) = after else {
            states.push((now.since(start), state(TaskStatus::Failed)));
            break;
        };
        states.push((now.since(start), state(TaskStatus::Pending)));
        now = now + wait;
        if exits < MAX_EXITS {
            states.push((now.since(start), state(TaskStatus::Running)));
        }
    }
    states
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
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
}
