//! The system's users.
#![allow(unsafe_code)]

use std::collections::BTreeSet;
use std::ffi::{CStr, CString, c_char, c_int};
use std::fs::File;
use std::{io, mem, ptr};

/// The kernel's limit on the groups of a process.
const MAX_GROUPS: usize = 65536;

/// A user, as the system's database has it.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct User {
    pub(crate) name: String,
    pub(crate) uid: u32,
    pub(crate) gid: u32,
    /// All of its groups.
    pub(crate) groups: Vec<u32>,
    pub(crate) home: String,
}

/// The user that this process acts as.
pub(crate) fn own_uid() -> u32 {
    // SAFETY: the call takes no pointers.
    unsafe { libc::geteuid() }
}

/// Closes `directory` to all but its owner and `uids`, who may only pass through it.
#[cfg(target_os = "linux")]
pub(crate) fn let_through(directory: &File, uids: &BTreeSet<u32>) -> io::Result<()> {
    // The kernel's form of an access control list: a version, then a tag, permissions and an id for each entry.
    const VERSION: u32 = 2;
    let [owner, user, group, mask, others] = [0x01u16, 0x02, 0x04, 0x10, 0x20];
    let users = uids.iter().map(|&uid| (user, 0o1, uid));
    let rest = [(group, 0, u32::MAX), (mask, 0o1, u32::MAX), (others, 0, u32::MAX)];
    let mut list = Vec::from(VERSION.to_le_bytes());
    for (tag, permissions, id) in [(owner, 0o7u16, u32::MAX)].into_iter().chain(users).chain(rest) {
        list.extend([tag, permissions].map(u16::to_le_bytes).as_flattened());
        list.extend(id.to_le_bytes());
    }
    let (fd, name) = (std::os::fd::AsRawFd::as_raw_fd(directory), c"system.posix_acl_access");
    // SAFETY: the name is terminated, and the pointer and the length describe `list`.
    match unsafe { libc::fsetxattr(fd, name.as_ptr(), list.as_ptr().cast(), list.len(), 0) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn let_through(_: &File, _: &BTreeSet<u32>) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

impl User {
    /// The user with this name or number, if there is one.
    pub(crate) fn find(name: &str) -> io::Result<Option<Self>> {
        let Ok(wanted) = CString::new(name) else { return Ok(None) };
        let mut buffer: Vec<c_char> = vec![0; 1 << 16];
        // SAFETY: all zeroes is a valid entry, the buffer is passed with its size, and the entry's
        // strings are read only if it was found, while they are in that buffer.
        unsafe {
            let (mut entry, mut found): (libc::passwd, _) = (mem::zeroed(), ptr::null_mut());
            let (space, size) = (buffer.as_mut_ptr(), buffer.len());
            let errno = match name.parse() {
                Ok(uid) => libc::getpwuid_r(uid, &mut entry, space, size, &mut found),
                Err(_) => libc::getpwnam_r(wanted.as_ptr(), &mut entry, space, size, &mut found),
            };
            if found.is_null() {
                return if errno == 0 { Ok(None) } else { Err(io::Error::from_raw_os_error(errno)) };
            }
            let (mut groups, mut count) = (vec![0u32; MAX_GROUPS], MAX_GROUPS as c_int);
            libc::getgrouplist(entry.pw_name, entry.pw_gid as _, groups.as_mut_ptr().cast(), &mut count);
            let text = |field| CStr::from_ptr(field).to_string_lossy().into_owned();
            Ok(Some(Self {
                name: text(entry.pw_name),
                uid: entry.pw_uid,
                gid: entry.pw_gid,
                groups: groups[..MAX_GROUPS.min(count as usize)].into(),
                home: text(entry.pw_dir),
            }))
        }
    }
}
