//! Turns controllers' effects into calls to ports, and ports' news into outcomes.

pub(super) mod analyzer;
pub(super) mod broker;
pub(super) mod cluster;
pub(super) mod runner;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use super::controllers::Outcome;
use super::logging::Logger;
use super::shared::Shared;
use crate::model::{Error, Result};
use crate::ports::{Analyzer, Broker, Call, Catalog, Cluster, PortError, Runner};

/// What the host has supplied, apart from the journal.
#[derive(Default)]
pub(super) struct Ports {
    pub runner: Option<Arc<dyn Runner>>,
    pub analyzer: Option<Arc<dyn Analyzer>>,
    pub broker: Option<Arc<dyn Broker>>,
    pub catalog: Option<Arc<dyn Catalog>>,
    pub cluster: Option<Arc<dyn Cluster>>,
    /// The same cluster, once the worker has attached it.
    attached_cluster: OnceLock<Arc<dyn Cluster>>,
    pub logger: Option<Box<dyn Logger>>,
    /// For calls that have news before they return.
    sink: OnceLock<Arc<Sink>>,
    is_attached: AtomicBool,
}

impl Ports {
    pub(super) fn check_together(&self) -> Result<()> {
        let ports = self.broker.as_ref().zip(self.runner.as_ref());
        if ports.is_some_and(|(broker, runner)| broker.is_remote() && runner.is_local()) {
            let why = "the local runner runs allocations only on this host, and this broker's instances are \
                       elsewhere: give the engine a runner that reaches them, or none and an agent on each";
            return Err(Error::Invalid(why.into()));
        }
        Ok(())
    }

    /// Gives each port its way to speak.
    pub(super) fn attach(&self, shared: &Arc<Shared>, fleet_id: &str) {
        self.is_attached.store(true, Ordering::SeqCst);
        shared.tenure.note_attachment(shared.clock.now());
        if let Some(broker) = &self.broker {
            broker.attach(self.sink.get_or_init(|| Arc::new(Sink(Arc::downgrade(shared)))).clone());
        }
        if let Some(runner) = &self.runner {
            let sink = Sink(Arc::downgrade(shared));
            runner.attach(Arc::new(runner::RunnerSink { sink, fleet_id: fleet_id.into() }));
        }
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

/// Where ports send their news. It does not keep the engine alive.
pub(super) struct Sink(std::sync::Weak<Shared>);

impl Sink {
    fn tell(&self, news: super::controllers::Outcome) {
        if let Some(shared) = self.0.upgrade() {
            shared.tell(news);
        }
    }

    /// Fails the engine at its next turn, however full the queue of news is.
    fn fail(&self, cause: String) {
        if let Some(shared) = self.0.upgrade() {
            shared.deliver(Outcome::Panic(cause));
        }
    }
}

/// The failure of a call that the engine cancelled is of its own making. The next engine calls again.
fn unless_interrupted<T>(
    call: &dyn Call,
    result: Result<T, PortError>,
    outcome: impl FnOnce(Result<T, PortError>) -> Outcome,
) -> Outcome {
    if result.is_err() && call.is_cancelled() { Outcome::Nothing } else { outcome(result) }
}
