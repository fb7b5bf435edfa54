//! The broker's starts that have not returned, and the zones in which they hang.
//!
//! A start that hangs cannot be told from one that is slow. A zone counts as hanging when it has
//! answered no start for far longer than one usually takes.

use std::collections::BTreeMap;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::effect::Answer;
use crate::control::earliest;
use crate::model::{ProvisionerSettings, Timestamp};
use crate::ports::{BrokerError, Started};
use crate::store::MachineKey;

/// How long a launch may usually wait for a worker. Meanwhile it cannot heed what the others find out.
const QUEUE_TIME: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(super) struct Starts {
    calls: FxHashMap<MachineKey, Call>,
    zones: BTreeMap<String, Zone>,
    /// A moving average of how long a successful start takes.
    usual: Option<Duration>,
}

struct Call {
    zone: String,
    began: Timestamp,
}

#[derive(Default)]
struct Zone {
    calls: usize,
    /// When the first call since its last answer began.
    unanswered_since: Option<Timestamp>,
    last_ended: Timestamp,
    hangs: bool,
}

/// A zone has begun or ceased to count as hanging.
pub(super) enum ZoneChange {
    Hangs(String),
    Recovered,
}

impl Starts {
    pub(super) fn contains(&self, key: &MachineKey) -> bool {
        self.calls.contains_key(key)
    }

    pub(super) fn len(&self) -> usize {
        self.calls.len()
    }

    /// How many may be under way on this many workers. Where starts are so quick that a turn between two
    /// matters, a few wait for a worker.
    pub(super) fn places(&self, workers: usize) -> usize {
        let ending =
            self.usual.and_then(|it| (QUEUE_TIME.as_nanos() * workers as u128).checked_div(it.as_nanos()));
        workers + ending.map_or(0, |ending| ending.min(workers as u128 / 8) as usize)
    }

    /// How many are in zones that do not hang.
    pub(super) fn outside_hanging_zones(&self) -> usize {
        self.zones.values().filter(|zone| !zone.hangs).map(|zone| zone.calls).sum()
    }

    pub(super) fn hangs(&self, zone: &str) -> bool {
        self.zones.get(zone).is_some_and(|zone| zone.hangs)
    }

    pub(super) fn begin(&mut self, key: MachineKey, zone: &str, now: Timestamp) {
        // A launch that was completed by its token can be followed by another before its call returns.
        self.take(key, now);
        self.calls.insert(key, Call { zone: zone.into(), began: now });
        let zone = self.zones.entry(zone.into()).or_default();
        zone.calls += 1;
        zone.unanswered_since.get_or_insert(now);
    }

    pub(super) fn end(&mut self, key: MachineKey, result: &Answer<Started>, now: Timestamp) {
        let Some((zone, took)) = self.take(key, now) else { return };
        // Running out of time is how a start that hangs ends.
        if !matches!(result, Err(BrokerError::Unknown(_))) || (zone.calls == 0 && !zone.hangs) {
            zone.unanswered_since = None;
        }
        if result.is_ok() {
            self.usual = Some(self.usual.map_or(took, |usual| (usual * 7 + took) / 8));
        }
    }

    fn take(&mut self, key: MachineKey, now: Timestamp) -> Option<(&mut Zone, Duration)> {
        let call = self.calls.remove(&key)?;
        let zone = self.zones.get_mut(&call.zone)?;
        (zone.calls, zone.last_ended) = (zone.calls - 1, now);
        Some((zone, now.since(call.began)))
    }

    pub(super) fn postpone(&mut self, stall: Duration) {
        for time in self.zones.values_mut().filter_map(|zone| zone.unanswered_since.as_mut()) {
            *time = *time + stall;
        }
    }

    /// When the zone is next to begin or cease to count as hanging, if no call begins or ends.
    fn changes_at(&self, zone: &Zone, settings: &ProvisionerSettings) -> Option<Timestamp> {
        let patience = match self.usual {
            Some(usual) => (usual * 4).max(settings.launch_deadline / 60),
            None => settings.launch_deadline / 10,
        };
        // Zones that fell silent together are judged together, so that none gets the others' places.
        let patience = if self.zones.values().any(|zone| zone.hangs) { patience / 2 } else { patience };
        match zone.unanswered_since {
            None => zone.hangs.then_some(zone.last_ended),
            Some(_) if zone.hangs => (zone.calls == 0).then(|| zone.last_ended + settings.shortage_expiry),
            Some(since) => Some(since + patience),
        }
    }

    pub(super) fn deadline(&self, settings: &ProvisionerSettings) -> Option<Timestamp> {
        earliest(self.zones.values().map(|zone| self.changes_at(zone, settings)))
    }

    /// Makes one change that is due.
    pub(super) fn next_change(
        &mut self,
        settings: &ProvisionerSettings,
        now: Timestamp,
    ) -> Option<ZoneChange> {
        let is_due = |zone| self.changes_at(zone, settings).is_some_and(|time| time <= now);
        let name = self.zones.iter().find(|(_, zone)| is_due(zone))?.0.clone();
        let zone = self.zones.get_mut(&name)?;
        zone.hangs = !zone.hangs;
        if zone.hangs {
            return Some(ZoneChange::Hangs(name));
        }
        zone.unanswered_since = None;
        Some(ZoneChange::Recovered)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn launches_wait_for_workers_only_where_starts_are_quick() {
        let places = |millis: Option<u64>, workers| {
            Starts { usual: millis.map(Duration::from_millis), ..Starts::default() }.places(workers)
        };
        assert_eq!(
            [None, Some(0), Some(1), Some(10), Some(65)].map(|it| places(it, 64)),
            [64, 64, 72, 70, 64]
        );
        assert_eq!(places(Some(1), 7), 7);
    }
}
