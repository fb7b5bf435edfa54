//! Which wave each outdated allocation is in. The scheduler notes that on the allocation once, so
//! that finding the next ones never takes a look at their machines.

use super::allocations::update_allocation;
use super::deployments::{edit_progress, unfinished_deployment};
use crate::model::job::{Constraint, Operand, Waves};
use crate::model::{AllocationId, DeploymentId, WaveProgress, WaveStatus};
use crate::store::{DeploymentRecord, JobKey, Store, Tx, VersionRecord, Wave};

fn waves_of<'a>(store: &Store, version: &'a VersionRecord, group: &str) -> Option<&'a Waves> {
    store.group(version, group)?.update.waves.as_ref()
}

/// The wave of the machines whose attribute has this value.
fn wave_at(store: &Store, version: &VersionRecord, group: &str, value: Option<&str>) -> Option<Wave> {
    let rank = waves_of(store, version, group)?.rank(value);
    Some(Wave { version: version.id, rank, value: value.map(Into::into) })
}

/// The wave that is rolling or baking.
pub(crate) fn present_wave(
    store: &Store,
    version: &VersionRecord,
    group: &str,
    progress: &WaveProgress,
) -> Option<Wave> {
    wave_at(store, version, group, progress.value.as_deref()).filter(|_| progress.is_open())
}

/// What the machines of the group's present wave meet.
pub(crate) fn wave_constraint(store: &Store, job: JobKey, group: &str) -> Option<Constraint> {
    let wave = unfinished_deployment(store, job)?.group(group)?.wave.as_ref().filter(|it| it.is_open())?;
    Some(waves_of(store, store.current_version(job), group)?.constraint(wave.value.as_deref()))
}

/// The group's wave after `progress`, or the end of them all. None while the present one has
/// allocations left, or the scheduler has yet to put some in their waves.
pub(crate) fn next_wave(
    store: &Store,
    deployment: &DeploymentRecord,
    group: &str,
    progress: &WaveProgress,
) -> Option<WaveProgress> {
    let (version, index) = (&store.versions[deployment.version], store.group_index(deployment.job, group));
    let unsorted =
        index.cohorts.iter().filter(|(it, _)| it.version != version.id && it.wave != Some(version.id));
    if unsorted.flat_map(|(_, members)| members).any(|(_, id)| store.allocations[*id].is_live()) {
        return None;
    }
    let left = || index.waves_left(version.id).map(|(wave, _)| wave);
    let Some(next) = left().next() else {
        return Some(WaveProgress { status: WaveStatus::Done, due_at: None, ..progress.clone() });
    };
    let number = progress.number + 1;
    (Some(next) > present_wave(store, version, group, progress).as_ref()).then(|| WaveProgress {
        number,
        total: if number == 1 { left().count() as u32 } else { progress.total.max(number) },
        status: WaveStatus::Rolling,
        value: next.value.as_deref().map(Into::into),
        due_at: None,
    })
}

/// Puts the allocation in the wave of its machine, for the job's current version.
pub(crate) fn join_wave(tx: &mut Tx, id: AllocationId) {
    let Some(allocation) = tx.allocations.get(id) else { return };
    let version = tx.current_version(allocation.job);
    let Some(waves) = waves_of(tx, version, &allocation.group) else { return };
    let (attribute, machine) = (Operand::new(&waves.attribute), tx.machines.get(allocation.machine));
    let wave =
        wave_at(tx, version, &allocation.group, machine.and_then(|it| attribute.on(&it.name, &it.profile)));
    update_allocation(tx, id, |it| it.detail_mut().wave = wave);
}

pub(crate) fn set_wave(tx: &mut Tx, id: DeploymentId, group: &str, wave: WaveProgress) {
    let now = tx.now;
    edit_progress(tx, id, group, |progress, _, _| {
        progress.wave = Some(wave);
        progress.extend_deadline(now);
    });
}
