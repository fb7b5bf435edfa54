//! Who hears of what, and queries that are too long for one turn.

use fleetcore::{Engine, EventKind, Interest, Registration, Removed, Subscription, Topic};

use crate::world::{JOB, World, job, profile};

fn removals(events: &Subscription) -> Vec<Removed> {
    let events = std::iter::from_fn(|| events.try_next().unwrap());
    events.filter_map(|it| if let EventKind::Removed(it) = it.kind { Some(it) } else { None }).collect()
}

#[test]
fn a_removal_goes_only_to_those_whom_it_concerns_also_when_they_catch_up() {
    let world = World::with(Engine::builder(), &[2, 2]);
    let mut other = job("a", 1, |_| {});
    other.id = "other".into();
    world.submit(job("a", 3, |_| {}));
    world.submit(other);
    let all = world.allocations().list(fleetcore::Filter::all()).unwrap();
    let removed = |wanted: &dyn Fn(&fleetcore::Allocation) -> bool| {
        Vec::from_iter(all.items.iter().filter(|it| wanted(it)).map(|it| Removed::Allocation(it.id)))
    };
    let allocations = || Interest::topics([Topic::Allocations]);
    let cases = [
        (allocations().machine("m0"), removed(&|it| it.machine.as_str() == "m0")),
        (allocations().job(JOB), removed(&|it| it.job.id == JOB)),
        (
            allocations().job(JOB).machine("m1"),
            removed(&|it| it.job.id == JOB && it.machine.as_str() == "m1"),
        ),
        (Interest::all().job("nobody"), Vec::new()),
    ];
    let live = cases.each_ref().map(|(interest, _)| world.subscribe(interest.clone()).unwrap());
    for job in [JOB, "other"] {
        world.jobs().purge(job).unwrap();
    }
    world.pass(0);
    for ((interest, expected), live) in cases.into_iter().zip(live) {
        assert_eq!(removals(&live), expected, "{interest:?}");
        assert_eq!(removals(&world.subscribe(interest.since(all.index)).unwrap()), expected);
    }
}

#[test]
fn a_subscription_catches_up_in_slices_and_misses_nothing() {
    let world = World::with(Engine::builder(), &[]);
    for batch in 0..3 {
        let machines = (0..6000).map(|it| Registration::new(format!("m{batch}-{it}"), profile(1)));
        world.machines().register_all(machines.collect()).unwrap();
    }
    let turns = world.metrics().turns;
    let events = world.subscribe(Interest::topics([Topic::Machines]).since(0).capacity(20_000)).unwrap();
    assert_eq!(world.metrics().turns, turns + 2);
    world.machines().cordon("m0-0").unwrap();
    let indexes = Vec::from_iter(std::iter::from_fn(|| events.try_next().unwrap()).map(|it| it.index));
    assert!(indexes.len() == 18_001 && indexes.is_sorted());
}

#[test]
fn a_large_dry_run_answers_as_the_submission_acts_and_changes_nothing() {
    for manual_clock in [false, true] {
        let world = World(Engine::builder().configure(|it| it.manual_clock = manual_clock).open().unwrap());
        world.machines().register("m", profile(2050)).unwrap();
        world.submit(job("a", 50, |_| {}));
        let before = world.export().unwrap();
        let planned = world.jobs().dry_run(job("a", 2100, |_| {})).unwrap();
        assert_eq!((planned.job_version, planned.groups[0].create), (1, 2050));
        assert_eq!(planned.shortfalls[0].unplaced, 50);
        assert_eq!(world.export().unwrap(), before);
    }
}
