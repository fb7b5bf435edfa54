//! Finds room for one allocation, given the one that it takes over from.

use crate::fit::{Fit, Lack, NoRoom, Placer};
use crate::model::Shortfall;
use crate::scheduler::plan::Cause;
use crate::store::{AllocationRecord, MachineKey, Slot, Store, Tx};

/// Why there is none, and what it would take.
pub(super) struct Want {
    pub why: NoRoom,
    pub reasons: Vec<String>,
    pub lack: Lack,
}

/// What a new allocation takes over from.
pub(super) enum Predecessor {
    None,
    Replaced(AllocationRecord, Cause),
    /// It is a canary, and this one stops when it is promoted.
    Namesake(AllocationRecord),
}

impl Predecessor {
    /// That of a canary with this name.
    pub(super) fn of_canary(store: &Store, canary: &AllocationRecord) -> Self {
        let holders = store.group_index(canary.job, &canary.group).holders_of(canary.index);
        let namesake = holders
            .iter()
            .map(|id| &store.allocations[*id])
            .find(|it| it.slot() == Slot::Filled && !it.canary);
        namesake.cloned().map_or(Self::None, Self::Namesake)
    }

    pub(super) fn replaced(&self) -> Option<(&AllocationRecord, Cause)> {
        if let Self::Replaced(old, cause) = self { Some((old, *cause)) } else { None }
    }

    /// The live allocation that stops as soon as the new one is placed.
    pub(super) fn leaving(&self) -> Option<&AllocationRecord> {
        self.replaced().filter(|(old, cause)| old.is_live() && *cause != Cause::Surge).map(|(old, _)| old)
    }

    /// It as the placement should see it: stopped, or else on its way out, so that spreads do not count it.
    fn supposed(&self) -> Option<AllocationRecord> {
        let (Self::Replaced(old, _) | Self::Namesake(old)) = self else { return None };
        let mut supposed = Some(old).filter(|it| it.is_live())?.clone();
        match self.leaving() {
            Some(_) => supposed.stop(""),
            None => supposed.detail_mut().relieved_by = Some(old.id),
        }
        Some(supposed)
    }
}

/// The predecessor's machine if the group's disk `is_sticky` and it fits there, else the best machine, else
/// the one where evictions cost least. Reasons that are `explained` already are not worked out again.
pub(super) fn find(
    tx: &mut Tx,
    placer: &mut Placer,
    predecessor: &Predecessor,
    is_sticky: bool,
    explained: Option<&Shortfall>,
) -> Result<Fit, Want> {
    let (salt, old) = (tx.allocations.last_id().0, predecessor.replaced());
    let failures = old.iter().flat_map(|(old, cause)| {
        let earlier = old.detail().attempts.iter().map(|attempt| attempt.machine);
        earlier.chain((*cause == Cause::Failure).then_some(old.machine))
    });
    let (avoid, supposed): (Vec<MachineKey>, _) = (failures.collect(), predecessor.supposed());
    let touched = supposed.as_ref().or(old.map(|(old, _)| old)).map(|it| it.machine);
    let mut look = |store: &Store| {
        if let Some(machine) = touched {
            placer.refresh(store, machine);
        }
        let home = touched.filter(|_| is_sticky).and_then(|key| store.machines.get(key));
        let fit = home
            .and_then(|home| placer.examiner().fit(store, home, salt))
            .or_else(|| placer.best(store, &avoid, salt));
        fit.map_or_else(|| placer.best_with_evictions(store, salt), Ok).map_err(|why| Want {
            why,
            reasons: explained.map_or_else(|| placer.examiner().explain(store), |it| it.reasons.clone()),
            lack: placer.examiner().lack(predecessor.leaving().map(|it| it.id)),
        })
    };
    let Some(supposed) = supposed else { return look(tx) };
    let machine = supposed.machine;
    let found = tx.supposing(supposed, look);
    // A replacement that has found room makes the supposition true.
    if found.is_err() || old.is_none() {
        placer.refresh(tx, machine);
    }
    found
}
