//! What one group of one job version needs.

use std::sync::Arc;

use super::ports::{self, PortNeed};
use super::rules::{Filter, Scope, constraints, device_requests};
use super::value_counts::PropertyCounts;
use crate::model::job::{Group, Hook};
use crate::model::{Capacity, Job, JobType, Profile};
use crate::store::{AllocationRecord, GroupIndex, JobKey, MachineKey, Store, VersionKey, VersionRecord};

/// The CPU that whole cores take on a machine that does not say how many it has.
pub(super) const UNKNOWN_CPU: u64 = u64::MAX;

pub(super) struct Needs {
    pub job: JobKey,
    spec: Arc<Job>,
    /// The group's position in `spec`.
    position: usize,
    pub filter: Arc<Filter>,
    pub distinct_hosts: Option<Scope>,
    pub ports: Vec<PortNeed>,
    /// The task of each of the filter's devices.
    pub device_tasks: Vec<String>,
    /// Whether it may evict allocations of a lower priority.
    pub preempts: bool,
    version: VersionKey,
    job_type: JobType,
    pub property_counts: PropertyCounts,
}

/// What a group would have of one machine.
pub(super) enum Claim<'a> {
    /// It runs on every machine, and has all that it wants on this one.
    None,
    /// It runs on every machine, and has an older allocation on this one.
    Replaces(&'a AllocationRecord),
    Adds,
}

impl Needs {
    pub(super) fn new(version: &VersionRecord, position: usize, filter: Arc<Filter>, preempts: bool) -> Self {
        let group = &version.spec.groups[position];
        let switched_off = |value: &str| matches!(value, "false" | "False" | "FALSE" | "f" | "F" | "0");
        let distinct_hosts = constraints(&version.spec, group)
            .find(|(_, it)| it.operator == "distinct_hosts" && !switched_off(&it.value))
            .map(|(scope, _)| scope);
        let ports = ports::requested(group);
        Self {
            device_tasks: device_requests(group).map(|(task, _)| task.name.clone()).collect(),
            preempts,
            version: version.id,
            job_type: version.spec.job_type(),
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
        (self.job, self.version) == (version.job, version.id)
            && Arc::ptr_eq(&self.spec, &version.spec)
            && self.group().name == group
    }

    pub(super) fn group(&self) -> &Group {
        &self.spec.groups[self.position]
    }

    pub(super) fn priority(&self) -> u32 {
        self.spec.priority
    }

    pub(super) fn is_per_machine(&self) -> bool {
        self.job_type.is_per_machine()
    }

    pub(super) fn claim_on<'a>(&self, store: &'a Store, machine: MachineKey) -> Claim<'a> {
        if !self.is_per_machine() {
            return Claim::Adds;
        }
        let holders = store.group_index(self.job, &self.group().name).by_machine.get(&machine);
        let holders =
            holders.into_iter().flatten().map(|id| &store.allocations[*id]).filter(|it| !it.is_displaced());
        match holders.clone().find(|it| it.is_live() && it.version < self.version) {
            Some(outdated) => Claim::Replaces(outdated),
            None if holders.count() < self.group().count as usize => Claim::Adds,
            None => Claim::None,
        }
    }

    /// The indexes of the groups in `scope`.
    pub(super) fn groups<'a>(&self, store: &'a Store, scope: Scope) -> impl Iterator<Item = &'a GroupIndex> {
        let groups = &store.job_index(self.job).groups;
        let (all, own) = match scope {
            Scope::Job => (Some(groups.values()), None),
            Scope::Group | Scope::Staying => (None, groups.get(self.group().name.as_str())),
        };
        all.into_iter().flatten().chain(own).map(|it| &**it)
    }

    /// How many live allocations in `scope` the machine has.
    pub(super) fn count_on(&self, store: &Store, scope: Scope, machine: MachineKey) -> u32 {
        let present = self.groups(store, scope).filter_map(|it| it.machines.get(&machine));
        present.map(|it| if scope == Scope::Staying { it.staying } else { it.live }).sum()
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
        *phase = phase.plus(Capacity::new(cpu_mhz, task.resources.memory_with_secrets_mib(), 0));
        // Files stay when their task has ended.
        sidecars.disk_mib = sidecars.disk_mib.saturating_add(task.resources.disk_mib());
    }
    sidecars.plus(Capacity::new(
        before.cpu_mhz.max(during.cpu_mhz).max(after.cpu_mhz),
        before.memory_mib.max(during.memory_mib).max(after.memory_mib),
        group.ephemeral_disk.size_mib.into(),
    ))
}
