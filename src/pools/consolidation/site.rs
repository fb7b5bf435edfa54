//! A machine that could take work, whether it exists or is for sale, and what a plan adds to it.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::fit::{PortNeed, Requirements};
use crate::model::{Capacity, MachineId, Profile};
use crate::pools::forecast::{Shape, take_devices};
use crate::store::{MachineKey, MachineRecord, Store};

#[derive(Clone)]
pub(super) struct Site<'a> {
    pub origin: Origin<'a>,
    pub id: MachineId,
    pub profile: Arc<Profile>,
    /// What is left of it.
    pub free: Capacity,
    static_ports: Vec<u16>,
    /// How many ports the plan adds, static ones included.
    ports: usize,
    /// How many thousandths of each device are taken, once the plan has added some.
    devices: Option<BTreeMap<String, u64>>,
}

#[derive(Clone, Copy)]
pub(super) enum Origin<'a> {
    Machine(MachineKey),
    Shape(&'a Shape),
}

impl<'a> Site<'a> {
    pub(super) fn of(store: &Store, machine: &MachineRecord) -> Self {
        let free = machine.profile.usable().minus(store.load(machine.id).used);
        Self::new(Origin::Machine(machine.id), &machine.name, &machine.profile, free)
    }

    pub(super) fn for_sale(shape: &'a Shape) -> Self {
        Self::new(Origin::Shape(shape), &shape.id, &shape.profile, shape.profile.usable())
    }

    fn new(origin: Origin<'a>, id: &MachineId, profile: &Arc<Profile>, free: Capacity) -> Self {
        let (id, profile) = (id.clone(), profile.clone());
        Self { origin, id, profile, free, static_ports: Vec::new(), ports: 0, devices: None }
    }

    pub(super) fn key(&self) -> Option<MachineKey> {
        if let Origin::Machine(key) = self.origin { Some(key) } else { None }
    }

    /// It with one more allocation, if that fits. It errs towards no: ports count on every address.
    pub(super) fn with(&self, store: &Store, group: &Requirements) -> Option<Self> {
        let takes = group.takes(&self.id, &self.profile).filter(|it| self.free.holds(*it))?;
        let (held, ports_taken, devices_taken) = match self.origin {
            Origin::Machine(key) => {
                let load = Some(store.load(key)).filter(|_| !group.is_kept_off(store, key))?;
                (Some(&load.ports), load.ports.len(), &load.devices)
            }
            Origin::Shape(shape)
                if shape.is_for_devices && self.devices.is_none() && !group.needs_devices() =>
            {
                return None;
            }
            Origin::Shape(shape) => (None, shape.ports_taken, &shape.devices_taken),
        };
        let is_held = |it: &PortNeed| {
            self.static_ports.contains(&it.value) || held.is_some_and(|held| held.contains_key(&it.value))
        };
        let (ports, range) = (group.ports(), self.profile.min_dynamic_port..=self.profile.max_dynamic_port);
        let reserved = || self.profile.reserved_ports.iter().filter(|it| range.contains(it)).count();
        let is_crowded = || reserved() + ports_taken + self.ports + ports.len() > range.len();
        if ports.iter().any(|it| if it.value == 0 { is_crowded() } else { it.is_exclusive() && is_held(it) })
        {
            return None;
        }
        let devices_taken = self.devices.as_ref().unwrap_or(devices_taken);
        let devices = group.devices_on(&self.id, &self.profile, devices_taken)?;

        let mut site = Self { free: self.free.minus(takes), ports: self.ports + ports.len(), ..self.clone() };
        site.static_ports.extend(ports.iter().map(|it| it.value).filter(|it| *it != 0));
        if !devices.is_empty() {
            take_devices(site.devices.insert(devices_taken.clone()), devices);
        }
        Some(site)
    }
}
