//! Applications, their units and their storage.

use super::{nanos, paged_answers, show};
use crate::ffi::enums::{fleetcore_deployment_mode, fleetcore_life, fleetcore_status_value};
use crate::ffi::pointer::{Ptr, Text};
use crate::ffi::request::{answers, to_json};
use crate::model::application::{Application, Filesystem, Storage, TimedStatus, Unit, Volume};
use crate::model::workload::{Config, ServiceState};

/// How an application, unit, filesystem or volume is doing.
#[repr(C)]
pub struct fleetcore_timed_status {
    size: usize,
    value: fleetcore_status_value,
    /// The detail, for people.
    message: Text,
    /// The detail, for programs: a JSON object.
    data: Text,
    since: u64,
}
show!(TimedStatus => fleetcore_timed_status, |it, arena| {
    value: it.value.into(),
    message: arena.text(&it.message),
    data: arena.text(to_json(&it.data)),
    since: nanos(it.since),
});

/// The service in front of an application's pods.
#[repr(C)]
pub struct fleetcore_service_state {
    size: usize,
    provider_id: Text,
    /// Its IP addresses and host names.
    addresses: Ptr<Text>,
    address_count: usize,
}
show!(ServiceState => fleetcore_service_state, |it, arena| {
    provider_id: arena.text(&it.provider_id),
    addresses: arena.texts(&it.addresses),
    address_count: it.addresses.len(),
});

/// Where an application stands. Its spec and its settings may hold secrets, and are left out.
#[repr(C)]
pub struct fleetcore_application {
    size: usize,
    name: Text,
    /// Tells it from an earlier application of the same name.
    incarnation: u64,
    life: fleetcore_life,
    mode: fleetcore_deployment_mode,
    /// How many pods should run, and whether the cluster has yet to report that.
    scale: u32,
    scale_protected: bool,
    /// The workload's generation when a reported scale was last accepted.
    generation: u64,
    /// Counts changes to its package.
    modified_version: u64,
    exposed: bool,
    /// Whether it may have objects in the cluster.
    has_resources: bool,
    /// NULL until one has been reported.
    service: Ptr<fleetcore_service_state>,
    /// Why it cannot be applied or watched, or else what was last reported.
    status: Ptr<fleetcore_timed_status>,
    modify_index: u64,
}
show!(Application => fleetcore_application, |it, arena| {
    name: arena.text(&it.name),
    incarnation: it.incarnation,
    life: it.life.into(),
    mode: it.mode.into(),
    scale: it.scale,
    scale_protected: it.scale_protected,
    generation: it.generation,
    modified_version: it.modified_version,
    exposed: it.exposed,
    has_resources: it.has_resources,
    service: arena.maybe(it.service.as_ref()),
    status: arena.one(&it.status),
    modify_index: it.modify_index,
});
paged_answers!(Application => application, applications);

/// One member of an application. A stateful pod's replacement takes over its unit.
#[repr(C)]
pub struct fleetcore_unit {
    size: usize,
    /// `APPLICATION/N`. An application never gives a number twice.
    name: Text,
    application: Text,
    /// DYING once its pod has gone for good.
    life: fleetcore_life,
    /// Its pod's id in the cluster, IP address, and ports, such as `80/TCP`.
    provider_id: Text,
    address: Text,
    ports: Ptr<Text>,
    port_count: usize,
    /// ALLOCATING, IDLE or ERROR.
    agent_status: Ptr<fleetcore_timed_status>,
    /// How its pod is doing.
    container_status: Ptr<fleetcore_timed_status>,
    modify_index: u64,
}
show!(Unit => fleetcore_unit, |it, arena| {
    name: arena.text(&it.name),
    application: arena.text(&it.application),
    life: it.life.into(),
    provider_id: arena.text(&it.provider_id),
    address: arena.text(&it.address),
    ports: arena.texts(&it.ports),
    port_count: it.ports.len(),
    agent_status: arena.one(&it.agent_status),
    container_status: arena.one(&it.container_status),
    modify_index: it.modify_index,
});

/// A storage instance's filesystem. Its id and size come when it is provisioned.
#[repr(C)]
pub struct fleetcore_storage_filesystem {
    size: usize,
    provider_id: Text,
    size_mib: u64,
    mount_point: Text,
    read_only: bool,
    status: Ptr<fleetcore_timed_status>,
}
show!(Filesystem => fleetcore_storage_filesystem, |it, arena| {
    provider_id: arena.text(&it.provider_id),
    size_mib: it.size_mib,
    mount_point: arena.text(&it.mount_point),
    read_only: it.read_only,
    status: arena.one(&it.status),
});

/// The volume behind a filesystem.
#[repr(C)]
pub struct fleetcore_storage_volume {
    size: usize,
    provider_id: Text,
    size_mib: u64,
    /// Whether it outlives its claim.
    persistent: bool,
    read_only: bool,
    status: Ptr<fleetcore_timed_status>,
}
show!(Volume => fleetcore_storage_volume, |it, arena| {
    provider_id: arena.text(&it.provider_id),
    size_mib: it.size_mib,
    persistent: it.persistent,
    read_only: it.read_only,
    status: arena.one(&it.status),
});

/// One instance of a store.
#[repr(C)]
pub struct fleetcore_storage {
    size: usize,
    /// `STORE/N`. A fleet never gives a number twice.
    name: Text,
    application: Text,
    /// Its unit; empty once it has outlived that.
    owner: Text,
    filesystem: Ptr<fleetcore_storage_filesystem>,
    /// NULL if its provider has no volumes.
    volume: Ptr<fleetcore_storage_volume>,
    modify_index: u64,
}
show!(Storage => fleetcore_storage, |it, arena| {
    name: arena.text(&it.name),
    application: arena.text(&it.application),
    owner: arena.text(it.owner.as_deref().unwrap_or_default()),
    filesystem: arena.one(&it.filesystem),
    volume: arena.maybe(it.volume.as_ref()),
    modify_index: it.modify_index,
});

answers! {
    Config => |it, result, arena| (result.config, result.count) = (arena.list(&Vec::from_iter(it)), it.len());
    Vec<Unit> => |all, result, arena| (result.units, result.count) = (arena.list(all), all.len());
    Vec<Storage> => |all, result, arena| (result.storage, result.count) = (arena.list(all), all.len());
}
