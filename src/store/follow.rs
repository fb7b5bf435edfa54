//! Keeping a loaded store in step with the batches that another engine writes.

use std::collections::BTreeMap;

use super::batch::unseal;
use super::schema::{Key, LoadedRow};
use super::{Compaction, Store};

impl Store {
    /// Applies the journal's next batch as one durable turn, with its indexes and events.
    /// `compaction` is kept up for the day when this store leads.
    pub(crate) fn follow(&mut self, bytes: &[u8], compaction: &mut Compaction) -> Result<(), String> {
        let document = unseal(bytes)?;
        compaction.note(&document, bytes.len());

        // Compaction repeats records that have not changed.
        let is_news =
            |row: &LoadedRow| self.row(row.key()).is_none_or(|known| known.modified() != row.modified());
        let mut rows: BTreeMap<Key, Option<LoadedRow>> =
            document.put.into_iter().filter(is_news).map(|row| (row.key(), Some(row))).collect();
        rows.extend(
            document.delete.into_iter().filter(|key| self.row(*key).is_some()).map(|key| (key, None)),
        );

        // A batch does not say in which order its writes were made, and a name may have passed from
        // one record to another. So all that is old leaves the indexes before anything new enters.
        for (key, row) in rows.iter().rev() {
            self.vacate(*key, row.is_some());
        }
        for row in rows.into_values().flatten() {
            self.put_in(row);
        }
        for key in document.serials {
            self.load_serial(key);
        }
        (self.index, self.written_at) = (document.index, document.time);
        self.commit_turn();
        Ok(())
    }

    /// Takes a record out. What is indexed under a job stays if the job is about to return.
    fn vacate(&mut self, key: Key, returns: bool) {
        let kept = match key {
            Key::Job(job) if returns => self.indexes.jobs.remove_entry(&job),
            _ => None,
        };
        let change = self.take_out(key);
        self.changes.push(change);
        self.indexes.jobs.extend(kept);
    }
}
