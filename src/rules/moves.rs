//! Moves that nothing forces, for a job's rebalance or a pool's consolidation: which may begin, and how one ends.
//!
//! The replacement is *moving* until its verdict. Usually it starts beside the old allocation, as one of a
//! [surge's pair](super::surge). The write that makes it healthy stops the old one. Any write that makes it
//! unhealthy or takes it off its machine stops it instead, so the reconciler never has such a pair to mend.

use std::fmt;

use super::allocations::update_allocation;
use super::budget::spare;
use super::surge::edit_outgoing;
use crate::model::{ClientStatus, DeploymentStatus, DesiredStatus, Health, JobType, Move, RebalanceStatus};
use crate::model::{MachineId, Rebalance};
use crate::store::{
    AllocationRecord, GroupIndex, JobKey, JobRecord, MachineKey, Purpose, Slot, Store, Tx, stop_reason,
};

/// Why none of a group's allocations may be moved.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Hindrance {
    NoService(JobType),
    Sticky,
    Volume,
    NoBudget,
    FailedRollout,
    Rollout,
    /// Some are lost, cut off, evicted or being drained.
    Displaced,
    Brake,
}

impl Hindrance {
    /// Whether only a new version of the job would lift it.
    pub(crate) fn lasts(self) -> bool {
        !matches!(self, Self::Rollout | Self::Displaced | Self::Brake)
    }
}

/// Words to follow the group's name.
impl fmt::Display for Hindrance {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::NoService(kind) => return write!(f, "is {kind} work"),
            Self::Sticky => "has a sticky disk",
            Self::Volume => "has a volume",
            Self::NoBudget => "has migrate.max_parallel = 0",
            Self::FailedRollout => "has a deployment that failed",
            Self::Rollout => "is being rolled out",
            Self::Displaced => "has allocations that are being replaced",
            Self::Brake => "is held while machines are suspected",
        })
    }
}

pub(crate) fn hindrance(store: &Store, job: JobKey, name: &str) -> Option<Hindrance> {
    let (version, index) = (store.current_version(job), store.group_index(job, name));
    let kind = store.jobs[job].job_type;
    let Some(group) = store.group(version, name).filter(|_| !version.stopped) else {
        return Some(Hindrance::Rollout);
    };
    let status = store.latest_deployment(job).filter(|it| it.version == version.id).map(|it| it.status);
    let is_outdated = index.cohorts.keys().any(|it| it.version != version.id);
    let is_away = !(index.displaced.is_empty() && index.standby.is_empty() && index.withheld.is_empty());
    let all = [
        (kind != JobType::Service, Hindrance::NoService(kind)),
        (group.ephemeral_disk.is_kept(), Hindrance::Sticky),
        (!group.volumes().is_empty(), Hindrance::Volume),
        (group.migrate.max_parallel == 0, Hindrance::NoBudget),
        (status == Some(DeploymentStatus::Failed), Hindrance::FailedRollout),
        (store.fleet().braked || store.has_suspected_allocations(job), Hindrance::Brake),
        (is_outdated || status.is_some_and(DeploymentStatus::is_active), Hindrance::Rollout),
        (is_away, Hindrance::Displaced),
    ];
    all.into_iter().find_map(|(holds, why)| holds.then_some(why))
}

/// How many more of the group's allocations may begin to move, if nothing [hinders](hindrance) that. A pair
/// counts against this, and not against a drain, which therefore never waits for one.
pub(crate) fn spare_for_moves(store: &Store, job: JobKey, name: &str) -> u32 {
    let limit = store.group(store.current_version(job), name).map_or(0, |it| it.migrate.max_parallel);
    spare(store, job, name, limit)
        .min(limit)
        .saturating_sub(store.group_index(job, name).relieving.len() as u32)
}

/// Whether the allocation has proved itself where it is, and nothing else is about to take it away.
pub(crate) fn is_movable(store: &Store, it: &AllocationRecord) -> bool {
    let machine = store.machines.get(it.machine);
    it.slot() == Slot::Filled
        && it.is_settled()
        && machine.is_some_and(|it| it.drain.is_none() && !it.is_down())
}

