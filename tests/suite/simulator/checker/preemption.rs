//! Who may evict whom. `service.rs` holds evictions to the same budget as drains.

use fleetcore::{Allocation, DesiredStatus, JobSummary, JobType};

use super::Checker;
use crate::simulator::history::allocation;

const PRIORITY_GAP: u32 = 10;

impl Checker {
    fn priority(&self, it: &Allocation) -> Option<u32> {
        Some(self.spec(self.job_of(it)?, it.job_version).priority)
    }

    fn preempts(&self, kind: JobType) -> bool {
        match kind {
            JobType::Service => self.preemption.service,
            JobType::Batch => self.preemption.batch,
            JobType::System => self.preemption.system,
            _ => self.preemption.sysbatch,
        }
    }

    /// Whether the job's current version could evict it at any time, as no budget protects it.
    pub(super) fn is_at_mercy_of(&self, it: &Allocation, job: &JobSummary) -> bool {
        let Some(own) = self.job_of(it).filter(|own| own.job_type != JobType::Service) else { return false };
        let priority = self.spec(own, own.version).priority.max(self.spec(own, it.job_version).priority);
        self.preempts(job.job_type) && priority + PRIORITY_GAP <= self.spec(job, job.version).priority
    }

    pub(super) fn check_eviction(&self, job: &JobSummary, victim: &Allocation) {
        let complain = |why: &str| panic!("{why}: {}", allocation(victim));
        let Some(id) = victim.preempted_by else { return complain("it is evicted for nobody") };
        // Without retention, one that was placed and given up in this turn has left no record.
        let Some(winner) = self.state.allocations.get(&id) else { return };
        if winner.machine != victim.machine || !winner.preempted.contains(&victim.id) {
            complain("it is evicted for one that does not take its place");
        }
        if self.job_of(winner).is_some_and(|it| !self.preempts(it.job_type) || it.id == job.id) {
            complain("it is evicted by a job that may not");
        }
        // The winner may have been updated in place since it was placed.
        let versions = self.job_of(winner).into_iter().flat_map(|of| {
            let oldest =
                if self.state.allocations.was(&id).is_none() && winner.modify_index == winner.create_index {
                    winner.job_version
                } else {
                    0
                };
            self.specs.range((of.create_index, oldest)..=(of.create_index, winner.job_version))
        });
        let highest = versions.map(|(_, spec)| spec.priority).max();
        if self.priority(victim).zip(highest).is_some_and(|(own, other)| own + PRIORITY_GAP > other) {
            complain("its priority is not low enough for an eviction");
        }
        if job.job_type == JobType::Service {
            self.check_evictions_at_once(job, victim);
        }
    }

    /// With a verdict or without, no more of a group go at once than may move at once.
    fn check_evictions_at_once(&self, job: &JobSummary, victim: &Allocation) {
        let is_unchanged = self.state.jobs.was(&job.id).is_some_and(|was| was.version == job.version);
        let group = self.spec(job, job.version).group(&victim.group).filter(|_| is_unchanged);
        let Some(group) = group else { return };
        let members = || self.state.members(job, &victim.group);
        let was_live = |it: &&Allocation| self.state.allocations.was(&it.id).is_some_and(Allocation::is_live);
        let evicted = members().filter(was_live).filter(|it| it.desired == DesiredStatus::Evict).count();
        let beyond = members().filter(was_live).count().saturating_sub(group.count as usize);
        let limit = group.migrate.max_parallel as usize + beyond;
        assert!(evicted <= limit, "{evicted} are evicted at once with {}", allocation(victim));
    }
}
