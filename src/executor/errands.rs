//! Work that blocks, on threads that exist only while there is some.

use std::collections::VecDeque;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::JoinHandle;

use parking_lot::Mutex;

use super::listener::Listener;
use crate::os::{self, Flag};

/// Each kind has threads of its own, so that none waits for another.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    Download,
    Render,
    Lookup,
    Pull,
    /// Any other call of a container engine.
    Container,
}

impl Kind {
    const COUNT: usize = 5;

    fn most_threads(self) -> usize {
        match self {
            Self::Download => 16,
            Self::Render | Self::Lookup | Self::Pull | Self::Container => 8,
        }
    }

    fn thread_name(self) -> &'static str {
        match self {
            Self::Download => "fleetcore-fetch",
            Self::Render => "fleetcore-render",
            Self::Lookup => "fleetcore-names",
            Self::Pull => "fleetcore-pull",
            Self::Container => "fleetcore-dock",
        }
    }
}

/// Runs a thread's whole work, and fails the engine if that panics.
pub(super) fn guarded(reporter: &dyn Listener, run: impl FnOnce()) {
    if catch_unwind(AssertUnwindSafe(run)).is_err() {
        reporter.report_failure("a thread of the local runner has panicked, and reports no more".into());
    }
}

type Work = Box<dyn FnOnce(&Pools) + Send>;

#[derive(Default)]
struct Pool {
    /// A task or a check has one errand at a time, which bounds this.
    queue: VecDeque<Work>,
    busy_threads: usize,
    handles: Vec<JoinHandle<()>>,
}

/// One runner's threads for errands.
pub(super) struct Pools {
    reporter: Arc<dyn Listener>,
    pools: [Mutex<Pool>; Kind::COUNT],
    /// The tokens of the errands that have ended. `wake` is set after each.
    finished: Mutex<Vec<u64>>,
    wake: Arc<Flag>,
}

impl Pools {
    pub(super) fn new(reporter: Arc<dyn Listener>, wake: Arc<Flag>) -> Self {
        Self { reporter, pools: Default::default(), finished: Mutex::default(), wake }
    }

    pub(super) fn take_finished(&self) -> Vec<u64> {
        std::mem::take(&mut self.finished.lock())
    }

    /// Gives up the threads, which end once every errand is over or dropped.
    pub(super) fn take_handles(&self) -> Vec<JoinHandle<()>> {
        self.pools.iter().flat_map(|pool| std::mem::take(&mut pool.lock().handles)).collect()
    }

    fn push(self: &Arc<Self>, kind: Kind, work: Work) -> io::Result<()> {
        let pool = &mut *self.pools[kind as usize].lock();
        for handle in pool.handles.extract_if(.., |handle| handle.is_finished()) {
            let _ = handle.join();
        }
        if pool.busy_threads < kind.most_threads() {
            let pools = self.clone();
            pool.handles.push(os::spawn(kind.thread_name().into(), move || pools.drain(kind))?);
            pool.busy_threads += 1;
        }
        pool.queue.push_back(work);
        Ok(())
    }

    fn drain(&self, kind: Kind) {
        let next = || {
            let pool = &mut *self.pools[kind as usize].lock();
            pool.busy_threads -= usize::from(pool.queue.is_empty());
            pool.queue.pop_front()
        };
        while let Some(work) = next() {
            guarded(&*self.reporter, || work(self));
        }
    }
}

/// The way to start errands whose end the supervisor hears of under one token.
#[derive(Clone)]
pub(super) struct Errands {
    pub(super) pools: Arc<Pools>,
    pub(super) token: u64,
}

impl Errands {
    pub(super) fn start<T: Send + 'static>(
        &self,
        kind: Kind,
        work: impl FnOnce(&dyn Listener) -> T + Send + 'static,
    ) -> io::Result<Errand<T>> {
        let shared = Arc::new(Mutex::new(Shared { is_wanted: true, is_running: false, result: None }));
        let (errand, token) = (Errand(shared.clone()), self.token);
        let run = move |pools: &Pools| {
            {
                let mut state = shared.lock();
                if !state.is_wanted {
                    return;
                }
                state.is_running = true;
            }
            let result = work(&*pools.reporter);
            *shared.lock() = Shared { is_wanted: false, is_running: false, result: Some(result) };
            pools.finished.lock().push(token);
            pools.wake.set();
        };
        self.pools.push(kind, Box::new(run)).map(|()| errand)
    }
}

struct Shared<T> {
    is_wanted: bool,
    is_running: bool,
    result: Option<T>,
}

/// Work that is queued, under way or done. Dropping it withdraws it.
pub(super) struct Errand<T>(Arc<Mutex<Shared<T>>>);

impl<T> Errand<T> {
    pub(super) fn take_result(&self) -> Option<T> {
        self.0.lock().result.take()
    }

    /// Keeps it from beginning, and says whether no thread is at it.
    pub(super) fn withdraw(&self) -> bool {
        let mut state = self.0.lock();
        state.is_wanted = false;
        !state.is_running
    }
}

impl<T> Drop for Errand<T> {
    fn drop(&mut self) {
        self.withdraw();
    }
}
