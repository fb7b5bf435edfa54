//! Why no machine can take an allocation, in words.

use std::collections::BTreeMap;

use super::needs::{Claim, Needs, UNKNOWN_CPU, demand};
use super::ports::{self, PortShortage};
use super::rules::{Obstacle, Rules, Scope};
use super::site::Site;
use super::{NoRoom, devices, eviction, kept_room};
use crate::model::{Capacity, Life, Readiness};
use crate::store::{AllocationRecord, MachineRecord, Store};

/// In the order in which they are checked and reported.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    State(&'static str),
    Rule(Obstacle),
    DistinctHosts(&'static str),
    DistinctProperty(usize),
    UnknownCores,
    Cpu,
    Memory,
    Disk,
    StaticPort(u16),
    DynamicPorts,
    DeviceTaken(usize),
    KeptRoom,
    Budgets,
}

/// How much an allocation needs of a resource, and how much of that a machine lacks.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Gap {
    short: u64,
    needed: u64,
}

pub(super) fn reasons(store: &Store, needs: &Needs) -> Vec<String> {
    if store.machines.len() == 0 {
        return vec!["there are no machines".into()];
    }
    let mut tally: BTreeMap<Cause, (usize, Gap)> = BTreeMap::new();
    let mut note = |cause, gap: Gap| {
        let (machines, smallest) = tally.entry(cause).or_insert((0, gap));
        *machines += 1;
        *smallest = gap.min(*smallest);
    };
    for machine in store.machines.iter() {
        let own = match needs.claim_on(store, machine.id) {
            Claim::None => continue,
            Claim::Replaces(outdated) => Some(outdated),
            Claim::Adds => None,
        };
        match exclusion(store, needs, machine, own.is_some().into()) {
            // A job for every machine does not want these.
            Some(Cause::State(_) | Cause::Rule(_)) if needs.is_per_machine() => {}
            Some(cause) => note(cause, Gap::default()),
            None => shortages(store, needs, machine, own, &mut note),
        }
    }
    let rules = &needs.filter.rules;
    tally.into_iter().map(|(cause, (machines, gap))| describe(rules, cause, machines, gap)).collect()
}

/// The first thing that rules the machine out, however much room it has and although `leaving` of the
/// group's allocations stop there.
fn exclusion(store: &Store, needs: &Needs, machine: &MachineRecord, leaving: u32) -> Option<Cause> {
    let states = [
        (machine.life != Life::Alive, "being removed"),
        (machine.is_suspected(), "suspected"),
        (machine.vacating().is_some(), "being vacated"),
        (machine.readiness == Readiness::Pending || machine.is_held(), "not ready yet"),
        (machine.readiness == Readiness::Down, "down"),
        (machine.drain.is_some(), "draining"),
        (machine.ineligible || machine.closed, "ineligible"),
    ];
    if let Some((_, state)) = states.into_iter().find(|(applies, _)| *applies) {
        return Some(Cause::State(state));
    }
    if let Some(obstacle) = needs.filter.obstacle(&machine.name, &machine.profile) {
        return Some(Cause::Rule(obstacle));
    }
    if let Some(scope) =
        needs.distinct_hosts.filter(|scope| needs.count_on(store, *scope, machine.id) > leaving)
    {
        return Some(Cause::DistinctHosts(if scope == Scope::Job { "job" } else { "group" }));
    }
    needs.property_at_limit(store, machine, leaving).map(Cause::DistinctProperty)
}

