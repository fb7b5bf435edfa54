//! Version 0.1 stored blocks that it did not act on, and did not check them.

use fleetcore::{ClientStatus, Device, Engine, HostVolume};
use serde_json::{Value, json};

use crate::world::{JOB, World, job, profile};

/// A store in which two allocations run on `m0` with these blocks, as if nothing had looked at them.
fn stored_with(of_job: Value, of_group: Value, of_resources: Value) -> World {
    let world = World::with(Engine::builder(), &[10]);
    world.roll_out(job("1", 2, |_| {}));
    let mut export: Value = serde_json::from_str(&world.export().unwrap()).unwrap();
    export["fleetcore"] = json!(1);
    let mut records = export["records"].as_array_mut().unwrap().iter_mut();
    let spec = &mut records.find_map(|it| it.get_mut("version")).unwrap()["spec"];
    for (place, blocks) in
        [("", of_job), ("/TaskGroups/0", of_group), ("/TaskGroups/0/Tasks/0/Resources", of_resources)]
    {
        spec.pointer_mut(place).unwrap().as_object_mut().unwrap().extend(blocks.as_object().unwrap().clone());
    }
    World::with(Engine::builder().import(export.to_string()), &[])
}

#[test]
fn a_stored_job_keeps_running_and_takes_its_settings_up_at_its_next_placement() {
    let of_group = json!({"Volumes": {"db": {"Type": "host", "Source": "data"}}, "MaxClientDisconnect": 60_000_000_000_u64});
    let world = stored_with(json!({}), of_group, json!({"Devices": [{"Name": "nvidia/gpu", "Count": 1}]}));
    world.jobs().evaluate(JOB).unwrap();
    assert_eq!((world.picture(), world.summary().shortfalls.len()), ("0@v0+ 1@v0+".into(), 0));

    let mut equipped = profile(10);
    equipped.devices.push(Device::numbered("nvidia/gpu", 1));
    equipped.volumes.insert("data".into(), HostVolume::new("/data"));
    world.machines().register("m1", equipped).unwrap();
    world.allocations().replace(world.id(0, 0)).unwrap();
    let new = world.allocation(world.id(0, 0));
    assert_eq!((new.machine.as_str(), new.devices.len()), ("m1", 1));
    world.machines().set_down("m0").unwrap();
    assert_eq!(world.allocation(world.id(1, 0)).status, ClientStatus::Unknown);
}

#[test]
fn blocks_that_would_be_refused_today_do_not_keep_a_store_from_opening_or_scaling() {
    let of_group =
        json!({"Disconnect": {"Reconcile": "both"}, "Volumes": 7, "Scaling": {"Min": 1, "Max": 5}});
    let of_job = json!({"Multiregion": {"Regions": [{"Name": "west"}]}, "Dispatched": true});
    let world = stored_with(of_job, of_group, json!({"Devices": [{"Name": "gpu", "Count": 0}]}));
    world.jobs().scale(JOB, "web", 3).unwrap();
    assert_eq!(world.picture(), "0@v1 1@v1 2@v1");
}
