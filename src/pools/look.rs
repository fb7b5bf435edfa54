//! One look at one pool: what it gives up, what it adds, and what it then says of itself.

use std::time::Duration;

use super::Pools;
use super::consolidation::{awaiting, give_way};
use super::demand::Demand;
use super::growth::{Growth, start_problems};
use super::learning::{note_failure, take_samples};
use super::members::{Members, Phase, provision};
use super::removal::Reason;
use crate::control::{AT_ONCE, Turn, earliest};
use crate::model::{Life, PoolStatus, Timestamp};
use crate::rules;
use crate::store::{PoolKey, PoolRecord, Tx};

/// How often a pool with problems asks whether the broker has other zones or types.
const ASK_AGAIN: Duration = Duration::from_secs(60);

/// Working out one blocked group's need costs as much as looking at this many machines.
const RECORDS_PER_NEED: usize = 2;

impl Pools {
    /// Returns how many records it handled, and when to look again if nothing changes.
    pub(super) fn look(
        &mut self,
        turn: &mut Turn,
        key: PoolKey,
        members: &mut Members,
    ) -> (usize, Option<Timestamp>) {
        let (now, random) = (turn.now, &mut *turn.random);
        rules::write(turn.store, now, |tx| {
            let mut pool = tx.pools[key].clone();
            let spec = pool.spec.clone();
            if pool.life != Life::Alive && members.len() == 0 {
                tx.remove::<PoolRecord>(key);
                return (1, None);
            }
            let unwritten = tx.changes().len();
            members.refresh(tx, now);
            // The scheduler may have a use for such machines, so nothing else is done before it has looked.
            // Their change has the pool looked at again.
            if give_way(tx, &pool, members, &self.blocked) {
                return (members.len(), None);
            }
            members.follow_brake(tx, &spec);
            take_samples(members, tx, &mut pool);
            pool.failures.avoided.retain(|(.., until)| *until > now);

            remove_machines(tx, &Reason::BEFORE_GROWTH, &mut pool, members, &Growth::default(), random);
            let demand = Demand::on(tx, &spec.name, &self.blocked);
            let (unplaced, needs) = (demand.unplaced(), demand.needs.len());
            let mut growth = self.grow_or_explain(tx, &mut pool, members, demand);
            growth.wanted.extend(awaiting(tx, members));
            remove_machines(tx, &Reason::AFTER_GROWTH, &mut pool, members, &growth, random);
            members.release_held(tx, &spec);
            let next_search = self.consolidate(tx, &mut pool, members, &mut growth);
            if tx.changes().len() > unwritten {
                members.refresh(tx, now);
            }

            let again = earliest([
                members.deadline(&spec, now),
                next_search,
                Some(pool.failures.not_before).filter(|time| *time > now),
                (!growth.problems.is_empty()).then(|| now + ASK_AGAIN),
                (!tx.fleet().braked && members.count(|phase| phase == Phase::Drained) > 0).then_some(AT_ONCE),
            ]);
            pool.status = PoolStatus { unplaced, problems: growth.problems, ..members.status() };
            tx.update(key, |stored: &mut PoolRecord| *stored = pool);
            (members.len() + self.blocked.len() / 16 + RECORDS_PER_NEED * needs + growth.cost, again)
        })
    }

    fn grow_or_explain(
        &mut self,
        tx: &mut Tx,
        pool: &mut PoolRecord,
        members: &mut Members,
        demand: Demand,
    ) -> Growth {
        let mut growth = Growth::default();
        let suspected = members.count_suspected(tx);
        if suspected > 0 {
            growth.problems.push(format!(
                "no machine is added or removed while {suspected} of the pool's are suspected"
            ));
        } else if pool.life == Life::Alive
            && (demand.unplaced() > 0 || members.count(Phase::stays) < pool.spec.minimum)
        {
            if let Err(error) = self.grow(tx, pool, members, demand, &mut growth) {
                growth.problems.push(error.to_string());
            }
            growth.problems.extend(start_problems(tx, pool, members));
        }
        let is_explained = self.offerings.is_suspended && !growth.problems.is_empty();
        if let Some(stalled) = members.stalled(tx).next().filter(|_| !is_explained) {
            growth.problems.push(format!("machine {} is {}", stalled.name, provision(stalled).message));
        }
        growth
    }
}

/// Each reason sees what those before it have left.
fn remove_machines(
    tx: &mut Tx,
    reasons: &[Reason],
    pool: &mut PoolRecord,
    members: &mut Members,
    growth: &Growth,
    random: &mut fastrand::Rng,
) {
    for &reason in reasons {
        let chosen = reason.choose(tx, pool, members, growth);
        for &(key, phase) in &chosen {
            if reason == Reason::FailedToStart {
                note_failure(&mut pool.failures, &tx.machines[key], phase, tx.now, random);
            }
            reason.give_up(tx, &pool.spec, key);
        }
        if !chosen.is_empty() {
            members.refresh(tx, tx.now);
        }
    }
}
