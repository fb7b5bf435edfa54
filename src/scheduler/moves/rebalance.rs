//! A job's rebalance: asking for one, its dry run, and carrying it on.

use std::collections::{BTreeMap, VecDeque};

use super::balance::{self, Step};
use super::start::{room, start};
use super::{Progress, Wait};
use crate::control::Turn;
use crate::fit::Fitter;
use crate::model::{
    AllocationId, Commit, Error, Index, JobId, JobType, Rebalance, RebalanceDryRun, RebalanceStatus, Result,
    Timestamp,
};
use crate::rules::{self, Hindrance};
use crate::store::{JobKey, JobRecord, Purpose, Store, Tx, VersionKey};

/// How many moves of a group are worked out at a time.
const MOST_PLANNED: usize = 256;
/// Looking at this many machines or allocations costs as much as handling one record.
const LOOKS_PER_RECORD: usize = 16;
/// The most allocations, and the most pairs of a group and a machine, of a dry run on the control loop.
const SHORT: (u32, usize) = (1000, 20_000);
/// How many groups a description names.
const MOST_NOTES: usize = 20;

/// The job, if it is one that can be rebalanced.
fn service(store: &Store, id: &JobId) -> Result<JobKey> {
    let job = store.job(id)?;
    let why = match job.job_type {
        JobType::Service if !store.current_version(job.id).stopped => return Ok(job.id),
        JobType::Service => "it is stopped".into(),
        kind => format!("it is a {kind} job, and only services are moved"),
    };
    Err(Error::Conflict(format!("can't rebalance job {:?}: {why}", id.to_string())))
}

pub(crate) fn ask(tx: &mut Tx, id: &JobId) -> Result<Commit> {
    let (job, create_index) = (service(tx, id)?, tx.index());
    let rebalance = Rebalance { create_index, ..Rebalance::default() };
    tx.update(job, |it: &mut JobRecord| it.rebalance = Some(Box::new(rebalance)));
    Ok(Commit { job_version: Some(tx.current_version(job).number), ..Commit::default() })
}

pub(crate) fn cancel(tx: &mut Tx, id: &JobId) -> Result<Commit> {
    let job = tx.job(id)?.id;
    rules::end_rebalance(tx, job, RebalanceStatus::Cancelled, String::new());
    Ok(Commit { job_version: Some(tx.current_version(job).number), ..Commit::default() })
}

/// The job's rebalance, if it has ended.
pub(crate) fn show_if_ended(store: &Store, id: &JobId) -> Result<Option<Rebalance>> {
    let never = || Error::NotFound(format!("job {:?} has no rebalance", id.to_string()));
    let rebalance = store.job(id)?.rebalance.as_deref().ok_or_else(never)?;
    Ok((rebalance.status != RebalanceStatus::Running).then(|| rebalance.clone()))
}

pub(crate) fn is_long_dry_run(store: &Store, id: &JobId) -> bool {
    store.find_job(id).is_some_and(|job| {
        let groups = store.current_version(job.id).spec.groups.len();
        store.job_index(job.id).live > SHORT.0 || groups * store.machines.len() > SHORT.1
    })
}

pub(crate) fn dry_run(store: &mut Store, now: Timestamp, id: &JobId) -> Result<RebalanceDryRun> {
    let job = service(store, id)?;
    Ok(rules::rehearse(store, now, |tx| {
        let (mut plan, mut fitter) = (RebalanceDryRun::default(), Fitter::new(None));
        let (spec, mut free) = (tx.current_version(job).spec.clone(), VecDeque::new());
        for name in spec.groups.iter().map(|it| it.name.as_str()) {
            match rules::hindrance(tx, job, name) {
                Some(hindrance) => plan.notes.push(note(name, hindrance)),
                None => free.push_back((name, rules::spare_for_moves(tx, job, name) == 0)),
            }
        }
        // The groups take turns as they would, until none has a move left.
        let mut at_rest = 0;
        while at_rest < free.len() {
            let (name, is_stuck) = &mut free[0];
            let steps = balance::plan(tx, &mut fitter, job, name, usize::MAX);
            if steps.is_empty() {
                at_rest += 1;
                free.rotate_left(1);
                continue;
            }
            at_rest = 0;
            plan.notes.extend(std::mem::take(is_stuck).then(|| cannot_spare(name)));
            plan.moves.extend(steps.iter().map(|it| {
                let to = tx.machines[it.to].name.clone();
                rules::show_move(tx, &tx.allocations[it.allocation], to, it.stops_first)
            }));
        }
        plan
    }))
}

fn note(group: &str, hindrance: Hindrance) -> String {
    format!("group {group:?} {hindrance}")
}

fn cannot_spare(group: &str) -> String {
    format!("group {group:?} can spare no allocation")
}

/// The moves that are left of each group's plan. A group that has none left needs none in this round.
///
/// The groups take turns, so that each plans with the room that the others have taken and left.
#[derive(Default)]
pub(super) struct Plans {
    basis: Basis,
    groups: BTreeMap<String, VecDeque<Step>>,
    /// Whether this round has had a move, whose room an earlier group may want.
    has_moved: bool,
}

/// The request, the job's version and its newest allocation. If anyone else changes these, the plans are stale.
type Basis = (Index, VersionKey, Option<AllocationId>);

