//! What the provisioner, its host and its broker tell each other.

mod instance;
mod launch;
mod settings;
mod spec;
mod status;

pub use instance::{Hardware, Instance, Interface, Zone};
pub use launch::{Agent, Credentials, Launch, SpaceSubnets};
pub use settings::{Harvest, ProvisionerSettings};
pub use spec::{Binding, Correction, MachineSpec, Subnet};
pub use status::{
    InstanceStatus, MachineStatus, ModificationStatus, ProvisionerStatus, Provisioning, Sweep, ZoneLoad,
};
