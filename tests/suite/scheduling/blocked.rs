//! Jobs that wait for room: which of them run again, and in what order.

use fastrand::Rng;
use fleetcore::job::{Constraint, Network, PortRequest};
use fleetcore::{Engine, EvaluationStatus, Filter, Health, Job, Registration, Report};

use crate::world::{World, job, profile};

fn named(name: &str, priority: u32, count: u32) -> Job {
    let mut job = Job::new(name, job("a", count, |_| {}).groups);
    job.priority = priority;
    job
}

/// So many that their reasons cannot all be worked out again until time passes.
fn submit_hopeless_jobs(world: &World) {
    let hopeless = |number: u32| {
        let mut job = named(&format!("hopeless{number}"), 90, 1);
        job.groups[0].tasks[0].resources.memory_mib = 1_000_000 + number % 7;
        job
    };
    world.jobs().submit_all((0..150).map(hopeless).collect()).unwrap();
    world.machines().register("useless", profile(0)).unwrap();
}

fn live(world: &World, name: &str) -> u32 {
    world.jobs().get(name).unwrap().allocations
}

/// The last write of each blocked evaluation.
fn blocked_writes(world: &World) -> Vec<u64> {
    let all = world.evaluations().list(Filter::all().limit(10_000)).unwrap().items.into_iter();
    all.filter(|it| it.status == EvaluationStatus::Blocked).map(|it| it.modify_index).collect()
}

#[test]
fn hopeless_jobs_are_left_alone_while_machines_and_allocations_come_and_go() {
    let world = World::with(Engine::builder(), &[3; 4]);
    submit_hopeless_jobs(&world);
    let before = blocked_writes(&world);
    assert_eq!(before.len(), 150);
    world.submit(named("web", 50, 3));
    for number in 0..4 {
        world.machines().register(format!("new{number}"), profile(3)).unwrap();
        world.machines().set_down(format!("m{number}")).unwrap();
        assert_eq!(live(&world, "web"), 3);
    }
    world.jobs().stop("web").unwrap();
    assert_eq!(blocked_writes(&world), before);

    world.pass(5);
    for name in ["hopeless0", "hopeless149"] {
        assert_eq!(world.jobs().get(name).unwrap().shortfalls[0].reasons[0], "4 machines are down");
    }
}

#[test]
fn room_goes_to_the_highest_priority_then_to_replacements_then_to_the_oldest() {
    let world = World::with(Engine::builder(), &[1]);
    let unplaceable = |name: &str| {
        let mut job = named(name, 50, 1);
        job.groups[0].constraints.push(Constraint::new("${node.unique.id}", "!=", "m0"));
        job
    };
    world.submit(unplaceable("older"));
    world.submit(unplaceable("newer"));
    world.submit(named("lost", 50, 1));
    world.submit(named("low", 10, 1));
    world.submit(named("high", 70, 1));
    world.machines().set_down("m0").unwrap();
    submit_hopeless_jobs(&world);
    let order = ["high", "lost", "older", "newer", "low"];
    for served in 1..=order.len() {
        world.machines().register(format!("new{served}"), profile(1)).unwrap();
        let expected = Vec::from_iter((0..order.len()).map(|at| u32::from(at < served)));
        assert_eq!(order.map(|name| live(&world, name))[..], expected);
    }
}

#[test]
fn a_search_that_outlasts_a_turn_reaches_the_last_in_line() {
    let world = World::with(Engine::builder(), &[]);
    let unlike = |number: u32| {
        let mut job = named(&format!("hopeless{number}"), 90, 1);
        job.groups[0].tasks[0].resources.memory_mib = 1_000_000 + number;
        job
    };
    world.jobs().submit_all((0..250).map(unlike).chain([named("last", 10, 2)]).collect()).unwrap();
    let machines = (0..250).map(|number| Registration::new(format!("m{number}"), profile(1)));
    world.machines().register_all(machines.collect()).unwrap();
    assert_eq!(live(&world, "last"), 2);
}

fn random_job(name: &str, random: &mut Rng) -> Job {
    let mut job = named(name, random.u32(1..4), random.u32(..5));
    let group = &mut job.groups[0];
    group.tasks[0].env.insert("REV".into(), random.u8(..2).to_string());
    group.tasks[0].resources.memory_mib = 300 * random.u32(1..4);
    (group.update.max_parallel, group.update.max_surge) = [(1, 0), (2, 0), (1, 1), (0, 0)][random.usize(..4)];
    match random.u8(..6) {
        0 => group.constraints.push(Constraint::new("", "distinct_hosts", "true")),
        1 => group.constraints.push(Constraint::new("${node.class}", "distinct_property", "2")),
        2 => group.constraints.push(Constraint::new("${node.class}", "=", "0")),
        3 => {
            let mut network = Network::default();
            network.static_ports.push(PortRequest::new("http", 80));
            group.networks.push(network);
        }
        _ => {}
    }
    job
}

#[test]
fn a_blocked_job_never_misses_room_that_an_evaluation_would_find() {
    const JOBS: [&str; 5] = ["a", "b", "c", "d", "e"];
    let world = World::with(Engine::builder(), &[]);
    submit_hopeless_jobs(&world);
    let newest = || world.allocations().list(Filter::all().active()).unwrap().items;
    let (mut random, mut woken) = (Rng::with_seed(1), 0);
    for event in 0..1500 {
        let (name, number) = (JOBS[random.usize(..JOBS.len())], random.u8(..5));
        let waiting = |name: &&str| world.jobs().get(*name).is_ok_and(|it| !it.shortfalls.is_empty());
        let (machine, waited) = (format!("m{number}"), JOBS.into_iter().filter(waiting).count());
        let _ = match random.u8(..12) {
            0..3 => world.jobs().submit(random_job(name, &mut random)),
            3 => world.jobs().stop(name),
            4 => world.machines().set_down(machine),
            5 => world.machines().cordon(machine),
            6 | 7 => world.machines().uncordon(machine),
            8 | 9 => {
                let mut profile = profile(random.u64(2..6));
                profile.class = (number % 2).to_string();
                world.machines().register(machine, profile)
            }
            _ => world
                .allocations()
                .report(newest().iter().map(|it| Report::new(it.id).health(Health::Healthy)).collect()),
        };
        let still_waiting = Vec::from_iter(JOBS.into_iter().filter(waiting));
        woken += usize::from(still_waiting.len() < waited);
        for name in still_waiting {
            let placed = |all: Vec<fleetcore::Allocation>| all.last().map(|it| it.id);
            let before = placed(newest());
            world.jobs().evaluate(name).unwrap();
            assert!(placed(newest()) <= before, "job {name} had room after event {event}");
        }
    }
    assert!(woken > 100, "only {woken} waits ended");
}
