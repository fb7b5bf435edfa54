//! Checks and stores a plan that a host's own scheduler made. It can add to a deployment, and has
//! no way to write the status, promotions, counters or verdicts that the watcher owns.

use std::collections::BTreeSet;

use super::allocate::{insert, start_deadline};
use super::plan::{Cause, own_deployment, predecessors};
use crate::fit::{Fitter, demand};
use crate::model::job::{Group, forcing_fields};
use crate::model::{
    AllocationId, ClientStatus, DeploymentId, DeploymentStatus, Error, GroupProgress, Placement, Plan,
    Planned, Profile, Result, Trigger,
};
use crate::rules;
use crate::store::{AllocationRecord, JobKey, MachineRecord, Store, Tx, VersionRecord, Which, stop_reason};

pub(super) fn apply(tx: &mut Tx, job: JobKey, plan: &Plan) -> Result<Planned> {
    if tx.current_version(job).stopped
        && !(plan.groups.is_empty() && plan.place.is_empty() && plan.update.is_empty())
    {
        return Err(Error::Conflict("the job is stopped, so its plan can only stop allocations".into()));
    }
    check_consistent(plan)?;
    let deployment = enter(tx, job, plan)?;
    for &id in &plan.stop {
        allocation_of(tx, job, id)?;
        rules::update_allocation(tx, id, |it| it.stop(stop_reason::NOT_NEEDED));
    }
    for &id in &plan.update {
        update(tx, job, deployment, id)?;
    }
    let allocations: Vec<AllocationId> =
        plan.place.iter().map(|placement| place(tx, job, deployment, placement)).collect::<Result<_>>()?;
    check_stages(tx, job, &plan.update, &allocations)?;
    for name in &plan.blocked {
        group_of(tx.current_version(job), name)?;
        start_deadline(tx, job, name);
    }
    if let Some(id) = deployment {
        rules::update_deployment(tx, id, |it| it.host_finished = plan.finished);
    }
    Ok(Planned { index: tx.index(), deployment, allocations })
}

/// Refuses what would look stale once the rest of the plan is applied, and so be tried for ever.
fn check_consistent(plan: &Plan) -> Result<()> {
    let stopped: BTreeSet<_> = plan.stop.iter().collect();
    if let Some(id) = plan.update.iter().find(|id| stopped.contains(id)) {
        return Err(Error::Invalid(format!("the plan both stops and updates alloc \"{id}\"")));
    }
    let mut replaced = BTreeSet::new();
    match plan.place.iter().filter_map(|it| it.replaces).find(|id| !replaced.insert(*id)) {
        Some(id) => Err(Error::Invalid(format!("the plan replaces alloc \"{id}\" twice"))),
        None => Ok(()),
    }
}

fn group_of<'a>(version: &'a VersionRecord, name: &str) -> Result<&'a Group> {
    let missing = || Error::Invalid(format!("version {} of the job has no group {name:?}", version.number));
    version.spec.group(name).ok_or_else(missing)
}

fn allocation_of(store: &Store, job: JobKey, id: AllocationId) -> Result<&AllocationRecord> {
    if store.allocations.was_deleted(id) {
        return Err(Error::Stale(format!("alloc \"{id}\" has ended and is gone")));
    }
    Some(store.allocation(id)?)
        .filter(|it| it.job == job)
        .ok_or_else(|| Error::Invalid(format!("alloc \"{id}\" belongs to another job")))
}

/// Adds the plan's new groups, and returns the active deployment.
fn enter(tx: &mut Tx, job: JobKey, plan: &Plan) -> Result<Option<DeploymentId>> {
    let active = tx.active_deployment(job);
    let mut entering: Vec<GroupProgress> = Vec::new();
    for planned in
        plan.groups.iter().filter(|it| active.is_none_or(|active| active.group(&it.name).is_none()))
    {
        let group = group_of(tx.current_version(job), &planned.name)?;
        if entering.iter().any(|it| it.name == group.name) {
            return Err(Error::Invalid(format!("the plan has group {:?} twice", group.name)));
        }
        // It would be done at once, and its version stable without a single verdict.
        if planned.desired_total == 0 && group.count > 0 {
            return Err(Error::Invalid(format!(
                "group {:?} has a desired total of 0; leave a group without work out of the plan",
                group.name
            )));
        }
        entering.push(GroupProgress::entering(
            &group.name,
            &group.update,
            planned.desired_total,
            planned.desired_canaries,
        ));
    }
    let active = active.map(|deployment| deployment.id);
    if entering.is_empty() {
        return Ok(active);
    }
    if tx.jobs[job].job_type.finishes() {
        return Err(Error::Invalid(format!("a {} job has no deployments", tx.jobs[job].job_type)));
    }
    if own_deployment(tx, job).is_some_and(|it| it.status == DeploymentStatus::Failed) {
        return Err(Error::Conflict(
            "this version's deployment has failed; only a new version starts another".into(),
        ));
    }
    stage(tx, job, &mut entering);
    let is_staged = entering.iter().any(GroupProgress::is_staged);
    let id = rules::enter_groups(tx, job, tx.evaluations[plan.evaluation].priority, entering);
    if is_staged {
        // The next lease tells the host how far it may go.
        rules::evaluate_with(tx, job, Trigger::DeploymentWatcher, |it| it.deployment = Some(id));
    }
    Ok(Some(id))
}

