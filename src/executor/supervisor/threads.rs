//! The runner's threads, and the way to reach them. One follows every process and check, one clears up after
//! allocations, and others come and go with errands.

use std::fs::{File, TryLockError};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;

use crossbeam::channel::{Receiver, Sender, bounded, unbounded};

use super::{Options, Supervisor};
use crate::executor::cleanup::{self, Cleanup};
use crate::executor::errands::{Pools, guarded};
use crate::executor::listener::Listener;
use crate::model::Assignment;
use crate::os::{self, Flag};
use crate::ports::{Call, PortError, Progress};

pub(in crate::executor) enum Command {
    Start(Box<Assignment>),
    Stop(Box<Assignment>),
    /// Fails it for this reason, and stops whatever an earlier runner started for it.
    Refuse(Box<Assignment>, String),
    /// Stops the allocation whose directory has this name, and reports nothing.
    StopStray(String),
    /// For a task of the allocation whose directory has this name, or with no name for all that run.
    Signal {
        directory: String,
        task: String,
        signal: libc::c_int,
    },
    /// Likewise.
    Restart {
        directory: String,
        task: String,
    },
    /// Lets the allocation whose directory had this name start again, though it has lately ended.
    ForgetEnd(String),
    /// Kills and forgets the allocations in this machine's directory.
    Evict(PathBuf),
    Detach,
}

pub(in crate::executor) type Answer = Result<Progress, PortError>;

/// The way to send commands.
#[derive(Clone)]
pub(in crate::executor) struct Mailbox {
    /// Every sender waits for its answer, so the workers bound this queue.
    commands: Sender<(Command, Sender<Answer>)>,
    wake: Arc<Flag>,
}

impl Mailbox {
    fn send(&self, command: Command) -> Receiver<Answer> {
        let (reply, answer) = bounded(1);
        let _ = self.commands.send((command, reply));
        self.wake.set();
        answer
    }

    pub(in crate::executor) fn ask(&self, call: &dyn Call, command: Command) -> Answer {
        let (cancel, cancelled) = bounded(1);
        let notify = cancel.clone();
        call.on_cancel(Box::new(move || _ = notify.try_send(())));
        let ended = || Err(PortError::Failed("the local runner has ended".into()));
        let answer = self.send(command);
        crossbeam::channel::select_biased! {
            recv(answer) -> answer => answer.unwrap_or_else(|_| ended()),
            recv(cancelled) -> _ => Err(PortError::Failed("cancelled".into())),
        }
    }
}

/// The running threads. Dropping them leaves the workloads running.
pub(in crate::executor) struct Threads {
    pub(in crate::executor) mailbox: Mailbox,
    handles: Vec<JoinHandle<()>>,
    pools: Arc<Pools>,
    /// The root, locked.
    root: File,
}

impl Threads {
    pub(in crate::executor) fn start(options: &Options, reporter: &Arc<dyn Listener>) -> io::Result<Self> {
        let root = File::open(&options.root)?;
        let (commands, inbox) = unbounded();
        let wake = Arc::new(Flag::new()?);
        root.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::Error::other(format!("another runner uses {:?}", options.root)),
            TryLockError::Error(error) => error,
        })?;
        let pools = Arc::new(Pools::new(reporter.clone(), wake.clone()));
        let mailbox = Mailbox { commands, wake: wake.clone() };
        let mut threads = Self { mailbox, handles: Vec::new(), pools: pools.clone(), root };

        // It holds at most the allocations that existed.
        let (cleaner, cleanups) = unbounded::<Cleanup>();
        let supervisor = Supervisor::new(options.clone(), reporter.clone(), cleaner, pools)?;
        threads.spawn("fleetcore-local", reporter, move |_| supervisor.run(&inbox, &wake))?;
        let options = options.clone();
        threads.spawn("fleetcore-clean", reporter, move |reporter| {
            cleanup::run_all(&cleanups, reporter, &options)
        })?;
        Ok(threads)
    }

    fn spawn(
        &mut self,
        name: &str,
        reporter: &Arc<dyn Listener>,
        run: impl FnOnce(&dyn Listener) + Send + 'static,
    ) -> io::Result<()> {
        let reporter = reporter.clone();
        self.handles.push(os::spawn(name.into(), move || guarded(&*reporter, || run(&*reporter)))?);
        Ok(())
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.mailbox.send(Command::Detach);
        // A reporter may hold the last reference to the runner, and drop it on one of these threads.
        let current = std::thread::current().id();
        self.handles.extend(self.pools.take_handles());
        if self.handles.iter().all(|handle| handle.thread().id() != current) {
            let join = |handle: JoinHandle<()>| _ = handle.join();
            self.handles.drain(..).for_each(join);
            // Those that the supervisor started meanwhile.
            self.pools.take_handles().into_iter().for_each(join);
        }
        let _ = self.root.unlock();
    }
}
