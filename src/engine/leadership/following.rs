//! The state of an engine that does not lead.

use super::follower::Follower;
use crate::control::earliest;
use crate::engine::pool::PendingCall;
use crate::model::{Result, Timestamp};

pub(in crate::engine) struct Following {
    pub follower: Follower,
    pub(super) ports: Attachment,
    /// The epoch of the last leader of whom subscribers were told.
    pub(super) announced: u64,
    /// Whether they were told that nobody leads, and that this engine cannot.
    pub(super) is_vacancy_told: bool,
}

pub(super) enum Attachment {
    /// Cancelled calls have until this time to return.
    Draining(Timestamp),
    Detaching(PendingCall<()>),
    Detached,
    /// For the lease of this epoch.
    Attaching(u64, PendingCall<Result<()>>),
}

impl Following {
    pub(in crate::engine) fn deadline(&self) -> Option<Timestamp> {
        let drained = if let Attachment::Draining(time) = self.ports { Some(time) } else { None };
        earliest([self.follower.deadline(), drained])
    }
}
