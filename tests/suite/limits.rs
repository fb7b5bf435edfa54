//! Each limit in docs/reference/limits.md refuses quickly, and names itself. `job_files::limits` has those of HCL.

use std::sync::Arc;

use fleetcore::application::{Caller, Definition, StatusReport, StorageRequest};
use fleetcore::config::Config;
use fleetcore::job::{Group, Task};
use fleetcore::providers::SimulatedBroker;
use fleetcore::workload::{Spec, Status, StatusValue};
use fleetcore::*;
use parking_lot::Mutex;
use serde_json::json;

use crate::every_record;
use crate::process::{self, Resource};
use crate::world::{JOB, World, job, profile};

/// Runs `body` in a process that is ended if it takes 512 MiB, or a minute of CPU in a debug build.
pub fn capped(body: impl FnOnce()) {
    process::alone(|| {
        process::cap(Resource::MemoryBytes, 512 << 20);
        process::cap(Resource::CpuSeconds, 60);
        body();
    });
}

#[track_caller]
fn names<T, E: ToString>(result: Result<T, E>, limit: &str) {
    let message = result.err().expect("it was accepted").to_string();
    assert!(message.contains(limit) && message.len() < 1000, "{message:.1000}");
}

fn text(bytes: usize) -> String {
    "x".repeat(bytes)
}

fn edited<T>(mut value: T, edit: impl FnOnce(&mut T)) -> T {
    edit(&mut value);
    value
}

#[test]
fn a_job_meets_the_same_limits_as_a_value_as_json_and_in_an_import() {
    capped(|| {
        let (world, task) = (World::new(), |number| Task::new(format!("t{number}"), "test"));
        let export: serde_json::Value = serde_json::from_str(&every_record::export()).unwrap();
        let deep = (0..33).fold(json!(1), |inner, _| json!([inner]));
        let check = json!({"Type": "tcp", "Interval": 1_000_000_000, "Timeout": 1_000_000_000});
        let service = json!({"Name": "s", "Checks": vec![check; 1025]});
        for (job, limit) in [
            (job("a", 1_000_001, |_| {}), "limit of 1000000"),
            (
                Job::new(JOB, (0..1001).map(|it| Group::new(format!("g{it}"), 1, [task(0)]))),
                "limit of 1000 groups",
            ),
            (job("a", 1, |it| it.tasks.extend((0..256).map(task))), "limit of 256 tasks"),
            (
                job("a", 1, |it| it.services.push(serde_json::from_value(service).unwrap())),
                "limit of 1024 checks",
            ),
            (job("a", 1, |it| it.name = text(256)), "limit of 255 bytes"),
            (job("a", 1, |it| drop(it.tasks[0].config.insert("a".into(), deep))), "limit of 32 levels"),
            (job(&text(16 << 20), 1, |_| {}), "MiB"),
        ] {
            names(Job::parse(serde_json::to_string(&job).unwrap()), limit);
            let mut export = export.clone();
            let version =
                export["records"].as_array_mut().unwrap().iter_mut().find_map(|it| it.get_mut("version"));
            version.unwrap()["spec"] = json!(job);
            names(Engine::builder().import(export.to_string()).open(), limit);
            names(world.jobs().submit(job), limit);
        }
        world.roll_out(job("a", 1, |_| {}));
        names(world.jobs().scale(JOB, "web", u32::MAX), "limit of 1000000");
    });
}

#[test]
fn machines_pools_and_reports_have_limits() {
    capped(|| {
        let world = World::with(Engine::builder().broker(SimulatedBroker::default()), &[1]);
        let (before, large) = (world.export().unwrap(), text(1 << 20));
        let (machines, pools) = (world.machines(), world.pools());
        names(machines.register(text(257), profile(1)), "at most 256 bytes");
        names(machines.register("m", edited(profile(1), |it| it.class = large.clone())), "limit of 1 MiB");
        names(world.provisioner().add([MachineSpec::new("m").group(&large)]), "limit of 1 MiB");
        names(world.provisioner().remove(vec!["m"; 100_001]), "at most 100000 items");
        names(pools.set(PoolSpec::new(text(129), 0, 1)), "at most 128 bytes");
        names(pools.set(PoolSpec::new("p", 0, 100_001)), "at most 100000 machines");
        names(pools.set(edited(PoolSpec::default(), |it| it.base = large.clone())), "limit of 1 MiB");
        let report = Report::new(AllocationId(1));
        names(world.allocations().report(vec![report.clone(); 100_001]), "at most 100000 items");
        names(world.allocations().report(vec![report.message(large)]), "limit of 1 MiB");
        assert_eq!(world.export().unwrap(), before);

        (0..1000).for_each(|number| _ = pools.set(PoolSpec::new(format!("p{number}"), 0, 1)).unwrap());
        names(pools.set(PoolSpec::default()), "at most 1000 pools");
    });
}

#[test]
fn an_allocation_keeps_a_bounded_number_of_task_states() {
    let world = World::new();
    world.submit(job("a", 1, |_| {}));
    let states = (0..4100).map(|number| TaskState::new(number.to_string(), TaskStatus::Running));
    world.report(states.fold(Report::new(world.id(0, 0)), Report::task));
    assert_eq!(world.live()[0].tasks.len(), 4096);
}

