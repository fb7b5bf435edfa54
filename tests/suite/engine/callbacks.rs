//! The worker pool, and what callbacks may do.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crossbeam::channel::unbounded;
use fleetcore::job::{Network, PortRequest};
use fleetcore::{
    AllocationId, Assignment, Call, Cancel, ClientStatus, Engine, Error, EventKind, Handle, Interest,
    NoticeKind, OnError, PortError, Progress, Report, Reporter, Runner, Topic,
};
use parking_lot::Mutex;

use super::{Answer, Fault, Faulty, PATIENCE, Starts, gated};
use crate::world::{JOB, World, job, profile};

#[test]
fn a_runner_may_call_the_engine_but_not_wait_for_it() {
    for manual_clock in [false, true] {
        let (engine, (tell, told)) = (Arc::new(OnceLock::<Engine>::new()), unbounded());
        let inner = Arc::downgrade(&engine);
        let runner = Starts(move |_: &dyn Call, assignment: &Assignment| {
            let engine = inner.upgrade().unwrap();
            let engine = engine.get().unwrap();
            engine
                .allocations()
                .report(vec![Report::new(assignment.allocation.id).message("hello")])
                .unwrap();
            let message = engine.allocations().get(assignment.allocation.id).unwrap().message;
            let events = engine.subscribe(Interest::topics([Topic::Notices])).unwrap();
            let errors = [
                engine.jobs().wait(JOB, 0).err(),
                events.next(PATIENCE).err(),
                engine.shutdown(PATIENCE).err(),
            ];
            tell.send((message, errors)).unwrap();
            Ok(Progress::Done)
        });
        let opened =
            Engine::builder().runner(runner).configure(|it| it.manual_clock = manual_clock).open().unwrap();
        let engine = engine.get_or_init(|| opened);
        engine.machines().register("m", profile(1)).unwrap();
        engine.jobs().submit(job("a", 1, |_| {})).unwrap();
        assert_eq!(engine.advance(Duration::ZERO).is_ok(), manual_clock);
        let (message, errors) = told.recv_timeout(PATIENCE).unwrap();
        assert_eq!(message, "hello");
        assert!(errors.iter().all(|error| matches!(error, Some(Error::Reentrant(_)))), "{errors:?}");
        engine.shutdown(PATIENCE).unwrap();
    }
}

#[test]
fn journal_and_log_callbacks_may_not_call_the_engine() {
    for manual_clock in [false, true] {
        let (journal, handle, (tell, told)) =
            (Faulty::default(), Arc::new(OnceLock::<Handle>::new()), unbounded());
        let inner = handle.clone();
        let try_call =
            move || inner.get().into_iter().for_each(|engine| drop(tell.send(engine.jobs().get(JOB))));
        let from_logger = try_call.clone();
        let builder = Engine::builder().journal(journal.clone()).logger(move |_, _: &str| from_logger());
        let engine = builder.configure(|it| it.manual_clock = manual_clock).open().unwrap();
        handle.set(engine.handle()).unwrap();
        journal.next(Fault::Run(Box::new(try_call)));
        engine.machines().register("m", profile(1)).unwrap();
        engine.set_workers(2).unwrap();
        let refusal = Err(Error::Reentrant("a journal or log callback may not call the engine".into()));
        assert_eq!(told.try_iter().collect::<Vec<_>>(), [refusal.clone(), refusal]);
    }
}

#[test]
fn the_pool_runs_as_many_calls_as_its_size_and_grows_live() {
    let (runner, started, let_go) = gated();
    let engine = Engine::builder().runner(runner).configure(|it| it.workers = 2).open().unwrap();
    engine.machines().register("m", profile(10)).unwrap();
    engine.jobs().submit(job("a", 10, |_| {})).unwrap();
    let wait_for = |calls| (0..calls).for_each(|_| drop(started.recv_timeout(PATIENCE).unwrap()));
    let in_pool = || (engine.metrics().calls_running, engine.metrics().calls_queued);
    wait_for(2);
    assert_eq!(in_pool(), (2, 8));
    engine.set_workers(5).unwrap();
    wait_for(3);
    assert_eq!(in_pool(), (5, 5));
    engine.set_workers(1).unwrap();
    drop(let_go);
    wait_for(5);
    assert!(matches!(engine.set_workers(101), Err(Error::Limit(_))));
}

