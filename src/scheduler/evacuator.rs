//! Gets allocations off machines that are down or draining, by marking them and asking for
//! evaluations. It runs with the built-in scheduler and with a host's.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;

use super::disconnection;
use crate::control::{AT_ONCE, Controller, Timers, Turn, earliest};
use crate::model::{AllocationId, ClientStatus, JobType, Report, Timestamp, Trigger};
use crate::rules;
use crate::store::{AllocationRecord, Change, JobKey, MachineKey, MachineRecord, Presence, Store, Tx};

type GroupKey = (JobKey, Arc<str>);

#[derive(Default)]
pub(crate) struct Evacuator {
    /// With a runner, a drain is over only when the runner has stopped everything. An agent may
    /// never say, so it has a deadline.
    has_runner: bool,
    looks: Timers<MachineKey>,
    /// Each group's allocations that wait on a draining machine for their turn to move.
    waiting: BTreeMap<GroupKey, Waiting>,
    /// The groups among those whose health has changed.
    changed: BTreeSet<GroupKey>,
    /// Those that were stopped before any agent was given them, so that none may report their end.
    never_assigned: Vec<AllocationId>,
}

#[derive(Default)]
struct Waiting {
    all: BTreeSet<AllocationId>,
    /// Those that are new among them, and the group's allocations that were written since it was paced.
    changed: BTreeSet<AllocationId>,
}

/// Whether the allocation is on a draining machine, and has yet to be marked.
fn awaits_its_turn(store: &Store, allocation: &AllocationRecord) -> bool {
    let machine = store.machines.get(allocation.machine);
    allocation.is_staying() && machine.is_some_and(|it| it.drain.is_some() && !it.is_suspected())
}

/// Whether it is a singleton's replacement that has waited for an earlier copy all its life. A surge does not wait.
fn is_held_back(store: &Store, it: &AllocationRecord) -> bool {
    rules::earlier_copies(store, it).any(rules::lingers) && store.group_of(it).max_surge() == 0
}

fn migrate(tx: &mut Tx, allocations: &[AllocationId]) {
    for id in allocations {
        rules::update_allocation(tx, *id, |it| it.migrate = true);
    }
    for job in BTreeSet::from_iter(allocations.iter().map(|id| tx.allocations[*id].job)) {
        rules::evaluate(tx, job, Trigger::MachineDrain);
    }
}

impl Evacuator {
    pub(crate) fn new(has_runner: bool) -> Self {
        Self { has_runner, ..Self::default() }
    }

    fn look(&mut self, tx: &mut Tx, key: MachineKey) {
        let next = earliest([disconnection::follow(tx, key, self.has_runner), self.drain(tx, key)]);
        self.looks.set(key, next);
    }

    /// Services move in turn, and batch work gets until the deadline to finish. System allocations stop
    /// last, since the others may need them until they have stopped. Returns when to look again.
    fn drain(&mut self, tx: &mut Tx, key: MachineKey) -> Option<Timestamp> {
        let machine = tx.machines.get(key).filter(|machine| !machine.is_suspected())?;
        let (drain, load) = (machine.drain?, tx.load(key));
        let unmarked = load.live.keys().map(|id| &tx.allocations[*id]).filter(|it| it.is_staying());
        if load.has_only_systems() {
            let until = rules::stopping_until(tx, machine, tx.now);
            if until.is_none() && load.live.is_empty() && (load.stopping.is_empty() || !self.has_runner) {
                tx.update(key, |machine: &mut MachineRecord| machine.drain = None);
            } else if until.is_none() {
                migrate(tx, &Vec::from_iter(unmarked.map(|it| it.id)));
            }
            return until;
        }
        if drain.deadline.is_some_and(|deadline| deadline <= tx.now) {
            migrate(
                tx,
                &Vec::from_iter(unmarked.filter(|it| it.job_type != JobType::System).map(|it| it.id)),
            );
            return None;
        }
        for allocation in unmarked.filter(|it| it.job_type == JobType::Service) {
            let group = (allocation.job, allocation.group.clone());
            let waiting = self.waiting.entry(group.clone()).or_default();
            if waiting.all.insert(allocation.id) {
                waiting.changed.insert(allocation.id);
                self.changed.insert(group);
            }
        }
        drain.deadline
    }

    /// For a machine whose drain may have been called off or held up.
    fn forget_those_that_stay(&mut self, store: &Store, key: MachineKey) {
        let live = store.load(key).live.keys().map(|id| &store.allocations[*id]);
        for allocation in live.filter(|it| !awaits_its_turn(store, it)) {
            if let Some(waiting) = self.waiting.get_mut(&(allocation.job, allocation.group.clone())) {
                waiting.all.remove(&allocation.id);
            }
        }
    }

    fn note_job(&mut self, job: JobKey) {
        let groups = self.waiting.range((job, Arc::default())..).map(|(group, _)| group);
        self.changed.extend(groups.take_while(|(of, _)| *of == job).cloned());
    }

