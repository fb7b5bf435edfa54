//! Allocations as pods, on nodes as machines.

mod claim;
mod events;
mod keeper;
mod ledger;
mod nodes;
mod services;
mod settings;
mod strays;
#[cfg(test)]
mod tests;
mod trial;

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use self::keeper::Keeper;
use self::ledger::Leave;
pub use self::settings::KubernetesRunnerSettings;
use super::KubernetesSettings;
use super::client::{ApiError, Client, Fault, Session};
use crate::manifests::allocation::service::{membership, offers};
use crate::manifests::allocation::{Site, allocation_of};
use crate::manifests::object::{NAMESPACE, Object, POD};
use crate::model::{Assignment, Job, Problem, Problems, Result, Stray};
use crate::ports::{Call, PortError, Progress, Reporter, Runner};

/// A [`Runner`] whose machines are the nodes of a Kubernetes cluster, and whose `docker` tasks are
/// containers of pods in one namespace.
///
/// While attached it has five threads: watches on nodes, pods, Services and events, and one that reports.
/// Detaching leaves the pods running, for a later runner of the same fleet to adopt.
pub struct KubernetesRunner {
    client: Arc<Client>,
    site: Site,
    keeper: Mutex<Option<Arc<Keeper>>>,
}

impl KubernetesRunner {
    /// Reads the kubeconfig or service account, without contacting the cluster.
    pub fn new(settings: KubernetesSettings) -> Result<Self> {
        let client = Client::new(settings)?;
        Ok(Self {
            site: client.settings().runner.site(client.namespace())?,
            client,
            keeper: Mutex::new(None),
        })
    }

    fn keeper(&self) -> Result<Arc<Keeper>, PortError> {
        self.keeper.lock().clone().ok_or(PortError::Failed("the Kubernetes runner is not attached".into()))
    }

    fn create(&self, keeper: &Keeper, session: &Session, pod: &Value) -> Result<Value, ApiError> {
        // An allocation that could never get its traffic should not replace one that has it.
        for service in offers(pod).keys() {
            keeper.own_service(session, service)?;
        }
        let namespace = self.client.namespace();
        let result = session.create(&POD, namespace, pod);
        if result.as_ref().is_err_and(|error| error.fault == Fault::NotFound) {
            return match session.create(&NAMESPACE, "", &NAMESPACE.object(namespace, json!({}))) {
                Err(error) if error.fault != Fault::Conflict => Err(error),
                _ => session.create(&POD, namespace, pod),
            };
        }
        result
    }
}

impl Runner for KubernetesRunner {
    fn check(&self, job: &Job) -> Vec<Problem> {
        self.site.problems(job)
    }

    fn attach(&self, reporter: Arc<dyn Reporter>) {
        self.detach();
        let site = self.site.for_fleet(reporter.fleet_id());
        match Keeper::start(&self.client, site, reporter.clone()) {
            Ok(keeper) => *self.keeper.lock() = Some(keeper),
            Err(error) => reporter.report_failure(format!("the Kubernetes runner cannot start: {error}")),
        }
    }

    fn start(&self, call: &dyn Call, assignment: &Assignment) -> Result<Progress, PortError> {
        let (keeper, session) = (self.keeper()?, Session::for_call(&self.client, call));
        // The job may have been submitted while the engine had another runner.
        let refusal = |problems| PortError::Rejected(Problems(problems).to_string().replace('\n', "; "));
        let wanted = keeper.site.pod(assignment).map_err(refusal)?;
        let (name, services) = (wanted.name(), offers(&wanted).into_keys().collect());
        let leave = keeper.with(|ledger, now| ledger.start(assignment, services, now));
        if leave == Leave::Nothing {
            return Ok(Progress::Pending);
        }
        let pod = match keeper.own_pod(&session, name)? {
            None if leave == Leave::Create => {
                Some(self.create(&keeper, &session, &wanted).inspect_err(|error| {
                    if error.fault == Fault::Invalid {
                        keeper.with(|ledger, now| ledger.reject(name, &error.message, now));
                    }
                })?)
            }
            pod => pod,
        };
        keeper.with(|ledger, now| ledger.found(name, pod.as_ref(), now));
        if let Some(pod) = pod
            && let Some(patch) = membership(&pod, assignment.allocation.health)
        {
            session.patch(&POD, &pod, patch)?;
        }
        Ok(Progress::Pending)
    }

    fn stop(&self, call: &dyn Call, assignment: &Assignment) -> Result<Progress, PortError> {
        let (keeper, session) = (self.keeper()?, Session::for_call(&self.client, call));
        let services = keeper.site.pod(assignment).iter().flat_map(|pod| offers(pod).into_keys()).collect();
        keeper.with(|ledger, now| ledger.stop(assignment, services, now));
        match keeper.own_pod(&session, &keeper.site.pod_name(&assignment.allocation))? {
            // The engine takes no report about a lost allocation.
            None if assignment.allocation.status.is_terminal() => return Ok(Progress::Done),
            Some(pod) if !pod.is_deleting() => session.delete(&POD, &pod)?,
            _ => {}
        }
        Ok(Progress::Pending)
    }

    fn stop_stray(&self, call: &dyn Call, stray: &Stray) -> Result<Progress, PortError> {
        let (keeper, session) = (self.keeper()?, Session::for_call(&self.client, call));
        let pod = keeper.own_pod(&session, &stray.name)?;
        if let Some(pod) = pod.filter(|pod| !pod.is_deleting() && allocation_of(pod).as_ref() == Some(stray))
        {
            session.delete(&POD, &pod)?;
        }
        Ok(Progress::Done)
    }

    fn detach(&self) {
        let keeper = self.keeper.lock().take();
        if let Some(keeper) = keeper {
            keeper.stop(&self.client);
        }
    }
}

impl Drop for KubernetesRunner {
    fn drop(&mut self) {
        self.detach();
    }
}

impl fmt::Debug for KubernetesRunner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "KubernetesRunner({:?}, {:?})", self.client.address(), self.client.namespace())
    }
}
