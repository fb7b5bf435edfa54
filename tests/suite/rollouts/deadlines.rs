//! The progress deadline.

use fleetcore::DeploymentStatus::{Failed, Paused, Running, Successful};
use fleetcore::Health::{Healthy, Unhealthy};
use fleetcore::{ClientStatus, Engine, Filter, Job, Placement, Report};

use super::scene::{DEADLINE, Scene, answer, millis, spec};
use crate::world::{World, job, seconds, with_group};

fn within(milliseconds: u64) -> Job {
    spec(|it| it.update.progress_deadline = millis(milliseconds))
}

#[test]
fn an_unhealthy_allocation_fails_the_deployment_only_at_the_deadline() {
    let scene = Scene::brisk(within(500), &[("web", 10, 0, 1)]);
    scene.judge(scene.placed[0], Unhealthy);
    assert_eq!(scene.fails_after(millis(500)).description, DEADLINE);
    scene.pass(5);
    assert_eq!(scene.asked().len(), 1);
}

#[test]
fn only_a_healthy_verdict_extends_the_deadline() {
    let scene = Scene::brisk(within(10_000), &[("web", 10, 0, 2)]);
    assert_eq!(scene.group("web").progress_by, Some(scene.now() + seconds(10)));
    scene.pass(4);
    scene.judge(scene.placed[0], Healthy);
    scene.pass(4);
    answer(&scene, |plan| plan.place.push(Placement::new("web", 2, "m0")));
    scene.judge(scene.placed[1], Unhealthy);
    scene.judge(scene.placed[0], Unhealthy);
    scene.fails_after(seconds(6));
}

#[test]
fn each_group_is_judged_by_its_own_deadline() {
    let job = with_group(within(500), "slow", |it| it.update.progress_deadline = seconds(5));
    let scene = Scene::brisk(job, &[("web", 2, 1, 1), ("slow", 1, 0, 1)]);
    scene.judge(scene.placed[0], Healthy);
    scene.fails_after(seconds(5));
}

#[test]
fn healthy_canaries_wait_for_promotion_past_the_deadline() {
    let scene = Scene::brisk(within(500), &[("web", 10, 1, 1)]);
    scene.judge(scene.placed[0], Healthy);
    scene.wait(1500);
    assert_eq!(scene.description(), "Deployment is running but requires manual promotion");
    assert_eq!((scene.status(), scene.asked().len()), (Running, 1));
    scene.pass(1000);
    scene.deployments().promote(scene.id).unwrap();
    scene.fails_after(millis(500));
}

#[test]
fn a_late_promotion_gives_every_group_a_full_period() {
    let scene = Scene::new(with_group(within(1000), "api", |_| {}), &[("web", 3, 1, 1), ("api", 1, 1, 1)]);
    scene.judge(scene.placed[1], Healthy);
    scene.wait(50);
    scene.judge(scene.placed[0], Healthy);
    scene.wait(1000);
    scene.deployments().promote(scene.id).unwrap();
    scene.wait(50);
    answer(&scene, |plan| plan.place.extend([1, 2].map(|index| Placement::new("web", index, "m0"))));
    scene.report_undecided(Healthy);
    scene.wait(1000);
    assert_eq!(
        (scene.status(), scene.counters("web"), scene.counters("api")),
        (Running, (3, 3, 0), (1, 1, 0))
    );
}

#[test]
fn a_pause_stops_the_clock_and_resuming_starts_it_afresh() {
    let scene = Scene::brisk(within(10_000), &[("web", 10, 0, 1)]);
    scene.pass(9);
    scene.deployments().pause(scene.id).unwrap();
    scene.judge(scene.placed[0], Unhealthy);
    scene.pass(100);
    assert_eq!((scene.status(), scene.allocation(scene.placed[0]).reschedule), (Paused, true));
    scene.deployments().resume(scene.id).unwrap();
    scene.fails_after(seconds(10));
}

#[test]
fn enabling_the_watcher_fires_an_overdue_deadline_at_once() {
    for canaries in [0, 1] {
        let scene = Scene::new(within(500), &[("web", 10, canaries, 1)]);
        scene.deployments().disable_watcher().unwrap();
        scene.pass(5);
        assert_eq!(scene.status(), Running);
        scene.deployments().enable_watcher().unwrap();
        assert_eq!(scene.description(), DEADLINE);
    }
}

