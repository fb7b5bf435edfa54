//! Services and variables.

mod events;
mod instances;
mod interpolation;
mod variables;

use fleetcore::job::{Group, Network, PortRequest, Service};
use fleetcore::{
    ClientStatus, Engine, EventKind, Health, Job, Removed, Report, ServiceInstance, ServiceInstanceFilter,
    Subscription,
};
use serde_json::{Value, json};

use crate::world::{self, World};

fn service(block: Value) -> Service {
    serde_json::from_value(block).unwrap()
}

/// A job whose group has the service `api`, with the check `alive`.
fn api(revision: &str, count: u32, edit: impl FnOnce(&mut Group)) -> Job {
    world::job(revision, count, |group| {
        let check =
            json!({"Name": "alive", "Type": "tcp", "Interval": 1_000_000_000, "Timeout": 1_000_000_000});
        let tags = json!({"Name": "api", "PortLabel": "http", "Tags": ["live"], "CanaryTags": ["new"], "Checks": [check]});
        group.services.push(service(tags));
        group.networks.push(Network::default());
        group.networks[0].dynamic_ports.push(PortRequest::new("http", 0));
        edit(group);
    })
}

/// Reports every live allocation running and healthy, in one write.
fn run_all(world: &World) {
    let run = |id| Report::new(id).status(ClientStatus::Running).health(Health::Healthy);
    world.allocations().report(world.live().iter().map(|it| run(it.id)).collect()).unwrap();
}

fn running(job: Job) -> World {
    let world = World::new();
    world.submit(job);
    run_all(&world);
    world
}

fn instances(engine: &Engine, name: &str) -> Vec<ServiceInstance> {
    engine.services().instances("default", name, ServiceInstanceFilter::all()).unwrap().items
}

fn allocations(engine: &Engine, name: &str) -> Vec<u64> {
    instances(engine, name).iter().map(|it| it.allocation.0).collect()
}

/// An event about a service or a variable, in a few words.
fn words(event: &EventKind) -> Option<String> {
    Some(match event {
        EventKind::Service(it) => {
            format!("{} {} {} {}", it.name, it.allocation, it.tags.join(","), it.status)
        }
        EventKind::Removed(Removed::Service(it)) => format!("{} {} left", it.name, it.allocation),
        EventKind::Variable(it) => format!("{} {} set", it.namespace, it.path),
        EventKind::Removed(Removed::Variable(it)) => format!("{} {} removed", it.namespace, it.path),
        EventKind::Lagged { .. } => "lagged".into(),
        _ => return None,
    })
}

fn told(events: &Subscription) -> Vec<String> {
    std::iter::from_fn(|| events.try_next().unwrap()).filter_map(|event| words(&event.kind)).collect()
}

const NOTHING: [&str; 0] = [];
