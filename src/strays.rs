//! Judges what the runner has found running: what is in no record is reported, and stopped once the
//! store is declared complete.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use crate::control::{AT_ONCE, Controller, OnError, Timers, Turn, announce_failure, backoff};
use crate::model::{Notice, NoticeKind, Stray, Timestamp};
use crate::ports::{PortError, Progress};
use crate::store::{Change, Presence, Store};

const COMPONENT: &str = "strays";
/// Stops that hang leave most threads to the allocations that are wanted.
const MOST_IN_FLIGHT: usize = 64;
/// No store has given more, and an export may not have many more.
const HIGHEST_ID: u64 = 1 << 52;
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(crate) enum Outcome {
    /// All that the runner has had no call about.
    Found(Vec<Stray>),
    Stopped(Stray, Result<Progress, PortError>),
}

#[derive(PartialEq)]
enum Verdict {
    /// It is this store's, and the runner gets a call about it.
    Known,
    /// The store's allocation of that id may run, and nothing says whether this is it.
    Undecided,
    /// It is this store's, and has ended. A deposed leader may have started it late.
    Ended,
    Unknown,
}

fn judge(store: &Store, stray: &Stray) -> Verdict {
    let ids_are_unique = store.fleet().inherited.is_none();
    let Some(record) = store.allocations.get(stray.allocation) else {
        let was_ours = ids_are_unique && store.allocations.was_deleted(stray.allocation);
        return if was_ours { Verdict::Ended } else { Verdict::Unknown };
    };
    let may_run = record.presence() != Presence::Gone;
    match stray.created_at {
        Some(time) if time != record.created_at => Verdict::Unknown,
        Some(_) if may_run => Verdict::Known,
        None if may_run => Verdict::Undecided,
        None if !ids_are_unique => Verdict::Unknown,
        _ => Verdict::Ended,
    }
}

pub(crate) fn is_unknown(store: &Store, stray: &Stray) -> bool {
    judge(store, stray) == Verdict::Unknown
}

/// A clock that starts anew, as the manual one does, may reach a stray's time. An allocation that was
/// given its id at that moment could not be told from it.
fn avoid_ids(turn: &mut Turn, strays: &[Stray]) {
    let ahead = strays.iter().filter(|it| it.created_at >= Some(turn.now) && it.allocation.0 < HIGHEST_ID);
    if let Some(last) = ahead.map(|it| it.allocation).max()
        && turn.store.fleet().inherited.is_some()
    {
        turn.store.skip_allocation_ids(last);
    }
}

#[derive(Default)]
struct Case {
    is_announced: bool,
    /// How many calls have not got rid of it.
    attempts: u32,
    is_rejected: bool,
}

#[derive(Default)]
pub(crate) struct StrayStopper {
    on_error: OnError,
    pub stopped: bool,
    found: BTreeMap<Stray, Case>,
    due: Timers<Stray>,
    /// Those that are to be stopped as soon as a call is free, by how many have been in vain.
    waiting: BTreeSet<(u32, Stray)>,
    in_flight: BTreeSet<Stray>,
    effects: VecDeque<Stray>,
}

impl StrayStopper {
    pub(crate) fn new(on_error: OnError) -> Self {
        Self { on_error, ..Self::default() }
    }

    pub(crate) fn strays(&self, store: &Store) -> Vec<Stray> {
        self.found.keys().filter(|stray| is_unknown(store, stray)).cloned().collect()
    }

    fn wake_all(&mut self) {
        for stray in self.found.keys() {
            self.due.set(stray.clone(), AT_ONCE);
        }
    }

    fn can_call(&self) -> bool {
        !self.stopped && self.in_flight.len() < MOST_IN_FLIGHT && !self.waiting.is_empty()
    }

    /// Whether it is to be stopped.
    fn look(&mut self, turn: &mut Turn, stray: &Stray) -> bool {
        let Some(case) = self.found.get_mut(stray) else { return false };
        let is_marked_to_stop = match judge(turn.store, stray) {
            Verdict::Known => {
                self.found.remove(stray);
                return false;
            }
            Verdict::Undecided => false,
            Verdict::Ended => true,
            Verdict::Unknown => {
                let complete = turn.store.fleet().complete;
                if !std::mem::replace(&mut case.is_announced, true) {
                    let fate = if complete { "" } else { " once the store is declared complete" };
                    let message = format!("the runner has this, and no record does; it is stopped{fate}");
                    turn.notices.push(Notice::new(NoticeKind::StrayFound, &stray.name, message));
                }
                complete
            }
        };
        is_marked_to_stop && !case.is_rejected && !self.in_flight.contains(stray)
    }

    fn settle(&mut self, turn: &mut Turn, stray: Stray, result: Result<Progress, PortError>) {
        self.in_flight.remove(&stray);
        if result == Ok(Progress::Done) {
            self.found.remove(&stray);
        }
        let Some(case) = self.found.get_mut(&stray) else { return };
        if let Err(error) = result {
            case.is_rejected = matches!(error, PortError::Rejected(_));
            let message = format!("stopping failed: {error}");
            self.stopped |=
                announce_failure(turn, self.on_error, COMPONENT, &stray.name, &message).is_break();
        }
        case.attempts += 1;
        self.due.set(stray, turn.now + backoff(FIRST_RETRY, LONGEST_RETRY, case.attempts, turn.random));
    }
}

impl Controller for StrayStopper {
    type Effect = Stray;
    type Outcome = Outcome;

    /// What the runner has found is not in the store, so it is kept. A refused turn drops its notices.
    fn reset(&mut self, _: &Store, _: Timestamp) {
        self.in_flight.clear();
        self.effects.clear();
        for case in self.found.values_mut() {
            case.is_announced = false;
        }
        self.wake_all();
    }

    fn observe(&mut self, _: &Store, change: &Change, _: Timestamp) {
        match change {
            Change::Fleet(..) => self.wake_all(),
            Change::Allocation(id, _) if !self.found.is_empty() => {
                let from = self.found.range(Stray::new(*id, None, "")..);
                for (stray, _) in from.take_while(|(stray, _)| stray.allocation == *id) {
                    if self.due.get(stray).is_none() {
                        self.due.set(stray.clone(), AT_ONCE);
                    }
                }
            }
            _ => {}
        }
    }

    fn handle(&mut self, turn: &mut Turn, outcome: Outcome) {
        match outcome {
            Outcome::Stopped(stray, result) => self.settle(turn, stray, result),
            Outcome::Found(strays) => {
                avoid_ids(turn, &strays);
                let mut before = std::mem::take(&mut self.found);
                for stray in BTreeSet::from_iter(strays) {
                    let case = before.remove(&stray).unwrap_or_else(|| {
                        self.due.set(stray.clone(), AT_ONCE);
                        Case::default()
                    });
                    self.found.insert(stray, case);
                }
            }
        }
    }

    fn step(&mut self, turn: &mut Turn) {
        while let Some(stray) = self.due.take(turn) {
            if self.look(turn, &stray) {
                self.waiting.insert((self.found[&stray].attempts, stray));
            }
        }
        while self.can_call()
            && turn.spend()
            && let Some((_, stray)) = self.waiting.pop_first()
        {
            if self.look(turn, &stray) {
                self.in_flight.insert(stray.clone());
                self.effects.push_back(stray);
            }
        }
    }

    fn poll_effect(&mut self) -> Option<Stray> {
        self.effects.pop_front()
    }

    fn deadline(&self) -> Option<Timestamp> {
        if self.can_call() { Some(AT_ONCE) } else { self.due.next() }
    }
}
