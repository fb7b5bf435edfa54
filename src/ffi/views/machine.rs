//! Machines, their instances, and the provisioner.

use super::{
    fleetcore_constraints, fleetcore_device, fleetcore_host_volume, fleetcore_pair, nanos, paged_answers,
    show,
};
use crate::ffi::enums::*;
use crate::ffi::pointer::{Bool, Ptr, Text};
use crate::ffi::request::answers;
use crate::model::{Instance, Interface, Machine, Profile, ProvisionerStatus, Provisioning, Sweep, ZoneLoad};

/// What a ready machine offers.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_profile {
    pub size: usize,
    pub json: Text,
    /// `${node.unique.name}`; the machine's id by default.
    pub name: Text,
    /// Where its allocations' ports are reached.
    pub address: Text,
    /// `dc1` by default.
    pub datacenter: Text,
    pub node_class: Text,
    /// `default` by default.
    pub pool: Text,
    pub attributes: Ptr<fleetcore_pair>,
    pub attribute_count: usize,
    pub meta: Ptr<fleetcore_pair>,
    pub meta_count: usize,
    /// The task drivers that it can run.
    pub drivers: Ptr<Text>,
    pub driver_count: usize,
    /// All that it has.
    pub cpu_mhz: u64,
    pub memory_mib: u64,
    pub disk_mib: u64,
    /// What allocations may not use.
    pub reserved_cpu_mhz: u64,
    pub reserved_memory_mib: u64,
    pub reserved_disk_mib: u64,
    pub reserved_ports: Ptr<u16>,
    pub reserved_port_count: usize,
    /// How many cores share its CPU; needed only by tasks that ask for `cores`.
    pub cores: u32,
    /// 20000 and 32000 by default.
    pub min_dynamic_port: u16,
    pub max_dynamic_port: u16,
    pub devices: Ptr<Ptr<fleetcore_device>>,
    pub device_count: usize,
    pub volumes: Ptr<Ptr<fleetcore_host_volume>>,
    pub volume_count: usize,
    /// Its further addresses, by the name that a port gives as its `host_network`. Each address has
    /// static ports of its own.
    pub host_networks: Ptr<fleetcore_pair>,
    pub host_network_count: usize,
}
show!(Profile => fleetcore_profile, |it, arena| {
    json: Text::default(),
    name: arena.text(&it.name),
    address: arena.text(&it.address),
    datacenter: arena.text(&it.datacenter),
    node_class: arena.text(&it.class),
    pool: arena.text(&it.pool),
    attributes: arena.pairs(&it.attributes),
    attribute_count: it.attributes.len(),
    meta: arena.pairs(&it.meta),
    meta_count: it.meta.len(),
    drivers: arena.texts(&it.drivers),
    driver_count: it.drivers.len(),
    cpu_mhz: it.capacity.cpu_mhz,
    memory_mib: it.capacity.memory_mib,
    disk_mib: it.capacity.disk_mib,
    reserved_cpu_mhz: it.reserved.cpu_mhz,
    reserved_memory_mib: it.reserved.memory_mib,
    reserved_disk_mib: it.reserved.disk_mib,
    reserved_ports: arena.array(it.reserved_ports.iter().copied()),
    reserved_port_count: it.reserved_ports.len(),
    cores: it.cores,
    min_dynamic_port: it.min_dynamic_port,
    max_dynamic_port: it.max_dynamic_port,
    devices: arena.list(&it.devices),
    device_count: it.devices.len(),
    volumes: arena.list(&Vec::from_iter(&it.volumes)),
    volume_count: it.volumes.len(),
    host_networks: arena.pairs(&it.host_networks),
    host_network_count: it.host_networks.len(),
});

/// A network interface of an instance.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_interface {
    pub size: usize,
    pub name: Text,
    pub subnet: Text,
    pub addresses: Ptr<Text>,
    pub address_count: usize,
}
show!(Interface => fleetcore_interface, |it, arena| {
    name: arena.text(&it.name),
    subnet: arena.text(&it.subnet),
    addresses: arena.texts(&it.addresses),
    address_count: it.addresses.len(),
});

