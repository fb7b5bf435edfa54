//! The journal's tables in redb.

use std::panic::{AssertUnwindSafe, catch_unwind};

use redb::{Database, Error, ReadableDatabase, StorageBackend, TableDefinition, WriteTransaction};

use crate::ports::{Batch, Head};
use crate::providers::journal_rules::page;

/// The epoch and the number of the last batch, which may have been trimmed.
const HEAD: TableDefinition<(), (u64, u64)> = TableDefinition::new("head");
/// Each batch's epoch and a piece of its bytes, by its number and the piece's.
const BATCHES: TableDefinition<(u64, u32), (u64, &[u8])> = TableDefinition::new("batches");

/// redb rounds a value up to a power of two, on disk and in memory. This just fills one such page.
pub(super) const PIECE_BYTES: usize = (32 << 10) - 64;

/// The engine reads each batch once, so only the tree's right edge is worth keeping.
const CACHE_BYTES: usize = 256 << 10;
/// How many batches one transaction removes; an append waits for no more than that.
const TRIM_BATCHES: usize = 1024;

/// An open database.
pub(super) struct Tables(Database);

/// Runs `work`, in which redb may panic if the file is damaged.
pub(super) fn catch_panic<T>(work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(Error::Corrupted("its pages contradict each other".into())))
}

impl Tables {
    pub(super) fn open(backend: impl StorageBackend) -> Result<Self, Error> {
        Ok(Self(Database::builder().set_cache_size(CACHE_BYTES).create_with_backend(backend)?))
    }

    /// Opens the database and checks every page against its checksum.
    pub(super) fn verify(backend: impl StorageBackend) -> Result<Self, Error> {
        let mut builder = Database::builder();
        builder.set_cache_size(CACHE_BYTES).set_check_integrity_on_open(true);
        Ok(Self(builder.create_with_backend(backend)?))
    }

    pub(super) fn head(&self) -> Result<Head, Error> {
        let head = self.0.begin_read()?.open_table(HEAD)?.get_owned(())?;
        let (epoch, number) = head.ok_or_else(|| Error::Corrupted("it has no head".into()))?.value();
        Ok(Head::new(epoch, number))
    }

    pub(super) fn read(&self, from: u64) -> Result<Vec<Batch>, Error> {
        let table = self.0.begin_read()?.open_table(BATCHES)?;
        let mut pieces = table.range_owned((from, 0)..)?.peekable();
        page(std::iter::from_fn(|| {
            let mut batch = match pieces.next()? {
                Ok((key, value)) => Batch::new(value.value().0, key.value().0, value.value().1.to_vec()),
                Err(error) => return Some(Err(error.into())),
            };
            // An error is never taken for the batch's end.
            while let Some(piece) = pieces.next_if(|it| !matches!(it, Ok((key, _)) if key.value().1 == 0)) {
                match piece {
                    Ok((_, value)) => batch.bytes.extend_from_slice(value.value().1),
                    Err(error) => return Some(Err(error.into())),
                }
            }
            Some(Ok(batch))
        }))
    }

    /// Moves the head and stores the batch, if any, with one sync.
    pub(super) fn advance(&self, head: Head, batch: Option<&Batch>) -> Result<(), Error> {
        self.write(|transaction| {
            transaction.open_table(HEAD)?.insert((), (head.epoch, head.number))?;
            let mut batches = transaction.open_table(BATCHES)?;
            if let Some(batch) = batch {
                let pieces = batch.bytes.chunks(PIECE_BYTES).chain(batch.bytes.is_empty().then_some(&[][..]));
                for (number, piece) in (0..).zip(pieces) {
                    batches.insert((batch.number, number), (batch.epoch, piece))?;
                }
            }
            Ok(())
        })
    }

    /// Removes some of the oldest batches before `before`, and says whether that was all of them.
    pub(super) fn trim_some(&self, before: u64) -> Result<bool, Error> {
        self.write(|transaction| {
            let mut batches = transaction.open_table(BATCHES)?;
            let Some(first) = redb::ReadableTable::first(&batches)?.map(|(key, _)| key.value().0) else {
                return Ok(true);
            };
            let end = before.min(first + TRIM_BATCHES as u64);
            batches.retain_in(..(end, 0), |_, _| false)?;
            Ok(end == before)
        })
    }

    fn write<T>(&self, change: impl FnOnce(&WriteTransaction) -> Result<T, Error>) -> Result<T, Error> {
        let transaction = self.0.begin_write()?;
        let result = change(&transaction)?;
        transaction.commit()?;
        Ok(result)
    }
}
