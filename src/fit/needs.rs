//! What one group of one job version needs.

use std::sync::Arc;

use super::ports;
use super::rules::{Filter, Scope, constraints};
use super::value_counts::PropertyCounts;
use crate::model::job::{Group, Hook};
use crate::model::{Capacity, Job, Profile};
use crate::store::{GroupIndex, JobKey, MachineKey, Ports, Store, VersionRecord};

/// The CPU that whole cores take on a machine that does not say how many it has.
pub(super) const UNKNOWN_CPU: u64 = u64::MAX;

pub(super) struct Needs {
    pub job: JobKey,
    spec: Arc<Job>,
    /// The group's position in `spec`.
    position: usize,
    pub filter: Arc<Filter>,
    pub distinct_hosts: Option<Scope>,
    pub ports: Ports,
    pub property_counts: PropertyCounts,
}

impl Needs {
    pub(super) fn new(version: &VersionRecord, position: usize, filter: Arc<Filter>) -> Self {
        let group = &version.spec.groups[position];
        let switched_off = |value: &str| matches!(value, "false" | "False" | "FALSE" | "f" | "F" | "0");
        let distinct_hosts = constraints(&version.spec, group)
            .find(|(_, it)| it.operator == "distinct_hosts" && !switched_off(&it.value))
            .map(|(scope, _)| scope);
        let ports = ports::requested(group);
        Self {
            job: version.job,
            spec: version.spec.clone(),
            position,
            filter,
            distinct_hosts,
            ports,
            property_counts: PropertyCounts::default(),
        }
    }

    pub(super) fn is_for(&self, version: &VersionRecord, group: &str) -> bool {
        self.job == version.job && Arc::ptr_eq(&self.spec, &version.spec) && self.group().name == group
    }

    pub(super) fn group(&self) -> &Group {
        &self.spec.groups[self.position]
    }

    pub(super) fn priority(&self) -> u32 {
        self.spec.priority
    }

    /// The indexes of the groups in `scope`.
    pub(super) fn groups<'a>(&self, store: &'a Store, scope: Scope) -> impl Iterator<Item = &'a GroupIndex> {
        let groups = &store.job_index(self.job).groups;
        let (all, own) = match scope {
            Scope::Job => (Some(groups.values()), None),
            Scope::Group => (None, groups.get(self.group().name.as_str())),
        };
        all.into_iter().flatten().chain(own)
    }

    /// How many live allocations in `scope` the machine has.
    pub(super) fn count_on(&self, store: &Store, scope: Scope, machine: MachineKey) -> u32 {
        self.groups(store, scope).filter_map(|group| group.machines.get(&machine)).sum()
    }
}

/// What one allocation of the group takes on such a machine: its sidecars, and the most that the
/// other tasks take before, during or after the run of the main ones.
pub(crate) fn demand(group: &Group, profile: &Profile) -> Capacity {
    let [mut sidecars, mut before, mut during, mut after] = [Capacity::default(); 4];
    for task in &group.tasks {
        let cpu_mhz = match u64::from(task.resources.cores) {
            0 => task.resources.cpu_mhz.into(),
            cores => {
                let all_cores = profile.capacity.cpu_mhz.saturating_mul(cores);
                all_cores.checked_div(profile.cores.into()).unwrap_or(UNKNOWN_CPU)
            }
        };
        let phase = match task.lifecycle.as_ref().map(|it| (it.hook, it.sidecar)) {
            None | Some((Hook::Poststart, _)) => &mut during,
            Some((_, true)) => &mut sidecars,
            Some((Hook::Prestart, false)) => &mut before,
            Some((Hook::Poststop, false)) => &mut after,
        };
        *phase = phase.plus(Capacity::new(cpu_mhz, task.resources.memory_mib.into(), 0));
    }
    sidecars.plus(Capacity::new(
        before.cpu_mhz.max(during.cpu_mhz).max(after.cpu_mhz),
        before.memory_mib.max(during.memory_mib).max(after.memory_mib),
        group.ephemeral_disk.size_mib.into(),
    ))
}
