//! A journal in one file.

mod format_1;
mod layout;
mod log;
mod recovery;
mod storage;
#[cfg(test)]
mod tests;

use std::fmt;
use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use self::layout::{Format, PREAMBLE_BYTES};
use self::log::{Log, Sweep};
pub use self::recovery::Recovery;
use self::storage::{Locked, Storage};
use super::journal_rules::{append_refusal, may_trim, page};
use crate::model::{Error, Result};
use crate::ports::{Appended, Batch, Head, Journal, PortError};

/// A [`Journal`] in one file, as a log with checksums. An append costs one sync, and another if it is
/// large or grows the file.
///
/// The file is locked until the journal is dropped. After a failed write, such as on a full disk,
/// the journal recovers by itself at the next call.
pub struct FileJournal {
    path: PathBuf,
    log: Mutex<Log>,
    /// Held for a whole trim, which lets go of the log between its steps.
    trimming: Mutex<()>,
}

impl FileJournal {
    /// Opens the journal at `path`, or creates it if the file is missing or empty. Only the file's
    /// owner may then read or write it. A file that fleetcore 0.1.0 wrote is converted.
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
            let file = Locked::new(File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?)?;
            recovery::recover(&file.bytes(0, file.size()?)?).map_err(io::Error::other)
        };
        read().map_err(|cause| Error::Journal(format!("cannot recover the journal {path:?}: {cause}")))
    }

    fn open_file(path: &Path) -> io::Result<Self> {
        let file = File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path);
        let file = file.map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => io::Error::other("its folder does not exist"),
            _ => error,
        })?;
        let metadata = file.metadata()?;
        let journal = Self::on(path, Arc::new(Locked::new(file.try_clone()?)?))?;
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

    fn on(path: &Path, storage: Arc<dyn Storage>) -> io::Result<Self> {
        let log = match Format::of(&storage.bytes(0, storage.size()?.min(PREAMBLE_BYTES))?)? {
            Format::Blank => Log::create(storage),
            Format::Database => format_1::convert(storage),
            Format::Log => Log::open(storage),
        };
        Ok(Self { path: path.into(), log: Mutex::new(log?), trimming: Mutex::new(()) })
    }

    fn describe(&self, error: &io::Error) -> String {
        format!("the journal {:?} failed: {error}", self.path)
    }

    fn failed(&self, error: io::Error) -> PortError {
        PortError::Failed(self.describe(&error))
    }

    /// The log, with nothing in doubt.
    fn settled(&self) -> io::Result<MutexGuard<'_, Log>> {
        let mut log = self.log.lock();
        log.settle().map(|()| log)
    }
}

fn damaged(cause: impl fmt::Display) -> io::Error {
    io::Error::other(format!("it is damaged: {cause}. Restore a backup, or recover what is left in it"))
}

impl fmt::Debug for FileJournal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FileJournal").field(&self.path).finish()
    }
}

impl Journal for FileJournal {
    fn claim(&self) -> Result<Head, PortError> {
        self.settled().and_then(|mut log| log.claim()).map_err(|error| self.failed(error))
    }

    fn head(&self) -> Result<Head, PortError> {
        self.settled().map(|log| log.head()).map_err(|error| self.failed(error))
    }

    fn read(&self, from: u64) -> Result<Vec<Batch>, PortError> {
        self.settled().and_then(|log| page(log.batches(from))).map_err(|error| self.failed(error))
    }

    fn append(&self, batch: &Batch) -> Appended {
        let mut log = match self.settled() {
            Ok(log) => log,
            // The batch in doubt may be this very one.
            Err(error) => return Appended::Unknown(self.describe(&error)),
        };
        append_refusal(log.head(), batch).unwrap_or_else(|| match log.append(batch) {
            Ok(()) => Appended::Committed,
            Err(error) if log.is_settled() => Appended::Refused(self.describe(&error)),
            Err(error) => Appended::Unknown(self.describe(&error)),
        })
    }

    fn trim(&self, epoch: u64, before: u64) -> Result<(), PortError> {
        let (_alone, failed) = (self.trimming.lock(), |error| self.failed(error));
        let mut log = self.settled().map_err(failed)?;
        may_trim(log.head(), epoch)?;
        log.forget(before).map_err(failed)?;
        let mut sweep = Sweep::default();
        while !log.sweep(&mut sweep).map_err(failed)? {
            MutexGuard::bump(&mut log);
        }
        Ok(())
    }
}
