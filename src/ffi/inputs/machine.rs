//! Machines, and what a broker or catalog answers.

use super::{nonzero, read};
use crate::ffi::pointer::{Bool, Ptr, Text};
use crate::ffi::views::*;
use crate::model::{
    Agent, Capacity, Correction, Credentials, Device, Hardware, HostVolume, Image, Instance, InstanceType,
    Interface, MachineSpec, Profile, Registration,
};
use crate::ports::MachineReport;

read!(fleetcore_profile up to max_dynamic_port => Profile, or json, |it| {
    let default = Profile::default();
    Profile {
        name: it.name.string("name")?,
        address: it.address.string("address")?,
        datacenter: nonzero(it.datacenter.string("datacenter")?).unwrap_or(default.datacenter),
        class: it.node_class.string("node_class")?,
        pool: nonzero(it.pool.string("pool")?).unwrap_or(default.pool),
        attributes: it.attributes.map(it.attribute_count, "attributes")?,
        meta: it.meta.map(it.meta_count, "meta")?,
        drivers: it.drivers.strings(it.driver_count, "drivers")?,
        capacity: Capacity::new(it.cpu_mhz, it.memory_mib, it.disk_mib),
        reserved: Capacity::new(it.reserved_cpu_mhz, it.reserved_memory_mib, it.reserved_disk_mib),
        cores: it.cores,
        reserved_ports: {
            it.reserved_ports.items(it.reserved_port_count, "reserved_ports")?.iter().copied().collect()
        },
        min_dynamic_port: nonzero(it.min_dynamic_port).unwrap_or(default.min_dynamic_port),
        max_dynamic_port: nonzero(it.max_dynamic_port).unwrap_or(default.max_dynamic_port),
        devices: it.devices.each_record(it.device_count, "devices")?,
        volumes: it.volumes.each_record(it.volume_count, "volumes")?,
        host_networks: it.host_networks.map(it.host_network_count, "host_networks")?,
    }
});

read!(fleetcore_device up to attribute_count => Device, |it| Device {
    name: it.name.get("a device's name")?.into(),
    ids: it.ids.strings(it.id_count, "ids")?,
    attributes: it.attributes.map(it.attribute_count, "attributes")?,
});

read!(fleetcore_host_volume up to read_only => (String, HostVolume), |it| (
    it.name.get("a volume's name")?.into(),
    HostVolume { path: it.path.string("path")?, read_only: it.read_only.get() },
));

/// A machine that is ready.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_registration {
    size: usize,
    machine: Text,
    profile: Ptr<fleetcore_profile>,
}
read!(fleetcore_registration up to profile => Registration, |it| {
    Registration::new(it.machine.get("machine")?, it.profile.record("profile")?)
});

/// One of a runner's own machines.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_machine_report {
    size: usize,
    machine: Text,
    profile: Ptr<fleetcore_profile>,
    /// Whether it takes no new allocations. This is apart from the host's own cordon.
    closed: Bool,
    /// Whether it is down, so that its allocations are lost. When most machines are down, late or left
    /// out at once, they are suspected instead.
    down: Bool,
    /// Not zero if it has stopped answering, and will be reported down if that lasts.
    // A narrower member would lie in the padding of programs that do not know it.
    late: u64,
}
read!(fleetcore_machine_report up to down => MachineReport, |it| MachineReport {
    machine: it.machine.get("machine")?.into(),
    profile: it.profile.record("profile")?.into(),
    closed: it.closed.get(),
    down: it.down.get(),
    late: it.late != 0,
});

read!(fleetcore_interface up to address_count => Interface, |it| Interface {
    name: it.name.string("an interface's name")?,
    subnet: it.subnet.string("subnet")?,
    addresses: it.addresses.strings(it.address_count, "addresses")?,
});

read!(fleetcore_instance up to volume_count => Instance, or json, |it| Instance {
    id: it.id.get("an instance's id")?.into(),
    zone: it.zone.string("zone")?,
    instance_type: it.instance_type.string("instance_type")?,
    tags: it.tags.map(it.tag_count, "tags")?,
    powered_off: it.powered_off.get(),
    terminated: it.terminated.get(),
    display_name: it.display_name.string("display_name")?,
    hardware: Hardware {
        arch: it.arch.string("arch")?,
        cores: nonzero(it.cores),
        cpu_power: nonzero(it.cpu_power),
        memory_mib: nonzero(it.memory_mib),
        root_disk_mib: nonzero(it.root_disk_mib),
        root_disk_source: it.root_disk_source.string("root_disk_source")?,
        tags: it.hardware_tags.strings(it.hardware_tag_count, "hardware_tags")?,
    },
    interfaces: it.interfaces.each_record(it.interface_count, "interfaces")?,
    volumes: it.volumes.strings(it.volume_count, "volumes")?,
    profile: it.profile.optional_record()?,
});

