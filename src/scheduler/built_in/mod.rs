//! The built-in scheduler: runs each evaluation, and blocked ones again when they may have room.

mod blocked;
mod lacks;
mod late_room;

use std::convert::Infallible;

use rustc_hash::FxHashMap;

use self::blocked::Blocked;
use super::apply::Run;
use super::queue::{Queue, Rank};
use super::reconcile::{Memo, reconcile};
use super::unplaced::UnplacedGroups;
use crate::control::{AT_ONCE, Controller, Turn, earliest};
use crate::fit::{Fitter, Lack};
use crate::model::{EvaluationId, Shortfall, Timestamp, Trigger};
use crate::store::{Change, JobKey, Store, Tx};

/// A plan of up to this many actions is one write. A longer one commits in slices of this size.
const SLICE: usize = 2000;
/// How many machines one step tests for blocked evaluations. Beyond that, new evaluations go first.
const MOST_TESTS: usize = 50_000;
/// Saying why a group fits nowhere looks at every machine. This many cost as much as one action.
const MACHINES_PER_ACTION: usize = 16;
/// With more machines than this, a job that stays blocked says why afresh only when a host asks for its
/// evaluation, or when its turn comes for that.
const MOST_MACHINES_TO_EXPLAIN: usize = 100;

/// Whether an evaluation says anew why each group that stays unplaced finds no room.
#[derive(Clone, Copy, PartialEq)]
enum Reasons {
    Afresh,
    MayLag,
}

pub(crate) struct Scheduler {
    fitter: Fitter,
    queue: Queue,
    blocked: Blocked,
    /// Those that are worth keeping.
    memos: FxHashMap<JobKey, (Memo, UnplacedGroups)>,
    /// A plan that has slices to go.
    run: Option<Run>,
}

impl Scheduler {
    pub(crate) fn new(fitter: Fitter) -> Self {
        Self {
            fitter,
            queue: Queue::default(),
            blocked: Blocked::default(),
            memos: FxHashMap::default(),
            run: None,
        }
    }

    pub(crate) fn fitter(&self) -> &Fitter {
        &self.fitter
    }

    /// Also says whether it runs to have its reasons worked out again.
    fn next_evaluation(
        &mut self,
        store: &Store,
        now: Timestamp,
        tests: &mut usize,
    ) -> Option<(EvaluationId, bool)> {
        loop {
            let (id, is_outdated) = match self.blocked.next_with_room(store, self.queue.first(), tests) {
                Some(id) => (id, false),
                None if self.queue.first().is_some() || self.blocked.is_searching() => {
                    (self.queue.pop()?, false)
                }
                None => (self.blocked.next_outdated(store, now)?, true),
            };
            if store.evaluations.get(id).is_some_and(|it| it.status.is_open()) {
                return Some((id, is_outdated));
            }
            self.blocked.forget(id);
        }
    }

    /// Goes on with the plan at hand, or makes the next one. Returns the cost of the slice that it
    /// applied, or none if there is nothing to do.
    fn advance(&mut self, turn: &mut Turn, tests: &mut usize) -> Option<usize> {
        if let Some(run) = self.run.take() {
            if run.is_current(turn.store) {
                return Some(turn.write(|tx| self.apply_slice(tx, run)));
            }
            if let Some(it) = turn.store.evaluations.get(run.evaluation) {
                self.queue.push(it);
            }
            // It may have set groups aside that only the run knew of.
            self.memos.remove(&run.job);
        }
        let (id, is_outdated) = self.next_evaluation(turn.store, turn.now, tests)?;
        let awaited = late_room::try_again(turn.store, &mut self.fitter, id, turn.now);
        Some(turn.write(|tx| {
            let explains_all = is_outdated || tx.evaluations[id].trigger == Trigger::JobRegister;
            let run =
                self.begin(tx, id, awaited, if explains_all { Reasons::Afresh } else { Reasons::MayLag });
            self.apply_slice(tx, run)
        }))
    }

