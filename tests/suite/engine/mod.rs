//! The control loop, the journal's contract, the worker pool and subscriptions.

mod audiences;
mod callbacks;
mod durability;
mod events;
mod export;
mod leadership;
mod metrics;
mod one_thread;
mod queues;
mod refusals;
mod shutdown;
mod stalls;
mod whole;
mod working_ahead;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use crossbeam::channel::{Receiver, Sender, unbounded};
use fleetcore::providers::MemoryJournal;
use fleetcore::{Appended, Assignment, Batch, Call, Head, Journal, PortError, Progress, Runner};
use parking_lot::Mutex;

/// Long enough that only a hang reaches it.
const PATIENCE: Duration = Duration::from_secs(120);

/// What a [`Faulty`] journal does with one append.
enum Fault {
    Refuse,
    /// It stores the batch and answers unknown.
    LoseReply,
    /// It stores nothing and answers unknown.
    LoseBatch,
    /// It runs this first, then stores the batch.
    Run(Box<dyn FnOnce() + Send>),
}

/// A memory journal that a test can break.
#[derive(Clone, Default)]
struct Faulty {
    inner: MemoryJournal,
    faults: Arc<Mutex<VecDeque<Fault>>>,
    unreachable: Arc<Mutex<bool>>,
}

impl Faulty {
    fn next(&self, fault: Fault) {
        self.faults.lock().push_back(fault);
    }
}

impl Journal for Faulty {
    fn claim(&self) -> Result<Head, PortError> {
        self.inner.claim()
    }

    fn head(&self) -> Result<Head, PortError> {
        if *self.unreachable.lock() { Err(PortError::Failed("no route".into())) } else { self.inner.head() }
    }

    fn read(&self, from: u64) -> Result<Vec<Batch>, PortError> {
        self.inner.read(from)
    }

    fn append(&self, batch: &Batch) -> Appended {
        let fault = self.faults.lock().pop_front();
        match fault {
            None => return self.inner.append(batch),
            Some(Fault::Run(first)) => {
                first();
                return self.inner.append(batch);
            }
            Some(Fault::Refuse) => return Appended::Refused("disk full".into()),
            Some(Fault::LoseReply) => assert_eq!(self.inner.append(batch), Appended::Committed),
            Some(Fault::LoseBatch) => {}
        }
        Appended::Unknown("connection reset".into())
    }

    fn trim(&self, epoch: u64, before: u64) -> Result<(), PortError> {
        self.inner.trim(epoch, before)
    }
}

type Answer = Result<Progress, PortError>;

/// A runner whose `start` is a closure, and whose `stop` succeeds.
struct Starts<F>(F);

impl<F: Fn(&dyn Call, &Assignment) -> Answer + Send + Sync> Runner for Starts<F> {
    fn start(&self, call: &dyn Call, assignment: &Assignment) -> Answer {
        self.0(call, assignment)
    }

    fn stop(&self, _: &dyn Call, _: &Assignment) -> Answer {
        Ok(Progress::Done)
    }
}

/// A runner that names each allocation that it starts, and returns only when it is let go.
fn gated() -> (impl Runner, Receiver<String>, Sender<()>) {
    let ((announce, started), (let_go, gate)) = (unbounded(), unbounded());
    let runner = Starts(move |_: &dyn Call, assignment: &Assignment| {
        let _ = announce.send(assignment.allocation.name.clone());
        let _ = gate.recv();
        Ok(Progress::Done)
    });
    (runner, started, let_go)
}
