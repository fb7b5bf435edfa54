//! Which version an allocation runs that is no update. A version that has failed or is unproven is not
//! spread by accident.

use super::pass::Pass;
use crate::model::job::Group;
use crate::model::{DeploymentStatus, GroupProgress, Health};
use crate::scheduler::plan::{Cause, Target};
use crate::store::{AllocationRecord, DeploymentRecord, VersionKey};

impl<'a> Pass<'a> {
    /// What replaces `old`, which is no canary. It is `held` if the group's gates keep it off the
    /// current version.
    pub(super) fn target(&self, old: &AllocationRecord, cause: Cause, held: bool) -> Target {
        let (store, job) = (self.job.store, self.job.version.job);
        if self.status() == DeploymentStatus::Failed {
            let is_behind_gates = held && old.version == self.job.version.id;
            let was_well = cause == Cause::Failure && old.health == Health::Healthy && !is_behind_gates;
            match self.stable_with(&old.group) {
                Some((stable, _)) if !was_well => return Target::Earlier(stable, None),
                _ if old.has_served() && old.version != self.job.version.id => {
                    return Target::Earlier(old.version, None);
                }
                _ => {}
            }
        }
        if !held || old.version == self.job.version.id {
            return Target::Current;
        }
        let deployments = store.job_index(job).deployments.iter().rev().map(|id| &store.deployments[*id]);
        // The current version may have had a deployment without gates, while there was nothing to replace.
        let deployments = deployments.filter(|it| it.version != self.job.version.id);
        let proven = |it: &&DeploymentRecord| {
            it.group(&old.group).is_some_and(|group| !group.awaits_promotion() && !group.is_staged())
        };
        match deployments.take_while(|it| it.version >= old.version).find(proven) {
            Some(deployment) => Target::Earlier(deployment.version, Some(deployment.id)),
            None => Target::Earlier(old.version, None),
        }
    }

    /// How many of the missing allocations are placed although the deployment has failed, and what
    /// they run. A version that failed its health, or has not passed its gates, is not spread.
    pub(super) fn refill(
        &self,
        group: &Group,
        progress: Option<&GroupProgress>,
        missing: u32,
    ) -> (u32, Target) {
        let is_gated = progress.is_some_and(|it| it.awaits_promotion() || it.is_staged());
        let is_unhealthy = progress.is_some_and(|it| it.unhealthy > 0 && it.healthy == 0);
        match self.stable_with(&group.name) {
            // A higher count waits behind the gates with the rest of its version.
            Some((stable, was)) => {
                let held = if is_gated { group.count.saturating_sub(was.count) } else { 0 };
                (missing.saturating_sub(held), Target::Earlier(stable, None))
            }
            None => (if is_gated || is_unhealthy { 0 } else { missing }, Target::Current),
        }
    }

    /// The newest stable version, if it has the group.
    pub(super) fn stable_with(&self, group: &str) -> Option<(VersionKey, &'a Group)> {
        let stable = self.job.store.stable_version(self.job.version.job)?;
        Some((stable.id, self.job.store.group(stable, group)?))
    }
}
