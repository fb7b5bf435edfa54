//! Reading a task's output, and signalling or restarting it, through the runner.

use std::time::Duration;

use super::errand::{Errand, LONGEST_PAUSES};
use crate::model::job::Task;
use crate::model::{AllocationId, Assignment, ClientStatus, Error, LogChunk, LogRequest, Result, TaskStatus};
use crate::ports::{Call, PortError, Runner};

/// The usual and the largest size of a chunk of output.
const CHUNK_BYTES: (usize, usize) = (64 << 10, 1 << 20);
/// The shortest and the longest pause between two looks for more output.
const PAUSES: (Duration, Duration) = (Duration::from_millis(20), Duration::from_millis(500));

pub(super) fn task_of<'a>(assignment: &'a Assignment, name: &str) -> Result<&'a Task> {
    let tasks = &assignment.group().tasks;
    let only = tasks.first().filter(|_| name.is_empty() && tasks.len() == 1);
    assignment.group().task(name).or(only).ok_or_else(|| {
        let (id, known) = (assignment.allocation.id, Vec::from_iter(tasks.iter().map(|it| &it.name)));
        Error::NotFound(format!("allocation {id} has no task {name:?}; it has {known:?}"))
    })
}

impl Errand<'_> {
    pub(super) fn assignment(&self, id: AllocationId) -> Result<Assignment> {
        self.ask(move |context| Ok(context.store().show_assignment(context.store().allocation(id)?)))
    }

    fn call_runner<T: Send + 'static>(
        &self,
        name: &'static str,
        run: impl FnOnce(&dyn Runner, &dyn Call) -> Result<T, PortError> + Send + 'static,
    ) -> Result<T> {
        self.call(name, |ports, call| {
            let runner = ports.runner.as_deref().ok_or(Error::Disabled("the engine has no runner".into()))?;
            Ok(run(runner, call)?)
        })
    }

    pub(super) fn logs(&self, id: AllocationId, mut request: LogRequest) -> Result<LogChunk> {
        request.limit = if request.limit == 0 { CHUNK_BYTES.0 } else { request.limit.min(CHUNK_BYTES.1) };
        let (follows, mut paused) = (std::mem::take(&mut request.follow), Duration::ZERO);
        loop {
            // Its end is known before its output is read, so none comes later.
            let assignment = self.assignment(id)?;
            request.task = task_of(&assignment, &request.task)?.name.clone();
            let allocation = &assignment.allocation;
            let mut states = allocation.tasks.iter().filter(|it| it.name == request.task);
            let has_ended = allocation.status.is_terminal()
                || states.any(|it| matches!(it.status, TaskStatus::Complete | TaskStatus::Failed));
            let asked = request.clone();
            let mut chunk = self.call_runner("the runner's reading of logs", move |runner, call| {
                runner.logs(call, &assignment, &asked)
            })?;
            chunk.ended = has_ended && chunk.data.is_empty();
            let pause = (paused / 4).clamp(PAUSES.0, PAUSES.1);
            paused += pause;
            if !follows
                || has_ended
                || !chunk.data.is_empty()
                || paused > LONGEST_PAUSES
                || !self.pause(pause)?
            {
                return Ok(chunk);
            }
            request.cursor = chunk.cursor;
        }
    }

    /// The assignment, if the allocation runs, and `task` too unless that is empty.
    fn running(&self, id: AllocationId, task: &str) -> Result<Assignment> {
        let assignment = self.assignment(id)?;
        let allocation = &assignment.allocation;
        if !task.is_empty() {
            task_of(&assignment, task)?;
        }
        if allocation.status != ClientStatus::Running {
            return Err(Error::Conflict(format!("allocation {id} is {}", allocation.status)));
        }
        match allocation.tasks.iter().find(|it| it.name == task && it.status != TaskStatus::Running) {
            Some(state) => {
                Err(Error::Conflict(format!("task {task:?} of allocation {id} is {}", state.status)))
            }
            None => Ok(assignment),
        }
    }

    pub(super) fn signal(&self, id: AllocationId, task: String, signal: &str) -> Result<()> {
        let name = signal.to_ascii_uppercase();
        let name = name.strip_prefix("SIG").unwrap_or(&name);
        let is_name = name.starts_with(|it: char| it.is_ascii_alphabetic());
        if !is_name || name.len() > 16 || !name.bytes().all(|it| it.is_ascii_alphanumeric()) {
            return Err(Error::Invalid("a signal is given by its name, such as SIGHUP".into()));
        }
        let (assignment, signal) = (self.running(id, &task)?, format!("SIG{name}"));
        self.call_runner("the runner's signal", move |runner, call| {
            runner.signal(call, &assignment, &task, &signal)
        })
    }

    pub(super) fn restart(&self, id: AllocationId, task: String) -> Result<()> {
        let assignment = self.running(id, &task)?;
        if !assignment.allocation.is_live() {
            return Err(Error::Conflict(format!("allocation {id} is stopping")));
        }
        self.call_runner("the runner's restart", move |runner, call| runner.restart(call, &assignment, &task))
    }
}

impl From<PortError> for Error {
    fn from(error: PortError) -> Self {
        match error {
            PortError::Failed(cause) => Self::Provider(cause),
            PortError::Rejected(cause) => Self::Invalid(cause),
        }
    }
}
