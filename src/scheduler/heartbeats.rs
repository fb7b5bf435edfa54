//! Marks a machine down when it has been silent for its time to live. Heartbeats are not stored.

use std::convert::Infallible;
use std::time::Duration;

use crate::control::{Controller, Timers, Turn};
use crate::model::{MachineId, Readiness, Timestamp};
use crate::store::{Change, MachineKey, MachineRecord, Store};

pub(crate) struct Heartbeats {
    time_to_live: Duration,
    /// Exactly the ready machines, but for the runner's own.
    expiries: Timers<MachineKey>,
}

impl Heartbeats {
    pub(crate) fn new(time_to_live: Duration) -> Self {
        Self { time_to_live, expiries: Timers::default() }
    }

    /// Renews the ready machines among `ids`, and returns the rest, which must register again.
    pub(crate) fn beat(&mut self, store: &Store, mut ids: Vec<MachineId>, now: Timestamp) -> Vec<MachineId> {
        ids.retain(|id| {
            let ready = store.find_machine(id).filter(|machine| machine.readiness == Readiness::Ready);
            if let Some(machine) = ready.filter(|machine| !machine.of_runner) {
                self.expiries.set(machine.id, now + self.time_to_live);
            }
            ready.is_none()
        });
        ids
    }

    fn note(&mut self, key: MachineKey, machine: Option<&MachineRecord>, now: Timestamp) {
        let ready =
            machine.is_some_and(|machine| machine.readiness == Readiness::Ready && !machine.of_runner);
        let expiry = self.expiries.get(&key).unwrap_or(now + self.time_to_live);
        self.expiries.set(key, ready.then_some(expiry));
    }
}

impl Controller for Heartbeats {
    type Effect = Infallible;
    type Outcome = Infallible;

    fn reset(&mut self, store: &Store, now: Timestamp) {
        self.expiries = Timers::default();
        store.machines.iter().for_each(|machine| self.note(machine.id, Some(machine), now));
    }

    fn observe(&mut self, store: &Store, change: &Change, now: Timestamp) {
        if let Change::Machine(key, _) = change {
            self.note(*key, store.machines.get(*key), now);
        }
    }

    fn postpone(&mut self, stall: Duration) {
        self.expiries.postpone(stall);
    }

    fn step(&mut self, turn: &mut Turn) {
        while let Some(key) = self.expiries.take(turn) {
            turn.write(|tx| {
                tx.update(key, |machine: &mut MachineRecord| machine.readiness = Readiness::Down)
            });
        }
    }

    fn deadline(&self) -> Option<Timestamp> {
        self.expiries.next()
    }
}
