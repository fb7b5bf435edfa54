//! What a broker is asked to start.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::{Image, InstanceType, MachineConstraints, MachineId};

/// One attempt to start an instance. Whenever a token is given again, so is all the rest.
///
/// Its JSON holds the password; its `Debug` form does not.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Launch {
    /// The fleet's id.
    pub fleet: String,
    /// The machine that the instance is for.
    pub machine: MachineId,
    /// Names this attempt, in at most 64 printable ASCII characters.
    pub token: String,
    /// Where to start it; empty if the broker has no zones.
    pub zone: String,
    /// What to tag it with: the machine's own tags, and the fleet, machine and token tags.
    pub tags: BTreeMap<String, String>,
    /// The machine's constraints, with the fleet's and the broker's fallbacks.
    pub constraints: MachineConstraints,
    /// The machine's placement directive, such as `subnet=subnet-1`.
    pub placement: String,
    /// Its operating system and channel, such as `ubuntu@24.04`.
    pub base: String,
    /// Whether the machine is a controller.
    pub controller: bool,
    /// The type that was chosen, if the broker lists types.
    pub instance_type: Option<InstanceType>,
    /// The subnets of each space that the machine must be in, by the space's name.
    pub subnets: Vec<SpaceSubnets>,
    /// The image that was chosen, if the host has images or the constraints name one.
    pub image: Option<Image>,
    /// The agent to install, if the host has one.
    pub agent: Option<Agent>,
    /// What the agent proves itself with.
    pub credentials: Credentials,
}

impl Launch {
    /// The tag that holds the fleet's id.
    pub const FLEET_TAG: &str = "fleetcore-fleet";
    /// The tag that holds the machine's id.
    pub const MACHINE_TAG: &str = "fleetcore-machine";
    /// The tag that holds the launch's token.
    pub const TOKEN_TAG: &str = "fleetcore-token";

    /// A launch with these names and the tags that hold them.
    pub fn new(fleet: &str, machine: impl Into<MachineId>, token: &str) -> Self {
        let machine = machine.into();
        let tags =
            [(Self::FLEET_TAG, fleet), (Self::MACHINE_TAG, machine.as_str()), (Self::TOKEN_TAG, token)];
        let tags = tags.map(|(name, value)| (name.into(), value.into())).into();
        Self { fleet: fleet.into(), machine, token: token.into(), tags, ..Self::default() }
    }
}

/// The usable subnets of one network space.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SpaceSubnets {
    /// The space's name.
    pub space: String,
    /// The zones of each subnet, by the provider's id for the subnet.
    pub zones: BTreeMap<String, Vec<String>>,
}

/// The host's program for a machine.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Agent {
    /// Its version.
    pub version: String,
    /// Where to fetch it.
    pub url: String,
    /// Its SHA-256 digest, in hexadecimal.
    pub sha256: String,
}

/// What a machine's agent proves itself with. They are made anew whenever a machine starts afresh.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Credentials {
    /// A random secret.
    pub password: String,
    /// `FLEET:UUID`, which tells this start of the machine from any other.
    pub nonce: String,
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").field("nonce", &self.nonce).finish_non_exhaustive()
    }
}
