//! The machines that a set of rules admits, and all about them that no placement changes.

use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::fleet::{Fleet, Row};
use super::rules::Filter;
use super::score::{Points, points};
use super::value_counts::Numbering;
use crate::model::job::{Operand, SpreadTarget};
use crate::store::{MachineKey, MachineRecord, Store};

/// Below this, waking threads takes longer than the work. Tests want threads for small fleets.
const MACHINES_WORTH_THREADS: usize = if cfg!(test) { 4 } else { 2048 };

#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub affinity: Points,
    /// Candidates in one bucket agree on every column's [`Column::class`].
    pub bucket: u32,
}

/// The candidates' values of an attribute that a spread or a `distinct_property` counts by.
pub(super) struct Column {
    /// A spread's targets come first.
    pub numbering: Arc<Numbering>,
    pub values: Vec<Option<u32>>,
    targets: u32,
    /// The rows at each value, if there are too many values to give each its own bucket.
    pub scattered: Option<Vec<Vec<Row>>>,
}

pub(super) struct Candidates {
    pub fleet: Arc<Fleet>,
    pub by_row: Vec<Option<Candidate>>,
    pub buckets: usize,
    /// The candidates that have devices.
    pub with_devices: Vec<Row>,
    /// The spreads' columns, then the distinct properties'.
    pub columns: Vec<Column>,
}

impl Candidates {
    pub(super) fn new(
        store: &Store,
        fleet: Arc<Fleet>,
        filter: &Filter,
        pool: Option<&rayon::ThreadPool>,
    ) -> Self {
        let offered = |(key, row): (&MachineKey, Row)| {
            store.machines.get(*key).filter(|_| fleet.still_offers(store, row))
        };
        let machines: Vec<Option<&MachineRecord>> = fleet.keys.iter().zip(0..).map(offered).collect();
        let examine = |it: &Option<&MachineRecord>| {
            let it = it.filter(|it| filter.obstacle(&it.name, &it.profile).is_none())?;
            Some(Candidate { affinity: points(filter.affinity(&it.name, &it.profile)), bucket: 0 })
        };
        let mut by_row: Vec<_> = match pool.filter(|_| machines.len() >= MACHINES_WORTH_THREADS) {
            Some(pool) => pool.install(|| machines.par_iter().map(examine).collect()),
            None => machines.iter().map(examine).collect(),
        };

        let admitted: Vec<_> =
            machines.iter().zip(&by_row).map(|(it, candidate)| candidate.and(*it)).collect();
        let spreads =
            filter.rules.spreads.iter().map(|it| Column::new(&it.attribute, &it.targets, &admitted));
        let properties = filter.rules.properties.iter().map(|it| Column::new(&it.attribute, &[], &admitted));
        let columns: Vec<Column> = spreads.chain(properties).collect();

        let mut buckets = FxHashMap::default();
        for (row, candidate) in by_row.iter_mut().enumerate() {
            let Some(candidate) = candidate else { continue };
            let classes: SmallVec<[_; 4]> = columns.iter().map(|column| column.class(row)).collect();
            let next = buckets.len() as u32;
            candidate.bucket = *buckets.entry(classes).or_insert(next);
        }
        let has_devices =
            |row: &Row| admitted[*row as usize].is_some_and(|it| !it.profile.devices.is_empty());
        let with_devices = (0..admitted.len() as Row).filter(has_devices).collect();
        Self { fleet, by_row, buckets: buckets.len(), with_devices, columns }
    }
}

impl Column {
    fn new(attribute: &str, targets: &[SpreadTarget], admitted: &[Option<&MachineRecord>]) -> Self {
        let attribute = Operand::new(attribute);
        let mut numbering = Numbering::default();
        let mut number = |text: &str| {
            let next = numbering.len() as u32;
            numbering.get(text).copied().unwrap_or_else(|| *numbering.entry(text.into()).or_insert(next))
        };
        for target in targets.iter() {
            number(&target.value);
        }
        let mut value = |it: &MachineRecord| attribute.on(&it.name, &it.profile).map(&mut number);
        let values: Vec<Option<u32>> = admitted.iter().map(|it| it.and_then(&mut value)).collect();

        // A placement looks at every bucket, or else requeues every machine at one scattered value.
        let scattered = (numbering.len() > values.iter().flatten().count().isqrt()).then(|| {
            let mut rows = vec![Vec::new(); numbering.len()];
            for (value, row) in values.iter().zip(0..) {
                if let Some(value) = value {
                    rows[*value as usize].push(row);
                }
            }
            rows
        });
        Self { numbering: Arc::new(numbering), values, targets: targets.len() as u32, scattered }
    }

    /// The row's value, except that the scattered values which are no target make one class.
    fn class(&self, row: usize) -> Option<u32> {
        self.values[row].map(|value| if self.scattered.is_some() { value.min(self.targets) } else { value })
    }
}
