//! Adding the machines that blocked work and a pool's minimum call for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Pools;
use super::demand::Demand;
use super::forecast::{Shape, in_zones};
use super::members::{Members, Phase, edit_member, place, provision};
use super::packing::{Bin, Packing};
use crate::model::{MachineId, Result};
use crate::store::{MachineKey, Member, PoolRecord, Store, Tx};

/// How many machines one look adds. The next look adds more.
const MOST_ADDED: usize = 2000;

/// How many groups a status explains.
const MOST_PROBLEMS: usize = 20;

/// What came of trying to grow.
#[derive(Default)]
pub(super) struct Growth {
    /// The machines that blocked work counts on.
    pub wanted: BTreeSet<MachineKey>,
    pub crowded_out: u32,
    /// Whether blocked work waits for machines that the pool is adding, or would add.
    pub is_growing: bool,
    pub problems: Vec<String>,
    pub cost: usize,
}

impl Pools {
    /// Adds the machines that blocked work and the minimum call for.
    pub(super) fn grow(
        &mut self,
        tx: &mut Tx,
        pool: &mut PoolRecord,
        members: &mut Members,
        demand: Demand,
        growth: &mut Growth,
    ) -> Result<()> {
        self.wants_refresh = true;
        growth
            .problems
            .extend(self.offerings.failure.as_ref().map(|why| format!("the broker is failing: {why}")));
        if !self.offerings.are_known {
            growth.wanted.extend(members.phases().map(|(key, _)| key));
            return Ok(());
        }
        let may_add =
            pool.failures.not_before <= tx.now && self.offerings.outdated_at.is_none_or(|time| time > tx.now);

        let packing = self.pack(tx, pool, members, demand, growth)?;
        let (new, existing): (Vec<&Bin>, Vec<&Bin>) =
            packing.bins.iter().partition(|it| it.machine.is_none());
        for (key, shares) in existing.into_iter().filter_map(|bin| Some((bin.machine?, packing.shares(bin))))
        {
            if !shares.is_empty() {
                growth.wanted.insert(key);
                edit_member(tx, key, |member| member.shares = shares);
            }
        }
        growth.is_growing = !new.is_empty() || !growth.wanted.is_empty();
        for bin in new.into_iter().take(if may_add { MOST_ADDED } else { 0 }) {
            let ((types, zones), zone) = (packing.alternatives(bin), packing.shape(bin).zone.clone());
            let member =
                Member { zone, shares: packing.shares(bin), held: bin.is_spread, ..Member::default() };
            members.add(self.add_member(tx, pool, types, &zones, member)?);
        }
        Ok(())
    }

    fn pack(
        &self,
        store: &Store,
        pool: &PoolRecord,
        members: &Members,
        demand: Demand,
        growth: &mut Growth,
    ) -> Result<Packing> {
        let forecast = self.forecast(store, pool, &demand)?;
        let shapes =
            self.shapes_for_sale(&forecast).map_err(|why| growth.problems.push(why)).unwrap_or_default();
        growth.cost = (shapes.len() * (1 + demand.needs.len()) + demand.unplaced() as usize) / 16;

        let staying =
            || members.phases().filter(|(_, it)| it.stays()).map(|(key, it)| (&store.machines[key], it));
        let mut population = BTreeMap::new();
        for (machine, _) in staying() {
            *population.entry(place(machine).1).or_default() += 1;
        }
        let population = population.into_iter().map(|(zone, count)| (zone.to_string(), count)).collect();
        let headroom = pool.spec.maximum.saturating_sub(members.len() as u32);
        let is_kept = |key: &MachineKey| {
            store.crashed_on(*key).next().is_some()
                && demand.needs.iter().any(|need| need.requirements.is_kept_off(store, *key))
        };
        let kept = BTreeSet::from_iter(staying().map(|(machine, _)| machine.id).filter(is_kept));
        let mut packing = Packing::new(demand, shapes, headroom, population);
        let mut expected: BTreeMap<(&str, &str), Shape> = BTreeMap::new();
        for (machine, phase) in
            staying().filter(|(machine, _)| !machine.ineligible && !kept.contains(&machine.id))
        {
            // An empty one counts too: if the scheduler passed it over, another like it would not help.
            if (phase.is_starting() || matches!(phase, Phase::Held | Phase::Empty | Phase::Stopping))
                && let Some(member) = machine.member()
            {
                let (kind, zone) = place(machine);
                let mut shape =
                    expected.entry((kind, zone)).or_insert_with(|| forecast.shape(kind, zone)).clone();
                if !phase.is_starting() {
                    shape = forecast.as_reported(store, shape, machine);
                }
                packing.count_on(machine.id, shape, &member.shares);
            }
        }
        packing.pack(pool.spec.maximum);
        let coming = members.count(Phase::stays) + headroom - packing.headroom;
        for _ in (coming..pool.spec.minimum).take(MOST_ADDED) {
            if !packing.add_spare() {
                break;
            }
        }

        let unexplained = packing.problems.len().saturating_sub(MOST_PROBLEMS);
        growth.problems.extend(packing.problems.drain(..).take(MOST_PROBLEMS));
        if unexplained > 0 {
            growth.problems.push(format!("{unexplained} more groups get no machines"));
        }
        growth.crowded_out = packing.crowded_out;
        Ok(packing)
    }

    /// Adds a machine of the first of these types that can be had. `member` says what it is meant for.
    pub(super) fn add_member(
        &self,
        tx: &mut Tx,
        pool: &mut PoolRecord,
        types: Vec<String>,
        zones: &[String],
        member: Member,
    ) -> Result<MachineKey> {
        let named = |number| (number, MachineId::from(format!("{}-{number}", pool.spec.name)));
        let mut names = (pool.numbered + 1..).map(named);
        let (number, id) = names.find(|(_, id)| tx.find_machine(id).is_none()).expect("some id is free");
        let mut spec = pool.spec.machine(id.clone()).constraints(in_zones(&pool.spec, zones)?);
        if !self.offerings.types.is_empty() {
            spec.instance_types = types;
        }
        self.setup.admission.add(tx, spec)?;
        pool.numbered = number;
        let member = Member {
            pool: pool.id,
            generation: pool.generation,
            profile: Arc::new(pool.spec.profile.clone()),
            ..member
        };
        let key = tx.machine(&id)?.id;
        tx.update_provision(key, |it| it.member = Some(member));
        Ok(key)
    }
}

/// What holds up the oldest start that is in trouble, and what became of the last that was given up.
pub(super) fn start_problems(store: &Store, pool: &PoolRecord, members: &Members) -> Vec<String> {
    let starting = members.phases().filter(|(_, phase)| *phase == Phase::Starting);
    let mut starts = starting.map(|(key, _)| provision(&store.machines[key]));
    let troubled = starts.find(|it| it.retries_spent > 0 || !it.failed.is_empty());
    let causes = troubled.map(|it| &it.message).into_iter().chain([&pool.failures.cause]);
    causes.filter(|cause| !cause.is_empty()).cloned().collect()
}
