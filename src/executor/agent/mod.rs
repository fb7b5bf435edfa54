//! The executor: a runtime, and what it takes to follow an engine that is elsewhere.
//!
//! All of that is one [`State`] under one lock. The host's threads put answers in and take messages out, the
//! supervisor's put reports and questions in, and the executor's own thread makes the calls to the runtime that are due.

mod folder;
mod holdings;
mod outbox;
mod pace;
mod questions;
mod state;
mod worker;

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Instant;

use crossbeam::channel;
use parking_lot::{Mutex, MutexGuard};

use self::folder::Folder;
use self::state::State;
use super::wire::{self, Answer};
use super::{ExecutorSettings, Runtime, layout, profile};
use crate::model::{Error, Profile, Result};
use crate::os;
use crate::wait::{Wait, Waiting};

/// No message of an executor is larger.
pub const MAX_MESSAGE_BYTES: usize = 4 << 20;

/// Runs one machine's assignments for an engine that is elsewhere. It needs Linux.
///
/// The host carries each message from [`next_message`](Self::next_message) to the engine's
/// [`exchange`](crate::Machines::exchange), and the answer to [`receive`](Self::receive). Any thread may call it.
/// It has three threads until it is closed, and more while it downloads, renders and looks names up.
pub struct Executor {
    shared: Arc<Shared>,
    worker: Mutex<Option<JoinHandle<()>>>,
}

struct Shared {
    runtime: Runtime,
    state: Mutex<State>,
}

impl Shared {
    fn change<T>(&self, edit: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        state.bell = None;
        edit(&mut state)
    }
}

/// Frees the lock until the state changes or the first of the `times` has come.
fn pause(state: &mut MutexGuard<State>, waiting: &Waiting, times: [Option<Instant>; 2]) -> Result<()> {
    let news = state.bell.get_or_insert_with(|| channel::bounded(0)).1.clone();
    MutexGuard::unlocked(state, || waiting.pause(&news, times.into_iter().flatten().min()))
}

impl Executor {
    /// Measures the machine, and takes up what an earlier executor left in the folder `data`, which is created if
    /// it is missing. It does not wait for an engine.
    ///
    /// # Errors
    /// [`Error::Invalid`] for a wrong setting, [`Error::Conflict`] if another executor has the folder open, and
    /// [`Error::Provider`] if the folder cannot be used or the machine cannot be measured.
    pub fn open(data: impl AsRef<Path>, settings: ExecutorSettings) -> Result<Self> {
        settings.validate()?;
        let root = layout::open_root(data.as_ref(), "the executor's data folder")?;
        let folder = Folder::lock(&root)?;
        let runtime = Runtime::new(root, &settings);
        let mut profile = profile::measure(&settings.profile, &runtime)?;
        let cannot =
            |error| Error::Provider(format!("cannot open an executor on {:?}: {error}", data.as_ref()));
        if settings.profile.capacity.disk_mib == 0 {
            profile.capacity.disk_mib = folder.most_free_mib(profile.capacity.disk_mib).map_err(cannot)?;
        }
        let state = State::open(folder, Arc::new(profile), &runtime, Instant::now()).map_err(cannot)?;
        let shared = Arc::new(Shared { runtime, state: Mutex::new(state) });
        let for_worker = shared.clone();
        let worker = os::spawn("fleetcore-agent".into(), move || worker::run(&for_worker)).map_err(cannot)?;
        Ok(Self { shared, worker: Mutex::new(Some(worker)) })
    }

    /// What the machine offers. The engine learns it from the messages.
    pub fn profile(&self) -> Profile {
        Profile::clone(&self.shared.state.lock().holdings.profile)
    }

    /// Waits until a message is due.
    ///
    /// Send each at once and on its own, while earlier ones still wait for their answers: the engine holds a
    /// message until it has news. If sending fails, do nothing. What is not answered is said again.
    ///
    /// # Errors
    /// [`Error::TimedOut`] or [`Error::Cancelled`] by the `wait`, [`Error::ShutDown`] once it is closed, and
    /// [`Error::Failed`] after a panic on one of its threads.
    pub fn next_message(&self, wait: impl Into<Wait>) -> Result<Vec<u8>> {
        let wait = wait.into();
        let (waiting, mut state) = (wait.begin(), self.shared.state.lock());
        loop {
            state.check_open()?;
            let now = Instant::now();
            if let Some(message) = state.take_message(now) {
                drop(state);
                return Ok(wire::write(&message));
            }
            let due = state.message_due(now);
            pause(&mut state, &waiting, [Some(due), None])?;
        }
    }

    /// Takes the engine's answer to a message, in any order and any number of times. It does not wait for tasks.
    ///
    /// # Errors
    /// [`Error::Conflict`] for an answer of another fleet, for another machine, under an older epoch or from before
    /// the executor was opened, and [`Error::Invalid`] for what is no answer. The executor goes on as it was.
    pub fn receive(&self, answer: &[u8]) -> Result<()> {
        let answer: Answer = wire::read("the answer", answer)?;
        self.shared.change(|state| state.receive(answer, Instant::now()))
    }

    /// For a machine that is given up: stops every allocation, starts no more, and waits until all have ended.
    /// Those that the engine still wanted are reported lost.
    ///
    /// # Errors
    /// [`Error::TimedOut`] or [`Error::Cancelled`] by the `wait`. The stops go on.
    pub fn stop_all(&self, wait: impl Into<Wait>) -> Result<()> {
        self.shared.change(|state| state.check_open().map(|()| state.holdings.leave(Instant::now())))?;
        let wait = wait.into();
        let (waiting, mut state) = (wait.begin(), self.shared.state.lock());
        while !state.holdings.have_ended() {
            state.check_open()?;
            pause(&mut state, &waiting, [None, None])?;
        }
        Ok(())
    }

    /// Ends its threads and frees the folder, once the stops that are under way are done. The other tasks keep
    /// running, for a later executor to adopt. Dropping it does the same.
    pub fn close(&self) {
        let mut worker = self.worker.lock();
        self.shared.change(|state| _ = state.end.get_or_insert(Error::ShutDown));
        if let Some(worker) = worker.take() {
            let _ = worker.join();
            self.shared.runtime.detach();
            self.shared.state.lock().holdings.folder.unlock();
        }
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        self.close();
    }
}

impl fmt::Debug for Executor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Executor").field(&self.shared.runtime.root()).finish()
    }
}
