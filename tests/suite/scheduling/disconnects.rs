use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use fleetcore::job::{Disconnect, Reconcile};
use fleetcore::providers::MemoryJournal;
use fleetcore::{
    AllocationId, Assignment, Call, ClientStatus, DesiredStatus, Engine, Health, Job, JobOutcome, JobType,
    PortError, Progress, Readiness, Report, Runner,
};
use parking_lot::Mutex;
use serde_json::json;

use crate::world::{JOB, World, job, profile, seconds, typed};

const HOUR: u64 = 3600;

fn singleton(revision: &str, replace: bool, reconcile: Reconcile) -> Job {
    let mut policy = Disconnect::new(seconds(12 * HOUR), replace);
    policy.reconcile = reconcile;
    job(revision, 1, |group| group.set_disconnect(policy))
}

/// Runs the job on `m0`, which then goes down.
fn cut_off(world: &World, job: Job) -> AllocationId {
    world.roll_out(job);
    let id = world.live()[0].id;
    world.report(Report::new(id).status(ClientStatus::Running));
    world.machines().set_down("m0").unwrap();
    id
}

fn readiness(world: &World) -> Readiness {
    world.machines().get("m0").unwrap().readiness
}

#[test]
fn a_singleton_gets_no_second_copy_until_it_is_lost_whatever_else_happens() {
    let older = job("1", 1, |group| {
        group.extra.insert("MaxClientDisconnect".into(), json!(12 * HOUR * 1_000_000_000));
        group.extra.insert("PreventRescheduleOnLost".into(), json!(true));
    });
    for mut job in [singleton("1", false, Reconcile::BestScore), older] {
        let journal = MemoryJournal::new();
        let world = World::with(Engine::builder().journal(journal.clone()), &[2, 2]);
        let id = cut_off(&world, job.clone());
        assert_eq!(
            (world.allocation(id).status, readiness(&world)),
            (ClientStatus::Unknown, Readiness::Disconnected)
        );
        world.machines().drain("m0", Some(seconds(1))).unwrap();
        job.groups[0].tasks[0].env.insert("REV".into(), "2".into());
        world.submit(job);
        world.import_own_export();
        world.shutdown(seconds(5)).unwrap();

        let world = World::with(Engine::builder().journal(journal), &[]);
        world.pass(12 * HOUR - 1);
        assert_eq!(world.machines_of(JOB), ["m0"]);
        world.pass(1);
        assert_eq!((world.allocation(id).status, readiness(&world)), (ClientStatus::Lost, Readiness::Down));
        assert_eq!((world.machines_of(JOB), world.picture()), (vec!["m1".into()], "0@v1".into()));
    }
}

#[test]
fn neighbours_are_lost_as_usual_and_an_early_return_cancels_the_replacement() {
    let world = World::with(Engine::builder(), &[3]);
    world.submit(typed(JobType::Service, "plain", "1", 1, |_| {}));
    world.submit(typed(JobType::System, "daemon", "1", 1, |_| {}));
    let id = cut_off(&world, singleton("1", true, Reconcile::KeepReplacement));
    world.machines().register("m1", profile(3)).unwrap();
    world.pass(29);
    assert_eq!(["plain", "daemon", JOB].map(|job| world.machines_of(job)), [["m1"], ["m1"], ["m0"]]);
    assert!(!world.allocation(id).serving);
    world.machines().register("m0", profile(3)).unwrap();
    world.pass(13 * HOUR);
    assert!(world.allocation(id).serving && world.live().len() == 1);
}

