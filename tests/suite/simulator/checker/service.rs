//! A service must be kept running: within its budget, after a failed deployment, and ahead of less
//! urgent work.

use std::collections::BTreeSet;

use fleetcore::job::Group;
use fleetcore::{
    Allocation, AllocationId, ClientStatus, Deployment, DeploymentId, DeploymentStatus, DesiredStatus,
    GroupProgress, Health, Job, JobSummary, JobType, JobVersion, MachineId, Shortfall, StepKind, WaveStatus,
};

use super::Checker;
use super::disconnects::is_unknown;
use super::placement::{fits_when_empty, takes_allocations};
use super::rest::Verdict;
use super::rollouts::{NOT_NEEDED, TOO_SLOW, UPDATING, awaits_rescheduling, is_displaced};
use super::stages::surge;
use crate::simulator::command::Command;
use crate::simulator::history::{allocation, deployment};
use crate::simulator::workload::is_pooled;

#[derive(Default)]
pub struct Service {
    /// What moves whatever the budget: allocations that an operator replaces, and those on a machine
    /// whose drain has a deadline.
    replaced_by_hand: BTreeSet<AllocationId>,
    pub hurried: BTreeSet<MachineId>,
    /// The replacements of moved and lost allocations, until their first verdict.
    moved_in: BTreeSet<AllocationId>,
    /// The deployments that failed with nothing wrong but a lack of room.
    lacked_room: BTreeSet<DeploymentId>,
    /// After a refused turn the engine must first find out again what each blocked job lacks.
    pub was_refused: bool,
}

impl Service {
    pub(super) fn note(&mut self, command: &Command) {
        match command {
            Command::Replace(id) => drop(self.replaced_by_hand.insert(*id)),
            Command::Drain(id, Some(_)) => drop(self.hurried.insert(id.clone())),
            _ => {}
        }
    }
}

fn has_gates_ahead(it: &GroupProgress) -> bool {
    it.awaits_promotion()
        || !it.waits_for.is_empty()
        || it.step.as_ref().is_some_and(|it| it.kind != StepKind::Done)
        || it.wave.as_ref().is_some_and(|it| it.status != WaveStatus::Done)
}

fn without_counts(job: &Job) -> Job {
    let mut job = job.clone();
    job.groups.iter_mut().for_each(|group| group.count = 0);
    job
}

impl Checker {
    pub(super) fn check_service(&mut self) {
        let mut happened = Vec::new();
        let is_unchanged =
            |it: &&JobSummary| self.state.jobs.was(&it.id).is_some_and(|was| was.version == it.version);
        let jobs = self
            .state
            .jobs
            .values()
            .filter(is_unchanged)
            .filter(|it| !it.stopped && it.job_type == JobType::Service);
        for job in jobs.filter(|job| self.state.allocations.written().any(|(_, it)| it.job == job.id)) {
            for group in &self.spec(job, job.version).groups {
                happened.extend(self.check_drain(job, group));
                self.check_update_beside_moves(job, group);
            }
        }
        if !self.stages.has_just_opened && !self.service.was_refused {
            happened.extend(self.check_who_gets_new_room());
        }
        self.service.was_refused &= self.state.allocations.written().next().is_none();

        let failed = self.state.deployments.written().filter(|(was, it)| self.only_lacks_room(*was, it));
        let failed = Vec::from_iter(failed.map(|(_, it)| it.id));
        self.service.lacked_room.extend(failed);
        let moved_in =
            self.state.allocations.written().filter(|(was, it)| was.is_none() && self.moves_in(it));
        let moved_in = Vec::from_iter(moved_in.map(|(_, it)| it.id));
        self.service.moved_in.extend(moved_in);
        for (_, it) in self.state.allocations.written().filter(|(_, it)| it.health != Health::Unset) {
            self.service.moved_in.remove(&it.id);
        }
        happened.into_iter().for_each(|what| self.count(what));
    }

