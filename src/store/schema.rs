//! The list of tables, and what follows mechanically from it.

use serde::{Deserialize, Serialize};

use super::catalog::Catalog;
use super::export::{Audit, Finding, require};
use super::feed::Feed;
use super::indexes::Indexes;
use super::records::*;
use super::table::Table;
use super::transaction::{Savepoint, Tx};
use crate::model::id::Serial;
use crate::model::{AllocationId, DeploymentId, EvaluationId, EventKind, Index, Removed, Timestamp};

/// The writes that created and last changed a record.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(from = "(Index, Index)", into = "(Index, Index)")]
pub(crate) struct Stamps {
    pub created: Index,
    pub modified: Index,
}

impl From<(Index, Index)> for Stamps {
    fn from((created, modified): (Index, Index)) -> Self {
        Self { created, modified }
    }
}

impl From<Stamps> for (Index, Index) {
    fn from(stamps: Stamps) -> Self {
        (stamps.created, stamps.modified)
    }
}

/// A kind of record. Each has the fields `id` and `stamps`, and an entry in the list below.
pub(crate) trait Record: Clone + PartialEq + Sized {
    type Id: Serial;

    fn id(&self) -> Self::Id;
    fn stamps(&self) -> Stamps;
    fn stamps_mut(&mut self) -> &mut Stamps;
    fn table(store: &Store) -> &Table<Self>;
    fn table_mut(store: &mut Store) -> (&mut Table<Self>, &mut Indexes);
    fn change(id: Self::Id, before: Option<Self>) -> Change;
}

/// A kind of record whose writes entail no others, so that [`Tx::insert`] and [`Tx::update`] take it.
/// The rest are written through `rules`.
pub(crate) trait Independent: Behaviour {}

/// What a kind of record does when it is written and shown. None of it writes another record.
pub(crate) trait Behaviour: Record {
    /// Moves the record's entries in the indexes. They depend on this record alone, so that records
    /// can be loaded and undone in any order.
    fn reindex(indexes: &mut Indexes, before: Option<&Self>, after: Option<&Self>) {
        let _ = (indexes, before, after);
    }

    /// Makes or asserts the record's invariants, just before it is stored.
    fn keep_invariants(&mut self, before: Option<&Self>, tx: &Tx) {
        let _ = (before, tx);
    }

    /// Checks what the code takes for granted about a record, for one that was imported. The indexes
    /// are not built yet.
    fn audit(&self, audit: &mut Audit) -> Finding {
        let _ = audit;
        Ok(())
    }

    /// What subscribers see of it.
    fn event(&self, store: &Store) -> Option<EventKind> {
        let _ = store;
        None
    }

    /// What subscribers see when it is deleted.
    fn removed(&self) -> Option<Removed> {
        None
    }
}

