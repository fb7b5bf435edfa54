//! The faults that mixed runs have found, each as the shortest story that shows it.

use fleetcore::job::{Disconnect, Group, Step};
use fleetcore::*;

use crate::world::{JOB, World, job, seconds, typed};

fn waits(group: &mut Group) {
    group.set_disconnect(Disconnect::new(seconds(3600), false));
}

fn canaries(world: &World) -> Vec<Allocation> {
    world.live().into_iter().filter(|it| it.canary).collect()
}

fn with_system_canary(rooms: &[u64]) -> (World, Allocation) {
    let world = World::with(Engine::builder(), rooms);
    world.roll_out(typed(JobType::System, JOB, "1", 1, |_| {}));
    world.submit(typed(JobType::System, JOB, "2", 1, |group| group.update.canary = 1));
    let canary = canaries(&world).remove(0);
    (world, canary)
}

#[test]
fn a_system_canary_that_goes_is_followed_by_another() {
    let (world, canary) = with_system_canary(&[1, 1]);
    world.machines().set_down(canary.machine).unwrap();
    assert_eq!(world.picture(), "0@v1c");

    let (world, canary) = with_system_canary(&[1]);
    world.allocations().replace(canary.id).unwrap();
    assert_eq!(world.picture(), "0@v1c");
}

#[test]
fn a_canary_on_a_machine_that_is_down_earns_no_promotion() {
    let world = World::with(Engine::builder(), &[1, 1]);
    world.roll_out(job("1", 1, waits));
    world.roll_out(job("2", 1, |group| {
        waits(group);
        group.update.canary = 1;
    }));
    assert!(world.deployment().needs_promotion);
    world.machines().set_down(canaries(&world).remove(0).machine).unwrap();
    assert!(!world.deployment().needs_promotion);
    assert!(world.deployments().promote(world.deployment().id).is_err());
}

#[test]
fn an_old_allocation_does_not_stop_for_a_replacement_on_a_machine_that_is_down() {
    let world = World::with(Engine::builder(), &[1, 1]);
    world.roll_out(job("1", 1, waits));
    world.submit(job("2", 1, |group| {
        waits(group);
        group.update.max_surge = 1;
    }));
    let (new, rollout) = (world.allocation(world.id(0, 1)), world.deployment().id);
    world.deployments().pause(rollout).unwrap();
    world.judge(new.id, Health::Healthy);
    world.machines().set_down(new.machine).unwrap();
    world.deployments().resume(rollout).unwrap();
    world.pass(5);
    assert_eq!(world.picture(), "0@v0+ 0@v1+");
}

#[test]
fn an_allocation_that_is_waited_for_counts_towards_its_step() {
    let world = World::with(Engine::builder(), &[1; 3]);
    world.roll_out(job("1", 2, waits));
    world.submit(job("2", 2, |group| {
        waits(group);
        (group.update.max_parallel, group.update.steps) = (2, vec![Step::Percent(50), Step::Approval]);
    }));
    world.machines().set_down(world.allocation(world.id(0, 1)).machine).unwrap();
    world.jobs().evaluate(JOB).unwrap();
    assert_eq!(world.picture(), "0@v1 1@v0+");
}

#[test]
fn an_update_in_place_does_not_lift_a_services_budget_for_evictions() {
    let world = World::with(Engine::builder(), &[1, 1]);
    world.roll_out(job("1", 2, |_| {}));
    for it in world.live() {
        world.report(Report::new(it.id).status(ClientStatus::Running));
    }
    world.submit(job("1", 3, |_| {}));
    let mut daemon = typed(JobType::System, "daemon", "1", 1, |_| {});
    daemon.priority = 90;
    world.submit(daemon);
    assert_eq!(world.picture(), "0@v1 1@v1");
}
