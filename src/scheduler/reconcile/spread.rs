//! Which allocations a group with spreads gives up, so that the rest are still spread.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};

use crate::model::Job;
use crate::model::job::Group;
use crate::rules::SpreadTally;
use crate::store::{AllocationRecord, Slot, Store};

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
    let mut tallies = Vec::from_iter(spreads.map(|spread| SpreadTally::new(spread, group.count)));
    if tallies.is_empty() {
        return Vec::new();
    }
    let (running, mut chosen): (Vec<_>, Vec<_>) = holders.partition(|it| it.slot() == Slot::Filled);
    let mut alike: BTreeMap<_, VecDeque<(usize, &AllocationRecord)>> = BTreeMap::new();
    for (turn, allocation) in running.into_iter().enumerate() {
        let machine = store.machines.get(allocation.machine);
        let values =
            Vec::from_iter(tallies.iter().map(|it| machine.and_then(|on| it.value(&on.name, &on.profile))));
        for (tally, value) in tallies.iter_mut().zip(&values) {
            tally.add(value.clone(), 1);
        }
        alike.entry((allocation.version, values)).or_default().push_back((turn, allocation));
    }
    let mut alike = Vec::from_iter(alike);
    let rank = |tallies: &[SpreadTally],
                ((version, values), members): &((_, Vec<_>), VecDeque<(usize, _)>)| {
        let excess: i64 = tallies.iter().zip(values).map(|(it, value)| it.excess(value)).sum();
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
                tally.add(value.clone(), -1);
            }
        }
        ranks.push((rank(&tallies, &alike[at]), at));
    }
    chosen
}
