//! Time in which the engine is not listening counts against nobody, and no other time is excused.

use std::io::Read;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use crossbeam::channel::unbounded;
use fleetcore::job::HealthCheck;
use fleetcore::{
    Assignment, Builder, Call, ClientStatus, Engine, Error, Health, Progress, Readiness, Report,
};
use parking_lot::Mutex;

use super::{Fault, Faulty, PATIENCE, Starts};
use crate::world::{World, eventually, job, profile, seconds};

const INSTANT: Duration = Duration::from_millis(1);

fn on(journal: &Faulty, builder: Builder) -> World {
    World::with(builder.journal(journal.clone()), &[10])
}

/// Keeps a write in doubt, and so the loop from listening, for this many seconds.
fn stall(world: &World, journal: &Faulty, length: u64) {
    journal.next(Fault::LoseReply);
    *journal.unreachable.lock() = true;
    let mut other = job("a", 0, |_| {});
    other.id = "other".into();
    let ticket = world.nonblocking().jobs().submit(other).unwrap();
    world.pass(length - 1);
    *journal.unreachable.lock() = false;
    world.pass(1);
    ticket.take().unwrap().unwrap();
}

fn readiness(engine: &Engine) -> Readiness {
    engine.machines().get("m0").unwrap().readiness
}

#[track_caller]
fn happens_after(world: &World, time: Duration, has_happened: impl Fn() -> bool) {
    world.advance(time - INSTANT).unwrap();
    assert!(!has_happened(), "too early");
    world.advance(INSTANT).unwrap();
    assert!(has_happened(), "too late");
}

#[test]
fn short_stalls_are_added_to_a_time_to_live_and_do_not_renew_it() {
    let journal = Faulty::default();
    let world = on(&journal, Engine::builder().configure(|it| it.heartbeat_ttl = seconds(4)));
    for _ in 0..3 {
        world.pass(1);
        stall(&world, &journal, 4);
    }
    happens_after(&world, seconds(1), || readiness(&world) == Readiness::Down);
}

#[test]
fn a_series_of_outages_renews_a_time_to_live_once() {
    let journal = Faulty::default();
    let world = on(&journal, Engine::builder().configure(|it| it.heartbeat_ttl = seconds(10)));
    world.pass(9);
    for _ in 0..3 {
        stall(&world, &journal, 60);
        world.pass(3);
    }
    happens_after(&world, seconds(1), || readiness(&world) == Readiness::Down);
}

#[test]
fn a_stall_counts_neither_against_health_nor_for_it() {
    let journal = Faulty::default();
    let world = on(&journal, Engine::builder());
    world.submit(job("a", 2, |group| {
        group.update.health_check = HealthCheck::TaskStates;
        (group.update.min_healthy_time, group.update.healthy_deadline) = (seconds(3), seconds(5));
    }));
    let (well, unwell) = (world.id(0, 0), world.id(1, 0));
    world.report(Report::new(well).status(ClientStatus::Running));
    world.report(Report::new(unwell).task(fleetcore::TaskState::new("main", fleetcore::TaskStatus::Pending)));
    world.pass(2);
    stall(&world, &journal, 4);
    happens_after(&world, seconds(1), || world.allocation(well).health == Health::Healthy);
    happens_after(&world, seconds(2), || world.allocation(unwell).health == Health::Unhealthy);
}

#[test]
fn stalls_are_added_to_a_progress_deadline() {
    let journal = Faulty::default();
    let world = on(&journal, Engine::builder());
    world.submit(job("a", 1, |_| {}));
    for length in [3, 1000] {
        world.pass(100);
        stall(&world, &journal, length);
    }
    world.fails_after(seconds(400));
}

#[test]
fn a_stall_is_added_to_a_lease() {
    let journal = Faulty::default();
    let world = on(
        &journal,
        Engine::builder().configure(|it| (it.scheduler, it.evaluation_timeout) = (false, seconds(3))),
    );
    world.submit(job("a", 1, |_| {}));
    let lease = world.evaluations().try_take().unwrap().unwrap();
    world.pass(2);
    stall(&world, &journal, 4);
    world.evaluations().release(lease.evaluation.id, lease.token).unwrap();
}

#[test]
fn a_heartbeat_that_a_full_queue_turns_away_still_counts() {
    let journal = Faulty::default();
    let world =
        on(&journal, Engine::builder().configure(|it| (it.heartbeat_ttl, it.queue_depth) = (seconds(4), 1)));
    world.pass(3);
    journal.next(Fault::LoseReply);
    *journal.unreachable.lock() = true;
    let machines = world.nonblocking();
    let _tickets = [(); 2].map(|()| machines.machines().cordon("m0").unwrap());
    assert_eq!(machines.machines().heartbeat(vec!["m0".into()]).unwrap_err(), Error::Busy);
    *journal.unreachable.lock() = false;
    world.pass(1);
    happens_after(&world, seconds(4), || readiness(&world) == Readiness::Down);
}

