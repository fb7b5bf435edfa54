//! How a pod is doing, and why. `events` are always the pod's own.

use std::time::Duration;

use serde_json::Value;

use super::events::{latest, probe_failures, setup_failure};
use super::object::Object;
use super::status::condition;
use crate::model::text::one_line;
use crate::model::workload::{Status, StatusValue};

const MAX_CAUSE_CHARS: usize = 500;

/// Twice the longest that an overloaded node has been seen to take to report an exit.
pub(crate) const LONGEST_WATCH: Duration = Duration::from_secs(30);

/// The `reason` and `message` of a status or an event, as one short line.
pub(crate) fn cause(status: &Value) -> String {
    let parts = ["reason", "message"].map(|key| status[key].text().trim());
    let text = Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(": ");
    one_line(&text, MAX_CAUSE_CHARS)
}

pub(crate) fn because(what: &str, status: &Value) -> String {
    match cause(status) {
        cause if cause.is_empty() => what.into(),
        cause => format!("{what} ({cause})"),
    }
}

/// Whether the pod will never run again, as after an eviction. Its object may stay for long.
pub(crate) fn has_ended(pod: &Value) -> bool {
    matches!(pod["status"]["phase"].text(), "Failed" | "Succeeded")
}

/// A pod's status, which follows its conditions until it has ended.
pub(crate) fn of_pod(pod: &Value, events: &[&Value]) -> Status {
    if pod.is_deleting() {
        return Status::new(StatusValue::Terminated, "");
    }
    if pod["status"]["phase"] == "Failed" {
        let message = container_failure(pod, events).filter(|_| cause(&pod["status"]).is_empty());
        return Status::new(StatusValue::Error, message.unwrap_or(because("the pod failed", &pod["status"])));
    }
    for name in ["PodScheduled", "Initialized", "ContainersReady", "Ready"] {
        let found = condition(pod, name).unwrap_or(&Value::Null);
        let plain = |value| Status::new(value, found["message"].text());
        return match (name, found["status"].text()) {
            (_, "True") | ("Initialized", "") => continue,
            ("PodScheduled", "False") if found["reason"] == "Unschedulable" => plain(StatusValue::Blocked),
            ("PodScheduled", "False") => plain(StatusValue::Allocating),
            ("Initialized" | "ContainersReady", "False") => {
                trouble(pod, events).unwrap_or_else(|| plain(StatusValue::Maintenance))
            }
            (_, "False") => plain(StatusValue::Maintenance),
            _ => plain(StatusValue::Unknown),
        };
    }
    let restarted = first_of(pod, |container| restart(container, events));
    Status::new(StatusValue::Running, restarted.unwrap_or_default())
}

/// Why a scheduled pod's containers are not ready, unless that is in the normal course of things.
pub(crate) fn trouble(pod: &Value, events: &[&Value]) -> Option<Status> {
    let failure = container_failure(pod, events).or_else(|| {
        // An event outlives its cause.
        let has_sandbox =
            condition(pod, "PodReadyToStartContainers").is_some_and(|it| it["status"] == "True");
        let is_set_up = has_sandbox || containers(pod).any(|it| it["state"].get("running").is_some());
        setup_failure(events).filter(|_| !is_set_up).map(cause)
    });
    if let Some(failure) = failure {
        return Some(Status::new(StatusValue::Error, failure));
    }
    let unready = |container: &Value| {
        let run = container["state"].get("running").filter(|_| container["ready"] != true)?;
        let probe = latest(probe_failures(events, container["name"].text(), run));
        probe.map(message).or_else(|| restart(container, events))
    };
    first_of(pod, unready).map(|message| Status::new(StatusValue::Maintenance, message))
}

/// The statuses of a pod's containers, with the init containers first.
pub(crate) fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    ["initContainerStatuses", "containerStatuses"].into_iter().flat_map(|key| pod["status"][key].list())
}

/// What `say` has to say of the first container, which is named if there are several.
fn first_of(pod: &Value, say: impl Fn(&Value) -> Option<String>) -> Option<String> {
    let (container, text) = containers(pod).find_map(|container| Some((container, say(container)?)))?;
    let is_alone = containers(pod).count() == 1;
    Some(if is_alone { text } else { format!("container {}: {text}", container["name"].text()) })
}

fn container_failure(pod: &Value, events: &[&Value]) -> Option<String> {
    let init = pod["status"]["initContainerStatuses"].list();
    let is_done =
        |container: &Value| container["state"]["terminated"]["exitCode"] == 0 && init.contains(container);
    first_of(pod, |container| failure(container, events).filter(|_| !is_done(container)))
}

/// Why a container is down, unless it is only being made.
fn failure(container: &Value, events: &[&Value]) -> Option<String> {
    let waiting = &container["state"]["waiting"];
    let (kind, detail) = match waiting["reason"].text() {
        _ if container["state"].get("terminated").is_some() => {
            ("container error", last_exit(container, events)?)
        }
        "" | "ContainerCreating" | "PodInitializing" => return None,
        "ErrImagePull" | "ImagePullBackOff" => ("OCI image pull error", message(waiting)),
        "CrashLoopBackOff" => {
            ("crash loop backoff", last_exit(container, events).unwrap_or(message(waiting)))
        }
        "RunContainerError" => ("container error", last_exit(container, events).unwrap_or(cause(waiting))),
        _ => ("container error", cause(waiting)),
    };
    Some(format!("{kind}: {detail}"))
}

/// What a running container has been through. Between two crashes it looks like any other.
fn restart(container: &Value, events: &[&Value]) -> Option<String> {
    container["state"].get("running")?;
    Some(format!("restarted after it {}", last_exit(container, events)?))
}

/// How a container last ended, and the probe for which the kubelet may have killed it.
pub(crate) fn last_exit(container: &Value, events: &[&Value]) -> Option<String> {
    let run = container["state"].get("terminated").or(container["lastState"].get("terminated"))?;
    let exit = because(&format!("exited with code {}", run["exitCode"].as_i64().unwrap_or_default()), run);
    let probes = probe_failures(events, container["name"].text(), run);
    Some(match latest(probes.filter(|event| !event["message"].text().starts_with("Readiness"))) {
        Some(probe) => format!("{exit}; {}", message(probe)),
        None => exit,
    })
}

pub(crate) fn message(status: &Value) -> String {
    one_line(status["message"].text().trim(), MAX_CAUSE_CHARS)
}
