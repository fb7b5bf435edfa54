//! What a new allocation must wait for before it starts.

use crate::model::{AllocationId, ClientStatus, Device};
use crate::rules;
use crate::store::{AllocationRecord, MachineKey, Presence, Store};

/// The machine on which something has yet to stop: what still has one of the allocation's ports or devices,
/// what was evicted for it, a singleton's earlier copy, or the predecessor whose data it takes over.
pub(crate) fn awaited_machine(store: &Store, it: &AllocationRecord) -> Option<MachineKey> {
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
    // What was lost with this machine may have run on, and is being stopped now that the machine is back.
    let group = store.group_of(it);
    let disk = &group.ephemeral_disk;
    let is_in_the_way = |lost: &AllocationRecord| {
        let is_namesake =
            (lost.job, lost.index) == (it.job, it.index) && store.group_of(lost).name == group.name;
        (is_namesake && disk.is_kept())
            || lost.ports.iter().any(|port| it.ports.contains(port))
            || lost.detail().devices.iter().any(|held| detail.devices.iter().any(|it| it.id == held.id))
    };
    if load.lost.iter().any(|id| is_in_the_way(&store.allocations[*id])) {
        return Some(it.machine);
    }
    let may_run = |it: &&AllocationRecord| {
        let is_reachable = store.machines.get(it.machine).is_some_and(|it| !it.is_down());
        rules::lingers(it) || (it.awaits_stop() && is_reachable)
    };
    if let Some(copy) = rules::earlier_copies(store, it).find(may_run) {
        return Some(copy.machine);
    }
    let holds_data = |old: &&AllocationRecord| {
        old.presence() == Presence::Stopping && (disk.migrate || old.machine == it.machine)
    };
    rules::predecessors(store, it).take_while(|_| disk.is_kept()).find(holds_data).map(|old| old.machine)
}
