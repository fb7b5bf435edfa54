//! While one zone is disrupted, EC2 lists no instance at all.

use fleetcore::providers::MemoryJournal;
use fleetcore::{Capacity, Engine, Life, MachineSpec, MachineStatus, PoolSpec, Profile};
use serde_json::json;

use super::engine::provisioning;
use super::fake::{Fake, Fault, refusal};
use super::*;

const WELL: &str = "us-east-1a";
const DISRUPTED: &str = "us-east-1b";

fn disrupted() -> (Fake, MemoryJournal, Engine) {
    let (fake, journal) = (Fake::start(), MemoryJournal::new());
    fake.cloud().disrupted = Some(DISRUPTED);
    let engine = open(&fake, &journal);
    (fake, journal, engine)
}

fn open(fake: &Fake, journal: &MemoryJournal) -> Engine {
    Engine::builder().manual_clock().journal(journal.clone()).broker(fake.broker(json!({}))).open().unwrap()
}

fn add(engine: &Engine, id: &str, zone: &str) {
    let spec = MachineSpec::new(id).constraints(format!("zones={zone}").parse().unwrap());
    engine.provisioner().add([spec]).unwrap();
    pass(engine, 0);
}

fn pass(engine: &Engine, minutes: u64) {
    engine.advance(Duration::from_secs(minutes * 60)).unwrap();
}

fn states(fake: &Fake) -> Vec<&'static str> {
    fake.cloud().instances.iter().map(|it| it.state).collect()
}

#[test]
fn a_lost_answer_in_another_zone_is_settled_by_its_token_also_after_a_reopening() {
    let (fake, journal, engine) = disrupted();
    fake.next("RunInstances", Fault::LoseAnswer);
    add(&engine, "a", WELL);
    engine.shutdown(Duration::from_secs(120)).unwrap();
    let engine = open(&fake, &journal);
    pass(&engine, 2);
    assert_eq!(provisioning(&engine, "a").unwrap().instance.unwrap().id, "i-0");
    assert_eq!(states(&fake), ["running"]);

    pass(&engine, 30);
    assert_eq!(
        provisioning(&engine, "a").unwrap().status,
        MachineStatus::Pending,
        "it is not taken for gone"
    );
    engine.machines().remove("a").unwrap();
    pass(&engine, 0);
    assert_eq!((provisioning(&engine, "a"), states(&fake)), (None, vec!["terminated"]));
}

#[test]
fn a_machine_that_is_removed_in_doubt_in_another_zone_goes_with_its_instance() {
    let (fake, _, engine) = disrupted();
    fake.next("RunInstances", Fault::LoseAnswer);
    fake.next("RunInstances", refusal(503, "RequestLimitExceeded", "slow down"));
    add(&engine, "a", WELL);
    engine.machines().remove("a").unwrap();
    pass(&engine, 10);
    assert_eq!((provisioning(&engine, "a"), states(&fake)), (None, vec!["terminated"]));
}

#[test]
fn no_launch_is_repeated_for_a_removed_machine_whose_instance_would_be_kept() {
    let (fake, _, engine) = disrupted();
    fake.next("RunInstances", refusal(503, "Unavailable", "try later"));
    let mut spec = MachineSpec::new("a").constraints(format!("zones={WELL}").parse().unwrap());
    spec.keep_instance = true;
    engine.provisioner().add([spec]).unwrap();
    pass(&engine, 0);
    engine.machines().remove("a").unwrap();
    pass(&engine, 10);
    assert_eq!((engine.machines().get("a").unwrap().life, states(&fake)), (Life::Dying, vec![]));
}

#[test]
fn launches_in_doubt_in_that_zone_outlast_it_and_leave_nothing_behind() {
    let (fake, _, engine) = disrupted();
    add(&engine, "kept", DISRUPTED);
    add(&engine, "removed", DISRUPTED);
    engine.machines().remove("removed").unwrap();
    pass(&engine, 90);
    assert_eq!(provisioning(&engine, "kept").unwrap().status, MachineStatus::Pending);
    assert_eq!(engine.machines().get("removed").unwrap().life, Life::Dying);
    assert!(fake.cloud().requests.len() < 400, "{}", fake.cloud().requests.len());

    fake.cloud().disrupted = None;
    pass(&engine, 2);
    assert_eq!(provisioning(&engine, "kept").unwrap().instance.unwrap().id, "i-0");
    assert_eq!((provisioning(&engine, "removed"), states(&fake)), (None, vec!["running", "terminated"]));
}

#[test]
fn a_pool_replaces_a_machine_in_that_zone_with_one_in_another() {
    let (fake, _, engine) = disrupted();
    engine.pools().set(PoolSpec::new("default", 2, 3)).unwrap();
    pass(&engine, 0);
    let profile = Profile::new(Capacity::new(4000, 7600, 6000), ["test"]);
    let has_it = |id: &&str| provisioning(&engine, id).unwrap().instance.is_some();
    engine
        .machines()
        .register(["default-1", "default-2"].into_iter().find(has_it).unwrap(), profile)
        .unwrap();
    pass(&engine, 12);
    assert_eq!(provisioning(&engine, "default-3").unwrap().instance.unwrap().zone, WELL);
    assert_eq!(fake.cloud().instances.len(), 3);
}

#[test]
fn a_pool_at_its_maximum_waits_for_the_instance_that_may_be_in_that_zone() {
    let (fake, _, engine) = disrupted();
    engine.pools().set(PoolSpec::new("default", 2, 2)).unwrap();
    pass(&engine, 0);
    let has_it = |id: &&str| provisioning(&engine, id).unwrap().instance.is_some();
    let well = ["default-1", "default-2"].into_iter().find(has_it).unwrap();
    engine.machines().register(well, Profile::new(Capacity::new(4000, 7600, 6000), ["test"])).unwrap();
    pass(&engine, 30);
    assert_eq!(states(&fake), ["running"; 2]);
    assert_eq!(engine.pools().get("default").unwrap().status.leaving, 1);

    fake.cloud().disrupted = None;
    pass(&engine, 2);
    assert_eq!(states(&fake).into_iter().filter(|state| *state == "running").count(), 2);
    assert!(provisioning(&engine, "default-3").unwrap().instance.is_some());
}
