//! Moves the work off a machine that its pool means to remove, to where the pool has found room for it.

use std::collections::{BTreeMap, BTreeSet};

use super::start::{room, start};
use super::{Progress, Wait};
use crate::fit::Fitter;
use crate::model::{AllocationId, JobType, Life, Readiness};
use crate::rules::{self, Hindrance, SpreadTally};
use crate::store::{AllocationRecord, MachineKey, Purpose, Slot, Store, Tx};

/// Begins the moves that the budgets allow, or calls the rest off if one cannot be made.
pub(super) fn carry_on(tx: &mut Tx, fitter: &mut Fitter, key: MachineKey) -> Progress {
    match try_to_carry_on(tx, fitter, key) {
        Ok(wait) => Progress::Waits(wait),
        Err(failure) => {
            rules::keep_machine(tx, key, failure);
            Progress::Ended
        }
    }
}

/// It fails with no words if it only gives way to something else.
fn try_to_carry_on(tx: &mut Tx, fitter: &mut Fitter, key: MachineKey) -> Result<Wait, String> {
    let targets = BTreeMap::from_iter(tx.machines[key].vacating().unwrap_or_default().iter().copied());
    let live = tx.load(key).live.keys().map(|id| &tx.allocations[*id]);
    let (mut wait, mut left) = (Wait::default(), Vec::<(AllocationId, MachineKey)>::new());
    for it in live.filter(|it| it.job_type != JobType::System) {
        wait.jobs.insert(it.job);
        wait.is_moving |= rules::moving(tx, tx.group_index(it.job, &it.group)).next().is_some();
        match rules::hindrance(tx, it.job, &it.group) {
            _ if it.slot() != Slot::Filled => {}
            None => left.push((it.id, *targets.get(&it.id).ok_or_else(String::new)?)),
            Some(why @ (Hindrance::Displaced | Hindrance::Brake)) => {
                wait.why =
                    format!("group {:?} of job {:?} {why}", it.group, tx.jobs[it.job].name.to_string());
            }
            Some(_) => return Err(String::new()),
        }
    }
    // Nothing moves until all of it can.
    for to in BTreeSet::from_iter(left.iter().map(|(_, to)| *to)) {
        match tx.machines.get(to).filter(|it| it.life == Life::Alive) {
            Some(it) if it.is_schedulable() => {}
            Some(it) if it.readiness == Readiness::Pending && !it.ineligible => {
                wait.why = format!("machine {} is not ready", it.name);
                wait.machines.insert(to);
            }
            Some(it) => return Err(format!("machine {} takes no allocations", it.name)),
            None => return Err("a machine that was to take its work has gone".into()),
        }
    }
    for (id, to) in left.into_iter().filter(|_| wait.machines.is_empty()) {
        let it = &tx.allocations[id];
        let (job, version, group) = (it.job, it.version, it.group.clone());
        let label = format!("group {group:?} of job {:?}", tx.jobs[job].name.to_string());
        if !rules::is_movable(tx, it) || rules::spare_for_moves(tx, job, &group) == 0 {
            wait.why = format!("{label} can spare no allocation");
            continue;
        }
        // The group's other allocations may have changed places since the pool planned this.
        if worsens_spread(tx, it, to) {
            return Err(String::new());
        }
        let examiner = fitter.examiner(tx, version, &group).ok_or_else(String::new)?;
        // A pair that is under way counts twice against a `distinct_property`.
        let has_pairs = |tx: &Tx| tx.job_index(job).groups.values().any(|it| !it.relieving.is_empty());
        match room(tx, &examiner, id, to) {
            Some(room) => {
                start(tx, id, room, Purpose::Consolidation);
                (wait.has_progressed, wait.is_moving) = (true, true);
            }
            None if examiner.is_barred(tx, &tx.machines[to]) && has_pairs(tx) => wait.is_moving = true,
            None => return Err(format!("machine {} has no room left for {label}", tx.machines[to].name)),
        }
    }
    Ok(wait)
}

fn worsens_spread(store: &Store, it: &AllocationRecord, to: MachineKey) -> bool {
    let (group, index) = (store.group_of(it), store.group_index(it.job, &it.group));
    store.versions[it.version].spec.spreads.iter().chain(&group.spreads).any(|spread| {
        let tally = SpreadTally::new(spread, group.count);
        let [from, to] =
            [it.machine, to].map(|key| tally.value(&store.machines[key].name, &store.machines[key].profile));
        from != to && tally.counting(store, index).gain(&from, &to) < 0
    })
}
