//! The rules for storing versions of a job.

use std::sync::Arc;

use super::{Change, DeploymentRecord, JobKey, JobRecord, Store, Tx, VersionKey, VersionRecord};
use crate::model::deployment::description;
use crate::model::{DeploymentStatus, Error, Job, JobStatus, Result};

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

impl Store {
    pub(crate) fn current_version(&self, job: JobKey) -> &VersionRecord {
        &self.versions[self.jobs[job].current()]
    }

    /// The job's retained versions, newest first.
    pub(crate) fn retained_versions(&self, job: JobKey) -> impl Iterator<Item = &VersionRecord> {
        self.jobs[job].versions.iter().rev().map(|key| &self.versions[*key])
    }

    pub(crate) fn retained_version(&self, job: JobKey, number: u64) -> Result<&VersionRecord> {
        self.retained_versions(job).find(|version| version.number == number).ok_or_else(|| {
            Error::NotFound(format!("job {:?} has no version {number}", self.jobs[job].name.to_string()))
        })
    }

    /// The newest stable version that is not a stopped one.
    pub(crate) fn stable_version(&self, job: JobKey) -> Option<&VersionRecord> {
        self.retained_versions(job).find(|version| version.stable && !version.stopped)
    }

    fn job_status(&self, job: JobKey) -> JobStatus {
        let index = self.job_index(job);
        if index.live > 0 {
            JobStatus::Running
        } else if index.pending.is_empty() && index.blocked.is_empty() {
            JobStatus::Dead
        } else {
            JobStatus::Pending
        }
    }
}

impl Tx<'_> {
    /// Stores `spec` as its job's next version, unless it is the current one and not stopped.
    pub(crate) fn submit(&mut self, spec: Arc<Job>) -> JobKey {
        let name = spec.job_id();
        let job = match self.find_job(&name).map(|job| (job.id, self.current_version(job.id))) {
            Some((job, current)) if !current.stopped && current.spec == spec => return job,
            Some((job, _)) => job,
            None => self.insert(|id| JobRecord { id, name, ..Default::default() }),
        };
        self.add_version(job, spec, Origin::Submitted);
        job
    }

    /// Stores the job's next version, and cancels the deployment of the one before.
    pub(crate) fn add_version(&mut self, job: JobKey, spec: Arc<Job>, origin: Origin) {
        let current = self.jobs[job].versions.last().map(|key| &self.versions[*key]);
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
        let reverts = origin == Origin::AutoReverted
            || (origin == Origin::Scaled && current.is_some_and(|it| it.reverts));
        let (submitted_at, stamps) = (self.now, Default::default());
        let key = self.insert(|id| VersionRecord {
            id,
            job,
            number,
            spec,
            stopped,
            stable,
            reverts,
            copy_of,
            submitted_at,
            stamps,
        });
        self.update(job, |job: &mut JobRecord| job.versions.push(key));
        if let Some(id) = self.active_deployment(job).map(|deployment| deployment.id) {
            let reason = if stopped { description::JOB_STOPPED } else { description::NEWER_JOB };
            self.update(id, |it: &mut DeploymentRecord| it.set_status(DeploymentStatus::Cancelled, reason));
        }
    }

    /// Forgets the job's releases beyond the newest `limit`. Beyond the newest `limit` versions, only the
    /// first and the last of each release stay. So does the newest stable version.
    pub(crate) fn trim_versions(&mut self, job: JobKey, limit: usize) {
        let stable = self.stable_version(job).map(|it| it.id);
        let mut kept = self.jobs[job].versions.clone();
        let releases = kept.chunk_by(|a, b| self.versions[*a].release() == self.versions[*b].release());
        let mut releases: Vec<Vec<VersionKey>> = releases.map(Vec::from).collect();
        let (earlier, excess) = (releases.len() - 1, releases.len().saturating_sub(limit));
        let may_go = |it: &mut Vec<VersionKey>| stable.is_none_or(|stable| !it.contains(&stable));
        let mut gone: Vec<VersionKey> =
            releases.extract_if(..earlier, may_go).take(excess).flatten().collect();

        let between = releases.iter().filter_map(|it| it.get(1..it.len() - 1)).flatten();
        let oldest_recent = kept[kept.len().saturating_sub(limit)];
        gone.extend(between.filter(|key| **key < oldest_recent && Some(**key) != stable));
        kept.retain(|key| !gone.contains(key));
        self.update(job, |job: &mut JobRecord| job.versions = kept);
    }

    pub(crate) fn set_stable(&mut self, version: VersionKey, stable: bool) {
        if self.versions[version].stable != stable {
            self.update(version, |version: &mut VersionRecord| version.stable = stable);
            self.touch_job(self.versions[version].job);
        }
    }

    /// Makes subscribers look at a job again, for a change that is stored outside its record.
    pub(crate) fn touch_job(&mut self, job: JobKey) {
        let index = self.index();
        self.update(job, |job: &mut JobRecord| job.stamps.modified = index);
    }

    /// Brings up to date the status of each job that the changes from `start` on concern.
    pub(super) fn refresh_job_statuses(&mut self, start: usize) {
        let concerned = self.changes[start..].iter().filter_map(|change| match change {
            Change::Allocation(id, _) => self.allocations.get(*id).map(|it| it.job),
            Change::Evaluation(id, _) => self.evaluations.get(*id).map(|it| it.job),
            _ => None,
        });
        let mut last = None;
        let outdated: Vec<JobKey> = concerned
            .filter(|job| last.replace(*job) != Some(*job) && self.jobs[*job].status != self.job_status(*job))
            .collect();
        for job in outdated {
            let status = self.job_status(job);
            self.update(job, |job: &mut JobRecord| job.status = status);
        }
    }
}
