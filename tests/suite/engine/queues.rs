//! What waits for a worker: nothing behind calls that hang, new calls before repeated ones, and
//! nobody is judged for the wait.

use std::sync::Arc;
use std::time::Duration;

use crossbeam::channel::{Sender, unbounded};
use fleetcore::job::HealthCheck;
use fleetcore::providers::MemoryJournal;
use fleetcore::{
    Assignment, Call, DeploymentStatus, Engine, Filter, Health, Job, PortError, Progress, Registration,
    Runner,
};
use parking_lot::Mutex;

use super::{Answer, Fault, Faulty, PATIENCE, Starts};
use crate::world::{JOB, World, eventually, job, profile, seconds};

fn named(id: &str, mut job: Job) -> Job {
    job.id = id.into();
    job
}

/// Its calls hang on the machines whose names begin with `dead`. It names the machine of every other start.
struct Agents(Sender<String>);

impl Agents {
    fn reach(call: &dyn Call, assignment: &Assignment) -> Answer {
        match assignment.allocation.machine.as_str().starts_with("dead") && call.wait_cancelled(2 * PATIENCE)
        {
            true => Err(PortError::Failed("no answer".into())),
            false => Ok(Progress::Done),
        }
    }
}

impl Runner for Agents {
    fn start(&self, call: &dyn Call, assignment: &Assignment) -> Answer {
        Self::reach(call, assignment).inspect(|_| _ = self.0.send(assignment.allocation.machine.to_string()))
    }

    fn stop(&self, call: &dyn Call, assignment: &Assignment) -> Answer {
        Self::reach(call, assignment)
    }
}

#[test]
fn calls_that_hang_on_dead_machines_hold_up_no_other_machine() {
    for (machines, each, are_known_down) in [(1, 1100, false), (24, 20, false), (24, 20, true)] {
        let (tell, started) = unbounded();
        let builder = Engine::builder().runner(Agents(tell));
        let engine = builder.configure(|it| it.call_timeout = 2 * PATIENCE).open().unwrap();
        let dead =
            Vec::from_iter((0..machines).map(|it| Registration::new(format!("dead{it}"), profile(each))));
        engine.machines().register_all(dead.clone()).unwrap();
        let count = (machines * each) as u32;
        engine.jobs().submit(job("a", count + 40, |_| {})).unwrap();
        eventually("every worker hangs", || engine.metrics().calls_running >= 16);
        for machine in dead.iter().filter(|_| are_known_down) {
            engine.machines().set_down(machine.machine.clone()).unwrap();
        }
        engine.machines().register("well", profile(40)).unwrap();
        (0..40).for_each(|_| assert_eq!(started.recv_timeout(PATIENCE).unwrap(), "well"));
    }
}

/// Lists its calls as `start app.web[0]`.
#[derive(Clone, Default)]
struct Recorder(Arc<Mutex<Vec<String>>>);

impl Runner for Recorder {
    fn start(&self, _: &dyn Call, assignment: &Assignment) -> Answer {
        self.0.lock().push(format!("start {}", assignment.allocation.name));
        Ok(Progress::Done)
    }

    fn stop(&self, _: &dyn Call, assignment: &Assignment) -> Answer {
        self.0.lock().push(format!("stop {}", assignment.allocation.name));
        Ok(Progress::Done)
    }
}

#[test]
fn new_starts_and_stops_go_ahead_of_those_that_are_repeated() {
    for is_reopened in [true, false] {
        let (journal, runner) = (Faulty::default(), Recorder::default());
        let builder = || Engine::builder().journal(journal.clone()).runner(runner.clone());
        let mut world = World::with(builder(), &[2000]);
        world.roll_out(job("a", 1200, |_| {}));
        world.pass(0);
        if is_reopened {
            drop(world);
            world = World::with(builder(), &[]);
        } else {
            journal.next(Fault::Refuse);
            world.machines().cordon("m0").unwrap_err();
        }
        runner.0.lock().clear();
        world.submit(named("new", job("a", 1, |_| {})));
        // The first has its repeated start with the workers already, and the second has not.
        [900, 1100]
            .into_iter()
            .for_each(|index| _ = world.allocations().replace(world.id(index, 0)).unwrap());
        world.pass(0);
        let calls = runner.0.lock().clone();
        for call in ["start new.web[0]", "stop app.web[900]", "stop app.web[1100]"] {
            assert!(calls[..6].iter().any(|it| it == call), "{call} is not among {:?}", &calls[..6]);
        }
        assert_eq!(calls.len(), 1200 + 4);
    }
}

#[test]
fn a_small_job_does_not_wait_for_the_starts_of_a_large_one() {
    let runner = Recorder::default();
    let world = World::with(Engine::builder().runner(runner.clone()), &[2000]);
    world.submit(job("a", 1200, |_| {}));
    world.submit(named("small", job("a", 2, |_| {})));
    world.pass(0);
    assert_eq!(runner.0.lock()[..4].iter().filter(|it| it.starts_with("start small")).count(), 2);
}

fn hasty(count: u32) -> Job {
    job("a", count, |group| {
        group.tasks[0].kill_timeout = Duration::from_millis(1);
        let update = &mut group.update;
        (update.health_check, update.min_healthy_time) = (HealthCheck::TaskStates, Duration::ZERO);
        (update.healthy_deadline, update.progress_deadline) =
            (Duration::from_millis(50), Duration::from_millis(100));
    })
}

#[test]
fn deadlines_stand_still_while_a_start_waits_for_a_worker() {
    let ((enter, entered), (let_go, gate)) = (unbounded(), unbounded::<()>());
    let runner = Starts(move |_: &dyn Call, _: &Assignment| {
        let _ = (enter.send(()), gate.recv());
        Ok(Progress::Pending)
    });
    let builder = Engine::builder().journal(MemoryJournal::new()).runner(runner);
    let engine = builder.configure(|it| it.quotas.runner = 1).open().unwrap();
    engine.machines().register("m", profile(2)).unwrap();
    engine.jobs().submit(named("ahead", job("a", 1, |_| {}))).unwrap();
    entered.recv_timeout(PATIENCE).unwrap();
    engine.jobs().submit(hasty(1)).unwrap();
    let world = World(engine);
    // A watcher that begins meanwhile knows of the wait too.
    world.deployments().disable_watcher().and_then(|()| world.deployments().enable_watcher()).unwrap();
    let late = world.now() + Duration::from_millis(300);
    eventually("both deadlines have passed", || world.now() > late);
    assert_eq!((world.picture(), world.status()), ("0@v0".into(), DeploymentStatus::Running));

    drop(let_go);
    assert_eq!(world.within(PATIENCE).jobs().wait(JOB, 0).unwrap().unwrap().status, DeploymentStatus::Failed);
    let first = || world.allocations().list(Filter::job(JOB)).unwrap().items.remove(0);
    eventually("it is judged", || first().health == Health::Unhealthy);
}

#[test]
fn starts_that_wait_for_their_own_dead_machine_are_judged() {
    let builder = Engine::builder().runner(Agents(unbounded().0));
    let engine = builder
        .configure(|it| (it.workers, it.call_timeout) = (1, Duration::from_millis(100)))
        .open()
        .unwrap();
    engine.machines().register("dead", profile(2000)).unwrap();
    engine.jobs().submit(hasty(2000)).unwrap();
    let ended = engine.within(seconds(100)).jobs().wait(JOB, 0).unwrap().unwrap();
    assert_eq!(ended.status, DeploymentStatus::Failed);
}
