//! Allocations whose templates have changed take turns to restart.

use fleetcore::job::{Group, HealthCheck};
use fleetcore::{
    AllocationId, ClientStatus, DeploymentStatus, Engine, Health, Job, JobType, Report, TaskState, TaskStatus,
};

use crate::world::{JOB, World, job, typed};

fn paced(revision: &str, max_parallel: u32) -> Job {
    job(revision, 4, |it: &mut Group| {
        (it.update.health_check, it.update.max_parallel) = (HealthCheck::Checks, max_parallel);
    })
}

impl World {
    fn report_task(&self, id: AllocationId, status: TaskStatus, outdated: bool) {
        let mut state = TaskState::new("main", status);
        state.outdated = outdated;
        self.report(Report::new(id).status(ClientStatus::Running).task(state));
    }

    fn start_pending(&self) {
        for it in self.live().iter().filter(|it| it.status == ClientStatus::Pending) {
            self.report_task(it.id, TaskStatus::Running, false);
        }
    }

    /// The name indexes of those whose turn it is.
    fn turns(&self) -> Vec<u32> {
        self.live().iter().filter(|it| it.may_restart).map(|it| it.index).collect()
    }

    fn finish_restarts(&self) {
        for it in self.live().iter().filter(|it| it.may_restart) {
            self.report_task(it.id, TaskStatus::Running, false);
        }
    }
}

/// A healthy job, all of whose tasks have just become outdated.
fn outdated(job: Job) -> World {
    let world = World::new();
    world.submit(job);
    world.start_pending();
    world.pass(20);
    for it in world.live() {
        world.report_task(it.id, TaskStatus::Running, true);
    }
    world
}

#[test]
fn the_next_goes_when_one_has_been_well_for_min_healthy_time() {
    for (max_parallel, story) in [(1, "[0] [1] [2] [3] []"), (3, "[0, 1, 2] [3] []"), (0, "[0, 1, 2, 3] []")]
    {
        let world = outdated(paced("a", max_parallel));
        let mut turns = vec![world.turns()];
        while !world.turns().is_empty() {
            world.finish_restarts();
            world.pass(9);
            assert_eq!(Some(&world.turns()), turns.last());
            world.pass(1);
            turns.push(world.turns());
        }
        assert_eq!(Vec::from_iter(turns.iter().map(|it| format!("{it:?}"))).join(" "), story);
    }
}

#[test]
fn a_value_that_breaks_the_task_reaches_one_allocation_until_it_is_mended() {
    let world = outdated(paced("a", 1));
    world.report_task(world.id(0, 0), TaskStatus::Pending, false);
    world.pass(3600);
    let world = World(Engine::builder().manual_clock().import(world.export().unwrap()).open().unwrap());
    world.pass(3600);
    assert_eq!(world.turns(), [0]);
    world.finish_restarts();
    world.pass(10);
    assert_eq!(world.turns(), [1]);
}

#[test]
fn so_does_one_that_fails_the_allocation_and_its_replacement() {
    let world = outdated(paced("a", 1));
    world.crash(world.id(0, 0));
    world.pass(60);
    world.report_task(world.id(0, 0), TaskStatus::Pending, false);
    world.pass(3600);
    assert_eq!(world.turns(), [0; 0]);
    // One that is not well has nothing to lose.
    world.report_task(world.id(0, 0), TaskStatus::Pending, true);
    assert_eq!(world.turns(), [0]);
}

#[test]
fn a_drain_and_the_restarts_share_the_group_s_budget() {
    let world = outdated(paced("a", 1));
    let machine = world.live()[3].machine.clone();
    world.machines().drain(machine.clone(), None).unwrap();
    for _ in 0..20 {
        let live = world.live();
        let away = live.iter().filter(|it| it.may_restart || it.health == Health::Unset).count();
        assert!(away + 4 - live.len() <= 1, "{live:#?}");
        world.report_stops();
        world.start_pending();
        world.finish_restarts();
        world.pass(5);
    }
    assert!(world.live().iter().all(|it| it.machine != machine && !it.tasks[0].outdated && !it.may_restart));
}

#[test]
fn a_rollout_replaces_what_a_restart_has_broken() {
    let world = outdated(paced("a", 1));
    world.report_task(world.id(0, 0), TaskStatus::Pending, false);
    world.pass(600);
    world.submit(paced("b", 1));
    for _ in 0..20 {
        world.report_stops();
        world.start_pending();
        world.finish_restarts();
        world.pass(5);
        assert!(world.live().iter().filter(|it| it.may_restart || it.health == Health::Unset).count() <= 1);
    }
    assert_eq!(
        (world.status(), &*world.picture()),
        (DeploymentStatus::Successful, "0@v1+ 1@v1+ 2@v1+ 3@v1+")
    );
}

#[test]
fn a_rollout_waits_for_the_restart_of_one_that_it_has_placed() {
    let world = World::new();
    world.submit(paced("a", 1));
    world.start_pending();
    world.pass(20);
    world.submit(paced("b", 1));
    world.start_pending();
    world.report_task(world.id(0, 1), TaskStatus::Running, true);
    world.pass(60);
    assert_eq!(world.picture(), "0@v1+ 1@v0+ 2@v0+ 3@v0+");
    world.finish_restarts();
    world.pass(12);
    assert_eq!(world.picture(), "0@v1+ 1@v1 2@v0+ 3@v0+");
}

#[test]
fn batch_work_restarts_at_once_and_a_system_job_in_turns() {
    assert_eq!(outdated(typed(JobType::Batch, JOB, "a", 3, |_| {})).turns(), [0, 1, 2]);
    let checked = |it: &mut Group| it.update.health_check = HealthCheck::Checks;
    assert_eq!(outdated(typed(JobType::System, JOB, "a", 1, checked)).turns().len(), 1);
}
