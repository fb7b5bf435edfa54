//! Tests against a real Kubernetes control plane. `tests/peers/with-kubernetes` provides one.

mod access;
mod applications;
mod bootstrap;
mod fleet;
mod lifecycle;
mod objects;
mod on_node;
pub(crate) mod plane;
#[cfg(feature = "hcl")]
mod runner;
mod tunnel;
