//! Variables: values that templates read, kept by namespace and path.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::job::MAX_NAME_BYTES;
use super::text::{is_unprintable, quoted};
use super::{Error, Index, Result, Timestamp};

const MAX_PATH_BYTES: usize = 128;
/// For the keys and values of one variable together.
const MAX_ITEMS_BYTES: usize = 64 << 10;

/// A variable, with its values. Its `Debug` leaves them out.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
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
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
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

/// A variable that is gone.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct RemovedVariable {
    /// Its namespace.
    pub namespace: String,
    /// Its path.
    pub path: String,
}

impl Variable {
    /// Refuses what cannot name a variable.
    pub(crate) fn check_name(namespace: &str, path: &str) -> Result<()> {
        if namespace.len() > MAX_NAME_BYTES {
            return Err(Error::Limit(format!("a namespace may have at most {MAX_NAME_BYTES} bytes")));
        }
        if matches!(namespace, "" | "." | "..")
            || namespace.contains(|it| is_unprintable(it) || "/\\".contains(it))
        {
            return Err(Error::Invalid(format!("{} cannot be a namespace", quoted(namespace))));
        }
        if path.len() > MAX_PATH_BYTES {
            return Err(Error::Limit(format!("a variable's path may have at most {MAX_PATH_BYTES} bytes")));
        }
        let parts = Vec::from_iter(path.split('/'));
        let cause = match parts[..] {
            [""] => "is empty",
            _ if path.contains(|it: char| !it.is_ascii_alphanumeric() && !"-_~./".contains(it)) => {
                "may have only ASCII letters, digits, and - _ ~ . /"
            }
            _ if parts.contains(&"") => "begins or ends with a slash, or has two in a row",
            _ if parts.contains(&".") || parts.contains(&"..") => "has . or .. as a part",
            ["nomad", "jobs", ..] | ["nomad", "job-templates", _] => return Ok(()),
            ["nomad", ..] => "is reserved: under nomad/ only jobs and job-templates/NAME may be used",
            _ => return Ok(()),
        };
        Err(Error::Invalid(format!("the variable path {} {cause}", quoted(path))))
    }

    /// Its errors quote nothing of `items`.
    pub(crate) fn check_items(items: &BTreeMap<String, String>) -> Result<()> {
        if items.is_empty() || items.contains_key("") {
            return Err(Error::Invalid("a variable needs at least one item, and each item a key".into()));
        }
        if Self::bytes(items) > MAX_ITEMS_BYTES {
            let most = MAX_ITEMS_BYTES >> 10;
            return Err(Error::Limit(format!(
                "a variable's keys and values may have at most {most} KiB in all"
            )));
        }
        Ok(())
    }

    /// What `items` count towards the limits.
    pub(crate) fn bytes(items: &BTreeMap<String, String>) -> usize {
        items.iter().map(|(key, value)| key.len() + value.len()).sum()
    }
}
