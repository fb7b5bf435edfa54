//! A group of a system or sysbatch job wants its allocations on every machine that suits it.
//!
//! The [`Survey`] files each machine that has changed in the group's [`Coverage`]. Vacant machines are then
//! filled at once, and outdated allocations are replaced where they are, at the pace of the rollout.

use super::coverage::Coverage;
use super::pass::Pass;
use super::survey::Survey;
use crate::fit::{Fitter, NoRoom};
use crate::model::job::{Group, share};
use crate::model::{DeploymentStatus, GroupProgress, Health, JobType};
use crate::scheduler::plan::{Action, Cause, Request, Target, own_deployment};
use crate::store::{AllocationRecord, MachineKey, Slot};

/// Returns the group's placements, and adds it to `entering` if it enters the deployment.
pub(super) fn decide(
    pass: &mut Pass,
    group: &Group,
    coverage: &mut Coverage,
    entering: &mut Vec<GroupProgress>,
    fitter: &mut Fitter,
) -> Vec<Request> {
    let changed = coverage.take_changed(pass.job.store, pass.index);
    let mut survey = Survey::new(pass, group, coverage, fitter);
    for key in changed {
        survey.look(key);
    }
    let enters = survey.enters();
    let canaries = survey.desired_canaries(enters);
    let awaits_promotion = canaries > 0 && !survey.pass.progress.is_some_and(|it| it.promoted);
    let runs = survey.pass.status() == DeploymentStatus::Running;

    let target =
        if runs && !awaits_promotion { Target::Current } else { survey.held_version(awaits_promotion) };
    let (mut requests, short) = survey.fill(target);
    // A machine that is full holds no deployment up. It stays a shortfall, and is served when it has room.
    let (filled, outdated) = (requests.len() as u32, survey.coverage.count_outdated());
    requests.extend(short);
    let changes = &mut survey.pass.changes;
    (changes.create, changes.replace) = (requests.iter().map(Request::len).sum(), outdated);
    let work = filled + outdated + changes.update_in_place;
    survey.pass.has_work = work > 0;

    // What is on suspected machines cannot be stopped, and the rest may be all that still serves.
    if runs && !survey.pass.job.has_suspected_allocations() {
        if awaits_promotion {
            let present = survey.canaries().filter(|it| !it.is_displaced()).count() as u32;
            survey.pass.changes.canaries = canaries.saturating_sub(present);
            let placed = survey.replace(survey.pass.changes.canaries);
            requests.extend(placed.into_iter().map(|it| Request { canary: true, ..it }));
        } else {
            survey.stop_unwanted();
            requests.extend(survey.replace(survey.allowance()));
        }
    }
    let total = survey.count_deployed() + work;
    if enters {
        entering.push(GroupProgress::entering(&group.name, &group.update, total, canaries));
    } else if let Some(it) = survey.pass.progress.filter(|_| survey.pass.status().is_active())
        && (it.desired_total, it.desired_canaries) != (total, canaries)
    {
        survey.pass.actions.push(Action::Retarget { group: survey.pass.name.clone(), total, canaries });
    }
    survey.pass.changes.max_parallel = survey.max_parallel();
    requests
}

