//! What a cluster sees of an application.

use super::{document, nonzero, read};
use crate::ffi::enums::fleetcore_status_value;
use crate::ffi::pointer::{Bool, Ptr, Text};
use crate::model::workload::{FilesystemState, Observation, PodState, ServiceState, Status, VolumeState};

/// How a workload, pod, filesystem or volume is doing. NULL stands for `unknown`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_observed_status {
    size: usize,
    /// A fleetcore_status_value.
    value: u32,
    message: Text,
    /// The detail for programs, as a JSON object, or NULL.
    data: Text,
}
read!(fleetcore_observed_status up to data => Status, |it| Status {
    value: fleetcore_status_value::read(it.value)?,
    message: it.message.string("message")?,
    data: document(it.data, "data")?.unwrap_or_default(),
});

/// The volume behind a filesystem.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_observed_volume {
    size: usize,
    provider_id: Text,
    size_mib: u64,
    /// Whether it outlives its claim.
    persistent: Bool,
    status: Ptr<fleetcore_observed_status>,
}
read!(fleetcore_observed_volume up to status => VolumeState, |it| VolumeState {
    provider_id: it.provider_id.string("provider_id")?,
    size_mib: it.size_mib,
    persistent: it.persistent.get(),
    status: it.status.optional_record()?.unwrap_or_default(),
});

/// A filesystem that a pod mounts.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_observed_filesystem {
    size: usize,
    store: Text,
    provider_id: Text,
    size_mib: u64,
    mount_point: Text,
    read_only: Bool,
    status: Ptr<fleetcore_observed_status>,
    /// NULL for none.
    volume: Ptr<fleetcore_observed_volume>,
}
read!(fleetcore_observed_filesystem up to volume => FilesystemState, |it| FilesystemState {
    store: it.store.string("store")?,
    provider_id: it.provider_id.string("provider_id")?,
    size_mib: it.size_mib,
    mount_point: it.mount_point.string("mount_point")?,
    read_only: it.read_only.get(),
    status: it.status.optional_record()?.unwrap_or_default(),
    volume: it.volume.optional_record()?,
});

/// A pod.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_observed_pod {
    size: usize,
    /// The cluster's id for it. A stateful pod's replacement has the same.
    provider_id: Text,
    address: Text,
    /// Such as `80/TCP`.
    ports: Ptr<Text>,
    port_count: usize,
    stateful: Bool,
    status: Ptr<fleetcore_observed_status>,
    /// The unit that it is marked as, such as `shop/7`, or NULL.
    unit: Text,
    filesystems: Ptr<fleetcore_observed_filesystem>,
    filesystem_count: usize,
}
read!(fleetcore_observed_pod up to filesystem_count => PodState, |it| PodState {
    provider_id: it.provider_id.get("a pod's provider_id")?.into(),
    address: it.address.string("address")?,
    ports: it.ports.strings(it.port_count, "ports")?,
    stateful: it.stateful.get(),
    status: it.status.optional_record()?.unwrap_or_default(),
    unit: it.unit.string("unit")?,
    filesystems: it.filesystems.records(it.filesystem_count, "filesystems")?,
});

/// The whole present state of one application's objects. With only `application`, it has none.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_observation {
    size: usize,
    json: Text,
    application: Text,
    /// That of the workload that was last ensured, if the cluster keeps it.
    incarnation: u64,
    /// The cluster's id for the workload object.
    workload_id: Text,
    /// Whether the workload says how many pods it asks for, and that number.
    has_scale: Bool,
    scale: u32,
    /// Counts changes to what the workload asks for.
    generation: u64,
    status: Ptr<fleetcore_observed_status>,
    /// The cluster's id for the service in front of the pods, or NULL, and its addresses.
    service_id: Text,
    service_addresses: Ptr<Text>,
    service_address_count: usize,
    /// The pods that are not being deleted, and how many more are.
    pods: Ptr<fleetcore_observed_pod>,
    pod_count: usize,
    terminating: u32,
    /// The status of the application's operator pod; NULL if there is none.
    operator_status: Ptr<fleetcore_observed_status>,
}
read!(fleetcore_observation up to operator_status => Observation, or json, |it| Observation {
    application: it.application.get("application")?.into(),
    incarnation: nonzero(it.incarnation),
    workload_id: it.workload_id.string("workload_id")?,
    scale: it.has_scale.get().then_some(it.scale),
    generation: nonzero(it.generation),
    status: it.status.optional_record()?.unwrap_or_default(),
    service: nonzero(ServiceState {
        provider_id: it.service_id.string("service_id")?,
        addresses: it.service_addresses.strings(it.service_address_count, "service_addresses")?,
    }),
    pods: it.pods.records(it.pod_count, "pods")?,
    terminating: it.terminating,
    operator: it.operator_status.optional_record()?,
});
