//! One allocation: the order in which its tasks start and stop, and what is reported about it.

use std::io;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::checks::{Checks, Unhealthy};
use super::docker::Removal;
use super::driver::Driver;
use super::errands::Errands;
use super::layout::{self, AllocationDir};
use super::probe::Means;
use super::program::{AllocationContext, Reaper};
use super::task::{Interruption, Phase, SupervisedTask};
use super::templates::Patience;
use crate::model::job::{Hook, Task};
use crate::model::{Assignment, ClientStatus, Report, TaskState, Timestamp};
use crate::os::poll::Interest;

/// How long detaching waits for a container engine, beyond the tasks' own time to stop.
const ENGINE_PATIENCE: Duration = Duration::from_secs(10);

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
    pub(super) checks: Checks,
    errands: Errands,
    ending: Option<Ending>,
    /// Its id may be another allocation's, so the engine hears nothing of it.
    pub(super) is_stray: bool,
    /// What is to be said of it when it first runs.
    pub(super) remark: Option<String>,
    /// Shutdown delays are then skipped, and no restart begins.
    is_detaching: bool,
    /// The tasks' states as last reported; empty before the first report.
    reported: Vec<TaskState>,
    has_reported_running: bool,
    random: fastrand::Rng,
    /// The end of the group's shutdown delay, while that lasts.
    delay_end: Option<Timestamp>,
    removal: Removal,
    /// Until when detaching waits for its containers to stop. Their keepers go on after that.
    patience_end: Option<Timestamp>,
    is_given_up: bool,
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

/// Restarts a task without using an attempt. Its checks fail from now, so that traffic can leave it in the delays.
fn restart(task: &mut SupervisedTask, message: &str, group_delay_end: Timestamp) {
    task.interrupt(Interruption::Restart(message.into()), group_delay_end + task.task.shutdown_delay);
}

impl Allocation {
    /// Takes it up where the records in its directory, if any, left it.
    pub(super) fn open(
        mut context: AllocationContext,
        errands: Errands,
        means: Means,
        now: Timestamp,
    ) -> io::Result<Self> {
        let assignment = context.assignment.clone();
        let mut random = fastrand::Rng::with_seed(assignment.allocation.id.0 ^ now.unix_nanos());
        let tasks = assignment.group().tasks.iter();
        let tasks = tasks.map(|task| SupervisedTask::open(&mut context, task, now, &mut random));
        Ok(Self {
            tasks: tasks.collect::<io::Result<_>>()?,
            checks: Checks::open(&context, means)?,
            errands,
            ending: Ending::load(&context.dir)?,
            is_stray: false,
            remark: None,
            is_detaching: false,
            reported: Vec::new(),
            has_reported_running: false,
            random,
            delay_end: None,
            removal: Removal::default(),
            patience_end: None,
            is_given_up: false,
            context,
        })
    }

    /// Takes a version that was updated in place. Processes stay, changed checks start afresh, and templates
    /// are rendered again.
    pub(super) fn update(&mut self, assignment: Assignment) {
        for supervised in &mut self.tasks {
            if let Some(task) = assignment.group().task(&supervised.task.name) {
                supervised.update(task);
            }
        }
        self.context.assignment = assignment;
        self.checks.update(&self.context);
    }

    /// Whether a task has started, and it is not ending.
    pub(super) fn is_running(&self) -> bool {
        self.ending.is_none() && self.tasks.iter().any(SupervisedTask::has_run)
    }

    /// The task of this name, or with no name every task, if it runs.
    fn running_tasks(&mut self, name: &str) -> Result<Vec<&mut SupervisedTask>, String> {
        let named = self.tasks.iter_mut().filter(|task| name.is_empty() || task.task.name == name);
        match Vec::from_iter(named.filter(|task| task.phase() == Phase::Running)) {
            tasks if !tasks.is_empty() => Ok(tasks),
            _ if name.is_empty() => Err("none of the allocation's tasks is running".into()),
            _ => Err(format!("the task {name:?} is not running")),
        }
    }

