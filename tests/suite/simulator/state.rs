//! A copy of an engine's records, built from events or from listings.

use std::collections::BTreeMap;
use std::fmt::Debug;

use fleetcore::application::{Application, Unit};
use fleetcore::{
    Allocation, AllocationId, Capacity, Deployment, DeploymentId, Evaluation, EvaluationId, EventKind,
    Filter, Handle, JobId, JobSummary, Machine, MachineId, Page, Pool, Removed, Result,
};

/// The records of one kind, and what those that changed in this turn were before it.
pub struct Table<K, V> {
    now: BTreeMap<K, V>,
    before: BTreeMap<K, Option<V>>,
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self { now: BTreeMap::new(), before: BTreeMap::new() }
    }
}

impl<K, V> std::ops::Deref for Table<K, V> {
    type Target = BTreeMap<K, V>;

    fn deref(&self) -> &Self::Target {
        &self.now
    }
}

impl<K: Ord + Clone + Debug, V: Clone + PartialEq + Debug> Table<K, V> {
    fn set(&mut self, key: K, value: Option<V>) {
        let old = match value {
            Some(value) => self.now.insert(key.clone(), value),
            None => self.now.remove(&key),
        };
        self.before.entry(key).or_insert(old);
    }

    /// The record as it was before this turn.
    pub fn was(&self, key: &K) -> Option<&V> {
        self.before.get(key).map_or_else(|| self.now.get(key), Option::as_ref)
    }

    /// The record before and after this turn, as far as it existed.
    pub fn either(&self, key: &K) -> impl Iterator<Item = &V> {
        self.was(key).into_iter().chain(self.now.get(key))
    }

    /// Every record as it is, and as it was before this turn, even if it is gone.
    pub fn now_and_before(&self) -> impl Iterator<Item = &V> {
        self.now.values().chain(self.before.values().flatten())
    }

    /// The records that this turn wrote, each with what it was.
    pub fn written(&self) -> impl Iterator<Item = (Option<&V>, &V)> {
        self.before.iter().filter_map(|(key, old)| Some((old.as_ref(), self.now.get(key)?)))
    }

    fn differing(&self, other: &Self) -> Vec<K> {
        let changed = self.iter().filter(|(key, value)| other.get(key) != Some(value)).map(|(key, _)| key);
        changed.chain(other.keys().filter(|key| !self.contains_key(key))).cloned().collect()
    }

    fn take_over(&mut self, other: &Self) {
        self.differing(other).into_iter().for_each(|key| self.set(key.clone(), other.get(&key).cloned()));
    }

    fn assert_equals(&self, other: &Self, complaint: &str) {
        if let Some(key) = self.differing(other).first() {
            panic!("{complaint}\n{:?}\n{:?}", self.get(key), other.get(key));
        }
    }
}

/// Defines [`State`] with a table for each kind of record.
macro_rules! state {
    ($($table:ident: $key:ty => $record:ident$(.$field:ident)+, $variant:ident;)*) => {
        #[derive(Default)]
        pub struct State {
            $(pub $table: Table<$key, $record>,)*
        }

        impl State {
            pub fn apply(&mut self, event: EventKind) {
                match without_tallies(event) {
                    $(
                        EventKind::$variant(it) => self.$table.set(it$(.$field)+.clone(), Some(it)),
                        EventKind::Removed(Removed::$variant(id)) => self.$table.set(id, None),
                    )*
                    _ => {}
                }
            }

            /// Becomes like `other`, as if in one turn.
            pub fn take_over(&mut self, other: &Self) {
                $(self.$table.take_over(&other.$table);)*
            }

            pub fn assert_equals(&self, other: &Self, complaint: &str) {
                $(self.$table.assert_equals(&other.$table, complaint);)*
            }

            pub fn end_turn(&mut self) {
                $(self.$table.before.clear();)*
            }
        }
    };
}

state! {
    machines: MachineId => Machine.id, Machine;
    jobs: JobId => JobSummary.id, Job;
    deployments: DeploymentId => Deployment.id, Deployment;
    allocations: AllocationId => Allocation.id, Allocation;
    evaluations: EvaluationId => Evaluation.id, Evaluation;
    applications: String => Application.name, Application;
    pools: String => Pool.spec.name, Pool;
    units: String => Unit.name, Unit;
}

impl State {
    /// Every record that the engine lists.
    pub fn list(engine: &Handle) -> Vec<EventKind> {
        let mut records = Vec::from_iter(pages(|it| engine.machines().list(it)).map(EventKind::Machine));
        records.extend(pages(|it| engine.jobs().list(it)).map(EventKind::Job));
        records.extend(pages(|it| engine.deployments().list(it)).map(EventKind::Deployment));
        records.extend(pages(|it| engine.allocations().list(it)).map(EventKind::Allocation));
        records.extend(pages(|it| engine.evaluations().list(it)).map(EventKind::Evaluation));
        records.extend(engine.pools().list().unwrap().into_iter().map(EventKind::Pool));
        for application in pages(|it| engine.applications().list(it)) {
            records.extend(
                engine.applications().units(&application.name).unwrap().into_iter().map(EventKind::Unit),
            );
            records.push(EventKind::Application(application));
        }
        records
    }

    pub fn of(records: Vec<EventKind>) -> Self {
        let mut state = Self::default();
        records.into_iter().for_each(|record| state.apply(record));
        state
    }

    pub fn live(&self) -> impl Iterator<Item = &Allocation> {
        self.allocations.values().filter(|it| it.is_live())
    }

    /// The allocations of one group, since its job was last purged.
    pub fn members(&self, job: &JobSummary, group: &str) -> impl Iterator<Item = &Allocation> {
        let members = self.allocations.values().filter(|it| it.create_index >= job.create_index);
        members.filter(move |it| it.group == group && it.job == job.id)
    }
}

/// Clears the counts of live allocations, and an ended allocation's addresses, which go with its machine.
/// They change without an event for their record.
fn without_tallies(mut event: EventKind) -> EventKind {
    match &mut event {
        EventKind::Machine(it) => (it.used, it.allocations) = (Capacity::default(), 0),
        EventKind::Allocation(it) if !it.is_live() => {
            it.ports.iter_mut().for_each(|port| port.address.clear())
        }
        EventKind::Job(it) => (it.allocations, it.completed, it.failed) = (0, 0, 0),
        _ => {}
    }
    event
}

fn pages<T>(list: impl Fn(Filter) -> Result<Page<T>>) -> impl Iterator<Item = T> {
    let mut after = Some(0);
    let pages = std::iter::from_fn(move || {
        let page = list(Filter::all().after(after?).limit(100)).unwrap();
        after = page.next;
        Some(page.items)
    });
    pages.flatten()
}
