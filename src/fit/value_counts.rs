//! How many allocations there are at each value of an attribute.

use std::collections::BTreeMap;
use std::sync::Arc;

use crossbeam::atomic::AtomicCell;
use rustc_hash::FxHashMap;

use super::needs::Needs;
use super::rules::Scope;
use crate::model::job::Operand;
use crate::store::{MachineKey, MachineRecord, Store};

/// Numbers an attribute's values, from zero.
pub(super) type Numbering = FxHashMap<String, u32>;

/// Between one column's numbers and those of the counts. None if they are the same.
pub(super) struct Renumbering(Option<(Vec<u32>, FxHashMap<u32, u32>)>);

impl Renumbering {
    pub(super) fn in_counts(&self, value: u32) -> u32 {
        self.0.as_ref().map_or(value, |(forth, _)| forth[value as usize])
    }

    pub(super) fn in_column(&self, value: u32) -> Option<u32> {
        self.0.as_ref().map_or(Some(value), |(_, back)| back.get(&value).copied())
    }
}

/// It counts on every machine that has a record, schedulable or not.
pub(super) struct ValueCounts {
    attribute: Operand,
    scope: Scope,
    shared: Arc<Numbering>,
    /// Values that `shared` lacks. Their numbers follow on from it.
    own: Numbering,
    /// The value and the count with which each machine is entered.
    entered: FxHashMap<MachineKey, (u32, u32)>,
    counts: Vec<u32>,
    /// How many values have each count above zero.
    histogram: BTreeMap<u32, u32>,
}

impl ValueCounts {
    pub(super) fn new(
        store: &Store,
        needs: &Needs,
        attribute: &str,
        scope: Scope,
        shared: Arc<Numbering>,
    ) -> Self {
        let mut value_counts = Self {
            attribute: Operand::new(attribute),
            scope,
            counts: vec![0; shared.len()],
            shared,
            own: Numbering::default(),
            entered: FxHashMap::default(),
            histogram: BTreeMap::new(),
        };
        for machine in needs.groups(store, scope).flat_map(|group| group.machines.keys()) {
            value_counts.recount(store, needs, *machine, None);
        }
        value_counts
    }

    /// Gives each of a column's values a number here.
    pub(super) fn adopt(&mut self, column: &Arc<Numbering>) -> Renumbering {
        if Arc::ptr_eq(column, &self.shared) {
            return Renumbering(None);
        }
        let mut forth = vec![0; column.len()];
        for (text, value) in column.iter() {
            forth[*value as usize] = self.number(text);
        }
        let back = forth.iter().copied().zip(0..).collect();
        Renumbering(Some((forth, back)))
    }

    /// Reads a machine again; `known` spares looking up its value. If its entry changed, returns
    /// the values that it was and is entered under.
    pub(super) fn recount(
        &mut self,
        store: &Store,
        needs: &Needs,
        machine: MachineKey,
        known: Option<u32>,
    ) -> [Option<u32>; 2] {
        let count = needs.count_on(store, self.scope, machine);
        let value =
            (count > 0).then(|| known.or_else(|| self.value_on(store.machines.get(machine)?))).flatten();
        let after = value.map(|value| (value, count));
        let before = match after {
            Some(entry) => self.entered.insert(machine, entry),
            None => self.entered.remove(&machine),
        };
        if before == after {
            return [None, None];
        }
        if let Some((value, count)) = before {
            self.set(value, self.count(value) - count);
        }
        if let Some((value, count)) = after {
            self.set(value, self.count(value) + count);
        }
        let left = before.map(|(value, _)| value);
        [left.filter(|_| left != value), value]
    }

    pub(super) fn count(&self, value: u32) -> u32 {
        self.counts[value as usize]
    }

    /// The values whose count is above zero, with repeats.
    pub(super) fn values_in_use(&self) -> impl Iterator<Item = u32> {
        self.entered.values().map(|(value, _)| *value)
    }

    /// The count at the machine's value.
    fn count_beside(&self, machine: &MachineRecord) -> u32 {
        let value = self.attribute.on(&machine.name, &machine.profile).and_then(|text| self.find(text));
        value.map_or(0, |value| self.count(value))
    }

    /// The lowest and the highest count among the values in use.
    pub(super) fn extremes(&self) -> Option<(u32, u32)> {
        Some((*self.histogram.first_key_value()?.0, *self.histogram.last_key_value()?.0))
    }

    fn find(&self, text: &str) -> Option<u32> {
        self.shared.get(text).or_else(|| self.own.get(text)).copied()
    }

    fn value_on(&mut self, machine: &MachineRecord) -> Option<u32> {
        let text = self.attribute.on(&machine.name, &machine.profile)?;
        // It may be borrowed from the attribute, if that is a literal.
        Some(self.find(text).ok_or_else(|| text.to_string()).unwrap_or_else(|text| self.number(&text)))
    }

    fn number(&mut self, text: &str) -> u32 {
        self.find(text).unwrap_or_else(|| {
            let value = self.counts.len() as u32;
            self.own.insert(text.into(), value);
            self.counts.push(0);
            value
        })
    }

    fn set(&mut self, value: u32, count: u32) {
        let before = std::mem::replace(&mut self.counts[value as usize], count);
        if count > 0 {
            *self.histogram.entry(count).or_default() += 1;
        }
        match self.histogram.get_mut(&before) {
            Some(1) => _ = self.histogram.remove(&before),
            Some(values) => *values -= 1,
            None => {}
        }
    }
}

/// A group's counts for each `distinct_property`, kept from one question to the next with their mark in
/// the store's log of machines.
#[derive(Default)]
pub(super) struct PropertyCounts(AtomicCell<Option<Box<MarkedCounts>>>);

type MarkedCounts = (Vec<ValueCounts>, u64);

impl Needs {
    /// The first `distinct_property` that is at its limit beside the machine, if `leaving` of the
    /// allocations there are not counted.
    pub(super) fn property_at_limit(
        &self,
        store: &Store,
        machine: &MachineRecord,
        leaving: u32,
    ) -> Option<usize> {
        let properties = Some(&self.filter.rules.properties).filter(|it| !it.is_empty())?;
        let mut kept = self.property_counts.0.take().unwrap_or_default();
        let (all, mark) = &mut *kept;
        let entered = all.first().map(|it| it.entered.len());
        match store
            .machines_changed_since(*mark)
            .filter(|it| entered.is_some_and(|entered| it.len() <= 16 + entered))
        {
            Some(changed) => {
                for machine in changed {
                    for counts in all.iter_mut() {
                        counts.recount(store, self, machine, None);
                    }
                }
            }
            None => {
                let fresh = properties
                    .iter()
                    .map(|it| ValueCounts::new(store, self, &it.attribute, it.scope, Arc::default()));
                *all = fresh.collect();
            }
        }
        *mark = store.machine_log_position();
        let mut limits = properties.iter().zip(&*all);
        let found =
            limits.position(|(it, counts)| counts.count_beside(machine).saturating_sub(leaving) >= it.limit);
        self.property_counts.0.store(Some(kept));
        found
    }
}
