//! A deployment that failed only for lack of room is taken up again when room comes.
//!
//! Whether it has come is found by trying: the deployment is scheduled as if it still ran, in a
//! transaction that is undone. If that gets further, a new deployment carries on from where the
//! failed one was.

use super::SLICE;
use crate::fit::{Fitter, Lack};
use crate::model::{AllocationId, DeploymentId, EvaluationId, GroupProgress, Health, Shortfall, Timestamp};
use crate::rules;
use crate::scheduler::apply::Run;
use crate::scheduler::reconcile::Memo;
use crate::scheduler::reconcile::reconcile;
use crate::store::{DeploymentRecord, Store, Tx};

/// Carries on the job's failed deployment if it waits for room and there is some. Otherwise returns
/// what that still lacks.
pub(super) fn try_again(
    store: &mut Store,
    fitter: &mut Fitter,
    evaluation: EvaluationId,
    now: Timestamp,
) -> Vec<(Shortfall, Lack)> {
    let Some(failed) = rules::deployment_awaiting_room(store, store.evaluations[evaluation].job).cloned()
    else {
        return Vec::new();
    };
    rules::rehearse(store, now, |tx| still_unplaced(tx, fitter, evaluation, &failed)).unwrap_or_else(|| {
        rules::write(store, now, |tx| carry_on(tx, &failed));
        Vec::new()
    })
}

/// None if a group that lacked room would get further. Canaries are of no use unless all fit.
fn still_unplaced(
    tx: &mut Tx,
    fitter: &mut Fitter,
    evaluation: EvaluationId,
    failed: &DeploymentRecord,
) -> Option<Vec<(Shortfall, Lack)>> {
    let newest = tx.allocations.last_id();
    tx.suppose_running(failed.id);
    let plan = reconcile(tx, failed.job, tx.now, &mut Memo::default(), fitter);
    let mut run = Run::begin(tx, evaluation, plan);
    let lacking_room = || failed.groups.iter().filter(|it| failed.lacked_room.contains(&it.name));
    while run.remaining() > 0 {
        run.apply(tx, fitter, SLICE);
        let has_grown = |was: &GroupProgress| {
            tx.deployments[failed.id].group(&was.name).is_some_and(|it| it.placed > was.placed)
        };
        if lacking_room().any(|it| !it.awaits_promotion() && has_grown(it)) {
            return None;
        }
    }
    let version = tx.versions[failed.version].number;
    for group in lacking_room() {
        let shortfall =
            run.shortfalls.iter_mut().find(|it| it.job_version == version && it.group == group.name)?;
        // The canaries that did fit are undone, so a pool must keep their room too.
        let index = tx.group_index(failed.job, &group.name);
        shortfall.unplaced +=
            index.tally(failed.id).canaries.iter().filter(|(_, id)| *id > newest).count() as u32;
    }
    let unplaced = run.shortfalls.into_iter().zip(run.lacks);
    Some(unplaced.filter(|(it, _)| failed.lacked_room.contains(&it.group)).collect())
}

/// Starts a deployment with the failed one's progress, and with its version's allocations as they are.
fn carry_on(tx: &mut Tx, failed: &DeploymentRecord) {
    let id = rules::enter_groups(tx, failed.job, failed.priority, Vec::new());
    let spec = tx.versions[failed.version].spec.clone();
    let mut groups = Vec::from_iter(failed.groups.iter().cloned());
    for progress in &mut groups {
        let (placed, healthy) = take_over_allocations(tx, failed, &progress.name, id);
        (progress.placed, progress.healthy) = (progress.placed.max(placed), progress.healthy.max(healthy));
        if let Some(group) = spec.group(&progress.name) {
            progress.restart_stages(group, placed, tx.now);
        }
    }
    rules::enter_groups(tx, failed.job, failed.priority, groups);
}

/// Returns how many allocations joined, and how many of them are healthy.
fn take_over_allocations(
    tx: &mut Tx,
    failed: &DeploymentRecord,
    group: &str,
    id: DeploymentId,
) -> (u32, u32) {
    let index = tx.group_index(failed.job, group);
    let holders = index.cohorts.values().flatten().map(|(_, id)| id).chain(&index.displaced);
    let members: Vec<AllocationId> =
        holders.copied().filter(|id| tx.allocations[*id].version == failed.version).collect();
    let mut healthy = 0;
    for member in &members {
        rules::update_allocation(tx, *member, |it| {
            it.deployment = Some(id);
            healthy += u32::from(it.health == Health::Healthy);
        });
    }
    (members.len() as u32, healthy)
}
