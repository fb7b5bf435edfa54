//! What writing an allocation entails: for its verdict, for the other of its surge's pair, and for its
//! deployment's counters.

use super::deployments::update_deployment;
use super::moves::follow_move;
use super::singletons::{lingers, touch_successor};
use super::surge::end_broken_pair;
use crate::model::job::Reschedule;
use crate::model::{AllocationId, ClientStatus, Health, JobType, Timestamp};
use crate::store::{
    AllocationRecord, DeploymentRecord, JobKey, Slot, Store, Tx, VersionKey, Which, stop_reason,
};

pub(crate) fn insert_allocation(tx: &mut Tx, new: AllocationRecord) -> AllocationId {
    let job_type = tx.jobs[new.job].job_type;
    tx.insert_with(|id| AllocationRecord { id, job_type, ..new }, follow_write)
}

pub(crate) fn update_allocation(tx: &mut Tx, id: AllocationId, edit: impl FnOnce(&mut AllocationRecord)) {
    tx.update_with(id, edit, follow_write);
}

fn follow_write(tx: &mut Tx, it: &mut AllocationRecord, before: Option<&AllocationRecord>) {
    if before.map_or(Health::Unset, |before| before.health) != it.health {
        note_verdict(tx, it, before);
    }
    if let Some(before) = before.filter(|before| before.is_live() && it.status.is_terminal()) {
        note_end(tx, it, before);
    }
    if before.is_some_and(lingers) && !lingers(it) {
        touch_successor(tx, it);
    }
    follow_move(tx, it);
    end_broken_pair(tx, it);
    count_in_deployment(tx, it, before);
    touch_unpromoted_deployment(tx, it, before);
}

/// Batch work that was replaced while its machine was away, and has finished after all, takes its slot back.
fn end_standby(tx: &mut Tx, it: &mut AllocationRecord) {
    let is_done = it.job_type.finishes() && it.status == ClientStatus::Complete;
    let holders = tx.group_index(it.job, &it.group).holders_of(it.index).iter();
    let rival = holders
        .map(|id| &tx.allocations[*id])
        .find(|rival| is_done && rival.version == it.version && rival.slot() != Slot::Finished);
    let Some(rival) = rival.map(|it| it.id) else { return it.stop(stop_reason::RECONNECTED) };
    update_allocation(tx, rival, |it| it.stop(stop_reason::RECONNECTED));
    (it.migrate, it.detail_mut().next) = (false, None);
    it.forget_disconnection();
}

fn note_end(tx: &mut Tx, it: &mut AllocationRecord, before: &AllocationRecord) {
    if before.slot() == Slot::Standby {
        end_standby(tx, it);
    } else if !it.owed {
        it.forget_disconnection();
    }
    let is_final = |it: &AllocationRecord| !may_reschedule(it, &tx.group_of(it).reschedule, tx.now);
    if it.job_type != JobType::Service && it.slot() == Slot::Failed && is_final(it) {
        it.detail_mut().spent = true;
    }
}

fn note_verdict(tx: &Tx, it: &mut AllocationRecord, before: Option<&AllocationRecord>) {
    (it.health_at, it.health_index) = (tx.now, tx.index());
    it.was_healthy = it.health != Health::Healthy && before.is_some_and(AllocationRecord::has_served);
    if it.detail().moved_in || it.detail().move_failed {
        let has_failed = it.detail().moved_in && it.was_healthy && it.health == Health::Unhealthy;
        let detail = it.detail_mut();
        (detail.moved_in, detail.move_failed) = (false, has_failed);
    }
}

fn count_in_deployment(tx: &mut Tx, it: &mut AllocationRecord, before: Option<&AllocationRecord>) {
    let Some(id) = it.deployment else { return };
    let was = before.filter(|before| before.deployment == it.deployment).map(|before| before.health);
    let (placed, healthy, unhealthy) = match (was, it.health) {
        (None, _) => (1, 0, 0),
        (Some(Health::Unset), Health::Healthy) => (0, 1, 0),
        (Some(Health::Unset), Health::Unhealthy) => (0, 0, 1),
        (Some(Health::Healthy), Health::Unhealthy) => (0, -1, 1),
        _ => return,
    };
    let now = tx.now;
    tx.count_in_deployment(id, &it.group, |group| {
        group.placed += placed;
        group.healthy = group.healthy.saturating_add_signed(healthy);
        group.unhealthy += unhealthy;
        group.placed_canaries += u32::from(it.canary && !it.listed);
        it.listed |= it.canary;
        if placed > 0 {
            group.start_deadline(now);
        } else if healthy > 0 {
            group.extend_deadline(now);
        }
    });
}

/// Whether a deployment needs promotion is read from its canaries, so subscribers and waits must hear
/// of it when one of them becomes, or ceases to be, live and healthy.
fn touch_unpromoted_deployment(tx: &mut Tx, it: &AllocationRecord, before: Option<&AllocationRecord>) {
    let counts = |it: &AllocationRecord| it.listed && it.is_staying() && it.health == Health::Healthy;
    let changed = it.deployment.filter(|_| before.is_some_and(counts) != counts(it));
    let awaits = |it: &DeploymentRecord| it.status.is_active() && it.groups.any(Which::InCanaryPhase);
    if let Some(id) = changed.filter(|id| tx.deployments.get(*id).is_some_and(awaits)) {
        let index = tx.index();
        update_deployment(tx, id, |it| it.stamps.modified = index);
    }
}

/// How many of a group's slots the allocations of one version hold.
pub(crate) fn count_holders(store: &Store, job: JobKey, group: &str, version: VersionKey) -> u32 {
    let index = store.group_index(job, group);
    let settled =
        index.cohorts.iter().filter(|(it, _)| it.version == version).map(|(_, members)| members.len());
    let displaced = index
        .displaced_by_kind
        .iter()
        .filter(|(it, _)| it.version == version)
        .map(|(_, members)| members.len());
    settled.chain(displaced).sum::<usize>() as u32 + index.withheld.get(&version).unwrap_or(&0)
}

/// Whether `policy` allows another reschedule for a failure at `time`.
pub(crate) fn may_reschedule(allocation: &AllocationRecord, policy: &Reschedule, time: Timestamp) -> bool {
    let recent =
        allocation.detail().attempts.iter().filter(|attempt| time.since(attempt.at) < policy.interval);
    !allocation.job_type.is_per_machine() && (policy.unlimited || recent.count() < policy.attempts as usize)
}
