//! What the providers' tests use in place of an engine.

use std::sync::Arc;
use std::time::Duration;

use crossbeam::channel::{Receiver, Sender, unbounded};

use crate::model::{Allocation, AllocationId, Assignment, Job, Report};
use crate::ports::{Call, MachineReport, Reporter, Runner};

/// A call that is never cancelled.
pub(crate) struct NeverCancelled;

impl Call for NeverCancelled {
    fn is_cancelled(&self) -> bool {
        false
    }

    fn wait_cancelled(&self, duration: Duration) -> bool {
        std::thread::sleep(duration);
        false
    }

    fn on_cancel(&self, _: Box<dyn FnOnce() + Send>) {}

    fn timeout(&self) -> Duration {
        Duration::from_secs(60)
    }

    fn epoch(&self) -> u64 {
        1
    }
}

/// It panics on what it does not expect.
enum Recorder {
    Reports(Sender<(Duration, Report)>),
    #[cfg(feature = "local")]
    Troubles(Sender<String>),
}

impl Reporter for Recorder {
    fn report(&self, reports: Vec<Report>) {
        self.report_after(Duration::ZERO, reports);
    }

    fn report_after(&self, delay: Duration, reports: Vec<Report>) {
        match self {
            Self::Reports(sender) => {
                for report in reports {
                    let _ = sender.send((delay, report));
                }
            }
            #[cfg(feature = "local")]
            Self::Troubles(_) => panic!("{reports:?}"),
        }
    }

    fn report_machines(&self, machines: Vec<MachineReport>) {
        panic!("this runner has no machines, but reported {machines:?}");
    }

    fn report_trouble(&self, cause: String) {
        match self {
            Self::Reports(_) => panic!("{cause}"),
            #[cfg(feature = "local")]
            Self::Troubles(sender) => _ = sender.send(cause),
        }
    }

    fn fleet_id(&self) -> &str {
        "test"
    }

    fn is_leading(&self) -> bool {
        true
    }

    fn has_ended(&self, _: AllocationId) -> crate::model::Result<bool> {
        Ok(false)
    }
}

/// Attaches to `runner`, and gives its reports with their delays.
pub(crate) fn listen(runner: &dyn Runner) -> Receiver<(Duration, Report)> {
    let (sender, receiver) = unbounded();
    runner.attach(Arc::new(Recorder::Reports(sender)));
    receiver
}

/// Attaches to `runner`, panics at each of its reports, and gives its troubles.
#[cfg(feature = "local")]
pub(crate) fn attach_panicking(runner: &dyn Runner) -> Receiver<String> {
    let (sender, receiver) = unbounded();
    runner.attach(Arc::new(Recorder::Troubles(sender)));
    receiver
}

/// An allocation of a group, given as API JSON, on the machine `m1`.
pub(crate) fn assignment(id: u64, group: serde_json::Value) -> Assignment {
    let job = Job::new("shop", [serde_json::from_value(group).unwrap()]);
    let allocation = Allocation {
        id: AllocationId(id),
        job: job.job_id(),
        group: job.groups[0].name.clone(),
        machine: "m1".into(),
        address: "127.0.0.1".into(),
        ..Allocation::default()
    };
    Assignment { allocation, job: Arc::new(job), profile: Arc::default(), instance: None }
}
