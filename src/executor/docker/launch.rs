//! The errands that lead to a running container, as the supervisor follows them.

use std::sync::Arc;
use std::time::Duration;

use super::Container;
use super::client::{Client, Failure};
use super::creation::{Creation, Step};
use super::image::Image;
use crate::executor::errands::{Errand, Errands, Kind};
use crate::executor::preparation::Obstacle;
use crate::executor::program::AllocationContext;
use crate::model::Timestamp;
use crate::model::job::Task;

/// How soon an engine that is away is tried again.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// One start of a task. Dropping it cancels it, and a container that it has made is found again by its labels.
pub(in crate::executor) struct Launch {
    creation: Arc<Creation>,
    client: Client,
    stage: Stage,
    has_pulled: bool,
}

enum Stage {
    /// The next errand starts at this time.
    Due(Timestamp),
    Working(Errand<Result<Step, Failure>>),
}

impl Launch {
    /// `run` is how often the task has restarted.
    pub(in crate::executor) fn new(
        (context, task): (&AllocationContext, &Task),
        run: u32,
        now: Timestamp,
    ) -> Result<Self, Obstacle> {
        let engine = context.facilities.engine.as_ref();
        let engine = engine.ok_or_else(|| Obstacle::Lasting("the setting docker_socket is empty".into()))?;
        let creation = Arc::new(Creation::new(engine, context, task, run).map_err(Obstacle::Lasting)?);
        Ok(Self { creation, client: Client::new(&engine.socket), stage: Stage::Due(now), has_pulled: false })
    }

    pub(in crate::executor) fn advance(
        &mut self,
        errands: &Errands,
        now: Timestamp,
    ) -> Result<Container, Obstacle> {
        let result = match &self.stage {
            Stage::Due(at) if *at <= now => {
                return self.work(errands, Vec::new()).and(Err(Obstacle::Wait(None)));
            }
            Stage::Due(_) => None,
            Stage::Working(errand) => errand.take_result(),
        };
        let failure = match result.ok_or(Obstacle::Wait(None))? {
            Ok(Step::Started(container)) => return Ok(container),
            Ok(Step::MustPull(images)) => {
                self.work(errands, images)?;
                return Err(Obstacle::Wait(Some("is pulling its image".into())));
            }
            Ok(Step::Pulled) => {
                self.has_pulled = true;
                self.work(errands, Vec::new())?;
                return Err(Obstacle::Wait(Some("is starting its container".into())));
            }
            Err(failure) => failure,
        };
        let message = failure.message(&self.creation.secrets);
        Err(match failure {
            // That is no fault of the task's, and uses none of its attempts.
            Failure::Away(_) => {
                self.stage = Stage::Due(now + RETRY_INTERVAL);
                Obstacle::Wait(Some(format!("waits for {message}")))
            }
            Failure::Refused(..) => Obstacle::Passing(message),
            Failure::Lasting(_) => Obstacle::Lasting(message),
        })
    }

    /// Begins to pull `images`, or with none to start the container.
    fn work(&mut self, errands: &Errands, images: Vec<Image>) -> Result<(), Obstacle> {
        let (creation, client, has_pulled) = (self.creation.clone(), self.client.clone(), self.has_pulled);
        let errand = if images.is_empty() {
            errands.start(Kind::Container, move |reporter| {
                creation.start(&client, reporter.fleet_id(), has_pulled)
            })
        } else {
            errands.start(Kind::Pull, move |_| {
                images.iter().try_for_each(|image| image.pull(&client)).map(|()| Step::Pulled)
            })
        };
        self.stage = Stage::Working(errand.map_err(|error| Obstacle::of("cannot start a thread", &error))?);
        Ok(())
    }

    pub(in crate::executor) fn deadline(&self) -> Option<Timestamp> {
        if let Stage::Due(at) = self.stage { Some(at) } else { None }
    }

    /// Says whether it has let go of the engine and the task's directory. If not, its errand's end will be announced.
    pub(in crate::executor) fn cancel(&self) -> bool {
        self.client.cancel();
        if let Stage::Working(errand) = &self.stage { errand.withdraw() } else { true }
    }
}

impl Drop for Launch {
    fn drop(&mut self) {
        self.cancel();
    }
}
