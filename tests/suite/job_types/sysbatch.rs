use fleetcore::{Engine, Job, JobOutcome, JobStatus, JobType};

use crate::world::{JOB, World, profile, seconds, typed};

fn sysbatch(revision: &str, count: u32) -> Job {
    typed(JobType::Sysbatch, JOB, revision, count, |_| {})
}

fn complete_all(world: &World) -> Vec<String> {
    let machines = world.machines_of(JOB);
    for it in world.live() {
        world.complete(it.id);
    }
    machines
}

#[test]
fn it_runs_once_on_each_machine_and_on_those_that_join_while_it_is_live() {
    let world = World::with(Engine::builder(), &[2, 2]);
    world.submit(sysbatch("1", 2));
    world.complete(world.live()[0].id);
    world.machines().register("m2", profile(2)).unwrap();
    assert_eq!(complete_all(&world), ["m0", "m1", "m1", "m2", "m2"]);
    assert_eq!(world.jobs().wait_finished(JOB).unwrap().outcome, JobOutcome::Succeeded);

    world.machines().register("m3", profile(1)).unwrap();
    assert_eq!((world.picture(), world.summary().status), ("".into(), JobStatus::Dead));
    world.submit(sysbatch("1", 2));
    assert_eq!([complete_all(&world), complete_all(&world)], [["m3"], ["m3"]]);
    assert_eq!((world.summary().outcome, world.summary().completed), (JobOutcome::Succeeded, 8));
}

#[test]
fn only_a_destructive_change_runs_it_again() {
    let world = World::with(Engine::builder(), &[1, 1]);
    world.submit(sysbatch("1", 1));
    world.complete(world.live()[0].id);
    world.submit(typed(JobType::Sysbatch, JOB, "1", 1, |group| group.shutdown_delay = seconds(1)));
    assert_eq!((world.picture(), world.summary().deployment), ("0@v1".into(), None));
    world.submit(sysbatch("2", 1));
    assert_eq!(world.picture(), "0@v2 0@v2");
}

#[test]
fn a_failure_is_final_until_a_retry() {
    let world = World::with(Engine::builder(), &[1, 1]);
    world.submit(sysbatch("1", 1));
    world.crash(world.live()[0].id);
    complete_all(&world);
    world.submit(sysbatch("1", 1));
    assert_eq!(world.jobs().wait_finished(JOB).unwrap().outcome, JobOutcome::Failed);
    world.jobs().retry(JOB).unwrap();
    assert_eq!((complete_all(&world), world.summary().outcome), (vec!["m0".into()], JobOutcome::Succeeded));
}

#[test]
fn it_is_no_success_if_it_ran_nowhere_or_was_cut_short() {
    let world = World::with(Engine::builder(), &[]);
    world.submit(sysbatch("1", 1));
    assert_eq!((world.summary().status, world.summary().outcome), (JobStatus::Dead, JobOutcome::Failed));

    let world = World::new();
    world.submit(sysbatch("1", 1));
    world.machines().set_down("m0").unwrap();
    world.machines().drain("m1", Some(seconds(10))).unwrap();
    world.pass(10);
    world.machines().register("m0", profile(1)).unwrap();
    assert_eq!(
        (complete_all(&world), world.summary().outcome),
        (vec!["m0".into(), "m2".into()], JobOutcome::Failed)
    );
}

#[test]
fn a_retry_gives_up_what_a_removed_machine_is_owed() {
    let world = World::with(Engine::builder(), &[1, 1]);
    world.submit(sysbatch("1", 1));
    world.machines().remove("m1").unwrap();
    assert_eq!((complete_all(&world), world.summary().outcome), (vec!["m0".into()], JobOutcome::Failed));
    world.jobs().retry(JOB).unwrap();
    assert_eq!(world.summary().outcome, JobOutcome::Succeeded);
}
