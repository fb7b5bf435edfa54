//! The local runner with real processes: strays, and machines that are somewhere else.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use fleetcore::job::{Hook, Lifecycle};
use fleetcore::providers::{Local, LocalSettings, SimulatedBroker, SimulatedBrokerSettings};
use fleetcore::{
    Broker, BrokerError, Builder, Call, Capacity, ClientStatus, DeploymentStatus, Engine, Filter, Instance,
    Job, Launch, MachineSpec, Profile, Started,
};
use serde_json::json;

use crate::world::{JOB, World, eventually, job, refusal};

const PATIENCE: Duration = Duration::from_secs(120);
/// An address for documentation. It is only ever compared.
const ELSEWHERE: &str = "203.0.113.7";

/// A root, and the processes that ran there. Each ends with the directory, even if the test fails.
struct Site(tempfile::TempDir);

impl Site {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn local(&self, addresses: &[&str]) -> Local {
        let mut settings = LocalSettings::default();
        settings.environment.insert("OUT".into(), self.0.path().display().to_string());
        settings.addresses = addresses.iter().map(|it| it.to_string()).collect();
        Local::new(self.file("root"), settings).unwrap()
    }

    fn open(&self, builder: Builder) -> World {
        World(builder.runner(self.local(&[]).runner()).open().unwrap())
    }

    /// The revision of each process that runs.
    fn running(&self) -> Vec<String> {
        let started = fs::read_to_string(self.file("started")).unwrap_or_default();
        let is_alive =
            |pid| fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|it| !it.contains(") Z "));
        let alive = started.lines().filter_map(|line| line.split_once(' ')).filter(|(_, pid)| is_alive(*pid));
        let mut revisions = Vec::from_iter(alive.map(|(revision, _)| revision.to_owned()));
        revisions.sort();
        revisions
    }

    #[track_caller]
    fn comes_to_run(&self, revisions: &[&str]) {
        eventually(&format!("{revisions:?} run"), || self.running() == revisions);
    }
}

