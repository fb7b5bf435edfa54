//! Turns allocation health and elapsed time into promotions, failures and evaluations.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::commands::{self, Revert};
use super::deadline::{Judgement, ProgressDeadline};
use crate::control::{AT_ONCE, Controller, Timers, Turn, earliest};
use crate::model::deployment::description;
use crate::model::{
    AllocationId, ClientStatus, DeploymentId, DeploymentStatus, DesiredStatus, EvaluationStatus, Health,
    Index, Timestamp,
};
use crate::rules;
use crate::store::{AllocationRecord, Change, DeploymentRecord, EvaluationRecord, JobKey, Store};

#[derive(Clone, Copy)]
pub(crate) struct WatcherSettings {
    /// How long one deployment's requests for an evaluation gather.
    pub evaluation_window: Duration,
    /// How long those of all deployments then gather for one write.
    pub batch_window: Duration,
}

pub(crate) struct Watcher {
    settings: WatcherSettings,
    /// Exactly the active deployments.
    watches: FxHashMap<DeploymentId, Box<Watch>>,
    /// When to look at each.
    looks: Timers<DeploymentId>,
    /// When each open evaluation window closes.
    windows: Timers<DeploymentId>,
    /// The deployments whose window has closed, with the allocations to mark.
    batch: BTreeMap<DeploymentId, BTreeSet<AllocationId>>,
    batch_closes: Option<Timestamp>,
    /// After an outage of ours, reports get until then to arrive.
    excused_until: Option<Timestamp>,
    /// The sum of the engine's stalls.
    stalled: Duration,
    /// The allocations whose start waits in the engine's own queues, and where each is counted.
    queued: FxHashMap<AllocationId, (DeploymentId, Arc<str>)>,
}

#[derive(Default)]
struct Watch {
    deadline: ProgressDeadline,
    /// The newest verdict since the last look that lets the rollout go on.
    healthy_index: Index,
    /// The allocations that went bad since the last look.
    bad: BTreeSet<AllocationId>,
    /// Those to mark for rescheduling when the window closes.
    marks: BTreeSet<AllocationId>,
    /// The groups in which a move outside the deployment has ended since the last look.
    moved: BTreeSet<Arc<str>>,
    /// The longest `min_healthy_time` of its version, once that was needed.
    longest_healthy_time: Option<Duration>,
}

/// An allocation that fails after its healthy verdict keeps the verdict, but needs the same answer.
fn is_bad(allocation: &AllocationRecord) -> bool {
    let died = allocation.health == Health::Healthy && allocation.status == ClientStatus::Failed;
    allocation.desired == DesiredStatus::Run && (allocation.health == Health::Unhealthy || died)
}

/// The items of both lists, but for those with which both begin or end.
fn without_common_ends<'a, T: PartialEq>(one: &'a [T], other: &'a [T]) -> impl Iterator<Item = &'a T> {
    let start = one.iter().zip(other).take_while(|(a, b)| a == b).count();
    let (one, other) = (&one[start..], &other[start..]);
    let end = one.iter().rev().zip(other.iter().rev()).take_while(|(a, b)| a == b).count();
    one[..one.len() - end].iter().chain(&other[..other.len() - end])
}

impl Watcher {
    pub(crate) fn new(settings: WatcherSettings) -> Self {
        Self {
            settings,
            watches: FxHashMap::default(),
            looks: Timers::default(),
            windows: Timers::default(),
            batch: BTreeMap::new(),
            batch_closes: None,
            excused_until: None,
            stalled: Duration::ZERO,
            queued: FxHashMap::default(),
        }
    }

    /// How many deployments it watches.
    pub(crate) fn watched(&self) -> usize {
        self.watches.len()
    }

    /// Lets no progress deadline be missed before reports could arrive, by `until`, and be judged.
    pub(crate) fn excuse(&mut self, until: Timestamp) {
        self.excused_until = Some(until);
        for id in self.watches.keys() {
            self.looks.set(*id, AT_ONCE);
        }
    }

    /// Stops the progress deadline of the allocation's group while its start is queued, or lets it run on.
    pub(crate) fn note_queued(&mut self, store: &Store, id: AllocationId, is_queued: bool) {
        let allocation = store.allocations.get(id).filter(|_| is_queued);
        let entry = allocation.and_then(|it| Some((it.deployment?, it.group.clone())));
        let left = match entry.clone() {
            Some(entry) => self.queued.insert(id, entry),
            None => self.queued.remove(&id),
        };
        for (entry, change) in [(entry, 1), (left, -1)] {
            let Some((id, group)) = entry else { continue };
            let Some(watch) = self.watches.get_mut(&id) else { continue };
            let count = watch.deadline.queued.entry(group.clone()).or_default();
            let before = std::mem::replace(count, count.saturating_add_signed(change));
            if before == 0 || *count == 0 {
                watch.deadline.wake(&group);
                self.looks.set(id, AT_ONCE);
            }
        }
    }

