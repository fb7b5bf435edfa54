//! The runner's two threads. One follows every process and check; the other removes directories,
//! which may take long.

use std::collections::{BTreeMap, VecDeque};
use std::fs::{File, TryLockError};
use std::io;
use std::os::fd::AsFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};

use crossbeam::channel::{Receiver, Sender, bounded, unbounded};

use super::allocation::{Allocation, Ending};
use super::cleanup::{self, Cleanup};
use super::facilities::Facilities;
use super::layout::AllocationDir;
use super::program::{AllocationContext, POLL_INTERVAL, Reaper};
use super::{finished, kept_data, owner};
use crate::model::{Assignment, ClientStatus, Report, TaskState, TaskStatus, Timestamp};
use crate::os::poll::{Interest, poll};
use crate::os::{self, Flag};
use crate::ports::{Call, PortError, Progress, Reporter};
use crate::store::stop_reason;

/// How long detaching waits for killed scripts, which only the kernel can hold up.
const REAP_TIMEOUT: Duration = Duration::from_secs(2);
/// How many ended allocations are remembered. Each matters only until the engine has heard of its end.
const MAX_ENDED: usize = 4096;

/// What the runner is set up with.
#[derive(Clone)]
pub(super) struct Options {
    pub(super) root: PathBuf,
    pub(super) facilities: Arc<Facilities>,
    pub(super) keep_failed: usize,
}

pub(super) enum Command {
    Start(Box<Assignment>),
    Stop(Box<Assignment>),
    /// Fails it for this reason, and stops whatever an earlier runner started for it.
    Refuse(Box<Assignment>, String),
    /// Stops the allocation whose directory has this name, and reports nothing.
    StopStray(String),
    /// Kills and forgets the allocations in this machine's directory.
    Evict(PathBuf),
    Detach,
}

pub(super) type Answer = Result<Progress, PortError>;

/// The way to send commands.
#[derive(Clone)]
pub(super) struct Mailbox {
    /// Every sender waits for its answer, so the workers bound this queue.
    commands: Sender<(Command, Sender<Answer>)>,
    wake: Arc<Flag>,
}

impl Mailbox {
    fn send(&self, command: Command) -> Receiver<Answer> {
        let (reply, answer) = bounded(1);
        let _ = self.commands.send((command, reply));
        self.wake.set();
        answer
    }

    pub(super) fn ask(&self, call: &dyn Call, command: Command) -> Answer {
        let (cancel, cancelled) = bounded(1);
        let notify = cancel.clone();
        call.on_cancel(Box::new(move || _ = notify.try_send(())));
        let ended = || Err(PortError::Failed("the local runner has ended".into()));
        let answer = self.send(command);
        crossbeam::channel::select_biased! {
            recv(answer) -> answer => answer.unwrap_or_else(|_| ended()),
            recv(cancelled) -> _ => Err(PortError::Failed("cancelled".into())),
        }
    }
}

/// The running threads. Dropping them leaves the workloads running.
pub(super) struct Threads {
    pub(super) mailbox: Mailbox,
    handles: Vec<JoinHandle<()>>,
    /// The root, locked.
    root: File,
}

impl Threads {
    pub(super) fn start(options: &Options, reporter: &Arc<dyn Reporter>) -> io::Result<Self> {
        let root = File::open(&options.root)?;
        let (commands, inbox) = unbounded();
        let wake = Arc::new(Flag::new()?);
        root.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::Error::other(format!("another runner uses {:?}", options.root)),
            TryLockError::Error(error) => error,
        })?;
        let mut threads =
            Self { mailbox: Mailbox { commands, wake: wake.clone() }, handles: Vec::new(), root };

        // It holds at most the allocations that existed.
        let (cleaner, cleanups) = unbounded::<Cleanup>();
        let supervisor = Supervisor {
            options: options.clone(),
            reporter: reporter.clone(),
            cleaner,
            epoch: (Instant::now(), SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()),
            allocations: BTreeMap::new(),
            ended: VecDeque::new(),
            reaper: Reaper::default(),
            is_detaching: false,
        };
        threads.spawn("fleetcore-local", reporter, move |_| supervisor.run(&inbox, &wake))?;
        let options = options.clone();
        threads.spawn("fleetcore-clean", reporter, move |reporter| {
            cleanup::run_all(cleanups, reporter, &options)
        })?;
        Ok(threads)
    }

    fn spawn(
        &mut self,
        name: &str,
        reporter: &Arc<dyn Reporter>,
        run: impl FnOnce(&dyn Reporter) + Send + 'static,
    ) -> io::Result<()> {
        let reporter = reporter.clone();
        self.handles.push(os::spawn(name.into(), move || {
            if catch_unwind(AssertUnwindSafe(|| run(&*reporter))).is_err() {
                reporter
                    .report_failure("a thread of the local runner has panicked, and reports no more".into());
            }
        })?);
        Ok(())
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.mailbox.send(Command::Detach);
        // A reporter may hold the last reference to the runner, and drop it on one of these threads.
        let current = std::thread::current().id();
        if self.handles.iter().all(|handle| handle.thread().id() != current) {
            for handle in self.handles.drain(..) {
                let _ = handle.join();
            }
        }
        let _ = self.root.unlock();
    }
}

