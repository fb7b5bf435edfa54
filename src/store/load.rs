//! What is on one machine.

use std::collections::{BTreeMap, BTreeSet};

use super::indexes::{count, step, toggle};
use super::{AllocationRecord, JobKey, Presence, Slot, VecMap};
use crate::model::{AllocationId, Capacity, JobType};

#[derive(Default)]
#[cfg_attr(test, derive(PartialEq))]
pub(crate) struct Load {
    /// Its live allocations, with their jobs.
    pub live: VecMap<AllocationId, JobKey>,
    /// How many of them are of system jobs.
    systems: u32,
    /// What they take.
    pub used: Capacity,
    /// Their ports, on any of the machine's addresses, with how many hold each.
    pub ports: VecMap<u16, u32>,
    /// How many thousandths of each device they have.
    pub devices: BTreeMap<String, u64>,
    /// Allocations that were told to stop and may still run.
    pub stopping: BTreeSet<AllocationId>,
    /// Their ports and devices.
    pub closing_ports: VecMap<u16, u32>,
    pub closing_devices: BTreeMap<String, u64>,
    /// Allocations whose end is [unconfirmed](Presence::Unconfirmed).
    pub lost: BTreeSet<AllocationId>,
    /// Those, live or lost, that their group's `disconnect` block has waited for.
    pub awaited: BTreeSet<AllocationId>,
}

/// All that can change of an allocation's part in a load. Its machine, resources, ports and devices never do.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Standing {
    presence: Presence,
    is_awaited: bool,
    stays: bool,
}

impl Standing {
    /// None if it has no part.
    pub(super) fn of(it: &AllocationRecord) -> Option<Self> {
        let (presence, is_awaited) = (it.presence(), it.detail().disconnection.is_some());
        (presence != Presence::Gone || is_awaited).then(|| Self {
            presence,
            is_awaited,
            stays: it.slot() == Slot::Filled,
        })
    }

    /// What placement sees of it: whether it takes room, and then whether spreads count it.
    pub(super) fn for_placement(self) -> Option<bool> {
        (self.presence == Presence::Live).then_some(self.stays)
    }
}

impl Load {
    /// Nothing but so many thousandths of each device, for a machine that is being planned.
    pub(crate) fn with_devices(devices: BTreeMap<String, u64>) -> Self {
        Self { devices, ..Self::default() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.live.is_empty() && self.stopping.is_empty() && self.lost.is_empty() && self.awaited.is_empty()
    }

    /// Whether it has nothing live but what every machine has.
    pub(crate) fn has_only_systems(&self) -> bool {
        self.live.len() == self.systems as usize
    }

    pub(super) fn count(&mut self, it: &AllocationRecord, standing: &Standing, present: bool) {
        if standing.is_awaited {
            toggle(&mut self.awaited, it.id, present);
        }
        let (ports, devices) = match standing.presence {
            Presence::Gone => return,
            Presence::Unconfirmed => return toggle(&mut self.lost, it.id, present),
            Presence::Stopping => {
                toggle(&mut self.stopping, it.id, present);
                (&mut self.closing_ports, &mut self.closing_devices)
            }
            Presence::Live => {
                match present {
                    true => self.live.insert(it.id, it.job),
                    false => self.live.remove(&it.id),
                };
                self.used = if present { self.used.plus(it.takes) } else { self.used.minus(it.takes) };
                if it.job_type == JobType::System {
                    step(&mut self.systems, present);
                }
                (&mut self.ports, &mut self.devices)
            }
        };
        for port in &it.ports {
            count(ports, *port, present);
        }
        for device in &it.detail().devices {
            let (taken, share) = (devices.entry(device.id.clone()).or_default(), u64::from(device.share));
            *taken = if present { *taken + share } else { *taken - share };
            if *taken == 0 {
                devices.remove(&device.id);
            }
        }
    }
}
