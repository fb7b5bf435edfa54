//! Runs one machine's assignments. It knows no engine.

mod allocation;
mod artifact;
mod beneath;
mod checks;
mod cleanup;
mod driver;
mod errands;
mod exchange;
mod facilities;
mod finished;
mod java;
mod kept_data;
mod kept_logs;
pub(crate) mod layout;
mod logs;
mod owner;
mod payload;
mod preparation;
mod probe;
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

pub(crate) use runtime::Runtime;
pub use settings::ExecutorSettings;
