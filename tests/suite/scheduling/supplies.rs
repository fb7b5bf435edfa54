//! Host volumes, host networks and sticky disks.

use fleetcore::job::{Group, Network, PortRequest, VolumeRequest};
use fleetcore::{Engine, HostVolume, JobType};
use serde_json::json;

use crate::world::{JOB, World, job, profile, typed};

#[test]
fn a_group_goes_only_where_its_volumes_are() {
    let world = World::with(Engine::builder(), &[100]);
    let (mut machine, mut volume) = (profile(100), HostVolume::new("/srv/data"));
    volume.read_only = true;
    machine.volumes.insert("data".into(), volume);
    world.machines().register("reader", machine.clone()).unwrap();
    let mut reading = VolumeRequest::host("data");
    reading.read_only = true;
    world.submit(typed(JobType::Service, "reads", "1", 2, |group| group.add_volume("db", reading)));
    world.submit(job("1", 1, |group| group.add_volume("db", VolumeRequest::host("data"))));
    assert_eq!(world.machines_of("reads"), ["reader"; 2]);
    assert_eq!(world.reasons(JOB), ["writable host volume \"data\" is missing on 2 machines"]);

    machine.volumes.insert("data".into(), HostVolume::new("/srv/data"));
    world.machines().register("writer", machine).unwrap();
    assert_eq!(world.machines_of(JOB), ["writer"]);
}

fn dns(networks: &[&str]) -> impl FnOnce(&mut Group) + use<> {
    let mut network = Network::default();
    for (number, name) in networks.iter().enumerate() {
        let port = network.static_ports.push_mut(PortRequest::new(format!("dns{number}"), 53));
        port.host_network = name.to_string();
    }
    |group| group.networks.push(network)
}

#[test]
fn each_address_has_its_own_static_ports() {
    let (world, mut machine) = (World::with(Engine::builder(), &[100]), profile(100));
    machine.address = "10.0.0.1".into();
    let networks = [("public", "203.0.113.1"), ("alias", "203.0.113.1"), ("vpn", "10.8.0.1")];
    machine.host_networks.extend(networks.map(|(name, address)| (name.into(), address.into())));
    machine.meta.insert("inner".into(), "vpn".into());
    world.machines().register("gateway", machine).unwrap();
    let submit = |id, networks| world.submit(typed(JobType::Service, id, "1", 1, dns(networks)));

    submit("twins", &["public", "alias"]);
    assert!(world.machines_of("twins").is_empty());
    submit(JOB, &["public", ""]);
    let it = world.machines().assignments("gateway").unwrap().items.remove(0);
    let environment = it.environment(&it.group().tasks[0]);
    assert_eq!(
        [&environment["NOMAD_ADDR_dns0"], &environment["NOMAD_ADDR_dns1"]],
        ["203.0.113.1:53", "10.0.0.1:53"]
    );

    submit("inner", &["${meta.inner}"]);
    submit("same", &["alias"]);
    assert_eq!(world.machines_of("inner"), ["gateway"]);
    assert_eq!(
        world.reasons("same"),
        ["host network \"alias\" is missing on 1 machine", "port 53 is taken on 1 machine"]
    );
}

#[test]
fn a_port_that_ignores_collisions_is_shared() {
    let world = World::with(Engine::builder(), &[100]);
    world.submit(job("1", 2, |group| {
        dns(&[""])(group);
        group.networks[0].static_ports[0].extra.insert("IgnoreCollision".into(), json!(true));
    }));
    assert_eq!(world.machines_of(JOB), ["m0"; 2]);
}

#[test]
fn a_tasks_own_disk_and_secrets_take_room() {
    let world = World::with(Engine::builder(), &[100]);
    world.submit(job("1", 1, |group| {
        group.tasks[0].resources.extra.extend([("DiskMB".into(), json!(50)), ("SecretsMB".into(), json!(7))]);
    }));
    let used = world.machines().get("m0").unwrap().used;
    assert_eq!((used.memory_mib, used.disk_mib), (307, 350));
}

#[test]
fn a_sticky_disk_keeps_the_machine_where_it_fits() {
    let sticky = |revision, cpu_mhz| {
        job(revision, 1, |group| {
            (group.ephemeral_disk.sticky, group.tasks[0].resources.cpu_mhz) = (true, cpu_mhz)
        })
    };
    let world = World::with(Engine::builder(), &[10]);
    world.roll_out(sticky("1", 100));
    world.machines().register("snug", profile(1)).unwrap();
    world.machines().register("large", profile(100)).unwrap();
    world.roll_out(sticky("2", 100));
    world.crash(world.id(0, 1));
    world.pass(30);
    assert_eq!((world.machines_of(JOB), world.live()[0].reschedules), (vec!["m0".into()], 1));
    world.roll_out(sticky("3", 2000));
    assert_eq!(world.machines_of(JOB), ["large"]);
}

#[test]
fn a_canary_with_a_sticky_disk_stays_on_its_namesakes_machine() {
    let sticky = |revision| job(revision, 1, |it| (it.ephemeral_disk.sticky, it.update.canary) = (true, 1));
    let world = World::with(Engine::builder(), &[10]);
    world.roll_out(sticky("1"));
    world.machines().register("snug", profile(1)).unwrap();
    world.submit(sticky("2"));
    assert_eq!(world.machines_of(JOB), ["m0", "m0"]);
}
