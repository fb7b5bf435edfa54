//! Evaluations to plans: reconcile, then place. Also what feeds it, jobs and machines, and the way
//! for a host to be the scheduler.

mod allocate;
mod apply;
mod brake;
mod built_in;
pub(crate) mod children;
mod disconnection;
mod dry_run;
mod evacuator;
mod heartbeats;
mod host_plan;
pub(crate) mod jobs;
mod leases;
pub(crate) mod machines;
mod moves;
mod plan;
mod queue;
mod reconcile;
mod reschedule;
#[cfg(test)]
mod tests;
mod unplaced;

pub(crate) use brake::{Brake, BrakeSettings};
pub(crate) use built_in::Scheduler;
pub(crate) use dry_run::{dry_run, is_long_dry_run};
pub(crate) use evacuator::Evacuator;
pub(crate) use heartbeats::Heartbeats;
pub(crate) use leases::Leases;
pub(crate) use moves::{Mover, rebalance};
