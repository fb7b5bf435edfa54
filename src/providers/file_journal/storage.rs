//! The journal's file, behind a trait so that tests can make it fail.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::FileExt;

/// What the journal needs of a file. A write within one sector happens whole or not at all.
pub(super) trait Storage: Send + Sync {
    fn size(&self) -> io::Result<u64>;
    fn resize(&self, size: u64) -> io::Result<()>;
    fn load(&self, offset: u64, out: &mut [u8]) -> io::Result<()>;
    fn store(&self, offset: u64, data: &[u8]) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;

    fn bytes(&self, offset: u64, length: u64) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length as usize];
        self.load(offset, &mut bytes).map(|()| bytes)
    }
}

/// A file whose lock this process holds.
pub(super) struct Locked(File);

impl Locked {
    pub(super) fn new(file: File) -> io::Result<Self> {
        if !file.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::Error::other("another engine has it open"),
            TryLockError::Error(error) => error,
        })?;
        Ok(Self(file))
    }
}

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
