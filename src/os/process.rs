//! Following and signalling a process group, whether or not its leader is our child.
#![allow(unsafe_code)]

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::{fs, io};

use libc::{c_int, pid_t};
use serde::{Deserialize, Serialize};

use super::poll::{Interest, is_ready};

/// Tells one process from every other that had or will have its pid.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub(crate) pid: pid_t,
    /// When it started, in clock ticks since the boot.
    pub(crate) started: u64,
    boot: String,
}

/// Names this boot of the system. It fails where processes cannot be followed.
pub(crate) fn boot_id() -> io::Result<String> {
    Ok(fs::read_to_string("/proc/sys/kernel/random/boot_id")?.trim().into())
}

/// What `/proc` says about a pid.
struct Stat {
    has_exited: bool,
    group: pid_t,
    started: u64,
}

impl Stat {
    /// `None` if there is no such process. An error says nothing about it.
    fn read(pid: pid_t) -> io::Result<Option<Self>> {
        match fs::read(format!("/proc/{pid}/stat")) {
            Ok(bytes) => Ok(Self::parse(&String::from_utf8_lossy(&bytes))),
            Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ESRCH)) => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn parse(line: &str) -> Option<Self> {
        // The name comes first, in parentheses, and may hold anything.
        let fields: Vec<&str> = line.rsplit_once(')')?.1.split_whitespace().collect();
        let started = fields.get(19)?.parse().ok()?;
        // A process whose first thread has ended looks like a zombie, but has other threads.
        let has_exited = matches!(fields[0], "Z" | "X") && matches!(fields[17], "0" | "1");
        Some(Self { has_exited, group: fields[2].parse().ok()?, started })
    }
}

/// A process, and the group that it leads.
#[derive(Debug)]
pub(crate) struct Process {
    identity: Identity,
    /// Becomes readable when the leader exits. Older kernels have none.
    pidfd: Option<OwnedFd>,
    has_exited: bool,
    status: Option<ExitStatus>,
    /// Set once the group is known to be gone, after which its number may be anybody's.
    is_gone: bool,
}

impl Process {
    /// Follows a child that cannot have exited yet.
    pub(super) fn child(pid: pid_t) -> io::Result<Self> {
        let stat = Stat::read(pid)?.ok_or_else(|| io::Error::from_raw_os_error(libc::ESRCH))?;
        Ok(Self::follow(Identity { pid, started: stat.started, boot: boot_id()? }))
    }

    fn follow(identity: Identity) -> Self {
        Self { pidfd: open_pidfd(identity.pid), identity, has_exited: false, status: None, is_gone: false }
    }

    /// Follows a process that was started earlier, and may be long gone.
    ///
    /// If the leader is gone, a group with its number counts as the same one only if a member's
    /// environment has an entry that starts with `mark`.
    pub(crate) fn adopt(identity: Identity, mark: &str) -> io::Result<Self> {
        // The descriptor is opened first, so it is the leader's if the check then holds.
        let mut process = Self::follow(identity);
        let Identity { pid, started, ref boot } = process.identity;
        let leader = Stat::read(pid)?;
        let is_marked = |member: &pid_t| {
            let environment = fs::read(format!("/proc/{member}/environ")).unwrap_or_default();
            environment.split(|&byte| byte == 0).any(|entry| entry.starts_with(mark.as_bytes()))
        };
        process.is_gone = pid <= 1
            || *boot != boot_id()?
            || match &leader {
                Some(leader) => leader.started != started,
                None => !members(pid)?.iter().any(is_marked),
            };
        if process.is_gone || leader.is_none() {
            (process.has_exited, process.pidfd) = (true, None);
        }
        Ok(process)
    }

    pub(crate) fn identity(&self) -> &Identity {
        &self.identity
    }

