//! The executor's own thread, which makes the calls that an engine makes to the local runner, and the way back.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;

use super::folder::warn;
use super::holdings::Duty;
use super::{Shared, pause};
use crate::executor::errands::guarded;
use crate::executor::listener::Listener;
use crate::executor::wire::{Action, Fault, Key, Request, Response};
use crate::model::{
    Allocation, Assignment, ClientStatus, Error, Job, LogChunk, RenderRequest, Rendering, Report, Result,
    Stray, TaskState,
};
use crate::ports::{PortError, Progress};
use crate::wait::{Cancel, Wait};

const RETRY: Duration = Duration::from_secs(2);
/// How often it asks about a stop whose end the runtime does not report.
const POLL: Duration = Duration::from_millis(250);

/// The executor, as its runtime sees it.
struct Attached {
    shared: Arc<Shared>,
    fleet: String,
}

impl Listener for Attached {
    fn fleet_id(&self) -> &str {
        &self.fleet
    }

    fn report(&self, about: &Assignment, reports: Vec<Report>) {
        self.shared.report(Key::of(&about.allocation), reports);
    }

    fn report_strays(&self, found: Vec<Stray>) {
        let keys = found.iter().filter_map(|it| Some(Key { id: it.allocation, created_at: it.created_at? }));
        self.shared.change(|state| keys.for_each(|key| state.holdings.note_found(key)));
    }

    fn report_trouble(&self, cause: String) {
        warn(format_args!("{cause}"));
    }

    /// Its heartbeats end with it, so the engine does not act on stale reports for long.
    fn report_failure(&self, cause: String) {
        self.shared.change(|state| state.end = Some(Error::Failed(cause)));
    }

    fn render(&self, assignment: &Assignment, request: RenderRequest) -> Result<Rendering> {
        self.shared.render(assignment, &request)
    }
}

pub(super) fn run(shared: &Arc<Shared>) {
    let fleet = {
        let mut state = shared.state.lock();
        while state.identity.fleet.is_empty() {
            if state.end.is_some() {
                return;
            }
            let _ = pause(&mut state, &Wait::FOREVER.begin(), [None, None]);
        }
        state.identity.fleet.clone()
    };
    let listener = Arc::new(Attached { shared: shared.clone(), fleet });
    guarded(&*listener, || {
        shared.runtime.attach(listener.clone());
        shared.work();
    });
}

impl Shared {
    fn report(&self, key: Key, reports: Vec<Report>) {
        self.change(|state| {
            reports.into_iter().for_each(|report| state.holdings.report(key, report));
            state.pace.hurry(Instant::now());
        });
    }

    /// Duties and requests take turns.
    fn work(&self) {
        let mut state = self.state.lock();
        let machine = state.identity.machine.clone();
        while state.end.is_none() {
            let now = Instant::now();
            let next_cut_off = state.holdings.give_up_cut_off(now);
            let duty = state.holdings.take_duty(&machine, now);
            let request = state.leader.requests.pop_front().map(|it| (state.engine().to_owned(), it));
            if duty.is_none() && request.is_none() {
                let next_due = state.holdings.next_due();
                let _ = pause(&mut state, &Wait::FOREVER.begin(), [next_cut_off, next_due]);
                continue;
            }
            MutexGuard::unlocked(&mut state, || {
                if let Some((key, duty)) = duty {
                    self.perform(key, &duty);
                }
                if let Some((engine, request)) = request {
                    let response = self.serve(request);
                    self.change(|state| state.respond(&engine, response, Instant::now()));
                }
            });
        }
    }

    fn perform(&self, key: Key, duty: &Duty) {
        let (runtime, call) = (&self.runtime, &Cancel::new());
        let result = match duty {
            Duty::Start { assignment, is_first } => {
                let forgotten = if *is_first { runtime.forget_end(call, assignment) } else { Ok(()) };
                forgotten.and_then(|()| runtime.start(call, assignment, || Ok(None)))
            }
            Duty::Wait(other) => {
                let message = format!(
                    "it waits for allocation {} to end, which has its port, device or data",
                    other.id
                );
                return self.report(key, vec![Report::new(key.id).message(message)]);
            }
            Duty::Stop(assignment) => runtime.stop(call, assignment),
            Duty::StopUnknown => runtime.stop_stray(call, &Stray::new(key.id, key.created_at, "")),
        };
        let report = |report| self.report(key, vec![report]);
        let repeat = |after| self.change(|state| state.holdings.repeat_duty(key, Instant::now() + after));
        match (duty, result) {
            (Duty::StopUnknown, Ok(Progress::Pending)) => repeat(POLL),
            // The runtime reports what follows.
            (Duty::Start { .. }, Ok(_)) | (_, Ok(Progress::Pending)) => {}
            (_, Ok(Progress::Done)) => report(Report::new(key.id).status(ClientStatus::Complete)),
            // What an earlier executor started for it must end first.
            (Duty::Start { .. }, Err(PortError::Rejected(why))) => {
                self.change(|state| state.holdings.fail(key, why, Instant::now()));
            }
            (_, Err(PortError::Rejected(why))) => {
                report(Report::new(key.id).status(ClientStatus::Failed).message(why))
            }
            (_, Err(PortError::Failed(why))) => {
                let verb = if matches!(duty, Duty::Start { .. }) { "starting" } else { "stopping" };
                report(Report::new(key.id).message(format!("{verb} failed: {why}")));
                repeat(RETRY);
            }
        }
    }

    fn serve(&self, Request { id, allocation: key, action }: Request) -> Response {
        // These calls find the allocation by its key, also after it has ended and its job is gone.
        let allocation = Allocation { id: key.id, created_at: key.created_at, ..Allocation::default() };
        let job = Arc::new(Job::new("", []));
        let mut named = Assignment { allocation, job, profile: Arc::default(), instance: None };
        let (runtime, call, nothing) = (&self.runtime, &Cancel::new(), |()| LogChunk::default());
        let result = match action {
            Action::Logs { request, has_run_and_ended } => {
                if has_run_and_ended {
                    named.allocation.status = ClientStatus::Complete;
                    named.allocation.tasks.push(TaskState::default());
                }
                runtime.logs(call, &named, &request)
            }
            Action::Signal { task, signal } => runtime.signal(call, &named, &task, &signal).map(nothing),
            Action::Restart { task } => runtime.restart(call, &named, &task).map(nothing),
        };
        match result {
            Ok(LogChunk { data, cursor, .. }) => Response { id, data, cursor, fault: None },
            Err(error) => {
                let fault =
                    Fault { is_lasting: matches!(error, PortError::Rejected(_)), cause: error.to_string() };
                Response { id, fault: Some(fault), ..Response::default() }
            }
        }
    }
}
