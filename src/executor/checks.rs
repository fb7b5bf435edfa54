//! When an allocation's checks run, and what they last said.

use std::io;
use std::time::Duration;

use super::probe::{Means, Outcome, Plan, Probe, failing};
use super::program::{self, AllocationContext, POLL_INTERVAL, Reaper};
use crate::model::check_failures::CheckFailures;
use crate::model::job::CheckRestart;
use crate::model::{CheckState, CheckStatus, Timestamp};
use crate::os::poll::Interest;

/// The shortest wait between two runs of a check.
const MIN_WAIT: Duration = Duration::from_millis(25);

/// The checks of one allocation.
pub(super) struct Checks {
    all: Vec<Scheduled>,
    means: Means,
    reaper: Reaper,
}

/// A check has failed for as long as its `check_restart` allows.
pub(super) struct Unhealthy {
    /// The task that declares its service; otherwise it is about all.
    pub(super) task: Option<String>,
    pub(super) reason: String,
}

/// All that makes a check the same from one version of its job to the next.
#[derive(PartialEq)]
struct Definition {
    name: String,
    plan: Plan,
    /// The task that must run for it to run; otherwise every main task.
    task: Option<String>,
}

struct Scheduled {
    definition: Definition,
    interval: Duration,
    timeout: Duration,
    streak: Streak,
    restart: Option<CheckRestart>,
    /// The task that declares its service.
    declared_by: Option<String>,
    outcome: Outcome,
    reported: Outcome,
    /// `None` while its task does not run.
    timing: Option<Timing>,
    probe: Option<Probe>,
}

/// The latest runs in a row that have all failed, or all not failed.
#[derive(Default)]
struct Streak {
    success_before_passing: u64,
    failures_before_critical: u64,
    is_failing: bool,
    length: u64,
}

impl Streak {
    /// Counts a run, and says whether its result replaces the `present` one.
    fn confirms(&mut self, result: CheckStatus, present: CheckStatus) -> bool {
        let is_failing = result == CheckStatus::Failing;
        self.length = if is_failing == self.is_failing { self.length + 1 } else { 1 };
        self.is_failing = is_failing;
        let needed = if is_failing { self.failures_before_critical } else { self.success_before_passing };
        result == present || self.length >= needed
    }
}

struct Timing {
    /// Which run of its task this is about.
    run: u32,
    failures: CheckFailures,
    /// When its task was found running, unless it has passed since.
    unproven_since: Option<Timestamp>,
    /// When the next run starts, or when this one times out while it has no outcome.
    due: Timestamp,
    awaits_outcome: bool,
}

impl Checks {
    /// Goes on from what the engine last heard, and kills any script that an earlier runner left.
    pub(super) fn open(context: &AllocationContext, means: Means) -> io::Result<Self> {
        let mut checks = Self { all: Vec::new(), means, reaper: Reaper::default() };
        checks.reaper.kill(program::recorded(&context.dir, "check")?);
        checks.update(context);
        for known in &context.assignment.allocation.checks {
            if let Some(check) = checks.all.iter_mut().find(|check| check.definition.name == known.name) {
                check.outcome = (known.status, known.message.clone());
                check.reported = check.outcome.clone();
            }
        }
        Ok(checks)
    }

    /// Takes the checks of the present version. One that has changed is pending again.
    pub(super) fn update(&mut self, context: &AllocationContext) {
        let group = context.assignment.group();
        let mut old = std::mem::take(&mut self.all);
        for (named, resolved) in group.checks().into_iter().zip(context.assignment.checks()) {
            let owner = named.task_name().and_then(|name| group.task(name));
            let Some(task) = owner.or(group.tasks.first()) else { continue };
            let plan = Plan::new(context, (&named, &resolved), task);
            let (restart, declared_by) = (named.check_restart(), named.task.map(|task| task.name.clone()));
            let definition = Definition { name: named.name, plan, task: owner.map(|task| task.name.clone()) };
            let (interval, timeout) = (named.check.interval, named.check.timeout);
            let same = old.iter().position(|check| {
                check.definition == definition && (check.interval, check.timeout) == (interval, timeout)
            });
            let mut check = same.map(|at| old.swap_remove(at)).unwrap_or_else(|| {
                let namesake = old.iter().find(|check| check.definition.name == definition.name);
                let reported = namesake.map(|check| check.reported.clone()).unwrap_or_default();
                let (streak, outcome) = Default::default();
                Scheduled {
                    definition,
                    interval,
                    timeout,
                    streak,
                    restart: None,
                    declared_by: None,
                    outcome,
                    reported,
                    timing: None,
                    probe: None,
                }
            });
            check.streak.success_before_passing = named.check.success_before_passing();
            check.streak.failures_before_critical = named.check.failures_before_critical();
            (check.restart, check.declared_by) = (restart, declared_by);
            self.all.push(check);
        }
        for check in old.iter_mut() {
            check.end_run(&mut self.reaper);
        }
    }

