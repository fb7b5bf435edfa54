//! The front of the supervisor, which the executor and the local runner share.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::facilities::Facilities;
use super::layout::{self, AllocationDir, INSTANCE, create_private};
use super::listener::Listener;
use super::program::{self, POLL_INTERVAL, Reaper};
use super::refusals::Occasion;
use super::supervisor::{Command, Mailbox, Options, Threads};
use super::{ExecutorSettings, docker, kept_logs, owner, refusals};
use crate::model::{Assignment, Job, LogChunk, LogRequest, Problem, Problems, Stray};
use crate::os::process::signal_named;
use crate::ports::{Call, PortError, Progress};

/// Runs allocations under one root directory. Its clones are the same runtime.
#[derive(Clone)]
pub(crate) struct Runtime(Arc<Shared>);

struct Shared {
    options: Options,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    reporter: Option<Arc<dyn Listener>>,
    threads: Option<Threads>,
}

impl Runtime {
    pub(crate) fn new(root: PathBuf, settings: &ExecutorSettings) -> Self {
        let facilities = Arc::new(Facilities::new(settings));
        let options = Options { root, facilities, keep_failed: settings.keep_failed };
        Self(Arc::new(Shared { options, state: Mutex::default() }))
    }

    pub(super) fn facilities(&self) -> &Facilities {
        &self.0.options.facilities
    }

    pub(crate) fn root(&self) -> &Path {
        &self.0.options.root
    }

    /// Says so if the host names a driver that does not work here.
    pub(crate) fn complaint_about_drivers(&self) -> Option<String> {
        self.facilities().complaint_about_drivers()
    }

    /// The drivers that it offers, and the attributes that describe them.
    pub(crate) fn drivers(&self) -> (Vec<&'static str>, BTreeMap<String, String>) {
        self.facilities().drivers()
    }

    /// Lets allocations start again in the directory of a machine that was destroyed.
    pub(crate) fn note_launch(&self, machine: &Path) {
        self.facilities().note_launch(machine);
    }

    /// Kills what runs in the directory of a local broker's instance, and removes that.
    pub(crate) fn destroy(&self, call: &dyn Call, directory: &Path) -> io::Result<()> {
        let record = directory.join(INSTANCE);
        if !record.try_exists()? {
            return Ok(());
        }
        self.facilities().note_stop(directory);
        self.evict(call, directory).map_err(io::Error::other)?;
        let contents = layout::entries(directory)?;
        if let Some(engine) = &self.facilities().engine {
            docker::remove_all_on(engine, call, contents.iter().cloned().map(AllocationDir))?;
        }
        let mut reaper = Reaper::default();
        for dir in &contents {
            reaper.kill(program::recorded(&AllocationDir(dir.clone()), "")?);
        }
        while !reaper.sweep() {
            if call.wait_cancelled(POLL_INTERVAL) {
                return Err(io::Error::other("cancelled while its processes were ending"));
            }
        }
        // The record goes last, so that a stop that is cut short leaves an instance to stop again.
        for path in contents.iter().filter(|path| **path != record) {
            layout::remove_tree(path)?;
        }
        layout::remove_tree(directory)
    }

    /// Kills and forgets the allocations that it follows in a machine's directory.
    pub(super) fn evict(&self, call: &dyn Call, machine: &Path) -> Result<(), PortError> {
        let mailbox = self.0.state.lock().threads.as_ref().map(|threads| threads.mailbox.clone());
        mailbox.map_or(Ok(()), |mailbox| mailbox.ask(call, Command::Evict(machine.into())).map(drop))
    }

    /// Whether a task of the allocation runs, as far as the records can be read.
    pub(super) fn has_processes(&self, assignment: &Assignment) -> bool {
        let recorded = program::recorded(&AllocationDir::new(self.root(), assignment), "task");
        recorded.unwrap_or_default().iter_mut().any(|process| !process.has_exited())
    }

    /// For an allocation whose end one store has had, and which another wants, as a restored backup may.
    pub(super) fn forget_end(&self, call: &dyn Call, assignment: &Assignment) -> Result<(), PortError> {
        self.mailbox()?.ask(call, Command::ForgetEnd(AllocationDir::name(assignment))).map(drop)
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

    fn reset(&self, reporter: Option<Arc<dyn Listener>>) {
        let old = std::mem::replace(&mut *self.0.state.lock(), State { reporter, threads: None });
        // This joins the threads, so the lock must be free by now.
        drop(old);
    }
}

fn not_attached() -> PortError {
    PortError::Failed("the local runner is not attached".into())
}

/// The calls of a [`Runner`](crate::Runner).
impl Runtime {
    pub(crate) fn check(&self, job: &Job) -> Vec<Problem> {
        refusals::of_job(job, Occasion::Submission, &self.0.options.facilities)
    }

    pub(crate) fn attach(&self, reporter: Arc<dyn Listener>) {
        self.reset(Some(reporter.clone()));
        owner::report_all(&self.0.options.root, &*reporter);
    }

    /// `refusal` says why the allocation cannot run on this host, if it cannot.
    pub(crate) fn start(
        &self,
        call: &dyn Call,
        assignment: &Assignment,
        refusal: impl FnOnce() -> io::Result<Option<String>>,
    ) -> Result<Progress, PortError> {
        // The job may have been submitted while the engine had another runner.
        let groups = assignment.job.groups.iter().enumerate();
        let own = groups.filter(|(_, group)| group.name == assignment.allocation.group);
        let mut tasks = own.clone().flat_map(|(_, group)| &group.tasks);
        if let Some(refusal) = tasks.find_map(|task| self.facilities().refusal_of_driver(task)) {
            return self.mailbox()?.ask(call, Command::Refuse(Box::new(assignment.clone()), refusal));
        }
        let problems: Vec<_> = own
            .flat_map(|(index, group)| {
                refusals::of_group(index, group, Occasion::Start, &self.0.options.facilities)
            })
            .collect();
        if !problems.is_empty() {
            return Err(PortError::Rejected(Problems(problems).to_string().replace('\n', "; ")));
        }
        let command = match refusal()? {
            Some(refusal) => Command::Refuse(Box::new(assignment.clone()), refusal),
            None => Command::Start(Box::new(assignment.clone())),
        };
        self.mailbox()?.ask(call, command)
    }

    pub(crate) fn stop(&self, call: &dyn Call, assignment: &Assignment) -> Result<Progress, PortError> {
        self.mailbox()?.ask(call, Command::Stop(Box::new(assignment.clone())))
    }

    pub(crate) fn stop_stray(&self, call: &dyn Call, stray: &Stray) -> Result<Progress, PortError> {
        // It reports none without the time.
        let Some(created_at) = stray.created_at else { return Ok(Progress::Done) };
        self.mailbox()?.ask(call, Command::StopStray(AllocationDir::name_of(stray.allocation, created_at)))
    }

    pub(crate) fn logs(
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

    pub(crate) fn signal(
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

    pub(crate) fn restart(
        &self,
        call: &dyn Call,
        assignment: &Assignment,
        task: &str,
    ) -> Result<(), PortError> {
        let directory = AllocationDir::name(assignment);
        self.mailbox()?.ask(call, Command::Restart { directory, task: task.into() }).map(drop)
    }

    pub(crate) fn detach(&self) {
        self.reset(None);
    }
}
