//! What is done, on a thread of its own, once an allocation's processes have all ended.

use std::io;
use std::path::{Path, PathBuf};

use crossbeam::channel::Sender;

use super::layout::{AllocationDir, DONE, FAILED};
use super::supervisor::{Answer, Options};
use super::{finished, kept_data};
use crate::model::{AllocationId, ClientStatus, Report};
use crate::os;
use crate::ports::{Progress, Reporter};

pub(super) struct Cleanup {
    /// None for a stray.
    pub(super) id: Option<AllocationId>,
    pub(super) dir: AllocationDir,
    pub(super) failure: Option<String>,
    /// Whether it has done work that must not be done again.
    pub(super) is_finished: bool,
    /// Where its data waits for its replacement, if it does.
    pub(super) data_place: Option<PathBuf>,
    pub(super) waiters: Vec<Sender<Answer>>,
}

fn warn_of(path: &Path, result: io::Result<()>) {
    if let Err(error) = result {
        os::with_host_signals(|| log::warn!("cannot clear up {path:?}: {error}"));
    }
}

/// Does each as it comes, until no more can.
pub(super) fn run_all(
    cleanups: impl IntoIterator<Item = Cleanup>,
    reporter: &dyn Reporter,
    options: &Options,
) {
    let expire = || warn_of(&options.root, kept_data::expire(&options.root));
    expire();
    for cleanup in cleanups {
        if cleanup.data_place.is_some() {
            expire();
        }
        cleanup.run(reporter, options.keep_failed);
    }
}

impl Cleanup {
    /// Removes the directory and reports `complete`, and no more.
    pub(super) fn new(id: AllocationId, dir: AllocationDir) -> Self {
        Self { id: Some(id), dir, failure: None, is_finished: false, data_place: None, waiters: Vec::new() }
    }

    /// The last report comes after the directory has gone, so that whoever waits for it finds none.
    fn run(self, reporter: &dyn Reporter, keep_failed: usize) {
        if let Some(place) = &self.data_place {
            warn_of(&self.dir.data(), kept_data::put(&self.dir, place));
        }
        // Until the list has it, only the directory says that the work is done.
        let noted = if self.is_finished { finished::add(reporter.fleet_id(), &self.dir) } else { Ok(()) };
        let clear = |()| match &self.failure {
            Some(_) => self.dir.keep(FAILED, keep_failed),
            None if self.is_finished => self.dir.keep(DONE, keep_failed),
            None => self.dir.remove(),
        };
        warn_of(&self.dir.0, noted.and_then(clear));
        let status = if self.failure.is_some() { ClientStatus::Failed } else { ClientStatus::Complete };
        if let Some(id) = self.id {
            reporter.report(vec![Report::new(id).status(status).message(self.failure.unwrap_or_default())]);
        }
        for waiter in self.waiters {
            let _ = waiter.send(Ok(Progress::Done));
        }
    }
}
