//! What operators, and the watcher itself, do to a deployment. Each is part of one write.

use std::collections::BTreeSet;

use crate::model::deployment::description;
use crate::model::{
    AllocationId, Commit, DeploymentId, DeploymentStatus, Error, EvaluationId, GroupProgress, Health, Result,
    StepKind, Timestamp, Trigger,
};
use crate::rules;
use crate::rules::Origin;
use crate::store::{AllocationRecord, DeploymentRecord, Store, Tx, Which};

fn active<'a>(store: &'a Store, id: DeploymentId, verb: &str) -> Result<&'a DeploymentRecord> {
    let deployment = store.deployment(id)?;
    if !deployment.status.is_active() {
        return Err(Error::Conflict(format!("can't {verb} terminal deployment")));
    }
    Ok(deployment)
}

pub(super) fn evaluate(tx: &mut Tx, id: DeploymentId) -> EvaluationId {
    let DeploymentRecord { job, priority, .. } = tx.deployments[id];
    rules::evaluate_with(tx, job, Trigger::DeploymentWatcher, |evaluation| {
        evaluation.deployment = Some(id);
        if priority != 0 {
            evaluation.priority = priority;
        }
    })
}

fn evaluated(tx: &mut Tx, id: DeploymentId) -> Commit {
    Commit { evaluation: Some(evaluate(tx, id)), ..Commit::default() }
}

pub(crate) fn set_health(
    tx: &mut Tx,
    id: DeploymentId,
    healthy: &[AllocationId],
    unhealthy: &[AllocationId],
) -> Result<Commit> {
    if healthy.is_empty() && unhealthy.is_empty() {
        return Err(Error::Invalid("must specify at least one healthy/unhealthy allocation ID".into()));
    }
    active(tx, id, "set health of allocations for a")?;
    for (allocations, health) in [(healthy, Health::Healthy), (unhealthy, Health::Unhealthy)] {
        for &allocation in allocations {
            if tx.allocation(allocation)?.deployment != Some(id) {
                return Err(Error::Invalid(format!(
                    "alloc \"{allocation}\" is not part of deployment \"{id}\""
                )));
            }
            rules::update_allocation(tx, allocation, |it| it.health = health);
        }
    }
    if unhealthy.is_empty() {
        return Ok(evaluated(tx, id));
    }
    let deployment = &tx.deployments[id];
    let mut groups = unhealthy.iter().filter_map(|it| deployment.group(&tx.allocations[*it].group));
    let revert = if groups.any(|group| group.auto_revert) { Revert::IfPossible } else { Revert::No };
    Ok(fail_with(tx, id, description::UNHEALTHY, revert))
}

/// Promotes the canaries of the named groups, and moves those with steps or waves one on.
///
/// Without names it serves what waits for an operator, and cuts a bake or an analysis short only
/// if nothing does: approving one group must not rush another. A group that was promoted earlier
/// may have lost its canaries since, and holds up no other.
pub(crate) fn promote(tx: &mut Tx, id: DeploymentId, names: Option<&[String]>) -> Result<Commit> {
    let deployment = active(tx, id, "promote")?;
    let ready = |wanted: &dyn Fn(&GroupProgress) -> bool| -> Vec<String> {
        deployment
            .groups
            .iter()
            .filter(|it| !it.is_waiting() && wanted(it))
            .map(|it| it.name.clone())
            .collect()
    };
    let names = match names {
        Some(names) => {
            check_promotable(deployment, names)?;
            ready(&|it| names.contains(&it.name))
        }
        None if deployment.awaits_approval() => {
            let has_canaries = tx.is_promotable(deployment);
            ready(&|it| it.awaits_approval() || (has_canaries && it.is_in_canary_phase()))
        }
        None if deployment.groups.any(Which::InCanaryPhase) => ready(&|it| !it.is_staged() && !it.promoted),
        None if deployment.groups.any(Which::Staged) => ready(&|it| !it.promoted),
        None => ready(&|_| true),
    };
    let (staged, others): (Vec<String>, Vec<String>) =
        names.into_iter().partition(|name| deployment.group(name).is_some_and(GroupProgress::is_staged));
    let commit = promote_canaries(tx, id, &others)?;
    let now = tx.now;
    for name in staged {
        rules::edit_progress(tx, id, &name, |progress, group, clock| {
            let is_at_gate = progress.open_step().is_some_and(|it| it.kind != StepKind::Percent);
            match progress.wave.as_mut().and_then(|it| it.due_at.as_mut()).filter(|_| !is_at_gate) {
                Some(bake_ends) => *bake_ends = clock,
                None => progress.next_step(group, clock, now),
            }
        });
    }
    Ok(commit)
}

