//! Whose an allocation's directory is, and what it takes to stop it when no store knows it any more.

use std::io;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::layout::{self, AllocationDir, INSTANCE};
use super::listener::Listener;
use super::program::{self, Reaper};
use crate::model::job::{Group, Task};
use crate::model::{
    Allocation, AllocationId, Assignment, Instance, Job, Launch, MachineId, Port, Profile, Stray, Timestamp,
};

#[derive(Serialize, Deserialize)]
struct Record {
    fleet: String,
    id: AllocationId,
    created_at: Timestamp,
    name: String,
    index: u32,
    machine: MachineId,
    ports: Vec<(String, u16, u16)>,
    /// With only the allocation's group.
    job: Job,
    profile: Arc<Profile>,
}

/// The part of a record that says whose it is.
#[derive(Deserialize)]
struct OwnerFields {
    fleet: String,
    id: AllocationId,
    created_at: Timestamp,
}

pub(super) fn save(dir: &AllocationDir, fleet: &str, assignment: &Assignment) -> io::Result<()> {
    let Assignment { allocation, profile, .. } = assignment;
    let record = Record {
        fleet: fleet.into(),
        id: allocation.id,
        created_at: allocation.created_at,
        name: allocation.name.clone(),
        index: allocation.index,
        machine: allocation.machine.clone(),
        ports: allocation.ports.iter().map(|port| (port.label.clone(), port.value, port.to)).collect(),
        job: assignment.own_part(),
        profile: profile.clone(),
    };
    layout::save(&dir.owner(), &record)
}

/// The assignment that the directory was last started for, if that was this fleet's.
pub(super) fn load(dir: &AllocationDir, fleet: &str) -> io::Result<Option<Assignment>> {
    let record = layout::load::<Record>(&dir.owner())?.filter(|record| record.fleet == fleet);
    Ok(record.and_then(|Record { id, created_at, name, index, machine, ports, job, profile, .. }| {
        let allocation = Allocation {
            id,
            created_at,
            name,
            index,
            machine,
            job: job.job_id(),
            group: job.groups.first()?.name.clone(),
            address: profile.address.clone(),
            ports: ports
                .into_iter()
                .map(|(label, value, to)| Port { label, value, to, ..Port::default() })
                .collect(),
            ..Allocation::default()
        };
        Some(Assignment { allocation, job: Arc::new(job), profile, instance: None })
    }))
}

/// The id and time of a directory that has no record of its owner, as release 0.1.0 left none, if it lies
/// under one of the fleet's own instances.
fn without_owner(dir: &AllocationDir, fleet: &str) -> io::Result<Option<(AllocationId, Timestamp)>> {
    let Some(identity) = dir.identity().filter(|_| dir.records().is_dir()) else { return Ok(None) };
    let instance = layout::load::<Instance>(&dir.machine().join(INSTANCE))?;
    Ok(instance.filter(|it| it.tag(Launch::FLEET_TAG) == Some(fleet)).map(|_| identity))
}

/// Enough of an assignment to stop such a directory's tasks, with the default signal and time-out. A task
/// whose name is too long to be read from its record's is killed here.
pub(super) fn infer(dir: &AllocationDir, fleet: &str, reaper: &mut Reaper) -> io::Result<Option<Assignment>> {
    let Some((id, created_at)) = without_owner(dir, fleet)? else { return Ok(None) };
    let mut tasks = Vec::new();
    for path in layout::entries(&dir.records())? {
        let file = path.file_name().unwrap_or_default().to_string_lossy();
        match file.strip_prefix("task-").and_then(|it| it.strip_suffix(".json")).map(layout::decode) {
            Some(Some(name)) => tasks.push(Task::new(name, "raw_exec")),
            Some(None) => reaper.kill(program::recorded(dir, &file)?),
            None => {}
        }
    }
    let allocation = Allocation { id, created_at, ..Allocation::default() };
    let job = Job::new("", [Group::new(&allocation.group, 1, tasks)]);
    Ok(Some(Assignment { allocation, job: Arc::new(job), profile: Arc::default(), instance: None }))
}

/// The fleet's directory of this name, if it has one. An assignment no longer names an instance that is
/// gone, so every machine is tried. On the manual clock, other fleets' directories have the same names.
pub(super) fn find(root: &Path, fleet: &str, name: &str) -> io::Result<Option<AllocationDir>> {
    for dir in layout::entries(root)?.into_iter().map(|machine| AllocationDir(machine.join(name))) {
        if dir.0.is_dir() && layout::load::<OwnerFields>(&dir.owner())?.is_none_or(|it| it.fleet == fleet) {
            return Ok(Some(dir));
        }
    }
    Ok(None)
}

/// Tells the engine of every allocation that its fleet has under the root.
pub(super) fn report_all(root: &Path, reporter: &dyn Listener) {
    let mut found = Vec::new();
    // One directory that cannot be read hides no other.
    let trouble = |path: &Path, error: io::Error| {
        reporter.report_trouble(format!("cannot look for strays in {path:?}: {error}"));
    };
    let entries =
        |path: &Path| layout::entries(path).map_err(|error| trouble(path, error)).unwrap_or_default();
    for dir in entries(root).iter().flat_map(|machine| entries(machine)).map(AllocationDir) {
        let own = layout::load::<OwnerFields>(&dir.owner()).and_then(|heading| match heading {
            Some(it) => Ok((it.fleet == reporter.fleet_id()).then_some((it.id, it.created_at))),
            None => without_owner(&dir, reporter.fleet_id()),
        });
        match own {
            Ok(Some((id, created_at))) => found.push(Stray::new(id, created_at, dir.0.to_string_lossy())),
            Ok(None) => {}
            Err(error) => trouble(&dir.0, error),
        }
    }
    if !found.is_empty() {
        reporter.report_strays(found);
    }
}
