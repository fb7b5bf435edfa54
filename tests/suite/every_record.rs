//! A store with every kind of record, and the files of it that earlier releases wrote.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use fleetcore::application::{Caller, Definition, StorageRequest};
use fleetcore::providers::{FileJournal, SimulatedBroker};
use fleetcore::workload::Spec;
use fleetcore::*;
use serde_json::{Value, json};

use crate::properties::import::Prompt;
use crate::world::{JOB, World, job, profile};

fn fleet(builder: Builder, broker: SimulatedBroker) -> World {
    World::with(builder.broker(broker).configure(|it| it.fleet_id = "kept".into()), &[])
}

fn add_machines(world: &World, broker: &SimulatedBroker) {
    world.machines().register("own", profile(5)).unwrap();
    world.pools().set(PoolSpec::new("spare", 1, 2)).unwrap();
    let mut kept = MachineSpec::new("kept");
    kept.keep_instance = true;
    let launched = MachineSpec::new("launched").constraints("mem=2G zones=az2".parse().unwrap());
    world.provisioner().add([kept, launched]).unwrap();
    world.pass(1);
    world.provisioner().remove(["kept"]).unwrap();
    broker.lose_reply();
    world.provisioner().add([MachineSpec::new("in-doubt")]).unwrap();
}

fn add_application(world: &World) {
    let shop = Definition::new("shop").spec(Spec::Pod("version: 3".into()));
    world.applications().deploy(shop.store("data", StorageRequest::new(512, "kubernetes"))).unwrap();
    let attached = json!({"value": "attached"});
    let volume = json!({"provider_id": "volume", "status": attached});
    let data = json!({"store": "data", "provider_id": "claim", "status": attached, "volume": volume});
    let pod = json!({"provider_id": "shop-0", "stateful": true, "status": {"value": "running"}, "filesystems": [data]});
    let report =
        serde_json::from_value(json!({"tag": "application-shop", "pods": [pod], "scale": 1})).unwrap();
    world.facade(&Caller::CONTROLLER).unwrap().update_units(vec![report]).unwrap().remove(0).unwrap();
}

/// It ends in the middle of a rollout, with a healthy canary.
fn fill(builder: Builder) -> World {
    let broker = SimulatedBroker::default();
    let world = fleet(builder.cluster(Prompt::default()), broker.clone());
    add_machines(&world, &broker);
    world.roll_out(job("a", 2, |_| {}));
    world.crash(world.id(1, 0));
    world.pass(30);
    world.roll_out(job("b", 2, |group| group.update.canary = 1));
    add_application(&world);
    world.applications().deploy(Definition::new("removed")).unwrap();
    world.applications().remove("removed").unwrap();
    world.variables().set_if("default", "shop/db", [("user".into(), "shop".into())].into(), 0).unwrap();
    world
}

pub fn export() -> String {
    fill(Engine::builder()).export().unwrap()
}

fn stores() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stores")
}

fn fuzz_seed() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/suite/properties/export.json")
}

/// What `format` could not hold is not looked for.
fn check_and_carry_on(world: &World, format: u32) {
    if format >= 2 {
        assert_eq!(world.variables().get("default", "shop/db").unwrap().items["user"], "shop");
    }
    assert_eq!(world.fleet_id(), "kept");
    assert_eq!(*world.machines().get("own").unwrap().profile, profile(5));
    let launched = world.machines().get("launched").unwrap().provisioning.unwrap();
    assert_eq!((&*launched.zone, &*launched.constraints.to_string()), ("az2", "mem=2048M zones=az2"));
    assert_eq!(*world.pools().get("spare").unwrap().spec, PoolSpec::new("spare", 1, 2));
    let export = world.export().unwrap();
    assert!(export.contains("\"mark\":\"kept\"") && export.contains("\"name\":\"removed\""));

    let (units, storage) =
        (world.applications().units("shop").unwrap(), world.applications().storage("shop").unwrap());
    assert_eq!((&*units[0].name, &*units[0].provider_id), ("shop/0", "shop-0"));
    assert_eq!((storage[0].owner.as_deref(), &*storage[0].filesystem.provider_id), (Some("shop/0"), "claim"));

    let versions = world.jobs().versions(JOB).unwrap();
    let first = versions.iter().find(|it| it.version == 0).unwrap();
    assert_eq!((&*first.job, first.stable), (&job("a", 2, |_| {}), true));
    assert_eq!(world.all_evaluations()[0].status, EvaluationStatus::Complete);
    assert_eq!(
        world.allocation(world.allocation(world.id(1, 0)).previous.unwrap()).status,
        ClientStatus::Failed
    );
    assert_eq!(world.picture(), "0@v0+ 0@v1c+ 1@v0+");
    world.deployments().promote(world.deployment().id).unwrap();
    while world.report_undecided(Health::Healthy) > 0 {}
    assert_eq!((world.status(), &*world.picture()), (DeploymentStatus::Successful, "0@v1+ 1@v1+"));
}

