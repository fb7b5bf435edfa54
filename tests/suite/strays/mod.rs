//! What an earlier store left running under the fleet's id, and ports that cannot serve their engine.

#[cfg(feature = "local")]
mod local;

use std::sync::Arc;

use fleetcore::providers::MemoryJournal;
use fleetcore::{
    AllocationId, Assignment, Builder, Call, Engine, Error, EventKind, Interest, NoticeKind, PortError,
    Progress, Reporter, Runner, Stray, Timestamp, Topic,
};
use parking_lot::Mutex;

use crate::world::{JOB, World, job};

#[derive(Default)]
struct State {
    reporter: Option<Arc<dyn Reporter>>,
    /// The name in each call to stop a stray, and the answers to the next ones.
    stops: Vec<String>,
    answers: Vec<Result<Progress, PortError>>,
}

#[derive(Clone, Default)]
struct Agents(Arc<Mutex<State>>);

impl Agents {
    fn reporter(&self) -> Arc<dyn Reporter> {
        self.0.lock().reporter.clone().unwrap()
    }

    fn stops(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().stops)
    }
}

impl Runner for Agents {
    fn attach(&self, reporter: Arc<dyn Reporter>) {
        self.0.lock().reporter = Some(reporter);
    }

    fn start(&self, _: &dyn Call, _: &Assignment) -> Result<Progress, PortError> {
        Ok(Progress::Done)
    }

    fn stop(&self, _: &dyn Call, _: &Assignment) -> Result<Progress, PortError> {
        Ok(Progress::Done)
    }

    fn stop_stray(&self, call: &dyn Call, stray: &Stray) -> Result<Progress, PortError> {
        if stray.name.starts_with("unreachable") {
            assert!(call.wait_cancelled(crate::world::seconds(120)));
            return Err(PortError::Failed("no answer".into()));
        }
        let mut state = self.0.lock();
        state.stops.push(stray.name.clone());
        state.answers.pop().unwrap_or(Ok(Progress::Done))
    }
}

fn named() -> Builder {
    Engine::builder().configure(|it| it.fleet_id = "shop".into())
}

fn open(builder: Builder) -> (World, Agents) {
    let agents = Agents::default();
    (World::with(builder.runner(agents.clone()), &[10]), agents)
}

fn names(engine: &Engine) -> Vec<String> {
    engine.strays().unwrap().allocations.into_iter().map(|it| it.name).collect()
}

fn earlier(id: u64, name: &str) -> Stray {
    Stray::new(AllocationId(id), Timestamp::from_unix_nanos(7), name)
}

#[test]
fn the_fleet_id_is_random_on_the_manual_clock_unless_there_is_a_seed() {
    let id = |seed| {
        let engine = Engine::builder().manual_clock().configure(|it| it.seed = seed).open().unwrap();
        engine.fleet_id().to_owned()
    };
    assert_ne!(id(None), id(None));
    assert_eq!(id(Some(1)), id(Some(1)));
    assert_ne!(id(Some(1)), id(Some(2)));
}

#[test]
fn a_stray_is_told_from_the_allocation_with_its_id_and_outlives_it_until_the_store_is_complete() {
    let (world, agents) = open(named());
    let notices = world.subscribe(Interest::topics([Topic::Notices])).unwrap();
    world.roll_out(job("a", 2, |_| {}));
    let own = world.allocation(AllocationId(1));
    let undated = Stray::new(AllocationId(2), None, "undated");
    agents.reporter().report_strays(vec![
        earlier(1, "old"),
        Stray::new(own.id, own.created_at, "own"),
        undated,
    ]);
    world.pass(1);
    assert_eq!(names(&world), ["old"]);
    let notice = notices.try_next().unwrap().unwrap().kind;
    assert!(
        matches!(notice, EventKind::Notice(it) if it.kind == NoticeKind::StrayFound && it.subject == "old")
    );

    world.jobs().purge(JOB).unwrap();
    world.pass(7200);
    assert_eq!((names(&world), agents.stops()), (vec!["old".into(), "undated".into()], vec![]));
    assert_eq!(agents.reporter().has_ended(own.id), Ok(false));

    world.roll_out(job("b", 1, |_| {}));
    world.provisioner().declare_complete().unwrap();
    world.pass(1);
    assert_eq!((names(&world), agents.stops()), (vec![], vec!["old".into(), "undated".into()]));
    assert_eq!((world.live().len(), agents.reporter().has_ended(own.id)), (1, Ok(true)));
}

#[test]
fn what_runs_for_an_ended_allocation_of_this_store_is_stopped_unasked() {
    let (world, agents) = open(named());
    world.roll_out(job("a", 1, |_| {}));
    world.jobs().stop(JOB).unwrap();
    world.pass(1);
    let ended = world.allocation(AllocationId(1));
    agents.reporter().report_strays(vec![earlier(1, "old"), Stray::new(ended.id, ended.created_at, "late")]);
    world.pass(1);
    assert_eq!((names(&world), agents.stops()), (vec!["old".into()], vec!["late".into()]));
}

