//! The journal's file as redb sees it.
//!
//! The first page is ours, with the format's name and the [`Receipt`]; the database follows. Standing
//! between redb and the file lets the journal inspect a file without writing to it, keep its lock while
//! the database is reopened, and know whether a failed commit can have reached the disk.

use std::fmt::Debug;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use redb::{BackendError, StorageBackend};

use super::receipt::{Commit, Receipt, Write};
use crate::ports::Head;

/// Where the database starts in the file.
pub(super) const PREAMBLE_BYTES: u64 = 4096;

/// What the journal needs of a file.
pub(super) trait Storage: Debug + Send + Sync {
    fn size(&self) -> io::Result<u64>;
    fn resize(&self, size: u64) -> io::Result<()>;
    fn load(&self, offset: u64, out: &mut [u8]) -> io::Result<()>;
    fn store(&self, offset: u64, data: &[u8]) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
}

/// A file whose lock this process holds.
#[derive(Debug)]
pub(super) struct Locked(pub(super) File);

impl Drop for Locked {
    fn drop(&mut self) {
        // Closing is not enough: a child that has been forked shares the lock until it executes.
        let _ = self.0.unlock();
    }
}

impl Storage for Locked {
    fn size(&self) -> io::Result<u64> {
        Ok(self.0.metadata()?.len())
    }

    fn resize(&self, size: u64) -> io::Result<()> {
        self.0.set_len(size)
    }

    fn load(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        self.0.read_exact_at(out, offset)
    }

    fn store(&self, offset: u64, data: &[u8]) -> io::Result<()> {
        self.0.write_all_at(data, offset)
    }

    fn sync(&self) -> io::Result<()> {
        self.0.sync_data()
    }
}

/// The file, and what must be remembered about it from one opening of the database to the next.
#[derive(Debug)]
pub(super) struct Disk {
    pub(super) storage: Box<dyn Storage>,
    progress: Mutex<Progress>,
    header_written: AtomicBool,
}

#[derive(Debug, Default)]
struct Progress {
    /// The database's writes since the last good sync.
    unsynced: Vec<Write>,
    /// Whether the file has grown since then.
    has_grown: bool,
    /// The receipt, as it was last written.
    receipt: Receipt,
    /// Where the next commit takes the journal.
    announced: Option<Head>,
}

impl Disk {
    pub(super) fn new(storage: Box<dyn Storage>, synced: Head) -> Arc<Self> {
        let progress = Progress { receipt: Receipt { synced, next: None }, ..Progress::default() };
        Arc::new(Self { storage, progress: Mutex::new(progress), header_written: AtomicBool::new(false) })
    }

    /// Says where the next commit takes the journal, if anywhere.
    pub(super) fn announce(&self, head: Option<Head>) {
        self.progress.lock().announced = head;
    }

    /// Notes that the database is durable as far as `head`. Only then may anyone be told so. It costs
    /// a sync unless the receipt on the disk lists the commit's writes.
    pub(super) fn acknowledge(&self, head: Head) -> io::Result<()> {
        let receipt = &mut self.progress.lock().receipt;
        let is_listed = receipt.next.take().is_some_and(|next| next.head == head);
        receipt.synced = head;
        receipt.store(&*self.storage)?;
        if is_listed { Ok(()) } else { self.storage.sync() }
    }

    /// Writes the receipt that goes with the database's header.
    fn store_receipt(&self, header: &[u8]) -> io::Result<()> {
        let Progress { unsynced, has_grown, receipt, announced } = &mut *self.progress.lock();
        let writes = || unsynced.iter().copied().chain([Write::new(PREAMBLE_BYTES, header)]).collect();
        // A loss of power may undo the growth, which would then look like a cut.
        receipt.next = announced.take().filter(|_| !*has_grown).and_then(|head| Commit::new(head, writes()));
        receipt.store(&*self.storage)
    }

    /// Whether the database's header, which alone makes a commit count, may have been written since
    /// this was last asked.
    pub(super) fn take_header_written(&self) -> bool {
        self.header_written.swap(false, Ordering::SeqCst)
    }

