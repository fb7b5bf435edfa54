//! What a failed deployment restores.

use fleetcore::DeploymentStatus::{Failed, Successful};
use fleetcore::Health::{Healthy, Unhealthy};
use fleetcore::Job;

use super::scene::{DEADLINE, Scene, UNHEALTHY, millis, spec};
use crate::world::{JOB, World, job, seconds, with_group};

const SAME_SPEC: &str = " - not rolling back to stable job version 0 as current job has same specification";
const NO_TARGET: &str = "Deployment marked as failed - no stable job version to auto revert to";

fn add_meta(job: &mut Job) {
    job.meta.insert("key".into(), "value".into());
}

fn reverting(revision: &str) -> Job {
    job(revision, 2, |group| group.update.auto_revert = true)
}

/// Fails the newest deployment, and returns its description.
fn fail(world: &World) -> String {
    let id = world.deployment().id;
    world.deployments().fail(id).unwrap();
    world.deployments().get(id).unwrap().description
}

#[test]
fn setting_unhealthy_restores_the_stable_version_in_the_same_write() {
    let scene = Scene::revertible(millis(250), add_meta);
    let commit = scene.deployments().set_health(scene.id, &[], &scene.placed).unwrap();
    assert_eq!(scene.description(), format!("{UNHEALTHY} - rolling back to job version 0"));
    assert_eq!((commit.reverted_to, commit.job_version), (Some(0), Some(2)));
    let versions = scene.jobs().versions(JOB).unwrap();
    assert_eq!((&versions[0].job, versions[0].stable), (&versions[2].job, true));
    let job = scene.jobs().get(JOB).unwrap();
    let indexes = [job.modify_index, scene.deployment().modify_index, scene.asked()[0].create_index];
    assert_eq!((indexes, scene.asked().len(), scene.watched()), ([commit.index; 3], 1, 0));
}

#[test]
fn setting_unhealthy_leaves_a_job_that_equals_the_stable_version() {
    let scene = Scene::revertible(millis(250), |_| {});
    let commit = scene.deployments().set_health(scene.id, &[], &scene.placed).unwrap();
    assert_eq!(scene.description(), format!("{UNHEALTHY}{SAME_SPEC}"));
    assert_eq!((commit.reverted_to, scene.version(), scene.watched()), (None, 1, 0));
    assert_eq!((scene.asked().len(), scene.asked()[0].create_index), (1, commit.index));
}

fn report_healthy_and_then_unhealthy(scene: &Scene) {
    for _ in 0..5 {
        scene.judge(scene.placed[0], Healthy);
    }
    scene.pass(2);
    assert_eq!(scene.asked().len(), 1);
    scene.judge(scene.placed[0], Unhealthy);
    scene.pass(2);
    assert_eq!((scene.asked().len(), scene.status(), scene.watched()), (2, Failed, 0));
}

#[test]
fn a_reported_failure_restores_the_stable_version() {
    let scene = Scene::revertible(millis(1), add_meta);
    report_healthy_and_then_unhealthy(&scene);
    assert_eq!(scene.description(), format!("{UNHEALTHY} - rolling back to job version 0"));
    assert_eq!(scene.version(), 2);
}

#[test]
fn a_reported_failure_leaves_a_job_that_equals_the_stable_version() {
    let scene = Scene::revertible(millis(1), |_| {});
    report_healthy_and_then_unhealthy(&scene);
    assert_eq!((scene.description(), scene.version()), (format!("{UNHEALTHY}{SAME_SPEC}"), 1));
}

#[test]
fn a_missing_target_is_mentioned_except_by_setting_health() {
    let scene = || Scene::new(spec(|it| it.update.auto_revert = true), &[("web", 10, 0, 1)]);
    assert_eq!(fail(&scene()), NO_TARGET);
    let scene = scene();
    scene.deployments().set_health(scene.id, &[], &scene.placed).unwrap();
    assert_eq!(scene.description(), UNHEALTHY);
}

