//! The Rust that the manual quotes.

use std::collections::BTreeSet;
use std::time::Duration;

use fleetcore::application::{Definition, StorageRequest};
use fleetcore::job::Group;
use fleetcore::providers::{
    KubernetesAccess, KubernetesCluster, KubernetesSettings, MemoryJournal, SimulatedBroker, SimulatedRunner,
};
use fleetcore::workload::Spec;
use fleetcore::{
    Allocation, AllocationId, Assignment, Assignments, Call, Capacity, ClientStatus, DeploymentStatus,
    Engine, Error, Filter, Inquiry, Interest, Job, MachineSpec, Placement, Plan, PlannedGroup, PoolSpec,
    PortError, Profile, Readiness, Report, Result, Topic, Verdict, Wait,
};

use super::data::Silent;
use super::snippet;
use crate::world::{self, World, eventually};

/// Ends the engine when it is dropped, so that a failing test does not wait for its threads.
struct Ending<'a>(&'a Engine);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        let _ = self.0.shutdown(Duration::from_secs(120));
    }
}

fn quick_job(revision: u32, update: &str) -> Job {
    let task = format!("task \"server\" {{\ndriver = \"exec\"\nenv {{ REV = {revision} }}\n}}");
    Job::parse(format!("job \"app\" {{\nupdate {{\nmin_healthy_time = \"0s\"\n{update}\n}}\n{task}\n}}"))
        .unwrap()
}

#[test]
fn an_application_is_deployed_and_scaled() -> Result<()> {
    let cluster = Silent::new();
    let (path, journal, yaml) =
        (cluster.path.clone(), MemoryJournal::new(), snippet("docs/reference/kubernetes.md", "yaml"));

    let access = KubernetesSettings::new(KubernetesAccess::Kubeconfig(path));
    let engine = Engine::builder()
        .journal(journal)
        .cluster(KubernetesCluster::new(access)?)
        .configure(|settings| settings.applications.workload_storage = "standard".into())
        .open()?;
    let shop = Definition::new("shop").spec(Spec::Pod(yaml)).store("data", StorageRequest::new(256, ""));
    engine.applications().deploy(shop)?;
    engine.applications().scale("shop", 3)?;

    assert_eq!(engine.applications().get("shop")?.scale, 3);
    Ok(())
}

#[test]
fn the_local_provider_readies_a_machine() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().join("machines");

    use fleetcore::providers::{Local, LocalSettings};

    let local = Local::new(&root, LocalSettings::default())?;
    let engine = Engine::builder().broker(local.broker()).runner(local.runner()).open()?;

    engine.provisioner().add([MachineSpec::new("m1")])?;
    eventually("it is ready", || engine.machines().get("m1").unwrap().readiness == Readiness::Ready);
    let instance = engine.machines().get("m1")?.provisioning.unwrap().instance.unwrap();
    assert!(root.join(&instance.id).join("instance.json").exists());
    Ok(())
}

#[test]
fn machines_are_added_and_removed() -> Result<()> {
    let engine = Engine::builder().broker(SimulatedBroker::default()).open()?;
    let web = |id: &str| MachineSpec::new(id).group("web");
    engine.provisioner().add([web("web-0"), web("web-1"), web("web-2")])?; // one in each zone
    engine.machines().remove("web-1")?;

    eventually("two are left", || engine.machines().list(Filter::default()).unwrap().items.len() == 2);
    Ok(())
}

#[test]
fn a_pool_grows_for_a_job() -> Result<()> {
    let job = quick_job(0, "");

    let engine = Engine::builder().broker(SimulatedBroker::default()).open()?;
    engine.pools().set(PoolSpec::new("default", 0, 20))?; // from no machines to twenty
    engine.jobs().submit(job)?;

    eventually("it is placed", || engine.allocations().list(Filter::job("app")).unwrap().items.len() == 1);
    Ok(())
}

