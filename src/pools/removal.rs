//! Why a pool gives a machine up.

use super::growth::Growth;
use super::members::{Members, Phase, edit_member};
use crate::model::{Life, PoolSpec};
use crate::rules;
use crate::store::{Drain, MachineKey, MachineRecord, PoolRecord, Store, Tx};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reason {
    /// Its drain has ended, or has run out of time.
    Drained,
    /// It is in error, or was not ready in time.
    FailedToStart,
    /// It has been down for too long.
    Down,
    /// The pool has more than its maximum, or is being removed.
    OverMaximum,
    /// Its work has been moved to a cheaper place.
    Vacated,
    /// It waits for a call that fails, and an earlier spec made it or nothing needs it.
    Stalled,
    /// It has been empty for long enough.
    Idle,
}

impl Reason {
    /// In order, those that hold whatever work is blocked. They make room for the pool to grow.
    pub(super) const BEFORE_GROWTH: [Self; 4] =
        [Self::Drained, Self::FailedToStart, Self::Down, Self::OverMaximum];
    /// In order, those that spare the machines on which blocked work counts.
    pub(super) const AFTER_GROWTH: [Self; 3] = [Self::Vacated, Self::Stalled, Self::Idle];

    /// The machines to give up for this reason.
    pub(super) fn choose(
        self,
        tx: &Tx,
        pool: &PoolRecord,
        members: &Members,
        growth: &Growth,
    ) -> Vec<(MachineKey, Phase)> {
        let overdue = |phases: &[Phase]| {
            members.overdue(&pool.spec, tx.now).filter(|(_, phase)| phases.contains(phase)).collect()
        };
        match self {
            Self::Drained => overdue(&[Phase::Drained, Phase::Draining]),
            Self::FailedToStart => overdue(&[Phase::Failed, Phase::Starting]),
            Self::Down => overdue(&[Phase::Down]),
            Self::OverMaximum => over_maximum(tx, pool, members),
            Self::Vacated => overdue(&[Phase::Vacated]),
            Self::Stalled => stalled(tx, pool, members, growth),
            Self::Idle => idle(overdue(&[Phase::Empty]), &pool.spec, members, growth),
        }
    }

    /// Removes the machine. One that may have allocations, or get some, is drained first.
    pub(super) fn give_up(self, tx: &mut Tx, spec: &PoolSpec, key: MachineKey) {
        match self {
            Self::Drained | Self::FailedToStart | Self::Down | Self::Stalled => {
                rules::remove_machine(tx, key)
            }
            Self::OverMaximum | Self::Vacated | Self::Idle => {
                let drain = Drain { deadline: Some(tx.now + spec.ready_timeout) };
                tx.update(key, |it: &mut MachineRecord| (it.ineligible, it.drain) = (true, Some(drain)));
                edit_member(tx, key, |member| member.leaving = true);
            }
        }
    }
}

/// Those that are least use first, and none while the brake holds.
fn over_maximum(store: &Store, pool: &PoolRecord, members: &Members) -> Vec<(MachineKey, Phase)> {
    let maximum = if pool.life == Life::Alive { pool.spec.maximum } else { 0 };
    let excess = members.count(Phase::stays).saturating_sub(maximum) as usize;
    if excess == 0 || store.fleet().braked {
        return Vec::new();
    }
    let mut staying: Vec<_> = members.phases().filter(|(_, phase)| phase.stays()).collect();
    staying.sort_by_key(|(key, phase)| (*phase, store.load(*key).live.len()));
    staying.truncate(excess);
    staying
}

/// All that an earlier spec made, since the new one may ask for what can be found, and the newest of
/// the rest down to the minimum. None while any of the pool's machines is suspected.
fn stalled(store: &Store, pool: &PoolRecord, members: &Members, growth: &Growth) -> Vec<(MachineKey, Phase)> {
    if members.count_suspected(store) > 0 {
        return Vec::new();
    }
    let is_outdated = |it: &&MachineRecord| it.member().is_some_and(|it| it.generation != pool.generation);
    let (outdated, current): (Vec<_>, Vec<_>) = members.stalled(store).partition(is_outdated);
    let spare = members.count(Phase::stays).saturating_sub(pool.spec.minimum + outdated.len() as u32);
    let unwanted =
        current.into_iter().rev().filter(|it| !growth.wanted.contains(&it.id)).take(spare as usize);
    outdated.into_iter().chain(unwanted).map(|it| (it.id, Phase::Waiting)).collect()
}

/// Of those that have been `empty` for long enough: down to the minimum, and beyond it to make way for
/// machines that work needs.
fn idle(
    mut empty: Vec<(MachineKey, Phase)>,
    spec: &PoolSpec,
    members: &Members,
    growth: &Growth,
) -> Vec<(MachineKey, Phase)> {
    let spare = members.count(Phase::is_ready).saturating_sub(spec.minimum);
    let in_the_way = growth.crowded_out.saturating_sub(members.count(|phase| !phase.stays()));
    empty.retain(|(key, _)| !growth.wanted.contains(key));
    empty.truncate(spare.max(in_the_way) as usize);
    empty
}
