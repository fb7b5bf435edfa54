//! Work that finishes is done once, and its job's outcome agrees with its allocations.

use std::collections::{BTreeMap, BTreeSet};

use fleetcore::job::Group;
use fleetcore::{
    Allocation, AllocationId, ClientStatus, DesiredStatus, Index, JobId, JobOutcome, JobStatus, JobSummary,
    JobType,
};

use super::Checker;
use super::disconnects::is_unknown;
use super::placement::{suits, takes_allocations};
use super::rest::{Expecting, Verdict, none};
use super::rollouts::awaits_rescheduling;
use crate::simulator::history::allocation;

/// A piece of work: the job by the write that created it, the allocation's name, and for a sysbatch job
/// its machine, also by that write.
type Piece = (Index, String, Option<(String, Index)>);

#[derive(Default)]
pub struct Batch {
    /// How each piece last ended by itself.
    ends: BTreeMap<Piece, End>,
    /// The number of the last command that had each job's failures run again, and that of the last which
    /// is sure to have taken effect.
    pub retries: BTreeMap<JobId, u64>,
    pub settled: u64,
    /// The jobs that have been dead, and so may be purged for their age.
    pub mortal: BTreeSet<JobId>,
}

struct End {
    allocation: AllocationId,
    version: u64,
    has_failed: bool,
    /// No command up to this number came after it.
    after_command: u64,
}

pub fn has_finished(it: &Allocation) -> bool {
    it.desired == DesiredStatus::Run && it.status == ClientStatus::Complete
}

impl Checker {
    fn piece(&self, job: &JobSummary, it: &Allocation) -> Piece {
        let machine = self.state.machines.get(&it.machine).filter(|of| of.create_index < it.create_index);
        let machine = (it.machine.to_string(), machine.map_or(0, |it| it.create_index));
        (job.create_index, it.name.clone(), (job.job_type == JobType::Sysbatch).then_some(machine))
    }

    pub(super) fn check_batch(&mut self) {
        let (mut ends, mut happened) = (Vec::new(), Vec::new());
        for (was, it) in self.state.allocations.written() {
            let Some(job) = self.job_of(it).filter(|job| job.job_type.finishes()) else { continue };
            if was.is_none() {
                happened.extend(self.check_rerun(job, it));
            }
            if was.is_none_or(Allocation::is_live) && (has_finished(it) || awaits_rescheduling(it)) {
                let (version, has_failed) = (it.job_version, !has_finished(it));
                let end = End { allocation: it.id, version, has_failed, after_command: self.batch.settled };
                ends.push((self.piece(job, it), end));
            }
        }
        self.batch.ends.extend(ends);
        for (was, job) in self.state.jobs.written().filter(|(_, it)| it.job_type.finishes()) {
            self.check_outcome(job);
            happened.extend(match job.outcome {
                _ if was.is_some_and(|was| was.outcome == job.outcome) => None,
                JobOutcome::Succeeded => Some("batch jobs that succeeded"),
                JobOutcome::Failed => Some("batch jobs that failed"),
                _ => None,
            });
            self.batch.mortal.extend((job.status == JobStatus::Dead).then(|| job.id.clone()));
        }
        happened.into_iter().for_each(|what| self.count(what));
    }

    fn check_rerun(&self, job: &JobSummary, new: &Allocation) -> Option<&'static str> {
        let piece = self.piece(job, new);
        let twins = self.state.members(job, &new.group).filter(|it| it.id != new.id && it.index == new.index);
        let mut twins = twins.filter(|it| it.is_live() && !is_unknown(it) && self.piece(job, it) == piece);
        assert!(!new.is_live() || twins.next().is_none(), "it runs twice: {}", allocation(new));

