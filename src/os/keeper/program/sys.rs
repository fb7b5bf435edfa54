//! The calls that `std` lacks. The keeper is built without Cargo, so it cannot use the crate `libc`.

use std::ffi::{CString, c_char, c_int, c_long, c_ulong, c_void};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;
use std::time::Duration;

use super::protocol::{ANY_CAPABILITY, REQUEST_SIGNAL, Request};

#[cfg(any(target_arch = "mips", target_arch = "mips64", target_arch = "sparc", target_arch = "sparc64"))]
compile_error!("the feature `local` does not know this architecture's constants");

const IS_ARM: bool = cfg!(any(target_arch = "aarch64", target_arch = "arm"));
const IS_POWER: bool = cfg!(any(target_arch = "powerpc", target_arch = "powerpc64"));

pub(super) const SIGKILL: c_int = 9;
pub(super) const SIGCONT: c_int = 18;
pub(super) const ENOENT: c_int = 2;
pub(super) const ENOEXEC: c_int = 8;
pub(super) const O_NONBLOCK: c_int = 0o4000;
pub(super) const O_NOFOLLOW: c_int = if IS_ARM || IS_POWER { 0o100000 } else { 0o400000 };
const O_CLOEXEC: c_int = 0o2000000;
const SIG_SETMASK: c_int = 2;
const POLLIN: i16 = 1;
const WNOHANG: c_int = 1;
const NS_GET_USERNS: c_ulong = if IS_POWER { 0x2000_b701 } else { 0xb701 };
const SYS_RT_SIGACTION: c_long = if cfg!(target_arch = "x86_64") {
    13
} else if cfg!(any(target_arch = "arm", target_arch = "x86", target_arch = "s390x")) {
    174
} else if IS_POWER {
    173
} else {
    134
};
const PR_SET_DUMPABLE: c_int = 4;
const PR_SET_KEEPCAPS: c_int = 8;
const PR_SET_NAME: c_int = 15;
const PR_CAPBSET_READ: c_int = 23;
const PR_CAPBSET_DROP: c_int = 24;
const PR_SET_CHILD_SUBREAPER: c_int = 36;
const PR_SET_NO_NEW_PRIVS: c_int = 38;
const PR_CAP_AMBIENT: c_int = 47;
const PR_CAP_AMBIENT_RAISE: c_ulong = 2;
const CAPABILITY_VERSION_3: u32 = 0x2008_0522;

type SignalSet = [u64; 16];

#[repr(C)]
struct PollEntry {
    fd: c_int,
    events: i16,
    ready: i16,
}

/// The start of `struct statvfs`, and room for the rest.
#[repr(C)]
#[derive(Default)]
struct DiskFigures {
    preferred_bytes: c_ulong,
    block_bytes: c_ulong,
    blocks: u64,
    free: u64,
    available: u64,
    rest: [u64; 16],
}

unsafe extern "C" {
    safe fn setsid() -> c_int;
    safe fn kill(pid: c_int, signal: c_int) -> c_int;
    safe fn getpgid(pid: c_int) -> c_int;
    safe fn fchdir(fd: c_int) -> c_int;
    safe fn setns(fd: c_int, kind: c_int) -> c_int;
    safe fn setuid(uid: u32) -> c_int;
    safe fn setgid(gid: u32) -> c_int;
    safe fn _exit(code: c_int) -> !;
    fn close(fd: c_int) -> c_int;
    fn dup2(from: c_int, to: c_int) -> c_int;
    fn fork() -> c_int;
    fn execve(
        path: *const c_char,
        arguments: *const *const c_char,
        environment: *const *const c_char,
    ) -> c_int;
    fn waitpid(pid: c_int, status: *mut c_int, options: c_int) -> c_int;
    fn poll(entries: *mut PollEntry, count: c_ulong, timeout_ms: c_int) -> c_int;
    fn sigprocmask(how: c_int, set: *const SignalSet, old: *mut SignalSet) -> c_int;
    fn signalfd(fd: c_int, set: *const SignalSet, flags: c_int) -> c_int;
    fn setgroups(count: usize, groups: *const u32) -> c_int;
    fn capset(header: *mut [u32; 2], sets: *const [[u32; 3]; 2]) -> c_int;
    #[cfg_attr(target_env = "gnu", link_name = "statvfs64")]
    fn statvfs(path: *const c_char, figures: *mut DiskFigures) -> c_int;
    fn prctl(option: c_int, ...) -> c_int;
    fn ioctl(fd: c_int, request: c_ulong, ...) -> c_int;
    fn syscall(number: c_long, ...) -> c_long;
}

fn checked(result: c_int) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// `prctl`, for the options whose arguments are numbers.
fn control(option: c_int, first: c_ulong, second: c_ulong) -> io::Result<c_int> {
    // SAFETY: no caller's option takes a pointer.
    checked(unsafe { prctl(option, first, second, 0 as c_ulong, 0 as c_ulong) })
}