    fn note_deployment(&mut self, id: DeploymentId, deployment: Option<&DeploymentRecord>) {
        if deployment.is_some_and(|deployment| deployment.status.is_active()) {
            self.watches.entry(id).or_default();
            self.looks.set(id, AT_ONCE);
        } else {
            self.watches.remove(&id);
            self.looks.set(id, None);
            self.windows.set(id, None);
        }
    }

    fn note_allocation(&mut self, allocation: &AllocationRecord, before: Option<&AllocationRecord>) {
        let Some(id) = allocation.deployment else { return };
        let Some(watch) = self.watches.get_mut(&id) else { return };
        let before = before.filter(|before| before.deployment == Some(id));
        let was = before.map_or(Health::Unset, |before| before.health);
        if is_bad(allocation) && !before.is_some_and(is_bad) {
            watch.bad.insert(allocation.id);
        } else if allocation.health == Health::Healthy && was != Health::Healthy {
            watch.healthy_index = watch.healthy_index.max(allocation.health_index);
        } else if was == allocation.health && (was != Health::Healthy || allocation.is_live()) {
            return;
        }
        self.looks.set(id, AT_ONCE);
    }

    /// The watch of the job's active deployment. `likely` spares the search for it.
    fn watch_of(&mut self, store: &Store, job: JobKey, likely: Option<DeploymentId>) -> Option<&mut Watch> {
        let likely = likely.filter(|id| self.watches.contains_key(id));
        self.watches.get_mut(&likely.or_else(|| Some(store.active_deployment(job)?.id))?).map(|it| &mut **it)
    }

    /// An allocation that was away for a move or a restart is back, and with it its group's budget.
    fn note_move(&mut self, store: &Store, allocation: &AllocationRecord, before: &AllocationRecord) {
        let back_at =
            if before.is_restarting() { allocation.stamps.modified } else { allocation.health_index };
        let active = store.active_deployment(allocation.job).map(|it| it.id);
        if let Some(id) = active.filter(|id| allocation.deployment != Some(*id) || before.is_restarting())
            && let Some(watch) = self.watches.get_mut(&id)
        {
            watch.healthy_index = watch.healthy_index.max(back_at);
            watch.moved.insert(allocation.group.clone());
            self.looks.set(id, AT_ONCE);
        }
    }

    /// A group that could only wait for a move is not to blame for that time.
    fn excuse_moves(&mut self, turn: &mut Turn, id: DeploymentId) {
        let Some(watch) = self.watches.get_mut(&id) else { return };
        for name in std::mem::take(&mut watch.moved) {
            let Some(deployment) = turn.store.deployments.get(id).filter(|it| it.status.is_active()) else {
                return;
            };
            let tally = turn.store.group_index(deployment.job, &name).tally(id);
            if tally.undecided + tally.unhealthy == 0 {
                let now = turn.now;
                turn.write(|tx| {
                    rules::edit_progress(tx, id, &name, |progress, _, _| progress.restart_deadline(now))
                });
            }
        }
    }

    fn look(&mut self, turn: &mut Turn, id: DeploymentId) {
        self.excuse_moves(turn, id);
        let (store, now) = (&*turn.store, turn.now);
        let deployment = store.deployments.get(id).filter(|deployment| deployment.status.is_active());
        let (Some(deployment), Some(watch)) = (deployment, self.watches.get_mut(&id)) else { return };

        let (mut fatal, mut wants_evaluation) = (None, false);
        for allocation in
            std::mem::take(&mut watch.bad).into_iter().filter_map(|id| store.allocations.get(id))
        {
            let Some(group) = deployment.group(&allocation.group).filter(|_| is_bad(allocation)) else {
                // Its group takes no part, but placing it may have been the last work that was left.
                wants_evaluation |= is_bad(allocation);
                continue;
            };
            let policy = &store.group_of(allocation).reschedule;
            if group.progress_deadline.is_zero() || !rules::may_reschedule(allocation, policy, now) {
                fatal = fatal.max(Some(group.auto_revert));
            } else if !allocation.reschedule {
                wants_evaluation |= watch.marks.insert(allocation.id);
            }
        }
        if let Some(revert) = fatal {
            turn.write(|tx| commands::fail_with(tx, id, description::UNHEALTHY, Revert::when(revert)));
            return;
        }

        if deployment.status == DeploymentStatus::Running
            && deployment.promotes_itself()
            && store.is_promotable(deployment)
            && !store.has_suspected_allocations(deployment.job)
        {
            // A group that an operator promoted earlier may have lost its canaries since.
            let groups = deployment.groups.iter().filter(|group| !group.promoted && !group.is_waiting());
            let names: Vec<String> = groups.map(|group| group.name.clone()).collect();
            turn.try_write(|tx| commands::promote_canaries(tx, id, &names))
                .expect("a promotable deployment can be promoted");
        } else if deployment.host_finished {
            turn.write(|tx| rules::succeed_if_done(tx, id));
        }

        let (store, deployment) = (&*turn.store, &turn.store.deployments[id]);
        let covered = store.job_index(deployment.job).covered.last().map_or(0, |(index, _)| *index);
        wants_evaluation |= std::mem::take(&mut watch.healthy_index) > covered;
        if wants_evaluation && self.windows.get(&id).is_none() {
            self.windows.set(id, now + self.settings.evaluation_window);
        }

        // The brake begins every deadline again when it is released.
        if store.fleet().braked {
            return;
        }
        let excused_until = self.excused_until.map_or(AT_ONCE, |until| {
            let groups = store.versions[deployment.version].spec.groups.iter();
            let longest = || groups.map(|group| group.update.min_healthy_time).max().unwrap_or_default();
            until + *watch.longest_healthy_time.get_or_insert_with(longest)
        });
        match watch.deadline.judge(store, deployment, now, excused_until, self.stalled) {
            Judgement::Wait(until) => self.looks.set(id, until),
            Judgement::Missed(revert) => {
                turn.write(|tx| commands::fail_with(tx, id, description::DEADLINE, revert));
            }
        }
    }

