//! Compares a job with its allocations, group by group, and decides what should change.
//!
//! It reads the group's index and never all of its allocations. A pass costs what it decides, plus
//! one look at each allocation that has failed, or waits for room, and is not replaced yet.

mod pace;
mod versions;

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::names::Names;
use super::plan::{Action, Cause, JobPlan, Request, Target, own_deployment, predecessors};
use super::{reschedule, surplus};
use crate::model::job::{Group, forcing_fields, immutable_fields};
use crate::model::{
    AllocationId, DeploymentId, DeploymentStatus, GroupChanges, GroupProgress, Replacement, Timestamp,
};
use crate::store::{AllocationRecord, Cohort, DeploymentRecord, GroupIndex, JobKey, Store, VersionRecord};

const MISFIT: &str = "its machine no longer meets the job's constraints";

/// Whether an allocation's machine still meets the current version's rules.
pub(super) type StillFits<'a> = dyn FnMut(&AllocationRecord) -> bool + 'a;

pub(super) fn reconcile(store: &Store, job: JobKey, now: Timestamp, still_fits: &mut StillFits) -> JobPlan {
    let version = store.current_version(job);
    let deployment = own_deployment(store, job).filter(|it| it.status != DeploymentStatus::Successful);
    let wanted =
        version.spec.groups.iter().filter(|it| it.update.after.is_empty()).map(|it| it.name.as_str());
    let mut names: BTreeSet<&str> =
        wanted.chain(store.job_index(job).groups.keys().map(|name| &**name)).collect();
    // A group that follows others comes after them, since it must know whether they enter.
    let mut followers = version.spec.groups_in_order();
    followers.retain(|it| !it.update.after.is_empty());
    followers.iter().for_each(|it| _ = names.remove(it.name.as_str()));

    let mut plan = JobPlan::default();
    let mut placements = Vec::new();
    for name in names.into_iter().chain(followers.iter().map(|it| it.name.as_str())) {
        let index = store.group_index(job, name);
        let group = version.spec.group(name).filter(|_| !version.stopped);
        let mut pass = Pass {
            store,
            version,
            deployment,
            index,
            now,
            names: Names::new(index, group.map_or(0, |group| group.count)),
            gone: FxHashSet::default(),
            changes: GroupChanges { name: name.into(), ..GroupChanges::default() },
            plan: &mut plan,
        };
        match group {
            Some(group) => placements.extend(pass.run(group, still_fits)),
            None => pass.stop_surplus(index.holders, |_| false),
        }
        let changes = std::mem::take(&mut pass.changes);
        pass.plan.changes.extend((group.is_some() || changes.stop > 0).then_some(changes));
    }
    plan.changes.sort_by(|a, b| a.name.cmp(&b.name));
    plan.actions.extend(placements.into_iter().map(Action::Place));
    plan
}

/// One pass over one group.
struct Pass<'a> {
    store: &'a Store,
    version: &'a VersionRecord,
    /// The current version's deployment, unless it has succeeded.
    deployment: Option<&'a DeploymentRecord>,
    index: &'a GroupIndex,
    now: Timestamp,
    names: Names<'a>,
    /// The holders that this pass stops or reschedules.
    gone: FxHashSet<AllocationId>,
    changes: GroupChanges,
    plan: &'a mut JobPlan,
}

/// The holders that must be replaced to take the current version.
#[derive(Default)]
struct Outdated<'a> {
    cohorts: Vec<(Cohort, &'a BTreeSet<(u32, AllocationId)>)>,
    /// Found in this pass not to fit their machines.
    misfits: Vec<&'a AllocationRecord>,
}

impl Outdated<'_> {
    fn contains(&self, allocation: &AllocationRecord) -> bool {
        self.cohorts.iter().any(|(cohort, _)| Some(*cohort) == allocation.cohort())
            || self.misfits.iter().any(|it| it.id == allocation.id)
    }
}

/// What is to be placed, as soon as the deployment allows it.
struct Wanted<'a> {
    /// How many the group lacks of its count.
    missing: u32,
    /// Those that have failed, or must leave their machines.
    replaced: Vec<(&'a AllocationRecord, Cause)>,
    outdated: Outdated<'a>,
    /// The deployment whose canaries await promotion.
    trial: Option<DeploymentId>,
}