#[test]
fn a_scheduler_of_the_hosts_places_and_stops() -> Result<()> {
    let engine = Engine::builder().configure(|settings| settings.scheduler = false).open()?;

    let schedule = || -> Result<()> {
        loop {
            let lease = engine.evaluations().take()?;
            let live = engine.allocations().list(Filter::job(lease.evaluation.job.clone()).active())?;
            let mut plan = Plan::new(&lease);
            if lease.job.stopped {
                plan.stop = live.items.iter().map(|it| it.id).collect();
            } else if live.items.is_empty() {
                plan.groups.push(PlannedGroup::new("web", 1, 0));
                plan.place.push(Placement::new("web", 0, "my-machine"));
                plan.finished = true;
            }
            match engine.evaluations().answer(plan) {
                Ok(_) | Err(Error::Stale(_)) => {}
                Err(error) => return Err(error),
            }
        }
    };
    let mut job = Job::new("app", [Group::new("web", 3, [])]);
    job.payload = r#"{"image": "app:2"}"#.into();

    let live = || engine.allocations().list(Filter::job("app").active()).unwrap().items.len();
    std::thread::scope(|scope| {
        let (scheduler, ending) = (scope.spawn(schedule), Ending(&engine));
        engine.jobs().submit(job)?;
        eventually("it is placed", || live() == 1);
        engine.jobs().stop("app")?;
        eventually("it is stopped", || live() == 0);
        drop(ending);
        assert!(matches!(scheduler.join().unwrap(), Err(Error::ShutDown)));
        Ok(())
    })
}

/// Runs the manual's agent during `story`, which hears of each start and stop.
fn with_own_agent(
    engine: &Engine,
    left: &[AllocationId],
    story: impl FnOnce(&dyn Fn() -> String) -> Result<()>,
) -> Result<()> {
    let (tell, told) = crossbeam::channel::unbounded();
    let start = |it: &Assignment| tell.send(format!("start {}", it.allocation.id)).unwrap();
    let stop = |id: AllocationId| tell.send(format!("stop {id}")).unwrap();
    let left_running = || left.iter().copied().collect();

    let agent = || -> Result<()> {
        let profile = Profile::new(Capacity::new(4000, 8192, 10240), ["exec"]); // MHz, memory and disk in MiB
        engine.machines().register("m1", profile)?;
        let events = engine.subscribe(Interest::topics([Topic::Allocations]).machine("m1"))?;
        let mut running: BTreeSet<AllocationId> = left_running();

        loop {
            let Assignments { items: wanted, stopping, .. } = engine.machines().assignments("m1")?;
            for id in running.extract_if(.., |id| wanted.iter().all(|it| it.allocation.id != *id)) {
                stop(id); // It returns when the work has ended.
            }
            let stopped = stopping.into_iter().map(|id| Report::new(id).status(ClientStatus::Complete));
            let mut reports: Vec<Report> = stopped.collect();
            for it in &wanted {
                if running.insert(it.allocation.id) {
                    start(it);
                }
                if it.allocation.status == ClientStatus::Pending {
                    reports.push(Report::new(it.allocation.id).status(ClientStatus::Running));
                }
            }
            engine.allocations().report(reports)?;

            events.next(Wait::FOREVER)?;
            while events.try_next()?.is_some() {}
        }
    };
    std::thread::scope(|scope| {
        let (_agent, _ending) = (scope.spawn(agent), Ending(engine));
        story(&|| told.recv_timeout(Duration::from_secs(120)).unwrap())
    })?;
    assert_eq!(Vec::from_iter(told.try_iter()), [""; 0]);
    Ok(())
}

#[test]
fn an_agent_of_the_hosts_follows_an_update_and_a_purge() -> Result<()> {
    let engine = Engine::builder().open()?;
    with_own_agent(&engine, &[], |hear| {
        for version in 0..2 {
            engine.jobs().submit(quick_job(version, ""))?;
            assert_eq!(
                engine.jobs().wait("app", version.into())?.unwrap().status,
                DeploymentStatus::Successful
            );
        }
        engine.jobs().purge("app")?;
        assert_eq!([(); 4].map(|()| hear()), ["start 1", "stop 1", "start 2", "stop 2"]);
        Ok(())
    })
}