#[test]
fn the_group_at_fault_decides_whether_to_revert() {
    let version = |revision| with_group(reverting(revision), "api", |it| it.update.auto_revert = false);
    let started = || {
        let world = World::new();
        world.roll_out(version("a"));
        world.submit(version("b"));
        world
    };
    let new_in = |world: &World, group: &str| {
        world.live().iter().find(|it| it.group == group && it.job_version == 1).map(|it| it.id)
    };
    for (group, target) in [("api", None), ("web", Some(0))] {
        let world = started();
        let bad = [new_in(&world, group).unwrap()];
        let commit = world.deployments().set_health(world.deployment().id, &[], &bad).unwrap();
        assert_eq!(commit.reverted_to, target);
    }
    assert!(fail(&started()).ends_with("rolling back to job version 0"));

    let world = started();
    for index in 0..2 {
        let web = world.live().into_iter().find(|it| it.group == "web" && it.index == index).unwrap();
        world.judge(web.id, Healthy);
    }
    assert_eq!(world.fails_after(seconds(600)).description, DEADLINE);
}

#[test]
fn a_revert_that_fails_ends_the_cycle() {
    let world = World::new();
    world.roll_out(reverting("a"));
    world.submit(reverting("b"));
    assert_eq!(world.fails_after(seconds(600)).reverted_to, Some(0));
    let second = world.fails_after(seconds(600));
    assert_eq!(second.description, format!("{DEADLINE}{}", SAME_SPEC.replace('0', "2")));
    world.pass(3000);
    assert_eq!(world.version(), 2);
}

#[test]
fn an_automatic_revert_skips_canaries() {
    let version = |revision| job(revision, 2, |it| (it.update.auto_revert, it.update.canary) = (true, 1));
    let world = World::new();
    world.roll_out(version("a"));
    world.roll_out(version("b"));
    world.deployments().promote(world.deployment().id).unwrap();
    fail(&world);
    assert_eq!((world.picture().as_str(), world.deployment().groups[0].desired_canaries), ("0@v1+ 1@v2", 0));
    while world.report_undecided(Healthy) > 0 {}
    assert_eq!((world.picture().as_str(), world.status()), ("0@v2+ 1@v2+", Successful));
}

#[test]
fn a_stopped_version_is_never_restored() {
    let world = World::new();
    world.roll_out(reverting("a"));
    world.jobs().stop(JOB).unwrap();
    assert!(world.jobs().get(JOB).unwrap().stable);
    world.submit(reverting("b"));
    assert!(fail(&world).ends_with("rolling back to job version 0"));
    assert!(!world.jobs().get(JOB).unwrap().stopped);
    assert_eq!(world.picture(), "0@v3 1@v2");
}

#[test]
fn an_operator_chooses_the_target_with_the_stable_flag() {
    let world = World::new();
    world.roll_out(reverting("a"));
    world.roll_out(reverting("b"));
    world.jobs().set_stable(JOB, 1, false).unwrap();
    world.submit(reverting("c"));
    assert!(fail(&world).ends_with("rolling back to job version 0"));
}

#[test]
fn a_purged_job_leaves_no_target_to_its_successor() {
    let world = World::new();
    world.roll_out(reverting("a"));
    world.jobs().purge(JOB).unwrap();
    world.submit(reverting("b"));
    assert_eq!((fail(&world).as_str(), world.version()), (NO_TARGET, 0));
}

#[test]
fn the_target_is_right_past_version_255() {
    let world = World::new();
    for number in 0..=257 {
        world.roll_out(reverting(&number.to_string()));
    }
    for number in 258..270 {
        world.submit(reverting(&number.to_string()));
    }
    assert!(fail(&world).ends_with("rolling back to job version 257"));
    let current = &world.jobs().versions(JOB).unwrap()[0];
    assert_eq!((current.version, &*current.job), (270, &reverting("257")));
}
