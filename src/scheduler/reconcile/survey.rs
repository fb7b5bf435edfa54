//! A look at one machine for a group of a system or sysbatch job: what becomes of its allocations there.

use std::collections::BTreeMap;

use super::coverage::Coverage;
use super::holders::MISFIT;
use super::pass::Pass;
use crate::fit::{Examiner, Fitter};
use crate::model::job::{Group, forcing_fields, immutable_fields};
use crate::model::{DeploymentStatus, Health, Replacement};
use crate::scheduler::plan::Action;
use crate::store::{AllocationRecord, MachineKey, MachineRecord, Slot, VersionKey};

pub(super) struct Survey<'p, 'a> {
    pub pass: &'p mut Pass<'a>,
    pub group: &'p Group,
    pub coverage: &'p mut Coverage,
    pub fitter: &'p mut Fitter,
    /// For the current version.
    pub examiner: Examiner,
    /// The holders that this pass stops, or stops to replace them.
    pub leaving: Vec<&'a AllocationRecord>,
    /// The fields that force a replacement, by older version and whether the machine is immutable.
    forcing: BTreeMap<(VersionKey, bool), Vec<String>>,
}

/// What becomes of one holder.
enum Fate {
    Stays,
    Stops,
    /// It does not run any more, and its slot is open.
    Vacates,
    Reruns,
    UpdatesInPlace,
    /// It runs until its turn comes to be replaced, for these reasons.
    Outdated(Vec<String>),
    Unwanted,
}

/// How a machine stands with the current version.
#[derive(Clone, Copy)]
struct Standing<'a> {
    machine: Option<&'a MachineRecord>,
    suits: bool,
    /// It suits, and takes allocations.
    is_open: bool,
}

impl<'p, 'a> Survey<'p, 'a> {
    pub(super) fn new(
        pass: &'p mut Pass<'a>,
        group: &'p Group,
        coverage: &'p mut Coverage,
        fitter: &'p mut Fitter,
    ) -> Self {
        let examiner = fitter.examiner(pass.job.store, pass.job.version.id, &group.name);
        let examiner = examiner.expect("the version has the group");
        Self { pass, group, coverage, fitter, examiner, leaving: Vec::new(), forcing: BTreeMap::new() }
    }

    pub(super) fn holders(&self, key: MachineKey) -> impl Iterator<Item = &'a AllocationRecord> + use<'a> {
        let store = self.pass.job.store;
        self.pass.index.by_machine.get(&key).into_iter().flatten().map(|id| &store.allocations[*id])
    }

    pub(super) fn stop(&mut self, allocation: &'a AllocationRecord) {
        self.pass.stop(allocation);
        self.leaving.push(allocation);
    }

    /// Does what needs no turn, and files the machine under what is left to do.
    pub(super) fn look(&mut self, key: MachineKey) {
        let machine = self.pass.job.store.machines.get(key);
        let suits = machine.is_some_and(|it| self.examiner.admits(it));
        let standing =
            Standing { machine, suits, is_open: suits && machine.is_some_and(|it| it.is_schedulable()) };
        let mut occupied = 0;
        for it in self.holders(key) {
            if it.slot() == Slot::Migrating {
                self.pass.actions.push(Action::Evacuate(it.id));
            }
            if it.slot() == Slot::Disconnected && it.health == Health::Unset {
                self.coverage.cut_off.insert(key);
            }
            let fate = self.fate(it, standing);
            occupied += u32::from(!matches!(fate, Fate::Stops | Fate::Vacates | Fate::Reruns));
            match fate {
                Fate::Stays => {}
                Fate::Stops => self.stop(it),
                Fate::Vacates => self.leaving.push(it),
                Fate::Reruns => {
                    self.pass.actions.push(Action::Rerun(it.id));
                    self.pass.gone.insert(it.id);
                    self.leaving.push(it);
                }
                Fate::UpdatesInPlace => {
                    self.pass.actions.push(Action::UpdateInPlace(it.id));
                    self.pass.changes.update_in_place += 1;
                }
                Fate::Outdated(forced_by) => {
                    self.note_replacement(it, forced_by);
                    let Coverage { outdated, ailing, .. } = &mut *self.coverage;
                    (if it.health == Health::Healthy { outdated } else { ailing }).insert(key);
                }
                Fate::Unwanted => _ = self.coverage.unwanted.insert(key),
            }
        }
        if standing.is_open && occupied < self.group.count {
            self.coverage.vacant.insert(key);
        }
    }

