//! The broker and the settings.

use std::net::TcpListener;

use super::*;
use crate::model::{Capacity, Device, Instance, InstanceType, Launch};
use crate::ports::{Broker, BrokerError, Started};

fn launch(local: &Local, launch: &Launch) -> Result<Instance, BrokerError> {
    match local.broker.start(&NeverCancelled, launch, &|_| {})? {
        Started::Done(instance) => Ok(*instance),
        Started::Pending => panic!("a local instance is ready at once"),
    }
}

#[test]
fn a_token_makes_one_instance_that_outlasts_the_broker() {
    let root = Root::new();
    let host = root.host();
    assert_eq!(host.local.broker.zones(&NeverCancelled).unwrap().len(), 3);
    let mut request = Launch { zone: "zone-b".into(), ..Launch::new("fleet", "m1", "../token") };
    request.credentials.password = "hunter2".into();
    let instance = launch(&host.local, &request).unwrap();
    assert_eq!((instance.zone.as_str(), &instance.tags), ("zone-b", &request.tags));
    let profile = instance.profile.as_ref().unwrap();
    assert!(profile.drivers.contains("raw_exec") && profile.attributes["kernel.name"] == "linux");
    assert!(
        !fs::read_to_string(root.path().join(&instance.id).join("instance.json"))
            .unwrap()
            .contains("hunter2")
    );
    let foreign = launch(&host.local, &Launch::new("other", "m1", "../token")).unwrap();
    drop(host);

    let host = root.host();
    assert_eq!(launch(&host.local, &request), Ok(instance.clone()));
    assert_eq!(host.local.broker.list(&NeverCancelled, "fleet", &[]), Ok(vec![instance]));
    assert_eq!(host.local.broker.list(&NeverCancelled, "fleet", &[foreign.id]).unwrap().len(), 2);
    let elsewhere = Launch { zone: "mars".into(), ..Launch::new("fleet", "m2", "2") };
    assert!(matches!(launch(&host.local, &elsewhere), Err(BrokerError::Rejected(_))));
}

#[test]
fn capacity_follows_the_type_or_the_constraints() {
    let root = Root::new();
    let host = root.host();
    let typed =
        Launch { instance_type: Some(InstanceType::new("small", 1, 512, 1)), ..Launch::new("f", "1", "1") };
    let large = Launch { constraints: "cores=8 mem=16G".parse().unwrap(), ..Launch::new("f", "2", "2") };
    let capacities =
        [typed, large].map(|request| launch(&host.local, &request).unwrap().profile.unwrap().capacity);
    assert_eq!(capacities, [Capacity::new(1000, 512, 20480), Capacity::new(8000, 16384, 20480)]);
}

#[test]
fn a_machine_offers_what_the_settings_say_or_its_types_devices() {
    let root = Root::new();
    let settings = json!({
        "devices": [{"name": "acme/fpga", "ids": ["f"]}],
        "volumes": {"data": {"path": "/srv"}},
        "host_networks": {"private": "127.0.0.2"},
    });
    let settings: LocalSettings = serde_json::from_value(settings).unwrap();
    let local = Local::new(root.path(), settings.clone()).unwrap();
    let plain = launch(&local, &Launch::new("f", "1", "1")).unwrap().profile.unwrap();
    assert_eq!(
        (plain.devices, plain.volumes, plain.host_networks),
        (settings.devices, settings.volumes, settings.host_networks)
    );
    let devices = vec![Device::numbered("nvidia/gpu", 2)];
    let kind = InstanceType { devices: devices.clone(), ..InstanceType::new("gpu", 1, 512, 1) };
    let typed = Launch { instance_type: Some(kind), ..Launch::new("f", "2", "2") };
    assert_eq!(launch(&local, &typed).unwrap().profile.unwrap().devices, devices);
}

