//! Checks the update, migrate, restart and reschedule settings.

use std::time::Duration;

use super::{Checker, MAX_COUNT, go_duration};
use crate::model::job::{DelayFunction, HealthCheck, Migrate, Reschedule, Restart, RestartMode, Update};

const MIN_RESTART_INTERVAL: Duration = Duration::from_secs(5);
const MIN_RESCHEDULE_DELAY: Duration = Duration::from_secs(5);
const MIN_RESCHEDULE_INTERVAL: Duration = Duration::from_secs(15);

impl Checker {
    /// Fails `field` with `rule: A > B` unless `lesser` is below `greater`.
    fn ordered(&mut self, field: &str, rule: &str, lesser: Duration, greater: Duration) {
        if lesser >= greater {
            self.fail(field, format!("{rule}: {} > {}", go_duration(lesser), go_duration(greater)));
        }
    }

    fn at_least(&mut self, field: &str, least: Duration, got: Duration) {
        if got < least {
            self.fail(
                field,
                format!("{field} cannot be less than {} (got {})", go_duration(least), go_duration(got)),
            );
        }
    }

    pub(super) fn update(&mut self, update: &Update) {
        self.delivery(update);
        if !update.has_canaries() && update.auto_promote {
            self.fail("AutoPromote", "Auto Promote requires a Canary count greater than zero");
        }
        if update.canary > MAX_COUNT {
            self.fail("Canary", format!("Canary count {} is above the limit of {MAX_COUNT}", update.canary));
        }
        if update.healthy_deadline.is_zero() {
            self.fail("HealthyDeadline", "Healthy deadline must be greater than zero: 0s");
        }
        let rule = "Minimum healthy time must be less than healthy deadline";
        self.ordered("MinHealthyTime", rule, update.min_healthy_time, update.healthy_deadline);
        if !update.progress_deadline.is_zero() {
            let rule = "Healthy deadline must be less than progress deadline";
            self.ordered("HealthyDeadline", rule, update.healthy_deadline, update.progress_deadline);
        }
        if update.stagger.is_zero() {
            self.fail("Stagger", "Stagger must be greater than zero: 0s");
        }
    }

    pub(super) fn migrate(&mut self, migrate: &Migrate) {
        if migrate.health_check == HealthCheck::Manual {
            self.fail("HealthCheck", "Invalid HealthCheck: \"manual\"; use checks or task_states");
        }
        if migrate.min_healthy_time > migrate.healthy_deadline {
            let rule = "MinHealthyTime must be less than HealthyDeadline";
            self.ordered("MinHealthyTime", rule, migrate.min_healthy_time, migrate.healthy_deadline);
        }
    }

    pub(super) fn restart(&mut self, restart: &Restart) {
        if restart.mode == RestartMode::Delay && restart.attempts == 0 {
            self.fail("Mode", "Restart policy \"delay\" with 0 attempts is ambiguous");
        }
        self.at_least("Interval", MIN_RESTART_INTERVAL, restart.interval);
        if restart.delay.saturating_mul(restart.attempts) > restart.interval {
            let (attempts, interval, delay) =
                (restart.attempts, go_duration(restart.interval), go_duration(restart.delay));
            let message = format!(
                "can't restart the TaskGroup {attempts} times in an interval of {interval} with a delay of {delay}"
            );
            self.fail("", message);
        }
    }

    pub(super) fn reschedule(&mut self, policy: &Reschedule) {
        if policy.attempts == 0 && !policy.unlimited {
            return;
        }
        let before = self.problems.len();
        if policy.attempts > 0 && policy.unlimited {
            let message = format!(
                "Reschedule Policy with Attempts = {}, Interval = {}, and Unlimited = true is ambiguous; \
                 set unlimited = false to limit the attempts",
                policy.attempts,
                go_duration(policy.interval),
            );
            self.fail("Attempts", message);
        }
        self.at_least("Delay", MIN_RESCHEDULE_DELAY, policy.delay);
        if policy.delay_function != DelayFunction::Constant {
            self.at_least("MaxDelay", policy.delay, policy.max_delay);
        }
        if policy.unlimited {
            return;
        }
        self.at_least("Interval", MIN_RESCHEDULE_INTERVAL, policy.interval);
        let needed = time_for_attempts(policy);
        if self.problems.len() == before && needed > policy.interval {
            let message = format!(
                "Set the interval to at least {} to accommodate {} attempts with {} delays from {}",
                go_duration(needed),
                policy.attempts,
                policy.delay_function,
                go_duration(policy.delay),
            );
            self.fail("Interval", message);
        }
    }
}

/// The shortest interval that Nomad accepts for the policy's attempts: the sum of constant delays,
/// or the last of growing ones, plus every delay that is held at the cap.
fn time_for_attempts(policy: &Reschedule) -> Duration {
    if policy.delay_function == DelayFunction::Constant || policy.delay.is_zero() {
        return policy.delay.saturating_mul(policy.attempts);
    }
    let (mut previous, mut delay) = (Duration::ZERO, policy.delay);
    for attempt in 1..policy.attempts {
        let step = if policy.delay_function == DelayFunction::Fibonacci { previous } else { delay };
        let next = delay.saturating_add(step);
        if next > policy.max_delay || next == Duration::MAX {
            return delay.saturating_add(policy.max_delay.saturating_mul(policy.attempts - attempt));
        }
        (previous, delay) = (delay, next);
    }
    delay
}
