//! Gives the allocations whose templates have changed their turns to restart.
//!
//! At most `max_parallel` of a group are away at once, for this reason or any other. One keeps its turn until it has
//! been well for `min_healthy_time`, so a value that breaks the task reaches no more than that many.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use super::health::is_well;
use crate::control::{AT_ONCE, Controller, Timers, Turn};
use crate::model::{AllocationId, Health, Notice, NoticeKind, Timestamp};
use crate::rules;
use crate::store::{AllocationRecord, Change, JobKey, Slot, Store};

type GroupKey = (JobKey, Arc<str>);

/// Its clocks are not stored: after a reopening, each allocation has its full time again.
#[derive(Default)]
pub(crate) struct Restarts {
    /// Only the groups in which some allocation waits for its turn, or has it.
    lines: BTreeMap<GroupKey, Line>,
    changed: BTreeSet<GroupKey>,
    due: Timers<AllocationId>,
    /// The sum of the engine's stalls. A trial's times are that much earlier than they count.
    stalled: Duration,
}

#[derive(Default)]
struct Line {
    waiting: BTreeSet<AllocationId>,
    /// Those of them that are not well, and have nothing to lose.
    urgent: BTreeSet<AllocationId>,
    away: BTreeSet<AllocationId>,
    trials: BTreeMap<AllocationId, Trial>,
}

/// An allocation that has its turn.
struct Trial {
    began: Timestamp,
    well_since: Option<Timestamp>,
    restarts: u64,
}

fn is_outdated(it: &AllocationRecord) -> bool {
    it.detail().tasks.iter().any(|task| task.outdated)
}

fn is_concerned(it: &AllocationRecord) -> bool {
    (it.detail().may_restart || is_outdated(it)) && it.is_live()
}

/// One that finds no room, or is cut off, does not count: a restart of the others neither helps nor caused that.
fn is_away(store: &Store, it: &AllocationRecord) -> bool {
    match it.slot() {
        Slot::Filled => {
            it.detail().may_restart || it.health == Health::Unset || !is_well(it, store.group_of(it))
        }
        Slot::Migrating => true,
        Slot::Failed => !it.detail().spent || it.detail().may_restart,
        _ => false,
    }
}

fn set(members: &mut BTreeSet<AllocationId>, id: AllocationId, is_member: bool) {
    if is_member {
        members.insert(id)
    } else {
        members.remove(&id)
    };
}

impl Restarts {
    fn follow(&mut self, store: &Store, key: GroupKey, id: AllocationId, now: Timestamp) {
        let it = store.allocations.get(id);
        if !self.lines.contains_key(&key) {
            if !it.is_some_and(is_concerned) {
                return;
            }
            let index = store.group_index(key.0, &key.1);
            let holders = (0..index.name_limit()).flat_map(|name| index.holders_of(name));
            let away = holders.copied().filter(|id| is_away(store, &store.allocations[*id])).collect();
            self.lines.insert(key.clone(), Line { away, ..Line::default() });
        }
        let Some(line) = self.lines.get_mut(&key) else { return };
        self.changed.insert(key);
        set(&mut line.away, id, it.is_some_and(|it| is_away(store, it)));
        let it = it.filter(|it| is_concerned(it) && !it.is_disconnected());
        let waiting = it.filter(|it| !it.detail().may_restart);
        set(&mut line.waiting, id, waiting.is_some());
        set(&mut line.urgent, id, waiting.is_some_and(|it| !is_well(it, store.group_of(it))));
        let Some(it) = it.filter(|it| it.detail().may_restart) else {
            line.trials.remove(&id);
            return self.due.set(id, None);
        };

        let (group, now) = (store.group_of(it), AT_ONCE + now.since(AT_ONCE + self.stalled));
        let restarts = it.detail().tasks.iter().map(|task| u64::from(task.restarts)).sum();
        let trial = line.trials.entry(id).or_insert(Trial { began: now, well_since: None, restarts });
        if std::mem::replace(&mut trial.restarts, restarts) != restarts {
            trial.well_since = None;
        }
        trial.well_since = (is_well(it, group) && !is_outdated(it)).then(|| trial.well_since.unwrap_or(now));
        let deadline = (!it.detail().restart_failed).then(|| trial.began + group.update.healthy_deadline);
        let proved = trial.well_since.map(|since| since + group.update.min_healthy_time);
        self.due.set(id, proved.or(deadline).map(|time| time + self.stalled));
    }

