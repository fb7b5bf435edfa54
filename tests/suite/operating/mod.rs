//! Logs, signals, restarts and rendering, for any runner.

mod calls;
mod pace;
mod records;
mod rendering;
mod singletons;

use std::sync::Arc;

use fleetcore::{
    AllocationId, Assignment, Call, LogChunk, LogRequest, PortError, Progress, Reporter, Runner,
};
use parking_lot::Mutex;

/// A host's own runner, which notes what it is asked.
#[derive(Clone, Default)]
struct Noting(Arc<Mutex<Notes>>);

#[derive(Default)]
struct Notes {
    reporter: Option<Arc<dyn Reporter>>,
    starts: Vec<AllocationId>,
    orders: Vec<String>,
    output: Vec<u8>,
    reads: usize,
}

impl Noting {
    fn reporter(&self) -> Arc<dyn Reporter> {
        self.0.lock().reporter.clone().unwrap()
    }

    fn take_starts(&self) -> Vec<AllocationId> {
        std::mem::take(&mut self.0.lock().starts)
    }
}

impl Runner for Noting {
    fn attach(&self, reporter: Arc<dyn Reporter>) {
        self.0.lock().reporter = Some(reporter);
    }

    fn start(&self, _: &dyn Call, assignment: &Assignment) -> Result<Progress, PortError> {
        self.0.lock().starts.push(assignment.allocation.id);
        Ok(Progress::Done)
    }

    fn stop(&self, _: &dyn Call, _: &Assignment) -> Result<Progress, PortError> {
        Ok(Progress::Done)
    }

    fn logs(&self, _: &dyn Call, _: &Assignment, request: &LogRequest) -> Result<LogChunk, PortError> {
        let notes = &mut *self.0.lock();
        notes.reads += 1;
        let from = request.cursor.parse().unwrap_or(0);
        let to = notes.output.len().min(from + request.limit);
        Ok(LogChunk::new(&notes.output[from..to], to.to_string()))
    }

    fn signal(&self, call: &dyn Call, _: &Assignment, task: &str, signal: &str) -> Result<(), PortError> {
        self.0.lock().orders.push(format!("{signal} to {task:?}"));
        if signal == "SIGSTOP" && call.wait_cancelled(crate::world::seconds(120)) {
            return Err(PortError::Failed("cancelled".into()));
        }
        Ok(())
    }

    fn restart(&self, _: &dyn Call, _: &Assignment, task: &str) -> Result<(), PortError> {
        self.0.lock().orders.push(format!("restart {task:?}"));
        Ok(())
    }
}
