//! What the state of the controller's pod means, and why it is not running.

use std::time::Duration;

use serde_json::Value;

use crate::manifests::events;
use crate::manifests::object::Object;
use crate::manifests::pod_status::{LONGEST_WATCH, containers, last_exit, trouble};
use crate::manifests::status::condition;
use crate::model::bootstrap::Step;

/// A container may exit while one beside it is still starting. The kubelet starts it again at once
/// and then after 10 s, so this allows for that and still ends a crash loop soon.
const FATAL_EXITS: u64 = 3;

#[derive(Debug, PartialEq)]
pub(crate) enum Verdict {
    Wait,
    Running,
    Ready,
    Succeeded,
    Failed,
}

/// `pod` is null while there is none.
pub(crate) fn judge(pod: &Value) -> Verdict {
    // The phase is `Running` as soon as every container has been tried, whatever became of it.
    let all_run = pod["status"]["containerStatuses"].list().iter().all(is_running);
    match pod["status"]["phase"].text() {
        "Succeeded" => Verdict::Succeeded,
        "Failed" => Verdict::Failed,
        _ if containers(pod).any(keeps_exiting) => Verdict::Failed,
        _ if !all_run || pod.is_deleting() => Verdict::Wait,
        "Running" if condition(pod, "Ready").is_some_and(|ready| ready["status"] == "True") => Verdict::Ready,
        "Running" => Verdict::Running,
        _ => Verdict::Wait,
    }
}

/// How much longer to watch a pod whose containers all run, and which took `start` to get there.
/// Probes that pass have reached the processes. Without them there is only the runtime's word, and
/// a node that is slow to start a container is slow to notice its exit.
pub(crate) fn watch_time(pod: &Value, start: Duration) -> Duration {
    let is_probed = |it: &Value| it.get("readinessProbe").or(it.get("startupProbe")).is_some();
    let all_are_probed = pod["spec"]["containers"].as_array().is_some_and(|all| all.iter().all(is_probed));
    if all_are_probed && judge(pod) == Verdict::Ready { Duration::ZERO } else { start.min(LONGEST_WATCH) }
}

/// What changes when the pod or any of its containers is started again.
pub(crate) fn run_id(pod: &Value) -> (String, u64) {
    (
        pod.uid().into(),
        containers(pod).filter_map(|it| it["restartCount"].as_u64()).fold(0, u64::saturating_add),
    )
}

fn is_running(container: &Value) -> bool {
    container["state"].get("running").is_some()
}

fn keeps_exiting(container: &Value) -> bool {
    let is_down = !is_running(container) && container["ready"] != true;
    is_down && container["restartCount"].as_u64() >= Some(FATAL_EXITS - 1)
}

/// What to tell the caller of one of the pod's events, if anything.
pub(crate) fn progress_message(event: &Value) -> Option<(Step, &str)> {
    match (event["type"].text(), event["reason"].text(), event["message"].text()) {
        ("Normal", "Pulling", _) => Some((Step::Images, "Downloading images")),
        ("Normal", "Pulled", _) => Some((Step::Event, "Pulled images")),
        (_, _, message) if !message.is_empty() => Some((Step::Event, message)),
        _ => None,
    }
}

/// The `reason` and `message` of an event or a status, if it has either.
fn cause(object: &Value) -> Option<String> {
    let parts: Vec<_> =
        ["reason", "message"].map(|key| object[key].text()).into_iter().filter(|it| !it.is_empty()).collect();
    (!parts.is_empty()).then(|| parts.join(" - "))
}

fn latest(events: &[Value]) -> Option<String> {
    cause(events::latest(events)?)
}

/// The cause in the last of `events` that is a warning.
pub(crate) fn warning(events: &[Value]) -> Option<String> {
    cause(events::latest(events.iter().filter(|event| event["type"] == "Warning"))?)
}

/// What the cluster says of the pod and of what it depends on. What is absent is null.
#[derive(Default)]
pub(crate) struct Diagnostics {
    pub pod: Value,
    pub claim: Value,
    pub claim_events: Vec<Value>,
    /// The pod's events, or the StatefulSet's while there is no pod.
    pub events: Vec<Value>,
}

impl Diagnostics {
    /// Why the pod is not running, or not ready. It is never empty.
    pub(crate) fn reason(&self) -> String {
        let (pod, phase) = (&self.pod, self.pod["status"]["phase"].text());
        let scheduling = condition(pod, "PodScheduled").filter(|it| it["reason"] == "Unschedulable");
        if let Some(scheduling) = scheduling {
            let waiting = latest(&self.claim_events).filter(|_| self.claim["status"]["phase"] == "Pending");
            return match (waiting, scheduling["message"].text()) {
                (Some(cause), _) => {
                    format!("unschedulable: pvc {} pending due to {cause}", self.claim.name())
                }
                (None, "") => "unschedulable".into(),
                (None, message) => format!("unschedulable: {message}"),
            };
        }
        let events = Vec::from_iter(&self.events);
        let crashing = containers(pod).find(|it| keeps_exiting(it)).and_then(|container| {
            let (name, exit) = (container["name"].text(), last_exit(container, &events)?);
            Some(format!("container {name} keeps exiting: it last {exit}"))
        });
        let detail = (cause(&pod["status"]).or(crashing))
            .or_else(|| trouble(pod, &events).map(|status| status.message))
            .or_else(|| latest(&self.events));
        let state = match phase {
            _ if pod.is_null() => "the pod was not created",
            _ if judge(pod) == Verdict::Failed => {
                return detail.unwrap_or("the cluster gives no reason".into());
            }
            "Pending" | "" => "pending",
            "Running" => "not ready",
            _ => "its state is unknown",
        };
        detail.map_or(state.into(), |detail| format!("{state}: {detail}"))
    }
}
