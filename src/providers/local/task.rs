//! One task's process: starting, restarting and stopping it.

use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::layout::{self, AllocationDir};
use super::payload;
use super::program::{AllocationContext, Exit, POLL_INTERVAL, Program};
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
}

impl SupervisedTask {
    /// Takes the task up where its record, if any, left it.
    pub(super) fn open(dir: &AllocationDir, kind: JobType, task: &Task) -> io::Result<Self> {
        let path = dir.record("task", &task.name);
        let record: Record = layout::load(&path)?.unwrap_or_default();
        let process = record
            .process
            .clone()
            .map(|process| Process::adopt(process, &dir.environment_marker()))
            .transpose()?;
        Ok(Self { task: task.clone(), kind, path, record, process, stop: None })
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

    pub(super) fn state(&self) -> TaskState {
        let status = match self.phase() {
            Phase::Waiting | Phase::Resting(_) => TaskStatus::Pending,
            Phase::Running => TaskStatus::Running,
            Phase::Complete => TaskStatus::Complete,
            Phase::Failed => TaskStatus::Failed,
        };
        let Record { restarts, message, .. } = &self.record;
        TaskState {
            name: self.task.name.clone(),
            status,
            restarts: restarts.total,
            message: message.clone(),
            ..TaskState::default()
        }
    }

    pub(super) fn interest(&self) -> Option<Interest<'_>> {
        self.process.as_ref()?.interest()
    }

    /// When it next needs a look, if no descriptor will say.
    pub(super) fn deadline(&self, now: Timestamp) -> Option<Timestamp> {
        let look = (self.process.is_some() && self.interest().is_none()).then(|| now + POLL_INTERVAL);
        let step = match (self.phase(), self.stop) {
            (Phase::Resting(at), _) | (Phase::Running, Some(Stop::SignalAt(at) | Stop::KillAt(at))) => {
                Some(at)
            }
            _ => None,
        };
        look.into_iter().chain(step).min()
    }

    /// Starts it if it is waiting, or has rested long enough.
    pub(super) fn start_if_due(
        &mut self,
        context: &AllocationContext,
        now: Timestamp,
        random: &mut fastrand::Rng,
    ) {
        match self.phase() {
            Phase::Waiting if !self.has_run() => self.record.restarts = Restarts::new(now),
            Phase::Waiting => {}
            Phase::Resting(until) if until <= now => {}
            _ => return,
        }
        if !self.has_run()
            && let Err(error) = payload::write(context, &self.task)
        {
            return self.enter(Phase::Failed, format!("cannot write the dispatch payload: {error}"));
        }
        let mut running = Record { phase: Phase::Running, has_run: true, ..self.record.clone() };
        let started = Program::of_task(context, &self.task).start(&self.path, |identity| {
            running.process = Some(identity.clone());
            layout::save(&self.path, &running)
        });
        let error = match started {
            Ok(process) => return (self.record, self.process) = (running, Some(process)),
            Err(error) => error,
        };
        // The command as the job wrote it, since a variable's value may be a secret.
        let command =
            self.task.config.get("command").and_then(|command| command.as_str()).unwrap_or_default();
        let message = format!("cannot start {command:?}: {error}");
        let may_pass = [libc::EAGAIN, libc::EMFILE, libc::ENFILE, libc::ENOMEM, libc::ETXTBSY];
        if error.raw_os_error().is_some_and(|errno| may_pass.contains(&errno)) {
            self.follow_policy(None, message, now, random);
        } else {
            self.enter(Phase::Failed, message);
        }
    }

    /// Begins to stop it, with the kill signal no sooner than `at`. Asking again can only hasten that.
    pub(super) fn stop(&mut self, at: Timestamp) {
        match (self.phase(), self.stop) {
            (Phase::Waiting, _) => self.enter(Phase::Complete, "was not started".into()),
            (Phase::Resting(_), _) => self.enter(Phase::Complete, "was stopped".into()),
            (Phase::Running, None) => self.stop = Some(Stop::SignalAt(at)),
            (Phase::Running, Some(Stop::SignalAt(planned))) => {
                self.stop = Some(Stop::SignalAt(planned.min(at)))
            }
            _ => {}
        }
    }

    /// Sends the signals that are due, and acts on the end of its processes.
    pub(super) fn observe(&mut self, now: Timestamp, random: &mut fastrand::Rng) {
        let Some(process) = &mut self.process else { return };
        match self.stop {
            Some(Stop::SignalAt(at)) if at <= now => {
                process.signal(signal_named(&self.task.kill_signal).unwrap_or(libc::SIGINT));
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
        let exit = Exit::of(process, &self.path);
        self.process = None;
        match (self.stop.take(), exit) {
            (Some(Stop::Killed), _) => {
                self.enter(Phase::Complete, "was killed after its kill_timeout".into())
            }
            (Some(_), _) => self.enter(Phase::Complete, "was stopped".into()),
            (None, Exit::Abandoned) => self.enter(Phase::Waiting, String::new()),
            (None, Exit::Code(code)) => self.follow_policy(Some(code), exit.to_string(), now, random),
            (None, _) => self.follow_policy(None, exit.to_string(), now, random),
        }
    }

    /// Gives up its process, if any, to the caller.
    pub(super) fn take_process(&mut self) -> Option<Process> {
        self.process.take()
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
        // The older record leads a later runner to the same exit, so going on is safe.
        if let Err(error) = layout::save(&self.path, &self.record) {
            crate::os::with_host_signals(|| log::warn!("cannot write {:?}: {error}", self.path));
        }
    }
}
