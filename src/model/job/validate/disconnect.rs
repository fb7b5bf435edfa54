//! Checks the `disconnect` block and its older spellings.

use super::Checker;
use crate::model::job::kept::Place;
use crate::model::job::{Disconnect, Group};

impl Checker {
    pub(super) fn disconnect(&mut self, group: &Group) {
        let block: Disconnect = self.block(Place::Group, &group.extra, "Disconnect").unwrap_or_default();
        self.block::<bool>(Place::Group, &group.extra, "PreventRescheduleOnLost");
        for (key, older, newer, time) in [
            ("MaxClientDisconnect", "max_client_disconnect", "lost_after", block.lost_after),
            (
                "StopAfterClientDisconnect",
                "stop_after_client_disconnect",
                "stop_on_client_after",
                block.stop_on_client_after,
            ),
        ] {
            let nanos = self.block::<u64>(Place::Group, &group.extra, key).unwrap_or_default();
            if nanos > 0 && !time.is_zero() && time.as_nanos() != nanos.into() {
                self.fail(key, format!("{older} is the older name of disconnect's {newer}, and they differ"));
            }
        }
        let policy = group.disconnect();
        let field = match block.stop_on_client_after.is_zero() {
            true => "StopAfterClientDisconnect",
            false => "Disconnect.StopOnClientAfter",
        };
        let stops = !policy.stop_on_client_after.is_zero();
        if stops && !policy.lost_after.is_zero() {
            self.fail(field, "Disconnect cannot have both lost_after and stop_on_client_after");
        } else if stops && self.job_type.is_per_machine() {
            self.fail(field, "stop_on_client_after can only be set in service and batch jobs");
        }
    }
}
