//! Tests of what happens between the slices of a long plan.

use std::sync::Arc;

use crate::control::{Controller, Turn};
use crate::fit::Fitter;
use crate::model::job::{Group, Task};
use crate::model::{Capacity, DeploymentId, Job, Profile, Timestamp};
use crate::rollout::commands;
use crate::scheduler::{Evacuator, Scheduler, jobs, machines};
use crate::store::{Store, Tx};

const COUNT: u32 = 4500;
const NOW: Timestamp = Timestamp::from_unix_nanos(1);

fn job(user: &str, count: u32) -> Arc<Job> {
    let task = Task { user: user.into(), ..Task::new("main", "test") };
    Job::new("app", [Group::new("web", count, [task])]).into()
}

struct Bench {
    store: Store,
    scheduler: Scheduler,
    evacuator: Evacuator,
}

impl Bench {
    /// The first slice of a job has been placed.
    fn begun() -> Self {
        let scheduler = Scheduler::new(Fitter::new(None));
        let mut bench = Self { store: Store::default(), scheduler, evacuator: Evacuator::new(false) };
        bench.turn(|tx| {
            let profile = Arc::new(Profile::new(Capacity::new(1 << 30, 1 << 30, 1 << 30), ["test"]));
            for name in ["m0", "m1"] {
                machines::register(tx, name.into(), profile.clone()).unwrap();
            }
            jobs::submit(tx, job("a", COUNT)).unwrap();
        });
        assert_eq!(bench.live().len(), 2000);
        bench
    }

    /// A command, and then at most one slice.
    fn turn(&mut self, command: impl FnOnce(&mut Tx)) {
        let (random, notices) = (&mut fastrand::Rng::with_seed(0), &mut Vec::new());
        let mut turn = Turn { store: &mut self.store, now: NOW, random, notices, budget: usize::MAX };
        let mut observe = |turn: &mut Turn, scheduler: &mut Scheduler| {
            for it in turn.store.changes().iter() {
                self.evacuator.observe(turn.store, it, NOW);
            }
            self.evacuator.step(turn);
            for it in turn.store.changes().iter() {
                scheduler.observe(turn.store, it, NOW);
            }
            turn.store.commit_turn();
        };
        turn.write(command);
        observe(&mut turn, &mut self.scheduler);
        turn.budget = 1;
        self.scheduler.step(&mut turn);
        observe(&mut turn, &mut self.scheduler);
    }

    /// Runs the command and then the scheduler to its end, and returns what is live.
    fn after(&mut self, command: impl FnOnce(&mut Tx)) -> Vec<(u32, u64)> {
        self.turn(command);
        while self.scheduler.deadline().is_some() {
            self.turn(|_| {});
        }
        assert!(self.store.evaluations.iter().all(|it| !it.status.is_open()));
        self.live()
    }

    /// The live allocations' name indexes and versions.
    fn live(&self) -> Vec<(u32, u64)> {
        let live = self.store.allocations.iter().filter(|it| it.is_live());
        let mut live: Vec<_> = live.map(|it| (it.index, self.store.versions[it.version].number)).collect();
        live.sort_unstable();
        live
    }
}

fn whole() -> Vec<(u32, u64)> {
    (0..COUNT).map(|index| (index, 0)).collect()
}

#[test]
fn a_newer_version_ends_the_plan_of_the_older() {
    let live = Bench::begun().after(|tx| _ = jobs::submit(tx, job("b", 2500)));
    assert!(live.into_iter().eq((0..2500).map(|index| (index, u64::from(index >= 2000)))));
}

#[test]
fn a_pause_holds_the_rest_until_it_is_resumed() {
    let mut bench = Bench::begun();
    assert_eq!(bench.after(|tx| _ = commands::pause(tx, DeploymentId(1)).unwrap()).len(), 2000);
    assert_eq!(bench.after(|tx| _ = commands::resume(tx, DeploymentId(1)).unwrap()), whole());
}

#[test]
fn a_stop_or_a_purge_places_no_more() {
    for end in [jobs::stop, jobs::purge] {
        let mut bench = Bench::begun();
        assert_eq!(bench.after(|tx| _ = end(tx, &"app".into()).unwrap()), []);
        assert_eq!(bench.store.allocations.len(), 2000);
    }
}

#[test]
fn a_machine_that_is_lost_meanwhile_gets_no_more() {
    let mut bench = Bench::begun();
    assert_eq!(bench.after(|tx| _ = machines::set_down(tx, &"m0".into()).unwrap()), whole());
    assert_eq!(bench.store.load(bench.store.machine(&"m1".into()).unwrap().id).live.len() as u32, COUNT);
}

#[test]
fn a_scheduler_that_starts_again_finishes_the_plan() {
    let mut bench = Bench::begun();
    bench.scheduler.reset(&bench.store, NOW);
    assert_eq!(bench.after(|_| {}), whole());
    assert_eq!(bench.store.deployments[DeploymentId(1)].group("web").unwrap().desired_total, COUNT);
}
