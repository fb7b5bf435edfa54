//! Specs to Kubernetes objects, and objects back to observations. Nothing here does I/O.

pub(crate) mod allocation;
pub(crate) mod events;
pub(crate) mod field;
pub(crate) mod literal;
pub(crate) mod marks;
pub(crate) mod names;
mod native;
pub(crate) mod object;
pub(crate) mod placement;
pub(crate) mod pod_status;
mod podspec;
mod raw;
pub(crate) mod service;
pub(crate) mod status;
pub(crate) mod storage;
#[cfg(test)]
mod tests;
pub(crate) mod view;
pub(crate) mod workload;
mod yaml;
