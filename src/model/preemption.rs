//! Which jobs may evict others.

use serde::{Deserialize, Serialize};

use super::job::JobType;

/// Which types of job evict allocations whose priority is at least 10 lower, when nothing else gives them room.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Preemption {
    /// Off by default.
    pub service: bool,
    /// Off by default.
    pub batch: bool,
    /// On by default.
    pub system: bool,
    /// Off by default.
    pub sysbatch: bool,
}

impl Default for Preemption {
    fn default() -> Self {
        Self { service: false, batch: false, system: true, sysbatch: false }
    }
}

impl Preemption {
    pub(crate) fn is_on_for(self, kind: JobType) -> bool {
        match kind {
            JobType::Service => self.service,
            JobType::Batch => self.batch,
            JobType::System => self.system,
            JobType::Sysbatch => self.sysbatch,
        }
    }
}
