//! One machine as a new allocation would find it, and whether that fits there.

use super::needs::{Needs, demand};
use super::rules::Scope;
use super::{Fit, devices, kept_room, ports};
use crate::model::{Capacity, MachineId, Profile};
use crate::store::{AllocationRecord, Load, MachineRecord, Store};

#[derive(Clone, Copy)]
pub(super) struct Site<'a> {
    pub id: &'a MachineId,
    pub profile: &'a Profile,
    pub load: &'a Load,
    /// None for a machine that does not exist, and so is empty.
    store: Option<&'a Store>,
    /// Live allocations of the machine that are taken to have stopped.
    leaving: &'a [&'a AllocationRecord],
    /// Others that are taken to have their devices back.
    returning: &'a [&'a AllocationRecord],
}

impl<'a> Site<'a> {
    pub(super) fn of(
        store: &'a Store,
        machine: &'a MachineRecord,
        leaving: &'a [&'a AllocationRecord],
    ) -> Self {
        let (id, profile, load) = (&machine.name, &*machine.profile, store.load(machine.id));
        Self { id, profile, load, store: Some(store), leaving, returning: &[] }
    }

    /// `load` has no allocations.
    pub(super) fn planned(id: &'a MachineId, profile: &'a Profile, load: &'a Load) -> Self {
        Self { id, profile, load, store: None, leaving: &[], returning: &[] }
    }

    pub(super) fn with(self, returning: &'a [&'a AllocationRecord]) -> Self {
        Self { returning, ..self }
    }

    pub(super) fn used(&self) -> Capacity {
        self.leaving.iter().fold(self.load.used, |used, it| used.minus(it.takes))
    }

    /// Whether an allocation has the port on any address.
    pub(super) fn is_port_held(&self, port: u16) -> bool {
        let Some(holders) = self.load.ports.get(&port) else { return false };
        *holders as usize > self.leaving.iter().flat_map(|it| &it.ports).filter(|it| **it == port).count()
    }

    /// Whether one has it on the address of this host network.
    pub(super) fn is_port_held_on(&self, port: u16, network: &str) -> bool {
        let Some(store) = self.store.filter(|_| self.is_port_held(port)) else { return false };
        let staying = self.load.live.keys().filter(|id| self.leaving.iter().all(|it| it.id != **id));
        self.profile.host_networks.is_empty()
            || staying.map(|id| &store.allocations[*id]).any(|it| self.holds_port(store, it, port, network))
    }

    pub(super) fn holds_port(&self, store: &Store, it: &AllocationRecord, port: u16, network: &str) -> bool {
        let is_there = |own: &str| self.is_same_address(own, network);
        it.ports.contains(&port)
            && store
                .group_of(it)
                .ports()
                .zip(&it.ports)
                .any(|(own, value)| *value == port && is_there(&own.host_network))
    }

    /// A network that the machine no longer has may be anywhere.
    pub(super) fn is_same_address(&self, one: &str, other: &str) -> bool {
        let [one, other] = [one, other].map(|network| self.profile.address_on(self.id, network));
        one.zip(other).is_none_or(|(one, other)| one == other)
    }

    /// How many thousandths of the device are taken.
    pub(super) fn device_taken(&self, id: &str) -> u64 {
        let shares = |of: &[&AllocationRecord]| -> u64 {
            let devices = of.iter().flat_map(|it| &it.detail().devices);
            devices.filter(|it| it.id == id).map(|it| u64::from(it.share)).sum()
        };
        self.load.devices.get(id).unwrap_or(&0) - shares(self.leaving) + shares(self.returning)
    }
}

/// Where the group's next allocation would be on this machine, if it fits once `leaving` have stopped there.
/// Beside those, `leaving_elsewhere` of the job's own make way for it on other machines.
pub(super) fn fit(
    store: &Store,
    needs: &Needs,
    machine: &MachineRecord,
    (leaving, leaving_elsewhere): (&[&AllocationRecord], u32),
    salt: u64,
) -> Option<Fit> {
    let (site, takes) = (Site::of(store, machine, leaving), demand(needs.group(), &machine.profile));
    let own = leaving.iter().filter(|it| it.job == needs.job).count() as u32;
    let has_no_rival = |scope: Scope| needs.count_on(store, scope, machine.id) <= own;
    let suits = machine.is_schedulable()
        && site.profile.usable().holds(site.used().plus(takes))
        && needs.filter.obstacle(site.id, site.profile).is_none()
        && needs.distinct_hosts.is_none_or(has_no_rival)
        && !kept_room::is_in_the_way(store, needs, machine.id, leaving)
        && needs.property_at_limit(store, machine, own + leaving_elsewhere).is_none();
    suits.then_some(())?;
    let (ports, devices) =
        (ports::assign(&needs.ports, &site, salt).ok()?, devices::assign(needs, &site).ok()?);
    Some(Fit { machine: machine.id, takes, ports, devices, ..Fit::default() })
}
