//! Whether and when a task that exited starts again.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Timestamp;
use super::job::{Hook, JobType, Restart, RestartMode, Task};

/// The restarts of one task.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Restarts {
    /// How many there have been in all.
    pub(crate) total: u32,
    interval_start: Timestamp,
    in_interval: u32,
}

/// What follows a task's exit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum AfterExit {
    /// It has done its work.
    Complete,
    /// It starts again after this wait.
    Restart(Duration),
    /// It has no restarts left, and its allocation fails.
    Fail,
}

impl Task {
    /// When it runs, if it is a helper that runs once rather than beside the main tasks.
    pub(crate) fn runs_once_at(&self) -> Option<Hook> {
        let lifecycle = self.lifecycle.as_ref()?;
        (!lifecycle.sidecar || lifecycle.hook == Hook::Poststop).then_some(lifecycle.hook)
    }

    /// Whether an exit with code 0 is its success in a job of this type, and no crash.
    pub(crate) fn is_meant_to_end(&self, kind: JobType) -> bool {
        self.runs_once_at().is_some() || kind.finishes() && self.lifecycle.is_none()
    }
}

impl Restarts {
    /// No restarts yet of a task that first starts at `now`.
    pub(crate) fn new(now: Timestamp) -> Self {
        Self { interval_start: now, ..Self::default() }
    }

    /// Decides about an exit at `now`, and counts the restart if there is one. `code` is `None` if
    /// the task did not exit by itself, or if nobody saw how.
    pub(crate) fn after_exit(
        &mut self,
        kind: JobType,
        task: &Task,
        code: Option<i32>,
        now: Timestamp,
        random: &mut fastrand::Rng,
    ) -> AfterExit {
        if code == Some(0) && task.is_meant_to_end(kind) {
            return AfterExit::Complete;
        }
        let Some(wait) = self.wait(&task.restart, now, random) else { return AfterExit::Fail };
        self.total = self.total.saturating_add(1);
        AfterExit::Restart(wait)
    }

    fn wait(&mut self, policy: &Restart, now: Timestamp, random: &mut fastrand::Rng) -> Option<Duration> {
        if now >= self.interval_start + policy.interval {
            (self.interval_start, self.in_interval) = (now, 0);
        }
        if self.in_interval < policy.attempts {
            self.in_interval += 1;
            return Some(policy.delay.saturating_add(policy.delay.mul_f64(random.f64() / 4.0)));
        }
        (policy.mode == RestartMode::Delay).then(|| (self.interval_start + policy.interval).since(now))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::job::Lifecycle;

    /// What follows exits with code 0 at these seconds: two attempts in 100 s, 8 s apart.
    fn exits(mode: RestartMode, lifecycle: Option<Lifecycle>, seconds: &[u64], seed: u64) -> Vec<AfterExit> {
        let (interval, delay) = (Duration::from_secs(100), Duration::from_secs(8));
        let restart = Restart { attempts: 2, interval, delay, mode, ..Restart::default() };
        let task = Task { restart, lifecycle, ..Task::default() };
        let mut restarts = Restarts::new(Timestamp::default());
        let mut random = fastrand::Rng::with_seed(seed);
        let at = |second| Timestamp::default() + Duration::from_secs(second);
        seconds
            .iter()
            .map(|&second| restarts.after_exit(JobType::Service, &task, Some(0), at(second), &mut random))
            .collect()
    }

    fn is_jittered(after: &AfterExit) -> bool {
        matches!(after, AfterExit::Restart(wait) if (8.0..=10.0).contains(&wait.as_secs_f64()))
    }

    #[test]
    fn a_task_fails_once_its_attempts_in_one_interval_are_used() {
        for seed in 0..50 {
            let after = exits(RestartMode::Fail, None, &[1, 20, 100, 120, 140], seed);
            assert!(after[..4].iter().all(is_jittered), "{after:?}");
            assert_ne!(after[0], after[1]);
            assert_eq!(after[4], AfterExit::Fail);
            assert_eq!(after, exits(RestartMode::Fail, None, &[1, 20, 100, 120, 140], seed));
        }
    }

    #[test]
    fn delay_mode_waits_out_the_interval() {
        let after = exits(RestartMode::Delay, None, &[1, 20, 40, 101], 1);
        assert_eq!(after[2], AfterExit::Restart(Duration::from_secs(60)));
        assert!(is_jittered(&after[3]));
    }

    #[test]
    fn only_a_helper_that_runs_once_may_finish() {
        let helper = |sidecar| Some(Lifecycle { hook: Hook::Prestart, sidecar });
        assert_eq!(exits(RestartMode::Fail, helper(false), &[1], 1), [AfterExit::Complete]);
        assert!(is_jittered(&exits(RestartMode::Fail, helper(true), &[1], 1)[0]));
    }

    #[test]
    fn a_main_task_finishes_with_code_0_in_a_job_that_finishes() {
        let after = |kind, lifecycle, code| {
            let (task, now) = (Task { lifecycle, ..Task::default() }, Timestamp::default());
            Restarts::new(now).after_exit(kind, &task, code, now, &mut fastrand::Rng::with_seed(1))
        };
        let sidecar = Some(Lifecycle { hook: Hook::Prestart, sidecar: true });
        for kind in [JobType::Batch, JobType::Sysbatch] {
            assert_eq!(after(kind, None, Some(0)), AfterExit::Complete);
            assert_ne!(after(kind, None, Some(1)), AfterExit::Complete);
            assert_ne!(after(kind, None, None), AfterExit::Complete);
            assert_ne!(after(kind, sidecar.clone(), Some(0)), AfterExit::Complete);
        }
        assert_ne!(after(JobType::System, None, Some(0)), AfterExit::Complete);
    }
}
