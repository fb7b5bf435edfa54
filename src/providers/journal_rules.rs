//! What the built-in journals accept, and how much they give at a time.

use crate::ports::{Appended, Batch, Head, PortError};

/// Why a journal at `head` does not take `batch`, if it does not.
pub(super) fn append_refusal(head: Head, batch: &Batch) -> Option<Appended> {
    if batch.epoch < head.epoch {
        Some(Appended::Fenced)
    } else if batch.epoch > head.epoch {
        Some(Appended::Refused(format!("epoch {} was never claimed", batch.epoch)))
    } else if batch.number != head.number + 1 {
        Some(Appended::Refused(format!("batch {} does not follow batch {}", batch.number, head.number)))
    } else {
        None
    }
}

pub(super) fn may_trim(head: Head, epoch: u64) -> Result<(), PortError> {
    if epoch == head.epoch {
        return Ok(());
    }
    Err(PortError::Rejected(format!("epoch {epoch} may not trim a journal at epoch {}", head.epoch)))
}

/// As many of `batches` as one `read` returns.
pub(super) fn page<E>(batches: impl Iterator<Item = Result<Batch, E>>) -> Result<Vec<Batch>, E> {
    const MAX_BATCHES: usize = 1024;
    const ENOUGH_BYTES: usize = 4 << 20;

    let mut page = Vec::new();
    let mut bytes = 0;
    for batch in batches.take(MAX_BATCHES) {
        let batch = batch?;
        bytes += batch.bytes.len();
        page.push(batch);
        if bytes >= ENOUGH_BYTES {
            break;
        }
    }
    Ok(page)
}