/// Sheds all that came from the host, and adopts orphans from now on. Signals are then read from the result.
/// It must come before anything is opened.
pub(super) fn become_keeper() -> io::Result<File> {
    let all: SignalSet = [u64::MAX; 16];
    // SAFETY: the set and the name outlive the calls. All zeroes is the default action in each of the
    // kernel's layouts, and the C library would refuse to touch the signals that it reserves.
    unsafe {
        sigprocmask(SIG_SETMASK, &all, ptr::null_mut());
        for signal in 1..=64 as c_long {
            syscall(SYS_RT_SIGACTION, signal, [0u64; 8].as_ptr(), ptr::null::<c_void>(), 8usize);
        }
        prctl(PR_SET_NAME, c"fleetcore-keep".as_ptr());
    }
    checked(setsid())?;
    adopt_orphans()?;
    let inherited =
        fs::read_dir("/proc/self/fd")?.filter_map(|it| it.ok()?.file_name().to_str()?.parse().ok());
    for fd in Vec::from_iter(inherited.filter(|&fd: &c_int| fd > 2)) {
        // SAFETY: nothing in this process owns it.
        unsafe { close(fd) };
    }
    // SAFETY: the set outlives the call, and nothing else owns the descriptor that it returns.
    unsafe { checked(signalfd(-1, &all, O_CLOEXEC | O_NONBLOCK)).map(|fd| File::from_raw_fd(fd)) }
}

pub(super) fn adopt_orphans() -> io::Result<()> {
    control(PR_SET_CHILD_SUBREAPER, 1, 0).map(drop)
}

/// For a child that executes no program, and never returns to the owners of the keeper's few descriptors.
pub(super) fn close_descriptors() {
    for fd in 3..64 {
        // SAFETY: nothing uses or drops it afterwards.
        unsafe { close(fd) };
    }
}

/// The next signal, if one has come: a request, or none for any other.
pub(super) fn next_signal(signals: &mut File) -> Option<Option<Request>> {
    const VALUE_OFFSET: usize = 48;
    let mut info = [0; 128];
    signals.read_exact(&mut info).ok()?;
    let is_request = c_int::from_ne_bytes(*info.first_chunk()?) == REQUEST_SIGNAL;
    let value = u64::from_ne_bytes(*info[VALUE_OFFSET..].first_chunk()?);
    Some(Request::decode(value as u32).filter(|_| is_request))
}

