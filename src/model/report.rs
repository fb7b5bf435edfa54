//! What runners and hosts' agents say about allocations.

use serde::{Deserialize, Serialize};

use super::{AllocationId, ClientStatus, Health, Result, Timestamp, is_default, size, word_enum};

/// News about one allocation. Whatever it leaves out stays as it was.
///
/// Reporting only `status` is enough: `running` then stands for all tasks running. The engine
/// derives the health verdict from the status, tasks and checks, unless `health` gives one.
/// Reports about an allocation that has ended, or is unknown, are ignored.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Report {
    /// The allocation that this is about.
    pub allocation: AllocationId,
    /// Its new status.
    pub status: Option<ClientStatus>,
    /// Why it has that status, such as the system's reason for a failure.
    pub message: String,
    /// A verdict of the host's own.
    pub health: Health,
    /// The tasks that changed, matched by name.
    pub tasks: Vec<TaskState>,
    /// The checks that changed, matched by name.
    pub checks: Vec<CheckState>,
}

impl Report {
    /// A report that says nothing yet.
    pub fn new(allocation: AllocationId) -> Self {
        Self { allocation, ..Self::default() }
    }

    /// Sets the status.
    pub fn status(mut self, status: ClientStatus) -> Self {
        self.status = Some(status);
        self
    }

    /// Gives the reason for the status.
    pub fn message(mut self, message: impl Into<String>) -> Self {
        self.message = message.into();
        self
    }

    /// Gives a verdict.
    pub fn health(mut self, health: Health) -> Self {
        self.health = health;
        self
    }

    /// Adds a task's state.
    pub fn task(mut self, task: TaskState) -> Self {
        self.tasks.push(task);
        self
    }

    /// Adds a check's state.
    pub fn check(mut self, check: CheckState) -> Self {
        self.checks.push(check);
        self
    }

    pub(crate) fn check_size(&self) -> Result<()> {
        let is_bare = self.message.is_empty() && self.tasks.is_empty() && self.checks.is_empty();
        if is_bare { Ok(()) } else { size::check("a report", self) }
    }
}

word_enum! {
    /// Where a task is.
    TaskStatus {
        /// Not started yet, or waiting to restart.
        Pending = "pending",
        /// Running.
        Running = "running",
        /// Ended well, or was stopped, and will not restart.
        Complete = "complete",
        /// Ended badly and will not restart.
        Failed = "failed",
    }
}

/// The state of one task of an allocation.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct TaskState {
    /// The task's name.
    pub name: String,
    /// Where it is.
    pub status: TaskStatus,
    /// How often it has restarted. A rise starts `min_healthy_time` afresh.
    #[serde(skip_serializing_if = "is_default")]
    pub restarts: u32,
    /// What last happened to it.
    #[serde(skip_serializing_if = "is_default")]
    pub message: String,
    /// The code of its last exit, if it has exited; 128 plus the number if a signal ended it.
    #[serde(skip_serializing_if = "is_default")]
    pub exit_code: Option<i32>,
    /// Whether its templates have changed so that it must restart. It waits for its allocation's `may_restart`.
    #[serde(skip_serializing_if = "is_default")]
    pub outdated: bool,
    /// When it last started. If a report leaves it out, the engine takes the time at which it heard.
    #[serde(skip_serializing_if = "is_default")]
    pub started_at: Option<Timestamp>,
    /// When it ended for good. Likewise.
    #[serde(skip_serializing_if = "is_default")]
    pub finished_at: Option<Timestamp>,
    /// Its last ten changes, oldest first. The engine keeps them; those in a report are not read.
    #[serde(skip_serializing_if = "is_default")]
    pub events: Vec<TaskEvent>,
}

/// A change of a task's status, restarts or message.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct TaskEvent {
    /// When the engine heard of it.
    pub at: Timestamp,
    /// The task's status from then on.
    pub status: TaskStatus,
    /// The task's message.
    #[serde(skip_serializing_if = "is_default")]
    pub message: String,
}

impl TaskState {
    /// The task `name` has this status.
    pub fn new(name: impl Into<String>, status: TaskStatus) -> Self {
        Self { name: name.into(), status, ..Self::default() }
    }

    /// What is on record once `reported` has been heard.
    pub(crate) fn after(known: Option<&Self>, reported: &Self, now: Timestamp) -> Self {
        const MOST_EVENTS: usize = 10;
        const LONGEST_MESSAGE: usize = 512;

        let (status, message) = (reported.status, &reported.message);
        let is_same_run = known.is_some_and(|it| (it.status, it.restarts) == (status, reported.restarts));
        let mut events = known.map(|it| it.events.clone()).unwrap_or_default();
        if !is_same_run || known.is_some_and(|it| it.message != *message) {
            events.drain(..events.len().saturating_sub(MOST_EVENTS - 1));
            let message = message[..message.floor_char_boundary(LONGEST_MESSAGE)].into();
            events.push(TaskEvent { at: now, status, message });
        }
        let has_started = status == TaskStatus::Running && !is_same_run;
        let has_ended = matches!(status, TaskStatus::Complete | TaskStatus::Failed);
        let kept = |time: fn(&Self) -> Option<Timestamp>| known.and_then(time);
        Self {
            exit_code: reported.exit_code.or(known.and_then(|it| it.exit_code)),
            started_at: reported.started_at.or(has_started.then_some(now)).or(kept(|it| it.started_at)),
            finished_at: has_ended.then(|| reported.finished_at.or(kept(|it| it.finished_at)).unwrap_or(now)),
            events,
            ..reported.clone()
        }
    }
}

word_enum! {
    /// The last result of a check.
    CheckStatus {
        /// It has not run yet.
        Pending = "pending",
        /// It passed.
        Passing = "passing",
        /// It passed with a warning.
        Warning = "warning",
        /// It failed.
        Failing = "failing",
    }
}

/// The state of one check of an allocation.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct CheckState {
    /// The check's name, as [`Group::checks`](super::job::Group::checks) gives it.
    #[cfg_attr(test, schemars(description = "The name of one of the assignment's checks."))]
    pub name: String,
    /// Its last result.
    pub status: CheckStatus,
    /// Why, in a few words.
    #[serde(skip_serializing_if = "is_default")]
    pub message: String,
}

impl CheckState {
    /// The check `name` has this status.
    pub fn new(name: impl Into<String>, status: CheckStatus) -> Self {
        Self { name: name.into(), status, ..Self::default() }
    }
}
