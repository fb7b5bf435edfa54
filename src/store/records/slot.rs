//! Where an allocation stands: with its group, and on its machine.
//!
//! A group's count is a number of *slots*. An allocation can keep its slot after it has stopped, and
//! can run without one, so the two are separate questions. Both are derived here from the stored
//! flags, and nothing else interprets those.

use std::borrow::Cow;

use super::allocation::{AllocationRecord, stop_reason};
use crate::model::{ClientStatus, DesiredStatus, Health};

/// What an allocation has of its group's count.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Slot {
    /// It is live, and stays where it is.
    Filled,
    /// It is live, and marked to leave its machine.
    Migrating,
    /// It has failed, and keeps its slot until it is rescheduled.
    Failed,
    /// It was lost or moved off its machine, and keeps its slot until a replacement fits.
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
        match self.is_live() {
            true if self.detail().relieved_by.is_some() => Slot::Outgoing,
            true if self.migrate => Slot::Migrating,
            true => Slot::Filled,
            false if self.owed => Slot::Owed,
            false if self.desired == DesiredStatus::Run && self.status == ClientStatus::Failed => {
                Slot::Failed
            }
            false => Slot::Released,
        }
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
        !matches!(self.slot(), Slot::Outgoing | Slot::Released)
    }

    /// Whether it holds a slot, and must leave its machine or has done so.
    pub(crate) fn is_displaced(&self) -> bool {
        matches!(self.slot(), Slot::Migrating | Slot::Owed)
    }

    /// Whether it has failed, and no failing rollout can keep it from being rescheduled.
    pub(crate) fn has_crashed(&self) -> bool {
        self.slot() == Slot::Failed && (self.has_served() || self.deployment.is_none())
    }

    /// Whether it is live, and not marked to leave its machine.
    pub(crate) fn is_staying(&self) -> bool {
        matches!(self.slot(), Slot::Filled | Slot::Outgoing)
    }

    /// Whether it stays, has a verdict, and is not what a failed move left.
    pub(crate) fn is_settled(&self) -> bool {
        self.is_staying() && self.health != Health::Unset && !self.detail().move_failed
    }

    /// Whether it took the place of one that was moved or lost, and has no verdict yet.
    pub(crate) fn is_settling_in(&self) -> bool {
        self.detail().moved_in && self.is_staying()
    }

    /// Whether the outgoing allocation that it started beside may stop.
    pub(crate) fn can_relieve(&self) -> bool {
        self.detail().relieves.is_some() && self.is_live() && self.health == Health::Healthy
    }

    /// Tells it to stop and gives up its slot. The first reason stays.
    pub(crate) fn stop(&mut self, reason: impl Into<Cow<'static, str>>) {
        self.owed = false;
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

    /// Marks it lost with its machine. If it was live, it is owed a replacement.
    pub(crate) fn lose(&mut self) {
        if self.is_live() {
            self.displace(stop_reason::LOST);
        }
        (self.status, self.may_still_run) = (ClientStatus::Lost, true);
    }
}
