//! A group's canaries: which they are, how many it wants, their names, and their end.

use std::collections::BTreeSet;

use super::holders::Outdated;
use super::pass::Pass;
use crate::model::job::Group;
use crate::model::{DeploymentId, GroupProgress};
use crate::store::{AllocationRecord, DeploymentRecord};

impl<'a> Pass<'a> {
    /// The deployment in which the group's canaries await promotion.
    pub(super) fn canary_deployment(&self) -> Option<DeploymentId> {
        let awaits = self.group.is_some() && self.progress.is_some_and(GroupProgress::awaits_promotion);
        self.job.deployment.filter(|it| awaits && it.status.is_active()).map(|it| it.id)
    }

    pub(super) fn is_unpromoted_canary(&self, allocation: &AllocationRecord) -> bool {
        allocation.canary && self.canary_deployment().is_some_and(|id| allocation.deployment == Some(id))
    }

    /// How many await promotion.
    pub(super) fn count_canaries(&self) -> u32 {
        self.canary_deployment().map_or(0, |id| self.index.tally(id).canaries.len() as u32)
    }

    pub(super) fn canaries_to_enter_with(&self, group: &Group) -> u32 {
        // Without a deployment, nothing could promote them.
        if self.is_new_and_unproven() && !group.update.is_unpaced() { group.canaries() } else { 0 }
    }

    /// Stops the canaries of deployments that ended without promoting them.
    pub(super) fn stop_stale_canaries(&mut self, group: &str) {
        let store = self.job.store;
        for (id, tally) in &self.index.tallies {
            let in_use = |it: &DeploymentRecord| {
                it.status.is_active() || it.group(group).is_none_or(|group| group.promoted)
            };
            if !store.deployments.get(*id).is_some_and(in_use) {
                for (_, id) in &tally.canaries {
                    self.stop(&store.allocations[*id]);
                }
            }
        }
    }

    /// Names that await an update and have no canary, then free ones, then those from `count` up,
    /// even if an earlier pass gave them out.
    pub(super) fn name_canaries(
        &mut self,
        count: u32,
        outdated: &Outdated<'a>,
        replaced: Vec<u32>,
    ) -> Vec<u32> {
        let wanted = self.changes.canaries.min(count);
        let present = self.canary_deployment().into_iter().flat_map(|id| &self.index.tally(id).canaries);
        let mut taken: BTreeSet<u32> = present.map(|(name, _)| *name).collect();
        let enough = wanted as usize + taken.len() + self.index.shared.len();
        let awaiting = self
            .first_outdated(outdated, enough)
            .into_iter()
            .map(|it| it.index)
            .chain(replaced)
            .filter(|name| *name < count);
        let below = awaiting.chain(std::iter::from_fn(|| self.names.take_free()));
        let names = below.filter(|name| taken.insert(*name)).chain(count..);
        let names: Vec<u32> = names.take(wanted as usize).collect();
        names.into_iter().map(|name| self.names.unshared(name, 0)).collect()
    }
}
