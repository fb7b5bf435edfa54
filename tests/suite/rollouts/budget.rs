//! A drain and a rollout at once, which share the group's budget for disruption.

use fleetcore::job::{Step, Update, Waves};
use fleetcore::providers::SimulatedRunner;
use fleetcore::{DeploymentStatus, Engine, Health, Job};

use crate::world::{World, job, profile, seconds};

const COUNT: u32 = 8;
type Pace = fn(&mut Update);

fn version(revision: &str, count: u32, pace: Pace) -> Job {
    job(revision, count, |group| {
        group.update.health_check = Default::default();
        pace(&mut group.update);
    })
}

/// The lower half of the group is on `m0`, the upper half on `m1`, and `m2` is empty.
fn two_full_machines(pace: Pace) -> World {
    let world = World::with(Engine::builder().runner(SimulatedRunner::new()), &[]);
    for (machine, count) in [("m0", COUNT / 2), ("m1", COUNT)] {
        world.machines().register(machine, profile(u64::from(COUNT / 2))).unwrap();
        world.submit(version("a", count, pace));
        world.pass(60);
    }
    world.machines().register("m2", profile(100)).unwrap();
    world
}

fn healthy(world: &World) -> u32 {
    world.live().iter().filter(|it| it.health == Health::Healthy).count() as u32
}

#[test]
fn together_they_take_no_more_away_than_the_freer_of_them_would() {
    let paces: [(&str, Pace, u32); 8] = [
        ("surge", |it| it.max_surge_percent = 50, 1),
        ("surge of all", |it| it.max_surge_percent = 100, 1),
        ("rolling", |_| {}, 1),
        ("rolling by three", |it| it.max_parallel = 3, 3),
        ("canaries", |it| (it.canary, it.auto_promote) = (3, true), 1),
        ("blue and green", |it| (it.canary, it.auto_promote) = (COUNT, true), 1),
        ("steps", |it| it.steps = vec![Step::Percent(25), Step::Bake(seconds(15)), Step::Percent(75)], 1),
        ("waves", |it| it.waves = Some(Waves::default()), 1),
    ];
    for (name, pace, most_away) in paces {
        // The drain begins this many seconds after the rollout.
        for lag in [-5_i64, 1, 12] {
            let world = two_full_machines(pace);
            for second in -5..160 {
                if second == 0 {
                    world.submit(version("b", COUNT, pace));
                }
                if second == lag {
                    world.machines().drain("m1", None).unwrap();
                }
                world.pass(1);
                assert!(
                    healthy(&world) >= COUNT - most_away,
                    "{name}, {lag}, at {second}: {}",
                    world.picture()
                );
            }
            let drained = world.machines().get("m1").unwrap();
            assert_eq!(
                (world.status(), drained.allocations),
                (DeploymentStatus::Successful, 0),
                "{name}, {lag}"
            );
        }
    }
}

#[test]
fn canaries_that_may_yet_be_given_up_are_nothing_to_spare() {
    let world = two_full_machines(|it| it.canary = 4);
    world.submit(version("b", COUNT, |it| it.canary = 4));
    world.pass(10);
    world.machines().drain("m1", None).unwrap();
    world.deployments().fail(world.deployment().id).unwrap();
    assert_eq!(healthy(&world), COUNT - 1);
}

#[test]
fn an_unhealthy_update_is_what_the_group_could_spare() {
    let world = World::with(Engine::builder(), &[3]);
    world.roll_out(job("a", 3, |_| {}));
    world.machines().register("m1", profile(9)).unwrap();
    world.submit(job("b", 3, |_| {}));
    world.judge(world.id(0, 1), Health::Unhealthy);
    world.machines().drain("m0", None).unwrap();
    assert_eq!(world.picture(), "0@v1- 1@v0+ 2@v0+");
    world.deployments().fail(world.deployment().id).unwrap();
    assert_eq!(healthy(&world), 1, "once the rollout has ended, the drain goes on: {}", world.picture());
}

#[test]
fn a_drain_stops_when_a_replacement_is_unhealthy_and_goes_on_when_that_has_moved_too() {
    let world = World::with(Engine::builder(), &[3]);
    world.roll_out(job("a", 3, |_| {}));
    world.machines().register("bad", profile(9)).unwrap();
    world.machines().drain("m0", None).unwrap();
    while world.report_undecided(Health::Unhealthy) > 0 {}
    world.pass(3600);
    assert_eq!(world.picture(), "0@v0- 1@v0+ 2@v0+");

    world.machines().register("good", profile(9)).unwrap();
    world.machines().drain("bad", None).unwrap();
    while world.report_undecided(Health::Healthy) > 0 {
        assert!(healthy(&world) >= 2, "{}", world.picture());
    }
    assert!(world.live().iter().all(|it| it.machine.as_str() == "good") && healthy(&world) == 3);
}

#[test]
fn a_long_drain_in_a_later_wave_holds_the_rollout_up_and_does_not_fail_it() {
    let pace: Pace = |it| {
        it.waves.insert(Waves::default()).attribute = "${node.unique.id}".into();
        (it.healthy_deadline, it.progress_deadline) = (seconds(20), seconds(25));
    };
    let world = two_full_machines(pace);
    world.submit(version("b", COUNT, pace));
    world.machines().drain("m1", None).unwrap();
    for _ in 0..160 {
        world.pass(1);
        assert!(healthy(&world) >= COUNT - 1, "{}", world.picture());
    }
    assert_eq!(world.status(), DeploymentStatus::Successful);
}

#[test]
fn a_rollout_begins_with_the_allocation_that_is_away_already() {
    let world = World::new();
    world.roll_out(job("a", 3, |_| {}));
    world.allocations().replace(world.id(2, 0)).unwrap();
    world.submit(job("b", 3, |_| {}));
    assert_eq!(world.picture(), "0@v0+ 1@v0+ 2@v1");
}

#[test]
fn a_version_that_comes_in_mid_rollout_leaves_the_last_serving_allocation_alone() {
    let world = World::new();
    world.roll_out(job("a", 2, |_| {}));
    world.submit(job("b", 2, |_| {}));
    world.report_undecided(Health::Healthy);
    world.submit(job("c", 2, |_| {}));
    assert_eq!(world.picture(), "0@v1+ 1@v2");
}
