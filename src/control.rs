//! The one shape of every controller, and the small tools that they share.

mod due_groups;
mod offerings;

use std::ops::ControlFlow;
use std::time::Duration;

pub(crate) use self::due_groups::DueGroups;
pub(crate) use self::offerings::Offerings;
use crate::model::{Notice, NoticeKind, Timestamp, word_enum};
use crate::rules;
use crate::store::{Change, Store, Tx, VecMap, VecSet};

/// A state machine over the store: changed records, outcomes and the time go in; writes, effects
/// and a deadline come out.
///
/// In each turn the engine hands over the outcomes, then alternates `observe` and `step` until
/// nothing more is written or the budget is spent. Effects start only after the turn is durable.
/// If the journal refuses the turn, its effects are dropped, every controller is `reset`, and the
/// turn's outcomes are handed over again later.
pub(crate) trait Controller {
    /// A blocking call that it wants made.
    type Effect;
    /// What came of one. It may answer a call from before a `reset`.
    type Outcome;

    /// Forgets all that it knew and rebuilds it from the store. Calls may still be in flight; the
    /// engine queues a new effect behind one for the same record.
    fn reset(&mut self, store: &Store, now: Timestamp);

    /// Notes a write, its own included. The store may be further on than `change`.
    fn observe(&mut self, store: &Store, change: &Change, now: Timestamp);

    fn handle(&mut self, turn: &mut Turn, outcome: Self::Outcome) {
        let _ = (turn, outcome);
    }

    /// The engine has just not been listening for this long. Whatever waits to hear from the outside
    /// waits that much longer.
    fn postpone(&mut self, stall: Duration) {
        let _ = stall;
    }

    /// Does the work that is due, for as long as the turn has budget.
    fn step(&mut self, turn: &mut Turn);

    /// Whether it acts on what the scheduler has left, and so steps only when all the others are quiet.
    fn steps_last(&self) -> bool {
        false
    }

    fn poll_effect(&mut self) -> Option<Self::Effect> {
        None
    }

    /// When to step it if nothing else happens: [`AT_ONCE`] while work is left over.
    fn deadline(&self) -> Option<Timestamp>;
}

/// Tells subscribers that a call about `subject` failed, and says whether `component` goes on.
pub(crate) fn announce_failure(
    turn: &mut Turn,
    on_error: OnError,
    component: &str,
    subject: &str,
    error: &str,
) -> ControlFlow<()> {
    match on_error {
        OnError::Retry => turn.notices.push(Notice::new(NoticeKind::CallFailed, subject, error)),
        OnError::Stop => turn.notices.push(Notice::new(NoticeKind::ComponentStopped, component, error)),
    }
    if on_error == OnError::Stop { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}

word_enum! {
    /// What a component does when a call to its port fails.
    OnError {
        /// It shows the error in the record and in a notice, and tries again with backoff.
        Retry = "retry",
        /// It ends, with the error in a notice. For hosts with a supervisor of their own.
        Stop = "stop",
    }
}

/// The deadline of a controller that has work to do now.
pub(crate) const AT_ONCE: Timestamp = Timestamp::from_unix_nanos(0);

/// What a command or a controller works with during one turn of the control loop.
pub(crate) struct Turn<'a> {
    pub store: &'a mut Store,
    pub now: Timestamp,
    /// Seeded, so that a run can be repeated.
    pub random: &'a mut fastrand::Rng,
    pub notices: &'a mut Vec<Notice>,
    /// How many more records this controller may handle in this turn.
    pub budget: usize,
}

impl Turn<'_> {
    /// Runs one transaction.
    pub(crate) fn write<T>(&mut self, body: impl FnOnce(&mut Tx) -> T) -> T {
        rules::write(self.store, self.now, body)
    }

    /// Runs one transaction, which changes nothing if it fails.
    pub(crate) fn try_write<T, E>(&mut self, body: impl FnOnce(&mut Tx) -> Result<T, E>) -> Result<T, E> {
        rules::try_write(self.store, self.now, body)
    }

    /// Takes one unit of the budget, if there is any left.
    pub(crate) fn spend(&mut self) -> bool {
        let left = self.budget > 0;
        self.budget -= usize::from(left);
        left
    }
}

