//! The schedulable machines, in flat lists.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::score::Usage;
use crate::model::Profile;
use crate::store::{MachineKey, Store};

/// A machine's position in the [`Fleet`]. Slots are in the order of machine ids.
pub(super) type Slot = u32;

pub(super) struct Fleet {
    generation: u64,
    pub keys: Vec<MachineKey>,
    slots: FxHashMap<MachineKey, Slot>,
    /// Each machine's position in `sizes`.
    pub size_of: Vec<u32>,
    /// One profile for each combination of capacity, reservation and cores.
    pub sizes: Vec<Arc<Profile>>,
}

impl Fleet {
    pub(super) fn new(store: &Store) -> Self {
        let (mut keys, mut size_of, mut sizes) = (Vec::new(), Vec::new(), Vec::new());
        let mut known_sizes = FxHashMap::default();
        for machine in store.machines_by_id().filter(|machine| machine.is_schedulable()) {
            let profile = &machine.profile;
            keys.push(machine.id);
            size_of.push(
                *known_sizes.entry((profile.capacity, profile.reserved, profile.cores)).or_insert_with(
                    || {
                        sizes.push(profile.clone());
                        sizes.len() as u32 - 1
                    },
                ),
            );
        }
        let slots = keys.iter().copied().zip(0..).collect();
        Self { generation: store.offer_generation(), keys, slots, size_of, sizes }
    }

    pub(super) fn is_current(&self, store: &Store) -> bool {
        self.generation == store.offer_generation()
    }

    pub(super) fn slot(&self, machine: MachineKey) -> Option<Slot> {
        self.slots.get(&machine).copied()
    }

    pub(super) fn usage(&self, store: &Store, slot: Slot) -> Usage {
        let size = &self.sizes[self.size_of[slot as usize] as usize];
        Usage::new(size.usable(), store.load(self.keys[slot as usize]).used)
    }
}

/// Every slot's usage, kept so that ranking a new group reads one list and takes no powers.
#[derive(Default)]
pub(super) struct Usages {
    by_slot: Vec<Usage>,
    mark: u64,
}

impl Usages {
    pub(super) fn current(&mut self, store: &Store, fleet: &Fleet) -> &[Usage] {
        match store.machines_changed_since(self.mark).filter(|changed| changed.len() < self.by_slot.len()) {
            Some(changed) => {
                for slot in changed.filter_map(|machine| fleet.slot(machine)) {
                    self.by_slot[slot as usize] = fleet.usage(store, slot);
                }
            }
            None => {
                self.by_slot = (0..fleet.keys.len() as Slot).map(|slot| fleet.usage(store, slot)).collect()
            }
        }
        self.mark = store.machine_log_position();
        &self.by_slot
    }
}
