//! Which allocations a group with spreads gives up, so that the rest are still spread.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};

use crate::model::Job;
use crate::model::job::{Group, Operand, Spread};
use crate::store::{AllocationRecord, Slot, Store};

/// One spread block, with how many allocations each value has.
struct Tally<'a> {
    spread: &'a Spread,
    /// Where there are targets, all other values count as none.
    counts: BTreeMap<Option<String>, i64>,
}

impl Tally<'_> {
    fn value(&self, store: &Store, allocation: &AllocationRecord) -> Option<String> {
        let (machine, attribute) =
            (store.machines.get(allocation.machine)?, Operand::new(&self.spread.attribute));
        let targets = &self.spread.targets;
        let value = attribute.on(&machine.name, &machine.profile)?;
        (targets.is_empty() || targets.iter().any(|it| it.value == value)).then(|| value.into())
    }

    /// By how much the value has more than it should of `count`, in hundredths and weighted.
    fn excess(&self, value: &Option<String>, count: u32) -> i64 {
        let targets = &self.spread.targets;
        let percent = match value {
            // A machine without the attribute is the least wanted.
            None if targets.is_empty() => -100,
            None => 100 - targets.iter().map(|it| i64::from(it.percent)).sum::<i64>(),
            Some(value) => targets.iter().find(|it| it.value == *value).map_or(0, |it| it.percent.into()),
        };
        (100 * self.counts[value] - percent * i64::from(count)) * i64::from(self.spread.weight)
    }
}

/// The `surplus` among `holders` that the group's spreads need least; none if it has no spread. Those that
/// do not run go first, and then older versions. Among equals, the order of `holders` decides.
pub(super) fn least_needed<'a>(
    store: &'a Store,
    job: &Job,
    group: &Group,
    holders: impl Iterator<Item = &'a AllocationRecord>,
    surplus: u32,
) -> Vec<&'a AllocationRecord> {
    let spreads = job.spreads.iter().chain(&group.spreads);
    let mut tallies = Vec::from_iter(spreads.map(|spread| Tally { spread, counts: BTreeMap::new() }));
    if tallies.is_empty() {
        return Vec::new();
    }
    let (running, mut chosen): (Vec<_>, Vec<_>) = holders.partition(|it| it.slot() == Slot::Filled);
    let mut alike: BTreeMap<_, VecDeque<(usize, &AllocationRecord)>> = BTreeMap::new();
    for (turn, allocation) in running.into_iter().enumerate() {
        let values = Vec::from_iter(tallies.iter().map(|it| it.value(store, allocation)));
        for (tally, value) in tallies.iter_mut().zip(&values) {
            *tally.counts.entry(value.clone()).or_default() += 1;
        }
        alike.entry((allocation.version, values)).or_default().push_back((turn, allocation));
    }
    let mut alike = Vec::from_iter(alike);
    let rank = |tallies: &[Tally], ((version, values), members): &((_, Vec<_>), VecDeque<(usize, _)>)| {
        let excess: i64 = tallies.iter().zip(values).map(|(it, value)| it.excess(value, group.count)).sum();
        Some((Reverse(*version), excess, Reverse(members.front()?.0)))
    };
    // Ranks only fall, so one that is still right when it comes up is the highest.
    let mut ranks = BinaryHeap::from_iter(alike.iter().map(|it| rank(&tallies, it)).zip(0..));
    while chosen.len() < surplus as usize
        && let Some((known @ Some(_), at)) = ranks.pop()
    {
        if known == rank(&tallies, &alike[at]) {
            let ((_, values), members) = &mut alike[at];
            chosen.extend(members.pop_front().map(|(_, allocation)| allocation));
            for (tally, value) in tallies.iter_mut().zip(values) {
                tally.counts.entry(value.clone()).and_modify(|count| *count -= 1);
            }
        }
        ranks.push((rank(&tallies, &alike[at]), at));
    }
    chosen
}
