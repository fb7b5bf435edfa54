//! What an assignment says of its services, checks and ports.

use fleetcore::job::{Group, Task};
use fleetcore::{AllocationId, Assignment, Engine, Job};
use serde_json::json;

use super::service;
use crate::world::{World, profile};

fn assigned(job: Job) -> Assignment {
    let (world, mut machine) = (World::with(Engine::builder(), &[]), profile(10));
    (machine.address, machine.datacenter) = ("10.0.0.1".into(), "east".into());
    machine.host_networks.insert("private".into(), "192.168.0.1".into());
    machine.meta.insert("rack".into(), "r7".into());
    world.machines().register("m", machine).unwrap();
    world.submit(job);
    world.allocations().assignment(AllocationId(1)).unwrap()
}

fn parsed(group: &str) -> Assignment {
    assigned(
        Job::parse(format!("job \"shop\" {{\nmeta {{ tier = \"gold\" }}\ngroup \"web\" {{\n{group}\n}}\n}}"))
            .unwrap(),
    )
}

const PORTS: &str = r#"
    network {
      port "http" {
        static = 8080
        to = 80
      }
      port "admin" {
        static = 9090
        host_network = "private"
      }
    }
    task "main" { driver = "test" }
"#;

#[test]
fn names_tags_and_meta_are_interpolated() {
    let block = r#"service {
      name = "${NOMAD_JOB_NAME}-x"
      port = "http"
      provider = "nomad"
      tags = ["${meta.rack}", "at=${NOMAD_ADDR_http}", "${UNKNOWN}"]
      meta { tier = "${NOMAD_META_tier}" }
    }"#;
    let [it] = parsed(&format!("{PORTS}{block}")).services().try_into().unwrap();
    assert_eq!(
        [&*it.id, &it.name, &it.provider, &it.datacenter],
        ["1-web-shop-x-http", "shop-x", "nomad", "east"]
    );
    assert_eq!(it.tags, ["r7", "at=10.0.0.1:8080", "${UNKNOWN}"]);
    assert_eq!((&*it.meta["tier"], it.machine.as_str(), &*it.job.id), ("gold", "m", "shop"));
}

#[test]
fn a_job_that_is_built_in_code_gets_the_names_that_a_file_would() {
    let named = |name: &str| service(json!({"Name": name}));
    let mut task = Task::new("main", "test");
    task.services = vec![named(""), named("${TASK}.${TASKGROUP}.${JOB}"), named("${BASE}-db")];
    let mut group = Group::new("web", 1, [task]);
    group.services = vec![named(""), named("twice"), named("twice"), named("twice-2")];
    let services = assigned(Job::new("shop", [group])).services();
    let names = Vec::from_iter(services.iter().map(|it| &it.name));
    assert_eq!(
        names,
        ["shop-web", "twice", "twice", "twice-2", "shop-web-main", "main.web.shop", "shop-web-main-db"]
    );
    let ids = Vec::from_iter(services[1..4].iter().map(|it| &it.id));
    assert_eq!(ids, ["1-web-twice", "1-web-twice-2", "1-web-twice-2-2"]);
}

#[test]
fn a_service_and_its_check_are_at_the_same_address() {
    for (settings, address, port) in [
        ("port = \"http\"", "10.0.0.1", 8080),
        ("port = \"admin\"", "192.168.0.1", 9090),
        ("port = \"80\"", "10.0.0.1", 80),
        ("port = \"80\"\naddress_mode = \"driver\"", "10.0.0.1", 8080),
        ("port = \"http\"\naddress_mode = \"alloc\"", "10.0.0.1", 8080),
        ("port = \"admin\"\naddress = \"${meta.rack}.example\"", "r7.example", 9090),
        ("port = \"443\"\naddress = \"db.example\"", "db.example", 443),
    ] {
        let check = "check {\ntype = \"tcp\"\ninterval = \"1s\"\ntimeout = \"1s\"\n}";
        let assignment = parsed(&format!("{PORTS}service {{\n{settings}\n{check}\n}}"));
        let (service, check) = (assignment.services().remove(0), assignment.checks().remove(0));
        assert_eq!((&*service.address, service.port), (address, port), "{settings}");
        assert_eq!((&*check.address, check.port_number), (address, port), "{settings}");
    }
}

#[test]
fn a_task_means_its_own_port_and_names_its_siblings_by_their_tasks() {
    let task = |name: &str, port: &str| {
        let resources = format!("resources {{\nnetwork {{\nport \"http\" {{\n{port}\n}}\n}}\n}}");
        format!("task \"{name}\" {{\ndriver = \"test\"\n{resources}\nservice {{ port = \"http\" }}\n}}\n")
    };
    let assignment = parsed(&(task("app", "static = 1001") + &task("side-car", "static = 1002\nto = 82")));
    assert_eq!(Vec::from_iter(assignment.services().iter().map(|it| it.port)), [1001, 1002]);
    let [app, side] = [0, 1].map(|at| assignment.environment(&assignment.group().tasks[at]));
    for (environment, name, value) in [
        (&app, "NOMAD_PORT_http", "1001"),
        (&app, "NOMAD_ADDR_side_car_http", "10.0.0.1:1002"),
        (&app, "NOMAD_IP_side_car_http", "10.0.0.1"),
        (&app, "NOMAD_PORT_side_car_http", "82"),
        (&app, "NOMAD_HOST_PORT_side_car_http", "1002"),
        (&side, "NOMAD_HOST_PORT_http", "1002"),
        (&side, "NOMAD_ADDR_app_http", "10.0.0.1:1001"),
    ] {
        assert_eq!(environment[name], value, "{name}");
    }
    assert_eq!(assignment.interpolate("${NOMAD_ADDR_side-car_http}", &app), "10.0.0.1:1002");
}

#[test]
fn references_to_a_long_value_stay_as_written_past_the_limit() {
    let mut task = Task::new("main", "test");
    task.meta.insert("long".into(), "x".repeat(256 << 10));
    task.env.extend((0..1000).map(|number| (format!("V{number}"), "${NOMAD_META_long}".into())));
    task.services.push(service(json!({"Name": "s", "Tags": vec!["${NOMAD_META_long}"; 1000]})));
    let assignment = assigned(Job::new("shop", [Group::new("web", 1, [task])]));
    assert_eq!(assignment.services()[0].tags.iter().filter(|tag| tag.starts_with('x')).count(), 4);
    let environment = assignment.environment(&assignment.group().tasks[0]);
    assert_eq!(
        environment.iter().filter(|(name, it)| name.starts_with('V') && it.starts_with('x')).count(),
        64
    );
}
