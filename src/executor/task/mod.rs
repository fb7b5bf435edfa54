//! One task's process: starting, restarting and stopping it.

mod container;
mod start;

use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::docker::{self, Container, Launch};
use super::errands::Errands;
use super::layout;
use super::preparation::Download;
use super::program::{AllocationContext, Exit, Reaper};
use super::templates::{Effect, Templates};
use crate::model::job::{JobType, Task};
use crate::model::restart::{AfterExit, Restarts};
use crate::model::{TaskState, TaskStatus, Timestamp};
use crate::os::poll::Interest;
use crate::os::process::{Identity, Process, signal_named};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Phase {
    /// Its turn has not come.
    #[default]
    Waiting,
    /// It starts as soon as it has its artifacts and its templates.
    Preparing,
    Running,
    /// It starts again at this time.
    Resting(Timestamp),
    Complete,
    Failed,
}

/// What outlasts the runner.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Record {
    phase: Phase,
    process: Option<Identity>,
    restarts: Restarts,
    has_run: bool,
    message: String,
    #[serde(default)]
    exit_code: Option<i32>,
    /// Whether it has its payload and its artifacts.
    #[serde(default)]
    has_downloads: bool,
    /// Why its process is being ended, if its allocation goes on.
    #[serde(default)]
    interruption: Option<Interruption>,
    /// What it runs in. Its process is then that one's keeper, which can be replaced.
    #[serde(default)]
    container: Option<Container>,
}

/// What follows when a task has been made to exit. Each has the message for then.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Interruption {
    /// It starts again at once, and uses no attempt.
    Restart(String),
    /// Its restart policy decides.
    Crash(String),
    Failure(String),
}

/// How far stopping has got.
#[derive(Clone, Copy)]
enum Stop {
    SignalAt(Timestamp),
    KillAt(Timestamp),
    Killed,
}

/// A task under supervision. It is `Running` for as long as any process of its group is.
pub(super) struct SupervisedTask {
    pub(super) task: Task,
    kind: JobType,
    path: PathBuf,
    record: Record,
    process: Option<Process>,
    stop: Option<Stop>,
    download: Option<Download>,
    launch: Option<Launch>,
    /// When its container may next be given a keeper.
    follow_at: Timestamp,
    /// None if it has none.
    templates: Option<Templates>,
}

impl SupervisedTask {
    /// Takes the task up where its record, if any, left it.
    pub(super) fn open(
        context: &mut AllocationContext,
        task: &Task,
        now: Timestamp,
        random: &mut fastrand::Rng,
    ) -> io::Result<Self> {
        let (dir, kind) = (&context.dir, context.assignment.job.job_type());
        let path = dir.record("task", &task.name);
        let record: Record = layout::load(&path)?.unwrap_or_default();
        let process =
            record.process.clone().map(|it| Process::adopt(it, &dir.environment_marker())).transpose()?;
        let templates = Templates::open(dir, task, now, random)?;
        if let Some(templates) = templates.as_ref().filter(|_| record.phase == Phase::Running) {
            let variables = templates.variables(context, task, &[]);
            context.rendered.insert(task.name.clone(), variables);
        }
        let stop = record.interruption.as_ref().map(|_| Stop::SignalAt(now));
        let (task, download, launch) = (task.clone(), None, None);
        let mut this =
            Self { task, kind, path, record, process, stop, download, launch, follow_at: now, templates };
        this.limit_logs();
        Ok(this)
    }

    /// Takes a version that was updated in place, or the news that what its templates read has changed.
    pub(super) fn update(&mut self, task: &Task) {
        if self.task != *task {
            self.task = task.clone();
            self.limit_logs();
        }
        self.refresh_templates();
    }

    fn limit_logs(&mut self) {
        if let Some(process) = &mut self.process {
            process.limit_logs(&self.task.log_policy());
        }
    }

    fn refresh_templates(&mut self) {
        if let Some(templates) = &mut self.templates {
            templates.refresh();
        }
    }

    pub(super) fn phase(&self) -> Phase {
        self.record.phase
    }

    pub(super) fn has_run(&self) -> bool {
        self.record.has_run
    }

    pub(super) fn has_ended(&self) -> bool {
        matches!(self.phase(), Phase::Complete | Phase::Failed)
    }

    /// Whether it runs and is not about to be ended.
    pub(super) fn is_up(&self) -> bool {
        self.phase() == Phase::Running && self.stop.is_none()
    }

    pub(super) fn restarts(&self) -> u32 {
        self.record.restarts.total
    }

