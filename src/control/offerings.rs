//! What the provisioner has learnt from the broker, as the pools need it. No record holds it.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::{InstanceType, Timestamp};

#[derive(Clone, Default)]
pub(crate) struct Offerings {
    pub types: Arc<[InstanceType]>,
    /// Whether each zone is available. Empty if the broker has none.
    pub zones: Arc<BTreeMap<String, bool>>,
    /// Whether the broker has told both.
    pub are_known: bool,
    /// Counts its answers about them, failures included.
    pub answers: u64,
    /// From when on a newer answer is worth waiting for.
    pub outdated_at: Option<Timestamp>,
    /// Why the broker fails, if it does.
    pub failure: Option<String>,
    /// Whether that is because it refuses the credential.
    pub is_suspended: bool,
    /// Whether the provisioner has stopped, so that no machine would be started.
    pub has_ended: bool,
}
