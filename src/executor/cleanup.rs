//! What is done, on a thread of its own, once an allocation's processes have all ended.

use std::io;
use std::path::Path;

use crossbeam::channel::{Receiver, RecvTimeoutError, Sender};

use super::kept_logs::KeptLogs;
use super::layout::{AllocationDir, DONE, FAILED};
use super::listener::Listener;
use super::supervisor::{Answer, Options};
use super::{finished, kept_data, templates};
use crate::model::{Assignment, ClientStatus, Report};
use crate::os;
use crate::ports::Progress;

pub(super) struct Cleanup {
    pub(super) assignment: Assignment,
    pub(super) dir: AllocationDir,
    pub(super) failure: Option<String>,
    /// Its id may be another allocation's, so the engine hears nothing of it.
    pub(super) is_stray: bool,
    /// Whether it has done work that must not be done again.
    pub(super) is_finished: bool,
    /// It was stopped with no replacement to come.
    pub(super) is_unneeded: bool,
    pub(super) waiters: Vec<Sender<Answer>>,
}

pub(super) fn warn_of(path: &Path, result: io::Result<()>) {
    if let Err(error) = result {
        os::with_host_signals(|| log::warn!("cannot clear up {path:?}: {error}"));
    }
}

/// Does each as it comes, until no more can. In between it removes what has been kept for long enough.
pub(super) fn run_all(cleanups: &Receiver<Cleanup>, reporter: &dyn Listener, options: &Options) {
    let mut logs = KeptLogs::open(&options.root);
    let mut data = kept_data::Expiry::new(&options.root);
    loop {
        let next = match logs.expire().into_iter().chain(data.expire()).min() {
            Some(wait) => cleanups.recv_timeout(wait),
            None => cleanups.recv().map_err(RecvTimeoutError::from),
        };
        match next {
            Ok(cleanup) => cleanup.run(reporter, options, &mut logs, &mut data),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}

impl Cleanup {
    /// For one that was stopped.
    pub(super) fn new(assignment: Assignment, dir: AllocationDir) -> Self {
        let (is_stray, is_finished, is_unneeded) = (false, false, false);
        Self { assignment, dir, failure: None, is_stray, is_finished, is_unneeded, waiters: Vec::new() }
    }

    /// The last report comes after the directory has gone, so that whoever waits for it finds none.
    fn run(
        self,
        reporter: &dyn Listener,
        options: &Options,
        logs: &mut KeptLogs,
        data: &mut kept_data::Expiry,
    ) {
        let Self { assignment, dir, .. } = &self;
        let fleet = reporter.fleet_id();
        let stripped = templates::remove_files(assignment, dir);
        // What may still hold a rendered secret is not kept.
        let keep_count = if stripped.is_ok() { options.keep_failed } else { 0 };
        warn_of(&dir.0, stripped);
        if options.keep_failed > 0 && !self.is_stray {
            warn_of(&dir.logs(), logs.add(fleet, dir));
        }
        let is_awaited = !self.is_unneeded && !self.is_stray;
        let put = kept_data::put(&options.root, fleet, assignment, dir, is_awaited);
        let remark = match &put {
            Ok(remark) => remark.clone(),
            Err(error) => Some(format!("its data stays in {:?}, and cannot be moved: {error}", dir.data())),
        };
        if assignment.group().ephemeral_disk.is_kept() {
            data.note_addition();
        }
        // Until the list has it, only the directory says that the work is done.
        let noted = if self.is_finished { finished::add(fleet, dir) } else { Ok(()) };
        let clear = |_| match &self.failure {
            Some(_) => dir.keep(FAILED, keep_count),
            None if self.is_finished => dir.keep(DONE, keep_count),
            None => dir.remove(),
        };
        warn_of(&dir.0, noted.and(put).and_then(clear));
        if !self.is_stray {
            let status = if self.failure.is_some() { ClientStatus::Failed } else { ClientStatus::Complete };
            let message = Vec::from_iter(self.failure.clone().into_iter().chain(remark)).join("; ");
            reporter.report(
                assignment,
                vec![Report::new(assignment.allocation.id).status(status).message(message)],
            );
        }
        for waiter in self.waiters {
            let _ = waiter.send(Ok(Progress::Done));
        }
    }
}