/// Notes each resource that the machine has too little of.
fn shortages(
    store: &Store,
    needs: &Needs,
    machine: &MachineRecord,
    own: Option<&AllocationRecord>,
    note: &mut impl FnMut(Cause, Gap),
) {
    let site = Site::of(store, machine, own.as_slice());
    let takes = demand(needs.group(), site.profile);
    let short = site.used().plus(takes).minus(site.profile.usable());
    let resources = [
        (
            if takes.cpu_mhz == UNKNOWN_CPU { Cause::UnknownCores } else { Cause::Cpu },
            short.cpu_mhz,
            takes.cpu_mhz,
        ),
        (Cause::Memory, short.memory_mib, takes.memory_mib),
        (Cause::Disk, short.disk_mib, takes.disk_mib),
    ];
    for (cause, short, needed) in resources.into_iter().filter(|(_, short, _)| *short > 0) {
        note(cause, Gap { short, needed });
    }
    let device = devices::assign(needs, &site).err();
    if let Some(at) = device {
        note(Cause::DeviceTaken(at), Gap::default());
    }
    if needs.preempts && eviction::fit(store, needs, machine, own, 0) == Err(NoRoom::WithinBudgets) {
        note(Cause::Budgets, Gap::default());
    }
    match ports::assign(&needs.ports, &site, 0) {
        Ok(_) if short != Capacity::default() || device.is_some() => {}
        Ok(_) if kept_room::is_in_the_way(store, needs, machine.id, own.as_slice()) => {
            note(Cause::KeptRoom, Gap::default())
        }
        Ok(_) => {}
        Err(PortShortage::Static(port)) => note(Cause::StaticPort(port), Gap::default()),
        Err(PortShortage::Dynamic(short)) => {
            let needed = needs.ports.iter().filter(|port| port.value == 0).count();
            note(Cause::DynamicPorts, Gap { short: short as u64, needed: needed as u64 });
        }
    }
}

fn describe(rules: &Rules, cause: Cause, count: usize, Gap { short, needed }: Gap) -> String {
    let (machines, are) =
        if count == 1 { ("1 machine".into(), "is") } else { (format!("{count} machines"), "are") };
    let ran_out = |resource: &str, unit: &str| {
        format!(
            "{resource} ran out on {machines}: {needed}{unit} needed, and the closest is {short}{unit} short"
        )
    };
    match cause {
        Cause::State(state) => format!("{machines} {are} {state}"),
        Cause::Rule(Obstacle::Pool) => format!("{machines} {are} not in pool {:?}", rules.pool),
        Cause::Rule(Obstacle::Datacenter) => {
            format!("{machines} {are} not in datacenters {:?}", rules.datacenters)
        }
        Cause::Rule(Obstacle::Driver(at)) => {
            let driver = rules.drivers.get(at).map_or("", String::as_str);
            format!("driver {driver:?} is missing on {machines}")
        }
        Cause::Rule(Obstacle::Constraint(at)) => {
            let it = &rules.constraints[at];
            let text = format!("{} {} {}", it.attribute, it.operator, it.value);
            format!("constraint {:?} removed {machines}", text.trim_end())
        }
        Cause::Rule(Obstacle::MissingProperty(at)) => {
            format!("distinct_property {:?} is not set on {machines}", rules.properties[at].attribute)
        }
        Cause::Rule(Obstacle::Volume(at)) => {
            format!("{} is missing on {machines}", rules.supplies.volume(at))
        }
        Cause::Rule(Obstacle::Network(at)) => {
            format!("host network {:?} is missing on {machines}", rules.supplies.networks[at])
        }
        Cause::Rule(Obstacle::Device(at)) => {
            let request = devices::describe(&rules.supplies.devices[at]);
            format!(
                "{request} needed, and {machines} {} not have that",
                if count == 1 { "does" } else { "do" }
            )
        }
        Cause::DeviceTaken(at) => {
            format!(
                "devices ran out on {machines}: {} needed",
                devices::describe(&rules.supplies.devices[at])
            )
        }
        Cause::Budgets => {
            format!("evictions on {machines} would have more of a service away than its migrate.max_parallel")
        }
        Cause::DistinctHosts(scope) => {
            format!("distinct_hosts removed {machines} where the {scope} already runs")
        }
        Cause::DistinctProperty(at) => {
            let it = &rules.properties[at];
            format!("distinct_property {:?} removed {machines} at its limit of {}", it.attribute, it.limit)
        }
        Cause::UnknownCores => format!("whole cores are needed, and {machines} reported no number of cores"),
        Cause::Cpu => ran_out("CPU", " MHz"),
        Cause::Memory => ran_out("memory", " MiB"),
        Cause::Disk => ran_out("disk", " MiB"),
        Cause::StaticPort(port) => format!("port {port} is taken on {machines}"),
        Cause::DynamicPorts => ran_out("dynamic ports", ""),
        Cause::KeptRoom => format!("room on {machines} is kept for failed allocations of a higher priority"),
    }
}