    fn judge(&mut self, turn: &mut Turn, id: AllocationId) {
        let Some(it) = turn.store.allocations.get(id) else { return };
        let has_failed = !is_well(it, turn.store.group_of(it)) || is_outdated(it);
        if has_failed {
            let message = "it is not healthy since its templates changed, and holds up its group's restarts";
            let name = turn.store.show_allocation(it).name;
            turn.notices.push(Notice::new(NoticeKind::CallFailed, name, message));
        }
        turn.write(|tx| {
            rules::update_allocation(tx, id, |it| {
                (it.detail_mut().may_restart, it.detail_mut().restart_failed) = (has_failed, has_failed);
            });
        });
    }

    fn grant(&mut self, turn: &mut Turn, key: GroupKey) {
        let Some(line) = self.lines.get_mut(&key) else { return };
        let Some(first) = line.waiting.first().map(|id| &turn.store.allocations[*id]) else {
            if line.trials.is_empty() {
                self.lines.remove(&key);
            }
            return;
        };
        let current = turn.store.group(turn.store.current_version(key.0), &key.1);
        let limit = match current.unwrap_or(turn.store.group_of(first)).max_parallel() as usize {
            _ if first.job_type.finishes() => usize::MAX,
            // What is on suspected machines may serve nobody.
            _ if turn.store.has_suspected_allocations(key.0) => 0,
            0 => usize::MAX,
            limit => limit,
        };
        let mut chosen = std::mem::take(&mut line.urgent);
        for id in &line.waiting {
            if line.away.len() - usize::from(line.away.contains(id)) >= limit {
                break;
            }
            line.away.insert(*id);
            chosen.insert(*id);
        }
        turn.budget = turn.budget.saturating_sub(chosen.len());
        turn.write(|tx| {
            for id in chosen {
                rules::update_allocation(tx, id, |it| it.detail_mut().may_restart = true);
            }
        });
    }
}

impl Controller for Restarts {
    type Effect = Infallible;
    type Outcome = Infallible;

    fn reset(&mut self, store: &Store, now: Timestamp) {
        *self = Self::default();
        for it in store.allocations.iter().filter(|it| is_concerned(it)) {
            self.follow(store, (it.job, it.group.clone()), it.id, now);
        }
    }

    fn observe(&mut self, store: &Store, change: &Change, now: Timestamp) {
        match change {
            Change::Allocation(id, before) => {
                let it = store.allocations.get(*id).or(before.as_deref());
                if let Some(it) = it.filter(|it| !self.lines.is_empty() || is_concerned(it)) {
                    self.follow(store, (it.job, it.group.clone()), *id, now);
                }
            }
            Change::Machine(key, Some(before)) if before.is_suspected() && !store.is_suspected(*key) => {
                self.changed.extend(self.lines.keys().cloned());
            }
            _ => {}
        }
    }

    fn postpone(&mut self, stall: Duration) {
        self.stalled += stall;
        self.due.postpone(stall);
    }

    /// It gives turns only in a step that has judged nobody, so that a drain gets the first chance at the budget.
    fn step(&mut self, turn: &mut Turn) {
        let due = Vec::from_iter(std::iter::from_fn(|| self.due.take(turn)));
        for id in &due {
            self.judge(turn, *id);
        }
        while due.is_empty()
            && turn.spend()
            && let Some(key) = self.changed.pop_first()
        {
            self.grant(turn, key);
        }
    }

    /// A rollout's stop and its replacement's placement must both have been seen.
    fn steps_last(&self) -> bool {
        true
    }

    fn deadline(&self) -> Option<Timestamp> {
        if self.changed.is_empty() { self.due.next() } else { Some(AT_ONCE) }
    }
}
