//! Nobody pays for the engine's own stalls and queues.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fleetcore::{
    Allocation, AllocationId, ClientStatus, Deployment, DeploymentId, Health, MachineId, Readiness, Timestamp,
};

use super::Checker;
use super::silence::is_down;
use crate::simulator::history::{allocation, deployment};

/// A reading of the clocks.
#[derive(Debug, Clone, Copy, Default)]
pub struct Moment {
    pub on_engines_clock: Timestamp,
    /// The time since the run began, in two parts.
    pub listened: Duration,
    pub stalled: Duration,
}

#[derive(Default)]
pub struct Waiting {
    pub heartbeat_ttl: Duration,
    /// The turn that is judged lies between these.
    earliest: Moment,
    latest: Moment,
    /// The listening time at which each machine was heard from, and each allocation placed.
    heard: BTreeMap<MachineId, Duration>,
    placed: BTreeMap<AllocationId, Duration>,
    /// The machines that an operator has asked to have down.
    pub set_down: BTreeSet<MachineId>,
    /// Each group's progress deadline, and the sum of the stalls before it was seen.
    deadlines: BTreeMap<(DeploymentId, String), (Timestamp, Duration)>,
    /// The allocations whose start this engine merely has to repeat, and those that it has placed and
    /// not started. The start of neither has anything to wait for.
    to_repeat: BTreeSet<AllocationId>,
    to_start: BTreeSet<AllocationId>,
}

impl Waiting {
    pub(super) fn note_time(&mut self, now: Moment) {
        self.earliest = std::mem::replace(&mut self.latest, now);
    }

    /// A refused turn gives deadlines a grace in place of what they were owed.
    pub(super) fn note_refusal(&mut self) {
        self.deadlines.clear();
    }

    /// The engine has acknowledged a heartbeat that was sent at `sent`.
    pub fn note_heartbeat(&mut self, machine: MachineId, sent: Moment) {
        self.heard.insert(machine, sent.listened);
    }
}

impl Checker {
    /// Whether its start may wait for another to give up a port, a device, its room or its disk, or for a
    /// singleton's earlier copy.
    fn may_wait(&self, it: &Allocation) -> bool {
        let previous = it.previous.and_then(|id| self.state.allocations.get(&id));
        !(it.ports.is_empty() && it.devices.is_empty() && it.preempted.is_empty())
            || (it.previous.is_some() && self.group_of(it).ephemeral_disk.sticky)
            || previous
                .and_then(|it| self.policy(it))
                .is_some_and(|it| !it.replace && !it.lost_after.is_zero())
    }

    pub fn note_opening(&mut self) {
        let is_settled = |it: &&Allocation| {
            it.status == ClientStatus::Running && it.health != Health::Unset && !self.may_wait(it)
        };
        self.waiting.to_repeat = self.state.live().filter(is_settled).map(|it| it.id).collect();
        self.waiting.to_start.clear();
        self.waiting.deadlines.clear();
    }

    pub(super) fn check_start_order(&mut self, id: AllocationId) {
        let waiting = &mut self.waiting;
        if waiting.to_repeat.remove(&id) {
            let mut new = waiting.to_start.iter().filter_map(|id| self.state.allocations.get(id));
            if let Some(it) = new.find(|it| it.is_live() && it.status != ClientStatus::Unknown) {
                panic!("the start of {id} is repeated ahead of {}", allocation(it));
            }
        } else if waiting.to_start.remove(&id) && !waiting.to_repeat.is_empty() {
            self.count("starts ahead of repeated ones");
        }
    }

    pub(super) fn check_waiting(&mut self) {
        self.check_silences();
        for (was, it) in self.state.allocations.written() {
            self.waiting.to_repeat.remove(&it.id);
            if was.is_none() {
                self.waiting.placed.insert(it.id, self.waiting.earliest.listened);
                let starts_at_once = it.is_live() && !self.may_wait(it);
                self.waiting.to_start.extend(starts_at_once.then_some(it.id));
            }
            self.check_verdict(was, it);
        }
        for (was, it) in self.state.deployments.written() {
            if was.is_some_and(|was| was.status.is_active()) {
                self.check_missed_deadline(it);
            }
            for (group, due) in it.groups.iter().filter_map(|it| Some((&it.name, it.progress_by?))) {
                let seen = (due, self.waiting.latest.stalled);
                let known = self.waiting.deadlines.entry((it.id, group.clone())).or_insert(seen);
                if known.0 != due {
                    *known = seen;
                }
            }
        }
    }

    /// A machine without an instance has only its heartbeats and its operator to speak for it.
    fn check_silences(&mut self) {
        let waiting = &mut self.waiting;
        for (was, it) in self.state.machines.written().filter(|(_, it)| it.provisioning.is_none()) {
            let was_ready = was.is_some_and(|was| was.readiness == Readiness::Ready);
            if it.readiness == Readiness::Ready && !was_ready {
                waiting.heard.insert(it.id.clone(), waiting.earliest.listened);
            } else if is_down(it) && was_ready && !waiting.set_down.contains(&it.id) {
                let silence =
                    waiting.latest.listened - waiting.heard.get(&it.id).copied().unwrap_or_default();
                assert!(silence >= waiting.heartbeat_ttl, "{} is down after {silence:?} of listening", it.id);
            }
        }
    }

    fn check_verdict(&self, was: Option<&Allocation>, it: &Allocation) {
        let is_late = it.health == Health::Unhealthy && it.message.starts_with("not healthy within");
        let job = self.state.jobs.get(&it.job).filter(|job| job.create_index <= it.create_index);
        let Some(job) = job.filter(|_| is_late && was.is_some_and(|was| was.health == Health::Unset)) else {
            return;
        };
        let deadline = |it: &Allocation| {
            let group = self.spec(job, it.job_version).group(&it.group).unwrap();
            if it.deployment.is_some() {
                group.update.healthy_deadline
            } else {
                group.migrate.healthy_deadline
            }
        };
        let time = self.waiting.latest.listened - self.waiting.placed[&it.id];
        let is_fair = self.state.allocations.either(&it.id).any(|it| time >= deadline(it));
        assert!(is_fair, "it is late after {time:?} of listening: {}", allocation(it));
    }

    fn check_missed_deadline(&self, it: &Deployment) {
        let now = self.waiting.latest;
        let mut missed = it.groups.iter().filter(|group| {
            let known = self.waiting.deadlines.get(&(it.id, group.name.clone()));
            let known = known.filter(|(due, _)| group.progress_by.is_none_or(|shown| shown == *due));
            known.is_none_or(|(due, stalled)| *due + (now.stalled - *stalled) <= now.on_engines_clock)
        });
        let is_too_slow = it.description.starts_with("Failed due to progress deadline");
        assert!(!is_too_slow || missed.next().is_some(), "a stall fails {}", deployment(it));
    }
}
