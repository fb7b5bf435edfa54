//! The threads that watch the cluster and report what changes.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
use serde_json::Value;

use super::client::{Change, Client, Fault, Query, Session};
use crate::manifests::object::{self, EVENT, Kind, Object, VOLUME};
use crate::manifests::view::View;
use crate::model::workload::{ClusterReport, Observation, Owner};
use crate::ports::ClusterReporter;

static WATCHED: [&Kind; 8] = [
    &object::POD,
    &object::DEPLOYMENT,
    &object::STATEFUL_SET,
    &object::DAEMON_SET,
    &object::SERVICE,
    &object::CLAIM,
    &VOLUME,
    &EVENT,
];

/// How long reports wait for a watch to show our own write, which someone may have undone.
const WATCH_LAG_LIMIT: Duration = Duration::from_secs(10);

pub(super) struct Monitor {
    owner: Owner,
    session: Session,
    state: Mutex<State>,
    changed: Condvar,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

struct State {
    view: View,
    /// Whether each watch is following its kind, or why not. It is absent until the first answer.
    health: BTreeMap<&'static Kind, Result<(), String>>,
    /// The same for the whole cluster, as last reported.
    reported_health: Option<Result<(), String>>,
    /// The last observation of each application that has objects.
    reported: BTreeMap<String, Observation>,
    /// Applications that are not reported until the view has caught up with a write.
    awaited: BTreeMap<String, ExpectedWrite>,
    is_delivering: bool,
    is_stopped: bool,
}

struct ExpectedWrite {
    /// Empty if there should be no workload.
    workload_id: String,
    generation: Option<u64>,
    deadline: Instant,
}

impl Monitor {
    fn new(client: &Arc<Client>, owner: &Owner) -> Self {
        let state = State {
            view: View::new(owner.clone(), client.namespace().into()),
            health: BTreeMap::new(),
            reported_health: None,
            reported: BTreeMap::new(),
            awaited: BTreeMap::new(),
            is_delivering: false,
            is_stopped: false,
        };
        Self {
            owner: owner.clone(),
            session: Session::new(client),
            state: Mutex::new(state),
            changed: Condvar::new(),
            threads: Mutex::default(),
        }
    }

    pub(super) fn start(
        client: &Arc<Client>,
        owner: &Owner,
        reporter: Arc<dyn ClusterReporter>,
    ) -> io::Result<Arc<Self>> {
        let (monitor, coalesce) = (Arc::new(Self::new(client, owner)), client.settings().coalesce);
        let watch = |kind: &'static Kind| {
            let query = Query::new(kind, client.namespace());
            monitor.spawn(&kind.plural, &reporter, move |monitor, _| monitor.watch(kind, query))
        };
        let started = monitor
            .spawn("report", &reporter, move |monitor, reporter| monitor.report(reporter, coalesce))
            .and_then(|()| WATCHED.into_iter().try_for_each(watch));
        started.inspect_err(|_| monitor.stop()).map(|()| monitor)
    }

    fn spawn(
        self: &Arc<Self>,
        name: &str,
        reporter: &Arc<dyn ClusterReporter>,
        run: impl FnOnce(&Self, &dyn ClusterReporter) + Send + 'static,
    ) -> io::Result<()> {
        let (monitor, reporter) = (self.clone(), reporter.clone());
        let thread = crate::os::spawn(format!("fleetcore-k8s-{name}"), move || {
            if catch_unwind(AssertUnwindSafe(|| run(&monitor, &*reporter))).is_err() {
                // The view may be half changed, and would fall behind.
                monitor.update(|state| state.is_stopped = true);
                monitor.session.interrupt();
                reporter.report_failure("the watch on the cluster has panicked, and reports no more".into());
            }
        })?;
        self.threads.lock().push(thread);
        Ok(())
    }

    pub(super) fn owner(&self) -> &Owner {
        &self.owner
    }

    /// Interrupts the watches and joins every thread. Nothing is reported after it returns.
    pub(super) fn stop(&self) {
        self.update(|state| state.is_stopped = true);
        self.session.interrupt();
        let threads = std::mem::take(&mut *self.threads.lock());
        for thread in threads.into_iter().filter(|thread| thread.thread().id() != std::thread::current().id())
        {
            let _ = thread.join();
        }
    }

