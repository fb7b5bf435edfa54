//! Carries a plan out: chooses machines and writes the records, a slice at a time.

mod placing;
mod room;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;

use super::plan::{Action, Actions, Basis, JobPlan, Request, Target};
use super::unplaced::UnplacedGroups;
use crate::fit::{Fitter, Lack};
use crate::model::job::Constraint;
use crate::model::{
    AllocationId, DeploymentId, DeploymentStatus, EvaluationId, EvaluationStatus, Index, Shortfall,
    Timestamp, Trigger, WaveStatus,
};
use crate::rules;
use crate::store::{
    AllocationRecord, DeploymentRecord, EvaluationRecord, JobKey, Slot, Store, Tx, VecMap, stop_reason,
};

/// A plan on its way into the store. Its evaluation stays open until the last slice, so that a
/// crash, or a change of its basis, only means that the job is reconciled again.
pub(super) struct Run {
    pub evaluation: EvaluationId,
    pub job: JobKey,
    basis: Option<Basis>,
    seen: (Index, Timestamp),
    /// The job's newest deployment. As in Nomad, even a group that has no part in it joins it.
    updates_join: Option<DeploymentId>,
    /// The same, if it is active or was so until the write that asked for this evaluation.
    placements_join: Option<DeploymentId>,
    /// For each group with placements, what the machines of its wave meet, if it is in one.
    waves: VecMap<Arc<str>, Option<Arc<Constraint>>>,
    /// The groups that the plan is about.
    groups: Vec<String>,
    actions: Actions,
    has_work: bool,
    /// It has placed an earlier version amid steps or waves. A further pass puts that in its wave, or
    /// updates it in place. If that wave is rolling, the pass after that replaces it. So it goes for a system
    /// job, where a further pass may want the machine for a canary. Or it has
    /// placed something of what was `awaited`, which a further pass works out again. Or it has
    /// found room for all that it tried, and left some untried.
    needs_another_pass: bool,
    pub shortfalls: Vec<Shortfall>,
    /// What each of those lacks.
    pub lacks: Vec<Lack>,
    /// Earlier shortfalls whose reasons are kept for the same groups, to spare a look at every machine.
    pub explained: Vec<Arc<Shortfall>>,
    /// What the job's failed deployment needs to go on.
    pub awaited: Vec<(Shortfall, Lack)>,
    /// The other groups that have found no room.
    pub unplaced: UnplacedGroups,
    /// Some would fit by evictions that their victims' groups cannot spare yet.
    pub awaits_budgets: bool,
    /// Whether it has placed something on the machine that it was meant for, and whether it has failed to.
    pinned: [bool; 2],
}

impl Run {
    /// Starts or extends the deployment. `tx` has written nothing since `plan` was made.
    pub(super) fn begin(tx: &mut Tx, evaluation: EvaluationId, plan: JobPlan) -> Self {
        let EvaluationRecord { job, priority, stamps, .. } = tx.evaluations[evaluation];
        if !plan.entering.is_empty() {
            let id = rules::enter_groups(tx, job, priority, plan.entering);
            tx.update(evaluation, |it: &mut EvaluationRecord| it.deployment = Some(id));
        }
        let (basis, seen) = (Basis::of(tx, job), (tx.index() - 1, tx.now));
        let newest = tx.latest_deployment(job);
        let was_active = |it: &&DeploymentRecord| match it.status {
            DeploymentStatus::Cancelled => it.stamps.modified == stamps.created,
            status => status.is_active(),
        };
        let mut waves = VecMap::default();
        for action in plan.actions.iter().filter(|_| tx.active_deployment(job).is_some()) {
            if let Action::Place(Request { group, .. }) = action {
                waves.get_or_insert_with(group.clone(), || {
                    rules::wave_constraint(tx, job, group).map(Arc::new)
                });
            }
        }
        Self {
            waves,
            updates_join: newest.map(|it| it.id),
            placements_join: newest.filter(was_active).map(|it| it.id),
            evaluation,
            job,
            basis,
            seen,
            groups: plan.changes.into_iter().map(|it| it.name).collect(),
            actions: plan.actions.into(),
            has_work: plan.has_work,
            needs_another_pass: false,
            shortfalls: Vec::new(),
            lacks: Vec::new(),
            explained: Vec::new(),
            awaited: Vec::new(),
            unplaced: UnplacedGroups::default(),
            awaits_budgets: false,
            pinned: [false; 2],
        }
    }

