//! Several engines on one journal: elections, following and taking over, on the manual clock.

mod onlookers;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use fleetcore::providers::{MemoryJournal, SimulatedBroker, SimulatedRunner};
use fleetcore::*;
use parking_lot::Mutex;

use super::PATIENCE;
use crate::world::{JOB, World, eventually, job, profile, refusal, seconds};

/// One engine's way to the shared journal.
#[derive(Clone)]
struct Link {
    journal: MemoryJournal,
    is_cut: Arc<AtomicBool>,
    /// The next append cuts the link, after storing its batch if this says so.
    breaks: Arc<Mutex<Option<bool>>>,
}

impl Link {
    fn to(journal: &MemoryJournal) -> Self {
        Self { journal: journal.clone(), is_cut: Arc::default(), breaks: Arc::default() }
    }

    fn reach(&self) -> Result<&MemoryJournal, PortError> {
        if self.is_cut.load(SeqCst) { Err(PortError::Failed("no route".into())) } else { Ok(&self.journal) }
    }
}

impl Journal for Link {
    fn claim(&self) -> Result<Head, PortError> {
        panic!("engines that share a journal do not claim it");
    }

    fn head(&self) -> Result<Head, PortError> {
        self.reach()?.head()
    }

    fn read(&self, from: u64) -> Result<Vec<Batch>, PortError> {
        self.reach()?.read(from)
    }

    fn append(&self, batch: &Batch) -> Appended {
        if let Some(stores) = self.breaks.lock().take() {
            assert!(!stores || self.journal.append(batch) == Appended::Committed);
            self.is_cut.store(true, SeqCst);
        }
        self.reach().map_or_else(|error| Appended::Unknown(error.to_string()), |it| it.append(batch))
    }

    fn trim(&self, epoch: u64, before: u64) -> Result<(), PortError> {
        self.reach()?.trim(epoch, before)
    }

    fn election(&self) -> Option<&dyn Election> {
        Some(self)
    }
}

impl Election for Link {
    fn campaign(&self, bid: &Bid) -> Result<Term, PortError> {
        self.reach()?.campaign(bid)
    }

    fn resign(&self, epoch: u64) -> Result<(), PortError> {
        self.reach()?.resign(epoch)
    }
}

fn named(name: &str, journal: impl Journal + 'static) -> Builder {
    Engine::builder().journal(journal).configure(|it| it.leadership.name = name.into())
}

/// The leader `a`, with a machine and a link that can break, and its follower `b`.
fn pair(equip: impl Fn(Builder) -> Builder) -> (World, World, Link) {
    let link = Link::to(&MemoryJournal::shared());
    let a = World::with(equip(named("a", link.clone())), &[100]);
    (a, World::with(equip(named("b", link.journal.clone())), &[]), link)
}

fn pass(engines: &[&World], seconds: u64) {
    (0..seconds).for_each(|_| engines.iter().for_each(|engine| engine.pass(1)));
}

fn notices(engine: &Engine) -> Subscription {
    engine.subscribe(Interest::topics([Topic::Notices])).unwrap()
}

fn drain(events: &Subscription) -> Vec<EventKind> {
    std::iter::from_fn(|| events.try_next().unwrap()).map(|event| event.kind).collect()
}

/// The changes of leadership among the events, as `kind subject`.
fn changes(events: &Subscription) -> Vec<String> {
    use NoticeKind::{Elected, Fenced, Following};
    let told = drain(events).into_iter().filter_map(|event| match event {
        EventKind::Notice(it) if matches!(it.kind, Elected | Fenced | Following) => Some(it),
        _ => None,
    });
    told.map(|notice| format!("{} {}", notice.kind, notice.subject)).collect()
}

/// The records, and what is answered from the indexes.
fn view(engine: &Engine) -> (String, Vec<Event>) {
    let mut events = engine.changes(0, 10_000).unwrap().events;
    events.retain(|event| !matches!(event.kind, EventKind::Removed(_)));
    (engine.export().unwrap(), events)
}

/// A runner that writes down what it is asked.
#[derive(Clone, Default)]
struct Diary(Arc<Mutex<Vec<String>>>);

impl Runner for Diary {
    fn attach(&self, _: Arc<dyn Reporter>) {
        self.0.lock().push("attach".into());
    }

    fn start(&self, call: &dyn Call, _: &Assignment) -> Result<Progress, PortError> {
        self.0.lock().push(format!("start in {}", call.epoch()));
        Ok(Progress::Done)
    }

    fn stop(&self, _: &dyn Call, _: &Assignment) -> Result<Progress, PortError> {
        Ok(Progress::Done)
    }

    fn detach(&self) {
        self.0.lock().push("detach".into());
    }
}