fn is_on_trial(allocation: &AllocationRecord, trial: Option<DeploymentId>) -> bool {
    allocation.canary && trial.is_some() && allocation.deployment == trial
}

impl<'a> Pass<'a> {
    fn run(&mut self, group: &'a Group, still_fits: &mut StillFits) -> Vec<Request> {
        let progress = self.deployment.and_then(|deployment| deployment.group(&group.name));
        self.stop_stale_canaries(&group.name);

        // Canaries that await promotion come on top of the count.
        let trial = self
            .deployment
            .filter(|it| it.status.is_active() && progress.is_some_and(GroupProgress::awaits_promotion));
        let trial = trial.map(|deployment| deployment.id);
        let regular = self.index.holders - self.changes.stop - self.canaries(trial);
        self.stop_surplus(regular.saturating_sub(group.count), move |it| is_on_trial(it, trial));
        let missing = group.count.saturating_sub(regular);

        let mut replaced = self.due_for_reschedule();
        let moving = self.evacuate(&mut replaced);
        let mut in_place = Vec::new();
        let was_waiting = progress.is_some_and(GroupProgress::is_waiting);
        let outdated = self.sort_updates(group, (!was_waiting).then_some((still_fits, &mut in_place)));
        self.changes.create = missing + replaced.len() as u32;
        let enters = progress.is_none_or(|it| self.lacks_gates(group, it));
        let entering = enters.then(|| self.enter(group, moving, progress)).flatten();
        let progress = entering.as_ref().or(progress);
        if !progress.is_some_and(GroupProgress::is_waiting) {
            self.plan.actions.extend(in_place);
        }
        if progress.is_some_and(|it| it.open_wave().is_some()) && self.status().is_active() {
            self.form_waves(&outdated);
        }
        if self.status() == DeploymentStatus::Running && !self.store.is_out_of_sight(self.version.job) {
            self.plan.actions.extend(self.index.can_relieve.iter().map(|id| Action::Relieve(*id)));
        }
        self.plan.has_work |= self.changes.create + self.changes.replace + self.changes.update_in_place > 0;
        (self.changes.max_parallel, self.changes.max_surge) = (group.max_parallel(), group.max_surge());

        let placements = self.place(group, progress, Wanted { missing, replaced, outdated, trial });
        self.plan.entering.extend(entering);
        placements
    }

    fn status(&self) -> DeploymentStatus {
        self.deployment.map_or(DeploymentStatus::Running, |deployment| deployment.status)
    }

    fn canaries(&self, trial: Option<DeploymentId>) -> u32 {
        trial.map_or(0, |id| self.index.tally(id).canaries.len() as u32)
    }

