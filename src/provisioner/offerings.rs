//! Telling the pools what the broker offers.

use std::time::Duration;

use super::Provisioner;
use super::prepare::TYPE_CACHE;
use crate::control::{Offerings, earliest};
use crate::model::Timestamp;

/// Pools have the zones listed no more often than this.
const LEAST_ZONE_AGE: Duration = Duration::from_secs(60);

impl Provisioner {
    fn zone_age(&self) -> Duration {
        self.setup.settings.zone_cache.max(LEAST_ZONE_AGE)
    }

    pub(crate) fn offerings(&self) -> Offerings {
        let (types, zones) = (&self.types.lookup, &self.zones.lookup);
        Offerings {
            types: self.types.known.clone(),
            zones: self.zones.table.clone(),
            are_known: types.answered.is_some() && zones.answered.is_some(),
            answers: self.answers,
            outdated_at: earliest([types.outdated_at(TYPE_CACHE), zones.outdated_at(self.zone_age())]),
            failure: self.gate.suspended.as_ref().or(types.error.as_ref()).or(zones.error.as_ref()).cloned(),
            is_suspended: self.gate.suspended.is_some(),
            has_ended: self.ended.is_some(),
        }
    }

    /// Asks the broker again for what is outdated.
    pub(crate) fn refresh_offerings(&mut self, now: Timestamp) {
        self.types.refresh_if_old(now);
        self.zones.refresh_if_older(self.zone_age(), now);
        self.stepped.1 = true;
    }
}
