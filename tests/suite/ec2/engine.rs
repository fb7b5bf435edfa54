//! The provisioner with the EC2 broker.

use fleetcore::{Engine, Error, Interest, MachineSpec, MachineStatus, Provisioning};
use serde_json::json;

use super::fake::{Fake, Fault, PRIVATE_IMAGE, refusal};
use super::moto::moto;
use super::*;

pub(super) fn provisioning(engine: &Engine, id: &str) -> Option<Provisioning> {
    match engine.machines().get(id) {
        Err(Error::NotFound(_)) => None,
        machine => machine.unwrap().provisioning.map(|it| *it),
    }
}

#[test]
fn machines_spread_over_motos_zones_and_leave_nothing_behind() {
    const PATIENCE: Duration = Duration::from_secs(120);
    let Some(moto) = moto() else { return };
    let settings = json!({
        "subnets": moto.subnets,
        "instance_types": ["m5.large", "m5.xlarge", "t3.xlarge"],
        "user_data": "join {{fleetcore.nonce}} {{fleetcore.password}}",
    });
    let engine = Engine::builder().broker(moto.broker(settings.clone())).open().unwrap();
    let events = engine.subscribe(Interest::all()).unwrap();
    let ids = ["a", "b", "c", "d"];
    let wait_for_all = |done: &dyn Fn(Option<Provisioning>) -> bool| {
        while !ids.iter().all(|id| done(provisioning(&engine, id))) {
            assert!(events.next(PATIENCE).is_ok(), "{:?}", ids.map(|id| provisioning(&engine, id)));
        }
    };
    let specs = ids.map(|id| MachineSpec::new(id).group("web").constraints("cores=4".parse().unwrap()));
    engine.provisioner().add(specs).unwrap();
    wait_for_all(&|it| it.unwrap().instance.is_some());

    let observer = moto.broker(settings);
    let instances = observer.list(&call(), engine.fleet_id(), &[]).unwrap();
    let mut seen: Vec<_> = instances.iter().map(|it| format!("{} {}", it.zone, it.instance_type)).collect();
    seen.sort();
    assert_eq!(seen, ["b", "b", "c", "c"].map(|zone| format!("us-east-1{zone} m5.xlarge")));

    engine.provisioner().remove(ids).unwrap();
    wait_for_all(&|it| it.is_none());
    assert!(listed(&observer, engine.fleet_id(), &[]).is_empty());
}

#[test]
fn each_machine_gets_one_instance_through_throttling_lost_answers_and_late_listings() {
    let fake = Fake::start();
    fake.cloud().lag = 8;
    fake.next("DescribeInstanceTypes", refusal(503, "RequestLimitExceeded", ""));
    for fault in [
        Fault::LoseAnswer,
        refusal(500, "InsufficientInstanceCapacity", ""),
        refusal(503, "RequestLimitExceeded", ""),
        refusal(500, "InternalError", ""),
        Fault::LoseAnswer,
    ] {
        fake.next("RunInstances", fault);
    }
    let engine = Engine::builder().manual_clock().broker(fake.broker(json!({}))).open().unwrap();
    let ids = ["a", "b", "c"];
    engine.provisioner().add(ids.map(MachineSpec::new)).unwrap();
    engine.advance(Duration::from_secs(900)).unwrap();

    let mut recorded = ids.map(|id| provisioning(&engine, id).unwrap().instance.unwrap().id.clone());
    recorded.sort();
    assert_eq!(fake.cloud().instances.iter().map(|it| it.id.clone()).collect::<Vec<_>>(), recorded);
    let launches = fake.cloud().requests.iter().filter(|it| it["Action"] == "RunInstances").count();
    assert_eq!(launches, 8, "each fault costs one more request");

    fake.next("TerminateInstances", Fault::LoseAnswer);
    engine.provisioner().remove(ids).unwrap();
    engine.advance(Duration::from_secs(900)).unwrap();
    assert!(fake.cloud().instances.iter().all(|it| it.state == "terminated"));
    assert_eq!(ids.map(|id| provisioning(&engine, id)), [None, None, None]);
}

#[test]
fn an_image_that_may_not_be_used_fails_only_its_own_machine() {
    let fake = Fake::start();
    let engine = Engine::builder().manual_clock().broker(fake.broker(json!({}))).open().unwrap();
    let private = format!("image-id={PRIVATE_IMAGE}").parse().unwrap();
    engine.provisioner().add([MachineSpec::new("a").constraints(private)]).unwrap();
    engine.advance(Duration::from_secs(3600)).unwrap();
    engine.provisioner().add([MachineSpec::new("b")]).unwrap();
    engine.advance(Duration::ZERO).unwrap();

    let failed = provisioning(&engine, "a").unwrap();
    assert_eq!(failed.status, MachineStatus::Error);
    assert_eq!(failed.message, "RunInstances: AuthFailure: Not authorized for images");
    assert!(provisioning(&engine, "b").unwrap().instance.is_some());
}

#[test]
fn a_zone_without_room_for_the_volume_is_left_for_another() {
    let fake = Fake::start();
    fake.next("RunInstances", refusal(500, "InsufficientVolumeCapacity", ""));
    let engine = Engine::builder().manual_clock().broker(fake.broker(json!({}))).open().unwrap();
    engine.provisioner().add([MachineSpec::new("a")]).unwrap();
    engine.advance(Duration::from_secs(60)).unwrap();
    let cloud = fake.cloud();
    let zones = Vec::from_iter(cloud.requests.iter().filter_map(|it| it.get("Placement.AvailabilityZone")));
    assert!(matches!(zones[..], [first, second] if first != second), "{zones:?}");
}
