//! Runs one machine's assignments. It knows no engine.
//!
//! An [`Executor`] does that for an engine on another machine, over a transport of the host's own. The
//! [local runner](crate::providers::LocalRunner) is the same code, called directly.

mod agent;
mod allocation;
mod artifact;
mod beneath;
mod checks;
mod cleanup;
mod docker;
mod driver;
mod errands;
mod exchange;
mod facilities;
mod finished;
mod java;
mod kept_data;
mod kept_logs;
pub(crate) mod layout;
mod listener;
mod logs;
mod owner;
mod payload;
mod preparation;
mod probe;
mod profile;
mod program;
mod refusals;
mod runtime;
mod sandbox;
mod settings;
mod supervisor;
mod task;
mod templates;
#[cfg(test)]
mod tests;
mod tls;
mod users;
pub(crate) mod wire;

pub use agent::{Executor, MAX_MESSAGE_BYTES};
pub(crate) use docker::INFRA_IMAGE;
pub(crate) use profile::arch;
pub(crate) use runtime::Runtime;
pub use settings::ExecutorSettings;
