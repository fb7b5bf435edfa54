//! The runner port, as a front for the code that an executor runs.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use super::{LocalSettings, locality};
use crate::executor::Runtime;
use crate::model::{Assignment, Job, LogChunk, LogRequest, Problem, Stray};
use crate::ports::{Call, PortError, Progress, Reporter, Runner};

/// A [`Runner`] whose tasks are processes on this host. It comes from [`Local`](super::Local),
/// and its clones are the same runner.
///
/// It has two threads from its first allocation until it is detached, and up to 32 more while it downloads,
/// renders and looks names up. Detaching leaves the workloads
/// running for a later runner on the same root to adopt, but sees through the stops that are under way.
#[derive(Clone)]
pub struct LocalRunner {
    runtime: Runtime,
    /// What the host says leads to it.
    addresses: Arc<[String]>,
}

impl LocalRunner {
    pub(super) fn new(root: PathBuf, settings: &LocalSettings) -> Self {
        Self {
            runtime: Runtime::new(root, &settings.for_executor()),
            addresses: settings.addresses.as_slice().into(),
        }
    }

    pub(crate) fn runtime(&self) -> &Runtime {
        &self.runtime
    }
}

impl fmt::Debug for LocalRunner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LocalRunner").field(&self.runtime.root()).finish()
    }
}

impl Runner for LocalRunner {
    fn check(&self, job: &Job) -> Vec<Problem> {
        self.runtime.check(job)
    }

    fn attach(&self, reporter: Arc<dyn Reporter>) {
        self.runtime.attach(Arc::new(reporter));
    }

    fn start(&self, call: &dyn Call, assignment: &Assignment) -> Result<Progress, PortError> {
        self.runtime
            .start(call, assignment, || locality::refusal(self.runtime.root(), assignment, &self.addresses))
    }

    fn stop(&self, call: &dyn Call, assignment: &Assignment) -> Result<Progress, PortError> {
        self.runtime.stop(call, assignment)
    }

    fn stop_stray(&self, call: &dyn Call, stray: &Stray) -> Result<Progress, PortError> {
        self.runtime.stop_stray(call, stray)
    }

    fn logs(
        &self,
        call: &dyn Call,
        assignment: &Assignment,
        request: &LogRequest,
    ) -> Result<LogChunk, PortError> {
        self.runtime.logs(call, assignment, request)
    }

    fn signal(
        &self,
        call: &dyn Call,
        assignment: &Assignment,
        task: &str,
        signal: &str,
    ) -> Result<(), PortError> {
        self.runtime.signal(call, assignment, task, signal)
    }

    fn restart(&self, call: &dyn Call, assignment: &Assignment, task: &str) -> Result<(), PortError> {
        self.runtime.restart(call, assignment, task)
    }

    fn is_local(&self) -> bool {
        true
    }

    fn refuse_address(&self, address: &str) -> Option<String> {
        locality::refusal_of_address(address, &self.addresses)
    }

    fn detach(&self) {
        self.runtime.detach();
    }
}