/// Says whether one of `sources` can be read, or has ended, within `timeout`.
pub(super) fn wait_readable(sources: &[BorrowedFd<'_>], timeout: Option<Duration>) -> bool {
    let entry = |fd: &BorrowedFd<'_>| PollEntry { fd: fd.as_raw_fd(), events: POLLIN, ready: 0 };
    let mut entries = Vec::from_iter(sources.iter().map(entry));
    let timeout_ms = timeout.map_or(-1, |time| time.as_millis() as c_int);
    // SAFETY: the pointer and the length describe `entries`.
    unsafe { poll(entries.as_mut_ptr(), entries.len() as c_ulong, timeout_ms) > 0 }
}

pub(super) enum Reaped {
    Child { pid: c_int, status: c_int },
    NoneYet,
    NoChildren,
}

pub(super) fn reap() -> Reaped {
    reap_with(WNOHANG)
}

pub(super) fn reap_or_wait() -> Reaped {
    reap_with(0)
}

fn reap_with(options: c_int) -> Reaped {
    let mut status = 0;
    // SAFETY: the pointer is to a local.
    match unsafe { waitpid(-1, &mut status, options) } {
        -1 => Reaped::NoChildren,
        0 => Reaped::NoneYet,
        pid => Reaped::Child { pid, status },
    }
}

/// A negative `pid` names a group.
pub(super) fn signal(pid: c_int, signal: c_int) {
    kill(pid, signal);
}

pub(super) fn group_of(pid: c_int) -> c_int {
    getpgid(pid)
}

pub(super) fn enter_directory(directory: BorrowedFd<'_>) -> io::Result<()> {
    checked(fchdir(directory.as_raw_fd())).map(drop)
}

/// In bytes.
pub(super) struct Disk {
    pub(super) size: u64,
    pub(super) free: u64,
}

pub(super) fn disk(path: &Path) -> io::Result<Disk> {
    let (path, mut figures) = (CString::new(path.as_os_str().as_bytes())?, DiskFigures::default());
    // SAFETY: the path is terminated, and the figures have room for the whole struct.
    checked(unsafe { statvfs(path.as_ptr(), &mut figures) })?;
    let bytes = |blocks: u64| blocks.saturating_mul(figures.block_bytes as _);
    Ok(Disk { size: bytes(figures.blocks), free: bytes(figures.available) })
}

pub(super) fn enter_namespace(namespace: &File) -> io::Result<()> {
    checked(setns(namespace.as_raw_fd(), 0)).map(drop)
}

/// The user namespace that owns it.
pub(super) fn owner_of_namespace(namespace: &File) -> io::Result<File> {
    // SAFETY: the request takes no argument, and nothing else owns the descriptor that it returns.
    unsafe { checked(ioctl(namespace.as_raw_fd(), NS_GET_USERNS)).map(|fd| File::from_raw_fd(fd)) }
}

/// It lasts in a child until that executes a program.
pub(super) fn forbid_tracing() -> io::Result<()> {
    control(PR_SET_DUMPABLE, 0, 0).map(drop)
}

/// Gives the parent the child's pid, and the child none.
pub(super) fn fork_process() -> io::Result<Option<c_int>> {
    // SAFETY: the keeper has one thread, so the child may do anything.
    checked(unsafe { fork() }).map(|pid| (pid > 0).then_some(pid))
}

pub(super) fn exit_child(code: c_int) -> ! {
    _exit(code)
}

/// For a child: starts a session whose standard streams are `streams`.
pub(super) fn lead_session(streams: &[OwnedFd; 3]) -> io::Result<()> {
    for (target, stream) in (0..).zip(streams) {
        // SAFETY: the child does not use the descriptors that this replaces.
        checked(unsafe { dup2(stream.as_raw_fd(), target) })?;
    }
    checked(setsid()).map(drop)
}

/// Takes on a user id, a group id and further groups, if there are any.
pub(super) fn become_user(ids: &[u32]) -> io::Result<()> {
    let [uid, gid, groups @ ..] = ids else { return Ok(()) };
    // SAFETY: the pointer and the length describe `groups`.
    checked(unsafe { setgroups(groups.len(), groups.as_ptr()) })?;
    checked(setgid(*gid))?;
    checked(setuid(*uid)).map(drop)
}

/// Leaves this process and all that it executes with exactly the capabilities `wanted`, and with no way to
/// more. `become_user` runs while it still has those that it needs.
pub(super) fn confine(mut wanted: u64, become_user: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let mut possible = 0;
    for capability in 0..63 {
        match control(PR_CAPBSET_READ, capability, 0) {
            Ok(1) if wanted >> capability & 1 == 1 => possible |= 1 << capability,
            Ok(1) => _ = control(PR_CAPBSET_DROP, capability, 0)?,
            _ => {}
        }
    }
    if wanted & ANY_CAPABILITY != 0 {
        wanted = possible;
    }
    control(PR_SET_KEEPCAPS, 1, 0)?;
    become_user()?;
    // SAFETY: this version of the header goes with two words of three sets each.
    checked(unsafe {
        capset(&mut [CAPABILITY_VERSION_3, 0], &[[wanted as u32; 3], [(wanted >> 32) as u32; 3]])
    })?;
    for capability in (0..63).filter(|capability| wanted >> capability & 1 == 1) {
        control(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability)?;
    }
    control(PR_SET_NO_NEW_PRIVS, 1, 0).map(drop)
}

pub(super) fn unblock_signals() {
    // SAFETY: the set outlives the call.
    unsafe { sigprocmask(SIG_SETMASK, &[0; 16], ptr::null_mut()) };
}

/// Executes the first of `arguments`, and returns only if that fails.
pub(super) fn execute(arguments: &[CString], environment: &[CString]) -> io::Error {
    let pointers =
        |texts: &[CString]| Vec::from_iter(texts.iter().map(|it| it.as_ptr()).chain([ptr::null()]));
    let (arguments, environment) = (pointers(arguments), pointers(environment));
    // SAFETY: both lists end in a null, and their strings outlive the call.
    unsafe { execve(arguments[0], arguments.as_ptr(), environment.as_ptr()) };
    io::Error::last_os_error()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_constants_are_this_system_s() {
        macro_rules! same {
            ($($name:ident)*) => { $(assert_eq!($name as i64, libc::$name as i64, stringify!($name));)* };
        }
        same!(
            SIGKILL SIGCONT ENOENT ENOEXEC O_NONBLOCK O_NOFOLLOW O_CLOEXEC SIG_SETMASK POLLIN WNOHANG NS_GET_USERNS
            PR_SET_DUMPABLE PR_SET_KEEPCAPS PR_SET_NAME PR_CAPBSET_READ PR_CAPBSET_DROP PR_SET_CHILD_SUBREAPER
            PR_SET_NO_NEW_PRIVS PR_CAP_AMBIENT PR_CAP_AMBIENT_RAISE
        );
        assert_eq!(SYS_RT_SIGACTION, libc::SYS_rt_sigaction);
        assert_eq!(size_of::<SignalSet>(), size_of::<libc::sigset_t>());
        assert!(size_of::<DiskFigures>() >= size_of::<libc::statvfs64>());
        assert_eq!(
            std::mem::offset_of!(DiskFigures, available),
            std::mem::offset_of!(libc::statvfs64, f_bavail)
        );
        assert!((libc::SIGRTMIN()..=libc::SIGRTMAX()).contains(&REQUEST_SIGNAL));
    }
}
