//! Jobs on the Kubernetes runner.

mod containers;
mod data;
mod failures;
mod job_types;
mod on_node;
mod output;
mod pods;
mod refusals;
mod registry;
mod rig;
mod rollouts;
mod succession;
mod supplies;
mod tasks;
