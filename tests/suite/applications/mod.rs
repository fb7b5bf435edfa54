//! Applications on the manual clock, with a cluster that only records its calls.

mod chaos;
mod commands;
mod facade;
mod reconciliation;
pub mod rig;
mod strays;
mod units;
mod worker;
