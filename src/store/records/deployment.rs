//! A deployment's record.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{AllocationRecord, JobKey, VersionKey};
use crate::model::deployment::description;
use crate::model::job::Group;
use crate::model::{
    DeploymentId, DeploymentStatus, Error, EventKind, GroupProgress, Health, Removed, Result, Timestamp,
    is_default,
};
use crate::store::export::{Audit, Finding, require};
use crate::store::indexes::{Indexes, count, moved, toggle};
use crate::store::schema::Behaviour;
use crate::store::{Stamps, Store, Tx};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct DeploymentRecord {
    pub id: DeploymentId,
    pub job: JobKey,
    pub version: VersionKey,
    pub status: DeploymentStatus,
    pub description: Cow<'static, str>,
    /// That of the evaluations made for it.
    pub priority: u32,
    /// By name.
    pub groups: Vec<GroupProgress>,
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
    pub stamps: Stamps,
}

impl DeploymentRecord {
    pub(crate) fn group(&self, name: &str) -> Option<&GroupProgress> {
        self.groups.iter().find(|group| group.name == name)
    }

    pub(crate) fn group_mut(&mut self, name: &str) -> Option<&mut GroupProgress> {
        self.groups.iter_mut().find(|group| group.name == name)
    }

    pub(crate) fn set_status(&mut self, status: DeploymentStatus, text: impl Into<Cow<'static, str>>) {
        (self.status, self.description) = (status, text.into());
    }

    /// The groups that want canaries now and have not been promoted.
    pub(crate) fn unpromoted(&self) -> impl Iterator<Item = &GroupProgress> {
        self.groups.iter().filter(|group| group.is_on_trial())
    }

    pub(crate) fn awaits_approval(&self) -> bool {
        self.status.is_active() && self.groups.iter().any(GroupProgress::awaits_approval)
    }

    /// Takes back what only an active deployment has.
    fn wind_up(&mut self, tx: &mut Tx) {
        (self.ended_at, self.paused_at) = (Some(tx.now), None);
        for group in &mut self.groups {
            tx.withdraw_surge(self.job, &group.name);
            group.due_times().for_each(|time| *time = None);
            if let Some(step) = group.step.as_mut().filter(|_| self.status != DeploymentStatus::Successful) {
                step.traffic_percent = 0;
            }
        }
    }

    /// Whether every group that wants canaries lets them promote it.
    pub(crate) fn promotes_itself(&self) -> bool {
        self.groups.iter().all(|group| group.desired_canaries == 0 || group.auto_promote)
    }

    /// Adds groups or starts them afresh, and announces how their canaries will be promoted.
    pub(crate) fn enter(&mut self, groups: Vec<GroupProgress>) {
        let with_canaries = groups.iter().any(GroupProgress::awaits_promotion);
        self.groups.retain(|old| groups.iter().all(|new| new.name != old.name));
        self.groups.extend(groups);
        self.groups.sort_by(|a, b| a.name.cmp(&b.name));
        if with_canaries && self.status == DeploymentStatus::Running {
            let automatic = self.promotes_itself();
            self.description =
                if automatic { description::AUTO_PROMOTION } else { description::NEEDS_PROMOTION }.into();
        }
    }
}

