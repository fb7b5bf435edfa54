//! Following and signalling a program, whether or not it is our child.
//!
//! Its [keeper](super::keeper) stands for it. One that release 0.1 started has none, and is a process group.
#![allow(unsafe_code)]

use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::{Duration, Instant};
use std::{fs, io};

use libc::{c_int, pid_t};
use serde::{Deserialize, Serialize};

use super::keeper::protocol::{Request, State};
use super::poll::{Interest, is_ready};
use crate::model::job::LogPolicy;

/// Tells one process from every other that had or will have its pid.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub(crate) pid: pid_t,
    /// When it started, in clock ticks since the boot.
    pub(crate) started: u64,
    boot: String,
    /// The file of its state, if it is a keeper.
    #[serde(default)]
    keeper: Option<PathBuf>,
}

/// Names this boot of the system. It fails where processes cannot be followed.
pub(crate) fn boot_id() -> io::Result<String> {
    Ok(fs::read_to_string("/proc/sys/kernel/random/boot_id")?.trim().into())
}

/// What `/proc` says about a pid.
struct Stat {
    has_exited: bool,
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
        Some(Self { has_exited, started })
    }
}

impl Identity {
    pub(crate) fn has_no_keeper(&self) -> bool {
        self.keeper.is_none()
    }

    /// What its keeper last wrote, if it has one.
    fn state(&self) -> io::Result<Option<State>> {
        match self.keeper.as_ref().map(fs::read_to_string) {
            Some(Ok(text)) => Ok(State::decode(&text, self.pid)),
            Some(Err(error)) if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) => {
                Err(error)
            }
            _ => Ok(None),
        }
    }

    /// The program's first process and the one that holds its sandbox, if it runs under a keeper.
    pub(crate) fn running(&self) -> io::Result<Option<Running>> {
        let Some(State::Running { pid, started, sandbox }) = self.state()? else { return Ok(None) };
        let runs = Stat::read(pid)?.is_some_and(|stat| stat.started == started && !stat.has_exited);
        Ok((runs && self.boot == boot_id()?)
            .then_some(Running { pid, sandbox: (sandbox > 0).then_some(sandbox) }))
    }
}

/// The pids of a program that runs.
pub(crate) struct Running {
    #[cfg_attr(not(test), allow(dead_code, reason = "the host reaches it only through its keeper"))]
    pub(crate) pid: pid_t,
    pub(crate) sandbox: Option<pid_t>,
}

/// A program with all its processes.
#[derive(Debug)]
pub(crate) struct Process {
    identity: Identity,
    /// Becomes readable when it exits. There is none on older kernels, or when descriptors are scarce.
    pidfd: Option<OwnedFd>,
    has_exited: bool,
    status: Option<ExitStatus>,
    was_abandoned: bool,
    /// Set once the group is known to be gone, after which its number may be anybody's.
    is_gone: bool,
    /// A member of the group that was last seen running, which spares a search for one.
    survivor: Option<pid_t>,
    /// When it was last started, adopted or stopped.
    touched: Instant,
}

impl Process {
    /// Follows a child that cannot have exited yet, and is a keeper if it has a file for its `state`.
    pub(super) fn child(pid: pid_t, state: Option<&Path>) -> io::Result<Self> {
        let stat = Stat::read(pid)?.ok_or_else(|| io::Error::from_raw_os_error(libc::ESRCH))?;
        Ok(Self::follow(Identity {
            pid,
            started: stat.started,
            boot: boot_id()?,
            keeper: state.map(Into::into),
        }))
    }

    fn follow(identity: Identity) -> Self {
        Self {
            pidfd: open_pidfd(identity.pid).filter(leaves_enough_descriptors),
            identity,
            has_exited: false,
            status: None,
            was_abandoned: false,
            is_gone: false,
            survivor: None,
            touched: Instant::now(),
        }
    }

    /// Follows a process that was started earlier, and may be long gone.
    ///
    /// If a group's leader is gone, a group with its number counts as the same one only if a member's
    /// environment has an entry that starts with `mark`.
    pub(crate) fn adopt(identity: Identity, mark: &str) -> io::Result<Self> {
        // The descriptor is opened first, so it is the leader's if the check then holds.
        let mut process = Self::follow(identity);
        let Identity { pid, started, ref boot, ref keeper } = process.identity;
        let leader = Stat::read(pid)?;
        let is_marked = |member: &pid_t| {
            let environment = fs::read(format!("/proc/{member}/environ")).unwrap_or_default();
            environment.split(|&byte| byte == 0).any(|entry| entry.starts_with(mark.as_bytes()))
        };
        let is_gone = pid <= 1
            || *boot != boot_id()?
            || match &leader {
                Some(leader) => leader.started != started,
                None => keeper.is_some() || !members(pid)?.iter().any(is_marked),
            };
        if is_gone || leader.is_none() {
            process.note_exit()?;
            process.is_gone |= is_gone;
        }
        Ok(process)
    }

    pub(crate) fn identity(&self) -> &Identity {
        &self.identity
    }

