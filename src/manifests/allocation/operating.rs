//! A task's container as an operator reaches it: by name, and with a signal.
//!
//! The signal comes from an ephemeral container that shares the task's processes, so any pod can get one.

use serde_json::{Value, json};

use super::files::signal_obstacle;
use super::reading::status_of;
use super::{Scope, container_name};
use crate::manifests::literal::literal;
use crate::manifests::object::Object;
use crate::manifests::pod_status::cause;
use crate::model::job::{JobType, Task};

/// A pod keeps every ephemeral container that it has had.
const MOST_SIGNALS: usize = 250;

pub(crate) fn container(task: &Task) -> String {
    container_name(&task.name)
}

pub(crate) fn is_running(pod: &Value, task: &Task) -> bool {
    status_of(pod, task)["state"].get("running").is_some()
}

/// Whether the task has done its work, and will not run again.
pub(crate) fn is_done(pod: &Value, kind: JobType, task: &Task) -> bool {
    task.is_meant_to_end(kind) && status_of(pod, task)["state"]["terminated"]["exitCode"] == 0
}

/// Whether the init container of this name runs.
pub(crate) fn helper_runs(pod: &Value, name: &str) -> bool {
    let mut all = pod["status"]["initContainerStatuses"].list().iter();
    all.any(|it| it["name"] == name && it["state"].get("running").is_some())
}

impl Scope {
    /// The patch that adds a container named `sender`, which sends the signal.
    pub(crate) fn signal(
        &self,
        pod: &Value,
        task: &Task,
        signal: &str,
        sender: &str,
    ) -> Result<Value, String> {
        if let Some(what) = signal_obstacle(pod, signal) {
            return Err(format!("the Kubernetes runner does not support {what}"));
        }
        if pod["spec"]["ephemeralContainers"].list().len() >= MOST_SIGNALS {
            return Err(format!("its pod has had {MOST_SIGNALS} signals, and takes no more"));
        }
        Ok(json!({"spec": {"ephemeralContainers": [{
            "name": sender,
            "image": self.helper_image,
            "targetContainerName": container(task),
            "command": ["kill", "-s", literal(signal), "1"],
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "securityContext": {"runAsUser": 0, "capabilities": {"drop": ["ALL"], "add": ["KILL"]}},
        }]}}))
    }
}

/// What became of the signal of the container `sender`; None while that is not known.
pub(crate) fn signal_outcome(pod: &Value, sender: &str) -> Option<Result<(), String>> {
    let state =
        &pod["status"]["ephemeralContainerStatuses"].list().iter().find(|it| it["name"] == sender)?["state"];
    match state.get("terminated") {
        // A signal that ends the task ends its sender too.
        Some(exit) if exit["exitCode"] == 0 || exit["exitCode"] == 137 => Some(Ok(())),
        Some(exit) => Some(Err(cause(exit))),
        None if matches!(state["waiting"]["reason"].text(), "" | "ContainerCreating" | "PodInitializing") => {
            None
        }
        None => Some(Err(format!("{}; it is sent if that mends", cause(&state["waiting"])))),
    }
}