    /// The application's pod with this provider id, as last seen.
    pub(super) fn pod(&self, application: &str, id: &str) -> Option<Value> {
        self.state.lock().view.pod(application, id).cloned()
    }

    /// The application has been written to, and its workload is now `written`. It is reported as
    /// soon as that shows, and nothing older is reported after this returns.
    pub(super) fn expect(&self, application: &str, written: Option<&Value>) {
        let awaited = ExpectedWrite {
            workload_id: written.map(Object::uid).unwrap_or_default().into(),
            generation: written.and_then(|workload| workload["metadata"]["generation"].as_u64()),
            deadline: Instant::now() + WATCH_LAG_LIMIT,
        };
        let mut state = self.state.lock();
        self.changed.wait_while_for(
            &mut state,
            |state| state.is_delivering && !state.is_stopped,
            WATCH_LAG_LIMIT,
        );
        state.awaited.insert(application.into(), awaited);
        self.changed.notify_all();
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock());
        self.changed.notify_all();
    }

    fn watch(&self, kind: &'static Kind, query: Query) {
        // Others make events and volumes, which so carry no label of ours.
        let query = match kind {
            _ if *kind == EVENT => query.field("type", "Warning"),
            _ if *kind == VOLUME => query,
            _ => query.label(&self.owner.naming.fleet_label, &self.owner.fleet),
        };
        let mut sink = |change| {
            self.update(|state| state.take(kind, change));
            ControlFlow::Continue(())
        };
        // It fails only when the session ends.
        let _ = self.session.watch(&query, &mut sink);
    }

    fn report(&self, reporter: &dyn ClusterReporter, coalesce: Duration) {
        let mut state = self.state.lock();
        while !state.is_stopped {
            let now = Instant::now();
            let reports = state.take_reports(now);
            if reports.is_empty() {
                match state
                    .awaited
                    .values()
                    .map(|awaited| awaited.deadline)
                    .filter(|deadline| *deadline > now)
                    .min()
                {
                    Some(deadline) => _ = self.changed.wait_until(&mut state, deadline),
                    None => self.changed.wait(&mut state),
                }
                continue;
            }
            state.is_delivering = true;
            MutexGuard::unlocked(&mut state, || reporter.report(reports));
            state.is_delivering = false;
            self.changed.notify_all();
            self.changed.wait_while_for(&mut state, |state| !state.is_stopped, coalesce);
        }
    }
}

impl State {
    fn take(&mut self, kind: &'static Kind, change: Change) {
        match change {
            Change::Put(object) => self.view.put(kind, object),
            Change::Deleted(object) => self.view.remove(kind, object.name()),
            Change::Listed(objects) => {
                self.view.replace(kind, objects);
                self.health.insert(kind, Ok(()));
            }
            // These only add detail, and a credential for one namespace cannot read volumes.
            Change::Failed(error) if error.fault == Fault::Forbidden && [&EVENT, &VOLUME].contains(&kind) => {
                self.health.insert(kind, Ok(()));
            }
            Change::Failed(error) => _ = self.health.insert(kind, Err(error.message)),
        }
    }

    /// What has not been reported yet. Observations wait until every watch is in step: without its
    /// pods, say, an application would seem to have lost them.
    fn take_reports(&mut self, now: Instant) -> Vec<ClusterReport> {
        let troubles: Vec<_> = self.health.values().filter(|health| health.is_err()).collect();
        if let Some(first @ Err(cause)) = troubles.first() {
            if self.reported_health.as_ref().is_some_and(|reported| troubles.contains(&reported)) {
                return Vec::new();
            }
            crate::os::with_host_signals(|| log::warn!("cannot watch the cluster: {cause:?}"));
            self.reported_health = Some((*first).clone());
            return vec![ClusterReport::Trouble(cause.clone())];
        }
        if self.health.len() < WATCHED.len() {
            return Vec::new();
        }
        let mut names: BTreeSet<String> = self.view.take_changed();
        names.extend(self.awaited.keys().cloned());
        let observations = names.into_iter().filter_map(|name| self.observation(name, now));
        let mut reports: Vec<_> = observations.map(|it| ClusterReport::Application(it.into())).collect();
        if self.reported_health.replace(Ok(())) != Some(Ok(())) {
            reports.push(ClusterReport::InStep);
        }
        reports
    }

