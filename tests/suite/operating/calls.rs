//! Logs, signals and restarts reach the runner.

use std::time::Duration;

use fleetcore::{
    AllocationId, Builder, Cancel, ClientStatus, Engine, Error, Filter, LogRequest, Report, Result, Wait,
};

use super::Noting;
use crate::world::{World, eventually, job, profile, refusal, seconds};

/// An engine with threads, and its one allocation, which runs.
fn running(builder: Builder) -> (Engine, Noting, AllocationId) {
    let runner = Noting::default();
    let engine = builder.runner(runner.clone()).open().unwrap();
    engine.machines().register("m0", profile(1)).unwrap();
    engine.jobs().submit(job("a", 1, |_| {})).unwrap();
    let only = || engine.allocations().list(Filter::all()).unwrap().items.remove(0);
    eventually("it runs", || only().status == ClientStatus::Running);
    let id = only().id;
    (engine, runner, id)
}

fn follow(engine: &Engine, id: AllocationId, output: &mut Vec<u8>) -> Result<()> {
    let mut request = LogRequest::new("main");
    request.follow = true;
    loop {
        let chunk = engine.allocations().logs(id, request.clone())?;
        output.extend(chunk.data);
        if chunk.ended {
            break;
        }
        request.cursor = chunk.cursor;
    }
    engine.allocations().signal(id, "main", "SIGHUP")?;
    engine.allocations().restart(id, "main")?;
    Ok(())
}

#[test]
fn following_gives_every_byte_once_and_ends_with_the_task() {
    let (engine, runner, id) = running(Engine::builder());
    let long = Vec::from_iter((0..200_000_u32).map(|it| it as u8));
    runner.0.lock().output = long.clone();
    let mut output = Vec::new();
    std::thread::scope(|scope| {
        let follower = scope.spawn(|| follow(&engine, id, &mut output));
        eventually("it waits for more", || runner.0.lock().reads > 5);
        runner.0.lock().output.extend(b"last words");
        runner.reporter().report(vec![Report::new(id).status(ClientStatus::Failed)]);
        assert_eq!(refusal(follower.join().unwrap()), format!("allocation {id} is failed"));
    });
    assert_eq!(output, [&long[..], b"last words"].concat());
}

#[test]
fn a_ticket_gets_the_output_that_comes_later() {
    let (engine, runner, id) = running(Engine::builder());
    let mut request = LogRequest::new("");
    request.follow = true;
    let ticket = engine.nonblocking().allocations().logs(id, request).unwrap();
    eventually("it has looked", || runner.0.lock().reads > 0);
    assert!(ticket.take().is_none());
    runner.0.lock().output.extend(b"hello");
    assert_eq!(ticket.wait(seconds(120)).unwrap().data, b"hello");
}

#[test]
fn signals_and_restarts_name_a_task_that_runs() {
    let (engine, runner, id) = running(Engine::builder());
    let allocations = engine.allocations();
    allocations.signal(id, "main", "hup").unwrap();
    allocations.signal(id, "", "SIGUSR1").unwrap();
    allocations.restart(id, "main").unwrap();
    let unknown = format!("allocation {id} has no task \"side\"; it has [\"main\"]");
    assert_eq!(refusal(allocations.restart(id, "side")), unknown);
    assert_eq!(refusal(allocations.logs(id, LogRequest::new("side"))), unknown);
    for wrong in ["", "9", "HUP; reboot"] {
        assert!(matches!(allocations.signal(id, "main", wrong), Err(Error::Invalid(_))));
    }
    assert!(matches!(allocations.restart(AllocationId(99), ""), Err(Error::NotFound(_))));
    assert_eq!(runner.0.lock().orders, ["SIGHUP to \"main\"", "SIGUSR1 to \"\"", "restart \"main\""]);
}

#[test]
fn a_runner_that_hangs_holds_its_caller_only_until_a_cancel_a_time_out_or_the_end() {
    let (engine, _, id) =
        running(Engine::builder().configure(|it| it.call_timeout = Duration::from_millis(200)));
    assert!(matches!(engine.allocations().signal(id, "", "STOP"), Err(Error::TimedOut(_))));

    let (engine, runner, id) = running(Engine::builder());
    let cancel = Cancel::new();
    std::thread::scope(|scope| {
        let hang = |wait: Wait| engine.within(wait).allocations().signal(id, "", "STOP");
        let wait = Wait::from(&cancel);
        let (cancelled, ended) = (scope.spawn(move || hang(wait)), scope.spawn(move || hang(Wait::FOREVER)));
        eventually("both hang", || runner.0.lock().orders.len() == 2);
        engine.allocations().restart(id, "").unwrap();
        cancel.cancel();
        assert_eq!(cancelled.join().unwrap(), Err(Error::Cancelled));
        engine.shutdown(seconds(120)).unwrap();
        assert_eq!(ended.join().unwrap(), Err(Error::ShutDown));
    });
}

#[test]
fn on_the_manual_clock_they_need_no_advance_and_without_a_runner_they_are_disabled() {
    let runner = Noting::default();
    let world = World::with(Engine::builder().runner(runner.clone()), &[1]);
    world.submit(job("a", 1, |_| {}));
    world.pass(0);
    let mut request = LogRequest::new("main");
    request.follow = true;
    let chunk = world.allocations().logs(world.id(0, 0), request.clone()).unwrap();
    assert_eq!((chunk.data.len(), chunk.ended), (0, false));
    assert_eq!(world.nonblocking().allocations().restart(world.id(0, 0), "").unwrap().take(), Some(Ok(())));

    let world = World::new();
    world.submit(job("a", 1, |_| {}));
    assert!(matches!(world.allocations().logs(world.id(0, 0), request), Err(Error::Disabled(_))));
}
