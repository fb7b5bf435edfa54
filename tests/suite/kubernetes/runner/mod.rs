//! Jobs on the Kubernetes runner.

mod containers;
mod failures;
mod job_types;
mod on_node;
mod pods;
mod refusals;
mod rig;
mod rollouts;
mod succession;
mod supplies;
mod tasks;
