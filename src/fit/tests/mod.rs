mod devices;
mod examples;
mod plain_scan;
mod random;
mod small_jobs;

use std::sync::Arc;

use super::{Fit, Fitter, Placer};
use crate::model::job::{Group, Network, PortRequest, Task};
use crate::model::{AllocationId, Capacity, Job, Profile, Readiness, Timestamp};
use crate::rules;
use crate::store::{AllocationRecord, MachineKey, MachineRecord, Store, Tx, VersionKey};

const NOW: Timestamp = Timestamp::from_unix_nanos(1);

fn profile(cpu_mhz: u64, memory_mib: u64) -> Profile {
    Profile::new(Capacity::new(cpu_mhz, memory_mib, 10_000), ["exec"])
}

fn task(cpu_mhz: u32, memory_mib: u32) -> Task {
    let mut task = Task::new("task", "exec");
    (task.resources.cpu_mhz, task.resources.memory_mib) = (cpu_mhz, memory_mib);
    task
}

/// Zero is a dynamic port.
fn with_ports(mut group: Group, ports: &[u16]) -> Group {
    let (dynamic_ports, static_ports) =
        ports.iter().map(|it| PortRequest::new("p", *it)).partition(|it| it.value == 0);
    group.networks.push(Network { static_ports, dynamic_ports, ..Network::default() });
    group
}

fn add_machine(store: &mut Store, name: &str, profile: Profile) -> MachineKey {
    let (name, profile, readiness) = (name.into(), Arc::new(profile), Readiness::Ready);
    rules::write(store, NOW, |tx| {
        tx.insert(|id| MachineRecord { id, name, profile, readiness, ..Default::default() })
    })
}

fn submit(tx: &mut Tx, job: Job) -> VersionKey {
    let job = rules::submit(tx, Arc::new(job));
    tx.current_version(job).id
}

fn place(tx: &mut Tx, placer: &mut Placer, version: VersionKey, group: &str, fit: Fit) -> AllocationId {
    let (job, Fit { machine, takes, ports, devices, .. }) = (tx.versions[version].job, fit);
    let mut record =
        AllocationRecord { job, version, group: group.into(), machine, takes, ports, ..Default::default() };
    if !devices.is_empty() {
        record.detail_mut().devices = devices;
    }
    let id = rules::insert_allocation(tx, record);
    placer.refresh(tx, machine);
    id
}

fn stop(tx: &mut Tx, id: AllocationId) {
    rules::update_allocation(tx, id, |it| it.stop("test"));
}

/// Submits the job and places its first group for as long as it fits. Returns the machines' ids,
/// and the reasons if some did not fit.
fn run(store: &mut Store, job: Job) -> (Vec<String>, Vec<String>) {
    let (group, count) = (job.groups[0].name.clone(), job.groups[0].count);
    rules::write(store, NOW, |tx| {
        let version = submit(tx, job);
        let mut placer = Fitter::new(None).placer(tx, version, &group);
        let mut machines = Vec::new();
        for salt in 0..count {
            let Some(fit) = placer.best(tx, &[], salt.into()) else {
                return (machines, placer.examiner().explain(tx));
            };
            machines.push(tx.machines[fit.machine].name.to_string());
            place(tx, &mut placer, version, &group, fit);
        }
        (machines, Vec::new())
    })
}
