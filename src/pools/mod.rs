//! Pools: adds machines for blocked work, and removes those that are idle or broken.
//!
//! Each look at a pool works everything out afresh from the store: [`roll`] sorts its machines,
//! [`demand`] finds the blocked work, [`forecast`] says what a new machine would offer, [`packing`]
//! chooses machines, and [`look`] writes the result. Only how long each machine has been as it is
//! lives here alone, so every wait begins again when the engine is reopened.

mod demand;
mod forecast;
mod look;
mod packing;
mod roll;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use self::roll::{Phase, Roll};
use super::Provisioner;
use crate::control::{AT_ONCE, Timers, Turn};
use crate::model::{Commit, Error, EvaluationId, EvaluationStatus, Life, PoolSpec, Result, Timestamp};
use crate::store::{Change, JobKey, MachineKey, PoolKey, PoolRecord, Setbacks, Store, Tx};

const MAX_POOLS: usize = 1000;
/// A look that handles more than this many records is followed by a rest, so that a large pool
/// takes a bounded share of the control loop however often its machines change.
const CHEAP_LOOK: usize = 500;
const REST_PER_RECORD: Duration = Duration::from_micros(100);

#[derive(Default)]
pub(super) struct Pools {
    watched: BTreeMap<PoolKey, Watched>,
    looks: Timers<PoolKey>,
    blocked: BTreeSet<EvaluationId>,
}

#[derive(Default)]
struct Watched {
    roll: Roll,
    rests_until: Timestamp,
}

impl Pools {
    pub(super) fn reset(&mut self, store: &Store) {
        *self = Self::default();
        store.pools.iter().for_each(|pool| self.note_pool(store, pool.id));
        store.machines.iter().for_each(|machine| self.note_machine(store, machine.id, None));
        let blocked = store.evaluations.iter().filter(|it| it.status == EvaluationStatus::Blocked);
        self.blocked = blocked.map(|it| it.id).collect();
    }

    pub(super) fn observe(&mut self, store: &Store, change: &Change, now: Timestamp) {
        match change {
            Change::Pool(key, _) => self.note_pool(store, *key),
            Change::Fleet(..) => self.wake_all(),
            Change::Machine(key, before) => {
                self.note_machine(store, *key, before.as_ref().and_then(|it| Some(it.member()?.pool)));
            }
            Change::Evaluation(id, before) => {
                let blocked = store.evaluations.get(*id).filter(|it| it.status == EvaluationStatus::Blocked);
                let was_blocked = self.blocked.remove(id);
                self.blocked.extend(blocked.map(|it| it.id));
                if let Some(evaluation) = blocked.or(before.as_deref().filter(|_| was_blocked)) {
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

    pub(super) fn postpone(&mut self, stall: Duration) {
        self.watched.values_mut().for_each(|watched| watched.roll.postpone(stall));
    }

    /// Has the pool looked at as soon as it has rested.
    fn wake(&mut self, key: PoolKey) {
        if let Some(watched) = self.watched.get(&key) {
            self.looks.set(key, watched.rests_until);
        }
    }

    /// The broker has answered about its zones or types, or the brake has moved.
    pub(super) fn wake_all(&mut self) {
        self.watched.iter().for_each(|(key, watched)| self.looks.set(*key, watched.rests_until));
    }

    fn note_pool(&mut self, store: &Store, key: PoolKey) {
        if store.pools.get(key).is_some() {
            self.watched.entry(key).or_default();
            self.wake(key);
        } else {
            self.watched.remove(&key);
            self.looks.set(key, None);
        }
    }

    fn note_machine(&mut self, store: &Store, key: MachineKey, earlier_pool: Option<PoolKey>) {
        let present = store.machines.get(key).and_then(|machine| Some(machine.member()?.pool));
        let Some(pool) = present.or(earlier_pool) else { return };
        if let Some(Watched { roll, .. }) = self.watched.get_mut(&pool) {
            if present.is_some() { roll.enter(key) } else { roll.strike(key) }
        }
        self.wake(pool);
    }

    /// Of all that happens to allocations, only a machine's first and last concern its pool.
    fn note_load(&mut self, store: &Store, key: MachineKey, now: Timestamp) {
        let Some(machine) = store.machines.get(key) else { return };
        if let Some(pool) = machine.member().map(|member| member.pool)
            && self.watched.get_mut(&pool).is_some_and(|it| it.roll.note(key, Phase::of(store, machine, now)))
        {
            self.wake(pool);
        }
    }

    fn note_demand(&mut self, store: &Store, job: JobKey) {
        let concerns = |pool: &&PoolRecord| {
            pool.status.unplaced > 0
                || demand::versions(store, job).any(|version| version.spec.node_pool == pool.spec.name)
        };
        store.pools.iter().filter(concerns).for_each(|pool| self.wake(pool.id));
    }
}

impl Provisioner {
    /// Creates a pool or replaces its spec, which is valid in itself.
    pub(crate) fn set_pool(&self, tx: &mut Tx, spec: PoolSpec) -> Result<Commit> {
        self.check_running()?;
        let name = &spec.name;
        let checked = self.pool_constraints(&spec).and_then(|_| forecast::in_zones(&spec, &spec.zones));
        checked
            .and_then(|constraints| self.setup.rules.validate(&constraints))
            .map_err(|error| Error::Invalid(format!("pool {name:?}: {error}")))?;
        match tx.find_pool(name).map(|pool| (pool.id, pool.life)) {
            Some((key, Life::Alive)) if *tx.pools[key].spec == spec => {}
            Some((key, Life::Alive)) => tx.update(key, |pool: &mut PoolRecord| {
                pool.generation += u32::from(!pool.spec.makes_the_same_as(&spec));
                (pool.spec, pool.samples, pool.setbacks) = (Arc::new(spec), Vec::new(), Setbacks::default());
            }),
            Some(_) => return Err(Error::Conflict(format!("pool {name:?} is being removed"))),
            None if tx.pools.len() >= MAX_POOLS => {
                return Err(Error::Limit(format!("there may be at most {MAX_POOLS} pools")));
            }
            None => drop(tx.insert(|id| PoolRecord { id, spec: Arc::new(spec), ..PoolRecord::default() })),
        }
        Ok(Commit::default())
    }

    pub(crate) fn remove_pool(&self, tx: &mut Tx, name: &str) -> Result<Commit> {
        self.check_running()?;
        tx.update(tx.pool(name)?.id, |pool: &mut PoolRecord| pool.life = Life::Dying);
        Ok(Commit::default())
    }

    /// When to call [`Self::step_pools`] if nothing else happens.
    pub(crate) fn pools_deadline(&self) -> Option<Timestamp> {
        self.pools.looks.next().filter(|_| self.ended.is_none())
    }

    /// Looks at the pools that are due. What is blocked must be up to date, so the scheduler must
    /// have nothing left to do.
    pub(crate) fn step_pools(&mut self, turn: &mut Turn) {
        while let Some(key) = self.pools.looks.take(turn) {
            let Some(mut watched) = self.pools.watched.remove(&key) else { continue };
            let (cost, again) = self.look_at_pool(turn, key, &mut watched.roll);
            turn.budget = turn.budget.saturating_sub(cost);
            let rest = REST_PER_RECORD.saturating_mul(cost.try_into().unwrap_or(u32::MAX));
            watched.rests_until = if cost > CHEAP_LOOK { turn.now + rest } else { AT_ONCE };
            self.pools.looks.set(key, again.map(|time| time.max(watched.rests_until)));
            self.pools.watched.insert(key, watched);
        }
    }
}
