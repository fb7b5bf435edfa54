//! A crashed allocation keeps its room against jobs of a lower priority until it is rescheduled. In a
//! full fleet, whatever waits would otherwise take that room during the delay.

use super::needs::{Needs, demand};
use super::rules::{Filter, Rules};
use crate::model::Capacity;
use crate::rules;
use crate::store::{AllocationRecord, MachineKey, Store};

/// Whether one more allocation would take capacity or a static port that is kept on the machine, where
/// `freed` is given up for it.
pub(super) fn is_in_the_way(store: &Store, needs: &Needs, key: MachineKey, freed: Capacity) -> bool {
    let mut kept = None;
    for crashed in outranking(store, needs, key) {
        let (machine, group) = (&store.machines[key], store.group_of(crashed));
        let filter = || Filter::new(Rules::of(&store.versions[crashed.version].spec, group));
        // Nothing is kept for one that could not come back there. Each is judged alone: if not all fit,
        // nobody knows yet which will.
        if !machine.profile.usable().holds(store.load(key).used.plus(crashed.takes))
            || filter().obstacle(&machine.name, &machine.profile).is_some()
        {
            continue;
        }
        if group.ports().any(|request| request.value != 0 && needs.ports.contains(&request.value)) {
            return true;
        }
        kept = Some(crashed.takes.plus(kept.unwrap_or_default()));
    }
    kept.is_some_and(|kept| {
        let (profile, used) = (&store.machines[key].profile, store.load(key).used.minus(freed));
        !profile.usable().holds(used.plus(kept).plus(demand(needs.group(), profile)))
    })
}

/// The machine's crashed allocations that have a higher priority, and will be rescheduled.
fn outranking<'a>(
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
