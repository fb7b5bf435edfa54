//! What one evaluation decides, before any machine is chosen.

use std::sync::Arc;

use crate::model::job::Group;
use crate::model::{AllocationId, DeploymentId, DeploymentStatus, GroupChanges, GroupProgress, Timestamp};
use crate::store::{
    AllocationRecord, DeploymentRecord, GroupTable, JobKey, MachineKey, Store, VersionKey, VersionRecord,
};

#[derive(Debug, Default, PartialEq)]
pub(super) struct JobPlan {
    /// The groups that enter the deployment, which starts if none is active.
    pub entering: Vec<GroupProgress>,
    /// What frees room comes before what takes it.
    pub actions: Vec<Action>,
    /// Whether any group has something to place, update, move or reschedule, now or later.
    pub has_work: bool,
    /// The same over the whole rollout, for a dry run.
    pub changes: Vec<GroupChanges>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Action {
    /// It is not needed any more.
    Stop(AllocationId),
    /// It leaves its machine, and is owed a replacement.
    Evacuate(AllocationId),
    /// It gives way to a new run of its slot, whether or not it has ended.
    Rerun(AllocationId),
    UpdateInPlace(AllocationId),
    /// A system job's deployment follows the machines that come and go.
    Retarget {
        group: Arc<str>,
        total: u32,
        canaries: u32,
    },
    /// Its machine does not meet the current version's rules. Noting that spares the next pass the test.
    Misfit(AllocationId),
    /// It is outdated, and waits for the wave of its machine.
    JoinWave(AllocationId),
    /// It is healthy, so the allocation that it started beside stops.
    Relieve(AllocationId),
    /// These failed allocations are rescheduled by one evaluation at that time.
    Postpone(Vec<AllocationId>, Timestamp),
    Place(Request),
}

/// An allocation that needs a machine.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Request {
    pub group: Arc<str>,
    pub index: u32,
    /// It stands for this many more, so that a plan is short however many wait for room: those with the
    /// names that follow, or if it replaces a displaced allocation, the displaced ones that follow.
    pub more: u32,
    /// So many more wait behind it that are not in the plan. If it fits, another pass places them.
    pub untried: u32,
    pub target: Target,
    pub canary: bool,
    /// It is stopped only if the new one fits.
    pub replaces: Option<(AllocationId, Cause)>,
    /// The one machine that it is for, in a system or sysbatch job.
    pub machine: Option<MachineKey>,
}

impl Request {
    pub(super) fn new(
        group: &Arc<str>,
        index: u32,
        target: Target,
        replaces: Option<(AllocationId, Cause)>,
    ) -> Self {
        Self {
            group: group.clone(),
            index,
            more: 0,
            untried: 0,
            target,
            canary: false,
            replaces,
            machine: None,
        }
    }

    /// How many allocations it stands for.
    pub(super) fn len(&self) -> u32 {
        self.more.saturating_add(self.untried).saturating_add(1)
    }
}

/// A plan's actions, with each placement by itself.
pub(super) struct Actions {
    rest: std::vec::IntoIter<Action>,
    remaining: usize,
}

impl From<Vec<Action>> for Actions {
    fn from(actions: Vec<Action>) -> Self {
        let more = |action: &Action| if let Action::Place(it) = action { it.more as usize } else { 0 };
        Self { remaining: actions.iter().map(|action| 1 + more(action)).sum(), rest: actions.into_iter() }
    }
}

impl Actions {
    pub(super) fn len(&self) -> usize {
        self.remaining
    }

    /// `displaced_after` gives the group's next displaced allocation, by id.
    pub(super) fn next<'a>(
        &mut self,
        displaced_after: impl FnOnce(&str, AllocationId) -> Option<&'a AllocationRecord>,
    ) -> Option<Action> {
        self.remaining = self.remaining.checked_sub(1)?;
        let [Action::Place(run @ Request { more: 1.., .. }), ..] = self.rest.as_mut_slice() else {
            return self.rest.next();
        };
        let first = run.clone();
        run.more -= 1;
        match first.replaces.map(|(id, _)| displaced_after(&run.group, id)) {
            None => run.index += 1,
            Some(Some(next)) => (run.index, run.replaces) = (next.index, Some((next.id, Cause::Owed))),
            Some(None) => {
                self.skip(first.more);
                return Some(Action::Place(Request { more: 0, ..first }));
            }
        }
        Some(Action::Place(first))
    }

    /// Leaves out the `more` that the last placement stood for.
    pub(super) fn skip(&mut self, more: u32) {
        if more > 0 {
            self.rest.next();
            self.remaining -= more as usize;
        }
    }
}

/// The version that a new allocation runs, and the deployment that it joins.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Target {
    /// The current version, and the active deployment if there is one.
    Current,
    Earlier(VersionKey, Option<DeploymentId>),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Cause {
    Update,
    /// An update for which the old allocation runs until the new one is healthy.
    Surge,
    Failure,
    /// It was lost, evacuated, evicted or disconnected, or is to be run again.
    Owed,
}

/// What a plan takes for granted about its job. One made on another basis is stale.
pub(super) struct Basis {
    version: VersionKey,
    deployment: Option<(DeploymentId, DeploymentStatus)>,
    groups: GroupTable,
}

/// How far a group may go.
#[derive(PartialEq)]
struct Limits {
    promoted: bool,
    waiting: bool,
    target: Option<u32>,
    wave: Option<u32>,
}

impl Limits {
    fn of(group: &GroupProgress) -> Self {
        Self {
            promoted: group.promoted,
            waiting: group.is_waiting(),
            target: group.open_step().map(|it| it.target),
            wave: group.open_wave().map(|it| it.number),
        }
    }
}

impl Basis {
    /// None for a job that was purged.
    pub(super) fn of(store: &Store, job: JobKey) -> Option<Self> {
        let version = store.jobs.get(job).filter(|job| !job.purged)?.current();
        let deployment = store.latest_deployment(job);
        let groups = deployment.map(|it| it.groups.clone()).unwrap_or_default();
        Some(Self { version, deployment: deployment.map(|it| (it.id, it.status)), groups })
    }
}

impl PartialEq for Basis {
    fn eq(&self, other: &Self) -> bool {
        let agrees = |one: &GroupTable, other: &GroupTable| {
            one.differing_from(other).all(|it| other.get(&it.name).map(Limits::of) == Some(Limits::of(it)))
        };
        (self.version, self.deployment) == (other.version, other.deployment)
            && agrees(&self.groups, &other.groups)
            && agrees(&other.groups, &self.groups)
    }
}

/// The newest deployment of the job's current version.
pub(super) fn own_deployment(store: &Store, job: JobKey) -> Option<&DeploymentRecord> {
    store.latest_deployment(job).filter(|deployment| deployment.version == store.jobs[job].current())
}

/// The groups that `group` must wait for if it enters the deployment now, beside those `entering`.
/// A revert waits for none.
pub(super) fn predecessors(
    version: &VersionRecord,
    deployment: Option<&DeploymentRecord>,
    entering: &[GroupProgress],
    group: &Group,
) -> Vec<String> {
    if version.reverts || (deployment.is_none() && entering.is_empty()) {
        return Vec::new();
    }
    version.spec.predecessors(group, |name| {
        deployment.is_some_and(|it| it.group(name).is_some())
            || entering.iter().rev().any(|it| it.name == name)
    })
}
