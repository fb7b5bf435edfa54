//! What acknowledged commands have promised, which must hold until another command says otherwise.

use std::collections::BTreeMap;

use fleetcore::job::Step;
use fleetcore::workload::Spec;
use fleetcore::{
    Commit, DeploymentId, DeploymentStatus, Error, JobId, Life, MachineId, Readiness, Result, StepKind,
    WaveStatus,
};

use super::Checker;
use crate::simulator::command::Command;
use crate::simulator::history;
use crate::simulator::workload::is_pooled;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Job(JobId),
    Deployment(DeploymentId),
    Machine(MachineId),
    Pool,
    /// The parts of an application.
    Spec(String),
    Scale(String),
    Route(String),
}

#[derive(Default)]
pub struct Promises {
    sent: u64,
    /// The number of the last command about each subject, and that command once it is acknowledged.
    last: BTreeMap<Subject, (u64, Option<(Command, Commit)>)>,
}

/// What the command may change. It makes its promise about the first.
fn subjects(command: &Command) -> Vec<Subject> {
    use Command::*;
    let application =
        |name: &String| [Subject::Spec, Subject::Scale, Subject::Route].map(|it| it(name.clone()));
    vec![match command {
        Submit(job) => Subject::Job(job.job_id()),
        Stop(id) | Purge(id) | Scale(id, ..) | Revert(id, _) => Subject::Job(id.clone()),
        Promote(id, _) | PromoteFully(id) | Pause(id) | Resume(id) | Fail(id) => Subject::Deployment(*id),
        // A pool has a say in its own machines.
        Register(id, _) | Cordon(id) | Uncordon(id) | Drain(id, _) | Remove(id) if is_pooled(id) => {
            return Vec::new();
        }
        Register(id, _) | Cordon(id) | Uncordon(id) | Drain(id, _) | Remove(id) => {
            Subject::Machine(id.clone())
        }
        Provision(spec) => Subject::Machine(spec.id.clone()),
        SetPool(_) | RemovePool => Subject::Pool,
        SetSpec(name, _) => Subject::Spec(name.clone()),
        Rescale(name, _) => Subject::Scale(name.clone()),
        Expose(name) | Unexpose(name) => Subject::Route(name.clone()),
        Deploy(definition) => return application(&definition.name).into(),
        Undeploy(name) => return application(name).into(),
        Rebalance(_) | CancelRebalance(_) => return Vec::new(),
        Evaluate(_) | Rerun(_) | Launch(_) | Dispatch(..) => return Vec::new(),
        Replace(_) | Retry(_) | SetDown(_) | SetSuspectedDown | DeclareComplete => return Vec::new(),
    }]
}

impl Checker {
    /// Returns the command's number.
    pub fn sent(&mut self, command: &Command) -> u64 {
        if let Command::Promote(id, _) = command {
            self.promotions.insert(*id);
            *self.stages.promotions.entry(*id).or_default() += 1;
        } else if let Command::PromoteFully(id) = command {
            self.promotions.insert(*id);
            self.stages.promoted_fully.insert(*id);
        } else if let Command::Replace(id) = command {
            self.replaced.insert(*id);
        } else if let Command::Uncordon(id) = command {
            self.uncordoned.insert(id.clone());
        } else if let Command::Rerun(id) = command {
            self.batch.retries.insert(id.clone(), self.promises.sent + 1);
        } else if let Command::Launch(id) = command {
            *self.launches.forced.entry(id.clone()).or_default() += 1;
        }
        self.service.note(command);
        self.silence.sent(command);
        self.promises.sent += 1;
        self.promises
            .last
            .extend(subjects(command).into_iter().map(|subject| (subject, (self.promises.sent, None))));
        self.promises.sent
    }

    pub fn note_all_answered(&mut self) {
        self.batch.settled = self.promises.sent;
    }

    pub fn answered(&mut self, number: u64, command: Command, answer: Result<Commit>) {
        let commit = match answer {
            Ok(commit) => commit,
            Err(Error::Conflict(_) | Error::NotFound(_) | Error::Journal(_) | Error::ShutDown) => return,
            Err(error) => panic!("{} failed: {error:?}", history::command(&command)),
        };
        self.count("acknowledged commands");
        if let Command::Dispatch(_, request) = &command {
            let child = self.state.jobs.get(commit.child.as_ref().expect("a dispatch names its child"));
            let token = child.map(|it| self.token(it).map_or("", String::as_str));
            assert!(
                token.is_none_or(|it| it == request.idempotency_token),
                "a dispatch gets the child of {token:?}"
            );
        }
        let last = subjects(&command).first().and_then(|subject| self.promises.last.get_mut(subject));
        if let Some((_, promise)) = last.filter(|(last, _)| *last == number) {
            *promise = Some((command, commit));
        }
    }

    pub fn check_promises(&self) {
        for (command, commit) in self.promises.last.values().filter_map(|(_, promise)| promise.as_ref()) {
            assert!(
                self.is_kept(command, commit),
                "an acknowledged command is lost: {}",
                history::command(command)
            );
        }
    }

