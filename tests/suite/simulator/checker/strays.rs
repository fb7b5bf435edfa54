//! What an earlier store left running is reported, left alone until its successor is declared
//! complete, and then stopped.

use std::collections::{BTreeMap, BTreeSet};

use fleetcore::{Allocation, Stray, Strays};

use super::rest::{Verdict, none};
use crate::simulator::cluster::Kube;
use crate::simulator::outside::{Outside, Seen};

/// Why an application's objects are not the successor's.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Cause {
    /// It knows of no objects of that name.
    Unknown,
    /// Its export has an application of that name, which was later removed and deployed again.
    OtherIncarnation,
}

pub struct StrayRules {
    pub allocations: BTreeSet<Stray>,
    /// Those whose workload is still as the earlier store left it.
    pub applications: BTreeMap<String, Cause>,
    /// The names that the operator has removed. If that was before the cluster had said whose the
    /// objects are, they count as strays too.
    pub removed: BTreeSet<String>,
    pub is_complete: bool,
}

impl StrayRules {
    /// `known` has the incarnation of each of the successor's applications that has made objects.
    pub fn new(allocations: BTreeSet<Stray>, known: &BTreeMap<String, u64>, kube: &Kube) -> Self {
        let applications = kube.applications.iter().filter_map(|(name, objects)| {
            let incarnation = objects.workload.as_ref()?.incarnation;
            match known.get(name) {
                None => Some((name.clone(), Cause::Unknown)),
                Some(known) => (*known != incarnation).then(|| (name.clone(), Cause::OtherIncarnation)),
            }
        });
        Self {
            allocations,
            applications: applications.collect(),
            removed: BTreeSet::new(),
            is_complete: false,
        }
    }

    pub fn judge(&mut self, seen: &Seen) {
        let (Seen::Ensure(name, _) | Seen::Delete(name, _)) = seen else { return };
        let Some(cause) = self.applications.remove(name) else { return };
        assert!(self.is_complete, "the stray application {name} is touched before the store is complete");
        // A cluster replaces a workload of another incarnation by itself.
        let is_taken_over = matches!(seen, Seen::Ensure(..)) && cause == Cause::Unknown;
        assert!(!is_taken_over, "a new application takes over the objects of the stray {name}");
    }

    /// `namesake` is the store's allocation with the same id.
    pub fn judge_stop(&self, stray: &Stray, namesake: Option<&Allocation>) {
        let is_early = self.allocations.contains(stray) && !self.is_complete;
        assert!(!is_early, "{stray:?} is stopped before the store is complete");
        let is_live = namesake.is_some_and(|it| it.is_live() && Some(it.created_at) == stray.created_at);
        assert!(!is_live, "the live allocation {} is stopped as a stray", stray.allocation);
    }

    pub fn are_reported(&self, reported: &Strays) -> Verdict {
        let is_judged =
            |name: &&String| self.applications.contains_key(*name) || !self.removed.contains(*name);
        let applications = reported.applications.iter().filter(is_judged);
        if reported.allocations.iter().eq(&self.allocations) && applications.eq(self.applications.keys()) {
            return Ok(());
        }
        Err(format!("{reported:?} are not {:?} and {:?}", self.allocations, self.applications))
    }

    pub fn are_gone(&self, reported: &Strays, allocations: &[Allocation], outside: &Outside) -> Verdict {
        none(self.applications.keys().map(|name| format!("the objects of {name} are left")))?;
        none(reported.applications.iter().map(|name| format!("{name} is still reported")))?;
        none(reported.allocations.iter().map(|it| format!("{it:?} is still reported")))?;
        let is_recorded = |it: &Stray| {
            allocations
                .iter()
                .any(|record| (record.id, Some(record.created_at)) == (it.allocation, it.created_at))
        };
        let unrecorded = outside.agents.found().into_iter().filter(|it| !is_recorded(it));
        none(unrecorded.map(|it| format!("{it:?} runs in no record")))
    }
}
