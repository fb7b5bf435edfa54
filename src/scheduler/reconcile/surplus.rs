//! Which allocations go when a group has more than its count.

use std::cmp::Reverse;

use crate::model::DeploymentId;
use crate::store::Slot;
use crate::store::{AllocationRecord, GroupIndex, Store};

/// The group's holders in the order in which they are given up; some come more than once. It is
/// lazy, so that taking a few costs a few. `promoted` is the deployment whose canaries have taken
/// over from their namesakes.
pub(super) fn candidates<'a>(
    store: &'a Store,
    index: &'a GroupIndex,
    promoted: Option<DeploymentId>,
) -> impl Iterator<Item = &'a AllocationRecord> {
    let holders = move |name: u32| index.holders_of(name).iter().map(|id| &store.allocations[*id]);
    let in_order = |mut allocations: Vec<&'a AllocationRecord>,
                    key: fn(&AllocationRecord) -> (u64, Reverse<u32>)| {
        allocations.sort_by_key(|it| (key(it), it.id));
        allocations
    };

    let displaced = move |slot: Slot| {
        let displaced =
            index.displaced.iter().map(|id| &store.allocations[*id]).filter(|it| it.slot() == slot);
        in_order(displaced.collect(), |it| (0, Reverse(it.index)))
    };
    let namesakes = std::iter::once_with(move || {
        let was_canary = |it: &AllocationRecord| promoted.is_some() && it.deployment == promoted && it.listed;
        let shared = index.shared.iter().copied().filter(|name| holders(*name).any(was_canary));
        in_order(shared.flat_map(holders).filter(|it| !was_canary(it)).collect(), |it| {
            (it.version.0, Reverse(it.index))
        })
    });
    let highest = (0..index.name_limit())
        .rev()
        .flat_map(move |name| in_order(holders(name).collect(), |it| (it.version.0, Reverse(0))));

    // Those that are gone already cost nothing to give up.
    (std::iter::once_with(move || displaced(Slot::Owed)).flatten())
        .chain(namesakes.flatten())
        .chain(std::iter::once_with(move || displaced(Slot::Migrating)).flatten())
        .chain(highest)
}
