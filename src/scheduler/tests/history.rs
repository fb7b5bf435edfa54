//! A random life of one job on a few small machines. The scheduler runs only now and then, and
//! sometimes stops halfway, so that a pass meets many things at once.

use std::sync::Arc;
use std::time::Duration;

use crate::fit::Fitter;
use crate::model::job::{Constraint, DelayFunction, Group, Task};
use crate::model::{Capacity, ClientStatus, Health, Job, Profile, Report, Result, Timestamp, Trigger};
use crate::rollout::commands;
use crate::rules;
use crate::scheduler::apply::Run;
use crate::scheduler::plan::JobPlan;
use crate::scheduler::reconcile::{Memo, reconcile};
use crate::scheduler::{jobs, machines};
use crate::store::{AllocationRecord, Change, JobKey, Store, Tx};

const GROUPS: [&str; 2] = ["api", "web"];
const MACHINES: [&str; 3] = ["m0", "m1", "m2"];

pub(super) struct History {
    pub store: Store,
    pub job: JobKey,
    pub now: Timestamp,
    pub random: fastrand::Rng,
    /// Whether something once fitted nowhere.
    pub was_short: bool,
    fitter: Fitter,
    memo: Memo,
    /// How many of the turn's changes the memo was told of.
    observed: usize,
}

/// A job's only possible constraint keeps it off the first machine, and no machine is overcommitted.
pub(super) fn still_fits(job: &Job, allocation: &AllocationRecord) -> bool {
    job.constraints.is_empty() || allocation.machine_name.as_str() != MACHINES[0]
}

fn random_group(name: &str, random: &mut fastrand::Rng) -> Group {
    let mut task = Task::new("main", "test");
    task.env.insert("REV".into(), random.u8(..2).to_string());
    let mut group = Group::new(name, random.u32(..7), [task]);
    group.update.max_parallel = [0, 1, 1, 2, 2, 3, 9][random.usize(..7)];
    group.update.canary = [0, 0, 0, 1, 1, 2, 4][random.usize(..7)];
    group.update.auto_revert = random.bool();
    let policy = &mut group.reschedule;
    (policy.delay, policy.delay_function) = (Duration::from_secs(10), DelayFunction::Constant);
    if random.bool() {
        (policy.unlimited, policy.attempts) = (false, random.u32(..3));
        policy.interval = Duration::from_secs(60);
    }
    group
}

fn submit(tx: &mut Tx, random: &mut fastrand::Rng) {
    let names = if random.u8(..3) == 0 { &GROUPS[..] } else { &GROUPS[1..] };
    let mut job = Job::new("app", names.iter().map(|name| random_group(name, random)).collect::<Vec<_>>());
    if random.u8(..4) == 0 {
        job.constraints.push(Constraint::new("${node.unique.name}", "!=", MACHINES[0]));
    }
    jobs::submit(tx, Arc::new(job)).unwrap();
}

fn register(tx: &mut Tx, name: &str, room: u64) -> Result<()> {
    let profile = Profile::new(Capacity::new(100 * room, 300 * room, 300 * room), ["test"]);
    machines::register(tx, name.into(), Arc::new(profile))
}

/// Edits each allocation that `wanted` picks.
fn edit(tx: &mut Tx, wanted: impl FnMut(&&AllocationRecord) -> bool, change: fn(&mut AllocationRecord)) {
    let ids: Vec<_> = tx.allocations.iter().filter(wanted).map(|it| it.id).collect();
    for id in ids {
        rules::update_allocation(tx, id, change);
    }
}

/// Reports on each allocation with a chance of one in `odds`.
fn report(tx: &mut Tx, random: &mut fastrand::Rng, odds: u8, say: fn(Report) -> Report) {
    let some = tx.allocations.iter().filter(|_| random.u8(..odds) == 0);
    rules::apply_reports(tx, &some.map(|it| say(Report::new(it.id))).collect::<Vec<_>>());
}

