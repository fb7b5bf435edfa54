//! The schedulable machines as a few [`Fleet`]s, so that a change to one costs no look at the rest.
//!
//! A fleet never changes. A machine whose offer does is passed over where it was, and enters a new, small
//! fleet. Fleets of like size are merged, so each machine is examined again only a few times while
//! all the others change.

use std::sync::Arc;

use super::fleet::{Fleet, Usages};
use super::usable_devices::Stocks;
use crate::store::{MachineKey, Store};

/// Each tier stands for more than this many times the changes of the next.
const RATIO: usize = if cfg!(test) { 1 } else { 8 };

pub(super) struct Tier {
    pub fleet: Arc<Fleet>,
    pub usages: Usages,
    pub stocks: Stocks,
    /// How many machines and changes it stands for. One that has left counts too.
    weight: usize,
}

#[derive(Default)]
pub(super) struct Tiers {
    /// The oldest and largest first.
    pub all: Vec<Tier>,
    generation: Option<u64>,
}

impl Tiers {
    /// Takes in the machines that have changed, and says whether no earlier tier is left.
    pub(super) fn catch_up(&mut self, store: &Store) -> bool {
        let changed = match self.generation.replace(store.offer_generation()) {
            Some(generation) if generation == store.offer_generation() => return false,
            generation => generation.and_then(|generation| store.offers_changed_since(generation)),
        };
        let mut keys: Vec<MachineKey> = changed.map(Vec::from_iter).unwrap_or_else(|| {
            self.all.clear();
            Vec::new()
        });
        let mut weight = keys.len();
        while let Some(tier) = self.all.pop_if(|tier| tier.weight <= RATIO * weight) {
            weight += tier.weight;
            keys.extend(&tier.fleet.keys);
        }
        let is_whole = self.all.is_empty();
        let fleet = if is_whole {
            Fleet::new(store, store.machines_by_id())
        } else {
            let mut machines = Vec::from_iter(keys.into_iter().filter_map(|key| store.machines.get(key)));
            machines.sort_by_key(|it| &it.name);
            machines.dedup_by_key(|it| it.id);
            Fleet::new(store, machines.into_iter())
        };
        let weight = if is_whole { fleet.keys.len() } else { weight };
        self.all.push(Tier {
            fleet: Arc::new(fleet),
            usages: Usages::default(),
            stocks: Stocks::default(),
            weight,
        });
        is_whole
    }

    pub(super) fn has(&self, fleet: &Arc<Fleet>) -> bool {
        self.all.iter().any(|tier| Arc::ptr_eq(&tier.fleet, fleet))
    }
}