    /// As much of what is wanted as may be placed now.
    fn place(&mut self, group: &Group, progress: Option<&GroupProgress>, wanted: Wanted<'a>) -> Vec<Request> {
        let Wanted { missing, replaced, outdated, trial } = wanted;
        let desired_canaries = match progress {
            Some(progress) if progress.promoted => 0,
            Some(progress) => progress.desired_canaries,
            None => self.canaries_to_enter_with(group),
        };
        let unpromoted = desired_canaries > 0;
        let runs =
            self.status() == DeploymentStatus::Running && !progress.is_some_and(GroupProgress::is_waiting);
        let name: Arc<str> = group.name.as_str().into();
        let request = |index, target, canary, replaces| Request {
            group: name.clone(),
            index,
            more: 0,
            target,
            canary,
            replaces,
        };
        let mut placements = Vec::new();
        if unpromoted && runs {
            self.changes.canaries = desired_canaries.saturating_sub(self.canaries(trial));
            // Once every outdated allocation is lost or has failed, their replacements await the update.
            let older = replaced
                .iter()
                .filter(|(old, _)| self.changes.replace == 0 && old.version != self.version.id);
            let older = older.map(|(old, _)| old.index).collect();
            let names = self.name_canaries(trial, group.count, &outdated, older);
            placements.extend(names.into_iter().map(|index| request(index, Target::Current, true, None)));
        }

        let mut quota = if runs && !unpromoted { self.quota(progress) } else { 0 };
        // While there are waves, the new version goes only where it replaces an old one.
        let in_waves = progress.is_some_and(|it| it.open_wave().is_some());
        let (added, target) = match self.status() {
            DeploymentStatus::Failed => self.refill(group, progress, missing),
            _ => (if in_waves { 0 } else { missing.min(quota) }, Target::Current),
        };
        quota = quota.saturating_sub(added);
        for index in std::iter::from_fn(|| self.names.take_free()).take(added as usize) {
            match placements.last_mut() {
                Some(run) if !run.canary && run.index + run.more + 1 == index => run.more += 1,
                _ => placements.push(request(index, target, false, None)),
            }
        }
        if !replaced.is_empty() {
            // Placements that are held back keep their names from a replacement that is renamed.
            let canaries = replaced.iter().filter(|(old, _)| is_on_trial(old, trial)).count() as u32;
            (canaries + added..missing).for_each(|_| _ = self.names.take_free());
        }
        let is_staged = progress.is_some_and(GroupProgress::is_staged);
        for (old, cause) in replaced {
            let moves_up = old.version != self.version.id && quota > 0 && !in_waves;
            quota -= u32::from(moves_up);
            let canary = is_on_trial(old, trial);
            let held = unpromoted || (is_staged && !moves_up);
            let target = if canary { Target::Current } else { self.target(old, cause, held) };
            placements.push(request(
                self.names.unshared(old.index, old.index),
                target,
                canary,
                Some((old.id, cause)),
            ));
        }

        let surges = progress.is_some_and(|it| it.max_surge > 0);
        let placing = placements.iter().map(|it| 1 + it.more).sum();
        let updates = self.replaceable(group, progress, &outdated, quota, placing).into_iter();
        let updates = updates.map(|old| {
            let cause = if surges && old.is_live() { Cause::Surge } else { Cause::Update };
            request(self.names.unshared(old.index, 0), Target::Current, false, Some((old.id, cause)))
        });
        if !surges && !in_waves {
            return updates.chain(placements).collect();
        }
        // An update that finds no room must not keep a lost allocation from being replaced.
        placements.sort_by_key(|it| !matches!(it.replaces, Some((_, Cause::Owed))));
        placements.into_iter().chain(updates).collect()
    }

    /// Has each outdated allocation that is in none of this version's waves join one.
    fn form_waves(&mut self, outdated: &Outdated<'a>) {
        let unsorted = outdated.cohorts.iter().filter(|(it, _)| it.wave != Some(self.version.id));
        let ids = unsorted.flat_map(|(_, members)| *members).map(|(_, id)| *id);
        let ids = ids.chain(outdated.misfits.iter().map(|it| it.id)).filter(|id| !self.gone.contains(id));
        self.plan.actions.extend(ids.map(Action::JoinWave));
    }

    fn stop(&mut self, allocation: &AllocationRecord) {
        self.gone.insert(allocation.id);
        self.names.release(allocation.index);
        self.changes.stop += 1;
        self.plan.actions.push(Action::Stop(allocation.id));
    }

    /// Stops the canaries of deployments that ended without promoting them.
    fn stop_stale_canaries(&mut self, group: &str) {
        let store = self.store;
        for (id, tally) in &self.index.tallies {
            let in_use = |it: &DeploymentRecord| {
                it.status.is_active() || it.group(group).is_none_or(|group| group.promoted)
            };
            if !store.deployments.get(*id).is_some_and(in_use) {
                tally.canaries.iter().for_each(|(_, id)| self.stop(&store.allocations[*id]));
            }
        }
    }

    fn stop_surplus(&mut self, mut surplus: u32, spared: impl Fn(&AllocationRecord) -> bool) {
        let promoted =
            |it: &&DeploymentRecord| it.group(&self.changes.name).is_some_and(|group| group.promoted);
        let promoted = self.deployment.filter(promoted).map(|deployment| deployment.id);
        let mut candidates = surplus::candidates(self.store, self.index, promoted);
        while surplus > 0
            && let Some(allocation) = candidates.next()
        {
            if !spared(allocation) && !self.gone.contains(&allocation.id) {
                self.stop(allocation);
                surplus -= 1;
            }
        }
    }

