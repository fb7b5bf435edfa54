//! A singleton's replacement waits for the old copy however long that takes, and for nothing else.

use fleetcore::job::Disconnect;
use fleetcore::{AllocationId, Engine, Interest, Job, Topic};

use crate::world::{World, job, profile, seconds};

const HOUR: u64 = 3600;

fn singleton(revision: &str) -> Job {
    job(revision, 1, |it| it.set_disconnect(Disconnect::new(seconds(12 * HOUR), false)))
}

/// The old copy is stopping on `m0`, and its replacement waits on `m1`. There is no runner.
fn updating() -> (World, AllocationId) {
    let world = World::with(Engine::builder(), &[1]);
    world.roll_out(singleton("a"));
    let old = world.id(0, 0);
    world.machines().register("m1", profile(1)).unwrap();
    world.machines().cordon("m0").unwrap();
    world.submit(singleton("b"));
    (world, old)
}

fn is_assigned(world: &World) -> bool {
    !world.machines().assignments("m1").unwrap().items.is_empty()
}

#[test]
fn the_wait_for_a_machine_that_is_cut_off_outlasts_the_retention() {
    for is_updated_again in [false, true] {
        let (world, _) = updating();
        if is_updated_again {
            let between = world.id(0, 1);
            world.submit(singleton("c"));
            world.complete(between);
        }
        world.machines().set_down("m0").unwrap();
        world.pass(12 * HOUR - 1);
        assert!(!is_assigned(&world), "{is_updated_again}");
        world.pass(1);
        assert!(is_assigned(&world));
        world.pass(3 * HOUR);
        assert_eq!(world.allocations().list(fleetcore::Filter::all()).unwrap().items.len(), 1);
    }
}

#[test]
fn a_stop_that_is_never_reported_is_given_up_after_lost_after_with_an_event() {
    let (world, old) = updating();
    let events = world.subscribe(Interest::topics([Topic::Allocations]).machine("m1")).unwrap();
    world.pass(12 * HOUR - 1);
    assert!(!is_assigned(&world) && events.try_next().unwrap().is_none());
    world.pass(2 * HOUR);
    assert!(is_assigned(&world) && events.try_next().unwrap().is_some());
    assert!(world.allocations().get(old).is_err());
}

#[test]
fn a_copy_that_no_agent_was_given_needs_no_report() {
    let (world, old) = updating();
    world.submit(singleton("c"));
    assert!(!is_assigned(&world));
    world.complete(old);
    assert!(is_assigned(&world));
}

#[test]
fn a_replacement_is_held_back_while_its_own_machine_is_down() {
    let (world, _) = updating();
    world.machines().set_down("m1").unwrap();
    assert!(!is_assigned(&world));
}

#[test]
fn a_surge_that_has_a_verdict_stays_assigned_while_the_old_copy_stops() {
    let surging = |revision| {
        let mut job = singleton(revision);
        job.groups[0].update.max_surge = 1;
        job
    };
    let world = World::with(Engine::builder(), &[1]);
    world.roll_out(surging("a"));
    world.machines().register("m1", profile(1)).unwrap();
    world.roll_out(surging("b"));
    assert_eq!(world.picture(), "0@v1+");
    assert!(is_assigned(&world));
}
