//! How the provisioner behaves.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{Error, MachineConstraints, Result, time};

/// Which instances the provisioner stops. A kept instance is spared in every mode.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase", try_from = "String")]
#[non_exhaustive]
pub enum Harvest {
    /// None at all.
    None,
    /// Those of removed machines.
    #[default]
    Destroyed,
    /// Those with the fleet's tag that no machine claims.
    Unknown,
    /// Both kinds.
    All,
}

impl Harvest {
    /// The word for this value in JSON and in messages.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Destroyed => "destroyed",
            Self::Unknown => "unknown",
            Self::All => "all",
        }
    }

    /// The same, with a NUL after it.
    #[cfg(feature = "ffi")]
    pub(crate) fn with_nul(self) -> &'static str {
        ["none\0", "destroyed\0", "unknown\0", "all\0"][self as usize]
    }

    pub(crate) fn stops_destroyed(self) -> bool {
        matches!(self, Self::Destroyed | Self::All)
    }

    pub(crate) fn stops_unknown(self) -> bool {
        matches!(self, Self::Unknown | Self::All)
    }
}

impl fmt::Display for Harvest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for Harvest {
    type Err = Error;

    /// Reads the word in any case.
    fn from_str(word: &str) -> Result<Self> {
        let mut modes = [Self::None, Self::Destroyed, Self::Unknown, Self::All].into_iter();
        let mode = modes.find(|mode| mode.as_str().eq_ignore_ascii_case(word));
        mode.ok_or_else(|| Error::Invalid(format!("unknown harvesting method: {word}")))
    }
}

impl TryFrom<String> for Harvest {
    type Error = Error;

    fn try_from(word: String) -> Result<Self> {
        word.parse()
    }
}

/// The provisioner's settings. In JSON, each duration's key ends in `_ms`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ProvisionerSettings {
    /// Which instances are stopped; `destroyed` by default.
    pub harvest: Harvest,
    /// The fallback for every machine's constraints.
    pub constraints: MachineConstraints,
    /// The stream that images come from; `released` by default.
    pub image_stream: String,
    /// The agent version to ask the catalog for.
    pub agent_version: String,
    /// How often a start is repeated after it has failed in every zone; 10 by default.
    pub retries: u32,
    /// The wait before a start is repeated, which doubles with each retry spent; 10 s by default.
    #[serde(rename = "retry_delay_ms", with = "time::millis")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub retry_delay: Duration,
    /// Where the doubling ends; 5 minutes by default.
    #[serde(rename = "max_retry_delay_ms", with = "time::millis")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub max_retry_delay: Duration,
    /// How long an error that was marked transient waits for its fresh start; 1 minute by default.
    #[serde(rename = "transient_delay_ms", with = "time::millis")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub transient_delay: Duration,
    /// How many launches may be under way, pending ones included; 1000 by default.
    pub max_in_flight: u32,
    /// How long a start may block, and how long it may then be pending, before its outcome counts as
    /// unknown; 10 minutes by default.
    #[serde(rename = "launch_deadline_ms", with = "time::millis")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub launch_deadline: Duration,
    /// How long all machines avoid a type in a zone that ran out of it; 1 minute by default.
    #[serde(rename = "shortage_expiry_ms", with = "time::millis")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub shortage_expiry: Duration,
    /// How long the broker's zones are trusted; 1 minute by default. Zero asks for every batch.
    #[serde(rename = "zone_cache_ms", with = "time::millis")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub zone_cache: Duration,
    /// How often instances are listed; 1 minute by default.
    #[serde(rename = "resync_interval_ms", with = "time::millis")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub resync_interval: Duration,
    /// How long a new instance may be missing from listings; 30 s by default.
    #[serde(rename = "listing_lag_ms", with = "time::millis")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub listing_lag: Duration,
    /// How long an instance must have been listed as unknown before a sweep stops it; 10 minutes by
    /// default.
    #[serde(rename = "min_unknown_age_ms", with = "time::millis")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub min_unknown_age: Duration,
    /// With more unknown instances than this, a sweep awaits confirmation; 10 by default.
    pub max_sweep: u32,
}

impl Default for ProvisionerSettings {
    fn default() -> Self {
        let minutes = |count: u64| Duration::from_secs(60 * count);
        Self {
            harvest: Harvest::default(),
            constraints: MachineConstraints::default(),
            image_stream: "released".into(),
            agent_version: String::new(),
            retries: 10,
            retry_delay: Duration::from_secs(10),
            max_retry_delay: minutes(5),
            transient_delay: minutes(1),
            max_in_flight: 1000,
            launch_deadline: minutes(10),
            shortage_expiry: minutes(1),
            zone_cache: minutes(1),
            resync_interval: minutes(1),
            listing_lag: Duration::from_secs(30),
            min_unknown_age: minutes(10),
            max_sweep: 10,
        }
    }
}

impl ProvisionerSettings {
    pub(crate) fn validate(&self) -> Result<()> {
        let zeros = [
            ("max_in_flight", self.max_in_flight == 0),
            ("launch_deadline_ms", self.launch_deadline.is_zero()),
            ("resync_interval_ms", self.resync_interval.is_zero()),
        ];
        match zeros.iter().find(|(_, is_zero)| *is_zero) {
            Some((name, _)) => Err(Error::Invalid(format!("the provisioner's {name} must be above zero"))),
            None => Ok(()),
        }
    }
}
