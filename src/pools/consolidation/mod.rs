//! Consolidation: giving up machines whose work has a cheaper place.
//!
//! The [`watch`] says which machines are worth trying, and the [`planner`] finds steps for them, by a [`search`] on
//! a [`board`] of supposed moves. A step adds its new machines and marks the old ones as *vacating*, with a
//! machine for each allocation. The scheduler's mover makes those moves or calls them off, and the pool
//! removes a machine that it has emptied.
//!
//! Each step lowers the pool's cost or, where machines have no price, their number. So steps come to an end.

mod board;
mod dry_run;
mod planner;
mod search;
mod site;
mod watch;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use self::board::Place;
pub(crate) use self::planner::Catalog;
use self::planner::{Planner, Step};
use self::site::Origin;
pub(super) use self::watch::Watch;
use super::Pools;
use super::demand::Demand;
use super::forecast::Shape;
use super::growth::Growth;
use super::members::{Members, Phase, edit_member};
use crate::model::{AllocationId, EvaluationId, Life, Result, Timestamp};
use crate::rules;
use crate::store::{
    AllocationRecord, Change, MachineKey, MachineRecord, Member, PoolRecord, Store, Tx, stop_reason,
};

/// The least time between two searches of one pool.
const REST: Duration = Duration::from_secs(30);
/// A search begins with no further machine when it has tried this many moves. The next one goes on.
const MOST_TRIES: usize = 40_000;
/// Trying this many moves costs as much as handling one record.
const TRIES_PER_RECORD: usize = 4;
/// No step begins while one in this many of the pool's machines is being vacated.
const ONE_IN: usize = 10;
/// How many failures a status names.
const MOST_PROBLEMS: usize = 5;

/// A step as it is written.
struct Order {
    added: Vec<(Place, Shape)>,
    sources: Vec<MachineKey>,
    moves: Vec<(AllocationId, Place)>,
}

impl From<Step<'_>> for Order {
    fn from(step: Step) -> Self {
        let added = step.draft.sites.iter().filter_map(|(place, site)| match site.origin {
            Origin::Shape(shape) => Some((*place, shape.clone())),
            Origin::Machine(_) => None,
        });
        let moves = step.draft.moves().map(|it| (it.allocation, it.to)).collect();
        Self { added: added.collect(), moves, sources: step.sources }
    }
}

/// The name of the pool that has added the machine, or whose jobs it serves.
fn pool_of<'a>(store: &'a Store, machine: &'a MachineRecord) -> &'a str {
    let own = machine.member().and_then(|it| store.pools.get(it.pool));
    own.map_or(&machine.profile.pool, |it| &it.spec.name)
}

/// Whether a move has placed it. Once its predecessor is forgotten, any replacement outside a rollout counts.
fn was_moved(store: &Store, it: &AllocationRecord) -> bool {
    let reasons = [stop_reason::CONSOLIDATING, stop_reason::REBALANCING];
    let has_left = |id| match store.allocations.get(id) {
        Some(old) => reasons.contains(&&*old.detail().stop_reason),
        None => it.deployment.is_none(),
    };
    it.detail().moving.is_some() || it.previous.is_some_and(has_left)
}

/// Calls off the vacating that the pool no longer wants, or whose machine blocked work could use. Says whether
/// there was any.
pub(super) fn give_way(
    tx: &mut Tx,
    pool: &PoolRecord,
    members: &Members,
    blocked: &BTreeSet<EvaluationId>,
) -> bool {
    let mut kept = Vec::from_iter(members.phases().filter(|(_, it)| it.is_vacating()).map(|(key, _)| key));
    let is_wanted =
        pool.spec.consolidate && pool.life == Life::Alive && members.len() <= pool.spec.maximum as usize;
    if is_wanted && !kept.is_empty() {
        let demand = Demand::on(tx, &pool.spec.name, blocked);
        kept.retain(|key| demand.could_use(tx, &tx.machines[*key]));
    }
    for key in &kept {
        rules::keep_machine(tx, *key, String::new());
    }
    !kept.is_empty()
}

/// The machines that are to take work from those being vacated.
pub(super) fn awaiting<'a>(store: &'a Store, members: &'a Members) -> impl Iterator<Item = MachineKey> {
    let vacating = members.phases().filter(|(_, phase)| *phase == Phase::Vacating);
    vacating.filter_map(|(key, _)| store.machines[key].vacating()).flatten().map(|(_, to)| *to)
}

