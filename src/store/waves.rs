//! Which wave each outdated allocation is in. The scheduler notes that on the allocation once, so
//! that finding the next ones never takes a look at their machines.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{AllocationRecord, DeploymentRecord, GroupIndex, JobKey, Store, Tx, VersionKey, VersionRecord};
use crate::model::job::{Constraint, Operand, Waves};
use crate::model::{AllocationId, DeploymentId, WaveProgress, WaveStatus};

/// One wave of one version's rollout. Waves go in this order.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Wave {
    pub version: VersionKey,
    rank: u32,
    pub value: Option<Arc<str>>,
}

/// A group's outdated holders that are not displaced, by wave and with their name indexes.
pub(crate) type WaveIndex = BTreeMap<Wave, BTreeSet<(u32, AllocationId)>>;

fn waves_of<'a>(version: &'a VersionRecord, group: &str) -> Option<&'a Waves> {
    version.spec.group(group)?.update.waves.as_ref()
}

impl Wave {
    fn new(version: &VersionRecord, group: &str, value: Option<&str>) -> Option<Self> {
        Some(Self {
            version: version.id,
            rank: waves_of(version, group)?.rank(value),
            value: value.map(Into::into),
        })
    }

    /// The wave that is rolling or baking.
    pub(crate) fn present(version: &VersionRecord, group: &str, progress: &WaveProgress) -> Option<Self> {
        Self::new(version, group, progress.value.as_deref()).filter(|_| progress.is_open())
    }
}

impl GroupIndex {
    /// The version's waves that have allocations left to replace, in order.
    pub(crate) fn waves_left(
        &self,
        version: VersionKey,
    ) -> impl Iterator<Item = (&Wave, &BTreeSet<(u32, AllocationId)>)> {
        self.waves
            .range(Wave { version, ..Wave::default() }..)
            .take_while(move |(wave, _)| wave.version == version)
    }
}

impl Store {
    /// What the machines of the group's present wave meet.
    pub(crate) fn wave_constraint(&self, job: JobKey, group: &str) -> Option<Constraint> {
        let wave = self.unfinished_deployment(job)?.group(group)?.wave.as_ref().filter(|it| it.is_open())?;
        Some(waves_of(self.current_version(job), group)?.constraint(wave.value.as_deref()))
    }

    /// The group's wave after `progress`, or the end of them all. None while the present one has
    /// allocations left, or the scheduler has yet to put some in their waves.
    pub(crate) fn next_wave(
        &self,
        deployment: &DeploymentRecord,
        group: &str,
        progress: &WaveProgress,
    ) -> Option<WaveProgress> {
        let (version, index) = (&self.versions[deployment.version], self.group_index(deployment.job, group));
        let unsorted =
            index.cohorts.iter().filter(|(it, _)| it.version != version.id && it.wave != Some(version.id));
        if unsorted.flat_map(|(_, members)| members).any(|(_, id)| self.allocations[*id].is_live()) {
            return None;
        }
        let left = || index.waves_left(version.id).map(|(wave, _)| wave);
        let Some(next) = left().next() else {
            return Some(WaveProgress { status: WaveStatus::Done, due_at: None, ..progress.clone() });
        };
        let number = progress.number + 1;
        (Some(next) > Wave::present(version, group, progress).as_ref()).then(|| WaveProgress {
            number,
            total: if number == 1 { left().count() as u32 } else { progress.total.max(number) },
            status: WaveStatus::Rolling,
            value: next.value.as_deref().map(Into::into),
            due_at: None,
        })
    }
}

impl Tx<'_> {
    /// Puts the allocation in the wave of its machine, for the job's current version.
    pub(crate) fn join_wave(&mut self, id: AllocationId) {
        let Some(allocation) = self.allocations.get(id) else { return };
        let version = self.current_version(allocation.job);
        let Some(waves) = waves_of(version, &allocation.group) else { return };
        let (attribute, machine) = (Operand::new(&waves.attribute), self.machines.get(allocation.machine));
        let wave =
            Wave::new(version, &allocation.group, machine.and_then(|it| attribute.on(&it.name, &it.profile)));
        self.update(id, |it: &mut AllocationRecord| it.detail_mut().wave = wave);
    }

    pub(crate) fn set_wave(&mut self, id: DeploymentId, group: &str, wave: WaveProgress) {
        let now = self.now;
        self.edit_progress(id, group, |progress, _, _| {
            progress.wave = Some(wave);
            progress.extend_deadline(now);
        });
    }
}
