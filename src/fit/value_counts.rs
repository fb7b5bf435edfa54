//! How many allocations there are at each value of an attribute.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::needs::Needs;
use super::rules::Scope;
use crate::model::job::Operand;
use crate::store::{MachineKey, MachineRecord, Store};

/// Numbers an attribute's values, from zero.
pub(super) type Numbering = FxHashMap<String, u32>;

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

    /// One for each `distinct_property`.
    pub(super) fn of_properties(store: &Store, needs: &Needs) -> Vec<Self> {
        let properties = needs.filter.rules.properties.iter();
        properties.map(|it| Self::new(store, needs, &it.attribute, it.scope, Arc::default())).collect()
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
            (count > 0).then(|| known.or_else(|| self.number(store.machines.get(machine)?))).flatten();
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

    /// The count at the machine's value.
    pub(super) fn count_beside(&self, machine: &MachineRecord) -> u32 {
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

    fn number(&mut self, machine: &MachineRecord) -> Option<u32> {
        let text = self.attribute.on(&machine.name, &machine.profile)?;
        self.find(text).or_else(|| {
            let value = self.counts.len() as u32;
            self.own.insert(text.into(), value);
            self.counts.push(0);
            Some(value)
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
