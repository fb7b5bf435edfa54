//! Runners that bring their own machines, and follow their allocations' health.

use std::sync::{Arc, Mutex};

use fleetcore::job::{Group, HealthCheck, Network, PortRequest, Service};
use fleetcore::providers::MemoryJournal;
use fleetcore::{
    AllocationId, Assignment, Builder, Call, ClientStatus, Engine, EventKind, Filter, Health, Interest, Job,
    Journal, MachineReport, PortError, Progress, Readiness, Report, Reporter, Runner, Topic,
};

use crate::world::{World, job, profile, seconds};

/// Keeps its reporter, the verdict that each start showed, and what it has stopped.
#[derive(Clone, Default)]
pub struct Agents {
    reporter: Arc<Mutex<Option<Arc<dyn Reporter>>>>,
    starts: Arc<Mutex<Vec<Health>>>,
    stops: Arc<Mutex<Vec<AllocationId>>>,
    /// Whether stops fail.
    is_away: Arc<Mutex<bool>>,
    /// Whether the engine led at each attaching and detaching.
    leads: Arc<Mutex<Vec<bool>>>,
}

impl Runner for Agents {
    fn detach(&self) {
        self.leads.lock().unwrap().push(self.reporter().is_leading());
    }

    fn attach(&self, reporter: Arc<dyn Reporter>) {
        self.leads.lock().unwrap().push(reporter.is_leading());
        *self.reporter.lock().unwrap() = Some(reporter);
    }

    fn start(&self, _: &dyn Call, assignment: &Assignment) -> Result<Progress, PortError> {
        self.starts.lock().unwrap().push(assignment.allocation.health);
        Ok(Progress::Done)
    }

    fn stop(&self, _: &dyn Call, assignment: &Assignment) -> Result<Progress, PortError> {
        if *self.is_away.lock().unwrap() {
            return Err(PortError::Failed("no answer".into()));
        }
        self.stops.lock().unwrap().push(assignment.allocation.id);
        Ok(Progress::Done)
    }
}

impl Agents {
    pub fn open(builder: Builder) -> (World, Self) {
        let agents = Self::default();
        (World::with(builder.runner(agents.clone()), &[]), agents)
    }

    pub fn reporter(&self) -> Arc<dyn Reporter> {
        self.reporter.lock().unwrap().clone().unwrap()
    }

    fn offer<const COUNT: usize>(&self, world: &World, machines: [MachineReport; COUNT]) {
        self.reporter().report_machines(machines.into());
        world.pass(0);
    }
}

pub fn node(name: &str, edit: impl FnOnce(&mut MachineReport)) -> MachineReport {
    let mut report = MachineReport::new(name, profile(10));
    edit(&mut report);
    report
}

fn ready(name: &str) -> MachineReport {
    node(name, |_| {})
}

fn names(world: &World) -> Vec<String> {
    world.machines().list(Filter::default()).unwrap().items.iter().map(|it| it.id.to_string()).collect()
}

fn served(port: &str) -> Job {
    let mut service = Service::default();
    (service.name, service.port) = ("web".into(), port.into());
    job("1", 1, |group| group.services.push(service))
}

#[test]
fn work_avoids_a_closed_machine_and_leaves_one_that_is_down() {
    let (world, agents) = Agents::open(Engine::builder().configure(|it| it.heartbeat_ttl = seconds(5)));
    agents.offer(&world, [ready("a"), node("b", |it| it.closed = true)]);
    world.roll_out(job("1", 4, |_| {}));
    world.pass(60);
    let before = world.live();
    assert!(before.len() == 4 && before.iter().all(|it| it.machine.as_str() == "a"));
    assert!(!world.machines().uncordon("b").and_then(|_| world.machines().get("b")).unwrap().eligible);

    world.machines().cordon("a").unwrap();
    agents.offer(&world, [node("a", |it| it.down = true), ready("b")]);
    assert_eq!(world.allocation(before[0].id).status, ClientStatus::Lost);
    assert_eq!(world.live().iter().filter(|it| it.machine.as_str() == "b").count(), 4);

    agents.offer(&world, [ready("a"), ready("b")]);
    let back = world.machines().get("a").unwrap();
    assert_eq!((back.readiness, back.eligible), (Readiness::Ready, false));
}

#[test]
fn a_machine_that_went_while_the_engine_was_closed_is_removed_but_the_hosts_own_stay() {
    let journal = MemoryJournal::new();
    let (world, agents) = Agents::open(Engine::builder().journal(journal.clone()));
    world.machines().register("own", profile(1)).unwrap();
    agents.offer(&world, [ready("a"), ready("b")]);
    assert_eq!(agents.reporter().fleet_id(), world.fleet_id());
    drop(world);

    let (world, agents) = Agents::open(Engine::builder().journal(journal));
    agents.offer(&world, [ready("b")]);
    assert_eq!(names(&world), ["own", "b"]);
}

#[test]
fn a_bad_machine_and_a_runners_trouble_become_notices() {
    let (world, agents) = Agents::open(Engine::builder());
    let notices = world.subscribe(Interest::topics([Topic::Notices])).unwrap();
    agents.reporter().report_trouble("no route".into());
    agents.offer(&world, [ready(""), ready("a")]);
    assert_eq!(names(&world), ["a"]);
    for words in ["no route", "is empty"] {
        let kind = notices.try_next().unwrap().unwrap().kind;
        assert!(matches!(&kind, EventKind::Notice(it) if it.message.contains(words)), "{kind:?}");
    }
}

