//! What becomes of a job once its deployment has failed: room that comes late, and later crashes.

use fleetcore::DeploymentStatus::{Failed, Running, Successful};
use fleetcore::Health::{Healthy, Unhealthy};
use fleetcore::job::{Group, Step};
use fleetcore::providers::MemoryJournal;
use fleetcore::{Engine, Filter, Job, JobStatus};

use super::scene::DEADLINE;
use crate::world::{JOB, World, job, profile, seconds, with_group};

const PAST_THE_DEADLINE: u64 = 11 * 60;

fn machine_with_room(room: u64) -> World {
    World::with(Engine::builder(), &[room])
}

fn fail_for_lack_of_room(world: &World) {
    while world.report_undecided(Healthy) > 0 {}
    world.pass(PAST_THE_DEADLINE);
    assert!(world.deployment().description.starts_with(DEADLINE));
    assert_ne!(world.jobs().get(JOB).unwrap().shortfalls, []);
}

fn add_room(world: &World, room: u64) {
    let number = world.machines().list(Filter::all()).unwrap().items.len();
    world.machines().register(format!("m{number}"), profile(room)).unwrap();
}

/// A version whose allocations take twice the room.
fn larger(count: u32, edit: impl FnOnce(&mut Group)) -> Job {
    job("b", count, |group| {
        group.tasks[0].resources.memory_mib *= 2;
        edit(group);
    })
}

#[test]
fn a_first_deployment_is_carried_on_when_room_comes_even_after_a_reopening() {
    let journal = MemoryJournal::default();
    let world = World::with(Engine::builder().journal(journal.clone()), &[]);
    world.submit(job("a", 3, |_| {}));
    fail_for_lack_of_room(&world);
    let (failed, now) = (world.deployment(), world.now());
    assert_eq!(world.jobs().get(JOB).unwrap().status, JobStatus::Pending);
    drop(world);

    let world =
        World::with(Engine::builder().journal(journal).configure(|it| it.manual_clock_start = now), &[]);
    world.pass(3000);
    assert_eq!(world.deployment(), failed);
    add_room(&world, 3);
    assert_eq!((&*world.picture(), world.status()), ("0@v0 1@v0 2@v0", Running));
    world.report_undecided(Healthy);
    let job = world.jobs().get(JOB).unwrap();
    assert_eq!((world.status(), job.version, job.stable, job.shortfalls), (Successful, 0, true, vec![]));
    assert_eq!(world.deployments().get(failed.id).unwrap().status, Failed);
}

#[test]
fn room_that_comes_in_parts_is_used_each_time_and_verdicts_stand() {
    let world = machine_with_room(1);
    world.submit(job("a", 3, |it| it.update.auto_revert = true));
    for picture in ["0@v0+ 1@v0", "0@v0+ 1@v0+ 2@v0"] {
        fail_for_lack_of_room(&world);
        add_room(&world, 1);
        assert_eq!(world.picture(), picture);
    }
    world.report_undecided(Healthy);
    assert_eq!(world.status(), Successful);
}

#[test]
fn an_early_crash_whose_replacement_lacks_room_does_not_leave_the_job_short() {
    let world = machine_with_room(2);
    world.submit(job("a", 4, |_| {}));
    let first = world.id(0, 0);
    world.judge(first, Unhealthy);
    world.crash(first);
    fail_for_lack_of_room(&world);
    add_room(&world, 2);
    world.report_undecided(Healthy);
    assert_eq!((&*world.picture(), world.status()), ("0@v0+ 1@v0+ 2@v0+ 3@v0+", Successful));
}

#[test]
fn after_a_scale_up_that_found_no_room_crashes_are_still_rescheduled() {
    let world = machine_with_room(3);
    world.roll_out(job("a", 3, |_| {}));
    world.jobs().scale(JOB, "web", 4).unwrap();
    fail_for_lack_of_room(&world);
    for _ in 0..5 {
        world.crash(world.live()[0].id);
        world.pass(86_400);
        assert_eq!(world.live().len(), 3);
    }
    add_room(&world, 1);
    assert_eq!(world.live().len(), 4);
}

#[test]
fn an_update_goes_on_from_its_step_without_asking_again() {
    let steps = |it: &mut Group| it.update.steps = vec![Step::Percent(25), Step::Approval, Step::Percent(75)];
    let world = machine_with_room(5);
    world.roll_out(job("a", 4, |_| {}));
    world.submit(larger(4, steps));
    world.report_undecided(Healthy);
    world.deployments().promote(world.deployment().id).unwrap();
    fail_for_lack_of_room(&world);
    assert_eq!(world.picture(), "0@v1+ 1@v0+ 2@v0+ 3@v0+");

    add_room(&world, 9);
    let step = world.deployment().groups[0].step.clone().unwrap();
    assert_eq!((&*world.picture(), step.number, step.traffic_percent), ("0@v1+ 1@v1 2@v0+ 3@v0+", 3, 75));
    while world.report_undecided(Healthy) > 0 {}
    assert_eq!((&*world.picture(), world.status()), ("0@v1+ 1@v1+ 2@v1+ 3@v1+", Successful));
}

