//! Moves groups through their order, steps and waves. All that it decides is in the deployment's
//! record, where the scheduler reads how far it may go.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use super::analysis::{Answer, Question, Round};
use super::commands::evaluate;
use crate::control::{AT_ONCE, Controller, DueGroups, Timers, Turn, earliest};
use crate::model::job::{Group, forcing_fields};
use crate::model::{
    DeploymentId, DeploymentStatus, GroupProgress, Index, StepKind, StepProgress, Timestamp, WaveProgress,
    WaveStatus,
};
use crate::rules;
use crate::store::{Change, DeploymentRecord, GroupTable, JobKey, Store, Which};

#[derive(Default)]
pub(crate) struct Stages {
    /// The running deployments that have a staged group.
    watches: BTreeMap<JobKey, Watch>,
    looks: Timers<JobKey>,
    questions: VecDeque<Question>,
}

#[derive(Default)]
struct Watch {
    id: DeploymentId,
    /// The last write that began a step.
    stepped: Index,
    /// The rounds that the analyzer has not answered.
    asked: BTreeSet<Round>,
    due: DueGroups,
    /// The groups that were last seen waiting for each group.
    followers: BTreeMap<String, BTreeSet<Arc<str>>>,
}

/// What a group does next.
enum Move {
    /// It waits only for these groups now.
    WaitFor(Vec<String>),
    /// It waits no more, and can have this many allocations on the new version.
    Begin(u32),
    Step,
    /// Its bake stands still while allocations mend, or begins again.
    Bake(StepProgress),
    Wave(WaveProgress),
}

/// The move that is due for a staged group.
fn due(
    store: &Store,
    deployment: &DeploymentRecord,
    (progress, group): (&GroupProgress, &Group),
    now: Timestamp,
) -> Option<Move> {
    if progress.is_waiting() {
        let is_busy =
            |name: &&String| deployment.group(name).is_some_and(|it| !rules::is_done(store, deployment, it));
        let busy: Vec<String> = progress.waits_for.iter().filter(is_busy).cloned().collect();
        if busy.is_empty() {
            return Some(Move::Begin(reachable(store, deployment, group)));
        }
        return (busy != progress.waits_for).then_some(Move::WaitFor(busy));
    }
    let index = store.group_index(deployment.job, &group.name);
    let (tally, has_passed) = (index.tally(deployment.id), |time: Option<Timestamp>| time <= Some(now));
    // One that fails after its healthy verdict keeps the verdict.
    let has_died = || index.failed.iter().any(|id| store.allocations[*id].deployment == Some(deployment.id));
    let is_unhealthy = || tally.unhealthy > 0 || has_died();
    let is_well = || tally.undecided == 0 && index.relieving.is_empty() && !is_unhealthy();
    let of_step = progress.step.as_ref().and_then(|step| match step.kind {
        StepKind::Percent => {
            let has_arrived = tally.healthy >= step.target.min(progress.desired_total);
            (has_arrived && index.relieving.is_empty()).then_some(Move::Step)
        }
        StepKind::Bake if step.awaits_recovery() => is_well().then(|| Move::Bake(step.again(group, now))),
        StepKind::Bake if has_passed(step.due_at) => {
            Some(if is_unhealthy() { Move::Bake(step.until_recovery()) } else { Move::Step })
        }
        _ => None,
    });
    if of_step.is_some() {
        return of_step;
    }
    let (wave, bake) = (progress.open_wave()?, group.update.waves.as_ref()?.bake);
    if wave.status == WaveStatus::Baking && !has_passed(wave.due_at) {
        return None;
    }
    let next =
        rules::next_wave(store, deployment, &group.name, wave).filter(|_| is_well() || wave.number == 0);
    Some(Move::Wave(match (wave.status, next) {
        (WaveStatus::Rolling, Some(next)) if next.is_open() && !bake.is_zero() => {
            WaveProgress { status: WaveStatus::Baking, due_at: Some(now + bake), ..wave.clone() }
        }
        (_, Some(next)) => next,
        // The wave has relapsed. It must mend within the progress deadline, and then bakes again.
        (WaveStatus::Baking, None) => {
            WaveProgress { status: WaveStatus::Rolling, due_at: None, ..wave.clone() }
        }
        (_, None) => return None,
    }))
}

/// The group's count, less the allocations that were to be updated in place and have failed since.
/// Those stay as they are until they are rescheduled, which may be never.
fn reachable(store: &Store, deployment: &DeploymentRecord, group: &Group) -> u32 {
    let new = &*store.versions[deployment.version].spec;
    let failed =
        store.group_index(deployment.job, &group.name).failed.iter().map(|id| &store.allocations[*id]);
    let staying = failed.filter(|it| {
        forcing_fields((&store.versions[it.version].spec, store.group_of(it)), (new, group)).is_empty()
    });
    group.count.saturating_sub(staying.count() as u32)
}

impl Stages {
    fn note(&mut self, store: &Store, job: JobKey, has_stepped: bool) {
        let running = store.active_deployment(job).filter(|it| it.status == DeploymentStatus::Running);
        let Some(id) = running.filter(|it| it.groups.any(Which::Staged)).map(|it| it.id) else {
            if self.watches.remove(&job).is_some() {
                self.looks.set(job, None);
            }
            return;
        };
        let fresh = || Watch { id, ..Watch::default() };
        let watch = self.watches.entry(job).or_insert_with(fresh);
        if watch.id != id {
            *watch = fresh();
        }
        if has_stepped {
            watch.stepped = store.index();
        }
        self.looks.set(job, AT_ONCE);
    }