/// Promotes all canaries, and skips the steps and waves that are left. Groups keep their order.
pub(crate) fn promote_fully(tx: &mut Tx, id: DeploymentId) -> Result<Commit> {
    let names: Vec<String> = active(tx, id, "promote")?.groups.iter().map(|it| it.name.clone()).collect();
    let now = tx.now;
    for name in &names {
        rules::edit_progress(tx, id, name, |progress, group, _| {
            progress.skip_stages(group, now);
            if progress.is_waiting() {
                progress.desired_canaries = 0;
            }
        });
    }
    let unpromoted = tx.deployments[id].groups.iter().filter(|it| !it.promoted).map(|it| it.name.clone());
    promote_canaries(tx, id, &unpromoted.collect::<Vec<_>>())
}

fn check_promotable(deployment: &DeploymentRecord, names: &[String]) -> Result<()> {
    let unknown = names.iter().find(|name| deployment.group(name).is_none());
    if unknown.is_some() || names.is_empty() {
        let known: Vec<String> = deployment.groups.iter().map(|group| format!("{:?}", group.name)).collect();
        let cause = unknown.map_or("no group was named".into(), |name| format!("unknown group {name:?}"));
        return Err(Error::Invalid(format!("{cause}; the deployment's groups are {}", known.join(", "))));
    }
    match deployment.groups.iter().find(|it| it.is_waiting() && names.contains(&it.name)) {
        Some(it) => Err(Error::Conflict(format!("Task group {:?} waits for {:?}", it.name, it.waits_for[0]))),
        None => Ok(()),
    }
}

pub(super) fn promote_canaries(tx: &mut Tx, id: DeploymentId, names: &[String]) -> Result<Commit> {
    let (deployment, names) = (&tx.deployments[id], BTreeSet::from_iter(names));
    let (mut short, mut canaries) = (Vec::new(), Vec::new());
    for group in names.iter().filter_map(|name| deployment.group(name)) {
        let (have, need) = (tx.healthy_canaries(deployment, group), group.desired_canaries);
        if have < need {
            short.push(format!("Task group {:?} has {have}/{need} healthy allocations", group.name));
        }
        let flagged = tx
            .group_index(deployment.job, &group.name)
            .tally(id)
            .canaries
            .iter()
            .map(|(_, id)| &tx.allocations[*id]);
        canaries.extend(flagged.filter(|it| it.is_live() && it.health == Health::Healthy).map(|it| it.id));
    }
    if !short.is_empty() {
        return Err(Error::Conflict(short.join("\n")));
    }

    for canary in canaries {
        rules::update_allocation(tx, canary, |it| it.canary = false);
    }
    let now = tx.now;
    rules::update_deployment(tx, id, |deployment| {
        for name in names {
            deployment.groups.edit(name, |group| {
                group.promoted = true;
                group.restart_deadline(now);
            });
        }
        let awaits = deployment.groups.iter().any(GroupProgress::awaits_promotion);
        if deployment.status == DeploymentStatus::Running && !awaits {
            deployment.description = description::RUNNING.into();
        }
    });
    Ok(evaluated(tx, id))
}

pub(crate) fn pause(tx: &mut Tx, id: DeploymentId) -> Result<Commit> {
    active(tx, id, "pause")?;
    let now = tx.now;
    rules::update_deployment(tx, id, |it| {
        it.set_status(DeploymentStatus::Paused, description::PAUSED);
        it.paused_at.get_or_insert(now);
    });
    Ok(Commit::default())
}

