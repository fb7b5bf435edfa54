//! The threads that watch the cluster, report to the engine and do the tracker's actions.

use std::collections::BTreeMap;
use std::io;
use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::{Condvar, Mutex, MutexGuard};
use serde_json::{Value, json};

use super::chores::{Chore, Chores};
use super::logs::KeptLogs;
use super::tracker::{Action, Round, Tracker, WATCHED};
use crate::control::AT_ONCE;
use crate::manifests::allocation::files::secret::{is_owned_by, owned_by};
use crate::manifests::allocation::migration::unsettled;
use crate::manifests::allocation::service::offers;
use crate::manifests::allocation::{FLEET_LABEL, Scope};
use crate::manifests::object::{EVENT, Kind, NAMESPACE, NODE, Object, POD, SECRET, SERVICE};
use crate::model::Timestamp;
use crate::ports::Reporter;
use crate::providers::kubernetes::client::{ApiError, Client, Fault, Query, Session};

/// How long the last tidying may hold up a shutdown.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);
const CHORE_THREADS: usize = 4;

pub(super) struct Reconciler {
    pub(super) scope: Scope,
    pub(super) reporter: Arc<dyn Reporter>,
    /// Interrupting it ends every thread.
    pub(super) session: Session,
    began: Instant,
    has_panicked: AtomicBool,
    tracker: Mutex<Tracker>,
    changed: Condvar,
    chores: Mutex<Chores>,
    chore_added: Condvar,
    /// The last action for each pod that has a [`Chore::Remove`].
    removals: Mutex<BTreeMap<String, Action>>,
    pub(super) kept_logs: Mutex<KeptLogs>,
    numbers: AtomicU64,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

impl Reconciler {
    pub(super) fn start(
        client: &Arc<Client>,
        scope: Scope,
        reporter: Arc<dyn Reporter>,
    ) -> io::Result<Arc<Self>> {
        let settings = &client.settings().runner;
        let reconciler = Arc::new(Self {
            tracker: Mutex::new(Tracker::new(scope.clone(), settings, client.settings().coalesce)),
            scope,
            reporter,
            session: Session::new(client),
            began: Instant::now(),
            has_panicked: AtomicBool::new(false),
            changed: Condvar::new(),
            chores: Mutex::default(),
            chore_added: Condvar::new(),
            removals: Mutex::default(),
            kept_logs: Mutex::default(),
            numbers: AtomicU64::new(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64),
            threads: Mutex::default(),
        });
        let watch = |kind: &'static Kind| {
            let (scope, all) = (&reconciler.scope, Query::everywhere(kind));
            let query = match kind {
                _ if *kind == NODE => {
                    settings.node_selector.iter().fold(all, |all, (key, value)| all.label(key, value))
                }
                _ if *kind == SERVICE => Query::new(kind, &scope.namespace).label(FLEET_LABEL, &scope.fleet),
                _ if *kind == EVENT => Query::new(kind, &scope.namespace).field("involvedObject.kind", "Pod"),
                _ => all,
            };
            reconciler.spawn(&kind.plural, move |reconciler| reconciler.watch(kind, &query))
        };
        let started = reconciler
            .spawn("tend", Self::run_loop)
            .and_then(|()| (0..CHORE_THREADS).try_for_each(|_| reconciler.spawn("chores", Self::do_chores)))
            .and_then(|()| WATCHED.into_iter().chain([&EVENT]).try_for_each(watch));
        started.inspect_err(|_| reconciler.stop(client)).map(|()| reconciler)
    }

    fn spawn(self: &Arc<Self>, name: &str, run: impl FnOnce(&Self) + Send + 'static) -> io::Result<()> {
        let reconciler = self.clone();
        let thread = crate::os::spawn(format!("fleetcore-run-{name}"), move || {
            if catch_unwind(AssertUnwindSafe(|| run(&reconciler))).is_err() {
                // What the tracker holds can no longer be trusted to be current.
                reconciler.session.interrupt();
                reconciler.has_panicked.store(true, Ordering::SeqCst);
                reconciler
                    .reporter
                    .report_failure("the Kubernetes runner has panicked, and reports no more".into());
            }
        })?;
        self.threads.lock().push(thread);
        Ok(())
    }

