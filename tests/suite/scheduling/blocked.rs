//! Jobs that wait for room: which of them run again, and in what order.

use fastrand::Rng;
use fleetcore::job::{Constraint, Group, Network, PortRequest};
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

/// `web` has crashed on the only machine, which is full, while `waiting` waits for it.
fn after_a_crash(room: u64, priority: u32, edit: impl Fn(&mut Group)) -> World {
    let world = World::with(Engine::builder(), &[room]);
    for (name, priority) in [("web", 50), ("waiting", priority)] {
        let mut job = named(name, priority, 1);
        edit(&mut job.groups[0]);
        world.submit(job);
    }
    let id = world.allocations().list(Filter::job("web")).unwrap().items[0].id;
    world.judge(id, Health::Healthy);
    world.crash(id);
    world
}

#[test]
fn a_crashed_allocation_keeps_its_capacity_and_static_ports_against_lower_priorities() {
    let with_port = |group: &mut Group| {
        group.networks.push_mut(Network::default()).static_ports.push(PortRequest::new("http", 80));
    };
    for world in [after_a_crash(1, 49, |_| {}), after_a_crash(9, 49, with_port)] {
        world.pass(5);
        let reasons = world.jobs().get("waiting").unwrap().shortfalls.remove(0).reasons;
        assert_eq!(reasons, ["room on 1 machine is kept for failed allocations of a higher priority"]);
        world.pass(30);
        assert_eq!((live(&world, "web"), live(&world, "waiting")), (1, 0));
        assert_ne!(world.jobs().get("waiting").unwrap().shortfalls[0].reasons, reasons);
    }
}

fn sized(name: &str, priority: u32, room: u32) -> Job {
    let mut job = named(name, priority, 1);
    job.groups[0].tasks[0].resources.cpu_mhz = 100 * room;
    job
}

#[test]
fn room_is_kept_for_each_crashed_allocation_though_not_all_of_them_fit() {
    let world = World::with(Engine::builder(), &[3]);
    for (name, room) in [("small", 1), ("large", 3)] {
        world.submit(sized(name, 50, room));
        let id = world.allocations().list(Filter::job(name)).unwrap().items[0].id;
        world.judge(id, Health::Healthy);
        world.crash(id);
    }
    world.submit(sized("waiting", 49, 1));
    assert_eq!(live(&world, "waiting"), 0);
    world.jobs().stop("small").unwrap();
    world.pass(60);
    assert_eq!((live(&world, "large"), live(&world, "waiting")), (1, 0));
}

#[test]
fn nothing_is_kept_for_an_allocation_that_could_not_come_back() {
    let crowd_out = |world: &World| world.submit(sized("peer", 50, 1));
    let move_away = |world: &World| {
        let mut elsewhere = profile(3);
        elsewhere.class = "other".into();
        world.machines().register("m0", elsewhere).unwrap();
    };
    for change in [&crowd_out as &dyn Fn(&World), &move_away] {
        let world = World::with(Engine::builder(), &[3]);
        let mut web = sized("web", 50, 3);
        web.constraints.push(fleetcore::job::Constraint::new("${node.class}", "!=", "other"));
        world.submit(web);
        world.submit(sized("waiting", 49, 1));
        let id = world.allocations().list(Filter::job("web")).unwrap().items[0].id;
        world.judge(id, Health::Healthy);
        world.crash(id);
        assert_eq!(live(&world, "waiting"), 0);
        change(&world);
        assert_eq!(live(&world, "waiting"), 1);
    }
}

#[test]
fn kept_room_is_free_once_nothing_is_coming_back_to_it() {
    let never = |it: &mut Group| (it.reschedule.unlimited, it.reschedule.attempts) = (false, 0);
    assert_eq!(live(&after_a_crash(1, 49, never), "waiting"), 1);
    assert_eq!(live(&after_a_crash(1, 50, |_| {}), "waiting"), 1);

    let stopped = after_a_crash(1, 49, |_| {});
    submit_hopeless_jobs(&stopped);
    stopped.jobs().stop("web").unwrap();
    assert_eq!(live(&stopped, "waiting"), 1);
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

#[test]
fn a_job_with_many_blocked_groups_misses_no_room_and_counts_all_that_wait() {
    let mut random = Rng::with_seed(2);
    for _ in 0..6 {
        let world = World::with(Engine::builder(), &[]);
        let groups = (0..60).map(|number| {
            let mut group = random_job("app", &mut random).groups.remove(0);
            group.name = format!("g{number}");
            group
        });
        let job = Job::new("app", groups.collect::<Vec<_>>());
        let wanted: u32 = job.groups.iter().map(|it| it.count).sum();
        world.submit(job);
        submit_hopeless_jobs(&world);
        for event in 0..40 {
            let number = random.u8(..8);
            let _ = match random.u8(..6) {
                0 => world.machines().set_down(format!("m{number}")),
                1 => world.machines().cordon(format!("m{number}")),
                2 => world.machines().uncordon(format!("m{number}")),
                _ => {
                    let mut profile = profile([2, 5, 60][random.usize(..3)]);
                    profile.class = (number % 2).to_string();
                    world.machines().register(format!("m{number}"), profile)
                }
            };
            let before = world.jobs().get("app").unwrap();
            let unplaced: u32 = before.shortfalls.iter().map(|it| it.unplaced).sum();
            assert_eq!(before.allocations + unplaced, wanted, "after event {event}");
            if random.u8(..3) == 0 {
                world.jobs().evaluate("app").unwrap();
                assert_eq!(live(&world, "app"), before.allocations, "there was room after event {event}");
            }
        }
    }
}
