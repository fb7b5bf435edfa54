//! Which changes replace allocations, and at what pace.

use fleetcore::DeploymentStatus::{Failed, Paused, Running, Successful};
use fleetcore::Health::{Healthy, Unhealthy};
use fleetcore::job::{Affinity, Constraint, PortRequest, Service, Spread, Task};
use fleetcore::{Engine, Job, JobStatus};
use serde_json::json;

use crate::world::{JOB, World, job, profile, seconds, with_group};

type Edit = fn(&mut Job);

fn task(job: &mut Job) -> &mut Task {
    &mut job.groups[0].tasks[0]
}

fn port(job: &mut Job) -> &mut PortRequest {
    &mut job.groups[0].networks[0].dynamic_ports[0]
}

fn service(job: &mut Job) -> &mut Service {
    &mut job.groups[0].services[0]
}

/// Rolls out a job and submits it changed. Returns the fields that the dry run blamed, if the
/// allocation was replaced.
fn replaced_for(edit: Edit) -> Option<String> {
    let world = World::with(Engine::builder(), &[]);
    let mut machine = profile(10);
    machine.drivers.insert("other".into());
    world.machines().register("m0", machine).unwrap();
    let mut job = job("a", 1, |group| {
        group.networks.push(Default::default());
        group.networks[0].dynamic_ports.push(PortRequest::new("http", 0));
        group.services.push(Service::default());
        group.services[0].name = "web".into();
        group.tasks[0].meta.insert("shadowed".into(), "inner".into());
        group.extra.insert("Volumes".into(), json!({"v": {"Type": "csi", "Source": "first"}}));
    });
    world.roll_out(job.clone());
    let old = world.live().remove(0);
    edit(&mut job);
    let foreseen = world.jobs().dry_run(job.clone()).unwrap().groups.remove(0);
    world.submit(job);
    let new = world.live().remove(0);
    assert_eq!((world.picture().as_str(), new.deployment), ("0@v1", Some(world.deployment().id)));
    if new.id == old.id {
        assert_eq!((new.machine, new.ports, foreseen.update_in_place), (old.machine, old.ports, 1));
        return None;
    }
    assert_eq!((new.previous, world.allocation(old.id).next), (Some(old.id), Some(new.id)));
    assert_eq!(world.allocation(old.id).desired_description, "alloc is being updated due to job update");
    Some(foreseen.replacements[0].forced_by.join(", ").replace("task \"main\": ", "task."))
}

#[test]
fn what_a_task_was_started_with_forces_a_replacement() {
    let edits: &[(Edit, &str)] = &[
        (|it| task(it).driver = "other".into(), "task.driver"),
        (|it| task(it).user = "nobody".into(), "task.user"),
        (|it| _ = task(it).config.insert("image".into(), json!("x")), "task.config.image"),
        (|it| task(it).env.clear(), "task.env.REV"),
        (|it| task(it).resources.cpu_mhz += 1, "task.resources.cpu"),
        (|it| task(it).resources.memory_mib += 1, "task.resources.memory"),
        (|it| task(it).resources.memory_max_mib = 900, "task.resources.memory_max"),
        (|it| task(it).restart.render_templates = true, "task.render_templates"),
        (
            |it| {
                _ = task(it).extra.insert("Templates".into(), json!([{"DestPath": "a", "EmbeddedTmpl": "b"}]))
            },
            "task.Templates",
        ),
        (
            |it| _ = task(it).extra.insert("Artifacts".into(), json!([{"GetterSource": "https://a/b"}])),
            "task.Artifacts",
        ),
        (
            |it| {
                _ = task(it)
                    .extra
                    .insert("VolumeMounts".into(), json!([{"Volume": "v", "Destination": "/v"}]))
            },
            "task.VolumeMounts",
        ),
        (|it| _ = task(it).extra.insert("Identity".into(), json!({})), "task.Identity"),
        (|it| _ = task(it).extra.insert("LogConfig".into(), json!({"Disabled": true})), "task.logs.disabled"),
        (|it| _ = it.meta.insert("k".into(), "v".into()), "task.meta.k"),
        (|it| _ = it.groups[0].meta.insert("k".into(), "v".into()), "task.meta.k"),
        (|it| it.groups[0].tasks.push(Task::new("new", "test")), "task \"new\" (added)"),
        (|it| it.groups[0].ephemeral_disk.size_mib += 1, "ephemeral_disk"),
        (
            |it| {
                _ = it.groups[0].extra.insert("Volumes".into(), json!({"v": {"Type": "csi", "Source": "v"}}))
            },
            "Volumes",
        ),
        (|it| it.groups[0].networks[0].mode = "bridge".into(), "network"),
        (|it| _ = it.groups[0].networks[0].extra.insert("DNS".into(), json!({})), "network"),
        (|it| port(it).label = "https".into(), "network"),
        (|it| port(it).to = 80, "network"),
        (|it| _ = service(it).extra.insert("Connect".into(), json!({"Native": true})), "service.connect"),
        (|it| _ = it.extra.insert("Vault".into(), json!({"Role": "r"})), "Vault"),
        (|it| _ = it.extra.insert("ConsulNamespace".into(), json!("n")), "ConsulNamespace"),
        (|it| it.payload = "opaque".into(), "payload"),
    ];
    for (edit, field) in edits {
        assert_eq!(replaced_for(*edit).as_deref(), Some(*field));
    }
}

