//! What a group asks of machines that do not exist yet.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::needs::{Needs, demand};
use super::rules::{Filter, Obstacle, Rules, Scope};
use super::site::Site;
use super::{PortNeed, devices, kept_room, ports};
use crate::model::job::{Constraint, Group, Spread};
use crate::model::{AssignedDevice, Capacity, HostVolume, MachineId, Profile};
use crate::store::{Load, MachineKey, Store, VersionRecord};

/// One group's rules, compiled, for those who plan machines.
pub(crate) struct Requirements(Needs);

impl Requirements {
    /// None if the version has no such group. The machines must also meet `within`.
    pub(crate) fn new(version: &VersionRecord, group: &str, within: Option<&Constraint>) -> Option<Self> {
        let position = version.spec.groups.iter().position(|it| it.name == group)?;
        let filter = Filter::new(Rules::of(&version.spec, &version.spec.groups[position]).within(within));
        Some(Self(Needs::new(version, position, Arc::new(filter), false)))
    }

    pub(crate) fn group(&self) -> &Group {
        self.0.group()
    }

    /// What one allocation takes on such a machine, if an empty one could take it.
    pub(crate) fn takes(&self, id: &MachineId, profile: &Profile) -> Option<Capacity> {
        let takes = demand(self.group(), profile);
        let fits = profile.usable().holds(takes)
            && self.0.filter.obstacle(id, profile).is_none()
            && self.has_ports_on(id, profile)
            && self.devices_on(id, profile, &BTreeMap::new()).is_some();
        fits.then_some(takes)
    }

    /// Whether the room that it would take on this machine is kept for a crashed allocation.
    pub(crate) fn is_kept_off(&self, store: &Store, machine: MachineKey) -> bool {
        kept_room::is_in_the_way(store, &self.0, machine, &[])
    }

    /// What rules such a machine out whatever its size, as words to follow "would".
    pub(crate) fn objection(&self, id: &MachineId, profile: &Profile) -> Option<String> {
        let rules = &self.0.filter.rules;
        let Some(obstacle) = self.0.filter.obstacle(id, profile) else {
            return (!self.has_ports_on(id, profile)).then(|| "have its ports free".into());
        };
        Some(match obstacle {
            Obstacle::Pool => format!("be in pool {:?}", rules.pool),
            Obstacle::Datacenter => format!("be in datacenters {:?}", rules.datacenters),
            Obstacle::Driver(at) => format!("have driver {:?}", rules.drivers.get(at)?),
            Obstacle::Constraint(at) => {
                let it = &rules.constraints[at];
                let text = [&*it.attribute, &it.operator, &it.value].join(" ");
                format!("meet constraint {:?}", text.trim_end())
            }
            Obstacle::MissingProperty(at) => format!("have {:?}", rules.properties[at].attribute),
            Obstacle::Volume(at) => format!("have the {}", rules.supplies.volume(at)),
            Obstacle::Network(at) => format!("have the host network {:?}", rules.supplies.networks[at]),
            Obstacle::Device(at) => format!("have {}", devices::describe(&rules.supplies.devices[at])),
        })
    }

    fn has_ports_on(&self, id: &MachineId, profile: &Profile) -> bool {
        ports::assign(&self.0.ports, &Site::planned(id, profile, &Load::default()), 0).is_ok()
    }

    pub(crate) fn ports(&self) -> &[PortNeed] {
        &self.0.ports
    }

    pub(crate) fn needs_devices(&self) -> bool {
        !self.0.device_tasks.is_empty()
    }

    /// The devices that one allocation gets on such a machine, of whose devices so many thousandths are `taken`.
    pub(crate) fn devices_on(
        &self,
        id: &MachineId,
        profile: &Profile,
        taken: &BTreeMap<String, u64>,
    ) -> Option<Vec<AssignedDevice>> {
        if !self.needs_devices() {
            return Some(Vec::new());
        }
        devices::assign(&self.0, &Site::planned(id, profile, &Load::with_devices(taken.clone()))).ok()
    }

    /// Gives the profile the host volumes and networks that it needs, for a machine of which nothing is known.
    pub(crate) fn suppose_supplies(&self, profile: &mut Profile) {
        let supplies = &self.0.filter.rules.supplies;
        profile
            .volumes
            .extend(supplies.volumes.iter().map(|(source, _)| (source.clone(), HostVolume::default())));
        profile.host_networks.extend(supplies.networks.iter().map(|name| (name.clone(), name.clone())));
    }

    /// The limit at each value of an attribute: the attribute, the limit, and the group whose
    /// allocations count, or none for all the job's. `distinct_hosts` is such a limit on the id.
    pub(crate) fn limits(&self) -> impl Iterator<Item = (&str, u32, Option<&str>)> {
        let counted = |scope| (scope == Scope::Group).then(|| self.group().name.as_str());
        let properties = self.0.filter.rules.properties.iter();
        let hosts = self.0.distinct_hosts.map(|scope| ("${node.unique.id}", 1, counted(scope)));
        properties.map(move |it| (it.attribute.as_str(), it.limit, counted(it.scope))).chain(hosts)
    }

    /// How well such a machine meets its affinities, from -1 to 1.
    pub(crate) fn affinity(&self, id: &MachineId, profile: &Profile) -> f64 {
        self.0.filter.affinity(id, profile)
    }

    pub(crate) fn spreads(&self) -> &[Spread] {
        &self.0.filter.rules.spreads
    }
}