    pub(super) fn signal(&mut self, task: &str, signal: libc::c_int) -> Result<(), String> {
        self.running_tasks(task)?.into_iter().for_each(|task| task.signal(signal));
        Ok(())
    }

    pub(super) fn restart(&mut self, task: &str, now: Timestamp) -> Result<(), String> {
        if self.ending.is_some() {
            return Err("the allocation is stopping".into());
        }
        let at = now + self.context.assignment.group().shutdown_delay;
        self.running_tasks(task)?.into_iter().for_each(|task| restart(task, "restarts on request", at));
        Ok(())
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

    pub(super) fn begin_to_detach(&mut self) {
        self.is_detaching = true;
    }

    /// Whether it is ending, and has a task that is yet to be stopped or containers that are being removed.
    pub(super) fn is_stopping(&self) -> bool {
        let has_work = self.next_to_stop().is_some() || self.removal.is_under_way();
        self.ending.is_some() && has_work && !self.is_given_up
    }

    /// Whether none of its processes runs or will run.
    pub(super) fn is_over(&self) -> bool {
        self.ending.is_some()
            && self.tasks.iter().all(SupervisedTask::is_over)
            && self.checks.are_stopped()
            && self.removal.is_done()
    }

    /// Those of its tasks. The checks have their own.
    pub(super) fn interests(&self) -> impl Iterator<Item = Interest<'_>> {
        self.tasks.iter().flat_map(SupervisedTask::interests)
    }

    /// When its tasks next need a look, if no descriptor or errand will say.
    pub(super) fn deadline(&self, now: Timestamp) -> Option<Timestamp> {
        let own = self.delay_end.into_iter().chain(self.patience_end.filter(|_| !self.is_given_up));
        self.tasks.iter().filter_map(|task| task.deadline(now)).chain(own).min()
    }

    /// Kills the scripts of its checks and templates.
    pub(super) fn kill_scripts(&mut self, reaper: &mut Reaper) {
        self.checks.kill(reaper);
        self.tasks.iter_mut().for_each(|task| task.kill_scripts(reaper));
    }

    /// Kills its tasks, with no signal before and no poststop task after.
    pub(super) fn kill_tasks(&mut self, reaper: &mut Reaper) {
        reaper.kill(self.tasks.iter_mut().filter_map(SupervisedTask::take_process));
    }

    /// Does all that is due, and says what has changed, step by step.
    pub(super) fn advance(&mut self, now: Timestamp) -> Vec<Report> {
        for task in &mut self.tasks {
            task.observe(&self.context, now, &mut self.random);
        }
        // An exit is told of even if the task starts again at once.
        let mut reports = Vec::from_iter((!self.reported.is_empty()).then(|| self.report_tasks()));
        self.notice_end();
        if self.ending.is_none() {
            self.start_tasks(now);
            self.notice_end();
        }
        self.delay_end = if self.ending.is_some() { self.stop_in_order(now) } else { None };
        let errands = Some(&self.errands).filter(|_| self.ending.is_none());
        for task in &mut self.tasks {
            task.tend(&self.context, errands, now, &mut self.random);
        }
        if self.ending.is_some() {
            self.checks.halt();
            self.wind_up_containers(now);
            reports.push(self.report_tasks());
            return reports;
        }
        if self.context.assignment.allocation.may_restart && !self.is_detaching {
            let at = now + self.context.assignment.group().shutdown_delay;
            for task in self.tasks.iter_mut().filter(|task| task.is_outdated()) {
                restart(task, "restarts, since its templates have changed", at);
            }
        }
        let mut report = Report { checks: self.advance_checks(now).0.checks, ..self.report_tasks() };
        if !self.is_running() {
            let mut waiting = report.tasks.iter().filter(|task| !task.message.is_empty());
            report.message =
                waiting.next().map(|it| format!("task {:?}: {}", it.name, it.message)).unwrap_or_default();
        } else if !std::mem::replace(&mut self.has_reported_running, true) {
            report = report.status(ClientStatus::Running).message(self.remark.take().unwrap_or_default());
        }
        reports.push(report);
        reports
    }

