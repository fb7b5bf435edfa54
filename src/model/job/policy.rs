//! How a group is updated, moved, restarted and rescheduled.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Step, Waves};
use crate::model::time::nanos;
use crate::model::{is_default, word_enum};

word_enum! {
    /// What makes an allocation healthy.
    HealthCheck {
        /// Its tasks run and its checks pass.
        Checks = "checks",
        /// Its tasks run.
        TaskStates = "task_states",
        /// Only the host says.
        Manual = "manual",
    }
}

/// How a new version of a group is rolled out.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "PascalCase")]
#[non_exhaustive]
pub struct Update {
    /// How many allocations are replaced at once. Zero replaces all, without a deployment.
    pub max_parallel: u32,
    /// What makes an allocation healthy.
    pub health_check: HealthCheck,
    /// How long it must stay so.
    #[serde(with = "nanos")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub min_healthy_time: Duration,
    /// How long it has to get there.
    #[serde(with = "nanos")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub healthy_deadline: Duration,
    /// How long the group may go without a new healthy allocation. With zero, the first unhealthy
    /// one fails the deployment.
    #[serde(with = "nanos")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub progress_deadline: Duration,
    /// How many extra allocations try the new version before any old one stops.
    pub canary: u32,
    /// Whether a failure restores the newest stable version.
    pub auto_revert: bool,
    /// Whether healthy canaries promote the deployment.
    pub auto_promote: bool,
    /// Paces nothing in a service job.
    #[serde(with = "nanos")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub stagger: Duration,
    /// Above zero, `max_parallel` as a share of the count, rounded down to at least one.
    #[serde(skip_serializing_if = "is_default")]
    pub max_parallel_percent: u32,
    /// Above zero, `canary` as a share of the count, rounded up.
    #[serde(skip_serializing_if = "is_default")]
    pub canary_percent: u32,
    /// How many replacements start beside the allocations that they replace, each of which stops only
    /// when its replacement is healthy. Above zero, it sets the pace in place of `max_parallel`.
    #[serde(skip_serializing_if = "is_default")]
    pub max_surge: u32,
    /// Above zero, `max_surge` as a share of the count, rounded up.
    #[serde(skip_serializing_if = "is_default")]
    pub max_surge_percent: u32,
    /// What a destructive update goes through, in order.
    #[serde(skip_serializing_if = "is_default")]
    pub steps: Vec<Step>,
    /// Has a destructive update go through the machines in waves.
    #[serde(rename = "Wave", skip_serializing_if = "is_default")]
    pub waves: Option<Waves>,
    /// The groups that must be done before this one begins.
    #[serde(skip_serializing_if = "is_default")]
    pub after: Vec<String>,
}

impl Update {
    /// Whether it replaces everything at once, without a deployment.
    pub(crate) fn is_unpaced(&self) -> bool {
        self.max_parallel == 0 && self.max_parallel_percent == 0
    }

    pub(crate) fn has_canaries(&self) -> bool {
        self.canary > 0 || self.canary_percent > 0
    }
}

impl Default for Update {
    fn default() -> Self {
        Self {
            max_parallel: 1,
            health_check: HealthCheck::Checks,
            min_healthy_time: Duration::from_secs(10),
            healthy_deadline: Duration::from_secs(5 * 60),
            progress_deadline: Duration::from_secs(10 * 60),
            canary: 0,
            auto_revert: false,
            auto_promote: false,
            stagger: Duration::from_secs(30),
            max_parallel_percent: 0,
            canary_percent: 0,
            max_surge: 0,
            max_surge_percent: 0,
            steps: Vec::new(),
            waves: None,
            after: Vec::new(),
        }
    }
}

/// How a group leaves a draining machine, and how health is judged outside deployments.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "PascalCase")]
#[non_exhaustive]
pub struct Migrate {
    /// How many allocations move at once.
    pub max_parallel: u32,
    /// What makes an allocation healthy; not `manual`.
    pub health_check: HealthCheck,
    /// How long it must stay so.
    #[serde(with = "nanos")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub min_healthy_time: Duration,
    /// How long it has to get there.
    #[serde(with = "nanos")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub healthy_deadline: Duration,
}

impl Default for Migrate {
    fn default() -> Self {
        let Update { max_parallel, health_check, min_healthy_time, healthy_deadline, .. } = Update::default();
        Self { max_parallel, health_check, min_healthy_time, healthy_deadline }
    }
}

word_enum! {
    /// What happens when a task has used up its restarts.
    RestartMode {
        /// The allocation fails.
        Fail = "fail",
        /// The task waits for the interval to end.
        Delay = "delay",
    }
}

/// When a task that exits is started again on the same machine.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "PascalCase")]
#[non_exhaustive]
pub struct Restart {
    /// How many restarts are allowed in one interval.
    pub attempts: u32,
    /// That interval.
    #[serde(with = "nanos")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub interval: Duration,
    /// The wait before a restart, to which up to a quarter is added at random.
    #[serde(with = "nanos")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub delay: Duration,
    /// What happens beyond `attempts`.
    pub mode: RestartMode,
    /// Whether every restart renders all templates afresh, also those that are rendered `once`.
    pub render_templates: bool,
}

impl Default for Restart {
    fn default() -> Self {
        Self {
            attempts: 2,
            interval: Duration::from_secs(30 * 60),
            delay: Duration::from_secs(15),
            mode: RestartMode::Fail,
            render_templates: false,
        }
    }
}

word_enum! {
    /// How the wait before a reschedule grows.
    DelayFunction {
        /// It doubles.
        Exponential = "exponential",
        /// It stays.
        Constant = "constant",
        /// It is the sum of the two before.
        Fibonacci = "fibonacci",
    }
}

/// When a failed allocation is replaced.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "PascalCase")]
#[non_exhaustive]
pub struct Reschedule {
    /// How many replacements are allowed in one interval, unless `unlimited`.
    pub attempts: u32,
    /// That interval.
    #[serde(with = "nanos")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub interval: Duration,
    /// The first wait.
    #[serde(with = "nanos")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub delay: Duration,
    /// How the wait grows.
    pub delay_function: DelayFunction,
    /// The longest wait.
    #[serde(with = "nanos")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub max_delay: Duration,
    /// Whether there is no limit on attempts.
    pub unlimited: bool,
}

impl Default for Reschedule {
    fn default() -> Self {
        Self {
            attempts: 0,
            interval: Duration::ZERO,
            delay: Duration::from_secs(30),
            delay_function: DelayFunction::Exponential,
            max_delay: Duration::from_secs(60 * 60),
            unlimited: true,
        }
    }
}
