//! Machines that were schedulable at one moment, in flat lists.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::score::Usage;
use crate::model::Profile;
use crate::store::{MachineKey, MachineRecord, Store};

/// A machine's position in the [`Fleet`]. Rows are in the order of machine ids.
pub(super) type Row = u32;

pub(super) struct Fleet {
    generation: u64,
    pub keys: Vec<MachineKey>,
    profiles: Vec<Arc<Profile>>,
    rows: FxHashMap<MachineKey, Row>,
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
        let rows = keys.iter().copied().zip(0..).collect();
        Self { generation: store.offer_generation(), keys, profiles, rows, size_of, sizes }
    }

    /// Whether the row's machine is still schedulable, with the profile that it had.
    pub(super) fn still_offers(&self, store: &Store, row: Row) -> bool {
        let then = &self.profiles[row as usize];
        let is_same = |it: &MachineRecord| {
            it.is_schedulable() && (Arc::ptr_eq(&it.profile, then) || it.profile == *then)
        };
        self.generation == store.offer_generation()
            || store.machines.get(self.keys[row as usize]).is_some_and(is_same)
    }

    pub(super) fn row(&self, machine: MachineKey) -> Option<Row> {
        self.rows.get(&machine).copied()
    }

    pub(super) fn usage(&self, store: &Store, row: Row) -> Usage {
        let size = &self.sizes[self.size_of[row as usize] as usize];
        Usage::new(size.usable(), store.load(self.keys[row as usize]).used)
    }
}

/// Every row's usage, kept so that ranking a new group reads one list and takes no powers.
#[derive(Default)]
pub(super) struct Usages {
    by_row: Vec<Usage>,
    mark: u64,
}

impl Usages {
    pub(super) fn current(&mut self, store: &Store, fleet: &Fleet) -> &[Usage] {
        match store.machines_changed_since(self.mark).filter(|changed| changed.len() < self.by_row.len()) {
            Some(changed) => {
                for row in changed.filter_map(|machine| fleet.row(machine)) {
                    self.by_row[row as usize] = fleet.usage(store, row);
                }
            }
            None => self.by_row = (0..fleet.keys.len() as Row).map(|row| fleet.usage(store, row)).collect(),
        }
        self.mark = store.machine_log_position();
        &self.by_row
    }
}
