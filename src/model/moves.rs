//! Moves that nothing forces: a job's rebalance and a pool's consolidation, and their dry runs.

use serde::{Deserialize, Serialize};

use super::{AllocationId, Index, JobId, MachineId, word_enum};

word_enum! {
    /// How a rebalance stands.
    RebalanceStatus {
        /// It moves allocations, or waits for its turn.
        Running = "running",
        /// No further move would improve the job's spread.
        Successful = "successful",
        /// A replacement did not become healthy, or it waited for too long.
        Failed = "failed",
        /// The host cancelled it, or stopped the job.
        Cancelled = "cancelled",
    }
}

/// A job's latest rebalance.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Rebalance {
    /// Whether it has ended, and how.
    pub status: RebalanceStatus,
    /// How many moves it has begun.
    pub moves_begun: u32,
    /// In words, what it waits for, why it failed, or which groups it left as they were. Empty if all is well.
    pub description: String,
    /// The write that asked for it.
    pub create_index: Index,
}

/// One allocation's move, as a dry run foresees it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Move {
    /// The allocation that would be replaced.
    pub allocation: AllocationId,
    /// Its name, which the replacement keeps.
    pub name: String,
    /// Its job.
    pub job: JobId,
    /// Where it runs.
    pub from: MachineId,
    /// Where the replacement would run.
    pub to: MachineId,
    /// Whether it would stop at once. Otherwise it runs until the replacement is healthy.
    pub stops_first: bool,
}

/// What rebalancing a job would do.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct RebalanceDryRun {
    /// Each group's moves, in their order.
    pub moves: Vec<Move>,
    /// In words, which groups would wait or stay as they are, and why.
    pub notes: Vec<String>,
}

/// A machine that a consolidation would add.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct PlannedMachine {
    /// What the dry run's moves call it, such as `(new machine 1)`.
    pub id: MachineId,
    /// Its type.
    pub instance_type: String,
    /// Its zone; empty if the broker has none.
    pub zone: String,
}

/// What consolidating a pool would do next.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ConsolidationDryRun {
    /// The sum of the costs of the instance types of the machines that are not leaving.
    pub cost: u64,
    /// The same after the moves.
    pub cost_after: u64,
    /// The machines that it would remove.
    pub remove: Vec<MachineId>,
    /// Those that it would start first.
    pub add: Vec<PlannedMachine>,
    /// Where the work would go.
    pub moves: Vec<Move>,
    /// In words, why each other machine that has work would stay.
    pub notes: Vec<String>,
}
