//! A group's budget for disruption. Whatever takes its allocations away asks here, with a limit of
//! its own, so that together they never have more away than the highest of those limits.

use crate::model::{DeploymentId, JobType};
use crate::store::{AllocationRecord, GroupIndex, JobKey, Store};

/// How many more allocations the group can spare, if `limit` of its count may be away.
pub(crate) fn spare(store: &Store, job: JobKey, group: &str, limit: u32) -> u32 {
    let (index, version) = (store.group_index(job, group), store.current_version(job));
    let count = store.group(version, group).map_or(0, |it| it.count);
    serving(store, index, group, count).saturating_sub(count.saturating_sub(limit))
}

/// Whether the allocation may be evicted, after `taken` others of its group. Only services have a budget:
/// their `migrate` block's.
pub(crate) fn may_evict(store: &Store, allocation: &AllocationRecord, taken: u32) -> bool {
    if allocation.job_type != JobType::Service {
        return true;
    }
    let (job, name) = (allocation.job, &*allocation.group);
    let Some(group) = store.group(store.current_version(job), name) else { return true };
    let (index, limit) = (store.group_index(job, name), group.migrate.max_parallel);
    // One without a verdict is not counted as serving, but may well be.
    let left = match allocation.is_settled() {
        true => spare(store, job, name, limit),
        false => limit.saturating_sub((index.displaced.len() + index.settling_in.len()) as u32),
    };
    // If it runs, as after an update in place, enough others must do so too.
    let running = serving(store, index, name, group.count) + index.up_unsettled;
    let leaves_enough = !allocation.is_up() || taken + group.count.saturating_sub(limit) < running;
    taken < left && leaves_enough && !store.has_suspected_allocations(job)
}

/// How many allocations serve, and will go on serving however the group's rollout ends.
fn serving(store: &Store, index: &GroupIndex, group: &str, count: u32) -> u32 {
    let (mut regular, mut not_counted) = (index.holders, 0);
    for (id, tally) in &index.tallies {
        let Some(deployment) = store.deployments.get(*id) else { continue };
        if deployment.group(group).is_some_and(|it| !it.promoted) {
            // Either the canaries or their namesakes will stop.
            regular -= tally.canaries.len() as u32;
            not_counted += tally.settled_canaries;
        }
        if deployment.status.is_active() {
            not_counted += tally.settled_unhealthy;
        }
    }
    // So will one of each surge's pair, and all that are beyond the count.
    let is_doubled = |new: &&AllocationRecord| {
        let old = new.detail().relieves.and_then(|id| store.allocations.get(id));
        new.is_settled() && old.is_some_and(AllocationRecord::is_settled)
    };
    not_counted +=
        index.can_relieve.iter().map(|id| &store.allocations[*id]).filter(is_doubled).count() as u32;
    index.settled.saturating_sub(not_counted + regular.saturating_sub(count))
}

/// The allocations that are away for a move or a restart, and that `deployment` does not count as its own.
pub(crate) fn away_beside<'a>(
    store: &'a Store,
    index: &'a GroupIndex,
    deployment: Option<DeploymentId>,
) -> impl Iterator<Item = &'a AllocationRecord> {
    let settling = index.settling_in.iter().map(|id| &store.allocations[*id]);
    settling.filter(move |it| deployment.is_none() || it.deployment != deployment || it.is_restarting())
}
