//! Derives each allocation's one verdict from its status, task states and checks.

use std::convert::Infallible;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::control::{AT_ONCE, Controller, ExcusedTime, Timers, Turn};
use crate::model::job::{Group, HealthCheck, Hook, OnUpdate, Task};
use crate::model::{
    AllocationId, CheckState, CheckStatus, ClientStatus, DeploymentId, DesiredStatus, Health, TaskState,
    TaskStatus, Timestamp,
};
use crate::rules;
use crate::store::{AllocationRecord, Change, Store};

/// Its clocks are not stored: after a reopening, each allocation has its full time again.
#[derive(Default)]
pub(crate) struct HealthTracker {
    /// With a runner, the healthy deadline runs from the call of its start; without, from the first report.
    has_runner: bool,
    watches: FxHashMap<AllocationId, HealthWatch>,
    due: Timers<AllocationId>,
    /// Those whose start waits in the engine's own queues.
    queued: FxHashSet<AllocationId>,
    /// The sum of the engine's stalls.
    stalled: Duration,
}

/// An allocation on its way to a verdict.
struct HealthWatch {
    deployment: Option<DeploymentId>,
    began: Timestamp,
    excused: ExcusedTime,
    /// Since when all has been well, and the sum of the stalls until then.
    well_since: Option<(Timestamp, Duration)>,
    restarts: u64,
}

/// What an allocation is judged by.
pub(crate) struct Rules {
    check: HealthCheck,
    min_healthy_time: Duration,
    pub(crate) healthy_deadline: Duration,
}

impl Rules {
    pub(crate) fn of(deployment: Option<DeploymentId>, group: &Group) -> Self {
        let (update, migrate) = (&group.update, &group.migrate);
        let (check, min_healthy_time, healthy_deadline) = match deployment {
            Some(_) => (update.health_check, update.min_healthy_time, update.healthy_deadline),
            None => (migrate.health_check, migrate.min_healthy_time, migrate.healthy_deadline),
        };
        Self { check, min_healthy_time, healthy_deadline }
    }

    /// For how long a runner that confirms health must know the allocation to be well. `None` if the
    /// verdict does not wait for it: one report of being well proves a time of zero.
    pub(crate) fn time_to_confirm(&self) -> Option<Duration> {
        Some(self.min_healthy_time).filter(|time| !time.is_zero() && self.check != HealthCheck::Manual)
    }

    /// Whether all is well by a report that has every task and check.
    #[cfg(feature = "kubernetes")]
    pub(crate) fn is_well(&self, report: &crate::model::Report, group: &Group) -> bool {
        let crate::model::Report { status, message, tasks, checks, .. } = report;
        let state = State { status: status.unwrap_or(ClientStatus::Pending), message, tasks, checks };
        matches!(condition(&state, group, self.check), Condition::Well)
    }
}

/// What has been reported of an allocation.
struct State<'a> {
    status: ClientStatus,
    message: &'a str,
    tasks: &'a [TaskState],
    checks: &'a [CheckState],
}

impl<'a> State<'a> {
    fn of(allocation: &'a AllocationRecord) -> Self {
        let detail = allocation.detail();
        Self {
            status: allocation.status,
            message: &detail.message,
            tasks: &detail.tasks,
            checks: &detail.checks,
        }
    }
}

enum Condition {
    Well,
    /// Not yet, for this reason.
    Unwell(String),
    /// Never, for this reason.
    Broken(String),
}

fn with_cause(what: String, cause: &str) -> String {
    if cause.is_empty() { what } else { format!("{what}: {cause}") }
}

