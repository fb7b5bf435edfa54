//! Removing containers: an allocation's when it ends, a machine's when it is stopped, and any that were missed.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use crossbeam::channel::{RecvTimeoutError, Sender, bounded};

use super::Engine;
use super::client::{Client, Failure};
use super::creation::has_had_containers;
use super::ownership::{self, Labels};
use crate::executor::errands::{Errand, Errands, Kind, guarded};
use crate::executor::layout::AllocationDir;
use crate::executor::listener::Listener;
use crate::executor::program::AllocationContext;
use crate::os;
use crate::ports::Call;

const SWEEP_INTERVAL: Duration = Duration::from_secs(60);

/// Removes those that `is_meant` picks. One that the engine will not remove keeps no other there.
fn remove(
    client: &Client,
    (root, only): (&Path, Option<&AllocationDir>),
    is_meant: impl Fn(&Labels) -> bool,
) -> Result<(), Failure> {
    let mut result = Ok(());
    for found in ownership::list(client, root, only)?.iter().filter(|found| is_meant(&found.labels)) {
        match found.remove(client) {
            Err(away @ Failure::Away(_)) => return Err(away),
            removed => result = result.and(removed),
        }
    }
    result
}

/// The removal of an ended allocation's containers. What it cannot remove is left to the [`Sweeper`].
#[derive(Default)]
pub(in crate::executor) struct Removal {
    under_way: Option<(Errand<()>, Client)>,
    is_done: bool,
}

impl Removal {
    pub(in crate::executor) fn advance(&mut self, context: &AllocationContext, errands: &Errands) {
        if self.is_done {
            return;
        }
        if let Some((errand, _)) = &self.under_way {
            self.is_done = errand.take_result().is_some();
            return;
        }
        let engine = context.facilities.engine.as_ref().filter(|_| has_had_containers(&context.dir));
        self.under_way = engine.and_then(|engine| {
            let (client, dir) = (Client::new(&engine.socket), context.dir.clone());
            let own = client.clone();
            let errand = errands.start(Kind::Container, move |reporter| {
                let is_own = |labels: &Labels| labels.fleet == reporter.fleet_id();
                if let Err(failure) = remove(&own, (dir.root(), Some(&dir)), is_own) {
                    let why = failure.message(&[]);
                    os::with_host_signals(|| log::warn!("the containers of {:?} stay for now: {why}", dir.0));
                }
            });
            Some((errand.ok()?, client))
        });
        self.is_done = self.under_way.is_none();
    }

    pub(in crate::executor) fn is_under_way(&self) -> bool {
        self.under_way.is_some() && !self.is_done
    }

    pub(in crate::executor) fn is_done(&self) -> bool {
        self.is_done
    }
}

impl Drop for Removal {
    fn drop(&mut self) {
        self.under_way.iter().for_each(|(_, client)| client.cancel());
    }
}

/// Removes the containers of the allocations in `dirs`, which are on a machine that is being stopped.
pub(in crate::executor) fn remove_all_on(
    engine: &Engine,
    call: &dyn Call,
    dirs: impl IntoIterator<Item = AllocationDir>,
) -> io::Result<()> {
    let client = Client::new(&engine.socket);
    let own = client.clone();
    call.on_cancel(Box::new(move || own.cancel()));
    let mut dirs = dirs.into_iter().filter(has_had_containers);
    let removed = dirs.try_for_each(|dir| remove(&client, (dir.root(), Some(&dir)), |_| true));
    removed.map_err(|failure| io::Error::other(failure.message(&[])))
}

/// A thread that removes the fleet's containers whose allocation has no directory any more: at once, and then every
/// minute. Dropping it ends it.
pub(in crate::executor) struct Sweeper {
    client: Client,
    stop: Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl Sweeper {
    pub(in crate::executor) fn start(
        engine: &Engine,
        root: &Path,
        reporter: Arc<dyn Listener>,
    ) -> io::Result<Self> {
        let (client, root, (stop, stopped)) = (Client::new(&engine.socket), root.to_owned(), bounded(1));
        let own = client.clone();
        let thread = os::spawn("fleetcore-sweep".into(), move || {
            let is_left = |labels: &Labels| {
                labels.fleet == reporter.fleet_id() && matches!(labels.dir().0.try_exists(), Ok(false))
            };
            guarded(&*reporter, || {
                // An engine that is away shows in the tasks that need it.
                let sweep = || drop(remove(&own, (&root, None), is_left));
                sweep();
                while stopped.recv_timeout(SWEEP_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    sweep();
                }
            });
        })?;
        Ok(Self { client, stop, thread: Some(thread) })
    }
}

impl Drop for Sweeper {
    fn drop(&mut self) {
        let _ = self.stop.try_send(());
        self.client.cancel();
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}
