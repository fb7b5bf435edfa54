//! Starting a program under a keeper: a small process that stays with it when the host goes away.
//!
//! The keeper is the parent of everything that the program starts, rotates its logs and writes down how it
//! ended. Its source is in `program/`. The build script compiles that, and the library carries the result.
#![allow(unsafe_code)]

pub(crate) mod engine;
#[cfg(test)]
#[cfg(target_os = "linux")]
#[allow(dead_code, clippy::duplicate_mod, reason = "this is for the lints and the tests")]
#[path = "program/main.rs"]
mod program;
pub(crate) mod protocol;

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use super::process::{Identity, Process};
use protocol::{Order, State};

/// The keeper's executable, in memory.
pub(crate) struct Keeper(File);

/// What a keeper needs besides its order.
pub(crate) struct Launch<'a> {
    /// The file to create for its [`State`].
    pub(crate) state: Option<&'a Path>,
    /// The directory of its logs.
    pub(crate) logs: Option<File>,
    /// How long to wait for a start to fail. One that fails later counts as an exit with the code 127.
    pub(crate) patience: Duration,
}

impl Keeper {
    #[cfg(target_os = "linux")]
    pub(crate) fn load() -> io::Result<Self> {
        const IMAGE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/fleetcore-keeper"));
        let create = |flags: libc::c_uint| {
            let flags = flags | libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING;
            // SAFETY: the name is terminated, and nothing else owns the descriptor that the call returns.
            unsafe {
                match libc::syscall(libc::SYS_memfd_create, c"fleetcore-keeper".as_ptr(), flags) {
                    -1 => Err(io::Error::last_os_error()),
                    fd => Ok(<File as std::os::fd::FromRawFd>::from_raw_fd(fd as libc::c_int)),
                }
            }
        };
        // Linux knows the flag from 6.3 on.
        let mut file = create(libc::MFD_EXEC).or_else(|_| create(0)).map_err(explain)?;
        file.write_all(IMAGE)?;
        let seals = libc::F_SEAL_WRITE | libc::F_SEAL_GROW | libc::F_SEAL_SHRINK | libc::F_SEAL_SEAL;
        // SAFETY: the call takes no pointers.
        if unsafe { libc::fcntl(file.as_raw_fd(), libc::F_ADD_SEALS, seals) } < 0 {
            return Err(io::Error::last_os_error());
        }
        // A copy is never one of the standard streams, which a child gets anew before it executes.
        file.try_clone().map(Self)
    }

    #[cfg(not(target_os = "linux"))]
    pub(crate) fn load() -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Carries out `order`, but only after `record` has succeeded. The program leads a session of its own,
    /// and has no blocked or ignored signal and none of the host's descriptors.
    pub(crate) fn start(
        &self,
        order: &Order,
        launch: Launch<'_>,
        record: impl FnOnce(&Identity) -> io::Result<()>,
    ) -> io::Result<Process> {
        let order = order.encode().ok_or_else(|| {
            io::Error::new(io::ErrorKind::InvalidInput, "an argument or variable holds a NUL byte")
        })?;
        let state = launch.state.map(create_state).transpose()?;
        let (mut gate, theirs) = UnixStream::pair()?;
        gate.set_read_timeout(Some(launch.patience))?;
        // With no more than this, `std` uses `posix_spawn`, which copies none of the host's memory.
        let child = Command::new(format!("/proc/self/fd/{}", self.0.as_raw_fd()))
            .arg0("fleetcore-keeper")
            .env_clear()
            .stdin(OwnedFd::from(theirs))
            .stdout(state.map_or_else(Stdio::null, Stdio::from))
            .stderr(launch.logs.map_or_else(Stdio::null, Stdio::from))
            .spawn();
        let mut child = child.map_err(explain)?;

        // The keeper waits for its order, so its pid cannot have been reused.
        let started = Process::child(child.id() as libc::pid_t, launch.state).and_then(|process| {
            record(process.identity())?;
            let mut answer = String::new();
            let sent = gate.write_all(order.as_bytes()).and_then(|()| gate.shutdown(Shutdown::Write));
            let is_late = sent.and_then(|()| gate.read_to_string(&mut answer)).is_err_and(|it| it.kind() == io::ErrorKind::WouldBlock);
            match answer.as_str() {
                protocol::STARTED => Ok(process),
                "" if is_late => Ok(process),
                "" => Err(io::Error::other("its keeper ended at once, as it does if this system's C library is older than the one that it was built with")),
                failure => Err(protocol::decode_failure(failure)),
            }
        });
        if started.is_err() {
            let _ = gate.shutdown(Shutdown::Both);
            // It is about to exit, either way.
            let _ = child.wait();
        }
        started
    }
}

/// Names the keeper in an error that will not pass, lest it be taken for one of the task's command.
fn explain(error: io::Error) -> io::Error {
    match error.raw_os_error() {
        Some(libc::EAGAIN | libc::EMFILE | libc::ENFILE | libc::ENOMEM) => error,
        _ => io::Error::other(format!(
            "this host cannot execute a keeper from memory (see vm.memfd_noexec): {error}"
        )),
    }
}

/// A new file, since an earlier keeper may still write to its own.
fn create_state(path: &Path) -> io::Result<File> {
    let _ = fs::remove_file(path);
    let mut file = File::create_new(path)?;
    file.write_all(&[b' '; State::BYTES])?;
    Ok(file)
}