pub(crate) fn resume(tx: &mut Tx, id: DeploymentId) -> Result<Commit> {
    active(tx, id, "resume")?;
    let now = tx.now;
    rules::update_deployment(tx, id, |it| {
        it.set_status(DeploymentStatus::Running, description::RUNNING);
        let pause = it.paused_at.take().map(|start| now.since(start)).unwrap_or_default();
        it.groups.edit_all(|group| {
            group.restart_deadline(now);
            for time in group.due_times().flatten() {
                *time = *time + pause;
            }
        });
    });
    Ok(evaluated(tx, id))
}

pub(crate) fn fail(tx: &mut Tx, id: DeploymentId) -> Result<Commit> {
    let revert = Revert::when(active(tx, id, "fail")?.groups.iter().any(|group| group.auto_revert));
    Ok(fail_with(tx, id, description::FAILED_BY_OPERATOR, revert))
}

/// Whether a failure restores the newest stable version.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Revert {
    No,
    /// If there is none, the description says so.
    Yes,
    /// If there is none, the description says nothing.
    IfPossible,
}

impl Revert {
    pub(super) fn when(wanted: bool) -> Self {
        if wanted { Self::Yes } else { Self::No }
    }
}

/// The groups that have found no room, unless something else is wrong with the deployment too.
fn groups_lacking_room(store: &Store, deployment: &DeploymentRecord, now: Timestamp) -> Vec<String> {
    let is_in_trouble = |group: &GroupProgress| {
        let index = store.group_index(deployment.job, &group.name);
        // A replacement that is due waits only for room. Behind gates, the failure moves it to another version.
        let has_died = |it: &AllocationRecord| {
            let is_due = it.reschedule && it.detail().reschedule_at.is_none_or(|time| time <= now);
            it.deployment == Some(deployment.id) && (!is_due || group.awaits_promotion() || group.is_staged())
        };
        // The failure takes a surge back, and the room that this frees would start the same again.
        let is_overdue = |it: &AllocationRecord| {
            it.health == Health::Unset && it.created_at + store.group_of(it).update.healthy_deadline <= now
        };
        index.failed.iter().any(|id| has_died(&store.allocations[*id]))
            || index.relieving.iter().any(|id| is_overdue(&store.allocations[*id]))
    };
    if rules::has_unhealthy(store, deployment) || deployment.groups.iter().any(is_in_trouble) {
        return Vec::new();
    }
    let shortfalls = store.blocked_evaluation(deployment.job).into_iter().flat_map(|it| &it.shortfalls);
    let own = shortfalls.filter(|it| it.job_version == store.versions[deployment.version].number);
    own.filter(|it| deployment.group(&it.group).is_some()).map(|it| it.group.clone()).collect()
}

pub(super) fn fail_with(tx: &mut Tx, id: DeploymentId, cause: &str, revert: Revert) -> Commit {
    let job = tx.deployments[id].job;
    let stable = tx.stable_version(job).filter(|_| revert != Revert::No);
    let (suffix, target) = match stable {
        None if revert == Revert::Yes => (" - no stable job version to auto revert to".into(), None),
        None => (String::new(), None),
        Some(stable) if stable.spec == tx.current_version(job).spec => {
            let number = stable.number;
            (
                format!(
                    " - not rolling back to stable job version {number} as current job has same specification"
                ),
                None,
            )
        }
        Some(stable) => (
            format!(" - rolling back to job version {}", stable.number),
            Some((stable.number, stable.spec.clone())),
        ),
    };
    let reverted_to = target.as_ref().map(|(number, _)| *number);
    let may_go_on = cause == description::DEADLINE && target.is_none();
    let lacked_room =
        if may_go_on { groups_lacking_room(tx, &tx.deployments[id], tx.now) } else { Vec::new() };
    rules::update_deployment(tx, id, |deployment| {
        deployment.set_status(DeploymentStatus::Failed, format!("{cause}{suffix}"));
        (deployment.reverted_to, deployment.lacked_room) = (reverted_to, lacked_room);
    });
    if let Some((_, spec)) = target {
        rules::add_version(tx, job, spec, Origin::AutoReverted);
    }
    Commit { reverted_to, job_version: Some(tx.current_version(job).number), ..evaluated(tx, id) }
}
