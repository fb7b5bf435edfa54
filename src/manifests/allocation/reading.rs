//! What a pod says about its allocation.

use serde_json::Value;

use super::container_name;
use super::pod::starts_first;
use super::probe::assign_probes;
use crate::manifests::events::{latest, probe_failures, setup_failure, time};
use crate::manifests::object::Object;
use crate::manifests::pod_status::{because, cause, has_ended, last_exit, message};
use crate::manifests::status::condition;
use crate::model::job::{JobType, Task};
use crate::model::{Assignment, CheckState, CheckStatus, ClientStatus, Report, TaskState, TaskStatus};

/// A pod at one moment.
#[derive(Debug)]
pub(crate) struct PodReport {
    /// Every task and check, and the status once the pod runs.
    pub(crate) report: Report,
    /// Whether it is batch work that has ended well. That outweighs any problem.
    pub(crate) is_finished: bool,
    pub(crate) problem: Option<PodProblem>,
    /// How often each task has exited when it should not have.
    pub(crate) exits: Vec<u32>,
}

/// What is wrong with a pod, and why.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum PodProblem {
    /// The cluster's scheduler will not have it on its node, for now.
    Unplaced(String),
    /// Its sandbox, a volume or a container cannot be made, for now.
    Stuck(String),
    /// Its node has ended it, or will not restart a task that failed.
    Failed(String),
    /// Someone has deleted or evicted it.
    Removed(String),
}

fn status_of<'a>(pod: &'a Value, task: &Task) -> &'a Value {
    let (key, name) = (
        if starts_first(task) { "initContainerStatuses" } else { "containerStatuses" },
        container_name(&task.name),
    );
    pod["status"][key].list().iter().find(|it| it["name"] == *name).unwrap_or(&Value::Null)
}

/// Why the container cannot be made, if it waits for more than the usual.
fn waiting_cause(container: &Value) -> Option<String> {
    let waiting = &container["state"]["waiting"];
    let is_usual =
        matches!(waiting["reason"].text(), "" | "ContainerCreating" | "PodInitializing" | "CrashLoopBackOff");
    (!is_usual && !cannot_be_run(container)).then(|| cause(waiting))
}

/// Whether the container's last run ended before its program began, which counts as an exit.
fn cannot_be_run(container: &Value) -> bool {
    let now = &container["state"];
    let exit = now.get("terminated").unwrap_or(&container["lastState"]["terminated"]);
    exit["reason"] == "StartError"
        && matches!(now["waiting"]["reason"].text(), "" | "RunContainerError" | "CrashLoopBackOff")
        && now.get("running").is_none()
}

/// Why the pod has no sandbox or lacks a volume, which only its events say. An event outlives its cause,
/// and while an image is pulled only a container's own event shows that the pod has got further.
fn setup_problem(pod: &Value, events: &[&Value]) -> Option<String> {
    let has_sandbox = condition(pod, "PodReadyToStartContainers").is_some_and(|it| it["status"] == "True");
    let failure = setup_failure(events).filter(|_| pod["status"]["phase"] == "Pending" && !has_sandbox)?;
    let is_progress = |event: &&Value| {
        !event["involvedObject"]["fieldPath"].text().is_empty() && time(event) >= time(failure)
    };
    (!events.iter().any(is_progress)).then(|| because("its pod cannot start", failure))
}

/// The task's state, and how often it has exited when it should not have.
fn task_state(kind: JobType, task: &Task, container: &Value) -> (TaskState, u32) {
    let now = &container["state"];
    let restarts = container["restartCount"].as_u64().unwrap_or_default().try_into().unwrap_or(u32::MAX);
    let exit = now.get("terminated").or(container["lastState"].get("terminated"));
    let (status, is_down) = match exit {
        _ if now.get("running").is_some() => (TaskStatus::Running, false),
        Some(exit) if exit["exitCode"] == 0 && task.is_meant_to_end(kind) => (TaskStatus::Complete, false),
        _ => (TaskStatus::Pending, exit.is_some()),
    };
    let exited = last_exit(container, &[]).filter(|_| status != TaskStatus::Complete);
    let crashing = (now["waiting"]["reason"] == "CrashLoopBackOff").then(|| cause(&now["waiting"]));
    let message = waiting_cause(container).or(exited).or(crashing).unwrap_or_default();
    (
        TaskState { name: task.name.clone(), status, restarts, message, ..TaskState::default() },
        restarts.saturating_add(is_down.into()),
    )
}

/// Whether the cluster is ending the pod. A task may then exit with code 0 although its work is not done.
fn is_disrupted(pod: &Value) -> bool {
    pod.is_deleting()
        || !pod["status"]["reason"].text().is_empty()
        || condition(pod, "DisruptionTarget").is_some_and(|it| it["status"] == "True")
}