#[test]
fn everything_else_is_updated_in_place() {
    fn in_dc1() -> Constraint {
        Constraint::new("${node.datacenter}", "=", "dc1")
    }
    let edits: &[Edit] = &[
        |it| it.priority = 60,
        |it| it.datacenters = vec!["dc*".into()],
        |it| it.constraints.push(in_dc1()),
        |it| it.affinities.push(Affinity::new(in_dc1(), 10)),
        |it| it.spreads.push(Spread::new("${node.datacenter}")),
        |it| _ = it.meta.insert("shadowed".into(), "outer".into()),
        |it| _ = it.extra.insert("UI".into(), json!({"Description": "d"})),
        |it| it.groups[0].update.canary = 1,
        |it| it.groups[0].reschedule.delay = seconds(60),
        |it| it.groups[0].migrate.max_parallel = 2,
        |it| it.groups[0].networks[0].mode = "host".into(),
        |it| _ = it.groups[0].extra.insert("Scaling".into(), json!({"Max": 3})),
        |it| service(it).tags.push("blue".into()),
        |it| task(it).restart.attempts = 1,
        |it| task(it).kill_timeout = seconds(9),
        |it| task(it).kill_signal = "SIGINT".into(),
        |it| _ = task(it).extra.insert("LogConfig".into(), json!({"MaxFiles": 3})),
    ];
    for (number, edit) in edits.iter().enumerate() {
        assert_eq!(replaced_for(*edit), None, "edit {number}");
    }
}

#[test]
fn a_machine_that_no_longer_qualifies_forces_a_replacement() {
    let world = World::with(Engine::builder(), &[1, 1]);
    world.roll_out(job("a", 2, |_| {}));
    world.machines().register("m2", profile(1)).unwrap();
    let kept = world.live().into_iter().find(|it| it.machine.as_str() == "m1").unwrap().id;
    world.roll_out(job("a", 2, |it| it.constraints.push(Constraint::new("${node.unique.id}", "!=", "m0"))));
    assert_eq!((world.picture().as_str(), world.status()), ("0@v1+ 1@v1+", Successful));
    assert!(world.allocation(kept).is_live());
    assert_eq!(world.machines().get("m0").unwrap().allocations, 0);
}