/// At most one deadline for each key.
pub(crate) struct Timers<K> {
    by_time: VecSet<(Timestamp, K)>,
    by_key: VecMap<K, Timestamp>,
    /// Every deadline is this much later than it is filed.
    postponed: Duration,
}

impl<K> Default for Timers<K> {
    fn default() -> Self {
        Self { by_time: VecSet::default(), by_key: VecMap::default(), postponed: Duration::ZERO }
    }
}

impl<K: Ord + Clone> Timers<K> {
    /// Sets the key's deadline, or clears it.
    pub(crate) fn set(&mut self, key: K, time: impl Into<Option<Timestamp>>) {
        let filed = |time: Timestamp| AT_ONCE + time.since(AT_ONCE + self.postponed);
        let time = time.into().map(filed);
        let before = match time {
            Some(time) => self.by_key.insert(key.clone(), time),
            None => self.by_key.remove(&key),
        };
        if before != time {
            if let Some(before) = before {
                self.by_time.remove(&(before, key.clone()));
            }
            self.by_time.extend(time.map(|time| (time, key)));
        }
    }

    pub(crate) fn get(&self, key: &K) -> Option<Timestamp> {
        self.by_key.get(key).map(|time| *time + self.postponed)
    }

    /// Moves every deadline on, at no cost for each.
    pub(crate) fn postpone(&mut self, by: Duration) {
        self.postponed += by;
    }

    /// The earliest deadline.
    pub(crate) fn next(&self) -> Option<Timestamp> {
        self.by_time.first().map(|(time, _)| *time + self.postponed)
    }

    /// How many keys are due. It takes a look at each.
    pub(crate) fn count_due(&self, now: Timestamp) -> usize {
        self.by_time.iter().take_while(|(time, _)| *time + self.postponed <= now).count()
    }

    /// Takes out the earliest key that is due.
    pub(crate) fn pop(&mut self, now: Timestamp) -> Option<K> {
        self.next().filter(|time| *time <= now)?;
        let (_, key) = self.by_time.pop_first()?;
        self.by_key.remove(&key);
        Some(key)
    }

    /// Takes out the earliest key that is due, for one unit of the turn's budget.
    pub(crate) fn take(&mut self, turn: &mut Turn) -> Option<K> {
        self.next().filter(|time| *time <= turn.now && turn.spend())?;
        self.pop(turn.now)
    }
}

/// Adds up the time that does not count against one deadline: the engine's stalls, and the time that
/// a start spends in its queues.
pub(crate) struct ExcusedTime {
    total: Duration,
    /// The last update, with the sum of all stalls until then.
    updated: (Timestamp, Duration),
    is_queued: bool,
}

impl ExcusedTime {
    pub(crate) fn new(now: Timestamp, stalled: Duration) -> Self {
        Self { total: Duration::ZERO, updated: (now, stalled), is_queued: false }
    }

    /// The time excused until `now`. From then on all time is, if a start `is_queued`.
    pub(crate) fn update(&mut self, now: Timestamp, stalled: Duration, is_queued: bool) -> Duration {
        let (then, stalled_then) = std::mem::replace(&mut self.updated, (now, stalled));
        let was_queued = std::mem::replace(&mut self.is_queued, is_queued);
        self.total += if was_queued { now.since(then) } else { stalled - stalled_then };
        self.total
    }
}

/// The earliest of some deadlines.
pub(crate) fn earliest(deadlines: impl IntoIterator<Item = Option<Timestamp>>) -> Option<Timestamp> {
    deadlines.into_iter().flatten().min()
}

/// The wait after `failures` failures in a row: `first`, doubling up to `longest`, plus up to a
/// quarter at random so that retries do not arrive together.
pub(crate) fn backoff(
    first: Duration,
    longest: Duration,
    failures: u32,
    random: &mut fastrand::Rng,
) -> Duration {
    let delay = first.saturating_mul(1 << failures.saturating_sub(1).min(30)).min(longest);
    delay.saturating_add(delay.mul_f64(random.f64() / 4.0))
}
