//! One look at one pool: what it gives up, what it adds, and what it then says of itself.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::demand::Demand;
use super::forecast::{Shape, in_zones};
use super::packing::{Bin, Packing};
use super::roll::{Phase, Roll, edit_member, place, provision};
use crate::control::{AT_ONCE, Turn, earliest};
use crate::model::{Life, MachineId, PoolStatus, Result, Timestamp};
use crate::provisioner::Provisioner;
use crate::rules;
use crate::store::{MachineKey, Member, PoolKey, PoolRecord, Store, Tx};

/// How many machines one look adds. The next look adds more.
const MOST_ADDED: usize = 2000;
/// How many groups a status explains.
const MOST_PROBLEMS: usize = 20;
/// How often a pool with problems asks whether the broker has other zones or types.
const ASK_AGAIN: Duration = Duration::from_secs(60);

/// What came of trying to grow.
#[derive(Default)]
struct Growth {
    /// The machines that blocked work counts on.
    wanted: BTreeSet<MachineKey>,
    crowded_out: u32,
    problems: Vec<String>,
    cost: usize,
}

impl Provisioner {
    /// Returns how many records it handled, and when to look again if nothing changes.
    pub(super) fn look_at_pool(
        &mut self,
        turn: &mut Turn,
        key: PoolKey,
        roll: &mut Roll,
    ) -> (usize, Option<Timestamp>) {
        let (now, random) = (turn.now, &mut *turn.random);
        rules::write(turn.store, now, |tx| {
            let mut pool = tx.pools[key].clone();
            let (spec, is_alive) = (pool.spec.clone(), pool.life == Life::Alive);
            if !is_alive && roll.len() == 0 {
                tx.remove::<PoolRecord>(key);
                return (1, None);
            }
            roll.call(tx, now);
            let is_braked = tx.fleet().braked;
            roll.mind_brake(tx, &spec);
            roll.learn(tx, &mut pool);
            roll.weed(tx, &mut pool, random);
            roll.call(tx, now);
            if !is_braked {
                roll.trim(tx, &spec, if is_alive { spec.maximum } else { 0 });
            }
            roll.call(tx, now);

            let demand = Demand::on(tx, &spec.name, &self.pools.blocked);
            let unplaced = demand.unplaced();
            let mut growth = Growth::default();
            let suspected = roll.phases().filter(|(key, _)| tx.is_suspected(*key)).count();
            if suspected > 0 {
                growth.problems.push(format!(
                    "no machine is added or removed while {suspected} of the pool's are suspected"
                ));
            } else if is_alive && (unplaced > 0 || roll.count(Phase::stays) < spec.minimum) {
                if let Err(error) = self.grow(tx, &mut pool, roll, demand, &mut growth) {
                    growth.problems.push(error.to_string());
                }
                growth.problems.extend(troubles(tx, &pool, roll));
            }
            let is_explained = self.gate.suspended.is_some() && !growth.problems.is_empty();
            let stalled = roll.stalled(tx).next().filter(|_| !is_explained);
            growth
                .problems
                .extend(stalled.map(|it| format!("machine {} is {}", it.name, provision(it).message)));
            if suspected == 0 {
                roll.cancel_stalled(tx, &pool, &growth.wanted);
            }
            roll.shrink(tx, &spec, &growth.wanted, growth.crowded_out);
            roll.release(tx, &spec);
            roll.call(tx, now);

            let again = earliest([
                roll.deadline(&spec, now),
                Some(pool.setbacks.not_before).filter(|time| *time > now),
                (!growth.problems.is_empty()).then(|| now + ASK_AGAIN),
                (!is_braked && roll.count(|phase| phase == Phase::Drained) > 0).then_some(AT_ONCE),
            ]);
            pool.status = PoolStatus { unplaced, problems: growth.problems, ..roll.status() };
            tx.update(key, |stored: &mut PoolRecord| *stored = pool);
            (roll.len() + self.pools.blocked.len() / 16 + growth.cost, again)
        })
    }

    /// Adds the machines that blocked work and the minimum call for.
    fn grow(
        &mut self,
        tx: &mut Tx,
        pool: &mut PoolRecord,
        roll: &mut Roll,
        demand: Demand,
        growth: &mut Growth,
    ) -> Result<()> {
        self.types.refresh_if_old(tx.now);
        self.zones.refresh_if_older(self.setup.settings.zone_cache.max(ASK_AGAIN), tx.now);
        self.stepped.1 = true;
        let lookups = [&self.types.lookup, &self.zones.lookup];
        let failure = self.gate.suspended.as_ref().or(lookups.iter().find_map(|it| it.error.as_ref()));
        growth.problems.extend(failure.map(|why| format!("the broker is failing: {why}")));
        if lookups.iter().any(|lookup| lookup.answered.is_none()) {
            growth.wanted.extend(roll.phases().map(|(key, _)| key));
            return Ok(());
        }
        let may_add = pool.setbacks.not_before <= tx.now && !lookups.iter().any(|lookup| lookup.is_awaited());

        let packing = self.pack(tx, pool, roll, demand, growth)?;
        let (new, existing): (Vec<&Bin>, Vec<&Bin>) =
            packing.bins.iter().partition(|it| it.machine.is_none());
        for (key, shares) in existing.into_iter().filter_map(|bin| Some((bin.machine?, packing.shares(bin))))
        {
            if !shares.is_empty() {
                growth.wanted.insert(key);
                edit_member(tx, key, |member| member.shares = shares);
            }
        }
        for bin in new.into_iter().take(if may_add { MOST_ADDED } else { 0 }) {
            roll.enter(self.add_member(tx, pool, &packing, bin)?);
        }
        Ok(())
    }

