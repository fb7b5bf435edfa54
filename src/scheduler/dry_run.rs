//! What a submission would do: it is done for real, in a transaction that is then undone.

use std::sync::Arc;

use super::apply::Run;
use super::jobs::{check_successor, evaluated, warnings, with_schedule_warning};
use super::plan::{Action, own_deployment};
use super::reconcile::Memo;
use super::reconcile::reconcile;
use crate::fit::Fitter;
use crate::model::{
    DeploymentStatus, DryRun, GroupChanges, Job, PlannedWave, Preemption, Result, StepKind, StepProgress,
    Timestamp, Trigger,
};
use crate::rules;
use crate::store::{JobKey, Store, Tx};

/// The most allocations, and the most pairs of a group and a machine, of a dry run that is no more
/// work than the scheduler does in a turn.
const SHORT: (usize, usize) = (2000, 20_000);

pub(crate) fn is_long_dry_run(store: &Store, spec: &Job) -> bool {
    let stored = store.find_job(&spec.job_id()).map_or(0, |job| store.job_index(job.id).allocations.len());
    let wanted: usize = spec.groups.iter().map(|group| group.count as usize).sum();
    let wanted = wanted * if spec.job_type().is_per_machine() { store.machines.len() } else { 1 };
    stored + wanted > SHORT.0 || spec.groups.len() * store.machines.len() > SHORT.1
}

/// `spec` has been validated.
pub(crate) fn dry_run(
    store: &mut Store,
    now: Timestamp,
    spec: Arc<Job>,
    preemption: Preemption,
) -> Result<DryRun> {
    check_successor(store, &spec)?;
    let warnings = with_schedule_warning(warnings(&spec), &spec, now);
    let (dry_run, victims) = rules::rehearse(store, now, |tx| {
        // The version's key will be given again, so no lasting cache may learn it.
        let mut fitter = Fitter::new(None).preempting(preemption);
        let (job, newest) = (rules::submit(tx, spec), tx.allocations.last_id());
        let version = tx.current_version(job);
        let (job_version, changed) = (version.number, version.stamps.created == tx.index());
        let mut dry_run = DryRun { job_version, changed, warnings, ..DryRun::default() };
        let Some(evaluation) = evaluated(tx, job, Trigger::JobRegister).evaluation else {
            return (dry_run, Vec::new());
        };
        let mut schedule = |tx: &mut Tx| {
            let mut plan = reconcile(tx, job, now, &mut Memo::default(), &mut fitter);
            let mut groups = std::mem::take(&mut plan.changes);
            if own_deployment(tx, job).is_some_and(|it| it.status == DeploymentStatus::Failed) {
                for group in groups.iter_mut() {
                    keep_only_planned(group, &plan.actions);
                }
            }
            let mut run = Run::begin(tx, evaluation, plan);
            run.apply(tx, &mut fitter, usize::MAX);
            (groups, run.shortfalls)
        };
        let (mut groups, mut shortfalls) = schedule(tx);
        for group in groups.iter_mut() {
            add_stages(tx, job, group, now);
        }
        if begin_waves(tx, job) {
            (_, shortfalls) = schedule(tx);
        }
        (dry_run.groups, dry_run.shortfalls) = (groups, shortfalls);
        let victims = tx.allocations.after(newest.0).flat_map(|it| it.detail().preempted.clone());
        (dry_run, victims.collect())
    });
    let preempted = victims.iter().map(|id| store.show_allocation(&store.allocations[*id])).collect();
    Ok(DryRun { preempted, ..dry_run })
}

/// What a failed version does not place at once, it never will.
fn keep_only_planned(changes: &mut GroupChanges, actions: &[Action]) {
    let placed = |action: &Action| match action {
        Action::Place(request) if *request.group == changes.name => 1 + request.more,
        _ => 0,
    };
    (changes.create, changes.replace) = (actions.iter().map(placed).sum(), 0);
    changes.replacements.clear();
}

/// Lists what the group has ahead of it in the active deployment.
fn add_stages(store: &Store, job: JobKey, changes: &mut GroupChanges, now: Timestamp) -> Option<()> {
    let (progress, version) =
        (store.active_deployment(job)?.group(&changes.name)?, store.current_version(job));
    let group = version.spec.group(&changes.name)?;
    changes.waits_for.clone_from(&progress.waits_for);
    if progress.is_waiting() && progress.awaits_promotion() {
        changes.canaries = progress.desired_canaries;
    }
    let steps = std::iter::successors(progress.step.clone(), |step| Some(step.next(group, now)));
    let steps =
        steps.skip_while(|it| it.kind == StepKind::Pending).take_while(|it| it.kind != StepKind::Done);
    changes.steps = steps.map(|step| StepProgress { due_at: None, ..step }).collect();
    progress.open_wave()?;
    let waves = store.group_index(job, &changes.name).waves_left(version.id);
    let planned = waves.map(|(wave, members)| (wave.value.as_deref().map(Into::into), members.len() as u32));
    changes.waves = planned.map(|(value, count)| PlannedWave { value, count }).collect();
    Some(())
}

/// Begins the first waves, as the watcher would at once, and says whether there were any.
fn begin_waves(tx: &mut Tx, job: JobKey) -> bool {
    let Some(deployment) = tx.active_deployment(job) else { return false };
    let first = deployment.groups.iter().filter(|it| !it.is_waiting()).filter_map(|it| {
        let pending = it.open_wave().filter(|wave| wave.number == 0)?;
        Some((it.name.clone(), rules::next_wave(tx, deployment, &it.name, pending)?))
    });
    let (id, first): (_, Vec<_>) = (deployment.id, first.collect());
    for (name, wave) in first.iter() {
        rules::set_wave(tx, id, name, wave.clone());
    }
    !first.is_empty()
}