/// Gives the entering groups their order, and their steps if they have allocations to replace.
fn stage(tx: &Tx, job: JobKey, entering: &mut [GroupProgress]) {
    let (version, deployment) = (tx.current_version(job), tx.active_deployment(job));
    for position in 0..entering.len() {
        let Some(group) = version.spec.group(&entering[position].name) else { continue };
        entering[position].waits_for = predecessors(version, deployment, entering, group);
        let mut older =
            tx.group_index(job, &group.name).cohorts.keys().map(|it| &*tx.versions[it.version].spec);
        let replaces = older.any(|old| {
            old.group(&group.name)
                .is_some_and(|was| !forcing_fields((old, was), (&version.spec, group)).is_empty())
        });
        if replaces && !version.reverts {
            entering[position].stage(group, 0, deployment.and_then(|it| it.paused_at).unwrap_or(tx.now));
            entering[position].wave = None;
        }
    }
}

/// Refuses a plan that has updated a group before its turn, or placed beyond a step's target.
fn check_stages(store: &Store, job: JobKey, updated: &[AllocationId], placed: &[AllocationId]) -> Result<()> {
    let Some(deployment) = store.active_deployment(job) else { return Ok(()) };
    for group in deployment.groups.those(Which::Staged) {
        let is_member = |id: &AllocationId| {
            store
                .allocations
                .get(*id)
                .is_some_and(|it| *it.group == group.name && it.version == deployment.version)
        };
        let adds = |id: &AllocationId| {
            is_member(id) && !store.allocations[*id].previous.is_some_and(|it| is_member(&it))
        };
        if group.is_waiting() && (updated.iter().any(is_member) || placed.iter().any(adds)) {
            return Err(Error::Conflict(format!(
                "group {:?} waits for {:?}",
                group.name, group.waits_for[0]
            )));
        }
        let have = rules::count_holders(store, job, &group.name, deployment.version);
        if let Some(step) = group.open_step().filter(|it| have > it.target && placed.iter().any(adds)) {
            return Err(Error::Conflict(format!(
                "step {} allows group {:?} {} allocations of this version, and the plan makes that {have}",
                step.number, group.name, step.target
            )));
        }
    }
    Ok(())
}

fn update(tx: &mut Tx, job: JobKey, deployment: Option<DeploymentId>, id: AllocationId) -> Result<()> {
    let (allocation, version) = (allocation_of(tx, job, id)?, tx.current_version(job));
    if !allocation.is_live() {
        return Err(Error::Stale(format!("alloc \"{id}\" has ended, and cannot be updated in place")));
    }
    group_of(version, &allocation.group)?;
    let version = version.id;
    rules::update_allocation(tx, id, |it| it.adopt(version, deployment));
    Ok(())
}

fn place(
    tx: &mut Tx,
    job: JobKey,
    deployment: Option<DeploymentId>,
    placement: &Placement,
) -> Result<AllocationId> {
    let Placement { index, canary, .. } = *placement;
    let current = tx.current_version(job);
    let version = placement.job_version.map_or(Ok(current), |number| tx.retained_version(job, number))?;
    let group = group_of(version, &placement.group)?;
    placement.machine.check()?;
    let limit = AllocationRecord::INDEX_LIMIT;
    if index >= limit {
        return Err(Error::Limit(format!("an allocation's index must be below {limit}; got {index}")));
    }
    let (given, ports) = (placement.ports.len(), group.ports().count());
    if given != 0 && given != ports {
        return Err(Error::Invalid(format!(
            "group {:?} has {ports} ports, and its placement {given}",
            group.name
        )));
    }
    let deployment = deployment.filter(|_| version.id == current.id);
    let progress = deployment.and_then(|id| tx.deployments[id].group(&group.name));
    if canary && !progress.is_some_and(GroupProgress::awaits_promotion) {
        return Err(Error::Invalid(format!(
            "a canary needs group {:?} in its version's deployment, with desired canaries and not promoted",
            group.name
        )));
    }
    let machine = tx.find_machine(&placement.machine);
    if let Some(machine) = machine.filter(|machine| machine.is_down() || machine.is_suspected()) {
        let state = if machine.is_down() { "down" } else { "suspected" };
        return Err(Error::Stale(format!("machine {:?} is {state}", placement.machine.as_str())));
    }
    let replaces =
        placement.replaces.map(|id| Ok::<_, Error>((id, cause(allocation_of(tx, job, id)?)?))).transpose()?;
    let mut new = AllocationRecord {
        job,
        version: version.id,
        group: group.name.as_str().into(),
        index,
        machine: machine.map(|machine| machine.id).unwrap_or_default(),
        machine_name: placement.machine.clone(),
        takes: machine
            .map_or_else(|| demand(group, &Profile::default()), |machine| demand(group, &machine.profile)),
        ports: placement.ports.as_slice().into(),
        deployment,
        canary,
        ..Default::default()
    };
    // On a machine that lists no devices, they are the host's own affair.
    let has_devices =
        |_: &&MachineRecord| group.tasks.iter().any(|task| !task.resources.devices().is_empty());
    if let Some(machine) = machine.filter(|it| !it.profile.devices.is_empty()).filter(has_devices)
        && let Some(examiner) = Fitter::new(None).examiner(tx, version.id, &group.name)
    {
        let old =
            replaces.map(|(id, _)| &tx.allocations[id]).filter(|it| it.is_live() && it.machine == machine.id);
        new.detail_mut().devices = examiner.devices(tx, machine, old).map_err(|lacking| {
            Error::Conflict(format!("machine {:?} does not have {lacking} free", machine.name.as_str()))
        })?;
    }
    Ok(insert(tx, new, replaces))
}

/// Why an allocation is replaced. Replacing one that has failed, or is marked, uses up an attempt.
fn cause(old: &AllocationRecord) -> Result<Cause> {
    if old.detail().next.is_some() {
        Err(Error::Stale(format!("alloc \"{}\" has been replaced already", old.id)))
    } else if old.is_displaced() {
        Ok(Cause::Owed)
    } else if old.status == ClientStatus::Failed || old.reschedule {
        Ok(Cause::Failure)
    } else {
        Ok(Cause::Update)
    }
}
