//! Carries out one request for a machine: stores the allocation, or notes why it fits nowhere.

use std::sync::Arc;

use super::room::{self, Predecessor, Want};
use super::{Run, holder};
use crate::fit::{Fit, Fitter, NoRoom, Placer};
use crate::model::job::Constraint;
use crate::model::{DeploymentId, Shortfall};
use crate::scheduler::allocate::{insert, start_deadline};
use crate::scheduler::plan::{Cause, Request, Target};
use crate::store::{AllocationRecord, MachineKey, Store, Tx, VersionKey};

/// The placer for the requests at hand.
pub(super) type Placing = Option<(VersionKey, Arc<str>, Option<Arc<Constraint>>, Placer)>;

impl Run {
    pub(super) fn place(
        &mut self,
        tx: &mut Tx,
        fitter: &mut Fitter,
        placing: &mut Placing,
        request: Request,
        (version, deployment): (VersionKey, Option<DeploymentId>),
    ) {
        let old = request.replaces.and_then(|(id, cause)| Some((holder(tx, id)?, cause)));
        // Since the plan was made, it may have finished its work or come back with its machine.
        let old = old.filter(|(old, cause)| *cause != Cause::Owed || old.is_displaced());
        let job_version = tx
            .versions
            .get(version)
            .filter(|_| old.is_some() == request.replaces.is_some())
            .map(|it| it.number);
        let Some(job_version) = job_version else { return };
        // Once one allocation of a group fits nowhere, the rest are not tried, unless each has its own machine.
        if request.machine.is_none() && self.add_to_shortfall(&request, job_version) {
            return;
        }
        let Request { group, index, canary, .. } = request.clone();
        let new = AllocationRecord {
            job: self.job,
            version,
            group,
            index,
            deployment,
            canary,
            ..Default::default()
        };
        let (spec, group) = (&tx.versions[version].spec, tx.group_of(&new));
        let is_sticky = group.ephemeral_disk.is_kept();
        let keeps_score = !group.extra.is_empty() && !group.disconnect().lost_after.is_zero();
        let predecessor = match old {
            Some((old, cause)) => Predecessor::Replaced(old.clone(), cause),
            None if canary && (is_sticky || !spec.spreads.is_empty() || !group.spreads.is_empty()) => {
                Predecessor::of_canary(tx, &new)
            }
            None => Predecessor::None,
        };
        let room = match request.machine {
            Some(machine) => self.room_on(tx, fitter, &request, &new, machine, &predecessor),
            None => self
                .room_anywhere(tx, fitter, placing, &request, &new, (&predecessor, is_sticky))
                .map_err(Some),
        };
        let fit = match room {
            Ok(fit) => fit,
            Err(None) => return,
            Err(Some(Want { why, reasons, lack })) => {
                let (group, unplaced) = (request.group.to_string(), request.len());
                self.shortfalls.push(Shortfall { group, job_version, unplaced, reasons });
                self.lacks.push(lack);
                self.awaits_budgets |= why == NoRoom::WithinBudgets;
                self.actions.skip(request.more);
                return start_deadline(tx, self.job, &request.group);
            }
        };
        let progress = || tx.active_deployment(self.job)?.group(&request.group);
        self.needs_another_pass |= request.untried > 0 || !self.awaited.is_empty();
        self.needs_another_pass |= request.target != Target::Current
            && progress().is_some_and(|it| (it.is_staged() || request.machine.is_some()) && !it.is_waiting());
        let Fit { machine, takes, ports, devices, victims, score } = fit;
        let machine_name = tx.machines[machine].name.clone();
        let mut new = AllocationRecord { machine, machine_name, takes, ports, ..new };
        if !devices.is_empty() || !victims.is_empty() || keeps_score {
            let detail = new.detail_mut();
            (detail.devices, detail.preempted, detail.score) =
                (devices, victims, score.filter(|_| keeps_score));
        }
        insert(tx, new, predecessor.replaced().map(|(old, cause)| (old.id, cause)));
        if let Some((.., placer)) = placing {
            placer.refresh(tx, machine);
        }
    }

    /// Says whether the request's group has a shortfall already, which then counts it.
    fn add_to_shortfall(&mut self, request: &Request, job_version: u64) -> bool {
        let mut own = self.shortfalls.iter_mut().rev().take_while(|it| it.group == *request.group);
        let Some(known) = own.find(|it| it.job_version == job_version) else { return false };
        known.unplaced = known.unplaced.saturating_add(request.len());
        self.actions.skip(request.more);
        true
    }

    fn explained(&self, store: &Store, new: &AllocationRecord) -> Option<&Shortfall> {
        let number = store.versions[new.version].number;
        self.explained.iter().find(|it| it.job_version == number && it.group == *new.group).map(Arc::as_ref)
    }

    /// It fails with none if the request is dealt with: its machine has gone, or a shortfall counts it.
    fn room_on(
        &mut self,
        store: &Store,
        fitter: &mut Fitter,
        request: &Request,
        new: &AllocationRecord,
        machine: MachineKey,
        predecessor: &Predecessor,
    ) -> Result<Fit, Option<Want>> {
        let examiner = fitter.examiner(store, new.version, &new.group).ok_or(None)?;
        let machine = store.machines.get(machine).filter(|it| it.is_schedulable()).ok_or(None)?;
        let room =
            examiner.fit_with_evictions(store, machine, predecessor.leaving(), store.allocations.last_id().0);
        self.pinned[usize::from(room.is_err())] |= request.untried == 0;
        let why = match room {
            Ok(fit) => return Ok(fit),
            Err(why) => why,
        };
        self.awaits_budgets |= why == NoRoom::WithinBudgets;
        if self.add_to_shortfall(request, store.versions[new.version].number) {
            return Err(None);
        }
        let reasons =
            self.explained(store, new).map_or_else(|| examiner.explain(store), |it| it.reasons.clone());
        Err(Some(Want { why, reasons, lack: examiner.lack(None) }))
    }

    fn room_anywhere(
        &self,
        tx: &mut Tx,
        fitter: &mut Fitter,
        placing: &mut Placing,
        request: &Request,
        new: &AllocationRecord,
        (predecessor, is_sticky): (&Predecessor, bool),
    ) -> Result<Fit, Want> {
        let (version, old) = (new.version, predecessor.replaced());
        // The new version stays within the wave, unless the job is moving off such machines.
        let wave = self
            .waves
            .get(&request.group)
            .and_then(Option::as_ref)
            .filter(|_| request.target == Target::Current);
        let wave = wave.filter(|_| {
            old.filter(|(old, _)| old.is_live()).is_none_or(|(old, _)| {
                let both = fitter.examiner(tx, version, &old.group).zip(tx.machines.get(old.machine));
                both.is_some_and(|(examiner, machine)| examiner.admits(machine))
            })
        });
        let explained = self.explained(tx, new);
        let mut look = |within: Option<&Arc<Constraint>>| {
            placing.take_if(|it| (it.0, &it.1, it.2.as_ref()) != (version, &request.group, within));
            let (.., placer) = placing.get_or_insert_with(|| {
                let placer = match within {
                    None => fitter.placer(tx, version, &request.group),
                    Some(within) => fitter.placer_within(tx, version, &request.group, Some(within)),
                };
                (version, request.group.clone(), within.cloned(), placer)
            });
            room::find(tx, placer, predecessor, is_sticky, explained)
        };
        // What was lost is better replaced outside the wave than not at all.
        let may_stray = wave.is_some() && matches!(old, Some((_, Cause::Owed)));
        look(wave).or_else(|want| if may_stray { look(None) } else { Err(want) })
    }
}
