//! The order of writes and syncs that keeps the log whole.
//!
//! An append writes its record and syncs. The receipt then counts the batch, and only then is the batch
//! acknowledged. A batch that the receipt counts must be there, and one that it does not count may be torn.
//!
//! The count has no sync of its own, so a loss of power may undo the last. Two things protect that batch
//! meanwhile. The file grows ahead of the log and the receipt has its length, so a cut is never taken for
//! a tear. And a torn record lacks whole sectors, so one that is a single bit off is mended.

use std::io;
use std::sync::Arc;

use super::damaged;
use super::layout::{BLOCK_BYTES, Format, Header, MENDABLE_BYTES, PREAMBLE_BYTES, Receipt};
use super::storage::Storage;
use crate::ports::{Batch, Head};

/// How much of a sweep an append may have to wait for.
pub(super) const STEP_BYTES: u64 = 1 << 20;
/// The file grows by up to a quarter, and to a multiple of this.
const GROWTH_BYTES: u64 = 64 << 10;

pub(super) struct Log {
    storage: Arc<dyn Storage>,
    /// As it was last written.
    receipt: Receipt,
    /// Where each record ends, counted from the receipt's `start`.
    ends: Vec<u64>,
    /// Whether the disk is known to have that receipt or the one before, and no record after those.
    is_settled: bool,
}

/// How far the space before the log has been swept.
#[derive(Default)]
pub(super) struct Sweep {
    copied: u64,
    /// The log's length at the last step.
    length: Option<u64>,
    erased: u64,
}

impl Log {
    pub(super) fn create(storage: Arc<dyn Storage>) -> io::Result<Self> {
        storage.resize(0)?;
        Format::Blank.store(&*storage)?;
        storage.sync()?;
        let mut log = Self::fill(storage, PREAMBLE_BYTES, Head::default(), &[])?;
        log.publish().map(|()| log)
    }

    /// Writes a log from `start`, the end of the file. It does not count until it is published.
    pub(super) fn fill(
        storage: Arc<dyn Storage>,
        start: u64,
        head: Head,
        batches: &[Batch],
    ) -> io::Result<Self> {
        let (start, trimmed) = (start.next_multiple_of(BLOCK_BYTES), head.number - batches.len() as u64);
        let receipt = Receipt { head, trimmed, start, size: 0 };
        let mut log = Self { storage, receipt, ends: Vec::new(), is_settled: true };
        log.reserve(0)?;
        for batch in batches {
            let end = log.write(batch)?;
            log.ends.push(end);
        }
        log.sync().map(|()| log)
    }

    pub(super) fn publish(&mut self) -> io::Result<()> {
        Format::Log.store(&*self.storage)?;
        self.sync()
    }

    /// Fails, without writing, unless the file has all that may have been acknowledged.
    pub(super) fn open(storage: Arc<dyn Storage>) -> io::Result<Self> {
        let size = storage.size()?;
        let receipt = Receipt::read(&storage.bytes(0, size.min(PREAMBLE_BYTES))?)
            .filter(|it| it.trimmed <= it.head.number && (PREAMBLE_BYTES..it.size).contains(&it.start))
            .ok_or_else(|| damaged("its first page is unreadable"))?;
        let mut log = Self { storage, receipt, ends: Vec::new(), is_settled: false };
        let (mut number, mut uncounted) = (receipt.trimmed, Vec::new());
        while let Some((header, mut bytes)) = log.load(log.end(), number + 1, size.min(receipt.size))? {
            if number < receipt.head.number {
                if !header.matches(&bytes) {
                    break;
                }
            } else if header.epoch == receipt.head.epoch
                && (header.matches(&bytes) || header.mend(&mut bytes))
            {
                uncounted.push((log.end(), [&header.block()[..], &bytes].concat()));
            } else {
                break;
            }
            log.ends.push(log.length() + header.record_bytes());
            number += 1;
        }
        if number < receipt.head.number {
            return Err(damaged(format!("it ends at batch {number}, and batch {} is missing", number + 1)));
        } else if size < receipt.size {
            return Err(damaged(format!("it is cut from {} bytes to {size}", receipt.size)));
        }
        // After a failed sync the kernel may keep pages that it will never write, so they are written again.
        for (offset, record) in uncounted {
            log.storage.store(offset, &record)?;
            log.storage.sync()?;
        }
        log.receipt.head.number = number;
        log.settle().map(|()| log)
    }

    pub(super) fn head(&self) -> Head {
        self.receipt.head
    }

    pub(super) fn is_settled(&self) -> bool {
        self.is_settled
    }

    /// Makes the disk agree with the receipt. A record that it does not count is thereby taken back.
    pub(super) fn settle(&mut self) -> io::Result<()> {
        if !self.is_settled {
            self.erase_next_header()?;
            self.note(self.receipt)?;
            self.sync()?;
            self.storage.resize(self.receipt.size)?;
            self.is_settled = true;
        }
        Ok(())
    }

