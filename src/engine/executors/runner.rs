//! The runner of an engine that has executors. It leaves the other machines to the host's runner.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam::channel::{self, select_biased};

use super::links::{Leading, Links, STRAY_PREFIX};
use crate::executor::ExecutorSettings;
use crate::executor::wire::{ATTRIBUTE, Action, Fault, Key, Request, Response};
use crate::model::{
    AllocationId, Assignment, ClientStatus, Error, Job, LogChunk, LogRequest, Problem, RenderRequest,
    Rendering, Report, Result, Stray,
};
use crate::ports::{Call, MachineReport, PortError, Progress, Reporter, Runner};

pub(in crate::engine) struct RemoteRunner {
    /// What the host says that its executors have.
    pub settings: ExecutorSettings,
    pub links: Arc<Links>,
    pub other: Option<Arc<dyn Runner>>,
}

fn has_executor(assignment: &Assignment) -> bool {
    assignment.profile.attributes.contains_key(ATTRIBUTE)
}

fn failed(error: Error) -> PortError {
    PortError::Failed(error.to_string())
}

impl RemoteRunner {
    fn other_for(&self, assignment: &Assignment) -> Option<&dyn Runner> {
        self.other.as_deref().filter(|_| !has_executor(assignment))
    }

    /// Fails a new allocation of a group that only the other kind of machine can run.
    fn refuse_misplaced(&self, assignment: &Assignment) -> Result<(), PortError> {
        let is_new = assignment.allocation.status == ClientStatus::Pending;
        let Some(other) = self.other.as_ref().filter(|_| is_new) else { return Ok(()) };
        let job = assignment.own_part();
        let (remote, local) = (self.settings.check_elsewhere(&job), other.check(&job));
        let (here, there) = if has_executor(assignment) { (remote, local) } else { (local, remote) };
        match here.first().filter(|_| there.is_empty()) {
            Some(problem) => Err(PortError::Rejected(problem.message.clone())),
            None => Ok(()),
        }
    }

    /// Has the allocation's executor do something, and waits for as long as that keeps in contact.
    fn request(
        &self,
        call: &dyn Call,
        assignment: &Assignment,
        action: Action,
    ) -> Result<Response, PortError> {
        let machine = &assignment.allocation.machine;
        let silent =
            || PortError::Failed(format!("the executor of machine {:?} is out of contact", machine.as_str()));
        let ((respond, response), (cancel, cancelled)) = (channel::bounded(1), channel::bounded(1));
        let notify = cancel.clone();
        call.on_cancel(Box::new(move || _ = notify.try_send(())));
        let silent_at = |leading: &mut Leading| {
            let peer = leading.links.get(machine)?.peer.as_ref()?;
            Some(self.links.silent_at(peer)).filter(|at| *at > Instant::now())
        };
        let add = |leading: &mut Leading| {
            silent_at(leading)?;
            let (id, link) = (leading.next_number(), leading.links.get_mut(machine)?);
            let request = Request { id, allocation: Key::of(&assignment.allocation), action };
            link.peer.as_mut()?.requests.insert(id, (request, respond));
            link.holder = None;
            Some(id)
        };
        let id = self.links.with(add).map_err(failed)?.ok_or_else(silent)?;
        let outcome = loop {
            let Ok(Some(deadline)) = self.links.with(silent_at) else { break Err(silent()) };
            select_biased! {
                // The request goes with its session, since the next one cannot tell whether it was carried out.
                recv(response) -> response => break response.map_err(|_| silent()),
                recv(cancelled) -> _ => break Err(PortError::Failed("cancelled".into())),
                recv(channel::at(deadline)) -> _ => {}
            }
        };
        let _ = self.links.with(|it| it.links.get_mut(machine)?.peer.as_mut()?.requests.remove(&id));
        match outcome? {
            Response { fault: Some(Fault { cause, is_lasting: true }), .. } => {
                Err(PortError::Rejected(cause))
            }
            Response { fault: Some(Fault { cause, .. }), .. } => Err(PortError::Failed(cause)),
            response => Ok(response),
        }
    }
}

impl Runner for RemoteRunner {
    /// A job is accepted if one of the two can run it.
    fn check(&self, job: &Job) -> Vec<Problem> {
        let problems = self.settings.check_elsewhere(job);
        let is_for_other =
            !problems.is_empty() && self.other.as_ref().is_some_and(|it| it.check(job).is_empty());
        if is_for_other { Vec::new() } else { problems }
    }

    fn attach(&self, reporter: Arc<dyn Reporter>) {
        match getrandom::u64() {
            Ok(engine) => {
                *self.links.leading.lock() = Some(Leading::new(format!("{engine:016x}"), reporter.clone()))
            }
            Err(error) => reporter.report_failure(format!("the system's random source: {error}")),
        }
        if let Some(other) = &self.other {
            other.attach(Arc::new(OtherReporter { reporter, links: self.links.clone() }));
        }
    }