impl Pools {
    /// Begins, ends or renews the watch over a pool whose spec is new.
    pub(super) fn watch(&mut self, store: &Store, pool: &PoolRecord, now: Timestamp) {
        self.watches.remove(&pool.spec.name);
        if pool.spec.consolidate && pool.life == Life::Alive && self.setup.has_scheduler {
            let mut watch = Watch::new(pool.spec.idle_time);
            for machine in store.machines.iter().filter(|it| pool_of(store, it) == pool.spec.name) {
                watch.note_change(machine.id, now);
                let live = store.load(machine.id).live.keys().map(|id| &store.allocations[*id]);
                for it in live.filter(|it| was_moved(store, it)) {
                    watch.note_move(machine.id, it.created_at.min(now));
                }
            }
            self.watches.insert(pool.spec.name.clone(), (pool.id, watch));
        }
    }

    /// Tells the pool's watch of something, and has the pool looked at in time for it.
    fn tell(&mut self, pool: &str, news: impl FnOnce(&mut Watch)) {
        let Some((key, watch)) = self.watches.get_mut(pool) else { return };
        let before = watch.deadline();
        news(watch);
        if let Some(time) = watch.deadline().filter(|time| before.is_none_or(|before| *time < before))
            && let Some(watched) = self.watched.get(key)
            && self.looks.get(key).is_none_or(|next| time < next)
        {
            self.looks.set(*key, time.max(watched.rests_until));
        }
    }

    pub(super) fn observe_for_consolidation(&mut self, store: &Store, change: &Change, now: Timestamp) {
        let job = match change {
            _ if self.watches.is_empty() => None,
            Change::Machine(key, before) => {
                return self.watch_machine(store, *key, before.as_deref(), now);
            }
            Change::Allocation(id, before) => {
                let (before, after) = (before.as_deref(), store.allocations.get(*id));
                let [was_live, is_live] = [before, after].map(|it| it.is_some_and(AllocationRecord::is_live));
                let machine = after.or(before).and_then(|it| store.machines.get(it.machine));
                if let Some(machine) = machine.filter(|_| was_live != is_live) {
                    let note = match after.filter(|_| is_live).map(|it| it.detail().moving) {
                        Some(Some(_)) => Watch::note_move,
                        Some(None) => Watch::note_change,
                        None => Watch::note_departure,
                    };
                    self.tell(pool_of(store, machine), |watch| note(watch, machine.id, now));
                }
                let standing = |it: &AllocationRecord| (it.slot(), it.is_settled(), it.version);
                after.or(before).filter(|_| before.map(standing) != after.map(standing)).map(|it| it.job)
            }
            Change::Job(key, _) => Some(*key),
            Change::Deployment(id, _) => {
                store.deployments.get(*id).filter(|it| !it.status.is_active()).map(|it| it.job)
            }
            _ => None,
        };
        if let Some(job) = job.filter(|job| store.jobs.get(*job).is_some()) {
            self.tell(&store.current_version(job).spec.node_pool, |watch| watch.note_job(job));
        }
    }

    fn watch_machine(
        &mut self,
        store: &Store,
        key: MachineKey,
        before: Option<&MachineRecord>,
        now: Timestamp,
    ) {
        let after = store.machines.get(key);
        let [was_in, is_in] = [before, after].map(|it| it.map(|it| pool_of(store, it)));
        if let Some(pool) = was_in.filter(|_| was_in != is_in) {
            self.tell(pool, |watch| {
                watch.forget(key);
                watch.note_turnover();
            });
        }
        let Some((machine, pool)) = after.zip(is_in) else { return };
        self.tell(pool, |watch| {
            if before.is_some_and(|it| it.vacating().is_some()) && machine.vacating().is_none() {
                let has_failed = machine.member().is_some_and(|it| !it.vacating_failure.is_empty());
                watch.note_called_off(key, has_failed, now);
                watch.note_turnover();
            } else if was_in != is_in || before.and_then(MachineRecord::offer) != machine.offer() {
                watch.note_change(key, now);
            }
            if was_in != is_in {
                watch.note_turnover();
            }
        });
    }

    /// What the pool can buy at present.
    pub(crate) fn catalog(&self, store: &Store, pool: &PoolRecord) -> Result<Catalog> {
        let mut forecast = self.forecast(store, pool, &Demand::default())?;
        forecast.needs_devices = true;
        let shapes = match self.offerings.are_known {
            true => self.shapes_for_sale(&forecast),
            false => Err("the broker has yet to list its types and zones".into()),
        };
        let caveat = shapes.as_ref().err().map(|why| format!("no new machine was considered: {why}"));
        Ok(Catalog {
            pool: pool.id,
            types: self.offerings.types.clone(),
            shapes: shapes.unwrap_or_default(),
            caveat,
        })
    }

