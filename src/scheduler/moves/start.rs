//! Begins one move. The replacement is placed in the same write, so no allocation stops without one.

use crate::fit::{Examiner, Fit};
use crate::model::AllocationId;
use crate::rules;
use crate::scheduler::allocate::insert;
use crate::scheduler::plan::Cause;
use crate::store::{AllocationRecord, MachineKey, Purpose, Tx};

/// Where a replacement fits.
pub(super) struct Room {
    fit: Fit,
    /// It is a singleton, or a `distinct_property` has no room for both.
    pub stops_first: bool,
}

/// The room for the replacement of `old` on another machine. It never evicts.
pub(super) fn room(tx: &mut Tx, examiner: &Examiner, old: AllocationId, to: MachineKey) -> Option<Room> {
    let (old, salt) = (&tx.allocations[old], tx.allocations.last_id().0);
    let machine = tx.machines.get(to).filter(|_| to != old.machine)?;
    if let Some(fit) = examiner.fit(tx, machine, salt) {
        return Some(Room { fit, stops_first: tx.group_of(old).disconnect().is_singleton() });
    }
    let mut stopped = examiner.is_barred(tx, machine).then(|| old.clone())?;
    stopped.stop("");
    let fit = tx.supposing(stopped, |store| examiner.fit(store, &store.machines[to], salt))?;
    Some(Room { fit, stops_first: true })
}

/// Returns the replacement.
pub(super) fn start(tx: &mut Tx, old: AllocationId, room: Room, purpose: Purpose) -> AllocationId {
    let AllocationRecord { job, version, ref group, index, .. } = tx.allocations[old];
    let Fit { machine, takes, ports, devices, .. } = room.fit;
    let (group, machine_name) = (group.clone(), tx.machines[machine].name.clone());
    let mut new = AllocationRecord {
        job,
        version,
        group,
        index,
        machine,
        machine_name,
        takes,
        ports,
        ..Default::default()
    };
    let detail = new.detail_mut();
    (detail.devices, detail.moving, detail.moved_in) = (devices, Some(purpose), true);
    if room.stops_first {
        rules::update_allocation(tx, old, |it| it.displace(purpose.stop_reason()));
    }
    insert(tx, new, Some((old, if room.stops_first { Cause::Owed } else { Cause::Surge })))
}