#[test]
fn the_store_has_every_kind_of_record_and_comes_back_from_its_export() {
    let text = export();
    let document: Value = serde_json::from_str(&text).unwrap();
    let kinds = |list: &str| {
        BTreeSet::from_iter(
            document[list].as_array().unwrap().iter().flat_map(|it| it.as_object().unwrap().keys()),
        )
    };
    assert_eq!(kinds("records"), kinds("serials"), "`fill` must make a record for each table");
    check_and_carry_on(&fleet(Engine::builder().import(text), SimulatedBroker::default()), u32::MAX);
}

#[test]
fn the_files_that_each_format_wrote_open_and_carry_on() {
    let files = Vec::from_iter(stores().read_dir().unwrap().map(|entry| entry.unwrap().path()));
    assert!(!files.is_empty());
    for file in files {
        let directory = tempfile::tempdir().unwrap();
        let copy = directory.path().join("store");
        fs::write(&copy, fs::read(&file).unwrap()).unwrap();
        let format =
            file.file_stem().unwrap().to_str().unwrap().strip_prefix("format-").unwrap().parse().unwrap();
        let builder = Engine::builder().journal(FileJournal::open(copy).unwrap());
        check_and_carry_on(&fleet(builder, SimulatedBroker::default()), format);
    }
}

#[test]
fn the_first_write_to_a_released_store_has_its_passwords_trimmed_away() {
    use fleetcore::Journal;
    let directory = tempfile::tempdir().unwrap();
    let copy = directory.path().join("store");
    fs::write(&copy, fs::read(stores().join("format-1.store")).unwrap()).unwrap();
    let passwords = || {
        let batches = FileJournal::open(&copy).unwrap().read(1).unwrap();
        let text = String::from_iter(batches.iter().map(|it| String::from_utf8_lossy(&it.bytes)));
        text.split(r#""credentials":{"password":""#).skip(1).filter(|rest| !rest.starts_with('"')).count()
    };
    assert!(passwords() > 0);
    let engine = Engine::builder().manual_clock().journal(FileJournal::open(&copy).unwrap()).open().unwrap();
    engine.machines().register("new", fleetcore::Profile::default()).unwrap();
    engine.advance(std::time::Duration::ZERO).unwrap();
    drop(engine);
    assert_eq!(passwords(), 0);
}

/// From a seed that is refused, the fuzzer would never reach the audits and the engine.
#[test]
fn the_fuzzers_export_is_accepted() {
    fleet(Engine::builder().import(fs::read(fuzz_seed()).unwrap()), SimulatedBroker::default());
}

#[test]
#[ignore = "make store-file runs it"]
fn write_the_file() {
    let text = export();
    let path =
        stores().join(format!("format-{}.store", serde_json::from_str::<Value>(&text).unwrap()["fleetcore"]));
    fs::write(&path, "").unwrap();
    fill(Engine::builder().journal(FileJournal::open(&path).unwrap()));
    fs::write(fuzz_seed(), text).unwrap();
}
