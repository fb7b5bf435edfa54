//! Deletes what has ended, so that memory and the journal level off under endless rollouts.

use std::collections::{BTreeSet, VecDeque};
use std::convert::Infallible;
use std::time::Duration;

use crate::control::{AT_ONCE, Controller, Timers, Turn, earliest};
use crate::model::job::Disconnect;
use crate::model::{AllocationId, DeploymentId, EvaluationId, Timestamp};
use crate::rules;
use crate::store::{
    AllocationRecord, Change, DeploymentRecord, EvaluationRecord, JobKey, JobRecord, Store, Tx, VersionKey,
    VersionRecord,
};

/// With more ended records than this, the oldest go before their time.
const MOST_KEPT: usize = 100_000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Ended {
    Allocation(AllocationId),
    Evaluation(EvaluationId),
    Deployment(DeploymentId),
}

#[derive(Default)]
pub(crate) struct Collector {
    retention: Duration,
    /// For batch jobs that are dead; zero keeps them.
    job_retention: Duration,
    retained_versions: usize,
    /// A runner is waited for until it has stopped an allocation. An agent may never say.
    has_runner: bool,
    /// Records by the time that they ended.
    ended: VecDeque<(Timestamp, Ended)>,
    /// Jobs that may have more versions than are retained.
    long_histories: BTreeSet<JobKey>,
    /// Versions that have lost a reference.
    versions: BTreeSet<VersionKey>,
    /// Purged jobs of which something may be ready to go.
    purged: BTreeSet<JobKey>,
    /// When each of those batch jobs is purged.
    dead: Timers<JobKey>,
}

impl Collector {
    pub(crate) fn new(
        retention: Duration,
        job_retention: Duration,
        retained_versions: usize,
        has_runner: bool,
    ) -> Self {
        Self { retention, job_retention, retained_versions, has_runner, ..Self::default() }
    }

    fn is_over(&self, allocation: &AllocationRecord) -> bool {
        let is_awaited = allocation.detail().disconnection.is_some();
        !(allocation.is_live()
            || allocation.holds_slot()
            || is_awaited
            || (self.has_runner && allocation.awaits_stop()))
    }

    fn next_due(&self) -> Option<Timestamp> {
        let (ended_at, _) = self.ended.front()?;
        Some(if self.ended.len() > MOST_KEPT { AT_ONCE } else { *ended_at + self.retention })
    }

    fn note_allocation(
        &mut self,
        store: &Store,
        id: AllocationId,
        before: &AllocationRecord,
        now: Timestamp,
    ) {
        let after = store.allocations.get(id);
        if after.is_none_or(|after| after.version != before.version) {
            self.versions.insert(before.version);
        }
        if after.is_some_and(|after| self.is_over(after)) && !self.is_over(before) {
            self.ended.push_back((now, Ended::Allocation(id)));
            self.note_job(store, before.job);
        }
    }

    fn note_record(&mut self, job: &JobRecord, now: Timestamp) {
        let ended_at = job.ended_at.filter(|_| !job.purged && !self.job_retention.is_zero());
        // The clock may have been set back since.
        self.dead.set(job.id, ended_at.map(|time| time.min(now) + self.job_retention));
        if job.versions.len() > self.retained_versions {
            self.long_histories.insert(job.id);
        }
    }

    fn note_job(&mut self, store: &Store, job: JobKey) {
        if store.jobs.get(job).is_some_and(|job| job.purged) {
            self.purged.insert(job);
        }
    }

    /// Collects what has been kept for long enough. Returns whether it must be looked at again later.
    fn expire(&self, tx: &mut Tx, ended: Ended) -> bool {
        if let Ended::Allocation(id) = ended
            && let Some(it) = tx.allocations.get(id)
        {
            // It has come to be waited for since, and is noted again when that ends.
            if !self.is_over(it) {
                return false;
            }
            if holds_back_successor(tx, it, tx.now) {
                return true;
            }
            // Its stop was never reported. The write tells the agent of a replacement that has waited for that.
            if rules::lingers(it) && tx.group_of(it).disconnect().is_singleton() {
                rules::update_allocation(tx, id, AllocationRecord::lose);
            }
        }
        Self::collect(tx, ended)
    }

    /// Returns whether it must be looked at again later.
    fn collect(tx: &mut Tx, ended: Ended) -> bool {
        match ended {
            Ended::Allocation(id) => rules::forget_allocation(tx, id),
            Ended::Evaluation(id) => tx.remove::<EvaluationRecord>(id),
            Ended::Deployment(id) => {
                let Some(deployment) = tx.deployments.get(id) else { return false };
                // The scheduler reads from it whether its canaries were promoted.
                if tx.job_index(deployment.job).groups.values().any(|group| group.tallies.contains_key(&id)) {
                    return true;
                }
                tx.remove::<DeploymentRecord>(id);
            }
        }
        false
    }

    /// Deletes up to `budget` of a purged job's records, and last the job. Returns how many.
    fn sweep(&self, tx: &mut Tx, job: JobKey, budget: usize) -> usize {
        let index = tx.job_index(job);
        let allocations = index.allocations.iter().take_while(|id| self.is_over(&tx.allocations[**id]));
        let records = (index.evaluations.iter().map(|id| Ended::Evaluation(*id)))
            .chain(index.deployments.iter().map(|id| Ended::Deployment(*id)))
            .chain(allocations.map(|id| Ended::Allocation(*id)));
        let records: Vec<Ended> = records.take(budget).collect();
        for ended in &records {
            Self::collect(tx, *ended);
        }
        let index = tx.job_index(job);
        if index.allocations.is_empty() && index.evaluations.is_empty() && index.deployments.is_empty() {
            tx.remove::<JobRecord>(job);
        }
        records.len()
    }
}

