//! Connecting to a Unix socket without waiting for its server.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::net::UnixStream;

/// The longest path of a socket, on every system.
pub(crate) const MAX_PATH_BYTES: usize = 103;

/// If the server has stopped accepting and its queue is full, this fails where `std` would block for good.
pub(crate) fn connect(path: &str) -> io::Result<UnixStream> {
    #[cfg(target_os = "linux")]
    const KIND: libc::c_int = libc::SOCK_STREAM | libc::SOCK_CLOEXEC;
    #[cfg(not(target_os = "linux"))]
    const KIND: libc::c_int = libc::SOCK_STREAM;

    if path.len() > MAX_PATH_BYTES {
        return Err(io::ErrorKind::InvalidFilename.into());
    }
    // SAFETY: the call takes no pointers, and nothing else owns the descriptor that it returns.
    let stream = unsafe {
        match libc::socket(libc::AF_UNIX, KIND, 0) {
            -1 => return Err(io::Error::last_os_error()),
            fd => UnixStream::from_raw_fd(fd),
        }
    };
    stream.set_nonblocking(true)?;
    // SAFETY: all zeroes is a valid socket address, the path leaves its last byte zero, and it is passed with its size.
    let result = unsafe {
        let mut raw: libc::sockaddr_un = std::mem::zeroed();
        raw.sun_family = libc::AF_UNIX as _;
        raw.sun_path.iter_mut().zip(path.bytes()).for_each(|(place, byte)| *place = byte as _);
        libc::connect(stream.as_raw_fd(), (&raw const raw).cast(), size_of_val(&raw) as _)
    };
    if result < 0 {
        return Err(io::Error::last_os_error());
    }
    stream.set_nonblocking(false).map(|()| stream)
}
