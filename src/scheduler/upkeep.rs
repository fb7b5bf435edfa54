//! Gets allocations off machines that are down or draining, by marking them and asking for
//! evaluations. It runs with the built-in scheduler and with a host's.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;

use crate::control::{AT_ONCE, Controller, Timers, Turn};
use crate::model::{AllocationId, Health, Timestamp, Trigger};
use crate::store::{AllocationRecord, Change, JobKey, MachineKey, MachineRecord, Store, Tx};

type GroupKey = (JobKey, Arc<str>);

#[derive(Default)]
pub(crate) struct Upkeep {
    /// With a runner, a drain is over only when the runner has stopped everything. An agent may
    /// never say, so it has a deadline.
    has_runner: bool,
    looks: Timers<MachineKey>,
    /// Each group's allocations that wait on a draining machine for their turn to move.
    waiting: BTreeMap<GroupKey, BTreeSet<AllocationId>>,
    /// The groups among those whose health has changed.
    changed: BTreeSet<GroupKey>,
}

fn mark(tx: &mut Tx, allocations: &[AllocationId], trigger: Trigger, edit: fn(&mut AllocationRecord)) {
    let live = allocations.iter().map(|id| &tx.allocations[*id]).filter(|it| it.is_live());
    let jobs: BTreeSet<JobKey> = live.map(|it| it.job).collect();
    allocations.iter().for_each(|id| tx.update(*id, edit));
    for job in jobs {
        tx.evaluate(job, trigger);
    }
}

fn migrate(tx: &mut Tx, allocations: &[AllocationId]) {
    mark(tx, allocations, Trigger::MachineDrain, |it| it.migrate = true);
}

impl Upkeep {
    pub(crate) fn new(has_runner: bool) -> Self {
        Self { has_runner, ..Self::default() }
    }

    fn look(&mut self, tx: &mut Tx, key: MachineKey) {
        let load = tx.load(key);
        let machine = tx.machines.get(key);
        let drain = machine.filter(|machine| !machine.is_suspected()).and_then(|machine| machine.drain);
        if machine.is_none_or(MachineRecord::is_down) {
            let lost: Vec<AllocationId> = load.live.iter().chain(&load.stopping).copied().collect();
            mark(tx, &lost, Trigger::MachineUpdate, AllocationRecord::lose);
        }
        let (Some(drain), load) = (drain, tx.load(key)) else { return };
        if load.live.is_empty() && (load.stopping.is_empty() || !self.has_runner) {
            return match tx.stopping_until(&tx.machines[key], tx.now) {
                Some(deadline) => self.looks.set(key, deadline),
                None => tx.update(key, |machine: &mut MachineRecord| machine.drain = None),
            };
        }
        let unmarked = load.live.iter().map(|id| &tx.allocations[*id]).filter(|it| !it.migrate);
        if drain.deadline.is_some_and(|deadline| deadline <= tx.now) {
            let rest: Vec<AllocationId> = unmarked.map(|it| it.id).collect();
            return migrate(tx, &rest);
        }
        for allocation in unmarked {
            let group = (allocation.job, allocation.group.clone());
            if self.waiting.entry(group.clone()).or_default().insert(allocation.id) {
                self.changed.insert(group);
            }
        }
        self.looks.set(key, drain.deadline);
    }

    fn note_job(&mut self, job: JobKey) {
        let groups = self.waiting.range((job, Arc::default())..).map(|(group, _)| group);
        self.changed.extend(groups.take_while(|(of, _)| *of == job).cloned());
    }

    /// Marks as many of the group's waiting allocations as it can spare.
    fn pace(&mut self, tx: &mut Tx, key: GroupKey) {
        let Some(mut waiting) = self.waiting.remove(&key) else { return };
        let draining = |it: &AllocationRecord| {
            tx.machines.get(it.machine).is_some_and(|it| it.drain.is_some() && !it.is_suspected())
        };
        waiting.retain(|id| {
            tx.allocations.get(*id).is_some_and(|it| it.is_live() && !it.migrate && draining(it))
        });
        if waiting.is_empty() {
            return;
        }
        let group = tx.current_version(key.0).spec.group(&key.1);
        let spare = tx.spare(key.0, &key.1, group.map_or(0, |group| group.migrate.max_parallel));
        // What is on suspected machines may serve nobody.
        let spare = if tx.is_out_of_sight(key.0) { 0 } else { spare };
        // These serve nobody, and waiting for one could wedge the drain.
        let serves_nobody = |id: &AllocationId| {
            let it = &tx.allocations[*id];
            (it.canary && it.health == Health::Unset) || it.detail().move_failed
        };
        let (mut moving, others): (Vec<AllocationId>, Vec<AllocationId>) =
            waiting.iter().copied().partition(serves_nobody);
        moving.extend(others.into_iter().take(spare as usize));
        migrate(tx, &moving);
        self.waiting.insert(key, waiting);
    }
}

impl Controller for Upkeep {
    type Effect = Infallible;
    type Outcome = Infallible;

    fn reset(&mut self, store: &Store, _: Timestamp) {
        *self = Self::new(self.has_runner);
        let troubled = |key: &MachineKey| store.machines.get(*key).is_none_or(MachineRecord::is_down);
        let loaded =
            store.loaded_machines().into_iter().filter(|key| *key != MachineKey::default()).filter(troubled);
        let draining = store.machines.iter().filter(|it| it.drain.is_some()).map(|it| it.id);
        loaded.chain(draining).for_each(|key| self.looks.set(key, AT_ONCE));
    }

    fn observe(&mut self, store: &Store, change: &Change, _: Timestamp) {
        if let Change::Machine(key, Some(before)) = change
            && before.is_suspected()
            && !self.waiting.is_empty()
        {
            let jobs: BTreeSet<JobKey> =
                store.load(*key).live.iter().map(|id| store.allocations[*id].job).collect();
            jobs.into_iter().for_each(|job| self.note_job(job));
        }
        match change {
            Change::Machine(key, _)
                if store.machines.get(*key).is_none_or(|it| it.is_down() || it.drain.is_some()) =>
            {
                self.looks.set(*key, AT_ONCE);
            }
            Change::Allocation(id, _) => {
                let Some(allocation) = store.allocations.get(*id) else { return };
                if store.machines.get(allocation.machine).is_some_and(|it| it.is_down() || it.drain.is_some())
                {
                    self.looks.set(allocation.machine, AT_ONCE);
                }
                if !self.waiting.is_empty() {
                    let group = (allocation.job, allocation.group.clone());
                    self.changed.extend(self.waiting.contains_key(&group).then_some(group));
                }
            }
            // What a group can spare depends on how its rollout stands.
            Change::Deployment(id, _) if !self.waiting.is_empty() => {
                store.deployments.get(*id).into_iter().for_each(|it| self.note_job(it.job));
            }
            _ => {}
        }
    }

    fn step(&mut self, turn: &mut Turn) {
        while let Some(key) = self.looks.take(turn) {
            turn.budget = turn.budget.saturating_sub(turn.store.load(key).live.len());
            turn.write(|tx| self.look(tx, key));
        }
        while turn.budget > 0
            && let Some(group) = self.changed.pop_first()
        {
            turn.budget -= 1;
            turn.write(|tx| self.pace(tx, group));
        }
    }

    fn deadline(&self) -> Option<Timestamp> {
        if self.changed.is_empty() { self.looks.next() } else { Some(AT_ONCE) }
    }
}