/// A computer at the provider. Only `id` is required.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_instance {
    pub size: usize,
    pub json: Text,
    pub id: Text,
    /// These two are the launch's by default.
    pub zone: Text,
    pub instance_type: Text,
    /// A listing must give at least the `fleetcore-` tags of the instance's launch.
    pub tags: Ptr<fleetcore_pair>,
    pub tag_count: usize,
    pub powered_off: Bool,
    pub display_name: Text,
    /// With a profile its machine is ready at once; without, it waits to be registered. Give it in
    /// listings too.
    pub profile: Ptr<fleetcore_profile>,
    /// Its hardware, as far as it is known.
    pub arch: Text,
    pub cores: u64,
    pub cpu_power: u64,
    pub memory_mib: u64,
    pub root_disk_mib: u64,
    pub root_disk_source: Text,
    pub hardware_tags: Ptr<Text>,
    pub hardware_tag_count: usize,
    pub interfaces: Ptr<Ptr<fleetcore_interface>>,
    pub interface_count: usize,
    pub volumes: Ptr<Text>,
    pub volume_count: usize,
    /// Whether the provider says that it was destroyed. A listing may leave such an instance out, but
    /// only this word is believed of most machines at once.
    pub terminated: Bool,
}
show!(Instance => fleetcore_instance, |it, arena| {
    json: Text::default(),
    id: arena.text(&it.id),
    zone: arena.text(&it.zone),
    instance_type: arena.text(&it.instance_type),
    tags: arena.pairs(&it.tags),
    tag_count: it.tags.len(),
    powered_off: it.powered_off.into(),
    terminated: it.terminated.into(),
    display_name: arena.text(&it.display_name),
    profile: arena.maybe(it.profile.as_ref()),
    arch: arena.text(&it.hardware.arch),
    cores: it.hardware.cores.unwrap_or_default(),
    cpu_power: it.hardware.cpu_power.unwrap_or_default(),
    memory_mib: it.hardware.memory_mib.unwrap_or_default(),
    root_disk_mib: it.hardware.root_disk_mib.unwrap_or_default(),
    root_disk_source: arena.text(&it.hardware.root_disk_source),
    hardware_tags: arena.texts(&it.hardware.tags),
    hardware_tag_count: it.hardware.tags.len(),
    interfaces: arena.list(&it.interfaces),
    interface_count: it.interfaces.len(),
    volumes: arena.texts(&it.volumes),
    volume_count: it.volumes.len(),
});

/// The provisioner's part of a machine's record. The machine's JSON has its spec too.
#[repr(C)]
pub struct fleetcore_provisioning {
    size: usize,
    status: fleetcore_machine_status,
    instance_status: fleetcore_instance_status,
    /// What last happened, or the cause of the error.
    message: Text,
    /// Whether its error was marked transient, so that it will start afresh.
    transient: bool,
    /// Its instance, without the tags and the profile, or NULL.
    instance: Ptr<fleetcore_instance>,
    /// The zone of its instance, or of the launch under way.
    zone: Text,
    /// The token of the launch under way.
    token: Text,
    nonce: Text,
    constraints: Ptr<fleetcore_constraints>,
    /// The keys among them that the broker does not support.
    unsupported: Ptr<Text>,
    unsupported_count: usize,
    /// What you last said of your own changes to the machine.
    modification: fleetcore_modification_status,
    modification_message: Text,
    /// Its distribution groups.
    groups: Ptr<Text>,
    group_count: usize,
}
show!(Provisioning => fleetcore_provisioning, |it, arena| {
    status: it.status.into(),
    instance_status: it.instance_status.into(),
    message: arena.text(&it.message),
    transient: it.transient,
    instance: arena.maybe(it.instance.as_deref()),
    zone: arena.text(&it.zone),
    token: arena.text(&it.token),
    nonce: arena.text(&it.nonce),
    constraints: arena.one(&it.constraints),
    unsupported: arena.texts(it.unsupported.iter().map(|key| key.as_str())),
    unsupported_count: it.unsupported.len(),
    modification: it.modification.into(),
    modification_message: arena.text(&it.modification_message),
    groups: arena.texts(&it.spec.groups),
    group_count: it.spec.groups.len(),
});

