//! An engine with the application `gitlab`, and a scripted cluster.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fleetcore::application::{Answer, Application, Caller, Definition, ServiceReport, Unit};
use fleetcore::providers::MemoryJournal;
use fleetcore::workload::{ClusterReport, Config, Owner, Spec, Workload};
use fleetcore::{
    Builder, Call, Cluster, ClusterReporter, Engine, EventKind, Facade, Interest, NoticeKind, PortError,
    Problem, Subscription, Topic,
};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub const GITLAB: &str = "application-gitlab";

#[track_caller]
pub fn from<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

/// `base`, with the keys of `changes` in place of its own.
pub fn with(mut base: Value, changes: Value) -> Value {
    base.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    base
}

/// The error of one item, as its message and code.
#[track_caller]
pub fn refusal<T: std::fmt::Debug>(answer: &Answer<T>) -> (&str, &str) {
    let error = answer.as_ref().unwrap_err();
    (&error.message, error.code.as_str())
}

/// Juju's names, and the given settings of applications.
pub fn builder(settings: Value) -> Builder {
    Engine::builder().manual_clock().configure(|all| {
        all.fleet_id = "fleet".into();
        all.applications = from(with(json!({"naming": "juju", "controller_id": "boss"}), settings));
    })
}

/// An engine without a worker, in which `gitlab` has scale 5 and the cluster has said so.
pub fn bare(settings: Value, definition: Value) -> (Engine, Facade) {
    let engine = builder(settings).open().unwrap();
    let definition: Definition = from(with(json!({"name": "gitlab", "scale": 5}), definition));
    let confirmation: ServiceReport = from(json!({"tag": GITLAB, "scale": definition.scale}));
    engine.applications().deploy(definition).unwrap();
    let facade = engine.facade(&Caller::CONTROLLER).unwrap();
    assert_eq!(facade.update_service(vec![confirmation]).unwrap(), [Ok(())]);
    engine.advance(Duration::from_secs(1)).unwrap();
    (engine, facade)
}

#[derive(Default)]
pub struct Script {
    /// Such as `ensure gitlab 5`.
    pub calls: Vec<String>,
    pub ensured: Vec<Workload>,
    /// The error for every call whose line starts with the key.
    pub failures: BTreeMap<&'static str, PortError>,
    /// What `applications` answers.
    pub existing: Vec<String>,
    /// What is reported during the next ensure, before it returns.
    pub meanwhile: Vec<ClusterReport>,
    reporter: Option<Arc<dyn ClusterReporter>>,
}

#[derive(Clone, Default)]
pub struct Scripted(pub Arc<Mutex<Script>>);

impl Scripted {
    fn note(&self, line: String) -> Result<(), PortError> {
        let mut script = self.0.lock();
        let failure =
            script.failures.iter().find(|(start, _)| line.starts_with(**start)).map(|it| it.1.clone());
        script.calls.push(line);
        failure.map_or(Ok(()), Err)
    }

    pub fn reporter(&self) -> Arc<dyn ClusterReporter> {
        self.0.lock().reporter.clone().unwrap()
    }

    pub fn send(&self, reports: Vec<ClusterReport>) {
        self.reporter().report(reports);
    }

    pub fn fail(&self, start: &'static str, error: PortError) {
        self.0.lock().failures.insert(start, error);
    }

    pub fn mend(&self) {
        self.0.lock().failures.clear();
    }
}

impl Cluster for Scripted {
    fn check(&self, _: &str, spec: &Spec) -> Vec<Problem> {
        Vec::from_iter((*spec == Spec::Pod("bad".into())).then(|| Problem::new("version", "is missing")))
    }

    fn attach(&self, owner: &Owner, reporter: Arc<dyn ClusterReporter>) -> Result<(), PortError> {
        self.0.lock().reporter = Some(reporter);
        self.note(format!("attach {} {}", owner.fleet, owner.controller))
    }

    fn ensure(&self, _: &dyn Call, workload: &Workload) -> Result<(), PortError> {
        self.0.lock().ensured.push(workload.clone());
        let meanwhile = std::mem::take(&mut self.0.lock().meanwhile);
        self.send(meanwhile);
        self.note(format!("ensure {} {}", workload.application, workload.scale))
    }

    fn expose(&self, _: &dyn Call, application: &str, config: &Config) -> Result<(), PortError> {
        self.note(format!("expose {application} {}", config["juju-external-hostname"].as_str().unwrap()))
    }

