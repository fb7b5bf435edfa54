//! What earlier passes found of a job, so that the next looks only at what has changed since.
//!
//! A new memo knows nothing, and has everything looked at. One that is kept must be told of each of the
//! job's allocations that is written, and be dropped when one of its versions is.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::coverage::Coverage;
use super::pass::{JobView, Pass};
use crate::control::{AT_ONCE, DueGroups, Timers};
use crate::model::{AllocationId, DeploymentId, DeploymentStatus, Timestamp};
use crate::scheduler::reschedule;
use crate::store::{AllocationRecord, GroupIndex, GroupTable, VecMap, VecSet, VersionKey};

#[derive(Default)]
pub(crate) struct Memo {
    premises: Option<Premises>,
    /// Each group's turn in a pass.
    order: VecMap<Arc<str>, usize>,
    due: DueGroups,
    /// The groups whose last pass decided something. They are due in case that was not carried out.
    decided: VecSet<Arc<str>>,
    /// The groups that have work, now or later.
    busy: VecSet<Arc<str>>,
    /// For the groups that had failed allocations at their last pass.
    failures: BTreeMap<Arc<str>, Failures>,
    /// For the groups of a system or sysbatch job.
    coverages: BTreeMap<Arc<str>, Coverage>,
}

/// What the passes over all groups depend on.
#[derive(PartialEq)]
struct Premises {
    version: VersionKey,
    deployment: Option<(DeploymentId, DeploymentStatus)>,
    has_suspected_allocations: bool,
}

/// One group's failed allocations. Those that may not be rescheduled are left out until they change.
#[derive(Default)]
pub(super) struct Failures {
    /// Whether a pass has seen them all.
    is_complete: bool,
    looks: Timers<AllocationId>,
    /// Those that are to be rescheduled.
    waiting: FxHashSet<AllocationId>,
    /// Those among them whose time has come.
    pub overdue: BTreeSet<AllocationId>,
}

impl Failures {
    /// Forgets and returns those that have changed, or are due by `time`.
    pub(super) fn take_due(&mut self, index: &GroupIndex, time: Timestamp) -> BTreeSet<AllocationId> {
        if !std::mem::replace(&mut self.is_complete, true) {
            return index.failed.clone();
        }
        let mut due = BTreeSet::new();
        while let Some(id) = self.looks.pop(time) {
            self.waiting.remove(&id);
            self.overdue.remove(&id);
            if index.failed.contains(&id) {
                due.insert(id);
            }
        }
        due
    }

    /// Notes one that is to be rescheduled, and when to look at it again.
    pub(super) fn wait(&mut self, id: AllocationId, until: Timestamp) {
        self.looks.set(id, until);
        self.waiting.insert(id);
    }

    pub(super) fn note_overdue(&mut self, id: AllocationId) {
        self.waiting.insert(id);
        self.overdue.insert(id);
    }

    /// Whether any is to be rescheduled that is not `gone`.
    pub(super) fn has_any_but(&self, gone: &FxHashSet<AllocationId>) -> bool {
        self.waiting.len() > gone.iter().filter(|id| self.waiting.contains(id)).count()
    }
}

impl Memo {
    /// Whether it would spare a pass more than it costs.
    pub(crate) fn is_worth_keeping(&self) -> bool {
        self.order.len() > 1 || !self.failures.is_empty() || !self.coverages.is_empty()
    }

    pub(crate) fn note_allocation(&mut self, allocation: &AllocationRecord) {
        self.due.wake(&allocation.group);
        if let Some(failures) = self.failures.get_mut(&allocation.group) {
            failures.looks.set(allocation.id, AT_ONCE);
        }
        if let Some(coverage) = self.coverages.get_mut(&allocation.group) {
            coverage.changed.insert(allocation.machine);
        }
    }

    /// Spares a group that has only found no room its passes, until it changes or is woken.
    pub(crate) fn set_aside(&mut self, group: &str) {
        self.decided.remove(group);
    }

    pub(crate) fn wake(&mut self, group: &Arc<str>) {
        self.due.wake(group);
    }

    /// The groups that need a pass, in their order.
    pub(super) fn take_due(&mut self, job: JobView) -> Vec<Arc<str>> {
        let premises = Some(Premises {
            version: job.version.id,
            deployment: job.store.latest_deployment(job.version.job).map(|it| (it.id, it.status)),
            has_suspected_allocations: job.has_suspected_allocations(),
        });
        let none = GroupTable::default();
        let (progress, soon) = (job.deployment.map_or(&none, |it| &it.groups), job.now + reschedule::SOON);
        if self.premises != premises {
            let all = groups_in_order(job);
            *self = Self { premises, ..Self::default() };
            for (turn, name) in all.iter().enumerate() {
                self.order.insert(name.clone(), turn);
            }
            self.due.take(progress, soon);
            return all;
        }
        self.decided.extend(self.due.take(progress, soon).iter().cloned());
        // Any machine's change may concern these.
        self.decided.extend(self.coverages.keys().cloned());
        let mut due = Vec::from_iter(std::mem::take(&mut self.decided).iter().cloned());
        due.sort_by_cached_key(|name| self.order.get(name).copied());
        due
    }

    pub(super) fn coverage(&mut self, group: &Arc<str>) -> &mut Coverage {
        self.coverages.entry(group.clone()).or_default()
    }

    pub(super) fn take_failures(&mut self, group: &str) -> Failures {
        self.failures.remove(group).unwrap_or_default()
    }

    /// Notes how a pass has ended. `failures` is none if the group enters the deployment, which changes
    /// who decides about them.
    pub(super) fn note_pass(&mut self, pass: &Pass, has_decided: bool, failures: Option<Failures>) {
        let failures = failures.filter(|_| !pass.index.failed.is_empty());
        let next_failure = failures.as_ref().and_then(|it| it.looks.next());
        self.due.wake_at(pass.name, next_failure);
        if has_decided {
            self.decided.insert(pass.name.clone());
        }
        if let Some(failures) = failures {
            self.failures.insert(pass.name.clone(), failures);
        }
        if pass.has_work {
            self.busy.insert(pass.name.clone());
        } else {
            self.busy.remove(pass.name);
        }
    }

    pub(super) fn has_work(&self) -> bool {
        !self.busy.is_empty()
    }
}

/// The version's groups and those that only have allocations, by name. A group that follows others
/// comes after them, since it must know whether they enter the deployment.
fn groups_in_order(job: JobView) -> Vec<Arc<str>> {
    let spec = &job.version.spec;
    let mut names = VecSet::default();
    names.extend(spec.groups.iter().map(|it| it.name.as_str()));
    names.extend(job.store.job_index(job.version.job).groups.keys().map(|name| &**name));
    let has_followers = spec.groups.iter().any(|it| !it.update.after.is_empty());
    let mut followers = if has_followers { spec.groups_in_order() } else { Vec::new() };
    followers.retain(|it| !it.update.after.is_empty());
    for follower in &followers {
        names.remove(follower.name.as_str());
    }
    names.iter().copied().chain(followers.iter().map(|it| it.name.as_str())).map(Arc::from).collect()
}
