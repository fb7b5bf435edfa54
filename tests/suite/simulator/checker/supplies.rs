//! Devices, volumes and host networks, worked out afresh from jobs and profiles.

use fleetcore::job::{Group, TaskDevice};
use fleetcore::{Allocation, Device, JobSummary, Machine};

use super::Checker;
use crate::simulator::history::allocation;

pub const WHOLE: u32 = 1000;

/// No simulated group has more than one.
fn request(group: &Group) -> Option<TaskDevice> {
    group.tasks[0].resources.devices().pop()
}

fn share(request: &TaskDevice) -> u32 {
    if request.share == 0 { WHOLE } else { request.share }
}

fn models<'a>(machine: &'a Machine, request: &'a TaskDevice) -> impl Iterator<Item = &'a Device> {
    machine.profile.devices.iter().filter(|it| it.name.contains(&request.name))
}

/// The address on which the machine would give a port of this host network.
pub fn address<'a>(machine: &'a Machine, network: &str) -> Option<&'a String> {
    let profile = &machine.profile;
    if network.is_empty() { Some(&profile.address) } else { profile.host_networks.get(network) }
}

/// Whether the machine has all that the group asks for, taken or not.
pub fn has_supplies(machine: &Machine, group: &Group) -> bool {
    let has_volumes = group.volumes().values().all(|wanted| {
        machine.profile.volumes.get(&wanted.source).is_some_and(|it| wanted.read_only || !it.read_only)
    });
    has_volumes
        && group.ports().all(|port| address(machine, &port.host_network).is_some())
        && has_free_devices(machine, group, &[])
}

fn taken(tenants: &[&Allocation], id: &str) -> u32 {
    tenants.iter().flat_map(|it| &it.devices).filter(|it| it.id == id).map(|it| it.share).sum()
}

pub fn has_free_devices(machine: &Machine, group: &Group, tenants: &[&Allocation]) -> bool {
    request(group).is_none_or(|request| {
        let is_free = |id: &&String| taken(tenants, id) + share(&request) <= WHOLE;
        let count = request.count as usize;
        models(machine, &request).any(|it| it.ids.iter().filter(is_free).take(count).count() == count)
    })
}

impl Checker {
    /// How many devices let one machine hold every job, each at its most demanding version.
    pub fn most_devices_needed(&self) -> u32 {
        let of_group = |it: &Group| {
            request(it).map_or(0, |request| request.count * (it.count + it.canaries() + it.max_surge()))
        };
        let of_job = |job: &JobSummary| {
            let versions = self.specs.range((job.create_index, 0)..=(job.create_index, job.version));
            versions.map(|(_, spec)| spec.groups.iter().map(of_group).sum::<u32>()).max()
        };
        self.state.jobs.values().filter(|it| it.parent.is_none()).filter_map(of_job).sum()
    }

    /// It has the devices that it asked for, all of one model, and none is given twice.
    pub(super) fn check_devices(&self, placed: &Allocation, group: &Group, machine: &Machine) {
        let is_right = request(group).map_or(placed.devices.is_empty(), |request| {
            let has_all = |model: &Device| {
                placed.devices.iter().all(|it| model.ids.contains(&it.id) && it.share == share(&request))
            };
            placed.devices.len() == request.count as usize && models(machine, &request).any(has_all)
        });
        assert!(is_right, "it lacks the devices that it asked for: {}", allocation(placed));
        for device in &placed.devices {
            let sum = taken(&Vec::from_iter(self.tenants(&machine.id)), &device.id);
            assert!(sum <= WHOLE, "device {} is given twice: {}", device.id, allocation(placed));
        }
    }
}
