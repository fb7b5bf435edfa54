//! What a runner does with a task's output, and with one that fails its checks.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::time::nanos;

/// A task's `logs` block.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
#[non_exhaustive]
pub struct LogPolicy {
    /// How many files each stream keeps; 10 by default.
    pub max_files: u32,
    /// The size of each; 10 by default.
    #[serde(rename = "MaxFileSizeMB")]
    pub max_file_size_mib: u32,
    /// Whether the output is discarded.
    pub disabled: bool,
}

impl Default for LogPolicy {
    fn default() -> Self {
        Self { max_files: 10, max_file_size_mib: 10, disabled: false }
    }
}

/// A `check_restart` block.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
#[non_exhaustive]
pub struct CheckRestart {
    /// How many failures in a row restart the task; zero for never.
    pub limit: u32,
    /// How long failures do not count after each start; 1 second by default.
    #[serde(with = "nanos")]
    pub grace: Duration,
    /// Whether a warning counts as a pass.
    pub ignore_warnings: bool,
}

impl Default for CheckRestart {
    fn default() -> Self {
        Self { limit: 0, grace: Duration::from_secs(1), ignore_warnings: false }
    }
}