#[test]
fn a_follower_marks_its_reads_and_names_the_leader_to_writers() {
    let (a, b, _) = pair(|it| it);
    a.submit(job("a", 2, |_| {}));
    assert!(matches!(b.jobs().get(JOB), Err(Error::NotFound(_))));
    pass(&[&a, &b], 60);

    let (fresh, stale) = (a.marked().jobs().get(JOB).unwrap(), b.marked().jobs().get(JOB).unwrap());
    assert_eq!((fresh.stale, stale.stale, fresh.value), (false, true, stale.value));
    let not_leader = Error::NotLeader("not the leader: a leads".into());
    assert_eq!(b.jobs().stop(JOB).unwrap_err(), not_leader);
    assert_eq!(b.jobs().dry_run(job("b", 2, |_| {})).unwrap_err(), not_leader);
    let seen = |engine: &Engine| {
        let it = engine.leadership();
        (it.name, it.leading, it.leader, it.epoch, engine.metrics().leading)
    };
    assert_eq!(seen(&a), ("a".into(), true, Some("a".into()), 1, 1));
    assert_eq!(seen(&b), ("b".into(), false, Some("a".into()), 1, 0));
}

#[test]
fn a_follower_gives_the_leaders_events() {
    let (a, b, _) = pair(|it| it);
    let [led, followed] = [&a, &b].map(|it| it.subscribe(Interest::all()).unwrap());
    let purge = || _ = a.jobs().purge(JOB).unwrap();
    let steps: [&dyn Fn(); 3] =
        [&|| a.submit(job("a", 2, |_| {})), &|| _ = a.report_undecided(Health::Healthy), &purge];
    for step in steps {
        step();
        b.pass(1);
        let events = drain(&led);
        assert!(!events.is_empty());
        assert_eq!(drain(&followed), events);
    }
}

#[test]
fn followers_stay_equal_to_leaders_through_random_work_and_takeovers() {
    for seed in 0..4 {
        let (mut random, cloud) = (fastrand::Rng::with_seed(seed), SimulatedBroker::new(Default::default()));
        let (a, b, link) = pair(|it| {
            it.broker(cloud.clone()).runner(SimulatedRunner::new()).configure(|it| it.retention = seconds(2))
        });
        let (mut leader, mut follower) = (&a, &b);
        for step in 1..=80 {
            if leader.jobs().get(JOB).is_ok() {
                leader.report_undecided(Health::Healthy);
            }
            // While an append of `a` is in doubt, commands gather. One batch then holds them all, and
            // names pass between records inside it.
            *link.breaks.lock() = a.leadership().leading.then_some(true);
            let calls = leader.nonblocking();
            calls.machines().register("m0", profile(100 + step)).unwrap();
            for _ in 0..random.u32(1..6) {
                let machine = format!("p{}", random.u32(..3));
                let sent = match random.u32(..8) {
                    0 | 1 => calls.jobs().submit(job(&step.to_string(), random.u32(1..5), |_| {})),
                    2 => calls.jobs().purge(JOB),
                    3 => calls.provisioner().add([MachineSpec::new(machine)]),
                    4 => calls.provisioner().remove([machine]),
                    5 => calls.machines().register("own", profile(2)),
                    6 => calls.machines().remove("own"),
                    _ => calls.jobs().stop(JOB),
                };
                sent.unwrap();
            }
            link.is_cut.store(false, SeqCst);
            pass(&[leader, follower], 1);
            assert!(view(follower) == view(leader), "seed {seed}, step {step}");
            if step % 20 == 0 {
                follower.pass(11);
                leader.pass(11);
                (leader, follower) = (follower, leader);
                assert!(leader.leadership().leading && !follower.leadership().leading);
            }
        }
    }
}

#[test]
fn a_frozen_leader_is_succeeded_commits_nothing_and_can_lead_again() {
    let (journal, diaries) = (MemoryJournal::shared(), [Diary::default(), Diary::default()]);
    let a = World::with(named("a", journal.clone()).runner(diaries[0].clone()), &[100]);
    let b = World::with(named("b", journal).runner(diaries[1].clone()), &[]);
    let (told_a, told_b) = (notices(&a), notices(&b));
    a.submit(job("a", 1, |_| {}));

    b.pass(9);
    assert!(!b.leadership().leading && diaries[1].0.lock().is_empty());
    b.pass(1);
    assert_eq!(changes(&told_b), ["elected b"]);
    assert_eq!(*diaries[1].0.lock(), ["attach", "start in 2"]);

    // Its own clock has not moved, so only the fence stops it.
    assert!(matches!(a.machines().register("late", profile(1)), Err(Error::NotLeader(_))));
    pass(&[&a, &b], 1);
    assert_eq!(changes(&told_a), ["fenced journal", "following b"]);
    assert_eq!(*diaries[0].0.lock(), ["attach", "detach"]);
    assert!(view(&a) == view(&b) && a.machines().get("late").is_err());

    b.shutdown(PATIENCE).unwrap();
    a.pass(1);
    assert_eq!(changes(&told_a), ["elected a"], "a leader that shuts down hands the lease over");
    a.roll_out(job("b", 1, |_| {}));
    assert_eq!((a.status(), a.leadership().epoch), (DeploymentStatus::Successful, 3));
    drop(a);
    assert_eq!(diaries[0].0.lock().iter().filter(|it| it.ends_with("tach")).count(), 4);
    assert_eq!(diaries[1].0.lock().last().unwrap(), "detach");
}

