//! Applications and jobs on Kubernetes.

mod bootstrap;
pub(crate) mod client;
mod inventory;
mod monitor;
mod runner;
mod settings;
mod writer;

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

pub use self::bootstrap::KubernetesBootstrap;
use self::client::{ApiError, Client, Session};
use self::monitor::Monitor;
pub use self::runner::{KubernetesRunner, KubernetesRunnerSettings};
pub use self::settings::{InCluster, KubernetesAccess, KubernetesSettings};
use self::writer::ApplicationWriter;
use crate::Cancel;
use crate::manifests::marks::check_owner;
use crate::manifests::names::Rule;
use crate::manifests::workload::Manifest;
use crate::model::bootstrap::Found;
use crate::model::workload::{Config, Naming, Owner, Spec, Workload};
use crate::model::{Problem, Result};
use crate::ports::{Call, Cluster, ClusterReporter, PortError};

/// A [`Cluster`] that keeps applications in one namespace of a Kubernetes cluster.
///
/// While attached it has nine threads, however many applications there are: one watch for each of
/// eight kinds of object, and one that reports.
pub struct KubernetesCluster {
    settings: KubernetesSettings,
    client: Arc<Client>,
    monitor: Mutex<Option<Arc<Monitor>>>,
}

impl KubernetesCluster {
    /// Reads the kubeconfig or service account, without contacting the cluster.
    pub fn new(settings: KubernetesSettings) -> Result<Self> {
        Ok(Self { client: Client::new(settings.clone())?, settings, monitor: Mutex::new(None) })
    }

    /// Looks for the controller that was bootstrapped for `owner`. If there is one, applications live in its
    /// namespace from now on. Call it before you give the cluster to an engine.
    pub fn use_controllers_namespace(&mut self, owner: &Owner, cancel: &Cancel) -> Result<Option<Found>> {
        let found = KubernetesBootstrap::new(self.settings.clone())?.find(owner, cancel)?;
        if let Some(found) = &found {
            *self = Self::new(KubernetesSettings {
                namespace: Some(found.namespace.clone()),
                ..self.settings.clone()
            })?;
        }
        Ok(found)
    }

    /// The namespace that applications live in.
    pub fn namespace(&self) -> &str {
        self.client.namespace()
    }

    fn monitor(&self) -> Result<Arc<Monitor>, PortError> {
        self.monitor
            .lock()
            .clone()
            .ok_or_else(|| PortError::Failed("the cluster is not attached to a fleet".into()))
    }

    /// Does `work` on one application's objects.
    fn with_writer(
        &self,
        call: &dyn Call,
        application: &str,
        work: impl FnOnce(&ApplicationWriter<'_>, &Monitor) -> Result<(), ApiError>,
    ) -> Result<(), PortError> {
        // Any label will do: an orphan is removed whatever it is called.
        Rule::LabelValue.check(application).map_err(PortError::Rejected)?;
        let (monitor, session) = (self.monitor()?, Session::for_call(&self.client, call));
        Ok(work(
            &ApplicationWriter { session, owner: monitor.owner(), namespace: self.namespace(), application },
            &monitor,
        )?)
    }
}

impl Cluster for KubernetesCluster {
    fn check(&self, application: &str, spec: &Spec) -> Vec<Problem> {
        Manifest::read(spec, application, self.namespace())
            .err()
            .map(|problems| problems.0)
            .unwrap_or_default()
    }

    fn check_config(&self, _: &str, config: &Config, naming: &Naming) -> Vec<Problem> {
        crate::manifests::service::unusable_settings(naming, config)
            .into_iter()
            .map(|why| Problem::new("", why))
            .collect()
    }

    fn attach(&self, owner: &Owner, reporter: Arc<dyn ClusterReporter>) -> Result<(), PortError> {
        check_owner(owner).map_err(PortError::Rejected)?;
        let mut monitor = self.monitor.lock();
        if monitor.is_some() {
            return Err(PortError::Rejected("the cluster is already attached to a fleet".into()));
        }
        *monitor = Some(Monitor::start(&self.client, owner, reporter)?);
        Ok(())
    }

    fn ensure(&self, call: &dyn Call, workload: &Workload) -> Result<(), PortError> {
        self.with_writer(call, &workload.application, |writer, monitor| {
            let written = writer.ensure(workload)?;
            monitor.expect(writer.application, written.as_ref());
            Ok(())
        })
    }

    fn expose(&self, call: &dyn Call, application: &str, config: &Config) -> Result<(), PortError> {
        self.with_writer(call, application, |writer, _| writer.expose(config))
    }

    fn unexpose(&self, call: &dyn Call, application: &str) -> Result<(), PortError> {
        self.with_writer(call, application, |writer, _| writer.unexpose())
    }

    fn remove(&self, call: &dyn Call, application: &str) -> Result<(), PortError> {
        self.with_writer(call, application, |writer, monitor| {
            writer.delete()?;
            monitor.expect(application, None);
            Ok(())
        })
    }

    fn annotate(&self, call: &dyn Call, application: &str, pod: &str, unit: &str) -> Result<(), PortError> {
        self.with_writer(call, application, |writer, monitor| {
            writer.annotate(pod, monitor.pod(application, pod), unit)
        })
    }

    fn applications(&self, call: &dyn Call) -> Result<Vec<String>, PortError> {
        let monitor = self.monitor()?;
        Ok(inventory::applications(
            &Session::for_call(&self.client, call),
            monitor.owner(),
            self.namespace(),
        )?)
    }

    fn detach(&self) {
        let monitor = self.monitor.lock().take();
        if let Some(monitor) = monitor {
            monitor.stop();
        }
    }
}

impl Drop for KubernetesCluster {
    fn drop(&mut self) {
        self.detach();
    }
}

impl fmt::Debug for KubernetesCluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("KubernetesCluster");
        fields.field("server", &self.client.address()).field("namespace", &self.namespace()).finish()
    }
}
