//! What a new allocation must wait for before it starts.

use crate::model::{AllocationId, ClientStatus, Device};
use crate::store::{AllocationRecord, MachineKey, Presence, Store};

/// The machine on which something has yet to stop: what still has one of the allocation's ports or devices,
/// what was evicted for it, a singleton's earlier copy, or the predecessor whose data it takes over.
pub(super) fn awaited_machine(store: &Store, it: &AllocationRecord) -> Option<MachineKey> {
    let load = store.load(it.machine);
    if it.ports.iter().any(|port| load.closing_ports.contains_key(port)) {
        return Some(it.machine);
    }
    if it.status != ClientStatus::Pending {
        return None;
    }
    let stopping =
        |id: &AllocationId| store.allocations.get(*id).filter(|it| it.presence() == Presence::Stopping);
    let is_overfull = |id: &String| {
        let closing = load.closing_devices.get(id);
        closing.is_some_and(|closing| closing + load.devices.get(id).unwrap_or(&0) > Device::WHOLE.into())
    };
    let detail = it.detail();
    if detail.devices.iter().any(|it| is_overfull(&it.id))
        || detail.preempted.iter().any(|id| stopping(id).is_some())
    {
        return Some(it.machine);
    }
    let before = |it: &AllocationRecord| store.allocations.get(it.previous?);
    let is_singleton = |it: &&AllocationRecord| store.group_of(it).disconnect().is_singleton();
    let may_run = |it: &&AllocationRecord| {
        let is_reachable = store.machines.get(it.machine).is_some_and(|it| !it.is_down());
        !it.is_live() && (it.detail().disconnection.is_some() || it.presence() == Presence::Stopping)
            || (it.awaits_stop() && is_reachable)
    };
    // One that was replaced before it could start leaves its wait to its successor.
    let earlier =
        std::iter::successors(before(it), |it| before(it).filter(|_| it.status != ClientStatus::Failed));
    if let Some(copy) = earlier.take_while(is_singleton).find(may_run) {
        return Some(copy.machine);
    }
    let previous = stopping(&it.previous?)?;
    let disk = &store.group_of(it).ephemeral_disk;
    (disk.migrate || (disk.sticky && previous.machine == it.machine)).then_some(previous.machine)
}
