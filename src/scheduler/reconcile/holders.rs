//! The state of what holds a group's slots: failed, displaced or outdated.

use super::memo::Failures;
use super::pass::Pass;
use crate::control::AT_ONCE;
use crate::fit::Fitter;
use crate::model::job::{Group, forcing_fields, immutable_fields};
use crate::model::{AllocationId, Replacement, Timestamp};
use crate::scheduler::plan::Action;
use crate::scheduler::reschedule;
use crate::store::{AllocationRecord, Cohort, VecSet};

/// How many allocations of one kind a pass tries to replace in a group that has found no room.
const MOST_TRIED: usize = 16;
pub(super) const MISFIT: &str = "its machine no longer meets the job's constraints";

/// The holders that must be replaced to take the current version.
#[derive(Default)]
pub(super) struct Outdated<'a> {
    pub cohorts: Vec<(Cohort, &'a VecSet<(u32, AllocationId)>)>,
    /// Found in this pass not to fit their machines.
    pub misfits: Vec<&'a AllocationRecord>,
}

impl Outdated<'_> {
    pub(super) fn contains(&self, allocation: &AllocationRecord) -> bool {
        self.cohorts.iter().any(|(cohort, _)| Some(*cohort) == allocation.cohort())
            || self.misfits.iter().any(|it| it.id == allocation.id)
    }
}

impl<'a> Pass<'a> {
    /// The failed allocations to replace now, and how many more of them are left for a later pass. Those
    /// due later get timed evaluations.
    pub(super) fn due_for_reschedule(&mut self, failures: &mut Failures) -> (Vec<&'a AllocationRecord>, u32) {
        let mut later = Vec::new();
        for id in failures.take_due(self.index, self.job.now + reschedule::SOON) {
            let failed = &self.job.store.allocations[id];
            let Some(due) = self.reschedule_time(failed) else { continue };
            // A timed evaluation that has run is owed again if the clock was set back since.
            let is_timed = |time| self.job.store.has_evaluation_at(failed.job, time);
            if self.gone.contains(&id) {
                failures.wait(id, AT_ONCE);
            } else if due <= self.job.now + reschedule::SOON {
                failures.note_overdue(id);
            } else if failed.detail().reschedule_at.is_some_and(is_timed) {
                failures.wait(id, due);
            } else {
                later.push((due, id));
                failures.wait(id, AT_ONCE);
            }
        }
        self.has_work |= failures.has_any_but(&self.gone);
        for (ids, time) in reschedule::batches(later) {
            self.actions.push(Action::Postpone(ids, time));
        }
        let overdue =
            failures.overdue.len() - self.gone.iter().filter(|id| failures.overdue.contains(id)).count();
        let most = if overdue > MOST_TRIED && self.only_lacks_room() { MOST_TRIED } else { overdue };
        let now = failures.overdue.iter().filter(|id| !self.gone.contains(id)).take(most);
        let now = Vec::from_iter(now.map(|id| &self.job.store.allocations[*id]));
        self.gone.extend(now.iter().map(|it| it.id));
        (now, (overdue - most) as u32)
    }

    /// Whether the group found no room last time, and has no rollout that treats its allocations differently.
    fn only_lacks_room(&self) -> bool {
        self.job.deployment.is_none()
            && self.index.cohorts.keys().all(|it| it.version == self.job.version.id)
            && self.found_no_room()
    }

    fn found_no_room(&self) -> bool {
        let blocked = self.job.store.blocked_evaluation(self.job.version.job);
        blocked.is_some_and(|it| it.shortfalls.iter().any(|it| it.group == **self.name))
    }

    /// None if its policy or its deployment forbids it, for now.
    fn reschedule_time(&self, failed: &AllocationRecord) -> Option<Timestamp> {
        // Within a deployment the watcher decides, unless the group takes no part. A failed
        // deployment's own stay as they are, unless they or their version have been healthy.
        let own =
            self.job.deployment.filter(|it| failed.deployment == Some(it.id) && self.progress.is_some());
        let is_allowed = match own {
            None => true,
            Some(deployment) if deployment.status.is_active() => failed.reschedule,
            Some(_) => failed.has_served() || self.job.version.stable,
        };
        reschedule::due(failed, &self.job.store.group_of(failed).reschedule).filter(|_| is_allowed)
    }

    /// Stops the allocations that must leave their machines, and returns how many they are.
    pub(super) fn evacuate(&mut self) -> u32 {
        let moving = self.index.migrating.iter().filter(|id| !self.gone.contains(id));
        let before = self.actions.len();
        self.actions.extend(moving.map(|id| Action::Evacuate(*id)));
        (self.actions.len() - before) as u32
    }

