//! The deployment watcher, the stages of a rollout, the health of allocations, and the pace of their restarts.

mod analysis;
mod capabilities;
pub(crate) mod commands;
mod deadline;
mod health;
mod restarts;
mod stages;
#[cfg(test)]
mod tests;
mod watcher;

pub(crate) use analysis::{Answer, Question};
pub(crate) use capabilities::{Capabilities, NO_ANALYZER};
pub(crate) use health::HealthTracker;
#[cfg(feature = "kubernetes")]
pub(crate) use health::Rules as HealthRules;
pub(crate) use restarts::Restarts;
pub(crate) use stages::Stages;
pub(crate) use watcher::{Watcher, WatcherSettings};
