//! Allocations as pods, on nodes as machines.

mod allocation;
mod chores;
mod confirmation;
mod events;
mod logs;
mod migration;
mod nodes;
mod operating;
mod reconciler;
mod services;
mod settings;
mod strays;
mod templates;
#[cfg(test)]
mod tests;
mod tracker;

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use self::reconciler::Reconciler;
pub use self::settings::KubernetesRunnerSettings;
use self::tracker::StartMode;
use super::KubernetesSettings;
use super::client::{Client, Fault, Session};
use crate::manifests::allocation::files::has_templates;
use crate::manifests::allocation::restart::serving_health;
use crate::manifests::allocation::service::{membership, offers};
use crate::manifests::allocation::{Scope, allocation_of};
use crate::manifests::object::{Object, POD};
use crate::model::{Assignment, ClientStatus, Job, LogChunk, LogRequest, Problem, Problems, Result, Stray};
use crate::ports::{Call, PortError, Progress, Reporter, Runner};

/// A [`Runner`] whose machines are the nodes of a Kubernetes cluster, and whose `docker` tasks are
/// containers of pods in one namespace.
///
/// While attached it has nine threads: watches on nodes, pods, Services and events, one that reports, and four
/// for templates, disks and logs.
/// Detaching leaves the pods running, for a later runner of the same fleet to adopt.
pub struct KubernetesRunner {
    client: Arc<Client>,
    scope: Scope,
    reconciler: Mutex<Option<Arc<Reconciler>>>,
}

impl KubernetesRunner {
    /// Reads the kubeconfig or service account, without contacting the cluster.
    pub fn new(settings: KubernetesSettings) -> Result<Self> {
        let client = Client::new(settings)?;
        Ok(Self {
            scope: client.settings().runner.scope(client.namespace())?,
            client,
            reconciler: Mutex::new(None),
        })
    }

    fn reconciler(&self) -> Result<Arc<Reconciler>, PortError> {
        self.reconciler
            .lock()
            .clone()
            .ok_or(PortError::Failed("the Kubernetes runner is not attached".into()))
    }
}

impl Runner for KubernetesRunner {
    fn check(&self, job: &Job) -> Vec<Problem> {
        self.scope.problems(job)
    }

    fn attach(&self, reporter: Arc<dyn Reporter>) {
        self.detach();
        let scope = self.scope.for_fleet(reporter.fleet_id());
        match Reconciler::start(&self.client, scope, reporter.clone()) {
            Ok(reconciler) => *self.reconciler.lock() = Some(reconciler),
            Err(error) => reporter.report_failure(format!("the Kubernetes runner cannot start: {error}")),
        }
    }

    fn start(&self, call: &dyn Call, assignment: &Assignment) -> Result<Progress, PortError> {
        let (reconciler, session) = (self.reconciler()?, Session::for_call(&self.client, call));
        // The job may have been submitted while the engine had another runner.
        let refusal = |problems| PortError::Rejected(Problems(problems).to_string().replace('\n', "; "));
        let wanted = reconciler.scope.pod(assignment).map_err(refusal)?;
        let (name, services) = (wanted.name(), offers(&wanted).into_keys().collect());
        let mode = reconciler.with(|tracker, now| tracker.start(assignment, services, now));
        if mode == StartMode::Nothing {
            return Ok(Progress::Pending);
        }
        let waits_for_templates = has_templates(assignment.group());
        if waits_for_templates {
            reconciler.render(name);
        }
        let pod = match reconciler.own_pod(&session, name)? {
            None if mode == StartMode::Create && waits_for_templates => return Ok(Progress::Pending),
            None if mode == StartMode::Create => {
                let wanted = reconciler.scope.pod_with(assignment, &Default::default()).map_err(refusal)?;
                Some(reconciler.create_pod(&session, &wanted).inspect_err(|error| {
                    if error.fault == Fault::Invalid {
                        reconciler.with(|tracker, now| tracker.reject(name, &error.message, now));
                    }
                })?)
            }
            pod => pod,
        };
        reconciler.with(|tracker, now| tracker.found(name, pod.as_ref(), now));
        let (Some(pod), allocation) = (pod, &assignment.allocation) else { return Ok(Progress::Pending) };
        reconciler.bring_disk(&pod);
        if !waits_for_templates
            && allocation.status == ClientStatus::Pending
            && let Some(secret) = reconciler.scope.pull_secret(assignment, &Default::default())
        {
            reconciler.store_secret(&session, &pod, secret)?;
        }
        if let Some(patch) = membership(&pod, serving_health(&pod, allocation, assignment.group())) {
            session.patch(&POD, &pod, patch)?;
        }
        Ok(Progress::Pending)
    }

    fn stop(&self, call: &dyn Call, assignment: &Assignment) -> Result<Progress, PortError> {
        let (reconciler, session) = (self.reconciler()?, Session::for_call(&self.client, call));
        let services =
            reconciler.scope.pod(assignment).iter().flat_map(|pod| offers(pod).into_keys()).collect();
        reconciler.with(|tracker, now| tracker.stop(assignment, services, now));
        match reconciler.own_pod(&session, &reconciler.scope.pod_name(&assignment.allocation))? {
            // The engine takes no report about a lost allocation.
            None if assignment.allocation.status.is_terminal() => return Ok(Progress::Done),
            Some(pod) if !pod.is_deleting() => {
                reconciler.keep_logs(&session, &pod, &assignment.group().tasks);
                session.delete(&POD, &pod)?;
            }
            _ => {}
        }
        Ok(Progress::Pending)
    }

    fn stop_stray(&self, call: &dyn Call, stray: &Stray) -> Result<Progress, PortError> {
        let (reconciler, session) = (self.reconciler()?, Session::for_call(&self.client, call));
        let pod = reconciler.own_pod(&session, &stray.name)?;
        if let Some(pod) = pod.filter(|pod| !pod.is_deleting() && allocation_of(pod).as_ref() == Some(stray))
        {
            session.delete(&POD, &pod)?;
        }
        Ok(Progress::Done)
    }

    fn logs(
        &self,
        call: &dyn Call,
        assignment: &Assignment,
        request: &LogRequest,
    ) -> Result<LogChunk, PortError> {
        self.reconciler()?.logs(&Session::for_call(&self.client, call), assignment, request)
    }

    fn signal(
        &self,
        call: &dyn Call,
        assignment: &Assignment,
        task: &str,
        signal: &str,
    ) -> Result<(), PortError> {
        self.reconciler()?.signal(&Session::for_call(&self.client, call), assignment, task, signal)
    }

    fn restart(&self, call: &dyn Call, assignment: &Assignment, task: &str) -> Result<(), PortError> {
        self.reconciler()?.restart(&Session::for_call(&self.client, call), assignment, task)
    }

    fn detach(&self) {
        let reconciler = self.reconciler.lock().take();
        if let Some(reconciler) = reconciler {
            reconciler.stop(&self.client);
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