    fn pack(
        &self,
        store: &Store,
        pool: &PoolRecord,
        roll: &Roll,
        demand: Demand,
        growth: &mut Growth,
    ) -> Result<Packing> {
        let tasks = demand.needs.iter().flat_map(|need| &need.wish.group().tasks);
        let forecast = self.forecast(pool, tasks.map(|task| task.driver.clone()).collect())?;
        let shapes =
            self.shapes_for_sale(&forecast).map_err(|why| growth.problems.push(why)).unwrap_or_default();
        growth.cost = (shapes.len() * (1 + demand.needs.len()) + demand.unplaced() as usize) / 16;

        let staying =
            || roll.phases().filter(|(_, it)| it.stays()).map(|(key, it)| (&store.machines[key], it));
        let mut population = BTreeMap::new();
        staying().for_each(|(machine, _)| *population.entry(place(machine).1.to_string()).or_default() += 1);
        let headroom = pool.spec.maximum.saturating_sub(roll.len() as u32);
        let mut packing = Packing::new(demand, shapes, headroom, population);
        let mut expected: BTreeMap<(&str, &str), Shape> = BTreeMap::new();
        for (machine, phase) in staying().filter(|(machine, _)| !machine.ineligible) {
            // An empty one counts too: if the scheduler passed it over, another like it would not help.
            if (phase.is_starting() || matches!(phase, Phase::Held | Phase::Empty | Phase::Stopping))
                && let Some(member) = machine.member()
            {
                let (kind, zone) = place(machine);
                let mut shape =
                    expected.entry((kind, zone)).or_insert_with(|| forecast.shape(kind, zone)).clone();
                if !phase.is_starting() {
                    (shape.id, shape.profile) = (machine.name.clone(), machine.profile.clone());
                }
                packing.count_on(machine.id, shape, &member.shares);
            }
        }
        packing.pack(pool.spec.maximum);
        let coming = roll.count(Phase::stays) + headroom - packing.headroom;
        (coming..pool.spec.minimum).take(MOST_ADDED).take_while(|_| packing.add_spare()).for_each(drop);

        let unexplained = packing.problems.len().saturating_sub(MOST_PROBLEMS);
        growth.problems.extend(packing.problems.drain(..).take(MOST_PROBLEMS));
        growth
            .problems
            .extend((unexplained > 0).then(|| format!("{unexplained} more groups get no machines")));
        growth.crowded_out = packing.crowded_out;
        Ok(packing)
    }

    fn add_member(
        &self,
        tx: &mut Tx,
        pool: &mut PoolRecord,
        packing: &Packing,
        bin: &Bin,
    ) -> Result<MachineKey> {
        let named = |number| (number, MachineId::from(format!("{}-{number}", pool.spec.name)));
        let mut names = (pool.numbered + 1..).map(named);
        let (number, id) = names.find(|(_, id)| tx.find_machine(id).is_none()).expect("some id is free");
        let (types, zones) = packing.alternatives(bin);
        let mut spec = pool.spec.machine(id.clone()).constraints(in_zones(&pool.spec, &zones)?);
        if !self.types.known.is_empty() {
            spec.instance_types = types;
        }
        self.add_one(tx, spec)?;
        pool.numbered = number;
        let member = Member {
            pool: pool.id,
            generation: pool.generation,
            profile: Arc::new(pool.spec.profile.clone()),
            zone: packing.shape(bin).zone.clone(),
            shares: packing.shares(bin),
            held: bin.is_spread,
            leaving: false,
        };
        let key = tx.machine(&id)?.id;
        tx.update_provision(key, |it| it.member = Some(member));
        Ok(key)
    }
}

/// What holds up the oldest start that is in trouble, and what became of the last that was given up.
fn troubles(store: &Store, pool: &PoolRecord, roll: &Roll) -> Vec<String> {
    let starting = roll.phases().filter(|(_, phase)| *phase == Phase::Starting);
    let mut starts = starting.map(|(key, _)| provision(&store.machines[key]));
    let troubled = starts.find(|it| it.retries_spent > 0 || !it.failed.is_empty());
    let causes = troubled.map(|it| &it.message).into_iter().chain([&pool.setbacks.cause]);
    causes.filter(|cause| !cause.is_empty()).cloned().collect()
}
