//! Machines that were schedulable at one moment, in flat lists.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::score::Usage;
use crate::model::Profile;
use crate::store::{MachineKey, MachineRecord, Store};

/// A machine's position in the [`Fleet`]. Slots are in the order of machine ids.
pub(super) type Slot = u32;

pub(super) struct Fleet {
    generation: u64,
    pub keys: Vec<MachineKey>,
    profiles: Vec<Arc<Profile>>,
    slots: FxHashMap<MachineKey, Slot>,
    /// Each machine's position in `sizes`.
    pub size_of: Vec<u32>,
    /// One profile for each combination of capacity, reservation and cores.
    pub sizes: Vec<Arc<Profile>>,
}

impl Fleet {
    /// Of the schedulable ones among `machines`, which are in the order of their ids.
    pub(super) fn new<'a>(store: &Store, machines: impl Iterator<Item = &'a MachineRecord>) -> Self {
        let (mut keys, mut profiles, mut size_of, mut sizes) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let mut known_sizes = FxHashMap::default();
        for machine in machines.filter(|machine| machine.is_schedulable()) {
            let profile = &machine.profile;
            keys.push(machine.id);
            profiles.push(profile.clone());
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
        Self { generation: store.offer_generation(), keys, profiles, slots, size_of, sizes }
    }

    /// Whether the slot's machine is still schedulable, with the profile that it had.
    pub(super) fn still_offers(&self, store: &Store, slot: Slot) -> bool {
        let then = &self.profiles[slot as usize];
        let is_same = |it: &MachineRecord| {
            it.is_schedulable() && (Arc::ptr_eq(&it.profile, then) || it.profile == *then)
        };
        self.generation == store.offer_generation()
            || store.machines.get(self.keys[slot as usize]).is_some_and(is_same)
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
