//! Identifiers. Hosts name jobs and machines; the engine numbers everything else, and never
//! gives a number twice.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Error, Result};

/// A position in the store's history. Every write takes the next one.
pub type Index = u64;

/// A number that the store gives out, counting from 1.
pub(crate) trait Serial: Copy + Ord + std::hash::Hash + fmt::Debug {
    fn from_number(number: u64) -> Self;
    fn number(self) -> u64;
}

macro_rules! serial {
    ($(#[$meta:meta])* $visibility:vis $name:ident) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        #[cfg_attr(test, derive(schemars::JsonSchema))]
        #[serde(transparent)]
        $visibility struct $name(pub u64);

        impl $crate::model::id::Serial for $name {
            fn from_number(number: u64) -> Self {
                Self(number)
            }

            fn number(self) -> u64 {
                self.0
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(&self.0, f)
            }
        }
    };
}
pub(crate) use serial;

serial!(
    /// Identifies an allocation.
    pub AllocationId
);
serial!(
    /// Identifies a deployment.
    pub DeploymentId
);
serial!(
    /// Identifies an evaluation.
    pub EvaluationId
);

/// Names a job. A plain string converts to a job in the `default` namespace.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct JobId {
    /// The job's namespace.
    pub namespace: String,
    /// The job's id within its namespace.
    pub id: String,
}

impl JobId {
    pub(crate) const DEFAULT_NAMESPACE: &str = "default";

    /// Names the job `id` in `namespace`.
    pub fn new(namespace: impl Into<String>, id: impl Into<String>) -> Self {
        Self { namespace: namespace.into(), id: id.into() }
    }

    /// The job that launched or dispatched this one. Only a child's id has a slash.
    pub(crate) fn parent(&self) -> Option<Self> {
        self.id.rsplit_once('/').map(|(parent, _)| Self::new(&self.namespace, parent))
    }
}

impl From<&str> for JobId {
    fn from(id: &str) -> Self {
        Self::new(Self::DEFAULT_NAMESPACE, id)
    }
}

impl From<&JobId> for JobId {
    fn from(id: &JobId) -> Self {
        id.clone()
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.namespace != Self::DEFAULT_NAMESPACE {
            write!(f, "{}/", self.namespace)?;
        }
        f.write_str(&self.id)
    }
}

/// Names a machine. The host chooses it; cloning is cheap.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(transparent)]
pub struct MachineId(Arc<str>);

impl MachineId {
    const LONGEST: usize = 256;

    /// Refuses what cannot name a machine.
    pub(crate) fn check(&self) -> Result<()> {
        let text = self.as_str();
        if text.len() > Self::LONGEST {
            return Err(Error::Limit(format!("a machine id may have at most {} bytes", Self::LONGEST)));
        }
        if text.is_empty() || text.contains(char::is_control) {
            return Err(Error::Invalid(format!("machine id {text:?} is empty or has a control character")));
        }
        Ok(())
    }

    /// The id as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&str> for MachineId {
    fn from(id: &str) -> Self {
        Self(id.into())
    }
}

impl From<String> for MachineId {
    fn from(id: String) -> Self {
        Self(id.into())
    }
}

impl From<&MachineId> for MachineId {
    fn from(id: &MachineId) -> Self {
        id.clone()
    }
}

impl fmt::Display for MachineId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
