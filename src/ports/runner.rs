//! The port that runs allocations.

use std::sync::Arc;
use std::time::Duration;

use super::{Call, PortError, Progress};
use crate::model::{
    AllocationId, Assignment, Error, Job, LogChunk, LogRequest, MachineId, Problem, Profile, RenderRequest,
    Rendering, Report, Result, Stray,
};

/// Starts and stops allocations.
///
/// `start` and `stop` run on the worker pool, several at once but one at a time for each
/// allocation. Both must be safe to repeat: they are called again after a failure, a time-out and
/// a reopening of the engine. They may send commands and queries to the engine, but may not wait
/// for its progress or shut it down.
pub trait Runner: Send + Sync {
    /// Says what this runner cannot honour in `job`; any problem refuses the submission. It runs on
    /// the submitting thread. In an engine that also has executors, a worker calls it again before a start.
    fn check(&self, job: &Job) -> Vec<Problem> {
        let _ = job;
        Vec::new()
    }

    /// Receives the way to report. It is called whenever the engine begins to lead, which without
    /// an election is once, while it opens.
    fn attach(&self, reporter: Arc<dyn Reporter>) {
        let _ = reporter;
    }

    /// Makes the allocation run. It is called again after an in-place update, with the new version,
    /// and when an allocation with a service gets a verdict, so that traffic can follow health.
    /// It is also called when a value that [`Reporter::render`] read for it has changed, and when its
    /// `may_restart` changes.
    ///
    /// [`Progress::Done`] marks the allocation `running`. [`PortError::Rejected`] marks it `failed`.
    fn start(&self, call: &dyn Call, assignment: &Assignment) -> Result<Progress, PortError>;

    /// Makes the allocation stop. One that the runner does not know is stopped already.
    ///
    /// [`Progress::Done`] marks the allocation `complete`. It is also called for an allocation
    /// that was lost, or that the runner reports as running after it has ended, until it is done or
    /// rejected, for about an hour.
    fn stop(&self, call: &dyn Call, assignment: &Assignment) -> Result<Progress, PortError>;

    /// Stops what it has [reported as a stray](Reporter::report_strays), and reports nothing about that
    /// allocation's id, which another allocation may have. It runs on the worker pool, and is repeated
    /// until it is [`Progress::Done`] or rejected, or the stray is left out of a report.
    fn stop_stray(&self, call: &dyn Call, stray: &Stray) -> Result<Progress, PortError> {
        let _ = (call, stray);
        Err(PortError::Rejected("this runner cannot stop strays".into()))
    }

    /// Reads a task's output, also after its allocation has ended. It runs on the worker pool, and does not wait
    /// for more. The request names a task of the group, and has a limit above zero.
    fn logs(
        &self,
        call: &dyn Call,
        assignment: &Assignment,
        request: &LogRequest,
    ) -> Result<LogChunk, PortError> {
        let _ = (call, assignment, request);
        Err(PortError::Rejected("this runner cannot read logs".into()))
    }

    /// Sends a signal, such as `SIGHUP`, to `task`, or to every task that runs if that is empty. It runs on the
    /// worker pool, and is not repeated.
    fn signal(
        &self,
        call: &dyn Call,
        assignment: &Assignment,
        task: &str,
        signal: &str,
    ) -> Result<(), PortError> {
        let _ = (call, assignment, task, signal);
        Err(PortError::Rejected("this runner cannot send signals".into()))
    }

    /// Begins to restart `task`, or every task that runs if that is empty, without using an attempt of its
    /// `restart` policy. It runs on the worker pool, and is not repeated.
    fn restart(&self, call: &dyn Call, assignment: &Assignment, task: &str) -> Result<(), PortError> {
        let _ = (call, assignment, task);
        Err(PortError::Rejected("this runner cannot restart tasks".into()))
    }

    /// For the local runner: it runs allocations on this host, whatever their machine.
    #[doc(hidden)]
    fn is_local(&self) -> bool {
        false
    }

