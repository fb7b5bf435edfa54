//! Bounded queues of events. A slow reader is told that it lagged, and never blocks the engine.

use std::collections::VecDeque;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, OnceLock};

use crossbeam::channel::{self, Receiver, Sender};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::model::{Error, Event, EventKind, Index, JobId, MachineId, Result, Topic};
use crate::os::Flag;
use crate::store::{About, Store};

const DEFAULT_CAPACITY: usize = 4096;
const LARGEST_CAPACITY: usize = 1 << 20;
/// A queue keeps room for this many events, and gives back the rest as it is read.
const KEPT_CAPACITY: usize = 16;
/// About how many writes a new subscription catches up with between two turns.
const CATCH_UP_SLICE: usize = 10_000;

/// Which events a subscription gets.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Interest {
    /// Only these topics. If empty, all but `services`.
    pub topics: Vec<Topic>,
    /// Leaves out the events that are about another job, removals included.
    pub job: Option<JobId>,
    /// Leaves out the events that are about another machine, removals included.
    pub machine: Option<MachineId>,
    /// Starts with the present state of each record that changed after this index; zero gives every
    /// record. Unset, it starts with the next change.
    pub since: Option<Index>,
    /// How many events may wait before the reader has lagged; 4,096 if zero.
    pub capacity: usize,
}

impl Interest {
    /// Every event from now on, apart from those of [`Topic::Services`].
    pub fn all() -> Self {
        Self::default()
    }

    /// The events of these topics from now on.
    pub fn topics(topics: impl IntoIterator<Item = Topic>) -> Self {
        Self { topics: topics.into_iter().collect(), ..Self::default() }
    }

    /// Sets `job`.
    pub fn job(self, job: impl Into<JobId>) -> Self {
        Self { job: Some(job.into()), ..self }
    }

    /// Sets `machine`.
    pub fn machine(self, machine: impl Into<MachineId>) -> Self {
        Self { machine: Some(machine.into()), ..self }
    }

    /// Sets `since`.
    pub fn since(mut self, index: Index) -> Self {
        self.since = Some(index);
        self
    }

    /// Sets `capacity`.
    pub fn capacity(mut self, capacity: usize) -> Self {
        self.capacity = capacity;
        self
    }

    pub(super) fn has(&self, topic: Topic) -> bool {
        (self.topics.is_empty() && is_implied(topic)) || self.topics.contains(&topic)
    }

    fn admits(&self, about: &About) -> bool {
        self.job.as_ref().zip(about.job).is_none_or(|(wanted, job)| wanted == job)
            && self.machine.as_ref().zip(about.machine).is_none_or(|(wanted, machine)| wanted == machine)
    }
}

/// Whether a subscription that names no topic gets this one. Services only repeat what allocations say.
pub(super) fn is_implied(topic: Topic) -> bool {
    topic != Topic::Services
}

/// The side of a subscription that the control loop fills.
pub(super) struct Queue {
    pub interest: Interest,
    state: Mutex<State>,
    /// Holds a message, and `flag` is set, while there is an event or the end to read.
    bell: (Sender<()>, Receiver<()>),
    flag: OnceLock<Flag>,
}

#[derive(Default)]
struct State {
    events: VecDeque<Event>,
    /// The index of the newest event queued.
    index: Index,
    /// `Lagged` is queued, and events are dropped until it has been read.
    lagging: bool,
    end: Option<Error>,
}

impl State {
    fn is_readable(&self) -> bool {
        !self.events.is_empty() || self.end.is_some()
    }

    fn room(&self, capacity: usize) -> usize {
        if self.lagging { 0 } else { capacity.saturating_sub(self.events.len()) }
    }

    fn pop(&mut self) -> Option<Event> {
        let event = self.events.pop_front();
        if self.events.capacity() > KEPT_CAPACITY.max(4 * self.events.len()) {
            self.events.shrink_to(KEPT_CAPACITY.max(2 * self.events.len()));
        }
        event
    }

    fn lag(&mut self, since: Index) {
        if !std::mem::replace(&mut self.lagging, true) {
            self.events.push_back(Event { index: self.index, kind: EventKind::Lagged { since } });
        }
    }
}

impl Queue {
    pub(super) fn new(mut interest: Interest) -> Result<Arc<Self>> {
        match interest.capacity {
            0 => interest.capacity = DEFAULT_CAPACITY,
            1..=LARGEST_CAPACITY => {}
            _ => {
                return Err(Error::Limit(format!(
                    "a subscription's capacity may be at most {LARGEST_CAPACITY}"
                )));
            }
        }
        Ok(Arc::new(Self {
            interest,
            state: Mutex::default(),
            bell: channel::bounded(1),
            flag: OnceLock::new(),
        }))
    }