    fn remaining(&self, ids: impl IntoIterator<Item = &'a AllocationId>) -> Vec<&'a AllocationRecord> {
        ids.into_iter().filter(|id| !self.gone.contains(id)).map(|id| &self.store.allocations[*id]).collect()
    }

    /// The failed allocations to replace now. Those due later get timed evaluations.
    fn due_for_reschedule(&mut self) -> Vec<(&'a AllocationRecord, Cause)> {
        let (mut now, mut later) = (Vec::new(), Vec::new());
        // A timed evaluation that has run is owed again if the clock was set back since.
        let timed = std::cell::LazyCell::new(|| {
            let pending = self.store.job_index(self.version.job).pending.iter();
            pending.filter_map(|id| self.store.evaluations[*id].not_before).collect::<BTreeSet<_>>()
        });
        for failed in self.remaining(&self.index.failed) {
            // Within a deployment the watcher decides, unless the group takes no part. A failed
            // deployment's own stay as they are, unless they or their version have been healthy.
            let own = self.deployment.filter(|it| failed.deployment == Some(it.id));
            let own = own.filter(|it| it.group(&failed.group).is_some());
            let is_proven = failed.has_served() || self.version.stable;
            if own.is_some_and(|it| !if it.status.is_active() { failed.reschedule } else { is_proven }) {
                continue;
            }
            let Some(due) = reschedule::due(failed, &self.store.group_of(failed).reschedule) else {
                continue;
            };
            self.plan.has_work = true;
            if due <= self.now + reschedule::SOON {
                self.gone.insert(failed.id);
                now.push((failed, Cause::Failure));
            } else if failed.detail().reschedule_at.is_none_or(|time| !timed.contains(&time)) {
                later.push((due, failed.id));
            }
        }
        self.plan
            .actions
            .extend(reschedule::batches(later).into_iter().map(|(ids, time)| Action::Postpone(ids, time)));
        now
    }

    /// Adds the displaced allocations to `replaced`, and returns how many of them still run.
    fn evacuate(&mut self, replaced: &mut Vec<(&'a AllocationRecord, Cause)>) -> u32 {
        let displaced = self.remaining(&self.index.displaced);
        let before = self.plan.actions.len();
        self.plan.actions.extend(displaced.iter().filter(|it| !it.owed).map(|it| Action::Evacuate(it.id)));
        replaced.extend(displaced.into_iter().map(|it| (it, Cause::Owed)));
        (self.plan.actions.len() - before) as u32
    }

    /// Returns the older allocations that must be replaced, and lists the updates in place of the rest.
    /// Without that list, the rest are only counted.
    fn sort_updates(
        &mut self,
        group: &Group,
        mut in_place: Option<(&mut StillFits, &mut Vec<Action>)>,
    ) -> Outdated<'a> {
        let (store, current) = (self.store, self.version);
        let mut outdated = Outdated::default();
        for (&cohort, members) in self.index.cohorts.iter().filter(|(it, _)| it.version != current.id) {
            let old = &store.versions[cohort.version];
            let was = old.spec.group(&group.name).expect("an allocation's version has its group");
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
                members.len()
                    - self
                        .gone
                        .iter()
                        .filter(|id| members.contains(&(store.allocations[**id].index, **id)))
                        .count()
            } else if let Some((still_fits, in_place)) = &mut in_place {
                // One that has failed stays as it is until it is rescheduled.
                let live =
                    self.remaining(members.iter().map(|(_, id)| id)).into_iter().filter(|it| it.is_live());
                let (fitting, misfits): (Vec<_>, Vec<_>) = live.partition(|it| still_fits(it));
                self.changes.update_in_place += fitting.len() as u32;
                in_place.extend(fitting.iter().map(|it| Action::UpdateInPlace(it.id)));
                self.plan.actions.extend(misfits.iter().map(|it| Action::Misfit(it.id)));
                outdated.misfits.extend(&misfits);
                misfits.len()
            } else {
                self.changes.update_in_place += members.len() as u32;
                0
            } as u32;
            if count > 0 {
                forced_by.extend(forced_by.is_empty().then(|| MISFIT.into()));
                self.changes.replace += count;
                self.changes.replacements.push(Replacement { job_version: old.number, count, forced_by });
            }
        }
        outdated
    }