    /// Marks as many of the group's waiting allocations as it can spare.
    fn pace(&mut self, tx: &mut Tx, key: GroupKey) {
        let Some(mut waiting) = self.waiting.remove(&key) else { return };
        let mut moving = Vec::new();
        for id in std::mem::take(&mut waiting.changed) {
            let Some(it) = tx.allocations.get(id).filter(|it| awaits_its_turn(tx, it)) else {
                waiting.all.remove(&id);
                continue;
            };
            // Waiting for such a one could wedge the drain.
            if it.is_out_of_service() && waiting.all.remove(&id) {
                moving.push(id);
            }
        }
        let group = tx.group(tx.current_version(key.0), &key.1);
        let spare = rules::spare(tx, key.0, &key.1, group.map_or(0, |group| group.migrate.max_parallel));
        // What is on suspected machines may serve nobody.
        let spare = if tx.has_suspected_allocations(key.0) { 0 } else { spare };
        let next = std::iter::from_fn(|| waiting.all.pop_first());
        let next = next.filter(|id| tx.allocations.get(*id).is_some_and(|it| awaits_its_turn(tx, it)));
        moving.extend(next.take(spare as usize));
        migrate(tx, &moving);
        if !waiting.all.is_empty() {
            self.waiting.insert(key, waiting);
        }
    }
}

impl Controller for Evacuator {
    type Effect = Infallible;
    type Outcome = Infallible;

    fn reset(&mut self, store: &Store, _: Timestamp) {
        *self = Self::new(self.has_runner);
        let troubled = |key: &MachineKey| {
            store.machines.get(*key).is_none_or(MachineRecord::is_down)
                || !store.load(*key).awaited.is_empty()
        };
        let loaded =
            store.loaded_machines().into_iter().filter(|key| *key != MachineKey::default()).filter(troubled);
        let draining = store.machines.iter().filter(|it| it.drain.is_some()).map(|it| it.id);
        for key in loaded.chain(draining) {
            self.looks.set(key, AT_ONCE);
        }
    }

    fn observe(&mut self, store: &Store, change: &Change, _: Timestamp) {
        if let Change::Machine(key, Some(before)) = change
            && before.drain.is_some()
        {
            self.forget_those_that_stay(store, *key);
        }
        if let Change::Machine(key, Some(before)) = change
            && before.is_suspected()
            && !self.waiting.is_empty()
        {
            let jobs: BTreeSet<JobKey> = store.load(*key).live.values().copied().collect();
            for job in jobs {
                self.note_job(job);
            }
        }
        match change {
            Change::Machine(key, _)
                if store
                    .machines
                    .get(*key)
                    .is_none_or(|it| it.is_down() || it.disconnected || it.drain.is_some())
                    || !store.load(*key).awaited.is_empty() =>
            {
                self.looks.set(*key, AT_ONCE);
            }
            Change::Allocation(id, before) => {
                let Some(allocation) = store.allocations.get(*id) else { return };
                let is_stopped = allocation.presence() == Presence::Stopping
                    && before.as_ref().is_some_and(|before| before.is_live());
                if !self.has_runner && is_stopped && is_held_back(store, allocation) {
                    self.never_assigned.push(*id);
                }
                // A draining machine's others are waiting already, until the last has left.
                let is_news = || before.is_none() || store.load(allocation.machine).has_only_systems();
                let machine = store.machines.get(allocation.machine);
                if machine.is_some_and(|it| it.is_down() || (it.drain.is_some() && is_news()))
                    || (!self.has_runner && allocation.detail().disconnection.is_some())
                {
                    self.looks.set(allocation.machine, AT_ONCE);
                }
                if !self.waiting.is_empty() {
                    let group = (allocation.job, allocation.group.clone());
                    if let Some(waiting) = self.waiting.get_mut(&group) {
                        waiting.changed.insert(*id);
                        self.changed.insert(group);
                    }
                }
            }
            // What a group can spare depends on how its rollout stands.
            Change::Deployment(id, before) if !self.waiting.is_empty() => {
                let Some(deployment) = store.deployments.get(*id) else { return };
                let Some(before) = before.as_ref().filter(|it| it.status == deployment.status) else {
                    return self.note_job(deployment.job);
                };
                let changed = deployment.groups.differing_from(&before.groups);
                let groups = changed.map(|it| (deployment.job, it.name.as_str().into()));
                self.changed.extend(groups.filter(|group| self.waiting.contains_key(group)));
            }
            _ => {}
        }
    }

    fn step(&mut self, turn: &mut Turn) {
        if !self.never_assigned.is_empty() {
            let ended =
                self.never_assigned.drain(..).map(|id| Report::new(id).status(ClientStatus::Complete));
            let reports = Vec::from_iter(ended);
            turn.write(|tx| rules::apply_reports(tx, &reports));
        }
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
        if self.changed.is_empty() && self.never_assigned.is_empty() {
            self.looks.next()
        } else {
            Some(AT_ONCE)
        }
    }
}
