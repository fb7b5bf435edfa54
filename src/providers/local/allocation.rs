//! One allocation: the order in which its tasks start and stop, and what is reported about it.

use std::io;

use serde::{Deserialize, Serialize};

use super::checks::Checks;
use super::layout::{self, AllocationDir};
use super::program::{AllocationContext, Reaper};
use super::task::{Phase, SupervisedTask};
use crate::model::job::{Hook, Task};
use crate::model::{Assignment, ClientStatus, Report, TaskState, Timestamp};
use crate::os::poll::Interest;

/// Why an allocation is ending.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Ending {
    /// Its tasks have done their work.
    Finished,
    /// It was told to stop, and its tasks may run until this time.
    Stopped(Timestamp),
    Failed(String),
}

impl Ending {
    pub(super) fn load(dir: &AllocationDir) -> io::Result<Option<Self>> {
        layout::load(&dir.record("allocation", "ending"))
    }
}

pub(super) struct Allocation {
    pub(super) context: AllocationContext,
    tasks: Vec<SupervisedTask>,
    checks: Checks,
    ending: Option<Ending>,
    /// Whether shutdown delays are skipped.
    is_hurried: bool,
    /// The tasks' states as last reported; empty before the first report.
    reported: Vec<TaskState>,
    random: fastrand::Rng,
    /// When it next needs a look, if no descriptor will say.
    pub(super) deadline: Option<Timestamp>,
}

fn hook(task: &Task) -> Option<Hook> {
    task.lifecycle.as_ref().map(|lifecycle| lifecycle.hook)
}

/// Whether batch work waits for its end: it is neither a sidecar nor a poststop task.
fn is_work(task: &Task) -> bool {
    task.lifecycle.as_ref().is_none_or(|lifecycle| !lifecycle.sidecar && lifecycle.hook != Hook::Poststop)
}

/// Tasks stop in this order: the leader, then the rest, then sidecars. Poststop tasks are not stopped.
fn stop_rank(task: &Task) -> Option<u8> {
    match &task.lifecycle {
        Some(lifecycle) if lifecycle.hook == Hook::Poststop => None,
        _ if task.leader => Some(0),
        Some(lifecycle) if lifecycle.sidecar => Some(2),
        _ => Some(1),
    }
}

impl Allocation {
    /// Takes it up where the records in its directory, if any, left it.
    pub(super) fn open(context: AllocationContext, now: Timestamp) -> io::Result<Self> {
        let AllocationContext { assignment, dir, .. } = &context;
        let kind = assignment.job.job_type();
        let tasks = assignment.group().tasks.iter().map(|task| SupervisedTask::open(dir, kind, task));
        Ok(Self {
            tasks: tasks.collect::<io::Result<_>>()?,
            checks: Checks::open(&context)?,
            ending: Ending::load(dir)?,
            is_hurried: false,
            reported: Vec::new(),
            random: fastrand::Rng::with_seed(assignment.allocation.id.0 ^ now.unix_nanos()),
            deadline: None,
            context,
        })
    }

    /// Takes a version that was updated in place. Processes stay, and changed checks start afresh.
    pub(super) fn update(&mut self, assignment: Assignment) {
        for supervised in &mut self.tasks {
            if let Some(task) = assignment.group().task(&supervised.task.name) {
                supervised.task = task.clone();
            }
        }
        self.context.assignment = assignment;
        self.checks.update(&self.context);
    }

    pub(super) fn ending(&self) -> Option<&Ending> {
        self.ending.as_ref()
    }

    pub(super) fn stop(&mut self, now: Timestamp) {
        if self.ending.is_none() {
            self.end(Ending::Stopped(now + self.context.assignment.group().shutdown_delay));
        }
    }

    pub(super) fn fail(&mut self, message: String) {
        if self.ending.is_none() {
            self.end(Ending::Failed(message));
        }
    }

    /// For an allocation that the engine wants running. Batch work that was stopped for an earlier store, or
    /// as a stray, must not pass for done.
    pub(super) fn fail_if_cut_short(&mut self) {
        if self.finishes() && matches!(self.ending, Some(Ending::Stopped(_))) {
            self.end(Ending::Failed("it was stopped before it had done its work".into()));
        }
    }

    /// Whether it is batch work that has ended well.
    pub(super) fn has_done_its_work(&self) -> bool {
        self.finishes() && matches!(self.ending, Some(Ending::Finished))
    }

    fn finishes(&self) -> bool {
        self.context.assignment.job.job_type().finishes()
    }

    /// Skips shutdown delays from now on.
    pub(super) fn skip_shutdown_delays(&mut self) {
        self.is_hurried = true;
    }

    /// Whether it is ending, and has a task that is yet to be stopped.
    pub(super) fn is_stopping(&self) -> bool {
        self.ending.is_some() && self.next_to_stop().is_some()
    }

    /// Whether none of its processes runs or will run.
    pub(super) fn is_over(&self) -> bool {
        self.ending.is_some() && self.tasks.iter().all(SupervisedTask::has_ended) && self.checks.are_stopped()
    }