/// Whether it is a singleton's copy that may still run, or links a replacement to one. A stop that is not
/// reported counts for `lost_after`.
fn holds_back_successor(store: &Store, it: &AllocationRecord, now: Timestamp) -> bool {
    let copies = std::iter::successors(Some(it), |it| store.allocations.get(it.previous?));
    let may_run = |(it, policy): (&AllocationRecord, Disconnect)| {
        let is_recent = it.detail().ended_at.is_some_and(|time| now.since(time) < policy.lost_after);
        rules::lingers(it) && (is_recent || it.detail().disconnection.is_some())
    };
    it.detail().next.is_some()
        && copies
            .map(|it| (it, store.group_of(it).disconnect()))
            .take_while(|(_, policy)| policy.is_singleton())
            .any(may_run)
}

impl Controller for Collector {
    type Effect = Infallible;
    type Outcome = Infallible;

    fn reset(&mut self, store: &Store, now: Timestamp) {
        let allocations = store.allocations.iter().filter(|it| self.is_over(it));
        let superseded = |it: &&DeploymentRecord| store.job_index(it.job).deployments.last() != Some(&it.id);
        let mut ended: Vec<(Timestamp, Ended)> = (allocations
            .filter_map(|it| Some((it.detail().ended_at?, Ended::Allocation(it.id)))))
        .chain(store.evaluations.iter().filter_map(|it| Some((it.ended_at?, Ended::Evaluation(it.id)))))
        .chain(
            store
                .deployments
                .iter()
                .filter(superseded)
                .filter_map(|it| Some((it.ended_at?, Ended::Deployment(it.id)))),
        )
        .collect();
        ended.sort_unstable();
        // The clock may have been set back since.
        self.ended = ended.into_iter().map(|(time, ended)| (time.min(now), ended)).collect();
        (self.long_histories, self.dead) = Default::default();
        for job in store.jobs.iter() {
            self.note_record(job, now);
        }
        self.versions =
            store.versions.iter().map(|it| it.id).filter(|id| !store.is_referenced(*id)).collect();
        self.purged = store.jobs.iter().filter(|job| job.purged).map(|job| job.id).collect();
    }

    fn observe(&mut self, store: &Store, change: &Change, now: Timestamp) {
        match change {
            Change::Allocation(id, Some(before)) => self.note_allocation(store, *id, before, now),
            Change::Evaluation(id, before) => {
                let was_open = before.as_ref().is_none_or(|before| before.status.is_open());
                if was_open && store.evaluations.get(*id).is_some_and(|it| !it.status.is_open()) {
                    self.ended.push_back((now, Ended::Evaluation(*id)));
                }
            }
            // A job's newest deployment stays, so the one before it starts to age when this begins.
            Change::Deployment(id, None) => {
                let earlier =
                    store.deployments.get(*id).and_then(|it| store.job_index(it.job).deployments.before(id));
                self.ended.extend(earlier.map(|id| (now, Ended::Deployment(*id))));
            }
            Change::Deployment(id, Some(before)) if store.deployments.get(*id).is_none() => {
                self.versions.insert(before.version);
            }
            Change::Job(id, None) => {
                if let Some(job) = store.jobs.get(*id) {
                    self.note_record(job, now);
                }
            }
            Change::Job(id, Some(before)) => {
                let retained = store.jobs.get(*id).map_or(&[][..], |job| &job.versions);
                self.versions.extend(before.versions.iter().filter(|version| !retained.contains(version)));
                self.note_job(store, *id);
                if let Some(job) = store.jobs.get(*id) {
                    self.note_record(job, now);
                }
            }
            _ => {}
        }
    }

    fn step(&mut self, turn: &mut Turn) {
        let mut budget = turn.budget;
        turn.write(|tx| {
            let mut again = Vec::new();
            while budget > 0 && self.next_due().is_some_and(|due| due <= tx.now) {
                budget -= 1;
                again.extend(
                    self.ended.pop_front().map(|(_, ended)| ended).filter(|ended| self.expire(tx, *ended)),
                );
            }
            // The delay keeps a retention of zero from spinning.
            self.ended.extend(again.into_iter().map(|ended| (tx.now + Duration::from_secs(60), ended)));
            while budget > 0
                && let Some(job) = self.dead.pop(tx.now)
            {
                budget = budget.saturating_sub(1 + tx.job_index(job).allocations.len());
                rules::purge(tx, job);
            }
            while budget > 0
                && let Some(job) = self.purged.pop_first()
            {
                if tx.jobs.get(job).is_some() {
                    budget -= self.sweep(tx, job, budget);
                }
                if budget == 0 {
                    self.purged.insert(job);
                }
            }
            while budget > 0
                && let Some(job) = self.long_histories.pop_first()
            {
                budget -= 1;
                if tx.jobs.get(job).is_some() {
                    rules::trim_versions(tx, job, self.retained_versions);
                }
            }
            while budget > 0
                && let Some(key) = self.versions.pop_first()
            {
                budget -= 1;
                let retained =
                    |it: &VersionRecord| tx.jobs.get(it.job).is_some_and(|job| job.versions.contains(&key));
                if !tx.is_referenced(key) && !tx.versions.get(key).is_some_and(retained) {
                    tx.remove::<VersionRecord>(key);
                }
            }
        });
        turn.budget = budget;
    }

    fn deadline(&self) -> Option<Timestamp> {
        let is_idle = self.versions.is_empty() && self.purged.is_empty() && self.long_histories.is_empty();
        if is_idle { earliest([self.next_due(), self.dead.next()]) } else { Some(AT_ONCE) }
    }
}
