//! Random devices, volumes and host networks, for machines and for groups; sticky disks; and `disconnect`.

use std::time::Duration;

use fastrand::Rng;
use fleetcore::job::{Disconnect, Group, Reconcile, Spread, TaskDevice, VolumeRequest};
use fleetcore::{Device, HostVolume, Job, Profile};

use super::outside::{pick, seconds};

const MODELS: [&str; 2] = ["acme/gpu/small", "acme/gpu/large"];
const VOLUME: &str = "data";
const NETWORK: &str = "public";
const ADDRESS: &str = "203.0.113.1";

/// Gives the machine some of each supply, or none.
pub fn equip(random: &mut Rng, profile: &mut Profile) {
    for (number, model) in MODELS.into_iter().enumerate() {
        let ids = Vec::from_iter((0..pick(random, &[0, 1, 2, 3])).map(|id| format!("{number}.{id}")));
        profile.devices.extend((!ids.is_empty()).then(|| Device::new(model, ids)));
    }
    let mut volume = HostVolume::new("/data");
    volume.read_only = random.u32(..3) == 0;
    profile.volumes.extend((random.u32(..4) > 0).then(|| (VOLUME.into(), volume)));
    profile.host_networks.extend((random.u32(..4) > 0).then(|| (NETWORK.into(), ADDRESS.into())));
}

/// Gives the machine every supply, with this many devices.
pub fn equip_fully(profile: &mut Profile, devices: u32) {
    profile.devices.extend((devices > 0).then(|| Device::numbered(MODELS[1], devices)));
    profile.volumes.insert(VOLUME.into(), HostVolume::new("/data"));
    profile.host_networks.insert(NETWORK.into(), ADDRESS.into());
}

fn ask_for_devices(random: &mut Rng, group: &mut Group) {
    let (resources, name) = (&mut group.tasks[0].resources, pick(random, &["gpu", "acme/gpu", MODELS[1]]));
    resources.extra.clear();
    match random.u32(..6) {
        0 => resources.add_device(TaskDevice::new(name, pick(random, &[1, 1, 2]))),
        1 | 2 => resources.add_device(TaskDevice::shared(name, pick(random, &[250, 400, 700]))),
        _ => {}
    }
}

fn ask_for_a_volume(random: &mut Rng, group: &mut Group) {
    let mut volume = VolumeRequest::host(VOLUME);
    volume.read_only = random.bool();
    if random.u32(..4) == 0 {
        group.add_volume("own", volume);
    }
}

fn choose_networks(random: &mut Rng, group: &mut Group) {
    for port in group.networks.iter_mut().flat_map(|it| &mut it.static_ports) {
        port.host_network = pick(random, &["", NETWORK]).into();
    }
}

fn stick(random: &mut Rng, group: &mut Group) {
    group.ephemeral_disk.sticky = random.u32(..3) == 0;
}

fn disconnect(random: &mut Rng, group: &mut Group, is_per_machine: bool) {
    use Reconcile::{BestScore, KeepOriginal, KeepReplacement, LongestRunning};
    let mut policy = Disconnect::new(seconds(random, &[40, 200, 900]), random.bool());
    policy.reconcile = pick(random, &[BestScore, KeepOriginal, KeepReplacement, LongestRunning]);
    if !is_per_machine && random.u32(..4) == 0 {
        (policy.lost_after, policy.stop_on_client_after) = (Duration::ZERO, seconds(random, &[20, 200]));
    }
    group.set_disconnect(random.bool().then_some(policy));
}

/// Changes each of these things in each of the job's groups, with one chance in `odds`.
pub fn vary(random: &mut Rng, job: &mut Job, odds: u32) {
    let is_per_machine = job.job_type().is_per_machine();
    for group in &mut job.groups {
        for edit in [ask_for_devices, ask_for_a_volume, choose_networks, stick] {
            if random.u32(..odds) == 0 {
                edit(random, group);
            }
        }
        if random.u32(..odds) == 0 {
            disconnect(random, group, is_per_machine);
        }
        if !is_per_machine && random.u32(..odds * 3) == 0 {
            group.spreads = vec![Spread::new("${attr.zone}")];
        }
    }
}