read!(fleetcore_instance_type up to zone_count => InstanceType, or json, |it| InstanceType {
    name: it.name.get("an instance type's name")?.into(),
    arch: it.arch.string("arch")?,
    cores: it.cores,
    cpu_mhz: it.cpu_mhz,
    cpu_power: nonzero(it.cpu_power),
    memory_mib: it.memory_mib,
    root_disk_mib: nonzero(it.root_disk_mib),
    virt_type: it.virt_type.string("virt_type")?,
    tags: it.tags.strings(it.tag_count, "tags")?,
    cost: it.cost,
    deprecated: it.deprecated.get(),
    zones: it.zones.strings(it.zone_count, "zones")?,
    required_tags: it.required_tags.strings(it.required_tag_count, "required_tags")?,
    devices: it.devices.each_record(it.device_count, "devices")?,
});

read!(fleetcore_image up to stream => Image, or json, |it| Image {
    id: it.id.get("an image's id")?.into(),
    arch: it.arch.string("arch")?,
    virt_type: it.virt_type.string("virt_type")?,
    base: it.base.string("base")?,
    region: it.region.string("region")?,
    stream: it.stream.string("stream")?,
});

read!(fleetcore_agent up to sha256 => Agent, or json, |it| Agent {
    version: it.version.string("version")?,
    url: it.url.string("url")?,
    sha256: it.sha256.string("sha256")?,
});

/// A machine for the provisioner to look after. Only `id` is required. Network `spaces` and
/// `bindings` can be given in JSON only: see machine-spec.schema.json.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_machine_spec {
    size: usize,
    json: Text,
    id: Text,
    /// Such as `cores=2 mem=4G`.
    constraints: Text,
    /// The types that it may have, best first; by default the cheapest that suits it.
    instance_types: Ptr<Text>,
    instance_type_count: usize,
    /// `zone=NAME`, or a directive for the broker.
    placement: Text,
    /// Its operating system and channel, such as `ubuntu@24.04`.
    base: Text,
    tags: Ptr<fleetcore_pair>,
    tag_count: usize,
    /// It is spread over zones among the machines that share any of these.
    groups: Ptr<Text>,
    group_count: usize,
    /// Controllers are spread among themselves.
    controller: Bool,
    /// Whether its instance is spared when it is removed.
    keep_instance: Bool,
    /// An instance that already runs, to take over in place of starting one.
    instance: Ptr<fleetcore_instance>,
    /// The token and zone of all its launches, for a host that keeps its own records, and whether
    /// such a launch may already be under way.
    token: Text,
    zone: Text,
    in_flight: Bool,
    /// Credentials of the host's own, in place of random ones.
    password: Text,
    nonce: Text,
    /// The labels that its record starts with.
    labels: Ptr<fleetcore_pair>,
    label_count: usize,
}
read!(fleetcore_machine_spec up to nonce => MachineSpec, or json, |it| MachineSpec {
    id: it.id.get("a machine's id")?.into(),
    constraints: it.constraints.string("constraints")?.parse()?,
    instance_types: it.instance_types.strings(it.instance_type_count, "instance_types")?,
    placement: it.placement.string("placement")?,
    base: it.base.string("base")?,
    tags: it.tags.map(it.tag_count, "tags")?,
    groups: it.groups.strings(it.group_count, "groups")?,
    controller: it.controller.get(),
    keep_instance: it.keep_instance.get(),
    instance: it.instance.optional_record()?,
    token: it.token.string("token")?,
    zone: it.zone.string("zone")?,
    in_flight: it.in_flight.get(),
    credentials: nonzero(Credentials {
        password: it.password.string("password")?,
        nonce: it.nonce.string("nonce")?,
    }),
    labels: it.labels.map(it.label_count, "labels")?,
    ..MachineSpec::default()
});

/// What to change of a machine that has no instance yet.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_correction {
    size: usize,
    json: Text,
    /// In place of all that it had; with NULL they stay.
    constraints: Text,
    /// Whether to replace its groups with these.
    has_groups: Bool,
    groups: Ptr<Text>,
    group_count: usize,
}
read!(fleetcore_correction up to group_count => Correction, or json, |it| Correction {
    constraints: it.constraints.optional("constraints")?.map(str::parse).transpose()?,
    groups: (it.has_groups.get() || it.group_count > 0).then(|| it.groups.strings(it.group_count, "groups")).transpose()?,
});