const SHORT: Duration = Duration::from_millis(400);

/// Holds the caller for longer than any of the time limits that these tests set.
fn outlast() {
    let began = std::time::Instant::now();
    eventually("the time limit has passed", || began.elapsed() > 2 * SHORT);
}

#[test]
fn a_slow_journal_or_logger_takes_no_machine_down() {
    for is_journal in [true, false] {
        let (journal, (enter, entered), (let_go, gate)) = (Faulty::default(), unbounded(), unbounded::<()>());
        let hold = Arc::new(move || _ = (enter.send(()), gate.recv()));
        let in_logger = hold.clone();
        let logger = move |_, line: &str| {
            if line.starts_with("pool: ") && !is_journal {
                in_logger();
            }
        };
        let builder = Engine::builder().journal(journal.clone()).logger(logger);
        let engine = builder.configure(|it| it.heartbeat_ttl = SHORT).open().unwrap();
        if is_journal {
            journal.next(Fault::Run(Box::new(move || hold())));
        }
        let calls = engine.nonblocking();
        let _tickets = (calls.machines().register("m0", profile(1)), calls.set_workers(2));
        entered.recv_timeout(PATIENCE).unwrap();
        outlast();
        // It is answered after the turn that follows the stall.
        let (_next_turn, seen) = (calls.machines().cordon("m0"), calls.machines().get("m0").unwrap());
        drop(let_go);
        assert_eq!(seen.wait(PATIENCE).unwrap().readiness, Readiness::Ready);
        eventually("the silent machine is down", || readiness(&engine) == Readiness::Down);
    }
}

#[test]
fn a_dead_machine_goes_down_although_every_turn_stalls() {
    let journal = Faulty::default();
    let builder = Engine::builder().journal(journal.clone());
    let engine = builder.configure(|it| it.heartbeat_ttl = Duration::from_millis(40)).open().unwrap();
    engine.machines().register("m0", profile(1)).unwrap();
    let turns = (0..30).map(|_| {
        let began = std::time::Instant::now();
        journal
            .next(Fault::Run(Box::new(move || eventually("it is late", || began.elapsed() > INSTANT * 20))));
        engine.jobs().submit(job("a", 0, |_| {})).unwrap();
        readiness(&engine)
    });
    assert!(turns.into_iter().any(|readiness| readiness == Readiness::Down));
}

#[test]
fn a_stall_is_added_to_a_calls_time_out() {
    let (journal, (tell, told), (let_go, gate)) = (Faulty::default(), unbounded(), unbounded::<()>());
    let (handle, stalling) = (Arc::new(Mutex::new(None::<fleetcore::Handle>)), journal.clone());
    let inner = handle.clone();
    let runner = Starts(move |call: &dyn Call, _: &Assignment| {
        let engine = inner.lock().clone().unwrap();
        stalling.next(Fault::Run(Box::new(outlast)));
        engine.machines().cordon("m0").unwrap();
        engine.machines().uncordon("m0").unwrap();
        let _ = (tell.send(call.is_cancelled()), gate.recv());
        Ok(Progress::Done)
    });
    let builder = Engine::builder().journal(journal).runner(runner);
    let engine = builder.configure(|it| it.call_timeout = SHORT).open().unwrap();
    *handle.lock() = Some(engine.handle());
    engine.machines().register("m0", profile(1)).unwrap();
    engine.jobs().submit(job("a", 1, |_| {})).unwrap();
    assert!(!told.recv_timeout(PATIENCE).unwrap());
    drop(let_go);
}

#[test]
fn a_process_that_is_frozen_in_its_sleep_takes_no_machine_down() {
    crate::process::alone(|| {
        let script = "echo; read go; kill -STOP $PPID; sleep 2; kill -CONT $PPID";
        let mut freezer = Command::new("sh")
            .args(["-c", script])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        freezer.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        let engine = Engine::builder().configure(|it| it.heartbeat_ttl = seconds(1)).open().unwrap();
        engine.machines().register("m0", profile(1)).unwrap();
        assert!(freezer.wait().unwrap().success());
        assert_eq!(readiness(&engine), Readiness::Ready);
        eventually("the silent machine is down", || readiness(&engine) == Readiness::Down);
    });
}
