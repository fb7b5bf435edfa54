//! What a broker is asked to start.

use super::{fleetcore_device, fleetcore_pair, show};
use crate::ffi::pointer::{Bool, Ptr, Text};
use crate::ffi::request::answers;
use crate::model::{Agent, Image, InstanceType, Launch, MachineConstraints};
use crate::ports::Wanted;

/// What a machine must have. A key that is not set is empty or 0.
#[repr(C)]
pub struct fleetcore_constraints {
    size: usize,
    /// All of them in canonical form, such as `cores=2 mem=4096M`.
    text: Text,
    arch: Text,
    container: Text,
    cores: u64,
    cpu_power: u64,
    memory_mib: u64,
    root_disk_mib: u64,
    root_disk_source: Text,
    instance_role: Text,
    instance_type: Text,
    virt_type: Text,
    image_id: Text,
    /// 1 or 0, or -1 if it is not set.
    allocate_public_ip: i32,
    tags: Ptr<Text>,
    tag_count: usize,
    zones: Ptr<Text>,
    zone_count: usize,
    spaces: Ptr<Text>,
    space_count: usize,
    negated_spaces: Ptr<Text>,
    negated_space_count: usize,
}
show!(MachineConstraints => fleetcore_constraints, |it, arena| {
    text: arena.text(it.to_string()),
    arch: arena.text(it.arch().unwrap_or_default()),
    container: arena.text(it.container().unwrap_or_default()),
    cores: it.cores().unwrap_or_default(),
    cpu_power: it.cpu_power().unwrap_or_default(),
    memory_mib: it.memory_mib().unwrap_or_default(),
    root_disk_mib: it.root_disk_mib().unwrap_or_default(),
    root_disk_source: arena.text(it.root_disk_source().unwrap_or_default()),
    instance_role: arena.text(it.instance_role().unwrap_or_default()),
    instance_type: arena.text(it.instance_type().unwrap_or_default()),
    virt_type: arena.text(it.virt_type().unwrap_or_default()),
    image_id: arena.text(it.image_id().unwrap_or_default()),
    allocate_public_ip: it.allocate_public_ip().map_or(-1, i32::from),
    tags: arena.texts(it.tags()),
    tag_count: it.tags().len(),
    zones: arena.texts(it.zones()),
    zone_count: it.zones().len(),
    spaces: arena.texts(it.spaces()),
    space_count: it.spaces().count(),
    negated_spaces: arena.texts(it.negated_spaces()),
    negated_space_count: it.negated_spaces().count(),
});

answers! {
    MachineConstraints => |it, result, arena| result.constraints = arena.one(it);
}

/// A kind of instance that a provider sells.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_instance_type {
    pub size: usize,
    pub json: Text,
    pub name: Text,
    /// Empty means `amd64`.
    pub arch: Text,
    pub cores: u64,
    pub cpu_mhz: u64,
    /// 100 is one reference core.
    pub cpu_power: u64,
    pub memory_mib: u64,
    pub root_disk_mib: u64,
    pub virt_type: Text,
    pub tags: Ptr<Text>,
    pub tag_count: usize,
    /// Its price, in any unit that the provider uses for all its types.
    pub cost: u64,
    /// Whether it is chosen only when it is named.
    pub deprecated: Bool,
    /// The zones that offer it; none for all.
    pub zones: Ptr<Text>,
    pub zone_count: usize,
    /// Those of `tags` that the constraints must ask for, unless they name the type.
    pub required_tags: Ptr<Text>,
    pub required_tag_count: usize,
    /// Its devices, with any ids. A pool takes such a type for work that needs them, whatever its `required_tags`.
    pub devices: Ptr<Ptr<fleetcore_device>>,
    pub device_count: usize,
}
show!(InstanceType => fleetcore_instance_type, |it, arena| {
    json: Text::default(),
    name: arena.text(&it.name),
    arch: arena.text(&it.arch),
    cores: it.cores,
    cpu_mhz: it.cpu_mhz,
    cpu_power: it.cpu_power.unwrap_or_default(),
    memory_mib: it.memory_mib,
    root_disk_mib: it.root_disk_mib.unwrap_or_default(),
    virt_type: arena.text(&it.virt_type),
    tags: arena.texts(&it.tags),
    tag_count: it.tags.len(),
    cost: it.cost,
    deprecated: it.deprecated.into(),
    zones: arena.texts(&it.zones),
    zone_count: it.zones.len(),
    required_tags: arena.texts(&it.required_tags),
    required_tag_count: it.required_tags.len(),
    devices: arena.list(&it.devices),
    device_count: it.devices.len(),
});

