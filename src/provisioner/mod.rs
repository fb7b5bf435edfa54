//! The provisioner: gives each machine exactly one instance, and stops those that nobody wants.
//!
//! A machine's [`Stage`] is stored before the call that it leads to, so the store always says what
//! may have happened at the provider. [`Provisioner::classify`] reads a changed record and files it
//! under the one thing that it waits for; the queues here hold nothing that it cannot rebuild.

mod commands;
mod effect;
mod launch;
mod listing;
mod offerings;
mod pacing;
mod prepare;
mod removal;
mod retry;
mod settle;
mod sighting;
mod starts;
mod sweep;
mod zones;

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use rustc_hash::FxHashSet;

pub(crate) use self::commands::Switches;
pub(crate) use self::effect::{Effect, Outcome, Unprepared};
use self::listing::Listings;
use self::pacing::Gate;
pub(crate) use self::prepare::Preparation;
use self::prepare::Types;
use self::removal::{Stops, Target};
use self::starts::Starts;
use self::zones::Zones;
use crate::control::{AT_ONCE, Controller, OnError, Timers, Turn, announce_failure, earliest};
use crate::model::{Life, MachineConstraints, Notice, NoticeKind, ProvisionerSettings, Result, Timestamp};
use crate::rules::Admission;
use crate::store::{Change, MachineKey, Provision, Stage, Store};

/// The subject of notices that are about no one machine.
const NAME: &str = "provisioner";

/// What the provisioner is told when the engine opens.
pub(crate) struct Setup {
    pub settings: ProvisionerSettings,
    pub admission: Admission,
    pub region: String,
    /// Whether the broker makes at most one instance for a token.
    pub is_idempotent: bool,
    pub on_error: OnError,
    /// How many starts may run at once, apart from those that hang.
    pub workers: usize,
    /// The same with those that hang.
    pub most_starts: usize,
}

pub(crate) struct Provisioner {
    setup: Setup,
    /// The error that ended it. It still records what calls in flight bring back.
    ended: Option<String>,
    gate: Gate,
    zones: Zones,
    types: Types,
    work: Work,
    stops: Stops,
    listings: Listings,
    /// How often the broker has answered about its zones or types.
    answers: u64,
    effects: VecDeque<Effect>,
    /// The time of the last step, and whether it ran out of budget.
    stepped: (Timestamp, bool),
}

/// What each machine without an instance waits for.
#[derive(Default)]
struct Work {
    changed: BTreeSet<MachineKey>,
    /// Whether the host added or removed a machine since the last batch was processed.
    batch: bool,
    timers: Timers<MachineKey>,
    to_prepare: BTreeSet<MachineKey>,
    preparing: FxHashSet<MachineKey>,
    to_launch: BTreeSet<MachineKey>,
    /// Launches that can go only to zones in which starts hang.
    held: BTreeSet<MachineKey>,
    calling: Starts,
    /// Launches that this engine heard were pending, so that their completion will come.
    awaited: FxHashSet<MachineKey>,
    /// Launches that are under way or in doubt.
    in_flight: FxHashSet<MachineKey>,
}

/// The provisioner's part of a machine, if it still exists and has one.
fn provision(store: &Store, key: MachineKey) -> Option<&Provision> {
    store.machines.get(key)?.provision.as_deref()
}

impl Provisioner {
    pub(crate) fn new(setup: Setup) -> Result<Self> {
        setup.settings.validate()?;
        setup.admission.with_fallbacks(&MachineConstraints::default())?;
        Ok(Self {
            setup,
            ended: None,
            gate: Gate::default(),
            zones: Zones::default(),
            types: Types::default(),
            work: Work::default(),
            stops: Stops::default(),
            listings: Listings::default(),
            answers: 0,
            effects: VecDeque::new(),
            stepped: (AT_ONCE, false),
        })
    }

    /// Zones are chosen only for launches that a worker is about to take, so that the rest profit
    /// from what those find out.
    pub(crate) fn set_workers(&mut self, workers: usize) {
        self.setup.workers = workers;
        self.stepped.1 = true;
    }

