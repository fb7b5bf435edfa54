//! Working on a thread of the host's, whose signal mask and stack are not ours to choose.
#![allow(unsafe_code)]

use std::io;
use std::mem::MaybeUninit;

use super::thread::block;

/// Several times what a job file at the nesting limit needs in a debug build.
const LARGE_STACK_BYTES: usize = 8 << 20;

/// Runs `work` on a thread with a large stack and no signals, and waits for it.
pub(crate) fn with_large_stack<T: Send>(work: impl FnOnce() -> T + Send) -> io::Result<T> {
    std::thread::scope(|scope| {
        let builder = std::thread::Builder::new().name("fleetcore-read".into()).stack_size(LARGE_STACK_BYTES);
        let thread = block().and_then(|_blocked| builder.spawn_scoped(scope, work))?;
        Ok(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

/// Until it is dropped, this thread's writes to a closed pipe fail with `EPIPE` and raise nothing.
/// It holds the signal's set, unless the host had the signal blocked itself.
pub(crate) struct NoSigpipe(Option<libc::sigset_t>);

impl NoSigpipe {
    pub(crate) fn new() -> Self {
        let (mut set, mut previous) = (MaybeUninit::zeroed(), MaybeUninit::zeroed());
        // SAFETY: all zeroes is a valid set, and both outlive the calls.
        unsafe {
            libc::sigemptyset(set.as_mut_ptr());
            libc::sigaddset(set.as_mut_ptr(), libc::SIGPIPE);
            let blocked = libc::pthread_sigmask(libc::SIG_BLOCK, set.as_ptr(), previous.as_mut_ptr()) == 0;
            let is_ours = blocked && libc::sigismember(previous.as_ptr(), libc::SIGPIPE) == 0;
            Self(is_ours.then(|| set.assume_init()))
        }
    }
}

impl Drop for NoSigpipe {
    fn drop(&mut self) {
        let Some(set) = &self.0 else { return };
        discard_pending(set);
        // SAFETY: the set is initialised, and the old mask may be null.
        unsafe { libc::pthread_sigmask(libc::SIG_UNBLOCK, set, std::ptr::null_mut()) };
    }
}

#[cfg(not(target_vendor = "apple"))]
fn discard_pending(set: &libc::sigset_t) {
    // SAFETY: all zeroes is no time at all, the set is initialised, and the details may be null.
    while unsafe { libc::sigtimedwait(set, std::ptr::null_mut(), &std::mem::zeroed()) } < 0
        && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
    {}
}

#[cfg(target_vendor = "apple")]
fn discard_pending(set: &libc::sigset_t) {
    let mut pending = 0;
    // SAFETY: both sets are initialised, and the wait is for a signal that is there already.
    unsafe {
        if libc::sigpending(&mut pending) == 0 && libc::sigismember(&pending, libc::SIGPIPE) == 1 {
            libc::sigwait(set, &mut 0);
        }
    }
}
