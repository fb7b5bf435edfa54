//! The file that fleetcore 0.1.0 wrote: the preamble, and then a redb database.

use std::collections::BTreeMap;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use redb::backends::InMemoryBackend;
use redb::{Database, Error, ReadableDatabase, StorageBackend, TableDefinition};

use super::damaged;
use super::layout::PREAMBLE_BYTES;
use super::log::{Log, STEP_BYTES, Sweep};
use super::storage::Storage;
use crate::ports::{Batch, Head};
use crate::store::intact_copy;

/// The epoch and the number of the last batch, which may have been trimmed.
pub(super) const HEAD: TableDefinition<(), (u64, u64)> = TableDefinition::new("head");
/// Each batch's epoch and a piece of its bytes, by its number and the piece's.
pub(super) const BATCHES: TableDefinition<(u64, u32), (u64, &[u8])> = TableDefinition::new("batches");
pub(super) const PIECE_BYTES: usize = (32 << 10) - 64;
const PAGE_BYTES: usize = 4096;
/// How many ways to put one batch together are tried.
const MOST_TRIES: usize = 16;

/// Writes a log behind the database, and only then changes the file's format. Until then redb takes
/// the log for free pages, so the conversion may be cut short anywhere.
pub(super) fn convert(storage: Arc<dyn Storage>) -> io::Result<Log> {
    let size = storage.size()?;
    // redb writes as it opens, so it gets a copy.
    let copy = InMemoryBackend::new();
    copy.set_len(size.saturating_sub(PREAMBLE_BYTES)).map_err(io::Error::other)?;
    for at in (PREAMBLE_BYTES..size).step_by(STEP_BYTES as usize) {
        let bytes = storage.bytes(at, STEP_BYTES.min(size - at))?;
        copy.write(at - PREAMBLE_BYTES, &bytes).map_err(io::Error::other)?;
    }
    let (head, batches) = catch_unwind(AssertUnwindSafe(|| read(copy).map_err(damaged)))
        .unwrap_or_else(|_| Err(damaged("its pages contradict each other")))?;
    if !batches.iter().rev().zip((1..=head.number).rev()).all(|(batch, number)| batch.number == number) {
        return Err(damaged(format!("its batches up to {} cannot all be read", head.number)));
    }
    let mut log =
        Log::fill(storage.clone(), size, head, &batches).inspect_err(|_| _ = storage.resize(size))?;
    log.publish()?;
    // If there is no room to move the log over the database, the next trim does it.
    let mut sweep = Sweep::default();
    while let Ok(false) = log.sweep(&mut sweep) {}
    Ok(log)
}

/// Checks every page against its checksum. redb may panic if they are damaged.
fn read(file: InMemoryBackend) -> Result<(Head, Vec<Batch>), Error> {
    let mut builder = Database::builder();
    builder.set_cache_size(256 << 10).set_check_integrity_on_open(true);
    let database = builder.create_with_backend(file)?;
    let tables = database.begin_read()?;
    let head = tables.open_table(HEAD)?.get_owned(())?;
    let (epoch, number) = head.ok_or_else(|| Error::Corrupted("it has no head".into()))?.value();
    let mut batches: Vec<Batch> = Vec::new();
    for entry in tables.open_table(BATCHES)?.range_owned((0, 0)..)? {
        let (key, value) = entry?;
        let ((number, _), (epoch, piece)) = (key.value(), value.value());
        match batches.last_mut() {
            Some(batch) if batch.number == number => batch.bytes.extend_from_slice(piece),
            _ => batches.push(Batch::new(epoch, number, piece.into())),
        }
    }
    Ok((Head::new(epoch, number), batches))
}

/// The different copies of each piece of one batch, by the piece's number.
type Pieces<'a> = BTreeMap<u32, Vec<&'a [u8]>>;

/// The batches in a damaged database. redb has no way past a damaged page, so this looks at every page
/// by itself. One that was freed may hold an older copy of a piece.
pub(super) fn remains(database: &[u8]) -> BTreeMap<u64, Vec<u8>> {
    let mut found: BTreeMap<u64, Pieces> = BTreeMap::new();
    for start in (0..database.len()).step_by(PAGE_BYTES) {
        for (number, piece, bytes) in (0..).map_while(|entry| leaf_entry(&database[start..], entry)) {
            let copies = found.entry(number).or_default().entry(piece).or_default();
            if !copies.contains(&bytes) {
                copies.push(bytes);
            }
        }
    }
    found.iter().filter_map(|(number, pieces)| Some((*number, assemble(pieces)?))).collect()
}

/// A batch's number, a piece's number and its bytes, if `page` begins a leaf of the table of batches.
///
/// A leaf has its type and count of entries in 4 bytes, where each value ends in 4 bytes each, the
/// keys, and the values. Each value begins with the epoch.
fn leaf_entry(page: &[u8], entry: usize) -> Option<(u64, u32, &[u8])> {
    const KEY_BYTES: usize = 12;
    let &[1, _, low, high] = page.first_chunk()? else { return None };
    let count = usize::from(u16::from_le_bytes([low, high]));
    if entry >= count {
        return None;
    }
    let keys = 4 + 4 * count;
    let end = |entry: usize| Some(u32::from_le_bytes(*page.get(4 + 4 * entry..)?.first_chunk()?) as usize);
    let start = if entry == 0 { keys + KEY_BYTES * count } else { end(entry - 1)? };
    let (number, rest) = page.get(keys + KEY_BYTES * entry..)?.split_first_chunk()?;
    let bytes = page.get(start..end(entry)?)?.get(8..).filter(|bytes| bytes.len() <= PIECE_BYTES)?;
    Some((u64::from_le_bytes(*number), u32::from_le_bytes(*rest.first_chunk()?), bytes))
}

/// The batch, if its pieces make exactly one whose checksum holds.
fn assemble(pieces: &Pieces) -> Option<Vec<u8>> {
    let (mut partial, mut whole) = (vec![Vec::new()], Vec::new());
    for copies in (0..).map_while(|piece| pieces.get(&piece)) {
        let mut longer = Vec::new();
        for start in partial {
            let starts = std::iter::repeat_n(start, copies.len());
            for (mut bytes, copy) in starts.zip(copies).take(MOST_TRIES - longer.len()) {
                bytes.extend_from_slice(copy);
                if copy.len() == PIECE_BYTES { &mut longer } else { &mut whole }.push(bytes);
            }
        }
        partial = longer;
    }
    whole.append(&mut partial);
    intact_copy(whole)
}