    /// Files a machine under what it now waits for.
    fn classify(&mut self, turn: &mut Turn, key: MachineKey) {
        let was_queued = self.work.to_launch.remove(&key) || self.work.held.remove(&key);
        self.work.to_prepare.remove(&key);
        self.work.timers.set(key, None);
        let stage = provision(turn.store, key).map(|provision| provision.stage);
        self.track_launch(key, stage, turn.now);
        let Some(stage) = stage else { return self.stops.forget(Target::Machine(key)) };
        let machine = &turn.store.machines[key];
        let is_prepared = provision(turn.store, key).is_some_and(|it| it.prepared.is_some());
        match stage {
            Stage::Pending(deadline) if deadline <= turn.now => {
                self.doubt(turn, key, "the launch was not completed in time");
            }
            Stage::Pending(deadline) => self.work.timers.set(key, deadline),
            // A removal waits for the launch, whose instance it will have to stop.
            Stage::Calling | Stage::Unknown(_) => {}
            _ if machine.life != Life::Alive => self.retire(turn, key),
            Stage::Due(time) | Stage::Failed(Some(time)) if time > turn.now => {
                self.work.timers.set(key, time)
            }
            Stage::Failed(Some(_)) => self.start_afresh(turn, key),
            Stage::Failed(None) => {}
            Stage::Recorded(_) => self.zones.note_instance(machine),
            Stage::New | Stage::Due(_) if is_prepared => {
                self.work.to_launch.insert(key);
                if !was_queued {
                    self.zones.refresh_if_older(self.setup.settings.zone_cache, turn.now);
                }
            }
            Stage::New | Stage::Due(_) if self.work.preparing.contains(&key) => {}
            Stage::New | Stage::Due(_) => {
                self.work.to_prepare.insert(key);
                self.types.refresh_if_old(turn.now);
            }
        }
    }

    /// Counts a launch that is under way, and has one that nobody will answer looked for.
    fn track_launch(&mut self, key: MachineKey, stage: Option<Stage>, now: Timestamp) {
        let is_new = match stage {
            Some(Stage::Calling | Stage::Pending(_) | Stage::Unknown(_)) => self.work.in_flight.insert(key),
            _ => {
                self.work.in_flight.remove(&key);
                self.work.awaited.remove(&key);
                return self.listings.doubts.set(key, None);
            }
        };
        let settled_at = match stage {
            Some(Stage::Unknown(time)) => Some(time),
            Some(Stage::Calling) if !self.work.calling.contains(&key) => {
                self.listings.doubts.get(&key).or(Some(now + self.setup.settings.listing_lag))
            }
            _ => None,
        };
        if is_new || (settled_at.is_some() && self.listings.doubts.get(&key).is_none()) {
            self.listings.lookup.want(now);
        }
        self.listings.doubts.set(key, settled_at);
    }

    /// Reports a failed call that will be repeated, or ends with `fatal` before its cause.
    fn call_failed(&mut self, turn: &mut Turn, subject: &str, fatal: &str, message: String) {
        let on_error = self.setup.on_error;
        let error = if on_error == OnError::Stop { format!("{fatal}{message}") } else { message };
        if self.ended.is_none() && announce_failure(turn, on_error, NAME, subject, &error).is_break() {
            self.ended = Some(error);
        }
    }
}

impl Controller for Provisioner {
    type Effect = Effect;
    type Outcome = Outcome;

    fn reset(&mut self, store: &Store, _: Timestamp) {
        let machines = store.machines.iter().filter(|machine| machine.provision.is_some());
        let changed: BTreeSet<_> = machines.map(|machine| machine.id).collect();
        self.work = Work { batch: !changed.is_empty(), changed, ..Work::default() };
        self.stops = Stops::default();
        for mark in store.marks.iter() {
            self.stops.note_mark(store, mark.id);
        }
        self.listings.reset();
        self.zones = Zones::default();
        self.types = Types::default();
        self.effects.clear();
        self.stepped.1 = true;
    }

