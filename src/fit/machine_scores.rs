//! What one ranking knows of each machine.

use rustc_hash::FxHashMap;

use super::fleet::Row;

#[derive(Clone, Copy, Default)]
pub(super) struct MachineScore {
    /// Its entries with another tag are out of date, and are dropped when they surface.
    pub stamp: u32,
    /// How many of the group's allocations it has.
    pub present: u32,
}

/// It costs nothing for the rows that were never edited, until it is [made dense](Self::make_dense).
#[derive(Default)]
pub(super) struct MachineScores {
    sparse: FxHashMap<Row, MachineScore>,
    dense: Vec<MachineScore>,
}

impl MachineScores {
    #[inline]
    pub(super) fn get(&self, row: Row) -> MachineScore {
        self.dense.get(row as usize).or_else(|| self.sparse.get(&row)).copied().unwrap_or_default()
    }

    pub(super) fn edit(&mut self, row: Row) -> &mut MachineScore {
        self.dense.get_mut(row as usize).unwrap_or_else(|| self.sparse.entry(row).or_default())
    }

    /// The rows that were edited, unless it is dense.
    pub(super) fn edited(&self) -> impl Iterator<Item = &Row> {
        self.sparse.keys()
    }

    /// For a ranking that will look at all `rows`.
    pub(super) fn make_dense(&mut self, rows: usize) {
        self.dense = vec![MachineScore::default(); rows];
        for (row, score) in std::mem::take(&mut self.sparse) {
            self.dense[row as usize] = score;
        }
    }
}
