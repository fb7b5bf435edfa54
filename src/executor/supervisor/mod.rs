//! The thread that follows every process and check.
//!
//! Starting and stopping processes is slow, and hundreds may be due at once. That work therefore waits in a
//! backlog and is done in short slices, between which every check that is due gets its look.

mod agenda;
mod commands;
mod threads;

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use crossbeam::channel::{Receiver, Sender};

use self::agenda::{Agenda, Subject};
pub(super) use self::threads::{Answer, Command, Mailbox, Threads};
use super::allocation::{Allocation, Ending};
use super::cleanup::Cleanup;
use super::docker::Sweeper;
use super::errands::{Errands, Pools};
use super::facilities::Facilities;
use super::layout::AllocationDir;
use super::listener::Listener;
use super::probe::Means;
use super::program::{AllocationContext, POLL_INTERVAL, Reaper};
use super::{owner, tls};
use crate::model::{Assignment, Report, Timestamp};
use crate::os::Flag;
use crate::os::poll::Interest;

/// How long commands and the backlog may keep the checks waiting, besides the last piece of work.
const SLICE: Duration = Duration::from_millis(10);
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

struct Entry {
    allocation: Allocation,
    /// What the agenda knows it by.
    number: u64,
    /// It was stopped with no replacement to come.
    is_unneeded: bool,
    /// Calls of `stop` that are answered only once it is over.
    waiters: Vec<Sender<Answer>>,
}

struct Supervisor {
    options: Options,
    reporter: Arc<dyn Listener>,
    cleaner: Sender<Cleanup>,
    pools: Arc<Pools>,
    tls: Arc<tls::Clients>,
    agenda: Agenda,
    /// One moment by both clocks. Time runs by the monotonic one, and is stored by the wall's.
    epoch: (Instant, Duration),
    /// By the name of their directory.
    allocations: BTreeMap<String, Entry>,
    /// Those names, by their entries' numbers.
    names: BTreeMap<u64, String>,
    next_number: u64,
    /// The failures of the latest to end, by name. A call may be repeated while their directories go.
    ended: BTreeMap<String, Option<String>>,
    /// Their names, oldest first.
    ended_order: VecDeque<String>,
    reaper: Reaper,
    _sweeper: Option<Sweeper>,
    is_detaching: bool,
}

impl Supervisor {
    fn new(
        options: Options,
        reporter: Arc<dyn Listener>,
        cleaner: Sender<Cleanup>,
        pools: Arc<Pools>,
    ) -> io::Result<Self> {
        let engine = options.facilities.engine.as_ref();
        Ok(Self {
            _sweeper: engine.map(|it| Sweeper::start(it, &options.root, reporter.clone())).transpose()?,
            options,
            reporter,
            cleaner,
            pools,
            tls: Arc::default(),
            agenda: Agenda::new()?,
            epoch: (Instant::now(), SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()),
            allocations: BTreeMap::new(),
            names: BTreeMap::new(),
            next_number: 0,
            ended: BTreeMap::new(),
            ended_order: VecDeque::new(),
            reaper: Reaper::default(),
            is_detaching: false,
        })
    }

