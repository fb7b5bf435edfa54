//! Blocking queries.
//!
//! However many wait, the engine has one subscriber for them, and none when none does. One of the waiting threads
//! reads it and wakes only those that an event concerns. When that thread leaves, another takes over.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam::channel::{self, Sender};
use parking_lot::Mutex;

use super::exchange::{Caller, Exchange};
use super::http::{Outcome, Response};
use crate::{
    AllocationId, Call, DeploymentId, Error, EvaluationId, EventKind, Index, Interest, JobId, MachineId,
    Removed, Subscription, Topic, Wait,
};

const LONGEST_WAIT: Duration = Duration::from_secs(300);
/// The reader lets events gather for this long, so that a busy engine does not wake it for each.
const GATHERING: Duration = Duration::from_millis(2);
pub(super) const TOPICS: [Topic; 7] = [
    Topic::Jobs,
    Topic::Deployments,
    Topic::Allocations,
    Topic::Evaluations,
    Topic::Machines,
    Topic::Services,
    Topic::Variables,
];

/// What an answer depends on.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Subject {
    All(Topic),
    OfJob(Topic, JobId),
    OfMachine(Topic, MachineId),
    Allocation(AllocationId),
    Deployment(DeploymentId),
    Evaluation(EvaluationId),
    /// A service or a variable, with its namespace.
    Named(Topic, String, String),
}

fn subjects(event: &EventKind) -> Vec<Subject> {
    use Subject::{Named, OfJob, OfMachine};
    let Some(topic) = event.topic() else { return Vec::new() };
    let of_job = |job: &JobId| OfJob(topic, job.clone());
    let named = |namespace: &String, name: &String| Named(topic, namespace.clone(), name.clone());
    let mut all = match event {
        EventKind::Job(it) => vec![of_job(&it.id)],
        EventKind::Removed(Removed::Job(job)) => TOPICS.map(|topic| OfJob(topic, job.clone())).into(),
        EventKind::Deployment(it) => vec![of_job(&it.job), Subject::Deployment(it.id)],
        EventKind::Removed(Removed::Deployment(id)) => vec![Subject::Deployment(*id)],
        EventKind::Allocation(it) => {
            vec![of_job(&it.job), OfMachine(topic, it.machine.clone()), Subject::Allocation(it.id)]
        }
        EventKind::Removed(Removed::Allocation(id)) => vec![Subject::Allocation(*id)],
        EventKind::Evaluation(it) => vec![of_job(&it.job), Subject::Evaluation(it.id)],
        EventKind::Removed(Removed::Evaluation(id)) => vec![Subject::Evaluation(*id)],
        EventKind::Machine(it) => vec![OfMachine(topic, it.id.clone())],
        EventKind::Removed(Removed::Machine(id)) => vec![OfMachine(topic, id.clone())],
        EventKind::Service(it) => vec![named(&it.job.namespace, &it.name)],
        EventKind::Removed(Removed::Service(it)) => vec![named(&it.namespace, &it.name)],
        EventKind::Variable(it) => vec![named(&it.namespace, &it.path)],
        EventKind::Removed(Removed::Variable(it)) => vec![named(&it.namespace, &it.path)],
        _ => Vec::new(),
    };
    all.push(Subject::All(topic));
    all
}

#[derive(Default)]
pub(super) struct Waits(Mutex<State>);

#[derive(Default)]
struct State {
    events: Option<Arc<Subscription>>,
    arrivals: u64,
    /// By arrival. The first reads the events.
    waiters: BTreeMap<u64, Waiter>,
    by_subject: BTreeMap<Subject, Vec<u64>>,
}

struct Waiter {
    since: Index,
    is_due: bool,
    bell: Sender<()>,
}

impl State {
    fn wake(&mut self, event: &crate::Event) {
        let numbers = match event.kind {
            EventKind::Lagged { .. } => Vec::from_iter(self.waiters.keys().copied()),
            _ => subjects(&event.kind)
                .iter()
                .filter_map(|it| self.by_subject.get(it))
                .flatten()
                .copied()
                .collect(),
        };
        for number in numbers {
            if let Some(waiter) = self.waiters.get_mut(&number).filter(|it| it.since < event.index) {
                waiter.is_due = true;
                let _ = waiter.bell.try_send(());
            }
        }
    }
}

