//! Every allocation that is stopped needs a reason, and a rollout must keep to its settings.

use fleetcore::job::Group;
use fleetcore::{
    Allocation, ClientStatus, Deployment, DeploymentStatus, DesiredStatus, GroupProgress, Health, JobSummary,
    JobType, Life, Readiness, StepKind,
};

use super::Checker;
use super::disconnects::{RECONNECTED, is_unknown};
use super::moves::{CALLED_OFF, CONSOLIDATING, REBALANCING};
use super::stages::{rounded_up, surge};
use crate::simulator::history::{allocation, deployment};

pub const NOT_NEEDED: &str = "alloc not needed due to job update";
pub const UPDATING: &str = "alloc is being updated due to job update";
pub const MIGRATING: &str = "alloc is being migrated";
pub const TAINTED: &str = "alloc not needed as node is tainted";
pub const LOST: &str = "alloc is lost since its node is down";
pub const TOO_SLOW: &str = "Failed due to progress deadline";

/// Whether it failed, and keeps its place in the count until it is rescheduled.
pub fn awaits_rescheduling(it: &Allocation) -> bool {
    it.desired == DesiredStatus::Run && it.status == ClientStatus::Failed
}

/// Whether it was stopped to be placed again elsewhere.
pub fn is_displaced(it: &Allocation) -> bool {
    it.desired == DesiredStatus::Evict || [MIGRATING, TAINTED, LOST].contains(&&*it.desired_description)
}

impl Checker {
    pub(super) fn check_rollouts(&mut self) {
        let mut happened = Vec::new();
        let reverts =
            self.state.jobs.written().filter(|(was, it)| was.is_some_and(|was| self.is_revert(was, it)));
        for revert in Vec::from_iter(reverts.map(|(_, it)| (it.create_index, it.version))) {
            self.reverts.insert(revert);
            happened.push("reverts");
        }
        let scaled =
            self.state.jobs.written().filter(|(was, it)| was.is_some_and(|was| self.scales_revert(was, it)));
        self.reverts.extend(Vec::from_iter(scaled.map(|(_, it)| (it.create_index, it.version))));
        for (was, it) in self.state.deployments.written() {
            let Some(job) = self.state.jobs.get(&it.job).filter(|job| job.create_index <= it.create_index)
            else {
                continue;
            };
            for group in it.groups.iter().filter(|group| group.promoted && group.desired_canaries > 0) {
                if !was
                    .or_else(|| self.carried_on_by(it))
                    .and_then(|was| was.group(&group.name))
                    .is_some_and(|was| was.promoted)
                {
                    self.check_promotion(job, it, group);
                    happened.push("promotions");
                }
            }
            if it.status == DeploymentStatus::Successful && was.is_none_or(|was| was.status.is_active()) {
                it.groups.iter().for_each(|group| self.check_success(job, it, group));
                happened.push("successful deployments");
            }
            if it.description.starts_with(TOO_SLOW) && was.is_some_and(|was| was.status.is_active()) {
                assert!(self.stages.now >= self.excused_until, "an outage fails {}", deployment(it));
            }
        }
        let stopped: Vec<&Allocation> = self.stopped_in_this_turn().collect();
        let updates = stopped.iter().filter(|it| it.desired_description == UPDATING).filter_map(|it| it.next);
        let updates =
            Vec::from_iter(updates.filter_map(|id| Some((id, self.state.allocations.get(&id)?.deployment))));
        self.updates.extend(updates);
        happened.extend(self.stopped_in_this_turn().filter_map(|it| self.check_stop(it)));
        happened.into_iter().for_each(|what| self.count(what));
    }

    /// Whether a failed deployment made the job's new version, which is then stable from the start, unlike
    /// a submission of the same turn. Without retention, that deployment is gone in the same turn.
    fn is_revert(&self, was: &JobSummary, it: &JobSummary) -> bool {
        let deployments = &self.state.deployments;
        let mut failed =
            deployments.written().filter(|(was, _)| was.is_none_or(|was| was.status.is_active()));
        let is_seen = failed.any(|(_, of)| of.job == it.id && of.reverted_to.is_some());
        let is_gone = |id| {
            deployments.was(&id).is_some_and(|it| it.status.is_active()) && !deployments.contains_key(&id)
        };
        was.version != it.version && it.stable && (is_seen || was.deployment.is_some_and(is_gone))
    }

    /// Whether the job's new version is a revert with other counts. A submission would not be stable yet.
    fn scales_revert(&self, was: &JobSummary, it: &JobSummary) -> bool {
        let without_counts = |version| {
            let groups = self.spec(it, version).groups.iter().cloned();
            Vec::from_iter(groups.map(|mut group| {
                group.count = 0;
                group
            }))
        };
        was.create_index == it.create_index
            && it.stable
            && self.reverts.contains(&(was.create_index, was.version))
            && without_counts(was.version) == without_counts(it.version)
    }