    /// A full disk refuses a write into a hole, but a hole has no header to erase.
    fn erase_next_header(&self) -> io::Result<()> {
        const ZEROS: [u8; BLOCK_BYTES as usize] = [0; _];
        self.storage.store(self.end(), &ZEROS).or_else(|error| {
            let is_full = matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded);
            if is_full && self.storage.bytes(self.end(), BLOCK_BYTES)? == ZEROS { Ok(()) } else { Err(error) }
        })
    }

    pub(super) fn claim(&mut self) -> io::Result<Head> {
        let head = Head::new(self.head().epoch + 1, self.head().number);
        self.note(Receipt { head, ..self.receipt })?;
        self.sync().map(|()| head)
    }

    /// If this fails and the log is still settled, the batch is not stored.
    pub(super) fn append(&mut self, batch: &Batch) -> io::Result<()> {
        let end = self.write(batch)?;
        self.sync()?;
        let head = Head::new(batch.epoch, batch.number);
        self.note(Receipt { head, ..self.receipt }).inspect_err(|_| self.is_settled = false)?;
        self.ends.push(end);
        if batch.bytes.len() as u64 > MENDABLE_BYTES { self.sync() } else { Ok(()) }
    }

    pub(super) fn batches(&self, from: u64) -> impl Iterator<Item = io::Result<Batch>> {
        let Receipt { head, trimmed, start, size } = self.receipt;
        (from.max(trimmed + 1)..=head.number).map(move |number| {
            let record = self.load(start + self.length_of((number - trimmed - 1) as usize), number, size)?;
            let record = record.filter(|(header, bytes)| header.matches(bytes));
            let (header, bytes) = record.ok_or_else(|| damaged(format!("batch {number} is missing")))?;
            Ok(Batch::new(header.epoch, number, bytes))
        })
    }

    /// Has the log begin at batch `before`. The older ones are in the file until a [`sweep`](Self::sweep).
    pub(super) fn forget(&mut self, before: u64) -> io::Result<()> {
        let Receipt { head, trimmed, start, .. } = self.receipt;
        let count = before.saturating_sub(1).min(head.number).saturating_sub(trimmed);
        if count == 0 {
            return Ok(());
        }
        let length = self.length_of(count as usize);
        self.note(Receipt { trimmed: trimmed + count, start: start + length, ..self.receipt })?;
        self.ends = self.ends[count as usize..].iter().map(|end| end - length).collect();
        self.sync()
    }

    /// Takes a step to be rid of what lies before the log, and says whether that was the last. If the log
    /// fits there, it is copied there and the file is cut. Otherwise the space is erased.
    ///
    /// Each step syncs its own writes, since an append's failed sync would lose them unnoticed.
    pub(super) fn sweep(&mut self, sweep: &mut Sweep) -> io::Result<bool> {
        self.settle()?;
        let (start, length) = (self.receipt.start, self.length());
        let size = PREAMBLE_BYTES + length + BLOCK_BYTES;
        if size > start {
            let offset = PREAMBLE_BYTES + sweep.erased;
            let zeros = vec![0; STEP_BYTES.min(start - offset) as usize];
            if self.storage.bytes(offset, zeros.len() as u64)? != zeros {
                self.storage.store(offset, &zeros)?;
                self.sync()?;
            }
            sweep.erased += zeros.len() as u64;
            return Ok(PREAMBLE_BYTES + sweep.erased == start);
        }
        // Whatever was appended since the last step is extra, so that the copy catches up.
        let step = STEP_BYTES + length - sweep.length.replace(length).unwrap_or(length);
        let bytes = self.storage.bytes(start + sweep.copied, step.min(length - sweep.copied))?;
        self.storage.store(PREAMBLE_BYTES + sweep.copied, &bytes)?;
        self.sync()?;
        sweep.copied += bytes.len() as u64;
        if sweep.copied == length {
            self.note(Receipt { start: PREAMBLE_BYTES, size, ..self.receipt })?;
            self.is_settled = false;
            self.settle()?;
        }
        Ok(sweep.copied == length)
    }

    /// The bytes that the first `count` records take.
    fn length_of(&self, count: usize) -> u64 {
        self.ends[..count].last().copied().unwrap_or(0)
    }

    fn length(&self) -> u64 {
        self.length_of(self.ends.len())
    }

    fn end(&self) -> u64 {
        self.receipt.start + self.length()
    }

    /// The record at `offset`, if it is that of batch `number` and leaves room for a header in `size` bytes.
    fn load(&self, offset: u64, number: u64, size: u64) -> io::Result<Option<(Header, Vec<u8>)>> {
        let Some(room) = size.checked_sub(offset + BLOCK_BYTES) else { return Ok(None) };
        let header = Header::read(&self.storage.bytes(offset, BLOCK_BYTES)?);
        let header = header.filter(|it| it.number == number && it.length.saturating_add(BLOCK_BYTES) <= room);
        header.map(|it| Ok((it, self.storage.bytes(offset + BLOCK_BYTES, it.length)?))).transpose()
    }

    /// Writes a record after the last, and gives the log's length with it. The header comes last, so a
    /// write that fails, as on a full disk, leaves no record.
    fn write(&mut self, batch: &Batch) -> io::Result<u64> {
        let header = Header::of(batch);
        self.reserve(header.record_bytes())?;
        self.storage.store(self.end() + BLOCK_BYTES, &batch.bytes)?;
        self.storage.store(self.end(), &header.block())?;
        Ok(self.length() + header.record_bytes())
    }

    fn reserve(&mut self, bytes: u64) -> io::Result<()> {
        let needed = self.end() + bytes + BLOCK_BYTES;
        if needed <= self.receipt.size {
            return Ok(());
        }
        let size = needed.next_multiple_of(GROWTH_BYTES.max(needed.next_power_of_two() / 8));
        self.storage.resize(size)?;
        self.sync()?;
        self.note(Receipt { size, ..self.receipt })
    }

    fn note(&mut self, receipt: Receipt) -> io::Result<()> {
        receipt.store(&*self.storage)?;
        self.receipt = receipt;
        Ok(())
    }

    fn sync(&mut self) -> io::Result<()> {
        self.storage.sync().inspect_err(|_| self.is_settled = false)
    }
}