    /// For the local runner: why no machine with this address may be registered. It does not block.
    #[doc(hidden)]
    fn refuse_address(&self, address: &str) -> Option<String> {
        let _ = address;
        None
    }

    /// The engine has shut down or no longer leads: end any threads, and leave the workloads running.
    /// Every call has returned by then, or is overdue. [`attach`](Self::attach) may follow again.
    fn detach(&self) {}
}

/// Where a [`Runner`] sends its news. Any thread may call it.
pub trait Reporter: Send + Sync {
    /// Queues the reports, in order, without waiting for them to be stored. It blocks while the
    /// engine's queue is full, and does nothing after shutdown.
    fn report(&self, reports: Vec<Report>);

    /// Delivers the reports when `delay` has passed on the engine's clock. A simulated runner uses
    /// this to act out time on the manual clock. They are not journalled until then.
    fn report_after(&self, delay: Duration, reports: Vec<Report>);

    /// For a runner that brings its own machines: these are all of them now. One that it reported
    /// before, even to an earlier engine, and now leaves out is removed. They need no heartbeats.
    /// It is queued in order with the reports.
    fn report_machines(&self, machines: Vec<MachineReport>);

    /// Publishes a notice about a failure outside any call, such as a broken connection.
    fn report_trouble(&self, cause: String);

    /// This is all that the runner has of this fleet and has had no call about since it was attached.
    /// It may include allocations that the store knows: the engine tells which are strays, and calls
    /// [`Runner::stop_stray`] when one is to go. Each report replaces the last.
    fn report_strays(&self, found: Vec<Stray>) {
        let _ = found;
    }

    /// The runner can no longer follow its allocations, as after a panic on one of its threads. This
    /// fails the engine, which would otherwise act on stale reports. It never blocks.
    fn report_failure(&self, cause: String) {
        self.report_trouble(cause);
    }

    /// Renders a task's templates, and has [`Runner::start`] called when something that they read changes or
    /// appears. It blocks for up to the engine's `call_timeout`, and ends when the engine does or ceases to lead.
    ///
    /// [`Error::Invalid`] means that a template is at fault, and should fail the task. After any other error,
    /// ask again later.
    fn render(&self, allocation: AllocationId, request: RenderRequest) -> Result<Rendering> {
        let _ = (allocation, request);
        Err(Error::Disabled("this reporter renders no templates".into()))
    }

    /// The id with which to mark what belongs to this fleet.
    fn fleet_id(&self) -> &str;

    /// Whether the engine still has the lead under which it last attached the runner. Ask before
    /// changing anything outside a call, in [`Runner::detach`] too. It never blocks.
    fn is_leading(&self) -> bool;

    /// Whether the fleet has had this allocation and it has ended, even if its record is gone.
    /// Nothing should run for it then. It is a query, which times out after a second.
    ///
    /// A store that was imported, or began empty under a given id or seed, gives an earlier store's
    /// ids again. It says no until it is declared complete.
    fn has_ended(&self, allocation: AllocationId) -> Result<bool>;
}

/// One of a runner's own machines.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct MachineReport {
    /// Its id.
    pub machine: MachineId,
    /// What it offers.
    pub profile: Arc<Profile>,
    /// Whether it takes no new allocations. This is apart from the host's own cordon.
    pub closed: bool,
    /// Whether it is down, so that its allocations are lost. When most machines are down, late or left
    /// out at once, they are suspected instead.
    pub down: bool,
    /// Whether it has stopped answering, and will be reported down if that lasts. Say so early, and
    /// the first of many machines to be down is not judged alone.
    pub late: bool,
}

impl MachineReport {
    /// The machine is ready, with this profile.
    pub fn new(machine: impl Into<MachineId>, profile: impl Into<Arc<Profile>>) -> Self {
        Self { machine: machine.into(), profile: profile.into(), closed: false, down: false, late: false }
    }
}