    fn wind_up_containers(&mut self, now: Timestamp) {
        if self.tasks.iter().all(SupervisedTask::is_over) {
            self.removal.advance(&self.context, &self.errands);
        }
        let tasks = || self.tasks.iter().map(|it| &it.task);
        if self.is_detaching && tasks().any(|task| Driver::of(task) == Some(Driver::Container)) {
            let end = tasks().fold(now + ENGINE_PATIENCE, |end, task| end + task.kill_timeout);
            self.is_given_up = *self.patience_end.get_or_insert(end) <= now;
        }
    }

    fn report_tasks(&mut self) -> Report {
        let states: Vec<_> = self.tasks.iter().map(SupervisedTask::state).collect();
        let changed = states.iter().enumerate().filter(|&(at, state)| self.reported.get(at) != Some(state));
        let tasks = changed.map(|(_, state)| state.clone()).collect();
        self.reported = states;
        Report { tasks, ..Report::new(self.context.assignment.allocation.id) }
    }

    /// Does what is due for the checks alone. It also says whether they have begun to restart a task.
    pub(super) fn advance_checks(&mut self, now: Timestamp) -> (Report, bool) {
        let (checks, unhealthy) = self.checks.advance(now, |name| {
            let is_meant =
                |task: &&SupervisedTask| name.map_or(hook(&task.task).is_none(), |it| task.task.name == it);
            let mut meant = self.tasks.iter().filter(is_meant);
            meant.try_fold(0, |run: u32, task| task.is_up().then(|| run.wrapping_add(task.restarts())))
        });
        let restarts_tasks = !unhealthy.is_empty() && !self.is_detaching;
        for Unhealthy { task: name, reason } in unhealthy.into_iter().filter(|_| restarts_tasks) {
            for task in
                self.tasks.iter_mut().filter(|task| name.as_ref().is_none_or(|it| task.task.name == *it))
            {
                task.interrupt(Interruption::Crash(reason.clone()), now);
            }
        }
        (Report { checks, ..Report::new(self.context.assignment.allocation.id) }, restarts_tasks)
    }

    fn start_tasks(&mut self, now: Timestamp) {
        let is_under_way = |task: &SupervisedTask| task.phase() == Phase::Running;
        let running_before = self.tasks.iter().filter(|task| is_under_way(task)).count();
        self.start_in_order(now);
        // A start may have brought other variables from the templates.
        if !self.context.rendered.is_empty()
            && self.tasks.iter().filter(|task| is_under_way(task)).count() > running_before
        {
            self.checks.update(&self.context);
        }
    }

    fn start_in_order(&mut self, now: Timestamp) {
        let mut is_clear = true;
        for stage in [Some(Hook::Prestart), None, Some(Hook::Poststart)] {
            let may_begin = is_clear;
            for task in self.tasks.iter_mut().filter(|task| hook(&task.task) == stage) {
                if may_begin || task.phase() != Phase::Waiting {
                    task.start_if_due(
                        &mut self.context,
                        (&self.errands, Patience::Waits),
                        now,
                        &mut self.random,
                    );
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
            && !self.is_detaching
            && self.is_stopping()
        {
            return Some(until);
        }
        while let Some(rank) = self.next_to_stop() {
            for task in self.tasks.iter_mut().filter(|task| stop_rank(&task.task) == Some(rank)) {
                task.stop(if self.is_detaching { now } else { now + task.task.shutdown_delay });
                task.observe(&self.context, now, &mut self.random);
            }
            if self.next_to_stop() == Some(rank) {
                return None;
            }
        }
        let has_run = self.tasks.iter().any(SupervisedTask::has_run);
        let patience = match (self.is_stray, self.is_detaching) {
            (true, _) => Patience::Stray,
            // The next engine renders for it.
            (false, true) => Patience::Waits,
            (false, false) => Patience::Ending,
        };
        for task in &mut self.tasks {
            match has_run {
                true => {
                    task.start_if_due(&mut self.context, (&self.errands, patience), now, &mut self.random)
                }
                false => task.stop(now),
            }
        }
        self.notice_end();
        None
    }
}
