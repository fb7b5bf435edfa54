//! Signals stay the host's: what its callbacks' children inherit, and what may reach it.
#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

use std::collections::BTreeSet;
use std::io::{ErrorKind, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use crossbeam::channel::{Sender, bounded};
use fleetcore::providers::MemoryJournal;
use fleetcore::*;
use libc::{SIGPIPE, SIGTERM, SIGUSR1, SIGXFSZ, c_int};
use parking_lot::Mutex;

use crate::process::{alone, role, this_test_again};
use crate::world::{eventually, job, profile, seconds};

/// A journal and runner that runs a hook in every kind of callback. Its starts last until they are cancelled.
#[derive(Clone)]
struct Host {
    journal: MemoryJournal,
    hook: Arc<dyn Fn(&'static str) + Send + Sync>,
}

/// Runs the hook when it is dropped.
struct Parting(Host, &'static str);

impl Drop for Parting {
    fn drop(&mut self) {
        self.0.enter(self.1);
    }
}

impl Host {
    fn enter(&self, callback: &'static str) -> &MemoryJournal {
        (self.hook)(callback);
        &self.journal
    }
}

impl Journal for Host {
    fn claim(&self) -> Result<Head, PortError> {
        self.journal.claim()
    }

    fn head(&self) -> Result<Head, PortError> {
        self.journal.head()
    }

    fn read(&self, from: u64) -> Result<Vec<Batch>, PortError> {
        self.journal.read(from)
    }

    fn append(&self, batch: &Batch) -> Appended {
        self.enter("append").append(batch)
    }

    fn trim(&self, epoch: u64, before: u64) -> Result<(), PortError> {
        self.journal.trim(epoch, before)
    }

    fn election(&self) -> Option<&dyn Election> {
        self.enter("election");
        Some(self)
    }
}

impl Election for Host {
    fn campaign(&self, bid: &Bid) -> Result<Term, PortError> {
        self.enter("campaign").campaign(bid)
    }

    fn resign(&self, epoch: u64) -> Result<(), PortError> {
        self.enter("resign").resign(epoch)
    }
}

impl Runner for Parting {
    fn start(&self, call: &dyn Call, assignment: &Assignment) -> Result<Progress, PortError> {
        let host = self.0.clone();
        host.enter("start");
        std::thread::scope(|scope| _ = scope.spawn(|| host.enter("a thread of start's")));
        if assignment.allocation.name.ends_with("[0]") {
            let parting = Parting(host, "a waker's destructor");
            call.on_cancel(Box::new(move || drop(parting)));
        } else {
            call.on_cancel(Box::new(move || _ = host.enter("a waker")));
            call.wait_cancelled(seconds(120));
        }
        Ok(Progress::Done)
    }

    fn stop(&self, _: &dyn Call, _: &Assignment) -> Result<Progress, PortError> {
        Ok(Progress::Done)
    }

    fn detach(&self) {
        self.0.enter("detach");
    }
}

/// Has `look` called once in each kind of callback, on the engine's threads, and gives what it said.
fn in_every_callback<T: Ord + Send + 'static>(look: fn() -> T) -> BTreeSet<(T, &'static str)> {
    let (seen, opener) = (Arc::new(Mutex::new(BTreeSet::new())), std::thread::current().id());
    let has = |callback| seen.lock().iter().any(|(_, it)| *it == callback);
    let all = seen.clone();
    let hook = move |callback| {
        let mut all = all.lock();
        if std::thread::current().id() != opener && !all.iter().any(|(_, it)| *it == callback) {
            all.insert((look(), callback));
        }
    };
    let host = Host { journal: MemoryJournal::shared(), hook: Arc::new(hook) };
    let builder = Engine::builder().journal(host.clone()).runner(Parting(host.clone(), "a destructor"));
    let builder = builder.logger(move |_: LogLevel, _: &str| _ = host.enter("log"));
    let builder = builder
        .configure(|it| (it.call_timeout, it.leadership.lease) = (Duration::from_millis(500), seconds(3)));
    let engine = builder.open().unwrap();
    engine.machines().register("m", profile(2)).unwrap();
    engine.jobs().submit(job("a", 2, |_| {})).unwrap();
    eventually("the slow ones have run", || {
        ["campaign", "a waker", "a waker's destructor"].map(has) == [true; 3]
    });
    engine.shutdown(seconds(120)).unwrap();
    let seen = std::mem::take(&mut *seen.lock());
    assert_eq!(seen.len(), 11);
    seen
}

fn block(signal: c_int) -> libc::sigset_t {
    // SAFETY: all zeroes is the empty set, and the old mask may be null.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigaddset(&mut set, signal);
        libc::pthread_sigmask(libc::SIG_BLOCK, &set, std::ptr::null_mut());
        set
    }
}

/// Of the signals that a child starts with, those that are blocked.
fn blocked_in_a_child() -> Vec<c_int> {
    let output = Command::new("grep").args(["SigBlk", "/proc/self/status"]).output().unwrap().stdout;
    let mask = u64::from_str_radix(str::from_utf8(&output).unwrap()[7..].trim(), 16).unwrap();
    (1..=64).filter(|signal| mask >> (signal - 1) & 1 == 1).collect()
}

#[test]
fn a_process_that_a_callback_starts_ends_at_sigterm() {
    let ends = in_every_callback(|| {
        let mut child = Command::new("sleep").arg("120").spawn().unwrap();
        // SAFETY: the child has not been reaped.
        unsafe { libc::kill(child.id() as i32, SIGTERM) };
        // A signal that is fatal decides the status as it is sent, so this counts only if that was not.
        child.kill().unwrap();
        (child.wait().unwrap().signal(), blocked_in_a_child())
    });
    let expected = (Some(SIGTERM), [blocked_in_a_child(), vec![SIGXFSZ]].concat());
    assert!(ends.iter().all(|(end, _)| *end == expected), "{ends:?}");
}

#[test]
fn a_callback_raises_no_sigpipe_where_that_would_kill_the_host() {
    alone(|| {
        // SAFETY: it installs no handler.
        unsafe { libc::signal(SIGPIPE, libc::SIG_DFL) };
        let seen = in_every_callback(|| {
            let (reader, mut writer) = std::io::pipe().unwrap();
            drop(reader);
            writer.write(b"x").err().map(|error| error.kind())
        });
        assert!(seen.iter().all(|(error, _)| *error == Some(ErrorKind::BrokenPipe)), "{seen:?}");
    });
}

/// A runner that sends its process SIGTERM, and says what its children would have blocked.
struct Terminates(Sender<Vec<c_int>>);

impl Runner for Terminates {
    fn start(&self, _: &dyn Call, _: &Assignment) -> Result<Progress, PortError> {
        // SAFETY: the calls take no pointers.
        unsafe { libc::kill(libc::getpid(), SIGTERM) };
        self.0.send(blocked_in_a_child()).unwrap();
        Ok(Progress::Done)
    }

    fn stop(&self, _: &dyn Call, _: &Assignment) -> Result<Progress, PortError> {
        Ok(Progress::Done)
    }
}

#[test]
fn a_signal_that_the_host_blocks_waits_for_the_host() {
    if role().is_none() {
        let mut host = this_test_again("blocks");
        // SAFETY: the calls are async-signal-safe. The harness's threads inherit the mask too.
        unsafe {
            host.pre_exec(|| {
                block(SIGTERM);
                Ok(())
            })
        };
        let output = host.output().unwrap();
        return assert!(output.status.success(), "{output:?}");
    }
    let (tell, told) = bounded(1);
    let engine = Engine::builder().runner(Terminates(tell)).open().unwrap();
    // Only the mask at the opening counts, not that of whoever makes the work.
    block(SIGUSR1);
    engine.machines().register("m", profile(1)).unwrap();
    engine.jobs().submit(job("a", 1, |_| {})).unwrap();
    assert_eq!(told.recv_timeout(seconds(120)).unwrap(), [SIGTERM, SIGXFSZ]);
    let mut signal = 0;
    // SAFETY: both outlive the call.
    unsafe { libc::sigwait(&block(SIGTERM), &mut signal) };
    assert_eq!(signal, SIGTERM);
}
