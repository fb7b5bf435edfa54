//! Which allocations go when a group has more than its count. The lists are lazy, so that taking a few
//! costs a few, and some allocations come more than once.

use std::cmp::Reverse;

use crate::model::DeploymentId;
use crate::store::{AllocationRecord, GroupIndex, Store};

fn holders<'a>(
    store: &'a Store,
    index: &'a GroupIndex,
    name: u32,
) -> impl Iterator<Item = &'a AllocationRecord> {
    index.holders_of(name).iter().map(|id| &store.allocations[*id])
}

fn in_order<'a>(
    allocations: impl Iterator<Item = &'a AllocationRecord>,
    key: fn(&AllocationRecord) -> (u64, Reverse<u32>),
) -> Vec<&'a AllocationRecord> {
    let mut allocations = Vec::from_iter(allocations);
    allocations.sort_by_key(|it| (key(it), it.id));
    allocations
}

/// Those that cost nothing to give up: they are gone or going, or a canary has taken over from them.
/// `promoted` is the deployment of those canaries.
pub(super) fn cheapest<'a>(
    store: &'a Store,
    index: &'a GroupIndex,
    promoted: Option<DeploymentId>,
) -> impl Iterator<Item = &'a AllocationRecord> {
    let displaced = move |is_live: bool| {
        let displaced = index.displaced.iter().map(|id| &store.allocations[*id]);
        in_order(displaced.filter(|it| it.is_live() == is_live), |it| (0, Reverse(it.index)))
    };
    let namesakes = std::iter::once_with(move || {
        let was_canary = |it: &AllocationRecord| promoted.is_some() && it.deployment == promoted && it.listed;
        let shared = index.shared.iter().copied().filter(|name| holders(store, index, *name).any(was_canary));
        let namesakes = shared.flat_map(|name| holders(store, index, name)).filter(|it| !was_canary(it));
        in_order(namesakes, |it| (it.version.0, Reverse(it.index)))
    });
    (std::iter::once_with(move || displaced(false)).flatten())
        .chain(namesakes.flatten())
        .chain(std::iter::once_with(move || displaced(true)).flatten())
}

/// All, from the highest name down, and at one name the older version first.
pub(super) fn highest<'a>(
    store: &'a Store,
    index: &'a GroupIndex,
) -> impl Iterator<Item = &'a AllocationRecord> {
    let names = (0..index.name_limit()).rev();
    names.flat_map(move |name| in_order(holders(store, index, name), |it| (it.version.0, Reverse(0))))
}