    fn look(&mut self, turn: &mut Turn, job: JobKey) {
        let Some(watch) = self.watches.get_mut(&job).filter(|_| !turn.store.has_suspected_allocations(job))
        else {
            return;
        };
        let (store, id, now) = (&*turn.store, watch.id, turn.now);
        let deployment = &store.deployments[id];
        let mut names = watch.due.take(&deployment.groups, now);
        names.extend(Vec::from_iter(
            names.iter().filter_map(|name| watch.followers.remove(&**name)).flatten(),
        ));
        let mut moves = Vec::new();
        for name in names.iter().cloned() {
            let staged = deployment.group(&name).filter(|it| it.is_staged());
            let Some((progress, group)) = staged.zip(store.group(&store.versions[deployment.version], &name))
            else {
                watch.due.wake_at(&name, None);
                continue;
            };
            for awaited in &progress.waits_for {
                watch.followers.entry(awaited.clone()).or_default().insert(name.clone());
            }
            let times = [
                progress.step.as_ref().and_then(|it| it.due_at),
                progress.wave.as_ref().and_then(|it| it.due_at),
            ];
            watch.due.wake_at(&name, earliest(times.into_iter().filter(|time| *time > Some(now))));
            moves.extend(due(store, deployment, (progress, group), now).map(|it| (name, it)));
            let round = Round::of(id, progress).filter(|round| round.due_at <= now);
            if let Some(round) = round.filter(|round| watch.asked.insert(round.clone())) {
                self.questions.extend(Question::new(store, round));
            }
        }
        self.looks.set(job, watch.due.next());
        if moves.is_empty() {
            return;
        }
        turn.write(|tx| {
            for (name, step) in moves {
                match step {
                    Move::Wave(wave) => rules::set_wave(tx, id, &name, wave),
                    Move::Step => rules::next_step(tx, id, &name),
                    Move::Bake(bake) => rules::edit_progress(tx, id, &name, |progress, _, _| {
                        progress.step = Some(bake);
                        progress.extend_deadline(now);
                    }),
                    Move::WaitFor(names) => {
                        rules::edit_progress(tx, id, &name, |it, _, _| it.waits_for = names)
                    }
                    Move::Begin(reachable) => {
                        rules::edit_progress(tx, id, &name, |progress, group, clock| {
                            progress.waits_for.clear();
                            progress.desired_total = progress.desired_total.min(reachable);
                            progress.extend_deadline(now);
                            progress.next_step(group, clock, now);
                        })
                    }
                }
            }
            evaluate(tx, id);
        });
    }
}

impl Controller for Stages {
    type Effect = Question;
    type Outcome = Answer;

    fn reset(&mut self, store: &Store, _: Timestamp) {
        *self = Self::default();
        let active = store.deployments.iter().filter(|it| it.status.is_active());
        for it in active {
            self.note(store, it.job, false);
        }
    }

    fn observe(&mut self, store: &Store, change: &Change, _: Timestamp) {
        match change {
            Change::Deployment(id, before) => {
                let Some(deployment) = store.deployments.get(*id).or(before.as_deref()) else { return };
                let number = |it: &GroupProgress| it.step.as_ref().map(|step| step.number);
                let was = |name| before.as_ref().and_then(|it| it.group(name)).and_then(number);
                let none = GroupTable::default();
                let mut changed =
                    deployment.groups.differing_from(before.as_ref().map_or(&none, |it| &it.groups));
                let has_stepped = changed.any(|it| it.step.is_some() && number(it) != was(&it.name));
                self.note(store, deployment.job, has_stepped);
            }
            Change::Allocation(id, _) if !self.watches.is_empty() => {
                if let Some(it) = store.allocations.get(*id)
                    && let Some(watch) = self.watches.get_mut(&it.job)
                {
                    watch.due.wake(&it.group);
                    self.looks.set(it.job, AT_ONCE);
                }
            }
            _ => {}
        }
    }

    fn handle(&mut self, turn: &mut Turn, answer: Answer) {
        let job = turn.store.deployments.get(answer.round.deployment).map(|it| it.job);
        if let Some(watch) = job.and_then(|job| self.watches.get_mut(&job)) {
            watch.asked.remove(&answer.round);
        }
        answer.count(turn);
    }

    fn step(&mut self, turn: &mut Turn) {
        // A record gives one event in a turn, so a step must outlast its turn to be heard of.
        let mut later = Vec::new();
        while let Some(job) = self.looks.take(turn) {
            match self.watches.get(&job).is_some_and(|it| turn.store.is_uncommitted(it.stepped)) {
                true => later.push(job),
                false => self.look(turn, job),
            }
        }
        for job in later {
            self.looks.set(job, AT_ONCE);
            turn.budget = 0;
        }
    }

    fn poll_effect(&mut self) -> Option<Question> {
        self.questions.pop_front()
    }

    fn deadline(&self) -> Option<Timestamp> {
        self.looks.next()
    }
}
