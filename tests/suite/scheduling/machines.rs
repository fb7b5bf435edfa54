//! Machines that are full, silent, lost or draining.

use fleetcore::Health::Healthy;
use fleetcore::job::{Affinity, Constraint};
use fleetcore::providers::SimulatedRunner;
use fleetcore::{
    ClientStatus, DeploymentStatus, Engine, Error, Evaluation, EvaluationStatus, Job, MachineId, Readiness,
};

use crate::world::{JOB, World, job, profile, seconds};

/// The job fills `m0`, and `spare` is empty.
fn with_spare(world: World, job: Job) -> World {
    world.roll_out(job);
    world.machines().register("spare", profile(20)).unwrap();
    world
}

fn one_machine(room: u64) -> World {
    World::with(Engine::builder(), &[room])
}

fn load(world: &World, machine: &str) -> u32 {
    world.machines().get(machine).unwrap().allocations
}

fn blocked(world: &World) -> Vec<Evaluation> {
    world.all_evaluations().into_iter().filter(|it| it.status == EvaluationStatus::Blocked).collect()
}

#[test]
fn what_does_not_fit_leaves_one_blocked_evaluation_that_says_why() {
    let world = World::with(Engine::builder(), &[9, 9]);
    let mut small = profile(9);
    small.capacity.memory_mib = 880;
    world.machines().register("small", small).unwrap();
    let picky = job("a", 5, |it| it.constraints.push(Constraint::new("${node.unique.id}", "=", "small")));
    world.submit(picky.clone());
    world.roll_out(picky);
    let [waiting] = &blocked(&world)[..] else { panic!("{:?}", blocked(&world)) };
    assert_eq!(waiting.description, "created to place remaining allocations");
    assert_eq!((&world.jobs().get(JOB).unwrap().shortfalls, world.live().len()), (&waiting.shortfalls, 2));
    assert_eq!(
        waiting.shortfalls[0].to_string(),
        "group \"web\" has 3 unplaced: constraint \"${node.unique.id} = small\" removed 2 machines; \
         memory ran out on 1 machine: 300 MiB needed, and the closest is 20 MiB short"
    );
}

#[test]
fn a_blocked_evaluation_runs_again_whenever_there_may_be_room() {
    let world = World::with(Engine::builder(), &[1, 1, 1]);
    world.submit(Job::new("other", job("a", 1, |_| {}).groups));
    world.machines().cordon("m1").unwrap();
    world.machines().set_down("m2").unwrap();
    world.submit(job("a", 5, |_| {}));
    let openings: [&dyn Fn() -> fleetcore::Result<fleetcore::Commit>; 5] = [
        &|| world.machines().uncordon("m1"),
        &|| world.machines().register("m2", profile(1)),
        &|| world.machines().register("m3", profile(1)),
        &|| world.machines().register("m3", profile(2)),
        &|| world.jobs().stop("other"),
    ];
    for (placed, open) in openings.iter().enumerate() {
        assert_eq!(
            (world.live().len(), blocked(&world)[0].shortfalls[0].unplaced),
            (placed, 5 - placed as u32)
        );
        open().unwrap();
    }
    assert_eq!((world.live().len(), blocked(&world)), (5, vec![]));
    assert_eq!(world.jobs().get(JOB).unwrap().shortfalls, []);
}

#[test]
fn the_best_machine_of_all_wins_and_ties_go_to_the_lowest_id() {
    let world = World::with(Engine::builder(), &[50; 200]);
    for id in ["z-snug", "y-snug"] {
        world.machines().register(id, profile(1)).unwrap();
    }
    world.submit(job("a", 3, |_| {}));
    let machines: Vec<_> = world.live().into_iter().map(|it| it.machine).collect();
    assert_eq!(machines, ["y-snug", "z-snug", "m0"].map(MachineId::from));
}

#[test]
fn allocations_on_a_down_or_removed_machine_are_replaced_whatever_the_policy() {
    for removed in [false, true] {
        let world = with_spare(one_machine(2), job("a", 2, |it| it.reschedule.unlimited = false));
        let lost = world.id(0, 0);
        if removed { world.machines().remove("m0") } else { world.machines().set_down("m0") }.unwrap();
        assert_eq!((world.picture().as_str(), load(&world, "spare")), ("0@v0 1@v0", 2));
        let lost = world.allocation(lost);
        assert_eq!((lost.status, lost.next), (ClientStatus::Lost, Some(world.id(0, 0))));
        assert_eq!(lost.desired_description, "alloc is lost since its node is down");
    }
}

#[test]
fn a_lost_allocation_is_replaced_when_room_appears_however_the_deployment_stands() {
    type Hold = fn(&World);
    let holds: [(u32, Hold, &str); 3] = [
        (0, |it| _ = it.deployments().pause(it.deployment().id).unwrap(), "0@v1 1@v1"),
        (0, |it| _ = it.deployments().fail(it.deployment().id).unwrap(), "0@v0 1@v0"),
        (1, |_| {}, "0@v0 0@v1c 1@v0"),
    ];
    for (canary, hold, picture) in holds {
        let world = one_machine(3);
        world.roll_out(job("a", 2, |_| {}));
        world.submit(job("b", 2, |it| it.update.canary = canary));
        hold(&world);
        world.machines().set_down("m0").unwrap();
        world.pass(300);
        assert_eq!(world.picture(), "");
        world.machines().register("m1", profile(3)).unwrap();
        assert_eq!(world.picture(), picture);
    }
}

