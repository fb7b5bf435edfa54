//! The steps of a bootstrap, in order, and their undoing.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::Value;

use super::environment::{Environment, WatchTarget};
use crate::bootstrap::identity;
use crate::bootstrap::stack::Stack;
use crate::bootstrap::verdict::{self, Diagnostics, Verdict};
use crate::manifests::events::time;
use crate::manifests::object::{self, CLAIM, Kind, NAMESPACE, Object, POD, SERVICE, STATEFUL_SET};
use crate::manifests::status::addresses;
use crate::model::bootstrap::{Bootstrapped, Found, Progress, Request, Step};
use crate::model::workload::Owner;
use crate::model::{Error, Result};
use crate::providers::kubernetes::client::{ApiError, Fault};

const POLL: Duration = Duration::from_secs(3);
const DELETION_POLL: Duration = Duration::from_millis(500);

/// A bootstrap's requests have no deadline of their own, so only cancelling interrupts one.
impl From<ApiError> for Error {
    fn from(error: ApiError) -> Self {
        match error.fault {
            Fault::Interrupted => Self::Cancelled,
            Fault::Forbidden | Fault::Credential => Self::Denied(error.message),
            _ => Self::Provider(error.message),
        }
    }
}

struct Run<'a> {
    environment: &'a mut dyn Environment,
    stack: Stack<'a>,
    progress: &'a mut dyn FnMut(&Progress),
    /// Each is noted before it is written, since a write that fails may still have happened.
    created: Vec<(&'static Kind, String)>,
}

pub(super) fn deploy(
    environment: &mut dyn Environment,
    request: &Request,
    progress: &mut dyn FnMut(&Progress),
) -> Result<Bootstrapped> {
    let mut run = Run { environment, stack: Stack::new(request)?, progress, created: Vec::new() };
    let result = run.create_all();
    run.environment.stop_watching();
    if result.is_err() && !run.created.is_empty() {
        run.clean_up();
    }
    result
}

pub(super) fn find(environment: &dyn Environment, owner: &Owner) -> Result<Option<Found>> {
    let annotations = identity::annotations(owner)?;
    Ok(identity::find(&environment.namespaces()?, annotations))
}

pub(super) fn destroy(
    environment: &dyn Environment,
    name: &str,
    owner: &Owner,
    timeout: Duration,
) -> Result<()> {
    let (namespace, annotations) = (identity::namespace(name)?, identity::annotations(owner)?);
    let live = (environment.get(&NAMESPACE, "", &namespace)?)
        .ok_or_else(|| Error::NotFound(format!("there is no controller called {name:?}")))?;
    if !identity::has_annotations(&live, &annotations) {
        return Err(Error::Conflict(format!("the namespace {namespace:?} is not this controller's")));
    }
    environment.delete(&NAMESPACE, &live)?;
    let is_gone = || {
        Ok(environment
            .get(&NAMESPACE, "", &namespace)?
            .is_none_or(|now| now.uid() != live.uid())
            .then_some(()))
    };
    poll(environment, DELETION_POLL, timeout, is_gone)?
        .ok_or_else(|| Error::TimedOut(format!("the namespace {namespace:?} is still being deleted")))
}

/// Looks at once and then after each `period`, until `look` finds something or the time is up.
fn poll<T>(
    environment: &dyn Environment,
    period: Duration,
    timeout: Duration,
    look: impl Fn() -> Result<Option<T>>,
) -> Result<Option<T>> {
    let deadline = environment.elapsed().saturating_add(timeout);
    loop {
        let (found, left) = (look()?, deadline.saturating_sub(environment.elapsed()));
        if found.is_some() || left.is_zero() {
            return Ok(found);
        }
        environment.pause(period.min(left));
        check_cancelled(environment)?;
    }
}

fn check_cancelled(environment: &dyn Environment) -> Result<()> {
    if environment.is_cancelled() { Err(Error::Cancelled) } else { Ok(()) }
}

