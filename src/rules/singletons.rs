//! A singleton's replacement may not start while an earlier copy may still run.

use super::allocations::update_allocation;
use crate::model::{AllocationId, ClientStatus, Health};
use crate::store::{AllocationRecord, Presence, Store, Tx};

/// Those that came before an allocation that has yet to start, latest first. One that was replaced before it
/// could start leaves its wait to its successor.
pub(crate) fn predecessors<'a>(
    store: &'a Store,
    it: &AllocationRecord,
) -> impl Iterator<Item = &'a AllocationRecord> + use<'a> {
    let before = |it: &AllocationRecord| store.allocations.get(it.previous?);
    // While its machine is down, the last status that was known counts.
    let status = it.detail().disconnection.map_or(it.status, |was| was.status);
    // A surge has started beside its predecessor, even if its agent gives a verdict and no status.
    let has_surged = it.health == Health::Healthy && store.group_of(it).max_surge() > 0;
    let first = before(it).filter(|_| status == ClientStatus::Pending && !has_surged);
    std::iter::successors(first, move |it| before(it).filter(|_| it.status != ClientStatus::Failed))
}

/// Those of them that are copies of a singleton.
pub(crate) fn earlier_copies<'a>(
    store: &'a Store,
    it: &AllocationRecord,
) -> impl Iterator<Item = &'a AllocationRecord> + use<'a> {
    predecessors(store, it).take_while(|it| store.group_of(it).disconnect().is_singleton())
}

/// Whether it is not meant to run, and is still waited for.
pub(crate) fn lingers(it: &AllocationRecord) -> bool {
    !it.is_live() && (it.detail().disconnection.is_some() || it.presence() == Presence::Stopping)
}

/// An agent hears only of its own machine's allocations, so the one that has waited for `ended` gets an event.
pub(super) fn touch_successor(tx: &mut Tx, ended: &AllocationRecord) {
    if ended.detail().next.is_none() || !tx.group_of(ended).disconnect().is_singleton() {
        return;
    }
    let next = |id: Option<AllocationId>| tx.allocations.get(id?);
    let mut later = std::iter::successors(next(ended.detail().next), |it| next(it.detail().next));
    let has_waited = |it: &&AllocationRecord| predecessors(tx, it).next().is_some();
    if let Some(id) = later.find(|it| it.is_live()).filter(has_waited).map(|it| it.id) {
        let index = tx.index();
        update_allocation(tx, id, |it| it.stamps.modified = index);
    }
}
