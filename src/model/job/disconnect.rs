//! What becomes of a group's allocations while their machine is down.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Group;
use crate::model::time::nanos;
use crate::model::word_enum;

/// The least that a machine gets to kill its tasks.
const LEAST_KILL_TIME: Duration = Duration::from_secs(5);

word_enum! {
    /// Which of the two stays when a machine returns with an allocation that has been replaced.
    Reconcile {
        /// The original, unless the replacement runs and its machine scored higher, or neither runs.
        BestScore = "best_score",
        /// The original.
        KeepOriginal = "keep_original",
        /// The replacement.
        KeepReplacement = "keep_replacement",
        /// The one that has run for longer.
        LongestRunning = "longest_running",
    }
}

/// What becomes of a group's allocations while their machine is down.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
#[non_exhaustive]
pub struct Disconnect {
    /// For how long they are `unknown`, and may come back, before they are lost. Zero loses them at once.
    #[serde(with = "nanos")]
    pub lost_after: Duration,
    /// Whether they are replaced meanwhile, after the reschedule delay; true by default.
    pub replace: bool,
    /// Which stays if one comes back after it was replaced.
    pub reconcile: Reconcile,
    /// Above zero, the machine's agent stops them once it has been cut off for this long, and their
    /// replacements wait for that. It excludes `lost_after`.
    #[serde(with = "nanos")]
    pub stop_on_client_after: Duration,
}

impl Default for Disconnect {
    fn default() -> Self {
        Self::new(Duration::ZERO, true)
    }
}

impl Disconnect {
    /// Waits for `lost_after`, with or without replacements meanwhile.
    pub fn new(lost_after: Duration, replace: bool) -> Self {
        Self { lost_after, replace, reconcile: Reconcile::default(), stop_on_client_after: Duration::ZERO }
    }

    /// Whether no replacement may start while the original may still run.
    pub(crate) fn is_singleton(&self) -> bool {
        !self.replace && !self.lost_after.is_zero()
    }
}

impl Group {
    /// How long after its machine went down an allocation is sure to have been stopped there; none
    /// without `stop_on_client_after`.
    pub(crate) fn time_to_stop_itself(&self, policy: &Disconnect) -> Option<Duration> {
        let killing = self.tasks.iter().map(|task| task.kill_timeout).fold(LEAST_KILL_TIME, Duration::max);
        (!policy.stop_on_client_after.is_zero()).then(|| policy.stop_on_client_after.saturating_add(killing))
    }
}
