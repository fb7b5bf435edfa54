//! A host written against release 0.1. It must go on compiling and passing: do not edit it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use fleetcore::application::{Caller, Definition};
use fleetcore::config::Config;
use fleetcore::jobspec::Reader;
use fleetcore::workload::{self, ClusterReport, Observation, Owner, PodState, Spec, Workload};
use fleetcore::{
    Agent, Analyzer, Appended, Assignment, Batch, Bid, Broker, BrokerError, Call, Capacity, Catalog,
    ClientStatus, Cluster, ClusterReporter, Completer, Deployment, DeploymentStatus, Election, Engine, Error,
    EventKind, Filter, Head, Health, Image, Inquiry, Instance, Interest, Job, Journal, Launch, LogLevel,
    Logger, MachineSpec, Placement, Plan, PlannedGroup, PoolSpec, PortError, Profile, Progress, Report,
    Reporter, Runner, Started, Term, Topic, Verdict, Wanted, Zone,
};

const MINUTE: Duration = Duration::from_secs(60);
const WEB: &str = include_str!("web.nomad.hcl");
const ANALYSED: &str = include_str!("analysed.nomad.hcl");

#[derive(Default)]
struct World {
    instances: BTreeMap<String, Instance>,
    completer: Option<Arc<dyn Completer>>,
    running: BTreeMap<u64, String>,
    reporter: Option<Arc<dyn Reporter>>,
    batches: Vec<Batch>,
    head: Head,
    workloads: BTreeSet<String>,
    cluster_reporter: Option<Arc<dyn ClusterReporter>>,
    lines: usize,
}

/// Every port at once.
#[derive(Clone, Default)]
struct Host(Arc<Mutex<World>>);

impl Host {
    fn world(&self) -> MutexGuard<'_, World> {
        self.0.lock().unwrap()
    }

    fn observe(&self, observation: Observation) {
        let reporter = self.world().cluster_reporter.clone().unwrap();
        reporter.report(vec![ClusterReport::Application(Box::new(observation))]);
    }
}

fn profile() -> Profile {
    Profile::new(Capacity::new(4000, 8192, 10240), ["own"])
}

fn job(text: &str, release: &str) -> Job {
    Reader::new().variable("release", release).read(text).unwrap().job().unwrap()
}

fn ended(engine: &Engine, version: u64) -> Deployment {
    engine.jobs().wait("web", version).unwrap().unwrap()
}

impl Broker for Host {
    fn start(&self, _: &dyn Call, launch: &Launch, status: &dyn Fn(&str)) -> Result<Started, BrokerError> {
        status("booting");
        let mut instance = Instance::new(&launch.token).zone(&launch.zone).tags(launch.tags.clone());
        instance.profile = Some(profile());
        instance.display_name = launch.image.as_ref().map(|image| image.id.clone()).unwrap_or_default();
        self.world().instances.insert(instance.id.clone(), instance.clone());
        let completer = self.world().completer.clone().unwrap();
        completer.complete_after(Duration::from_secs(1), &launch.token, Ok(instance));
        Ok(Started::Pending)
    }

    fn stop(&self, _: &dyn Call, ids: &[String]) -> Result<(), BrokerError> {
        self.world().instances.retain(|id, _| !ids.contains(id));
        Ok(())
    }

    fn list(&self, _: &dyn Call, _: &str, _: &[String]) -> Result<Vec<Instance>, BrokerError> {
        Ok(self.world().instances.values().cloned().collect())
    }

    fn zones(&self, _: &dyn Call) -> Result<Vec<Zone>, BrokerError> {
        Ok(vec![Zone::new("east"), Zone::new("west")])
    }

    fn usual_profile(&self) -> Option<Profile> {
        Some(profile())
    }

    fn attach(&self, completer: Arc<dyn Completer>) {
        self.world().completer = Some(completer);
    }
}

impl Catalog for Host {
    fn images(&self, _: &dyn Call, _: &Wanted) -> Result<Option<Vec<Image>>, PortError> {
        Ok(Some(vec![Image::new("golden")]))
    }

    fn agent(&self, _: &dyn Call, _: &Wanted) -> Result<Option<Agent>, PortError> {
        Ok(None)
    }
}

impl Runner for Host {
    fn attach(&self, reporter: Arc<dyn Reporter>) {
        self.world().reporter = Some(reporter);
    }

    fn start(&self, _: &dyn Call, assignment: &Assignment) -> Result<Progress, PortError> {
        let (id, task) = (assignment.allocation.id, &assignment.group().tasks[0]);
        self.world().running.insert(id.0, task.config["release"].as_str().unwrap().into());
        let reporter = self.world().reporter.clone().unwrap();
        reporter.report(vec![Report::new(id).status(ClientStatus::Running)]);
        Ok(Progress::Pending)
    }

