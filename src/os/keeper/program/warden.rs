//! The parent of a script that joins its task's sandbox.
//!
//! An orphan is adopted only within its own process namespace, so the keeper would lose a script's daemons to the
//! sandbox. The warden is inside: it adopts them, kills them when the script has ended, and then ends as that did.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use super::sys::{Reaped, SIGCONT, SIGKILL};
use super::{NOT_STARTED, family, sys};

/// Returns only in the new child, which is to become the script. The caller is confined already.
pub(super) fn fork() -> io::Result<()> {
    sys::forbid_tracing()?;
    sys::adopt_orphans()?;
    let Some(script) = sys::fork_process()? else { return Ok(()) };
    sys::close_descriptors();
    let status = loop {
        match sys::reap_or_wait() {
            Reaped::Child { pid, status } if pid == script => break status,
            Reaped::NoChildren => break NOT_STARTED,
            _ => {}
        }
    };
    loop {
        match sys::reap() {
            Reaped::Child { .. } => {}
            Reaped::NoneYet => {
                family::signal_all(None, SIGKILL);
                std::thread::sleep(Duration::from_millis(5));
            }
            Reaped::NoChildren => break,
        }
    }
    let status = ExitStatus::from_raw(status);
    if let Some(signal) = status.signal() {
        sys::unblock_signals();
        sys::signal(std::process::id() as i32, signal);
    }
    sys::exit_child(status.code().unwrap_or(127))
}

/// For the keeper: signals all under the `warden`, which must outlive them.
pub(super) fn signal_wards(warden: i32, signal: i32) {
    family::descendants(warden).into_iter().for_each(|pid| sys::signal(pid, signal));
    sys::signal(warden, SIGCONT);
}
