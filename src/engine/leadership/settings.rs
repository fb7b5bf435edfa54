//! How an engine shares a journal with others.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::parts::Part;
use crate::model::time::millis;
use crate::model::{Error, Result};

const LONGEST_NAME: usize = 255;
const LONGEST_LEASE: Duration = Duration::from_secs(60 * 60);

/// How an engine shares a journal with others.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct LeadershipSettings {
    /// What the others call this engine when it leads, such as the address at which its host takes
    /// requests. It is random if empty.
    pub name: String,
    /// How long the others wait for a leader that has fallen silent; 10 seconds. The leader renews
    /// it after a third of that.
    #[serde(with = "millis", rename = "lease_ms")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub lease: Duration,
    /// How often a follower asks for new batches and for the lease; 200 milliseconds.
    #[serde(with = "millis", rename = "poll_ms")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub poll: Duration,
    /// Whether this engine only reads, and never leads. The journal must have an election and a fleet.
    pub follow_only: bool,
    /// The fleet's ports and components without which this engine may lead. Once it does, they are no
    /// longer the fleet's.
    pub drop: Vec<Part>,
}

impl Default for LeadershipSettings {
    fn default() -> Self {
        Self {
            name: String::new(),
            lease: Duration::from_secs(10),
            poll: Duration::from_millis(200),
            follow_only: false,
            drop: Vec::new(),
        }
    }
}

impl LeadershipSettings {
    pub(in crate::engine) fn check(&self) -> Result<()> {
        if self.name.len() > LONGEST_NAME || self.name.contains(char::is_control) {
            let rule = format!("at most {LONGEST_NAME} bytes, without control characters");
            return Err(Error::Invalid(format!("leadership.name must be {rule}")));
        }
        if self.poll < Duration::from_millis(1) || self.lease < self.poll.saturating_mul(3) {
            return Err(Error::Invalid(
                "leadership.poll must be at least a millisecond, and at most a third of leadership.lease"
                    .into(),
            ));
        }
        if self.lease > LONGEST_LEASE {
            return Err(Error::Limit("leadership.lease may be at most an hour".into()));
        }
        Ok(())
    }
}
