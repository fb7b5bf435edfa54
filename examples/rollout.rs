//! The demo's job from Rust: three machines, two good releases, and a broken one that reverts.
//!
//! `make target/demo-server && cargo run --example rollout -- target/demo-server`

use std::error::Error;
use std::path::Path;
use std::time::Duration;

use fleetcore::jobspec::Reader;
use fleetcore::providers::{Local, LocalSettings};
use fleetcore::{
    Deployment, DeploymentStatus, Engine, EventKind, Filter, Health, Interest, Job, MachineSpec,
    MachineStatus, Topic, Wait,
};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const MACHINES: [&str; 3] = ["m1", "m2", "m3"];
/// The job has no progress deadline, so without room its rollout would wait for ever.
const PATIENCE: Duration = Duration::from_secs(120);

fn main() -> Result<()> {
    env_logger::init();
    let server = std::fs::canonicalize(std::env::args().nth(1).ok_or("usage: rollout SERVER")?)?;
    let root = tempfile::tempdir()?;
    let local = Local::new(root.path(), LocalSettings::default())?;
    let engine = Engine::builder().broker(local.broker()).runner(local.runner()).open()?;
    engine.provisioner().add(MACHINES.map(|id| MachineSpec::new(id).group("web")))?;

    let outcome = releases(&engine, &server);

    // Workloads outlive an engine, so stop them whatever happened. Removing a machine does that.
    let events = engine.subscribe(Interest::topics([Topic::Machines]))?;
    engine.provisioner().remove(MACHINES)?;
    while !engine.machines().list(Filter::all())?.items.is_empty() {
        events.next(Duration::from_secs(60))?;
    }
    engine.shutdown(Duration::from_secs(10))?;
    outcome
}

fn releases(engine: &Engine, server: &Path) -> Result<()> {
    let events = engine.subscribe(Interest::topics([Topic::Deployments, Topic::Machines]).since(0))?;
    std::thread::spawn(move || {
        while let Ok(event) = events.next(Wait::FOREVER) {
            match event.kind {
                EventKind::Deployment(it) => {
                    let healthy: u32 = it.groups.iter().map(|group| group.healthy).sum();
                    println!("version {}: {healthy} healthy: {}", it.job_version, it.description);
                }
                EventKind::Machine(machine) => {
                    if let Some(it) = machine.provisioning.filter(|it| it.status == MachineStatus::Error) {
                        println!("machine {} failed: {}", machine.id, it.message);
                    }
                }
                _ => {}
            }
        }
    });
    for (release, status) in [("0", "200"), ("1", "200"), ("2", "500")] {
        engine.jobs().submit(job(server, release, status)?)?;
        let mut deployment = follow(engine)?;
        if status != "200" {
            deployment.reverted_to.ok_or("the broken release was not reverted")?;
            deployment = follow(engine)?;
        }
        if deployment.status != DeploymentStatus::Successful {
            return Err(deployment.description.into());
        }
    }
    Ok(())
}

fn job(server: &Path, release: &str, status: &str) -> Result<Job> {
    let reader = Reader::new().variable("server", server.to_string_lossy());
    let reader = reader.variable("release", release).variable("status", status);
    Ok(reader.read(include_str!("jobs/web.nomad.hcl"))?.job()?)
}

/// Waits for the deployment of the job's current version, and promotes its canaries.
fn follow(engine: &Engine) -> Result<Deployment> {
    let version = engine.jobs().get("web")?.version;
    loop {
        let waited = engine.within(PATIENCE).jobs().wait("web", version);
        explain(engine, version)?;
        let deployment = waited?.ok_or("the version has no deployment")?;
        if !deployment.needs_promotion {
            return Ok(deployment);
        }
        engine.deployments().promote(deployment.id)?;
    }
}

/// Prints why a version's allocations failed, or have no place.
fn explain(engine: &Engine, version: u64) -> Result<()> {
    for it in engine.allocations().list(Filter::all())?.items {
        if it.job_version == version && it.health == Health::Unhealthy {
            println!("version {version}: {} failed: {}", it.name, it.message);
        }
    }
    for shortfall in engine.jobs().get("web")?.shortfalls {
        println!("version {version}: {shortfall}");
    }
    Ok(())
}