    pub(super) fn interests(&self) -> impl Iterator<Item = Interest<'_>> {
        self.tasks.iter().filter_map(SupervisedTask::interest).chain(self.checks.interests())
    }

    /// Kills its checks' scripts.
    pub(super) fn kill_checks(&mut self, reaper: &mut Reaper) {
        self.checks.kill(reaper);
    }

    /// Kills its tasks, with no signal before and no poststop task after.
    pub(super) fn kill_tasks(&mut self, reaper: &mut Reaper) {
        reaper.kill(self.tasks.iter_mut().filter_map(SupervisedTask::take_process));
    }

    /// Does all that is due, and says what has changed.
    pub(super) fn advance(&mut self, now: Timestamp) -> Report {
        for task in &mut self.tasks {
            task.observe(now, &mut self.random);
        }
        self.notice_end();
        if self.ending.is_none() {
            self.start_tasks(now);
            self.notice_end();
        }
        let delay = if self.ending.is_some() { self.stop_in_order(now) } else { None };

        let mut report = Report::new(self.context.assignment.allocation.id);
        if self.ending.is_none() {
            let runs = |task: &SupervisedTask| task.phase() == Phase::Running;
            report.checks = self.checks.advance(now, |name| match name {
                Some(name) => self.tasks.iter().any(|task| task.task.name == name && runs(task)),
                None => self.tasks.iter().filter(|task| hook(&task.task).is_none()).all(runs),
            });
            report.status = self.reported.is_empty().then_some(ClientStatus::Running);
        } else {
            self.checks.halt();
        }
        let states: Vec<_> = self.tasks.iter().map(SupervisedTask::state).collect();
        let changed = states.iter().enumerate().filter(|&(at, state)| self.reported.get(at) != Some(state));
        report.tasks = changed.map(|(_, state)| state.clone()).collect();
        self.reported = states;

        let of_tasks = self.tasks.iter().filter_map(|task| task.deadline(now));
        self.deadline = of_tasks.chain(self.checks.deadline(now)).chain(delay).min();
        report
    }

    fn start_tasks(&mut self, now: Timestamp) {
        let mut is_clear = true;
        for stage in [Some(Hook::Prestart), None, Some(Hook::Poststart)] {
            let may_begin = is_clear;
            for task in self.tasks.iter_mut().filter(|task| hook(&task.task) == stage) {
                if may_begin || task.phase() != Phase::Waiting {
                    task.start_if_due(&self.context, now, &mut self.random);
                }
                is_clear &= match task.phase() {
                    Phase::Failed => return,
                    Phase::Running => task.task.runs_once_at().is_none(),
                    phase => phase == Phase::Complete,
                };
            }
        }
    }

    fn notice_end(&mut self) {
        if matches!(self.ending, Some(Ending::Failed(_))) {
            return;
        }
        if let Some(failed) = self.tasks.iter().find(|task| task.phase() == Phase::Failed) {
            let TaskState { name, message, .. } = failed.state();
            self.end(Ending::Failed(format!("task {name:?} failed: {message}")));
        } else if self.ending.is_none()
            && (self.next_to_stop().is_none()
                || self.finishes() && self.tasks.iter().all(|task| task.has_ended() || !is_work(&task.task))
                || self.tasks.iter().any(|task| task.task.leader && task.has_ended()))
        {
            self.end(Ending::Finished);
        }
    }

    fn end(&mut self, ending: Ending) {
        // Without the record, a later runner is told to stop again, or finds the failed task.
        let _ = layout::save(&self.context.dir.record("allocation", "ending"), &ending);
        self.ending = Some(ending);
    }

    fn next_to_stop(&self) -> Option<u8> {
        self.tasks.iter().filter(|task| !task.has_ended()).filter_map(|task| stop_rank(&task.task)).min()
    }

    /// Stops the tasks rank by rank, then runs the poststop tasks. It gives the end of the group's
    /// shutdown delay, while that lasts.
    fn stop_in_order(&mut self, now: Timestamp) -> Option<Timestamp> {
        // Nothing more starts, so what does not run has ended.
        for task in &mut self.tasks {
            if stop_rank(&task.task).is_some() && task.phase() != Phase::Running {
                task.stop(now);
            }
        }
        if let Some(Ending::Stopped(until)) = self.ending
            && until > now
            && !self.is_hurried
            && self.is_stopping()
        {
            return Some(until);
        }
        while let Some(rank) = self.next_to_stop() {
            for task in self.tasks.iter_mut().filter(|task| stop_rank(&task.task) == Some(rank)) {
                task.stop(if self.is_hurried { now } else { now + task.task.shutdown_delay });
                task.observe(now, &mut self.random);
            }
            if self.next_to_stop() == Some(rank) {
                return None;
            }
        }
        let has_run = self.tasks.iter().any(SupervisedTask::has_run);
        for task in &mut self.tasks {
            if has_run { task.start_if_due(&self.context, now, &mut self.random) } else { task.stop(now) }
        }
        self.notice_end();
        None
    }
}