#[test]
fn on_return_one_of_the_pair_stops() {
    // A smaller machine is left fuller, and so scores higher.
    for (reconcile, other_room, is_running, survivor) in [
        (Reconcile::KeepOriginal, 1, true, "m0"),
        (Reconcile::KeepReplacement, 9, true, "m1"),
        (Reconcile::LongestRunning, 1, true, "m0"),
        (Reconcile::BestScore, 9, true, "m0"),
        (Reconcile::BestScore, 1, true, "m1"),
        (Reconcile::BestScore, 1, false, "m0"),
    ] {
        let world = World::with(Engine::builder(), &[3]);
        let original = cut_off(&world, singleton("1", true, reconcile));
        world.machines().register("m1", profile(other_room)).unwrap();
        world.pass(30);
        let replacement = world.allocation(world.allocation(original).next.unwrap());
        assert_eq!((world.machines_of(JOB), replacement.reschedules), (vec!["m0".into(), "m1".into()], 1));
        if is_running {
            world.report(Report::new(replacement.id).status(ClientStatus::Running));
        }
        world.import_own_export();
        world.machines().register("m0", profile(3)).unwrap();
        world.pass(13 * HOUR);
        assert_eq!(world.machines_of(JOB), [survivor], "{reconcile}");
        assert_eq!(world.live()[0].id, if survivor == "m0" { original } else { replacement.id });
    }
}

#[test]
fn a_newer_version_wins_and_one_that_was_not_replaced_is_updated_on_return() {
    for replace in [true, false] {
        let world = World::with(Engine::builder(), &[2, 2]);
        let original = cut_off(&world, singleton("1", replace, Reconcile::KeepOriginal));
        world.pass(30);
        world.submit(singleton("2", replace, Reconcile::KeepOriginal));
        world.machines().register("m0", profile(2)).unwrap();
        world.report_undecided(Health::Healthy);
        assert_eq!(
            (world.picture(), world.allocation(original).desired),
            ("0@v1+".into(), DesiredStatus::Stop)
        );
    }
}

#[test]
fn the_host_can_end_the_wait() {
    let ends: [fn(&World, AllocationId); 3] = [
        |world, id| _ = world.allocations().replace(id).unwrap(),
        |world, _| _ = world.machines().remove("m0").unwrap(),
        |world, id| {
            world.crash(id);
            world.pass(30);
        },
    ];
    for end in ends {
        let world = World::with(Engine::builder(), &[2, 2]);
        end(&world, cut_off(&world, singleton("1", false, Reconcile::BestScore)));
        assert_eq!(world.machines_of(JOB), ["m1"]);
    }
    let world = World::with(Engine::builder(), &[2, 2]);
    cut_off(&world, singleton("1", true, Reconcile::BestScore));
    world.pass(30);
    world.jobs().stop(JOB).unwrap();
    assert_eq!((world.picture(), readiness(&world)), ("".into(), Readiness::Down));
}

#[test]
fn a_replacement_waits_until_the_machine_must_have_stopped_its_own() {
    let mut policy = Disconnect::default();
    policy.stop_on_client_after = seconds(60);
    let world = World::with(Engine::builder(), &[2, 2]);
    world.submit(typed(JobType::Batch, JOB, "1", 1, |group| {
        group.tasks[0].kill_timeout = seconds(20);
        group.set_disconnect(policy);
    }));
    let id = world.live()[0].id;
    world.machines().set_down("m0").unwrap();
    world.pass(79);
    assert_eq!((world.allocation(id).status, world.picture()), (ClientStatus::Lost, "".into()));
    assert_eq!(world.summary().outcome, JobOutcome::Unfinished);
    world.pass(1);
    assert_eq!(world.machines_of(JOB), ["m1"]);
}

#[test]
fn batch_work_that_finished_while_it_was_away_is_not_done_again() {
    let world = World::with(Engine::builder(), &[1, 1]);
    let policy = Disconnect::new(seconds(HOUR), true);
    world.submit(typed(JobType::Batch, JOB, "1", 1, |group| group.set_disconnect(policy)));
    let original = world.live()[0].id;
    world.machines().set_down("m0").unwrap();
    world.pass(5);
    assert_eq!(world.machines_of(JOB), ["m0", "m1"]);
    world.complete(original);
    world.pass(2 * HOUR);
    let summary = world.summary();
    assert_eq!((summary.outcome, summary.completed, world.live().len()), (JobOutcome::Succeeded, 1, 0));
    world.import_own_export();
}

