//! Remembers what allocations' templates have read, so that their runner hears when it changes.
//!
//! None of it is stored. An engine that opens or takes over has every allocation started again, and their runner
//! then renders them afresh.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::time::Duration;

use crate::control::{Controller, Timers, Turn};
use crate::model::lookup::{Answers, Found, Lookup};
use crate::model::{AllocationId, Assignment, CheckStatus, RenderRequest, ServiceSummary, Timestamp};
use crate::store::{Change, Store};

/// How soon the vault is asked again for a secret that it did not have.
const SECRET_RETRY: Duration = Duration::from_secs(5);

/// A lookup within a namespace.
type Key = (String, Lookup);

#[derive(Default)]
pub(crate) struct Readings {
    /// An entry goes when its answer changes, and the next rendering makes it again. So a burst of changes costs
    /// each reader one rendering.
    readers: BTreeMap<Key, BTreeSet<AllocationId>>,
    allocations: BTreeMap<AllocationId, Reading>,
    retries: Timers<AllocationId>,
    outdated: BTreeSet<AllocationId>,
}

#[derive(Default)]
struct Reading {
    keys: BTreeSet<Key>,
    /// The secrets that each task started with.
    secrets: BTreeMap<String, Answers>,
}

impl Readings {
    fn of(&mut self, store: &Store, id: AllocationId) -> Option<&mut Reading> {
        store.allocations.get(id).filter(|it| !it.status.is_terminal())?;
        Some(self.allocations.entry(id).or_default())
    }

    /// Answers those of the lookups that the store can, and follows them for the allocation.
    pub(crate) fn look_up(
        &mut self,
        store: &Store,
        id: AllocationId,
        namespace: &str,
        lookups: BTreeSet<Lookup>,
    ) -> Answers {
        let answer = |lookup| store.look_up(namespace, &lookup).map(|found| (lookup, found));
        let answers: Answers = lookups.into_iter().filter_map(answer).collect();
        for key in answers.keys().map(|lookup| (namespace.to_owned(), lookup.clone())) {
            if self.of(store, id).is_some_and(|it| it.keys.insert(key.clone())) {
                self.readers.entry(key).or_default().insert(id);
            }
        }
        answers
    }

    pub(crate) fn secrets(&self, id: AllocationId, task: &str) -> Answers {
        self.allocations.get(&id).and_then(|it| it.secrets.get(task)).cloned().unwrap_or_default()
    }

    /// Keeps those that exist, and has the others asked for again.
    pub(crate) fn keep_secrets(&mut self, turn: &Turn, id: AllocationId, task: String, mut secrets: Answers) {
        let lacks_some = secrets.extract_if(.., |_, found| *found == Found::Secret(None)).count() > 0;
        let Some(reading) = self.of(turn.store, id) else { return };
        reading.secrets.insert(task, secrets);
        if lacks_some {
            self.retries.set(id, turn.now + SECRET_RETRY);
        }
    }

    /// Takes the allocations whose templates may now give another text.
    pub(crate) fn take_outdated(&mut self) -> BTreeSet<AllocationId> {
        std::mem::take(&mut self.outdated)
    }

    fn note_change(&mut self, key: Key) {
        for id in self.readers.remove(&key).unwrap_or_default() {
            self.allocations.entry(id).and_modify(|it| _ = it.keys.remove(&key));
            self.outdated.insert(id);
        }
    }

    fn forget(&mut self, id: AllocationId) {
        let Some(reading) = self.allocations.remove(&id) else { return };
        self.retries.set(id, None);
        for key in reading.keys {
            if self.readers.get_mut(&key).is_some_and(|readers| readers.remove(&id) && readers.is_empty()) {
                self.readers.remove(&key);
            }
        }
    }
}

/// While an allocation restarts a task, its templates see its own services as if they were up. Otherwise one that lists
/// its peers would lose its own entry at each restart, and gain it again, for ever.
pub(crate) fn keep_own_services(answers: &mut Answers, assignment: &Assignment, request: &RenderRequest) {
    let allocation = &assignment.allocation;
    let has_run = allocation.tasks.iter().any(|it| it.name == request.task && it.started_at.is_some());
    if !(allocation.is_live() && (allocation.may_restart || (has_run && !request.running))) {
        return;
    }
    let has_ended =
        |task: &str| allocation.tasks.iter().any(|it| it.name == task && it.finished_at.is_some());
    for mut own in assignment.services().into_iter().filter(|it| !has_ended(&it.task)) {
        own.status = CheckStatus::Passing;
        if let Some(Found::Services(names)) = answers.get_mut(&Lookup::Services) {
            let at = names.binary_search_by(|it| it.name.cmp(&own.name)).unwrap_or_else(|at| {
                let (namespace, name) = (own.job.namespace.clone(), own.name.clone());
                names.insert(at, ServiceSummary { namespace, name, tags: Vec::new() });
                at
            });
            names[at].tags =
                Vec::from_iter(BTreeSet::from_iter(names[at].tags.iter().chain(&own.tags).cloned()));
        }
        if let Some(Found::Service(instances)) = answers.get_mut(&Lookup::Service(own.name.clone())) {
            instances.retain(|it| it.id != own.id);
            instances.insert(instances.partition_point(|it| it.allocation <= own.allocation), own);
        }
    }
}

/// The lookup, and those of the lists that have its subject.
fn with_lists(lookup: Lookup) -> Vec<Lookup> {
    let mut all = match &lookup {
        Lookup::Variable(path) => (0..=path.len())
            .filter_map(|end| path.get(..end))
            .map(|it| Lookup::Variables(it.into()))
            .collect(),
        _ => vec![Lookup::Services],
    };
    all.push(lookup);
    all
}

impl Controller for Readings {
    type Effect = Infallible;
    type Outcome = Infallible;

    /// What was read was durable, so a refused turn changes none of it.
    fn reset(&mut self, _: &Store, _: Timestamp) {}

    fn observe(&mut self, store: &Store, change: &Change, _: Timestamp) {
        if let Change::Allocation(id, _) = change
            && !self.allocations.is_empty()
            && store.allocations.get(*id).is_none_or(|it| it.status.is_terminal())
        {
            self.forget(*id);
        }
        if !self.readers.is_empty() {
            for (namespace, lookup) in store.lookups_changed_by(change) {
                for lookup in with_lists(lookup) {
                    self.note_change((namespace.clone(), lookup));
                }
            }
        }
    }

    fn step(&mut self, turn: &mut Turn) {
        while let Some(id) = self.retries.take(turn) {
            self.outdated.insert(id);
        }
    }

    fn deadline(&self) -> Option<Timestamp> {
        self.retries.next()
    }
}
