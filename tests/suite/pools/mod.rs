//! Pools, with the simulated broker on the manual clock unless a module says otherwise.

mod brake;
mod chaos;
mod consolidation;
mod growing;
#[cfg(feature = "local")]
mod local;
mod shrinking;
mod slow_stops;
mod supplies;
mod surprises;

use std::time::Duration;

use fleetcore::job::{Constraint, Group, Network, PortRequest, Spread};
use fleetcore::providers::{MemoryJournal, SimulatedBroker, SimulatedBrokerSettings};
use fleetcore::{Capacity, Engine, Filter, InstanceType, Job, Machine, PoolSpec, PoolStatus, Profile};

use crate::world::{JOB, World, job};

/// Every type has CPU to spare, so memory decides. Only `huge` is cheaper by the MiB than `small`.
fn types() -> Vec<InstanceType> {
    let types = [("huge", 16, 70), ("large", 4, 45), ("medium", 2, 21), ("small", 1, 10)];
    types.map(|(name, gib, cost)| InstanceType::new(name, 4 * gib, 1024 * gib, cost)).into()
}

fn offering(memory_mib: u64) -> Profile {
    Profile::new(Capacity::new(4000, memory_mib, 100_000), ["test"])
}

/// The job of [`job`], with this much memory for each allocation.
fn sized(count: u32, memory_mib: u32, edit: impl FnOnce(&mut Group)) -> Job {
    job("1", count, |group| {
        group.tasks[0].resources.memory_mib = memory_mib;
        group.update.progress_deadline = Duration::ZERO;
        edit(group);
    })
}

fn distinct_hosts(group: &mut Group) {
    group.constraints.push(Constraint::new("", "distinct_hosts", "true"));
}

fn zone_spread(group: &mut Group) {
    group.spreads.push(Spread::new("${attr.zone}"));
}

fn static_port(group: &mut Group) {
    let mut network = Network::default();
    network.static_ports.push(PortRequest::new("http", 8080));
    group.networks.push(network);
}

struct Site {
    world: World,
    cloud: SimulatedBroker,
    journal: MemoryJournal,
}

impl std::ops::Deref for Site {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Site {
    fn new(pool: PoolSpec) -> Self {
        Self::selling(pool, |_| {})
    }

    fn selling(pool: PoolSpec, edit: impl FnOnce(&mut SimulatedBrokerSettings)) -> Self {
        let mut settings = SimulatedBrokerSettings::default();
        (settings.instance_types, settings.profile) = (types(), Some(offering(1024)));
        edit(&mut settings);
        let (cloud, journal) = (SimulatedBroker::new(settings), MemoryJournal::new());
        let world = World::with(Engine::builder().broker(cloud.clone()).journal(journal.clone()), &[]);
        world.pools().set(pool).unwrap();
        Self { world, cloud, journal }
    }

    fn reopen(&mut self) {
        let now = self.now();
        self.shutdown(Duration::from_secs(5)).unwrap();
        self.world =
            World::with(Engine::builder().broker(self.cloud.clone()).journal(self.journal.clone()), &[]);
        self.advance(now.since(self.now())).unwrap();
    }

    /// Submits the job and lets what is due at once happen.
    fn submit(&self, job: Job) {
        self.jobs().submit(job).unwrap();
        self.pass(0);
    }

    fn all(&self) -> Vec<Machine> {
        self.machines().list(Filter::all().limit(10_000)).unwrap().items
    }

    fn ids(&self) -> Vec<String> {
        self.all().iter().map(|it| it.id.to_string()).collect()
    }

    /// The types of the instances that exist, sorted.
    fn kinds(&self) -> Vec<String> {
        sorted(self.cloud.instances().into_iter().map(|it| it.instance_type))
    }

    /// The zones of the job's live allocations, sorted.
    fn zones(&self) -> Vec<String> {
        let machines = self.live().into_iter().map(|it| self.machines().get(it.machine).unwrap());
        sorted(machines.map(|it| it.profile.attributes["zone"].clone()))
    }

    fn status(&self) -> PoolStatus {
        self.pools().get("default").unwrap().status
    }

    /// Reports each machine ready that has an instance and is not.
    fn report_ready(&self, profile: impl Fn(&Machine) -> Profile) {
        let has_instance = |it: &Machine| it.provisioning.as_ref().unwrap().instance.is_some();
        for it in self.all().iter().filter(|it| has_instance(it) && it.readiness.as_str() == "pending") {
            self.machines().register(&it.id, profile(it)).unwrap();
        }
        self.pass(0);
    }
}

fn sorted(items: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut items = Vec::from_iter(items);
    items.sort();
    items
}

fn pool(minimum: u32, maximum: u32) -> PoolSpec {
    PoolSpec::new("default", minimum, maximum)
}
