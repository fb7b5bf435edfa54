//! A pool with the EC2 broker, whose machines are ready only when the host says so.

use fleetcore::job::Spread;
use fleetcore::{Capacity, Engine, Filter, PoolSpec, Profile};
use serde_json::json;

use super::fake::{Fake, refusal};
use crate::world::{JOB, World, job};

#[test]
fn a_pool_launches_the_cheapest_type_in_each_zone_and_terminates_it_when_idle() {
    let fake = Fake::start();
    fake.cloud().sells_special = true;
    fake.next("RunInstances", refusal(500, "InsufficientInstanceCapacity", ""));
    let world = World::with(Engine::builder().broker(fake.broker(json!({}))), &[]);
    world.pools().set(PoolSpec::new("default", 0, 5)).unwrap();
    let job = job("1", 2, |group| {
        group.tasks[0].resources.cores = 3;
        group.tasks[0].resources.cpu_mhz = 0;
        group.spreads.push(Spread::new("${attr.zone}"));
    });
    world.jobs().submit(job).unwrap();
    world.pass(30);

    let launched = |key: &str| {
        let mut values: Vec<String> =
            fake.cloud().instances.iter().map(|it| it.request[key].clone()).collect();
        values.sort();
        values
    };
    assert_eq!(launched("Placement.AvailabilityZone"), ["us-east-1a", "us-east-1b"]);
    assert_eq!(launched("InstanceType"), ["m5.2xlarge", "m5.xlarge"], "one zone had run short");

    for machine in world.machines().list(Filter::all()).unwrap().items {
        let mut profile = Profile::new(Capacity::new(10_000, 7600, 6000), ["test"]);
        profile.cores = 4;
        world.machines().register(machine.id, profile).unwrap();
    }
    assert_eq!(world.live().len(), 2);

    world.jobs().stop(JOB).unwrap();
    world.pass(301);
    let states: Vec<_> = fake.cloud().instances.iter().map(|it| it.state).collect();
    assert_eq!(states, ["terminated"; 2]);
}

#[test]
fn an_instance_that_has_vanished_does_not_hold_a_pool_at_its_maximum() {
    let fake = Fake::start();
    fake.cloud().allows_by_tag = true;
    let world = World::with(Engine::builder().broker(fake.broker(json!({}))), &[]);
    world.pools().set(PoolSpec::new("default", 1, 1)).unwrap();
    world.pass(1);
    fake.cloud().instances[0].unknown_for = u32::MAX;
    world.pass(900);
    assert_eq!(fake.cloud().instances.len(), 2);
    assert!(world.machines().get("default-1").is_err());
}

#[test]
fn a_pool_keeps_its_machine_while_images_cannot_be_described() {
    let fake = Fake::start();
    fake.cloud().outage = Some("DescribeImages");
    let world = World::with(Engine::builder().broker(fake.broker(json!({"encrypt_root_disk": true}))), &[]);
    world.pools().set(PoolSpec::new("default", 1, 1)).unwrap();
    world.pass(3600);
    let problem = "machine default-1 is waiting for the provider: DescribeImages: Unavailable: refused";
    assert_eq!(world.pools().get("default").unwrap().status.problems, [problem]);
    assert!(fake.cloud().requests.len() < 600, "{}", fake.cloud().requests.len());
    fake.cloud().outage = None;
    world.pass(80);
    assert!(world.machines().get("default-1").unwrap().provisioning.unwrap().instance.is_some());
}
