//! A crashed allocation keeps its room against jobs of a lower priority until it is rescheduled. In a
//! full fleet, whatever waits would otherwise take that room during the delay.

use super::devices;
use super::needs::{Needs, demand};
use super::ports::PortNeed;
use super::rules::{Filter, Rules};
use super::site::Site;
use crate::model::job::PortRequest;
use crate::rules;
use crate::store::{AllocationRecord, MachineKey, Store};

/// Whether one more allocation would take capacity, a static port or a device that is kept on the machine,
/// once `leaving` have stopped there.
pub(super) fn is_in_the_way(
    store: &Store,
    needs: &Needs,
    key: MachineKey,
    leaving: &[&AllocationRecord],
) -> bool {
    let mut kept = Vec::new();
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
        let site = Site::of(store, machine, leaving);
        let is_needed = |own: &PortRequest| {
            let collides =
                |it: &PortNeed| it.value == own.value && site.is_same_address(&it.network, &own.host_network);
            needs.ports.iter().any(|it| it.is_exclusive() && collides(it))
        };
        if group.ports().any(is_needed) {
            return true;
        }
        kept.push(crashed);
    }
    !kept.is_empty() && {
        let site = Site::of(store, &store.machines[key], leaving).with(&kept);
        let wanted = kept.iter().fold(demand(needs.group(), site.profile), |sum, it| sum.plus(it.takes));
        !site.profile.usable().holds(site.used().plus(wanted)) || devices::assign(needs, &site).is_err()
    }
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
