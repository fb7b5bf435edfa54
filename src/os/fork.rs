//! Starting a child that owes nothing to the host's state, and that runs only once it is on record.
//!
//! `std::process::Command` can do neither, and panics on a failed `exec` if the host ignores `SIGCHLD`.
#![allow(unsafe_code)]

use std::ffi::{CString, OsStr, c_char, c_int};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::ptr;
use std::time::Duration;

use super::process::{Identity, Process};

/// Where the child keeps its socket to the parent until it executes.
const GATE: c_int = 3;
/// How long to wait for a failed `exec` to say so. The wait normally ends with the `exec`, but a
/// process that the host forks at the same moment may hold the socket open.
const EXEC_TIMEOUT: Duration = Duration::from_secs(2);

/// What to execute.
pub(crate) struct Exec<'a> {
    /// The program's path, then its arguments.
    pub(crate) arguments: &'a [&'a OsStr],
    /// The whole environment, as `NAME=value`.
    pub(crate) environment: &'a [String],
    pub(crate) directory: &'a Path,
    /// Standard input, output and error.
    pub(crate) files: [File; 3],
    /// A file that the child creates if the parent goes away before letting it run.
    pub(crate) abandoned: &'a Path,
}

/// Starts the program in a session and process group of its own, with no blocked or ignored signal
/// and no descriptor but its three files. It runs only after `record` has succeeded.
///
/// The calling thread must come from [`spawn`](super::spawn) and be outside a call to a port, so that
/// none of the host's signal handlers can run in the child.
pub(crate) fn start(
    exec: &Exec<'_>,
    record: impl FnOnce(&Identity) -> io::Result<()>,
) -> io::Result<Process> {
    let arguments = exec.arguments.iter().map(c_string).collect::<io::Result<Vec<_>>>()?;
    let environment = exec.environment.iter().map(c_string).collect::<io::Result<Vec<_>>>()?;
    let (mut gate, theirs) = UnixStream::pair()?;
    gate.set_read_timeout(Some(EXEC_TIMEOUT))?;
    let [input, output, errors] = exec.files.each_ref().map(File::as_raw_fd);
    let child = Child {
        arguments: pointers(&arguments),
        environment: pointers(&environment),
        directory: c_string(exec.directory)?,
        abandoned: c_string(exec.abandoned)?,
        descriptors: [input, output, errors, theirs.as_raw_fd()],
        // SAFETY: the call takes no pointers.
        descriptor_limit: unsafe { libc::sysconf(libc::_SC_OPEN_MAX) }.clamp(1024, 1 << 20) as c_int,
    };
    // SAFETY: the child only calls `Child::run`, whose pointers are into strings that are still alive.
    let pid = match unsafe { libc::fork() } {
        -1 => return Err(io::Error::last_os_error()),
        // SAFETY: as above.
        0 => unsafe { child.run() },
        pid => pid,
    };
    drop(theirs);

    // The child waits at the gate, so its pid cannot have been reused.
    let started = Process::child(pid).and_then(|process| {
        record(process.identity())?;
        gate.write_all(&[1])?;
        let mut errno = [0; size_of::<c_int>()];
        match gate.read_exact(&mut errno) {
            Ok(()) => Err(io::Error::from_raw_os_error(c_int::from_ne_bytes(errno))),
            Err(_) => Ok(process),
        }
    });
    if started.is_err() {
        let _ = gate.shutdown(std::net::Shutdown::Both);
        // SAFETY: the status may be null. The child is about to exit, either way.
        unsafe { libc::waitpid(pid, ptr::null_mut(), 0) };
    }
    started
}

/// Fails with the system's reason unless `path` is a file that may be executed.
pub(crate) fn check_executable(path: &Path) -> io::Result<()> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::from_raw_os_error(libc::EACCES));
    }
    let path = c_string(path)?;
    // SAFETY: the string is terminated and outlives the call.
    match unsafe { libc::access(path.as_ptr(), libc::X_OK) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

fn c_string(text: impl AsRef<OsStr>) -> io::Result<CString> {
    CString::new(text.as_ref().as_bytes())
        .map_err(|_| io::Error::new(io::ErrorKind::InvalidInput, "an argument or variable holds a NUL byte"))
}

fn pointers(strings: &[CString]) -> Vec<*const c_char> {
    strings.iter().map(|string| string.as_ptr()).chain([ptr::null()]).collect()
}

/// All that the child needs, made before the fork since it may not allocate.
struct Child {
    arguments: Vec<*const c_char>,
    environment: Vec<*const c_char>,
    directory: CString,
    abandoned: CString,
    /// What become descriptors 0 to 3.
    descriptors: [c_int; 4],
    descriptor_limit: c_int,
}

impl Child {
    /// # Safety
    /// To be called only in a newly forked child, with the pointers valid.
    unsafe fn run(&self) -> ! {
        // SAFETY: every call is async-signal-safe, and gets terminated strings or buffers with their size.
        unsafe {
            libc::setsid();
            // Any of the four may itself be below 4, if the host has closed its standard streams.
            let copies = self.descriptors.map(|fd| libc::fcntl(fd, libc::F_DUPFD, GATE + 1));
            for (target, copy) in (0..).zip(copies) {
                if libc::dup2(copy, target) < 0 {
                    libc::_exit(127);
                }
            }
            libc::fcntl(GATE, libc::F_SETFD, libc::FD_CLOEXEC);
            self.close_other_descriptors();
            if libc::read(GATE, [0u8].as_mut_ptr().cast(), 1) != 1 {
                libc::open(self.abandoned.as_ptr(), libc::O_CREAT | libc::O_WRONLY, 0o600);
                libc::_exit(127);
            }
            if libc::chdir(self.directory.as_ptr()) == 0 {
                reset_signals();
                libc::execve(self.arguments[0], self.arguments.as_ptr(), self.environment.as_ptr());
            }
            let errno = io::Error::last_os_error().raw_os_error().unwrap_or(0).to_ne_bytes();
            libc::write(GATE, errno.as_ptr().cast(), errno.len());
            libc::_exit(127)
        }
    }

    /// # Safety
    /// As for `run`: it closes descriptors that others own.
    unsafe fn close_other_descriptors(&self) {
        // SAFETY: the calls take no pointers, and the owners never run again in this process.
        unsafe {
            #[cfg(target_os = "linux")]
            if libc::syscall(libc::SYS_close_range, GATE + 1, libc::c_uint::MAX, 0) == 0 {
                return;
            }
            for fd in GATE + 1..self.descriptor_limit {
                libc::close(fd);
            }
        }
    }
}

/// # Safety
/// To be called only in a newly forked child.
unsafe fn reset_signals() {
    // SAFETY: all zeroes is the empty set, and the default action in each of the kernel's layouts.
    unsafe {
        for signal in 1..=64 {
            // Ignoring discards what reached the child while it was still in the host's group.
            libc::signal(signal, libc::SIG_IGN);
            if libc::signal(signal, libc::SIG_DFL) == libc::SIG_ERR {
                // The C library refuses to touch the signals that it reserves.
                #[cfg(target_os = "linux")]
                libc::syscall(libc::SYS_rt_sigaction, signal, [0u64; 8].as_ptr(), 0usize, 8usize);
            }
        }
        let none: libc::sigset_t = std::mem::zeroed();
        libc::sigprocmask(libc::SIG_SETMASK, &none, ptr::null_mut());
    }
}