    fn stop(&self, _: &dyn Call, assignment: &Assignment) -> Result<Progress, PortError> {
        self.world().running.remove(&assignment.allocation.id.0);
        Ok(Progress::Done)
    }
}

impl Analyzer for Host {
    fn analyze(&self, _: &dyn Call, inquiry: &Inquiry) -> Result<Verdict, PortError> {
        Ok(Verdict::Fail(format!("too many {}", inquiry.name)))
    }
}

impl Logger for Host {
    fn log(&self, level: LogLevel, _: &str) {
        self.world().lines += usize::from(level == LogLevel::Info);
    }
}

impl Journal for Host {
    fn claim(&self) -> Result<Head, PortError> {
        self.world().head.epoch += 1;
        self.head()
    }

    fn head(&self) -> Result<Head, PortError> {
        Ok(self.world().head)
    }

    fn read(&self, from: u64) -> Result<Vec<Batch>, PortError> {
        Ok(self.world().batches.iter().filter(|batch| batch.number >= from).cloned().collect())
    }

    fn append(&self, batch: &Batch) -> Appended {
        let mut world = self.world();
        if batch.epoch != world.head.epoch {
            return Appended::Fenced;
        }
        world.head.number = batch.number;
        world.batches.push(Batch::new(batch.epoch, batch.number, batch.bytes.clone()));
        Appended::Committed
    }

    fn trim(&self, _: u64, before: u64) -> Result<(), PortError> {
        self.world().batches.retain(|batch| batch.number >= before);
        Ok(())
    }

    fn election(&self) -> Option<&dyn Election> {
        Some(self)
    }
}

/// One engine runs at a time, so every bid wins.
impl Election for Host {
    fn campaign(&self, bid: &Bid) -> Result<Term, PortError> {
        Ok(Term::won(if bid.epoch == 0 { self.claim()?.epoch } else { bid.epoch }))
    }

    fn resign(&self, _: u64) -> Result<(), PortError> {
        Ok(())
    }
}

impl Cluster for Host {
    fn attach(&self, _: &Owner, reporter: Arc<dyn ClusterReporter>) -> Result<(), PortError> {
        reporter.report(vec![ClusterReport::InStep]);
        self.world().cluster_reporter = Some(reporter);
        Ok(())
    }

    fn ensure(&self, _: &dyn Call, workload: &Workload) -> Result<(), PortError> {
        self.world().workloads.insert(workload.application.clone());
        let mut observation = Observation::new(&workload.application);
        (observation.workload_id, observation.scale) = ("w".into(), Some(workload.scale));
        for number in 0..workload.scale {
            let mut pod = PodState::default();
            pod.provider_id = format!("pod-{number}");
            observation.pods.push(pod);
        }
        self.observe(observation);
        Ok(())
    }

    fn expose(&self, _: &dyn Call, _: &str, _: &workload::Config) -> Result<(), PortError> {
        Err(PortError::Rejected("there is no ingress".into()))
    }

    fn unexpose(&self, _: &dyn Call, _: &str) -> Result<(), PortError> {
        Ok(())
    }

    fn remove(&self, _: &dyn Call, application: &str) -> Result<(), PortError> {
        self.world().workloads.remove(application);
        self.observe(Observation::new(application));
        Ok(())
    }

    fn annotate(&self, _: &dyn Call, _: &str, _: &str, _: &str) -> Result<(), PortError> {
        Ok(())
    }

    fn applications(&self, _: &dyn Call) -> Result<Vec<String>, PortError> {
        Ok(self.world().workloads.iter().cloned().collect())
    }
}

#[test]
fn a_platform_provisions_rolls_out_reverts_and_reopens() -> fleetcore::Result<()> {
    let host = Host::default();
    let open = || {
        let builder = Engine::builder().manual_clock().journal(host.clone()).logger(host.clone());
        let engine = builder.broker(host.clone()).runner(host.clone()).analyzer(host.clone()).open()?;
        engine.advance(Duration::from_secs(1)).map(|()| engine)
    };
    let engine = open()?;
    engine.pools().set(PoolSpec::new("default", 0, 2))?;
    for release in ["good", "bad"] {
        engine.jobs().submit(job(ANALYSED, release))?;
        engine.advance(MINUTE)?;
    }
    engine.shutdown(MINUTE)?;

    let engine = open()?;
    assert_eq!(ended(&engine, 0).status, DeploymentStatus::Successful);
    assert_eq!(ended(&engine, 1).reverted_to, Some(0));
    assert!(ended(&engine, 1).description.contains("too many errors"));
    assert_eq!(Vec::from_iter(host.world().running.values()), ["good", "good"]);
    assert!(engine.leadership().leading && host.world().lines > 0);
    Ok(())
}