/// The group's replacements that are moving.
pub(crate) fn moving<'a>(
    store: &'a Store,
    index: &'a GroupIndex,
) -> impl Iterator<Item = &'a AllocationRecord> {
    index.settling_in.iter().map(|id| &store.allocations[*id]).filter(|it| it.detail().moving.is_some())
}

/// Carries a move on for an allocation that is being written, whichever of the two it is.
pub(super) fn follow_move(tx: &mut Tx, it: &mut AllocationRecord) {
    let new = it.detail().relieved_by.and_then(|id| tx.allocations.get(id));
    if let Some((new, purpose)) = new.and_then(|new| Some((new.id, new.detail().moving?)))
        && (it.migrate || !it.is_live())
    {
        it.stop(if it.migrate { stop_reason::MIGRATING } else { purpose.stop_reason() });
        update_allocation(tx, new, |new| new.detail_mut().relieves = None);
    }

    let Some(purpose) = it.detail().moving else { return };
    let has_exited = matches!(it.status, ClientStatus::Failed | ClientStatus::Complete);
    let has_failed = it.desired == DesiredStatus::Run && (has_exited || it.health == Health::Unhealthy);
    let stays = it.slot() == Slot::Filled && !has_failed;
    if stays && it.health == Health::Unset {
        return;
    }
    it.detail_mut().moving = None;
    if has_failed {
        fail_move(tx, it, purpose);
    }
    if stays {
        edit_outgoing(tx, it.detail_mut().relieves.take(), |old| {
            old.stop(purpose.stop_reason());
            let detail = old.detail_mut();
            detail.next = detail.relieved_by.take();
        });
    } else if it.detail().relieves.is_some() {
        it.stop(stop_reason::MOVE_CALLED_OFF);
    }
}

/// Ends what the move was for, since the next replacement would probably fare no better.
pub(crate) fn fail_move(tx: &mut Tx, new: &AllocationRecord, purpose: Purpose) {
    let why = format!("{} did not become healthy on machine {}", name_of(tx, new), new.machine_name);
    match (purpose, new.previous.and_then(|id| tx.allocations.get(id))) {
        (Purpose::Rebalance, _) => end_rebalance(tx, new.job, RebalanceStatus::Failed, why),
        (Purpose::Consolidation, Some(old)) => keep_machine(tx, old.machine, why),
        (Purpose::Consolidation, None) => {}
    }
}

/// Ends the job's pairs in favour of the old allocations, before a new version is rolled out.
pub(super) fn withdraw_moves(tx: &mut Tx, job: JobKey) {
    let all = tx.job_index(job).groups.values().flat_map(|index| moving(tx, index));
    for id in Vec::from_iter(all.filter(|it| it.detail().relieves.is_some()).map(|it| it.id)) {
        update_allocation(tx, id, |it| it.stop(stop_reason::MOVE_CALLED_OFF));
    }
}

/// Edits the job's rebalance, if that is running.
pub(crate) fn edit_rebalance(tx: &mut Tx, job: JobKey, edit: impl FnOnce(&mut Rebalance)) {
    if tx.jobs.get(job).is_some_and(JobRecord::is_rebalancing) {
        tx.update(job, |it: &mut JobRecord| it.rebalance.as_deref_mut().map_or((), edit));
    }
}

pub(crate) fn end_rebalance(tx: &mut Tx, job: JobKey, status: RebalanceStatus, description: String) {
    edit_rebalance(tx, job, |it| (it.status, it.description) = (status, description));
}

/// Calls off the vacating of a machine, which takes allocations again. `failure` is empty if it only gives way.
pub(crate) fn keep_machine(tx: &mut Tx, key: MachineKey, failure: String) {
    if tx.machines.get(key).is_some_and(|it| it.vacating().is_some()) {
        tx.update_provision(key, |it| {
            if let Some(member) = &mut it.member {
                (member.vacating, member.vacating_failure) = (None, failure);
            }
        });
    }
}

fn name_of(store: &Store, it: &AllocationRecord) -> String {
    format!("{}.{}[{}]", store.jobs[it.job].name.id, it.group, it.index)
}

pub(crate) fn show_move(store: &Store, it: &AllocationRecord, to: MachineId, stops_first: bool) -> Move {
    let (name, job) = (name_of(store, it), store.jobs[it.job].job_id());
    Move { allocation: it.id, name, job, from: it.machine_name.clone(), to, stops_first }
}
