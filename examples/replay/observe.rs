//! A job's state as a trace holds it, without ids or times.

use fleetcore::job::Group;
use fleetcore::{
    Allocation, ClientStatus, Deployment, DesiredStatus, Engine, Error, Filter, GroupProgress, JobVersion,
    Page, Result,
};
use serde_json::{Value, json};

/// `web[2]@v1`: the group, the number in the name and the job's version.
pub fn key(allocation: &Allocation) -> String {
    format!("{}[{}]@v{}", allocation.group, allocation.index, allocation.job_version)
}

pub fn every<T>(list: impl Fn(Filter) -> Result<Page<T>>) -> Result<Vec<T>> {
    let (mut items, mut next) = (Vec::new(), Some(0));
    while let Some(after) = next {
        let page = list(Filter::all().after(after))?;
        items.extend(page.items);
        next = page.next;
    }
    Ok(items)
}

/// The job's allocations by name, version and age.
pub fn allocations(engine: &Engine, job: &str) -> Result<Vec<Allocation>> {
    let mut all = every(|filter| engine.allocations().list(filter))?;
    all.retain(|it| it.job == job.into());
    all.sort_by_key(|it| (it.name.clone(), it.job_version, it.id));
    Ok(all)
}

/// Whether an allocation is starting or stopping.
pub fn is_busy(engine: &Engine) -> Result<bool> {
    let in_flight = |it: &Allocation| {
        it.status == ClientStatus::Pending
            || (it.desired != DesiredStatus::Run && it.status == ClientStatus::Running)
    };
    Ok(every(|filter| engine.allocations().list(filter))?.iter().any(in_flight))
}

/// Null until the job exists. `amend` may change what is shown of each allocation.
pub fn observe(engine: &Engine, job: &str, amend: impl Fn(&Allocation, &mut Value)) -> Result<Value> {
    let summary = match engine.jobs().get(job) {
        Err(Error::NotFound(_)) => return Ok(Value::Null),
        summary => summary?,
    };
    let mut deployments = every(|filter| engine.deployments().list(filter))?;
    deployments.retain(|it| it.job == summary.id);
    let (live, ended): (Vec<_>, Vec<_>) =
        allocations(engine, job)?.into_iter().partition(Allocation::is_live);
    let amended = |it, mut shown| {
        amend(it, &mut shown);
        shown
    };
    let live = live.iter().map(|it| {
        let shown = json!({
            "alloc": key(it),
            "group": it.group,
            "index": it.index,
            "job_version": it.job_version,
            "deployment": deployments.iter().position(|deployment| Some(deployment.id) == it.deployment),
            "canary": it.canary,
            "health": it.health,
        });
        amended(it, shown)
    });
    let ended = ended.iter().map(|it| {
        let shown = json!({
            "alloc": key(it),
            "desired_status": it.desired,
            "desired_description": it.desired_description,
            "client_status": it.status,
        });
        amended(it, shown)
    });
    Ok(json!({
        "job": {"version": summary.version, "status": summary.status, "stopped": summary.stopped},
        "versions": engine.jobs().versions(job)?.iter().rev().map(version).collect::<Value>(),
        "deployments": deployments.iter().map(deployment).collect::<Value>(),
        "live_allocations": live.collect::<Value>(),
        "ended_allocations": ended.collect::<Value>(),
    }))
}

fn version(it: &JobVersion) -> Value {
    let by_group = |field: fn(&Group) -> Value| -> Value {
        it.job.groups.iter().map(|group| (group.name.clone(), field(group))).collect()
    };
    json!({
        "version": it.version,
        "stable": it.stable,
        "counts": by_group(|group| group.count.into()),
        "env_rev": by_group(|group| json!(group.tasks.first().and_then(|task| task.env.get("REV")))),
    })
}

fn deployment(it: &Deployment) -> Value {
    let counters = |group: &GroupProgress| {
        json!({
            "desired_total": group.desired_total,
            "desired_canaries": group.desired_canaries,
            "placed": group.placed,
            "placed_canaries": group.placed_canaries,
            "healthy": group.healthy,
            "unhealthy": group.unhealthy,
            "promoted": group.promoted,
        })
    };
    json!({
        "job_version": it.job_version,
        "status": it.status,
        "description": it.description,
        "groups": it.groups.iter().map(|group| (group.name.clone(), counters(group))).collect::<Value>(),
    })
}
