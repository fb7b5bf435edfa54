//! The types of job that fleetcore runs.

use super::Job;

/// What a job's [`kind`](Job::kind) names. Code that differs by type matches on this without a
/// wildcard, so that the compiler shows what a new type needs.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum JobType {
    /// Each group keeps `count` allocations running.
    Service,
}

impl Job {
    /// None for a type that cannot be submitted.
    pub(crate) fn job_type(&self) -> Option<JobType> {
        match self.kind.as_str() {
            "service" => Some(JobType::Service),
            _ => None,
        }
    }
}