#[test]
fn other_placements_use_up_the_allowance_and_an_unhealthy_allocation_closes_it() {
    let version = |revision, count| job(revision, count, |it| it.update.max_parallel = 2);
    let world = World::new();
    world.roll_out(version("a", 4));
    world.submit(version("b", 5));
    assert_eq!(world.picture(), "0@v1 1@v0+ 2@v0+ 3@v0+ 4@v1");
    assert_eq!(world.deployment().groups[0].desired_total, 5);
    world.judge(world.id(4, 1), Healthy);
    assert_eq!(world.picture(), "0@v1 1@v1 2@v0+ 3@v0+ 4@v1+");
    world.judge(world.id(0, 1), Unhealthy);
    world.judge(world.id(1, 1), Healthy);
    world.pass(100);
    assert_eq!(world.picture(), "0@v1- 1@v1+ 2@v0+ 3@v0+ 4@v1+");
}

#[test]
fn without_max_parallel_everything_is_replaced_with_no_deployment() {
    let world = World::new();
    for revision in ["a", "b"] {
        world.submit(job(revision, 3, |it| it.update.max_parallel = 0));
    }
    assert_eq!(world.picture(), "0@v1 1@v1 2@v1");
    assert_eq!((world.jobs().get(JOB).unwrap().deployment, world.jobs().wait(JOB, 1)), (None, Ok(None)));
}

#[test]
fn a_replacement_may_take_the_room_of_the_allocation_that_it_replaces() {
    let world = World::with(Engine::builder(), &[2]);
    world.roll_out(job("a", 2, |_| {}));
    world.roll_out(job("b", 2, |_| {}));
    assert_eq!(world.picture(), "0@v1+ 1@v1+");
}

#[test]
fn a_paused_deployment_replaces_nothing_but_can_succeed() {
    let world = World::new();
    world.roll_out(job("a", 2, |_| {}));
    world.submit(job("b", 2, |_| {}));
    let id = world.deployment().id;
    world.deployments().pause(id).unwrap();
    world.report_undecided(Healthy);
    assert_eq!((world.picture().as_str(), world.status()), ("0@v1+ 1@v0+", Paused));
    world.deployments().resume(id).unwrap();
    world.deployments().pause(id).unwrap();
    world.report_undecided(Healthy);
    assert_eq!((world.picture().as_str(), world.status()), ("0@v1+ 1@v1+", Successful));
}

#[test]
fn a_failed_deployment_stays_where_it_is() {
    let world = World::new();
    world.roll_out(job("a", 2, |_| {}));
    world.submit(job("b", 2, |_| {}));
    world.deployments().fail(world.deployment().id).unwrap();
    world.roll_out(job("b", 2, |_| {}));
    assert_eq!((world.picture().as_str(), world.status()), ("0@v1+ 1@v0+", Failed));
    world.crash(world.id(0, 1));
    world.pass(3000);
    assert_eq!(world.picture(), "0@v1 1@v0+");
}

#[test]
fn only_groups_with_a_pace_enter_the_deployment_and_a_removed_group_stops() {
    let world = World::new();
    world.submit(with_group(job("a", 1, |_| {}), "free", |it| it.update.max_parallel = 0));
    let deployment = world.deployment();
    assert_eq!((deployment.groups.len(), deployment.status, world.live().len()), (1, Running, 2));
    world.submit(job("a", 1, |_| {}));
    assert_eq!(world.live().iter().map(|it| it.name.as_str()).collect::<Vec<_>>(), ["app.web[0]"]);
    world.submit(job("a", 0, |_| {}));
    assert_eq!(world.jobs().get(JOB).unwrap().status, JobStatus::Dead);
}

#[test]
fn a_plan_of_several_slices_places_every_name_once() {
    let world = World::with(Engine::builder(), &[1000; 5]);
    world.roll_out(job("a", 4500, |_| {}));
    let live = world.live();
    assert!(live.iter().map(|it| it.index).eq(0..4500));
    assert_eq!(live.chunk_by(|a, b| a.create_index == b.create_index).count(), 3);
    assert_eq!((world.status(), world.deployment().groups[0].placed), (Successful, 4500));
}
