use fleetcore::job::{Affinity, Constraint, TaskDevice};
use fleetcore::{Device, Engine, Filter, Job, JobType, Placement, Plan};

use crate::world::{JOB, World, job, profile, refusal, seconds, typed};

fn needing(id: &str, count: u32, requests: impl IntoIterator<Item = TaskDevice>) -> Job {
    typed(JobType::Batch, id, "1", count, |group| {
        requests.into_iter().for_each(|it| group.tasks[0].resources.add_device(it));
    })
}

fn add(world: &World, id: &str, devices: impl IntoIterator<Item = Device>) {
    let mut machine = profile(100);
    machine.devices.extend(devices);
    world.machines().register(id, machine).unwrap();
}

fn t4() -> Device {
    Device::new("nvidia/gpu/T4", ["t0", "t1"]).attribute("memory", "16 GiB")
}

fn a100() -> Device {
    Device::new("nvidia/gpu/A100", ["a0"]).attribute("memory", "81920 MiB")
}

/// The ids of each live allocation's devices, oldest first.
fn ids(world: &World, job: &str) -> Vec<String> {
    let live = world.allocations().list(Filter::job(job).active()).unwrap().items;
    live.iter().map(|it| Vec::from_iter(it.devices.iter().map(|it| it.id.as_str())).join("+")).collect()
}

#[test]
fn each_device_is_given_once_and_the_shortfall_says_what_is_missing() {
    let world = World::with(Engine::builder(), &[100]);
    add(&world, "gpu", [t4(), a100()]);
    world.submit(needing(JOB, 2, [TaskDevice::new("nvidia/gpu", 2)]));
    assert_eq!(ids(&world, JOB), ["t0+t1"]);
    let request = "2 of device \"nvidia/gpu\" needed";
    let reasons = [
        format!("{request}, and 1 machine does not have that"),
        format!("devices ran out on 1 machine: {request}"),
    ];
    assert_eq!(world.reasons(JOB), reasons);

    let it = world.machines().assignments("gpu").unwrap().items.remove(0);
    let environment = it.environment(&it.group().tasks[0]);
    assert_eq!([&environment["NOMAD_DEVICE_IDS"], &environment["NVIDIA_VISIBLE_DEVICES"]], ["t0,t1"; 2]);
    world.complete(it.allocation.id);
    assert_eq!((world.picture(), ids(&world, JOB)), ("1@v0".into(), vec!["t0+t1".into()]));
    world.import_own_export();
}

#[test]
fn shares_fill_one_device_before_the_next_and_a_whole_one_is_never_shared() {
    let world = World::with(Engine::builder(), &[]);
    add(&world, "gpu", [t4(), a100()]);
    world.submit(needing("small", 3, [TaskDevice::shared("gpu", 400)]));
    world.submit(needing("whole", 2, [TaskDevice::new("gpu", 1)]));
    world.submit(needing("rest", 5, [TaskDevice::shared("gpu", 200)]));
    assert_eq!([ids(&world, "small"), ids(&world, "whole")], [vec!["t0", "t0", "t1"], vec!["a0"]]);
    assert_eq!(ids(&world, "rest"), ["t0", "t1", "t1", "t1"]);
}

#[test]
fn constraints_and_affinities_choose_the_device_and_the_machine() {
    let large = Constraint::new("${device.attr.memory}", ">=", "32 GiB");
    let (mut must, mut prefers) = (TaskDevice::new("gpu", 1), TaskDevice::new("gpu", 1));
    must.constraints.push(large.clone());
    prefers.affinities.push(Affinity::new(large, 50));

    let world = World::with(Engine::builder(), &[]);
    add(&world, "a", [t4()]);
    add(&world, "b", [t4(), a100()]);
    world.submit(needing(JOB, 1, [prefers]));
    assert_eq!(ids(&world, JOB), ["a0"]);

    let world = World::with(Engine::builder(), &[]);
    add(&world, "b", [a100(), t4()]);
    world.submit(needing(JOB, 1, [TaskDevice::new("gpu", 1), must]));
    assert_eq!(ids(&world, JOB), ["t0+a0"]);
}

#[test]
fn an_update_and_a_reschedule_get_the_device_back() {
    let world = World::with(Engine::builder(), &[]);
    add(&world, "gpu", [a100()]);
    let service =
        |revision| job(revision, 1, |it| it.tasks[0].resources.add_device(TaskDevice::new("gpu", 1)));
    world.roll_out(service("1"));
    let mut waiting = needing("waiting", 1, [TaskDevice::new("gpu", 1)]);
    waiting.priority = 10;
    world.submit(waiting);
    world.roll_out(service("2"));
    world.crash(world.id(0, 1));
    world.advance(seconds(30)).unwrap();
    assert_eq!((world.picture(), ids(&world, JOB)), ("0@v1".into(), vec!["a0".into()]));
}

#[test]
fn a_machine_with_unusable_devices_is_refused() {
    for (device, cause) in [
        (Device::numbered("gpu", 1), "is not vendor/type or vendor/type/model"),
        (Device::new("nvidia/gpu", ["0", "0"]), "two devices have the id \"0\""),
        (Device::new("nvidia/gpu", ["0,1"]), "has a comma or a control character"),
        (Device::numbered("nvidia/gpu", 1025), "the limit of 1024 devices"),
    ] {
        let mut machine = profile(1);
        machine.devices.push(device);
        let message = refusal(World::new().machines().register("m", machine));
        assert!(message.ends_with(cause), "{message}");
    }
}

#[test]
fn a_hosts_own_plan_gets_free_devices_or_is_refused() {
    let world = World::with(Engine::builder().configure(|it| it.scheduler = false), &[]);
    add(&world, "gpu", [a100()]);
    world.submit(needing(JOB, 2, [TaskDevice::new("gpu", 1)]));
    let mut plan = Plan::new(&world.evaluations().take().unwrap());
    plan.place = vec![Placement::new("web", 0, "gpu"), Placement::new("web", 1, "gpu")];
    assert!(
        refusal(world.evaluations().answer(plan.clone())).ends_with("does not have 1 of device \"gpu\" free")
    );
    plan.place.pop();
    world.evaluations().answer(plan).unwrap();
    assert_eq!(ids(&world, JOB), ["a0"]);
}

#[cfg(feature = "hcl")]
#[test]
fn a_reference_that_no_machine_has_is_warned_of_with_its_position() {
    let text = r#"job "app" {
  constraint {
    attribute = "${device.model}"
    value     = "T4"
  }
  group "web" {
    spread { attribute = "${node.zone}" }
    task "main" {
      driver = "test"
      affinity {
        attribute = "${meta.model}"
        value     = "${device.model}"
      }
    }
  }
}"#;
    let warnings = World::new().jobs().submit(Job::parse(text).unwrap()).unwrap().warnings;
    let device = "no machine has \"${device.model}\": only the conditions inside a device block see a device";
    let other = "no machine has \"${node.zone}\": use ${attr.KEY}, ${meta.KEY}, ${node.datacenter}, \
                 ${node.class}, ${node.pool}, ${node.unique.id} or ${node.unique.name}";
    assert_eq!(warnings, format!("3:5: {device}\n7:14: {other}\n12:9: {device}"));
}