/// A waiter's entry, until it is dropped.
struct Entry<'a> {
    waits: &'a Waits,
    number: u64,
    subjects: &'a [Subject],
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        let state = &mut *self.waits.0.lock();
        state.waiters.remove(&self.number);
        for subject in self.subjects {
            let Some(numbers) = state.by_subject.get_mut(subject) else { continue };
            numbers.retain(|it| *it != self.number);
            if numbers.is_empty() {
                state.by_subject.remove(subject);
            }
        }
        match state.waiters.first_key_value() {
            Some((first, waiter)) if *first > self.number => _ = waiter.bell.try_send(()),
            Some(_) => {}
            None => state.events = None,
        }
    }
}

impl Caller {
    /// Waits until one of the subjects may have changed after the index `since`, or until the deadline.
    pub(super) fn wait_for(&self, subjects: &[Subject], since: Index, deadline: Instant) -> Outcome<()> {
        let (waits, _place) = (&self.api.waits, self.api.open_waits.take()?);
        let (bell, rung) = channel::bounded(1);
        let (entry, is_subscribed) = {
            let state = &mut *waits.0.lock();
            state.arrivals += 1;
            state.waiters.insert(state.arrivals, Waiter { since, is_due: false, bell: bell.clone() });
            for subject in subjects {
                state.by_subject.entry(subject.clone()).or_default().push(state.arrivals);
            }
            (Entry { waits, number: state.arrivals, subjects }, state.events.is_some())
        };
        if !is_subscribed {
            let events = self.engine.subscribe(Interest::topics(TOPICS).capacity(1 << 16))?;
            waits.0.lock().events.get_or_insert(Arc::new(events));
        }
        // Whatever comes after this is an event. To answer early is never wrong.
        let past = self.engine.changes(since, 0)?;
        let is_concerned =
            |it: &crate::Event| self::subjects(&it.kind).iter().any(|it| subjects.contains(it));
        if past.more || since < past.deletions_known_from || past.events.iter().any(is_concerned) {
            return Ok(());
        }
        self.gone.on_cancel(Box::new(move || _ = bell.try_send(())));
        loop {
            let state = waits.0.lock();
            if state.waiters[&entry.number].is_due || Instant::now() >= deadline {
                return Ok(());
            }
            let events = state.events.clone().filter(|_| state.waiters.keys().next() == Some(&entry.number));
            drop(state);
            match events {
                _ if self.gone.is_cancelled() => return Err(Error::Cancelled.into()),
                Some(events) => self.read_events(&events, entry.number, deadline)?,
                None => _ = rung.recv_deadline(deadline),
            }
        }
    }

    fn read_events(&self, events: &Subscription, number: u64, deadline: Instant) -> crate::Result<()> {
        let wait = Wait::from(&self.gone).timeout(deadline.saturating_duration_since(Instant::now()));
        let mut next = match events.next(wait) {
            Err(Error::TimedOut(_)) => None,
            other => Some(other?),
        };
        while let Some(event) = next {
            let state = &mut *self.api.waits.0.lock();
            state.wake(&event);
            if state.waiters[&number].is_due || Instant::now() >= deadline {
                return Ok(());
            }
            next = events.try_next()?;
        }
        self.gone.wait_cancelled(GATHERING);
        Ok(())
    }
}

fn index_of(response: &Response) -> Index {
    response.header("X-Nomad-Index").and_then(|it| it.parse().ok()).unwrap_or(0)
}

impl Exchange<'_> {
    /// The index that the client has seen, and until when it waits for a later one.
    fn blocking(&self) -> Outcome<Option<(Index, Instant)>> {
        let wait =
            self.duration("wait")?.filter(|it| !it.is_zero()).unwrap_or(LONGEST_WAIT).min(LONGEST_WAIT);
        Ok(self.number("index")?.filter(|it| *it > 0).map(|index| (index, Instant::now() + wait)))
    }

    /// For an answer that has the store's index: waits as the request asks, and then gives that index.
    pub(super) fn block_on(&self, subjects: &[Subject]) -> Outcome<Index> {
        if let Some((seen, deadline)) = self.blocking()? {
            // An empty store's index is shown as 1.
            self.wait_for(subjects, if seen == 1 && self.index() == 0 { 0 } else { seen }, deadline)?;
        }
        Ok(self.index())
    }

    /// For an answer that has its record's index. While there is no such record, it has the store's.
    pub(super) fn block_on_record(&self, subject: Subject, answer: impl Fn() -> Outcome) -> Outcome {
        let index = self.index();
        let first = answer();
        let Some((seen, deadline)) = self.blocking()? else { return first };
        match &first {
            Err(failure) if failure.status == 404 => self.wait_for(&[subject], seen.min(index), deadline)?,
            Ok(response) if index_of(response) <= seen => {
                self.wait_for(&[subject], index.max(seen), deadline)?
            }
            _ => return first,
        }
        self.schedules.take();
        answer()
    }
}
