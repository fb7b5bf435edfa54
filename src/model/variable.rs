//! Variables: values that templates read, kept by namespace and path.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::{Index, Timestamp};

/// A variable, with its values. Its `Debug` leaves them out.
#[derive(Clone, Default, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Variable {
    /// Its namespace.
    pub namespace: String,
    /// Its path, such as `shop/db`.
    pub path: String,
    /// Its values, by key.
    pub items: BTreeMap<String, String>,
    /// When it was first set.
    pub created_at: Timestamp,
    /// When it last changed.
    pub modified_at: Timestamp,
    /// The write that created it.
    pub create_index: Index,
    /// The write that last changed it, which check-and-set compares.
    pub modify_index: Index,
}

impl fmt::Debug for Variable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Variable")
            .field("namespace", &self.namespace)
            .field("path", &self.path)
            .finish_non_exhaustive()
    }
}

/// A variable without its values, as lists and events give it.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct VariableSummary {
    /// Its namespace.
    pub namespace: String,
    /// Its path.
    pub path: String,
    /// When it was first set.
    pub created_at: Timestamp,
    /// When it last changed.
    pub modified_at: Timestamp,
    /// The write that created it.
    pub create_index: Index,
    /// The write that last changed it.
    pub modify_index: Index,
}
