//! A runner that runs nothing.

mod fate;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use self::fate::{Exit, Fate, INSTANT};
use crate::model::job::{Hook, JobType, Task};
use crate::model::restart::{AfterExit, Restarts};
use crate::model::{
    AllocationId, Assignment, CheckState, CheckStatus, ClientStatus, Report, TaskState, TaskStatus, Timestamp,
};
use crate::ports::{Call, PortError, Progress, Reporter, Runner};

/// A task that would restart for ever stays `pending` after this many exits.
const MAX_EXITS: u32 = 100;

/// A [`Runner`] for tests and simulations, without threads or processes. It accepts any driver.
///
/// A task keeps running and its checks pass, unless its `command` and `args` say that it exits:
/// `false`, `true`, `exit N` or `sleep SECONDS; exit N`, alone or after `sh -c`. Such a task goes
/// through its restart policy on the engine's clock, and then fails. Prestart and poststart tasks
/// that are no sidecars complete at once, unless they exit with an error.
///
/// In a batch or sysbatch job a main task is meant to end. `sleep SECONDS` alone then exits with code
/// 0, `sleep infinity` keeps running, and any other command completes after one second. The allocation
/// is `complete` once its leader, or every main task, has ended well.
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

fn checks(assignment: &Assignment) -> Vec<CheckState> {
    let (kind, group) = (assignment.job.job_type(), assignment.group());
    let crashes_at_once =
        |task: &Task| matches!(Fate::of(kind, task), Fate::Crashes(exit) if exit.after == INSTANT);
    let states = group.checks().into_iter().map(|named| {
        let fails = named.task.map_or_else(|| group.tasks.iter().any(crashes_at_once), crashes_at_once);
        CheckState::new(named.name, if fails { CheckStatus::Failing } else { CheckStatus::Passing })
    });
    states.collect()
}

/// The tasks' first states, and the reports that follow, by their delay.
fn simulate(assignment: &Assignment) -> (Vec<TaskState>, BTreeMap<Duration, Vec<Report>>) {
    let (allocation, tasks) = (&assignment.allocation, &assignment.group().tasks);
    let kind = assignment.job.job_type();
    let prepares = |task: &Task| task.lifecycle.as_ref().is_some_and(|when| when.hook == Hook::Prestart);
    let is_held_up = tasks.iter().any(|task| {
        task.runs_once_at() == Some(Hook::Prestart) && matches!(Fate::of(kind, task), Fate::Crashes(_))
    });
    let mut random = fastrand::Rng::with_seed(allocation.id.0);
    let mut first = Vec::new();
    let mut later: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for task in tasks {
        let mut state = TaskState::new(&task.name, TaskStatus::Running);
        state.restarts =
            allocation.tasks.iter().find(|old| old.name == task.name).map_or(0, |old| old.restarts);
        match Fate::of(kind, task) {
            _ if task.runs_once_at() == Some(Hook::Poststop) || is_held_up && !prepares(task) => {
                state.status = TaskStatus::Pending;
            }
            Fate::KeepsRunning => {}
            Fate::Completes(Duration::ZERO) => state.status = TaskStatus::Complete,
            Fate::Completes(after) => {
                let state = TaskState { status: TaskStatus::Complete, ..state.clone() };
                later.entry(after).or_default().push(Report::new(allocation.id).task(state));
            }
            Fate::Crashes(exit) => {
                for (delay, state) in crashes(kind, task, exit, state.restarts, &mut random) {
                    let mut report = Report::new(allocation.id);
                    if state.status == TaskStatus::Failed {
                        let message = format!("task {:?} failed: {}", task.name, state.message);
                        report = report.status(ClientStatus::Failed).message(message);
                    }
                    later.entry(delay).or_default().push(report.task(state));
                }
            }
        }
        first.push(state);
    }
    if kind.finishes() {
        let end = end_of_work(kind, tasks).filter(|_| !is_held_up);
        conclude(Report::new(allocation.id), end, &first, &mut later);
    }
    (first, later)
}

/// When the leader, or else every task but the sidecars, has ended well, if that ever happens.
fn end_of_work(kind: JobType, tasks: &[Task]) -> Option<Duration> {
    let end = |task| match Fate::of(kind, task) {
        Fate::Completes(after) => Some(after.max(INSTANT)),
        Fate::KeepsRunning | Fate::Crashes(_) => None,
    };
    let mut workers = tasks.iter().filter(|task| task.is_meant_to_end(kind));
    let of_all = workers.try_fold(INSTANT, |latest, task| Some(latest.max(end(task)?)));
    tasks.iter().find(|task| task.leader).and_then(end).or(of_all)
}

/// Ends the reports with the allocation's failure, or with `last` at `end`, whichever comes first.
fn conclude(
    mut last: Report,
    end: Option<Duration>,
    first: &[TaskState],
    later: &mut BTreeMap<Duration, Vec<Report>>,
) {
    let failure = later.iter().find(|(_, reports)| reports.iter().any(|report| report.status.is_some()));
    let failure = failure.map(|(&delay, _)| delay);
    let Some(over) = failure.into_iter().chain(end).min() else { return };
    later.retain(|&delay, _| delay <= over);
    if failure == Some(over) {
        return;
    }
    for state in first {
        let states = later.values().flatten().flat_map(|report| &report.tasks);
        let latest = states.rev().find(|it| it.name == state.name).unwrap_or(state);
        last.tasks.push(TaskState { status: TaskStatus::Complete, ..latest.clone() });
    }
    later.entry(over).or_default().push(last.status(ClientStatus::Complete));
}

/// The states of a task that always exits in the same way, each with its time since the start.
fn crashes(
    kind: JobType,
    task: &Task,
    Exit { after: lasts, code }: Exit,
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
        let after = restarts.after_exit(kind, task, Some(code), now, random);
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