    fn begin(
        &mut self,
        tx: &mut Tx,
        id: EvaluationId,
        awaited: Vec<(Shortfall, Lack)>,
        reasons: Reasons,
    ) -> Run {
        let job = tx.evaluations[id].job;
        let (mut memo, mut unplaced) = self.memos.remove(&job).unwrap_or_default();
        let awaits_budgets = tx.blocked_evaluation(job).is_some_and(|it| self.blocked.awaits_budgets(it.id));
        if reasons == Reasons::MayLag && awaited.is_empty() && !awaits_budgets {
            unplaced.wake_some(tx, &mut memo);
        } else {
            unplaced.wake_all(tx, &mut memo);
        }
        let plan = reconcile(tx, job, tx.now, &mut memo, &mut self.fitter);
        for group in &plan.changes {
            unplaced.forget(&group.name);
        }
        if memo.is_worth_keeping() {
            self.memos.insert(job, (memo, UnplacedGroups::default()));
        }
        let mut run = Run::begin(tx, id, plan);
        (run.awaited, run.unplaced) = (awaited, unplaced);
        if reasons == Reasons::MayLag && tx.machines.len() > MOST_MACHINES_TO_EXPLAIN {
            run.explained = tx.blocked_evaluation(job).map(|it| it.shortfalls.clone()).unwrap_or_default();
        }
        run
    }

    fn update_memos(&mut self, store: &Store, change: &Change) {
        match change {
            _ if self.memos.is_empty() => {}
            Change::Allocation(id, _) => {
                if let Some(allocation) = store.allocations.get(*id)
                    && let Some((memo, _)) = self.memos.get_mut(&allocation.job)
                {
                    memo.note_allocation(allocation);
                }
            }
            Change::Version(id, before) => {
                if let Some(version) = store.versions.get(*id).or(before.as_deref()) {
                    self.memos.remove(&version.job);
                }
            }
            _ => {}
        }
    }

    fn apply_slice(&mut self, tx: &mut Tx, mut run: Run) -> usize {
        let cost = 1 + run.remaining().min(SLICE);
        run.apply(tx, &mut self.fitter, SLICE);
        if run.remaining() > 0 {
            self.run = Some(run);
            return cost;
        }
        let (job, has_old_reasons) = (run.job, !run.explained.is_empty() || !run.unplaced.is_empty());
        let explained = (run.shortfalls.len() + run.awaited.len()).saturating_sub(run.explained.len());
        let awaits_budgets = run.awaits_budgets;
        let (lacks, unplaced) = run.finish(tx);
        if let Some((_, kept)) = self.memos.get_mut(&job) {
            *kept = unplaced;
        }
        if let Some(evaluation) = tx.blocked_evaluation(job) {
            let rank = Rank::of_blocked(tx, evaluation);
            match has_old_reasons {
                true => self.blocked.file_with_old_reasons(rank, lacks),
                false => self.blocked.file(rank, lacks),
            }
            if awaits_budgets {
                self.blocked.await_budgets(rank);
            }
        }
        cost + explained * tx.machines.len() / MACHINES_PER_ACTION
    }
}

impl Controller for Scheduler {
    type Effect = Infallible;
    type Outcome = Infallible;

    fn reset(&mut self, store: &Store, now: Timestamp) {
        self.fitter.clear();
        self.memos.clear();
        (self.queue, self.blocked, self.run) = (Queue::of(store, now), Blocked::of(store), None);
    }

    fn observe(&mut self, store: &Store, change: &Change, now: Timestamp) {
        if let Change::Evaluation(id, before) = change {
            self.queue.note(store, *id, before.as_deref(), now);
        }
        self.blocked.observe(store, change);
        self.update_memos(store, change);
    }

    fn step(&mut self, turn: &mut Turn) {
        self.queue.wake(turn.store, turn.now);
        let mut tests = MOST_TESTS;
        while turn.budget > 0 {
            let written = turn.store.changes().len();
            let Some(cost) = self.advance(turn, &mut tests) else { break };
            turn.budget = turn.budget.saturating_sub(cost);
            // The same job may be next, before the engine has shown these writes.
            for change in &turn.store.changes()[written..] {
                self.update_memos(turn.store, change);
            }
        }
        if tests == 0 {
            turn.budget = 0;
        }
    }

    fn deadline(&self) -> Option<Timestamp> {
        let is_busy = self.run.is_some() || self.queue.first().is_some();
        if is_busy { Some(AT_ONCE) } else { earliest([self.queue.next_wake(), self.blocked.deadline()]) }
    }
}
