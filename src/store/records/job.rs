//! A job's record and those of its versions.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::model::Result;
use crate::model::id::serial;
use crate::model::job::{Group, JobType};
use crate::model::{
    Error, EventKind, Job, JobId, JobOutcome, JobStatus, JobSummary, JobVersion, Rebalance, RebalanceStatus,
    Removed, Timestamp, is_default,
};
use crate::store::export::{Audit, Finding, require};
use crate::store::indexes::{Indexes, moved, toggle, toggle_under};
use crate::store::schema::{Behaviour, Independent};
use crate::store::{Stamps, Store};

/// Up to this many groups are found faster by a scan than by an index.
const FEW_GROUPS: usize = 8;

serial!(
    /// One life of a job: one that is purged and submitted again gets a new key.
    pub(crate) JobKey
);
serial!(
    /// Within a job, a higher key is a newer version.
    pub(crate) VersionKey
);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct JobRecord {
    pub id: JobKey,
    pub name: Arc<JobId>,
    /// The retained versions, oldest first. Never empty.
    #[cfg_attr(test, schemars(with = "Vec<VersionKey>"))]
    pub versions: SmallVec<[VersionKey; 2]>,
    pub status: JobStatus,
    /// Hosts no longer see it. The record stays until its allocations have stopped.
    #[serde(skip_serializing_if = "is_default")]
    pub purged: bool,
    /// These two are the same in all its versions.
    #[serde(skip_serializing_if = "is_default")]
    pub job_type: JobType,
    #[serde(skip_serializing_if = "is_default")]
    pub is_parent: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub outcome: JobOutcome,
    /// Since when it is dead, if it is a job that is then collected.
    #[serde(skip_serializing_if = "is_default")]
    pub ended_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub next_launch: Option<Timestamp>,
    /// The idempotency token of the dispatch that made it.
    #[serde(skip_serializing_if = "is_default")]
    pub token: String,
    #[serde(skip_serializing_if = "is_default")]
    pub rebalance: Option<Box<Rebalance>>,
    pub stamps: Stamps,
}

impl JobRecord {
    pub(crate) fn job_id(&self) -> JobId {
        JobId::clone(&self.name)
    }

    pub(crate) fn current(&self) -> VersionKey {
        self.versions[self.versions.len() - 1]
    }

    pub(crate) fn is_rebalancing(&self) -> bool {
        self.rebalance.as_ref().is_some_and(|it| it.status == RebalanceStatus::Running)
    }
}

impl Independent for JobRecord {}

impl Behaviour for JobRecord {
    fn reindex(indexes: &mut Indexes, before: Option<&Self>, after: Option<&Self>) {
        moved(
            before,
            after,
            |it| it.purged.then_some((&it.name, it.id)),
            |(name, key), present| {
                toggle_under(&mut indexes.purged_jobs, name.clone(), key, present);
            },
        );
        moved(
            before,
            after,
            |job| (!job.purged).then_some((&job.name, job.id)),
            |(name, key), present| {
                if present {
                    indexes.job_keys.insert(name.clone(), key);
                } else {
                    indexes.job_keys.remove(name);
                }
            },
        );
        let is_open_to_machines = |it: &Self| {
            it.job_type.is_per_machine() && !it.is_parent && !it.purged && it.status != JobStatus::Dead
        };
        moved(
            before,
            after,
            |it| is_open_to_machines(it).then_some(it.id),
            |key, present| toggle(&mut indexes.per_machine_jobs, key, present),
        );
        indexes.families.move_job(before, after);
        if let (Some(job), None) = (before, after) {
            indexes.jobs.remove(&job.id);
        }
    }

    fn audit(&self, audit: &mut Audit) -> Finding {
        let own = |key: &VersionKey| audit.store.versions.get(*key).is_some_and(|it| it.job == self.id);
        require(!self.versions.is_empty() && self.versions.iter().all(own), "a version of it is missing")?;
        require(self.versions.is_sorted_by(|a, b| a < b), "its versions are out of order")?;
        require(self.is_parent || self.next_launch.is_none(), "it launches although it is no parent")?;
        require(
            self.rebalance.as_ref().is_none_or(|it| it.moves_begun < u32::MAX / 2),
            "its moves are out of range",
        )?;
        if self.purged { Ok(()) } else { audit.unique("job id", &self.name) }
    }

    fn event(&self, store: &Store) -> Option<EventKind> {
        match self.purged {
            true => {
                store.find_job(&self.name).is_none().then(|| EventKind::Removed(Removed::Job(self.job_id())))
            }
            false => Some(EventKind::Job(store.show_job(self))),
        }
    }

