//! Starting, moving on and ending a deployment.

use super::surge::withdraw_surge;
use super::versions::{set_stable, touch_job};
use crate::model::Result;
use crate::model::deployment::description;
use crate::model::job::Group;
use crate::model::{Deployment, DeploymentId, DeploymentStatus, GroupProgress, Health, JobId, Timestamp};
use crate::store::{AllocationRecord, DeploymentRecord, JobKey, Store, Tx, Which};

pub(crate) fn update_deployment(tx: &mut Tx, id: DeploymentId, edit: impl FnOnce(&mut DeploymentRecord)) {
    tx.update_with(id, edit, |tx, it, before| {
        if before.is_some_and(|before| before.status.is_active()) && !it.status.is_active() {
            wind_up(tx, it);
        }
    });
}

/// Takes back what only an active deployment has. Success makes its version stable.
fn wind_up(tx: &mut Tx, it: &mut DeploymentRecord) {
    (it.ended_at, it.paused_at) = (Some(tx.now), None);
    let has_succeeded = it.status == DeploymentStatus::Successful;
    for group in it.groups.iter() {
        withdraw_surge(tx, it.job, &group.name);
    }
    it.groups.edit_all(|group| {
        for time in group.due_times() {
            *time = None;
        }
        if let Some(step) = group.step.as_mut().filter(|_| !has_succeeded) {
            step.traffic_percent = 0;
        }
    });
    // A system job's update can end without reaching a machine, if all are cordoned or full.
    let index = tx.job_index(it.job);
    let is_untried = tx.jobs[it.job].job_type.is_per_machine()
        && tx.versions[it.version].number > 0
        && it.groups.iter().all(|group| group.desired_total == 0)
        && (index.live > 0 || !index.blocked.is_empty());
    if has_succeeded && !is_untried {
        set_stable(tx, it.version, true);
    }
}

/// Adds groups to the job's active deployment, or starts them afresh there. If it has none, they start a
/// deployment of its current version, whose evaluations have this priority.
pub(crate) fn enter_groups(
    tx: &mut Tx,
    job: JobKey,
    priority: u32,
    groups: Vec<GroupProgress>,
) -> DeploymentId {
    let with_canaries = groups.iter().any(GroupProgress::awaits_promotion);
    let enter = |it: &mut DeploymentRecord| {
        it.groups.put_all(groups);
        if with_canaries && it.status == DeploymentStatus::Running {
            let automatic = it.promotes_itself();
            it.description =
                if automatic { description::AUTO_PROMOTION } else { description::NEEDS_PROMOTION }.into();
        }
    };
    if let Some(id) = tx.active_deployment(job).map(|it| it.id) {
        update_deployment(tx, id, enter);
        return id;
    }
    let (version, created_at) = (tx.jobs[job].current(), tx.now);
    let description = description::RUNNING.into();
    // The job's summary names its newest deployment.
    touch_job(tx, job);
    let new = DeploymentRecord { job, version, description, priority, created_at, ..Default::default() };
    tx.insert_with(|id| DeploymentRecord { id, ..new }, |_, it, _| enter(it))
}

/// Edits one group's progress, given the group and the time as bakes count it.
pub(crate) fn edit_progress(
    tx: &mut Tx,
    id: DeploymentId,
    name: &str,
    edit: impl FnOnce(&mut GroupProgress, &Group, Timestamp),
) {
    let version = &tx.versions[tx.deployments[id].version];
    let Some(position) = tx.group_position(version, name) else { return };
    let (spec, now) = (version.spec.clone(), tx.now);
    update_deployment(tx, id, |it| {
        let clock = it.paused_at.unwrap_or(now);
        it.groups.edit(name, |progress| edit(progress, &spec.groups[position], clock));
    });
}

/// Moves the group one step on.
pub(crate) fn next_step(tx: &mut Tx, id: DeploymentId, name: &str) {
    let now = tx.now;
    edit_progress(tx, id, name, |progress, group, clock| progress.next_step(group, clock, now));
}

/// Marks the deployment successful if its groups are done. The caller knows that no work remains.
pub(crate) fn succeed_if_done(tx: &mut Tx, id: DeploymentId) {
    let deployment = &tx.deployments[id];
    if deployment.status.is_active()
        && !deployment.groups.any(Which::ShortOfVerdicts)
        && deployment.groups.iter().rev().all(|group| is_done(tx, deployment, group))
    {
        update_deployment(tx, id, |it| it.set_status(DeploymentStatus::Successful, description::SUCCESSFUL));
    }
}

/// Whether the group awaits nothing, and has all its allocations live and healthy.
pub(crate) fn is_done(store: &Store, deployment: &DeploymentRecord, group: &GroupProgress) -> bool {
    let index = store.group_index(deployment.job, &group.name);
    let awaits = group.awaits_promotion() || group.is_staged() || !index.relieving.is_empty();
    !awaits && index.tally(deployment.id).healthy >= group.desired_total
}

/// Whether an allocation that holds a slot in one of its groups is unhealthy, other than those that
/// have failed and are marked for rescheduling.
pub(crate) fn has_unhealthy(store: &Store, deployment: &DeploymentRecord) -> bool {
    let is_marked = |it: &&AllocationRecord| {
        it.deployment == Some(deployment.id) && it.health == Health::Unhealthy && it.reschedule
    };
    deployment.groups.iter().map(|it| store.group_index(deployment.job, &it.name)).any(|index| {
        let marked = index.failed.iter().map(|id| &store.allocations[*id]).filter(is_marked);
        index.tally(deployment.id).unhealthy as usize > marked.count()
    })
}

/// The deployment of the job's current version, if it failed for lack of room and has nothing
/// unhealthy. Another carries it on when there is room.
pub(crate) fn deployment_awaiting_room(store: &Store, job: JobKey) -> Option<&DeploymentRecord> {
    store.latest_deployment(job).filter(|it| {
        !it.lacked_room.is_empty() && it.version == store.jobs[job].current() && !has_unhealthy(store, it)
    })
}

/// The deployment whose work the job's shortfalls stand for.
pub(crate) fn unfinished_deployment(store: &Store, job: JobKey) -> Option<&DeploymentRecord> {
    store.active_deployment(job).or_else(|| deployment_awaiting_room(store, job))
}

/// The deployment, if it has ended or needs promotion.
pub(crate) fn show_if_at_rest(store: &Store, it: &DeploymentRecord) -> Option<Deployment> {
    (!it.status.is_active() || store.needs_promotion(it)).then(|| store.show_deployment(it))
}

/// How the rollout of a version stands: none while it is under way, otherwise its deployment
/// if it has one.
pub(crate) fn rollout_of(store: &Store, job: &JobId, number: u64) -> Result<Option<Option<Deployment>>> {
    let job = store.job(job)?.id;
    let current = store.current_version(job).number;
    if number > current {
        store.retained_version(job, number)?;
    }
    let deployments = store.job_index(job).deployments.iter().rev().map(|id| &store.deployments[*id]);
    let mut recent = deployments.skip_while(|it| store.versions[it.version].number > number);
    Ok(match recent.next().filter(|it| store.versions[it.version].number == number) {
        Some(deployment) => show_if_at_rest(store, deployment).map(Some),
        None => (number < current || !store.awaits_scheduling(job)).then_some(None),
    })
}
