//! What must be true in the end, once the faults have stopped.

use std::collections::BTreeSet;

use fleetcore::job::Group;
use fleetcore::{
    ClientStatus, DeploymentStatus, EvaluationStatus, Health, JobSummary, JobType, Launch, Life, Readiness,
    WaveStatus,
};

use super::Checker;
use super::placement::is_solitary;
use super::rollouts::awaits_rescheduling;
use crate::simulator::history::{allocation, deployment};
use crate::simulator::outside::Outside;
use crate::simulator::run::host_of;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Expecting {
    /// Nothing is left to do, though a rollout may have failed or a group may lack room.
    Rest,
    /// Every job runs its newest version in full, and every drain is over.
    Success,
}

/// What is not at rest.
pub type Verdict = Result<(), String>;

pub fn none(mut complaints: impl Iterator<Item = String>) -> Verdict {
    complaints.next().map_or(Ok(()), Err)
}

impl Checker {
    /// How many roomy machines let every job roll out, wherever the rest are placed.
    pub fn most_machines_needed(&self) -> u32 {
        let services = || self.state.jobs.values().filter(|it| it.job_type == JobType::Service);
        let groups = services().flat_map(|job| &self.spec(job, job.version).groups);
        let solitary = groups
            .filter(|group| is_solitary(group))
            .map(|group| group.count + group.canaries() + group.max_surge());
        // What comes back on an earlier version may hold a static port on one of them.
        let returning = self.state.allocations.values().filter(|it| {
            let is_earlier = services().any(|job| job.id == it.job && job.version != it.job_version);
            is_earlier && !it.is_live() && it.next.is_none()
        });
        // So may what is missing after a failed deployment.
        let missing = services().flat_map(|job| &job.shortfalls).map(|it| it.unplaced);
        1 + solitary.sum::<u32>() + returning.count() as u32 + missing.sum::<u32>()
    }

    pub fn check_rest(&self, outside: &Outside, expecting: Expecting) -> Verdict {
        self.machines_rest(outside, expecting)?;
        self.pool_rests()?;
        self.moves_rest()?;
        self.applications_rest(&outside.kube)?;
        let pending = self.state.evaluations.values().filter(|it| it.status == EvaluationStatus::Pending);
        none(pending.map(|it| format!("evaluation {} is pending", it.id)))?;
        for job in self.state.jobs.values() {
            self.job_rests(job, expecting)?;
        }
        let unfinished = self.state.allocations.values().filter(|it| match it.is_live() {
            true => it.status != ClientStatus::Running,
            false => !it.status.is_terminal(),
        });
        none(unfinished.map(|it| format!("neither running nor ended: {}", allocation(it))))?;
        let (live, running) =
            (BTreeSet::from_iter(self.state.live().map(|it| it.id)), outside.agents.running());
        none(running.difference(&live).map(|id| format!("the runner runs {id}, which is not live")))?;
        none(live.difference(&running).map(|id| format!("the runner does not run {id}, which is live")))?;
        outside.next_due().map_or(Ok(()), |_| Err("the providers are busy".into()))
    }

    fn machines_rest(&self, outside: &Outside, expecting: Expecting) -> Verdict {
        for it in self.state.machines.values() {
            let exists = host_of(it).is_some_and(|host| outside.cloud.instances.contains_key(host));
            if it.life != Life::Alive || host_of(it).is_none() {
                return Err(format!("a machine is neither started nor removed: {it:?}"));
            } else if it.readiness == Readiness::Suspected {
                return Err(format!("machine {} is still suspected", it.id));
            } else if it.provisioning.is_some() && exists != (it.readiness == Readiness::Ready) {
                return Err(format!("a machine's readiness is not its instance's: {it:?}"));
            } else if it.draining && (expecting == Expecting::Success || it.drain_deadline.is_some()) {
                return Err(format!("machine {} is still draining", it.id));
            }
        }
        let claimed: BTreeSet<&str> = self.state.machines.values().filter_map(host_of).collect();
        let leaked = outside.cloud.instances.values().filter(|(it, _)| {
            let is_kept = it.tag(Launch::MACHINE_TAG).is_some_and(|machine| machine.starts_with("kept"));
            !is_kept && it.id != Self::FOREIGN && !claimed.contains(it.id.as_str())
        });
        none(
            leaked.map(|(it, _)| format!("instance {} of {} is leaked", it.id, it.tags[Launch::MACHINE_TAG])),
        )
    }

    fn job_rests(&self, job: &JobSummary, expecting: Expecting) -> Verdict {
        let groups = if job.stopped { &[][..] } else { &self.spec(job, job.version).groups };
        let strays =
            self.state.live().filter(|it| it.job == job.id && groups.iter().all(|of| of.name != it.group));
        none(strays.map(|it| format!("its group is gone: {}", allocation(it))))?;

        if job.job_type.finishes() {
            return self.batch_rests(job, expecting);
        } else if job.job_type.is_per_machine() {
            return self.system_rests(job, groups, expecting);
        }
        let rollout = job.deployment.and_then(|id| self.state.deployments.get(&id));
        let rollout = rollout.filter(|it| it.status != DeploymentStatus::Successful);
        let Some(rollout) = rollout.filter(|it| it.job_version == job.version || it.status.is_active())
        else {
            return groups.iter().try_for_each(|group| self.group_rests(job, group, expecting));
        };
        // A rollout waits for room for ever unless the group that lacks it has a deadline running.
        let waits = job.shortfalls.iter().any(|shortfall| {
            let group = self.spec(job, shortfall.job_version).group(&shortfall.group);
            let progress = rollout.group(&shortfall.group);
            let wave = progress.and_then(|it| it.wave.as_ref()).filter(|it| it.status != WaveStatus::Done);
            progress.is_none_or(|it| it.progress_deadline.is_zero() || it.healthy >= it.desired_total)
                && group.is_some_and(|group| self.room_for(&job.id, group, wave).is_none())
        });
        match expecting {
            Expecting::Rest if rollout.status == DeploymentStatus::Failed => {
                self.rests_after_failure(job, rollout)
            }
            Expecting::Rest if waits => Ok(()),
            _ => Err(format!("a rollout does not succeed: {}", deployment(rollout))),
        }
    }

    fn group_rests(&self, job: &JobSummary, group: &Group, expecting: Expecting) -> Verdict {
        let members = || self.state.members(job, &group.name);
        let live: Vec<_> = members().filter(|it| it.is_live()).collect();
        let limited = |it: &&fleetcore::Allocation| !self.group_of(it).reschedule.unlimited;
        let given_up = members().filter(|it| awaits_rescheduling(it)).filter(limited).count();
        let is_cramped = expecting == Expecting::Rest
            && self.room_for(&job.id, group, None).is_none()
            && job.shortfalls.iter().any(|it| it.group == group.name);
        let count = group.count as usize;
        let excused = if expecting == Expecting::Rest { given_up } else { 0 };
        if live.len() > count || (live.len() + excused < count && !is_cramped) {
            return Err(format!("{}.{} has {} of {count}", job.id, group.name, live.len()));
        }
        let outdated = live.iter().filter(|it| it.job_version != job.version && !is_cramped);
        none(outdated.map(|it| format!("it is outdated: {}", allocation(it))))?;
        let unwell = live.iter().filter(|it| expecting == Expecting::Success && it.health != Health::Healthy);
        none(unwell.map(|it| format!("it is not healthy: {}", allocation(it))))
    }
}
