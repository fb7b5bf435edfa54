//! The host's runner.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::call::{CallInfo, Reply, fleetcore_call, fleetcore_outcome};
use super::{Host, table};
use crate::ffi::error::{fleetcore_error, fleetcore_status, guard, guard_output};
use crate::ffi::inputs::{fleetcore_machine_report, fleetcore_report};
use crate::ffi::pointer::{Context, Out, OwnedText, Ptr, Text, required};
use crate::ffi::request::{Answer, fleetcore_result, to_json};
use crate::ffi::views::{
    fleetcore_assignment, fleetcore_job, fleetcore_log_request, fleetcore_render_request, fleetcore_stray,
};
use crate::model::{AllocationId, Assignment, Job, LogChunk, LogRequest, Problem, Stray};
use crate::ports::{Call, PortError, Progress, Reporter, Runner};

/// Where a runner sends its news. It lives until the runner's `destroy` returns.
pub struct fleetcore_reporter(Arc<dyn Reporter>, OwnedText);

/// Starts and stops allocations. `start` and `stop` run on the worker pool, several at once but one
/// at a time for each allocation. Both must be safe to repeat, and return a fleetcore_outcome.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_runner {
    size: usize,
    context: Context,
    destroy: Option<extern "C" fn(context: Context)>,
    /// Required. Makes the allocation run; it is called again after an update in place, when one with a service
    /// gets a verdict, when a value that was rendered for it has changed, and when its `may_restart` changes.
    /// DONE marks it running and REJECTED failed. After PENDING, the runner reports its status.
    start: Option<
        extern "C" fn(
            context: Context,
            call: Ptr<fleetcore_call>,
            assignment: Ptr<fleetcore_assignment>,
        ) -> u32,
    >,
    /// Required. Makes the allocation stop; one that is unknown is stopped already. DONE marks it
    /// complete. It is also called for one that was lost, or is reported as running after its end.
    stop: Option<
        extern "C" fn(
            context: Context,
            call: Ptr<fleetcore_call>,
            assignment: Ptr<fleetcore_assignment>,
        ) -> u32,
    >,
    /// Adds a problem for whatever the runner cannot honour, on the submitting thread. Any problem
    /// or failure refuses the job.
    check: Option<extern "C" fn(context: Context, call: Ptr<fleetcore_call>, job: Ptr<fleetcore_job>) -> u32>,
    /// Receives the way to report, whenever the engine begins to lead.
    attach: Option<extern "C" fn(context: Context, reporter: Ptr<fleetcore_reporter>)>,
    /// The engine has shut down or no longer leads: end any threads, and leave the workloads running.
    detach: Option<extern "C" fn(context: Context)>,
    /// Stops what was given to fleetcore_reporter_report_strays, and reports nothing about that
    /// allocation's id, which another allocation may have. It runs on the worker pool, and is repeated
    /// until it is DONE or REJECTED, or the stray is left out of a report.
    stop_stray: Option<
        extern "C" fn(context: Context, call: Ptr<fleetcore_call>, stray: Ptr<fleetcore_stray>) -> u32,
    >,
    /// Answers with fleetcore_call_add_log_chunk, also after the allocation has ended. It does not wait for more output.
    /// The request names a task of the group, and has a limit above 0. Like the next two it runs on the worker
    /// pool, returns DONE or a failure that goes to the caller, and has the assignment as its call's JSON.
    logs: Option<
        extern "C" fn(
            context: Context,
            call: Ptr<fleetcore_call>,
            assignment: Ptr<fleetcore_assignment>,
            request: Ptr<fleetcore_log_request>,
        ) -> u32,
    >,
    /// Sends a signal, such as `SIGHUP`, to `task`, or to every task that runs if that is empty.
    signal: Option<
        extern "C" fn(
            context: Context,
            call: Ptr<fleetcore_call>,
            assignment: Ptr<fleetcore_assignment>,
            task: Text,
            signal: Text,
        ) -> u32,
    >,
    /// Begins to restart `task`, or every task that runs if that is empty, without using an attempt of its
    /// `restart` policy.
    restart: Option<
        extern "C" fn(
            context: Context,
            call: Ptr<fleetcore_call>,
            assignment: Ptr<fleetcore_assignment>,
            task: Text,
        ) -> u32,
    >,
}
table!(fleetcore_runner up to detach, requires start stop);

pub(super) struct HostRunner {
    host: Host<fleetcore_runner>,
    /// It is dropped after the destructor has run.
    reporter: OnceLock<Box<fleetcore_reporter>>,
}

