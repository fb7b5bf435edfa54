//! Waiting on many descriptors, at a cost that follows those that are ready.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

use super::poll::Interest;

/// Descriptors under tokens of the caller's choice. Each is announced once for each `watch`, so one that is
/// no longer wanted needs no removal: it can cause one needless look at most.
pub(crate) struct Readiness(#[cfg_attr(not(target_os = "linux"), expect(dead_code))] OwnedFd);

#[cfg(target_os = "linux")]
impl Readiness {
    pub(crate) fn new() -> io::Result<Self> {
        // SAFETY: the call takes no pointers, and nothing else owns the descriptor that it returns.
        unsafe {
            match libc::epoll_create1(libc::EPOLL_CLOEXEC) {
                -1 => Err(io::Error::last_os_error()),
                fd => Ok(Self(std::os::fd::FromRawFd::from_raw_fd(fd))),
            }
        }
    }

    /// Has `wait` give `token` when `interest` is ready or has failed.
    pub(crate) fn watch(&self, interest: Interest<'_>, token: u64) -> io::Result<()> {
        use std::os::fd::AsRawFd;

        let (fd, events) = match interest {
            Interest::Read(fd) => (fd, libc::EPOLLIN),
            Interest::Write(fd) => (fd, libc::EPOLLOUT),
        };
        let mut event = libc::epoll_event { events: (events | libc::EPOLLONESHOT) as u32, u64: token };
        let mut control = |operation| {
            // SAFETY: the pointer is to a local, and both descriptors are open.
            unsafe { libc::epoll_ctl(self.0.as_raw_fd(), operation, fd.as_raw_fd(), &mut event) == 0 }
        };
        let is_watched = control(libc::EPOLL_CTL_MOD) || control(libc::EPOLL_CTL_ADD);
        if is_watched { Ok(()) } else { Err(io::Error::last_os_error()) }
    }

    /// Waits until something is ready or `timeout` has passed. What it leaves out, the next call gives.
    pub(crate) fn wait(&self, timeout: Option<Duration>) -> io::Result<Vec<u64>> {
        use std::os::fd::AsRawFd;

        let mut events = [libc::epoll_event { events: 0, u64: 0 }; 1024];
        let millis =
            timeout.map_or(-1, |time| time.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(i32::MAX));
        // SAFETY: the pointer and the length describe `events`.
        let count =
            unsafe { libc::epoll_wait(self.0.as_raw_fd(), events.as_mut_ptr(), events.len() as _, millis) };
        match usize::try_from(count).map_err(|_| io::Error::last_os_error()) {
            Ok(count) => Ok(events[..count].iter().map(|event| event.u64).collect()),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    }
}

/// The local provider builds elsewhere, but does not open.
#[cfg(not(target_os = "linux"))]
impl Readiness {
    pub(crate) fn new() -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(crate) fn watch(&self, _: Interest<'_>, _: u64) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(crate) fn wait(&self, _: Option<Duration>) -> io::Result<Vec<u64>> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
