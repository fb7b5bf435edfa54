//! A deployment's record, and how hosts see it.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::group_table::{GroupTable, Which};
use super::{JobKey, VersionKey};
use crate::model::deployment::description;
use crate::model::{
    Deployment, DeploymentId, DeploymentStatus, Error, EventKind, GroupProgress, Removed, Result, Timestamp,
    is_default,
};
use crate::store::export::{Audit, Finding, require};
use crate::store::indexes::{Indexes, count, moved, toggle};
use crate::store::schema::Behaviour;
use crate::store::{Stamps, Store, Tx};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct DeploymentRecord {
    pub id: DeploymentId,
    pub job: JobKey,
    pub version: VersionKey,
    pub status: DeploymentStatus,
    pub description: Cow<'static, str>,
    /// That of the evaluations made for it.
    pub priority: u32,
    #[cfg_attr(test, schemars(with = "Vec<crate::model::GroupProgress>"))]
    pub groups: GroupTable,
    /// A host's own scheduler said, in its last plan, that no work remains.
    #[serde(skip_serializing_if = "is_default")]
    pub host_finished: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub reverted_to: Option<u64>,
    /// If nothing but a lack of room made it fail, the groups that lacked it.
    #[serde(skip_serializing_if = "is_default")]
    pub lacked_room: Vec<String>,
    /// While it is paused, since when. Bakes stand still meanwhile.
    #[serde(skip_serializing_if = "is_default")]
    pub paused_at: Option<Timestamp>,
    pub created_at: Timestamp,
    #[serde(skip_serializing_if = "is_default")]
    pub ended_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
    pub stamps: Stamps,
}

impl DeploymentRecord {
    pub(crate) fn group(&self, name: &str) -> Option<&GroupProgress> {
        self.groups.get(name)
    }

    pub(crate) fn awaits_approval(&self) -> bool {
        self.status.is_active() && self.groups.any(Which::AwaitingApproval)
    }

    /// Whether every group that wants canaries lets them promote it.
    pub(crate) fn promotes_itself(&self) -> bool {
        !self.groups.any(Which::PromotedByHand)
    }

    pub(crate) fn set_status(&mut self, status: DeploymentStatus, text: impl Into<Cow<'static, str>>) {
        (self.status, self.description) = (status, text.into());
    }
}

impl Behaviour for DeploymentRecord {
    fn reindex(indexes: &mut Indexes, before: Option<&Self>, after: Option<&Self>) {
        moved(
            before,
            after,
            |it| Some(it.status as u8),
            |status, up| count(&mut indexes.deployment_counts, status, up),
        );
        moved(
            before,
            after,
            |it| Some((it.job, it.id, it.version)),
            |(job, id, version), present| {
                toggle(&mut indexes.job_mut(job).deployments, id, present);
                indexes.count_reference(version, present);
            },
        );
    }

    fn keep_invariants(&mut self, before: Option<&Self>, _: &Tx) {
        let Some(before) = before else { return };
        assert!(
            before.status.is_active() || before.status == self.status,
            "a terminal deployment cannot change"
        );
        let undone =
            |was: &GroupProgress| was.promoted && !self.group(&was.name).is_some_and(|is| is.promoted);
        assert!(
            !before.groups.differing_from(&self.groups).any(undone),
            "deployment promotion cannot be undone"
        );
    }

    fn audit(&self, audit: &mut Audit) -> Finding {
        let spec = &audit.version_of(self.job, self.version)?.spec;
        require(
            self.groups.iter().all(|it| spec.group(&it.name).is_some()),
            "its version lacks a group of it",
        )?;
        require(self.groups.iter().is_sorted_by(|a, b| a.name < b.name), "its groups are out of order")?;
        let is_in_range = |it: &GroupProgress| {
            let steps = spec.group(&it.name).map_or(0, |group| group.update.steps.len() as u32);
            it.step.as_ref().is_none_or(|step| step.total == steps && step.number <= steps + 1)
                && it.wave.as_ref().is_none_or(|wave| wave.number < u32::MAX / 2)
        };
        require(self.groups.iter().all(is_in_range), "a step or wave of it is out of range")?;
        let counters =
            self.groups.iter().flat_map(|it| [it.placed, it.placed_canaries, it.healthy, it.unhealthy]);
        require(counters.max() < Some(u32::MAX / 2), "its counters are out of range")?;
        if self.status.is_active() {
            let job = &audit.store.jobs[self.job];
            require(
                job.versions.last() == Some(&self.version) && !job.purged,
                "it is active for an old version",
            )?;
            audit.unique("active deployment of job", self.job)?;
        } else {
            require(
                !audit.has("active deployment of job", self.job),
                "it is newer than an active deployment",
            )?;
        }
        Ok(())
    }

