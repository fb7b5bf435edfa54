//! The reconciler's rules said plainly: every question is answered by a scan of the tables, and no
//! index is read. It knows only what [`super::history`] makes: constant reschedule delays, and the
//! task's environment as the one destructive change.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use super::history::still_fits;
use crate::model::job::Group;
use crate::model::{
    AllocationId, ClientStatus, DeploymentStatus, DesiredStatus, GroupProgress, Health, Timestamp,
};
use crate::scheduler::plan::{Action, Actions, Cause, JobPlan, Request, Target};
use crate::store::{AllocationRecord, DeploymentRecord, JobKey, Store, VersionRecord};

type Allocations<'a> = Vec<&'a AllocationRecord>;

/// A plan without what is only bookkeeping, and with order only where it matters.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Decision {
    stops: BTreeSet<AllocationId>,
    evacuations: BTreeSet<AllocationId>,
    in_place: BTreeSet<AllocationId>,
    postponed: BTreeSet<AllocationId>,
    placements: Vec<Request>,
    entering: Vec<GroupProgress>,
    has_work: bool,
}

impl Decision {
    pub(super) fn of(store: &Store, job: JobKey, plan: JobPlan) -> Self {
        let mut decision = Self { entering: plan.entering, has_work: plan.has_work, ..Self::default() };
        let mut actions = Actions::from(plan.actions);
        while let Some(action) = actions.next(|group, id| {
            let later = store.allocations.after(id.0).filter(|it| it.job == job && *it.group == *group);
            later.filter(|it| it.is_displaced()).find(|it| !decision.stops.contains(&it.id))
        }) {
            match action {
                Action::Stop(id) => assert!(decision.stops.insert(id)),
                Action::Evacuate(id) => assert!(decision.evacuations.insert(id)),
                Action::UpdateInPlace(id) => assert!(decision.in_place.insert(id)),
                Action::Postpone(ids, _) => decision.postponed.extend(ids),
                Action::Place(request) => decision.placements.push(Request { more: 0, ..request }),
                Action::Misfit(_) => {}
                other => panic!("these jobs are plain services, and got {other:?}"),
            }
        }
        decision
    }
}

pub(super) fn decide(store: &Store, job: JobKey, now: Timestamp) -> Decision {
    let version = store.current_version(job);
    let deployment = store.deployments.iter().last();
    let deployment =
        deployment.filter(|it| it.version == version.id && it.status != DeploymentStatus::Successful);
    let has_slot = |it: &&AllocationRecord| {
        it.owed || (it.desired == DesiredStatus::Run && (it.is_live() || it.status == ClientStatus::Failed))
    };
    let mut decision = Decision::default();
    let unwanted = |it: &&AllocationRecord| version.stopped || version.spec.group(&it.group).is_none();
    decision.stops.extend(store.allocations.iter().filter(has_slot).filter(unwanted).map(|it| it.id));
    for group in version.spec.groups.iter().filter(|_| !version.stopped) {
        let members =
            store.allocations.iter().filter(has_slot).filter(|it| *it.group == group.name).collect();
        let progress = deployment.and_then(|it| it.group(&group.name));
        Scan { store, version, deployment, progress, group, now }.decide(members, &mut decision);
    }
    decision
}

fn must_move(it: &AllocationRecord) -> bool {
    it.owed || (it.migrate && it.is_live())
}

/// The name of everything that has one, once for each.
struct Names {
    held: Vec<u32>,
    /// Given out in this pass, and so not free.
    given: Vec<u32>,
    count: u32,
}

impl Names {
    fn free(&mut self) -> Option<u32> {
        let name = (0..self.count).find(|name| !self.held.contains(name) && !self.given.contains(name))?;
        self.given.push(name);
        Some(name)
    }

    fn unshared(&mut self, name: u32, fallback: u32) -> u32 {
        let Some((second, _)) = self.held.iter().enumerate().filter(|(_, it)| **it == name).nth(1) else {
            return name;
        };
        self.held.remove(second);
        self.free().unwrap_or(fallback)
    }
}

