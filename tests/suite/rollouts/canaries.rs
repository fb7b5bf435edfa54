//! Canaries with the built-in scheduler, when things go wrong around them.

use fleetcore::DeploymentStatus::{Cancelled, Paused, Running, Successful};
use fleetcore::Health::{Healthy, Unhealthy};
use fleetcore::job::Group;
use fleetcore::{Engine, Job};

use crate::world::{JOB, World, job, profile};

fn canaried(revision: &str, count: u32, canaries: u32) -> Job {
    job(revision, count, |group| group.update.canary = canaries)
}

fn automatic(revision: &str) -> Job {
    job(revision, 2, |group: &mut Group| (group.update.canary, group.update.auto_promote) = (2, true))
}

/// Version 0 fills `m0`, and the canaries of version 1 are on `m1`.
fn canaries_apart(first: Job, second: Job) -> World {
    let world = World::with(Engine::builder(), &[first.groups[0].count.into()]);
    world.roll_out(first);
    world.machines().register("m1", profile(10)).unwrap();
    world.submit(second);
    world
}

fn promote(world: &World) {
    world.deployments().promote(world.deployment().id).unwrap();
}

#[test]
fn a_crashed_canary_is_replaced_by_a_canary_and_nothing_old_stops() {
    for verdict in [Unhealthy, Healthy] {
        let world = canaries_apart(canaried("a", 3, 1), canaried("b", 3, 1));
        let crashed = world.id(0, 1);
        world.judge(crashed, verdict);
        world.crash(crashed);
        world.pass(29);
        assert_eq!(world.picture(), "0@v0+ 1@v0+ 2@v0+");
        world.pass(1);
        assert_eq!(world.allocation(world.id(0, 1)).previous, Some(crashed));
        world.report_undecided(Healthy);
        assert_eq!(world.picture(), "0@v0+ 0@v1c+ 1@v0+ 2@v0+");
        assert_eq!(world.deployment().groups[0].placed_canaries, 2);
        promote(&world);
        assert_eq!(world.picture(), "0@v1+ 1@v1 2@v0+");
    }
}

#[test]
fn draining_a_machine_of_unproven_canaries_wedges_nothing() {
    let world = canaries_apart(automatic("a"), automatic("b"));
    world.machines().register("m2", profile(10)).unwrap();
    world.machines().drain("m1", None).unwrap();
    world.report_stops();
    assert!(!world.machines().get("m1").unwrap().draining);
    assert_eq!(world.picture(), "0@v0+ 0@v1c 1@v0+ 1@v1c");
    assert_eq!(world.machines().get("m2").unwrap().allocations, 2);
    world.report_undecided(Healthy);
    assert_eq!((world.picture().as_str(), world.status()), ("0@v1+ 1@v1+", Successful));
}

#[test]
fn a_canary_that_is_placed_late_still_promotes() {
    let world = World::with(Engine::builder(), &[3]);
    world.roll_out(automatic("a"));
    world.roll_out(automatic("b"));
    world.pass(500);
    assert_eq!(world.picture(), "0@v0+ 0@v1c+ 1@v0+");
    world.machines().register("m1", profile(1)).unwrap();
    world.report_undecided(Healthy);
    assert_eq!((world.picture().as_str(), world.status()), ("0@v1+ 1@v1+", Successful));
}

#[test]
fn a_replaced_canary_does_not_stall_automatic_promotion() {
    let world = canaries_apart(automatic("a"), automatic("b"));
    world.judge(world.id(0, 1), Healthy);
    world.allocations().replace(world.id(0, 1)).unwrap();
    world.judge(world.id(1, 1), Healthy);
    assert_eq!((world.picture().as_str(), world.status()), ("0@v0+ 0@v1c 1@v0+ 1@v1c+", Running));
    world.report_undecided(Healthy);
    assert_eq!(world.status(), Successful);
}

#[test]
fn canaries_that_became_healthy_during_a_pause_promote_on_resuming() {
    let world = canaries_apart(automatic("a"), automatic("b"));
    world.deployments().pause(world.deployment().id).unwrap();
    world.report_undecided(Healthy);
    assert_eq!((world.status(), world.deployment().groups[0].promoted), (Paused, false));
    world.deployments().resume(world.deployment().id).unwrap();
    assert_eq!(world.status(), Successful);
}

#[test]
fn more_canaries_than_the_count_take_names_beyond_it() {
    let world = canaries_apart(canaried("a", 2, 3), canaried("b", 2, 3));
    assert_eq!(world.picture(), "0@v0+ 0@v1c 1@v0+ 1@v1c");
    while world.report_undecided(Healthy) > 0 {}
    assert_eq!(world.picture(), "0@v0+ 0@v1c+ 1@v0+ 1@v1c+ 2@v1c+");
    promote(&world);
    assert_eq!((world.picture().as_str(), world.status()), ("0@v1+ 1@v1+", Successful));
}

#[test]
fn a_newer_version_cancels_in_its_own_write_and_the_canaries_stop() {
    let world = canaries_apart(canaried("a", 2, 1), canaried("b", 2, 1));
    let (superseded, canary) = (world.deployment().id, world.id(0, 1));
    let commit = world.jobs().submit(canaried("c", 2, 1)).unwrap();
    let it = world.deployments().get(superseded).unwrap();
    assert_eq!((it.status, it.modify_index, it.reverted_to), (Cancelled, commit.index, None));
    assert_eq!(it.description, "Cancelled due to newer version of job");
    assert_eq!(world.picture(), "0@v0+ 0@v2c 1@v0+");
    assert_eq!(world.allocation(canary).desired_description, "alloc not needed due to job update");
    world.deployments().fail(world.deployment().id).unwrap();
    assert_eq!(world.picture(), "0@v0+ 1@v0+");
}

#[test]
fn before_promotion_a_failed_old_allocation_comes_back_on_the_old_version() {
    let world = canaries_apart(canaried("a", 2, 1), canaried("b", 2, 1));
    world.crash(world.id(1, 0));
    world.pass(30);
    assert_eq!(world.picture(), "0@v0+ 0@v1c 1@v0");
}

#[test]
fn a_higher_count_waits_for_promotion_and_a_lower_one_does_not() {
    let world = canaries_apart(canaried("a", 3, 1), canaried("b", 2, 1));
    assert_eq!(world.picture(), "0@v0+ 0@v1c 1@v0+");
    world.roll_out(canaried("c", 4, 1));
    assert_eq!(world.picture(), "0@v0+ 0@v2c+ 1@v0+");
    promote(&world);
    while world.report_undecided(Healthy) > 0 {}
    assert_eq!((world.picture().as_str(), world.status()), ("0@v2+ 1@v2+ 2@v2+ 3@v2+", Successful));
}

#[test]
fn of_two_namesakes_the_older_version_goes_first() {
    let world = canaries_apart(canaried("a", 3, 2), canaried("b", 4, 2));
    world.report_undecided(Healthy);
    world.deployments().pause(world.deployment().id).unwrap();
    promote(&world);
    // One is surplus: among the canaries' namesakes, the highest.
    assert_eq!(world.picture(), "0@v0+ 0@v1+ 1@v1+ 2@v0+");
    let older = world.id(0, 0);
    world.submit(canaried("c", 4, 0));
    assert!(!world.allocation(older).is_live());
    assert_eq!(world.picture(), "0@v1+ 1@v1+ 2@v0+ 3@v2");
    assert_eq!(world.jobs().get(JOB).unwrap().allocations, 4);
}