#[test]
fn a_leader_that_is_cut_off_steps_down_before_another_leads_and_still_reads() {
    let (a, b, link) = pair(|it| it);
    let told = notices(&a);
    link.is_cut.store(true, SeqCst);
    pass(&[&a, &b], 9);
    assert!(!a.leadership().leading && !b.leadership().leading);
    assert_eq!(refusal(a.jobs().stop(JOB)), "not the leader, and no leader is known just now");
    assert!(a.marked().machines().get("m0").unwrap().stale);
    pass(&[&a, &b], 60);
    let messages = drain(&told).into_iter().map(|event| match event {
        EventKind::Notice(notice) => notice.message,
        other => panic!("{other:?}"),
    });
    assert_eq!(
        messages.collect::<Vec<_>>(),
        [
            "asking for the lease: no route",
            "this engine no longer leads: its lease is over",
            "following: no route"
        ]
    );
    assert!(b.leadership().leading);
}

#[test]
fn a_lone_engine_leads_again_when_the_journal_returns() {
    let link = Link::to(&MemoryJournal::shared());
    let a = World::with(named("a", link.clone()), &[100]);
    link.is_cut.store(true, SeqCst);
    a.pass(9);
    link.is_cut.store(false, SeqCst);
    a.advance(Duration::from_millis(400)).unwrap();
    assert_eq!((a.leadership().leading, a.leadership().epoch), (true, 2));
    a.submit(job("a", 1, |_| {}));
}

#[test]
fn a_command_in_doubt_is_answered_by_reading_even_after_the_lead_is_lost() {
    for is_stored in [true, false] {
        let (a, b, link) = pair(|it| it);
        *link.breaks.lock() = Some(is_stored);
        let ticket = a.nonblocking().jobs().submit(job("a", 1, |_| {})).unwrap();
        pass(&[&a, &b], 15);
        b.machines().register("later", profile(1)).unwrap();
        assert!(ticket.take().is_none() && a.jobs().get(JOB).is_err());

        link.is_cut.store(false, SeqCst);
        pass(&[&a, &b], 1);
        let answer = ticket.take().unwrap();
        assert!(if is_stored { answer.is_ok() } else { matches!(answer, Err(Error::NotLeader(_))) });
        assert_eq!((a.jobs().get(JOB).is_ok(), b.jobs().get(JOB).is_ok()), (is_stored, is_stored));
    }
}

/// Writes until the journal's beginning has been trimmed.
fn churn(leader: &World, journal: &MemoryJournal) {
    for room in (1..).take_while(|_| journal.read(1).unwrap()[0].number < 10) {
        leader
            .machines()
            .register_all(
                (0..200).map(|it| fleetcore::Registration::new(format!("c{it}"), profile(room))).collect(),
            )
            .unwrap();
        leader.pass(0);
    }
}

#[test]
fn a_follower_that_was_trimmed_past_loads_the_store_again() {
    let (a, b, link) = pair(|it| it);
    *link.breaks.lock() = Some(true);
    let in_doubt = a.nonblocking().jobs().submit(job("a", 1, |_| {})).unwrap();
    pass(&[&a, &b], 11);
    let events = a.subscribe(Interest::topics([Topic::Machines])).unwrap();
    churn(&b, &link.journal);

    link.is_cut.store(false, SeqCst);
    pass(&[&a, &b], 1);
    assert!(view(&a) == view(&b));
    assert!(matches!(drain(&events)[..], [EventKind::Lagged { .. }]));
    assert!(
        matches!(in_doubt.take(), Some(Err(Error::TimedOut(_)))),
        "nobody can know, so it is not guessed"
    );
    b.machines().register("next", profile(1)).unwrap();
    a.pass(1);
    assert!(matches!(drain(&events)[..], [EventKind::Machine(_)]));
}

