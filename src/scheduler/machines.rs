//! What hosts and runners say about machines as places for allocations. Each is part of one write.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use crate::model::{Commit, Error, Life, MachineId, Profile, Readiness, Result};
use crate::ports::MachineReport;
use crate::rules;
use crate::store::{Drain, MachineKey, MachineRecord, Observer, Silence, Tx};

/// Makes the machine ready with this profile, adding it if it is new.
pub(crate) fn register(tx: &mut Tx, name: MachineId, profile: Arc<Profile>) -> Result<()> {
    name.check()?;
    profile.check(&name)?;
    let readiness = Readiness::Ready;
    match tx.find_machine(&name) {
        None => drop(tx.insert(|id| MachineRecord { id, name, readiness, profile, ..Default::default() })),
        Some(machine) if machine.life != Life::Alive => {
            return Err(Error::Conflict(format!("machine {:?} is being removed", name.as_str())));
        }
        Some(machine) => tx.update(machine.id, |it: &mut MachineRecord| {
            it.set_readiness(readiness);
            it.set_silence(Observer::Heartbeats, None);
            it.profile = profile;
        }),
    }
    Ok(())
}

/// Makes `reports` the whole of the runner's machines, and returns why any of them is refused.
pub(crate) fn follow_runner(tx: &mut Tx, reports: &[MachineReport]) -> Vec<Error> {
    let refused = reports.iter().filter_map(|report| follow(tx, report).err()).collect();
    let named: BTreeSet<&MachineId> = reports.iter().map(|report| &report.machine).collect();
    let gone = tx.machines.iter().filter(|it| it.of_runner && !named.contains(&it.name));
    for key in gone.map(|it| it.id).collect::<Vec<MachineKey>>() {
        let machine = &tx.machines[key];
        if machine.is_watched_by(Observer::Runner) {
            tx.update(key, |it: &mut MachineRecord| it.set_silence(Observer::Runner, Silence::Omitted));
        } else if machine.provision.is_some() {
            // Whether an instance is stopped is for the provisioner's host to say.
            tx.update(key, |it: &mut MachineRecord| it.set_readiness(Readiness::Down));
        } else {
            rules::remove_machine(tx, key);
        }
    }
    refused
}

fn follow(tx: &mut Tx, report: &MachineReport) -> Result<()> {
    let name = &report.machine;
    name.check()?;
    report.profile.check(name)?;
    let edit = |it: &mut MachineRecord| {
        (it.profile, it.closed, it.of_runner) = (report.profile.clone(), report.closed, true);
        match (report.down, report.late, it.is_watched_by(Observer::Runner)) {
            (false, false, _) => {
                it.set_readiness(Readiness::Ready);
                it.set_silence(Observer::Runner, None);
            }
            (false, true, true) => it.set_silence(Observer::Runner, Silence::Late),
            (false, true, false) => {}
            (true, _, true) => it.set_silence(Observer::Runner, Silence::Overdue),
            (true, _, false) => it.set_readiness(Readiness::Down),
        }
    };
    match tx.find_machine(name) {
        Some(machine) if machine.life != Life::Alive => {}
        Some(machine) => tx.update(machine.id, edit),
        None => {
            let mut machine = MachineRecord { name: name.clone(), ..Default::default() };
            edit(&mut machine);
            tx.insert(|id| MachineRecord { id, ..machine });
        }
    }
    Ok(())
}

fn change(tx: &mut Tx, id: &MachineId, edit: impl FnOnce(&mut MachineRecord)) -> Result<Commit> {
    tx.update(tx.machine(id)?.id, edit);
    Ok(Commit::default())
}

pub(crate) fn set_down(tx: &mut Tx, id: &MachineId) -> Result<Commit> {
    change(tx, id, |it| {
        it.set_readiness(Readiness::Down);
        it.doubts.clear();
    })
}

pub(crate) fn set_suspected_down(tx: &mut Tx) -> Result<Commit> {
    for observer in Observer::ALL {
        for key in tx.silent(observer).held.clone() {
            rules::take_down(tx, key, observer);
        }
    }
    // What the host has confirmed casts no doubt on the observer.
    for observer in Observer::ALL {
        for key in tx.silent(observer).fallen.clone() {
            tx.update(key, |it: &mut MachineRecord| it.doubts.clear());
        }
    }
    Ok(Commit::default())
}

pub(crate) fn cordon(tx: &mut Tx, id: &MachineId) -> Result<Commit> {
    change(tx, id, |it| it.ineligible = true)
}

pub(crate) fn uncordon(tx: &mut Tx, id: &MachineId) -> Result<Commit> {
    rules::keep_machine(tx, tx.machine(id)?.id, String::new());
    change(tx, id, |it| (it.ineligible, it.drain) = (false, None))
}

pub(crate) fn end_drain(tx: &mut Tx, id: &MachineId) -> Result<Commit> {
    change(tx, id, |it| it.drain = None)
}

pub(crate) fn drain(tx: &mut Tx, id: &MachineId, deadline: Option<Duration>) -> Result<Commit> {
    let drain = Drain { deadline: deadline.map(|deadline| tx.now + deadline) };
    change(tx, id, |it| (it.ineligible, it.drain) = (true, Some(drain)))
}

pub(crate) fn remove(tx: &mut Tx, id: &MachineId) -> Result<Commit> {
    rules::remove_machine(tx, tx.machine(id)?.id);
    Ok(Commit::default())
}
