//! A job's record and those of its versions.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::id::serial;
use crate::model::{EventKind, Job, JobId, JobStatus, Removed, Timestamp, is_default};
use crate::store::export::{Audit, Finding, require};
use crate::store::indexes::{Indexes, moved};
use crate::store::schema::Behaviour;
use crate::store::{Stamps, Store};

serial!(
    /// One life of a job: one that is purged and submitted again gets a new key.
    pub(crate) JobKey
);
serial!(
    /// Within a job, a higher key is a newer version.
    pub(crate) VersionKey
);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct JobRecord {
    pub id: JobKey,
    pub name: JobId,
    /// The retained versions, oldest first. Never empty.
    pub versions: Vec<VersionKey>,
    pub status: JobStatus,
    /// Hosts no longer see it. The record stays until its allocations have stopped.
    #[serde(skip_serializing_if = "is_default")]
    pub purged: bool,
    pub stamps: Stamps,
}

impl JobRecord {
    pub(crate) fn current(&self) -> VersionKey {
        self.versions[self.versions.len() - 1]
    }
}

impl Behaviour for JobRecord {
    fn reindex(indexes: &mut Indexes, before: Option<&Self>, after: Option<&Self>) {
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
        if let (Some(job), None) = (before, after) {
            indexes.jobs.remove(&job.id);
        }
    }

    fn audit(&self, audit: &mut Audit) -> Finding {
        let own = |key: &VersionKey| audit.store.versions.get(*key).is_some_and(|it| it.job == self.id);
        require(!self.versions.is_empty() && self.versions.iter().all(own), "a version of it is missing")?;
        require(self.versions.is_sorted_by(|a, b| a < b), "its versions are out of order")?;
        if self.purged { Ok(()) } else { audit.unique("job id", &self.name) }
    }

    fn event(&self, store: &Store) -> Option<EventKind> {
        match self.purged {
            true => store
                .find_job(&self.name)
                .is_none()
                .then(|| EventKind::Removed(Removed::Job(self.name.clone()))),
            false => Some(EventKind::Job(store.show_job(self))),
        }
    }

    /// Its event at the purge said so already, but a reader that catches up later never sees that.
    fn removed(&self) -> Option<Removed> {
        Some(Removed::Job(self.name.clone()))
    }
}

/// A version outlives its place among the retained ones while an allocation or a deployment
/// refers to it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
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
    pub submitted_at: Timestamp,
    pub stamps: Stamps,
}

impl VersionRecord {
    /// A release is a version with the copies that scaling and stopping make of it.
    pub(crate) fn release(&self) -> u64 {
        self.copy_of.unwrap_or(self.number)
    }
}

impl Behaviour for VersionRecord {
    fn audit(&self, audit: &mut Audit) -> Finding {
        // A purged job's record goes one write before its versions.
        let job = audit.store.jobs.get(self.job);
        let belongs =
            job.is_none_or(|job| job.name == self.spec.job_id() && job.versions.last() >= Some(&self.id));
        require(belongs && self.job <= audit.store.jobs.last_id(), "it does not belong to its job")?;
        require(self.number < u64::from(u32::MAX), "its number is out of range")?;
        self.spec.validate().map_err(|problems| problems.to_string())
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
