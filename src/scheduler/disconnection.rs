//! What becomes of the allocations of a machine that is down, and of one that has come back.
//!
//! They are lost at once, unless their group's `disconnect` block says otherwise. With `lost_after` they stay
//! live and `unknown` for that long, and may be replaced meanwhile. With `stop_on_client_after` they are lost,
//! and their replacements wait until the machine must have stopped them. So do those of a singleton that was on
//! its way out, until the machine is back or `lost_after` has passed.

use std::collections::BTreeSet;

use super::reschedule;
use crate::control::earliest;
use crate::model::job::Reconcile;
use crate::model::{AllocationId, ClientStatus, JobType, Timestamp, Trigger};
use crate::rules;
use crate::store::{AllocationRecord, JobKey, MachineKey, MachineRecord, Slot, Store, Tx, stop_reason};

/// Brings the machine's allocations up to date with it, and says when to do so again.
pub(super) fn follow(tx: &mut Tx, key: MachineKey, has_runner: bool) -> Option<Timestamp> {
    let (load, machine) = (tx.load(key), tx.machines.get(key));
    let (is_down, is_gone) = (machine.is_none_or(MachineRecord::is_down), machine.is_none());
    let mut ids = load.awaited.clone();
    ids.extend(load.live.keys().chain(&load.stopping).filter(|_| is_down));
    let (mut jobs, mut next) = (BTreeSet::<JobKey>::new(), None);
    for id in ids {
        let before = tx.allocations[id].slot();
        if is_down && tx.allocations[id].detail().disconnection.is_none() {
            cut_off(tx, id, is_gone);
        }
        if !is_down && tx.allocations[id].is_disconnected() {
            reconnect(tx, id);
        } else {
            // The dispatcher holds a start until its runner has stopped the old copy. An agent must say so itself.
            let may_run = is_down || (!has_runner && tx.allocations[id].may_still_run);
            next = earliest([next, wait(tx, id, may_run, is_gone)]);
        }
        let it = &tx.allocations[id];
        // A system job's rollout goes on without it. Any other job has nothing to do while it is waited for.
        let matters = it.slot() != Slot::Disconnected || it.job_type == JobType::System;
        jobs.extend((it.slot() != before && matters).then_some(it.job));
    }
    for job in jobs {
        rules::evaluate(tx, job, Trigger::MachineUpdate);
    }
    if !is_gone {
        let disconnected = is_down && !tx.load(key).live.is_empty();
        tx.update(key, |it: &mut MachineRecord| it.disconnected = disconnected);
    }
    next
}

fn cut_off(tx: &mut Tx, id: AllocationId, is_gone: bool) {
    let (it, now) = (&tx.allocations[id], tx.now);
    let policy = tx.group_of(it).disconnect();
    let may_return = it.slot() == Slot::Filled && !is_gone && !policy.lost_after.is_zero();
    let stops_itself = it.is_live() && !policy.stop_on_client_after.is_zero();
    let has_successor = it.is_live() || it.owed || it.detail().next.is_some();
    // One that is unknown and no longer waited for was given up on purpose.
    let lingers = policy.is_singleton() && !is_gone && has_successor && it.status != ClientStatus::Unknown;
    rules::update_allocation(tx, id, |it| {
        if !may_return {
            it.lose();
        }
        if may_return || lingers || (stops_itself && it.slot() == Slot::Owed) {
            it.disconnect(now);
        }
    });
}

/// Ends the waits of a disconnected allocation that are over, and says when the next one is.
fn wait(tx: &mut Tx, id: AllocationId, may_run: bool, is_gone: bool) -> Option<Timestamp> {
    let (it, now) = (&tx.allocations[id], tx.now);
    let (since, group) = (it.detail().disconnection?.since, tx.group_of(it));
    let policy = group.disconnect();
    // An update does not reach it, so the current version may lengthen its wait from here.
    let current = tx.group(tx.current_version(it.job), &it.group).map(|it| it.disconnect().lost_after);
    let expiry = since + policy.lost_after.max(current.unwrap_or_default());
    if !it.is_live() {
        let stopped = match group.time_to_stop_itself(&policy) {
            Some(time) => since + time,
            None if may_run && !is_gone => expiry,
            None => now,
        };
        if stopped <= now {
            rules::update_allocation(tx, id, AllocationRecord::forget_disconnection);
        }
        return (stopped > now).then_some(stopped);
    }
    if is_gone || expiry <= now {
        rules::update_allocation(tx, id, AllocationRecord::lose);
        return None;
    }
    let is_replaceable = policy.replace && it.slot() == Slot::Disconnected;
    let due = reschedule::due(it, &group.reschedule).filter(|_| is_replaceable);
    if due.is_some_and(|due| due <= now) {
        rules::update_allocation(tx, id, |it| it.migrate = true);
    }
    earliest([Some(expiry), due.filter(|due| *due > now)])
}

/// If it was replaced meanwhile, one of the two stops.
fn reconnect(tx: &mut Tx, id: AllocationId) {
    let it = &tx.allocations[id];
    if it.slot() == Slot::Standby {
        let holders = tx.group_index(it.job, &it.group).holders_of(it.index).iter();
        let rival = holders.map(|id| &tx.allocations[*id]).find(|it| !it.canary);
        let Some(rival) = rival.filter(|rival| wins(tx, it, rival)).map(|it| it.id) else {
            return rules::update_allocation(tx, id, |it| {
                it.status = it.detail().disconnection.map_or(it.status, |was| was.status);
                it.stop(stop_reason::RECONNECTED);
            });
        };
        rules::update_allocation(tx, rival, |it| it.stop(stop_reason::RECONNECTED));
    }
    rules::update_allocation(tx, id, AllocationRecord::reconnect);
}

/// Whether the `original` takes its slot back from the `rival` that holds it.
fn wins(store: &Store, original: &AllocationRecord, rival: &AllocationRecord) -> bool {
    let active = store.active_deployment(rival.job).map(|it| it.id);
    let is_counted_on = active.is_some() && rival.deployment == active && original.deployment != active;
    if rival.version != original.version || original.canary || is_counted_on || rival.slot() == Slot::Finished
    {
        return false;
    }
    let original_runs = original.detail().disconnection.is_some_and(|it| it.status == ClientStatus::Running);
    let rival_runs = rival.status == ClientStatus::Running;
    let scores = original.detail().score.zip(rival.detail().score);
    match store.group_of(original).disconnect().reconcile {
        _ if rival.slot() != Slot::Filled => true,
        Reconcile::KeepOriginal => true,
        Reconcile::KeepReplacement => false,
        Reconcile::LongestRunning => original_runs || !rival_runs,
        Reconcile::BestScore if rival_runs => scores.is_none_or(|(own, other)| own >= other),
        Reconcile::BestScore => original_runs,
    }
}
