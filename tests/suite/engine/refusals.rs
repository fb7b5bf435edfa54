//! A command that fails with its turn changes nothing, and what ports say meanwhile is kept.

use std::sync::Arc;

use fleetcore::job::HealthCheck;
use fleetcore::providers::SimulatedBroker;
use fleetcore::{
    Assignment, Builder, Call, ClientStatus, Engine, Error, Handle, Harvest, Health, NonBlocking, Progress,
    Report, Reporter, Result, Runner, TaskState, TaskStatus, Ticket,
};
use parking_lot::Mutex;

use super::{Answer, Fault, Faulty};
use crate::world::{World, job, profile, seconds};

fn on(journal: &Faulty, builder: Builder) -> World {
    World::with(builder.journal(journal.clone()), &[10])
}

/// Has `command` share its turn with a write, which the journal refuses.
#[track_caller]
fn refuse<T: std::fmt::Debug>(
    world: &World,
    journal: &Faulty,
    command: impl FnOnce(&Handle<NonBlocking>) -> Result<Ticket<T>>,
) {
    let calls = world.nonblocking();
    journal.next(Fault::LoseReply);
    journal.next(Fault::Refuse);
    *journal.unreachable.lock() = true;
    let _writes =
        [world.metrics().turns, 0].map(|it| calls.machines().register(format!("n{it}"), profile(1)));
    let ticket = command(&calls).unwrap();
    *journal.unreachable.lock() = false;
    world.pass(1);
    assert!(matches!(ticket.take().unwrap(), Err(Error::Journal(_))));
}

#[test]
fn refused_commands_leave_the_settings_as_they_were() {
    let journal = Faulty::default();
    let world = on(&journal, Engine::builder().broker(SimulatedBroker::default()));
    let harvest = world.provisioner().status().unwrap().harvest;
    refuse(&world, &journal, |it| it.provisioner().set_harvest(Harvest::None));
    refuse(&world, &journal, |it| it.set_workers(3));
    refuse(&world, &journal, |it| it.deployments().disable_watcher());
    assert_eq!(world.provisioner().status().unwrap().harvest, harvest);
    assert_eq!((world.metrics().workers, world.deployments().watched()), (16, Ok(0)));

    world.deployments().disable_watcher().unwrap();
    refuse(&world, &journal, |it| it.deployments().enable_watcher());
    assert!(matches!(world.deployments().watched(), Err(Error::Disabled(_))));
}

#[test]
fn a_lease_outlasts_its_refused_release() {
    let journal = Faulty::default();
    let world = on(&journal, Engine::builder().configure(|it| it.scheduler = false));
    world.submit(job("a", 1, |_| {}));
    let lease = world.evaluations().try_take().unwrap().unwrap();
    refuse(&world, &journal, |it| it.evaluations().release(lease.evaluation.id, lease.token));
    assert_eq!(world.evaluations().try_take().unwrap(), None);
    world.evaluations().release(lease.evaluation.id, lease.token).unwrap();
    assert!(world.evaluations().try_take().unwrap().is_some());
}

#[test]
fn a_facades_watcher_outlasts_its_refused_stop() {
    let journal = Faulty::default();
    let world = on(&journal, Engine::builder());
    let mut caller = fleetcore::application::Caller::default();
    caller.controller = true;
    let facade = world.facade(&caller).unwrap();
    let watch = facade.watch_applications().unwrap();
    refuse(&world, &journal, |it| facade.through(it.clone())?.stop_watcher(&watch.id));
    facade.stop_watcher(&watch.id).unwrap();
    assert!(matches!(facade.stop_watcher(&watch.id), Err(Error::NotFound(_))));
}

#[derive(Clone, Default)]
struct Reporting(Arc<Mutex<Option<Arc<dyn Reporter>>>>);

impl Runner for Reporting {
    fn attach(&self, reporter: Arc<dyn Reporter>) {
        *self.0.lock() = Some(reporter);
    }

    fn start(&self, _: &dyn Call, _: &Assignment) -> Answer {
        Ok(Progress::Done)
    }

    fn stop(&self, _: &dyn Call, _: &Assignment) -> Answer {
        Ok(Progress::Done)
    }
}

#[test]
fn merged_reports_still_tell_of_a_failure_and_of_a_relapse() {
    let (journal, runner) = (Faulty::default(), Reporting::default());
    let world = on(&journal, Engine::builder().runner(runner.clone()));
    world.submit(job("a", 3, |group| group.update.health_check = HealthCheck::TaskStates));
    world.pass(8);
    let [steady, relapsing, failing] = [0, 1, 2].map(|index| world.id(index, 0));
    let reporter = runner.0.lock().clone().unwrap();
    journal.next(Fault::LoseReply);
    *journal.unreachable.lock() = true;
    let _held = world.nonblocking().machines().cordon("m0").unwrap();
    let task = |id, status| Report::new(id).task(TaskState::new("main", status));
    for round in 0..3000 {
        if round == 100 {
            let failed = Report::new(failing).status(ClientStatus::Failed).message("exit 1");
            reporter.report(vec![task(relapsing, TaskStatus::Pending), failed]);
        }
        let running = |id| task(id, TaskStatus::Running).message(format!("round {round}"));
        reporter.report([steady, relapsing, failing].map(running).into());
    }
    *journal.unreachable.lock() = false;
    world.pass(1);
    let failed = world.allocation(failing);
    assert_eq!((failed.status, &*failed.message), (ClientStatus::Failed, "exit 1"));
    assert_eq!(world.allocation(steady).message, "round 2999");
    world.advance(seconds(2)).unwrap();
    assert_eq!([steady, relapsing].map(|id| world.allocation(id).health), [Health::Healthy, Health::Unset]);
}

#[test]
fn a_port_does_not_block_while_the_journals_answer_is_unknown() {
    let (journal, runner) = (Faulty::default(), Reporting::default());
    let builder = Engine::builder().journal(journal.clone()).runner(runner.clone());
    let world = World(builder.configure(|it| it.queue_depth = 4).open().unwrap());
    world.machines().register("m0", profile(1)).unwrap();
    world.submit(job("a", 1, |_| {}));
    crate::world::eventually("it runs", || world.live()[0].status == ClientStatus::Running);
    let (id, reporter) = (world.id(0, 0), runner.0.lock().clone().unwrap());
    journal.next(Fault::LoseReply);
    *journal.unreachable.lock() = true;
    let held = world.nonblocking().machines().cordon("m0").unwrap();
    (0..3000).for_each(|round| reporter.report(vec![Report::new(id).message(round.to_string())]));
    *journal.unreachable.lock() = false;
    held.wait(super::PATIENCE).unwrap();
    crate::world::eventually("the last report is stored", || world.allocation(id).message == "2999");
}