fn task_condition(allocation: &State, task: &Task) -> Condition {
    let state = allocation.tasks.iter().find(|state| state.name == task.name);
    let (status, cause) = state.map_or((TaskStatus::Pending, ""), |state| (state.status, &state.message));
    let hook =
        task.lifecycle.as_ref().filter(|it| !it.sidecar || it.hook == Hook::Poststop).map(|it| it.hook);
    let describe = |what: &str| with_cause(format!("task {:?} {what}", task.name), cause);
    match (status, hook) {
        (TaskStatus::Failed, _) => Condition::Broken(describe("failed")),
        (TaskStatus::Complete, None) => Condition::Broken(describe("has exited")),
        (TaskStatus::Pending, None | Some(Hook::Prestart | Hook::Poststart)) => {
            Condition::Unwell(describe("is not running"))
        }
        _ => Condition::Well,
    }
}

fn condition(allocation: &State, group: &Group, check: HealthCheck) -> Condition {
    let mut unwell = None;
    // A host that reports no tasks lets the status speak for them.
    for task in group.tasks.iter().filter(|_| !allocation.tasks.is_empty()) {
        match task_condition(allocation, task) {
            Condition::Well => {}
            Condition::Unwell(reason) => drop(unwell.get_or_insert(reason)),
            broken @ Condition::Broken(_) => return broken,
        }
    }
    if allocation.status.is_terminal() {
        return Condition::Broken(format!("the allocation is {}", allocation.status));
    }
    if allocation.status != ClientStatus::Running {
        unwell.get_or_insert_with(|| with_cause("the allocation is not running".into(), allocation.message));
    }
    if let Some(reason) = unwell {
        return Condition::Unwell(reason);
    }
    for named in if check == HealthCheck::Checks { group.checks() } else { Vec::new() } {
        let state = allocation.checks.iter().find(|state| state.name == named.name);
        let (status, cause) =
            state.map_or((CheckStatus::Pending, ""), |state| (state.status, &state.message));
        match (status, named.check.on_update) {
            (CheckStatus::Passing, _)
            | (CheckStatus::Warning, OnUpdate::IgnoreWarnings)
            | (_, OnUpdate::Ignore) => {}
            _ => return Condition::Unwell(with_cause(format!("check {:?} is {status}", named.name), cause)),
        }
    }
    Condition::Well
}

/// Whether all is well with it now, by its group's `update` block. No host gives a verdict on a restart.
pub(super) fn is_well(allocation: &AllocationRecord, group: &Group) -> bool {
    matches!(condition(&State::of(allocation), group, group.update.health_check), Condition::Well)
}

impl HealthTracker {
    pub(crate) fn new(has_runner: bool) -> Self {
        Self { has_runner, ..Self::default() }
    }

    /// Stops the allocation's healthy deadline while its start is queued, or lets it run on.
    pub(crate) fn note_queued(&mut self, store: &Store, id: AllocationId, is_queued: bool, now: Timestamp) {
        let is_news = if is_queued { self.queued.insert(id) } else { self.queued.remove(&id) };
        if is_news && self.watches.contains_key(&id) {
            self.follow(store, id, now);
        }
    }

