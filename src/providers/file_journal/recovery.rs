//! Finding the batches in a file that redb cannot open.
//!
//! redb has no way past a damaged page, so this looks at every page by itself. A page that was freed
//! may hold an older copy of a piece, and each batch's own checksum says which copies belong together.

use std::collections::BTreeMap;

use serde::Serialize;

use super::disk::PREAMBLE_BYTES;
use super::receipt::Receipt;
use super::tables::PIECE_BYTES;
use crate::store::{intact_copy, salvage};

const PAGE_BYTES: usize = 4096;
/// How many ways to put one batch together are tried.
const MOST_TRIES: usize = 16;

/// What [`FileJournal::recover`](super::FileJournal::recover) found in a file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Recovery {
    /// The state, for [`Builder::import`](crate::Builder::import).
    pub export: String,
    /// What that state lacks, a sentence for each loss. It is empty if nothing is missing.
    pub lost: Vec<String>,
}

/// The different copies of each piece of one batch, by the piece's number.
type Pieces<'a> = BTreeMap<u32, Vec<&'a [u8]>>;

pub(super) fn recover(file: &[u8], receipt: &Receipt) -> Result<Recovery, String> {
    let mut found: BTreeMap<u64, Pieces> = BTreeMap::new();
    for start in (PREAMBLE_BYTES as usize..file.len()).step_by(PAGE_BYTES) {
        for (number, piece, bytes) in (0..).map_while(|entry| leaf_entry(&file[start..], entry)) {
            let copies = found.entry(number).or_default().entry(piece).or_default();
            if !copies.contains(&bytes) {
                copies.push(bytes);
            }
        }
    }
    let mut batches: BTreeMap<u64, Vec<u8>> =
        found.iter().filter_map(|(number, pieces)| Some((*number, assemble(pieces)?))).collect();
    let last = last_number(receipt, &batches);
    batches.retain(|number, _| *number <= last);
    let (export, mut lost) = salvage(batches, last)?;
    if receipt.synced.number == 0 {
        lost.push(format!("the file does not say where it ended, so batches after {last} may be lost"));
    }
    Ok(Recovery { export, lost })
}

/// The number of the last batch that may have been acknowledged.
fn last_number(receipt: &Receipt, batches: &BTreeMap<u64, Vec<u8>>) -> u64 {
    let counted = receipt.next.as_ref().map_or(receipt.synced, |next| next.head).number;
    // A batch that was refused may be left in a free page, but nothing follows it.
    let is_followed = counted.checked_add(2).is_some_and(|number| batches.contains_key(&number));
    match batches.last_key_value() {
        Some((highest, _)) if counted == 0 || is_followed => *highest,
        _ => counted,
    }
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