    fn run(mut self, inbox: &Receiver<(Command, Sender<Answer>)>, wake: &Flag) {
        // Another runner may have had the root since this one was attached.
        owner::report_all(&self.options.root, &*self.reporter);
        self.look_at(Subject::Mail, wake);
        // The engine does not ask twice for every stop, so those under way are seen through.
        while !self.is_detaching || self.allocations.values().any(|entry| entry.allocation.is_stopping()) {
            let epoch = self.epoch;
            for subject in self.agenda.wait(inbox.is_empty(), || time_since(epoch)) {
                self.look_at(subject, wake);
            }
            self.work_for_a_slice(inbox);
        }
        for entry in self.allocations.values_mut() {
            entry.allocation.kill_scripts(&mut self.reaper);
        }
        // This cancels the downloads.
        self.allocations.clear();
        let since = Instant::now();
        while !self.reaper.sweep() && since.elapsed() < REAP_TIMEOUT {
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    fn now(&self) -> Timestamp {
        time_since(self.epoch)
    }

    fn look_at(&mut self, subject: Subject, wake: &Flag) {
        match subject {
            Subject::Mail => {
                wake.clear();
                self.agenda.expect(subject, [Interest::Read(wake.as_fd())], None, self.now());
                for token in self.pools.take_finished() {
                    self.look_at(Subject::of(token), wake);
                }
            }
            Subject::Reaper => self.sweep(),
            Subject::Tasks(number) => self.agenda.add_to_backlog(number),
            Subject::Checks(number) => self.advance_checks(number),
        }
    }

    /// Commands and the backlog take turns.
    fn work_for_a_slice(&mut self, inbox: &Receiver<(Command, Sender<Answer>)>) {
        let since = Instant::now();
        loop {
            let (command, number) = (inbox.try_recv().ok(), self.agenda.take_from_backlog());
            let is_idle = command.is_none() && number.is_none();
            if let Some(name) = number.and_then(|number| self.names.get(&number).cloned()) {
                self.advance(&name);
            }
            if let Some((command, reply)) = command {
                self.handle(command, &reply);
            }
            if is_idle || since.elapsed() >= SLICE {
                return;
            }
        }
    }

    fn sweep(&mut self) {
        let next = (!self.reaper.sweep()).then(|| self.now() + POLL_INTERVAL);
        self.agenda.expect(Subject::Reaper, [], next, self.now());
    }

    fn advance(&mut self, name: &str) {
        let now = self.now();
        let Some(Entry { allocation, number, .. }) = self.allocations.get_mut(name) else { return };
        let reports = allocation.advance(now);
        send(&*self.reporter, allocation, reports);
        if !allocation.is_over() {
            let checks = &allocation.checks;
            self.agenda.expect(
                Subject::Tasks(*number),
                allocation.interests(),
                allocation.deadline(now),
                now,
            );
            self.agenda.expect(Subject::Checks(*number), checks.interests(), checks.deadline(now), now);
        } else if let Some(entry) = self.remove(name) {
            self.retire(entry);
        }
    }

    fn advance_checks(&mut self, number: u64) {
        let now = self.now();
        let entry = self.names.get(&number).and_then(|name| self.allocations.get_mut(name));
        let Some(Entry { allocation, .. }) = entry else { return };
        if allocation.ending().is_some() {
            return self.agenda.add_to_backlog(number);
        }
        let (report, restarts_tasks) = allocation.advance_checks(now);
        send(&*self.reporter, allocation, vec![report]);
        let checks = &allocation.checks;
        self.agenda.expect(Subject::Checks(number), checks.interests(), checks.deadline(now), now);
        if restarts_tasks {
            self.agenda.add_to_backlog(number);
        }
    }

    fn open(&mut self, assignment: Assignment, dir: AllocationDir) -> io::Result<&mut Entry> {
        let (name, number) = (AllocationDir::name(&assignment), self.next_number);
        self.next_number += 1;
        let errands = |subject: Subject| Errands { pools: self.pools.clone(), token: subject.token() };
        let means = Means { errands: errands(Subject::Checks(number)), tls: self.tls.clone() };
        let context = AllocationContext::new(assignment, dir, self.options.facilities.clone());
        let allocation = Allocation::open(context, errands(Subject::Tasks(number)), means, self.now())?;
        self.names.insert(number, name.clone());
        let entry = Entry { allocation, number, is_unneeded: false, waiters: Vec::new() };
        Ok(self.allocations.entry(name).insert_entry(entry).into_mut())
    }

    fn remove(&mut self, name: &str) -> Option<Entry> {
        let entry = self.allocations.remove(name)?;
        self.names.remove(&entry.number);
        self.agenda.forget(Subject::Tasks(entry.number));
        self.agenda.forget(Subject::Checks(entry.number));
        Some(entry)
    }

    fn retire(&mut self, Entry { allocation, is_unneeded, waiters, .. }: Entry) {
        let failure = self.record_end(&allocation);
        let (is_finished, is_stray) = (allocation.has_done_its_work(), allocation.is_stray);
        let AllocationContext { assignment, dir, .. } = allocation.context;
        let cleanup = Cleanup { assignment, dir, failure, is_stray, is_finished, is_unneeded, waiters };
        let _ = self.cleaner.send(cleanup);
    }

    /// Notes that it has ended, and gives its failure.
    fn record_end(&mut self, allocation: &Allocation) -> Option<String> {
        let failure = match allocation.ending() {
            Some(Ending::Failed(message)) => Some(message.clone()),
            _ => None,
        };
        let name = AllocationDir::name(&allocation.context.assignment);
        if self.ended.insert(name.clone(), failure.clone()).is_none() {
            self.ended_order.push_back(name);
        }
        if self.ended.len() > MAX_ENDED
            && let Some(oldest) = self.ended_order.pop_front()
        {
            self.ended.remove(&oldest);
        }
        failure
    }

    /// The failure, or none, of an allocation that has lately ended.
    fn recent_end(&self, name: &str) -> Option<Option<String>> {
        self.ended.get(name).cloned()
    }
}

fn time_since((instant, wall): (Instant, Duration)) -> Timestamp {
    Timestamp::default() + wall + instant.elapsed()
}

/// Sends those that say something.
fn send(reporter: &dyn Listener, allocation: &Allocation, mut reports: Vec<Report>) {
    reports.retain(|report| *report != Report::new(report.allocation));
    if !reports.is_empty() && !allocation.is_stray {
        reporter.report(&allocation.context.assignment, reports);
    }
}
