//! Silence about most machines costs no work, and no machine is given up while its work is stopping.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fleetcore::{
    Allocation, AllocationId, ClientStatus, InstanceStatus, Life, Machine, MachineId, Readiness,
};

use super::Checker;
use super::rollouts::{LOST, MIGRATING, TAINTED, TOO_SLOW, UPDATING};
use crate::simulator::command::Command;
use crate::simulator::history::{allocation, deployment};
use crate::simulator::run::host_of;
use crate::simulator::workload::{TIME_TO_LIVE, is_pooled};

#[derive(Default)]
pub struct Silence {
    /// No turn that is still to be judged began before this time.
    judged_until: Duration,
    /// No engine has heard from each machine after this time.
    heard: BTreeMap<MachineId, Duration>,
    /// The time between its last two signs of life.
    gaps: BTreeMap<MachineId, Duration>,
    /// The sum of the stalls, and when the last ended. Each gives every machine more time.
    stalls: (Duration, Duration),
    /// The commands that were sent since all were last answered and judged.
    recent: Vec<Command>,
    /// What an operator has ever asked to have removed, or replaced.
    removed: BTreeSet<MachineId>,
    replaced: BTreeSet<AllocationId>,
    /// Each live allocation's `kill_timeout`, and until when at least each stopping one may run.
    kill_timeouts: BTreeMap<AllocationId, Duration>,
    stopping: BTreeMap<AllocationId, Duration>,
}

impl Silence {
    pub fn sent(&mut self, command: &Command) {
        match command {
            Command::Remove(id) => _ = self.removed.insert(id.clone()),
            Command::Replace(id) => _ = self.replaced.insert(*id),
            Command::Register(..) | Command::SetDown(_) | Command::SetSuspectedDown => {
                self.recent.push(command.clone());
            }
            _ => {}
        }
    }

    pub(super) fn note_time(&mut self, now: Duration, stalled: Duration) {
        if stalled != self.stalls.0 {
            self.stalls = (stalled, now);
        }
    }

    pub fn beat(&mut self, ids: &[MachineId], now: Duration) {
        for id in ids {
            if let Some(before) = self.heard.insert(id.clone(), now) {
                self.gaps.insert(id.clone(), now.saturating_sub(before));
            }
        }
    }

    /// Whether it is heard only seldom, and was heard a whole such gap after the last of `other`. Then the
    /// two did not fall silent together.
    fn has_outlasted(&self, id: &MachineId, other: &MachineId) -> bool {
        let gap = self.gaps.get(id).filter(|gap| **gap > TIME_TO_LIVE / 2);
        gap.zip(self.heard.get(other)).is_some_and(|(gap, last)| self.heard[id] >= *last + *gap)
    }

    /// Every command has its answer, and every turn has been judged.
    pub fn catch_up(&mut self, now: Duration) {
        self.judged_until = now;
        for command in std::mem::take(&mut self.recent) {
            if let Command::Register(id, _) = command {
                self.beat(&[id], now);
            }
        }
    }

    fn may_be_confirmed(&self, machine: &Machine) -> bool {
        self.recent.iter().any(|command| match command {
            Command::SetDown(id) => *id == machine.id,
            other => matches!(other, Command::SetSuspectedDown),
        })
    }

    /// Whether it has been silent for most of a time to live.
    fn has_missed_beats(&self, id: &MachineId) -> bool {
        !self.recent.iter().any(|it| matches!(it, Command::Register(other, _) if other == id))
            && self
                .heard
                .get(id)
                .is_some_and(|time| self.stalls.1.max(*time) + TIME_TO_LIVE * 3 / 5 <= self.judged_until)
    }
}

pub fn is_down(machine: &Machine) -> bool {
    matches!(machine.readiness, Readiness::Down | Readiness::Disconnected)
}

fn stands(machine: &Machine) -> bool {
    machine.life == Life::Alive && !is_down(machine)
}

fn is_suspected(machine: &Machine) -> bool {
    machine.readiness == Readiness::Suspected
}

fn instance_status(machine: &Machine) -> InstanceStatus {
    machine.provisioning.as_ref().map_or(InstanceStatus::Running, |it| it.instance_status)
}

impl Checker {
    pub(super) fn check_silence(&mut self) {
        for (was, it) in self.state.machines.written() {
            if !was.is_some_and(|was| was.create_index == it.create_index && was.readiness == it.readiness)
                && it.readiness == Readiness::Ready
            {
                self.silence.heard.insert(it.id.clone(), self.stages.now);
            }
        }
        self.check_falls();
        self.check_holds();
        self.check_departures();
        self.note_stops();
        let changes = Vec::from_iter(
            self.changed_machines().filter(|(was, it)| is_suspected(was) != is_suspected(it)).map(
                |(_, it)| match it.readiness {
                    Readiness::Suspected => "suspected machines",
                    Readiness::Ready => "suspected machines that came back",
                    _ => "suspected machines that were given up",
                },
            ),
        );
        changes.into_iter().for_each(|what| self.count(what));
    }

    /// The machines that this turn wrote and did not add, before and after.
    fn changed_machines(&self) -> impl Iterator<Item = (&Machine, &Machine)> {
        let written = self.state.machines.written();
        written.filter_map(|(was, it)| Some((was.filter(|was| was.create_index == it.create_index)?, it)))
    }

    /// Whether the machine was suspected before this turn and still is.
    fn stays_suspected(&self, id: &MachineId) -> bool {
        self.state.machines.either(id).filter(|it| is_suspected(it)).count() == 2
    }

