//! What the heaps of a ranking hold.

use super::fleet::Row;
use super::score::Points;

/// A sum of scores, a row and a tag in one number, which orders by sum and then by lowest row.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Entry(i128);

impl Entry {
    pub(super) fn new(sum: Points, row: Row, tag: u32) -> Self {
        Self(i128::from(sum) << 64 | i128::from(!row) << 32 | i128::from(tag))
    }

    pub(super) fn sum(self) -> Points {
        (self.0 >> 64) as Points
    }

    pub(super) fn row(self) -> Row {
        !((self.0 >> 32) as Row)
    }

    pub(super) fn tag(self) -> u32 {
        self.0 as u32
    }
}
