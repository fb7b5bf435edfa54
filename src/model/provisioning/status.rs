//! What the provisioner shows of its machines and of itself.

use std::sync::Arc;

use serde::Serialize;

use super::{Harvest, Instance, MachineSpec};
use crate::model::{ConstraintKey, MachineConstraints, Timestamp, word_enum};

word_enum! {
    /// Where a provisioned machine is.
    MachineStatus {
        /// It awaits its instance, or the report that it is ready.
        Pending = "pending",
        /// It has its instance and is ready.
        Started = "started",
        /// It has had its instance and is down.
        Stopped = "stopped",
        /// It got no instance, and is not tried again unless the host asks.
        Error = "error",
    }
}

word_enum! {
    /// Where a machine's instance is.
    InstanceStatus {
        /// Its start has not begun.
        Pending = "pending",
        /// It is being started, or waits to be tried again.
        Allocating = "allocating",
        /// It runs.
        Running = "running",
        /// It could not be started.
        ProvisioningError = "provisioning error",
        /// It exists, but does not run.
        PoweredOff = "powered off",
        /// The broker no longer lists it.
        Missing = "missing",
    }
}

word_enum! {
    /// How the host's own changes to a machine stand, such as a profile that it applies to the instance.
    ModificationStatus {
        /// None has been made since the machine last started afresh.
        Idle = "idle",
        /// They are in effect.
        Applied = "applied",
        /// One has failed.
        Error = "error",
    }
}

/// The provisioner's part of a machine's record.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Provisioning {
    /// Where the machine is.
    pub status: MachineStatus,
    /// Where its instance is.
    pub instance_status: InstanceStatus,
    /// What last happened, or the cause of the error.
    pub message: String,
    /// What the host last said of its own changes to the machine.
    pub modification: ModificationStatus,
    /// The detail of that.
    pub modification_message: String,
    /// Whether its error was marked transient, so that it will start afresh.
    pub transient: bool,
    /// Its instance, without the tags and the profile.
    pub instance: Option<Arc<Instance>>,
    /// The zone of its instance, or of the launch under way.
    pub zone: String,
    /// The token of the launch under way.
    pub token: String,
    /// The nonce of its credentials.
    pub nonce: String,
    /// Its constraints, with the fleet's and the broker's fallbacks.
    pub constraints: MachineConstraints,
    /// Those of its constraints that the broker does not support.
    pub unsupported: Vec<ConstraintKey>,
    /// What the host asked for, without the instance and the credentials.
    pub spec: Arc<MachineSpec>,
}

/// The state of the provisioner as a whole.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ProvisionerStatus {
    /// Which instances it stops.
    pub harvest: Harvest,
    /// Whether the host has declared that the store holds every machine.
    pub complete: bool,
    /// How many launches are under way or in doubt.
    pub in_flight: u32,
    /// The zones that are available or hold machines, by name.
    pub zones: Vec<ZoneLoad>,
    /// Why a listing of zones, types or instances is failing, if one is. Machines wait for the first
    /// answer about zones and types.
    pub failing: Option<String>,
    /// Why the broker's credential is invalid, while calls are suspended for that.
    pub suspended: Option<String>,
    /// The error that ended it, if errors stop components.
    pub error: Option<String>,
}

/// A zone and what it holds.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ZoneLoad {
    /// Its name.
    pub name: String,
    /// Whether the broker last called it available.
    pub available: bool,
    /// How many machines have an instance or a launch in it.
    pub machines: u32,
}

/// The instances that carry the fleet's tag and that no machine claims, as of one listing.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Sweep {
    /// When the listing was asked for.
    pub listed_at: Timestamp,
    /// Those that a sweep would stop, by id.
    pub instances: Vec<Instance>,
    /// Those that have not been unknown for long enough, by id.
    pub too_young: Vec<Instance>,
    /// Whether none is stopped without the host's confirmation: there are many, or one of them was
    /// left out when an earlier sweep needed it.
    pub needs_confirmation: bool,
}