    /// Begins the steps that are due, unless the pool is busy growing. Returns when to look again for that.
    pub(super) fn consolidate(
        &mut self,
        tx: &mut Tx,
        pool: &mut PoolRecord,
        members: &mut Members,
        growth: &mut Growth,
    ) -> Option<Timestamp> {
        if pool.spec.consolidate && !self.setup.has_scheduler {
            growth.problems.push("consolidation needs the built-in scheduler".into());
        }
        let (key, mut watch) = self.watches.remove(&pool.spec.name)?;
        watch.catch_up(tx, tx.now);
        let room = members.len().div_ceil(ONE_IN).saturating_sub(members.count(Phase::is_vacating) as usize);
        // Whatever ends one of these has the pool looked at.
        let is_held = room == 0 || growth.is_growing || tx.fleet().braked;
        let is_informed = self.offerings.are_known && self.offerings.outdated_at.is_none_or(|it| it > tx.now);
        let not_before = watch.rests_until.max(pool.failures.not_before);
        let again = if !watch.has_due() || is_held {
            watch.next_calm()
        } else if not_before > tx.now {
            Some(not_before)
        } else if !is_informed {
            self.wants_refresh = true;
            None
        } else {
            if let Err(error) = self.begin_steps(tx, pool, members, &mut watch, room, growth) {
                growth.problems.push(error.to_string());
            }
            watch.rests_until = tx.now + REST;
            watch.deadline()
        };
        let paused = watch.paused(tx.now).filter_map(|key| tx.machines.get(key));
        let failures = paused.filter_map(|it| Some((&it.name, &it.member()?.vacating_failure)));
        let failures = failures.filter(|(_, why)| !why.is_empty()).take(MOST_PROBLEMS);
        growth
            .problems
            .extend(failures.map(|(name, why)| format!("machine {name} could not be vacated: {why}")));
        self.watches.insert(pool.spec.name.clone(), (key, watch));
        again
    }

    /// It stops when `room` more machines are being vacated.
    fn begin_steps(
        &self,
        tx: &mut Tx,
        pool: &mut PoolRecord,
        members: &mut Members,
        watch: &mut Watch,
        room: usize,
        growth: &mut Growth,
    ) -> Result<()> {
        let catalog = self.catalog(tx, pool)?;
        let machines = watch.machines(tx.now).filter_map(|(key, it)| Some((tx.machines.get(key)?, it)));
        let mut planner = Planner::new(tx, &catalog, machines);
        let orders = find_steps(&mut planner, watch, room);
        growth.cost += catalog.shapes.len() + planner.board.cost.get() / TRIES_PER_RECORD;

        for order in orders {
            let mut added = BTreeMap::new();
            for (place, shape) in order.added {
                let zones = Vec::from_iter(Some(shape.zone.clone()).filter(|it| !it.is_empty()));
                let member = Member { zone: shape.zone, ..Member::default() };
                let key = self.add_member(tx, pool, vec![shape.instance_type], &zones, member)?;
                members.add(key);
                added.insert(place, key);
            }
            let key = |place| if let Place::Machine(key) = place { key } else { added[&place] };
            for source in order.sources {
                let own = order.moves.iter().filter(|(id, _)| tx.allocations[*id].machine == source);
                let moves = own.map(|(id, to)| (*id, key(*to))).collect();
                edit_member(tx, source, |it| {
                    (it.vacating, it.vacating_failure) = (Some(moves), String::new())
                });
            }
        }
        Ok(())
    }
}

/// Tries each machine that is due alone, and then with others.
fn find_steps(planner: &mut Planner, watch: &mut Watch, room: usize) -> Vec<Order> {
    let mut steps: Vec<Step> = Vec::new();
    let goes_on = |planner: &Planner, steps: &[Step]| {
        planner.board.cost.get() < MOST_TRIES && steps.iter().map(|it| it.sources.len()).sum::<usize>() < room
    };
    // What was spent on the steps under way must not keep the first try from being made.
    planner.board.cost.set(0);
    for key in watch.choose(&planner.sources) {
        if !goes_on(planner, &steps) {
            break;
        }
        watch.due.remove(&key);
        match planner.alone(key) {
            Ok(step) => steps.push(step),
            Err(why) => watch.note_stay(key, &why),
        }
    }
    for key in planner.sources.clone() {
        if goes_on(planner, &steps) && watch.due_together.remove(&key) {
            steps.extend(planner.together(key));
        }
    }
    steps.into_iter().map(Order::from).collect()
}
