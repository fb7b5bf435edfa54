//! The system's users.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int};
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
