//! Why an allocation of a batch, system or sysbatch job may be stopped. Services have `rollouts.rs`.

use fleetcore::{Allocation, JobSummary, JobType};

use super::Checker;
use super::placement::suits;
use super::rollouts::{MIGRATING, NOT_NEEDED, TAINTED, UPDATING};
use crate::simulator::history::allocation;
use crate::simulator::workload::is_pooled;

impl Checker {
    pub(super) fn check_stop_of_other_type(&self, job: &JobSummary, it: &Allocation) {
        let has_reason = match (it.desired_description.as_str(), job.job_type) {
            (UPDATING, JobType::System) => return self.check_system_update(job, it),
            (UPDATING, _) => it.job_version < job.version,
            (NOT_NEEDED, _) => job.stopped || self.is_unwanted(job, it),
            (MIGRATING, JobType::Batch) | (TAINTED, _) if self.replaced.contains(&it.id) => true,
            // A drain stops it last.
            (TAINTED, JobType::System) => {
                it.migrate
                    && self
                        .tenants(&it.machine)
                        .all(|other| self.is_system(other) || other.id > self.newest_allocation)
            }
            // Only a drain's deadline cuts work short.
            (MIGRATING, JobType::Batch) | (TAINTED, JobType::Sysbatch) => {
                it.migrate && (self.service.hurried.contains(&it.machine) || is_pooled(&it.machine))
            }
            _ => false,
        };
        assert!(has_reason, "it is stopped without a reason: {}", allocation(it));
    }

    /// Whether a version since its own has no place for it.
    fn is_unwanted(&self, job: &JobSummary, it: &Allocation) -> bool {
        let machine = self.state.machines.get(&it.machine).filter(|_| job.job_type.is_per_machine());
        let mut versions =
            self.specs.range((job.create_index, it.job_version)..=(job.create_index, job.version));
        versions.any(|(_, spec)| {
            let group = spec.group(&it.group).filter(|group| it.index < group.count);
            group.is_none_or(|group| machine.is_some_and(|machine| !suits(machine, group)))
        })
    }
}
