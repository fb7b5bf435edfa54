//! The state of a scenario that names its machines: every job, with children, and the closed machines.

use fleetcore::{Allocation, Commit, Engine, EvaluationStatus, JobSummary, Result};
use serde_json::{Map, Value, json};

use super::observe::{self, every};

/// Namesakes are created in any order, so allocations are sorted by the text of these.
const ORDER: [&str; 9] = [
    "alloc",
    "deployment",
    "canary",
    "health",
    "desired_status",
    "desired_description",
    "client_status",
    "machine",
    "restarts",
];

/// Every job with its name in a trace. A child has its number among its siblings in place of its time.
fn named_jobs(engine: &Engine) -> Result<Vec<(String, JobSummary)>> {
    let mut jobs = every(|filter| engine.jobs().list(filter))?;
    jobs.sort_by_key(|it| it.create_index);
    let name = |position: usize, job: &JobSummary| {
        let Some(parent) = &job.parent else { return job.id.id.clone() };
        let number = jobs[..=position].iter().filter(|it| it.parent == job.parent).count();
        let is_launched = job.id.id.starts_with(&format!("{}/periodic-", parent.id));
        let stem = job.id.id.rsplitn(if is_launched { 2 } else { 3 }, '-').last().unwrap_or_default();
        format!("{stem}-<{number}>")
    };
    Ok(jobs.iter().enumerate().map(|(position, job)| (name(position, job), job.clone())).collect())
}

/// The id of the job that a trace calls so.
pub fn id_of(engine: &Engine, name: &str) -> Result<String> {
    let found = named_jobs(engine)?.into_iter().find(|(it, _)| it == name);
    Ok(found.map_or_else(|| name.into(), |(_, job)| job.id.id))
}

/// What a dispatch or a launch answered.
pub fn result(engine: &Engine, commit: &Commit) -> Result<Option<Value>> {
    let Some(child) = &commit.child else { return Ok(None) };
    let found = named_jobs(engine)?.into_iter().find(|(_, job)| job.id == *child);
    Ok(found.map(|(name, _)| json!({"child": name, "evaluated": commit.evaluation.is_some()})))
}

/// The main job's state, with the other jobs and the closed machines if there are any.
pub fn observe(engine: &Engine, main: &str, shows_machines: bool) -> Result<Value> {
    let mut others = Map::new();
    for (name, job) in named_jobs(engine)? {
        others.insert(name, observe_job(engine, &job, shows_machines)?);
    }
    let mut state = others.remove(main).unwrap_or_else(|| {
        json!({"job": null, "versions": [], "deployments": [], "live_allocations": [], "ended_allocations": []})
    });
    let machines = every(|filter| engine.machines().list(filter))?;
    let closed = machines.iter().filter(|it| !it.eligible);
    let closed =
        closed.map(|it| (it.id.to_string(), json!(if it.draining { "draining" } else { "ineligible" })));
    for (key, part) in [("other_jobs", others), ("closed_machines", closed.collect())] {
        if !part.is_empty() {
            state[key] = part.into();
        }
    }
    Ok(state)
}

fn observe_job(engine: &Engine, job: &JobSummary, shows_machines: bool) -> Result<Value> {
    let mut state = observe::observe(engine, &job.id.id, |it, shown| amend(it, shown, shows_machines))?;
    for part in ["live_allocations", "ended_allocations"] {
        if let Some(allocations) = state[part].as_array_mut() {
            let text =
                |it: &Value| if it.is_null() { String::new() } else { it.to_string().replace('"', "") };
            allocations.sort_by_cached_key(|it| {
                ORDER.map(|key| (key == "deployment" && it[key].is_null(), text(&it[key])))
            });
        }
    }
    if let Some(current) = engine.jobs().versions(&job.id)?.first() {
        let spec = &current.job;
        if job.parent.is_some() {
            let payload_bytes = spec.dispatched_payload().len();
            state["child"] =
                json!({"priority": spec.priority, "meta": spec.meta, "payload_bytes": payload_bytes});
        } else if spec.periodic().is_some() || spec.parameterized().is_some() {
            state["children"] = json!(job.children);
        }
    }
    let evaluations = every(|filter| engine.evaluations().list(filter))?;
    if evaluations.iter().any(|it| it.job == job.id && it.status == EvaluationStatus::Blocked) {
        state["blocked"] = true.into();
    }
    Ok(state)
}

fn amend(allocation: &Allocation, shown: &mut Value, shows_machines: bool) {
    // Outside a deployment, Nomad's client gives its verdict in its own time.
    if allocation.is_live() && allocation.deployment.is_none() {
        shown["health"] = Value::Null;
    }
    if let Some(winner) = allocation.preempted_by {
        shown["desired_description"] =
            allocation.desired_description.replace(&winner.to_string(), "<id>").into();
    }
    if shows_machines {
        shown["machine"] = json!(allocation.machine);
    }
    let restarts: u32 = allocation.tasks.iter().map(|it| it.restarts).sum();
    if restarts > 0 {
        shown["restarts"] = restarts.into();
    }
}
