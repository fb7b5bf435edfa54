//! An engine that is opened with its clock a day behind that of the last one.

use std::time::Duration;

use fleetcore::job::Step;
use fleetcore::providers::{MemoryJournal, SimulatedBroker};
use fleetcore::{
    BrokerError, Builder, Engine, Filter, Health, MachineSpec, MachineStatus, StepKind, Timestamp,
};

use crate::world::{World, job, profile, seconds};

fn a_day_before(world: &World) -> Builder {
    let start = Timestamp::from_unix_nanos(world.now().unix_nanos() - seconds(86_400).as_nanos() as u64);
    Engine::builder().configure(|it| it.manual_clock_start = start)
}

/// Has `begin` start a wait, and checks that after the reopening it takes just `length` more, both on
/// the journal and on an export.
fn assert_wait(begin: impl Fn(&World), length: Duration, is_over: impl Fn(&World) -> bool) {
    for imports in [false, true] {
        let journal = MemoryJournal::default();
        let world = World::with(Engine::builder().journal(journal.clone()), &[9]);
        begin(&world);
        let (builder, export) = (a_day_before(&world), world.export().unwrap());
        drop(world);
        let world = World::with(if imports { builder.import(export) } else { builder.journal(journal) }, &[]);
        world.advance(length - seconds(2)).unwrap();
        assert!(!is_over(&world), "it is cut short");
        world.pass(2);
        assert!(is_over(&world), "it goes on");
    }
}

#[test]
fn a_reschedule_waits_for_its_delay() {
    let crash = |world: &World| {
        world.roll_out(job("a", 1, |_| {}));
        world.crash(world.id(0, 0));
    };
    assert_wait(crash, seconds(30), |world| world.picture() == "0@v0");
}

#[test]
fn a_progress_deadline_has_the_time_that_it_had_left() {
    let submit = |world: &World| {
        world.submit(job("a", 2, |_| {}));
        world.pass(100);
        world.machines().cordon("m0").unwrap();
    };
    assert_wait(submit, seconds(500), |world| !world.status().is_active());
}

#[test]
fn a_bake_lasts_as_long_as_it_says() {
    let bake = |world: &World| {
        world.roll_out(job("a", 2, |_| {}));
        world.submit(job("b", 2, |it| it.update.steps = vec![Step::Percent(50), Step::Bake(seconds(90))]));
        world.report_undecided(Health::Healthy);
    };
    let step = |world: &World| world.deployment().groups[0].step.clone().unwrap().kind;
    assert_wait(bake, seconds(90), |world| step(world) == StepKind::Done);
}

#[test]
fn a_drain_ends_at_its_deadline() {
    let drain = |world: &World| {
        world.roll_out(job("a", 3, |_| {}));
        world.machines().register("spare", profile(9)).unwrap();
        world.machines().drain("m0", Some(seconds(100))).unwrap();
    };
    assert_wait(drain, seconds(100), |world| world.machines().get("m0").unwrap().allocations == 0);
}

#[test]
fn ended_records_are_kept_for_the_retention() {
    let evaluations = |world: &World| world.evaluations().list(Filter::all()).unwrap().items.len();
    assert_wait(|world| world.roll_out(job("a", 1, |_| {})), seconds(3600), |world| evaluations(world) == 0);
}

#[test]
fn a_launch_is_tried_again_after_its_delay() {
    let (journal, broker) = (MemoryJournal::default(), SimulatedBroker::default());
    let world = World::with(Engine::builder().journal(journal.clone()).broker(broker.clone()), &[]);
    broker.fail_start(BrokerError::Failed("try later".into()));
    world.provisioner().add([MachineSpec::new("p")]).unwrap();
    world.pass(0);
    let status = |world: &World| world.machines().get("p").unwrap().provisioning.unwrap();
    assert_eq!((status(&world).instance, status(&world).status), (None, MachineStatus::Pending));
    let builder = a_day_before(&world).journal(journal).broker(broker);
    drop(world);
    let world = World::with(builder, &[]);
    world.pass(60);
    assert!(status(&world).instance.is_some());
}
