//! Compares a job with its allocations, group by group, and decides what should change.
//!
//! A pass over a service's group asks three things in turn:
//!
//! 1. which [`slots`] it wants;
//! 2. in what state their [`holders`] are;
//! 3. what may be [placed](placements) now, given the rollout's [`gates`], [`canaries`] and [`pace`].
//!
//! A [`batch`] job has no rollout. A system or sysbatch job goes [by machine](per_machine).
//!
//! It reads the group's index and never all of its allocations, and a [`Memo`] spares it the groups and
//! the failed allocations that have not changed. So reconciling costs what it decides.

mod batch;
mod canaries;
mod coverage;
mod gates;
mod holders;
mod memo;
mod names;
mod pace;
mod pass;
mod per_machine;
mod placements;
mod slots;
mod spread;
mod surplus;
mod survey;
mod versions;

use self::memo::Failures;
pub(super) use self::memo::Memo;
use self::pass::{JobView, Pass};
use self::placements::Lacking;
use super::plan::{Action, JobPlan, Request, own_deployment};
use crate::fit::Fitter;
use crate::model::job::Group;
use crate::model::{DeploymentStatus, GroupProgress, JobType, Timestamp};
use crate::store::{JobKey, Store};

pub(super) fn reconcile(
    store: &Store,
    job: JobKey,
    now: Timestamp,
    memo: &mut Memo,
    fitter: &mut Fitter,
) -> JobPlan {
    let view = JobView {
        store,
        version: store.current_version(job),
        deployment: own_deployment(store, job).filter(|it| it.status != DeploymentStatus::Successful),
        now,
    };
    let (due, mut placements) = (memo.take_due(view), Vec::new());
    let mut plan = JobPlan {
        entering: Vec::with_capacity(1),
        changes: Vec::with_capacity(due.len()),
        ..JobPlan::default()
    };
    for name in due {
        let (mut pass, mut failures) = (Pass::new(view, &name), memo.take_failures(&name));
        let entered = plan.entering.len();
        let requests = match (pass.group, store.jobs[job].job_type) {
            (None, _) => {
                pass.stop_all();
                Vec::new()
            }
            (Some(group), JobType::Service) => {
                decide(&mut pass, group, &mut failures, &mut plan.entering, fitter)
            }
            (Some(group), JobType::Batch) => batch::decide(&mut pass, group, &mut failures, fitter),
            (Some(group), JobType::System | JobType::Sysbatch) => {
                per_machine::decide(&mut pass, group, memo.coverage(&name), &mut plan.entering, fitter)
            }
        };
        pass.stop_needless_standbys();
        let enters = plan.entering.len() > entered;
        let has_decided = enters || !pass.actions.is_empty() || !requests.is_empty();
        memo.note_pass(&pass, has_decided, (!enters).then_some(failures));
        plan.actions.append(&mut pass.actions);
        placements.extend(requests);
        if pass.group.is_some() || pass.changes.stop > 0 {
            plan.changes.push(pass.changes);
        }
    }
    plan.has_work = memo.has_work();
    plan.changes.sort_by(|a, b| a.name.cmp(&b.name));
    plan.actions.extend(placements.into_iter().map(Action::Place));
    plan
}

/// Returns the placements of a service's group, and adds it to `entering` if it enters the deployment.
fn decide(
    pass: &mut Pass,
    group: &Group,
    failures: &mut Failures,
    entering: &mut Vec<GroupProgress>,
    fitter: &mut Fitter,
) -> Vec<Request> {
    pass.stop_stale_canaries(&group.name);
    let missing = pass.match_count(group.count);

    let (failed, untried) = pass.due_for_reschedule(failures);
    let moving = pass.evacuate();
    let mut in_place = Vec::new();
    let was_waiting = pass.progress.is_some_and(GroupProgress::is_waiting);
    let outdated = pass.sort_updates(group, (!was_waiting).then_some((fitter, &mut in_place)));
    pass.changes.create = missing + failed.len() as u32 + untried + pass.count_displaced();

    let enters = pass.progress.is_none_or(|it| pass.lacks_gates(group, it));
    let entry = enters.then(|| pass.enter(group, moving, entering)).flatten();
    let progress = entry.map(|entry| &*entering.push_mut(entry)).or(pass.progress);
    if !progress.is_some_and(GroupProgress::is_waiting) {
        pass.actions.extend(in_place);
    }
    if progress.is_some_and(|it| it.open_wave().is_some()) && pass.status().is_active() {
        pass.form_waves(&outdated);
    }
    if pass.status() == DeploymentStatus::Running && !pass.job.has_suspected_allocations() {
        pass.actions.extend(pass.index.can_relieve.iter().map(|id| Action::Relieve(*id)));
    }
    pass.has_work |= pass.changes.create + pass.changes.replace + pass.changes.update_in_place > 0;
    (pass.changes.max_parallel, pass.changes.max_surge) = (group.max_parallel(), group.max_surge());
    pass.place(group, progress, &Lacking { missing, failed, untried, outdated })
}