fn basis(store: &Store, job: JobKey) -> Basis {
    let (record, newest) = (&store.jobs[job], store.job_index(job).allocations.last().copied());
    (record.rebalance.as_ref().map_or(0, |it| it.create_index), record.current(), newest)
}

impl Plans {
    /// Begins the moves that the budgets allow, and ends the rebalance if none is left.
    pub(super) fn carry_on(&mut self, turn: &mut Turn, fitter: &mut Fitter, job: JobKey) -> Progress {
        if self.basis != basis(turn.store, job) {
            self.groups.clear();
        }
        let spec = turn.store.current_version(job).spec.clone();
        let (mut wait, mut left_alone) = (Wait { jobs: [job].into(), ..Wait::default() }, Vec::new());
        let mut is_done = true;
        for name in spec.groups.iter().map(|it| it.name.as_str()) {
            match rules::hindrance(turn.store, job, name) {
                Some(it) if it.lasts() => left_alone.push(note(name, it)),
                Some(it) => wait.why = note(name, it),
                None if wait.is_moving || wait.is_cut_short => is_done = false,
                None => is_done &= self.carry_group_on(turn, fitter, job, name, &mut wait),
            }
            wait.is_moving |= rules::moving(turn.store, turn.store.group_index(job, name)).next().is_some();
        }
        self.basis = basis(turn.store, job);
        self.has_moved |= wait.is_moving && spec.groups.len() > 1;
        is_done &= !wait.is_moving && wait.why.is_empty();
        if is_done && std::mem::take(&mut self.has_moved) {
            self.groups.clear();
            (is_done, wait.is_cut_short) = (false, true);
        }

        let moves = turn.store.jobs[job].rebalance.as_ref().map_or(0, |it| it.moves_begun);
        let (status, description) = if is_done {
            left_alone.truncate(MOST_NOTES);
            (RebalanceStatus::Successful, left_alone.join("; "))
        } else if u64::from(moves) > 2 * spec.groups.iter().map(|it| u64::from(it.count)).sum::<u64>() {
            (RebalanceStatus::Failed, "the fleet changes faster than the job can follow".into())
        } else {
            (RebalanceStatus::Running, wait.why.clone())
        };
        turn.write(|tx| rules::end_rebalance(tx, job, status, description));
        if status == RebalanceStatus::Running { Progress::Waits(wait) } else { Progress::Ended }
    }

    /// Says whether the group needs no further move.
    fn carry_group_on(
        &mut self,
        turn: &mut Turn,
        fitter: &mut Fitter,
        job: JobKey,
        name: &str,
        wait: &mut Wait,
    ) -> bool {
        let is_moving = |store: &Store| rules::moving(store, store.group_index(job, name)).next().is_some();
        let is_fresh = !self.groups.contains_key(name);
        if is_fresh {
            // A move that is called off leaves the group as it was, so a plan waits for those under way.
            if is_moving(turn.store) || turn.budget == 0 {
                wait.is_cut_short |= turn.budget == 0;
                return false;
            }
            let steps = rules::rehearse(turn.store, turn.now, |tx| {
                balance::plan(tx, fitter, job, name, MOST_PLANNED)
            });
            let looks = turn.store.machines.len() + turn.store.group_index(job, name).holders as usize;
            turn.budget = turn.budget.saturating_sub(steps.len() + looks / LOOKS_PER_RECORD);
            self.groups.insert(name.into(), steps.into());
        }
        let Some(steps) = self.groups.get_mut(name).filter(|it| !it.is_empty()) else { return true };
        let (begun, is_stale) = turn.write(|tx| begin_steps(tx, fitter, job, name, steps));
        turn.budget = turn.budget.saturating_sub(begun as usize);
        if is_stale || steps.is_empty() {
            self.groups.remove(name);
        }
        wait.has_progressed |= begun > 0;
        if is_stale && !is_fresh {
            wait.is_cut_short = true;
        } else if !is_moving(turn.store) {
            wait.why = cannot_spare(name);
        }
        false
    }
}

/// Returns how many it has begun, and whether it has come to one that can no longer be made.
fn begin_steps(
    tx: &mut Tx,
    fitter: &mut Fitter,
    job: JobKey,
    name: &str,
    steps: &mut VecDeque<Step>,
) -> (u32, bool) {
    let Some(examiner) = fitter.examiner(tx, tx.jobs[job].current(), name) else { return (0, true) };
    for begun in 0..MOST_PLANNED as u32 {
        let Some(&Step { allocation, to, stops_first }) = steps.front() else { return (begun, false) };
        let Some(old) = tx.allocations.get(allocation).filter(|it| it.is_live()) else {
            return (begun, true);
        };
        if !rules::is_movable(tx, old) || rules::spare_for_moves(tx, job, name) == 0 {
            return (begun, false);
        }
        // A pair that is under way may be all that keeps this one from starting first.
        let Some(room) = room(tx, &examiner, allocation, to).filter(|it| stops_first || !it.stops_first)
        else {
            return (begun, true);
        };
        start(tx, allocation, room, Purpose::Rebalance);
        rules::edit_rebalance(tx, job, |it| it.moves_begun += 1);
        steps.pop_front();
    }
    (MOST_PLANNED as u32, false)
}
