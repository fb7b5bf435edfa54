//! When a check has failed for long enough to restart its task.

use std::time::Duration;

use super::job::CheckRestart;
use super::{CheckStatus, Timestamp};

/// The failures of one check since its task last started.
#[derive(Debug, Clone, Copy)]
pub(crate) struct CheckFailures {
    started: Timestamp,
    failing_since: Option<Timestamp>,
}

impl CheckFailures {
    /// For a task that started at this time. A check that has not passed yet counts as failing.
    pub(crate) fn new(started: Timestamp) -> Self {
        Self { started, failing_since: Some(started) }
    }

    /// Notes the check's status at `now`.
    pub(crate) fn observe(&mut self, policy: &CheckRestart, status: CheckStatus, now: Timestamp) {
        let is_well =
            status == CheckStatus::Passing || (status == CheckStatus::Warning && policy.ignore_warnings);
        self.failing_since = (!is_well).then(|| self.failing_since.unwrap_or(now));
    }

    /// When the task restarts, unless the check, which runs at this `interval`, passes before then.
    pub(crate) fn restart_at(&self, policy: &CheckRestart, interval: Duration) -> Option<Timestamp> {
        let counts_from = self.failing_since?.max(self.started + policy.grace);
        Some(counts_from + interval.saturating_mul(policy.limit.checked_sub(1)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unbroken_failure_counts_from_the_end_of_the_grace() {
        use CheckStatus::*;
        let at = |second| Timestamp::default() + Duration::from_secs(second);
        let after = |limit, ignore_warnings, results: &[(u64, CheckStatus)]| {
            let policy = CheckRestart { limit, grace: Duration::from_secs(30), ignore_warnings };
            let mut failures = CheckFailures::new(at(100));
            for &(second, status) in results {
                failures.observe(&policy, status, at(second));
            }
            failures.restart_at(&policy, Duration::from_secs(10))
        };
        assert_eq!(after(3, false, &[]), Some(at(150)));
        assert_eq!(after(1, false, &[(101, Failing)]), Some(at(130)));
        assert_eq!(after(3, false, &[(101, Failing), (140, Passing)]), None);
        assert_eq!(after(3, false, &[(140, Passing), (200, Warning), (210, Failing)]), Some(at(220)));
        assert_eq!(after(3, true, &[(200, Warning), (210, Failing)]), Some(at(230)));
        assert_eq!(after(0, false, &[(200, Failing)]), None);
    }
}