#[test]
fn canaries_start_again_only_when_all_of_them_fit() {
    let world = machine_with_room(3);
    world.roll_out(job("a", 2, |_| {}));
    world.submit(job("b", 2, |it| it.update.canary = 2));
    fail_for_lack_of_room(&world);
    let failed = world.deployment();
    world.pass(3000);
    assert_eq!((&*world.picture(), world.deployment().id), ("0@v0+ 1@v0+", failed.id));
    assert_eq!(world.jobs().get(JOB).unwrap().shortfalls[0].unplaced, 2, "a pool must keep room for both");

    add_room(&world, 1);
    world.report_undecided(Healthy);
    assert!(world.deployment().needs_promotion);
    world.deployments().promote(world.deployment().id).unwrap();
    assert_eq!((&*world.picture(), world.status()), ("0@v1+ 1@v1+", Successful));
}

#[test]
fn what_came_back_on_the_stable_version_is_replaced_through_the_gates() {
    let world = machine_with_room(1);
    world.roll_out(job("a", 1, |_| {}));
    world.jobs().stop(JOB).unwrap();
    world.submit(larger(1, |it| it.update.canary = 1));
    add_room(&world, 2);
    world.machines().set_down("m1").unwrap();
    fail_for_lack_of_room(&world);
    assert_eq!(world.picture(), "0@v0");
    world.report_undecided(Healthy);

    add_room(&world, 9);
    assert_eq!(world.picture(), "0@v0+ 0@v2c");
    world.report_undecided(Healthy);
    world.deployments().promote(world.deployment().id).unwrap();
    while world.report_undecided(Healthy) > 0 {}
    assert_eq!((&*world.picture(), world.status()), ("0@v2+", Successful));
}

#[test]
fn canaries_that_do_not_all_fit_keep_no_room_from_another_group() {
    let world = machine_with_room(1);
    world.roll_out(job("a", 1, |_| {}));
    world.submit(with_group(job("b", 3, |it| it.update.canary = 3), "worker", |it| it.count = 1));
    fail_for_lack_of_room(&world);
    add_room(&world, 1);
    world.report_undecided(Healthy);
    assert_eq!(Vec::from_iter(world.live().into_iter().map(|it| it.group)), ["web", "worker"]);
}

#[test]
fn a_group_that_waited_for_the_cramped_one_follows_it() {
    let world = machine_with_room(0);
    world.submit(with_group(job("a", 1, |_| {}), "worker", |it| it.update.after = vec!["web".into()]));
    fail_for_lack_of_room(&world);
    add_room(&world, 2);
    assert_eq!(world.picture(), "0@v0");
    while world.report_undecided(Healthy) > 0 {}
    assert_eq!((&*world.picture(), world.status()), ("0@v0+ 0@v0+", Successful));
}

#[test]
fn an_update_that_was_reverted_is_not_carried_on() {
    let world = machine_with_room(2);
    world.roll_out(job("a", 2, |_| {}));
    world.submit(larger(2, |it| it.update.auto_revert = true));
    world.pass(PAST_THE_DEADLINE);
    add_room(&world, 9);
    world.report_undecided(Healthy);
    assert_eq!(world.picture(), "0@v2+ 1@v2+");
}

#[test]
fn a_version_that_was_unhealthy_or_given_up_is_not_spread_and_the_stable_one_fills_in() {
    type Ending = fn(&World);
    let endings: [(Ending, &str); 2] = [
        (|it| it.judge(it.id(2, 1), Unhealthy), "0@v0+ 1@v0+ 2@v1- 3@v0"),
        (|it| _ = it.deployments().fail(it.deployment().id).unwrap(), "0@v0+ 1@v0+ 2@v1 3@v0"),
    ];
    for (end, picture) in endings {
        let world = machine_with_room(3);
        world.roll_out(job("a", 2, |_| {}));
        world.submit(job("b", 4, |_| {}));
        end(&world);
        world.pass(PAST_THE_DEADLINE);
        add_room(&world, 9);
        assert_eq!((&*world.picture(), world.status()), (picture, Failed));
    }
}

#[test]
fn without_a_stable_version_only_the_groups_that_are_well_are_filled() {
    let world = machine_with_room(1);
    world.submit(with_group(job("a", 2, |_| {}), "worker", |_| {}));
    world.report_undecided(Unhealthy);
    world.pass(PAST_THE_DEADLINE);
    add_room(&world, 9);
    let groups = Vec::from_iter(world.live().into_iter().map(|it| it.group));
    assert_eq!((groups.join(" "), world.status()), ("web worker worker".into(), Failed));
}

#[test]
fn after_a_failure_a_healthy_allocation_comes_back_on_its_own_version() {
    let world = World::new();
    world.roll_out(job("a", 3, |_| {}));
    world.submit(job("b", 3, |_| {}));
    world.report_undecided(Healthy);
    world.judge(world.id(1, 1), Unhealthy);
    world.deployments().fail(world.deployment().id).unwrap();
    world.live().iter().for_each(|it| world.crash(it.id));
    world.pass(30);
    assert_eq!(world.picture(), "0@v1 2@v0");

    // The new version has not come up again in that place, so the stable one is tried.
    world.crash(world.id(0, 1));
    world.pass(60);
    assert_eq!(world.picture(), "0@v0 2@v0");
}

#[test]
fn an_update_in_place_does_not_forget_that_an_allocation_was_healthy() {
    let world = World::new();
    world.roll_out(job("a", 2, |_| {}));
    world.submit(job("a", 2, |it| it.update.min_healthy_time = seconds(1)));
    world.deployments().fail(world.deployment().id).unwrap();
    for _ in 0..3 {
        world.live().iter().for_each(|it| world.crash(it.id));
        world.pass(3600);
        world.jobs().evaluate(JOB).unwrap();
        assert_eq!(world.picture(), "0@v1 1@v1");
    }
}