#[test]
fn an_overdue_call_is_cancelled_and_its_worker_replaced() {
    let ((tell, told), (let_go, gate)) = (unbounded(), unbounded::<()>());
    let runner = Starts(move |call: &dyn Call, assignment: &Assignment| {
        let _ = tell.send((assignment.allocation.index, call.wait_cancelled(PATIENCE)));
        let _ = gate.recv();
        Ok(Progress::Done)
    });
    let builder = Engine::builder().runner(runner);
    let engine = builder
        .configure(|it| (it.workers, it.call_timeout) = (1, Duration::from_millis(10)))
        .open()
        .unwrap();
    let notices = engine.subscribe(Interest::topics([Topic::Notices])).unwrap();
    engine.machines().register("m", profile(2)).unwrap();
    engine.jobs().submit(job("a", 2, |_| {})).unwrap();

    let mut calls = [(); 2].map(|()| told.recv_timeout(PATIENCE).unwrap());
    calls.sort_unstable();
    assert_eq!(calls, [(0, true), (1, true)]);
    let EventKind::Notice(notice) = notices.next(PATIENCE).unwrap().kind else { panic!("not a notice") };
    assert_eq!(notice.message, "starting failed: the runner's start of app.web[0] timed out after 10ms");
    drop(let_go);
}

/// A world whose runner gives these answers in turn, and the log's lines.
fn answering(answers: Vec<Answer>, on_error: OnError) -> (World, Arc<Mutex<Vec<String>>>) {
    let (answers, lines) = (Mutex::new(answers.into_iter()), Arc::new(Mutex::new(Vec::new())));
    let runner =
        Starts(move |_: &dyn Call, _: &Assignment| answers.lock().next().expect("one start too many"));
    let log = lines.clone();
    let builder =
        Engine::builder().runner(runner).logger(move |_, line: &str| log.lock().push(line.to_owned()));
    let world = World::with(builder.configure(|it| it.on_error = on_error), &[10]);
    world.jobs().submit(job("a", 1, |_| {})).unwrap();
    world.pass(0);
    (world, lines)
}

#[test]
fn a_failed_start_shows_in_the_record_and_is_retried_with_backoff() {
    let failed = || Err(PortError::Failed("no\nroute".into()));
    let (world, lines) = answering(vec![failed(), failed(), Ok(Progress::Done)], OnError::Retry);
    assert_eq!(world.live()[0].message, "starting failed: no\nroute");
    assert_eq!(lines.lock().last().unwrap(), r"app.web[0]: starting failed: no\nroute");
    world.pass(2);
    assert_eq!((world.live()[0].status, world.metrics().provider_errors), (ClientStatus::Pending, 2));
    world.pass(2);
    assert_eq!((world.live()[0].status, &*world.live()[0].message), (ClientStatus::Running, ""));
}

#[test]
fn a_rejected_start_fails_the_allocation() {
    let (world, _) = answering(vec![Err(PortError::Rejected("no such image".into()))], OnError::Retry);
    let allocation = world.allocations().get(AllocationId(1)).unwrap();
    assert_eq!((allocation.status, &*allocation.message), (ClientStatus::Failed, "no such image"));
}

#[test]
fn with_on_error_stop_a_failed_start_ends_the_calls_to_the_runner_until_they_are_resumed() {
    let answers = vec![Err(PortError::Failed("boom".into())), Ok(Progress::Done)];
    let (world, lines) = answering(answers, OnError::Stop);
    world.pass(300);
    assert_eq!(lines.lock().last().unwrap(), "runner: starting failed: boom");
    assert_eq!(world.metrics().calls, 1);
    world.resume().unwrap();
    world.pass(0);
    assert_eq!((world.live()[0].status, world.metrics().calls), (ClientStatus::Running, 2));
}

#[test]
fn a_replacement_starts_only_when_its_static_port_is_free() {
    struct SlowToStop(Arc<Mutex<Vec<u64>>>);
    impl Runner for SlowToStop {
        fn start(&self, _: &dyn Call, assignment: &Assignment) -> Answer {
            self.0.lock().push(assignment.allocation.job_version);
            Ok(Progress::Done)
        }

        fn stop(&self, _: &dyn Call, _: &Assignment) -> Answer {
            Ok(Progress::Pending)
        }
    }
    let started = Arc::default();
    let world = World::with(Engine::builder().runner(SlowToStop(Arc::clone(&started))), &[10]);
    let mut network = Network::default();
    network.static_ports.push(PortRequest::new("http", 8080));
    for revision in ["a", "b"] {
        world.roll_out(job(revision, 1, |group| group.networks.push(network.clone())));
        world.pass(5);
    }
    assert_eq!(*started.lock(), [0]);
    world.report(Report::new(AllocationId(1)).status(ClientStatus::Complete));
    world.pass(0);
    assert_eq!(*started.lock(), [0, 1]);
}

#[test]
fn a_panic_in_a_port_fails_the_engine_and_not_the_process() {
    let runner = Starts(|_: &dyn Call, _: &Assignment| std::panic::resume_unwind(Box::new("oops")));
    let engine = Engine::builder().runner(runner).open().unwrap();
    engine.machines().register("m", profile(1)).unwrap();
    engine.jobs().submit(job("a", 1, |_| {})).unwrap();
    let failed = Error::Failed("the runner's start of app.web[0]: panic: oops".into());
    assert_eq!(engine.jobs().wait(JOB, 0).unwrap_err(), failed);
    assert_eq!(engine.jobs().get(JOB).unwrap_err(), failed);
    engine.shutdown(PATIENCE).unwrap();
}

