//! A crashed allocation keeps its room against jobs of a lower priority until it is rescheduled. In a
//! full fleet, whatever waits would otherwise take that room during the delay.

use super::needs::{Needs, demand};
use crate::model::Capacity;
use crate::rules;
use crate::store::{AllocationRecord, MachineKey, Store};

/// Whether one more allocation would take capacity or a static port that is kept on the machine, where
/// `freed` is given up for it.
pub(super) fn is_in_the_way(store: &Store, needs: &Needs, key: MachineKey, freed: Capacity) -> bool {
    let mut kept = None;
    for crashed in keepers(store, needs, key) {
        let is_wanted = |port: u16| port != 0 && needs.ports.contains(&port);
        if store.group_of(crashed).ports().any(|request| is_wanted(request.value)) {
            return true;
        }
        kept = Some(crashed.takes.plus(kept.unwrap_or_default()));
    }
    kept.is_some_and(|kept| {
        let (profile, used) = (&store.machines[key].profile, store.load(key).used.minus(freed));
        !profile.usable().holds(used.plus(kept).plus(demand(needs.group(), profile)))
    })
}

fn keepers<'a>(
    store: &'a Store,
    needs: &'a Needs,
    key: MachineKey,
) -> impl Iterator<Item = &'a AllocationRecord> {
    let higher = store.crashed_on(key).filter(|(version, _)| {
        let version = &store.versions[**version];
        version.job != needs.job && version.spec.priority > needs.priority()
    });
    let crashed = higher.flat_map(|(_, ids)| ids).map(|id| &store.allocations[*id]);
    crashed.filter(|it| rules::may_reschedule(it, &store.group_of(it).reschedule, it.failed_at()))
}