    pub(super) fn stopped_in_this_turn(&self) -> impl Iterator<Item = &Allocation> {
        let written = self.state.allocations.written();
        let stopped = written
            .filter(|(was, it)| was.is_none_or(Allocation::is_live) && it.desired != DesiredStatus::Run);
        stopped
            .map(|(_, it)| it)
            .filter(|it| !matches!(it.status, ClientStatus::Failed | ClientStatus::Complete))
    }

    /// How many allocations of a deployment's group are healthy and were live at some point of this turn.
    pub(super) fn healthy(
        &self,
        job: &JobSummary,
        of: &Deployment,
        group: &str,
        wanted: fn(&Allocation) -> bool,
    ) -> u32 {
        let members = self.state.members(job, group);
        // In the turn of its verdict, it may have joined the deployment that carries this one on.
        let belongs = |it: &Allocation| {
            let was_in = self.state.allocations.was(&it.id).and_then(|was| was.deployment);
            it.deployment == Some(of.id) || (was_in == Some(of.id) && it.job_version == of.job_version)
        };
        let counts = |it: &Allocation| belongs(it) && it.health == Health::Healthy && wanted(it);
        let was_live = |it: &Allocation| self.state.allocations.was(&it.id).is_none_or(Allocation::is_live);
        let members = members.filter(|it| was_live(it) && self.state.allocations.either(&it.id).any(counts));
        members.count() as u32
    }

    fn check_promotion(&self, job: &JobSummary, it: &Deployment, group: &GroupProgress) {
        let Group { update, count, .. } = self.spec(job, it.job_version).group(&group.name).unwrap();
        let is_wanted = update.auto_promote || self.promotions.contains(&it.id);
        assert!(is_wanted, "nobody asked for the promotion of {}", deployment(it));
        let healthy = self.healthy(job, it, &group.name, |it| it.placed_as_canary && !is_unknown(it));
        // A system job's `canary` is a share of the machines that it has to update, which come and go.
        let wanted = match job.job_type {
            JobType::System => group.desired_canaries,
            _ => rounded_up(update.canary, update.canary_percent, *count),
        };
        assert!(healthy >= wanted, "{healthy} healthy canaries promote {}", deployment(it));
    }

    fn check_success(&self, job: &JobSummary, it: &Deployment, group: &GroupProgress) {
        let healthy = self.healthy(job, it, &group.name, |_| true);
        let is_done = healthy >= group.desired_total
            && !group.awaits_promotion()
            && group.step.as_ref().is_none_or(|it| it.kind == StepKind::Done);
        assert!(is_done, "with {healthy} healthy in {}, {}", group.name, deployment(it));
    }

    pub(super) fn is_unpromoted_canary(&self, it: &Allocation) -> bool {
        let deployment = it.deployment.and_then(|id| self.state.deployments.either(&id).last());
        it.canary && !deployment.and_then(|of| of.group(&it.group)).is_some_and(|group| group.promoted)
    }

    /// Whether its deployment has ended while the allocation that it started beside still ran.
    pub(super) fn is_withdrawn(&self, it: &Allocation) -> bool {
        let old = self.stages.beside.get(&it.id).and_then(|old| self.state.allocations.was(old));
        let rollout = it.deployment.and_then(|id| self.state.deployments.get(&id));
        old.is_some_and(Allocation::is_live) && rollout.is_none_or(|it| !it.status.is_active())
    }