    /// Whether what the plan took for granted still holds.
    pub(super) fn is_current(&self, store: &Store) -> bool {
        self.basis == Basis::of(store, self.job)
    }

    pub(super) fn remaining(&self) -> usize {
        self.actions.len()
    }

    /// Applies up to `limit` actions. Each is checked again, since earlier slices were other writes.
    pub(super) fn apply(&mut self, tx: &mut Tx, fitter: &mut Fitter, limit: usize) {
        let current = tx.jobs[self.job].current();
        let mut placing = None;
        for _ in 0..limit {
            match self.actions.next(|group, id| displaced_after(tx, self.job, group, id)) {
                None => return,
                Some(Action::Stop(id)) => {
                    if tx.allocations.get(id).is_some_and(|it| it.holds_slot() || it.slot() == Slot::Standby)
                    {
                        rules::update_allocation(tx, id, |it| it.stop(stop_reason::NOT_NEEDED));
                    }
                }
                Some(Action::Rerun(id)) => edit_holder(tx, id, |it| it.displace(stop_reason::UPDATING)),
                Some(Action::Retarget { group, total, canaries }) => {
                    retarget(tx, self.job, &group, total, canaries)
                }
                Some(Action::Evacuate(id)) => edit_holder(tx, id, |it| {
                    // Since the plan was made, it may have finished its work.
                    if it.slot() != Slot::Finished {
                        let moves = !it.job_type.is_per_machine();
                        it.displace(if moves { stop_reason::MIGRATING } else { stop_reason::TAINTED });
                    }
                }),
                Some(Action::UpdateInPlace(id)) => edit_holder(tx, id, |it| {
                    if it.is_live() {
                        it.adopt(current, self.updates_join);
                    }
                }),
                Some(Action::Misfit(id)) => edit_holder(tx, id, |it| it.detail_mut().misfit = Some(current)),
                Some(Action::JoinWave(id)) => {
                    rules::join_wave(tx, id);
                    let wave = || {
                        let group = &tx.allocations.get(id)?.group;
                        tx.active_deployment(self.job)?.group(group)?.wave.as_ref()
                    };
                    self.needs_another_pass |= wave().is_some_and(|it| it.status == WaveStatus::Rolling);
                }
                Some(Action::Relieve(id)) => {
                    // It frees room on a machine that no placer knows to look at again.
                    placing = None;
                    rules::relieve(tx, id);
                }
                Some(Action::Postpone(ids, time)) => {
                    for id in ids {
                        edit_holder(tx, id, |it| it.detail_mut().reschedule_at = Some(time));
                    }
                    rules::evaluate_with(tx, self.job, Trigger::AllocationFailure, |it| {
                        it.not_before = Some(time)
                    });
                }
                Some(Action::Place(request)) => {
                    let target = match request.target {
                        Target::Current => (current, self.placements_join),
                        Target::Earlier(version, deployment) => (version, deployment),
                    };
                    self.place(tx, fitter, &mut placing, request, target);
                }
            }
        }
    }