    pub(super) fn pop(&self) -> Result<Option<Event>> {
        self.change(|state| match (state.pop(), &state.end) {
            (None, Some(error)) => Err(error.clone()),
            (event, _) => {
                state.lagging &= !matches!(event, Some(Event { kind: EventKind::Lagged { .. }, .. }));
                Ok(event)
            }
        })
    }

    /// Has a message while there is something to [`pop`](Self::pop).
    pub(super) fn bell(&self) -> &Receiver<()> {
        &self.bell.1
    }

    pub(super) fn descriptor(&self) -> Result<BorrowedFd<'_>> {
        let state = self.state.lock();
        let flag = match self.flag.get() {
            Some(flag) => flag,
            None => {
                let flag = Flag::new()
                    .map_err(|error| Error::Provider(format!("cannot open a descriptor: {error}")))?;
                if state.is_readable() {
                    flag.set();
                }
                self.flag.get_or_init(|| flag)
            }
        };
        Ok(flag.as_fd())
    }

    /// Changes the state, and keeps the bell and the flag in step with it.
    fn change<T>(&self, edit: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let was_readable = state.is_readable();
        let value = edit(&mut state);
        if state.is_readable() {
            let _ = self.bell.0.try_send(());
        }
        match self.flag.get().filter(|_| was_readable != state.is_readable()) {
            Some(flag) if was_readable => flag.clear(),
            Some(flag) => flag.set(),
            None => {}
        }
        value
    }

    /// How many events it takes before the reader has lagged.
    pub(super) fn room(&self) -> usize {
        self.state.lock().room(self.interest.capacity)
    }

    /// Queues the events, until the reader lags. It has in any case if one of index `missed` was left out.
    pub(super) fn offer(&self, mut events: Vec<Event>, missed: Option<Index>) {
        self.change(|state| {
            let room = state.room(self.interest.capacity);
            let missed = events.get(room).map(|it| it.index).or(missed);
            events.truncate(room);
            state.index = events.last().map_or(state.index, |it| it.index);
            // Events are large, so they are not copied for a reader that keeps up.
            match state.events.is_empty() && events.len() > state.events.capacity() {
                true => state.events = events.into(),
                false => state.events.extend(events),
            }
            if let Some(index) = missed {
                state.lag(index.saturating_sub(1));
            }
        });
    }

    pub(super) fn lag(&self, since: Index) {
        self.change(|state| state.lag(since));
    }

    pub(super) fn complete(&self, ticket: u64) {
        self.change(|state| {
            state.events.push_back(Event { index: state.index, kind: EventKind::Completed { ticket } })
        });
    }

    /// What is queued can still be read; after that, readers get `error`.
    pub(super) fn end(&self, error: &Error) {
        self.change(|state| {
            state.end.get_or_insert_with(|| error.clone());
        });
    }
}

/// Fills a new queue with what was written after its `since`, a slice at a time. A record that changes
/// meanwhile comes again, as it would after the subscription had begun.
pub(super) struct CatchUp {
    pub queue: Arc<Queue>,
    /// The last write that it has passed.
    passed: Option<Index>,
    /// The store's index when it began.
    began: Option<Index>,
}

impl CatchUp {
    pub(super) fn new(queue: Arc<Queue>) -> Self {
        Self { passed: queue.interest.since, queue, began: None }
    }

    /// Returns whether the queue has all that it is to get of the past.
    pub(super) fn advance(&mut self, store: &Store) -> bool {
        let (Some(since), interest) = (self.passed, &self.queue.interest) else { return true };
        let began = *self.began.get_or_insert(store.index());
        // A reader that starts from nothing needs no earlier deletions.
        let has = |topic| interest.has(topic);
        if !store.remembers_of(if interest.since == Some(0) { since.max(began) } else { since }, has) {
            self.queue.lag(since);
            return true;
        }
        let (mut passed, mut is_done) = (since, true);
        // What was written after it began is never put off, or it might never be done.
        let slice = store.feed_of(since, has).enumerate().take_while(|(count, entry)| {
            is_done = *count < CATCH_UP_SLICE || entry.index == passed || entry.index > began;
            passed = if is_done { entry.index } else { passed };
            is_done
        });
        let wanted = slice.map(|(_, entry)| entry);
        let wanted = wanted.filter(|it| it.about(has).is_some_and(|it| interest.admits(&it)));
        let mut events = wanted.filter_map(|entry| entry.event());
        let taken = events.by_ref().take(self.queue.room()).collect();
        self.queue.offer(taken, events.next().map(|it| it.index));
        self.passed = Some(passed);
        is_done
    }
}
