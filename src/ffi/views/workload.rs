//! What a cluster is asked to run.

use super::{fleetcore_config_entry, fleetcore_constraints, fleetcore_pair, mirror, show};
use crate::ffi::calls::fleetcore_spec_kind;
use crate::ffi::pointer::{Ptr, Text};
use crate::model::workload::{
    DeviceRequest, FilesystemRequest, ProvisioningInfo, Spec, Workload, WorkloadType,
};

/// One filesystem that each pod gets.
#[repr(C)]
pub struct fleetcore_filesystem_request {
    size: usize,
    store: Text,
    size_mib: u64,
    /// `kubernetes` for a claim; `rootfs` or `tmpfs` for a directory that ends with the pod.
    provider: Text,
    attributes: Ptr<fleetcore_pair>,
    attribute_count: usize,
    tags: Ptr<fleetcore_pair>,
    tag_count: usize,
    mount_point: Text,
    read_only: bool,
}
mirror!(FilesystemRequest => fleetcore_filesystem_request, [
    store, size_mib, provider, attributes, tags, mount_point, read_only,
], |it, _arena| { attribute_count: it.attributes.len(), tag_count: it.tags.len() });

/// Devices of one kind that each container gets.
#[repr(C)]
pub struct fleetcore_device_request {
    size: usize,
    kind: Text,
    count: u64,
    attributes: Ptr<fleetcore_pair>,
    attribute_count: usize,
}
mirror!(DeviceRequest => fleetcore_device_request, [kind, count, attributes], |it, _arena| {
    attribute_count: it.attributes.len(),
});

/// Everything that shapes an application's pods.
#[repr(C)]
pub struct fleetcore_provisioning_info {
    size: usize,
    spec_kind: fleetcore_spec_kind,
    /// The YAML. It may hold secrets.
    spec: Text,
    /// `stateless`, `stateful` or `daemon`. When empty, it is stateful if there are filesystems.
    workload_type: Text,
    /// `cluster`, `loadbalancer`, `external` or `omit`.
    service_type: Text,
    /// A new value replaces the pods.
    modified_version: u64,
    constraints: Ptr<fleetcore_constraints>,
    filesystems: Ptr<Ptr<fleetcore_filesystem_request>>,
    filesystem_count: usize,
    devices: Ptr<Ptr<fleetcore_device_request>>,
    device_count: usize,
    /// The operator's image.
    image: Text,
    tags: Ptr<fleetcore_pair>,
    tag_count: usize,
}
show!(ProvisioningInfo => fleetcore_provisioning_info, |it, arena| {
    spec_kind: match it.spec {
        Spec::Pod(_) => fleetcore_spec_kind::Pod,
        Spec::Raw(_) => fleetcore_spec_kind::Raw,
    },
    spec: match &it.spec {
        Spec::Pod(text) | Spec::Raw(text) => arena.text(text),
    },
    workload_type: arena.text(it.deployment.workload_type.map_or("", WorkloadType::as_str)),
    service_type: arena.text(it.deployment.service_type.as_str()),
    modified_version: it.modified_version,
    constraints: arena.one(&it.constraints),
    filesystems: arena.list(&it.filesystems),
    filesystem_count: it.filesystems.len(),
    devices: arena.list(&it.devices),
    device_count: it.devices.len(),
    image: arena.text(&it.image),
    tags: arena.pairs(&it.tags),
    tag_count: it.tags.len(),
});

/// What should run for one application.
#[repr(C)]
pub struct fleetcore_workload {
    size: usize,
    application: Text,
    /// Tells it from an earlier application of the same name. Observations repeat it.
    incarnation: u64,
    scale: u32,
    /// NULL at scale 0, which stops the pods and changes nothing else.
    info: Ptr<fleetcore_provisioning_info>,
    config: Ptr<Ptr<fleetcore_config_entry>>,
    config_count: usize,
}
show!(Workload => fleetcore_workload, |it, arena| {
    application: arena.text(&it.application),
    incarnation: it.incarnation,
    scale: it.scale,
    info: arena.maybe(it.info.as_ref()),
    config: arena.list(&Vec::from_iter(&it.config)),
    config_count: it.config.len(),
});