macro_rules! tables {
    ($($table:ident: $variant:ident($id:ty, $record:ty),)*) => {
        /// All of a fleet's state. Tables are read directly and written through [`Tx`].
        #[derive(Default)]
        pub(crate) struct Store {
            $(pub $table: Table<$record>,)*
            pub(super) indexes: Indexes,
            /// The last write.
            pub(super) index: Index,
            /// The last write of the last turn that the journal holds.
            pub(super) committed: Index,
            /// What the clock showed at each of those.
            pub(super) written_at: Timestamp,
            pub(super) committed_at: Timestamp,
            /// What was written since then, oldest first.
            pub(super) changes: Vec<Change>,
            /// How far the journal holds that, in a turn of several batches.
            pub(super) stored: Option<Savepoint>,
            pub(super) feed: Feed,
            pub(super) catalog: Catalog,
        }

        /// A record that was written, and what it was before. Its table has what it is now.
        #[derive(Clone)]
        pub(crate) enum Change {
            $($variant($id, Option<Box<$record>>),)*
        }

        /// Names a record of any table.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[cfg_attr(test, derive(schemars::JsonSchema))]
        #[serde(rename_all = "snake_case")]
        pub(super) enum Key {
            $($variant($id),)*
        }

        /// A record of any table, to write to the journal.
        #[derive(Serialize)]
        #[serde(rename_all = "snake_case")]
        pub(super) enum Row<'a> {
            $($variant(&'a $record),)*
        }

        /// A record of any table, read from the journal.
        #[derive(Deserialize)]
        #[cfg_attr(test, derive(schemars::JsonSchema))]
        #[serde(rename_all = "snake_case")]
        pub(super) enum LoadedRow {
            $($variant(Box<$record>),)*
        }

        $(impl Record for $record {
            type Id = $id;

            fn id(&self) -> $id {
                self.id
            }

            fn stamps(&self) -> Stamps {
                self.stamps
            }

            fn stamps_mut(&mut self) -> &mut Stamps {
                &mut self.stamps
            }

            fn table(store: &Store) -> &Table<Self> {
                &store.$table
            }

            fn table_mut(store: &mut Store) -> (&mut Table<Self>, &mut Indexes) {
                (&mut store.$table, &mut store.indexes)
            }

            fn change(id: $id, before: Option<Self>) -> Change {
                Change::$variant(id, before.map(Box::new))
            }
        })*

        impl Change {
            pub(super) fn key(&self) -> Key {
                match self {
                    $(Self::$variant(id, _) => Key::$variant(*id),)*
                }
            }

            /// What the record was before.
            pub(super) fn before(&self) -> Option<Row<'_>> {
                match self {
                    $(Self::$variant(_, before) => before.as_deref().map(Row::$variant),)*
                }
            }

            /// The write that had last changed the record; zero if it did not exist.
            pub(super) fn previous_index(&self) -> Index {
                match self {
                    $(Self::$variant(_, before) => before.as_ref().map_or(0, |record| record.stamps.modified),)*
                }
            }

            pub(super) fn removed(&self) -> Option<Removed> {
                match self {
                    $(Self::$variant(_, before) => before.as_ref()?.removed(),)*
                }
            }

            /// Puts back what was there, and frees the id if this change took it.
            pub(super) fn undo(self, store: &mut Store) {
                match self {
                    $(Self::$variant(id, before) => {
                        if before.is_none() {
                            store.$table.serial = id.number() - 1;
                        }
                        store.replace(id, before.map(|record| *record));
                    })*
                }
            }
        }

        impl Key {
            pub(super) fn number(self) -> u64 {
                match self {
                    $(Self::$variant(id) => id.number(),)*
                }
            }
        }

        impl LoadedRow {
            pub(super) fn key(&self) -> Key {
                match self {
                    $(Self::$variant(record) => Key::$variant(record.id),)*
                }
            }

            pub(super) fn modified(&self) -> Index {
                match self {
                    $(Self::$variant(record) => record.stamps.modified,)*
                }
            }
        }

        impl Row<'_> {
            pub(super) fn modified(&self) -> Index {
                match self {
                    $(Self::$variant(record) => record.stamps.modified,)*
                }
            }

            pub(super) fn event(&self, store: &Store) -> Option<EventKind> {
                match self {
                    $(Self::$variant(record) => record.event(store),)*
                }
            }
        }

        impl Store {
            pub(super) fn row(&self, key: Key) -> Option<Row<'_>> {
                match key {
                    $(Key::$variant(id) => self.$table.get(id).map(Row::$variant),)*
                }
            }

            /// The keys of all records after `cursor`, in the order of [`Key`].
            pub(super) fn keys_after(&self, cursor: Option<Key>) -> impl Iterator<Item = Key> {
                let keys = std::iter::empty();
                $(let from = match cursor {
                    Some(Key::$variant(id)) => id.number(),
                    Some(key) if key > Key::$variant(<$id>::from_number(0)) => u64::MAX,
                    _ => 0,
                };
                let keys = keys.chain(self.$table.after(from).map(|record| Key::$variant(record.id)));)*
                keys
            }

            /// The highest id that each table has given.
            pub(super) fn serials(&self) -> Vec<Key> {
                vec![$(Key::$variant(<$id>::from_number(self.$table.serial)),)*]
            }

            pub(super) fn load_serial(&mut self, key: Key) {
                match key {
                    $(Key::$variant(id) => self.$table.serial = id.number(),)*
                }
            }

            /// Stores a row from the journal, leaving the indexes for [`Self::index_all`].
            pub(super) fn load_row(&mut self, row: LoadedRow) {
                match row {
                    $(LoadedRow::$variant(record) => drop(self.$table.set(record.id, Some(*record))),)*
                }
            }

            pub(super) fn unload_row(&mut self, key: Key) {
                match key {
                    $(Key::$variant(id) => drop(self.$table.set(id, None)),)*
                }
            }

            /// Removes a record from its table and the indexes, if it is there.
            pub(super) fn take_out(&mut self, key: Key) -> Change {
                match key {
                    $(Key::$variant(id) => {
                        let exists = self.$table.get(id).is_some();
                        <$record>::change(id, exists.then(|| self.replace(id, None)).flatten())
                    })*
                }
            }

            /// Stores a row from the journal, and indexes it.
            pub(super) fn put_in(&mut self, row: LoadedRow) {
                match row {
                    $(LoadedRow::$variant(record) => drop(self.replace(record.id, Some(*record))),)*
                }
            }

            pub(super) fn audit(&self, key: Key, audit: &mut Audit) -> Finding {
                match key {
                    $(Key::$variant(id) => {
                        let Stamps { created, modified } = self.$table[id].stamps;
                        require(id.number() <= self.$table.serial, "its id is above its table's serial")?;
                        require(0 < created && created <= modified && modified <= self.index, "its stamps are out of range")?;
                        self.$table[id].audit(audit)
                    })*
                }
            }

            /// The same records, on shared pages.
            pub(super) fn without_indexes(&self) -> Self {
                Self {
                    $($table: self.$table.clone(),)*
                    indexes: Indexes::default(),
                    index: self.index,
                    committed: self.committed,
                    written_at: self.written_at,
                    committed_at: self.committed_at,
                    changes: Vec::new(),
                    stored: None,
                    feed: Feed::default(),
                    catalog: Catalog::default(),
                }
            }

            /// Takes the page of `other` that has the record, if there is one.
            pub(super) fn share_page(&mut self, other: &Self, key: Key) {
                match key {
                    $(Key::$variant(id) => self.$table.share_page(&other.$table, id),)*
                }
            }

            pub(super) fn index_all(&mut self) {
                $(for record in self.$table.iter() {
                    <$record>::reindex(&mut self.indexes, None, Some(record));
                })*
            }

            /// How many records there are.
            pub(crate) fn len(&self) -> usize {
                0 $(+ self.$table.len())*
            }
        }
    };
}

// The variants' names are part of the stored format.
tables! {
    fleets: Fleet(FleetKey, FleetRecord),
    pools: Pool(PoolKey, PoolRecord),
    machines: Machine(MachineKey, MachineRecord),
    marks: Mark(MarkKey, MarkRecord),
    versions: Version(VersionKey, VersionRecord),
    jobs: Job(JobKey, JobRecord),
    deployments: Deployment(DeploymentId, DeploymentRecord),
    allocations: Allocation(AllocationId, AllocationRecord),
    evaluations: Evaluation(EvaluationId, EvaluationRecord),
    applications: Application(ApplicationKey, ApplicationRecord),
    units: Unit(UnitKey, UnitRecord),
    storage: Storage(StorageKey, StorageRecord),
    leftovers: Leftover(LeftoverKey, LeftoverRecord),
    variables: Variable(VariableKey, VariableRecord),
}
