//! Asking the engine for a task's templates, off the supervisor's thread.

use std::io;
use std::path::Path;
use std::time::Duration;

use crate::executor::beneath::{self, Owner};
use crate::executor::errands::{Errand, Errands, Kind};
use crate::executor::listener::Listener;
use crate::executor::preparation::{Obstacle, owner_of};
use crate::executor::program::AllocationContext;
use crate::model::job::Task;
use crate::model::{Assignment, Error, RenderRequest, Rendering, Timestamp};

/// The largest `source`, and the largest rendered file that is read back.
pub(super) const MAX_FILE_BYTES: u64 = 16 << 20;
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Rendered {
    pub(super) rendering: Rendering,
    /// Whose the files are, unless a template says otherwise.
    pub(super) owner: Owner,
}

pub(super) struct Failure {
    pub(super) cause: String,
    /// Whether a template is at fault.
    pub(super) is_lasting: bool,
    /// Whether there is no controller to ask.
    pub(super) is_cut_off: bool,
}

impl Failure {
    fn of(what: impl std::fmt::Display, error: &io::Error) -> Self {
        let is_lasting = matches!(Obstacle::of("", error), Obstacle::Lasting(_));
        Self { cause: format!("{what}: {error}"), is_lasting, is_cut_off: false }
    }
}

/// One task's requests, of which one at a time is under way.
#[derive(Default)]
pub(super) struct Renderer {
    errand: Option<Errand<Result<Rendered, Failure>>>,
    /// When to ask next, once any request under way has been answered.
    due: Option<Timestamp>,
    /// The failures since the last success.
    pub(super) failures: u32,
}

impl Renderer {
    /// What a request under way gives may be out of date already, so another follows it.
    pub(super) fn ask_again(&mut self) {
        self.due = Some(Timestamp::default());
    }

    pub(super) fn retry_later(&mut self, now: Timestamp) {
        let wait = FIRST_RETRY.saturating_mul(2u32.saturating_pow(self.failures)).min(LONGEST_RETRY);
        self.failures = self.failures.saturating_add(1);
        self.due.get_or_insert(now + wait);
    }

    pub(super) fn deadline(&self) -> Option<Timestamp> {
        self.due.filter(|_| self.errand.is_none())
    }

    /// Gives the answer that has come, or else asks if that is due. After a failure it asks again by itself.
    pub(super) fn advance(
        &mut self,
        (context, task): (&AllocationContext, &Task),
        request: impl FnOnce() -> RenderRequest,
        errands: &Errands,
        now: Timestamp,
    ) -> Option<Result<Rendered, Failure>> {
        let answer = match &self.errand {
            Some(errand) => errand.take_result()?,
            None => {
                self.due.take_if(|due| *due <= now)?;
                let request = RenderRequest { environment: context.base_environment(task), ..request() };
                let (assignment, directory) = (context.assignment.clone(), context.dir.task(&task.name));
                let task = task.clone();
                let work =
                    move |reporter: &dyn Listener| render(reporter, &assignment, &task, &directory, request);
                let error =
                    errands.start(Kind::Render, work).map(|errand| self.errand = Some(errand)).err()?;
                Err(Failure::of("cannot start a thread", &error))
            }
        };
        self.errand = None;
        match answer {
            Ok(_) => self.failures = 0,
            Err(_) => self.retry_later(now),
        }
        Some(answer)
    }
}

fn render(
    reporter: &dyn Listener,
    assignment: &Assignment,
    task: &Task,
    directory: &Path,
    mut request: RenderRequest,
) -> Result<Rendered, Failure> {
    let owner = owner_of(task).map_err(|error| Failure::of("cannot find its user", &error))?;
    for source in task.templates().into_iter().map(|it| it.source).filter(|source| !source.is_empty()) {
        let path = assignment.task_path(task, &source).map_err(io::Error::other);
        let text = path
            .and_then(|path| read_text(directory, &path))
            .map_err(|error| Failure::of(format_args!("cannot read {source:?}"), &error))?;
        request.sources.insert(source, text);
    }
    match reporter.render(assignment, request) {
        Ok(rendering) => Ok(Rendered { rendering, owner }),
        Err(error) => Err(Failure {
            is_lasting: matches!(error, Error::Invalid(_)),
            is_cut_off: matches!(error, Error::NotLeader(_)),
            cause: error.to_string(),
        }),
    }
}

pub(super) fn read_text(directory: &Path, path: &str) -> io::Result<String> {
    let bytes = beneath::read(directory, path, MAX_FILE_BYTES)?;
    String::from_utf8(bytes).map_err(|_| io::Error::other("it is not UTF-8"))
}