    fn commit_batch(&mut self, turn: &mut Turn) {
        self.batch_closes = None;
        turn.write(|tx| {
            for (id, marks) in std::mem::take(&mut self.batch) {
                if !tx.deployments.get(id).is_some_and(|deployment| deployment.status.is_active()) {
                    continue;
                }
                for allocation in marks {
                    if tx.allocations.get(allocation).is_some() {
                        rules::update_allocation(tx, allocation, |it| it.reschedule = true);
                    }
                }
                commands::evaluate(tx, id);
            }
        });
    }
}

impl Controller for Watcher {
    type Effect = Infallible;
    type Outcome = Infallible;

    fn reset(&mut self, store: &Store, _: Timestamp) {
        *self = Self { excused_until: self.excused_until, ..Self::new(self.settings) };
        for deployment in store.deployments.iter().filter(|deployment| deployment.status.is_active()) {
            self.note_deployment(deployment.id, Some(deployment));
            for allocation in
                store.job_index(deployment.job).allocations.iter().map(|id| &store.allocations[*id])
            {
                self.note_allocation(allocation, None);
                // The engine may have ended between the verdict of a move and its evaluation.
                let watch = self.watches.entry(deployment.id).or_default();
                if allocation.previous.is_some() && allocation.deployment != Some(deployment.id) {
                    watch.healthy_index = watch.healthy_index.max(allocation.health_index);
                }
            }
        }
    }

    fn observe(&mut self, store: &Store, change: &Change, _: Timestamp) {
        match change {
            Change::Deployment(id, _) => self.note_deployment(*id, store.deployments.get(*id)),
            Change::Allocation(id, before) => {
                if let Some(allocation) = store.allocations.get(*id) {
                    if let Some(watch) = self.watch_of(store, allocation.job, allocation.deployment) {
                        watch.deadline.wake(&allocation.group);
                    }
                    self.note_allocation(allocation, before.as_deref());
                    if allocation.health != Health::Unset
                        && !allocation.is_settling_in()
                        && let Some(before) = before.as_ref().filter(|it| it.is_settling_in())
                    {
                        self.note_move(store, allocation, before);
                    }
                }
            }
            // A canary that finds no room makes a deadline count, and may change nothing else.
            Change::Evaluation(id, before) => {
                let is_blocked = |it: &&EvaluationRecord| it.status == EvaluationStatus::Blocked;
                let blocked = store.evaluations.get(*id).filter(is_blocked);
                let before = before.as_deref().filter(is_blocked);
                let Some(job) = blocked.or(before).map(|it| it.job) else { return };
                if let Some(watch) = self.watch_of(store, job, None) {
                    let [old, new] = [before, blocked].map(|it| it.map_or(&[][..], |it| &it.shortfalls));
                    for shortfall in without_common_ends(old, new) {
                        watch.deadline.wake(&shortfall.group.as_str().into());
                    }
                }
                if let Some(deployment) = store.active_deployment(job).filter(|_| blocked.is_some()) {
                    self.looks.set(deployment.id, AT_ONCE);
                }
            }
            _ => {}
        }
    }

    fn postpone(&mut self, stall: Duration) {
        self.stalled += stall;
    }

    fn step(&mut self, turn: &mut Turn) {
        while let Some(id) = self.looks.take(turn) {
            self.look(turn, id);
        }
        while let Some(id) = self.windows.take(turn) {
            if let Some(watch) = self.watches.get_mut(&id) {
                self.batch.entry(id).or_default().append(&mut watch.marks);
                self.batch_closes.get_or_insert(turn.now + self.settings.batch_window);
            }
        }
        if self.batch_closes.is_some_and(|time| time <= turn.now) {
            self.commit_batch(turn);
        }
    }

    fn deadline(&self) -> Option<Timestamp> {
        earliest([self.looks.next(), self.windows.next(), self.batch_closes])
    }
}
