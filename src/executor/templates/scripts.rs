//! One task's change scripts, which run one after the other.

use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;

use super::Variables;
use crate::executor::layout::{self, AllocationDir};
use crate::executor::program::{AllocationContext, Exit, POLL_INTERVAL, ProcessRecord, Program, Reaper};
use crate::model::Timestamp;
use crate::model::job::{ChangeScript, Task};
use crate::os::poll::Interest;
use crate::os::process::Process;

pub(super) struct Scripts {
    record: PathBuf,
    /// With their templates' places, which are all different.
    waiting: VecDeque<(usize, ChangeScript)>,
    running: Option<Run>,
    reaper: Reaper,
}

struct Run {
    script: ChangeScript,
    process: Process,
    timeout_at: Timestamp,
}

/// How a script has ended. It never quotes the output.
pub(super) struct Ended {
    pub(super) message: String,
    pub(super) fails_task: bool,
}

impl Ended {
    fn new(script: &ChangeScript, how: impl std::fmt::Display, is_failure: bool) -> Self {
        let message = format!("its change script {:?} {how}", script.command);
        Self { message, fails_task: is_failure && script.fail_on_error }
    }
}

impl Scripts {
    /// Kills any script that an earlier runner left.
    pub(super) fn open(dir: &AllocationDir, task: &str) -> io::Result<Self> {
        let (record, mut reaper) = (dir.record("change", task), Reaper::default());
        if let Some(ProcessRecord { process }) = layout::load(&record)? {
            reaper.kill([Process::adopt(process, &dir.environment_marker())?]);
        }
        Ok(Self { record, waiting: VecDeque::new(), running: None, reaper })
    }

    pub(super) fn add(&mut self, template: usize, script: ChangeScript) {
        if self.waiting.iter().all(|(known, _)| *known != template) {
            self.waiting.push_back((template, script));
        }
    }

    pub(super) fn drop_waiting(&mut self) {
        self.waiting.clear();
    }

    pub(super) fn is_next_due(&self) -> bool {
        self.running.is_none() && !self.waiting.is_empty()
    }

    /// Says how one has ended, or else starts the next with the `variables` that the templates now give.
    pub(super) fn advance(
        &mut self,
        (context, task): (&AllocationContext, &Task),
        variables: Variables,
        now: Timestamp,
    ) -> Option<Ended> {
        if let Some(Run { script, process, timeout_at }) = &mut self.running {
            let ended = if process.has_exited() {
                let exit = Exit::of(process, &self.record);
                Ended::new(script, exit, exit != Exit::Code(0))
            } else if *timeout_at <= now {
                Ended::new(script, format_args!("timed out after {:?}", script.timeout), true)
            } else {
                return None;
            };
            self.reaper.kill(self.running.take().map(|run| run.process));
            return Some(ended);
        }
        // They share one record.
        if !self.reaper.sweep() {
            return None;
        }
        let (_, script) = self.waiting.pop_front()?;
        let mut context = AllocationContext::new(
            context.assignment.clone(),
            context.dir.clone(),
            context.facilities.clone(),
        );
        context.rendered.insert(task.name.clone(), variables);
        let environment = context.environment(task);
        let expand = |text: &String| context.assignment.interpolate(text, &environment);
        let args = script.args.iter().map(expand).collect();
        let program = Program::of_script(&context, task, expand(&script.command), args);
        let save =
            |identity: &_| layout::save(&self.record, &ProcessRecord { process: Clone::clone(identity) });
        match program.start(&self.record, save) {
            Ok(process) => self.running = Some(Run { timeout_at: now + script.timeout, script, process }),
            Err(error) => return Some(Ended::new(&script, format_args!("cannot start: {error}"), true)),
        }
        None
    }

    /// Kills the one that runs, and starts no more.
    pub(super) fn halt(&mut self) {
        self.waiting.clear();
        self.reaper.kill(self.running.take().map(|run| run.process));
        self.reaper.sweep();
    }

    /// Like `halt`, leaving it to the caller to wait.
    pub(super) fn kill(&mut self, reaper: &mut Reaper) {
        self.halt();
        reaper.absorb(&mut self.reaper);
    }

    /// Whether none is due or runs.
    pub(super) fn are_done(&self) -> bool {
        self.waiting.is_empty() && self.running.is_none()
    }

    /// Whether, after `halt`, every script is gone.
    pub(super) fn are_gone(&self) -> bool {
        self.reaper.is_empty()
    }

    pub(super) fn interest(&self) -> Option<Interest<'_>> {
        self.running.as_ref()?.process.interest()
    }

    pub(super) fn deadline(&self, now: Timestamp) -> Option<Timestamp> {
        let must_look = !self.are_gone() || !self.are_done() && self.interest().is_none();
        let timeout = self.running.as_ref().map(|run| run.timeout_at);
        timeout.into_iter().chain(must_look.then(|| now + POLL_INTERVAL)).min()
    }
}
