//! The files that are fetched for a task.

#[cfg(any(feature = "kubernetes", feature = "local"))]
mod github;
#[cfg(any(feature = "kubernetes", feature = "local"))]
mod plan;
#[cfg(any(feature = "kubernetes", feature = "local"))]
mod source;
#[cfg(test)]
#[cfg(any(feature = "kubernetes", feature = "local"))]
mod tests;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[cfg(any(feature = "kubernetes", feature = "local"))]
pub(crate) use self::plan::*;
#[cfg(feature = "local")]
pub(crate) use self::source::escape_url;

/// A task's `artifact` block.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
#[non_exhaustive]
pub struct Artifact {
    /// Its URL.
    #[serde(rename = "GetterSource")]
    pub source: String,
    /// Where it goes, from the task's directory; empty means `local/`.
    #[serde(rename = "RelativeDest")]
    pub destination: String,
    /// `any`, `file` or `dir`; empty means `any`.
    #[serde(rename = "GetterMode")]
    pub mode: String,
    /// Such as `checksum` and `archive`.
    #[serde(rename = "GetterOptions")]
    pub options: BTreeMap<String, String>,
    /// The headers of the request.
    #[serde(rename = "GetterHeaders")]
    pub headers: BTreeMap<String, String>,
    /// Whether the server's certificate goes unchecked.
    #[serde(rename = "GetterInsecure")]
    pub insecure: bool,
    /// Whether the files are given to the task's user.
    pub chown: bool,
}

impl Artifact {
    /// Fetches `source` into the task's `local`.
    pub fn new(source: impl Into<String>) -> Self {
        Self { source: source.into(), ..Self::default() }
    }
}
