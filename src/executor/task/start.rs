//! From a task's turn to its process: its payload, its artifacts, its templates, and the start.

use super::{Phase, Record, SupervisedTask};
use crate::executor::driver::Driver;
use crate::executor::errands::Errands;
use crate::executor::preparation::{Download, Obstacle};
use crate::executor::program::{AllocationContext, Program};
use crate::executor::templates::Patience;
use crate::executor::{layout, payload};
use crate::model::Timestamp;
use crate::model::restart::Restarts;

impl SupervisedTask {
    /// Takes it towards its start if it is waiting, or has rested long enough.
    pub(in crate::executor) fn start_if_due(
        &mut self,
        context: &mut AllocationContext,
        (errands, patience): (&Errands, Patience),
        now: Timestamp,
        random: &mut fastrand::Rng,
    ) {
        match self.phase() {
            Phase::Waiting if !self.has_run() => self.record.restarts = Restarts::new(now),
            Phase::Waiting | Phase::Preparing => {}
            Phase::Resting(until) if until <= now => {}
            _ => return,
        }
        if self.phase() != Phase::Preparing {
            self.record.phase = Phase::Preparing;
            self.refresh_templates();
        }
        let prepared =
            if self.launch.is_some() { Ok(()) } else { self.prepare(context, (errands, patience), now) };
        let started = prepared.and_then(|()| match Driver::of(&self.task) {
            Some(Driver::Container) => self.start_container(context, errands, now),
            _ => self.start(context),
        });
        match started {
            Ok(()) | Err(Obstacle::Wait(None)) => {}
            Err(Obstacle::Wait(Some(message))) => self.record.message = message,
            Err(Obstacle::Passing(message)) => self.follow_policy(None, message, now, random),
            Err(Obstacle::Lasting(message)) => self.enter(Phase::Failed, message),
        }
    }

    fn prepare(
        &mut self,
        context: &mut AllocationContext,
        (errands, patience): (&Errands, Patience),
        now: Timestamp,
    ) -> Result<(), Obstacle> {
        if !self.has_run() && !self.record.has_downloads {
            self.fetch(context, errands)?;
        }
        if let Some(templates) = &mut self.templates {
            let variables = templates.prepare((context, &self.task), patience, errands, now)?;
            context.rendered.insert(self.task.name.clone(), variables);
        }
        Ok(())
    }

    /// Gets what a task gets only once. A template's `source` may be among it.
    fn fetch(&mut self, context: &AllocationContext, errands: &Errands) -> Result<(), Obstacle> {
        let Some(download) = &self.download else {
            payload::write(context, &self.task)
                .map_err(|error| Obstacle::of("cannot write the dispatch payload", &error))?;
            if self.task.artifacts().is_empty() {
                self.record.has_downloads = true;
                return Ok(());
            }
            self.download = Some(Download::start(context, &self.task, errands)?);
            return Err(Obstacle::Wait(Some("is downloading its artifacts".into())));
        };
        let result = download.take_result().ok_or(Obstacle::Wait(None))?;
        self.download = None;
        result?;
        self.record.has_downloads = true;
        self.save();
        Ok(())
    }

    fn start(&mut self, context: &AllocationContext) -> Result<(), Obstacle> {
        let message = "started".into();
        let mut running = Record { phase: Phase::Running, has_run: true, message, ..self.record.clone() };
        let started = Program::of_task(context, &self.task).start(&self.path, |identity| {
            running.process = Some(identity.clone());
            layout::save(&self.path, &running)
        });
        let process = started.map_err(|error| {
            // The command as the job wrote it, since a variable's value may be a secret.
            let command = self.task.config.get("command").and_then(|it| it.as_str()).unwrap_or_default();
            Obstacle::of(format_args!("cannot start {command:?}"), &error)
        })?;
        (self.record, self.process) = (running, Some(process));
        Ok(())
    }
}