struct Entry {
    allocation: Allocation,
    /// Its id may be another allocation's, so the engine hears nothing of it.
    is_stray: bool,
    /// It was stopped with no replacement to come.
    is_unneeded: bool,
    /// Calls of `stop` that are answered only once it is over.
    waiters: Vec<Sender<Answer>>,
}

struct Supervisor {
    options: Options,
    reporter: Arc<dyn Reporter>,
    cleaner: Sender<Cleanup>,
    /// One moment by both clocks. Time runs by the monotonic one, and is stored by the wall's.
    epoch: (Instant, Duration),
    /// By the name of their directory.
    allocations: BTreeMap<String, Entry>,
    /// The names and failures of the latest to end. A call may be repeated while their directories go.
    ended: VecDeque<(String, Option<String>)>,
    reaper: Reaper,
    is_detaching: bool,
}

impl Supervisor {
    fn run(mut self, inbox: &Receiver<(Command, Sender<Answer>)>, wake: &Flag) {
        // Another runner may have had the root since this one was attached.
        owner::report_all(&self.options.root, &*self.reporter);
        // The engine does not ask twice for every stop, so those under way are seen through.
        while !self.is_detaching || self.allocations.values().any(|entry| entry.allocation.is_stopping()) {
            for name in self.wait(wake) {
                self.advance(&name);
            }
            self.reaper.sweep();
            wake.clear();
            for (command, reply) in inbox.try_iter().take(inbox.len()) {
                self.handle(command, &reply);
            }
        }
        for entry in self.allocations.values_mut() {
            entry.allocation.kill_checks(&mut self.reaper);
        }
        let since = Instant::now();
        while !self.reaper.sweep() && since.elapsed() < REAP_TIMEOUT {
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    fn now(&self) -> Timestamp {
        Timestamp::default() + self.epoch.1 + self.epoch.0.elapsed()
    }

    /// Sleeps until there is something to do, and names the allocations that have.
    fn wait(&self, wake: &Flag) -> Vec<String> {
        let allocations = || self.allocations.iter().map(|(name, entry)| (name, &entry.allocation));
        let (owners, mut interests): (Vec<_>, Vec<_>) =
            allocations().flat_map(|(name, it)| it.interests().map(move |interest| (name, interest))).unzip();
        interests.push(Interest::Read(wake.as_fd()));
        let deadline = allocations().filter_map(|(_, allocation)| allocation.deadline).min();
        let look = (!self.reaper.is_empty()).then_some(POLL_INTERVAL);
        let timeout = deadline.map(|deadline| deadline.since(self.now())).into_iter().chain(look).min();
        let ready = poll(&interests, timeout).unwrap_or_else(|_| {
            // Looking at everything is slower, but as good.
            std::thread::sleep(POLL_INTERVAL);
            vec![true; interests.len()]
        });

        let now = self.now();
        let overdue =
            allocations().filter(|(_, it)| it.deadline.is_some_and(|at| at <= now)).map(|(name, _)| name);
        let woken = owners.into_iter().zip(ready).filter_map(|(name, is_ready)| is_ready.then_some(name));
        let mut names: Vec<_> = woken.chain(overdue).cloned().collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    fn advance(&mut self, name: &str) {
        let now = self.now();
        let Some(entry) = self.allocations.get_mut(name) else { return };
        let report = entry.allocation.advance(now);
        if report != Report::new(report.allocation) && !entry.is_stray {
            self.reporter.report(vec![report]);
        }
        if entry.allocation.is_over()
            && let Some(entry) = self.allocations.remove(name)
        {
            self.retire(entry);
        }
    }

    fn retire(&mut self, Entry { allocation, is_stray, is_unneeded, waiters }: Entry) {
        let failure = self.record_end(&allocation);
        let is_finished = allocation.has_done_its_work();
        let AllocationContext { assignment, dir, .. } = allocation.context;
        let id = (!is_stray).then_some(assignment.allocation.id);
        let data_place = id
            .filter(|_| !is_unneeded && assignment.group().ephemeral_disk.is_kept())
            .map(|id| kept_data::place(&self.options.root, self.reporter.fleet_id(), &assignment, id));
        let _ = self.cleaner.send(Cleanup { id, dir, failure, is_finished, data_place, waiters });
    }

    /// Notes that it has ended, and gives its failure.
    fn record_end(&mut self, allocation: &Allocation) -> Option<String> {
        let failure = match allocation.ending() {
            Some(Ending::Failed(message)) => Some(message.clone()),
            _ => None,
        };
        self.ended.truncate(MAX_ENDED - 1);
        self.ended.push_front((AllocationDir::name(&allocation.context.assignment), failure.clone()));
        failure
    }

    /// The failure, or none, of an allocation that has lately ended.
    fn recent_end(&self, name: &str) -> Option<Option<String>> {
        self.ended.iter().find(|(ended, _)| ended == name).map(|(_, failure)| failure.clone())
    }

    fn handle(&mut self, command: Command, reply: &Sender<Answer>) {
        let answer = match command {
            _ if self.is_detaching => return,
            Command::Start(assignment) => Some(self.start(*assignment)),
            Command::Stop(assignment) => self.stop(*assignment, reply).transpose(),
            Command::Refuse(assignment, reason) => Some(self.refuse(*assignment, reason)),
            Command::StopStray(name) => Some(self.stop_stray(&name)),
            Command::Evict(machine) => {
                self.evict(&machine);
                Some(Ok(Progress::Done))
            }
            Command::Detach => {
                self.is_detaching = true;
                for Entry { allocation, .. } in self.allocations.values_mut() {
                    allocation.skip_shutdown_delays();
                    allocation.deadline = allocation.is_stopping().then(Timestamp::default);
                }
                None
            }
        };
        if let Some(answer) = answer {
            let _ = reply.send(answer);
        }
    }

    fn find(&self, name: &str) -> io::Result<Option<AllocationDir>> {
        owner::find(&self.options.root, self.reporter.fleet_id(), name)
    }

    fn open(&mut self, assignment: Assignment, dir: AllocationDir) -> io::Result<&mut Entry> {
        let name = AllocationDir::name(&assignment);
        let context = AllocationContext::new(assignment, dir, self.options.facilities.clone());
        let allocation = Allocation::open(context, self.now())?;
        let entry = Entry { allocation, is_stray: false, is_unneeded: false, waiters: Vec::new() };
        Ok(self.allocations.entry(name).insert_entry(entry).into_mut())
    }

    /// Processes that exist are followed even if this fails, as on a full disk.
    fn renew_owner(&self, dir: &AllocationDir, assignment: &Assignment) {
        if let Err(error) = owner::save(dir, self.reporter.fleet_id(), assignment) {
            os::with_host_signals(|| log::warn!("cannot write {:?}: {error}", dir.owner()));
        }
    }

    /// The engine takes a rejection for a failure only while the allocation is pending.
    fn reject(&self, assignment: &Assignment, message: String) -> Answer {
        if assignment.allocation.status != ClientStatus::Pending {
            let report = Report::new(assignment.allocation.id).status(ClientStatus::Failed);
            self.reporter.report(vec![report.message(&message)]);
        }
        Err(PortError::Rejected(message))
    }

    fn start(&mut self, assignment: Assignment) -> Answer {
        let name = AllocationDir::name(&assignment);
        if let Some(failure) = self.recent_end(&name) {
            return failure.map_or(Ok(Progress::Pending), |message| Err(PortError::Rejected(message)));
        }
        let followed = self.allocations.get(&name).map(|entry| &entry.allocation.context);
        if let Some(context) = followed.filter(|context| context.assignment.job != assignment.job) {
            self.renew_owner(&context.dir, &assignment);
        }
        if let Some(entry) = self.allocations.get_mut(&name) {
            entry.allocation.update(assignment);
        } else if self.repeat_success(&assignment)? {
            return Ok(Progress::Pending);
        } else if let Some(dir) = self.find(&name)? {
            if Ending::load(&dir)?.is_none() {
                dir.create(&assignment)?;
                self.renew_owner(&dir, &assignment);
            }
            self.open(assignment, dir)?;
        } else {
            let dir = AllocationDir::new(&self.options.root, &assignment);
            if let Some(Ending::Failed(message)) = Ending::load(&dir.failed_dir())? {
                return self.reject(&assignment, message);
            }
            if dir.0.is_dir() {
                return self.reject(&assignment, format!("{:?} is another fleet's", dir.0));
            }
            let cannot = |error| PortError::Failed(format!("cannot create {:?}: {error}", dir.0));
            kept_data::take(&self.options.root, self.reporter.fleet_id(), &assignment, &dir)
                .map_err(cannot)?;
            dir.create(&assignment).map_err(cannot)?;
            owner::save(&dir, self.reporter.fleet_id(), &assignment).map_err(cannot)?;
            self.open(assignment, dir)?;
        }
        if let Some(entry) = self.allocations.get_mut(&name) {
            entry.allocation.fail_if_cut_short();
        }
        self.advance(&name);
        let runs = self.allocations.get(&name).is_some_and(|entry| entry.allocation.ending().is_none());
        Ok(if runs { Progress::Done } else { Progress::Pending })
    }

    /// Reports again that it has done its work, if it has and an earlier engine did not hear.
    fn repeat_success(&self, assignment: &Assignment) -> io::Result<bool> {
        let dir = AllocationDir::new(&self.options.root, assignment);
        if !assignment.job.job_type().finishes() || !finished::contains(self.reporter.fleet_id(), &dir)? {
            return Ok(false);
        }
        let left_over = self.find(&AllocationDir::name(assignment))?;
        let allocation = &assignment.allocation;
        let mut report = Report::new(allocation.id).status(ClientStatus::Complete);
        for task in &assignment.group().tasks {
            let restarts =
                allocation.tasks.iter().find(|it| it.name == task.name).map_or(0, |it| it.restarts);
            report.tasks.push(TaskState { restarts, ..TaskState::new(&task.name, TaskStatus::Complete) });
        }
        self.reporter.report(vec![report]);
        if let Some(dir) = left_over {
            let _ = self.cleaner.send(Cleanup::new(allocation.id, dir));
        }
        Ok(true)
    }

    fn refuse(&mut self, assignment: Assignment, reason: String) -> Answer {
        let name = AllocationDir::name(&assignment);
        let entry = match self.allocations.get_mut(&name) {
            Some(entry) => entry,
            None => match self.find(&name)?.filter(|_| self.recent_end(&name).is_none()) {
                Some(dir) => self.open(assignment, dir)?,
                None => return self.reject(&assignment, reason),
            },
        };
        entry.allocation.fail(reason);
        self.advance(&name);
        Ok(Progress::Pending)
    }

    /// It goes as any allocation does, with its own signals, time-outs and poststop tasks.
    fn stop_stray(&mut self, name: &str) -> Answer {
        if self.allocations.contains_key(name) {
            return Ok(Progress::Pending);
        }
        let Some(dir) = self.find(name)?.filter(|_| self.recent_end(name).is_none()) else {
            return Ok(Progress::Done);
        };
        let assignment = match owner::load(&dir, self.reporter.fleet_id())? {
            None => owner::infer(&dir, self.reporter.fleet_id(), &mut self.reaper)?,
            known => known,
        };
        let Some(assignment) = assignment else {
            return Err(PortError::Rejected(format!("{:?} is no record of this fleet", dir.owner())));
        };
        let now = self.now();
        let entry = self.open(assignment, dir)?;
        entry.is_stray = true;
        entry.allocation.stop(now);
        self.advance(name);
        Ok(Progress::Pending)
    }

    /// Gives no answer if `reply` will get one later.
    fn stop(
        &mut self,
        assignment: Assignment,
        reply: &Sender<Answer>,
    ) -> Result<Option<Progress>, PortError> {
        let name = AllocationDir::name(&assignment);
        // The engine ignores reports about an allocation that has ended, so it needs the answer.
        let must_wait = assignment.allocation.status.is_terminal();
        let is_unneeded = assignment.allocation.desired_description == stop_reason::NOT_NEEDED;
        if !self.allocations.contains_key(&name) {
            let Some(dir) = self.find(&name)? else {
                return Ok(Some(Progress::Done));
            };
            if let Some(failure) = self.recent_end(&name) {
                let waiters = Vec::from_iter(must_wait.then(|| reply.clone()));
                let _ = self.cleaner.send(Cleanup {
                    failure,
                    waiters,
                    ..Cleanup::new(assignment.allocation.id, dir)
                });
            } else {
                self.open(assignment, dir)?;
            }
        }
        let now = self.now();
        if let Some(entry) = self.allocations.get_mut(&name) {
            entry.is_unneeded = is_unneeded;
            entry.allocation.stop(now);
            if must_wait {
                entry.waiters.push(reply.clone());
            }
        }
        self.advance(&name);
        Ok((!must_wait).then_some(Progress::Pending))
    }

    fn evict(&mut self, machine: &std::path::Path) {
        let is_there = |_: &String, entry: &mut Entry| entry.allocation.context.dir.machine() == machine;
        for (_, Entry { mut allocation, is_stray, waiters, .. }) in
            Vec::from_iter(self.allocations.extract_if(.., is_there))
        {
            self.record_end(&allocation);
            allocation.kill_checks(&mut self.reaper);
            allocation.kill_tasks(&mut self.reaper);
            let status = match allocation.ending() {
                None => ClientStatus::Lost,
                Some(Ending::Failed(_)) => ClientStatus::Failed,
                Some(_) => ClientStatus::Complete,
            };
            let report = Report::new(allocation.context.assignment.allocation.id).status(status);
            if !is_stray {
                self.reporter.report(vec![report.message("its machine was stopped")]);
            }
            for waiter in waiters {
                let _ = waiter.send(Ok(Progress::Done));
            }
        }
    }
}