    /// Machines go down for their silence only while the silent are few.
    fn check_falls(&self) {
        let (machines, silence) = (&self.state.machines, &self.silence);
        let is_for_silence = |it: &Machine| {
            it.life == Life::Alive
                && instance_status(it) != InstanceStatus::PoweredOff
                && !silence.may_be_confirmed(it)
        };
        let fallen =
            self.changed_machines().filter(|(was, it)| stands(was) && !stands(it) && is_for_silence(it));
        let fallen = Vec::from_iter(fallen);
        let standing = machines.keys().filter(|id| machines.either(id).any(stands)).count();
        let is_most = |count: usize| count >= 3 && 2 * count > standing;
        assert!(!is_most(fallen.len()), "{} of {standing} machines go down at once", fallen.len());

        let by_heartbeats = |it: &Machine| instance_status(it) == InstanceStatus::Running;
        let first = fallen.iter().find(|(was, it)| was.readiness == Readiness::Ready && by_heartbeats(it));
        let Some((_, first)) = first else { return };
        let still_up = machines.values().filter(|it| stands(it) && it.readiness != Readiness::Pending);
        let just_down = fallen.iter().map(|(_, it)| *it).filter(|it| by_heartbeats(it));
        let watched = still_up.chain(just_down).filter(|it| host_of(it).is_some());
        let is_silent = |id| silence.has_missed_beats(id) && !silence.has_outlasted(id, &first.id);
        let silent = watched.filter(|it| is_silent(&it.id)).count();
        assert!(!is_most(silent), "{} goes down while {silent} of {standing} machines are silent", first.id);
    }

    /// While machines are suspected, the engine gives up no work, instance or release of its own accord.
    fn check_holds(&self) {
        let (machines, allocations) = (&self.state.machines, &self.state.allocations);
        let Some(suspect) = machines.keys().find(|id| self.stays_suspected(id)) else { return };
        for it in self.stopped_in_this_turn().filter(|it| self.stays_suspected(&it.machine)) {
            let was_leaving = allocations.was(&it.id).is_some_and(|was| was.migrate);
            let is_excused = was_leaving || self.silence.replaced.contains(&it.id);
            let is_ours = [LOST, UPDATING, MIGRATING, TAINTED].contains(&&*it.desired_description);
            assert!(is_excused || !is_ours, "it is stopped on a suspected machine: {}", allocation(it));
        }
        for (was, it) in self.state.deployments.written() {
            let has_failed =
                it.description.starts_with(TOO_SLOW) && was.is_some_and(|was| was.status.is_active());
            assert!(!has_failed, "while {suspect} is suspected, {}", deployment(it));
        }
        if let Some((_, it)) = self.given_up_by_pool().next() {
            panic!("the pool gives up {} while {suspect} is suspected", it.id);
        }
        let added = machines.written().find(|(was, it)| was.is_none() && is_pooled(&it.id));
        let own = machines.keys().find(|id| is_pooled(id) && self.stays_suspected(id));
        if let Some(((_, added), own)) = added.zip(own) {
            panic!("the pool adds {} while {own} is suspected", added.id);
        }
    }

    fn given_up_by_pool(&self) -> impl Iterator<Item = (&Machine, &Machine)> {
        self.changed_machines().filter(|(was, it)| {
            (was.life == Life::Alive && it.life != Life::Alive)
                && (is_pooled(&it.id) && host_of(it).is_some())
                && !self.silence.removed.contains(&it.id)
        })
    }

    /// A drain ends, and a pool gives up a machine, only when nothing on it may still be stopping.
    fn check_departures(&self) {
        let allocations = &self.state.allocations;
        for (_, machine) in self.given_up_by_pool().filter(|(_, it)| !is_down(it)) {
            let cut_short = allocations.written().map(|(_, it)| it).find(|it| {
                (it.machine == machine.id && it.status == ClientStatus::Lost)
                    && self.silence.stopping.get(&it.id).is_some_and(|until| *until > self.stages.now)
            });
            if let Some(it) = cut_short {
                panic!("its machine is given up within its kill_timeout: {}", allocation(it));
            }
        }
        let drained = self.changed_machines().filter(|(was, it)| was.draining && !it.draining);
        for (_, machine) in drained.filter(|(_, it)| !self.uncordoned.contains(&it.id)) {
            let running =
                allocations.values().find(|it| it.machine == machine.id && !it.status.is_terminal());
            if let Some(it) = running {
                panic!("the drain of its machine ends before it has stopped: {}", allocation(it));
            }
        }
    }

    fn note_stops(&mut self) {
        let timeout = |it: &Allocation| it.is_live().then(|| self.group_of(it).tasks[0].kill_timeout);
        let written = self.state.allocations.written().map(|(was, it)| {
            let is_told = was.is_some_and(|was| was.is_live() && was.job_version == it.job_version);
            (it.id, timeout(it), is_told, it.status.is_terminal())
        });
        for (id, timeout, is_told, has_ended) in Vec::from_iter(written) {
            let Silence { kill_timeouts, stopping, judged_until, .. } = &mut self.silence;
            let before = kill_timeouts.remove(&id);
            match (timeout, before) {
                (Some(timeout), _) => _ = kill_timeouts.insert(id, timeout),
                _ if has_ended => _ = stopping.remove(&id),
                (None, Some(timeout)) if is_told => _ = stopping.insert(id, *judged_until + timeout),
                _ => {}
            }
        }
    }
}
