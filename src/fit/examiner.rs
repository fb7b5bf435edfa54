//! Questions about one group and one machine, and about why the group fits nowhere.

use std::sync::Arc;

use super::needs::Needs;
use super::site::{self, Site};
use super::{Fit, Lack, NoRoom, devices, eviction, explain};
use crate::model::{AllocationId, AssignedDevice};
use crate::store::{AllocationRecord, MachineRecord, Store};

#[derive(Clone)]
pub(crate) struct Examiner(pub(super) Arc<Needs>);

impl Examiner {
    /// Whether the machine meets the group's rules, whatever runs there.
    pub(crate) fn admits(&self, machine: &MachineRecord) -> bool {
        self.0.filter.obstacle(&machine.name, &machine.profile).is_none()
    }

    /// Whether a `distinct_hosts` or `distinct_property` keeps another allocation off the machine.
    pub(crate) fn is_barred(&self, store: &Store, machine: &MachineRecord) -> bool {
        self.0.distinct_hosts.is_some_and(|scope| self.0.count_on(store, scope, machine.id) > 0)
            || self.0.property_at_limit(store, machine, 0).is_some()
    }

    /// The fit on this machine as it is.
    pub(crate) fn fit(&self, store: &Store, machine: &MachineRecord, salt: u64) -> Option<Fit> {
        site::fit(store, &self.0, machine, (&[], 0), salt)
    }

    /// The fit once `own` has stopped there, with evictions if they are needed and allowed.
    pub(crate) fn fit_with_evictions(
        &self,
        store: &Store,
        machine: &MachineRecord,
        own: Option<&AllocationRecord>,
        salt: u64,
    ) -> Result<Fit, NoRoom> {
        eviction::fit(store, &self.0, machine, own, salt)
    }

    /// The devices that it would get there once `own` has stopped, or what it lacks in words.
    pub(crate) fn devices(
        &self,
        store: &Store,
        machine: &MachineRecord,
        own: Option<&AllocationRecord>,
    ) -> Result<Vec<AssignedDevice>, String> {
        let assigned = devices::assign(&self.0, &Site::of(store, machine, own.as_slice()));
        assigned.map_err(|at| devices::describe(&self.0.filter.devices[at].request))
    }

    /// Why it fits nowhere, in words.
    pub(crate) fn explain(&self, store: &Store) -> Vec<String> {
        explain::reasons(store, &self.0)
    }

    /// What a machine would have to offer, counting the room that `leaving` would give up.
    pub(crate) fn lack(&self, leaving: Option<AllocationId>) -> Lack {
        Lack::new(self.0.clone(), leaving)
    }
}
