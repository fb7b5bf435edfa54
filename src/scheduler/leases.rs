//! Hands evaluations to a host's own scheduler, one for each job at a time. Leases are not stored:
//! after a reopening every evaluation that was not answered is there to take again.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use super::host_plan;
use super::plan::{Basis, own_deployment};
use super::queue::Queue;
use crate::control::{Controller, Timers, Turn, earliest};
use crate::model::{Error, EvaluationId, EvaluationStatus, Index, Lease, Plan, Planned, Result, Timestamp};
use crate::rules;
use crate::store::{Change, JobKey, Store};

/// Tokens stay below this, so that any JSON reader keeps them whole.
const TOKEN_LIMIT: u64 = 1 << 53;

#[derive(Default)]
pub(crate) struct Leases {
    timeout: Duration,
    queue: Queue,
    held: BTreeMap<JobKey, Held>,
    expiries: Timers<JobKey>,
    /// The leases that commands have ended in this turn, with their expiries.
    ended: Vec<(JobKey, Held, Timestamp)>,
}

struct Held {
    evaluation: EvaluationId,
    token: u64,
    basis: Option<Basis>,
    seen: (Index, Timestamp),
}

impl Leases {
    pub(crate) fn new(timeout: Duration) -> Self {
        Self { timeout, ..Self::default() }
    }

    /// Leases the most urgent evaluation whose job has none out.
    pub(crate) fn take(&mut self, turn: &mut Turn) -> Option<Lease> {
        let store = &*turn.store;
        let evaluation = self
            .queue
            .ready()
            .map(|id| &store.evaluations[id])
            .find(|it| !self.held.contains_key(&it.job))?;
        let (job, token, index) = (evaluation.job, turn.random.u64(1..TOKEN_LIMIT), store.index());
        self.held.insert(
            job,
            Held { evaluation: evaluation.id, token, basis: Basis::of(store, job), seen: (index, turn.now) },
        );
        self.expiries.set(job, turn.now + self.timeout);
        Some(Lease {
            evaluation: store.show_evaluation(evaluation),
            token,
            job: store.show_version(store.current_version(job)),
            deployment: own_deployment(store, job).map(|it| store.show_deployment(it)),
            index,
        })
    }

    fn find(&self, store: &Store, id: EvaluationId, token: u64, now: Timestamp) -> Result<(JobKey, &Held)> {
        let ended = || Error::Stale(format!("the lease of evaluation \"{id}\" has ended"));
        if store.evaluations.was_deleted(id) {
            return Err(ended());
        }
        let job = store.evaluation(id)?.job;
        let in_time = self.expiries.get(&job).is_some_and(|expiry| now < expiry);
        let held = self.held.get(&job).filter(|held| in_time && held.evaluation == id && held.token == token);
        held.map(|held| (job, held)).ok_or_else(ended)
    }

    fn end(&mut self, job: JobKey) {
        let ended = self.held.remove(&job).zip(self.expiries.get(&job));
        self.ended.extend(ended.map(|(held, expiry)| (job, held, expiry)));
        self.expiries.set(job, None);
    }

    /// The turn is durable, so the leases that its commands ended are over for good.
    pub(crate) fn end_turn(&mut self) {
        self.ended.clear();
    }

    /// Gives an evaluation back unanswered.
    pub(crate) fn release(&mut self, turn: &Turn, id: EvaluationId, token: u64) -> Result<()> {
        let (job, _) = self.find(turn.store, id, token, turn.now)?;
        self.end(job);
        Ok(())
    }

    /// Stores the plan and completes its evaluation. A stale plan gives the evaluation back; after
    /// any other error the lease goes on, so that the plan can be mended.
    pub(crate) fn answer(&mut self, turn: &mut Turn, plan: &Plan) -> Result<Planned> {
        let (job, held) = self.find(turn.store, plan.evaluation, plan.token, turn.now)?;
        let result = turn.try_write(|tx| {
            if held.basis != Basis::of(tx, job) {
                return Err(Error::Stale(
                    "the job or its deployment has changed since the evaluation was taken".into(),
                ));
            }
            let planned = host_plan::apply(tx, job, plan)?;
            rules::complete_evaluation(tx, plan.evaluation, held.seen.0, held.seen.1);
            Ok(planned)
        });
        if matches!(result, Ok(_) | Err(Error::Stale(_))) {
            self.end(job);
        }
        result
    }
}

impl Controller for Leases {
    type Effect = Infallible;
    type Outcome = Infallible;

    /// Leases are taken between turns, so they outlast one that is undone.
    fn reset(&mut self, store: &Store, now: Timestamp) {
        for (job, held, expiry) in self.ended.drain(..) {
            self.held.insert(job, held);
            self.expiries.set(job, expiry);
        }
        self.queue = Queue::of(store, now);
        // What the built-in scheduler could not place is now the host's to place.
        let blocked = store.evaluations.iter().filter(|it| it.status == EvaluationStatus::Blocked);
        for it in blocked {
            self.queue.push(it);
        }
    }

    fn observe(&mut self, store: &Store, change: &Change, now: Timestamp) {
        if let Change::Evaluation(id, before) = change {
            self.queue.note(store, *id, before.as_deref(), now);
        }
    }

    fn postpone(&mut self, stall: Duration) {
        self.expiries.postpone(stall);
        for (.., expiry) in &mut self.ended {
            *expiry = *expiry + stall;
        }
    }

    fn step(&mut self, turn: &mut Turn) {
        self.queue.wake(turn.store, turn.now);
        while let Some(job) = self.expiries.take(turn) {
            self.held.remove(&job);
        }
    }

    fn deadline(&self) -> Option<Timestamp> {
        earliest([self.queue.next_wake(), self.expiries.next()])
    }
}
