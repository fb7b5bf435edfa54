//! Storing a new allocation in place of another. The built-in scheduler and a host's plans share it.

use std::collections::BTreeSet;

use super::plan::Cause;
use super::reschedule;
use crate::model::{AllocationId, JobType, Trigger};
use crate::rules;
use crate::store::{AllocationRecord, JobKey, Tx, stop_reason};

/// Stores a new allocation, and stops the one that it replaces, or for a surge makes that outgoing.
/// Its victims are evicted.
pub(super) fn insert(
    tx: &mut Tx,
    mut new: AllocationRecord,
    replaces: Option<(AllocationId, Cause)>,
) -> AllocationId {
    (new.created_at, new.previous) = (tx.now, replaces.map(|(id, _)| id));
    if let Some((id, cause)) = replaces {
        let old = &tx.allocations[id];
        let (attempts, reschedules) = match cause {
            Cause::Update | Cause::Surge => (Vec::new(), 0),
            Cause::Owed if old.job_type.finishes() && old.version != new.version => (Vec::new(), 0),
            Cause::Owed if !old.is_disconnected() => {
                (old.detail().attempts.clone(), old.detail().reschedules)
            }
            Cause::Owed | Cause::Failure => (
                reschedule::history_after(old, &tx.group_of(old).reschedule, tx.now),
                old.detail().reschedules + 1,
            ),
        };
        new.was_healthy = matches!(cause, Cause::Owed | Cause::Failure) && old.has_served();
        if cause == Cause::Owed && old.job_type == JobType::Service {
            new.detail_mut().moved_in = true;
        }
        if reschedules > 0 {
            let detail = new.detail_mut();
            (detail.attempts, detail.reschedules) = (attempts, reschedules);
        }
        if let Some(outgoing) = if cause == Cause::Surge { Some(id) } else { old.detail().relieves } {
            new.detail_mut().relieves = Some(outgoing);
        }
    }
    let (relieves, victims) = (new.detail().relieves, new.detail().preempted.clone());
    let new = rules::insert_allocation(tx, new);
    for victim in &victims {
        rules::update_allocation(tx, *victim, |it| it.evict(new));
    }
    for job in BTreeSet::from_iter(victims.iter().map(|id| tx.allocations[*id].job)) {
        rules::evaluate(tx, job, Trigger::Preemption);
    }
    rules::edit_outgoing(tx, relieves, |it| it.detail_mut().relieved_by = Some(new));
    if let Some((id, cause)) = replaces {
        rules::update_allocation(tx, id, |old| {
            match cause {
                Cause::Surge => return old.detail_mut().relieved_by = Some(new),
                Cause::Update => old.stop(stop_reason::UPDATING),
                // Nomad gives no reason here; `next` and the status tell the story.
                Cause::Failure => old.stop(""),
                // It may come back, and then one of the two stops.
                Cause::Owed if old.is_disconnected() => {}
                Cause::Owed => old.stop(stop_reason::MIGRATING),
            }
            let detail = old.detail_mut();
            (detail.next, detail.relieves) = (Some(new), None);
        });
    }
    new
}

/// A rollout that cannot be placed must still fail on time.
pub(super) fn start_deadline(tx: &mut Tx, job: JobKey, group: &str) {
    let now = tx.now;
    if let Some(id) = tx.active_deployment(job).map(|deployment| deployment.id) {
        rules::update_deployment(tx, id, |it| it.groups.edit(group, |group| group.start_deadline(now)));
    }
}
