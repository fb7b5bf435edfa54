//! What a host can tune.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::leadership::settings::LeadershipSettings;
use crate::control::OnError;
use crate::model::application::ApplicationSettings;
use crate::model::time::millis;
use crate::model::{Error, Preemption, ProvisionerSettings, Result, Timestamp};
use crate::store::FleetRecord;

/// The largest worker pool.
pub(super) const MOST_WORKERS: usize = 100;
const DEEPEST_QUEUE: usize = 1 << 20;
const MOST_RETAINED_VERSIONS: usize = 1000;

/// An engine's settings. In JSON, a duration's key ends in `_ms` and holds milliseconds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// The id with which providers mark what belongs to this fleet. When empty, a new store gets a
    /// random one, or one that follows from `seed`; otherwise it must match the store's.
    pub fleet_id: String,
    /// Whether the built-in scheduler runs. Without it, the host takes the evaluations. On by default.
    pub scheduler: bool,
    /// Whether the deployment watcher starts enabled. On by default.
    pub watcher: bool,
    /// How the provisioner behaves. It runs if there is a broker.
    pub provisioner: ProvisionerSettings,
    /// What holds for all applications, and whether their worker runs.
    pub applications: ApplicationSettings,
    /// How it shares a journal with other engines.
    pub leadership: LeadershipSettings,
    /// How many calls to ports run at once, from 1 to 100; 16 by default. A kind of call that has
    /// none running gets a worker even beyond this, so that none starves. Calls that take unusually
    /// long, and those to machines that do not answer, run beside these; only `quotas` limits them.
    pub workers: usize,
    /// Caps on the workers that each kind of call may take.
    pub quotas: Quotas,
    /// How long a call to a port may take before its outcome counts as unknown; 1 minute. A broker's
    /// start has the provisioner's `launch_deadline` instead.
    #[serde(with = "millis", rename = "call_timeout_ms")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub call_timeout: Duration,
    /// How many commands and queries may wait for the control loop; 4,096.
    pub queue_depth: usize,
    /// How many threads score machines. Zero, the default, is one for each core, up to 8.
    pub scoring_threads: usize,
    /// How long one deployment's health reports gather before they ask for an evaluation; zero.
    #[serde(with = "millis", rename = "evaluation_window_ms")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub evaluation_window: Duration,
    /// How long those requests then gather across deployments for one write; zero.
    #[serde(with = "millis", rename = "batch_window_ms")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub batch_window: Duration,
    /// How long a host's scheduler has to answer an evaluation before it comes back; 1 minute.
    #[serde(with = "millis", rename = "evaluation_timeout_ms")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub evaluation_timeout: Duration,
    /// How long a ready machine may go without a heartbeat. Zero, the default, asks for none.
    #[serde(with = "millis", rename = "heartbeat_ttl_ms")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub heartbeat_ttl: Duration,
    /// How long overdue deadlines wait for reports after a reopening, takeover or long stall; 30 seconds.
    #[serde(with = "millis", rename = "grace_ms")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub grace: Duration,
    /// How long ended allocations, evaluations and deployments are kept; 1 hour.
    #[serde(with = "millis", rename = "retention_ms")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub retention: Duration,
    /// How long a batch or sysbatch job is kept once it is dead; 4 hours. Zero keeps it until it is purged.
    #[serde(with = "millis", rename = "job_retention_ms")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub job_retention: Duration,
    /// Which types of job may evict others; only system jobs by default.
    pub preemption: Preemption,
    /// How many releases of each job are kept to revert to, from 1 to 1,000; 6. Scaling makes no release.
    pub retained_versions: usize,
    /// What a component does when a call to its port fails.
    pub on_error: OnError,
    /// The seed of every random choice. Unset, it is random. On the manual clock it is then fixed, for
    /// all but the fleet's id.
    pub seed: Option<u64>,
    /// Runs the engine without threads, on a clock that only [`advance`](super::public::Engine::advance) moves.
    pub manual_clock: bool,
    /// Where the manual clock starts; 2026-01-01 UTC by default.
    pub manual_clock_start: Timestamp,
}

/// The most workers that each kind of call may take. Zero, the default, is the whole pool.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Quotas {
    /// Starting instances.
    pub launches: usize,
    /// Stopping instances.
    pub stops: usize,
    /// Starting and stopping allocations.
    pub runner: usize,
    /// Asking the analyzer.
    pub analyses: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            fleet_id: String::new(),
            scheduler: true,
            watcher: true,
            provisioner: ProvisionerSettings::default(),
            applications: ApplicationSettings::default(),
            leadership: LeadershipSettings::default(),
            workers: 16,
            quotas: Quotas::default(),
            call_timeout: Duration::from_secs(60),
            queue_depth: 4096,
            scoring_threads: 0,
            evaluation_window: Duration::ZERO,
            batch_window: Duration::ZERO,
            evaluation_timeout: Duration::from_secs(60),
            heartbeat_ttl: Duration::ZERO,
            grace: Duration::from_secs(30),
            retention: Duration::from_secs(60 * 60),
            job_retention: Duration::from_secs(4 * 60 * 60),
            preemption: Preemption::default(),
            retained_versions: 6,
            on_error: OnError::Retry,
            seed: None,
            manual_clock: false,
            manual_clock_start: Timestamp::from_unix_nanos(1_767_225_600_000_000_000),
        }
    }
}

/// The pool size for a wish: below 1 means 1.
pub(super) fn pool_size(workers: usize) -> Result<usize> {
    if workers > MOST_WORKERS {
        return Err(Error::Limit(format!("workers may be at most {MOST_WORKERS}; got {workers}")));
    }
    Ok(workers.max(1))
}

impl Settings {
    pub(crate) fn check(&self) -> Result<()> {
        let invalid = |message: &str| Err(Error::Invalid(message.into()));
        if !self.fleet_id.is_empty() && !FleetRecord::is_valid_name(&self.fleet_id) {
            return invalid("fleet_id must be at most 63 letters, digits and inner hyphens");
        }
        if !(1..=DEEPEST_QUEUE).contains(&self.queue_depth) {
            return Err(Error::Limit(format!("queue_depth must be from 1 to {DEEPEST_QUEUE}")));
        }
        if !(1..=MOST_RETAINED_VERSIONS).contains(&self.retained_versions) {
            return Err(Error::Limit(format!(
                "retained_versions must be from 1 to {MOST_RETAINED_VERSIONS}"
            )));
        }
        if self.scoring_threads > MOST_WORKERS {
            return Err(Error::Limit(format!("scoring_threads may be at most {MOST_WORKERS}")));
        }
        if self.call_timeout.is_zero() || self.evaluation_timeout.is_zero() {
            return invalid("call_timeout and evaluation_timeout must be above zero");
        }
        self.leadership.check()
    }
}