fn release(revision: &str) -> Job {
    job(revision, 2, |group| {
        (group.update.health_check, group.update.max_parallel) = (Default::default(), 2);
        group.update.min_healthy_time = Duration::ZERO;
        let shell = |task: &mut fleetcore::job::Task, script: &str| {
            task.driver = "raw_exec".into();
            task.config.extend([("command".into(), json!("sh")), ("args".into(), json!(["-c", script]))]);
        };
        let mut after = group.tasks[0].clone();
        shell(
            &mut group.tasks[0],
            r#"echo $REV $$ >>"$OUT/started"; while test -d "$OUT"; do sleep 1; done"#,
        );
        shell(&mut after, r#"echo $REV >>"$OUT/stopped""#);
        after.name = "after".into();
        after.lifecycle.insert(Lifecycle::default()).hook = Hook::Poststop;
        group.tasks.push(after);
    })
}

fn roll_out(world: &World, revision: &str) {
    let version = world.jobs().submit(release(revision)).unwrap().job_version.unwrap();
    let deployment = world.within(PATIENCE).jobs().wait(JOB, version).unwrap().unwrap();
    assert_eq!(deployment.status, DeploymentStatus::Successful);
}

fn at(address: &str) -> Profile {
    let mut profile = Profile::new(Capacity::new(8000, 8192, 10240), ["raw_exec"]);
    profile.address = address.into();
    profile
}

fn stray_ids(world: &World) -> Vec<u64> {
    world.strays().unwrap().allocations.iter().map(|it| it.allocation.0).collect()
}

fn first_failure(world: &World) -> String {
    let failed = || {
        world
            .allocations()
            .list(Filter::all())
            .unwrap()
            .items
            .into_iter()
            .find(|it| it.status == ClientStatus::Failed)
    };
    eventually("one fails", || failed().is_some());
    failed().unwrap().message
}

#[test]
fn what_ran_after_an_export_is_reported_at_its_import_and_stopped_once_that_is_complete() {
    let site = Site::new();
    let open = |builder: Builder| {
        let local = site.local(&[]);
        World(builder.broker(local.broker()).runner(local.runner()).open().unwrap())
    };
    let first = open(Engine::builder());
    first.provisioner().add([MachineSpec::new("m1")]).unwrap();
    roll_out(&first, "v0");
    site.comes_to_run(&["v0", "v0"]);
    let export = first.export().unwrap();
    roll_out(&first, "v1");
    site.comes_to_run(&["v1", "v1"]);
    eventually("v0 has ended", || first.allocation(fleetcore::AllocationId(1)).status.is_terminal());
    eventually("v0 has ended", || first.allocation(fleetcore::AllocationId(2)).status.is_terminal());
    drop(first);

    let imported = open(Engine::builder().import(export));
    site.comes_to_run(&["v0", "v0", "v1", "v1"]);
    assert_eq!(stray_ids(&imported), [3, 4]);
    roll_out(&imported, "v2");
    site.comes_to_run(&["v1", "v1", "v2", "v2"]);
    assert_eq!(stray_ids(&imported), [3, 4]);

    imported.provisioner().declare_complete().unwrap();
    eventually("they are gone", || stray_ids(&imported).is_empty());
    assert_eq!(site.running(), ["v2", "v2"]);
    let live = Vec::from_iter(imported.live().iter().map(|it| (it.id.0, it.status)));
    assert_eq!(live, [(3, ClientStatus::Running), (4, ClientStatus::Running)]);
    assert_eq!(fs::read_to_string(site.file("stopped")).unwrap().matches("v1").count(), 2);
}

/// Beside the fleet `other`, `world` finds two strays, and stops them once its store is complete.
#[track_caller]
fn stops_only_its_own_strays(world: &World, site: &Site) {
    assert_eq!(stray_ids(world), [1, 2]);
    world.provisioner().declare_complete().unwrap();
    eventually("they are gone", || stray_ids(world).is_empty());
    assert_eq!(site.running(), ["other", "other"]);
}

#[test]
fn an_empty_store_stops_its_own_fleets_strays_and_no_other_fleets() {
    let site = Site::new();
    let open = |id: &str| site.open(Engine::builder().configure(|it| it.fleet_id = id.into()));
    for fleet in ["other", "shop"] {
        let world = open(fleet);
        world.machines().register("m1", at("")).unwrap();
        roll_out(&world, fleet);
    }
    site.comes_to_run(&["other", "other", "shop", "shop"]);
    stops_only_its_own_strays(&open("shop"), &site);
}

#[test]
fn a_directory_that_names_no_owner_is_a_stray_only_under_the_fleets_own_instance() {
    let site = Site::new();
    let open = |id: &str| {
        let (local, builder) = (site.local(&[]), Engine::builder().configure(|it| it.fleet_id = id.into()));
        World(builder.broker(local.broker()).runner(local.runner()).open().unwrap())
    };
    for fleet in ["other", "shop"] {
        let world = open(fleet);
        world.provisioner().add([MachineSpec::new("m1")]).unwrap();
        let mut job = release(fleet);
        job.groups[0].tasks[0].name = "café 1".into();
        world.submit(job);
        eventually("they run", || site.running().iter().filter(|it| *it == fleet).count() == 2);
    }
    let entries = |path: PathBuf| fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
    for home in entries(site.file("root")).flat_map(entries).filter(|it| it.is_dir()) {
        fs::remove_file(home.join(".run/allocation-owner.json")).unwrap();
    }
    stops_only_its_own_strays(&open("shop"), &site);
}

#[test]
fn runs_on_the_manual_clock_do_not_take_each_others_processes() {
    let site = Site::new();
    let run = |fleet: &str, machine: &str, revision: &str| {
        let world = site.open(Engine::builder().manual_clock().configure(|it| it.fleet_id = fleet.into()));
        world.machines().register(machine, at("")).unwrap();
        world.submit(release(revision));
        world.pass(0);
        world
    };
    drop(run("other", "m1", "a"));
    drop(run("shop", "m2", "b"));
    let world = run("shop", "m2", "c");
    site.comes_to_run(&["a", "a", "b", "b", "c", "c"]);
    assert_eq!(stray_ids(&world), [1, 2]);
    world.provisioner().declare_complete().unwrap();
    world.pass(0);
    site.comes_to_run(&["a", "a", "c", "c"]);
}

#[test]
fn a_machine_at_another_hosts_address_cannot_be_registered() {
    let site = Site::new();
    let world = site.open(Engine::builder());
    for address in [ELSEWHERE, "[2001:db8::1]"] {
        let refusal = refusal(world.machines().register("far", at(address)));
        assert!(
            refusal.contains("\"far\": the local runner runs allocations only on this host"),
            "{refusal}"
        );
    }
    for address in ["", "127.0.0.1", "127.8.9.1", "::1", "localhost"] {
        world.machines().register("near", at(address)).unwrap();
    }
    roll_out(&world, "v0");
}

#[test]
fn a_simulated_instance_is_this_host() {
    for address in ["", ELSEWHERE] {
        let (site, mut settings) = (Site::new(), SimulatedBrokerSettings::default());
        settings.profile = Some(at(address));
        let world = site.open(Engine::builder().broker(SimulatedBroker::new(settings)));
        world.provisioner().add([MachineSpec::new("m1")]).unwrap();
        roll_out(&world, "v0");
        site.comes_to_run(&["v0", "v0"]);
    }
}

/// A broker with one instance.
struct Rack(Instance);

impl Broker for Rack {
    fn start(&self, _: &dyn Call, _: &Launch, _: &dyn Fn(&str)) -> Result<Started, BrokerError> {
        Ok(self.0.clone().into())
    }

    fn stop(&self, _: &dyn Call, _: &[String]) -> Result<(), BrokerError> {
        Ok(())
    }

    fn list(&self, _: &dyn Call, _: &str, _: &[String]) -> Result<Vec<Instance>, BrokerError> {
        Ok(vec![self.0.clone()])
    }
}

#[test]
fn another_brokers_instance_gets_no_process_unless_its_address_is_this_hosts() {
    for (address, cause) in [("", "is not the local broker's"), (ELSEWHERE, ELSEWHERE), ("127.0.0.1", "")] {
        let site = Site::new();
        let world = site.open(Engine::builder().broker(Rack(Instance::new("i-1").profile(at(address)))));
        world.provisioner().add([MachineSpec::new("m1")]).unwrap();
        if cause.is_empty() {
            roll_out(&world, "v0");
        } else {
            world.submit(release("v0"));
            assert!(first_failure(&world).contains(cause), "{}", first_failure(&world));
            assert!(!site.file("started").exists());
        }
    }
}

#[test]
fn what_runs_here_for_a_machine_that_is_elsewhere_is_stopped_and_failed() {
    let site = Site::new();
    let first = World(Engine::builder().runner(site.local(&[ELSEWHERE]).runner()).open().unwrap());
    first.machines().register("m1", at(ELSEWHERE)).unwrap();
    roll_out(&first, "v0");
    site.comes_to_run(&["v0", "v0"]);
    let export = first.export().unwrap();
    drop(first);

    let world = site.open(Engine::builder().import(export));
    assert!(first_failure(&world).contains("only on this host"));
    site.comes_to_run(&[]);
}

#[cfg(feature = "ec2")]
#[test]
fn the_ec2_broker_and_the_local_runner_do_not_open_together() {
    let site = Site::new();
    // No request is made.
    let keys = json!({"keys": {"access_key_id": "a", "secret_access_key": "b"}});
    let ec2 = json!({"region": "eu-west-1", "endpoint": "http://127.0.0.1:1", "credentials": keys});
    let config =
        json!({"broker": "ec2", "ec2": ec2, "runner": "local", "local": {"root": site.file("root")}});
    let config: fleetcore::config::Config = config.to_string().parse().unwrap();
    let opened = config.builder().unwrap().open();
    assert!(
        matches!(&opened, Err(fleetcore::Error::Invalid(why)) if why.contains("only on this host")),
        "{opened:?}"
    );
}