/// Something to boot an instance from. An empty `arch` is `amd64`; the members after it match
/// anything when they are empty.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_image {
    pub size: usize,
    pub json: Text,
    pub id: Text,
    pub arch: Text,
    pub virt_type: Text,
    pub base: Text,
    pub region: Text,
    pub stream: Text,
}
show!(Image => fleetcore_image, |it, arena| {
    json: Text::default(),
    id: arena.text(&it.id),
    arch: arena.text(&it.arch),
    virt_type: arena.text(&it.virt_type),
    base: arena.text(&it.base),
    region: arena.text(&it.region),
    stream: arena.text(&it.stream),
});

/// The host's program for a machine.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_agent {
    pub size: usize,
    pub json: Text,
    pub version: Text,
    pub url: Text,
    /// In hexadecimal.
    pub sha256: Text,
}
show!(Agent => fleetcore_agent, |it, arena| {
    json: Text::default(),
    version: arena.text(&it.version),
    url: arena.text(&it.url),
    sha256: arena.text(&it.sha256),
});

/// A usable subnet of a network space.
#[repr(C)]
pub struct fleetcore_subnet {
    size: usize,
    space: Text,
    id: Text,
    zones: Ptr<Text>,
    zone_count: usize,
}
show!((&String, (&String, &Vec<String>)) => fleetcore_subnet, |it, arena| {
    space: arena.text(it.0),
    id: arena.text(it.1.0),
    zones: arena.texts(it.1.1),
    zone_count: it.1.1.len(),
});

/// One attempt to start an instance. Whenever a token is given again, so is all the rest.
#[repr(C)]
pub struct fleetcore_launch {
    size: usize,
    fleet: Text,
    machine: Text,
    /// Names this attempt, in at most 64 printable ASCII characters.
    token: Text,
    /// Empty if the broker has no zones.
    zone: Text,
    /// The machine's own tags, and `fleetcore-fleet`, `fleetcore-machine` and `fleetcore-token`.
    tags: Ptr<fleetcore_pair>,
    tag_count: usize,
    constraints: Ptr<fleetcore_constraints>,
    /// A directive such as `subnet=subnet-1`.
    placement: Text,
    /// Its operating system and channel, such as `ubuntu@24.04`.
    base: Text,
    controller: bool,
    /// What was chosen for it. Each may be NULL.
    instance_type: Ptr<fleetcore_instance_type>,
    image: Ptr<fleetcore_image>,
    agent: Ptr<fleetcore_agent>,
    /// The subnets of each space that the machine must be in.
    subnets: Ptr<Ptr<fleetcore_subnet>>,
    subnet_count: usize,
    /// What the agent proves itself with. The password is a secret.
    password: Text,
    nonce: Text,
}
show!(Launch => fleetcore_launch, |it, arena| {
    fleet: arena.text(&it.fleet),
    machine: arena.text(it.machine.as_str()),
    token: arena.text(&it.token),
    zone: arena.text(&it.zone),
    tags: arena.pairs(&it.tags),
    tag_count: it.tags.len(),
    constraints: arena.one(&it.constraints),
    placement: arena.text(&it.placement),
    base: arena.text(&it.base),
    controller: it.controller,
    instance_type: arena.maybe(it.instance_type.as_ref()),
    image: arena.maybe(it.image.as_ref()),
    agent: arena.maybe(it.agent.as_ref()),
    subnets: arena.list(&Vec::from_iter(
        it.subnets.iter().flat_map(|space| std::iter::repeat(&space.space).zip(&space.zones)),
    )),
    subnet_count: it.subnets.iter().map(|space| space.zones.len()).sum(),
    password: arena.text(&it.credentials.password),
    nonce: arena.text(&it.credentials.nonce),
});

/// What a catalog is asked for.
#[repr(C)]
pub struct fleetcore_wanted {
    size: usize,
    base: Text,
    /// For images it is empty if any will do.
    arch: Text,
    region: Text,
    stream: Text,
    agent_version: Text,
}
show!(Wanted => fleetcore_wanted, |it, arena| {
    base: arena.text(&it.base),
    arch: arena.text(&it.arch),
    region: arena.text(&it.region),
    stream: arena.text(&it.stream),
    agent_version: arena.text(&it.agent_version),
});