    /// Joins the threads. After a shutdown nobody may be left to delete a Service that has no pod, so
    /// those go now.
    pub(super) fn stop(&self, client: &Arc<Client>) {
        self.session.interrupt();
        self.with(|_, _| {});
        drop(self.chores.lock());
        self.chore_added.notify_all();
        let (threads, own) = (std::mem::take(&mut *self.threads.lock()), std::thread::current().id());
        for thread in threads.into_iter().filter(|thread| thread.thread().id() != own) {
            let _ = thread.join();
        }
        if self.has_panicked.load(Ordering::SeqCst) {
            return;
        }
        let session = Session::new(client).within(SHUTDOWN_TIMEOUT);
        let is_leading = self.reporter.is_leading();
        let idle = self.tracker.lock().idle_services(|_| is_leading);
        if let Err(error) = idle.iter().try_for_each(|service| self.delete(&session, &SERVICE, service)) {
            crate::os::with_host_signals(|| log::warn!("cannot delete a Service that has no pod: {error}"));
        }
    }

    /// What a deposed leader has seen may be long out of date, and its successor may need what looks idle.
    pub(super) fn check_leading(&self) -> Result<(), ApiError> {
        if self.reporter.is_leading() {
            Ok(())
        } else {
            Err(ApiError::new(Fault::Unavailable, "this engine no longer leads"))
        }
    }

    fn delete(&self, session: &Session, kind: &Kind, object: &Value) -> Result<(), ApiError> {
        self.check_leading()?;
        session.delete(kind, object)
    }

    /// A number that neither this runner nor an earlier one has had.
    pub(super) fn unique_number(&self) -> u64 {
        self.numbers.fetch_add(1, Ordering::Relaxed)
    }

    pub(super) fn now(&self) -> Timestamp {
        Timestamp::default() + self.began.elapsed()
    }

    /// Works on the tracker, and has what follows done.
    pub(super) fn with<T>(&self, work: impl FnOnce(&mut Tracker, Timestamp) -> T) -> T {
        let value = work(&mut self.tracker.lock(), self.now());
        self.changed.notify_all();
        value
    }

    fn watch(&self, kind: &'static Kind, query: &Query) {
        // It fails only when the session ends.
        let _ = self.session.watch(query, &mut |change| {
            self.with(|tracker, now| tracker.take(kind, change, now));
            ControlFlow::Continue(())
        });
    }

    /// One thread tells the engine everything, so that news cannot overtake news.
    fn run_loop(&self) {
        let mut tracker = self.tracker.lock();
        while self.session.pause(Duration::ZERO).is_ok() {
            let round = tracker.round(self.now());
            if round != Round::default() {
                MutexGuard::unlocked_fair(&mut tracker, || self.execute(round));
            } else if let Some(deadline) = tracker.deadline() {
                self.changed.wait_for(&mut tracker, deadline.since(self.now()));
            } else {
                self.changed.wait(&mut tracker);
            }
        }
    }

    fn execute(&self, Round { troubles, strays, machines, reports, actions }: Round) {
        for cause in troubles {
            self.reporter.report_trouble(cause);
        }
        if let Some(found) = strays {
            self.reporter.report_strays(found);
        }
        if let Some(machines) = machines {
            self.reporter.report_machines(machines);
        }
        if !reports.is_empty() {
            self.reporter.report(reports);
        }
        for action in actions {
            let result = match &action {
                Action::Confirm(name) => self.confirm(name),
                Action::Delete(pod) | Action::Retire(pod, _) => {
                    let name = pod.name().to_owned();
                    self.removals.lock().insert(name.clone(), action);
                    self.add(Chore::Remove(name), AT_ONCE);
                    continue;
                }
                Action::Restart(pod, patch) => {
                    self.check_leading().and_then(|()| self.session.merge(pod, "", patch.clone()).map(drop))
                }
                Action::Relabel(pod, patch) | Action::Ask(pod, patch) | Action::Tolerate(pod, patch) => {
                    self.patch(pod, patch)
                }
                Action::Publish(service) => self.publish(service),
                Action::Withdraw(service) => self.delete(&self.session, &SERVICE, service),
            };
            if let Err(error) = result {
                self.with(|tracker, now| tracker.failed(&action, &error.message, now));
            }
        }
    }

    fn confirm(&self, name: &str) -> Result<(), ApiError> {
        let pod = self.own_pod(&self.session, name)?;
        if pod.is_none() {
            let retired = self.tracker.lock().services_to_delete_with(name);
            for service in &retired {
                self.delete(&self.session, &SERVICE, service)?;
            }
        }
        self.with(|tracker, now| tracker.confirmed(name, pod.as_ref(), now));
        Ok(())
    }

    fn add(&self, chore: Chore, time: Timestamp) {
        self.chores.lock().add(chore, time);
        self.chore_added.notify_one();
    }

    /// Has the templates of the pod `name` looked at.
    pub(super) fn render(&self, name: &str) {
        self.add(Chore::Render(name.into()), self.now());
    }

