//! What is in no record.

use super::{nanos, show};
use crate::ffi::inputs::read;
use crate::ffi::pointer::{Ptr, Text};
use crate::ffi::request::answers;
use crate::model::{AllocationId, Stray, Strays, Timestamp};

/// What a runner has for an allocation about which it has had no call. A store that starts empty or
/// from an export gives an earlier store's ids again, so only the id and the time together say which
/// allocation it is.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_stray {
    size: usize,
    allocation: u64,
    /// The allocation's `created_at`. With 0, this is left alone for as long as any allocation with
    /// that id may run.
    created_at: u64,
    /// What the runner calls it, such as its pod or directory.
    name: Text,
}
show!(Stray => fleetcore_stray, |it, arena| {
    allocation: it.allocation.0,
    created_at: nanos(it.created_at),
    name: arena.text(&it.name),
});
read!(fleetcore_stray up to name => Stray, |it| Stray {
    allocation: AllocationId(it.allocation),
    created_at: (it.created_at > 0).then(|| Timestamp::from_unix_nanos(it.created_at)),
    name: it.name.get("name")?.into(),
});

/// What the runner and the cluster have of this fleet, and the store does not know.
#[repr(C)]
pub struct fleetcore_strays {
    size: usize,
    /// Whether the host has declared the store complete, so that these are being stopped.
    complete: bool,
    allocations: Ptr<Ptr<fleetcore_stray>>,
    allocation_count: usize,
    /// The names of the cluster's applications.
    applications: Ptr<Text>,
    application_count: usize,
}
show!(Strays => fleetcore_strays, |it, arena| {
    complete: it.complete,
    allocations: arena.list(&it.allocations),
    allocation_count: it.allocations.len(),
    applications: arena.texts(it.applications.iter().map(String::as_str)),
    application_count: it.applications.len(),
});

answers! {
    Strays => |it, result, arena| result.strays = arena.one(it);
}
