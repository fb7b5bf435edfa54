//! Threads that leave signals to the host.
//!
//! Our threads block every asynchronous signal. But a process inherits the mask of the thread that
//! starts it, and no hook runs in the child of `posix_spawn` or `vfork`. So while one of our threads
//! runs the host's code, it has the mask of the host's thread that it descends from. An empty mask
//! would not do: a signal that the host blocks, to take it with `sigwait`, would kill the process.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::io;
use std::mem::MaybeUninit;
use std::thread::{Builder, JoinHandle};

/// Signals that a thread raises by its own fault. Blocking them would hide a crash from the host's
/// handlers.
const SYNCHRONOUS: [libc::c_int; 7] =
    [libc::SIGABRT, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGSEGV, libc::SIGSYS, libc::SIGTRAP];

/// Signals that a failed write raises. While they are blocked, the write only returns its error.
const OF_WRITES: [libc::c_int; 2] = [libc::SIGPIPE, libc::SIGXFSZ];

/// The mask under which a thread runs the host's code.
#[derive(Clone, Copy)]
enum HostMask {
    /// The one that it has: the thread is the host's, or is in the host's code already.
    Current,
    Saved(libc::sigset_t),
    /// The host has no code for it to run.
    #[cfg(feature = "ffi")]
    Unused,
}

thread_local! {
    static HOST_MASK: Cell<HostMask> = const { Cell::new(HostMask::Current) };
}

/// Puts the thread's [`HostMask`] back when it is dropped.
struct HostMaskGuard(HostMask);

impl Drop for HostMaskGuard {
    fn drop(&mut self) {
        HOST_MASK.set(self.0);
    }
}

/// Starts a named thread that has every asynchronous signal blocked from its first instruction,
/// except in [`with_host_signals`].
///
/// The host's signals therefore go to the host's threads, and a write to a closed pipe fails with
/// `EPIPE` whatever the host does about `SIGPIPE`. No disposition changes.
pub(crate) fn spawn(name: String, run: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    // A new thread inherits its creator's mask.
    let blocked = block()?;
    let host_mask = match HOST_MASK.get() {
        HostMask::Current => HostMask::Saved(blocked.0),
        inherited => inherited,
    };
    Builder::new().name(name.replace('\0', "")).spawn(move || {
        HOST_MASK.set(host_mask);
        run();
    })
}

/// Runs the host's code with the host's signal mask, so that the threads and processes that it starts
/// inherit that. Those [of failed writes](OF_WRITES) stay blocked unless they are ignored. On a thread of
/// the host's, nothing changes.
pub(crate) fn with_host_signals<T>(run: impl FnOnce() -> T) -> T {
    let HostMask::Saved(mut mask) = HOST_MASK.get() else { return run() };
    let _outer = HostMaskGuard(HOST_MASK.replace(HostMask::Current));
    // SAFETY: all zeroes is a valid action and a valid set, and with no new action none is changed.
    let _ours = unsafe {
        let (mut action, mut ours): (libc::sigaction, libc::sigset_t) = std::mem::zeroed();
        for signal in OF_WRITES {
            libc::sigaction(signal, std::ptr::null(), &mut action);
            if action.sa_sigaction != libc::SIG_IGN {
                libc::sigaddset(&mut mask, signal);
            }
        }
        (libc::pthread_sigmask(libc::SIG_SETMASK, &mask, &mut ours) == 0).then(|| SignalMaskGuard(ours))
    };
    run()
}

/// The threads that `start` starts, and theirs in turn, never unblock a signal.
#[cfg(feature = "ffi")]
pub(crate) fn without_host_code<T>(start: impl FnOnce() -> T) -> T {
    let _outer = HostMaskGuard(HOST_MASK.replace(HostMask::Unused));
    start()
}

/// Gives the current thread this mask again when it is dropped.
pub(super) struct SignalMaskGuard(libc::sigset_t);

/// Keeps asynchronous signals from the current thread until the result is dropped.
pub(super) fn block() -> io::Result<SignalMaskGuard> {
    let mut blocked = MaybeUninit::uninit();
    let mut previous = MaybeUninit::zeroed();
    // SAFETY: `sigfillset` initialises `blocked` before it is read, and all zeroes is a valid set.
    unsafe {
        libc::sigfillset(blocked.as_mut_ptr());
        for signal in SYNCHRONOUS {
            libc::sigdelset(blocked.as_mut_ptr(), signal);
        }
        match libc::pthread_sigmask(libc::SIG_BLOCK, blocked.as_ptr(), previous.as_mut_ptr()) {
            0 => Ok(SignalMaskGuard(previous.assume_init())),
            error => Err(io::Error::from_raw_os_error(error)),
        }
    }
}

impl Drop for SignalMaskGuard {
    fn drop(&mut self) {
        // SAFETY: the set is initialised, and the old mask may be null.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, std::ptr::null_mut()) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_blocked(signal: libc::c_int) -> bool {
        let current = block().unwrap();
        // SAFETY: the set is initialised.
        unsafe { libc::sigismember(&current.0, signal) == 1 }
    }

    #[test]
    fn only_the_new_thread_blocks_asynchronous_signals() {
        let signals = [libc::SIGPIPE, libc::SIGINT, libc::SIGCHLD, libc::SIGSEGV];
        let before = signals.map(is_blocked);
        let thread = spawn("quiet".into(), move || {
            assert_eq!(std::thread::current().name(), Some("quiet"));
            assert_eq!(signals.map(is_blocked), [true, true, true, false]);
            // A Rust program ignores SIGPIPE.
            assert_eq!(with_host_signals(|| with_host_signals(|| signals.map(is_blocked))), before);
            assert_eq!(signals.map(is_blocked), [true, true, true, false]);
        });
        thread.unwrap().join().unwrap();
        assert_eq!(signals.map(is_blocked), before);
    }
}