#[test]
fn a_rollout_that_cannot_be_placed_fails_and_reverts_on_time() {
    let world = World::with(Engine::builder(), &[2]);
    world.roll_out(job("a", 2, |_| {}));
    world.submit(job("b", 2, |it| (it.update.auto_revert, it.tasks[0].resources.cpu_mhz) = (true, 5000)));
    assert_eq!((world.picture().as_str(), world.deployment().groups[0].placed), ("0@v0+ 1@v0+", 0));
    assert_eq!(world.fails_after(seconds(600)).reverted_to, Some(0));
}

#[test]
fn an_allocation_that_died_after_its_verdict_does_not_make_a_success() {
    let world = World::new();
    world.submit(job("a", 2, |_| {}));
    let first = world.id(0, 0);
    world.judge(first, Healthy);
    world.crash(first);
    world.report_undecided(Healthy);
    assert_eq!((world.status(), world.deployment().groups[0].healthy), (Running, 2));
    assert_eq!((world.allocation(first).health, world.allocation(first).reschedule), (Healthy, true));
    world.pass(30);
    world.report_undecided(Healthy);
    assert_eq!((world.status(), world.deployment().groups[0].healthy), (Successful, 3));
}

#[test]
fn a_group_whose_counter_cannot_fill_fails_on_time_although_all_is_healthy() {
    let world = World::new();
    world.submit(job("a", 2, |_| {}));
    world.judge(world.id(0, 0), Unhealthy);
    world.judge(world.id(0, 0), Healthy);
    world.report_undecided(Healthy);
    assert_eq!((world.picture().as_str(), world.deployment().groups[0].healthy), ("0@v0+ 1@v0+", 1));
    assert_eq!(world.fails_after(seconds(600)).description, DEADLINE);
}

#[test]
fn a_group_whose_healthy_allocations_died_gets_one_more_period() {
    for canaries in [0, 1] {
        let scene = Scene::brisk(within(10_000), &[("web", 1, canaries, 1)]);
        scene.judge(scene.placed[0], Healthy);
        scene.pass(100);
        scene.report(Report::new(scene.placed[0]).status(ClientStatus::Lost));
        assert_eq!(scene.fails_after(seconds(10)).description, DEADLINE);
    }
}

#[test]
fn a_canary_that_turns_unhealthy_has_what_is_left_of_its_period_or_else_a_new_one() {
    for (after, left) in [(4, 6), (100, 10)] {
        let scene = Scene::brisk(within(10_000), &[("web", 3, 1, 1)]);
        scene.judge(scene.placed[0], Healthy);
        scene.pass(after);
        scene.judge(scene.placed[0], Unhealthy);
        scene.fails_after(seconds(left));
    }
}

#[test]
fn among_many_deployments_a_report_touches_only_its_own_and_each_fails_on_time() {
    let world = World::with(Engine::builder(), &[1000]);
    let groups = |n: u64| job("a", 2, |it| it.update.progress_deadline = seconds(600 + n)).groups;
    world.jobs().submit_all((0..300).map(|n| Job::new(format!("j{n}"), groups(n))).collect()).unwrap();
    let page = world.allocations().list(Filter::job("j7")).unwrap();
    world.judge(page.items[0].id, Healthy);
    // The allocation, its deployment and one evaluation.
    assert_eq!(world.changes(page.index, 0).unwrap().events.len(), 3);
    world.pass(900);
    for (n, it) in (0..).zip(world.deployments().list(Filter::all()).unwrap().items) {
        assert_eq!((it.status, it.ended_at), (Failed, Some(it.created_at + seconds(600 + n))));
    }
}

#[test]
fn a_dry_run_of_a_failed_version_promises_nothing() {
    let world = World::new();
    world.roll_out(job("a", 2, |_| {}));
    let stuck = job("b", 2, |_| {});
    world.submit(stuck.clone());
    world.pass(601);
    let (before, changes) = (world.picture(), world.jobs().dry_run(stuck.clone()).unwrap().groups.remove(0));
    assert_eq!((changes.create, changes.replace, changes.replacements), (0, 0, Vec::new()));
    world.submit(stuck);
    assert_eq!(world.picture(), before);
}