#[test]
fn a_drain_moves_at_the_pace_of_healthy_replacements() {
    let world = with_spare(one_machine(5), job("a", 5, |it| it.migrate.max_parallel = 2));
    let first = world.id(0, 0);
    world.machines().drain("m0", None).unwrap();
    world.pass(3000);
    assert_eq!(world.allocation(first).desired_description, "alloc is being migrated");
    for left in [3, 1] {
        assert_eq!((load(&world, "m0"), world.live().len()), (left, 5));
        assert!(world.machines().get("m0").unwrap().draining);
        world.report_undecided(Healthy);
    }
    world.report_stops();
    let machine = world.machines().get("m0").unwrap();
    assert_eq!((machine.allocations, machine.draining, machine.eligible), (0, false, false));
    assert_eq!((world.deployment().job_version, world.status()), (0, DeploymentStatus::Successful));
}

#[test]
fn with_a_runner_a_drain_is_paced_by_the_migrate_settings() {
    let world = World::with(Engine::builder().runner(SimulatedRunner::new()), &[3]);
    let world = with_spare(world, job("a", 3, |it| it.migrate.min_healthy_time = seconds(20)));
    world.machines().drain("m0", None).unwrap();
    world.pass(39);
    assert_eq!(load(&world, "m0"), 1);
    world.pass(1);
    assert!(!world.machines().get("m0").unwrap().draining);
}

#[test]
fn the_deadline_of_a_drain_moves_the_rest() {
    let world = with_spare(one_machine(4), job("a", 4, |_| {}));
    world.machines().drain("m0", Some(seconds(100))).unwrap();
    world.pass(99);
    assert_eq!(load(&world, "m0"), 3);
    world.pass(1);
    assert_eq!((load(&world, "m0"), load(&world, "spare")), (0, 4));
}

#[test]
fn uncordoning_ends_a_drain() {
    let world = with_spare(one_machine(4), job("a", 4, |_| {}));
    world.machines().drain("m0", Some(seconds(100))).unwrap();
    world.machines().uncordon("m0").unwrap();
    world.report_undecided(Healthy);
    world.pass(200);
    assert_eq!(load(&world, "m0"), 3);
    world.machines().drain("m0", None).unwrap();
    assert_eq!(load(&world, "m0"), 2);
}

#[test]
fn a_drain_with_nowhere_to_go_takes_only_what_the_group_can_spare() {
    let world = one_machine(3);
    world.roll_out(job("a", 3, |_| {}));
    world.machines().drain("m0", None).unwrap();
    world.pass(3000);
    assert_eq!(world.picture(), "1@v0+ 2@v0+");
    assert_eq!(blocked(&world)[0].shortfalls[0].reasons, ["1 machine is draining"]);
    world.machines().register("m1", profile(3)).unwrap();
    while world.report_undecided(Healthy) > 0 {}
    assert_eq!(load(&world, "m1"), 3);
}

#[test]
fn a_silent_machine_goes_down_and_must_register_again() {
    let world = World::with(Engine::builder().configure(|it| it.heartbeat_ttl = seconds(30)), &[1, 9]);
    world.roll_out(job("a", 1, |_| {}));
    let beat =
        |ids: &[&str]| world.machines().heartbeat(ids.iter().map(|id| (*id).into()).collect()).unwrap();
    let readiness = || world.machines().get("m0").unwrap().readiness;
    let index = world.changes(0, 0).unwrap().index;
    world.pass(29);
    assert_eq!(beat(&["m0", "m1", "stranger"]), ["stranger".into()]);
    world.pass(29);
    beat(&["m1"]);
    assert_eq!((readiness(), world.changes(0, 0).unwrap().index), (Readiness::Ready, index));
    // Another change to the machine is no sign of life.
    world.machines().cordon("m0").unwrap();
    world.pass(1);
    assert_eq!((readiness(), load(&world, "m1")), (Readiness::Down, 1));
    assert_eq!(beat(&["m0"]), ["m0".into()]);
    world.machines().register("m0", profile(1)).unwrap();
    world.pass(29);
    assert_eq!(readiness(), Readiness::Ready);
}

#[test]
fn without_a_time_to_live_no_heartbeat_is_needed() {
    let world = World::new();
    world.pass(1_000_000);
    assert_eq!(world.machines().get("m0").unwrap().readiness, Readiness::Ready);
    assert!(matches!(world.machines().heartbeat(vec!["m0".into()]), Err(Error::Disabled(_))));
}

#[test]
fn the_same_machines_are_chosen_with_any_number_of_scoring_threads() {
    let chosen = |threads| {
        let engine = Engine::builder().configure(|it| it.scoring_threads = threads).open().unwrap();
        // Fewer machines than this are examined on one thread.
        let machines = (0..2048).map(|number| {
            let mut profile = profile(2 + number % 7);
            profile.class = (number % 5).to_string();
            fleetcore::Registration::new(format!("m{number}"), profile)
        });
        engine.machines().register_all(machines.collect()).unwrap();
        let job = job("a", 500, |group| {
            group.constraints.push(Constraint::new("${node.class}", "!=", "0"));
            group.affinities.push(Affinity::new(Constraint::new("${node.class}", "=", "3"), 50));
        });
        engine.jobs().submit(job).unwrap();
        Vec::from_iter(World(engine).live().into_iter().map(|it| it.machine))
    };
    let alone = chosen(1);
    assert_eq!(alone.len(), 500);
    assert_eq!([chosen(2), chosen(5)], [alone.clone(), alone]);
}
