//! Pools: adds machines for blocked work, and removes those that are idle or broken.
//!
//! Each [`look`] at a pool works everything out afresh from the store. [`members`] sorts its machines,
//! [`removal`] has the reasons to give one up, and [`growth`] adds some: [`demand`] finds the blocked
//! work, [`forecast`] says what a new machine would offer, and [`packing`] chooses among those.
//! [`consolidation`] empties machines whose work has a cheaper place. Only how long each machine has
//! been as it is lives here alone, so every wait begins again when the
//! engine is reopened.
//!
//! Pools call no port. They write machines' records, on which the provisioner acts.

mod commands;
mod consolidation;
mod demand;
mod forecast;
mod growth;
mod learning;
mod look;
mod members;
mod packing;
mod removal;

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::time::Duration;

pub(crate) use self::consolidation::Catalog;
use self::consolidation::Watch;
use self::members::{Members, Phase};
use crate::control::{AT_ONCE, Controller, Offerings, Timers, Turn};
use crate::model::{EvaluationId, EvaluationStatus, Profile, Timestamp};
use crate::rules::Admission;
use crate::store::{Change, JobKey, MachineKey, PoolKey, PoolRecord, Store};

/// A look that handles more than this many records is followed by a rest, so that a large pool
/// takes a bounded share of the control loop however often its machines change.
const CHEAP_LOOK: usize = 500;
const REST_PER_RECORD: Duration = Duration::from_micros(100);

/// What the pools are told when the engine opens.
pub(crate) struct Setup {
    pub admission: Admission,
    pub region: String,
    /// What the broker says that its instances offer.
    pub profile: Option<Profile>,
    /// Whether the built-in scheduler is on, without which no work is moved.
    pub has_scheduler: bool,
}

pub(crate) struct Pools {
    setup: Setup,
    offerings: Offerings,
    /// Whether a pool has tried to grow since the offerings were last refreshed.
    wants_refresh: bool,
    watched: BTreeMap<PoolKey, Watched>,
    /// For those that consolidate, by name.
    watches: BTreeMap<String, (PoolKey, Watch)>,
    looks: Timers<PoolKey>,
    blocked: BTreeSet<EvaluationId>,
}

#[derive(Default)]
struct Watched {
    members: Members,
    rests_until: Timestamp,
}

impl Pools {
    pub(crate) fn new(setup: Setup) -> Self {
        let (offerings, watched, watches, looks, blocked) = Default::default();
        Self { setup, offerings, wants_refresh: false, watched, watches, looks, blocked }
    }

    /// Whether there are any, so that the offerings matter.
    pub(crate) fn are_used(&self) -> bool {
        !self.watched.is_empty()
    }

    pub(crate) fn set_offerings(&mut self, offerings: Offerings) {
        let before = std::mem::replace(&mut self.offerings, offerings);
        if before.answers != self.offerings.answers {
            if (before.types, before.zones) != (self.offerings.types.clone(), self.offerings.zones.clone()) {
                self.watches.values_mut().for_each(|(_, watch)| watch.note_offerings());
            }
            self.wake_all();
        }
    }

    /// Whether the broker should be asked again for what is outdated among the offerings.
    pub(crate) fn take_refresh_request(&mut self) -> bool {
        std::mem::take(&mut self.wants_refresh)
    }

    /// Has the pool looked at as soon as it has rested.
    fn wake(&mut self, key: PoolKey) {
        if let Some(watched) = self.watched.get(&key) {
            self.looks.set(key, watched.rests_until);
        }
    }

    /// The broker has answered about its zones or types, or the brake has moved.
    fn wake_all(&mut self) {
        for (key, watched) in self.watched.iter() {
            self.looks.set(*key, watched.rests_until);
        }
    }

    fn note_pool(&mut self, store: &Store, key: PoolKey, before: Option<&PoolRecord>, now: Timestamp) {
        if let Some(pool) = store.pools.get(key) {
            if before.is_none_or(|it| (&it.spec, it.life) != (&pool.spec, pool.life)) {
                self.watch(store, pool, now);
            }
            self.watched.entry(key).or_default();
            self.wake(key);
        } else {
            self.watched.remove(&key);
            self.watches.retain(|_, (of, _)| *of != key);
            self.looks.set(key, None);
        }
    }

