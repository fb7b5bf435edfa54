//! Makes the moves that nothing forces: those of a job's [`rebalance`], and those that [`vacate`] a machine
//! for its pool. Both [`start`] them in the same way, and `rules` ends them.
//!
//! It steps last, so drains and rollouts have taken what they want of a group's budget. Its clocks are not
//! stored: after a reopening, each wait has its full time again.

mod balance;
pub(crate) mod rebalance;
mod start;
mod vacate;

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::time::Duration;

use self::rebalance::Plans;
use crate::control::{AT_ONCE, Controller, Timers, Turn};
use crate::fit::Fitter;
use crate::model::{AllocationId, RebalanceStatus, Timestamp};
use crate::rules;
use crate::store::{AllocationRecord, Change, JobKey, JobRecord, MachineKey, Store, Tx, stop_reason};

/// How long an errand waits while nothing of it moves, beyond the time that a machine has to start or a
/// replacement to become healthy.
const PATIENCE: Duration = Duration::from_secs(30 * 60);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Errand {
    Rebalance(JobKey),
    Vacate(MachineKey),
    /// Awaits a replacement's verdict, which never comes if its agent reports nothing.
    Verdict(AllocationId),
}

enum Progress {
    Ended,
    Waits(Wait),
}

#[derive(Default)]
struct Wait {
    /// What it waits for, in words.
    why: String,
    /// A change to one of these may let it go on.
    jobs: BTreeSet<JobKey>,
    machines: BTreeSet<MachineKey>,
    /// Whether it has just begun a move.
    has_progressed: bool,
    /// Whether it waits for a move that is under way.
    is_moving: bool,
    /// Whether it could go on at once.
    is_cut_short: bool,
}

pub(crate) struct Mover {
    /// A host's own scheduler decides where everything runs, so what an earlier engine began is ended.
    has_scheduler: bool,
    fitter: Fitter,
    due: BTreeSet<Errand>,
    /// When each is given up.
    expiries: Timers<Errand>,
    by_job: BTreeMap<JobKey, BTreeSet<Errand>>,
    by_machine: BTreeMap<MachineKey, BTreeSet<Errand>>,
    /// Those that the brake holds.
    held: BTreeSet<Errand>,
    plans: BTreeMap<JobKey, Plans>,
}

impl Errand {
    /// How long it may wait; none if it is over.
    fn patience(self, store: &Store) -> Option<Duration> {
        let own = match self {
            Self::Rebalance(job) => store.jobs.get(job)?.is_rebalancing().then_some(Duration::ZERO)?,
            Self::Vacate(key) => {
                let member = store.machines.get(key)?.member().filter(|it| it.vacating.is_some())?;
                store.pools[member.pool].spec.ready_timeout
            }
            Self::Verdict(id) => {
                let it = store.allocations.get(id).filter(|it| it.detail().moving.is_some())?;
                store.group_of(it).migrate.healthy_deadline
            }
        };
        Some(own.saturating_add(PATIENCE))
    }

    fn give_up(self, tx: &mut Tx, why: String) {
        match self {
            Self::Rebalance(job) => rules::end_rebalance(tx, job, RebalanceStatus::Failed, why),
            Self::Vacate(key) => rules::keep_machine(tx, key, why),
            Self::Verdict(id) => {
                let new = tx.allocations[id].clone();
                if let Some(purpose) = new.detail().moving {
                    rules::fail_move(tx, &new, purpose);
                }
                rules::update_allocation(tx, id, |it| match it.detail().relieves {
                    Some(_) => it.stop(stop_reason::MOVE_CALLED_OFF),
                    None => it.detail_mut().moving = None,
                });
            }
        }
    }
}

impl Mover {
    pub(crate) fn new(has_scheduler: bool) -> Self {
        let (due, expiries, by_job, by_machine, held, plans) = Default::default();
        Self { has_scheduler, fitter: Fitter::new(None), due, expiries, by_job, by_machine, held, plans }
    }

    fn wake_for(&mut self, job: JobKey) {
        self.due.extend(self.by_job.remove(&job).unwrap_or_default());
    }

    fn forget(&mut self, errand: Errand) {
        self.expiries.set(errand, None);
        if let Errand::Rebalance(job) = errand {
            self.plans.remove(&job);
        }
    }

