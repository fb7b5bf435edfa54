//! How far a group's allocations are from what a spread block asks for.

use std::collections::BTreeMap;

use crate::model::job::{Operand, Spread};
use crate::model::{MachineId, Profile};
use crate::store::{GroupIndex, Store};

/// A machine's value of the block's attribute. Where there are targets, all other values count as none.
pub(crate) type SpreadValue = Option<String>;

/// One spread block, with how many allocations each value has.
pub(crate) struct SpreadTally {
    spread: Spread,
    attribute: Operand,
    /// The group's.
    count: u32,
    counts: BTreeMap<SpreadValue, i64>,
}

impl SpreadTally {
    /// With nothing counted yet.
    pub(crate) fn new(spread: &Spread, count: u32) -> Self {
        let attribute = Operand::new(&spread.attribute);
        Self { spread: spread.clone(), attribute, count, counts: BTreeMap::new() }
    }

    /// Counts those of the group's allocations that are there to stay.
    pub(crate) fn counting(mut self, store: &Store, index: &GroupIndex) -> Self {
        for (key, present) in index.machines.iter().filter(|(_, it)| it.staying > 0) {
            let value = store.machines.get(*key).and_then(|it| self.value(&it.name, &it.profile));
            self.add(value, present.staying.into());
        }
        self
    }

    pub(crate) fn attribute(&self) -> &str {
        &self.spread.attribute
    }

    pub(crate) fn value(&self, id: &MachineId, profile: &Profile) -> SpreadValue {
        let (targets, value) = (&self.spread.targets, self.attribute.on(id, profile)?);
        (targets.is_empty() || targets.iter().any(|it| it.value == value)).then(|| value.into())
    }

    pub(crate) fn add(&mut self, value: SpreadValue, count: i64) {
        *self.counts.entry(value).or_default() += count;
    }

    pub(crate) fn count(&self, value: &SpreadValue) -> i64 {
        self.counts.get(value).copied().unwrap_or(0)
    }

    /// What one allocation adds to an [`excess`](Self::excess).
    pub(crate) fn unit(&self) -> i64 {
        100 * i64::from(self.spread.weight)
    }

    /// By how much the value has more than it should, in hundredths and weighted.
    pub(crate) fn excess(&self, value: &SpreadValue) -> i64 {
        let targets = &self.spread.targets;
        let percent = match value {
            // A machine without the attribute is the least wanted.
            None if targets.is_empty() => -100,
            None => 100 - targets.iter().map(|it| i64::from(it.percent)).sum::<i64>(),
            Some(value) => targets.iter().find(|it| it.value == *value).map_or(0, |it| it.percent.into()),
        };
        (100 * self.count(value) - percent * i64::from(self.count)) * i64::from(self.spread.weight)
    }

    /// Above zero if moving one allocation would improve the spread, and below if it would worsen it. It is
    /// in proportion to the fall in the sum of the squared excesses, so moves that gain cannot go on for ever.
    pub(crate) fn gain(&self, from: &SpreadValue, to: &SpreadValue) -> i64 {
        if from == to { 0 } else { self.excess(from) - self.excess(to) - self.unit() }
    }
}
