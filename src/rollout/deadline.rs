//! The progress deadline of one deployment. Each group is judged by its own.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::commands::Revert;
use crate::control::{DueGroups, ExcusedTime};
use crate::model::{DeploymentStatus, GroupProgress, Timestamp};
use crate::rules;
use crate::store::{DeploymentRecord, Store, VecMap};

#[derive(Default)]
pub(super) struct ProgressDeadline {
    /// The groups to judge again, and when each of the others misses its deadline.
    due: DueGroups,
    /// The `excused_until` and `stalled` that those times allow for.
    allowed_for: (Timestamp, Duration),
    /// The groups whose healthy canaries were last seen waiting for promotion.
    waiting: BTreeSet<String>,
    /// The groups that had what they needed and have lost it, and when that began.
    /// They get one full period to recover, or they could neither succeed nor fail.
    relapsed: BTreeMap<String, Timestamp>,
    /// How many starts of each group wait in the engine's own queues.
    pub queued: BTreeMap<Arc<str>, u32>,
    /// Each group's deadline and end of grace, with the time that has not counted against them.
    excused: VecMap<Arc<str>, [(Timestamp, ExcusedTime); 2]>,
}

pub(super) enum Judgement {
    /// Look again then, or when something changes.
    Wait(Option<Timestamp>),
    Missed(Revert),
}

impl ProgressDeadline {
    /// Has the group judged again: one of its allocations or its shortfall has changed, or its starts are queued or no longer.
    pub(super) fn wake(&mut self, group: &Arc<str>) {
        self.due.wake(group);
    }

    /// No deadline is missed before `excused_until`. `stalled` is the sum of the engine's stalls.
    pub(super) fn judge(
        &mut self,
        store: &Store,
        deployment: &DeploymentRecord,
        now: Timestamp,
        excused_until: Timestamp,
        stalled: Duration,
    ) -> Judgement {
        if deployment.status != DeploymentStatus::Running {
            return Judgement::Wait(None);
        }
        if std::mem::replace(&mut self.allowed_for, (excused_until, stalled)) != (excused_until, stalled) {
            self.due = DueGroups::default();
        }
        let mut missed = None;
        for name in &self.due.take(&deployment.groups, now) {
            let Some(group) = deployment.group(name) else { continue };
            let cutoff = self.cutoff(store, deployment, group, now);
            let due = cutoff.and_then(|cutoff| self.postponed(name, [cutoff, excused_until], now, stalled));
            self.due.wake_at(name, due);
            if due.is_some_and(|due| due <= now) {
                missed = missed.max(Some(group.auto_revert));
            }
        }
        missed.map_or(Judgement::Wait(self.due.next()), |revert| Judgement::Missed(Revert::when(revert)))
    }

    /// The later of `times`, each with the time excused since it was set. None while a start is queued.
    fn postponed(
        &mut self,
        group: &Arc<str>,
        times: [Timestamp; 2],
        now: Timestamp,
        stalled: Duration,
    ) -> Option<Timestamp> {
        let fresh = |time| (time, ExcusedTime::new(now, stalled));
        let is_queued = self.queued.get(group).is_some_and(|count| *count > 0);
        let known = self.excused.get_or_insert_with(group.clone(), || times.map(fresh));
        let postponed = known.iter_mut().zip(times).map(|(known, time)| {
            if known.0 != time {
                *known = fresh(time);
            }
            time + known.1.update(now, stalled, is_queued)
        });
        postponed.max().filter(|_| !is_queued)
    }

    fn cutoff(
        &mut self,
        store: &Store,
        deployment: &DeploymentRecord,
        group: &GroupProgress,
        now: Timestamp,
    ) -> Option<Timestamp> {
        let was_waiting = self.waiting.remove(&group.name);
        let needed = if group.awaits_promotion() { group.desired_canaries } else { group.desired_total };
        let counted = group.healthy >= needed;
        let index = store.group_index(deployment.job, &group.name);
        let tally = index.tally(deployment.id);
        // Allocations that were updated in place cannot stand in for canaries that ail or do not fit.
        let blocked = store.blocked_evaluation(deployment.job).filter(|_| group.awaits_promotion());
        let is_blocked = blocked.is_some_and(|it| it.shortfalls.iter().any(|it| it.group == group.name));
        let live =
            if group.placed_canaries > 0 || is_blocked { tally.healthy_canaries } else { tally.healthy };
        let waits = group.awaits_promotion() && counted && live >= needed;
        // With a counter that is short, or old allocations that an unhealthy one keeps from being
        // replaced, it cannot succeed, so it must be able to fail.
        let is_held_up =
            tally.unhealthy > 0 && index.cohorts.keys().any(|it| it.version != deployment.version);
        let has_finished =
            group.has_enough_verdicts() && rules::is_done(store, deployment, group) && !is_held_up;
        if waits || group.is_resting() || has_finished {
            if waits {
                self.waiting.insert(group.name.clone());
            }
            self.relapsed.remove(&group.name);
            return None;
        }
        let progress_by = group.progress_by?;
        if (counted && !group.is_staged()) || (was_waiting && progress_by <= now) {
            self.relapsed.entry(group.name.clone()).or_insert(now);
        }
        let extended = self.relapsed.get(&group.name).map(|since| *since + group.progress_deadline);
        extended.max(Some(progress_by))
    }
}
