//! Storing, keeping and forgetting the versions of a job.

use std::sync::Arc;
use std::time::Duration;

use super::children::launch_after;
use super::deployments::update_deployment;
use super::moves::{end_rebalance, withdraw_moves};
use crate::model::deployment::description;
use crate::model::{DeploymentStatus, Job, RebalanceStatus};
use crate::store::{JobKey, JobRecord, Tx, VersionKey, VersionRecord};

/// Whether two specs differ in nothing but their groups' counts.
fn is_same_release(old: &Job, new: &Job) -> bool {
    if old.groups.iter().map(|it| it.count).eq(new.groups.iter().map(|it| it.count)) {
        return old == new;
    }
    let mut scaled = old.clone();
    for (group, wanted) in scaled.groups.iter_mut().zip(&new.groups) {
        group.count = wanted.count;
    }
    scaled == *new
}

/// Why a version is stored.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    /// Submitted, or reverted to by hand. It starts unstable.
    Submitted,
    /// A stopped copy of the current version, as stable as that.
    Stopped,
    /// A copy of the current version with another count, as stable and as stopped as that.
    Scaled,
    /// A stable version that a failed deployment restores. It stays stable, so that its own
    /// failure finds nothing else to revert to.
    AutoReverted,
}

/// Stores `spec` as its job's next version, unless it is the current one and not stopped.
pub(crate) fn submit(tx: &mut Tx, spec: Arc<Job>) -> JobKey {
    let name = spec.job_id();
    let job = match tx.find_job(&name).map(|job| (job.id, tx.current_version(job.id))) {
        Some((job, current)) if !current.stopped && current.spec == spec => return job,
        Some((job, _)) => job,
        None => {
            let (job_type, is_parent) = (spec.job_type(), spec.is_parent());
            tx.insert(|id| JobRecord { id, name: name.into(), job_type, is_parent, ..Default::default() })
        }
    };
    add_version(tx, job, spec, Origin::Submitted);
    job
}

/// Stores the job's next version, and cancels the deployment and the moves of the one before.
pub(crate) fn add_version(tx: &mut Tx, job: JobKey, spec: Arc<Job>, origin: Origin) {
    withdraw_moves(tx, job);
    if origin == Origin::Stopped {
        end_rebalance(tx, job, RebalanceStatus::Cancelled, "the job was stopped".into());
    }
    let current = tx.jobs[job].versions.last().map(|key| &tx.versions[*key]);
    let number = current.map_or(0, |current| current.number + 1);
    let copy_of = current.filter(|it| is_same_release(&it.spec, &spec)).map(VersionRecord::release);
    let (was_stable, was_stopped) = current.map_or((false, false), |it| (it.stable, it.stopped));
    let (stable, stopped) = match origin {
        Origin::Submitted => (false, false),
        Origin::Stopped => (was_stable, true),
        Origin::Scaled => (was_stable, was_stopped),
        Origin::AutoReverted => (true, false),
    };
    // Scaling a revert that has not finished must not put the rest of it behind canaries and steps.
    let reverts =
        origin == Origin::AutoReverted || (origin == Origin::Scaled && current.is_some_and(|it| it.reverts));
    // A stop or a revert stores a spec again, whose source only its earlier version has after a reopening.
    let mut earlier = tx.jobs[job].versions.iter().rev().map(|key| &tx.versions[*key]);
    let source = spec
        .source
        .0
        .clone()
        .or_else(|| earlier.find(|it| it.source.is_some() && it.spec == spec)?.source.clone());
    let (submitted_at, stamps) = (tx.now, Default::default());
    let key = tx.insert(|id| VersionRecord {
        id,
        job,
        number,
        spec,
        stopped,
        stable,
        reverts,
        copy_of,
        source,
        submitted_at,
        stamps,
    });
    tx.update(job, |job: &mut JobRecord| job.versions.push(key));
    if tx.jobs[job].is_parent {
        // A launch that is due stays so.
        let due = tx.jobs[job].next_launch.filter(|time| *time <= tx.now);
        let next = launch_after(tx, job, due.map_or(tx.now, |time| time.earlier_by(Duration::from_nanos(1))));
        tx.update(job, |job: &mut JobRecord| job.next_launch = next);
    }
    if let Some(id) = tx.active_deployment(job).map(|deployment| deployment.id) {
        let reason = if stopped { description::JOB_STOPPED } else { description::NEWER_JOB };
        update_deployment(tx, id, |it| it.set_status(DeploymentStatus::Cancelled, reason));
    }
}

/// Forgets the job's releases beyond the newest `limit`. Beyond the newest `limit` versions, only the
/// first and the last of each release stay. So does the newest stable version.
pub(crate) fn trim_versions(tx: &mut Tx, job: JobKey, limit: usize) {
    let stable = tx.stable_version(job).map(|it| it.id);
    let mut kept = tx.jobs[job].versions.clone();
    let releases = kept.chunk_by(|a, b| tx.versions[*a].release() == tx.versions[*b].release());
    let mut releases: Vec<Vec<VersionKey>> = releases.map(Vec::from).collect();
    let (earlier, excess) = (releases.len() - 1, releases.len().saturating_sub(limit));
    let may_go = |it: &mut Vec<VersionKey>| stable.is_none_or(|stable| !it.contains(&stable));
    let mut gone: Vec<VersionKey> = releases.extract_if(..earlier, may_go).take(excess).flatten().collect();

    let between = releases.iter().filter_map(|it| it.get(1..it.len() - 1)).flatten();
    let oldest_recent = kept[kept.len().saturating_sub(limit)];
    gone.extend(between.filter(|key| **key < oldest_recent && Some(**key) != stable));
    kept.retain(|key| !gone.contains(key));
    tx.update(job, |job: &mut JobRecord| job.versions = kept);
}

pub(crate) fn set_stable(tx: &mut Tx, version: VersionKey, stable: bool) {
    if tx.versions[version].stable != stable {
        tx.update(version, |version: &mut VersionRecord| version.stable = stable);
        touch_job(tx, tx.versions[version].job);
    }
}

/// Makes subscribers look at a job again, for a change that is stored outside its record.
pub(crate) fn touch_job(tx: &mut Tx, job: JobKey) {
    let index = tx.index();
    tx.update(job, |job: &mut JobRecord| job.stamps.modified = index);
}
