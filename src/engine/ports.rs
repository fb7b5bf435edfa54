//! The ports that the host has supplied.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

#[cfg(feature = "local")]
use super::executors::{links::Links, runner::RemoteRunner};
use super::leadership::parts::{Part, Parts};
use super::logging::Logger;
use super::settings::Settings;
use crate::applications::worker::Worker;
#[cfg(feature = "local")]
use crate::executor::ExecutorSettings;
use crate::model::{Error, Job, Problem, Result};
use crate::ports::{Analyzer, Broker, Catalog, Cluster, Runner, Vault};
use crate::rollout::Capabilities;

/// What the host has supplied, apart from the journal.
#[derive(Default)]
pub(super) struct Ports {
    pub runner: Option<Arc<dyn Runner>>,
    /// The runner shares them, if the engine has executors.
    #[cfg(feature = "local")]
    pub links: Option<Arc<Links>>,
    pub analyzer: Option<Arc<dyn Analyzer>>,
    pub vault: Option<Arc<dyn Vault>>,
    pub broker: Option<Arc<dyn Broker>>,
    pub catalog: Option<Arc<dyn Catalog>>,
    pub cluster: Option<Arc<dyn Cluster>>,
    /// The same cluster, once the worker has attached it.
    pub attached_cluster: OnceLock<Arc<dyn Cluster>>,
    pub logger: Option<Box<dyn Logger>>,
    pub is_attached: AtomicBool,
}

impl Ports {
    /// Puts the executors' runner in front of the host's.
    #[cfg(feature = "local")]
    pub(super) fn add_executors(&mut self, executors: ExecutorSettings, settings: &Settings) -> Result<()> {
        if let Some(complaint) = executors.complaint_for_engine() {
            return Err(Error::Invalid(complaint));
        }
        let other = self.runner.take();
        let links = self.links.insert(Arc::new(Links::new(settings.heartbeat_ttl, other.is_some()))).clone();
        self.runner = Some(Arc::new(RemoteRunner { settings: executors, links, other }));
        Ok(())
    }

    pub(super) fn check_together(&self) -> Result<()> {
        let ports = self.broker.as_ref().zip(self.runner.as_ref());
        if ports.is_some_and(|(broker, runner)| broker.is_remote() && runner.is_local()) {
            let why = "the local runner runs allocations only on this host, and this broker's instances are \
                       elsewhere: give the engine a runner that reaches them, or none and an agent on each";
            return Err(Error::Invalid(why.into()));
        }
        Ok(())
    }

    /// The cluster, if the built-in worker drives it.
    pub(super) fn driven_cluster(&self, settings: &Settings) -> Option<&Arc<dyn Cluster>> {
        self.cluster.as_ref().filter(|_| settings.applications.worker != Some(false))
    }

    pub(super) fn application_worker(&self, settings: &Settings) -> Result<Option<Worker>> {
        if settings.applications.worker == Some(true) && self.cluster.is_none() {
            return Err(Error::Invalid("missing Cluster not valid".into()));
        }
        Ok(self.driven_cluster(settings).map(|_| Worker::new(&settings.applications, settings.on_error)))
    }

    /// What of the job's `update` blocks this engine cannot honour.
    pub(super) fn check_stages(&self, settings: &Settings, job: &Job) -> Vec<Problem> {
        Capabilities { analyzer: self.analyzer.is_some(), scheduler: settings.scheduler }.check(job)
    }

    pub(super) fn parts(&self, settings: &Settings) -> Parts {
        let parts = [
            self.runner.is_some().then_some(Part::Runner),
            self.broker.is_some().then_some(Part::Broker),
            self.driven_cluster(settings).map(|_| Part::Cluster),
            self.catalog.is_some().then_some(Part::Catalog),
            self.analyzer.is_some().then_some(Part::Analyzer),
            self.vault.is_some().then_some(Part::Vault),
            (!settings.heartbeat_ttl.is_zero()).then_some(Part::Heartbeats),
            Some(if settings.scheduler { Part::Scheduler } else { Part::OwnScheduler }),
            Some(if settings.watcher { Part::Watcher } else { Part::OwnWatcher }),
        ];
        Parts::of(parts.into_iter().flatten())
    }

    pub(super) fn detach(&self) {
        if !self.is_attached.swap(false, Ordering::SeqCst) {
            return;
        }
        if let Some(cluster) = self.attached_cluster.get() {
            cluster.detach();
        }
        if let Some(runner) = &self.runner {
            runner.detach();
        }
        if let Some(broker) = &self.broker {
            broker.detach();
        }
    }
}