    /// Returns the kind of the stop, for the tally.
    fn check_stop(&self, it: &Allocation) -> Option<&'static str> {
        let job = self.state.jobs.get(&it.job).filter(|job| job.create_index <= it.create_index)?;
        let machines = &self.state.machines;
        match it.desired_description.as_str() {
            _ if it.desired == DesiredStatus::Evict => {
                self.check_eviction(job, it);
                return Some("evictions");
            }
            RECONNECTED => {
                self.check_reconnection(it);
                return Some("stops on a return");
            }
            reason if reason != LOST && job.job_type != JobType::Service => {
                self.check_stop_of_other_type(job, it);
                return None;
            }
            REBALANCING | CONSOLIDATING | CALLED_OFF => return Some(self.check_stop_for_move(job, it)),
            UPDATING => self.check_update(job, it),
            NOT_NEEDED if self.is_unpromoted_canary(it) => return Some("canaries given up"),
            NOT_NEEDED if self.is_withdrawn(it) => return Some("surges withdrawn"),
            NOT_NEEDED => self.check_surplus(job, it),
            MIGRATING => {
                assert!(it.migrate, "it is moved without the mark: {}", allocation(it));
                return Some("migrations");
            }
            LOST => {
                let is_up = machines.get(&it.machine).is_some_and(|machine| {
                    let is_the_same = machine.create_index < it.create_index;
                    is_the_same && machine.life == Life::Alive && machine.readiness == Readiness::Ready
                });
                // The host may give up one that is waited for in the turn in which its machine returns.
                let was_away =
                    self.state.allocations.was(&it.id).is_some_and(|it| it.status == ClientStatus::Unknown);
                let is_given_up = was_away && self.replaced.contains(&it.id);
                assert!(!is_up || is_given_up, "it is lost on a machine that is up: {}", allocation(it));
                return Some("lost allocations");
            }
            _ => panic!("it is stopped for no known reason: {}", allocation(it)),
        }
        Some("old allocations stopped")
    }

    /// An allocation is needless only if its group has its count without it and without the canaries.
    fn check_surplus(&self, job: &JobSummary, it: &Allocation) {
        let count = |version| self.spec(job, version).group(&it.group).map_or(0, |group| group.count);
        let mut wanted = if job.stopped { 0 } else { count(job.version) };
        if self.state.jobs.was(&job.id).is_some_and(|was| self.is_revert(was, job)) {
            wanted = wanted.min(count(job.version - 1));
        }
        let is_owed = |other: &Allocation| {
            let was = self.state.allocations.was(&other.id);
            let has_just_left = was.map_or(other.preempted_by.is_some(), Allocation::is_live);
            // With `stop_on_client_after`, a lost one keeps its place while nothing can replace it.
            let is_withheld = other.desired_description == LOST
                && self.policy(other).is_some_and(|it| !it.stop_on_client_after.is_zero());
            // So does a singleton that was being moved when its machine went down, since it may still run.
            let may_run = other.status == ClientStatus::Lost
                && other.migrate
                && self.policy(other).is_some_and(|it| !it.replace && !it.lost_after.is_zero())
                && self.state.machines.get(&other.machine).is_some_and(|it| it.readiness == Readiness::Down);
            (has_just_left || is_withheld || may_run) && other.next.is_none() && is_displaced(other)
        };
        let members = self.state.members(job, &it.group).filter(|other| !self.is_unpromoted_canary(other));
        let left =
            members.filter(|other| other.is_live() || awaits_rescheduling(other) || is_owed(other)).count();
        assert!(left as u32 >= wanted, "{left} of {wanted} are left by the stop of {}", allocation(it));
    }

    fn check_update(&self, job: &JobSummary, old: &Allocation) {
        let complain = |why: &str| panic!("{why}: {}", allocation(old));
        let Some(new) = old.next.and_then(|id| self.state.allocations.get(&id)) else {
            return complain("an update has no replacement");
        };
        let group = self.spec(job, new.job_version).group(&old.group).unwrap();
        let update = &group.update;
        if update.max_parallel == 0 {
            return;
        }
        let rollout = new.deployment.and_then(|id| self.state.deployments.get(&id));
        let Some((rollout, progress)) = rollout.and_then(|it| Some((it, it.group(&old.group)?))) else {
            return complain("an update is outside any deployment");
        };
        let was = self.state.deployments.was(&rollout.id).map(|was| was.status);
        if was.is_some_and(|was| was != DeploymentStatus::Running && was == rollout.status) {
            complain("a deployment that is not running replaces an allocation");
        }
        let is_revert = self.reverts.contains(&(job.create_index, new.job_version));
        if update.canary + update.canary_percent > 0 && !is_revert && !progress.promoted {
            complain("an old allocation stops for an unpromoted canary");
        }
        if surge(group) > 0 {
            if !self.state.allocations.either(&new.id).any(|it| it.health == Health::Healthy) {
                complain("it stops before its replacement is healthy");
            }
            if self.state.allocations.either(&new.id).all(is_unknown) {
                complain("it stops for a replacement whose machine is down");
            }
            return;
        }

        let members = self.state.members(job, &old.group);
        let members: Vec<_> = members.filter(|it| it.deployment == Some(rollout.id) && !it.migrate).collect();
        let unproven = members.iter().filter(|it| {
            self.updates.contains(&(it.id, it.deployment)) && it.is_live() && it.health != Health::Healthy
        });
        if unproven.count() as u32 > update.max_parallel.max(group.count * update.max_parallel_percent / 100)
        {
            complain("more than max_parallel are down for an update");
        }
        // One whose replacement finds no room takes a part of the allowance instead.
        let is_cramped = job.shortfalls.iter().any(|it| it.group == old.group);
        let was_unhealthy = |it: &Allocation| {
            let was = self.state.allocations.was(&it.id).filter(|was| was.deployment == it.deployment);
            was.is_some_and(|was| was.health == Health::Unhealthy)
                && (it.is_live() || (awaits_rescheduling(it) && !(it.reschedule && is_cramped)))
        };
        if members.into_iter().any(was_unhealthy) {
            complain("an update goes on beside an unhealthy allocation");
        }
    }
}