    /// Whether it runs with templates that have changed so that it must restart.
    pub(super) fn is_outdated(&self) -> bool {
        self.phase() == Phase::Running && self.templates.as_ref().is_some_and(Templates::is_outdated)
    }

    /// Whether it has ended, and nothing more happens in its directory.
    pub(super) fn is_over(&self) -> bool {
        self.has_ended() && !self.is_fetching() && self.templates.iter().all(Templates::are_scripts_gone)
    }

    /// Whether its artifacts or its container are on their way.
    fn is_fetching(&self) -> bool {
        self.download.is_some() || self.launch.is_some()
    }

    pub(super) fn state(&self) -> TaskState {
        let status = match self.phase() {
            Phase::Waiting | Phase::Preparing | Phase::Resting(_) => TaskStatus::Pending,
            Phase::Running => TaskStatus::Running,
            Phase::Complete => TaskStatus::Complete,
            Phase::Failed => TaskStatus::Failed,
        };
        let Record { restarts, message, exit_code, .. } = &self.record;
        TaskState {
            name: self.task.name.clone(),
            status,
            restarts: restarts.total,
            message: message.clone(),
            exit_code: *exit_code,
            outdated: self.is_outdated(),
            ..TaskState::default()
        }
    }

    pub(super) fn interests(&self) -> impl Iterator<Item = Interest<'_>> {
        let of_script = self.templates.as_ref().and_then(Templates::interest);
        self.process.as_ref().and_then(Process::interest).into_iter().chain(of_script)
    }

    /// When it next needs a look, if no descriptor or errand will say.
    pub(super) fn deadline(&self, now: Timestamp) -> Option<Timestamp> {
        let unannounced = self.process.as_ref().filter(|process| process.interest().is_none());
        let look = unannounced.map(|process| now + process.look_interval());
        let step = match (self.phase(), self.stop) {
            (Phase::Preparing, _) => self.launch.as_ref().and_then(Launch::deadline),
            (Phase::Running, _) if self.process.is_none() => Some(self.follow_at),
            (Phase::Resting(at), _) | (Phase::Running, Some(Stop::SignalAt(at) | Stop::KillAt(at))) => {
                Some(at)
            }
            _ => None,
        };
        // Templates wait for those.
        let templates = self.templates.as_ref().filter(|_| !self.is_fetching());
        let of_templates = templates.and_then(|templates| templates.deadline(now));
        [look, step, of_templates].into_iter().flatten().min()
    }

    /// Begins to stop it, with the kill signal no sooner than `at`. Asking again can only hasten that.
    pub(super) fn stop(&mut self, at: Timestamp) {
        match self.phase() {
            Phase::Waiting | Phase::Preparing if !self.has_run() => {
                self.enter(Phase::Complete, "was not started".into());
            }
            Phase::Waiting | Phase::Preparing | Phase::Resting(_) => {
                self.enter(Phase::Complete, "was stopped".into());
            }
            Phase::Running => {
                self.record.interruption.take_if(|it| !matches!(it, Interruption::Failure(_)));
                self.plan_signal(at);
            }
            Phase::Complete | Phase::Failed => {}
        }
    }

    fn plan_signal(&mut self, at: Timestamp) {
        match self.stop {
            None => self.stop = Some(Stop::SignalAt(at)),
            Some(Stop::SignalAt(planned)) => self.stop = Some(Stop::SignalAt(planned.min(at))),
            Some(Stop::KillAt(_) | Stop::Killed) => {}
        }
    }

    /// Ends its process as a stop would, with the kill signal at `at`, unless it is being ended already.
    pub(super) fn interrupt(&mut self, interruption: Interruption, at: Timestamp) {
        if self.is_up() {
            self.record.interruption = Some(interruption);
            self.plan_signal(at);
            self.save();
        }
    }

    /// Sends a signal to its main process.
    pub(super) fn signal(&mut self, signal: libc::c_int) {
        if let Some(process) = &mut self.process {
            process.signal_task(signal);
        }
    }

    /// Keeps its files up to date while it is up, and otherwise winds down what was under way for it.
    pub(super) fn tend(
        &mut self,
        context: &AllocationContext,
        errands: Option<&Errands>,
        now: Timestamp,
        random: &mut fastrand::Rng,
    ) {
        if self.phase() == Phase::Preparing {
            return;
        }
        self.download.take_if(|download| download.cancel());
        self.launch.take_if(|launch| launch.cancel());
        let errands = errands.filter(|_| self.is_up());
        let Some(templates) = &mut self.templates else { return };
        let Some(errands) = errands else { return templates.halt() };
        for effect in templates.tend((context, &self.task), errands, now, random) {
            match effect {
                Effect::Message(message) => self.record.message = message,
                Effect::Fail(message) => self.interrupt(Interruption::Failure(message), now),
                Effect::Signal(name) => {
                    self.record.message = match signal_named(&name).map(|signal| self.signal(signal)) {
                        Some(()) => format!("was sent {name}, since its templates have changed"),
                        None => format!("its templates have changed, but there is no signal {name:?}"),
                    }
                }
            }
        }
        self.templates.iter_mut().for_each(Templates::settle);
    }

    /// Sends the signals that are due, and acts on the end of its processes.
    pub(super) fn observe(
        &mut self,
        context: &AllocationContext,
        now: Timestamp,
        random: &mut fastrand::Rng,
    ) {
        self.follow_container(context, now);
        let Some(process) = &mut self.process else { return };
        match self.stop {
            Some(Stop::SignalAt(at)) if at <= now => {
                let usual = if self.record.container.is_some() { libc::SIGTERM } else { libc::SIGINT };
                process.signal(signal_named(&self.task.kill_signal).unwrap_or(usual));
                self.stop = Some(Stop::KillAt(now + self.task.kill_timeout));
            }
            Some(Stop::KillAt(at)) if at <= now => {
                process.signal(libc::SIGKILL);
                self.stop = Some(Stop::Killed);
            }
            _ => {}
        }
        if !process.has_exited() {
            return;
        }
        // What a task leaves behind gets time only while the task is being stopped.
        if !matches!(self.stop, Some(Stop::KillAt(_))) {
            process.signal(libc::SIGKILL);
        }
        if !process.is_gone() {
            return;
        }
        let exit = match self.record.container {
            Some(_) => docker::end(&self.path),
            None => Some(Exit::of(process, &self.path)),
        };
        self.process = None;
        // Only the keeper has ended.
        let Some(exit) = exit else { return self.follow_container(context, now) };
        self.record.exit_code = match exit {
            Exit::Code(code) | Exit::OutOfMemory(code) => Some(code),
            Exit::Signal(signal) => Some(128 + signal),
            _ => None,
        };
        match (self.record.interruption.take(), self.stop.take(), exit) {
            (Some(Interruption::Restart(message)), ..) => {
                self.record.restarts.total = self.restarts().saturating_add(1);
                self.enter(Phase::Resting(now), message);
            }
            (Some(Interruption::Crash(message)), ..) => self.follow_policy(None, message, now, random),
            (Some(Interruption::Failure(message)), ..) => self.enter(Phase::Failed, message),
            (None, Some(Stop::Killed), _) => {
                self.enter(Phase::Complete, "was killed after its kill_timeout".into())
            }
            (None, Some(_), _) => self.enter(Phase::Complete, "was stopped".into()),
            (None, None, Exit::Abandoned) => self.enter(Phase::Waiting, String::new()),
            (None, None, Exit::Code(code)) => self.follow_policy(Some(code), exit.to_string(), now, random),
            (None, None, _) => self.follow_policy(None, exit.to_string(), now, random),
        }
    }

    /// Gives up its process, if any, to the caller.
    pub(super) fn take_process(&mut self) -> Option<Process> {
        self.process.take()
    }

    /// Kills its change script, leaving it to the caller to wait.
    pub(super) fn kill_scripts(&mut self, reaper: &mut Reaper) {
        if let Some(templates) = &mut self.templates {
            templates.kill_scripts(reaper);
        }
    }

    fn follow_policy(
        &mut self,
        code: Option<i32>,
        message: String,
        now: Timestamp,
        random: &mut fastrand::Rng,
    ) {
        let phase = match self.record.restarts.after_exit(self.kind, &self.task, code, now, random) {
            AfterExit::Complete => Phase::Complete,
            AfterExit::Restart(wait) => Phase::Resting(now + wait),
            AfterExit::Fail => Phase::Failed,
        };
        self.enter(phase, message);
    }

    /// Enters a phase without a process.
    fn enter(&mut self, phase: Phase, message: String) {
        (self.record.phase, self.record.process, self.record.message) = (phase, None, message);
        self.record.container = None;
        self.templates.iter_mut().for_each(Templates::halt);
        self.save();
    }

    /// The older record leads a later runner to the same place, so going on after a failure is safe.
    fn save(&self) {
        if let Err(error) = layout::save(&self.path, &self.record) {
            crate::os::with_host_signals(|| log::warn!("cannot write {:?}: {error}", self.path));
        }
    }
}
