//! Writing one output to numbered files. The task can write to their directory, so no name in it is trusted.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::PathBuf;

use super::sys;

/// A file ends with the first line that ends this near to its limit, so that shorter lines stay whole.
const LINE_BYTES: u64 = 16 << 10;
/// What logs leave free of their disk, or a quarter of it if that is less. The store may be there too, and
/// a task cannot be stopped while that is full.
const RESERVE_BYTES: u64 = 256 << 20;

#[derive(Clone, Copy, Default)]
pub(super) struct Limits {
    pub(super) files: u32,
    pub(super) file_mib: u32,
}

pub(super) struct Log {
    directory: PathBuf,
    /// The files' names, without the number.
    prefix: String,
    /// The numbers of the files that are kept.
    numbers: BTreeSet<u64>,
    /// The last of them, unless that is complete.
    file: Option<File>,
}

impl Log {
    /// Goes on where an earlier run of the task left off.
    pub(super) fn open(directory: PathBuf, prefix: String, limits: Limits) -> Self {
        let entries = fs::read_dir(&directory).into_iter().flatten().flatten();
        let numbers = entries.filter_map(|it| it.file_name().to_str()?.strip_prefix(&prefix)?.parse().ok());
        let numbers = numbers.filter(|&number| number < u64::MAX / 2).collect();
        let mut log = Self { directory, prefix, numbers, file: None };
        log.file = log.numbers.last().and_then(|&last| {
            let mut options = File::options();
            let file =
                options.append(true).custom_flags(sys::O_NOFOLLOW | sys::O_NONBLOCK).open(log.path(last));
            file.ok().filter(|file| file.metadata().is_ok_and(|it| it.is_file() && it.nlink() == 1))
        });
        // Whoever follows the files finds one from the start.
        if limits.files > 0 {
            let _ = log.current();
        }
        log
    }

    /// What cannot be written is dropped, since the task must not wait for room.
    pub(super) fn write(&mut self, mut bytes: &[u8], mut limits: Limits) {
        if sys::disk(&self.directory).is_ok_and(|disk| disk.free < RESERVE_BYTES.min(disk.size / 4)) {
            limits = Limits { files: limits.files.min(2), file_mib: 1 };
        }
        while !bytes.is_empty() && limits.files > 0 {
            let written = self.write_some(bytes, u64::from(limits.file_mib.max(1)) << 20);
            while self.numbers.len() > limits.files as usize
                && let Some(oldest) = self.numbers.pop_first()
            {
                let _ = fs::remove_file(self.path(oldest));
            }
            let Ok(count) = written else { return };
            bytes = &bytes[count..];
        }
    }

    /// Writes what belongs in the current file, and says how much that was.
    fn write_some(&mut self, bytes: &[u8], limit: u64) -> io::Result<usize> {
        let file = self.current()?;
        let metadata = file.metadata()?;
        // The task may have removed the file.
        let room = if metadata.nlink() == 0 { 0 } else { limit.saturating_sub(metadata.len()) };
        let fitting = &bytes[..room.min(bytes.len() as u64) as usize];
        let near = room.saturating_sub(LINE_BYTES).min(fitting.len() as u64) as usize;
        let end = fitting[near..].iter().position(|&byte| byte == b'\n').map(|at| near + at + 1);
        let count = end.unwrap_or(fitting.len());
        file.write_all(&bytes[..count])?;
        if end.is_some() || count as u64 == room {
            self.file = None;
        }
        Ok(count)
    }

    fn current(&mut self) -> io::Result<&mut File> {
        if let Some(file) = self.file.take() {
            return Ok(self.file.insert(file));
        }
        let mut number = self.numbers.last().map_or(0, |last| last + 1);
        let file = loop {
            match File::options().append(true).create_new(true).open(self.path(number)) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
                file => break file?,
            }
        };
        self.numbers.insert(number);
        // The allocation's other tasks may read it, whatever the umask.
        let _ = file.set_permissions(Permissions::from_mode(0o644));
        Ok(self.file.insert(file))
    }

    fn path(&self, number: u64) -> PathBuf {
        self.directory.join(format!("{}{number}", self.prefix))
    }
}
