//! Drives a `KubernetesCluster` as an engine would.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam::channel::{Receiver, Sender, unbounded};
use fleetcore::providers::{KubernetesCluster, KubernetesSettings};
use fleetcore::workload::{ClusterReport, Observation, Owner, ProvisioningInfo, Spec, StatusValue, Workload};
use fleetcore::{Call, Cluster, ClusterReporter, PortError};

use super::plane::{PATIENCE, Plane, patience};

/// A call that is never cancelled.
pub struct Unhurried;

impl Call for Unhurried {
    fn is_cancelled(&self) -> bool {
        false
    }

    fn wait_cancelled(&self, _: Duration) -> bool {
        unreachable!("the cluster waits on its own session")
    }

    fn on_cancel(&self, _: Box<dyn FnOnce() + Send>) {}

    fn timeout(&self) -> Duration {
        PATIENCE
    }

    fn epoch(&self) -> u64 {
        1
    }
}

struct Inbox(Sender<ClusterReport>);

impl ClusterReporter for Inbox {
    fn report(&self, reports: Vec<ClusterReport>) {
        reports.into_iter().for_each(|report| _ = self.0.send(report));
    }
}

pub struct Fleet {
    pub cluster: KubernetesCluster,
    pub reports: Receiver<ClusterReport>,
}

impl Fleet {
    /// A fleet whose id is the test's namespace.
    pub fn on(plane: &Plane) -> Self {
        Self::attach(plane.settings(), &Owner::new(&plane.namespace))
    }

    pub fn attach(settings: KubernetesSettings, owner: &Owner) -> Self {
        let (cluster, (sender, reports)) = (KubernetesCluster::new(settings).unwrap(), unbounded());
        cluster.attach(owner, Arc::new(Inbox(sender))).unwrap();
        Self { cluster, reports }
    }

    pub fn ensure(&self, workload: &Workload) -> Result<(), PortError> {
        self.cluster.ensure(&Unhurried, workload)
    }

    pub fn applications(&self) -> Vec<String> {
        self.cluster.applications(&Unhurried).unwrap()
    }

    /// What `pick` makes of the first report that it takes.
    #[track_caller]
    pub fn report<T>(&self, pick: impl Fn(&ClusterReport) -> Option<T>) -> T {
        let (deadline, mut last) = (Instant::now() + patience(), None);
        while let Ok(report) = self.reports.recv_deadline(deadline) {
            match pick(&report) {
                Some(picked) => return picked,
                None => last = Some(report),
            }
        }
        panic!("the report never came; the last was {last:#?}")
    }

    #[track_caller]
    pub fn trouble(&self) -> String {
        self.report(
            |report| if let ClusterReport::Trouble(cause) = report { Some(cause.clone()) } else { None },
        )
    }

    #[track_caller]
    pub fn in_step(&self) {
        self.report(|report| (*report == ClusterReport::InStep).then_some(()));
    }

    /// The next observation for which `holds`.
    #[track_caller]
    pub fn until(&self, holds: impl Fn(&Observation) -> bool) -> Observation {
        self.report(|report| match report {
            ClusterReport::Application(seen) if holds(seen) => Some((**seen).clone()),
            _ => None,
        })
    }

    /// Ensures `workload`, and waits until it runs.
    #[track_caller]
    pub fn deploy(&self, workload: &Workload) -> Observation {
        self.ensure(workload).unwrap();
        self.until(|seen| runs(seen, workload.scale))
    }

    /// Deletes the application, and waits until its pods have gone.
    #[track_caller]
    pub fn remove(&self, application: &str) {
        self.cluster.remove(&Unhurried, application).unwrap();
        self.until(|seen| *seen == Observation::new(application));
    }
}

/// Whether exactly `count` pods are wanted, exist and are ready.
pub fn runs(seen: &Observation, count: u32) -> bool {
    let ready = seen.pods.iter().filter(|pod| pod.status.value == StatusValue::Running).count();
    (seen.scale, seen.status.value, seen.terminating) == (Some(count), StatusValue::Active, 0)
        && [ready, seen.pods.len()] == [count as usize; 2]
}

/// A pod spec with one container and one port.
pub fn spec(image: &str) -> String {
    format!("version: 3\ncontainers: [{{name: web, image: '{image}', ports: [{{containerPort: 80}}]}}]\n")
}

/// The application `shop`, running a pod spec.
pub fn shop(scale: u32, spec: impl Into<String>) -> Workload {
    Workload::new("shop", scale, ProvisioningInfo::new(Spec::Pod(spec.into())))
}

pub fn info(workload: &mut Workload) -> &mut ProvisioningInfo {
    workload.info.as_mut().unwrap()
}

pub fn ids(seen: &Observation) -> Vec<&str> {
    seen.pods.iter().map(|pod| pod.provider_id.as_str()).collect()
}
