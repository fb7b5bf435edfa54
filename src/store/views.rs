//! Records as hosts see them.

use super::{
    AllocationRecord, DeploymentRecord, EvaluationRecord, JobRecord, MachineRecord, Store, VersionRecord,
};
use crate::model::deployment::description;
use crate::model::{
    Allocation, Assignment, Deployment, DeploymentStatus, Evaluation, EvaluationStatus, GroupProgress,
    Health, JobId, JobSummary, JobVersion, Machine, Port, Result,
};

const BLOCKED: &str = "created to place remaining allocations";

impl Store {
    pub(crate) fn show_machine(&self, it: &MachineRecord) -> Machine {
        let load = self.load(it.id);
        Machine {
            id: it.name.clone(),
            life: it.life,
            readiness: it.shown_readiness(),
            eligible: !it.ineligible && !it.closed && !it.is_held() && !it.is_suspected(),
            draining: it.drain.is_some(),
            drain_deadline: it.drain.and_then(|drain| drain.deadline),
            profile: it.profile.clone(),
            used: load.used,
            allocations: load.live.len() as u32,
            provisioning: it.provision.as_ref().map(|provision| Box::new(provision.show(it))),
            create_index: it.stamps.created,
            modify_index: it.stamps.modified,
        }
    }

    pub(crate) fn show_job(&self, it: &JobRecord) -> JobSummary {
        let version = &self.versions[it.current()];
        JobSummary {
            id: it.name.clone(),
            version: version.number,
            stable: version.stable,
            stopped: version.stopped,
            status: it.status,
            allocations: self.job_index(it.id).live,
            deployment: self.latest_deployment(it.id).map(|deployment| deployment.id),
            shortfalls: self.blocked_evaluation(it.id).map(|it| it.shortfalls.clone()).unwrap_or_default(),
            create_index: it.stamps.created,
            modify_index: it.stamps.modified,
        }
    }

    pub(crate) fn show_version(&self, it: &VersionRecord) -> JobVersion {
        JobVersion {
            version: it.number,
            stable: it.stable,
            stopped: it.stopped,
            submitted_at: it.submitted_at,
            job: it.spec.clone(),
        }
    }

    pub(crate) fn show_deployment(&self, it: &DeploymentRecord) -> Deployment {
        let awaits_approval = it.status == DeploymentStatus::Running && it.awaits_approval();
        Deployment {
            id: it.id,
            job: self.jobs[it.job].name.clone(),
            job_version: self.versions[it.version].number,
            status: it.status,
            description: if awaits_approval { description::NEEDS_PROMOTION } else { &it.description }.into(),
            needs_promotion: self.needs_promotion(it),
            reverted_to: it.reverted_to,
            groups: it.groups.iter().map(|group| self.show_progress(it, group)).collect(),
            created_at: it.created_at,
            ended_at: it.ended_at,
            create_index: it.stamps.created,
            modify_index: it.stamps.modified,
        }
    }

    fn show_progress(&self, deployment: &DeploymentRecord, it: &GroupProgress) -> GroupProgress {
        let has_news = it.is_staged() || !it.shortfall.is_empty();
        let group = has_news.then(|| self.versions[deployment.version].spec.group(&it.name)).flatten();
        GroupProgress {
            description: group.map(|group| it.describe(group)).unwrap_or_default(),
            progress_by: it.progress_by.filter(|_| !it.is_resting()),
            ..it.clone()
        }
    }

    /// The deployment, if it has ended or needs promotion.
    pub(crate) fn show_if_at_rest(&self, it: &DeploymentRecord) -> Option<Deployment> {
        (!it.status.is_active() || self.needs_promotion(it)).then(|| self.show_deployment(it))
    }

    fn needs_promotion(&self, it: &DeploymentRecord) -> bool {
        it.awaits_approval() || (!it.promotes_itself() && self.is_promotable(it))
    }

    /// How the rollout of a version stands: none while it is under way, otherwise its deployment
    /// if it has one.
    pub(crate) fn rollout_of(&self, job: &JobId, number: u64) -> Result<Option<Option<Deployment>>> {
        let job = self.job(job)?.id;
        let current = self.current_version(job).number;
        if number > current {
            self.retained_version(job, number)?;
        }
        let deployments = self.job_index(job).deployments.iter().rev().map(|id| &self.deployments[*id]);
        let mut recent = deployments.skip_while(|it| self.versions[it.version].number > number);
        Ok(match recent.next().filter(|it| self.versions[it.version].number == number) {
            Some(deployment) => self.show_if_at_rest(deployment).map(Some),
            None => (number < current || !self.awaits_scheduling(job)).then_some(None),
        })
    }

    pub(crate) fn show_evaluation(&self, it: &EvaluationRecord) -> Evaluation {
        Evaluation {
            id: it.id,
            job: self.jobs[it.job].name.clone(),
            deployment: it.deployment,
            priority: it.priority,
            trigger: it.trigger,
            status: it.status,
            description: if it.status == EvaluationStatus::Blocked { BLOCKED } else { "" }.into(),
            not_before: it.not_before,
            shortfalls: it.shortfalls.clone(),
            seen_index: it.seen_index,
            create_index: it.stamps.created,
            modify_index: it.stamps.modified,
        }
    }

    pub(crate) fn show_allocation(&self, it: &AllocationRecord) -> Allocation {
        let (job, detail) = (&self.jobs[it.job].name, it.detail());
        let ports = self.group_of(it).ports().zip(&it.ports).map(|(request, &value)| Port {
            label: request.label.clone(),
            value,
            to: u16::try_from(request.to).ok().filter(|to| *to > 0).unwrap_or(value),
        });
        Allocation {
            id: it.id,
            name: format!("{}.{}[{}]", job.id, it.group, it.index),
            job: job.clone(),
            job_version: self.versions[it.version].number,
            group: it.group.to_string(),
            index: it.index,
            machine: it.machine_name.clone(),
            address: self.machines.get(it.machine).map(|it| it.profile.address.clone()).unwrap_or_default(),
            ports: ports.collect(),
            deployment: it.deployment,
            desired: it.desired,
            desired_description: detail.stop_reason.to_string(),
            status: it.status,
            message: detail.message.clone(),
            health: it.health,
            health_at: (it.health != Health::Unset).then_some(it.health_at),
            canary: it.canary,
            placed_as_canary: it.listed,
            reschedule: it.reschedule,
            migrate: it.migrate,
            reschedules: detail.reschedules,
            previous: it.previous,
            next: detail.next,
            tasks: detail.tasks.clone(),
            checks: detail.checks.clone(),
            created_at: it.created_at,
            create_index: it.stamps.created,
            modify_index: it.stamps.modified,
        }
    }

    pub(crate) fn show_assignment(&self, it: &AllocationRecord) -> Assignment {
        let machine = self.machines.get(it.machine);
        Assignment {
            allocation: self.show_allocation(it),
            job: self.versions[it.version].spec.clone(),
            profile: machine.map(|machine| machine.profile.clone()).unwrap_or_default(),
            instance: machine
                .and_then(|machine| Some(machine.provision.as_ref()?.instance.as_ref()?.id.clone())),
        }
    }
}
