//! Machines that were schedulable at one moment, in flat lists.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::score::Usage;
use crate::model::{MachineId, Profile};
use crate::store::{MachineKey, MachineRecord, Store};

/// A machine's position in the [`Fleet`]. Rows are in the order of machine ids.
pub(super) type Row = u32;

pub(super) struct Fleet {
    generation: u64,
    pub keys: Vec<MachineKey>,
    pub offers: Vec<(MachineId, Arc<Profile>)>,
    rows: FxHashMap<MachineKey, Row>,
    /// Each machine's position in `sizes`.
    pub size_of: Vec<u32>,
    /// One profile for each combination of capacity, reservation and cores.
    pub sizes: Vec<Arc<Profile>>,
    /// Those with the slowest and the fastest cores, if any says how many it has.
    pub core_extremes: [Arc<Profile>; 2],
}

impl Fleet {
    /// Of the schedulable ones among `machines`, which are in the order of their ids.
    pub(super) fn new<'a>(store: &Store, machines: impl Iterator<Item = &'a MachineRecord>) -> Self {
        let (mut keys, mut offers, mut size_of) = (Vec::new(), Vec::new(), Vec::new());
        let mut sizes: Vec<Arc<Profile>> = Vec::new();
        let mut known_sizes = FxHashMap::default();
        for machine in machines.filter(|machine| machine.is_schedulable()) {
            let profile = &machine.profile;
            keys.push(machine.id);
            offers.push((machine.name.clone(), profile.clone()));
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
        let by_core = |one: &&Arc<Profile>, other: &&Arc<Profile>| {
            let product = |it: &Profile, cores: u32| u128::from(it.capacity.cpu_mhz) * u128::from(cores);
            product(one, other.cores).cmp(&product(other, one.cores))
        };
        let with_cores = sizes.iter().filter(|it| it.cores > 0);
        let core_extremes = [with_cores.clone().min_by(by_core), with_cores.max_by(by_core)];
        let core_extremes = core_extremes.map(|it| it.cloned().unwrap_or_default());
        Self { generation: store.offer_generation(), keys, offers, rows, size_of, sizes, core_extremes }
    }

    /// Whether the row's machine is still schedulable, with the profile that it had.
    pub(super) fn still_offers(&self, store: &Store, row: Row) -> bool {
        let then = self.profile(row);
        let is_same = |it: &MachineRecord| {
            it.is_schedulable() && (Arc::ptr_eq(&it.profile, then) || it.profile == *then)
        };
        self.generation == store.offer_generation()
            || store.machines.get(self.keys[row as usize]).is_some_and(is_same)
    }

    pub(super) fn row(&self, machine: MachineKey) -> Option<Row> {
        self.rows.get(&machine).copied()
    }

    pub(super) fn profile(&self, row: Row) -> &Arc<Profile> {
        &self.offers[row as usize].1
    }

    /// A profile of the row's size. Machines share these, so it is quicker to read than its own.
    pub(super) fn size(&self, row: Row) -> &Profile {
        &self.sizes[self.size_of[row as usize] as usize]
    }

    pub(super) fn usage(&self, store: &Store, row: Row) -> Usage {
        Usage::new(self.size(row).usable(), store.load(self.keys[row as usize]).used)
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
