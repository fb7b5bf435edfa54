//! What the bytes of the file mean.
//!
//! The first page is the preamble: a line that names the format, and the [`Receipt`]. Records follow, each a
//! [`Header`] and a batch's bytes. The line, the receipt and a header are one block each, and a record
//! begins at a multiple of a block. So none of the three crosses a sector, and none can be torn.

use std::io;

use super::storage::Storage;
use crate::ports::{Batch, Head};
use crate::store::flipped_bit;

pub(super) const PREAMBLE_BYTES: u64 = 4096;
pub(super) const BLOCK_BYTES: u64 = 64;
/// The longest batch in which opening mends a flipped bit.
pub(super) const MENDABLE_BYTES: u64 = 4 << 20;

/// The file's first line is this and the format's number.
const FORMAT_PREFIX: &str = "fleetcore journal, format ";
const FORMAT: u32 = 2;
/// The first line until the journal exists. Such a file holds nothing, and is made again.
const UNFINISHED: &str = "unfinished fleetcore journal";

type Block = [u8; BLOCK_BYTES as usize];

/// What the first line says that the file holds.
pub(super) enum Format {
    /// No journal yet.
    Blank,
    /// Format 1.
    Database,
    Log,
}

impl Format {
    pub(super) fn of(preamble: &[u8]) -> io::Result<Self> {
        let text = String::from_utf8_lossy(preamble);
        let line = text.lines().next().unwrap_or(UNFINISHED);
        match line.strip_prefix(FORMAT_PREFIX).map(str::parse::<u32>) {
            _ if line == UNFINISHED => Ok(Self::Blank),
            Some(Ok(1)) => Ok(Self::Database),
            Some(Ok(FORMAT)) => Ok(Self::Log),
            Some(Ok(format)) if format > FORMAT => Err(io::Error::other(format!(
                "it has format {format}, from a newer fleetcore; this one reads formats up to {FORMAT}"
            ))),
            Some(_) => Err(io::Error::other("it is damaged: its format is unreadable")),
            None => Err(io::Error::other("it is not a fleetcore journal")),
        }
    }

    pub(super) fn store(self, storage: &dyn Storage) -> io::Result<()> {
        let line = match self {
            Self::Blank => format!("{UNFINISHED}\n"),
            Self::Database => format!("{FORMAT_PREFIX}1\n"),
            Self::Log => format!("{FORMAT_PREFIX}{FORMAT}\n"),
        };
        storage.store(0, format!("{line:\0<0$}", BLOCK_BYTES as usize).as_bytes())
    }
}

/// What the file must hold. Without it, damage to the end of the log would look like a torn write.
#[derive(Debug, Clone, Copy)]
pub(super) struct Receipt {
    /// The newest epoch, and a batch up to which the log was durable when this was written.
    pub head: Head,
    /// The last batch that is forgotten.
    pub trimmed: u64,
    /// Where the record after that begins.
    pub start: u64,
    /// The file's durable length, which has room for a header after the last record.
    pub size: u64,
}

impl Receipt {
    pub(super) fn read(preamble: &[u8]) -> Option<Self> {
        let [epoch, number, trimmed, start, size, ..] = unseal(preamble.get(BLOCK_BYTES as usize..)?)?;
        Some(Self { head: Head::new(epoch, number), trimmed, start, size })
    }

    pub(super) fn store(&self, storage: &dyn Storage) -> io::Result<()> {
        let Self { head, trimmed, start, size } = *self;
        storage.store(BLOCK_BYTES, &seal([head.epoch, head.number, trimmed, start, size, 0, 0]))
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Header {
    pub length: u64,
    pub number: u64,
    pub epoch: u64,
    checksum: u32,
    /// Up to one torn batch in 128 misses its checksum as if by one bit. This tells the two apart.
    sum: u64,
}

impl Header {
    pub(super) fn of(Batch { epoch, number, bytes }: &Batch) -> Self {
        let length = bytes.len() as u64;
        let sum = if length <= MENDABLE_BYTES { sum(bytes) } else { 0 };
        Self { length, number: *number, epoch: *epoch, checksum: crc32fast::hash(bytes), sum }
    }

    pub(super) fn read(block: &[u8]) -> Option<Self> {
        unseal(block).map(Self::from_words)
    }

    /// What a block says whose checksum fails. In the padded end of a text, the length is far too large
    /// or the number is zero.
    pub(super) fn guess(block: &[u8]) -> Self {
        Self::from_words(words(block))
    }

    fn from_words([length, number, epoch, checksum, sum, ..]: [u64; 7]) -> Self {
        Self { length, number, epoch, checksum: checksum as u32, sum }
    }

    pub(super) fn block(&self) -> Block {
        seal([self.length, self.number, self.epoch, self.checksum.into(), self.sum, 0, 0])
    }

    /// From this header to the next.
    pub(super) fn record_bytes(&self) -> u64 {
        BLOCK_BYTES + self.length.next_multiple_of(BLOCK_BYTES)
    }

    pub(super) fn matches(&self, bytes: &[u8]) -> bool {
        crc32fast::hash(bytes) == self.checksum
    }

    /// Whether one flipped bit was all that was wrong with the batch. If so, it is now right.
    pub(super) fn mend(&self, bytes: &mut [u8]) -> bool {
        let bit = (self.length <= MENDABLE_BYTES).then(|| flipped_bit(bytes, self.checksum)).flatten();
        bit.is_some_and(|(at, mask)| {
            bytes[at] ^= mask;
            sum(bytes) == self.sum
        })
    }
}

fn sum(bytes: &[u8]) -> u64 {
    let (words, rest) = bytes.as_chunks();
    let rest = rest.iter().map(|byte| u64::from(*byte)).sum();
    words.iter().fold(rest, |sum: u64, word| sum.wrapping_add(u64::from_le_bytes(*word)))
}

/// A block is a checksum in eight bytes, and seven words.
fn seal(words: [u64; 7]) -> Block {
    let mut block = [0; _];
    let (checksum, rest) = block.split_at_mut(8);
    rest.copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
    checksum.copy_from_slice(&u64::from(crc32fast::hash(rest)).to_le_bytes());
    block
}

/// The words of the block that `bytes` begin with, if at most one of its bits is flipped.
fn unseal(bytes: &[u8]) -> Option<[u64; 7]> {
    let mut block: Block = *bytes.first_chunk()?;
    let (checksum, rest) = block.split_first_chunk_mut()?;
    let checksum = u64::from_le_bytes(*checksum);
    if (checksum ^ u64::from(crc32fast::hash(rest))).count_ones() > 1 {
        let (at, mask) = flipped_bit(rest, checksum.try_into().ok()?)?;
        rest[at] ^= mask;
    }
    Some(words(&block))
}

fn words(block: &[u8]) -> [u64; 7] {
    std::array::from_fn(|word| u64::from_le_bytes(block.as_chunks().0[1 + word]))
}
