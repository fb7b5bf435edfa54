//! Turns what a group lacks into requests for machines, as far as its rollout allows.

use std::sync::Arc;

use super::holders::Outdated;
use super::pass::Pass;
use crate::model::job::Group;
use crate::model::{AllocationId, DeploymentStatus, GroupProgress};
use crate::scheduler::plan::{Cause, Request, Target};
use crate::store::AllocationRecord;

/// What is to be placed, as soon as the deployment allows it.
pub(super) struct Lacking<'a> {
    /// How many slots nothing holds.
    pub missing: u32,
    /// The failed allocations whose time has come.
    pub failed: Vec<&'a AllocationRecord>,
    /// How many more such there are, which get a pass of their own if these all fit.
    pub untried: u32,
    pub outdated: Outdated<'a>,
}

/// One group's requests, in the order in which they are tried.
struct Requests {
    group: Arc<str>,
    list: Vec<Request>,
}

impl Requests {
    fn push(&mut self, index: u32, target: Target, replaces: Option<(AllocationId, Cause)>) -> &mut Request {
        self.list.push_mut(Request::new(&self.group, index, target, replaces))
    }

    fn len(&self) -> u32 {
        self.list.iter().map(Request::len).sum()
    }
}

impl<'a> Pass<'a> {
    /// `progress` is the group's once it has entered the deployment, if it does.
    pub(super) fn place(
        &mut self,
        group: &Group,
        progress: Option<&GroupProgress>,
        lacking: &Lacking<'a>,
    ) -> Vec<Request> {
        let desired_canaries = match progress {
            Some(progress) if progress.promoted => 0,
            Some(progress) => progress.desired_canaries,
            None => self.canaries_to_enter_with(group),
        };
        let unpromoted = desired_canaries > 0;
        let runs =
            self.status() == DeploymentStatus::Running && !progress.is_some_and(GroupProgress::is_waiting);
        let mut requests = Requests { group: self.name.clone(), list: Vec::new() };
        if unpromoted && runs {
            self.place_canaries(&mut requests, desired_canaries, group, lacking);
        }

        let mut quota = if runs && !unpromoted { self.quota(progress) } else { 0 };
        // While there are waves, the new version goes only where it replaces an old one.
        let in_waves = progress.is_some_and(|it| it.open_wave().is_some());
        let (added, target) = match self.status() {
            DeploymentStatus::Failed => self.refill(group, progress, lacking.missing),
            _ => (if in_waves { 0 } else { lacking.missing.min(quota) }, Target::Current),
        };
        quota = quota.saturating_sub(added);
        for names in self.names.take_runs(added) {
            requests.push(names.start, target, None).more = names.end - names.start - 1;
        }

        let is_staged = progress.is_some_and(GroupProgress::is_staged);
        let are_alike = !unpromoted
            && !is_staged
            && self.status() != DeploymentStatus::Failed
            && self.index.shared.is_empty();
        let mut replaced = Vec::from_iter(lacking.failed.iter().map(|it| (*it, Cause::Failure, 0)));
        if let Some((.., untried)) = replaced.last_mut() {
            *untried = lacking.untried;
        }
        if !are_alike {
            let displaced = self.displaced_to_try(if is_staged && !in_waves { quota } else { 0 });
            replaced.extend(displaced.into_iter().map(|(it, untried)| (it, Cause::Owed, untried)));
        }
        if !replaced.is_empty() {
            // Placements that are held back keep their names from a replacement that is renamed.
            let canaries = replaced.iter().filter(|(old, ..)| self.is_unpromoted_canary(old)).count() as u32;
            self.names.take_runs(lacking.missing.saturating_sub(canaries + added));
        }
        for (old, cause, untried) in replaced {
            let moves_up = old.version != self.job.version.id && quota > 0 && !in_waves;
            quota -= u32::from(moves_up);
            let canary = self.is_unpromoted_canary(old);
            let held = unpromoted || (is_staged && !moves_up);
            let target = if canary { Target::Current } else { self.target(old, cause, held) };
            let request =
                requests.push(self.names.unshared(old.index, old.index), target, Some((old.id, cause)));
            (request.canary, request.untried) = (canary, untried);
        }
        // Each displaced allocation then keeps its name and takes the current version, so one request
        // stands for them all, however many wait for room.
        if let Some(first) = self.remaining(&self.index.displaced).next().filter(|_| are_alike) {
            requests.push(first.index, Target::Current, Some((first.id, Cause::Owed))).more =
                self.count_displaced() - 1;
        }
        self.place_updates(group, progress, &lacking.outdated, quota, requests)
    }

    fn place_canaries(
        &mut self,
        requests: &mut Requests,
        desired: u32,
        group: &Group,
        lacking: &Lacking<'a>,
    ) {
        self.changes.canaries = desired.saturating_sub(self.count_canaries());
        if self.changes.canaries == 0 {
            return;
        }
        // Once every outdated allocation is lost or has failed, their replacements await the update.
        let mut older = Vec::new();
        if self.changes.replace == 0 {
            let replaced = lacking.failed.iter().copied().chain(self.remaining(&self.index.displaced));
            older.extend(replaced.filter(|it| it.version != self.job.version.id).map(|it| it.index));
        }
        for name in self.name_canaries(group.count, &lacking.outdated, older) {
            requests.push(name, Target::Current, None).canary = true;
        }
    }

    /// Adds the replacements of outdated allocations to the `others`.
    fn place_updates(
        &mut self,
        group: &Group,
        progress: Option<&GroupProgress>,
        outdated: &Outdated<'a>,
        quota: u32,
        mut others: Requests,
    ) -> Vec<Request> {
        let surges = progress.is_some_and(|it| it.max_surge > 0);
        let mut updates = Requests { group: others.group.clone(), list: Vec::new() };
        for old in self.replaceable(group, progress, outdated, quota, others.len()) {
            let cause = if surges && old.is_live() { Cause::Surge } else { Cause::Update };
            updates.push(self.names.unshared(old.index, 0), Target::Current, Some((old.id, cause)));
        }
        if !surges && progress.is_none_or(|it| it.open_wave().is_none()) {
            others.list.splice(..0, updates.list);
            return others.list;
        }
        // An update that finds no room must not keep a lost allocation from being replaced.
        others.list.sort_by_key(|it| !matches!(it.replaces, Some((_, Cause::Owed))));
        others.list.append(&mut updates.list);
        others.list
    }
}
