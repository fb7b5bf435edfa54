//! What templates ask of the fleet, and the answers.

use std::collections::BTreeMap;

use super::{Secret, ServiceInstance, ServiceSummary, Variable, VariableSummary};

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