#[test]
fn an_import_must_be_declared_complete_again_and_a_reopening_need_not() {
    let journal = MemoryJournal::new();
    let (first, _) = open(Engine::builder().journal(journal.clone()));
    first.provisioner().declare_complete().unwrap();
    let export = first.export().unwrap();
    drop(first);
    for (builder, stops) in [(Engine::builder().import(export), 0), (Engine::builder().journal(journal), 1)] {
        let (world, agents) = open(builder);
        world.roll_out(job("a", 1, |_| {}));
        world.jobs().purge(JOB).unwrap();
        world.pass(1);
        agents.reporter().report_strays(vec![earlier(1, "old")]);
        world.pass(1);
        assert_eq!((agents.stops().len(), names(&world).len()), (stops, 1 - stops));
    }
}

#[test]
fn work_that_is_newer_than_the_store_withdraws_an_earlier_engines_declaration() {
    let later = Timestamp::from_unix_nanos(u64::MAX / 2);
    for stray in [earlier(2, "new"), Stray::new(AllocationId(1), later, "new")] {
        let journal = MemoryJournal::new();
        let reopen = || open(Engine::builder().journal(journal.clone()));
        let (first, _) = reopen();
        first.provisioner().declare_complete().unwrap();
        first.roll_out(job("a", 1, |_| {}));
        drop(first);

        let (world, agents) = reopen();
        let notices = world.subscribe(Interest::topics([Topic::Notices])).unwrap();
        agents.reporter().report_strays(vec![stray.clone()]);
        world.pass(1);
        let notice = notices.try_next().unwrap().unwrap().kind;
        assert!(matches!(notice, EventKind::Notice(it) if it.message.contains("newer than the store")));
        // Its id is given again, and that record goes.
        world.roll_out(job("b", 1, |_| {}));
        world.jobs().purge(JOB).unwrap();
        world.pass(7200);
        assert_eq!((world.strays().unwrap().complete, agents.stops()), (false, vec![]));
        drop(world);

        let (world, agents) = reopen();
        agents.reporter().report_strays(vec![stray.clone()]);
        world.pass(1);
        assert_eq!((names(&world), agents.stops()), (vec!["new".into()], vec![]));
        world.provisioner().declare_complete().unwrap();
        agents.reporter().report_strays(vec![stray, earlier(99, "newer")]);
        world.pass(1);
        assert_eq!(agents.stops(), ["new", "newer"]);
    }
}

#[test]
fn a_stop_is_repeated_until_it_is_done_or_rejected_or_the_stray_has_gone() {
    let (world, agents) = open(named());
    world.provisioner().declare_complete().unwrap();
    let failed = || Err(PortError::Failed("no route".into()));
    for (answers, calls, left) in [
        (vec![Ok(Progress::Pending), failed()], 3, 0),
        (vec![Err(PortError::Rejected("it is protected".into())), failed()], 2, 1),
    ] {
        agents.0.lock().answers = answers;
        agents.reporter().report_strays(vec![earlier(1, "old")]);
        world.pass(3600);
        assert_eq!((agents.stops().len(), names(&world).len()), (calls, left));
    }
    agents.0.lock().answers = vec![failed()];
    agents.reporter().report_strays(vec![earlier(2, "other")]);
    world.pass(0);
    agents.reporter().report_strays(Vec::new());
    world.pass(3600);
    assert_eq!((agents.stops(), names(&world)), (vec!["other".into()], vec![]));
}

#[test]
fn stops_that_hang_keep_no_other_stray_running() {
    let agents = Agents::default();
    let builder = named().configure(|it| (it.workers, it.call_timeout) = (100, crate::world::seconds(2)));
    let engine = builder.runner(agents.clone()).open().unwrap();
    engine.provisioner().declare_complete().unwrap();
    let hanging = (1..=200).map(|id| earlier(id, &format!("unreachable {id}")));
    agents.reporter().report_strays(hanging.chain([earlier(201, "last")]).collect());
    crate::world::eventually("the last is stopped", || agents.stops() == ["last"]);
}

#[test]
fn a_runners_failure_fails_the_engine_and_another_takes_over_its_workloads() {
    let (journal, agents) = (MemoryJournal::shared(), Agents::default());
    let open =
        |agents: &Agents| Engine::builder().journal(journal.clone()).runner(agents.clone()).open().unwrap();
    let leader = World(open(&agents));
    leader.machines().register("m0", crate::world::profile(10)).unwrap();
    leader.submit(job("a", 2, |_| {}));
    let follower = World(open(&Agents::default()));
    assert!(matches!(follower.strays(), Err(Error::NotLeader { .. })));

    agents.reporter().report_failure("a thread has panicked".into());
    crate::world::eventually("the follower leads", || follower.leadership().leading);
    assert_eq!(leader.jobs().stop(JOB), Err(Error::Failed("a thread has panicked".into())));
    assert!(!agents.reporter().is_leading());
    assert_eq!(follower.live().len(), 2);
}
