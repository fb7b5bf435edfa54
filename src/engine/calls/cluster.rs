//! Calls to the cluster.

use std::hash::BuildHasher;
use std::sync::Arc;

use rustc_hash::FxBuildHasher;

use super::sink::{Sink, unless_interrupted};
use crate::applications::worker::{self, Action, Effect};
use crate::engine::outcome::Outcome;
use crate::engine::pool::{Lane, Work};
use crate::engine::ports::Ports;
use crate::engine::settings::Settings;
use crate::engine::shared::Shared;
use crate::model::workload::ClusterReport;
use crate::model::{Error, Result};
use crate::ports::{Call, Cluster, ClusterReporter, PortError};

/// Has the cluster start watching the fleet's objects.
pub(super) fn attach(ports: &Ports, shared: &Arc<Shared>, fleet: &str) -> Result<()> {
    let Some(cluster) = ports.driven_cluster(&shared.settings) else { return Ok(()) };
    let (owner, sink) = (shared.settings.applications.owner(fleet), Sink::new(shared));
    match cluster.attach(&owner, Arc::new(sink)) {
        Ok(()) => Ok(_ = ports.attached_cluster.set(cluster.clone())),
        Err(PortError::Rejected(reason)) => Err(Error::Invalid(reason)),
        Err(PortError::Failed(reason)) => Err(Error::Provider(reason)),
    }
}

pub(super) fn work(cluster: &Arc<dyn Cluster>, settings: &Settings, effect: Effect) -> Work {
    let Effect { call: number, application, action } = effect;
    let cluster = cluster.clone();
    let outcome = move |result| Outcome::Cluster(worker::Outcome::Returned { call: number, result });
    let word = match action {
        Action::List => "listing of applications",
        Action::Delete => "deletion of ",
        Action::Unexpose => "unexpose of ",
        Action::Ensure(_) => "ensure of ",
        Action::Expose(_) => "expose of ",
        Action::Annotate(_) => "annotation of ",
    };
    Work {
        lane: Lane::Cluster,
        // By name, since applications that follow each other under one share their objects.
        subject: ("application", FxBuildHasher.hash_one(&application)),
        name: format!("the cluster's {word}{application}"),
        timeout: settings.call_timeout,
        run: Box::new(move |call| {
            unless_interrupted(call, run(&*cluster, call, &application, &action), outcome)
        }),
        unknown: Box::new(move |reason| outcome(Err(PortError::Failed(reason)))),
    }
}

fn run(
    cluster: &dyn Cluster,
    call: &dyn Call,
    name: &str,
    action: &Action,
) -> Result<Vec<String>, PortError> {
    match action {
        Action::List => return cluster.applications(call),
        Action::Delete => cluster.unexpose(call, name).and_then(|()| cluster.remove(call, name))?,
        Action::Unexpose => cluster.unexpose(call, name)?,
        Action::Ensure(workload) => cluster.ensure(call, workload)?,
        Action::Expose(config) => cluster.expose(call, name, config)?,
        Action::Annotate(pods) => {
            for (pod, unit) in pods {
                cluster.annotate(call, name, pod, unit)?;
            }
        }
    }
    Ok(Vec::new())
}

impl ClusterReporter for Sink {
    fn report(&self, reports: Vec<ClusterReport>) {
        self.tell(Outcome::Cluster(worker::Outcome::Reports(reports)));
    }

    fn report_failure(&self, cause: String) {
        self.fail(cause);
    }
}
