//! A group's entry into a deployment, with the canaries, steps and waves that it must pass.

use super::pass::Pass;
use crate::model::job::Group;
use crate::model::{GroupChanges, GroupProgress};
use crate::scheduler::plan::predecessors;

impl<'a> Pass<'a> {
    /// The group's entry into a deployment, if it should have one. `moving` allocations are no work
    /// that starts one, unless a group that follows would take this one for idle. If it enters again,
    /// what it has achieved still counts. `entering` are the groups that enter before it.
    pub(super) fn enter(
        &self,
        group: &Group,
        moving: u32,
        entering: &[GroupProgress],
    ) -> Option<GroupProgress> {
        let GroupChanges { create, update_in_place, replace, .. } = self.changes;
        let is_followed =
            || self.job.version.spec.groups.iter().any(|it| it.update.after.contains(&group.name));
        let total = match create - moving + update_in_place + replace {
            0 if moving > 0 && is_followed() => moving,
            total => total,
        };
        let is_news = update_in_place + replace > 0 || !self.index.wanted.contains_key(&self.job.version.id);
        if group.update.is_unpaced() || !self.status().is_active() || total == 0 || !is_news {
            return None;
        }
        let mut progress =
            GroupProgress::entering(&group.name, &group.update, total, self.canaries_to_enter_with(group));
        if let Some((before, deployment)) = self.progress.zip(self.job.deployment) {
            let tally = self.index.tally(deployment.id);
            progress.desired_total += tally.healthy + tally.undecided;
            (progress.placed, progress.healthy) = (before.placed, before.healthy);
            (progress.unhealthy, progress.progress_by) = (before.unhealthy, before.progress_by);
        }
        progress.max_surge = group.max_surge();
        progress.waits_for = predecessors(self.job.version, self.job.deployment, entering, group);
        if self.is_new_and_unproven() {
            progress.stage(
                group,
                update_in_place,
                self.job.deployment.and_then(|it| it.paused_at).unwrap_or(self.job.now),
            );
        }
        Some(progress)
    }

    /// Whether the group entered with nothing to replace, and has got some back on an earlier version
    /// while it waited for another group or for room. It then enters again, with its canaries, steps
    /// and waves.
    pub(super) fn lacks_gates(&self, group: &Group, progress: &GroupProgress) -> bool {
        let update = &group.update;
        let wants = group.canaries() > 0 || !update.steps.is_empty() || update.waves.is_some();
        wants && !progress.has_gates() && !progress.promoted && self.is_new_and_unproven()
    }

    /// Whether the version replaces allocations and is no revert, so that it must pass its gates.
    pub(super) fn is_new_and_unproven(&self) -> bool {
        self.changes.replace > 0 && !self.job.version.reverts
    }
}
