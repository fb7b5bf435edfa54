//! What the host asks of the provisioner.

use std::sync::Arc;

use super::pacing::Gate;
use super::{NAME, Provisioner};
use crate::control::Turn;
use crate::model::{
    Correction, Credentials, Error, Harvest, Life, MachineId, MachineSpec, ModificationStatus, Notice,
    NoticeKind, ProvisionerStatus, Result, Timestamp,
};
use crate::rules;
use crate::store::{MachineKey, Provision, Stage, Store};

/// What commands change outside the store, and a reset leaves as it is.
pub(crate) struct Switches {
    harvest: Harvest,
    workers: usize,
    gate: Gate,
    ended: Option<String>,
}

fn find<'a>(store: &'a Store, id: &MachineId) -> Result<(MachineKey, &'a Provision)> {
    let machine = store.machine(id)?;
    match &machine.provision {
        Some(provision) => Ok((machine.id, provision)),
        None => Err(Error::Conflict(format!("machine {id} was registered by the host, not provisioned"))),
    }
}

impl Provisioner {
    pub(crate) fn check_running(&self) -> Result<()> {
        let stopped = |error| Err(Error::Disabled(format!("the provisioner has stopped: {error}")));
        self.ended.as_ref().map_or(Ok(()), stopped)
    }

    /// Adds all the machines, or none.
    pub(crate) fn add(&self, turn: &mut Turn, specs: Vec<MachineSpec>) -> Result<()> {
        self.check_running()?;
        turn.try_write(|tx| {
            for spec in specs {
                self.setup.admission.add(tx, spec)?;
            }
            Ok(())
        })
    }

    /// Begins the removal of all the machines, or of none.
    pub(crate) fn remove(&self, turn: &mut Turn, ids: &[MachineId]) -> Result<()> {
        turn.try_write(|tx| {
            for id in ids {
                let (key, _) = find(tx, id)?;
                rules::remove_machine(tx, key);
            }
            Ok(())
        })
    }

    /// Adds the machine unless it is there, and says whether it did.
    pub(crate) fn ensure(&self, turn: &mut Turn, spec: MachineSpec) -> Result<bool> {
        if turn.store.find_machine(&spec.id).is_some_and(|it| it.life == Life::Alive) {
            return find(turn.store, &spec.id).map(|_| false);
        }
        self.check_running()?;
        turn.try_write(|tx| self.setup.admission.add(tx, spec).map(|()| true))
    }

    /// Begins the machine's removal unless it is gone or going, and says whether it did.
    pub(crate) fn ensure_removed(&self, turn: &mut Turn, id: MachineId) -> Result<bool> {
        if turn.store.find_machine(&id).is_none_or(|it| it.life != Life::Alive) {
            return Ok(false);
        }
        self.remove(turn, &[id]).map(|()| true)
    }

    pub(crate) fn correct(&self, turn: &mut Turn, id: &MachineId, correction: Correction) -> Result<()> {
        let (key, it) = find(turn.store, id).map(|(key, it)| (key, it.clone()))?;
        turn.try_write(|tx| self.setup.admission.correct(tx, key, &it, correction))
    }

    pub(crate) fn set_modification(
        &self,
        turn: &mut Turn,
        id: &MachineId,
        status: ModificationStatus,
        message: String,
    ) -> Result<()> {
        let (key, _) = find(turn.store, id)?;
        turn.write(|tx| {
            tx.update_provision(key, |it| (it.modification, it.modification_message) = (status, message))
        });
        Ok(())
    }

    pub(crate) fn set_keep_instance(&self, turn: &mut Turn, id: &MachineId, keep: bool) -> Result<()> {
        let (key, it) = find(turn.store, id)?;
        if keep && it.instance.as_ref().is_some_and(|instance| self.stops.is_stopping(&instance.id)) {
            return Err(Error::Conflict(format!("the instance of machine {id} is being stopped")));
        }
        turn.write(|tx| tx.update_provision(key, |it| Arc::make_mut(&mut it.spec).keep_instance = keep));
        Ok(())
    }

    /// Marks the machine's error as transient.
    pub(crate) fn retry(&self, turn: &mut Turn, id: &MachineId) -> Result<()> {
        let (key, it) = find(turn.store, id)?;
        let Stage::Failed(time) = it.stage else {
            return Err(Error::Conflict(format!("machine {id} has no provisioning error")));
        };
        let stage = Stage::Failed(time.or(Some(turn.now + self.setup.settings.transient_delay)));
        turn.write(|tx| tx.update_provision(key, |it| it.stage = stage));
        Ok(())
    }

    pub(crate) fn authenticate(&self, store: &Store, id: &MachineId, offered: &Credentials) -> Result<bool> {
        let (key, it) = find(store, id)?;
        Ok(it.accepts(offered) && store.machines[key].life == Life::Alive)
    }

    pub(crate) fn switches(&self) -> Switches {
        Switches {
            harvest: self.setup.settings.harvest,
            workers: self.setup.workers,
            gate: self.gate.clone(),
            ended: self.ended.clone(),
        }
    }

    /// Puts them back as they were before a turn that is undone.
    pub(crate) fn restore(&mut self, Switches { harvest, workers, gate, ended }: Switches) {
        self.ended = ended.or(self.ended.take());
        (self.setup.settings.harvest, self.setup.workers, self.gate) = (harvest, workers, gate);
    }

    pub(crate) fn set_harvest(&mut self, turn: &mut Turn, harvest: Harvest) {
        if std::mem::replace(&mut self.setup.settings.harvest, harvest) != harvest {
            turn.notices.push(Notice::new(NoticeKind::HarvestModeChanged, NAME, harvest.as_str()));
            if harvest.stops_unknown() {
                self.resync(turn.now);
            }
        }
    }

    /// Asks for a listing now.
    pub(crate) fn resync(&mut self, now: Timestamp) {
        self.listings.lookup.want(now);
        self.stepped.1 = true;
    }

    /// Calls the broker again after an invalid credential, or an error that ended the provisioner.
    pub(crate) fn resume(&mut self) {
        (self.gate.suspended, self.ended) = (None, None);
        self.stepped.1 = true;
    }

    pub(crate) fn status(&self, store: &Store) -> ProvisionerStatus {
        ProvisionerStatus {
            harvest: self.setup.settings.harvest,
            complete: store.fleet().complete,
            in_flight: self.work.in_flight.len() as u32,
            zones: self.zones.loads(store),
            failing: [&self.types.lookup, &self.zones.lookup, &self.listings.lookup]
                .iter()
                .find_map(|it| it.error.clone()),
            suspended: self.gate.suspended.clone(),
            error: self.ended.clone(),
        }
    }
}