    fn fate(&mut self, it: &AllocationRecord, standing: Standing) -> Fate {
        let (version, finishes) = (self.pass.job.version, it.job_type.finishes());
        let is_older = it.version != version.id;
        let again = if standing.is_open { Fate::Reruns } else { Fate::Stops };
        match it.slot() {
            _ if it.index >= self.group.count => Fate::Stops,
            Slot::Filled => self.fate_of_live(it, standing),
            Slot::Migrating | Slot::Owed if standing.is_open => Fate::Vacates,
            // Work that was cut short stays owed, so that the job does not count as a success.
            Slot::Migrating | Slot::Owed
                if finishes && !is_older && (standing.suits || standing.machine.is_none()) =>
            {
                Fate::Stays
            }
            Slot::Migrating | Slot::Owed => Fate::Stops,
            Slot::Failed | Slot::Finished if finishes => {
                let is_void = is_older && (!standing.suits || !self.forced_by(it, false).is_empty());
                if is_void { again } else { Fate::Stays }
            }
            // Replacing it at once would undo its restart policy, so it waits for news of its job or its machine.
            Slot::Failed => {
                let news =
                    standing.machine.map_or(u64::MAX, |it| it.stamps.modified).max(version.stamps.created);
                if news > it.stamps.modified { again } else { Fate::Stays }
            }
            _ => Fate::Stays,
        }
    }

    fn fate_of_live(&mut self, it: &AllocationRecord, standing: Standing) -> Fate {
        let (store, current) = (self.pass.job.store, self.pass.job.version.id);
        let Some(machine) = standing.machine.filter(|it| !it.is_down() && !it.is_suspected()) else {
            return Fate::Stays;
        };
        if !standing.suits {
            let own = self.fitter.examiner(store, it.version, &it.group);
            let has_suited = own.is_some_and(|own| own.admits(machine));
            return if has_suited { Fate::Unwanted } else { Fate::Stops };
        }
        if it.version == current || self.pass.status() == DeploymentStatus::Failed {
            return Fate::Stays;
        }
        let forced_by = self.forced_by(it, machine.profile.is_immutable());
        match forced_by.is_empty() {
            true if self.fitter.still_fits(store, current, it) => Fate::UpdatesInPlace,
            _ if !standing.is_open => Fate::Stays,
            _ if it.job_type.finishes() => Fate::Reruns,
            true => Fate::Outdated(vec![MISFIT.into()]),
            false => Fate::Outdated(forced_by),
        }
    }

    fn forced_by(&mut self, it: &AllocationRecord, is_immutable: bool) -> Vec<String> {
        let (store, current) = (self.pass.job.store, self.pass.job.version);
        let compare = || {
            let was = store.group_of(it);
            let forced_by =
                forcing_fields((&store.versions[it.version].spec, was), (&current.spec, self.group));
            if forced_by.is_empty() && is_immutable { immutable_fields(was, self.group) } else { forced_by }
        };
        self.forcing.entry((it.version, is_immutable)).or_insert_with(compare).clone()
    }

    fn note_replacement(&mut self, it: &AllocationRecord, forced_by: Vec<String>) {
        let job_version = self.pass.job.store.versions[it.version].number;
        let all = &mut self.pass.changes.replacements;
        match all.iter_mut().find(|it| it.job_version == job_version && it.forced_by == forced_by) {
            Some(known) => known.count += 1,
            None => all.push(Replacement { job_version, count: 1, forced_by }),
        }
    }
}