    /// Its event at the purge said so already, but a reader that catches up later never sees that.
    fn removed(&self) -> Option<Removed> {
        Some(Removed::Job(self.job_id()))
    }
}

/// A version outlives its place among the retained ones while an allocation or a deployment
/// refers to it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct VersionRecord {
    pub id: VersionKey,
    pub job: JobKey,
    pub number: u64,
    pub spec: Arc<Job>,
    pub stopped: bool,
    pub stable: bool,
    /// An automatic revert made it, or the version that it scales, so it is rolled out without canaries.
    pub reverts: bool,
    /// If it differs from the version before only in its counts, or in being stopped: the number of the
    /// first version in that row.
    #[serde(skip_serializing_if = "is_default")]
    pub copy_of: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub source: Option<Arc<str>>,
    pub submitted_at: Timestamp,
    pub stamps: Stamps,
}

impl VersionRecord {
    /// A release is a version with the copies that scaling and stopping make of it.
    pub(crate) fn release(&self) -> u64 {
        self.copy_of.unwrap_or(self.number)
    }
}

impl Independent for VersionRecord {}

impl Behaviour for VersionRecord {
    /// A version's spec never changes.
    fn reindex(indexes: &mut Indexes, before: Option<&Self>, after: Option<&Self>) {
        indexes.device_versions.move_version(before, after);
        match (before, after) {
            (None, Some(version)) if version.spec.groups.len() > FEW_GROUPS => {
                let names = version.spec.groups.iter().map(|group| group.name.clone());
                indexes.group_positions.insert(version.id, names.zip(0..).collect());
            }
            (Some(version), None) => drop(indexes.group_positions.remove(&version.id)),
            _ => {}
        }
    }

    fn audit(&self, audit: &mut Audit) -> Finding {
        // A purged job's record goes one write before its versions.
        let job = audit.store.jobs.get(self.job);
        let belongs =
            job.is_none_or(|job| *job.name == self.spec.job_id() && job.versions.last() >= Some(&self.id));
        require(belongs && self.job <= audit.store.jobs.last_id(), "it does not belong to its job")?;
        require(self.number < u64::from(u32::MAX), "its number is out of range")?;
        self.spec.validate_stored().map_err(|problems| problems.to_string())?;
        let is_alike =
            |job: &JobRecord| (job.job_type, job.is_parent) == (self.spec.job_type(), self.spec.is_parent());
        require(job.is_none_or(is_alike), "its job has another type")
    }
}

impl Audit<'_> {
    /// The version, which must be one of the job's.
    pub(super) fn version_of(&self, job: JobKey, version: VersionKey) -> Result<&VersionRecord, String> {
        let version =
            self.store.jobs.get(job).and(self.store.versions.get(version)).filter(|it| it.job == job);
        version.ok_or_else(|| "its job or version is missing".into())
    }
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

    /// Where the version has the group of this name.
    pub(crate) fn group_position(&self, version: &VersionRecord, name: &str) -> Option<usize> {
        match version.spec.groups.len() > FEW_GROUPS {
            true => self.indexes.group_positions[&version.id].get(name).copied(),
            false => version.spec.groups.iter().position(|group| group.name == name),
        }
    }

    /// The version's group of this name. Unlike [`Job::group`], it costs the same for any number of groups.
    pub(crate) fn group<'a>(&self, version: &'a VersionRecord, name: &str) -> Option<&'a Group> {
        Some(&version.spec.groups[self.group_position(version, name)?])
    }

    pub(crate) fn show_job(&self, it: &JobRecord) -> JobSummary {
        let (version, index) = (&self.versions[it.current()], self.job_index(it.id));
        JobSummary {
            job_type: it.job_type,
            outcome: it.outcome,
            completed: index.slots.finished,
            failed: index.slots.failed,
            parent: it.name.parent(),
            children: self.children(&it.name),
            next_launch: it.next_launch,
            rebalance: it.rebalance.as_deref().cloned(),
            id: it.job_id(),
            version: version.number,
            stable: version.stable,
            stopped: version.stopped,
            status: it.status,
            allocations: index.live,
            deployment: self.latest_deployment(it.id).map(|deployment| deployment.id),
            shortfalls: self.blocked_evaluation(it.id).map(|it| it.shown_shortfalls()).unwrap_or_default(),
            create_index: it.stamps.created,
            modify_index: it.stamps.modified,
        }
    }

    pub(crate) fn show_version(&self, it: &VersionRecord) -> JobVersion {
        JobVersion {
            version: it.number,
            stable: it.stable,
            stopped: it.stopped,
            submitted_at: it.submitted_at,
            job: it.spec.clone(),
            source: it.source.clone(),
        }
    }
}
