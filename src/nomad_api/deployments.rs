//! Deployments.

use serde_json::{Value, json};

use super::access::Action;
use super::exchange::{Body, Caller, Exchange};
use super::http::{Failure, Outcome, Response, if_found, rfc3339};
use super::waits::Subject;
use crate::{AllocationId, Commit, Deployment, DeploymentId, Filter, GroupProgress, Topic};

fn show_group(group: &GroupProgress) -> Value {
    json!({
        "AutoRevert": group.auto_revert,
        "AutoPromote": group.auto_promote,
        "ProgressDeadline": group.progress_deadline.as_nanos().min(i64::MAX as u128) as u64,
        "RequireProgressBy": rfc3339(group.progress_by),
        "Promoted": group.promoted,
        "DesiredCanaries": group.desired_canaries,
        "DesiredTotal": group.desired_total,
        "PlacedAllocs": group.placed,
        "HealthyAllocs": group.healthy,
        "UnhealthyAllocs": group.unhealthy,
    })
}

impl Caller {
    pub(super) fn show_deployment(&self, it: &Deployment) -> Value {
        // Nomad has no fields for steps and waves.
        let held = it.groups.iter().filter(|group| it.status.is_active() && !group.description.is_empty());
        let stages: String = held.map(|group| format!("; {}: {}", group.name, group.description)).collect();
        json!({
            "ID": self.api.ids.show(it.id),
            "Namespace": it.job.namespace,
            "JobID": it.job.id,
            "JobVersion": it.job_version,
            "Status": it.status,
            "StatusDescription": it.description.clone() + &stages,
            "TaskGroups": Value::from_iter(it.groups.iter().map(|group| (&group.name, show_group(group)))),
            "IsMultiregion": false,
            "CreateTime": it.created_at.unix_nanos(),
            "ModifyTime": it.ended_at.unwrap_or(it.created_at).unix_nanos(),
            "CreateIndex": it.create_index,
            "ModifyIndex": it.modify_index,
        })
    }
}

pub(super) fn list(exchange: &Exchange, _: &str) -> Outcome {
    let index = exchange.block_on(&[Subject::All(Topic::Deployments)])?;
    exchange.list(exchange.in_namespace(), index, |_| true, |it| Ok(exchange.show_deployment(it)))
}

pub(super) fn get(exchange: &Exchange, id: &str) -> Outcome {
    let id = exchange.api.ids.read(id)?;
    exchange.block_on_record(Subject::Deployment(id), || {
        let it: Deployment = exchange.record(Action::ReadJob, id)?;
        Ok(Response::json(exchange.show_deployment(&it), it.modify_index))
    })
}

pub(super) fn of_job(exchange: &Exchange, id: &str) -> Outcome {
    let job = exchange.job(Action::ReadJob, id)?;
    let index = exchange.block_on(&[Subject::OfJob(Topic::Deployments, job.clone())])?;
    exchange.list(Filter::job(job), index, |_| true, |it| Ok(exchange.show_deployment(it)))
}

pub(super) fn latest(exchange: &Exchange, id: &str) -> Outcome {
    let job = exchange.job(Action::ReadJob, id)?;
    let index = exchange.block_on(&[Subject::OfJob(Topic::Deployments, job.clone())])?;
    let id = if_found(exchange.engine.jobs().get(job))?.and_then(|it| it.deployment);
    let latest = id.map(|id| if_found(exchange.engine.deployments().get(id))).transpose()?.flatten();
    Ok(Response::json(latest.map(|it| exchange.show_deployment(&it)), index))
}

fn steer(exchange: &Exchange, id: &str, act: impl FnOnce(DeploymentId, &Body) -> Outcome<Commit>) -> Outcome {
    let deployment: Deployment = exchange.record(Action::WriteJob, exchange.api.ids.read(id)?)?;
    let body = exchange.body()?;
    body.check_names("DeploymentID", id)?;
    let commit = act(deployment.id, &body)?;
    exchange.committed(
        &commit,
        json!({"DeploymentModifyIndex": commit.index, "RevertedJobVersion": commit.reverted_to}),
    )
}

pub(super) fn promote(exchange: &Exchange, id: &str) -> Outcome {
    let deployments = exchange.engine.deployments();
    steer(exchange, id, |id, body| match body.get::<Vec<String>>("Groups")? {
        _ if body.get("All")? => Ok(deployments.promote(id)?),
        groups if groups.is_empty() => Err(Failure::bad("the body needs All or Groups")),
        groups => Ok(deployments.promote_groups(id, &groups)?),
    })
}

pub(super) fn pause(exchange: &Exchange, id: &str) -> Outcome {
    let deployments = exchange.engine.deployments();
    steer(exchange, id, |id, body| {
        Ok(if body.get("Pause")? { deployments.pause(id) } else { deployments.resume(id) }?)
    })
}

pub(super) fn fail(exchange: &Exchange, id: &str) -> Outcome {
    steer(exchange, id, |id, _| Ok(exchange.engine.deployments().fail(id)?))
}

pub(super) fn set_health(exchange: &Exchange, id: &str) -> Outcome {
    steer(exchange, id, |id, body| {
        let read = |key| -> Outcome<Vec<AllocationId>> {
            body.get::<Vec<String>>(key)?.iter().map(|it| exchange.api.ids.read(it)).collect()
        };
        let (healthy, unhealthy) = (read("HealthyAllocationIDs")?, read("UnhealthyAllocationIDs")?);
        Ok(exchange.engine.deployments().set_health(id, &healthy, &unhealthy)?)
    })
}
