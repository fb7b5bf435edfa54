//! What a pod says about its allocation.

use serde_json::Value;

use super::container_name;
use super::files::{KEEPER, PREFIX, fetcher, secret};
use super::logs::TENDER;
use super::migration::RECEIVER;
use super::probe::{assign_probes, prober};
use super::restart::{Asked, is_outdated};
use crate::manifests::events::{latest, probe_failures, setup_failure, time};
use crate::manifests::object::Object;
use crate::manifests::pod_status::{because, cause, containers, has_ended, last_exit, message};
use crate::manifests::status::condition;
use crate::model::job::{JobType, Task};
use crate::model::{
    Assignment, CheckState, CheckStatus, ClientStatus, Report, TaskState, TaskStatus, Timestamp,
};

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

fn status_named<'a>(pod: &'a Value, name: &str) -> &'a Value {
    containers(pod).find(|it| it["name"] == name).unwrap_or(&Value::Null)
}

pub(super) fn status_of<'a>(pod: &'a Value, task: &Task) -> &'a Value {
    status_named(pod, &container_name(&task.name))
}

pub(super) fn restarts(container: &Value) -> u32 {
    container["restartCount"].as_u64().unwrap_or_default().try_into().unwrap_or(u32::MAX)
}

/// How the container's last run ended.
fn last_end(container: &Value) -> Option<&Value> {
    container["state"].get("terminated").or(container["lastState"].get("terminated"))
}

/// A container that could not be started has the epoch for its start.
fn timestamp(time: &Value) -> Option<Timestamp> {
    let nanos = time.text().parse::<jiff::Timestamp>().ok()?.as_nanosecond();
    nanos.try_into().ok().filter(|nanos| *nanos > 0).map(Timestamp::from_unix_nanos)
}

/// What a helper that runs once has said of its failure, unless it has succeeded since.
fn helper_failure(helper: &Value) -> Option<String> {
    let end = last_end(helper).filter(|end| end["exitCode"] != 0)?;
    Some(message(end)).filter(|text| !text.is_empty()).or_else(|| last_exit(helper, &[]))
}

/// Why one of the runner's own containers gets no further. A failed fetch is its task's exit instead.
fn helper_problem(pod: &Value, tasks: &[Task]) -> Option<String> {
    let is_task = |name: &str| tasks.iter().any(|task| container_name(&task.name) == name);
    containers(pod).find_map(|helper| {
        let name = Some(helper["name"].text()).filter(|name| name.starts_with(PREFIX) && !is_task(name))?;
        let prepares = pod["status"]["initContainerStatuses"].list().contains(helper)
            && name != KEEPER
            && (name != TENDER || helper["state"].get("running").is_none())
            && (0..tasks.len()).all(|at| name != fetcher(at));
        let cause = waiting_cause(helper).or_else(|| helper_failure(helper).filter(|_| prepares))?;
        Some(format!("the runner's container {name} has failed: {cause}"))
    })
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
    // The runner makes that Secret just after the pod, and says itself why it cannot.
    if failure["message"].text().ends_with(&format!("{:?} not found", secret::name(pod))) {
        return None;
    }
    let is_progress = |event: &&Value| {
        !event["involvedObject"]["fieldPath"].text().is_empty() && time(event) >= time(failure)
    };
    (!events.iter().any(is_progress)).then(|| because("its pod cannot start", failure))
}

