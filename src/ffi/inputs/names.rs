//! Which services and variables to list.

use super::read;
use crate::ffi::pointer::Text;
use crate::model::{NameFilter, ServiceInstanceFilter};

/// Which services or variables to list.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_name_filter {
    size: usize,
    json: Text,
    /// Only those in this namespace. Here NULL is every one.
    job_namespace: Text,
    /// The start of a service's name, or of a variable's path.
    prefix: Text,
    /// The `next_name` of the page before.
    after: Text,
    /// The most in the page: 1,000 by default, and never more than 10,000.
    limit: usize,
}
read!(fleetcore_name_filter up to limit => NameFilter, or json, |it| NameFilter {
    namespace: it.job_namespace.optional("job_namespace")?.map(Into::into),
    prefix: it.prefix.string("prefix")?,
    after: it.after.string("after")?,
    limit: it.limit,
});

/// Which instances of a service to list.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_service_instance_filter {
    size: usize,
    json: Text,
    /// Only those with this tag.
    tag: Text,
    /// The `next` of the page before.
    after: u64,
    /// About the most in the page, which never ends inside one allocation: 1,000 by default, and at most 10,000.
    limit: usize,
}
read!(fleetcore_service_instance_filter up to limit => ServiceInstanceFilter, or json, |it| ServiceInstanceFilter {
    tag: it.tag.optional("tag")?.map(Into::into),
    after: it.after,
    limit: it.limit,
});
