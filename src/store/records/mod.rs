//! What is stored. Field names are part of the stored format; a new field needs a default.

mod allocation;
mod application;
mod deployment;
mod evaluation;
mod fleet;
mod group_table;
mod job;
mod machine;
mod password;
mod pool;
mod provision;
mod slot;
mod variable;

pub(crate) use allocation::{AllocationRecord, Attempt, Ports, Purpose, Wave, stop_reason};
pub(crate) use application::{
    ApplicationKey, ApplicationRecord, LeftoverKey, LeftoverRecord, Shape, StorageKey, StorageRecord,
    UnitKey, UnitRecord, Wanted,
};
pub(crate) use deployment::DeploymentRecord;
pub(crate) use evaluation::EvaluationRecord;
pub(crate) use fleet::{Extent, FleetKey, FleetRecord};
pub(crate) use group_table::{GroupTable, Which};
pub(crate) use job::{JobKey, JobRecord, VersionKey, VersionRecord};
pub(crate) use machine::{Drain, MachineKey, MachineRecord};
pub(crate) use pool::{Member, PoolKey, PoolRecord, Sample, StartFailures};
pub(crate) use provision::{
    ListingState, Mark, MarkKey, MarkRecord, Offer, OpenLaunch, Prepared, Provision, Stage,
};
pub(crate) use slot::{Presence, Slot};
pub(super) use variable::VariableIndex;
pub(crate) use variable::{VariableKey, VariableRecord};
