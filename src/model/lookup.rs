//! What templates ask of the fleet, and the answers.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Secret, ServiceInstance, ServiceSummary, Variable, VariableSummary};

/// One thing that a template reads, within its job's namespace.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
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

impl Lookup {
    pub(crate) fn is_secret(&self) -> bool {
        matches!(self, Self::Secret(..))
    }
}

/// The answer to the [`Lookup`] of the same name. It has no `Debug`, since it may hold secrets.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Found {
    /// In the order of their allocations.
    Service(Vec<ServiceInstance>),
    Services(Vec<ServiceSummary>),
    Variable(Option<Variable>),
    Variables(Vec<VariableSummary>),
    Secret(Option<Secret>),
}

pub(crate) type Answers = BTreeMap<Lookup, Found>;