#[test]
fn an_agent_of_the_hosts_catches_up_after_a_restart() -> Result<()> {
    let journal = MemoryJournal::new();
    let engine = Engine::builder().journal(journal.clone()).open()?;
    engine.machines().register("m1", Profile::new(Capacity::new(4000, 8192, 10240), ["exec"]))?;
    let live = |job: &str| engine.allocations().list(Filter::job(job).active()).unwrap().items;
    // The earlier agent started the first two, and reported neither.
    let ids = ["kept", "stopped", "unseen"].map(|job| {
        engine.jobs().submit(Job::new(job, quick_job(0, "").groups)).unwrap();
        eventually("it is placed", || !live(job).is_empty());
        live(job)[0].id
    });
    for job in ["stopped", "unseen"] {
        engine.jobs().stop(job)?;
        eventually("it is told to stop", || live(job).is_empty());
    }
    drop(engine);

    let engine = Engine::builder().journal(journal).open()?;
    with_own_agent(&engine, &ids[..2], |hear| {
        let statuses = || ids.map(|id| engine.allocations().get(id).unwrap().status);
        assert_eq!(hear(), format!("stop {}", ids[1]));
        let expected = [ClientStatus::Running, ClientStatus::Complete, ClientStatus::Complete];
        eventually("all three are reported", || statuses() == expected);

        engine.allocations().report(vec![Report::new(ids[0]).status(ClientStatus::Failed)])?;
        assert_eq!(hear(), format!("stop {}", ids[0]));
        assert_eq!(statuses()[0], ClientStatus::Failed);
        Ok(())
    })
}

#[test]
fn an_analyzer_fails_a_release() {
    let error_rate = |new: &[Allocation]| Ok::<_, PortError>((!new.is_empty()).then_some(0.5));

    let builder = Engine::builder().analyzer(move |_: &dyn Call, inquiry: &Inquiry| {
        Ok(match error_rate(&inquiry.new)? {
            None => Verdict::Wait("no requests yet".into()),
            Some(rate) if rate > 0.01 => Verdict::Fail(format!("the error rate is {rate}")),
            Some(_) => Verdict::Pass(String::new()),
        })
    });

    let world = World::with(builder, &[10]);
    let steps = "step { percent = 100 }\nstep {\nanalysis \"errors\" {}\n}";
    let steps = quick_job(0, steps).groups.remove(0).update.steps;
    for revision in ["a", "b"] {
        world.roll_out(world::job(revision, 2, |group| group.update.steps = steps.clone()));
        world.pass(300);
    }
    let failed = world.deployments().list(Filter::job("app")).unwrap().items.remove(1);
    assert!(failed.description.contains("the error rate is 0.5"), "{}", failed.description);
}

#[test]
fn a_canary_is_promoted() -> Result<()> {
    let engine =
        Engine::builder().broker(SimulatedBroker::default()).runner(SimulatedRunner::new()).open()?;
    engine.provisioner().add([MachineSpec::new("m1")])?;
    for job in [quick_job(0, "canary = 1"), quick_job(1, "canary = 1")] {
        let version = engine.jobs().submit(job)?.job_version.unwrap();
        while let Some(deployment) = engine.jobs().wait("app", version)? {
            if !deployment.needs_promotion {
                println!("{}", deployment.description);
                break;
            }
            engine.deployments().promote(deployment.id)?;
        }
    }
    let deployment = engine.jobs().wait("app", 1)?.unwrap();
    assert_eq!((deployment.status, deployment.groups[0].promoted), (DeploymentStatus::Successful, true));
    Ok(())
}

#[test]
fn a_proxy_finds_its_backends() -> Result<()> {
    use fleetcore::{CheckStatus, ServiceInstanceFilter};
    let engine = World::new();
    let api =
        serde_json::json!({"Name": "api", "PortLabel": "80", "Address": "api.example", "Tags": ["live"]});
    engine.submit(world::job("a", 1, |group| group.services.push(serde_json::from_value(api).unwrap())));
    engine.report(Report::new(AllocationId(1)).status(ClientStatus::Running));

    let page = engine.services().instances("default", "api", ServiceInstanceFilter::tag("live"))?;
    let passing = page.items.iter().filter(|it| it.status == CheckStatus::Passing);
    let backends: Vec<String> = passing.map(|it| format!("{}:{}", it.address, it.port)).collect();
    let changes = engine.subscribe(Interest::topics([Topic::Services]).since(page.index))?;

    assert_eq!((backends, changes.try_next()?), (vec!["api.example:80".into()], None));
    Ok(())
}

#[test]
fn a_variable_is_created_and_changed() -> Result<()> {
    let engine = World::new();

    let items = [("password".to_string(), "first".to_string())];
    engine.variables().set_if("default", "shop/db", items.into(), 0)?; // only if it is new

    let mut db = engine.variables().get("default", "shop/db")?;
    db.items.insert("password".into(), "second".into());
    engine.variables().set_if("default", "shop/db", db.items, db.modify_index)?; // only if nobody else has

    assert_eq!(engine.variables().get("default", "shop/db")?.items["password"], "second");
    Ok(())
}
