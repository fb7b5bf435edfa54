//! What is different for a task that runs in a container.

use std::time::Duration;

use super::{Phase, Record, Stop, SupervisedTask};
use crate::executor::docker::{self, Launch};
use crate::executor::errands::Errands;
use crate::executor::layout;
use crate::executor::preparation::Obstacle;
use crate::executor::program::AllocationContext;
use crate::model::Timestamp;

/// The least time between two keepers of one container.
const KEEPER_INTERVAL: Duration = Duration::from_secs(1);

impl SupervisedTask {
    /// Takes it a step towards a container that runs.
    pub(super) fn start_container(
        &mut self,
        context: &AllocationContext,
        errands: &Errands,
        now: Timestamp,
    ) -> Result<(), Obstacle> {
        let mut launch = match self.launch.take() {
            Some(launch) => launch,
            None => {
                docker::reset_progress(&self.path).map_err(|error| Obstacle::of("cannot start", &error))?;
                Launch::new((context, &self.task), self.restarts(), now)?
            }
        };
        let started = launch.advance(errands, now);
        self.launch = matches!(started, Err(Obstacle::Wait(_))).then_some(launch);
        let (container, message) = (Some(started?), "started".into());
        self.record =
            Record { phase: Phase::Running, has_run: true, container, message, ..self.record.clone() };
        self.save();
        self.follow_at = now;
        self.follow_container(context, now);
        Ok(())
    }

    /// Gives its container a keeper, if that has none. The container runs whether or not this works.
    pub(super) fn follow_container(&mut self, context: &AllocationContext, now: Timestamp) {
        let is_due = self.process.is_none() && self.follow_at <= now;
        let Some(container) = self.record.container.clone().filter(|_| is_due) else { return };
        self.follow_at = now + KEEPER_INTERVAL;
        let (path, record) = (&self.path, &mut self.record);
        let keeper = container.follow((context, &self.task), path, |identity| {
            record.process = Some(identity.clone());
            // It must be possible to stop the task on a full disk.
            let _ = layout::save(path, record);
            Ok(())
        });
        match keeper {
            Ok(process) => self.process = Some(process),
            Err(error) => self.record.message = format!("runs, but cannot be followed for now: {error}"),
        }
        // The last keeper may not have passed the kill on.
        if let Some(Stop::Killed) = self.stop {
            self.stop = Some(Stop::KillAt(now));
        }
    }
}