    /// Ends the evaluation, and leaves one blocked evaluation exactly if something did not fit.
    /// Returns what that one waits for, and the groups that the next need not try.
    pub(super) fn finish(self, tx: &mut Tx) -> (Vec<Lack>, UnplacedGroups) {
        let Self { evaluation, job, mut shortfalls, mut lacks, mut unplaced, seen: (index, time), .. } = self;
        note_shortfalls(tx, job, &self.groups, &shortfalls);
        let (shortfalls, lacks) = if self.awaited.is_empty() {
            unplaced.merge(shortfalls, lacks)
        } else {
            // What a group awaits includes all that this plan could not place for it.
            let awaiting: BTreeSet<&str> = self.awaited.iter().map(|(it, _)| it.group.as_str()).collect();
            shortfalls.retain(|it| !awaiting.contains(it.group.as_str()));
            for (shortfall, lack) in self.awaited {
                shortfalls.push(shortfall);
                lacks.push(lack);
            }
            (shortfalls.into_iter().map(Arc::new).collect(), lacks)
        };
        let blocked = tx.blocked_evaluation(job).map(|it| it.id);
        if tx.blocked_evaluation(job).map_or(&[][..], |it| &it.shortfalls) != shortfalls {
            rules::touch_job(tx, job);
        }
        if blocked != Some(evaluation) || shortfalls.is_empty() {
            rules::complete_evaluation(tx, evaluation, index, time);
        }
        match blocked {
            Some(id) if !shortfalls.is_empty() => {
                tx.update(id, |it: &mut EvaluationRecord| it.shortfalls = shortfalls)
            }
            Some(id) if id != evaluation => rules::cancel_evaluation(tx, id),
            None if !shortfalls.is_empty() => {
                rules::evaluate_with(tx, job, Trigger::QueuedAllocations, |it| {
                    (it.status, it.shortfalls) = (EvaluationStatus::Blocked, shortfalls)
                });
            }
            _ => {}
        }
        // A machine that had room when the plan was made may be barred by what was placed on another.
        if unplaced.needs_another_pass(tx) || self.needs_another_pass || self.pinned == [true; 2] {
            rules::evaluate(tx, job, Trigger::DeploymentWatcher);
        }
        if let Some(id) = tx.active_deployment(job).map(|deployment| deployment.id).filter(|_| !self.has_work)
        {
            rules::succeed_if_done(tx, id);
            if has_unwatched_failure(tx, id) {
                rules::evaluate(tx, job, Trigger::AllocationFailure);
            }
        }
        (lacks, unplaced)
    }
}

/// Whether the deployment has succeeded before the watcher had one of its allocations rescheduled.
fn has_unwatched_failure(store: &Store, id: DeploymentId) -> bool {
    let deployment = &store.deployments[id];
    let groups = store.job_index(deployment.job).groups.values();
    let mut failed = groups.flat_map(|index| &index.failed).map(|id| &store.allocations[*id]);
    deployment.status == DeploymentStatus::Successful
        && failed.any(|it| it.deployment == Some(id) && !it.reschedule)
}

/// Has the status of each of these groups that surges or is in a wave say why it finds no room.
fn note_shortfalls(tx: &mut Tx, job: JobKey, groups: &[String], shortfalls: &[Shortfall]) {
    let Some(deployment) = tx.active_deployment(job) else { return };
    let (id, version) = (deployment.id, tx.versions[deployment.version].number);
    let mut news = Vec::new();
    let own = shortfalls.iter().filter(|it| it.job_version == version);
    let own = BTreeMap::from_iter(own.map(|it| (&it.group, &it.reasons)));
    let concerned = groups.iter().filter_map(|name| deployment.group(name));
    for group in concerned.filter(|it| it.max_surge > 0 || it.wave.is_some()) {
        let reasons = own.get(&group.name).map(|reasons| reasons.join("; ")).unwrap_or_default();
        if reasons != group.shortfall {
            news.push((group.name.clone(), reasons));
        }
    }
    for (name, reasons) in news {
        rules::edit_progress(tx, id, &name, |progress, _, _| progress.shortfall = reasons);
    }
}

/// A group that gets more to do gets the time for it too.
fn retarget(tx: &mut Tx, job: JobKey, group: &str, total: u32, canaries: u32) {
    let (Some(id), now) = (tx.active_deployment(job).map(|it| it.id), tx.now) else { return };
    rules::edit_progress(tx, id, group, |progress, _, _| {
        if total > progress.desired_total {
            progress.restart_deadline(now);
        }
        (progress.desired_total, progress.desired_canaries) = (total, canaries);
    });
}

fn holder(store: &Store, id: AllocationId) -> Option<&AllocationRecord> {
    store.allocations.get(id).filter(|it| it.holds_slot())
}

fn displaced_after<'a>(
    store: &'a Store,
    job: JobKey,
    group: &str,
    id: AllocationId,
) -> Option<&'a AllocationRecord> {
    let next = store.group_index(job, group).displaced.range((Excluded(id), Unbounded)).next()?;
    Some(&store.allocations[*next])
}

fn edit_holder(tx: &mut Tx, id: AllocationId, edit: impl FnOnce(&mut AllocationRecord)) {
    if holder(tx, id).is_some() {
        rules::update_allocation(tx, id, edit);
    }
}
