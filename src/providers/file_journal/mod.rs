//! A journal in one file.

mod disk;
mod receipt;
mod recovery;
mod tables;
#[cfg(test)]
mod tests;

use std::fmt;
use std::fs::{File, Permissions, TryLockError};
use std::io::{self, Read};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use redb::StorageBackend;

use self::disk::{CopyOnWrite, Disk, HeaderLast, Locked, PREAMBLE_BYTES, Storage};
use self::receipt::{Damage, Receipt};
pub use self::recovery::Recovery;
use self::tables::{Tables, catch_panic};
use super::journal_rules::{append_refusal, may_trim};
use crate::model::{Error, Result};
use crate::ports::{Appended, Batch, Head, Journal, PortError};

/// The file's first line is this and the format's number.
const FORMAT_PREFIX: &str = "fleetcore journal, format ";
const FORMAT: u32 = 1;
/// The first line until the database exists. Such a file holds nothing, and is made again.
const UNFINISHED: &str = "unfinished fleetcore journal";

/// A [`Journal`] in one file, on redb. An append costs one sync, and another if it is large or
/// grows the file.
///
/// The file is locked until the journal is dropped. After a failed write, such as on a full disk,
/// the journal recovers by itself at the next call.
pub struct FileJournal {
    path: PathBuf,
    state: Mutex<State>,
}

struct State {
    disk: Arc<Disk>,
    /// `None` after a failure, since redb must then be reopened.
    tables: Option<Tables>,
    /// `None` while a commit is in doubt.
    head: Option<Head>,
}

impl FileJournal {
    /// Opens the journal at `path`, or creates it if the file is missing or empty. Only the file's
    /// owner may then read or write it.
    ///
    /// # Errors
    /// [`Error::Journal`] with the cause. A file that is foreign, damaged, of a newer format or open
    /// in another engine is left as it was. So is one that lacks a batch that was acknowledged.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::open_file(path)
            .map_err(|cause| Error::Journal(format!("cannot open the journal {path:?}: {cause}")))
    }

    /// Reads what is left in a file that [`open`](Self::open) refuses as damaged, and changes nothing.
    /// [Import](crate::Builder::import) the result into a new journal.
    ///
    /// # Errors
    /// [`Error::Journal`] if the file cannot be read, is open in an engine, or has no readable batch.
    pub fn recover(path: impl AsRef<Path>) -> Result<Recovery> {
        let path = path.as_ref();
        let read = || {
            // Opening a pipe would wait for its writer.
            let file = lock(File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?)?;
            let mut bytes = Vec::new();
            (&file.0).read_to_end(&mut bytes)?;
            recovery::recover(&bytes, &Receipt::load(&file)?).map_err(io::Error::other)
        };
        read().map_err(|cause| Error::Journal(format!("cannot recover the journal {path:?}: {cause}")))
    }

    fn open_file(path: &Path) -> io::Result<Self> {
        let file =
            File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)?;
        let metadata = file.metadata()?;
        let journal = Self::on(path, Box::new(lock(file.try_clone()?)?))?;
        if metadata.permissions().mode() & 0o077 != 0 {
            file.set_permissions(Permissions::from_mode(0o600))?;
        }
        if metadata.len() == 0
            && let Some(directory) = path.canonicalize()?.parent()
        {
            File::open(directory)?.sync_all()?;
        }
        Ok(journal)
    }

    fn on(path: &Path, storage: Box<dyn Storage>) -> io::Result<Self> {
        let is_blank = is_blank(&*storage)?;
        let receipt = if is_blank { Receipt::default() } else { Receipt::load(&*storage)? };
        let disk = Disk::new(storage, receipt.synced);
        if is_blank {
            create(&disk)?;
        }
        check(&disk, &receipt)?;
        let mut state = State { disk, tables: None, head: None };
        state.head().map_err(io::Error::other)?;
        Ok(Self { path: path.into(), state: Mutex::new(state) })
    }

    fn describe(&self, error: &redb::Error) -> String {
        format!("the journal {:?} failed: {error}", self.path)
    }

    fn failed(&self, error: redb::Error) -> PortError {
        PortError::Failed(self.describe(&error))
    }
}

