//! What an allocation that fitted nowhere needs, so that one machine can be tested for it without
//! ranking them all.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::needs::{Claim, Needs, UNKNOWN_CPU, demand};
use super::{eviction, site};
use crate::model::{AllocationId, Capacity, Profile};
use crate::store::{MachineKey, Store};

/// Two that are equal are met on the same machines, whichever jobs they come from.
#[derive(Clone)]
pub(crate) struct Lack {
    needs: Arc<Needs>,
    takes: Capacity,
    /// The allocation that stops if the new one fits, and so leaves its room to it.
    leaving: Option<AllocationId>,
}

impl Lack {
    pub(super) fn new(needs: Arc<Needs>, leaving: Option<AllocationId>) -> Self {
        Self { takes: demand(needs.group(), &Profile::default()), needs, leaving }
    }

    /// Whether the allocation may fit this machine. It errs only towards yes.
    pub(crate) fn is_met_on(&self, store: &Store, key: MachineKey) -> bool {
        let Some(machine) = store.machines.get(key).filter(|it| it.is_schedulable()) else { return false };
        let needs = &*self.needs;
        let own = match needs.claim_on(store, key) {
            Claim::None => return false,
            Claim::Replaces(outdated) => Some(outdated),
            Claim::Adds => self.leaving.and_then(|id| store.allocations.get(id)).filter(|it| it.is_live()),
        };
        let (here, elsewhere) = (own.filter(|it| it.machine == key), own.filter(|it| it.machine != key));
        let mut leaving = eviction::candidates(store, needs, key);
        leaving.extend(here);
        site::fit(store, needs, machine, (&leaving, elsewhere.is_some().into()), 0).is_some()
    }

    /// What a machine must at least have free. None if the room of leaving allocations counts too.
    pub(crate) fn least(&self) -> Option<Capacity> {
        let cpu_mhz = if self.takes.cpu_mhz == UNKNOWN_CPU { 0 } else { self.takes.cpu_mhz };
        let may_free = self.leaving.is_some() || self.needs.preempts || self.needs.is_per_machine();
        (!may_free).then_some(Capacity { cpu_mhz, ..self.takes })
    }

    /// Whether a change on one machine can have it met on another.
    pub(crate) fn spans_machines(&self) -> bool {
        !self.needs.filter.rules.properties.is_empty()
    }

    /// All that [`is_met_on`](Self::is_met_on) depends on.
    fn key(&self) -> impl Hash + Eq {
        let (needs, rules) = (&self.needs, &self.needs.filter.rules);
        let depends_on_job = needs.distinct_hosts.is_some()
            || !rules.properties.is_empty()
            || self.takes.cpu_mhz == UNKNOWN_CPU
            || needs.is_per_machine();
        let own = depends_on_job.then_some(Arc::as_ptr(needs));
        let admits = (&rules.pool, &rules.datacenters, &rules.drivers, &rules.constraints);
        (
            self.takes,
            &needs.ports,
            self.leaving,
            own,
            needs.priority(),
            admits,
            &rules.supplies,
            needs.preempts,
        )
    }
}

impl PartialEq for Lack {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Lack {}

impl Hash for Lack {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}
