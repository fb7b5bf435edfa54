//! What a template asks of the host's vault, and the answer.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use super::{AllocationId, JobId};

/// What a template's `secret` gives as `.Data`.
pub type Secret = BTreeMap<String, Value>;

/// What a task's template asks of the vault.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct SecretRequest {
    /// The path that the template gave.
    pub path: String,
    /// Its further arguments, such as `common_name=shop`.
    pub arguments: Vec<String>,
    /// The job that asks. The host decides which paths it may read.
    pub job: JobId,
    /// The allocation's group.
    pub group: String,
    /// The task.
    pub task: String,
    /// The allocation.
    pub allocation: AllocationId,
    /// The `role` of the task's `vault` block, if it has one. It is the job's own claim, as are the policies.
    pub role: String,
    /// That block's `policies`.
    pub policies: Vec<String>,
}
