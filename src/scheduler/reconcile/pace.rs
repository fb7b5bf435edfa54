//! How many of a group's outdated allocations are replaced now, and which.

use super::holders::Outdated;
use super::pass::Pass;
use crate::model::job::Group;
use crate::model::{GroupProgress, Health};
use crate::rules;
use crate::scheduler::plan::Action;
use crate::store::AllocationRecord;
use crate::store::Slot;

impl<'a> Pass<'a> {
    /// How many more allocations the group's step lets take the current version.
    pub(super) fn quota(&self, progress: Option<&GroupProgress>) -> u32 {
        let Some(step) = progress.and_then(GroupProgress::open_step) else { return u32::MAX };
        let have = rules::count_holders(
            self.job.store,
            self.job.version.job,
            &self.changes.name,
            self.job.version.id,
        );
        step.target.saturating_sub(have + self.changes.update_in_place)
    }

    /// The outdated allocations that may be replaced now: at most `quota`, beside `placing` other
    /// placements, and of no later wave than the present one.
    pub(super) fn replaceable(
        &self,
        group: &Group,
        progress: Option<&GroupProgress>,
        outdated: &Outdated<'a>,
        quota: u32,
        placing: u32,
    ) -> Vec<&'a AllocationRecord> {
        let allowance = if quota == 0 { 0 } else { self.allowance(group, placing) } as usize;
        let present = progress.and_then(GroupProgress::open_wave);
        let present =
            present.map(|wave| rules::present_wave(self.job.store, self.job.version, &group.name, wave));
        let open_waves = || {
            let waves = self.index.waves_left(self.job.version.id);
            waves.take_while(|(it, _)| present.as_ref().is_some_and(|present| Some(*it) <= present.as_ref()))
        };

        // Those that are away for a move use up the allowance, unless it is they that are replaced.
        let takes_away = allowance > 0 && group.max_surge() == 0 && !group.update.is_unpaced();
        let away = takes_away
            .then(|| rules::away_beside(self.job.store, self.index, self.job.deployment.map(|it| it.id)));
        let mut chosen: Vec<_> =
            away.into_iter().flatten().filter(|it| !self.gone.contains(&it.id)).collect();
        let left = allowance.saturating_sub(chosen.len()).min(quota as usize);
        chosen.retain(|it| match present {
            Some(_) => open_waves().any(|(_, members)| members.contains(&(it.index, it.id))),
            None => outdated.contains(it),
        });
        // The last that serve go after any that do not, such as an earlier rollout leaves.
        let last_serving =
            Some(self.index.settled as usize).filter(|it| takes_away && *it <= left).unwrap_or(0);
        let wanted = left + chosen.len() + last_serving;
        let mut next: Vec<_> = match present {
            Some(_) => {
                let ids = open_waves().flat_map(|(_, members)| members).map(|(_, id)| id);
                let ids = ids.filter(|id| !self.gone.contains(id));
                ids.take(wanted).map(|id| &self.job.store.allocations[*id]).collect()
            }
            None => self.first_outdated(outdated, wanted),
        };
        if last_serving > 0 {
            next.sort_by_key(|it| it.is_live() && it.health == Health::Healthy);
        }
        let is_chosen = |it: &&AllocationRecord| takes_away && it.is_settling_in();
        chosen.extend(next.into_iter().filter(|it| !is_chosen(it)).take(left));
        chosen.truncate(allowance.min(quota as usize));
        chosen
    }

    /// Has each outdated allocation that is in none of this version's waves join one.
    pub(super) fn form_waves(&mut self, outdated: &Outdated<'a>) {
        let unsorted = outdated.cohorts.iter().filter(|(it, _)| it.wave != Some(self.job.version.id));
        let ids = unsorted.flat_map(|(_, members)| *members).map(|(_, id)| *id);
        let ids = ids.chain(outdated.misfits.iter().map(|it| it.id)).filter(|id| !self.gone.contains(id));
        self.actions.extend(ids.map(Action::JoinWave));
    }

    /// How many replacements may start now, beside `placing` other placements. This alone sets the
    /// pace of a rollout.
    fn allowance(&self, group: &Group, placing: u32) -> u32 {
        // What is on suspected machines cannot be stopped, and the rest may be all that still serves.
        if self.job.has_suspected_allocations() {
            return 0;
        }
        let limit = match (group.max_surge(), group.max_parallel()) {
            (_, 0) => return u32::MAX,
            (0, limit) | (limit, _) => limit,
        };
        let (mut undecided, mut unhealthy) = (0, 0);
        if let Some(deployment) = self.job.deployment {
            let tally = self.index.tally(deployment.id);
            let leaving = |health| {
                let gone = self.gone.iter().map(|id| &self.job.store.allocations[*id]);
                gone.filter(|it| {
                    it.deployment == Some(deployment.id) && it.health == health && !it.is_displaced()
                })
                .count() as u32
            };
            (undecided, unhealthy) =
                (tally.undecided - leaving(Health::Unset), tally.unhealthy - leaving(Health::Unhealthy));
        }
        // A replacement that died after its verdict will come back beside the same old allocation.
        let is_dead = |it: &&AllocationRecord| {
            it.slot() == Slot::Failed && it.health == Health::Healthy && it.detail().relieves.is_some()
        };
        let gone = self.gone.iter().map(|id| &self.job.store.allocations[*id]);
        let dead = self.index.failed_relieving - gone.filter(is_dead).count() as u32;
        if unhealthy > 0 { 0 } else { limit.saturating_sub(undecided + dead + placing) }
    }
}