#[test]
fn a_panic_in_the_journal_fails_the_command_that_it_held() {
    let journal = Faulty::default();
    let world = World::with(Engine::builder().journal(journal.clone()), &[]);
    let notices = world.subscribe(Interest::all()).unwrap();
    journal.next(Fault::Run(Box::new(|| std::panic::resume_unwind(Box::new("torn")))));
    let failed = Error::Failed("panic: torn".into());
    assert_eq!(world.machines().register("m", profile(1)).unwrap_err(), failed);
    assert_eq!(notices.try_next().unwrap_err(), failed);
}

#[test]
fn a_full_queue_makes_callers_wait_and_drops_nothing() {
    let (journal, (entered, inside), (let_go, gate)) = (Faulty::default(), unbounded(), unbounded::<()>());
    let engine =
        Engine::builder().journal(journal.clone()).configure(|it| it.queue_depth = 2).open().unwrap();
    journal.next(Fault::Run(Box::new(move || _ = (entered.send(()), gate.recv()))));
    let register = |id: &str| engine.nonblocking().machines().register(id, profile(1));
    let first = register("a").unwrap();
    inside.recv_timeout(PATIENCE).unwrap();
    let tickets = [first, register("b").unwrap(), register("c").unwrap()];

    assert_eq!(register("d").unwrap_err(), Error::Busy);
    assert_eq!(engine.metrics().queue_depth, 2);
    assert!(matches!(engine.within(Duration::from_millis(1)).jobs().get(JOB), Err(Error::TimedOut(_))));
    let cancel = Cancel::new();
    std::thread::scope(|scope| {
        let cancelled = scope.spawn(|| engine.within(&cancel).machines().register("e", profile(1)));
        let patient = scope.spawn(|| engine.machines().register("f", profile(1)));
        cancel.cancel();
        assert_eq!(cancelled.join().unwrap(), Err(Error::Cancelled));
        drop(let_go);
        patient.join().unwrap().unwrap();
    });
    assert!(tickets.iter().all(|ticket| ticket.wait(PATIENCE).is_ok()));
    assert_eq!(engine.metrics().machines, 4);
}

#[test]
fn on_the_manual_clock_a_call_behind_a_hung_journal_keeps_its_time_out() {
    let (journal, (entered, inside), (let_go, gate)) = (Faulty::default(), unbounded(), unbounded::<()>());
    let world = World::with(Engine::builder().journal(journal.clone()), &[]);
    journal.next(Fault::Run(Box::new(move || _ = (entered.send(()), gate.recv()))));
    std::thread::scope(|scope| {
        scope.spawn(|| world.machines().register("m", profile(1)).unwrap());
        inside.recv_timeout(PATIENCE).unwrap();
        let late = world.within(Duration::from_millis(1)).machines().get("m");
        drop(let_go);
        assert!(matches!(late, Err(Error::TimedOut(_))));
    });
}

#[test]
fn resizing_the_pool_is_announced_once() {
    let world = World::new();
    let notices = world.subscribe(Interest::topics([Topic::Notices])).unwrap();
    (0..2).for_each(|_| world.set_workers(5).unwrap());
    let kind = notices.try_next().unwrap().unwrap().kind;
    assert!(matches!(kind, EventKind::Notice(notice) if notice.kind == NoticeKind::ResizedWorkerPool));
    assert_eq!(notices.try_next().unwrap(), None);
}

#[test]
fn a_port_may_say_more_than_the_queue_holds_as_it_is_attached() {
    struct Talkative;

    impl Runner for Talkative {
        fn attach(&self, reporter: Arc<dyn Reporter>) {
            for room in 1..=10 {
                reporter.report_machines(vec![fleetcore::MachineReport::new("m", profile(room))]);
            }
        }

        fn start(&self, _: &dyn Call, _: &Assignment) -> Result<Progress, PortError> {
            Ok(Progress::Done)
        }

        fn stop(&self, _: &dyn Call, _: &Assignment) -> Result<Progress, PortError> {
            Ok(Progress::Done)
        }
    }

    let (tell, opened) = unbounded();
    let builder = Engine::builder().runner(Talkative).configure(|it| it.queue_depth = 1);
    std::thread::spawn(move || _ = tell.send(builder.open()));
    let engine = opened.recv_timeout(PATIENCE).unwrap().unwrap();
    assert_eq!(engine.machines().get("m").unwrap().profile.capacity, profile(10).capacity);
}