    /// The first `count` outdated allocations by name, and at one name the older version first.
    fn first_outdated(&self, outdated: &Outdated<'a>, count: usize) -> Vec<&'a AllocationRecord> {
        let heads = outdated
            .cohorts
            .iter()
            .flat_map(|(_, members)| members.iter().filter(|(_, id)| !self.gone.contains(id)).take(count));
        let mut first: Vec<_> = heads
            .map(|(_, id)| &self.store.allocations[*id])
            .chain(outdated.misfits.iter().copied())
            .collect();
        first.sort_unstable_by_key(|it| (it.index, it.version, it.id));
        first.truncate(count);
        first
    }

    /// The group's entry into a deployment, if it should have one. `moving` allocations are no work
    /// that starts one, unless a group that follows would take this one for idle. If it enters again,
    /// what it has achieved `before` still counts.
    fn enter(&self, group: &Group, moving: u32, before: Option<&GroupProgress>) -> Option<GroupProgress> {
        let GroupChanges { create, update_in_place, replace, .. } = self.changes;
        let is_followed = || self.version.spec.groups.iter().any(|it| it.update.after.contains(&group.name));
        let total = match create - moving + update_in_place + replace {
            0 if moving > 0 && is_followed() => moving,
            total => total,
        };
        let is_news = update_in_place + replace > 0 || !self.index.wanted.contains_key(&self.version.id);
        if group.update.is_unpaced() || !self.status().is_active() || total == 0 || !is_news {
            return None;
        }
        let mut progress =
            GroupProgress::entering(&group.name, &group.update, total, self.canaries_to_enter_with(group));
        if let Some((before, deployment)) = before.zip(self.deployment) {
            let tally = self.index.tally(deployment.id);
            progress.desired_total += tally.healthy + tally.undecided;
            (progress.placed, progress.healthy) = (before.placed, before.healthy);
            (progress.unhealthy, progress.progress_by) = (before.unhealthy, before.progress_by);
        }
        progress.max_surge = group.max_surge();
        progress.waits_for = predecessors(self.version, self.deployment, &self.plan.entering, group);
        if self.is_new_and_unproven() {
            progress.stage(
                group,
                update_in_place,
                self.deployment.and_then(|it| it.paused_at).unwrap_or(self.now),
            );
        }
        Some(progress)
    }

    /// Whether the group entered with nothing to replace, and has got some back on an earlier version
    /// while it waited for another group or for room. It then enters again, with its canaries, steps
    /// and waves.
    fn lacks_gates(&self, group: &Group, progress: &GroupProgress) -> bool {
        let update = &group.update;
        let wants = group.canaries() > 0 || !update.steps.is_empty() || update.waves.is_some();
        wants && !progress.has_gates() && !progress.promoted && self.is_new_and_unproven()
    }

    /// Whether the version replaces allocations and is no revert, so that it must pass its gates.
    fn is_new_and_unproven(&self) -> bool {
        self.changes.replace > 0 && !self.version.reverts
    }

    fn canaries_to_enter_with(&self, group: &Group) -> u32 {
        // Without a deployment, nothing could promote them.
        if self.is_new_and_unproven() && !group.update.is_unpaced() { group.canaries() } else { 0 }
    }

    /// Names that await an update and have no canary, then free ones, then those from `count` up,
    /// even if an earlier pass gave them out.
    fn name_canaries(
        &mut self,
        trial: Option<DeploymentId>,
        count: u32,
        outdated: &Outdated<'a>,
        replaced: Vec<u32>,
    ) -> Vec<u32> {
        let wanted = self.changes.canaries.min(count);
        if wanted == 0 {
            return Vec::new();
        }
        let present = trial.into_iter().flat_map(|id| &self.index.tally(id).canaries);
        let mut taken: BTreeSet<u32> = present.map(|(name, _)| *name).collect();
        let enough = wanted as usize + taken.len() + self.index.shared.len();
        let awaiting = self
            .first_outdated(outdated, enough)
            .into_iter()
            .map(|it| it.index)
            .chain(replaced)
            .filter(|name| *name < count);
        let below = awaiting.chain(std::iter::from_fn(|| self.names.take_free()));
        let names = below.filter(|name| taken.insert(*name)).chain(count..);
        let names: Vec<u32> = names.take(wanted as usize).collect();
        names.into_iter().map(|name| self.names.unshared(name, 0)).collect()
    }
}
