//! What subscribers are told.

use serde::Serialize;

use super::application::{Application, Storage, Unit};
use super::{
    Allocation, AllocationId, Deployment, DeploymentId, Evaluation, EvaluationId, Index, JobId, JobSummary,
    Machine, MachineId, Pool, RemovedService, RemovedVariable, ServiceInstance, VariableSummary, word_enum,
};

/// Something that happened, and is durable.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Event {
    /// The write that it belongs to. It never falls from one event to the next.
    pub index: Index,
    /// What happened.
    #[serde(flatten)]
    pub kind: EventKind,
}

/// What an [`Event`] says. A record that changes several times in one turn of the engine gives one
/// event, with its last state.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EventKind {
    /// A machine was added or changed.
    Machine(Machine),
    /// A job was submitted or changed.
    Job(JobSummary),
    /// A deployment began or changed.
    Deployment(Deployment),
    /// An allocation was placed or changed.
    Allocation(Allocation),
    /// An evaluation was created or changed.
    Evaluation(Evaluation),
    /// An application was deployed or changed.
    Application(Application),
    /// A unit was added or changed.
    Unit(Unit),
    /// A storage instance was added or changed.
    Storage(Storage),
    /// A pool was set, or its status changed.
    Pool(Pool),
    /// A record is gone.
    Removed(Removed),
    /// Something happened that is no record.
    Notice(Notice),
    /// The reader was too slow, and events are missing here. It catches up by asking for the
    /// changes since `since`.
    #[non_exhaustive]
    Lagged {
        /// The last write of which no event is missing.
        since: Index,
    },
    /// A non-blocking call has its result.
    #[non_exhaustive]
    Completed {
        /// The number of its ticket.
        ticket: u64,
    },
    /// An instance entered the service catalog, or changed.
    Service(ServiceInstance),
    /// A variable was set. The event has none of its items.
    Variable(VariableSummary),
}

word_enum! {
    /// A kind of event that a subscription can ask for.
    Topic {
        /// Machines, and their removal.
        Machines = "machines",
        /// Jobs, and their removal.
        Jobs = "jobs",
        /// Deployments, and their removal.
        Deployments = "deployments",
        /// Allocations, and their removal.
        Allocations = "allocations",
        /// Evaluations, and their removal.
        Evaluations = "evaluations",
        /// Notices.
        Notices = "notices",
        /// Applications, their units and their storage, and their removal.
        Applications = "applications",
        /// Pools, and their removal.
        Pools = "pools",
        /// Instances in the service catalog, and their leaving it. A subscription gets them only if it names this topic.
        Services = "services",
        /// Variables, and their removal.
        Variables = "variables",
    }
}

impl EventKind {
    /// Its topic; none for what every subscription gets.
    pub fn topic(&self) -> Option<Topic> {
        Some(match self {
            Self::Machine(_) | Self::Removed(Removed::Machine(_)) => Topic::Machines,
            Self::Job(_) | Self::Removed(Removed::Job(_)) => Topic::Jobs,
            Self::Deployment(_) | Self::Removed(Removed::Deployment(_)) => Topic::Deployments,
            Self::Allocation(_) | Self::Removed(Removed::Allocation(_)) => Topic::Allocations,
            Self::Evaluation(_) | Self::Removed(Removed::Evaluation(_)) => Topic::Evaluations,
            Self::Application(_)
            | Self::Unit(_)
            | Self::Storage(_)
            | Self::Removed(Removed::Application(_) | Removed::Unit(_) | Removed::Storage(_)) => {
                Topic::Applications
            }
            Self::Pool(_) | Self::Removed(Removed::Pool(_)) => Topic::Pools,
            Self::Service(_) | Self::Removed(Removed::Service(_)) => Topic::Services,
            Self::Variable(_) | Self::Removed(Removed::Variable(_)) => Topic::Variables,
            Self::Notice(_) => Topic::Notices,
            Self::Lagged { .. } | Self::Completed { .. } => return None,
        })
    }
}

/// A record that is gone.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Removed {
    /// A machine was removed.
    Machine(MachineId),
    /// A job was purged.
    Job(JobId),
    /// An ended deployment was collected.
    Deployment(DeploymentId),
    /// An ended allocation was collected, or its job was purged.
    Allocation(AllocationId),
    /// An ended evaluation was collected.
    Evaluation(EvaluationId),
    /// The application of this name was removed.
    Application(String),
    /// The unit of this name was removed.
    Unit(String),
    /// The storage instance of this name was removed.
    Storage(String),
    /// The pool of this name was removed.
    Pool(String),
    /// An instance left the service catalog.
    Service(RemovedService),
    /// A variable was removed.
    Variable(RemovedVariable),
}

word_enum! {
    /// What a [`Notice`] is about.
    NoticeKind {
        /// A call to a port failed, and will be repeated.
        CallFailed = "call-failed",
        /// The journal refused a turn, which was undone.
        JournalRefused = "journal-refused",
        /// This engine no longer leads: its lease ran out, or another engine has the journal.
        Fenced = "fenced",
        /// The worker pool has a new size.
        ResizedWorkerPool = "resized-worker-pool",
        /// A component ended with an error, as `on_error = stop` asks.
        ComponentStopped = "component-stopped",
        /// The provisioner has looked at every machine that was added or removed. Their calls may
        /// still be under way.
        ProcessedMachines = "processed-machines",
        /// Machines whose errors were marked transient start afresh.
        RetriedMachinesWithErrors = "retried-machines-with-errors",
        /// The provisioner has a new harvest mode.
        HarvestModeChanged = "harvest-mode-changed",
        /// The broker's credential is invalid, and calls to it are suspended.
        InvalidCredential = "invalid-credential",
        /// More instances are unknown than a sweep may stop without confirmation.
        SweepNeedsConfirmation = "sweep-needs-confirmation",
        /// A removed application's objects are deleted, and its pods have gone.
        ResourcesCleared = "resources-cleared",
        /// This engine, which the subject names, has taken over as the leader.
        Elected = "elected",
        /// Another engine, which the subject names, leads, and this one follows it.
        Following = "following",
        /// Most machines are silent at once, so they are suspected and not down. An engine that opens
        /// or takes over while that lasts says so again.
        BrakeEngaged = "brake-engaged",
        /// No machine is suspected any more.
        BrakeReleased = "brake-released",
        /// The runner or the cluster has something of this fleet, which the subject names, that is in no record.
        StrayFound = "stray-found",
    }
}

/// Something that happened and is no record. Notices are not stored, so a reader that lags or
/// resumes misses them.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Notice {
    /// What it is about.
    pub kind: NoticeKind,
    /// The record or component concerned, if any.
    pub subject: String,
    /// What happened, in words.
    pub message: String,
}

impl Notice {
    pub(crate) fn new(kind: NoticeKind, subject: impl Into<String>, message: impl Into<String>) -> Self {
        Self { kind, subject: subject.into(), message: message.into() }
    }
}

/// A page of the records that changed since an index.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Changes {
    /// The present state of each such record, and the deletions, in order.
    pub events: Vec<Event>,
    /// The index to ask from next.
    pub index: Index,
    /// Whether there are more changes already.
    pub more: bool,
    /// Deletions up to this index are forgotten, as they are by reopening. A reader whose copy is
    /// older than this drops it and pages from zero.
    pub deletions_known_from: Index,
}
