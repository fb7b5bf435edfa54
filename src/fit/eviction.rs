//! Making room by evicting allocations of a lower priority.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::needs::{Needs, demand};
use super::site::{self, Site};
use super::{Fit, NoRoom, devices, ports};
use crate::model::{Capacity, MachineId};
use crate::rules;
use crate::store::{AllocationRecord, MachineKey, MachineRecord, Slot, Store};

/// A victim's priority is at least this much lower.
const PRIORITY_GAP: u32 = 10;

fn priority(store: &Store, it: &AllocationRecord) -> u32 {
    store.versions[it.version].spec.priority.max(store.current_version(it.job).spec.priority)
}

/// The machine's allocations that the group may evict, whatever their budgets say.
pub(super) fn candidates<'a>(store: &'a Store, needs: &Needs, key: MachineKey) -> Vec<&'a AllocationRecord> {
    let is_lower = |priority: u32| priority + PRIORITY_GAP <= needs.priority();
    let others =
        store.load(key).live.iter().take_while(|_| needs.preempts).filter(|(_, job)| **job != needs.job);
    let others = others.map(|(id, _)| &store.allocations[*id]);
    others.filter(|it| it.slot() == Slot::Filled && is_lower(priority(store, it))).collect()
}

/// How far `takes` is from what is still `needed`, relative to that.
fn distance(takes: Capacity, needed: Capacity) -> f64 {
    let parts = [
        (takes.cpu_mhz, needed.cpu_mhz),
        (takes.memory_mib, needed.memory_mib),
        (takes.disk_mib, needed.disk_mib),
    ];
    let lacking = parts.into_iter().filter(|(_, needed)| *needed > 0);
    lacking.map(|(takes, needed)| (1.0 - takes as f64 / needed as f64).powi(2)).sum()
}

/// Which allocations stand in the way most directly: those with a static port that is needed, then
/// those with a device, and otherwise all.
fn obstructs<'a>(store: &'a Store, needs: &'a Needs, site: Site<'a>) -> impl Fn(&AllocationRecord) -> bool {
    let port = needs.ports.iter().find(|it| it.is_exclusive() && site.is_port_held_on(it.value, &it.network));
    let device = devices::assign(needs, &site).err().map(|at| &needs.filter.devices[at]);
    let lacks_dynamic = ports::assign(&needs.ports, &site, 0).is_err();
    move |it| match (port, device) {
        (Some(port), _) => site.holds_port(store, it, port.value, &port.network),
        (_, Some(filter)) => it.detail().devices.iter().any(|own| filter.suits(site.profile, &own.id)),
        _ => !lacks_dynamic || !it.ports.is_empty(),
    }
}

/// The fit on this machine once `own` has stopped there, with the fewest evictions that it finds. Victims
/// go from the lowest priority upward, and within one the closest in size first.
pub(super) fn fit(
    store: &Store,
    needs: &Needs,
    machine: &MachineRecord,
    own: Option<&AllocationRecord>,
    salt: u64,
) -> Result<Fit, NoRoom> {
    let fits = |victims: &[&AllocationRecord]| {
        let leaving = Vec::from_iter(victims.iter().copied().chain(own));
        site::fit(store, needs, machine, (&leaving, 0), salt)
    };
    if let Some(fit) = fits(&[]) {
        return Ok(fit);
    }
    let mut left = candidates(store, needs, machine.id);
    if left.is_empty() || fits(&left).is_none() {
        return Err(NoRoom::AtAll);
    }
    let mut victims: Vec<&AllocationRecord> = Vec::new();
    while fits(&victims).is_none() {
        let leaving = Vec::from_iter(victims.iter().copied().chain(own));
        let site = Site::of(store, machine, &leaving);
        let needed = site.used().plus(demand(needs.group(), site.profile)).minus(site.profile.usable());
        let obstructs = obstructs(store, needs, site);
        let taken = |it: &AllocationRecord| {
            victims.iter().filter(|other| (other.job, &other.group) == (it.job, &it.group)).count()
        };
        let allowed = left
            .iter()
            .enumerate()
            .filter(|(_, it)| obstructs(it) && rules::may_evict(store, it, taken(it) as u32));
        let ranked = allowed.map(|(at, it)| (priority(store, it), distance(it.takes, needed), at));
        let next = ranked.min_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        victims.push(left.remove(next.ok_or(NoRoom::WithinBudgets)?.2));
    }
    // A later victim may have made an earlier one needless.
    for at in (0..victims.len()).rev() {
        let spared = victims.remove(at);
        if fits(&victims).is_none() {
            victims.insert(at, spared);
        }
    }
    let fit = fits(&victims).ok_or(NoRoom::AtAll)?;
    Ok(Fit { victims: victims.iter().map(|it| it.id).collect(), ..fit })
}

/// The highest of the victims' priorities, their sum, and the machine.
type Cost = (u32, u32, MachineId, MachineKey);

/// The machines on which evictions make room for one group, the cheapest first. Each is examined once,
/// and again when it comes up, since evictions elsewhere use up the budgets that it counted on.
pub(super) struct Evictions {
    cheapest: BinaryHeap<Reverse<Cost>>,
    why_not: NoRoom,
}

impl Evictions {
    pub(super) fn new(store: &Store, needs: &Needs) -> Self {
        let mut all = Self { cheapest: BinaryHeap::new(), why_not: NoRoom::AtAll };
        for machine in store.machines.iter().filter(|it| it.is_schedulable()) {
            let found = all.examine(store, needs, machine.id, 0);
            all.cheapest.extend(found.map(|(cost, _)| Reverse(cost)));
        }
        all
    }

    fn examine(&mut self, store: &Store, needs: &Needs, key: MachineKey, salt: u64) -> Option<(Cost, Fit)> {
        let machine = store.machines.get(key)?;
        let fit = fit(store, needs, machine, None, salt)
            .map_err(|why| self.why_not = self.why_not.max(why))
            .ok()?;
        let priorities = fit.victims.iter().map(|id| priority(store, &store.allocations[*id]));
        Some(((priorities.clone().max().unwrap_or(0), priorities.sum(), machine.name.clone(), key), fit))
    }

    pub(super) fn best(&mut self, store: &Store, needs: &Needs, salt: u64) -> Result<Fit, NoRoom> {
        while let Some(Reverse(known)) = self.cheapest.pop() {
            let Some((cost, fit)) = self.examine(store, needs, known.3, salt) else { continue };
            let is_as_cheap = cost <= known;
            self.cheapest.push(Reverse(cost));
            if is_as_cheap {
                return Ok(fit);
            }
        }
        Err(self.why_not)
    }
}
