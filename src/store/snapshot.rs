//! The records as they were at one moment, for another thread to read at length.

use super::Store;

/// It shares the tables' pages with the store, which copies a page before it writes to it. Taking
/// one therefore costs a pointer for each page.
pub(crate) struct Snapshot(Store);

/// The writes that the journal lacks, as a store that has only their changes and their pages.
pub(crate) struct Writes(pub(super) Store);

impl Store {
    pub(crate) fn unstored_writes(&self) -> Writes {
        let stored = self.stored();
        let (index, written_at, changes) = (self.index, self.written_at, &self.changes[stored.changes..]);
        let mut part =
            Self { index, written_at, committed: stored.index, changes: changes.to_vec(), ..Self::default() };
        self.serials().into_iter().for_each(|key| part.load_serial(key));
        changes.iter().for_each(|change| part.share_page(self, change.key()));
        Writes(part)
    }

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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Timestamp;
    use crate::store::{Compaction, MachineKey, MachineRecord};

    #[test]
    fn writes_that_were_taken_along_give_the_batch_that_the_store_gave_then() {
        let (mut store, mut random, now) =
            (Store::default(), fastrand::Rng::with_seed(1), Timestamp::default());
        let mut write = |store: &mut Store| {
            let written = store.transact(now, |tx| {
                let key = MachineKey(random.u64(..=tx.machines.last_id().0));
                match tx.machines.get(key).map(|_| random.bool()) {
                    Some(true) => tx.update(key, |it: &mut MachineRecord| it.ineligible ^= true),
                    Some(false) => tx.remove::<MachineRecord>(key),
                    None => {
                        _ = tx.insert(|id| MachineRecord {
                            id,
                            name: format!("m{id}").into(),
                            ..Default::default()
                        })
                    }
                }
                Ok::<_, ()>(())
            });
            written.unwrap();
        };
        for batch in 0..60 {
            (0..10).for_each(|_| write(&mut store));
            let (writes, sent) = (store.unstored_writes(), store.savepoint());
            let (expected, _) = Compaction::default().encode(&store, 1, now);
            (0..10).for_each(|_| write(&mut store));
            assert_eq!(Compaction::default().encode_alone(&writes, now).0, expected);
            if batch % 4 == 3 { store.commit_turn() } else { store.note_stored(sent) }
        }
    }
}