struct Scan<'a> {
    store: &'a Store,
    version: &'a VersionRecord,
    deployment: Option<&'a DeploymentRecord>,
    progress: Option<&'a GroupProgress>,
    group: &'a Group,
    now: Timestamp,
}

/// What a group's survivors need.
#[derive(Default)]
struct Needs<'a> {
    missing: u32,
    replaced: Vec<(&'a AllocationRecord, Cause)>,
    destructive: Allocations<'a>,
    in_place: Allocations<'a>,
    /// Neither rescheduled nor moved.
    staying: Allocations<'a>,
}

impl<'a> Scan<'a> {
    fn status(&self) -> DeploymentStatus {
        self.deployment.map_or(DeploymentStatus::Running, |it| it.status)
    }

    fn is_own(&self, it: &AllocationRecord) -> bool {
        self.deployment.is_some_and(|deployment| it.deployment == Some(deployment.id))
    }

    fn on_trial(&self, it: &AllocationRecord) -> bool {
        let awaits = self.progress.is_some_and(|it| it.desired_canaries > 0 && !it.promoted);
        it.canary && self.is_own(it) && self.status().is_active() && awaits
    }

    fn decide(&self, mut members: Allocations<'a>, decision: &mut Decision) {
        let stale = |it: &&AllocationRecord| {
            let ended =
                it.deployment.map(|id| &self.store.deployments[id]).filter(|it| !it.status.is_active());
            it.canary && ended.and_then(|ended| ended.group(&it.group)).is_some_and(|group| !group.promoted)
        };
        decision.stops.extend(members.iter().copied().filter(stale).map(|it| it.id));
        members.retain(|it| !stale(it));
        let regular = self.most_expendable_first(&members);
        let surplus = regular.len().saturating_sub(self.group.count as usize);
        decision.stops.extend(regular[..surplus].iter().map(|it| it.id));
        members.retain(|it| !decision.stops.contains(&it.id));

        let mut needs = self.needs(&members, decision);
        needs.missing = self.group.count.saturating_sub(regular.len() as u32);
        let updates = (needs.destructive.len() + needs.in_place.len()) as u32;
        let absent = needs.missing + needs.replaced.iter().filter(|(it, _)| !it.is_live()).count() as u32;
        decision.in_place.extend(needs.in_place.iter().map(|it| it.id));
        decision.has_work |= updates + absent > 0 || !needs.replaced.is_empty();

        let update = &self.group.update;
        let canaries = match self.progress {
            Some(progress) if progress.promoted => 0,
            Some(progress) => progress.desired_canaries,
            None if needs.destructive.is_empty() || self.version.reverts || update.max_parallel == 0 => 0,
            None => update.canary,
        };
        let has_run = self.store.allocations.iter().any(|it| {
            (it.version, &*it.group) == (self.version.id, &self.group.name)
                && (it.desired == DesiredStatus::Run || it.owed)
        });
        let may_enter = self.progress.is_none() && self.status().is_active() && update.max_parallel > 0;
        if may_enter && (updates > 0 || (absent > 0 && !has_run)) {
            decision.entering.push(GroupProgress::entering(
                &self.group.name,
                update,
                updates + absent,
                canaries,
            ));
        }
        decision.placements.extend(self.place(&members, &needs, canaries));
    }

