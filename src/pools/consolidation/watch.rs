//! Which of a pool's machines are worth trying, so that consolidation costs what has changed and does not flap.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::planner::{Standing, Stay};
use crate::control::Timers;
use crate::model::{Capacity, Timestamp};
use crate::store::{JobKey, MachineKey, Store};

/// The least time that a machine must be calm, whatever the pool's idle time. It is also the first pause after
/// its vacating was called off.
const LEAST_CALM: Duration = Duration::from_secs(60);
/// That pause doubles at most so often, and begins again if the machine has had no trouble for this long after it.
const DOUBLINGS: (u32, Duration) = (10, Duration::from_secs(3600));
/// A machine to which work was moved is not given up for this long, so that work is not handed on and on.
const REST_AFTER_MOVE: Duration = Duration::from_secs(4 * 3600);
/// For each machine that has changed, so many others are tried again that its room may suffice for.
const RETRIES_PER_CHANGE: usize = 16;

/// One of the pool's machines, or another that serves its jobs.
#[derive(Default)]
struct Watched {
    /// From when on its free room counts: what has left it may come back before then.
    takes_from: Timestamp,
    /// How often its pause has doubled, and when the last one ends.
    doublings: u32,
    paused_until: Timestamp,
    /// It is tried again when so much room has been [`freed`](Watch::freed).
    retry_at: Option<Capacity>,
}

#[derive(Default)]
pub(in crate::pools) struct Watch {
    calm_time: Duration,
    machines: BTreeMap<MachineKey, Watched>,
    /// When each that has changed lately will have been calm for long enough.
    calming: Timers<MachineKey>,
    /// When the rest of each ends that has got work from a move.
    resting: Timers<MachineKey>,
    /// Those to try alone, and those that are still to be tried with others.
    pub(super) due: BTreeSet<MachineKey>,
    pub(super) due_together: BTreeSet<MachineKey>,
    /// Those to try again when the job changes, and when a machine has come, gone or been vacated.
    held: BTreeMap<JobKey, BTreeSet<MachineKey>>,
    deferred: BTreeSet<MachineKey>,
    /// The sum of the room on each machine at the moment when it became calm.
    freed: Capacity,
    retries: usize,
    pub(super) rests_until: Timestamp,
}

impl Watch {
    pub(super) fn new(idle_time: Duration) -> Self {
        Self { calm_time: idle_time.max(LEAST_CALM), ..Self::default() }
    }

    fn disturb(&mut self, key: MachineKey, until: Timestamp) {
        self.calming.set(key, self.calming.get(&key).max(Some(until)));
    }

    /// The machine is new here, offers something else, or has got work.
    pub(super) fn note_change(&mut self, key: MachineKey, now: Timestamp) {
        let takes_from = now + self.calm_time;
        self.machines.entry(key).or_insert(Watched { takes_from, ..Watched::default() });
        self.disturb(key, takes_from);
    }

    /// It has got work from a move at this time.
    pub(super) fn note_move(&mut self, key: MachineKey, time: Timestamp) {
        self.note_change(key, time);
        self.resting.set(key, self.resting.get(&key).max(Some(time + REST_AFTER_MOVE)));
    }

    pub(super) fn note_departure(&mut self, key: MachineKey, now: Timestamp) {
        self.note_change(key, now);
        self.machines.entry(key).or_default().takes_from = now + self.calm_time;
    }

    pub(super) fn note_called_off(&mut self, key: MachineKey, has_failed: bool, now: Timestamp) {
        let it = self.machines.entry(key).or_default();
        let earlier = if now.since(it.paused_until) > DOUBLINGS.1 { 0 } else { it.doublings };
        it.doublings = (earlier + 1 + u32::from(has_failed)).min(DOUBLINGS.0);
        it.paused_until = now + LEAST_CALM * (1 << earlier);
        let until = it.paused_until;
        self.disturb(key, until);
    }

    pub(super) fn forget(&mut self, key: MachineKey) {
        self.machines.remove(&key);
        self.calming.set(key, None);
        self.resting.set(key, None);
    }

    /// A machine has come or gone, or its vacating has ended.
    pub(super) fn note_turnover(&mut self) {
        self.due.append(&mut self.deferred);
    }

    pub(super) fn note_job(&mut self, job: JobKey) {
        self.due.extend(self.held.remove(&job).unwrap_or_default());
    }

    /// Other types or zones are on offer.
    pub(in crate::pools) fn note_offerings(&mut self) {
        self.due.extend(self.machines.keys());
    }

    pub(super) fn machines(&self, now: Timestamp) -> impl Iterator<Item = (MachineKey, Standing)> {
        self.machines.iter().map(move |(key, it)| {
            let may_give = self.calming.get(key).is_none() && self.resting.get(key).is_none();
            (*key, Standing { may_give, may_take: it.takes_from <= now })
        })
    }

    /// Those whose vacating was called off, and that are not tried again yet.
    pub(super) fn paused(&self, now: Timestamp) -> impl Iterator<Item = MachineKey> {
        self.machines.iter().filter(move |(_, it)| it.paused_until > now).map(|(key, _)| *key)
    }

    /// Takes in the machines that have become calm, or have rested.
    pub(super) fn catch_up(&mut self, store: &Store, now: Timestamp) {
        self.due.extend(std::iter::from_fn(|| self.resting.pop(now)));
        while let Some(key) = self.calming.pop(now) {
            let Some(machine) = store.machines.get(key).filter(|it| it.is_schedulable()) else { continue };
            self.freed = self.freed.plus(machine.profile.usable().minus(store.load(key).used));
            self.retries += RETRIES_PER_CHANGE;
            self.due.insert(key);
        }
    }

    /// Of `sources`, in their order, those to try alone.
    pub(super) fn choose(&mut self, sources: &[MachineKey]) -> Vec<MachineKey> {
        let all = BTreeSet::from_iter(sources);
        self.due.retain(|key| all.contains(key));
        self.due_together.retain(|key| all.contains(key));
        self.due_together.extend(&self.due);
        let may_fit = |key: &&MachineKey| {
            let retry_at = self.machines.get(key).and_then(|it| it.retry_at);
            !self.due.contains(key) && retry_at.is_some_and(|it| self.freed.holds(it))
        };
        let again = Vec::from_iter(sources.iter().filter(may_fit).take(std::mem::take(&mut self.retries)));
        self.due.extend(again);
        sources.iter().copied().filter(|key| self.due.contains(key)).collect()
    }

    /// Files a machine that was tried under what would make another try worth while.
    pub(super) fn note_stay(&mut self, key: MachineKey, why: &Stay) {
        let Some(it) = self.machines.get_mut(&key) else { return };
        it.retry_at = None;
        match why {
            Stay::Ineligible => {}
            Stay::Busy => _ = self.deferred.insert(key),
            Stay::Held(job, _) => _ = self.held.entry(*job).or_default().insert(key),
            Stay::NoGain { lack, is_bounded } => {
                it.retry_at = Some(self.freed.plus(*lack));
                self.deferred.extend(is_bounded.then_some(key));
            }
        }
    }

    pub(super) fn has_due(&self) -> bool {
        !self.due.is_empty() || !self.due_together.is_empty()
    }

    /// When a look would find something to try.
    pub(in crate::pools) fn deadline(&self) -> Option<Timestamp> {
        if self.has_due() { Some(self.rests_until) } else { self.next_calm() }
    }

    pub(super) fn next_calm(&self) -> Option<Timestamp> {
        self.calming
            .next()
            .into_iter()
            .chain(self.resting.next())
            .min()
            .map(|time| time.max(self.rests_until))
    }
}