type AssignmentCallback = extern "C" fn(Context, Ptr<fleetcore_call>, Ptr<fleetcore_assignment>) -> u32;

impl HostRunner {
    pub(super) fn new(host: Host<fleetcore_runner>) -> Self {
        Self { host, reporter: OnceLock::new() }
    }

    fn start_or_stop(
        &self,
        callback: Option<AssignmentCallback>,
        call: &dyn Call,
        assignment: &Assignment,
    ) -> Result<Progress, PortError> {
        let reply: Reply<()> = self.host.invoke(
            callback,
            CallInfo::new(call, &|| assignment.json()),
            |callback, call, arena| callback(self.host.table.context, call, arena.one(assignment)),
        );
        progress(reply)
    }
}

fn progress(reply: Reply<()>) -> Result<Progress, PortError> {
    if fleetcore_outcome::Pending.is(reply.outcome) {
        return Ok(Progress::Pending);
    }
    reply.for_port().map(|_| Progress::Done)
}

fn optional<F>(callback: Option<F>, purpose: &str) -> Result<F, PortError> {
    callback.ok_or_else(|| PortError::Rejected(format!("this runner cannot {purpose}")))
}

impl Runner for HostRunner {
    fn check(&self, job: &Job) -> Vec<Problem> {
        let (table, json) = (&self.host.table, || to_json(job));
        self.host
            .invoke(
                table.check,
                CallInfo { json: Some(&json), ..CallInfo::default() },
                |check, call, arena| check(table.context, call, arena.one(job)),
            )
            .for_check()
    }

    fn attach(&self, reporter: Arc<dyn Reporter>) {
        let fleet_id = OwnedText::new(reporter.fleet_id());
        let reporter = self.reporter.get_or_init(|| Box::new(fleetcore_reporter(reporter, fleet_id)));
        if let Some(attach) = self.host.table.attach {
            self.host.notify(|| attach(self.host.table.context, Ptr::to(reporter)));
        }
    }

    fn start(&self, call: &dyn Call, assignment: &Assignment) -> Result<Progress, PortError> {
        self.start_or_stop(self.host.table.start, call, assignment)
    }

    fn stop(&self, call: &dyn Call, assignment: &Assignment) -> Result<Progress, PortError> {
        self.start_or_stop(self.host.table.stop, call, assignment)
    }

    fn stop_stray(&self, call: &dyn Call, stray: &Stray) -> Result<Progress, PortError> {
        let (table, json) = (&self.host.table, || to_json(stray));
        let stop = optional(table.stop_stray, "stop strays")?;
        progress(self.host.invoke(Some(stop), CallInfo::new(call, &json), |stop, call, arena| {
            stop(table.context, call, arena.one(stray))
        }))
    }

    fn logs(
        &self,
        call: &dyn Call,
        assignment: &Assignment,
        request: &LogRequest,
    ) -> Result<LogChunk, PortError> {
        let (table, json) = (&self.host.table, || assignment.json());
        let logs = optional(table.logs, "read logs")?;
        let reply = self.host.invoke(Some(logs), CallInfo::new(call, &json), |logs, call, arena| {
            logs(table.context, call, arena.one(assignment), arena.one(request))
        });
        let parts: Vec<LogChunk> = reply.for_port()?;
        let cursor = parts.last().map_or(&request.cursor, |last| &last.cursor).clone();
        Ok(LogChunk::new(Vec::from_iter(parts.into_iter().map(|part| part.data)).concat(), cursor))
    }

    fn signal(
        &self,
        call: &dyn Call,
        assignment: &Assignment,
        task: &str,
        signal: &str,
    ) -> Result<(), PortError> {
        let (table, json) = (&self.host.table, || assignment.json());
        let send = optional(table.signal, "send signals")?;
        let reply: Reply<()> =
            self.host.invoke(Some(send), CallInfo::new(call, &json), |send, call, arena| {
                send(table.context, call, arena.one(assignment), arena.text(task), arena.text(signal))
            });
        reply.for_port().map(drop)
    }

    fn restart(&self, call: &dyn Call, assignment: &Assignment, task: &str) -> Result<(), PortError> {
        let (table, json) = (&self.host.table, || assignment.json());
        let restart = optional(table.restart, "restart tasks")?;
        let reply: Reply<()> =
            self.host.invoke(Some(restart), CallInfo::new(call, &json), |restart, call, arena| {
                restart(table.context, call, arena.one(assignment), arena.text(task))
            });
        reply.for_port().map(drop)
    }

    fn detach(&self) {
        if let Some(detach) = self.host.table.detach {
            self.host.notify(|| detach(self.host.table.context));
        }
    }
}