impl Behaviour for DeploymentRecord {
    fn reindex(indexes: &mut Indexes, before: Option<&Self>, after: Option<&Self>) {
        moved(
            before,
            after,
            |it| Some(it.status),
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

    fn on_write(&mut self, before: Option<&Self>, tx: &mut Tx) {
        let Some(before) = before else { return };
        assert!(
            before.status.is_active() || before.status == self.status,
            "a terminal deployment cannot change"
        );
        let undone =
            |was: &GroupProgress| was.promoted && !self.group(&was.name).is_some_and(|is| is.promoted);
        assert!(!before.groups.iter().any(undone), "deployment promotion cannot be undone");
        if before.status.is_active() && !self.status.is_active() {
            self.wind_up(tx);
            if self.status == DeploymentStatus::Successful {
                tx.set_stable(self.version, true);
            }
        }
    }

    fn audit(&self, audit: &mut Audit) -> Finding {
        let spec = &audit.version_of(self.job, self.version)?.spec;
        require(
            self.groups.iter().all(|it| spec.group(&it.name).is_some()),
            "its version lacks a group of it",
        )?;
        require(self.groups.is_sorted_by(|a, b| a.name < b.name), "its groups are out of order")?;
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
    pub(crate) fn deployment(&self, id: DeploymentId) -> Result<&DeploymentRecord> {
        self.deployments.get(id).ok_or_else(|| Error::NotFound(format!("unknown deployment \"{id}\"")))
    }

    pub(crate) fn count_deployments(&self, status: DeploymentStatus) -> u32 {
        self.indexes.deployment_counts.get(&status).copied().unwrap_or(0)
    }

    /// The job's newest deployment.
    pub(crate) fn latest_deployment(&self, job: JobKey) -> Option<&DeploymentRecord> {
        Some(&self.deployments[*self.job_index(job).deployments.last()?])
    }

    /// The job's running or paused deployment. It is always the newest, and of the current version.
    pub(crate) fn active_deployment(&self, job: JobKey) -> Option<&DeploymentRecord> {
        self.latest_deployment(job).filter(|deployment| deployment.status.is_active())
    }

    /// The deployment of the job's current version, if it failed for lack of room and has nothing
    /// unhealthy. Another carries it on when there is room.
    pub(crate) fn deployment_awaiting_room(&self, job: JobKey) -> Option<&DeploymentRecord> {
        self.latest_deployment(job).filter(|it| {
            !it.lacked_room.is_empty() && it.version == self.jobs[job].current() && !self.ails(it)
        })
    }

    /// The deployment whose work the job's shortfalls stand for.
    pub(crate) fn unfinished_deployment(&self, job: JobKey) -> Option<&DeploymentRecord> {
        self.active_deployment(job).or_else(|| self.deployment_awaiting_room(job))
    }

    /// Whether an allocation that holds a slot in one of its groups is unhealthy, other than those that
    /// have failed and are marked for rescheduling.
    pub(crate) fn ails(&self, deployment: &DeploymentRecord) -> bool {
        let is_marked = |it: &&AllocationRecord| {
            it.deployment == Some(deployment.id) && it.health == Health::Unhealthy && it.reschedule
        };
        deployment.groups.iter().map(|it| self.group_index(deployment.job, &it.name)).any(|index| {
            let marked = index.failed.iter().map(|id| &self.allocations[*id]).filter(is_marked);
            index.tally(deployment.id).unhealthy as usize > marked.count()
        })
    }

    /// How many of the group's canaries are live and healthy.
    pub(crate) fn healthy_canaries(&self, deployment: &DeploymentRecord, group: &GroupProgress) -> u32 {
        self.group_index(deployment.job, &group.name).tally(deployment.id).healthy_canaries
    }

    /// Whether some group awaits promotion, and each that does has the canaries for it.
    pub(crate) fn is_promotable(&self, deployment: &DeploymentRecord) -> bool {
        let ready =
            |group: &GroupProgress| self.healthy_canaries(deployment, group) >= group.desired_canaries;
        deployment.status.is_active()
            && deployment.unpromoted().next().is_some()
            && deployment.unpromoted().all(ready)
    }

    /// Whether the group awaits nothing, and has all its allocations live and healthy.
    pub(crate) fn is_done(&self, deployment: &DeploymentRecord, group: &GroupProgress) -> bool {
        let index = self.group_index(deployment.job, &group.name);
        let awaits = group.awaits_promotion() || group.is_staged() || !index.relieving.is_empty();
        !awaits && index.tally(deployment.id).healthy >= group.desired_total
    }
}

impl Tx<'_> {
    /// Starts a deployment of the job's current version, with no groups yet.
    pub(crate) fn start_deployment(&mut self, job: JobKey, priority: u32) -> DeploymentId {
        let (version, created_at) = (self.jobs[job].current(), self.now);
        let description = description::RUNNING.into();
        // The job's summary names its newest deployment.
        self.touch_job(job);
        self.insert(|id| DeploymentRecord {
            id,
            job,
            version,
            description,
            priority,
            created_at,
            ..Default::default()
        })
    }

    /// Edits one group's progress, given the group and the time as bakes count it.
    pub(crate) fn edit_progress(
        &mut self,
        id: DeploymentId,
        name: &str,
        edit: impl FnOnce(&mut GroupProgress, &Group, Timestamp),
    ) {
        let (spec, now) = (self.versions[self.deployments[id].version].spec.clone(), self.now);
        self.update(id, |it: &mut DeploymentRecord| {
            let clock = it.paused_at.unwrap_or(now);
            if let Some((progress, group)) = it.group_mut(name).zip(spec.group(name)) {
                edit(progress, group, clock);
            }
        });
    }

    /// Moves the group one step on.
    pub(crate) fn next_step(&mut self, id: DeploymentId, name: &str) {
        let now = self.now;
        self.edit_progress(id, name, |progress, group, clock| progress.next_step(group, clock, now));
    }

    /// Marks the deployment successful if its groups are done. The caller knows that no work remains.
    pub(crate) fn succeed_if_done(&mut self, id: DeploymentId) {
        let deployment = &self.deployments[id];
        if deployment.status.is_active()
            && deployment
                .groups
                .iter()
                .all(|group| group.has_full_counter() && self.is_done(deployment, group))
        {
            self.update(id, |it: &mut DeploymentRecord| {
                it.set_status(DeploymentStatus::Successful, description::SUCCESSFUL);
            });
        }
    }
}