#[test]
fn machines_of_different_roots_share_no_port() {
    // Two blocks below the default range, with a port of one already in use.
    let bind = |port| TcpListener::bind(("127.0.0.1", port)).ok().map(|listener| (listener, port));
    let (_busy, first) = (10_240..19_000).step_by(128).find_map(bind).unwrap();
    let settings = LocalSettings { min_port: first, max_port: first + 127, ..LocalSettings::default() };
    let roots = [Root::new(), Root::new()];
    let [one, two] = roots.each_ref().map(|root| Local::new(root.path(), settings.clone()).unwrap());
    let instances = [&one, &two].map(|local| launch(local, &Launch::new("f", "1", "1")).unwrap());
    let mut profiles = instances.clone().map(|instance| instance.profile.unwrap());
    profiles.sort_by_key(|profile| profile.min_dynamic_port);
    let blocks = profiles.each_ref().map(|it| (it.min_dynamic_port - first, it.max_dynamic_port - first));
    assert_eq!(blocks, [(0, 63), (64, 127)]);
    assert!(profiles[0].reserved_ports.contains(&first));

    let third = Launch::new("f", "3", "3");
    assert!(launch(&two, &third).unwrap_err().to_string().contains("every block of ports"));
    one.broker.stop(&NeverCancelled, &[instances[0].id.clone()]).unwrap();
    // A child that another test has just forked holds the claim for a moment.
    eventually(|| launch(&two, &third).is_ok());
}

#[test]
fn stopping_an_instance_kills_its_processes_and_removes_it() {
    let root = Root::new();
    let host = root.host();
    let id = launch(&host.local, &Launch::new("f", "m1", "1")).unwrap().id;
    let task = with(
        shell("app", "trap '' TERM; echo $$ >>$OUT/pids; sleep 600"),
        json!({"RestartPolicy": {"Delay": 0}}),
    );
    let on_it = |number| Assignment { instance: Some(id.clone()), ..alone(number, task.clone()) };
    host.start(&on_it(1));
    drop(host);
    let mut host = root.host();
    host.start(&on_it(2));
    let pids = root.lines("pids", 2);

    host.local
        .broker
        .stop(&NeverCancelled, &["..".into(), String::new(), "unknown".into(), id.clone()])
        .unwrap();
    assert!(!pids.iter().any(|pid| is_alive(pid)) && root.is_empty());
    assert_eq!(host.end(&on_it(2)).status, ClientStatus::Lost);
    assert_eq!(host.local.runner.stop(&NeverCancelled, &on_it(2)), Ok(Progress::Done));
    assert_eq!(root.lines("pids", 2), pids);
}

#[test]
fn wrong_settings_are_refused_by_name() {
    let root = Root::new();
    assert!(serde_json::from_value::<LocalSettings>(json!({"zone": []})).is_err());
    for (settings, cause) in [
        (json!({"zones": ["a", "a"]}), "zones"),
        (json!({"capacity": {"cpu_mhz": 1}}), "memory_mib"),
        (json!({"min_port": 30000, "max_port": 30010}), "max_port"),
        (json!({"ports_per_machine": 0}), "0 ports"),
        (json!({"environment": {"A=B": ""}}), "A=B"),
        (json!({"devices": [{"name": "gpu"}]}), "vendor/type"),
        (json!({"host_networks": {"default": "127.0.0.2"}}), "a name other than"),
        (json!({"host_networks": {"far": "198.51.100.7"}}), "in host_networks"),
    ] {
        let error = Local::new(root.path(), serde_json::from_value(settings).unwrap()).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    assert!(
        Local::new("/dev/null/root", LocalSettings::default())
            .unwrap_err()
            .to_string()
            .contains("Not a directory")
    );
}

#[test]
fn nothing_starts_on_an_instance_that_has_been_stopped() {
    let root = Root::new();
    let mut host = root.host();
    let request = Launch::new("f", "m1", "1");
    let id = launch(&host.local, &request).unwrap().id;
    let placed = |number| {
        let mut app = alone(number, shell("app", "exec sleep 600"));
        (app.instance, app.allocation.address) = (Some(id.clone()), "127.0.0.1".into());
        app
    };
    host.local.broker.stop(&NeverCancelled, std::slice::from_ref(&id)).unwrap();
    assert_eq!(host.start(&placed(1)), Progress::Pending);
    assert_eq!(host.end(&placed(1)).status, ClientStatus::Lost);
    assert!(!root.path().join(&id).exists());

    launch(&host.local, &request).unwrap();
    assert_eq!(host.start(&placed(2)), Progress::Done);
    host.stop(&placed(2));
}