    /// The application's state, if that is news.
    fn observation(&mut self, application: String, now: Instant) -> Option<Observation> {
        let is_behind = |awaited: &ExpectedWrite| {
            let seen = self.view.workload(&application).unwrap_or(&Value::Null);
            seen.uid() != awaited.workload_id || seen["metadata"]["generation"].as_u64() < awaited.generation
        };
        if self.awaited.get(&application).is_some_and(|awaited| now < awaited.deadline && is_behind(awaited))
        {
            return None;
        }
        let (seen, nothing) = (self.view.observe(&application), Observation::new(&*application));
        let is_owed = self.awaited.remove(&application).is_some();
        let is_news = *self.reported.get(&application).unwrap_or(&nothing) != seen;
        if seen == nothing {
            self.reported.remove(&application);
        } else if is_news {
            self.reported.insert(application, seen.clone());
        }
        (is_owed || is_news).then_some(seen)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::manifests::marks::Marks;
    use crate::providers::kubernetes::{KubernetesAccess, KubernetesSettings};

    /// Scales twice on hearing the first report, and stops at the second.
    struct Scaler(Monitor, Mutex<Vec<(Instant, Option<u32>)>>);

    impl Scaler {
        fn scale(&self, replicas: u32) {
            let mut workload = object::DEPLOYMENT.object("shop", json!({"spec": {"replicas": replicas}}));
            Marks::of_application(self.0.owner(), "shop").put_on(&mut workload);
            self.0.update(|state| state.take(&object::DEPLOYMENT, Change::Put(workload)));
        }
    }

    impl ClusterReporter for Scaler {
        fn report(&self, reports: Vec<ClusterReport>) {
            let ClusterReport::Application(seen) = &reports[0] else { panic!("{reports:?}") };
            self.1.lock().push((Instant::now(), seen.scale));
            if seen.scale == Some(1) {
                for replicas in [2, 3] {
                    self.scale(replicas);
                }
            } else {
                self.0.stop();
            }
        }
    }

    fn in_step() -> Monitor {
        // No watch is started, so the server is never contacted.
        let kubeconfig = "{current-context: it, contexts: [{name: it, context: {cluster: it, user: it}}], \
            clusters: [{name: it, cluster: {server: 'http://127.0.0.1:1'}}], users: [{name: it, user: {}}]}";
        let settings = KubernetesSettings::new(KubernetesAccess::KubeconfigText(kubeconfig.into()));
        assert_eq!(settings.coalesce, Duration::from_secs(1));
        let monitor = Monitor::new(&Client::new(settings).unwrap(), &Owner::new("ours"));
        monitor.update(|state| {
            for kind in WATCHED {
                state.take(kind, Change::Listed(Vec::new()));
            }
        });
        monitor
    }

    #[test]
    fn a_panic_on_any_thread_is_reported_as_a_failure_and_ends_the_others() {
        struct Listener(crossbeam::channel::Sender<String>);
        impl ClusterReporter for Listener {
            fn report(&self, _: Vec<ClusterReport>) {}

            fn report_failure(&self, cause: String) {
                self.0.send(cause).unwrap();
            }
        }
        let (monitor, (sender, failures)) = (Arc::new(in_step()), crossbeam::channel::unbounded());
        let reporter: Arc<dyn ClusterReporter> = Arc::new(Listener(sender));
        monitor.spawn("report", &reporter, |it, reporter| it.report(reporter, Duration::ZERO)).unwrap();
        monitor.spawn("pods", &reporter, |it, _| it.update(|_| panic!("a bug"))).unwrap();
        // The channel ends when both threads have.
        drop(reporter);
        assert_eq!(Vec::from_iter(failures), ["the watch on the cluster has panicked, and reports no more"]);
    }

    #[test]
    fn changes_after_a_report_are_gathered_into_one_for_the_whole_window() {
        let (scaler, window) = (Scaler(in_step(), Mutex::default()), Duration::from_millis(20));
        scaler.scale(1);
        scaler.0.report(&scaler, window);
        let heard = scaler.1.into_inner();
        assert_eq!(Vec::from_iter(heard.iter().map(|it| it.1)), [Some(1), Some(3)]);
        assert!(heard[1].0 - heard[0].0 >= window);
    }
}