    /// The members that count towards `count`.
    fn most_expendable_first(&self, members: &Allocations<'a>) -> Allocations<'a> {
        let promoted = self.progress.is_some_and(|it| it.promoted);
        let took_over = |it: &AllocationRecord| promoted && self.is_own(it) && it.listed;
        let mut regular: Allocations = members.iter().copied().filter(|it| !self.on_trial(it)).collect();
        regular.sort_by_key(|it| {
            let namesake =
                !took_over(it) && members.iter().any(|other| other.index == it.index && took_over(other));
            match () {
                () if it.owed => (0, 0, Reverse(it.index), 0),
                () if namesake => (1, it.version.0, Reverse(it.index), 0),
                () if must_move(it) => (2, 0, Reverse(it.index), 0),
                () => (3, 0, Reverse(it.index), it.version.0),
            }
        });
        regular
    }

    fn reschedule_time(&self, it: &AllocationRecord) -> Option<Timestamp> {
        let watched = self.is_own(it) && self.progress.is_some();
        let is_proven = it.health == Health::Healthy || it.was_healthy || self.version.stable;
        let permitted = !watched || if self.status().is_active() { it.reschedule } else { is_proven };
        let failed_at = it.detail().ended_at.filter(|_| permitted && it.status == ClientStatus::Failed)?;
        let policy = &self.store.group_of(it).reschedule;
        let recent = it.detail().attempts.iter().filter(|attempt| attempt.at + policy.interval > failed_at);
        (policy.unlimited || recent.count() < policy.attempts as usize)
            .then(|| it.detail().reschedule_at.unwrap_or(failed_at + policy.delay))
    }

    fn needs(&self, members: &Allocations<'a>, decision: &mut Decision) -> Needs<'a> {
        let mut needs = Needs::default();
        for &it in members.iter().filter(|it| !must_move(it)) {
            let time = self.reschedule_time(it);
            decision.has_work |= time.is_some();
            if time.is_some_and(|time| time <= self.now + Duration::from_secs(1)) {
                needs.replaced.push((it, Cause::Failure));
                continue;
            }
            decision.postponed.extend(time.filter(|_| it.detail().reschedule_at.is_none()).map(|_| it.id));
            needs.staying.push(it);
            if it.version == self.version.id {
                continue;
            }
            let changed = self.store.group_of(it).tasks[0].env != self.group.tasks[0].env;
            if changed || (it.is_live() && !still_fits(&self.version.spec, it)) {
                needs.destructive.push(it);
            } else if it.is_live() {
                needs.in_place.push(it);
            }
        }
        needs.destructive.sort_by_key(|it| (it.index, it.version));
        for &it in members.iter().filter(|it| must_move(it)) {
            if it.is_live() {
                decision.evacuations.insert(it.id);
            }
            needs.replaced.push((it, Cause::Owed));
        }
        needs
    }

    /// `canaries` is how many the group must have before it may go on.
    fn place(&self, members: &Allocations<'a>, needs: &Needs<'a>, canaries: u32) -> Vec<Request> {
        let count = self.group.count;
        let mut names = Names { held: members.iter().map(|it| it.index).collect(), given: Vec::new(), count };
        let request = |index, target, canary, replaces| Request {
            machine: None,
            more: 0,
            untried: 0,
            group: self.group.name.as_str().into(),
            index,
            target,
            canary,
            replaces,
        };
        let running = self.status() == DeploymentStatus::Running;
        let proceeds = running && canaries == 0;
        let mut others = Vec::new();

        let mut taken: Vec<u32> = members.iter().filter(|it| self.on_trial(it)).map(|it| it.index).collect();
        let present = taken.len();
        let wanted = if running { canaries } else { 0 };
        let mut outdated = needs.destructive.clone();
        if outdated.is_empty() {
            outdated.extend(needs.replaced.iter().map(|it| it.0).filter(|it| it.version != self.version.id));
        }
        let mut beyond = count..;
        for _ in 0..wanted.saturating_sub(present as u32).min(count) {
            let awaiting = outdated.iter().map(|it| it.index).find(|it| *it < count && !taken.contains(it));
            taken.extend(awaiting.or_else(|| names.free()).or_else(|| beyond.next()));
        }
        for name in &taken[present..] {
            others.push(request(names.unshared(*name, 0), Target::Current, true, None));
        }

        let replaced_canaries = needs.replaced.iter().filter(|(it, _)| self.on_trial(it)).count() as u32;
        let (added, target) = self.additions(needs.missing, proceeds);
        for number in replaced_canaries..needs.missing {
            others.extend(names.free().filter(|_| number < added).map(|it| request(it, target, false, None)));
        }
        for &(old, cause) in &needs.replaced {
            let (name, target) =
                (names.unshared(old.index, old.index), self.target(old, cause, canaries > 0));
            others.push(request(name, target, self.on_trial(old), Some((old.id, cause))));
        }

        let own = |health| needs.staying.iter().filter(|it| self.is_own(it) && it.health == health).count();
        let is_away = |it: &&AllocationRecord| {
            let is_paced = self.group.update.max_parallel > 0;
            is_paced && it.detail().moved_in && it.is_live() && !self.is_own(it)
        };
        let allowance = match self.group.update.max_parallel as usize {
            _ if !proceeds => 0,
            0 => usize::MAX,
            _ if own(Health::Unhealthy) > 0 => 0,
            limit => limit.saturating_sub(own(Health::Unset) + others.len()),
        };
        let (mut away, mut serving): (Allocations, Allocations) =
            needs.destructive.iter().copied().partition(is_away);
        away.sort_by_key(|it| it.id);
        let left = allowance.saturating_sub(needs.staying.iter().copied().filter(is_away).count());
        let has_verdict = |it: &AllocationRecord| it.is_live() && !it.migrate && it.health != Health::Unset;
        let all = self.store.allocations.iter().filter(|it| *it.group == self.group.name);
        if self.group.update.max_parallel > 0 && all.filter(|it| has_verdict(it)).count() <= left {
            serving.sort_by_key(|it| it.is_live() && it.health == Health::Healthy);
        }
        let updates = away.into_iter().chain(serving.into_iter().take(left)).take(allowance).map(|old| {
            request(names.unshared(old.index, 0), Target::Current, false, Some((old.id, Cause::Update)))
        });
        updates.chain(others).collect()
    }

    fn stable(&self) -> Option<&'a VersionRecord> {
        let stable = self.store.retained_versions(self.version.job).find(|it| it.stable && !it.stopped);
        stable.filter(|it| it.spec.group(&self.group.name).is_some())
    }

    /// How many of the missing allocations are placed, and as what.
    fn additions(&self, missing: u32, proceeds: bool) -> (u32, Target) {
        if self.status() != DeploymentStatus::Failed {
            return (if proceeds { missing } else { 0 }, Target::Current);
        }
        let unpromoted = self.progress.is_some_and(|it| it.desired_canaries > 0 && !it.promoted);
        let Some(stable) = self.stable() else {
            let is_suspect =
                unpromoted || self.progress.is_some_and(|it| it.unhealthy > 0 && it.healthy == 0);
            return (if is_suspect { 0 } else { missing }, Target::Current);
        };
        let stable_count = stable.spec.group(&self.group.name).unwrap().count;
        let wanted = if unpromoted { stable_count.min(self.group.count) } else { self.group.count };
        (wanted.saturating_sub(self.group.count - missing), Target::Earlier(stable.id, None))
    }

    fn target(&self, old: &AllocationRecord, cause: Cause, unpromoted: bool) -> Target {
        if self.status() == DeploymentStatus::Failed {
            let is_healthy = old.health == Health::Healthy;
            let is_untried = unpromoted && old.version == self.version.id;
            if let Some(stable) = self.stable().filter(|_| cause == Cause::Owed || !is_healthy || is_untried)
            {
                return Target::Earlier(stable.id, None);
            } else if (is_healthy || old.was_healthy) && old.version != self.version.id {
                return Target::Earlier(old.version, None);
            }
        }
        if !unpromoted || old.version == self.version.id {
            return Target::Current;
        }
        let proven = self.store.deployments.iter().filter(|it| {
            it.version >= old.version
                && it.group(&old.group).is_some_and(|it| it.promoted || it.desired_canaries == 0)
        });
        proven
            .last()
            .map_or(Target::Earlier(old.version, None), |it| Target::Earlier(it.version, Some(it.id)))
    }
}
