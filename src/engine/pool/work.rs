//! A blocking call, and how it queues.

use std::time::Duration;

use crossbeam::channel::Receiver;

use crate::dispatch::Rank;
use crate::engine::outcome::Outcome;
use crate::engine::wait::Cancel;
use crate::model::AllocationId;
use crate::ports::Call;

/// A kind of call. Each has a queue and a quota, and they take turns.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::engine) enum Lane {
    Launch,
    Stop,
    /// Listings and other questions to a broker.
    Lookup,
    Runner,
    Cluster,
    /// Attaching and detaching the ports as leadership changes.
    Handover,
    /// A follower's reads of the journal.
    Following,
    Analysis,
    /// What a host waits for: logs, signals, restarts and secrets.
    Errand,
    Journal,
}

impl Lane {
    pub(super) fn needs_lease(self) -> bool {
        !matches!(self, Self::Handover | Self::Following)
    }
}

pub(super) const LANES: usize = Lane::Journal as usize + 1;

/// The record that a call is about: a table's name and a number in it.
pub(in crate::engine) type Subject = (&'static str, u64);

pub(super) type Run = Box<dyn FnOnce(&dyn Call) -> Outcome + Send>;
pub(super) type Unknown = Box<dyn FnOnce(String) -> Outcome + Send>;

/// One blocking call. It yields exactly one outcome, unless the engine ends or stops leading first.
pub(in crate::engine) struct Work {
    pub lane: Lane,
    /// A call waits while another with the same subject is queued or running.
    pub subject: Subject,
    /// For errors: `the runner's start of web.api[0]`.
    pub name: String,
    pub timeout: Duration,
    pub run: Run,
    /// The outcome, given the reason, when `run` is overdue. What `run` returns later is dropped.
    pub unknown: Unknown,
}

/// How a call queues in its lane.
#[derive(Clone, Copy)]
pub(in crate::engine) struct Route {
    /// What must answer it, such as a machine. Calls that hang on one peer delay no other's.
    pub peer: Option<Subject>,
    /// The peer is not expected to answer.
    pub is_down: bool,
    pub rank: Rank,
    /// Calls of different jobs take turns.
    pub job: u64,
    /// Whose [`Outcome::Begun`] the loop gets when the call starts.
    pub allocation: Option<AllocationId>,
}

pub(in crate::engine) struct Routed {
    pub work: Work,
    pub route: Route,
}

/// Its subject is its peer. Launches are slow by nature, so the provisioner limits them itself.
impl From<Work> for Routed {
    fn from(work: Work) -> Self {
        let has_peer = !matches!(work.lane, Lane::Handover | Lane::Following | Lane::Journal);
        let peer = has_peer.then_some(work.subject);
        Self { work, route: Route { peer, is_down: false, rank: Rank::New, job: 0, allocation: None } }
    }
}

/// What a turn asks of the pool.
pub(in crate::engine) enum Order {
    Call(Routed),
    /// The subject's queued call has become urgent.
    Prioritise(Subject),
}

impl From<Work> for Order {
    fn from(work: Work) -> Self {
        Self::Call(work.into())
    }
}

/// A call without a deadline, whose result its caller collects.
pub(in crate::engine) struct PendingCall<T>(pub(super) Receiver<T>);

impl<T> PendingCall<T> {
    /// Takes the result, if it has come.
    pub(in crate::engine) fn result(&self) -> Option<T> {
        self.0.try_recv().ok()
    }
}

/// A call that a thread has taken.
pub(in crate::engine) struct Started {
    pub(super) number: u64,
    pub(super) lane: Lane,
    pub(super) cancel: Cancel,
    pub(super) run: Run,
}
