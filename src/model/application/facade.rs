//! What a worker tells the facade, and what it is answered.
//!
//! The facade names records by tags: `application-NAME` and `unit-NAME-N`.

use serde::{Deserialize, Serialize};

use crate::model::workload::{PodState, Status};
use crate::model::{Error, word_enum};

/// Who asks for the facade, as the host has established it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Caller {
    /// Whether it is one of the controller's own agents. No one else is let in.
    pub controller: bool,
}

impl Caller {
    /// One of the controller's own agents.
    pub const CONTROLLER: Self = Self { controller: true };
}

/// The result of one item of a bulk call.
pub type Answer<T> = Result<T, ItemError>;

/// Why one item of a bulk call failed. The other items are not affected.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, thiserror::Error)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[error("{message}")]
#[non_exhaustive]
pub struct ItemError {
    /// The cause.
    pub message: String,
    /// Its kind.
    pub code: ErrorCode,
}

word_enum! {
    /// The kind of an [`ItemError`].
    ErrorCode {
        /// None of the others.
        None = "",
        /// The record does not exist.
        NotFound = "not found",
        /// The caller may not ask about this kind of record.
        Unauthorized = "unauthorized access",
        /// The report is behind what is stored.
        Forbidden = "forbidden",
    }
}

impl ItemError {
    pub(crate) fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { message: message.into(), code }
    }
}

impl From<Error> for ItemError {
    fn from(error: Error) -> Self {
        let code = match error {
            Error::NotFound(_) => ErrorCode::NotFound,
            Error::Stale(_) => ErrorCode::Forbidden,
            _ => ErrorCode::None,
        };
        Self::new(code, error.to_string())
    }
}

/// An event of one of the facade's watchers. Hand it back to get the next.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Watch {
    /// The watcher's id. Each facade counts from `"1"`.
    pub id: String,
    /// How many events came before this one.
    pub number: u64,
    /// The names of the applications concerned, or the new hash of the settings. The other watchers
    /// say only that something changed.
    pub changes: Vec<String>,
}

/// An application's operator status.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct StatusReport {
    /// The application's tag.
    pub tag: String,
    /// Its status.
    pub status: Status,
}

impl StatusReport {
    /// This status for the application with this tag.
    pub fn new(tag: impl Into<String>, status: Status) -> Self {
        Self { tag: tag.into(), status }
    }
}

/// An application's service, as the cluster has it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ServiceReport {
    /// The application's tag.
    pub tag: String,
    /// The cluster's id for the service. If empty, the stored one stays.
    pub provider_id: String,
    /// Its IP addresses and host names. If there are none, the stored ones stay.
    pub addresses: Vec<String>,
    /// How many pods the workload asks for.
    pub scale: Option<i64>,
    /// The workload's generation; absent means 0.
    pub generation: Option<u64>,
}

/// All of an application's pods, as the cluster has them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct UnitsReport {
    /// The application's tag.
    pub tag: String,
    /// The pods that are not being deleted, in any order.
    pub pods: Vec<PodState>,
    /// How many pods the workload asks for. Without it, no unit is destroyed.
    pub scale: Option<i64>,
    /// The workload's generation; absent means 0.
    pub generation: Option<u64>,
    /// The workload's status, which becomes the operator status unless it is `unknown`.
    pub status: Status,
}

/// What came of a [`UnitsReport`].
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct UnitsUpdate {
    /// The reported pods that have a unit, in the order of their ids.
    pub units: Vec<PodUnit>,
    /// Why the reported scale was refused, if it was. The rest is stored all the same.
    pub scale_error: Option<ItemError>,
}

/// Which unit a pod is.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct PodUnit {
    /// The cluster's id for the pod.
    pub provider_id: String,
    /// The unit's tag.
    pub tag: String,
}

/// A unit to add.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct NewUnit {
    /// Its application's tag.
    pub tag: String,
    /// The cluster's id for its pod. If empty, the next pod that has no unit takes it.
    pub provider_id: String,
    /// Its number, if the host chooses that. No present unit may have it.
    pub number: Option<u32>,
}

impl NewUnit {
    /// A unit of the application with this tag.
    pub fn new(tag: impl Into<String>, provider_id: impl Into<String>) -> Self {
        Self { tag: tag.into(), provider_id: provider_id.into(), number: None }
    }
}