    /// Makes durable whatever the file now reads as.
    ///
    /// After a failed sync the kernel may keep pages that it will never write, and report the next
    /// sync as good. Writing them again makes that report true.
    pub(super) fn settle(&self) -> io::Result<()> {
        let size = self.storage.size()?;
        self.progress.lock().receipt.next = None;
        for &Write { offset, length, .. } in &self.progress.lock().unsynced {
            let mut bytes = vec![0; size.saturating_sub(offset).min(length.into()) as usize];
            self.storage.load(offset, &mut bytes)?;
            self.storage.store(offset, &bytes)?;
        }
        self.sync()
    }

    fn store(&self, offset: u64, data: &[u8]) -> io::Result<()> {
        self.storage.store(PREAMBLE_BYTES + offset, data)?;
        self.progress.lock().unsynced.push(Write::new(PREAMBLE_BYTES + offset, data));
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        self.storage.sync()?;
        let mut progress = self.progress.lock();
        progress.unsynced.clear();
        progress.has_grown = false;
        Ok(())
    }

    fn resize(&self, size: u64) -> io::Result<()> {
        self.progress.lock().has_grown |= size > self.size()?;
        self.storage.resize(PREAMBLE_BYTES + size)
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.storage.size()?.saturating_sub(PREAMBLE_BYTES))
    }

    fn load(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        self.storage.load(offset.saturating_add(PREAMBLE_BYTES), out)
    }
}

/// Copies into `out`, which holds the bytes from `offset`, the part of a write that falls in it.
fn overlay(out: &mut [u8], offset: u64, (at, data): (u64, &[u8])) {
    let start = offset.max(at);
    let end = (offset + out.len() as u64).min(at + data.len() as u64);
    if start < end {
        out[(start - offset) as usize..(end - offset) as usize]
            .copy_from_slice(&data[(start - at) as usize..(end - at) as usize]);
    }
}

/// Writes to the file, but holds the database's header back until the sync. A commit that fails
/// before then, as on a full disk, has therefore left no trace that recovery could follow.
#[derive(Debug)]
pub(super) struct HeaderLast {
    disk: Arc<Disk>,
    header: Mutex<Vec<u8>>,
}

impl HeaderLast {
    pub(super) fn new(disk: &Arc<Disk>) -> Self {
        Self { disk: disk.clone(), header: Mutex::default() }
    }
}

impl StorageBackend for HeaderLast {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.disk.size()?)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        self.disk.load(offset, out)?;
        overlay(out, offset, (0, &self.header.lock()));
        Ok(())
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        Ok(self.disk.resize(len)?)
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        let header = std::mem::take(&mut *self.header.lock());
        if !header.is_empty() {
            self.disk.store_receipt(&header)?;
            self.disk.header_written.store(true, Ordering::SeqCst);
            self.disk.store(0, &header)?;
        }
        Ok(self.disk.sync()?)
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        if offset != 0 {
            return Ok(self.disk.store(offset, data)?);
        }
        let mut header = self.header.lock();
        let replaced = header.len().min(data.len());
        header.splice(..replaced, data.iter().copied());
        Ok(())
    }
}

/// Reads the file and keeps every write in memory, so that even crash recovery leaves it untouched.
#[derive(Debug)]
pub(super) struct CopyOnWrite {
    disk: Arc<Disk>,
    changes: Mutex<Changes>,
}

#[derive(Debug)]
struct Changes {
    size: u64,
    /// How much of the file has never been cut off.
    kept: u64,
    writes: Vec<(u64, Vec<u8>)>,
}

impl CopyOnWrite {
    pub(super) fn new(disk: &Arc<Disk>) -> io::Result<Self> {
        let size = disk.size()?;
        Ok(Self { disk: disk.clone(), changes: Mutex::new(Changes { size, kept: size, writes: Vec::new() }) })
    }
}

impl StorageBackend for CopyOnWrite {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.changes.lock().size)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let changes = self.changes.lock();
        if offset.saturating_add(out.len() as u64) > changes.size {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
        let (old, new) = out.split_at_mut(out.len().min(changes.kept.saturating_sub(offset) as usize));
        self.disk.load(offset, old)?;
        new.fill(0);
        for (at, data) in &changes.writes {
            overlay(out, offset, (*at, data));
        }
        Ok(())
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        let mut changes = self.changes.lock();
        changes.size = len;
        changes.kept = changes.kept.min(len);
        for (at, data) in &mut changes.writes {
            data.truncate(len.saturating_sub(*at) as usize);
        }
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.changes.lock().writes.push((offset, data.to_vec()));
        Ok(())
    }
}