impl<'a> Survey<'_, 'a> {
    /// Zero for all at once, without a deployment. A percentage is of the machines that have the group.
    fn max_parallel(&self) -> u32 {
        let (job, update) = (&self.pass.job.store.jobs[self.pass.job.version.job], &self.group.update);
        match update.max_parallel_percent {
            _ if job.job_type != JobType::System => 0,
            0 => update.max_parallel,
            percent => (u64::from(self.pass.index.holders) * u64::from(percent) / 100).max(1) as u32,
        }
    }

    /// Each version gets a deployment, and another for allocations that it could not reach before.
    fn enters(&self) -> bool {
        let pass = &*self.pass;
        let is_news = own_deployment(pass.job.store, pass.job.version.job).is_none()
            || pass.changes.update_in_place + self.coverage.count_outdated() > 0;
        self.max_parallel() > 0 && pass.progress.is_none() && pass.status().is_active() && is_news
    }

    /// Those that await promotion, are not cut off, and that this pass does not stop.
    fn canaries(&self) -> impl Iterator<Item = &'a AllocationRecord> {
        let index = self.pass.index;
        let all = self.pass.canary_deployment().into_iter().flat_map(move |id| &index.tally(id).canaries);
        self.pass.remaining(all.map(|(_, id)| id)).filter(|it| it.slot() != Slot::Disconnected)
    }

    /// `canary` is a percentage of the allocations to replace. Fewer do if their machines have gone.
    fn desired_canaries(&self, enters: bool) -> u32 {
        let (version, update, outdated) =
            (self.pass.job.version, &self.group.update, self.coverage.count_outdated());
        match self.pass.progress {
            Some(it) if self.pass.canary_deployment().is_some() => {
                it.desired_canaries.min(self.canaries().count() as u32 + outdated)
            }
            Some(it) => it.desired_canaries,
            None if enters && !version.reverts && !version.stable => {
                share(outdated, update.canary.max(update.canary_percent)).min(self.max_parallel())
            }
            None => 0,
        }
    }

    /// What a vacant machine gets while the current version is held back or has failed.
    fn held_version(&self, awaits_promotion: bool) -> Target {
        let stable = self.pass.stable_with(&self.group.name).map(|(version, _)| version);
        let oldest = self.pass.index.cohorts.keys().next().map(|it| it.version).filter(|_| awaits_promotion);
        let earlier = stable.or(oldest).filter(|version| *version != self.pass.job.version.id);
        earlier.map_or(Target::Current, |version| Target::Earlier(version, None))
    }

    /// The requests for all that the machine lacks.
    fn requests_on(&self, key: MachineKey, target: Target) -> Vec<Request> {
        let request = |index, replaces| Request {
            machine: Some(key),
            ..Request::new(self.pass.name, index, target, replaces)
        };
        let mut holders = Vec::from_iter(self.holders(key).filter(|it| it.index < self.group.count));
        holders.sort_by_key(|it| it.index);
        let (mut requests, mut next) = (Vec::new(), 0);
        for (index, holder) in
            holders.into_iter().map(|it| (it.index, Some(it))).chain([(self.group.count, None)])
        {
            if next < index {
                requests.push(Request { more: index - next - 1, ..request(next, None) });
            }
            let vacated = holder.filter(|it| it.is_displaced() || self.pass.gone.contains(&it.id));
            requests.extend(vacated.map(|it| request(index, Some((it.id, Cause::Owed)))));
            next = index + 1;
        }
        requests
    }

    /// Asks for the vacant machines that have room. One more request stands for those that have none, so
    /// that they become the group's shortfall.
    fn fill(&mut self, target: Target) -> (Vec<Request>, Option<Request>) {
        let store = self.pass.job.store;
        let examiner = match target {
            Target::Earlier(version, _) => self.fitter.examiner(store, version, &self.group.name),
            Target::Current => None,
        };
        let examiner = examiner.unwrap_or_else(|| self.examiner.clone());
        self.coverage.aim_at(target);
        let (mut requests, mut waiting) = (Vec::new(), Vec::new());
        for key in self.coverage.vacant.clone() {
            let machine = &store.machines[key];
            let own =
                self.holders(key).find(|it| it.is_live() && (it.migrate || self.pass.gone.contains(&it.id)));
            if !examiner.admits(machine) || (own.is_none() && examiner.is_barred(store, machine)) {
                self.coverage.vacant.remove(&key);
                self.coverage.changed.insert(key);
                continue;
            }
            match examiner.fit_with_evictions(store, machine, own, 0) {
                Ok(_) => requests.extend(self.requests_on(key, target)),
                Err(NoRoom::WithinBudgets) => waiting.push(key),
                Err(NoRoom::AtAll) => {
                    self.coverage.vacant.remove(&key);
                    self.coverage.full.insert(key);
                }
            }
        }
        let short = waiting.iter().chain(&self.coverage.full);
        let unplaced = match self.group.count {
            1 => (waiting.len() + self.coverage.full.len()) as u32,
            _ => short
                .clone()
                .flat_map(|key| self.requests_on(*key, target))
                .fold(0, |sum, it| it.len().saturating_add(sum)),
        };
        let first = short.take(1).flat_map(|key| self.requests_on(*key, target)).next();
        (requests, first.map(|it| Request { more: 0, untried: unplaced - 1, ..it }))
    }

    /// Asks for up to `most` replacements that have room. If fewer have, one more request stands for the rest.
    fn replace(&mut self, most: u32) -> Vec<Request> {
        let store = self.pass.job.store;
        let (mut requests, mut waiting) = (Vec::new(), None);
        while requests.len() < most as usize
            && let Some(key) = self.coverage.ailing.pop_first().or_else(|| self.coverage.outdated.pop_first())
        {
            let Some((old, request)) = self.replacement_on(key) else { continue };
            let room = self.examiner.fit_with_evictions(store, &store.machines[key], Some(old), 0);
            match room {
                Ok(_) => requests.push(request),
                Err(_) => _ = self.coverage.cramped.insert(key),
            }
            if room == Err(NoRoom::WithinBudgets) {
                waiting = Some(key);
            }
            if room != Err(NoRoom::AtAll) {
                self.coverage.changed.insert(key);
            }
        }
        let first =
            waiting.or(self.coverage.cramped.first().copied()).filter(|_| requests.len() < most as usize);
        let untried = (self.coverage.cramped.len() as u32).saturating_sub(1);
        requests
            .extend(first.and_then(|key| self.replacement_on(key)).map(|(_, it)| Request { untried, ..it }));
        requests
    }

    fn replacement_on(&self, key: MachineKey) -> Option<(&'a AllocationRecord, Request)> {
        let old = self.holders(key).find(|it| it.is_live())?;
        let request = Request::new(self.pass.name, old.index, Target::Current, Some((old.id, Cause::Update)));
        Some((old, Request { machine: Some(key), ..request }))
    }

    fn stop_unwanted(&mut self) {
        for key in std::mem::take(&mut self.coverage.unwanted) {
            for it in Vec::from_iter(
                self.holders(key).filter(|it| it.is_live() && !self.pass.gone.contains(&it.id)),
            ) {
                self.stop(it);
            }
        }
    }

    /// How many replacements may start now.
    fn allowance(&self) -> u32 {
        let tally = self.pass.job.deployment.map(|it| self.pass.index.tally(it.id));
        let unproven = tally.map_or(0, |it| it.undecided + it.unhealthy) - self.count_cut_off();
        match self.max_parallel() {
            0 => u32::MAX,
            limit => limit.saturating_sub(
                unproven - self.count_leaving(|it| it.health != Health::Healthy && !it.is_displaced()),
            ),
        }
    }

    /// How many allocations the deployment has, and keeps.
    fn count_deployed(&self) -> u32 {
        let tally = self.pass.job.deployment.map(|it| self.pass.index.tally(it.id));
        let is_counted = |it: &AllocationRecord| {
            if it.health == Health::Healthy { it.is_live() } else { !it.is_displaced() }
        };
        tally.map_or(0, |it| it.healthy + it.undecided + it.unhealthy)
            - self.count_cut_off()
            - self.count_leaving(is_counted)
    }

    /// How many allocations of the deployment get no verdict until their machines are back. It goes on
    /// without them, as it would if they were lost.
    fn count_cut_off(&self) -> u32 {
        let Some(deployment) = self.pass.job.deployment else { return 0 };
        let holders = self.coverage.cut_off.iter().flat_map(|key| self.holders(*key));
        let own =
            holders.filter(|it| it.deployment == Some(deployment.id) && !self.pass.gone.contains(&it.id));
        own.filter(|it| it.slot() == Slot::Disconnected && it.health == Health::Unset).count() as u32
    }

    /// How many such allocations of the deployment this pass takes away.
    fn count_leaving(&self, is_counted: impl Fn(&AllocationRecord) -> bool) -> u32 {
        let deployment = self.pass.job.deployment.map(|it| it.id);
        self.leaving
            .iter()
            .filter(|it| deployment.is_some() && it.deployment == deployment && is_counted(it))
            .count() as u32
    }
}