impl Run<'_> {
    fn report_progress(&mut self, step: Step, message: impl Into<String>) {
        let progress = Progress { step, message: message.into() };
        log::info!("{}: {:?}", self.stack.namespace, progress.message);
        (self.progress)(&progress);
    }

    /// Announces a step, runs it, and names it in its error.
    fn step<T>(&mut self, step: Step, what: &str, body: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        check_cancelled(self.environment)?;
        self.report_progress(step, format!("Creating {what} for controller"));
        let prefix = |cause| format!("creating {what} for controller: {cause}");
        body(self).map_err(|error| match error {
            Error::Provider(cause) => Error::Provider(prefix(cause)),
            Error::Denied(cause) => Error::Denied(prefix(cause)),
            Error::TimedOut(cause) => Error::TimedOut(prefix(cause)),
            other => other,
        })
    }

    fn create_all(&mut self) -> Result<Bootstrapped> {
        let secrets = self.stack.generate(|bytes| {
            getrandom::fill(bytes)
                .map_err(|error| Error::Provider(format!("the system's random source: {error}")))
        })?;
        self.storage_class()?;
        let namespace = self.step(Step::Namespace, "namespace", Self::create_namespace)?;
        let addresses = self.step(Step::Service, "service", |run| {
            run.write(&SERVICE, &run.stack.service())?;
            run.await_address()
        })?;
        let account = self.stack.account(&namespace);
        if !account.is_empty() {
            self.step(Step::Account, "service account", |run| {
                for (kind, object) in &account {
                    run.write(kind, object)?;
                }
                Ok(())
            })?;
        }
        self.step(Step::Secret, "secret", |run| run.write(&object::SECRET, &run.stack.secret(&secrets)))?;
        self.step(Step::ConfigMap, "configmap", |run| {
            run.write(&object::CONFIG_MAP, &run.stack.config_map())
        })?;
        self.step(Step::StatefulSet, "statefulset", |run| {
            run.create_stateful_set()?;
            run.await_pod()
        })?;
        Ok(Bootstrapped { namespace: self.stack.namespace.clone(), addresses, secrets })
    }

    fn storage_class(&self) -> Result<String> {
        for name in &self.stack.classes {
            if self.environment.get(&object::STORAGE_CLASS, "", name)?.is_some() {
                return Ok(name.clone());
            }
        }
        let [own, shared] = &self.stack.classes;
        Err(Error::NotFound(format!("there is no storage class {own:?} or {shared:?}")))
    }

    fn create_namespace(&mut self) -> Result<Value> {
        let taken = || identity::taken(&self.stack.request.name);
        if self.environment.get(&NAMESPACE, "", &self.stack.namespace)?.is_some() {
            return Err(taken());
        }
        let created = self.environment.apply(&NAMESPACE, "", &self.stack.namespace_object(), None);
        created.map_err(|error| if error.fault == Fault::Conflict { taken() } else { error.into() })
    }

    /// Creates an object, or updates one in the namespace, where what others have set in it stays.
    fn write(&mut self, kind: &'static Kind, object: &Value) -> Result<()> {
        let live = self.environment.get(kind, &self.stack.namespace, object.name())?;
        if live.is_none() {
            self.created.push((kind, object.name().into()));
        } else if !kind.is_namespaced {
            return Err(Error::Provider(format!("the {} {:?} already exists", kind.name, object.name())));
        }
        match self.environment.apply(kind, &self.stack.namespace, object, live.as_ref()) {
            Err(error) if error.fault == Fault::Conflict && live.is_none() => {
                // Someone else has just made it, so it is not ours to delete.
                self.created.pop();
                Err(error.into())
            }
            result => Ok(result.map(drop)?),
        }
    }

    fn await_address(&mut self) -> Result<Vec<String>> {
        self.report_progress(Step::Address, "Waiting for the controller's address");
        let (environment, stack) = (&*self.environment, &self.stack);
        let look = || {
            let service = environment.get(&SERVICE, &stack.namespace, &stack.service_name())?;
            let service = service.ok_or_else(|| Error::Provider("the service was deleted".into()))?;
            Ok(Some(addresses(&service)).filter(|addresses| !addresses.is_empty()))
        };
        poll(environment, POLL, stack.request.timeout, look)?.ok_or_else(|| {
            let cause = verdict::warning(&self.events(&SERVICE, &stack.service_name()));
            let cause = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
            Error::TimedOut(format!(
                "waiting for controller service address fully provisioned timeout{cause}"
            ))
        })
    }

    fn create_stateful_set(&mut self) -> Result<()> {
        let (class, request) = (self.storage_class()?, self.stack.request);
        let pods = WatchTarget::Pods(&request.owner.naming.application_label, &request.stack);
        self.environment.watch(&self.stack.namespace, pods)?;
        let written = self.write(&STATEFUL_SET, &self.stack.stateful_set(&class));
        if self.created.last().is_some_and(|(kind, _)| **kind == STATEFUL_SET) {
            // A StatefulSet's claim would outlive it.
            self.created.extend([(&POD, self.stack.pod_name()), (&CLAIM, self.stack.claim_name())]);
        }
        written?;
        Ok(self.environment.watch(&self.stack.namespace, WatchTarget::Events(&self.stack.pod_name()))?)
    }

    fn await_pod(&mut self) -> Result<()> {
        let (request, name) = (self.stack.request, self.stack.pod_name());
        let began = self.environment.elapsed();
        let deadline = began.saturating_add(request.timeout);
        let (mut told, mut ended) = (BTreeSet::new(), None);
        // The latest run in which all containers were seen running, and when that was first seen.
        let mut run = None;
        loop {
            check_cancelled(self.environment)?;
            self.report_events(&name, &mut told);
            let read =
                || self.environment.get(&POD, &self.stack.namespace, &name).map(Option::unwrap_or_default);
            let pod = ended.filter(|pod: &Value| pod.name() == name).map_or_else(read, Ok);
            let verdict = pod.as_ref().map_or(Verdict::Wait, verdict::judge);
            let (now, mut due) = (self.environment.elapsed(), None);
            if let (Ok(pod), Verdict::Running | Verdict::Ready) = (&pod, &verdict) {
                if run.is_none() {
                    self.report_progress(Step::Pod, "Starting controller pod");
                }
                let id = verdict::run_id(pod);
                if run.as_ref().is_some_and(|(earlier, _)| *earlier != id) {
                    run = None;
                }
                let since = run.get_or_insert((id, now)).1;
                due = (verdict == Verdict::Ready || !request.wait_for_ready)
                    .then(|| deadline.min(since + verdict::watch_time(pod, since - began)));
            }
            let left = due.unwrap_or(deadline).saturating_sub(now);
            let limit = if pod.is_ok() { left } else { left.min(POLL) };
            match verdict {
                _ if due.is_some() && left.is_zero() => return Ok(()),
                Verdict::Succeeded => {
                    return Err(Error::Provider("controller pod terminated unexpectedly".into()));
                }
                Verdict::Failed => {
                    return Err(Error::Provider(format!("controller pod failed: {}", self.reason(pod))));
                }
                _ if left.is_zero() => {
                    return Err(Error::TimedOut(format!(
                        "timed out waiting for controller pod: {}",
                        self.reason(pod)
                    )));
                }
                _ => ended = self.environment.wait(limit),
            }
        }
    }

    fn events(&self, kind: &Kind, name: &str) -> Vec<Value> {
        self.environment.events(kind, &self.stack.namespace, name).unwrap_or_default()
    }

    fn report_events(&mut self, pod: &str, told: &mut BTreeSet<String>) {
        let mut events = self.events(&POD, pod);
        events.sort_by(|a, b| time(a).cmp(time(b)));
        for (step, message) in events.iter().filter_map(verdict::progress_message) {
            if told.insert(message.into()) {
                self.report_progress(step, message);
            }
        }
    }

    fn reason(&self, pod: Result<Value, ApiError>) -> String {
        let (pod, claim) = match pod {
            Ok(pod) => (pod, self.stack.claim_name()),
            Err(error) => return error.message,
        };
        let (kind, name) =
            if pod.is_null() { (&STATEFUL_SET, &*self.stack.request.stack) } else { (&POD, pod.name()) };
        let mut events = self.events(kind, name);
        // An earlier pod of this name has events too.
        events.retain(|event| pod.is_null() || event["involvedObject"]["uid"].text() == pod.uid());
        let evidence = Diagnostics {
            events,
            claim: self
                .environment
                .get(&CLAIM, &self.stack.namespace, &claim)
                .ok()
                .flatten()
                .unwrap_or_default(),
            claim_events: self.events(&CLAIM, &claim),
            pod,
        };
        evidence.reason()
    }

    /// The first failure is the one to report, so those on the way are only logged.
    fn clean_up(&mut self) {
        self.report_progress(Step::CleanUp, "Deleting what was created");
        self.environment.begin_clean_up();
        for (kind, name) in &self.created {
            let live = self.environment.get(kind, &self.stack.namespace, name);
            if let Err(error) =
                live.and_then(|live| live.map_or(Ok(()), |live| self.environment.delete(kind, &live)))
            {
                log::warn!(
                    "{}: cannot delete the {} {name:?}: {:?}",
                    self.stack.namespace,
                    kind.name,
                    error.to_string()
                );
            }
        }
    }
}