/// Whether the leader, or else every task that is meant to end, has ended well.
fn is_finished(kind: JobType, pod: &Value, tasks: &[Task], states: &[TaskState]) -> bool {
    let work = || tasks.iter().zip(states).filter(|(task, _)| task.is_meant_to_end(kind));
    let is_complete = |(_, state): (&Task, &TaskState)| state.status == TaskStatus::Complete;
    kind.finishes()
        && !is_disrupted(pod)
        && (work().all(is_complete) || work().filter(|(task, _)| task.leader).any(is_complete))
}

/// Why a pod that restarts nothing has failed, if a task's exit is the cause.
fn final_exit(kind: JobType, pod: &Value, tasks: &[Task]) -> Option<PodProblem> {
    if pod["spec"]["restartPolicy"] != "Never" || is_disrupted(pod) {
        return None;
    }
    tasks.iter().filter(|task| task.is_meant_to_end(kind)).find_map(|task| {
        let container = status_of(pod, task);
        container["state"].get("terminated").filter(|exit| exit["exitCode"] != 0)?;
        let exit = last_exit(container, &[])?;
        Some(PodProblem::Failed(format!("task {:?} has no restarts left: {exit}", task.name)))
    })
}

fn problem(pod: &Value, tasks: &[Task]) -> Option<PodProblem> {
    let status = &pod["status"];
    let holds = |name, value: &str| condition(pod, name).filter(|it| it["status"] == value);
    if pod.is_deleting() {
        return Some(PodProblem::Removed(match holds("DisruptionTarget", "True") {
            Some(disruption) => because("its pod was evicted", disruption),
            None => "its pod was deleted".into(),
        }));
    }
    if has_ended(pod) {
        return Some(PodProblem::Failed(because("its node ended its pod", status)));
    }
    if pod["spec"]["nodeName"].text().is_empty() {
        let refusal = holds("PodScheduled", "False").unwrap_or(&Value::Null);
        return Some(PodProblem::Unplaced(because("its pod is not scheduled", refusal)));
    }
    let stuck = |task: &Task| {
        Some(format!("task {:?} cannot start: {}", task.name, waiting_cause(status_of(pod, task))?))
    };
    tasks.iter().find_map(stuck).map(PodProblem::Stuck)
}

/// The state of a check, from the container that probes for it.
fn check_state(name: String, container: &Value, events: &[&Value], earlier: &[CheckState]) -> CheckState {
    let has_run = earlier.iter().any(|it| it.name == name && it.status != CheckStatus::Pending);
    let run = container["state"].get("running");
    let failure = run.and_then(|run| latest(probe_failures(events, container["name"].text(), run)));
    // Only an event tells a probe that has failed from one that has not run.
    let (status, message) = match failure {
        _ if container["ready"] == true => (CheckStatus::Passing, String::new()),
        Some(event) => (CheckStatus::Failing, message(event)),
        None if has_run => (CheckStatus::Failing, "its container is not ready".into()),
        None => (CheckStatus::Pending, "its readiness probe has not passed".into()),
    };
    CheckState { name, status, message }
}

impl PodReport {
    /// `events` are the pod's own, and `earlier` are the checks as they were last reported.
    pub(crate) fn of(
        pod: &Value,
        events: &[&Value],
        assignment: &Assignment,
        earlier: &[CheckState],
    ) -> Self {
        let (group, mut report) = (assignment.group(), Report::new(assignment.allocation.id));
        let kind = assignment.job.job_type();
        let exits;
        (report.tasks, exits) =
            group.tasks.iter().map(|task| task_state(kind, task, status_of(pod, task))).unzip();
        // The phase is `Running` as soon as the kubelet has tried every container.
        let has_begun = !group.tasks.iter().any(|task| cannot_be_run(status_of(pod, task)));
        report.status = (pod["status"]["phase"] == "Running" && has_begun).then_some(ClientStatus::Running);
        for (named, prober) in assign_probes(group) {
            let container = prober.map_or(&Value::Null, |at| status_of(pod, &group.tasks[at]));
            report.checks.push(check_state(named.name, container, events, earlier));
        }
        let (problem, shared_cause) = match final_exit(kind, pod, &group.tasks)
            .or_else(|| problem(pod, &group.tasks))
        {
            Some(PodProblem::Unplaced(cause)) if condition(pod, "PodScheduled").is_some() => {
                (Some(PodProblem::Unplaced(cause.clone())), Some(cause))
            }
            None => setup_problem(pod, events).map(|cause| (PodProblem::Stuck(cause.clone()), cause)).unzip(),
            problem => (problem, None),
        };
        if let Some(cause) = shared_cause {
            for task in &mut report.tasks {
                task.message.clone_from(&cause);
            }
        }
        let is_finished = is_finished(kind, pod, &group.tasks, &report.tasks);
        Self { report, is_finished, problem, exits }
    }
}
