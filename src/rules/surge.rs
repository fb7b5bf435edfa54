//! Replacements that start before the allocation that they replace stops.
//!
//! The new allocation takes the slot and the name at once, and `relieves` the old one, which is
//! *outgoing*: it runs on without a slot. Whatever replaces the new one inherits that duty. The pair
//! ends when the new one is healthy and the old one stops, or when the new one goes and the old one
//! has its slot back. No pair outlasts its deployment, or its [move](super::moves).

use super::allocations::update_allocation;
use crate::model::AllocationId;
use crate::store::Slot;
use crate::store::{AllocationRecord, JobKey, Tx, stop_reason};

/// Ends the pair of an allocation that is being written, if it can no longer play its part.
pub(super) fn end_broken_pair(tx: &mut Tx, it: &mut AllocationRecord) {
    if it.detail().relieved_by.is_some() && (it.migrate || !it.is_live()) {
        // Its replacement exists already, so none is owed.
        it.stop(if it.migrate { stop_reason::MIGRATING } else { stop_reason::UPDATING });
        let detail = it.detail_mut();
        detail.next = detail.next.or(detail.relieved_by.take());
    }
    if it.detail().relieves.is_some() && !it.holds_slot() {
        let old = it.detail_mut().relieves.take();
        edit_outgoing(tx, old, |old| old.detail_mut().relieved_by = None);
    }
}

/// Edits the allocation if it is still outgoing.
pub(crate) fn edit_outgoing(tx: &mut Tx, id: Option<AllocationId>, edit: impl FnOnce(&mut AllocationRecord)) {
    if let Some(id) = id.filter(|id| tx.allocations.get(*id).is_some_and(|it| it.slot() == Slot::Outgoing)) {
        update_allocation(tx, id, edit);
    }
}

/// Stops the allocation that `id` relieves, if `id` is healthy.
pub(crate) fn relieve(tx: &mut Tx, id: AllocationId) {
    let Some(new) = tx.allocations.get(id).filter(|it| it.can_relieve()) else { return };
    edit_outgoing(tx, new.detail().relieves, |old| old.stop(stop_reason::UPDATING));
    update_allocation(tx, id, |new| new.detail_mut().relieves = None);
}

/// Ends the group's pairs in favour of the old allocations that still run.
pub(super) fn withdraw_surge(tx: &mut Tx, job: JobKey, group: &str) {
    for id in tx.group_index(job, group).relieving.clone() {
        let old = tx.allocations[id].detail().relieves.and_then(|old| tx.allocations.get(old));
        match old.is_some_and(|old| old.slot() == Slot::Outgoing) {
            true => update_allocation(tx, id, |new| new.stop(stop_reason::NOT_NEEDED)),
            false => update_allocation(tx, id, |new| new.detail_mut().relieves = None),
        }
    }
}