    fn note_machine(&mut self, store: &Store, key: MachineKey, earlier_pool: Option<PoolKey>) {
        let present = store.machines.get(key).and_then(|machine| Some(machine.member()?.pool));
        let Some(pool) = present.or(earlier_pool) else { return };
        if let Some(Watched { members, .. }) = self.watched.get_mut(&pool) {
            if present.is_some() { members.add(key) } else { members.remove(key) }
        }
        self.wake(pool);
    }

    /// Of all that happens to allocations, only a machine's first and last concern its pool.
    fn note_load(&mut self, store: &Store, key: MachineKey, now: Timestamp) {
        let Some(machine) = store.machines.get(key) else { return };
        if let Some(pool) = machine.member().map(|member| member.pool)
            && self
                .watched
                .get_mut(&pool)
                .is_some_and(|it| it.members.note(key, Phase::of(store, machine, now)))
        {
            self.wake(pool);
        }
    }

    fn note_demand(&mut self, store: &Store, job: JobKey) {
        let concerns = |pool: &&PoolRecord| {
            pool.status.unplaced > 0
                || demand::versions(store, job).any(|version| version.spec.node_pool == pool.spec.name)
        };
        for pool in store.pools.iter().filter(concerns) {
            self.wake(pool.id);
        }
    }
}

impl Controller for Pools {
    type Effect = Infallible;
    type Outcome = Infallible;

    fn reset(&mut self, store: &Store, now: Timestamp) {
        (self.watched, self.watches, self.looks) = Default::default();
        for pool in store.pools.iter() {
            self.note_pool(store, pool.id, None, now);
        }
        for machine in store.machines.iter() {
            self.note_machine(store, machine.id, None);
        }
        let blocked = store.evaluations.iter().filter(|it| it.status == EvaluationStatus::Blocked);
        self.blocked = blocked.map(|it| it.id).collect();
    }

    fn observe(&mut self, store: &Store, change: &Change, now: Timestamp) {
        self.observe_for_consolidation(store, change, now);
        match change {
            Change::Pool(key, before) => self.note_pool(store, *key, before.as_deref(), now),
            Change::Fleet(..) => self.wake_all(),
            Change::Machine(key, before) => {
                self.note_machine(store, *key, before.as_ref().and_then(|it| Some(it.member()?.pool)));
            }
            Change::Evaluation(id, before) => {
                let blocked = store.evaluations.get(*id).filter(|it| it.status == EvaluationStatus::Blocked);
                let was_blocked = self.blocked.remove(id);
                self.blocked.extend(blocked.map(|it| it.id));
                let before = before.as_deref().filter(|_| was_blocked);
                if let Some(evaluation) = blocked.or(before)
                    && !blocked
                        .zip(before)
                        .is_some_and(|(it, before)| demand::is_unchanged(store, it, before))
                {
                    self.note_demand(store, evaluation.job);
                }
            }
            Change::Allocation(id, before) if !self.watched.is_empty() => {
                if let Some(allocation) = store.allocations.get(*id).or(before.as_deref()) {
                    self.note_load(store, allocation.machine, now);
                }
            }
            _ => {}
        }
    }

    fn postpone(&mut self, stall: Duration) {
        for watched in self.watched.values_mut() {
            watched.members.postpone(stall);
        }
    }

    fn step(&mut self, turn: &mut Turn) {
        while let Some(key) = self.looks.take(turn) {
            let Some(mut watched) = self.watched.remove(&key) else { continue };
            let (cost, again) = self.look(turn, key, &mut watched.members);
            turn.budget = turn.budget.saturating_sub(cost);
            let rest = REST_PER_RECORD.saturating_mul(cost.try_into().unwrap_or(u32::MAX));
            watched.rests_until = if cost > CHEAP_LOOK { turn.now + rest } else { AT_ONCE };
            self.looks.set(key, again.map(|time| time.max(watched.rests_until)));
            self.watched.insert(key, watched);
        }
    }

    /// What is blocked must be up to date.
    fn steps_last(&self) -> bool {
        true
    }

    fn deadline(&self) -> Option<Timestamp> {
        self.looks.next().filter(|_| !self.offerings.has_ended)
    }
}