    /// The group and rules to judge the allocation by, if it is ours to judge now.
    fn to_judge<'a>(
        &self,
        store: &'a Store,
        id: AllocationId,
    ) -> Option<(&'a AllocationRecord, &'a Group, Rules)> {
        let allocation = store.allocations.get(id)?;
        let started = self.has_runner
            || allocation.status != ClientStatus::Pending
            || !allocation.detail().tasks.is_empty();
        if !started || allocation.health != Health::Unset || allocation.desired != DesiredStatus::Run {
            return None;
        }
        // What was last heard of it may be out of date. Its watch begins again when its machine is heard.
        if allocation.is_disconnected() || (allocation.is_live() && store.is_suspected(allocation.machine)) {
            return None;
        }
        let group = store.group_of(allocation);
        // Batch work needs a verdict only to get traffic.
        if allocation.job_type.finishes() && !(allocation.is_live() && group.all_services().next().is_some())
        {
            return None;
        }
        let rules = Rules::of(allocation.deployment, group);
        (rules.check != HealthCheck::Manual).then_some((allocation, group, rules))
    }

    /// Brings the allocation's watch up to date, and gives the verdict with its reason if it is due.
    fn follow(&mut self, store: &Store, id: AllocationId, now: Timestamp) -> Option<(Health, String)> {
        let Some((allocation, group, rules)) = self.to_judge(store, id) else {
            if self.watches.remove(&id).is_some() {
                self.due.set(id, None);
            }
            return None;
        };
        let restarts = allocation.detail().tasks.iter().map(|task| u64::from(task.restarts)).sum();
        let (stalled, is_queued) = (self.stalled, self.queued.contains(&id));
        let fresh = || HealthWatch {
            deployment: allocation.deployment,
            began: now,
            excused: ExcusedTime::new(now, stalled),
            well_since: None,
            restarts,
        };
        let watch = self.watches.entry(id).or_insert_with(fresh);
        if watch.deployment != allocation.deployment {
            *watch = fresh();
        }
        if std::mem::replace(&mut watch.restarts, restarts) != restarts {
            watch.well_since = None;
        }
        let deadline = watch.began + rules.healthy_deadline + watch.excused.update(now, stalled, is_queued);
        let late = |reason: &str| format!("not healthy within {:?}: {reason}", rules.healthy_deadline);
        let (time, health, reason) = match condition(&State::of(allocation), group, rules.check) {
            Condition::Broken(reason) => (Some(AT_ONCE), Health::Unhealthy, reason),
            Condition::Unwell(reason) => {
                watch.well_since = None;
                ((!is_queued).then_some(deadline), Health::Unhealthy, late(&reason))
            }
            Condition::Well
                if rules.time_to_confirm().is_some()
                    && self.has_runner
                    && store.needs_confirmation(allocation) =>
            {
                let reason = late("its runner has not confirmed that it was well for min_healthy_time");
                ((!is_queued).then_some(deadline), Health::Unhealthy, reason)
            }
            // Nobody knows that it was well during a stall.
            Condition::Well => {
                let (since, stalled_before) = *watch.well_since.get_or_insert((now, stalled));
                match since + rules.min_healthy_time + (stalled - stalled_before) {
                    time if time <= deadline || is_queued => (Some(time), Health::Healthy, String::new()),
                    _ => {
                        (Some(deadline), Health::Unhealthy, late("it has not been well for min_healthy_time"))
                    }
                }
            }
        };
        // Its exit says how it has done.
        let time = time.filter(|_| health == Health::Healthy || !allocation.job_type.finishes());
        self.due.set(id, time);
        time.is_some_and(|time| time <= now).then_some((health, reason))
    }
}

impl Controller for HealthTracker {
    type Effect = Infallible;
    type Outcome = Infallible;

    fn reset(&mut self, store: &Store, now: Timestamp) {
        *self = Self::new(self.has_runner);
        for allocation in store.allocations.iter() {
            self.follow(store, allocation.id, now);
        }
    }

    fn observe(&mut self, store: &Store, change: &Change, now: Timestamp) {
        match change {
            Change::Allocation(id, _) => _ = self.follow(store, *id, now),
            Change::Machine(key, Some(before)) if before.is_suspected() != store.is_suspected(*key) => {
                for id in store.load(*key).live.keys() {
                    self.follow(store, *id, now);
                }
            }
            _ => {}
        }
    }

    fn postpone(&mut self, stall: Duration) {
        self.stalled += stall;
    }

    fn step(&mut self, turn: &mut Turn) {
        let due: Vec<AllocationId> = std::iter::from_fn(|| self.due.take(turn)).collect();
        turn.write(|tx| {
            for id in due {
                let Some((health, reason)) = self.follow(tx, id, tx.now) else { continue };
                rules::update_allocation(tx, id, |allocation| {
                    allocation.health = health;
                    // The reason that the runner gave for an end says more than ours.
                    let explained =
                        allocation.status.is_terminal() && !allocation.detail().message.is_empty();
                    if !reason.is_empty() && !explained {
                        allocation.detail_mut().message = reason;
                    }
                });
            }
        });
    }

    fn deadline(&self) -> Option<Timestamp> {
        self.due.next()
    }
}
