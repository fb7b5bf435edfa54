//! What the file says, outside the database, about how far the database must reach.
//!
//! When its last commit fails a checksum, redb goes back to the one before. That is right if the
//! commit was torn by a loss of power, and loses acknowledged writes if it was damaged later. The
//! receipt tells the two apart:
//!
//! - After a commit's sync, and before the commit is acknowledged, the receipt counts it as `synced`.
//! - That write has no sync of its own, so a loss of power may undo it. The receipt that went with
//!   the commit's sync therefore lists the commit's writes. A torn commit lacks whole sectors, and
//!   one that is a single bit off, or ends past the end of the file, was not torn.

use std::io;

use super::disk::Storage;
use crate::ports::Head;
use crate::store::flipped_bit;

/// It fills the file's second sector, which a disk writes whole or not at all.
const OFFSET: u64 = 512;
const BYTES: usize = 512;
/// As many as fit.
const MOST_WRITES: usize = 29;

#[derive(Debug, Clone, Default)]
pub(super) struct Receipt {
    /// The database has been durable this far.
    pub synced: Head,
    pub next: Option<Commit>,
}

/// A commit whose sync was about to begin.
#[derive(Debug, Clone)]
pub(super) struct Commit {
    pub head: Head,
    writes: Vec<Write>,
}

/// One write to the file.
#[derive(Debug, Clone, Copy)]
pub(super) struct Write {
    pub offset: u64,
    pub length: u32,
    checksum: u32,
}

/// Why the database lacks a commit.
pub(super) enum Damage {
    /// Its sync never ended.
    Torn,
    /// The file has lost its end.
    Cut,
    /// It is whole if the byte at `offset` is `byte`.
    Bit { offset: u64, byte: u8 },
}

impl Write {
    pub(super) fn new(offset: u64, data: &[u8]) -> Self {
        Self { offset, length: data.len() as u32, checksum: crc32fast::hash(data) }
    }

    fn end(&self) -> u64 {
        self.offset.saturating_add(self.length.into())
    }
}

impl Commit {
    /// None if a receipt cannot list the writes: they are too many, or one replaces another.
    pub(super) fn new(head: Head, mut writes: Vec<Write>) -> Option<Self> {
        writes.sort_by_key(|write| write.offset);
        let are_apart = writes.windows(2).all(|pair| pair[0].end() <= pair[1].offset);
        (are_apart && writes.len() <= MOST_WRITES).then_some(Self { head, writes })
    }

    pub(super) fn damage(&self, storage: &dyn Storage) -> io::Result<Damage> {
        let (size, mut wrong) = (storage.size()?, Vec::new());
        for write in &self.writes {
            if write.end() > size {
                return Ok(Damage::Cut);
            }
            let mut bytes = vec![0; write.length as usize];
            storage.load(write.offset, &mut bytes)?;
            if crc32fast::hash(&bytes) != write.checksum {
                wrong.push((write, bytes));
            }
        }
        let [(write, bytes)] = &wrong[..] else { return Ok(Damage::Torn) };
        Ok(flipped_bit(bytes, write.checksum).map_or(Damage::Torn, |(at, mask)| Damage::Bit {
            offset: write.offset + at as u64,
            byte: bytes[at] ^ mask,
        }))
    }
}

impl Receipt {
    /// One that is missing or damaged claims nothing.
    pub(super) fn load(storage: &dyn Storage) -> io::Result<Self> {
        let mut sector = [0; BYTES];
        if storage.size()? >= OFFSET + BYTES as u64 {
            storage.load(OFFSET, &mut sector)?;
        }
        let words: Vec<u64> = sector.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect();
        if words[0] != u64::from(crc32fast::hash(&sector[8..])) {
            return Ok(Self::default());
        }
        let writes = words[6..].as_chunks().0.iter().take(words[5] as usize).map(|&[offset, rest]| Write {
            offset,
            length: (rest >> 32) as u32,
            checksum: rest as u32,
        });
        let next = Commit { head: Head::new(words[3], words[4]), writes: writes.collect() };
        Ok(Self { synced: Head::new(words[1], words[2]), next: (words[5] > 0).then_some(next) })
    }

    pub(super) fn store(&self, storage: &dyn Storage) -> io::Result<()> {
        let mut words = vec![0, self.synced.epoch, self.synced.number];
        if let Some(Commit { head, writes }) = &self.next {
            words.extend([head.epoch, head.number, writes.len() as u64]);
            words.extend(
                writes.iter().flat_map(|it| [it.offset, u64::from(it.length) << 32 | u64::from(it.checksum)]),
            );
        }
        let mut sector: Vec<u8> = words.into_iter().flat_map(u64::to_le_bytes).collect();
        sector.resize(BYTES, 0);
        let checksum = crc32fast::hash(&sector[8..]);
        sector[..4].copy_from_slice(&checksum.to_le_bytes());
        storage.store(OFFSET, &sector)
    }
}
