//! Where an allocation stands: with its group, and on its machine.
//!
//! A group's count is a number of *slots*. An allocation can keep its slot after it has stopped, and
//! can run without one, so the two are separate questions. Both are derived here from the stored
//! flags, and nothing else interprets those.

use std::borrow::Cow;

use super::allocation::{AllocationRecord, Disconnection, stop_reason};
use crate::model::{AllocationId, ClientStatus, DesiredStatus, Health, Timestamp};

/// What an allocation has of its group's count.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Slot {
    /// It is live, and stays where it is.
    Filled,
    /// It is live, and marked to leave its machine.
    Migrating,
    /// It has failed, and keeps its slot until it is rescheduled.
    Failed,
    /// It has done its work, and keeps its slot so that the work is not done again.
    Finished,
    /// Its machine is down, where it may still run, and it is not to be replaced yet.
    Disconnected,
    /// It is live on a machine that is down, and keeps its slot until a replacement fits.
    Stranded,
    /// It is live on a machine that is down, and its replacement has its slot.
    Standby,
    /// It was lost, evicted or moved off its machine, and keeps its slot until a replacement fits.
    Owed,
    /// It is live, and the replacement that started beside it has its slot.
    Outgoing,
    /// It has none, for good.
    Released,
}

/// What may be left of an allocation on its machine.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Presence {
    /// It is meant to run, and has not ended.
    Live,
    /// It was told to stop, and has not been reported ended.
    Stopping,
    /// It counts as ended, but was lost or seen running since, and no runner has said that it is stopped.
    Unconfirmed,
    Gone,
}

impl AllocationRecord {
    pub(crate) fn slot(&self) -> Slot {
        let detail = self.detail();
        match (self.is_live(), detail.disconnection.is_some()) {
            (true, _) if detail.relieved_by.is_some() => Slot::Outgoing,
            (true, false) if self.migrate => Slot::Migrating,
            (true, false) => Slot::Filled,
            (true, true) if detail.next.is_some() => Slot::Standby,
            (true, true) if self.migrate => Slot::Stranded,
            (true, true) => Slot::Disconnected,
            (false, true) if self.owed => Slot::Disconnected,
            (false, _) if self.owed => Slot::Owed,
            (false, _) => match (self.desired, self.status) {
                (DesiredStatus::Run, ClientStatus::Failed) => Slot::Failed,
                (DesiredStatus::Run, ClientStatus::Complete) if self.job_type.finishes() => Slot::Finished,
                _ => Slot::Released,
            },
        }
    }

    /// Whether it is live on a machine that is down.
    pub(crate) fn is_disconnected(&self) -> bool {
        self.is_live() && self.detail().disconnection.is_some()
    }

    pub(crate) fn presence(&self) -> Presence {
        match self.status.is_terminal() {
            false if self.desired == DesiredStatus::Run => Presence::Live,
            false => Presence::Stopping,
            true if self.may_still_run => Presence::Unconfirmed,
            true => Presence::Gone,
        }
    }

    pub(crate) fn is_live(&self) -> bool {
        self.presence() == Presence::Live
    }

    /// Whether it is not meant to run, and nobody has said that it does not.
    pub(crate) fn awaits_stop(&self) -> bool {
        matches!(self.presence(), Presence::Stopping | Presence::Unconfirmed)
    }

    /// Whether it counts towards its group's `count`.
    pub(crate) fn holds_slot(&self) -> bool {
        !matches!(self.slot(), Slot::Outgoing | Slot::Standby | Slot::Released)
    }

    /// Whether it holds a slot, and must leave its machine or has done so.
    pub(crate) fn is_displaced(&self) -> bool {
        matches!(self.slot(), Slot::Migrating | Slot::Stranded | Slot::Owed)
    }

    /// Whether it has failed, and no failing rollout can keep it from being rescheduled.
    pub(crate) fn has_crashed(&self) -> bool {
        self.slot() == Slot::Failed
            && !self.detail().spent
            && (self.has_served() || self.deployment.is_none())
    }

    /// Whether it is live, and not marked to leave its machine.
    pub(crate) fn is_staying(&self) -> bool {
        matches!(self.slot(), Slot::Filled | Slot::Outgoing)
    }

    /// Whether it stays, has a verdict, is not what a failed move left, and is not restarting.
    pub(crate) fn is_settled(&self) -> bool {
        self.is_staying()
            && self.health != Health::Unset
            && !self.detail().move_failed
            && !self.detail().may_restart
    }

    /// Whether it stays and was last reported running, with or without a verdict.
    pub(crate) fn is_up(&self) -> bool {
        self.is_staying() && self.status == ClientStatus::Running
    }

    /// Whether it took the place of one that was moved or lost, and has no verdict yet, or else is restarting.
    pub(crate) fn is_settling_in(&self) -> bool {
        (self.detail().moved_in || self.is_restarting()) && self.is_staying()
    }

    /// Whether it is away for a restart. Without a verdict it is away already.
    pub(crate) fn is_restarting(&self) -> bool {
        self.detail().may_restart && !self.detail().restart_failed && self.health != Health::Unset
    }

    /// Whether it serves nobody, and may never.
    pub(crate) fn is_out_of_service(&self) -> bool {
        (self.canary && self.health == Health::Unset)
            || self.detail().move_failed
            || self.detail().restart_failed
    }

    /// Whether the outgoing allocation that it started beside may stop.
    pub(crate) fn can_relieve(&self) -> bool {
        self.detail().relieves.is_some()
            && self.is_live()
            && self.health == Health::Healthy
            && !self.is_disconnected()
    }

    /// Tells it to stop and gives up its slot. The first reason stays.
    pub(crate) fn stop(&mut self, reason: impl Into<Cow<'static, str>>) {
        self.owed = false;
        self.forget_disconnection();
        if self.desired == DesiredStatus::Run {
            self.desired = DesiredStatus::Stop;
            self.detail_mut().stop_reason = reason.into();
        }
    }

    /// Tells it to stop, and keeps its slot for a replacement.
    pub(crate) fn displace(&mut self, reason: &'static str) {
        self.stop(reason);
        self.owed = true;
    }

    /// Tells it to stop for the allocation `winner`, and keeps its slot for a replacement.
    pub(crate) fn evict(&mut self, winner: AllocationId) {
        self.stop(format!("Preempted by alloc ID {winner}"));
        (self.desired, self.owed) = (DesiredStatus::Evict, true);
        self.detail_mut().preempted_by = Some(winner);
    }

    /// Marks it lost with its machine. If it was live, it is owed a replacement, unless it has one.
    pub(crate) fn lose(&mut self) {
        match self.slot() {
            Slot::Standby => self.stop(stop_reason::LOST),
            _ if self.is_live() => self.displace(stop_reason::LOST),
            _ => {}
        }
        (self.status, self.may_still_run) = (ClientStatus::Lost, true);
    }

    /// Has it waited for from `since` on. One that is live is then `unknown`.
    pub(crate) fn disconnect(&mut self, since: Timestamp) {
        self.detail_mut().disconnection = Some(Disconnection { since, status: self.status });
        if self.is_live() {
            self.status = ClientStatus::Unknown;
        }
    }

    /// Gives one that is live its slot and its last status back.
    pub(crate) fn reconnect(&mut self) {
        if let Some(was) = self.detail().disconnection {
            (self.status, self.migrate) = (was.status, false);
            self.detail_mut().next = None;
            self.forget_disconnection();
        }
    }

    pub(crate) fn forget_disconnection(&mut self) {
        if let Some(detail) = &mut self.detail {
            detail.disconnection = None;
        }
    }
}
