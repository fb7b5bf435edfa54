//! A group's `disconnect` block says how long an allocation on a machine that is down is waited for.

use std::collections::BTreeMap;
use std::time::Duration;

use fleetcore::job::Disconnect;
use fleetcore::{Allocation, AllocationId, ClientStatus, Life, Readiness};

use super::Checker;
use super::rollouts::LOST;
use crate::simulator::history::allocation;

pub const RECONNECTED: &str = "alloc not needed due to disconnected client reconnect";

#[derive(Default)]
pub struct Disconnects {
    /// The earliest time at which each that is waited for can have been cut off.
    since: BTreeMap<AllocationId, Duration>,
}

/// Whether it is live on a machine that is down.
pub fn is_unknown(it: &Allocation) -> bool {
    it.is_live() && it.status == ClientStatus::Unknown
}

/// Whether another has its place in the count, until its machine is back.
pub fn is_replaced_in_absence(it: &Allocation) -> bool {
    is_unknown(it) && it.next.is_some()
}

impl Checker {
    pub(super) fn policy(&self, it: &Allocation) -> Option<Disconnect> {
        Some(self.spec(self.job_of(it)?, it.job_version).group(&it.group)?.disconnect())
    }

    /// Whether the host has ended the wait, by having the allocation replaced or its machine removed.
    fn is_given_up(&self, it: &Allocation) -> bool {
        let machine = self.state.machines.get(&it.machine).filter(|of| of.create_index < it.create_index);
        self.replaced.contains(&it.id) || machine.is_none_or(|it| it.life != Life::Alive)
    }

    fn has_waited(&self, it: &Allocation, time: Duration) -> bool {
        let since = self.disconnects.since.get(&it.id).unwrap_or(&self.stages.last_turn);
        *since + time <= self.stages.now
    }

    pub(super) fn check_disconnects(&mut self) {
        let mut happened = Vec::new();
        for (was, it) in self.state.allocations.written() {
            match was {
                None => self.check_second_copy(it),
                Some(was) if was.is_live() && it.desired_description == LOST => self.check_loss(was, it),
                Some(was) if is_unknown(was) && it.is_live() && !is_unknown(it) => {
                    happened.push("reconnections")
                }
                Some(_) => {}
            }
        }
        for (was, it) in self.state.allocations.written() {
            let is_cut_off = matches!(it.status, ClientStatus::Unknown | ClientStatus::Lost);
            if !is_cut_off {
                self.disconnects.since.remove(&it.id);
            } else if was.is_none_or(|was| was.is_live() && !is_unknown(was)) {
                self.disconnects.since.insert(it.id, self.stages.last_turn);
                let is_singleton = is_unknown(it) && self.policy(it).is_some_and(|it| !it.replace);
                happened.extend(is_singleton.then_some("singletons cut off"));
            }
        }
        for it in self.state.live().filter(|it| is_unknown(it)) {
            let machine = self.state.machines.get(&it.machine).filter(|it| it.life == Life::Alive);
            assert!(
                machine.is_none_or(|it| it.readiness != Readiness::Ready),
                "its machine is back: {}",
                allocation(it)
            );
        }
        happened.into_iter().for_each(|what| self.count(what));
    }

    /// It is lost only when its `lost_after` is over, unless it was on its way out.
    fn check_loss(&self, was: &Allocation, it: &Allocation) {
        let Some(policy) = self.policy(it) else { return };
        let is_leaving =
            !is_unknown(was) && (it.migrate || self.stages.beside.values().any(|old| *old == it.id));
        let is_due = self.has_waited(it, policy.lost_after) || is_leaving || self.is_given_up(it);
        assert!(is_due, "it is lost within its lost_after: {}", allocation(it));
    }

    /// Nothing takes the name of a singleton that is waited for, or of one that its machine may not have
    /// stopped yet. A canary is a second copy that the job asks for.
    fn check_second_copy(&self, new: &Allocation) {
        let Some(job) = self.job_of(new).filter(|_| !new.placed_as_canary && !new.canary) else { return };
        let namesakes =
            self.state.members(job, &new.group).filter(|it| it.index == new.index && it.id < new.id);
        for old in namesakes.filter(|it| !job.job_type.is_per_machine() || it.machine == new.machine) {
            let was_unknown = self.state.allocations.was(&old.id).is_some_and(is_unknown);
            let is_own = new.previous == Some(old.id);
            if is_unknown(old) && (is_own || (was_unknown && new.previous.is_none())) {
                let may = self.policy(old).is_some_and(|it| it.replace)
                    || !was_unknown && old.modify_index > new.create_index;
                assert!(may, "the singleton {} runs twice: {}", old.id, allocation(new));
            } else if is_own && old.desired_description == LOST && !old.migrate {
                let time = self.policy(old).map_or(Duration::ZERO, |it| it.stop_on_client_after);
                let may = self.has_waited(old, time) || self.replaced.contains(&old.id);
                assert!(may, "{} may not have stopped itself yet: {}", old.id, allocation(new));
            }
        }
    }

    /// Of one that came back and its replacement, the other stays.
    pub(super) fn check_reconnection(&self, it: &Allocation) {
        let allocations = &self.state.allocations;
        let is_namesake = |other: &&Allocation| other.id != it.id && other.name == it.name;
        let pair = allocations.now_and_before().filter(is_namesake).chain(allocations.either(&it.id));
        let has_come_back = pair.into_iter().any(|it| self.disconnects.since.contains_key(&it.id));
        assert!(has_come_back, "nothing has come back for the stop of {}", allocation(it));
    }
}