/// The state of the task at position `at`, and how often it has exited when it should not have.
fn task_state(kind: JobType, pod: &Value, events: &[&Value], at: usize, task: &Task) -> (TaskState, u32) {
    let (container, asked) = (status_of(pod, task), Asked::of(pod, task));
    let (now, restarts, exit) = (&container["state"], restarts(container), last_end(container));
    // Until the next run has begun, the last exit is the one that was asked for.
    let is_between_runs = asked.began_run(restarts) && now["waiting"]["reason"] == "ContainerCreating";
    let (status, is_down) = match exit {
        _ if asked.is_under_way || is_between_runs => (TaskStatus::Pending, false),
        _ if now.get("running").is_some() => (TaskStatus::Running, false),
        Some(exit) if exit["exitCode"] == 0 && task.is_meant_to_end(kind) => (TaskStatus::Complete, false),
        _ => (TaskStatus::Pending, exit.is_some()),
    };
    let on_purpose = match status {
        _ if asked.is_under_way => Some(format!("restarting, since {}", asked.cause)),
        TaskStatus::Running if asked.began_run(restarts) => Some(format!("restarted, since {}", asked.cause)),
        _ => None,
    };
    let exited = last_exit(container, events).filter(|_| status != TaskStatus::Complete);
    let crashing = (now["waiting"]["reason"] == "CrashLoopBackOff").then(|| cause(&now["waiting"]));
    let fetcher = status_named(pod, &fetcher(at));
    let (unfetched, is_fetching) = (helper_failure(fetcher), fetcher["state"].get("running").is_some());
    let exits = [restarts.saturating_sub(asked.done()), self::restarts(fetcher)]
        .into_iter()
        .chain([is_down, unfetched.is_some() && !is_fetching].map(u32::from))
        .fold(0, u32::saturating_add);
    let fetching = unfetched.map(|cause| format!("cannot fetch an artifact: {cause}"));
    let fetching = fetching.or(is_fetching.then(|| "fetching its artifacts".into()));
    let is_receiving = status_named(pod, RECEIVER)["state"].get("running").is_some();
    let fetching = fetching.or(is_receiving.then(|| "waiting for its ephemeral_disk".into()));
    let run = now.get("running").or(exit).unwrap_or(&Value::Null);
    let state = TaskState {
        restarts,
        message: waiting_cause(container)
            .or(on_purpose)
            .or(exited)
            .or(crashing)
            .or(fetching)
            .unwrap_or_default(),
        exit_code: exit.and_then(|exit| exit["exitCode"].as_i64()?.try_into().ok()),
        outdated: status != TaskStatus::Complete && is_outdated(pod, task),
        started_at: timestamp(&run["startedAt"]),
        finished_at: timestamp(&run["finishedAt"]).filter(|_| status == TaskStatus::Complete),
        ..TaskState::new(&task.name, status)
    };
    (state, exits)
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
    let failed = tasks.iter().enumerate().find_map(|(at, task)| {
        let container = status_of(pod, task);
        let has_failed = container["state"].get("terminated").is_some_and(|exit| exit["exitCode"] != 0)
            && task.is_meant_to_end(kind)
            && !Asked::of(pod, task).is_under_way;
        let unfetched = helper_failure(status_named(pod, &fetcher(at)));
        let unfetched = unfetched.map(|cause| format!("cannot fetch an artifact: {cause}"));
        let exit = unfetched.or(last_exit(container, &[]).filter(|_| has_failed))?;
        Some(format!("task {:?} has no restarts left: {exit}", task.name))
    });
    failed.or(helper_problem(pod, tasks).filter(|_| has_ended(pod))).map(PodProblem::Failed)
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
            group.tasks.iter().enumerate().map(|(at, task)| task_state(kind, pod, events, at, task)).unzip();
        // The phase is `Running` as soon as the kubelet has tried every container.
        let has_begun = !group.tasks.iter().any(|task| cannot_be_run(status_of(pod, task)));
        report.status = (pod["status"]["phase"] == "Running" && has_begun).then_some(ClientStatus::Running);
        for (index, (named, task)) in assign_probes(group).into_iter().enumerate() {
            let container =
                task.map_or(status_named(pod, &prober(index)), |at| status_of(pod, &group.tasks[at]));
            report.checks.push(check_state(named.name, container, events, earlier));
        }
        let (problem, shared_cause) =
            match final_exit(kind, pod, &group.tasks).or_else(|| problem(pod, &group.tasks)) {
                Some(PodProblem::Unplaced(cause)) if condition(pod, "PodScheduled").is_some() => {
                    (Some(PodProblem::Unplaced(cause.clone())), Some(cause))
                }
                None => helper_problem(pod, &group.tasks)
                    .or_else(|| setup_problem(pod, events))
                    .map(|cause| (PodProblem::Stuck(cause.clone()), cause))
                    .unzip(),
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
