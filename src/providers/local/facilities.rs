//! What this host has for running tasks, and what it lets them have.

use std::collections::BTreeMap;

use super::LocalSettings;
use crate::model::Trust;

/// One runner's, shared by its allocations.
pub(super) struct Facilities {
    /// The variables that every task starts from.
    pub(super) environment: BTreeMap<String, String>,
    pub(super) trust: Trust,
}

impl Facilities {
    pub(super) fn new(settings: &LocalSettings) -> Self {
        Self { environment: settings.base_environment(), trust: settings.trust.clone() }
    }
}
