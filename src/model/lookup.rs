//! What templates ask of the fleet, and the answers.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use super::{AllocationId, JobId, ServiceInstance, ServiceSummary, Variable, VariableSummary};

/// One thing that a template reads, within its job's namespace.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Lookup {
    /// The instances of the service of this name, whatever their checks say.
    Service(String),
    /// Every service's name.
    Services,
    /// The variable at this path.
    Variable(String),
    /// The variables whose paths start with this.
    Variables(String),
    /// What the host's vault has at this path, given these `key=value` arguments.
    Secret(String, Vec<String>),
}

/// The answer to the [`Lookup`] of the same name. It has no `Debug`, since it may hold secrets.
#[derive(Clone, PartialEq)]
pub(crate) enum Found {
    /// In the order of their allocations.
    Service(Vec<ServiceInstance>),
    Services(Vec<ServiceSummary>),
    Variable(Option<Variable>),
    Variables(Vec<VariableSummary>),
    Secret(Option<Secret>),
}

pub(crate) type Answers = BTreeMap<Lookup, Found>;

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