    fn observe(&mut self, store: &Store, change: &Change, _: Timestamp) {
        match change {
            Change::Machine(key, before) => {
                let (before, after) = (before.as_deref(), store.machines.get(*key));
                if after.or(before).is_some_and(|machine| machine.provision.is_some()) {
                    self.work.changed.insert(*key);
                    self.work.batch |= before.is_none_or(|before| {
                        before.life == Life::Alive && after.is_none_or(|after| after.life != Life::Alive)
                    });
                }
            }
            Change::Mark(key, _) => self.stops.note_mark(store, *key),
            Change::Fleet(..) => {}
            _ => return,
        }
        self.stepped.1 = true;
    }

    fn handle(&mut self, turn: &mut Turn, outcome: Outcome) {
        self.stepped.1 = true;
        if matches!(outcome, Outcome::Zones(_) | Outcome::Types(_)) {
            self.answers += 1;
        }
        match outcome {
            Outcome::Zones(result) => self.handle_zones(turn, result),
            Outcome::Located(result) => self.handle_located(turn, result),
            Outcome::Types(result) => self.handle_types(turn, result),
            Outcome::Listed { asked_at, result } => self.handle_listing(turn, asked_at, result),
            Outcome::Prepared { machine, constraints, result } => {
                self.handle_prepared(turn, machine, &constraints, result)
            }
            Outcome::Status { machine, call, message } => launch::show_status(turn, machine, call, &message),
            Outcome::Started { machine, call, token, result } => {
                self.handle_started(turn, machine, call, &token, result);
            }
            Outcome::Completed { token, result } => {
                if let Err(error) = self.complete(turn, &token, result) {
                    turn.notices.push(Notice::new(NoticeKind::CallFailed, NAME, error.to_string()));
                }
            }
            Outcome::Stopped { ids, result } => self.handle_stopped(turn, &ids, result),
        }
    }

    fn postpone(&mut self, stall: Duration) {
        self.work.calling.postpone(stall);
    }

    fn step(&mut self, turn: &mut Turn) {
        self.stepped = (turn.now, false);
        if self.ended.is_some() {
            return;
        }
        self.note_hanging_zones(turn);
        // Launches go first as well, so that neither a long batch nor a stream of them holds back
        // machines whose zones have just arrived.
        if self.listings.has_classified_all {
            self.launch_due(turn);
        }
        while let Some(key) = self.work.timers.take(turn) {
            self.classify(turn, key);
        }
        while let Some(&key) = self.work.changed.first().filter(|_| turn.spend()) {
            self.work.changed.remove(&key);
            self.classify(turn, key);
        }
        if self.work.changed.is_empty() && std::mem::take(&mut self.work.batch) {
            self.listings.want_first(turn.now);
            let message = "looked at every machine that was added or removed";
            turn.notices.push(Notice::new(NoticeKind::ProcessedMachines, NAME, message));
        }
        self.listings.has_classified_all |= self.work.changed.is_empty();
        self.stop_due(turn);
        if self.gate.is_open(turn.now) && self.listings.has_classified_all {
            self.list_if_due(turn);
            self.look_up_zones(turn);
            self.prepare_due(turn);
            self.launch_due(turn);
        }
        self.stepped.1 |= turn.budget == 0;
    }

    fn poll_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    fn deadline(&self) -> Option<Timestamp> {
        let (last, has_more) = self.stepped;
        if self.ended.is_some() || has_more {
            return self.ended.is_none().then_some(AT_ONCE);
        }
        let calls = match self.gate.is_open(last) {
            true => earliest([self.next_listing(), self.zones.deadline(), self.types.lookup.deadline()]),
            false => self.gate.opens_at(),
        };
        let hanging = self.work.calling.deadline(&self.setup.settings);
        earliest([self.work.timers.next(), self.stops.deadline(), calls, hanging])
    }
}
