//! Taking machines down and away, and how long something may still be stopping on one.

use std::time::Duration;

use crate::model::{AllocationId, InstanceStatus, Life, Readiness, Timestamp};
use crate::store::{AllocationRecord, MachineKey, MachineRecord, Observer, Silence, Store, Tx};

/// How long an agent gets to hear of a stop and to report it, beyond what the job allows the stop itself.
const STOP_MARGIN: Duration = Duration::from_secs(60);

/// Believes the observer's silence about the machine.
pub(crate) fn take_down(tx: &mut Tx, key: MachineKey, observer: Observer) {
    let machine = &tx.machines[key];
    // Whether an instance is stopped is for the provisioner's host to say.
    if machine.silence(observer) == Some(Silence::Omitted) && machine.provision.is_none() {
        return remove_machine(tx, key);
    }
    tx.update(key, |it: &mut MachineRecord| {
        match observer {
            Observer::Listings => it.set_instance_status(InstanceStatus::Missing),
            _ => it.set_readiness(Readiness::Down),
        }
        it.set_silence(observer, Silence::Fallen);
    });
}

/// Deletes a machine that the host registered, and leaves a provisioned one to the provisioner.
pub(crate) fn remove_machine(tx: &mut Tx, key: MachineKey) {
    match tx.machines[key].provision {
        Some(_) => tx.update(key, |it: &mut MachineRecord| it.life = it.life.max(Life::Dying)),
        None => tx.remove::<MachineRecord>(key),
    }
}

/// When an allocation that was told to stop is taken to have stopped, if nobody says so. Its tasks
/// may stop one after another.
fn stop_deadline(store: &Store, allocation: &AllocationRecord) -> Timestamp {
    let returned = store.machines.get(allocation.machine).and_then(|machine| machine.returned_at);
    let (group, told) =
        (store.group_of(allocation), allocation.detail().ended_at.max(returned).unwrap_or_default());
    let waits = group.tasks.iter().flat_map(|task| [task.shutdown_delay, task.kill_timeout]);
    waits.fold(told + group.shutdown_delay + STOP_MARGIN, |time, wait| time + wait)
}

/// If something may still be stopping on the machine, a time after `now` at which to ask again.
pub(crate) fn stopping_until(store: &Store, machine: &MachineRecord, now: Timestamp) -> Option<Timestamp> {
    let load = store.load(machine.id);
    let known = load
        .stopping
        .iter()
        .rev()
        .chain(load.lost.iter().rev())
        .map(|id| stop_deadline(store, &store.allocations[*id]));
    known.chain(machine.stopping_until).find(|time| *time > now).filter(|_| !machine.is_down())
}

/// Deletes an allocation's record. If it is still stopping, its machine remembers for how long.
pub(crate) fn forget_allocation(tx: &mut Tx, id: AllocationId) {
    let stopping = tx.allocations.get(id).filter(|it| it.awaits_stop());
    if let Some((key, deadline)) = stopping.map(|it| (it.machine, stop_deadline(tx, it)))
        && deadline > tx.now
        && tx.machines.get(key).is_some()
    {
        tx.update(key, |it: &mut MachineRecord| it.stopping_until = it.stopping_until.max(Some(deadline)));
    }
    tx.remove::<AllocationRecord>(id);
}
