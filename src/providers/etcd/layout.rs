//! The journal's keys, and batches as pieces that fit etcd's limits.
//!
//! ```text
//! PREFIX/state/epoch         names the format; how often it was written is the epoch
//! PREFIX/state/head          the number of the last batch
//! PREFIX/state/leader        the leader's name, under its lease
//! PREFIX/state/marks         recent revisions and their times, for compacting what is old
//! PREFIX/batch/NUMBER/PIECE  the batch's epoch and count of pieces, then some of its bytes
//! ```
//!
//! Pieces past the head are not part of the journal, so a batch appears whole when the head moves.

use super::wire::Entry;
use crate::ports::{Batch, Head, PortError};

pub(super) const FORMAT: &str = "fleetcore journal, format 1";
/// etcd limits a range by keys, so small pieces bound a reply.
const PIECE_BYTES: usize = 32 << 10;
/// 1 MiB. By default etcd takes 1.5 MiB and 128 operations.
pub(super) const PIECES_PER_WRITE: usize = 32;
/// 3 MiB. The gateway passes on replies of up to 4 MiB.
pub(super) const PIECES_PER_READ: usize = 96;

pub(super) struct Keys {
    pub epoch: String,
    pub leader: String,
    pub head: String,
    pub marks: String,
    batches: String,
    state: String,
}

/// Where the journal stands, with what a transaction compares to know that it still does.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Position {
    pub head: Head,
    /// When the head's key was last written.
    pub revision: u64,
}

fn damaged(what: impl std::fmt::Display) -> PortError {
    PortError::Rejected(format!("{what} is damaged, or was not written by fleetcore"))
}

fn decimal(bytes: &[u8]) -> Option<u64> {
    str::from_utf8(bytes).ok()?.parse().ok()
}

impl Keys {
    pub(super) fn new(prefix: &str) -> Self {
        let key = |name| format!("{}/{name}", prefix.trim_end_matches('/'));
        Self {
            epoch: key("state/epoch"),
            leader: key("state/leader"),
            head: key("state/head"),
            marks: key("state/marks"),
            batches: key("batch/"),
            state: key("state/"),
        }
    }

    /// The ranges of all keys that are not this journal's. An end of NUL is none.
    pub(super) fn others(&self) -> [(String, String); 3] {
        let after = |folder: &str| format!("{}0", folder.trim_end_matches('/'));
        [
            ("\0".into(), self.batches.clone()),
            (after(&self.batches), self.state.clone()),
            (after(&self.state), "\0".into()),
        ]
    }

    pub(super) fn piece(&self, number: u64, piece: usize) -> String {
        format!("{}{number:020}/{piece:010}", self.batches)
    }

    /// The batch's keys and values. Even an empty one has a piece.
    pub(super) fn split<'a>(&'a self, batch: &'a Batch) -> impl Iterator<Item = (String, Vec<u8>)> + 'a {
        let count = batch.bytes.len().div_ceil(PIECE_BYTES).max(1);
        (0..count).map(move |piece| {
            let bytes = batch.bytes.chunks(PIECE_BYTES).nth(piece).unwrap_or_default();
            let value = [&batch.epoch.to_be_bytes(), &(count as u64).to_be_bytes(), bytes].concat();
            (self.piece(batch.number, piece), value)
        })
    }

    /// The batch's and the piece's number.
    pub(super) fn locate(&self, entry: &Entry) -> Result<(u64, usize), PortError> {
        let numbers = entry.key.strip_prefix(self.batches.as_bytes()).and_then(|rest| {
            let (number, piece) = rest.split_at_checked(20)?;
            Some((decimal(number)?, decimal(piece.strip_prefix(b"/")?)?.try_into().ok()?))
        });
        numbers.ok_or_else(|| damaged(format_args!("the key {:?}", String::from_utf8_lossy(&entry.key))))
    }

    /// The journal's position and the leader's key, from the keys under `state`.
    pub(super) fn read_state(&self, mut found: Vec<Entry>) -> Result<(Position, Option<Entry>), PortError> {
        let mut take = |key: &str| found.extract_if(.., |entry| entry.key == key.as_bytes()).next();
        let epoch = match take(&self.epoch) {
            Some(entry) if entry.value == FORMAT.as_bytes() => entry.version,
            Some(entry) if entry.value.starts_with(b"fleetcore journal, format ") => {
                return Err(PortError::Rejected(format!(
                    "the key {:?} is from a newer fleetcore",
                    self.epoch
                )));
            }
            Some(_) => return Err(damaged(format_args!("the key {:?}", self.epoch))),
            None => 0,
        };
        let head = take(&self.head).map_or(Some((0, 0)), |it| Some((decimal(&it.value)?, it.mod_revision)));
        let (number, revision) = head.ok_or_else(|| damaged(format_args!("the key {:?}", self.head)))?;
        Ok((Position { head: Head::new(epoch, number), revision }, take(&self.leader)))
    }
}

/// Puts batches together from their pieces, which come in order.
#[derive(Default)]
pub(super) struct BatchAssembler {
    pub whole: Vec<Batch>,
    /// A batch that lacks pieces, and the one that is due.
    partial: Option<(Batch, usize)>,
}

impl BatchAssembler {
    /// The batch's and the piece's number with which a partial batch goes on.
    pub(super) fn due(&self) -> Option<(u64, usize)> {
        self.partial.as_ref().map(|(batch, piece)| (batch.number, *piece))
    }

    pub(super) fn add(&mut self, (number, piece): (u64, usize), value: &[u8]) -> Result<(), PortError> {
        let due = self.due().unwrap_or((number, 0));
        let parts =
            value.split_first_chunk().and_then(|(epoch, rest)| Some((epoch, rest.split_first_chunk()?)));
        let Some((epoch, (count, bytes))) = parts.filter(|_| due == (number, piece)) else {
            return Err(damaged(format_args!("batch {}", due.0)));
        };
        let begin = || Batch::new(u64::from_be_bytes(*epoch), number, Vec::new());
        let mut batch = self.partial.take().map_or_else(begin, |(batch, _)| batch);
        batch.bytes.extend_from_slice(bytes);
        match piece as u64 + 1 < u64::from_be_bytes(*count) {
            true => self.partial = Some((batch, piece + 1)),
            false => self.whole.push(batch),
        }
        Ok(())
    }
}
