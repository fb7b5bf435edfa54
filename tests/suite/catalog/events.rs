//! What subscribers hear of the catalog.

use fleetcore::*;
use serde_json::json;

use super::{NOTHING, api, instances, run_all, running, service, told, words};
use crate::world::{JOB, World, job, profile};

fn listen(world: &World) -> Subscription {
    world.subscribe(Interest::topics([Topic::Services])).unwrap()
}

fn check(allocation: u64, status: CheckStatus) -> Report {
    Report::new(AllocationId(allocation)).check(CheckState::new("alive", status))
}

#[test]
fn an_event_comes_only_for_an_instance_that_has_changed() {
    let version = |count, tag: &str, name: &str| {
        api("a", count, |group| {
            group.services.insert(0, service(json!({"Name": name})));
            group.services[1].tags = vec![tag.into()];
        })
    };
    let world = World::with(Engine::builder(), &[10]);
    let events = listen(&world);
    world.submit(version(1, "live", "old"));
    assert_eq!(told(&events), NOTHING);
    world.report(Report::new(AllocationId(1)).status(ClientStatus::Running));
    assert_eq!(told(&events), ["old 1  passing", "api 1 live pending"]);
    world.report(check(1, CheckStatus::Passing));
    assert_eq!(told(&events), ["api 1 live passing"]);

    world.judge(AllocationId(1), Health::Healthy);
    world.report(Report::new(AllocationId(1)).task(TaskState::new("main", TaskStatus::Running)));
    world.allocations().set_labels(AllocationId(1), [("a".into(), "b".into())].into()).unwrap();
    world.machines().register("m0", profile(11)).unwrap();
    world.submit(version(2, "live", "old"));
    assert_eq!((told(&events), world.allocation(AllocationId(1)).job_version), (vec![], 1));

    world.submit(version(2, "blue", "old"));
    assert_eq!(told(&events), ["api 1 blue passing"]);
    world.submit(version(2, "blue", "new"));
    assert_eq!(told(&events), ["new 1  passing", "old 1 left"]);

    let mut moved = profile(11);
    moved.address = "10.0.0.9".into();
    world.machines().register("m0", moved).unwrap();
    assert_eq!(told(&events), ["new 1  passing", "api 1 blue passing"]);
    assert_eq!(instances(&world, "api")[0].address, "10.0.0.9");

    world.jobs().purge(JOB).unwrap();
    assert_eq!(told(&events), ["api 1 left", "new 1 left"]);
    world.report_stops();
    world.pass(100_000);
    assert_eq!(told(&events), NOTHING);
}

#[test]
fn a_promotion_changes_the_canary_and_takes_the_old_one_out() {
    let world = running(api("a", 1, |_| {}));
    let events = listen(&world);
    world.submit(api("b", 1, |group| group.update.canary = 1));
    run_all(&world);
    assert_eq!(told(&events), ["api 2 new passing"]);
    world.deployments().promote(world.deployment().id).unwrap();
    assert_eq!(told(&events), ["api 2 live passing", "api 1 left"]);
}

#[test]
fn only_those_who_name_the_topic_hear_and_only_of_their_job_or_machine() {
    let world = World::new();
    world.submit(api("a", 1, |_| {}));
    let (services, machine) = (|| Interest::topics([Topic::Services]), world.live().remove(0).machine);
    let interests = [
        (Interest::all(), 0),
        (services().job(JOB).machine(machine), 2),
        (services().job("other"), 0),
        (services().machine("other"), 0),
    ];
    let early = interests.clone().map(|(interest, _)| world.subscribe(interest).unwrap());
    run_all(&world);
    let late = interests.clone().map(|(interest, _)| world.subscribe(interest.since(0)).unwrap());
    world.crash(AllocationId(1));
    for (events, (interest, count)) in early.iter().zip(&interests).chain(late.iter().zip(&interests)) {
        assert_eq!(told(events).len(), *count, "{interest:?}");
    }
}

#[test]
fn a_reader_that_resumes_or_lags_gets_what_it_missed() {
    let world = running(api("a", 4, |_| {}));
    let index = world.services().list(NameFilter::all()).unwrap().index;
    let slow = world.subscribe(Interest::topics([Topic::Services]).capacity(1)).unwrap();
    world.report(check(1, CheckStatus::Warning));
    world.report(check(2, CheckStatus::Warning));
    world.crash(AllocationId(3));
    world.report(check(2, CheckStatus::Failing));

    let resumed = |since| told(&world.subscribe(Interest::topics([Topic::Services]).since(since)).unwrap());
    assert_eq!(resumed(index), ["api 1 live warning", "api 3 left", "api 2 live failing"]);
    assert_eq!(resumed(0)[0], "api 4 live passing");

    assert_eq!(words(&slow.try_next().unwrap().unwrap().kind).unwrap(), "api 1 live warning");
    let Some(Event { kind: EventKind::Lagged { since, .. }, .. }) = slow.try_next().unwrap() else {
        panic!()
    };
    let missed = world.changes(since, 0).unwrap().events;
    assert!(missed.is_sorted_by_key(|event| event.index));
    assert_eq!(
        Vec::from_iter(missed.iter().filter_map(|it| words(&it.kind))),
        ["api 3 left", "api 2 live failing"]
    );
}

#[test]
fn more_departures_than_are_remembered_are_all_told_and_make_no_other_reader_lag() {
    let names = (0..700).map(|number| service(json!({"Name": format!("s{number}")})));
    let world = running(job("a", 95, |group| group.services = names.collect()));
    let index = world.services().list(NameFilter::all().limit(1)).unwrap().index;
    let events = world.subscribe(Interest::topics([Topic::Services]).capacity(1 << 20)).unwrap();
    world.jobs().purge(JOB).unwrap();
    assert_eq!(told(&events).iter().filter(|it| it.ends_with("left")).count(), 66_500);

    world.machines().cordon("m0").unwrap();
    assert_eq!(told(&world.subscribe(Interest::topics([Topic::Services]).since(index)).unwrap()), ["lagged"]);
    assert_eq!(told(&world.subscribe(Interest::all().since(index)).unwrap()), NOTHING);
    assert!(world.changes(index, 1).unwrap().deletions_known_from > index);
}