#[test]
fn a_controller_has_its_machines_launched_and_stopped() -> fleetcore::Result<()> {
    let host = Host::default();
    let config: Config = r#"{"manual_clock": true, "scheduler": false, "watcher": false}"#.parse()?;
    let engine = config.builder()?.broker(host.clone()).catalog(host.clone()).open()?;
    let constraints = "cores=2".parse::<fleetcore::MachineConstraints>()?;
    let specs = ["db-0", "db-1"].map(|id| MachineSpec::new(id).group("db").constraints(constraints.clone()));
    engine.provisioner().add(specs)?;
    engine.advance(MINUTE)?;
    let machines = engine.machines().list(Filter::all())?.items;
    let instance = |at: usize| machines[at].provisioning.as_ref().unwrap().instance.clone().unwrap();
    assert_ne!(instance(0).zone, instance(1).zone);
    assert_eq!(instance(0).display_name, "golden");

    engine.provisioner().remove(["db-0", "db-1"])?;
    engine.advance(MINUTE)?;
    assert!(host.world().instances.is_empty());
    assert!(matches!(engine.machines().get("db-0"), Err(Error::NotFound(_))));
    Ok(())
}

#[test]
fn an_agent_reads_its_assignments_and_reports() -> fleetcore::Result<()> {
    let engine = Engine::builder().manual_clock().open()?;
    let events = engine.subscribe(Interest::topics([Topic::Deployments]))?;
    engine.machines().register("box", profile())?;
    assert_eq!(engine.jobs().dry_run(job(WEB, "good"))?.groups[0].create, 2);
    engine.nonblocking().jobs().submit(job(WEB, "good"))?.wait(MINUTE)?;
    for assignment in engine.machines().assignments("box")?.items {
        assert!(assignment.allocation.port("http").is_some());
        let report = Report::new(assignment.allocation.id).status(ClientStatus::Running);
        engine.allocations().report(vec![report])?;
    }
    engine.advance(MINUTE)?;
    let mut status = None;
    while let Some(event) = events.try_next()? {
        if let EventKind::Deployment(deployment) = event.kind {
            status = Some(deployment.status);
        }
    }
    assert_eq!(status, Some(DeploymentStatus::Successful));
    Ok(())
}

#[test]
fn a_scheduler_of_the_hosts_own_answers_evaluations() -> fleetcore::Result<()> {
    let engine = Engine::builder().manual_clock().configure(|settings| settings.scheduler = false).open()?;
    engine.jobs().submit(job(WEB, "good"))?;
    while let Some(lease) = engine.evaluations().try_take()? {
        let mut plan = Plan::new(&lease);
        plan.finished = lease.deployment.is_some();
        if !plan.finished {
            plan.groups.push(PlannedGroup::new("app", 2, 0));
            plan.place.extend((0..2).map(|index| Placement::new("app", index, "box")));
        }
        for id in engine.evaluations().answer(plan)?.allocations {
            let report = Report::new(id).status(ClientStatus::Running).health(Health::Healthy);
            engine.allocations().report(vec![report])?;
        }
    }
    assert_eq!(ended(&engine, 0).status, DeploymentStatus::Successful);
    Ok(())
}

#[test]
fn applications_are_kept_in_a_cluster() -> fleetcore::Result<()> {
    let host = Host::default();
    let engine = Engine::builder().manual_clock().cluster(host.clone()).open()?;
    engine.applications().deploy(Definition::new("shop").scale(2).spec(Spec::Pod("version: 3".into())))?;
    engine.advance(MINUTE)?;
    assert_eq!(engine.applications().units("shop")?[1].provider_id, "pod-1");
    assert_eq!(engine.facade(&Caller::CONTROLLER)?.scale(&["application-shop"])?, [Ok(2)]);

    engine.applications().remove("shop")?;
    engine.advance(MINUTE)?;
    assert!(host.world().workloads.is_empty());
    Ok(())
}

/// Without credentials no request is made.
#[cfg(feature = "ec2")]
#[test]
fn the_ec2_broker_asks_the_host_for_credentials() -> fleetcore::Result<()> {
    use fleetcore::providers::{AwsCredentials, CredentialProvider};

    struct Vault;

    impl CredentialProvider for Vault {
        fn credentials(&self, _: &dyn Call) -> Result<AwsCredentials, PortError> {
            Err(PortError::Failed("the vault is sealed".into()))
        }
    }

    let config: Config = r#"{"manual_clock": true, "broker": "ec2",
        "ec2": {"region": "nowhere-1", "endpoint": "https://ec2.invalid", "credentials": "callback"}}"#
        .parse()?;
    let engine = config.builder_with_credentials(Arc::new(Vault))?.open()?;
    engine.provisioner().add([MachineSpec::new("m")])?;
    engine.advance(Duration::ZERO)?;
    assert!(engine.provisioner().status()?.failing.unwrap().contains("the vault is sealed"));
    Ok(())
}
