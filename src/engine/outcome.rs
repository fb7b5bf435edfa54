//! What ports give the control loop.

use std::time::Duration;

use crate::applications::worker;
use crate::dispatch;
use crate::model::{AllocationId, Report};
use crate::ports::MachineReport;
use crate::provisioner;
use crate::rollout;
use crate::strays;

/// What comes back from a port, as the result of a call or by itself.
#[derive(Clone)]
pub(super) enum Outcome {
    /// Only wakes the loop.
    Nothing,
    /// A port panicked, which fails the engine.
    Panic(String),
    /// Another outcome, for when this much time has passed.
    After(Duration, Box<Outcome>),
    TrimFailed(String),
    Reports(Vec<Report>),
    Machines(Vec<MachineReport>),
    RunnerTrouble(String),
    /// The runner's calls for these allocations have got their workers.
    Begun(Vec<AllocationId>),
    Runner(dispatch::Outcome),
    Strays(strays::Outcome),
    Analyzer(rollout::Answer),
    Cluster(worker::Outcome),
    Broker(provisioner::Outcome),
}

impl Outcome {
    /// Whether it is that of a call which failed, and so says nothing of how long calls take.
    pub(super) fn is_failure(&self) -> bool {
        match self {
            Self::Runner(outcome) => outcome.result.is_err(),
            Self::Analyzer(answer) => answer.result.is_err(),
            Self::Cluster(worker::Outcome::Returned { result, .. }) => result.is_err(),
            Self::Broker(outcome) => outcome.is_failure(),
            _ => false,
        }
    }
}
