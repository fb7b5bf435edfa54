//! The built-in scheduler, and the jobs and machines that feed it.

mod blocked;
mod brake;
mod clock;
mod dry_runs;
mod failures;
mod hosts_records;
mod jobs;
mod machines;
mod queries;
mod runners;
mod unseen;
mod updates;