    /// Has the pod's disk brought to it, if it waits for that.
    pub(super) fn bring_disk(&self, pod: &Value) {
        if unsettled(pod).is_some() {
            self.add(Chore::Migrate(pod.name().into()), self.now());
        }
    }

    fn do_chores(&self) {
        let mut chores = self.chores.lock();
        while self.session.pause(Duration::ZERO).is_ok() {
            if let Some(chore) = chores.take(self.now()) {
                // Another thread takes over the wait for the next deadline.
                self.chore_added.notify_one();
                let next = MutexGuard::unlocked(&mut chores, || match &chore {
                    Chore::Migrate(name) => self.tend_disk(name),
                    Chore::Render(name) => self.tend_templates(name),
                    Chore::Remove(name) => {
                        self.remove(name);
                        None
                    }
                });
                chores.finish(chore, next);
            } else if let Some(deadline) = chores.deadline() {
                self.chore_added.wait_for(&mut chores, deadline.since(self.now()));
            } else {
                self.chore_added.wait(&mut chores);
            }
        }
    }

    /// The tracker asks again to retire a pod for as long as that is there.
    fn remove(&self, name: &str) {
        let Some(action) = self.removals.lock().remove(name) else { return };
        let pod = match &action {
            Action::Delete(pod) => pod,
            Action::Retire(pod, id) if self.reporter.has_ended(*id).unwrap_or(false) => pod,
            _ => return,
        };
        let assignment = self.tracker.lock().assignment(name).cloned();
        if let Some(assignment) = assignment {
            self.keep_logs(&self.session, pod, &assignment.group().tasks);
        }
        if let Err(error) = self.delete(&self.session, &POD, pod) {
            self.with(|tracker, now| tracker.failed(&action, &error.message, now));
        }
    }

    pub(super) fn create_pod(&self, session: &Session, pod: &Value) -> Result<Value, ApiError> {
        // An allocation that could never get its traffic should not replace one that has it.
        for service in offers(pod).keys() {
            self.own_service(session, service)?;
        }
        let namespace = &self.scope.namespace;
        let result = session.create(&POD, namespace, pod);
        if result.as_ref().is_err_and(|error| error.fault == Fault::NotFound) {
            return match session.create(&NAMESPACE, "", &NAMESPACE.object(namespace, json!({}))) {
                Err(error) if error.fault != Fault::Conflict => Err(error),
                _ => session.create(&POD, namespace, pod),
            };
        }
        result
    }

    /// The Secret of this name, from the server. It fails if `pod` does not own that.
    pub(super) fn own_secret(
        &self,
        session: &Session,
        pod: &Value,
        name: &str,
    ) -> Result<Option<Value>, ApiError> {
        match session.get(&SECRET, &self.scope.namespace, name)? {
            Some(live) if !is_owned_by(pod, &live) => Err(ApiError::new(
                Fault::Conflict,
                format!("the Secret {name:?} exists and is someone else's"),
            )),
            live => Ok(live),
        }
    }

    /// Makes or changes a Secret that goes when `pod` does.
    pub(super) fn store_secret(&self, session: &Session, pod: &Value, secret: Value) -> Result<(), ApiError> {
        let live = self.own_secret(session, pod, secret.name())?;
        self.check_leading()?;
        session.apply(&SECRET, &self.scope.namespace, &owned_by(pod, secret), live.as_ref()).map(drop)
    }

    fn patch(&self, pod: &Value, patch: &Value) -> Result<(), ApiError> {
        self.check_leading()?;
        self.session.patch(&POD, pod, patch.clone()).map(drop)
    }

    fn publish(&self, service: &Value) -> Result<(), ApiError> {
        let live = self.own_service(&self.session, service.name())?;
        self.check_leading()?;
        self.session.apply(&SERVICE, &self.scope.namespace, service, live.as_ref()).map(drop)
    }

    /// The fleet's pod of this name, from the server.
    pub(super) fn own_pod(&self, session: &Session, name: &str) -> Result<Option<Value>, ApiError> {
        Ok(session.get(&POD, &self.scope.namespace, name)?.filter(|pod| self.scope.owns_pod(pod)))
    }

    /// The Service of this name, from the server. It fails if that is someone else's.
    pub(super) fn own_service(&self, session: &Session, name: &str) -> Result<Option<Value>, ApiError> {
        match session.get(&SERVICE, &self.scope.namespace, name)? {
            Some(live) if !self.scope.owns_service(&live) => Err(ApiError::new(
                Fault::Conflict,
                format!("the Service {name:?} exists and is someone else's"),
            )),
            live => Ok(live),
        }
    }
}