fn lock(file: File) -> io::Result<Locked> {
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    file.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => io::Error::other("another engine has it open"),
        TryLockError::Error(error) => error,
    })?;
    Ok(Locked(file))
}

/// Fails, without writing, unless the database is sound and has all that may have been acknowledged.
fn check(disk: &Arc<Disk>, receipt: &Receipt) -> io::Result<()> {
    let damaged = |cause: String| {
        io::Error::other(format!("it is damaged: {cause}. Restore a backup, or recover what is left in it"))
    };
    let head =
        catch_panic(|| Tables::verify(CopyOnWrite::new(disk)?)?.head()).map_err(|error| match error {
            redb::Error::Io(error) if error.raw_os_error().is_some() => error,
            error if receipt.synced.number == 0 => damaged(error.to_string()),
            error => {
                damaged(format!("its batches up to {} cannot all be read: {error}", receipt.synced.number))
            }
        })?;
    let lacks = |due: Head| (head.epoch, head.number) < (due.epoch, due.number);
    let missing = |due: Head| match due.number > head.number {
        true => damaged(format!("it ends at batch {}, and batch {} is missing", head.number, due.number)),
        false => damaged(format!("the claim of epoch {} is missing", due.epoch)),
    };
    if lacks(receipt.synced) {
        return Err(missing(receipt.synced));
    }
    let Some(next) = receipt.next.as_ref().filter(|next| lacks(next.head)) else { return Ok(()) };
    match next.damage(&*disk.storage)? {
        Damage::Torn => Ok(()),
        Damage::Cut => Err(missing(next.head)),
        // A torn commit can be one bit short too, and completing it is right either way.
        Damage::Bit { offset, byte } => {
            let mended = catch_panic(|| {
                let copy = CopyOnWrite::new(disk)?;
                copy.write(offset.saturating_sub(PREAMBLE_BYTES), &[byte]).map_err(io::Error::other)?;
                Tables::verify(copy)?.head()
            });
            if mended.is_ok_and(|head| head == next.head) {
                disk.storage.store(offset, &[byte])
            } else {
                Ok(())
            }
        }
    }
}

/// Whether the file holds no journal yet. It is an error if it holds anything else than one of ours.
fn is_blank(storage: &dyn Storage) -> io::Result<bool> {
    let mut preamble = vec![0; storage.size()?.min(PREAMBLE_BYTES) as usize];
    storage.load(0, &mut preamble)?;
    let text = String::from_utf8_lossy(&preamble);
    let line = text.lines().next().unwrap_or(UNFINISHED);
    match line.strip_prefix(FORMAT_PREFIX).map(str::parse::<u32>) {
        _ if line == UNFINISHED => Ok(true),
        Some(Ok(FORMAT)) => Ok(false),
        Some(Ok(format)) if format > FORMAT => Err(io::Error::other(format!(
            "it has format {format}, from a newer fleetcore; this one reads format {FORMAT}"
        ))),
        Some(_) => Err(io::Error::other("it is damaged: its format is unreadable")),
        None => Err(io::Error::other("it is not a fleetcore journal")),
    }
}

fn create(disk: &Arc<Disk>) -> io::Result<()> {
    let mark = |line: &str| {
        let mut preamble = format!("{line}\n").into_bytes();
        preamble.resize(PREAMBLE_BYTES as usize, 0);
        disk.storage.store(0, &preamble)?;
        disk.storage.sync()
    };
    disk.storage.resize(0)?;
    mark(UNFINISHED)?;
    catch_panic(|| Tables::open(HeaderLast::new(disk))?.advance(Head::default(), None))
        .map_err(io::Error::other)?;
    mark(&format!("{FORMAT_PREFIX}{FORMAT}"))
}