#[test]
fn a_new_version_lengthens_a_wait_that_has_begun() {
    let world = World::with(Engine::builder(), &[1, 1]);
    cut_off(&world, singleton("1", false, Reconcile::BestScore));
    world.submit(job("1", 1, |group| group.set_disconnect(Disconnect::new(seconds(48 * HOUR), false))));
    world.pass(48 * HOUR - 1);
    assert_eq!(world.machines_of(JOB), ["m0"]);
    world.pass(1);
    assert_eq!(world.machines_of(JOB), ["m1"]);
}

/// It notes where it starts something, and stops nothing on `m0` unless that `is_reachable`.
#[derive(Clone, Default)]
struct Partitioned {
    started_on: Arc<Mutex<Vec<String>>>,
    is_reachable: Arc<AtomicBool>,
}

impl Runner for Partitioned {
    fn start(&self, _: &dyn Call, it: &Assignment) -> Result<Progress, PortError> {
        self.started_on.lock().push(it.allocation.machine.to_string());
        Ok(Progress::Done)
    }

    fn stop(&self, _: &dyn Call, it: &Assignment) -> Result<Progress, PortError> {
        match it.allocation.machine.as_str() != "m0" || self.is_reachable.load(Ordering::SeqCst) {
            true => Ok(Progress::Done),
            false => Err(PortError::Failed("no route".into())),
        }
    }
}

#[test]
fn a_singleton_that_is_cut_off_on_its_way_out_is_waited_for_too() {
    for ending in ["time", "return", "removal"] {
        let runner = Partitioned::default();
        let world = World::with(Engine::builder().runner(runner.clone()), &[1, 1]);
        world.roll_out(singleton("1", false, Reconcile::BestScore));
        world.pass(0);
        world.machines().drain("m0", None).unwrap();
        world.pass(10);
        world.machines().set_down("m0").unwrap();
        world.pass(12 * HOUR - 1);
        assert_eq!(*runner.started_on.lock(), ["m0"]);
        world.import_own_export();
        match ending {
            "time" => world.pass(1),
            "removal" => _ = world.machines().remove("m0").unwrap(),
            _ => {
                runner.is_reachable.store(true, Ordering::SeqCst);
                world.machines().register("m0", profile(1)).unwrap();
            }
        }
        world.pass(0);
        assert_eq!(*runner.started_on.lock(), ["m0", "m1"], "{ending}");
    }
}

/// Its first stop is still under way when the call returns.
#[derive(Clone, Default)]
struct SlowToStop(Arc<Mutex<Vec<&'static str>>>);

impl Runner for SlowToStop {
    fn start(&self, _: &dyn Call, _: &Assignment) -> Result<Progress, PortError> {
        self.0.lock().push("start");
        Ok(Progress::Done)
    }

    fn stop(&self, _: &dyn Call, _: &Assignment) -> Result<Progress, PortError> {
        let mut calls = self.0.lock();
        let progress = if calls.contains(&"stop") { Progress::Done } else { Progress::Pending };
        calls.push("stop");
        Ok(progress)
    }
}

#[test]
fn a_stop_that_was_under_way_is_asked_for_again_when_its_machine_is_lost() {
    let runner = SlowToStop::default();
    let world = World::with(Engine::builder().runner(runner.clone()), &[1]);
    world.roll_out(job("1", 1, |_| {}));
    world.pass(0);
    world.jobs().stop(JOB).unwrap();
    world.pass(0);
    world.machines().set_down("m0").unwrap();
    world.pass(HOUR);
    assert_eq!(*runner.0.lock(), ["start", "stop", "stop"]);
}

#[test]
fn scaling_down_gives_up_a_lost_allocation_before_one_that_may_come_back() {
    let world = World::with(Engine::builder(), &[1, 1]);
    world.roll_out(job("1", 2, |group| group.set_disconnect(Disconnect::new(seconds(HOUR), true))));
    let [first, second] = [0, 1].map(|index| world.allocation(world.id(index, 0)));
    world.machines().remove(&first.machine).unwrap();
    world.machines().set_down(&second.machine).unwrap();
    world.pass(30);
    world.jobs().scale(JOB, "web", 1).unwrap();
    assert_eq!(world.allocation(second.id).status, ClientStatus::Unknown);
}