/// Queues reports, in order, without waiting for them to be stored. With a `delay_ms` they arrive
/// that much later on the engine's clock, which suits the manual one. After shutdown it does nothing.
/// [Blocks while the engine's queue is full. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_reporter_report(
    reporter: Option<&fleetcore_reporter>,
    reports: Ptr<fleetcore_report>,
    count: usize,
    delay_ms: u64,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard(error, || {
        let (reporter, reports) = (&required(reporter, "reporter")?.0, reports.records(count, "reports")?);
        match delay_ms {
            0 => reporter.report(reports),
            _ => reporter.report_after(Duration::from_millis(delay_ms), reports),
        }
        Ok(())
    })
}

/// For a runner that brings its own machines: these are all of them now. One that it reported before,
/// even to an earlier engine, and now leaves out is removed. They need no heartbeats.
/// [Blocks while the engine's queue is full. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_reporter_report_machines(
    reporter: Option<&fleetcore_reporter>,
    machines: Ptr<fleetcore_machine_report>,
    count: usize,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard(error, || {
        required(reporter, "reporter")?.0.report_machines(machines.records(count, "machines")?);
        Ok(())
    })
}

/// Publishes a notice about a failure outside any call, such as a broken connection.
/// [Blocks while the engine's queue is full. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_reporter_report_trouble(
    reporter: Option<&fleetcore_reporter>,
    cause: Text,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard(error, || {
        required(reporter, "reporter")?.0.report_trouble(cause.get("cause")?.into());
        Ok(())
    })
}

/// This is all that the runner has of this fleet and has had no call about since it was attached. It may
/// include allocations that the store knows: the engine tells which are strays, and calls `stop_stray`
/// when one is to go. Each report replaces the last.
/// [Blocks while the engine's queue is full. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_reporter_report_strays(
    reporter: Option<&fleetcore_reporter>,
    found: Ptr<fleetcore_stray>,
    count: usize,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard(error, || {
        required(reporter, "reporter")?.0.report_strays(found.records(count, "found")?);
        Ok(())
    })
}

/// The runner can no longer follow its allocations. This fails the engine, which would otherwise act on
/// stale reports.
/// [Never blocks. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_reporter_report_failure(
    reporter: Option<&fleetcore_reporter>,
    cause: Text,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard(error, || {
        required(reporter, "reporter")?.0.report_failure(cause.get("cause")?.into());
        Ok(())
    })
}

/// Renders a task's templates, and has `start` called when something that they read changes or appears.
/// FLEETCORE_STATUS_INVALID means that a template is at fault, and should fail the task. After any other status,
/// ask again later. A thread that may not block asks fleetcore_allocation_render instead.
/// [Blocks for up to `call_timeout_ms`, or until the runner is detached. Any thread. Free `*result`:
/// `rendering`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_reporter_render(
    reporter: Option<&fleetcore_reporter>,
    allocation: u64,
    request: Ptr<fleetcore_render_request>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard_output((result, "result"), error, || {
        let (reporter, request) = (&required(reporter, "reporter")?.0, request.record("request")?);
        Ok(fleetcore_result::of(reporter.render(AllocationId(allocation), request)?))
    })
}

/// The id with which to mark what belongs to this fleet.
/// [Never blocks. Any thread. `*id` lives as long as the reporter.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_reporter_fleet_id(
    reporter: Option<&fleetcore_reporter>,
    id: Out<Text>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard_output((id, "id"), error, || Ok(required(reporter, "reporter")?.1.text()))
}

/// Whether the engine still has the lead under which it last attached the runner. Ask before changing
/// anything outside a call, in `detach` too.
/// [Never blocks. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_reporter_is_leading(
    reporter: Option<&fleetcore_reporter>,
    leading: Out<bool>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard_output((leading, "leading"), error, || Ok(required(reporter, "reporter")?.0.is_leading()))
}

/// Whether the fleet has had this allocation and it has ended, even if its record is gone. Nothing
/// should run for it then. A store that was imported, or began empty under a given id or seed, gives an
/// earlier store's ids again, and says no until it is declared complete.
/// The thread that serves a journal from its queue cannot wait for this, and asks
/// fleetcore_allocation_get instead.
/// [Blocks for up to a second, as a query. Any other thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_reporter_has_ended(
    reporter: Option<&fleetcore_reporter>,
    allocation: u64,
    ended: Out<bool>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard_output((ended, "ended"), error, || {
        Ok(required(reporter, "reporter")?.0.has_ended(AllocationId(allocation))?)
    })
}
