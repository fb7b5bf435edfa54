//! The devices and volumes that a machine offers.

use super::{fleetcore_pair, show};
use crate::ffi::pointer::{Bool, Ptr, Text};
use crate::model::{Device, HostVolume};

/// A machine's devices of one model.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_device {
    pub size: usize,
    /// `vendor/type/model`, such as `nvidia/gpu/A100`. The model may be left out.
    pub name: Text,
    /// One for each device, by which its tasks find it. No other device of the machine has the same.
    pub ids: Ptr<Text>,
    pub id_count: usize,
    /// `${device.attr.KEY}`. An amount may have a unit, as in `16 GiB`.
    pub attributes: Ptr<fleetcore_pair>,
    pub attribute_count: usize,
}
show!(Device => fleetcore_device, |it, arena| {
    name: arena.text(&it.name),
    ids: arena.texts(&it.ids),
    id_count: it.ids.len(),
    attributes: arena.pairs(&it.attributes),
    attribute_count: it.attributes.len(),
});

/// A directory of a machine that allocations may mount.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_host_volume {
    pub size: usize,
    /// What a group gives as a volume's `source`.
    pub name: Text,
    /// Where it is on the machine. Only the runner reads this.
    pub path: Text,
    /// Whether it is offered only to groups that do not write to it.
    pub read_only: Bool,
}
show!((&String, &HostVolume) => fleetcore_host_volume, |it, arena| {
    name: arena.text(it.0),
    path: arena.text(&it.1.path),
    read_only: it.1.read_only.into(),
});