#[test]
fn the_applications_watcher_sees_what_changed_while_its_engine_was_trimmed_past() {
    let (a, b, link) = pair(|it| it);
    a.applications().deploy(application::Definition::new("db")).unwrap();
    let facade = a.facade(&application::Caller::CONTROLLER).unwrap();
    let first = facade.watch_applications().unwrap();
    link.is_cut.store(true, SeqCst);
    pass(&[&a, &b], 11);
    b.applications().set_life("db", Life::Dying).unwrap();
    churn(&b, &link.journal);

    link.is_cut.store(false, SeqCst);
    pass(&[&a, &b], 1);
    let next = facade.through(a.nonblocking()).unwrap().next(&first).unwrap();
    assert_eq!(next.take().unwrap().unwrap().changes, ["db"]);
}

#[test]
fn records_that_compaction_repeats_are_no_events() {
    let (a, b, link) = pair(|it| it);
    let events = b.subscribe(Interest::topics([Topic::Machines]).capacity(100_000)).unwrap();
    for room in (1..).take_while(|_| link.journal.read(1).unwrap()[0].number == 1) {
        a.machines()
            .register_all(
                (0..200).map(|it| fleetcore::Registration::new(format!("c{it}"), profile(room))).collect(),
            )
            .unwrap();
        pass(&[&b, &a], 1);
        assert_eq!(drain(&events).len(), 200);
    }
    assert!(view(&a) == view(&b));
}

#[test]
fn a_new_leader_gives_deadlines_and_heartbeats_a_grace() {
    let (a, b, _) = pair(|it| it.configure(|it| it.heartbeat_ttl = seconds(8)));
    a.submit(job("a", 1, |group| {
        (group.update.min_healthy_time, group.update.healthy_deadline) = (Duration::ZERO, seconds(4));
        group.update.progress_deadline = seconds(5);
    }));
    b.pass(10);
    for _ in 0..5 {
        b.pass(5);
        assert_eq!(b.machines().heartbeat(vec!["m0".into()]).unwrap(), []);
    }
    assert_eq!(b.fails_after(seconds(5)).description, "Failed due to progress deadline");
}

#[test]
fn a_damaged_batch_fails_a_follower() {
    let (_a, b, link) = pair(|it| it);
    let head = link.journal.head().unwrap();
    link.journal.append(&Batch::new(head.epoch, head.number + 1, b"junk".into()));
    assert!(refusal(b.advance(seconds(1))).contains("the journal's batch 3 is damaged"));
}

#[test]
fn wrong_settings_are_refused() {
    let wrong = |edit: fn(&mut LeadershipSettings)| {
        refusal(Engine::builder().configure(|it| edit(&mut it.leadership)).open())
    };
    assert!(wrong(|it| it.name = "a\nb".into()).starts_with("leadership.name must"));
    assert!(wrong(|it| it.lease = Duration::ZERO).starts_with("leadership.poll must"));
    assert!(wrong(|it| it.poll = Duration::ZERO).starts_with("leadership.poll must"));
    assert!(wrong(|it| it.lease = Duration::MAX).starts_with("leadership.lease may"));
}

/// With threads: the control loop hangs in an append, so only the workers can see the lease end.
#[test]
fn a_worker_makes_no_call_once_the_lease_is_over() {
    let link = Link::to(&MemoryJournal::shared());
    let (runner, started, let_go) = super::gated();
    let builder = named("a", link.clone()).runner(runner).configure(|it| {
        (it.workers, it.leadership.lease, it.leadership.poll) = (1, seconds(3), Duration::from_millis(20));
    });
    let engine = builder.open().unwrap();
    engine.machines().register("m", profile(10)).unwrap();
    engine.jobs().submit(job("a", 3, |_| {})).unwrap();
    started.recv_timeout(PATIENCE).unwrap();

    let hang = link.breaks.lock();
    let _write = engine.nonblocking().machines().register("n", profile(1)).unwrap();
    link.is_cut.store(true, SeqCst);
    eventually("the lease ends", || !engine.leadership().leading);
    drop(let_go);
    eventually("the queue empties", || {
        let metrics = engine.metrics();
        metrics.calls_queued + metrics.calls_running == 0
    });
    drop(hang);
    assert_eq!(started.try_recv().ok(), None);
}

#[test]
fn a_leader_whose_loop_hangs_renews_its_lease_only_for_a_while() {
    let link = Link::to(&MemoryJournal::shared());
    let brisk = |it: &mut Settings| (it.call_timeout, it.leadership.lease) = (seconds(6), seconds(4));
    let a = named("a", link.clone()).configure(brisk).open().unwrap();
    let b = named("b", link.journal.clone()).configure(brisk).open().unwrap();

    let (hang, began) = (link.breaks.lock(), b.now());
    let write = a.nonblocking().machines().register("m", profile(1)).unwrap();
    eventually("the follower takes over", || b.leadership().leading);
    assert!(b.now().since(began) > seconds(5), "the lease was renewed beside the loop");
    drop(hang);
    assert!(matches!(write.wait(PATIENCE), Err(Error::NotLeader(_))));
}