    /// What to wait on for the leader's exit. Without it, the caller must ask from time to time.
    pub(crate) fn interest(&self) -> Option<Interest<'_>> {
        self.pidfd.as_ref().map(|pidfd| Interest::Read(pidfd.as_fd()))
    }

    /// Whether the leader has exited. If it is our child, this reaps it.
    pub(crate) fn has_exited(&mut self) -> bool {
        if self.has_exited || self.interest().is_some_and(|interest| !is_ready(interest)) {
            return self.has_exited;
        }
        // From here on the descriptor would be readable for ever.
        self.pidfd = None;
        match Stat::read(self.identity.pid) {
            Ok(Some(stat)) if stat.started != self.identity.started => self.is_gone = true,
            Ok(Some(stat)) if stat.has_exited => self.status = reap(self.identity.pid),
            Ok(None) => {}
            Ok(Some(_)) | Err(_) => return false,
        }
        self.has_exited = true;
        true
    }

    /// How the leader exited, unless someone else reaped it.
    pub(crate) fn status(&self) -> Option<ExitStatus> {
        self.status
    }

    /// Whether nothing of the group runs any more.
    pub(crate) fn is_gone(&mut self) -> bool {
        if self.has_exited() && !self.is_gone {
            // Zombies can be signalled, and in a container nobody may ever reap them.
            self.is_gone = !self.signal(0) || members(self.identity.pid).is_ok_and(|all| all.is_empty());
        }
        self.is_gone
    }

    /// Sends `signal` to the whole group, and says whether there is one.
    pub(crate) fn signal(&mut self, signal: c_int) -> bool {
        // A pid is given out again only once its group is empty.
        if let Ok(Some(stat)) = Stat::read(self.identity.pid)
            && stat.started != self.identity.started
        {
            (self.has_exited, self.is_gone, self.pidfd) = (true, true, None);
        }
        // SAFETY: the call takes no pointers.
        !self.is_gone && unsafe { libc::kill(-self.identity.pid, signal) } == 0
    }
}

/// The processes of a group that have not exited.
fn members(group: pid_t) -> io::Result<Vec<pid_t>> {
    let mut members = Vec::new();
    for entry in fs::read_dir("/proc")? {
        let Some(pid) = entry?.file_name().to_str().and_then(|name| name.parse().ok()) else { continue };
        match Stat::read(pid) {
            Ok(Some(stat)) if stat.group == group && !stat.has_exited => members.push(pid),
            Err(error) if error.kind() != io::ErrorKind::PermissionDenied => return Err(error),
            _ => {}
        }
    }
    Ok(members)
}

fn reap(pid: pid_t) -> Option<ExitStatus> {
    let mut status = 0;
    // SAFETY: the pointer is to a local.
    (unsafe { libc::waitpid(pid, &mut status, libc::WNOHANG) } == pid).then(|| ExitStatus::from_raw(status))
}

#[cfg(target_os = "linux")]
fn open_pidfd(pid: pid_t) -> Option<OwnedFd> {
    // SAFETY: the call takes no pointers, and nothing else owns the descriptor that it returns.
    unsafe {
        let fd = libc::syscall(libc::SYS_pidfd_open, pid, 0);
        (fd >= 0).then(|| std::os::fd::FromRawFd::from_raw_fd(fd as c_int))
    }
}

#[cfg(not(target_os = "linux"))]
fn open_pidfd(_: pid_t) -> Option<OwnedFd> {
    None
}

/// The signal with a name such as `SIGTERM`, in either case.
pub(crate) fn signal_named(name: &str) -> Option<c_int> {
    macro_rules! among {
        ($($signal:ident)*) => { [$((stringify!($signal), libc::$signal)),*] };
    }
    let signals = among!(
        SIGABRT SIGALRM SIGBUS SIGCONT SIGFPE SIGHUP SIGILL SIGINT SIGIO SIGKILL SIGPIPE SIGPROF SIGQUIT
        SIGSEGV SIGSTOP SIGSYS SIGTERM SIGTRAP SIGTSTP SIGTTIN SIGTTOU SIGUSR1 SIGUSR2 SIGWINCH SIGXCPU SIGXFSZ
    );
    signals.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, signal)| signal)
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::CommandExt;
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_pid_alone_adopts_nothing() {
        let mut child = Command::new("cat").stdin(Stdio::piped()).process_group(0).spawn().unwrap();
        let real = Process::child(child.id() as pid_t).unwrap().identity;
        let earlier = Identity { started: real.started - 1, ..real.clone() };
        for other in [earlier, Identity { boot: "another".into(), ..real.clone() }] {
            let mut process = Process::adopt(other, "").unwrap();
            assert!(process.is_gone() && !process.signal(libc::SIGKILL));
        }
        assert!(!Process::adopt(real, "").unwrap().has_exited());
        assert!(child.wait().unwrap().success());
    }

    #[test]
    fn an_exit_is_seen_without_a_pidfd_and_after_the_host_reaped_it() {
        for has_pidfd in [true, false] {
            let mut child = Command::new("cat").stdin(Stdio::piped()).process_group(0).spawn().unwrap();
            let mut process = Process::child(child.id() as pid_t).unwrap();
            if !has_pidfd {
                process.pidfd = None;
            }
            assert!(!process.is_gone());
            child.wait().unwrap();
            assert!(process.is_gone());
            assert_eq!(process.status(), None);
        }
    }
}
