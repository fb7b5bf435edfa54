//! Which engine may lead a fleet, by the ports and components that each has.
//!
//! Each batch of a shared journal names the parts of the engine that wrote it, and those of the last
//! batch are the fleet's. An engine that lacks one seeks no lease, and one that has more ends the
//! leader's. The parts only grow by that, so two engines cannot take the lead from each other in turn.

use super::calls::Ports;
use super::settings::Settings;
use crate::model::word_enum;

// A part's place in this list is its bit in the journal.
word_enum! {
    /// A port or component that a fleet is run with, and that its leader must have.
    Part {
        /// A runner.
        Runner = "runner",
        /// A broker, and so the provisioner.
        Broker = "broker",
        /// A cluster that the application worker drives.
        Cluster = "cluster",
        /// A catalog of images and agents.
        Catalog = "catalog",
        /// An analyzer.
        Analyzer = "analyzer",
        /// A time to live for heartbeats.
        Heartbeats = "heartbeats",
        /// The built-in scheduler.
        Scheduler = "scheduler",
        /// The deployment watcher, enabled from the start.
        Watcher = "watcher",
        /// The host's scheduler, with the built-in one off.
        OwnScheduler = "own-scheduler",
        /// The host's control of deployments, with the watcher disabled at the start.
        OwnWatcher = "own-watcher",
    }
}

use Part::{
    Analyzer, Broker, Catalog, Cluster, Heartbeats, OwnScheduler, OwnWatcher, Runner, Scheduler, Watcher,
};

/// What no engine has by default.
const SUPPLIED: [Part; 6] = [Runner, Broker, Cluster, Catalog, Analyzer, Heartbeats];
const BUILT_IN: [Part; 2] = [Scheduler, Watcher];
const OWN: [Part; 2] = [OwnScheduler, OwnWatcher];

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Parts(pub u32);

/// How an engine's parts compare with the fleet's.
pub(super) enum Rank {
    Lacks(Vec<Part>),
    Suffices,
    Exceeds,
}

impl Parts {
    pub(super) fn of(settings: &Settings, ports: &Ports) -> Self {
        let parts = [
            ports.runner.is_some().then_some(Runner),
            ports.broker.is_some().then_some(Broker),
            ports.driven_cluster(settings).map(|_| Cluster),
            ports.catalog.is_some().then_some(Catalog),
            ports.analyzer.is_some().then_some(Analyzer),
            (!settings.heartbeat_ttl.is_zero()).then_some(Heartbeats),
            Some(if settings.scheduler { Scheduler } else { OwnScheduler }),
            Some(if settings.watcher { Watcher } else { OwnWatcher }),
        ];
        Self(parts.into_iter().flatten().fold(0, |bits, part| bits | 1 << part as u32))
    }

    fn has(self, part: Part) -> bool {
        self.0 & 1 << part as u32 != 0
    }

    /// Whether a leader with these parts changes anything but the journal.
    pub(super) fn act_outside(self) -> bool {
        [Runner, Broker, Cluster].into_iter().any(|part| self.has(part))
    }

    /// Those among `parts` that this has and `other` has not.
    fn beyond(self, other: Self, parts: &[Part]) -> Vec<Part> {
        parts.iter().copied().filter(|part| self.has(*part) && !other.has(*part)).collect()
    }

    /// `records` is how many the store has, and the engine may lead without the parts in `drop`.
    pub(super) fn rank(self, fleet: Self, records: usize, drop: &[Part]) -> Rank {
        let supplies_more = !self.beyond(fleet, &SUPPLIED).is_empty();
        // A leader that supplies nothing may have come only to look. Its components then count only
        // if the fleet has been used, and only against another engine that supplies nothing.
        let is_open = !SUPPLIED.into_iter().any(|part| fleet.has(part)) && (supplies_more || records <= 1);
        let mut lacks = fleet.beyond(self, &[&SUPPLIED[..], &BUILT_IN, &OWN].concat());
        if is_open || lacks.is_empty() {
            let runs_more =
                !self.beyond(fleet, &BUILT_IN).is_empty() && fleet.beyond(self, &BUILT_IN).is_empty();
            return if supplies_more || runs_more { Rank::Exceeds } else { Rank::Suffices };
        }
        lacks.retain(|part| !drop.contains(part));
        if lacks.is_empty() { Rank::Suffices } else { Rank::Lacks(lacks) }
    }
}