    /// What to wait on for its exit. Without it, the caller must ask after each [`Self::look_interval`].
    pub(crate) fn interest(&self) -> Option<Interest<'_>> {
        self.pidfd.as_ref().map(|pidfd| Interest::Read(pidfd.as_fd()))
    }

    /// It grows while nothing happens, since there may be thousands to look at.
    pub(crate) fn look_interval(&self) -> Duration {
        (self.touched.elapsed() / 8).clamp(Duration::from_millis(25), Duration::from_secs(1))
    }

    /// Whether the keeper, or else the group's leader, has exited. If it is our child, this reaps it.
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
        self.note_exit().is_ok()
    }

    fn note_exit(&mut self) -> io::Result<()> {
        self.pidfd = None;
        match self.identity.state()? {
            Some(State::Ended(status)) => self.status = Some(ExitStatus::from_raw(status)),
            Some(State::Abandoned) => self.was_abandoned = true,
            // The keeper was killed. What is left of the program must not run beside its next start.
            Some(State::Running { pid, started, .. }) => {
                let group = Identity { pid, started, keeper: None, ..self.identity.clone() };
                Self::adopt(group, "NOMAD_ALLOC_DIR=")?.signal(libc::SIGKILL);
            }
            None => {}
        }
        self.has_exited = true;
        self.is_gone |= self.identity.keeper.is_some();
        Ok(())
    }

    /// Blocks until our child has exited.
    pub(crate) fn wait(self) {
        // SAFETY: the status may be null.
        while unsafe { libc::waitpid(self.identity.pid, std::ptr::null_mut(), 0) } < 0
            && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
        {}
    }

    /// How the first process exited, if that is known.
    pub(crate) fn status(&self) -> Option<ExitStatus> {
        self.status
    }

    /// Whether its keeper ran nothing, since the host died while starting it.
    pub(crate) fn was_abandoned(&self) -> bool {
        self.was_abandoned
    }

    /// Whether nothing of it runs any more.
    pub(crate) fn is_gone(&mut self) -> bool {
        let group = self.identity.pid;
        if self.has_exited() && !self.is_gone && !self.survivor.is_some_and(|pid| is_member(pid, group)) {
            // Zombies can be signalled, and in a container nobody may ever reap them.
            if let Ok(all) = if self.signal(0) { members(group) } else { Ok(Vec::new()) } {
                (self.survivor, self.is_gone) = (all.first().copied(), all.is_empty());
            }
        }
        self.is_gone
    }

    /// Stops it with `signal`, which all its processes get, and says whether there are any. Those that outlast
    /// the first then run on until `SIGKILL`.
    pub(crate) fn signal(&mut self, signal: c_int) -> bool {
        self.touched = Instant::now();
        self.send(Request::Stop(signal as u32), Some((-self.identity.pid, signal)))
    }

    /// Sends `signal` to its first process alone, and says whether it runs.
    pub(crate) fn signal_task(&mut self, signal: c_int) -> bool {
        !self.has_exited && self.send(Request::Signal(signal as u32), Some((self.identity.pid, signal)))
    }

    /// Changes the limits on its logs, from its next output on.
    pub(crate) fn limit_logs(&mut self, policy: &LogPolicy) {
        let (files, file_mib) = log_limits(policy);
        self.send(Request::LogFileMib(file_mib), None);
        self.send(Request::LogFiles(files), None);
    }

    /// Sends `request` to its keeper. If it has none, this sends `otherwise`: a pid and a signal.
    fn send(&mut self, request: Request, otherwise: Option<(pid_t, c_int)>) -> bool {
        // A pid is given out again only once its group is empty.
        if !self.is_gone
            && let Ok(Some(stat)) = Stat::read(self.identity.pid)
            && stat.started != self.identity.started
        {
            (self.is_gone, self.pidfd) = (true, None);
        }
        match (&self.identity.keeper, otherwise) {
            _ if self.is_gone => false,
            (Some(_), _) => ask_keeper(self.identity.pid, request),
            // SAFETY: the call takes no pointers.
            (None, Some((pid, signal))) => 0 == unsafe { libc::kill(pid, signal) },
            (None, None) => false,
        }
    }
}

/// How many files a keeper keeps of each output, and their size in MiB.
pub(crate) fn log_limits(policy: &LogPolicy) -> (u32, u32) {
    // Nomad's JSON has zero for what was not written.
    let (usual, or) = (LogPolicy::default(), |said, usual| if said == 0 { usual } else { said });
    let files = if policy.disabled { 0 } else { or(policy.max_files, usual.max_files) };
    (files, or(policy.max_file_size_mib, usual.max_file_size_mib))
}

fn is_member(pid: pid_t, group: pid_t) -> bool {
    // SAFETY: the call takes no pointers.
    let is_in_group = unsafe { libc::getpgid(pid) } == group;
    is_in_group && !Stat::read(pid).is_ok_and(|stat| stat.is_none_or(|stat| stat.has_exited))
}

/// The processes of a group that have not exited.
fn members(group: pid_t) -> io::Result<Vec<pid_t>> {
    let mut members = Vec::new();
    for entry in fs::read_dir("/proc")? {
        let pid = entry?.file_name().to_str().and_then(|name| name.parse().ok());
        members.extend(pid.filter(|&pid| is_member(pid, group)));
    }
    Ok(members)
}

/// Whether it is outside the last quarter of the descriptors that the host may have. A new one has the
/// lowest number that is free.
fn leaves_enough_descriptors(fd: &OwnedFd) -> bool {
    // SAFETY: the call takes no pointers.
    let limit = unsafe { libc::sysconf(libc::_SC_OPEN_MAX) };
    limit < 0 || libc::c_long::from(fd.as_raw_fd()) < limit - limit / 4
}

#[cfg(target_os = "linux")]
fn ask_keeper(pid: pid_t, request: Request) -> bool {
    let value = libc::sigval { sival_ptr: std::ptr::without_provenance_mut(request.encode() as usize) };
    // SAFETY: the value is only a number.
    unsafe { libc::sigqueue(pid, super::keeper::protocol::REQUEST_SIGNAL, value) == 0 }
}

#[cfg(not(target_os = "linux"))]
fn ask_keeper(_: pid_t, _: Request) -> bool {
    false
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
        let real = Process::child(child.id() as pid_t, None).unwrap().identity;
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
            let mut process = Process::child(child.id() as pid_t, None).unwrap();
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
