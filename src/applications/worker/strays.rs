//! Which of the cluster's objects are not the store's.
//!
//! Objects are found by their application's name. A store that starts empty or from an export may
//! give a name, and even an incarnation, that an earlier store's objects have. Such a name gets no
//! call until the host declares the store complete.

use std::collections::{BTreeMap, BTreeSet};

use super::state::{ApplicationState, Deletion};
use crate::model::application::DeploymentMode;
use crate::model::workload::Observation;
use crate::store::Store;

/// Why a name gets no call.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Hold {
    /// The cluster has yet to say what it has.
    Unsure,
    /// Its objects are another store's.
    Stray,
}

/// What the cluster has said of itself.
#[derive(Default)]
pub(super) struct ClusterInventory {
    /// The names in the last listing, less those that were deleted since.
    pub listed: Option<BTreeSet<String>>,
    /// Why there is no listing.
    pub failure: Option<String>,
    /// The incarnation of each workload that has one.
    incarnations: BTreeMap<String, u64>,
    /// Whether every application has been reported.
    pub is_in_step: bool,
    /// The strays of which subscribers were told.
    pub announced: BTreeSet<String>,
}

impl ClusterInventory {
    pub(super) fn see(&mut self, seen: &Observation) {
        match seen.incarnation {
            Some(incarnation) => self.incarnations.insert(seen.application.clone(), incarnation),
            None => self.incarnations.remove(&seen.application),
        };
    }

    /// The objects of this name have been deleted.
    pub(super) fn forget(&mut self, name: &str) {
        if let Some(listed) = &mut self.listed {
            listed.remove(name);
        }
        self.incarnations.remove(name);
        self.announced.remove(name);
    }

    pub(super) fn hold(&self, store: &Store, name: &str, state: &ApplicationState) -> Option<Hold> {
        let fleet = store.fleet();
        let exported_at = fleet.inherited.filter(|_| state.deletion != Deletion::Done)?;
        let if_listed = |hold| match &self.listed {
            None => Some(Hold::Unsure),
            Some(listed) => Option::filter(hold, |_| listed.contains(name)),
        };
        // What an export says of the cluster may be out of date, until the host vouches for it.
        let is_doubted = |created| created <= exported_at && !fleet.complete;
        if let Some(leftover) = store.find_leftover(name) {
            let is_doubted = is_doubted(store.leftovers[leftover].stamps.created);
            return if_listed(Some(Hold::Stray)).filter(|_| is_doubted);
        }
        let Some(record) = store.find_application(name) else { return if_listed(Some(Hold::Stray)) };
        let is_another = self.incarnations.get(name).map(|incarnation| *incarnation != record.id.0);
        if record.mode != DeploymentMode::Workload {
            // Someone else makes its objects, so only an incarnation can tell.
            (is_another == Some(true) && !fleet.complete).then_some(Hold::Stray)
        } else if !record.has_resources {
            let is_own = record.was_ensured_empty && record.stamps.created > exported_at;
            if_listed(Some(Hold::Stray)).filter(|_| !is_own)
        } else if is_doubted(record.stamps.created) && state.attempted.is_none() {
            match is_another {
                Some(is_another) => is_another.then_some(Hold::Stray),
                None if self.is_in_step => None,
                None => if_listed(Some(Hold::Unsure)),
            }
        } else {
            None
        }
    }
}
