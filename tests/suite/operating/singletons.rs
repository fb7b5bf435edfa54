//! A host's own agent is not given a singleton's replacement while the old copy may run.

use fleetcore::job::Disconnect;
use fleetcore::{AllocationId, Interest, Job, Subscription, Topic};

use crate::world::{World, job, profile, seconds};

fn singleton(revision: &str) -> Job {
    let mut disconnect = Disconnect::default();
    (disconnect.lost_after, disconnect.replace) = (seconds(3600), false);
    job(revision, 1, |it| it.set_disconnect(disconnect))
}

/// The old copy is stopping on `m0`, and the subscription is that of the agent of its replacement on `m1`.
fn moving(is_update: bool) -> (World, AllocationId, Subscription) {
    let world = World::with(fleetcore::Engine::builder(), &[1]);
    world.roll_out(singleton("a"));
    let old = world.id(0, 0);
    world.machines().register("m1", profile(1)).unwrap();
    if is_update {
        world.machines().cordon("m0").unwrap();
        world.submit(singleton("b"));
    } else {
        world.machines().drain("m0", None).unwrap();
    }
    assert_eq!(world.machines_of("app"), ["m1"]);
    let events = world.subscribe(Interest::topics([Topic::Allocations]).machine("m1")).unwrap();
    (world, old, events)
}

fn is_assigned(world: &World) -> bool {
    !world.machines().assignments("m1").unwrap().items.is_empty()
}

fn stopping(world: &World) -> Vec<AllocationId> {
    world.machines().assignments("m0").unwrap().stopping
}

#[test]
fn it_comes_with_an_event_when_the_old_copy_is_reported_stopped() {
    for is_update in [true, false] {
        let (world, old, events) = moving(is_update);
        assert!(!is_assigned(&world) && events.try_next().unwrap().is_none());
        assert_eq!(stopping(&world), [old]);
        world.complete(old);
        assert!(is_assigned(&world) && events.try_next().unwrap().is_some());
        assert_eq!(stopping(&world), []);
    }
}

#[test]
fn if_the_old_machine_is_cut_off_it_comes_after_lost_after() {
    let (world, _, events) = moving(false);
    world.machines().set_down("m0").unwrap();
    world.pass(3599);
    assert!(!is_assigned(&world) && events.try_next().unwrap().is_none());
    world.pass(1);
    assert!(is_assigned(&world) && events.try_next().unwrap().is_some());
}

#[test]
fn a_machine_that_returns_must_still_say_that_it_has_stopped() {
    let (world, old, _) = moving(false);
    world.machines().set_down("m0").unwrap();
    world.machines().register("m0", profile(1)).unwrap();
    world.pass(60);
    assert!(!is_assigned(&world));
    assert_eq!(stopping(&world), [old]);
    world.complete(old);
    assert!(is_assigned(&world));
    assert_eq!(stopping(&world), []);
    world.import_own_export();
}

#[test]
fn no_report_is_awaited_for_a_lost_allocation_that_is_no_singleton() {
    let world = World::with(fleetcore::Engine::builder(), &[1]);
    world.roll_out(job("a", 1, |_| {}));
    world.machines().set_down("m0").unwrap();
    world.pass(1);
    world.machines().register("m0", profile(1)).unwrap();
    assert_eq!(stopping(&world), []);
}