/// A machine.
#[repr(C)]
pub struct fleetcore_machine {
    size: usize,
    id: Text,
    life: fleetcore_life,
    readiness: fleetcore_readiness,
    /// Whether new allocations may be placed on it.
    eligible: bool,
    draining: bool,
    drain_deadline: u64,
    profile: Ptr<fleetcore_profile>,
    /// How many live allocations it has, and what they take.
    allocations: u32,
    used_cpu_mhz: u64,
    used_memory_mib: u64,
    used_disk_mib: u64,
    /// NULL if the host registered the machine itself.
    provisioning: Ptr<fleetcore_provisioning>,
    create_index: u64,
    modify_index: u64,
    /// The host's own.
    labels: Ptr<fleetcore_pair>,
    label_count: usize,
}
show!(Machine => fleetcore_machine, |it, arena| {
    id: arena.text(it.id.as_str()),
    life: it.life.into(),
    readiness: it.readiness.into(),
    eligible: it.eligible,
    draining: it.draining,
    drain_deadline: nanos(it.drain_deadline),
    profile: arena.one(&*it.profile),
    allocations: it.allocations,
    used_cpu_mhz: it.used.cpu_mhz,
    used_memory_mib: it.used.memory_mib,
    used_disk_mib: it.used.disk_mib,
    provisioning: arena.maybe(it.provisioning.as_deref()),
    create_index: it.create_index,
    modify_index: it.modify_index,
    labels: arena.pairs(&it.labels),
    label_count: it.labels.len(),
});
paged_answers!(Machine => machine, machines);

/// A zone and what it holds.
#[repr(C)]
pub struct fleetcore_zone_load {
    size: usize,
    name: Text,
    available: bool,
    /// How many machines have an instance or a launch in it.
    machines: u32,
}
show!(ZoneLoad => fleetcore_zone_load, |it, arena| {
    name: arena.text(&it.name),
    available: it.available,
    machines: it.machines,
});

/// The state of the provisioner as a whole.
#[repr(C)]
pub struct fleetcore_provisioner_state {
    size: usize,
    harvest: fleetcore_harvest,
    /// Whether the host has declared that the store holds every machine.
    complete: bool,
    /// How many launches are under way or in doubt.
    in_flight: u32,
    zones: Ptr<Ptr<fleetcore_zone_load>>,
    zone_count: usize,
    /// Why a listing of zones, types or instances is failing, if one is.
    failing: Text,
    /// Why the broker's credential is invalid, while calls wait for that.
    suspended: Text,
    /// The error that ended it, as `on_error` may ask.
    error: Text,
}
show!(ProvisionerStatus => fleetcore_provisioner_state, |it, arena| {
    harvest: it.harvest.into(),
    complete: it.complete,
    in_flight: it.in_flight,
    zones: arena.list(&it.zones),
    zone_count: it.zones.len(),
    failing: arena.text(it.failing.as_deref().unwrap_or_default()),
    suspended: arena.text(it.suspended.as_deref().unwrap_or_default()),
    error: arena.text(it.error.as_deref().unwrap_or_default()),
});

/// The instances that carry the fleet's tag and that no machine claims, as of one listing.
#[repr(C)]
pub struct fleetcore_sweep {
    size: usize,
    listed_at: u64,
    /// Those that a sweep would stop.
    instances: Ptr<Ptr<fleetcore_instance>>,
    instance_count: usize,
    /// Those that have not been unknown for long enough.
    too_young: Ptr<Ptr<fleetcore_instance>>,
    too_young_count: usize,
    /// Whether there are so many that none is stopped without the host's confirmation.
    needs_confirmation: bool,
}
show!(Sweep => fleetcore_sweep, |it, arena| {
    listed_at: nanos(it.listed_at),
    instances: arena.list(&it.instances),
    instance_count: it.instances.len(),
    too_young: arena.list(&it.too_young),
    too_young_count: it.too_young.len(),
    needs_confirmation: it.needs_confirmation,
});

answers! {
    ProvisionerStatus => |it, result, arena| result.provisioner = arena.one(it);
    Sweep => |it, result, arena| result.sweep = arena.one(it);
}