        let end = self.batch.ends.get(&piece)?;
        let is_retried = self.replaced.contains(&end.allocation)
            || self.batch.retries.get(&job.id).is_some_and(|number| *number > end.after_command);
        let has_cause = match job.job_type {
            JobType::Batch => end.has_failed || new.job_version > end.version,
            _ => (end.has_failed && is_retried) || self.has_new_work(job, new, end.version),
        };
        assert!(has_cause, "it repeats {} without cause: {}", end.allocation, allocation(new));
        Some(if job.job_type == JobType::Batch { "batch reruns" } else { "sysbatch reruns" })
    }

    /// Whether a version after `since` has stopped the job, or has changed what the allocation runs or where.
    fn has_new_work(&self, job: &JobSummary, new: &Allocation, since: u64) -> bool {
        let spec = |version| self.specs.get(&(job.create_index, version));
        let work = |version| {
            let mut group = spec(version)?.group(&new.group).filter(|it| new.index < it.count)?.clone();
            (group.count, group.tasks[0].kill_timeout) = Default::default();
            group.set_disconnect(None);
            Some(group)
        };
        // Only a stop, and the submission after it, make a version that is like the one before.
        (since..new.job_version).any(|it| spec(it) == spec(it + 1) || work(it) != work(it + 1))
    }

    fn check_outcome(&self, job: &JobSummary) {
        let spec = self.spec(job, job.version);
        let all = || {
            self.state
                .allocations
                .values()
                .filter(|it| it.job == job.id && it.create_index >= job.create_index)
        };
        let is_over = !all().any(Allocation::is_live);
        let has_failures = all().any(awaits_rescheduling);
        let each_name = |holds: &dyn Fn(&Allocation) -> bool| {
            let names =
                spec.groups.iter().flat_map(|group| (0..group.count).map(move |index| (group, index)));
            names.into_iter().all(|(group, index)| {
                all().any(|it| {
                    (&it.group, it.index, it.job_version) == (&group.name, index, job.version) && holds(it)
                })
            })
        };
        let is_spent = |it: &Allocation| {
            awaits_rescheduling(it) && it.reschedules >= self.group_of(it).reschedule.attempts
        };
        let is_empty = spec.groups.iter().all(|it| it.count == 0);
        let agrees = match (job.outcome, job.job_type) {
            (JobOutcome::Unfinished, _) => true,
            _ if spec.is_parent() || !is_over || job.stopped != (job.outcome == JobOutcome::Stopped) => false,
            (JobOutcome::Succeeded, JobType::Batch) => !has_failures && each_name(&has_finished),
            (JobOutcome::Succeeded, _) => !has_failures && (is_empty || all().any(has_finished)),
            (JobOutcome::Failed, JobType::Batch) => {
                has_failures && each_name(&|it| has_finished(it) || is_spent(it))
            }
            // It has failed somewhere, ran nowhere, or was cut short.
            (JobOutcome::Failed, _) => !all().all(has_finished) || all().next().is_none(),
            _ => true,
        };
        assert!(agrees, "its outcome is not that of its allocations: {job:?}");
    }

    /// The job has come to an outcome, unless it lacks room.
    pub(super) fn batch_rests(&self, job: &JobSummary, expecting: Expecting) -> Verdict {
        let spec = self.spec(job, job.version);
        let live = self.state.live().filter(|it| it.job == job.id);
        none(live.map(|it| format!("it never finishes: {}", allocation(it))))?;
        if spec.is_parent() {
            return Ok(());
        }
        self.check_outcome(job);
        let is_cramped = |group: &Group| match job.job_type {
            JobType::Batch => self.room_for(&job.id, group, None).is_none(),
            _ => self
                .state
                .machines
                .values()
                .any(|it| suits(it, group) && !self.has_room(job, group, it, None)),
        };
        let mut waiting = job.shortfalls.iter().map(|it| spec.group(&it.group));
        let waits = !job.shortfalls.is_empty() && waiting.all(|it| it.is_some_and(is_cramped));
        let is_released = expecting == Expecting::Success && job.parent.is_none();
        match job.outcome {
            JobOutcome::Unfinished if !waits => Err(format!("it comes to no outcome: {job:?}")),
            JobOutcome::Failed if is_released && job.job_type == JobType::Batch => {
                Err(format!("it fails: {job:?}"))
            }
            _ if is_released && job.job_type == JobType::Sysbatch => self.sysbatch_has_run(job),
            _ => Ok(()),
        }
    }

    /// The last version has run wherever it can. A machine that was launched may have come too late.
    fn sysbatch_has_run(&self, job: &JobSummary) -> Verdict {
        let machines =
            self.state.machines.values().filter(|it| takes_allocations(it) && it.provisioning.is_none());
        for machine in machines {
            for group in self.spec(job, job.version).groups.iter().filter(|it| suits(machine, it)) {
                let here = self.state.members(job, &group.name).filter(|it| it.machine == machine.id);
                let done = here.filter(|it| has_finished(it) && it.job_version == job.version).count();
                if done as u32 != group.count && self.has_room(job, group, machine, None) {
                    return Err(format!("{}.{} has run {done} times on {}", job.id, group.name, machine.id));
                }
            }
        }
        Ok(())
    }
}