#[test]
fn only_an_allocation_with_a_service_is_started_again_for_its_verdict() {
    for (job, starts) in
        [(served("80"), &[Health::Unset, Health::Healthy][..]), (job("1", 1, |_| {}), &[Health::Unset])]
    {
        let (world, agents) = Agents::open(Engine::builder());
        agents.offer(&world, [ready("a")]);
        world.submit(job);
        world.pass(0);
        world.report_undecided(Health::Healthy);
        world.pass(0);
        assert_eq!(*agents.starts.lock().unwrap(), starts);
    }
}

#[test]
fn a_changed_service_replaces_an_allocation_only_where_those_are_immutable() {
    for (immutable, forced_by) in [("true", &["service"][..]), ("false", &[])] {
        let (world, agents) = Agents::open(Engine::builder());
        let mut profile = profile(10);
        profile.attributes.insert("allocation.immutable".into(), immutable.into());
        agents.offer(&world, [MachineReport::new("a", profile)]);
        world.roll_out(served("80"));
        let first = world.id(0, 0);
        let changes = &world.jobs().dry_run(served("81")).unwrap().groups[0];
        assert_eq!(Vec::from_iter(changes.replacements.iter().flat_map(|it| &it.forced_by)), forced_by);
        world.roll_out(served("81"));
        assert_eq!(world.id(0, 1) == first, forced_by.is_empty());
    }
}

#[test]
fn where_health_must_be_confirmed_silence_is_unhealthy_and_a_late_word_overrules_nothing() {
    for (delay, verdict) in [(299, Health::Healthy), (300, Health::Unhealthy)] {
        let (world, agents) = Agents::open(Engine::builder());
        let mut profile = profile(10);
        profile.attributes.insert("allocation.confirmed".into(), "true".into());
        agents.offer(&world, [MachineReport::new("a", profile)]);
        world.submit(job("1", 1, |group| group.update.health_check = HealthCheck::TaskStates));
        world.pass(0);
        let id = world.id(0, 0);
        world.pass(delay);
        assert_eq!(world.allocation(id).health == Health::Unset, verdict == Health::Healthy);
        agents.reporter().report(vec![Report::new(id).health(Health::Healthy)]);
        world.pass(0);
        assert_eq!(world.allocation(id).health, verdict);
    }
}

#[test]
fn an_allocation_that_is_reported_as_running_after_its_end_is_stopped_again() {
    let (world, agents) = Agents::open(Engine::builder());
    agents.offer(&world, [ready("a")]);
    world.roll_out(job("1", 1, |_| {}));
    let id = world.id(0, 0);
    world.allocations().replace(id).unwrap();
    world.pass(0);
    for (status, stops) in [(ClientStatus::Failed, 1), (ClientStatus::Running, 2)] {
        agents.reporter().report(vec![Report::new(id).status(status)]);
        world.pass(120);
        assert_eq!(*agents.stops.lock().unwrap(), vec![id; stops]);
        assert_eq!(world.allocation(id).status, ClientStatus::Complete);
    }
    let ended = [id, world.live()[0].id, AllocationId(999)].map(|id| agents.reporter().has_ended(id));
    assert_eq!(ended, [Ok(true), Ok(false), Ok(false)]);
}

#[test]
fn a_replacement_waits_for_a_lost_allocation_that_has_its_port_or_data() {
    let port = |group: &mut Group| {
        group.networks.push(Network::default());
        group.networks[0].static_ports.push(PortRequest::new("http", 80));
    };
    let edits: [fn(&mut Group); 3] = [port, |it| it.ephemeral_disk.sticky = true, |_| {}];
    for (edit, starts_before_the_stop) in edits.into_iter().zip([1, 1, 2]) {
        let (world, agents) = Agents::open(Engine::builder());
        let starts = || agents.starts.lock().unwrap().len();
        agents.offer(&world, [ready("a")]);
        world.roll_out(job("1", 1, edit));
        *agents.is_away.lock().unwrap() = true;
        agents.offer(&world, [node("a", |it| it.down = true)]);
        agents.offer(&world, [ready("a")]);
        world.pass(5);
        assert_eq!((world.live().len(), starts()), (1, starts_before_the_stop));
        *agents.is_away.lock().unwrap() = false;
        world.pass(60);
        assert_eq!((agents.stops.lock().unwrap().len(), starts()), (1, 2));
    }
}

#[test]
fn a_reporter_leads_from_attaching_until_shutdown_but_not_when_it_is_deposed() {
    for (journal, expected) in
        [(MemoryJournal::default(), &[true, true][..]), (MemoryJournal::shared(), &[true, false, true, true])]
    {
        let (world, agents) = Agents::open(Engine::builder().journal(journal.clone()));
        journal.election().inspect(|election| election.resign(1).unwrap());
        world.pass(10);
        drop(world);
        assert_eq!(*agents.leads.lock().unwrap(), expected);
    }
}