    /// The spec that the application must have, unless the last word on it went unanswered.
    pub(super) fn promised_spec(&self, name: &str) -> Option<&Spec> {
        match &self.promises.last.get(&Subject::Spec(name.into()))?.1.as_ref()?.0 {
            Command::Deploy(definition) => definition.spec.as_ref(),
            Command::SetSpec(_, spec) => Some(spec),
            _ => None,
        }
    }

    fn is_kept(&self, command: &Command, commit: &Commit) -> bool {
        let state = &self.state;
        let version = |id: &JobId| {
            let (job, version) = state.jobs.get(id).zip(commit.job_version)?;
            (job.version >= version).then(|| self.spec(job, version))
        };
        let status = |id: &DeploymentId| state.deployments.get(id).map(|it| it.status);
        let alive = |id: &MachineId| state.machines.get(id).filter(|it| it.life == Life::Alive);
        let is_purged_for_age = |id: &JobId| self.batch.mortal.contains(id) && !state.jobs.contains_key(id);
        match command {
            // A schedule or a forced launch may give a purged child's id again.
            Command::Stop(id) | Command::Purge(id)
                if state
                    .jobs
                    .get(id)
                    .is_some_and(|it| it.parent.is_some() && it.create_index > commit.index) =>
            {
                true
            }
            Command::Submit(job) if is_purged_for_age(&job.job_id()) => true,
            Command::Stop(id) | Command::Scale(id, ..) | Command::Revert(id, _) if is_purged_for_age(id) => {
                true
            }
            Command::Submit(job) => version(&job.job_id()) == Some(job),
            Command::Stop(id) => state.jobs.get(id).is_some_and(|job| job.stopped),
            Command::Purge(id) => !state.jobs.contains_key(id),
            Command::Scale(id, group, count) => {
                version(id).and_then(|job| job.group(group)).is_some_and(|group| group.count == *count)
            }
            Command::Revert(id, to) => version(id).is_some_and(|job| job == self.spec(&state.jobs[id], *to)),
            Command::Promote(id, only) => state.deployments.get(id).is_none_or(|it| {
                let chosen =
                    it.groups.iter().filter(|group| only.as_ref().is_none_or(|only| *only == group.name));
                // Without a name, it passes over canaries whose turn has not come, or that hold up an approval.
                let job = state.jobs.get(&it.job).filter(|job| job.create_index <= it.create_index);
                let mut updates =
                    job.iter().flat_map(|job| &self.spec(job, it.job_version).groups).map(|it| &it.update);
                let is_selective = job.is_none()
                    || updates.any(|it| !it.after.is_empty() || it.steps.contains(&Step::Approval));
                (only.is_none() && is_selective) || !chosen.into_iter().any(|group| group.awaits_promotion())
            }),
            Command::PromoteFully(id) => {
                state.deployments.get(id).into_iter().flat_map(|it| &it.groups).all(|it| {
                    !it.awaits_promotion()
                        && it.step.as_ref().is_none_or(|it| it.kind == StepKind::Done)
                        && it.wave.as_ref().is_none_or(|it| it.status == WaveStatus::Done)
                })
            }
            Command::Pause(id) => status(id) != Some(DeploymentStatus::Running),
            Command::Resume(id) => status(id) != Some(DeploymentStatus::Paused),
            Command::Fail(id) => status(id).is_none_or(|status| status == DeploymentStatus::Failed),
            Command::Register(id, profile) => {
                alive(id).is_some_and(|it| it.profile.capacity == profile.capacity)
            }
            Command::Provision(spec) => alive(&spec.id).is_some(),
            Command::Cordon(id) | Command::Drain(id, _) => alive(id).is_none_or(|it| !it.eligible),
            Command::Uncordon(id) => alive(id)
                .is_none_or(|it| (it.eligible || it.readiness == Readiness::Suspected) && !it.draining),
            Command::Remove(id) => alive(id).is_none(),
            Command::SetPool(spec) => {
                state.pools.values().any(|it| it.life == Life::Alive && *it.spec == **spec)
            }
            Command::RemovePool => state.pools.values().all(|it| it.life != Life::Alive),
            Command::Deploy(definition) => state.applications.contains_key(&definition.name),
            Command::SetSpec(name, _) => state.applications.contains_key(name),
            Command::Rescale(name, scale) => {
                state.applications.get(name).is_some_and(|it| it.scale == *scale)
            }
            Command::Expose(name) => state.applications.get(name).is_some_and(|it| it.exposed),
            Command::Unexpose(name) => state.applications.get(name).is_some_and(|it| !it.exposed),
            Command::Undeploy(name) => !state.applications.contains_key(name),
            Command::Evaluate(_)
            | Command::Rerun(_)
            | Command::Rebalance(_)
            | Command::CancelRebalance(_)
            | Command::Launch(_)
            | Command::Dispatch(..)
            | Command::Replace(_)
            | Command::Retry(_)
            | Command::SetDown(_)
            | Command::SetSuspectedDown
            | Command::DeclareComplete => true,
        }
    }
}
