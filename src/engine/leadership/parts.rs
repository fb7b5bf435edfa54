//! Which engine may lead a fleet, by the ports and components that each has.
//!
//! The fleet's parts are those of the last leader that stored a command, and an engine that lacks one
//! seeks no lease. Until the fleet has had a command and a machine or unit, the likelier controller
//! ends the leader's lease. That order is strict, so two engines cannot take the lead from each other in turn.

use crate::model::word_enum;
use crate::store::Candidate;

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
        /// A vault.
        Vault = "vault",
    }
}

use Part::{
    Analyzer, Broker, Catalog, Cluster, Heartbeats, OwnScheduler, OwnWatcher, Runner, Scheduler, Vault,
    Watcher,
};

const PORTS: [Part; 6] = [Runner, Broker, Cluster, Catalog, Analyzer, Vault];
const BUILT_IN: [Part; 2] = [Scheduler, Watcher];
const OWN: [Part; 2] = [OwnScheduler, OwnWatcher];

#[derive(Debug, Clone, Copy, Default)]
pub(in crate::engine) struct Parts(pub u32);

impl Parts {
    pub(in crate::engine) fn of(parts: impl IntoIterator<Item = Part>) -> Self {
        Self(parts.into_iter().fold(0, |bits, part| bits | 1 << part as u32))
    }

    fn has(self, part: Part) -> bool {
        self.0 & 1 << part as u32 != 0
    }

    /// Those that `other` has not.
    pub(in crate::engine) fn beyond(self, other: Self) -> Vec<Part> {
        let all = PORTS.into_iter().chain([Heartbeats]).chain(BUILT_IN).chain(OWN);
        all.filter(|part| self.has(*part) && !other.has(*part)).collect()
    }

    pub(in crate::engine) fn without(self, parts: impl IntoIterator<Item = Part>) -> Self {
        Self(parts.into_iter().fold(self.0, |bits, part| bits & !(1 << part as u32)))
    }
}

/// Whether `one` is likelier than `other` to be the controller of a fleet where nothing has run.
pub(in crate::engine) fn outranks(one: Candidate, other: Candidate) -> bool {
    let rank = |Candidate { parts, is_wanted, .. }| {
        let count = |among: &[Part]| among.iter().filter(|part| Parts(parts).has(**part)).count();
        // An onlooker has the default components, or switches both off.
        let hints = (is_wanted, count(&BUILT_IN) > 0, count(&OWN));
        (count(&PORTS), count(&[Heartbeats]), (!other.follows_a_command).then_some(hints))
    };
    one.parts != other.parts && rank(one) > rank(other)
}
