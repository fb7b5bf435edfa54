//! The service catalog.

use super::{fleetcore_check_state, fleetcore_pair, mirror, show};
use crate::ffi::pointer::{Ptr, Text};
use crate::ffi::request::answers;
use crate::model::{NamePage, Page, ServiceInstance, ServiceSummary};

/// One `service` block of one allocation, interpolated.
#[repr(C)]
pub struct fleetcore_service_instance {
    size: usize,
    /// What tells it from every other instance in the fleet.
    id: Text,
    name: Text,
    /// Its `canary_tags` while the allocation is a canary that has some, and else its `tags`. Likewise its meta.
    tags: Ptr<Text>,
    tag_count: usize,
    meta: Ptr<fleetcore_pair>,
    meta_count: usize,
    /// Where it is reached. The port is 0 if it has none.
    address: Text,
    port: u16,
    /// `consul` or `nomad`, as the job wrote. Both are in the one catalog.
    provider: Text,
    job_namespace: Text,
    job: Text,
    allocation: u64,
    /// The task that declares it; empty if the group does.
    task: Text,
    machine: Text,
    datacenter: Text,
    /// Whether its allocation is a canary that awaits promotion.
    canary: bool,
    /// A fleetcore_check_status: the worst of its checks', and PASSING if it has none.
    status: u32,
    checks: Ptr<Ptr<fleetcore_check_state>>,
    check_count: usize,
}
mirror!(ServiceInstance => fleetcore_service_instance, [
    id, name, tags, meta, address, port, provider, job, allocation, task, machine, datacenter, canary, status, checks,
], |it, arena| {
    tag_count: it.tags.len(),
    meta_count: it.meta.len(),
    job_namespace: arena.text(&it.job.namespace),
    check_count: it.checks.len(),
});

/// A name in the catalog.
#[repr(C)]
pub struct fleetcore_service_summary {
    size: usize,
    job_namespace: Text,
    name: Text,
    /// Every tag that one of its instances has, sorted.
    tags: Ptr<Text>,
    tag_count: usize,
}
show!(ServiceSummary => fleetcore_service_summary, |it, arena| {
    job_namespace: arena.text(&it.namespace),
    name: arena.text(&it.name),
    tags: arena.texts(&it.tags),
    tag_count: it.tags.len(),
});

answers! {
    Page<ServiceInstance> => |page, result, arena| {
        result.service_instances = arena.list(&page.items);
        result.turn_page(page);
    };
    NamePage<ServiceSummary> => |page, result, arena| {
        result.services = arena.list(&page.items);
        result.turn_name_page(page, arena);
    };
}
