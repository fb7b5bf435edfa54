//! The room on a file system.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::path::Path;

/// How much a user other than root can still write to the file system that has `path`.
pub(crate) fn free_bytes(path: &Path) -> io::Result<u64> {
    let (file, mut status) = (File::open(path)?, MaybeUninit::<libc::statvfs>::uninit());
    // SAFETY: the descriptor is open, and the structure is read only after the call has filled it in.
    let status = unsafe {
        if libc::fstatvfs(file.as_raw_fd(), status.as_mut_ptr()) != 0 {
            return Err(io::Error::last_os_error());
        }
        status.assume_init()
    };
    Ok((u128::from(status.f_bavail) * u128::from(status.f_frsize)).try_into().unwrap_or(u64::MAX))
}
