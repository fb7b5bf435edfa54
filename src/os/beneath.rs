//! Calls on the entries of an open directory. None follows a link, and each takes one name, not a path.
#![allow(unsafe_code)]

use std::ffi::{CString, OsStr, OsString};
use std::fs::{File, Permissions};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use libc::c_int;

/// An open directory. It stays the same one whatever is renamed or replaced.
#[derive(Debug)]
pub(crate) struct Directory(File);

impl Directory {
    /// Links on the way to `path` are followed.
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        File::options().read(true).custom_flags(libc::O_DIRECTORY).open(path).map(Self)
    }

    pub(crate) fn as_file(&self) -> &File {
        &self.0
    }

    pub(crate) fn child(&self, name: &OsStr) -> io::Result<Self> {
        self.open_at(name, libc::O_RDONLY | libc::O_DIRECTORY).map(Self)
    }

    /// Makes a directory with exactly `mode`, whatever the umask. It fails if the name is taken.
    pub(crate) fn create_child(&self, name: &OsStr, mode: u32) -> io::Result<Self> {
        let text = entry(name)?;
        // SAFETY: the name ends in a zero and outlives the call.
        checked(unsafe { libc::mkdirat(self.0.as_raw_fd(), text.as_ptr(), 0o700) })?;
        let child = self.child(name)?;
        child.0.set_permissions(Permissions::from_mode(mode))?;
        Ok(child)
    }

    /// Opens a regular file for reading. Anything else is an error, and does not block.
    pub(crate) fn open_file(&self, name: &OsStr) -> io::Result<File> {
        let file = self.open_at(name, libc::O_RDONLY | libc::O_NONBLOCK | libc::O_NOCTTY)?;
        if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("it is not a regular file")) }
    }

    /// Makes a file that only this user may read. It fails if the name is taken.
    pub(crate) fn create_file(&self, name: &OsStr) -> io::Result<File> {
        self.open_at(name, libc::O_RDWR | libc::O_CREAT | libc::O_EXCL)
    }

    /// Where `name` leads, if it is a symbolic link.
    pub(crate) fn link_target(&self, name: &OsStr) -> Option<OsString> {
        let (name, mut target) = (entry(name).ok()?, vec![0u8; libc::PATH_MAX as usize]);
        // SAFETY: the name ends in a zero, and the pointer and the length describe `target`.
        let length = unsafe {
            libc::readlinkat(self.0.as_raw_fd(), name.as_ptr(), target.as_mut_ptr().cast(), target.len())
        };
        target.truncate(length.try_into().ok()?);
        Some(OsString::from_vec(target))
    }

    pub(crate) fn create_symlink(&self, name: &OsStr, target: &OsStr) -> io::Result<()> {
        let (name, target) = (entry(name)?, CString::new(target.as_bytes())?);
        // SAFETY: both strings end in a zero and outlive the call.
        checked(unsafe { libc::symlinkat(target.as_ptr(), self.0.as_raw_fd(), name.as_ptr()) }).map(drop)
    }

    /// Replaces `to`, unless that is a directory.
    pub(crate) fn rename(&self, from: &OsStr, to: &OsStr) -> io::Result<()> {
        let (from, to, own) = (entry(from)?, entry(to)?, self.0.as_raw_fd());
        // SAFETY: both names end in a zero and outlive the call.
        checked(unsafe { libc::renameat(own, from.as_ptr(), own, to.as_ptr()) }).map(drop)
    }

    /// Removes anything but a directory.
    pub(crate) fn remove(&self, name: &OsStr) -> io::Result<()> {
        let name = entry(name)?;
        // SAFETY: the name ends in a zero and outlives the call.
        checked(unsafe { libc::unlinkat(self.0.as_raw_fd(), name.as_ptr(), 0) }).map(drop)
    }

    fn open_at(&self, name: &OsStr, flags: c_int) -> io::Result<File> {
        let (name, flags) = (entry(name)?, flags | libc::O_NOFOLLOW | libc::O_CLOEXEC);
        // SAFETY: the name ends in a zero and outlives the call.
        let fd = checked(unsafe { libc::openat(self.0.as_raw_fd(), name.as_ptr(), flags, 0o600) })?;
        // SAFETY: nothing else owns the descriptor that the call returned.
        Ok(unsafe { File::from_raw_fd(fd) })
    }
}

fn entry(name: &OsStr) -> io::Result<CString> {
    if name == ".." || name.as_bytes().contains(&b'/') {
        return Err(io::Error::other(format!("{name:?} is not the name of a file")));
    }
    Ok(CString::new(name.as_bytes())?)
}

fn checked(result: c_int) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