    fn start(&self, call: &dyn Call, assignment: &Assignment) -> Result<Progress, PortError> {
        self.refuse_misplaced(assignment)?;
        if let Some(other) = self.other_for(assignment) {
            return other.start(call, assignment);
        }
        let allocation = &assignment.allocation;
        if !has_executor(assignment) {
            return Err(PortError::Failed(format!(
                "no executor has joined as {:?}",
                allocation.machine.as_str()
            )));
        }
        let mark = |leading: &mut Leading| {
            let link = leading.revise(&allocation.machine);
            link.started.insert(allocation.id, link.revision);
            Progress::Pending
        };
        self.links.with(mark).map_err(failed)
    }

    /// A machine that was removed has no profile. If its executor comes back, what it still runs is stopped as a stray.
    fn stop(&self, call: &dyn Call, assignment: &Assignment) -> Result<Progress, PortError> {
        let allocation = &assignment.allocation;
        let mark = |leading: &mut Leading| {
            if leading.links.contains_key(&allocation.machine) {
                leading.revise(&allocation.machine).started.remove(&allocation.id);
            }
        };
        self.links.with(mark).map_err(failed)?;
        match self.other_for(assignment) {
            Some(other) => other.stop(call, assignment),
            None => Ok(if has_executor(assignment) { Progress::Pending } else { Progress::Done }),
        }
    }

    fn stop_stray(&self, call: &dyn Call, stray: &Stray) -> Result<Progress, PortError> {
        let machine = stray.name.strip_prefix(STRAY_PREFIX).and_then(|rest| rest.rsplit_once('/'));
        let Some(((machine, _), created_at)) = machine.zip(stray.created_at) else {
            return self.other.as_ref().map_or(Ok(Progress::Done), |other| other.stop_stray(call, stray));
        };
        let (machine, key) = (machine.into(), Key { id: stray.allocation, created_at });
        let mark = |leading: &mut Leading| {
            *leading.links.get_mut(&machine)?.strays.get_mut(&key)? = true;
            leading.revise(&machine);
            Some(Progress::Pending)
        };
        Ok(self.links.with(mark).map_err(failed)?.unwrap_or(Progress::Done))
    }

    fn logs(
        &self,
        call: &dyn Call,
        assignment: &Assignment,
        request: &LogRequest,
    ) -> Result<LogChunk, PortError> {
        if let Some(other) = self.other_for(assignment) {
            return other.logs(call, assignment, request);
        }
        let allocation = &assignment.allocation;
        let has_run_and_ended = allocation.status.is_terminal() && !allocation.tasks.is_empty();
        let response =
            self.request(call, assignment, Action::Logs { request: request.clone(), has_run_and_ended })?;
        Ok(LogChunk::new(response.data, response.cursor))
    }

    fn signal(
        &self,
        call: &dyn Call,
        assignment: &Assignment,
        task: &str,
        signal: &str,
    ) -> Result<(), PortError> {
        match self.other_for(assignment) {
            Some(other) => other.signal(call, assignment, task, signal),
            None => self
                .request(call, assignment, Action::Signal { task: task.into(), signal: signal.into() })
                .map(drop),
        }
    }

    fn restart(&self, call: &dyn Call, assignment: &Assignment, task: &str) -> Result<(), PortError> {
        match self.other_for(assignment) {
            Some(other) => other.restart(call, assignment, task),
            None => self.request(call, assignment, Action::Restart { task: task.into() }).map(drop),
        }
    }

    fn refuse_address(&self, address: &str) -> Option<String> {
        self.other.as_ref()?.refuse_address(address)
    }

    fn detach(&self) {
        let leading = self.links.leading.lock().take();
        drop(leading);
        if let Some(other) = &self.other {
            other.detach();
        }
    }
}

/// The engine's reporter for the host's runner. Each list of strays replaces the last, so it adds the executors'.
struct OtherReporter {
    reporter: Arc<dyn Reporter>,
    links: Arc<Links>,
}

impl Reporter for OtherReporter {
    fn report_strays(&self, found: Vec<Stray>) {
        let _ = self.links.with(|it| (it.other_strays, it.has_new_strays) = (found, true));
        self.links.report_new_strays();
    }

    fn report(&self, reports: Vec<Report>) {
        self.reporter.report(reports);
    }

    fn report_after(&self, delay: Duration, reports: Vec<Report>) {
        self.reporter.report_after(delay, reports);
    }

    fn report_machines(&self, machines: Vec<MachineReport>) {
        self.reporter.report_machines(machines);
    }

    fn report_trouble(&self, cause: String) {
        self.reporter.report_trouble(cause);
    }

    fn report_failure(&self, cause: String) {
        self.reporter.report_failure(cause);
    }

    fn render(&self, allocation: AllocationId, request: RenderRequest) -> Result<Rendering> {
        self.reporter.render(allocation, request)
    }

    fn fleet_id(&self) -> &str {
        self.reporter.fleet_id()
    }

    fn is_leading(&self) -> bool {
        self.reporter.is_leading()
    }

    fn has_ended(&self, allocation: AllocationId) -> Result<bool> {
        self.reporter.has_ended(allocation)
    }
}
