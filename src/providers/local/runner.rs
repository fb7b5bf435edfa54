//! The runner port, as a front for the supervisor.

use std::fmt;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::facilities::Facilities;
use super::layout::{AllocationDir, create_private};
use super::refusals::Occasion;
use super::supervisor::{Command, Mailbox, Options, Threads};
use super::{LocalSettings, kept_logs, locality, owner, refusals};
use crate::model::{Assignment, Job, LogChunk, LogRequest, Problem, Problems, Stray};
use crate::os::process::signal_named;
use crate::ports::{Call, PortError, Progress, Reporter, Runner};

/// A [`Runner`] whose tasks are processes on this host. It comes from [`Local`](super::Local),
/// and its clones are the same runner.
///
/// It has two threads from its first allocation until it is detached, and up to 32 more while it downloads,
/// renders and looks names up. Detaching leaves the workloads
/// running for a later runner on the same root to adopt, but sees through the stops that are under way.
#[derive(Clone)]
pub struct LocalRunner(Arc<Shared>);

struct Shared {
    options: Options,
    /// What the host says leads to it.
    addresses: Vec<String>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    reporter: Option<Arc<dyn Reporter>>,
    threads: Option<Threads>,
}

impl LocalRunner {
    pub(super) fn new(root: PathBuf, settings: &LocalSettings) -> Self {
        let facilities = Arc::new(Facilities::new(settings));
        let options = Options { root, facilities, keep_failed: settings.keep_failed };
        Self(Arc::new(Shared { options, addresses: settings.addresses.clone(), state: Mutex::default() }))
    }

    pub(super) fn facilities(&self) -> &Facilities {
        &self.0.options.facilities
    }

    /// Kills and forgets the allocations that it follows in a machine's directory.
    pub(super) fn evict(&self, call: &dyn Call, machine: &Path) -> Result<(), PortError> {
        let mailbox = self.0.state.lock().threads.as_ref().map(|threads| threads.mailbox.clone());
        mailbox.map_or(Ok(()), |mailbox| mailbox.ask(call, Command::Evict(machine.into())).map(drop))
    }

    fn mailbox(&self) -> Result<Mailbox, PortError> {
        let State { reporter, threads } = &mut *self.0.state.lock();
        let reporter = reporter.as_ref().ok_or_else(not_attached)?;
        let threads = match threads {
            Some(threads) => threads,
            None => {
                create_private(&self.0.options.root)?;
                threads.insert(Threads::start(&self.0.options, reporter)?)
            }
        };
        Ok(threads.mailbox.clone())
    }

    fn reset(&self, reporter: Option<Arc<dyn Reporter>>) {
        let old = std::mem::replace(&mut *self.0.state.lock(), State { reporter, threads: None });
        // This joins the threads, so the lock must be free by now.
        drop(old);
    }
}

fn not_attached() -> PortError {
    PortError::Failed("the local runner is not attached".into())
}

impl fmt::Debug for LocalRunner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LocalRunner").field(&self.0.options.root).finish()
    }
}

impl Runner for LocalRunner {
    fn check(&self, job: &Job) -> Vec<Problem> {
        refusals::of_job(job, &self.0.options.facilities)
    }

    fn attach(&self, reporter: Arc<dyn Reporter>) {
        self.reset(Some(reporter.clone()));
        owner::report_all(&self.0.options.root, &*reporter);
    }

    fn start(&self, call: &dyn Call, assignment: &Assignment) -> Result<Progress, PortError> {
        // The job may have been submitted while the engine had another runner.
        let groups = assignment.job.groups.iter().enumerate();
        let own = groups.filter(|(_, group)| group.name == assignment.allocation.group);
        let problems: Vec<_> = own
            .flat_map(|(index, group)| {
                refusals::of_group(index, group, Occasion::Start, &self.0.options.facilities)
            })
            .collect();
        if !problems.is_empty() {
            return Err(PortError::Rejected(Problems(problems).to_string().replace('\n', "; ")));
        }
        let command = match locality::refusal(&self.0.options.root, assignment, &self.0.addresses)? {
            Some(refusal) => Command::Refuse(Box::new(assignment.clone()), refusal),
            None => Command::Start(Box::new(assignment.clone())),
        };
        self.mailbox()?.ask(call, command)
    }

    fn stop(&self, call: &dyn Call, assignment: &Assignment) -> Result<Progress, PortError> {
        self.mailbox()?.ask(call, Command::Stop(Box::new(assignment.clone())))
    }

    fn stop_stray(&self, call: &dyn Call, stray: &Stray) -> Result<Progress, PortError> {
        // It reports none without the time.
        let Some(created_at) = stray.created_at else { return Ok(Progress::Done) };
        self.mailbox()?.ask(call, Command::StopStray(AllocationDir::name_of(stray.allocation, created_at)))
    }

    fn logs(
        &self,
        _: &dyn Call,
        assignment: &Assignment,
        request: &LogRequest,
    ) -> Result<LogChunk, PortError> {
        let reporter = self.0.state.lock().reporter.clone().ok_or_else(not_attached)?;
        match kept_logs::read(&self.0.options.root, reporter.fleet_id(), assignment, request) {
            Ok(Some(chunk)) => Ok(chunk),
            Ok(None)
                if assignment.allocation.status.is_terminal() && !assignment.allocation.tasks.is_empty() =>
            {
                Err(PortError::Rejected("the allocation's logs are no longer kept".into()))
            }
            // It has not started.
            Ok(None) => Ok(LogChunk::new([], &request.cursor)),
            Err(error) if error.kind() == ErrorKind::InvalidInput => {
                Err(PortError::Rejected(error.to_string()))
            }
            Err(error) => Err(error.into()),
        }
    }

    fn signal(
        &self,
        call: &dyn Call,
        assignment: &Assignment,
        task: &str,
        signal: &str,
    ) -> Result<(), PortError> {
        let signal = signal_named(signal).ok_or_else(|| {
            PortError::Rejected(format!("{signal:?} is not the name of a signal, such as SIGHUP"))
        })?;
        let directory = AllocationDir::name(assignment);
        self.mailbox()?.ask(call, Command::Signal { directory, task: task.into(), signal }).map(drop)
    }

    fn restart(&self, call: &dyn Call, assignment: &Assignment, task: &str) -> Result<(), PortError> {
        let directory = AllocationDir::name(assignment);
        self.mailbox()?.ask(call, Command::Restart { directory, task: task.into() }).map(drop)
    }

    fn is_local(&self) -> bool {
        true
    }

    fn refuse_address(&self, address: &str) -> Option<String> {
        locality::refusal_of_address(address, &self.0.addresses)
    }

    fn detach(&self) {
        self.reset(None);
    }
}
