//! Finds the machines that have been silent for their time to live. Heartbeats are not stored.
//!
//! Agents beat at different moments, so when all are cut off their times run out one after another.
//! Before the first is called overdue, all that have missed a beat are therefore marked late.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use crate::control::{AT_ONCE, Controller, Timers, Turn};
use crate::model::{MachineId, Readiness, Timestamp};
use crate::rules;
use crate::store::{Change, MachineKey, MachineRecord, Observer, Silence, Store, Tx};

pub(crate) struct Heartbeats {
    time_to_live: Duration,
    /// Exactly the machines that it watches and that are not overdue.
    expiries: Timers<MachineKey>,
    /// From when each has missed a beat, until it is marked.
    misses: Timers<MachineKey>,
    /// The time between the last two beats of those that may be silent for half a time to live
    /// without having missed one.
    slow: BTreeMap<MachineKey, Duration>,
    /// Those that have beaten since the last step, and whose records say that they were missed.
    heard: Vec<MachineKey>,
    /// Expiries wait until then, for the slow ones' beats or for the rest of a recovery.
    waits_until: Timestamp,
}

impl Heartbeats {
    pub(crate) fn new(time_to_live: Duration) -> Self {
        Self {
            time_to_live,
            expiries: Timers::default(),
            misses: Timers::default(),
            slow: BTreeMap::new(),
            heard: Vec::new(),
            waits_until: AT_ONCE,
        }
    }

    /// Renews the ready machines among `ids`, and returns the rest, which must register again.
    pub(crate) fn beat(&mut self, store: &Store, mut ids: Vec<MachineId>, now: Timestamp) -> Vec<MachineId> {
        ids.retain(|id| {
            let ready = store.find_machine(id).filter(|machine| machine.readiness == Readiness::Ready);
            let Some(machine) = ready else { return true };
            if machine.is_watched_by(Observer::Heartbeats) {
                self.note_return(store, machine.id, now);
                self.renew(machine.id, now);
                if !machine.doubts.is_empty() {
                    self.heard.push(machine.id);
                }
            }
            false
        });
        ids
    }

    /// If most machines have missed a beat and one comes back before any time is up, that was an outage
    /// too. The others get a time to live to follow it.
    fn note_return(&mut self, store: &Store, key: MachineKey, now: Timestamp) {
        if self.waits_until < now
            && self.misses.get(&key).is_some_and(|time| time <= now)
            && rules::would_doubt_heartbeats(store, self.misses.count_due(now))
        {
            self.waits_until = now + self.time_to_live;
        }
    }

    fn renew(&mut self, key: MachineKey, now: Timestamp) {
        let (whole, half) = (self.time_to_live, self.time_to_live / 2);
        let interval = whole.saturating_sub(self.expiries.get(&key).map_or(whole, |time| time.since(now)));
        let with_jitter = interval.saturating_add(interval / 4);
        let patience = with_jitter.max(half).saturating_add(Duration::from_nanos(1));
        self.expiries.set(key, now + whole);
        self.misses.set(key, now + patience.min(whole));
        match with_jitter > half {
            true => self.slow.insert(key, interval),
            false => self.slow.remove(&key),
        };
    }

    fn note(&mut self, key: MachineKey, machine: Option<&MachineRecord>, now: Timestamp) {
        let is_overdue = |it: &MachineRecord| it.silence(Observer::Heartbeats).is_some_and(Silence::is_due);
        if machine.is_none_or(|it| !it.is_watched_by(Observer::Heartbeats) || is_overdue(it)) {
            self.expiries.set(key, None);
            self.misses.set(key, None);
            self.slow.remove(&key);
        } else if self.expiries.get(&key).is_none() {
            self.renew(key, now);
        }
    }

    /// Whether it is too early to tell if the machine that ran out at `expiry` was cut off with most
    /// others, because those that beat slowly have not been heard since its first missed beat.
    fn is_too_early(&self, store: &Store, expiry: Timestamp) -> bool {
        let tips = |more| rules::would_doubt_heartbeats(store, more);
        let is_awaited = |(key, interval): &(&MachineKey, &Duration)| {
            self.misses.get(key).is_some() && self.expiries.get(key) < Some(expiry + **interval)
        };
        !tips(0) && tips(self.slow.len()) && tips(self.slow.iter().filter(is_awaited).count())
    }
}

/// A machine that sends a heartbeat is there, whatever listings say.
fn hear(machine: &mut MachineRecord) {
    machine.set_silence(Observer::Heartbeats, None);
    if machine.silence(Observer::Listings).is_some() {
        machine.set_silence(Observer::Listings, Silence::Answered);
    }
}

fn mark(tx: &mut Tx, key: MachineKey, silence: Silence) {
    tx.update(key, |machine: &mut MachineRecord| machine.set_silence(Observer::Heartbeats, silence));
}

impl Controller for Heartbeats {
    type Effect = Infallible;
    type Outcome = Infallible;

    fn reset(&mut self, store: &Store, now: Timestamp) {
        *self = Self::new(self.time_to_live);
        for machine in store.machines.iter() {
            self.note(machine.id, Some(machine), now);
        }
    }

    fn observe(&mut self, store: &Store, change: &Change, now: Timestamp) {
        if let Change::Machine(key, _) = change {
            self.note(*key, store.machines.get(*key), now);
        }
    }

    fn postpone(&mut self, stall: Duration) {
        self.expiries.postpone(stall);
        self.misses.postpone(stall);
    }

    fn step(&mut self, turn: &mut Turn) {
        turn.write(|tx| {
            for key in std::mem::take(&mut self.heard) {
                if tx.machines.get(key).is_some() {
                    tx.update(key, hear);
                }
            }
        });
        if self.deadline().is_none_or(|time| time > turn.now) {
            return;
        }
        turn.write(|tx| {
            while let Some(key) = self.misses.pop(tx.now) {
                mark(tx, key, Silence::Late);
            }
        });
        let mut judged = None;
        while let Some(expiry) = self.expiries.next().filter(|time| *time <= turn.now) {
            if judged.replace(expiry) != Some(expiry) && self.is_too_early(turn.store, expiry) {
                self.waits_until = turn.now + self.time_to_live / 10;
                return;
            }
            let Some(key) = self.expiries.take(turn) else { return };
            turn.write(|tx| mark(tx, key, Silence::Overdue));
        }
    }

    fn deadline(&self) -> Option<Timestamp> {
        let expiry = self.expiries.next().map(|time| time.max(self.waits_until));
        if self.heard.is_empty() { expiry } else { Some(AT_ONCE) }
    }
}
