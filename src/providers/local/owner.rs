//! Whose an allocation's directory is, and what it takes to stop it when no store knows it any more.

use std::io;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::layout::{self, Home};
use crate::model::{Allocation, AllocationId, Assignment, Job, MachineId, Port, Profile, Stray, Timestamp};
use crate::ports::Reporter;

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
struct Heading {
    fleet: String,
    id: AllocationId,
    created_at: Timestamp,
}

pub(super) fn save(home: &Home, fleet: &str, assignment: &Assignment) -> io::Result<()> {
    let Assignment { allocation, job, profile, .. } = assignment;
    let record = Record {
        fleet: fleet.into(),
        id: allocation.id,
        created_at: allocation.created_at,
        name: allocation.name.clone(),
        index: allocation.index,
        machine: allocation.machine.clone(),
        ports: allocation.ports.iter().map(|port| (port.label.clone(), port.value, port.to)).collect(),
        job: Job { groups: vec![assignment.group().clone()], ..Job::clone(job) },
        profile: profile.clone(),
    };
    layout::save(&home.owner(), &record)
}

/// The assignment that the directory was last started for, if that was this fleet's.
pub(super) fn load(home: &Home, fleet: &str) -> io::Result<Option<Assignment>> {
    let record = layout::load::<Record>(&home.owner())?.filter(|record| record.fleet == fleet);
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
            ports: ports.into_iter().map(|(label, value, to)| Port { label, value, to }).collect(),
            ..Allocation::default()
        };
        Some(Assignment { allocation, job: Arc::new(job), profile, instance: None })
    }))
}

/// The fleet's directory of this name, if it has one. An assignment no longer names an instance that is
/// gone, so every machine is tried. On the manual clock, other fleets' directories have the same names.
pub(super) fn find(root: &Path, fleet: &str, name: &str) -> io::Result<Option<Home>> {
    for home in layout::entries(root)?.into_iter().map(|machine| Home(machine.join(name))) {
        if home.0.is_dir() && layout::load::<Heading>(&home.owner())?.is_none_or(|it| it.fleet == fleet) {
            return Ok(Some(home));
        }
    }
    Ok(None)
}

/// Tells the engine of every allocation that its fleet has under the root.
pub(super) fn report_all(root: &Path, reporter: &dyn Reporter) {
    let mut found = Vec::new();
    // One directory that cannot be read hides no other.
    let trouble = |path: &Path, error: io::Error| {
        reporter.report_trouble(format!("cannot look for strays in {path:?}: {error}"));
    };
    let entries =
        |path: &Path| layout::entries(path).map_err(|error| trouble(path, error)).unwrap_or_default();
    for home in entries(root).iter().flat_map(|machine| entries(machine)).map(Home) {
        match layout::load::<Heading>(&home.owner()) {
            Ok(Some(it)) if it.fleet == reporter.fleet_id() => {
                found.push(Stray::new(it.id, it.created_at, home.0.to_string_lossy()));
            }
            Ok(_) => {}
            Err(error) => trouble(&home.0, error),
        }
    }
    if !found.is_empty() {
        reporter.report_strays(found);
    }
}