    /// How many displaced holders are left to replace.
    pub(super) fn count_displaced(&self) -> u32 {
        let displaced = &self.index.displaced;
        (displaced.len() - self.gone.iter().filter(|id| displaced.contains(id)).count()) as u32
    }

    /// The displaced holders to replace now, by id, each with how many more of its kind are left for a later
    /// pass. The first `moving_up` may take another version than the rest.
    pub(super) fn displaced_to_try(&self, moving_up: u32) -> Vec<(&'a AllocationRecord, u32)> {
        let is_limited = self.index.displaced.len() > MOST_TRIED && self.found_no_room();
        let mut listed = Vec::new();
        for (kind, members) in &self.index.displaced_by_kind {
            let all = members.len() - self.gone.iter().filter(|id| members.contains(id)).count();
            let most =
                if is_limited && !kind.canary { all.min(MOST_TRIED + moving_up as usize) } else { all };
            let untried = |number| if number == most { (all - most) as u32 } else { 0 };
            listed.extend(self.remaining(members).zip(1..=most).map(|(it, number)| (it, untried(number))));
        }
        listed.sort_by_key(|(it, _)| it.id);
        listed
    }

    /// Returns the older allocations that must be replaced, and lists the updates in place of the rest.
    /// Without that list, the rest are only counted.
    pub(super) fn sort_updates(
        &mut self,
        group: &Group,
        mut in_place: Option<(&mut Fitter, &mut Vec<Action>)>,
    ) -> Outdated<'a> {
        let (store, current) = (self.job.store, self.job.version);
        let mut outdated = Outdated::default();
        for (&cohort, members) in self.index.cohorts.iter().filter(|(it, _)| it.version != current.id) {
            let old = &store.versions[cohort.version];
            let was = store.group(old, &group.name).expect("an allocation's version has its group");
            let mut forced_by = forcing_fields((&old.spec, was), (&current.spec, group));
            if forced_by.is_empty() && in_place.is_some() {
                let machine = |id: &AllocationId| store.machines.get(store.allocations[*id].machine);
                let mut machines = members.iter().filter_map(|(_, id)| machine(id));
                let fixed = immutable_fields(was, group);
                if !fixed.is_empty() && machines.any(|it| it.profile.is_immutable()) {
                    forced_by = fixed;
                }
            }
            let count = if !forced_by.is_empty() || cohort.misfit == Some(current.id) {
                outdated.cohorts.push((cohort, members));
                let is_member = |id: &&AllocationId| members.contains(&(store.allocations[**id].index, **id));
                members.len() - self.gone.iter().filter(is_member).count()
            } else if let Some((fitter, in_place)) = &mut in_place {
                // One that has failed stays as it is until it is rescheduled.
                if self.index.failed_in.get(&cohort) == Some(&(members.len() as u32)) {
                    continue;
                }
                let live = self.remaining(members.iter().map(|(_, id)| id)).filter(|it| it.is_live());
                let (fitting, misfits): (Vec<_>, Vec<_>) =
                    live.partition(|it| fitter.still_fits(store, current.id, it));
                self.changes.update_in_place += fitting.len() as u32;
                in_place.extend(fitting.iter().map(|it| Action::UpdateInPlace(it.id)));
                self.actions.extend(misfits.iter().map(|it| Action::Misfit(it.id)));
                outdated.misfits.extend(&misfits);
                misfits.len()
            } else {
                self.changes.update_in_place += members.len() as u32;
                0
            } as u32;
            if count > 0 {
                if forced_by.is_empty() {
                    forced_by.push(MISFIT.into());
                }
                self.changes.replace += count;
                self.changes.replacements.push(Replacement { job_version: old.number, count, forced_by });
            }
        }
        outdated
    }

    /// The first `count` outdated allocations by name, and at one name the older version first.
    pub(super) fn first_outdated(&self, outdated: &Outdated<'a>, count: usize) -> Vec<&'a AllocationRecord> {
        let heads = outdated
            .cohorts
            .iter()
            .flat_map(|(_, members)| members.iter().filter(|(_, id)| !self.gone.contains(id)).take(count));
        let mut first: Vec<_> = heads
            .map(|(_, id)| &self.job.store.allocations[*id])
            .chain(outdated.misfits.iter().copied())
            .collect();
        first.sort_unstable_by_key(|it| (it.index, it.version, it.id));
        first.truncate(count);
        first
    }
}
