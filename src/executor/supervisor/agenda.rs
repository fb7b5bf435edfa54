//! What the supervisor waits for. No call here costs more because more is waited for.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io;
use std::time::Duration;

use crate::executor::program::POLL_INTERVAL;
use crate::model::Timestamp;
use crate::os::poll::Interest;
use crate::os::readiness::Readiness;

/// What needs a look. An allocation goes by a number that is never given again.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Subject {
    /// Commands, and errands that have ended.
    Mail,
    /// Processes that were killed with their machine.
    Reaper,
    Tasks(u64),
    Checks(u64),
}

impl Subject {
    pub(super) fn token(self) -> u64 {
        match self {
            Self::Mail => 0,
            Self::Reaper => 1,
            Self::Tasks(number) => 2 * number + 2,
            Self::Checks(number) => 2 * number + 3,
        }
    }

    pub(super) fn of(token: u64) -> Self {
        match token {
            0 => Self::Mail,
            1 => Self::Reaper,
            _ if token.is_multiple_of(2) => Self::Tasks(token / 2 - 1),
            _ => Self::Checks(token / 2 - 1),
        }
    }
}

pub(super) struct Agenda {
    readiness: Readiness,
    deadlines: BTreeMap<Subject, Timestamp>,
    /// The same, by time.
    timetable: BTreeSet<(Timestamp, Subject)>,
    /// The allocations whose tasks are due a look, in the order in which they became so.
    backlog: VecDeque<u64>,
    in_backlog: BTreeSet<u64>,
}

impl Agenda {
    pub(super) fn new() -> io::Result<Self> {
        let (deadlines, timetable, backlog, in_backlog) = Default::default();
        Ok(Self { readiness: Readiness::new()?, deadlines, timetable, backlog, in_backlog })
    }

    /// Has `wait` name `subject` once, at `deadline` or when one of `interests` is ready. It may do so needlessly.
    pub(super) fn expect<'a>(
        &mut self,
        subject: Subject,
        interests: impl IntoIterator<Item = Interest<'a>>,
        mut deadline: Option<Timestamp>,
        now: Timestamp,
    ) {
        for interest in interests {
            if self.readiness.watch(interest, subject.token()).is_err() {
                // Looking again and again is slower, but as good.
                deadline = deadline.into_iter().chain([now + POLL_INTERVAL]).min();
            }
        }
        self.forget(subject);
        if let Some(deadline) = deadline {
            self.deadlines.insert(subject, deadline);
            self.timetable.insert((deadline, subject));
        }
    }

    pub(super) fn forget(&mut self, subject: Subject) {
        if let Some(deadline) = self.deadlines.remove(&subject) {
            self.timetable.remove(&(deadline, subject));
        }
    }

    /// Names what needs a look. It sleeps until something does, if it `may_sleep` and there is no backlog.
    pub(super) fn wait(&mut self, may_sleep: bool, now: impl Fn() -> Timestamp) -> BTreeSet<Subject> {
        let timeout = match may_sleep && self.backlog.is_empty() {
            true => self.timetable.first().map(|(deadline, _)| deadline.since(now())),
            false => Some(Duration::ZERO),
        };
        let ready = self.readiness.wait(timeout).expect("waiting fails only for a wrong descriptor");
        let (mut due, now) = (BTreeSet::from_iter(ready.into_iter().map(Subject::of)), now());
        while let Some(&(_, subject)) = self.timetable.first().filter(|(deadline, _)| *deadline <= now) {
            self.forget(subject);
            due.insert(subject);
        }
        due
    }

    pub(super) fn add_to_backlog(&mut self, number: u64) {
        if self.in_backlog.insert(number) {
            self.backlog.push_back(number);
        }
    }

    pub(super) fn take_from_backlog(&mut self) -> Option<u64> {
        self.backlog.pop_front().inspect(|number| _ = self.in_backlog.remove(number))
    }
}