    /// `has_expired` if it has waited for as long as it may.
    fn look(&mut self, turn: &mut Turn, errand: Errand, has_expired: bool) {
        let Some(patience) = errand.patience(turn.store) else { return self.forget(errand) };
        if turn.store.fleet().braked {
            self.expiries.set(errand, None);
            self.held.insert(errand);
            return;
        }
        let progress = match errand {
            Errand::Verdict(_) => Progress::Waits(Wait::default()),
            _ if !self.has_scheduler => {
                turn.write(|tx| errand.give_up(tx, "moves need the built-in scheduler".into()));
                Progress::Ended
            }
            Errand::Rebalance(job) => {
                self.plans.entry(job).or_default().carry_on(turn, &mut self.fitter, job)
            }
            Errand::Vacate(key) => {
                turn.budget = turn.budget.saturating_sub(turn.store.load(key).live.len());
                turn.write(|tx| vacate::carry_on(tx, &mut self.fitter, key))
            }
        };
        let Progress::Waits(wait) = progress else { return self.forget(errand) };
        if has_expired && !wait.is_moving && !wait.is_cut_short {
            turn.write(|tx| errand.give_up(tx, format!("it has waited for too long: {}", wait.why)));
            return self.forget(errand);
        }
        if wait.has_progressed || wait.is_moving || self.expiries.get(&errand).is_none() {
            self.expiries.set(errand, turn.now + patience);
        }
        self.due.extend(wait.is_cut_short.then_some(errand));
        for job in wait.jobs {
            self.by_job.entry(job).or_default().insert(errand);
        }
        for machine in wait.machines {
            self.by_machine.entry(machine).or_default().insert(errand);
        }
    }
}

impl Controller for Mover {
    type Effect = Infallible;
    type Outcome = Infallible;

    fn reset(&mut self, store: &Store, _: Timestamp) {
        *self = Self::new(self.has_scheduler);
        for job in store.jobs.iter() {
            self.due.extend(job.is_rebalancing().then_some(Errand::Rebalance(job.id)));
            let moving = store.job_index(job.id).groups.values().flat_map(|it| rules::moving(store, it));
            self.due.extend(moving.map(|it| Errand::Verdict(it.id)));
        }
        let vacating = store.machines.iter().filter(|it| it.vacating().is_some());
        self.due.extend(vacating.map(|it| Errand::Vacate(it.id)));
    }

    fn observe(&mut self, store: &Store, change: &Change, _: Timestamp) {
        match change {
            Change::Job(key, before) => {
                let [was, is] = [before.as_deref(), store.jobs.get(*key)].map(|it| {
                    it.filter(|it| JobRecord::is_rebalancing(it))?
                        .rebalance
                        .as_ref()
                        .map(|it| it.create_index)
                });
                if was != is {
                    self.forget(Errand::Rebalance(*key));
                    self.due.extend(is.map(|_| Errand::Rebalance(*key)));
                }
                self.wake_for(*key);
            }
            Change::Machine(key, before) => {
                let [was, is] = [before.as_deref(), store.machines.get(*key)]
                    .map(|it| it.is_some_and(|it| it.vacating().is_some()));
                if was != is {
                    self.forget(Errand::Vacate(*key));
                    self.due.extend(is.then_some(Errand::Vacate(*key)));
                }
                self.due.extend(self.by_machine.remove(key).unwrap_or_default());
                if before.as_ref().is_some_and(|it| it.is_suspected() || it.drain.is_some()) {
                    for job in store.load(*key).live.values() {
                        self.wake_for(*job);
                    }
                }
            }
            Change::Allocation(id, before) => {
                let Some(it) = store.allocations.get(*id) else { return self.forget(Errand::Verdict(*id)) };
                let is_moving = |it: &AllocationRecord| it.detail().moving.is_some();
                if before.as_deref().is_some_and(is_moving) != is_moving(it) {
                    self.due.insert(Errand::Verdict(*id));
                }
                let standing =
                    |it: &AllocationRecord| (it.slot(), it.is_settled(), it.version, is_moving(it));
                if !self.by_job.is_empty() && before.as_deref().map(standing) != Some(standing(it)) {
                    self.wake_for(it.job);
                }
            }
            Change::Deployment(id, _) => {
                if let Some(it) = store.deployments.get(*id).filter(|it| !it.status.is_active()) {
                    self.wake_for(it.job);
                }
            }
            Change::Fleet(..) if !store.fleet().braked => self.due.append(&mut self.held),
            _ => {}
        }
    }

    fn postpone(&mut self, stall: Duration) {
        self.expiries.postpone(stall);
    }

    fn step(&mut self, turn: &mut Turn) {
        while let Some(errand) = self.expiries.take(turn) {
            self.look(turn, errand, true);
        }
        while turn.budget > 0
            && let Some(errand) = self.due.pop_first()
        {
            self.look(turn, errand, false);
            turn.budget = turn.budget.saturating_sub(1);
        }
    }

    fn steps_last(&self) -> bool {
        true
    }

    fn deadline(&self) -> Option<Timestamp> {
        if self.due.is_empty() { self.expiries.next() } else { Some(AT_ONCE) }
    }
}