    /// When a drain moves an allocation or another evicts it, enough others must serve that are there to stay.
    fn check_drain(&self, job: &JobSummary, group: &Group) -> Option<&'static str> {
        let allocations = &self.state.allocations;
        let is_paced = |it: &Allocation| {
            let is_hurried = self.service.hurried.contains(&it.machine) || is_pooled(&it.machine);
            it.desired == DesiredStatus::Evict
                || (it.migrate
                    && !allocations.either(&it.id).any(is_unknown)
                    && !is_hurried
                    && !self.service.replaced_by_hand.contains(&it.id))
        };
        // An update in place clears a verdict, which may have come in the same turn.
        let was_updated =
            |it: &Allocation| allocations.was(&it.id).is_some_and(|was| was.deployment != it.deployment);
        let served = self.state.members(job, &group.name).filter(|it| {
            // One that is waited for has the mark only to be replaced, and loses it on its return.
            allocations.was(&it.id).is_none_or(|was| was.is_live() && (!was.migrate || is_unknown(was)))
                && !allocations.either(&it.id).all(is_unknown)
                && (allocations.either(&it.id).any(|it| it.health != Health::Unset) || was_updated(it))
        });
        let (moved, others): (Vec<_>, Vec<_>) = served.partition(|it| is_paced(it));
        // Canaries, and replacements that turned out unhealthy, may go without waiting.
        // So may one that is evicted before it runs.
        let has_not_begun = |it: &Allocation| {
            it.preempted_by.is_some() && it.health == Health::Unset && it.status == ClientStatus::Pending
        };
        let waits = |it: &Allocation| {
            !it.canary && !has_not_begun(it) && (it.health != Health::Unhealthy || it.previous.is_none())
        };
        let moved = moved.into_iter().find(|it| allocations.either(&it.id).all(waits))?;
        let was_relieved = |it: &Allocation| {
            it.desired_description == UPDATING
                && it.next.is_some_and(|new| self.stages.beside.contains_key(&new))
        };
        let was_surplus = |it: &Allocation| it.desired_description == NOT_NEEDED && !self.is_withdrawn(it);
        let staying = others
            .into_iter()
            .filter(|it| !was_relieved(it) && !was_surplus(it) && !self.is_unpromoted_canary(it));
        // One that is evicted without a verdict is worth no more than the others that run without one.
        let is_unjudged = |it: &Allocation| {
            it.health == Health::Unset
                && allocations.either(&it.id).any(|it| it.status == ClientStatus::Running)
        };
        let staying: BTreeSet<AllocationId> = staying
            .chain(self.state.members(job, &group.name).filter(|it| {
                moved.preempted_by.is_some()
                    && moved.health == Health::Unset
                    && it.is_live()
                    && is_unjudged(it)
            }))
            .map(|it| it.id)
            .collect();
        let (left, needed) = (staying.len() as u32, group.count.saturating_sub(group.migrate.max_parallel));
        assert!(left >= needed, "{left} of {needed} are left serving by the move of {}", allocation(moved));
        let rollout = job.deployment.and_then(|id| self.state.deployments.get(&id));
        rollout.filter(|it| it.status.is_active()).map(|_| "moves amid a rollout")
    }

    /// What is away for a move counts against the pace of an update.
    fn check_update_beside_moves(&self, job: &JobSummary, group: &Group) {
        let members = || self.state.members(job, &group.name);
        let is_own = |it: &&Allocation| members().any(|member| member.id == it.id);
        let mut updated =
            self.stopped_in_this_turn().filter(|it| it.desired_description == UPDATING).filter(is_own);
        let Some(old) = updated.find(|it| it.health != Health::Unset) else { return };
        if group.update.max_parallel == 0 || surge(group) > 0 {
            return;
        }
        let is_away = |it: &&Allocation| {
            let is_outside = self.state.allocations.either(&it.id).all(|it| it.deployment != job.deployment);
            let is_update = it.deployment == job.deployment && self.updates.contains(&(it.id, it.deployment));
            let is_unproven = it.is_live() && !it.migrate && it.health == Health::Unset;
            is_unproven && (is_update || (is_outside && self.service.moved_in.contains(&it.id)))
        };
        let limit = group.update.max_parallel.max(group.count * group.update.max_parallel_percent / 100);
        let away = members().filter(is_away).count() as u32;
        assert!(away <= limit, "{away} are away after the update of {}", allocation(old));
    }

    fn moves_in(&self, new: &Allocation) -> bool {
        let Some(old) = new.previous.and_then(|id| self.state.allocations.get(&id)) else { return false };
        let may_be_a_surge =
            new.is_live() && old.job_version != new.job_version && surge(self.group_of(new)) > 0;
        is_displaced(old) && !may_be_a_surge
    }

    /// The first allocation on an empty machine is not placed ahead of a waiting job of higher priority.
    fn check_who_gets_new_room(&self) -> Option<&'static str> {
        let (state, mut seen) = (&self.state, None);
        let placed = || state.allocations.written().filter(|(was, _)| was.is_none()).map(|(_, it)| it);
        let opened = state
            .machines
            .written()
            .filter(|(was, it)| takes_allocations(it) && !was.is_some_and(takes_allocations));
        for (_, machine) in opened {
            let Some(first) = placed().find(|it| it.machine == machine.id) else { continue };
            let mut earlier = state.allocations.keys().filter_map(|id| state.allocations.was(id));
            // System jobs take their share first, whatever their priority.
            let Some(winner) = state.jobs.get(&first.job).filter(|it| it.job_type != JobType::System) else {
                continue;
            };
            if earlier.any(|it| it.machine == machine.id && it.is_live()) {
                continue;
            }
            let priority = |job: &JobSummary| self.spec(job, job.version).priority;
            // What a system or sysbatch job lacks may be for another machine.
            let has_been_here = |job: &JobSummary| {
                job.job_type.is_per_machine()
                    && state.allocations.values().any(|it| it.job == job.id && it.machine == machine.id)
            };
            for job in
                state.jobs.values().filter(|job| placed().all(|it| it.job != job.id) && !has_been_here(job))
            {
                let rollout = job.deployment.and_then(|id| state.deployments.get(&id));
                let is_same =
                    |a: &Shortfall, b: &Shortfall| (&a.group, a.job_version) == (&b.group, b.job_version);
                let waited = state.jobs.was(&job.id).map_or(&[][..], |was| &was.shortfalls);
                let waits = job.shortfalls.iter().filter(|it| waited.iter().any(|was| is_same(was, it)));
                let mut groups = waits.filter_map(|it| self.spec(job, it.job_version).group(&it.group));
                if rollout.is_none_or(|it| it.status != DeploymentStatus::Failed)
                    && groups.any(|it| it.update.waves.is_none() && fits_when_empty(machine, it))
                    && !self.may_keep_room(machine, &job.id)
                {
                    let is_fair = priority(job) <= priority(winner);
                    assert!(is_fair, "job {} is passed over for {}", job.id, allocation(first));
                    seen = Some("contested machines");
                }
            }
        }
        seen
    }

    /// Whether the deployment has just missed its deadline while it waited for room, with all else well.
    fn only_lacks_room(&self, was: Option<&Deployment>, it: &Deployment) -> bool {
        let has_just_failed =
            it.description.starts_with(TOO_SLOW) && was.is_some_and(|it| it.status.is_active());
        let Some(job) = self.state.jobs.was(&it.job).filter(|_| has_just_failed) else { return false };
        let is_own = |of: &Shortfall| of.job_version == it.job_version && it.group(&of.group).is_some();
        let mut members = self.state.allocations.now_and_before().filter(|of| of.deployment == Some(it.id));
        let ails = |it: &Allocation| it.health == Health::Unhealthy || awaits_rescheduling(it);
        job.shortfalls.iter().any(is_own)
            && it.groups.iter().all(|group| group.max_surge == 0 && group.unhealthy == 0)
            && !members.any(ails)
            && !self.stages.has_just_opened
    }

    /// Although its deployment has failed, the job has all that room allows.
    pub(super) fn rests_after_failure(&self, job: &JobSummary, rollout: &Deployment) -> Verdict {
        let is_well = |it: &GroupProgress| it.unhealthy == 0;
        if self.service.lacked_room.contains(&rollout.id)
            && rollout.groups.iter().all(is_well)
            && job.shortfalls.is_empty()
        {
            return Err(format!("it is given up for lack of room: {}", deployment(rollout)));
        }
        for group in &self.spec(job, job.version).groups {
            // What the group lacks may be for an earlier version.
            let versions = self.specs.range((job.create_index, 0)..=(job.create_index, job.version));
            let mut shapes = versions.filter_map(|(_, spec)| spec.group(&group.name));
            if job.shortfalls.iter().any(|it| it.group == group.name)
                && shapes.any(|it| self.room_for(&job.id, it, None).is_none())
            {
                continue;
            }
            let members = || self.state.members(job, &group.name);
            let mut dead = members().filter(|it| awaits_rescheduling(it) && it.health == Health::Healthy);
            if let Some(it) = dead.find(|it| self.group_of(it).reschedule.unlimited) {
                return Err(format!("it was healthy, and is not rescheduled: {}", allocation(it)));
            }
            let have = members().filter(|it| it.is_live() || awaits_rescheduling(it)).count() as u32;
            let is_sound = rollout.group(&group.name).is_none_or(|it| is_well(it) && !has_gates_ahead(it));
            if is_sound && have < group.count {
                return Err(format!(
                    "{} has {have} of {} after {}",
                    group.name,
                    group.count,
                    deployment(rollout)
                ));
            }
        }
        Ok(())
    }

    /// However often a job is scaled, the release before can still be reverted to.
    pub(super) fn check_history(&self, job: &JobSummary, retained: &[JobVersion]) {
        let known = self.specs.range((job.create_index, 0)..=(job.create_index, job.version)).rev();
        let current = without_counts(self.spec(job, job.version));
        if let Some(previous) = known.map(|(_, spec)| without_counts(spec)).find(|it| *it != current) {
            let is_kept = retained.iter().any(|it| without_counts(&it.job) == previous);
            assert!(is_kept, "job {} has lost its previous release at version {}", job.id, job.version);
        }
    }
}
