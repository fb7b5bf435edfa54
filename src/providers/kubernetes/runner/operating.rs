//! What an operator asks of a task: its logs, a signal or a restart.

use std::time::Duration;

use serde_json::Value;

use super::logs::{self, Cursor};
use super::reconciler::Reconciler;
use crate::manifests::allocation::operating::{is_running, signal_outcome};
use crate::manifests::allocation::restart::{ON_REQUEST, restart};
use crate::manifests::object::Object;
use crate::model::job::Task;
use crate::model::{Assignment, LogChunk, LogRequest, LogStream};
use crate::ports::PortError;
use crate::providers::kubernetes::client::Session;

/// How long a deletion waits for a pod's output.
const KEEPING_TIMEOUT: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(250);

fn rejected<T>(cause: impl Into<String>) -> Result<T, PortError> {
    Err(PortError::Rejected(cause.into()))
}

impl Reconciler {
    pub(super) fn logs(
        &self,
        session: &Session,
        assignment: &Assignment,
        request: &LogRequest,
    ) -> Result<LogChunk, PortError> {
        if request.stream == LogStream::Stderr {
            return rejected("a kubelet gives a task's two outputs as one; read stdout");
        }
        let Some(task) = assignment.group().task(&request.task) else {
            return rejected("there is no such task");
        };
        let Some(from) = Cursor::read(&request.cursor) else {
            return rejected("that is not a cursor of this runner");
        };
        let name = self.scope.pod_name(&assignment.allocation);
        let pod = self.own_pod(session, &name)?;
        let live = pod.map(|pod| logs::read(session, &pod, task, from, request));
        let kept = self.kept_logs.lock().get(&name, &task.name, self.now());
        match (live, kept) {
            // The containers of a pod that is being deleted go before it does.
            (Some(Ok(runs)), kept) if kept.is_none() || runs.iter().any(|run| !run.is_empty()) => {
                Ok(logs::chunk(&runs, from, request))
            }
            (_, Some(Ok(runs))) => Ok(logs::chunk(&runs, from, request)),
            (_, Some(Err(cause))) => rejected(format!("its logs could not be kept: {cause}")),
            (Some(Err(error)), None) => Err(error.into()),
            _ if assignment.allocation.status.is_terminal() => {
                rejected("its pod is gone, and its logs are not kept")
            }
            _ => Ok(LogChunk::new([], &request.cursor)),
        }
    }

    /// Reads the end of the tasks' output, before their pod is deleted.
    pub(super) fn keep_logs(&self, session: &Session, pod: &Value, tasks: &[Task]) {
        let is_silent = self.with(|tracker, _| tracker.is_on_silent_node(pod));
        if !is_silent && !self.kept_logs.lock().has(pod.name()) {
            let kept = logs::read_ends(&session.within(KEEPING_TIMEOUT), pod, tasks);
            self.kept_logs.lock().keep(pod.name(), kept, self.now());
        }
    }

    /// The allocation's pod, and the task of this name or else all, as far as they run.
    fn running<'a>(
        &self,
        session: &Session,
        assignment: &'a Assignment,
        name: &str,
    ) -> Result<(Value, Vec<&'a Task>), PortError> {
        let pod = self.own_pod(session, &self.scope.pod_name(&assignment.allocation))?.unwrap_or_default();
        let named = assignment.group().tasks.iter().filter(|task| name.is_empty() || task.name == name);
        match Vec::from_iter(named.filter(|task| is_running(&pod, task))) {
            tasks if !tasks.is_empty() => Ok((pod, tasks)),
            _ if name.is_empty() => rejected("none of its tasks is running"),
            _ => rejected(format!("the task {name:?} is not running")),
        }
    }

    pub(super) fn signal(
        &self,
        session: &Session,
        assignment: &Assignment,
        task: &str,
        signal: &str,
    ) -> Result<(), PortError> {
        let ((mut pod, tasks), mut senders) = (self.running(session, assignment, task)?, Vec::new());
        for task in tasks {
            let sender = format!("fleetcore-signal-{}", self.unique_number());
            let patch = self.scope.signal(&pod, task, signal, &sender).map_err(PortError::Rejected)?;
            pod = session.merge(&pod, "/ephemeralcontainers", patch)?;
            senders.push(sender);
        }
        while let Some(sender) = senders.last() {
            if let Some(outcome) = signal_outcome(&pod, sender) {
                outcome.or_else(|cause| rejected(format!("the signal was not sent: {cause}")))?;
                senders.pop();
                continue;
            }
            session.pause(POLL)?;
            match self.own_pod(session, pod.name())? {
                Some(newer) => pod = newer,
                None => {
                    return Err(PortError::Failed("its pod has gone, and may have had the signal".into()));
                }
            }
        }
        Ok(())
    }

    pub(super) fn restart(
        &self,
        session: &Session,
        assignment: &Assignment,
        task: &str,
    ) -> Result<(), PortError> {
        let (pod, tasks) = self.running(session, assignment, task)?;
        let patches = Vec::from_iter(tasks.iter().filter_map(|task| restart(&pod, task, ON_REQUEST)));
        if patches.is_empty() {
            return rejected("a task that runs once, or is being stopped or restarted, cannot be restarted");
        }
        patches.into_iter().try_for_each(|patch| session.merge(&pod, "", patch).map(drop)).map_err(Into::into)
    }
}