    /// Does what is due, and gives the checks that have changed, and those that ask for a restart. If the named
    /// task, or else every main task, is running, `run_of` gives a number that changes with each start.
    pub(super) fn advance(
        &mut self,
        now: Timestamp,
        run_of: impl Fn(Option<&str>) -> Option<u32>,
    ) -> (Vec<CheckState>, Vec<Unhealthy>) {
        let (mut changed, mut unhealthy) = (Vec::new(), Vec::new());
        for check in &mut self.all {
            let run = run_of(check.definition.task.as_deref());
            if run.is_none() || check.timing.as_ref().is_some_and(|timing| Some(timing.run) != run) {
                check.pause(&mut self.reaper);
                if check.outcome.0 != CheckStatus::Pending {
                    check.outcome = failing("its task is not running");
                }
            }
            if let Some(run) = run {
                unhealthy.extend(check.advance(run, now, &self.means, &mut self.reaper));
            }
            if check.outcome != check.reported {
                check.reported = check.outcome.clone();
                let (status, message) = check.outcome.clone();
                changed.push(CheckState { name: check.definition.name.clone(), status, message });
            }
        }
        self.reaper.sweep();
        (changed, unhealthy)
    }

    /// Ends every run, and starts no more.
    pub(super) fn halt(&mut self) {
        for check in &mut self.all {
            check.pause(&mut self.reaper);
        }
        self.reaper.sweep();
    }

    /// Like `halt`, leaving it to the caller to wait for the scripts.
    pub(super) fn kill(&mut self, reaper: &mut Reaper) {
        self.halt();
        reaper.absorb(&mut self.reaper);
    }

    /// Whether, after `halt`, every script is gone.
    pub(super) fn are_stopped(&self) -> bool {
        self.reaper.is_empty()
    }

    pub(super) fn interests(&self) -> impl Iterator<Item = Interest<'_>> {
        self.all.iter().filter_map(|check| check.probe.as_ref()?.interest())
    }

    pub(super) fn deadline(&self, now: Timestamp) -> Option<Timestamp> {
        let mut probes = self.all.iter().filter_map(|check| check.probe.as_ref());
        let must_look = !self.reaper.is_empty() || probes.any(Probe::must_be_polled);
        let due = self.all.iter().filter_map(|check| Some(check.timing.as_ref()?.due));
        due.chain(must_look.then(|| now + POLL_INTERVAL)).min()
    }
}

impl Scheduled {
    fn advance(&mut self, run: u32, now: Timestamp, means: &Means, reaper: &mut Reaper) -> Option<Unhealthy> {
        let failures = CheckFailures::new(now);
        let first = Timing { run, failures, unproven_since: Some(now), due: now, awaits_outcome: false };
        let mut timing = self.timing.take().unwrap_or(first);
        let (mut outcome, is_over) = self.probe.as_mut().map_or((None, false), Probe::advance);
        if is_over || timing.due <= now {
            self.end_run(reaper);
        }
        if !timing.awaits_outcome {
            outcome = None;
            if timing.due <= now {
                (timing.due, timing.awaits_outcome) = (now + self.timeout, true);
                outcome = self.definition.plan.start(means).map(|probe| self.probe = Some(probe)).err();
            }
        } else if timing.due <= now {
            outcome.get_or_insert_with(|| failing(format!("timed out after {:?}", self.timeout)));
        }
        let unhealthy = outcome.and_then(|outcome| self.conclude(outcome, &mut timing, now));
        self.timing = Some(timing);
        unhealthy
    }

    /// Takes the outcome of a run, and plans the next.
    fn conclude(&mut self, outcome: Outcome, timing: &mut Timing, now: Timestamp) -> Option<Unhealthy> {
        let has_passed = outcome.0 == CheckStatus::Passing;
        if self.streak.confirms(outcome.0, self.outcome.0) {
            self.outcome = outcome.clone();
        }
        if has_passed || self.outcome.0 == CheckStatus::Passing {
            timing.unproven_since = None;
        }
        let restart_at = self.restart.and_then(|policy| {
            timing.failures.observe(&policy, self.outcome.0, now);
            timing.failures.restart_at(&policy, self.interval)
        });
        // Until it first passes, the wait is an eighth of the time so far: a quick task is found
        // quickly, and a broken one is soon left to the interval.
        let wait =
            timing.unproven_since.map_or(self.interval, |since| self.interval.min(now.since(since) / 8));
        // Only a run that fails restarts a task, so one is made when the time is up.
        let wait = restart_at.filter(|at| *at > now).map_or(wait, |at| wait.min(at.since(now)));
        (timing.due, timing.awaits_outcome) = (now + wait.max(MIN_WAIT), false);
        (!has_passed && restart_at? <= now).then(|| Unhealthy {
            task: self.declared_by.clone(),
            reason: format!("was killed for failing its check {:?}: {}", self.definition.name, outcome.1),
        })
    }

    fn end_run(&mut self, reaper: &mut Reaper) {
        reaper.kill(self.probe.take().and_then(Probe::into_process));
    }

    fn pause(&mut self, reaper: &mut Reaper) {
        self.end_run(reaper);
        (self.timing, self.streak.length) = (None, 0);
    }
}