#[test]
fn applications_have_limits() {
    capped(|| {
        let (world, shop) = (World::new(), || Definition::new("shop"));
        let many = edited(StorageRequest::new(1, "tmpfs"), |it| it.count = u32::MAX);
        for (definition, limit) in [
            (Definition::new(text(53)), "at most 52"),
            (shop().scale(10_001), "at most 10000"),
            (shop().spec(Spec::Pod(text((4 << 20) + 1))), "at most 4194304 bytes"),
            (
                edited(shop(), |it| drop(it.config.insert("a".into(), text(4 << 20).into()))),
                "at most 4194304 bytes",
            ),
            (shop().store("data", many), "at most 64 storage instances"),
            (shop().store(text(49), StorageRequest::new(1, "tmpfs")), "at most 48"),
            (shop().store("data", StorageRequest::new(1, text(1 << 20))), "limit of 1 MiB"),
        ] {
            names(world.applications().deploy(definition), limit);
        }
        world.applications().deploy(shop()).unwrap();
        let report = StatusReport::new("application-shop", Status::new(StatusValue::Active, text(1 << 20)));
        let facade = world.facade(&Caller::CONTROLLER).unwrap();
        names(facade.set_operator_status(vec![report]).unwrap().remove(0), "limit of 1 MiB");

        let export = every_record::export();
        for (from, to, limit) in [
            ("\"scale\":1,", "\"scale\":10001,", "at most 10000"),
            ("\"count\":1,", "\"count\":4000000000,", "at most 64 storage instances"),
            ("\"shop\"", &format!("{:?}", text(53)), "at most 52"),
        ] {
            names(Engine::builder().import(export.replace(from, to)).open(), limit);
        }
    });
}

#[test]
fn settings_constraints_and_json_have_limits() {
    capped(|| {
        let open = |json: &str| json.parse::<Config>().and_then(|config| config.builder()?.open());
        names(open(r#"{"workers": 101}"#), "at most 100");
        names(open(r#"{"queue_depth": 1048577}"#), "from 1 to 1048576");
        names(open(&" ".repeat((32 << 20) + 1)), "limit of 32 MiB");
        names(open(&format!("{{\"a\":{}", "[".repeat(1 << 20))), "limit of 127 levels");
        names(World::new().subscribe(Interest::all().capacity((1 << 20) + 1)), "1048576");
        names(" ".repeat(100 << 20).parse::<MachineConstraints>(), "limit of 1 MiB");
        names(format!("tags={}", text(16_385)).parse::<MachineConstraints>(), "at most 16384 bytes");
        names(MachineConstraints::default().with(ConstraintKey::Zones, &text(16_385)), "at most 16384 bytes");
    });
}

#[test]
fn an_import_has_a_limit() {
    // Its pages are never touched, so they take no memory.
    names(Engine::builder().import(vec![0; (2 << 30) + 1]).open(), "at most 2147483648 bytes");
}

#[test]
#[cfg(feature = "kubernetes")]
fn yaml_has_limits_in_a_pod_spec_and_in_a_kubeconfig() {
    use fleetcore::providers::{KubernetesAccess, KubernetesCluster, KubernetesSettings};

    capped(|| {
        let level = |it: u32| format!("a{}: &a{} [{}]\n", it + 1, it + 1, format!("*a{it}, ").repeat(10));
        let laughs = "a0: &a0 ha\n".to_owned() + &String::from_iter((0..30).map(level));
        for (yaml, limit) in
            [(laughs, "16 MiB"), ("- ".repeat(100_000), "64"), (text((1 << 20) + 1), "the limit is 1048576")]
        {
            for spec in [Spec::Pod(yaml.clone()), Spec::Raw(yaml.clone())] {
                let problems = crate::properties::readers::CLUSTER.check("shop", &spec);
                names(problems.first().map_or(Ok(()), Err), limit);
            }
            names(
                KubernetesCluster::new(KubernetesSettings::new(KubernetesAccess::KubeconfigText(yaml))),
                limit,
            );
        }
    });
}

#[test]
fn no_name_or_providers_message_forges_a_log_line() {
    let (lines, broker) = (Arc::new(Mutex::new(Vec::<String>::new())), SimulatedBroker::default());
    let log = lines.clone();
    let logger = move |_: fleetcore::LogLevel, line: &str| log.lock().push(line.into());
    let world = World::with(Engine::builder().logger(logger).broker(broker.clone()), &[]);
    for name in ["a\nERROR b", "a\rb", "a\u{1b}[2Kb", "a\u{85}b", "a\u{2028}b"] {
        names(
            world.jobs().submit(edited(job("a", 1, |_| {}), |it| it.id = name.into())),
            "control character",
        );
        names(world.jobs().submit(job("a", 1, |it| it.name = name.into())), "control character");
    }
    names(world.machines().register("a\nb", profile(1)), "control character");
    broker.fail_start(BrokerError::InvalidCredential("no\nERROR forged\u{2028}".into()));
    world.provisioner().add([MachineSpec::new("m")]).unwrap();
    world.pass(1);
    let lines = lines.lock();
    assert!(lines.iter().any(|line| line.contains(r"no\nERROR forged\u{2028}")), "{lines:?}");
}