/// Something that a host, an agent, the watcher or a machine does. It may be refused.
fn happen(tx: &mut Tx, job: JobKey, random: &mut fastrand::Rng) -> Result<()> {
    let deployment = tx.latest_deployment(job).map(|it| it.id).unwrap_or_default();
    let (name, group) = (tx.jobs[job].name.clone(), GROUPS[random.usize(..2)]);
    let machine = MACHINES[random.usize(..MACHINES.len())];
    let there = |it: &AllocationRecord| it.machine_name.as_str() == machine && !it.status.is_terminal();
    match random.u8(..44) {
        0..6 => submit(tx, random),
        6..16 => report(tx, random, 1, |it| it.health(Health::Healthy)),
        16..18 => report(tx, random, 2, |it| it.health(Health::Healthy)),
        18 => report(tx, random, 5, |it| it.health(Health::Unhealthy)),
        19..22 => report(tx, random, 4, |it| it.status(ClientStatus::Failed).health(Health::Unhealthy)),
        22 => report(tx, random, 6, |it| it.status(ClientStatus::Complete)),
        23..26 => edit(tx, |it| it.status == ClientStatus::Failed, |it| it.reschedule = true),
        26..29 => _ = commands::promote(tx, deployment, None)?,
        29 => _ = commands::promote(tx, deployment, Some(&[group.into()]))?,
        30 => _ = commands::pause(tx, deployment)?,
        31..33 => _ = commands::resume(tx, deployment)?,
        33 => _ = commands::fail(tx, deployment)?,
        34 => _ = jobs::scale(tx, &name, group, random.u32(..7))?,
        35 if random.bool() => _ = jobs::stop(tx, &name)?,
        35 => {
            // An unknown allocation after known ones: what was written must be undone.
            let own = tx.allocations.iter().filter(|it| it.deployment == Some(deployment));
            let own: Vec<_> = own.map(|it| it.id).collect();
            commands::set_health(tx, deployment, &own, &[Default::default()])?;
        }
        36..38 => {
            machines::set_down(tx, &machine.into())?;
            edit(tx, |it| there(it), AllocationRecord::lose);
        }
        38..40 => {
            machines::drain(tx, &machine.into(), None)?;
            edit(tx, |it| there(it) && random.bool(), |it| it.migrate = true);
        }
        _ => {
            let taken = tx.allocations.iter().filter(|it| there(it)).count() as u64;
            register(tx, machine, random.u64(3..9).max(taken))?;
            machines::uncordon(tx, &machine.into())?;
        }
    }
    Ok(())
}

impl History {
    pub(super) fn new(seed: u64) -> Self {
        let (mut store, mut random) = (Store::default(), fastrand::Rng::with_seed(seed));
        let now = Timestamp::from_unix_nanos(1);
        let job = rules::write(&mut store, now, |tx| {
            for name in MACHINES.iter() {
                register(tx, name, 6).unwrap();
            }
            submit(tx, &mut random);
            tx.jobs.last_id()
        });
        store.commit_turn();
        Self {
            store,
            job,
            now,
            random,
            was_short: false,
            fitter: Fitter::new(None),
            memo: Memo::default(),
            observed: 0,
        }
    }

    /// What the reconciler would do now.
    pub(super) fn plan(&mut self) -> JobPlan {
        for change in self.store.changes().iter().skip(self.observed) {
            match change {
                Change::Allocation(id, _) => self.memo.note_allocation(&self.store.allocations[*id]),
                Change::Version(..) => self.memo = Memo::default(),
                _ => {}
            }
        }
        self.observed = self.store.changes().len();
        reconcile(&self.store, self.job, self.now, &mut self.memo, &mut self.fitter)
    }

    /// Lets a few seconds pass, and one thing happen.
    pub(super) fn advance(&mut self) {
        self.now = self.now + Duration::from_secs(self.random.u64(..5));
        if self.random.u8(..5) >= 2 {
            return drop(rules::try_write(&mut self.store, self.now, |tx| {
                happen(tx, self.job, &mut self.random)
            }));
        }
        let plan = self.plan();
        let limit = if self.random.u8(..8) == 0 { self.random.usize(..4) } else { usize::MAX };
        rules::write(&mut self.store, self.now, |tx| {
            let evaluation = rules::evaluate(tx, self.job, Trigger::JobRegister);
            let mut run = Run::begin(tx, evaluation, plan);
            run.apply(tx, &mut self.fitter, limit);
            self.was_short |= !run.shortfalls.is_empty();
            if run.remaining() == 0 {
                run.finish(tx);
            }
        });
    }

    pub(super) fn undo_turn(&mut self) {
        self.store.undo_turn();
        self.fitter.clear();
    }

    pub(super) fn end_turn(&mut self) {
        self.store.commit_turn();
        (self.memo, self.observed) = (Memo::default(), 0);
    }
}
