//! The records as they were at one moment, for another thread to read at length.

use super::Store;

/// It shares the tables' pages with the store, which copies a page before it writes to it. Taking
/// one therefore costs a pointer for each page.
pub(crate) struct Snapshot(Store);

impl Store {
    /// Between turns, when every write is committed.
    pub(crate) fn snapshot(&self) -> Snapshot {
        Snapshot(self.without_indexes())
    }
}

impl Snapshot {
    pub(crate) fn export(&self) -> String {
        self.0.export()
    }

    /// A store of its own, whose indexes are built here. It has no events.
    pub(crate) fn into_store(mut self) -> Store {
        self.0.index_all();
        self.0
    }
}
