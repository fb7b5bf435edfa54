//! The built-in scheduler, and the jobs and machines that feed it.

mod blocked;
mod brake;
mod clock;
mod devices;
mod disconnects;
mod dry_runs;
mod failures;
mod hosts_records;
mod jobs;
mod machines;
mod preemption;
mod queries;
mod rebalance;
mod runners;
mod singletons;
mod spreads;
mod supplies;
mod unseen;
mod updates;