impl State {
    /// Runs `work` on the database, which is opened first if need be, and closed if `work` fails.
    fn with_tables<T>(
        &mut self,
        work: impl FnOnce(&Tables) -> Result<T, redb::Error>,
    ) -> Result<T, redb::Error> {
        catch_panic(|| {
            let tables = match self.tables.take() {
                Some(tables) => tables,
                None => {
                    if self.head.is_none() {
                        self.disk.settle()?;
                    }
                    Tables::open(HeaderLast::new(&self.disk))?
                }
            };
            self.disk.take_header_written();
            let result = work(&tables)?;
            self.tables = Some(tables);
            Ok(result)
        })
    }

    fn head(&mut self) -> Result<Head, redb::Error> {
        if let Some(head) = self.head {
            return Ok(head);
        }
        let head = self.with_tables(Tables::head)?;
        self.disk.acknowledge(head)?;
        Ok(*self.head.insert(head))
    }

    /// Commits a new head. On failure, `self.head` is `None` unless the commit surely did not happen.
    fn advance(&mut self, head: Head, batch: Option<&Batch>) -> Result<(), redb::Error> {
        self.with_tables(|_| Ok(()))?;
        self.disk.announce(Some(head));
        let result = self.with_tables(|tables| tables.advance(head, batch));
        self.disk.announce(None);
        let result = result.and_then(|()| Ok(self.disk.acknowledge(head)?));
        if result.is_ok() {
            self.head = Some(head);
        } else if self.disk.take_header_written() {
            self.head = None;
        }
        result
    }
}

impl Drop for State {
    fn drop(&mut self) {
        // Closing commits once more. If that fails, the next opening recovers as after a crash.
        let _ = catch_panic(|| Ok(self.tables.take().map(drop)));
    }
}

impl fmt::Debug for FileJournal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FileJournal").field(&self.path).finish()
    }
}

impl Journal for FileJournal {
    fn claim(&self) -> Result<Head, PortError> {
        let mut state = self.state.lock();
        let mut head = state.head().map_err(|error| self.failed(error))?;
        head.epoch += 1;
        state.advance(head, None).map_err(|error| self.failed(error))?;
        Ok(head)
    }

    fn head(&self) -> Result<Head, PortError> {
        self.state.lock().head().map_err(|error| self.failed(error))
    }

    fn read(&self, from: u64) -> Result<Vec<Batch>, PortError> {
        let mut state = self.state.lock();
        state.head().map_err(|error| self.failed(error))?;
        state
            .with_tables(|tables| tables.read(from))
            // Reopening writes, which a full disk may not allow.
            .or_else(|_| catch_panic(|| Tables::open(CopyOnWrite::new(&state.disk)?)?.read(from)))
            .map_err(|error| self.failed(error))
    }

    fn append(&self, batch: &Batch) -> Appended {
        let mut state = self.state.lock();
        match state.head().map(|head| append_refusal(head, batch)) {
            Ok(None) => {}
            Ok(Some(append_refusal)) => return append_refusal,
            // The batch in doubt may be this very one.
            Err(error) => return Appended::Unknown(self.describe(&error)),
        }
        match state.advance(Head::new(batch.epoch, batch.number), Some(batch)) {
            Ok(()) => Appended::Committed,
            Err(error) if state.head.is_some() => Appended::Refused(self.describe(&error)),
            Err(error) => Appended::Unknown(self.describe(&error)),
        }
    }

    fn trim(&self, epoch: u64, before: u64) -> Result<(), PortError> {
        loop {
            let mut state = self.state.lock();
            may_trim(state.head().map_err(|error| self.failed(error))?, epoch)?;
            let trimmed = state.with_tables(|tables| tables.trim_some(before));
            if trimmed.is_err() && state.disk.take_header_written() {
                // Later commits would rest on this one's pages, so they must be settled first.
                state.head = None;
            }
            if trimmed.map_err(|error| self.failed(error))? {
                return Ok(());
            }
            MutexGuard::unlock_fair(state);
        }
    }
}
