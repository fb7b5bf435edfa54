//! A system job has one allocation of each group on each machine that suits it.

use fleetcore::job::Group;
use fleetcore::{Allocation, DeploymentStatus, Health, JobSummary, JobType, Machine};

use super::Checker;
use super::disconnects::is_unknown;
use super::placement::{suits, takes_allocations};
use super::rest::{Expecting, Verdict};
use super::rollouts::awaits_rescheduling;
use crate::simulator::history::{allocation, deployment};

impl Checker {
    pub(super) fn is_system(&self, it: &Allocation) -> bool {
        self.job_of(it).is_some_and(|job| job.job_type == JobType::System)
    }

    pub(super) fn check_system(&mut self) {
        let placed = self.state.allocations.written().filter(|(was, it)| was.is_none() && self.is_system(it));
        let mut count = 0;
        for (_, new) in placed {
            let twins =
                self.tenants(&new.machine).filter(|it| (&it.job, &it.group) == (&new.job, &new.group));
            assert!(new.index == 0 && twins.count() <= 1, "its machine has two: {}", allocation(new));
            count += 1;
        }
        *self.tally.entry("system allocations").or_default() += count;
    }

    /// An update replaces an allocation where it is, at the pace of a deployment that runs.
    pub(super) fn check_system_update(&self, job: &JobSummary, old: &Allocation) {
        let complain = |why: &str| panic!("{why}: {}", allocation(old));
        let new = old.next.and_then(|id| self.state.allocations.get(&id));
        let Some(new) = new.filter(|new| new.machine == old.machine) else {
            return complain("an update has no replacement on its machine");
        };
        let update = &self.spec(job, new.job_version).group(&old.group).unwrap().update;
        if update.max_parallel == 0 {
            return;
        }
        let Some(rollout) = new.deployment.and_then(|id| self.state.deployments.get(&id)) else {
            return complain("an update is outside any deployment");
        };
        let was = self.state.deployments.was(&rollout.id).map(|was| was.status);
        if was.is_some_and(|was| was != DeploymentStatus::Running && was == rollout.status) {
            complain("a deployment that is not running replaces an allocation");
        }
        if !new.placed_as_canary && rollout.group(&old.group).is_none_or(|it| it.awaits_promotion()) {
            complain("an update goes beyond its unpromoted canaries");
        }
        let unproven = self.state.members(job, &old.group).filter(|it| {
            self.updates.contains(&(it.id, Some(rollout.id))) && it.is_live() && it.health != Health::Healthy
        });
        // A machine that is cut off has left the rollout.
        if unproven.filter(|it| !is_unknown(it)).count() as u32 > update.max_parallel {
            complain("more than max_parallel are down for an update");
        }
    }

    pub(super) fn system_rests(&self, job: &JobSummary, groups: &[Group], expecting: Expecting) -> Verdict {
        let rollout = job.deployment.and_then(|id| self.state.deployments.get(&id));
        let rollout = rollout.filter(|it| it.job_version == job.version || it.status.is_active());
        let unfinished = rollout.filter(|it| it.status != DeploymentStatus::Successful);
        let mut is_cramped = false;
        for group in groups {
            for machine in self.state.machines.values() {
                is_cramped |=
                    self.machine_is_covered(job, group, machine, unfinished.is_some(), expecting)?;
            }
        }
        match unfinished {
            Some(it) if it.status == DeploymentStatus::Failed && expecting == Expecting::Rest => Ok(()),
            Some(it) if !is_cramped => Err(format!("a rollout does not succeed: {}", deployment(it))),
            _ => Ok(()),
        }
    }

    /// Says whether the machine keeps an older version for lack of room.
    fn machine_is_covered(
        &self,
        job: &JobSummary,
        group: &Group,
        machine: &Machine,
        is_held_back: bool,
        expecting: Expecting,
    ) -> Result<bool, String> {
        let complain = |why: &str| Err(format!("{}.{} {why} on {}", job.id, group.name, machine.id));
        let here = || {
            let members = self.state.members(job, &group.name);
            members.filter(|it| it.machine == machine.id && it.create_index > machine.create_index)
        };
        let is_wanted = group.count > 0 && suits(machine, group);
        let is_reported = job.shortfalls.iter().any(|it| it.group == group.name);
        let live = here().find(|it| it.is_live());
        let has_room = || self.has_room(job, group, machine, live);
        match live {
            Some(_) if !is_wanted && !is_held_back => complain("is not wanted"),
            _ if !is_wanted || !takes_allocations(machine) => Ok(false),
            Some(it) if it.job_version == job.version => Ok(false),
            Some(_) if !has_room() => Ok(true),
            Some(_) if is_held_back => Ok(false),
            Some(_) => complain("is outdated"),
            None if expecting == Expecting::Rest && here().any(awaits_rescheduling) => Ok(false),
            // While the current version is held back, a vacant machine may get any earlier one.
            None if is_held_back => {
                let versions = self.specs.range((job.create_index, 0)..=(job.create_index, job.version));
                let mut shapes = versions.filter_map(|(_, spec)| spec.group(&group.name));
                let is_in_doubt = shapes.any(|it| !self.fits_beside(&job.id, it, machine, &|_| true));
                if is_in_doubt { Ok(false) } else { complain("is missing") }
            }
            None if has_room() => complain("is missing"),
            None if !is_reported => complain("lacks room without a shortfall"),
            None => Ok(false),
        }
    }
}