    fn unexpose(&self, _: &dyn Call, application: &str) -> Result<(), PortError> {
        self.note(format!("unexpose {application}"))
    }

    fn remove(&self, _: &dyn Call, application: &str) -> Result<(), PortError> {
        self.note(format!("delete {application}"))
    }

    fn annotate(&self, _: &dyn Call, _: &str, pod: &str, unit: &str) -> Result<(), PortError> {
        self.note(format!("annotate {pod} {unit}"))
    }

    fn applications(&self, _: &dyn Call) -> Result<Vec<String>, PortError> {
        self.note("list".into()).map(|()| self.0.lock().existing.clone())
    }

    fn detach(&self) {
        self.0.lock().calls.push("detach".into());
    }
}

/// An engine whose worker drives a [`Scripted`] cluster.
pub struct Rig {
    pub engine: Engine,
    pub cluster: Scripted,
    pub journal: MemoryJournal,
    notices: Subscription,
}

impl Rig {
    pub fn new() -> Self {
        let rig = Self::open(builder(json!({})), MemoryJournal::new(), Scripted::default());
        assert_eq!(rig.calls(), ["attach fleet boss", "list"]);
        rig
    }

    pub fn open(builder: Builder, journal: MemoryJournal, cluster: Scripted) -> Self {
        let engine = builder.journal(journal.clone()).cluster(cluster.clone()).open().unwrap();
        let notices = engine.subscribe(Interest::topics([Topic::Notices])).unwrap();
        Self { engine, cluster, journal, notices }
    }

    /// `gitlab` has been ensured at scale 5, or as `changes` to its definition say.
    pub fn running(changes: Value) -> Self {
        let rig = Self::new();
        rig.deploy(changes);
        assert_eq!(rig.calls().len(), 1);
        rig
    }

    /// Shuts down, and opens the journal again with a cluster that has objects of these applications.
    pub fn reopen(self, existing: &[&str]) -> Self {
        self.engine.shutdown(Duration::from_secs(60)).unwrap();
        let cluster = Scripted::default();
        cluster.0.lock().existing = existing.iter().map(|name| name.to_string()).collect();
        Self::open(builder(json!({})), self.journal, cluster)
    }

    pub fn deploy(&self, changes: Value) {
        let definition = with(json!({"name": "gitlab", "scale": 5, "spec": {"pod": "one"}}), changes);
        self.engine.applications().deploy(from(definition)).unwrap();
    }

    /// Runs what is due, and takes the calls that were made.
    pub fn calls(&self) -> Vec<String> {
        self.calls_within(0)
    }

    pub fn calls_within(&self, seconds: u64) -> Vec<String> {
        self.engine.advance(Duration::from_secs(seconds)).unwrap();
        std::mem::take(&mut self.cluster.0.lock().calls)
    }

    pub fn last_ensured(&self) -> Workload {
        self.cluster.0.lock().ensured.last().unwrap().clone()
    }

    /// Reports on `gitlab`, and takes the calls that follow.
    pub fn observe(&self, observation: Value) -> Vec<String> {
        self.cluster.send(vec![seen(observation)]);
        self.calls()
    }

    /// Takes the notices of this kind, as `subject: message`.
    pub fn notices(&self, kind: NoticeKind) -> Vec<String> {
        let events = std::iter::from_fn(|| self.notices.try_next().unwrap());
        let line = |event| match event {
            EventKind::Notice(it) if it.kind == kind => Some(format!("{}: {}", it.subject, it.message)),
            _ => None,
        };
        events.filter_map(|event| line(event.kind)).collect()
    }

    pub fn gitlab(&self) -> Application {
        self.engine.applications().get("gitlab").unwrap()
    }

    /// The operator status, as `value: message`.
    pub fn status(&self) -> String {
        let status = self.gitlab().status;
        format!("{}: {}", status.value, status.message)
    }

    pub fn units(&self) -> Vec<String> {
        let line = |it: &Unit| format!("{} {} {}", it.name, it.provider_id, it.container_status.value);
        self.engine.applications().units("gitlab").unwrap().iter().map(line).collect()
    }
}

pub fn seen(observation: Value) -> ClusterReport {
    ClusterReport::Application(from(with(json!({"application": "gitlab"}), observation)))
}
