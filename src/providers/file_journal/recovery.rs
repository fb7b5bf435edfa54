//! Finding the batches in a file that does not open.
//!
//! This looks at every block by itself, so damage to one record hides no other. A trim that was cut
//! short may have left a second copy of a batch, and each batch's own checksum says which is whole.

use std::collections::BTreeMap;

use serde::Serialize;

use super::format_1;
use super::layout::{BLOCK_BYTES, Format, Header, PREAMBLE_BYTES, Receipt};
use crate::store::{intact_copy, salvage};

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

pub(super) fn recover(file: &[u8]) -> Result<Recovery, String> {
    let (preamble, body) = file.split_at(file.len().min(PREAMBLE_BYTES as usize));
    let is_log = match Format::of(preamble) {
        Ok(Format::Database) => false,
        Ok(Format::Log) => true,
        _ => blocks(body).any(|(block, _)| Header::read(block).is_some()),
    };
    let mut batches = if is_log { records(body) } else { format_1::remains(body) };
    let receipt = Receipt::read(preamble).filter(|_| is_log);
    let last = match receipt {
        // The receipt may lag. A number that does not follow from it is that of a damaged header.
        Some(Receipt { head, .. }) => {
            (head.number + 1..).take_while(|it| batches.contains_key(it)).last().unwrap_or(head.number)
        }
        None => batches.last_key_value().map_or(0, |(number, _)| *number),
    };
    batches.retain(|number, _| *number <= last);
    let (export, mut lost) = salvage(batches, last)?;
    if receipt.is_none_or(|it| it.size > file.len() as u64) {
        lost.push(format!("the file does not say where it ended, so batches after {last} may be lost"));
    }
    Ok(Recovery { export, lost })
}

/// Each block that may be a header, and all that follows it. Text has no zeros.
fn blocks(body: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    const BYTES: usize = BLOCK_BYTES as usize;
    let blocks = (0..body.len()).step_by(BYTES).filter_map(|at| body[at..].split_at_checked(BYTES));
    blocks.filter(|(block, _)| block.contains(&0) && **block != [0; BYTES])
}

fn records(body: &[u8]) -> BTreeMap<u64, Vec<u8>> {
    let mut copies: BTreeMap<u64, Vec<Vec<u8>>> = BTreeMap::new();
    for (block, rest) in blocks(body) {
        let header = Header::read(block).unwrap_or_else(|| Header::guess(block));
        if let Some(bytes) = rest.get(..header.length as usize).filter(|_| header.number > 0) {
            copies.entry(header.number).or_default().push(bytes.into());
        }
    }
    copies.into_iter().filter_map(|(number, copies)| Some((number, intact_copy(copies)?))).collect()
}
