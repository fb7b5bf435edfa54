//! The port that applies and watches applications' objects.

use std::sync::Arc;

use super::{Call, PortError};
use crate::model::Problem;
use crate::model::workload::{ClusterReport, Config, Naming, Owner, Spec, Workload};

/// Keeps applications' objects in a cluster, and reports what becomes of them.
///
/// The methods that take a [`Call`] run on the worker pool, several at once but one at a time for
/// each application. All must be safe to repeat, and none may change or delete an object that does
/// not carry the fleet's id. They may send commands and queries to the engine, but may not wait for
/// its progress or shut it down.
pub trait Cluster: Send + Sync {
    /// Says what is wrong with `spec`; any problem refuses it. It runs on the thread that sets the
    /// spec, and does not contact the cluster.
    fn check(&self, application: &str, spec: &Spec) -> Vec<Problem> {
        let _ = (application, spec);
        Vec::new()
    }

    /// Says which of these settings it cannot use; any problem refuses them all. They are the new ones alone, and
    /// `naming` has their keys. It runs on the thread that sets them, and does not contact the cluster.
    fn check_config(&self, application: &str, config: &Config, naming: &Naming) -> Vec<Problem> {
        let _ = (application, config, naming);
        Vec::new()
    }

    /// Receives the fleet's identity and the way to report, before any [`Call`]. It must not wait
    /// for the cluster: one that cannot be reached is [`ClusterReport::Trouble`].
    ///
    /// From now on the cluster reports each application when it is first seen and whenever it
    /// changes, including when its last object goes.
    fn attach(&self, owner: &Owner, reporter: Arc<dyn ClusterReporter>) -> Result<(), PortError>;

    /// Creates or updates the application's objects, without waiting for its pods. An observation
    /// follows, even if nothing had to change. From the return on, none may call the workload `active`
    /// until every pod is of this `workload` and ready.
    fn ensure(&self, call: &dyn Call, workload: &Workload) -> Result<(), PortError>;

    /// Routes the host name in `config` to the application's service.
    fn expose(&self, call: &dyn Call, application: &str, config: &Config) -> Result<(), PortError>;

    /// Removes that route, if there is one.
    fn unexpose(&self, call: &dyn Call, application: &str) -> Result<(), PortError>;

    /// Deletes whichever of the application's objects exist, except its storage, without waiting
    /// for its pods to end. An observation follows, even if there was nothing to delete.
    fn remove(&self, call: &dyn Call, application: &str) -> Result<(), PortError>;

    /// Marks the pod with this provider id as `unit`. A pod that has gone is no error.
    fn annotate(&self, call: &dyn Call, application: &str, pod: &str, unit: &str) -> Result<(), PortError>;

    /// Names the applications that have objects of this fleet, storage aside.
    fn applications(&self, call: &dyn Call) -> Result<Vec<String>, PortError>;

    /// The engine has shut down or no longer leads: end any threads, and leave the workloads running.
    /// Every call has returned by then, or is overdue. [`attach`](Self::attach) may follow again.
    fn detach(&self) {}
}

/// Where a [`Cluster`] sends its news. Any thread may call it.
pub trait ClusterReporter: Send + Sync {
    /// Queues the reports, in order, without waiting for them to be stored. It blocks while the
    /// engine's queue is full, and does nothing after shutdown.
    fn report(&self, reports: Vec<ClusterReport>);

    /// The cluster's reports have ended for good, as after a panic on one of its threads. This fails
    /// the engine, which would otherwise act on stale reports. It never blocks.
    fn report_failure(&self, cause: String) {
        self.report(vec![ClusterReport::Trouble(cause)]);
    }
}
