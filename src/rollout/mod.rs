//! The deployment watcher, the stages of a rollout, and the health of allocations.

mod analysis;
mod capabilities;
pub(crate) mod commands;
mod deadline;
mod health;
mod stages;
#[cfg(test)]
mod tests;
mod watcher;

pub(crate) use analysis::{Answer, Question};
pub(crate) use capabilities::{Capabilities, NO_ANALYZER};
pub(crate) use health::HealthTracker;
#[cfg(feature = "kubernetes")]
pub(crate) use health::Rules as HealthRules;
pub(crate) use stages::Stages;
pub(crate) use watcher::{Watcher, WatcherSettings};
