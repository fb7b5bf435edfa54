//! One pass over one group. The files beside this one each add a part of it.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::names::Names;
use crate::model::job::Group;
use crate::model::{AllocationId, DeploymentStatus, GroupChanges, GroupProgress, Timestamp};
use crate::scheduler::plan::Action;
use crate::store::{AllocationRecord, DeploymentRecord, GroupIndex, Store, VersionRecord};

/// What the passes over one job's groups have in common.
#[derive(Clone, Copy)]
pub(super) struct JobView<'a> {
    pub store: &'a Store,
    pub version: &'a VersionRecord,
    /// The current version's deployment, unless it has succeeded.
    pub deployment: Option<&'a DeploymentRecord>,
    pub now: Timestamp,
}

impl JobView<'_> {
    pub(super) fn has_suspected_allocations(&self) -> bool {
        self.store.has_suspected_allocations(self.version.job)
    }
}

pub(super) struct Pass<'a> {
    pub job: JobView<'a>,
    pub name: &'a Arc<str>,
    /// None if the job is stopped, or no longer has the group.
    pub group: Option<&'a Group>,
    /// The group's part in the deployment, as it is stored.
    pub progress: Option<&'a GroupProgress>,
    pub index: &'a GroupIndex,
    pub names: Names<'a>,
    /// The holders that this pass stops or reschedules.
    pub gone: FxHashSet<AllocationId>,
    /// All that it decides but its placements.
    pub actions: Vec<Action>,
    pub changes: GroupChanges,
    /// Whether the group has something to place, update, move or reschedule, now or later.
    pub has_work: bool,
}

impl<'a> Pass<'a> {
    pub(super) fn new(job: JobView<'a>, name: &'a Arc<str>) -> Self {
        let JobView { store, version, deployment, .. } = job;
        let index = store.group_index(version.job, name);
        let group = store.group(version, name).filter(|_| !version.stopped);
        Self {
            job,
            name,
            group,
            progress: deployment.and_then(|it| it.group(name)),
            index,
            names: Names::new(index, group.map_or(0, |group| group.count)),
            gone: FxHashSet::default(),
            actions: Vec::new(),
            changes: GroupChanges { name: name.to_string(), ..GroupChanges::default() },
            has_work: false,
        }
    }

    pub(super) fn status(&self) -> DeploymentStatus {
        self.job.deployment.map_or(DeploymentStatus::Running, |deployment| deployment.status)
    }

    pub(super) fn stop(&mut self, allocation: &AllocationRecord) {
        self.gone.insert(allocation.id);
        self.names.release(allocation.index);
        self.changes.stop += 1;
        self.actions.push(Action::Stop(allocation.id));
    }

    /// Those of `ids` that are not gone.
    pub(super) fn remaining(
        &self,
        ids: impl IntoIterator<Item = &'a AllocationId>,
    ) -> impl Iterator<Item = &'a AllocationRecord> {
        ids.into_iter().filter(|id| !self.gone.contains(id)).map(|id| &self.job.store.allocations[*id])
    }
}