    fn event(&self, store: &Store) -> Option<EventKind> {
        Some(EventKind::Deployment(store.show_deployment(self)))
    }

    fn removed(&self) -> Option<Removed> {
        Some(Removed::Deployment(self.id))
    }
}

impl Store {
    pub(crate) fn show_deployment(&self, it: &DeploymentRecord) -> Deployment {
        let awaits_approval = it.status == DeploymentStatus::Running && it.awaits_approval();
        Deployment {
            id: it.id,
            job: self.jobs[it.job].job_id(),
            job_version: self.versions[it.version].number,
            status: it.status,
            description: if awaits_approval { description::NEEDS_PROMOTION } else { &it.description }.into(),
            labels: it.labels.clone(),
            needs_promotion: self.needs_promotion(it),
            reverted_to: it.reverted_to,
            groups: it.groups.iter().map(|group| self.show_progress(it, group)).collect(),
            created_at: it.created_at,
            ended_at: it.ended_at,
            create_index: it.stamps.created,
            modify_index: it.stamps.modified,
        }
    }

    fn show_progress(&self, deployment: &DeploymentRecord, it: &GroupProgress) -> GroupProgress {
        let has_news = it.is_staged() || !it.shortfall.is_empty();
        let group = has_news.then(|| self.group(&self.versions[deployment.version], &it.name)).flatten();
        GroupProgress {
            description: group.map(|group| it.describe(group)).unwrap_or_default(),
            progress_by: it.progress_by.filter(|_| !it.is_resting()),
            ..it.clone()
        }
    }

    pub(crate) fn needs_promotion(&self, it: &DeploymentRecord) -> bool {
        it.awaits_approval() || (!it.promotes_itself() && self.is_promotable(it))
    }

    pub(crate) fn deployment(&self, id: DeploymentId) -> Result<&DeploymentRecord> {
        self.deployments.get(id).ok_or_else(|| Error::NotFound(format!("unknown deployment \"{id}\"")))
    }

    pub(crate) fn count_deployments(&self, status: DeploymentStatus) -> u32 {
        self.indexes.deployment_counts.get(&(status as u8)).copied().unwrap_or(0)
    }

    /// The job's newest deployment.
    pub(crate) fn latest_deployment(&self, job: JobKey) -> Option<&DeploymentRecord> {
        Some(&self.deployments[*self.job_index(job).deployments.last()?])
    }

    /// The job's running or paused deployment. It is always the newest, and of the current version.
    pub(crate) fn active_deployment(&self, job: JobKey) -> Option<&DeploymentRecord> {
        self.latest_deployment(job).filter(|deployment| deployment.status.is_active())
    }

    /// How many of the group's canaries are live and healthy.
    pub(crate) fn healthy_canaries(&self, deployment: &DeploymentRecord, group: &GroupProgress) -> u32 {
        self.group_index(deployment.job, &group.name).tally(deployment.id).healthy_canaries
    }

    /// Whether some group awaits promotion, and each that does has the canaries for it.
    pub(crate) fn is_promotable(&self, deployment: &DeploymentRecord) -> bool {
        let ready =
            |group: &GroupProgress| self.healthy_canaries(deployment, group) >= group.desired_canaries;
        // Canaries start in the order of their groups, so the last is the likeliest not to be ready.
        deployment.status.is_active()
            && deployment.groups.any(Which::InCanaryPhase)
            && deployment.groups.those(Which::InCanaryPhase).rev().all(ready)
    }
}
