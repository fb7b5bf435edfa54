//! Counters, gauges and latencies. Reading them never waits for the control loop.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use serde::Serialize;

use crate::model::DeploymentStatus;
use crate::model::time::nanos;
use crate::store::Store;

/// The upper bounds of a [`Histogram`]'s buckets, in microseconds.
const BOUNDS_US: [u64; 11] =
    [100, 300, 1_000, 3_000, 10_000, 30_000, 100_000, 300_000, 1_000_000, 3_000_000, 10_000_000];

/// How an engine is doing. Counters start from zero when it opens.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Metrics {
    /// Commands and queries that wait for the control loop.
    pub queue_depth: u64,
    /// How many may wait.
    pub queue_capacity: u64,
    /// The size of the worker pool.
    pub workers: u64,
    /// Calls to ports that are running and not overdue.
    pub calls_running: u64,
    /// Calls that wait for a worker.
    pub calls_queued: u64,
    /// Calls that are overdue and have not returned.
    pub calls_stuck: u64,
    /// Counts the calls that were started.
    pub calls: u64,
    /// Counts the calls that failed or timed out.
    pub provider_errors: u64,
    /// Counts the commands that were answered.
    pub commands: u64,
    /// Counts the turns of the control loop.
    pub turns: u64,
    /// Counts the turns that the journal refused.
    pub journal_refusals: u64,
    /// How long the journal took to answer each append.
    pub commit_time: Histogram,
    /// One while the engine leads, and zero while it follows.
    pub leading: u64,
    /// The last durable write.
    pub index: u64,
    /// Stored records of all kinds.
    pub records: u64,
    /// Stored machines.
    pub machines: u64,
    /// Machines that are suspected. Above zero, the brake holds.
    pub suspected_machines: u64,
    /// Stored jobs.
    pub jobs: u64,
    /// Stored allocations, live or ended.
    pub allocations: u64,
    /// Stored deployments by status.
    pub deployments: BTreeMap<DeploymentStatus, u64>,
}

/// A distribution of durations.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Histogram {
    /// How many there were.
    pub count: u64,
    /// Their sum.
    #[serde(with = "nanos", rename = "sum_ns")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub sum: Duration,
    /// From the shortest bound up.
    pub buckets: Vec<Bucket>,
}

/// The durations of a [`Histogram`] up to one bound.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Bucket {
    /// The bound.
    #[serde(with = "nanos", rename = "at_most_ns")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub at_most: Duration,
    /// How many were no longer.
    pub count: u64,
}

impl Default for Histogram {
    fn default() -> Self {
        let buckets =
            BOUNDS_US.iter().map(|bound| Bucket { at_most: Duration::from_micros(*bound), count: 0 });
        Self { count: 0, sum: Duration::ZERO, buckets: buckets.collect() }
    }
}

impl Histogram {
    pub(super) fn record(&mut self, duration: Duration) {
        (self.count, self.sum) = (self.count + 1, self.sum.saturating_add(duration));
        for bucket in self.buckets.iter_mut().filter(|bucket| duration <= bucket.at_most) {
            bucket.count += 1;
        }
    }
}

impl Metrics {
    /// Takes the gauges of a store between turns.
    pub(super) fn measure(&mut self, store: &Store) {
        use DeploymentStatus::{Cancelled, Failed, Paused, Running, Successful};
        (self.index, self.records) = (store.index(), store.len() as u64);
        (self.machines, self.jobs) = (store.machines.len() as u64, store.jobs.len() as u64);
        self.suspected_machines = store.count_suspected().into();
        self.allocations = store.allocations.len() as u64;
        for status in [Running, Paused, Successful, Cancelled, Failed] {
            self.deployments.insert(status, store.count_deployments(status).into());
        }
    }

    /// The same in Prometheus's text format, with names that start with `fleetcore_`.
    pub fn to_prometheus(&self) -> String {
        let mut text = String::new();
        let mut family = |name: &str, kind: &str, help: &str, samples: &[(String, String)]| {
            let _ = writeln!(text, "# HELP fleetcore_{name} {help}\n# TYPE fleetcore_{name} {kind}");
            for (suffix, value) in samples {
                let _ = writeln!(text, "fleetcore_{name}{suffix} {value}");
            }
        };
        for (name, help, value) in [
            ("queue_depth", "Commands and queries that wait for the control loop.", self.queue_depth),
            ("queue_capacity", "How many commands and queries may wait.", self.queue_capacity),
            ("workers", "The size of the worker pool.", self.workers),
            ("calls_running", "Calls to ports that are running.", self.calls_running),
            ("calls_queued", "Calls to ports that wait for a worker.", self.calls_queued),
            ("calls_stuck", "Calls to ports that are overdue and have not returned.", self.calls_stuck),
            ("calls_total", "Calls to ports that were started.", self.calls),
            ("provider_errors_total", "Calls to ports that failed or timed out.", self.provider_errors),
            ("commands_total", "Commands that were answered.", self.commands),
            ("turns_total", "Turns of the control loop.", self.turns),
            ("journal_refusals_total", "Turns that the journal refused.", self.journal_refusals),
            ("leading", "Whether this engine leads.", self.leading),
            ("index", "The last durable write.", self.index),
            ("records", "Stored records of all kinds.", self.records),
            ("machines", "Stored machines.", self.machines),
            ("suspected_machines", "Machines that the brake holds.", self.suspected_machines),
            ("jobs", "Stored jobs.", self.jobs),
            ("allocations", "Stored allocations, live or ended.", self.allocations),
        ] {
            family(
                name,
                if name.ends_with("_total") { "counter" } else { "gauge" },
                help,
                &[(String::new(), value.to_string())],
            );
        }
        let by_status = self
            .deployments
            .iter()
            .map(|(status, count)| (format!("{{status=\"{status}\"}}"), count.to_string()));
        family("deployments", "gauge", "Stored deployments by status.", &by_status.collect::<Vec<_>>());

        let Histogram { count, sum, buckets } = &self.commit_time;
        let bounds = buckets
            .iter()
            .map(|it| (it.at_most.as_secs_f64().to_string(), it.count))
            .chain([("+Inf".into(), *count)]);
        let mut samples: Vec<_> =
            bounds.map(|(bound, count)| (format!("_bucket{{le=\"{bound}\"}}"), count.to_string())).collect();
        samples
            .extend([("_sum".into(), sum.as_secs_f64().to_string()), ("_count".into(), count.to_string())]);
        family("commit_seconds", "histogram", "How long the journal took to answer an append.", &samples);
        text
    }
}
