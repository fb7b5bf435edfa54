//! The faults that the simulator has found, each as the shortest story that shows it.

use std::collections::VecDeque;
use std::sync::Arc;

use fleetcore::providers::MemoryJournal;
use fleetcore::*;
use parking_lot::Mutex;

use crate::applications::rig;
use crate::world::{JOB, World, job, profile, with_group};

/// A runner whose stops give the answers in its script, and then succeed.
#[derive(Clone, Default)]
struct Scripted {
    answers: Arc<Mutex<VecDeque<Result<Progress, PortError>>>>,
    stops: Arc<Mutex<Vec<AllocationId>>>,
}

impl Runner for Scripted {
    fn start(&self, _: &dyn Call, _: &Assignment) -> Result<Progress, PortError> {
        Ok(Progress::Done)
    }

    fn stop(&self, _: &dyn Call, assignment: &Assignment) -> Result<Progress, PortError> {
        self.stops.lock().push(assignment.allocation.id);
        self.answers.lock().pop_front().unwrap_or(Ok(Progress::Done))
    }
}

impl Scripted {
    fn builder(&self) -> Builder {
        Engine::builder().runner(self.clone()).configure(|it| it.retention = Default::default())
    }
}

/// Runs one allocation and has it lost with its machine. The runner has not heard of that yet.
fn lose_one(world: &World) -> AllocationId {
    world.roll_out(job("a", 1, |_| {}));
    world.pass(0);
    let lost = world.live().remove(0);
    world.machines().set_down(lost.machine).unwrap();
    lost.id
}

#[test]
fn a_lost_allocation_is_stopped_after_a_reopening_although_it_was_replaced() {
    let (runner, journal) = (Scripted::default(), MemoryJournal::new());
    let lost = lose_one(&World::with(runner.builder().journal(journal.clone()), &[1, 1]));
    for _ in 0..2 {
        World::with(runner.builder().journal(journal.clone()), &[]).pass(0);
        assert_eq!(*runner.stops.lock(), [lost]);
    }
}

#[test]
fn the_stop_of_a_lost_allocation_is_repeated_until_it_is_done_or_for_about_an_hour() {
    let busy = Err(PortError::Failed("busy".into()));
    for (answers, stops) in [(vec![busy.clone(), Ok(Progress::Pending)], 3), (vec![busy; 100], 60)] {
        let runner = Scripted::default();
        runner.answers.lock().extend(answers);
        let world = World::with(runner.builder(), &[1, 1]);
        let lost = lose_one(&world);
        world.pass(2 * 3600);
        assert_eq!(*runner.stops.lock(), vec![lost; stops]);
        assert!(matches!(world.allocations().get(lost), Err(Error::NotFound(_))));
    }
}

#[test]
fn subscribers_hear_that_a_deployment_no_longer_needs_promotion_when_its_canary_dies() {
    let world = World::new();
    for revision in ["a", "b"] {
        world.roll_out(job(revision, 2, |group| group.update.canary = 1));
    }
    assert!(world.deployment().needs_promotion);
    let events = world.subscribe(Interest::topics([Topic::Deployments])).unwrap();
    world.report(Report::new(world.id(0, 1)).status(ClientStatus::Failed));
    assert!(!world.deployment().needs_promotion);
    let event = events.try_next().unwrap().map(|event| event.kind);
    assert_eq!(event, Some(EventKind::Deployment(world.deployment())));
}

#[test]
fn a_group_outside_its_jobs_deployment_is_rescheduled_meanwhile() {
    let world = World::new();
    let mut both = job("a", 1, |_| {});
    let mut unpaced = both.groups[0].clone();
    (unpaced.name, unpaced.update.max_parallel) = ("api".into(), 0);
    both.groups.push(unpaced);
    world.jobs().submit(both).unwrap();
    let failed = world.live().remove(0);
    world.report(Report::new(failed.id).status(ClientStatus::Failed));
    world.pass(30);
    assert_eq!(world.deployment().status, DeploymentStatus::Running);
    let replacement = world.live().remove(0);
    assert_eq!((replacement.group.as_str(), replacement.previous), ("api", Some(failed.id)));
}

#[test]
fn allocations_updated_in_place_do_not_keep_a_rollout_waiting_for_a_canary_that_never_comes() {
    // With room for two, the canary fits nowhere. With room for three, it is never healthy.
    for room in [2, 3] {
        let world = World::with(Engine::builder(), &[room]);
        world.roll_out(job("a", 2, |_| {}));
        world.jobs().submit(job("b", 2, |_| {})).unwrap();
        let in_place = world.id(0, 1);
        world.jobs().submit(job("b", 2, |group| group.update.canary = 1)).unwrap();
        world.report(Report::new(in_place).health(Health::Healthy));
        assert_eq!(world.deployment().groups[0].healthy, 1);
        world.pass(600);
        assert_eq!(world.deployment().description, "Failed due to progress deadline", "room for {room}");
    }
}

#[test]
fn a_reschedule_that_waits_for_room_survives_the_clock_being_set_back() {
    let journal = MemoryJournal::new();
    let world = World::with(Engine::builder().journal(journal.clone()), &[1]);
    world.roll_out(job("a", 1, |_| {}));
    world.machines().cordon("m0").unwrap();
    world.report(Report::new(world.id(0, 0)).status(ClientStatus::Failed));
    world.pass(60);
    assert_eq!(world.jobs().get(JOB).unwrap().shortfalls.len(), 1);

    // The new engine's clock starts where the old one's did.
    let world = World::with(Engine::builder().journal(journal), &[]);
    world.machines().uncordon("m0").unwrap();
    world.pass(60);
    assert_eq!(world.picture(), "0@v0");
}

#[test]
fn subscribers_hear_of_a_jobs_second_deployment_of_one_version() {
    let world = World::with(Engine::builder().configure(|it| it.retention = Default::default()), &[1]);
    world.roll_out(job("a", 1, |_| {}));
    let first = world.deployment().id;
    world.machines().cordon("m0").unwrap();
    world.report(Report::new(world.id(0, 0)).status(ClientStatus::Complete));
    let events = world.subscribe(Interest::topics([Topic::Jobs])).unwrap();
    world.jobs().submit(job("a", 1, |_| {})).unwrap();
    assert_ne!(world.deployment().id, first);
    let event = events.try_next().unwrap().map(|event| event.kind);
    assert_eq!(event, Some(EventKind::Job(world.jobs().get(JOB).unwrap())));
}

#[test]
fn an_application_that_is_deployed_again_around_a_restart_inherits_no_route() {
    let journal = MemoryJournal::new();
    let open = |cluster| World::with(Engine::builder().journal(journal.clone()).cluster(cluster), &[]);
    let shop = || application::Definition::new("shop").spec(workload::Spec::Pod("spec".into()));
    let world = open(rig::Scripted::default());
    world.applications().deploy(shop()).unwrap();
    world.pass(1);
    world.applications().remove("shop").unwrap();
    world.applications().deploy(shop()).unwrap();
    for expected in [&["unexpose shop", "delete shop", "ensure shop 1"][..], &["ensure shop 1"]] {
        let cluster = rig::Scripted::default();
        open(cluster.clone()).pass(1);
        assert_eq!(Vec::from_iter(cluster.0.lock().calls.iter().filter(|it| it.contains("shop"))), expected);
    }
}

#[test]
fn the_last_pod_of_a_removed_application_gives_its_successor_no_unit() {
    for reopens in [false, true] {
        let (cluster, journal) = (rig::Scripted::default(), MemoryJournal::new());
        let open = || World::with(Engine::builder().cluster(cluster.clone()).journal(journal.clone()), &[]);
        let mut world = open();
        let shop = || application::Definition::new("shop").scale(0);
        world.applications().deploy(shop()).unwrap();
        world.applications().remove("shop").unwrap();
        if reopens {
            world.pass(1);
            drop(world);
            world = open();
        }
        world.applications().deploy(shop()).unwrap();
        world.pass(1);
        let seen =
            serde_json::json!({"application": {"application": "shop", "pods": [{"provider_id": "shop-0"}]}});
        cluster.send(vec![rig::from(seen)]);
        world.pass(1);
        assert_eq!(world.applications().units("shop").unwrap(), []);
    }
}

#[test]
fn canaries_that_waited_for_room_are_placed_although_all_that_they_were_to_replace_is_lost() {
    let world = World::with(Engine::builder(), &[1]);
    world.roll_out(job("a", 1, |_| {}));
    world.submit(job("b", 1, |it| (it.update.canary, it.update.progress_deadline) = (1, Default::default())));
    world.machines().set_down("m0").unwrap();
    world.machines().register("m1", profile(2)).unwrap();
    assert_eq!(world.picture(), "0@v0 0@v1c");
}

#[test]
fn a_promoted_group_that_has_no_canary_left_does_not_hold_up_the_promotion_of_another() {
    let canary: fn(&mut job::Group) = |it| it.update.after = vec!["web".into()];
    let step: fn(&mut job::Group) = |it| {
        it.update.canary = 0;
        it.update.steps = vec![job::Step::Bake(std::time::Duration::from_secs(60))];
    };
    for follows in [canary, step] {
        let world = World::with(Engine::builder(), &[9]);
        let both = |revision| with_group(job(revision, 1, |it| it.update.canary = 1), "api", follows);
        world.roll_out(both("a"));
        world.roll_out(both("b"));
        let id = world.deployment().id;
        world.deployments().promote(id).unwrap();
        let promoted = world.live().into_iter().find(|it| it.group == "web").unwrap();
        world.allocations().replace(promoted.id).unwrap();
        for _ in 0..2 {
            assert_eq!(world.status(), DeploymentStatus::Running);
            world.report_undecided(Health::Healthy);
        }
        world.deployments().promote(id).unwrap();
        world.report_undecided(Health::Healthy);
        assert_eq!(world.status(), DeploymentStatus::Successful);
    }
}

#[test]
fn a_replacement_that_dies_after_its_verdict_still_counts_towards_the_surge() {
    let world = World::new();
    let surging = |revision| job(revision, 3, |it| it.update.max_surge = 1);
    world.roll_out(surging("a"));
    world.submit(surging("b"));
    let (rollout, first) = (world.deployment().id, world.id(0, 1));
    world.deployments().pause(rollout).unwrap();
    world.judge(first, Health::Healthy);
    world.crash(first);
    world.deployments().resume(rollout).unwrap();
    world.pass(60);
    assert_eq!(world.picture(), "0@v0+ 0@v1 1@v0+ 2@v0+");
}

#[test]
fn an_allocation_that_dies_just_before_its_deployment_succeeds_is_rescheduled() {
    let window = |it: &mut Settings| it.evaluation_window = std::time::Duration::from_secs(1);
    let world = World::with(Engine::builder().configure(window), &[9]);
    let tuned = |parallel| job("a", 2, |it| it.update.max_parallel = parallel);
    world.roll_out(tuned(1));
    world.pass(1);
    // The failed one takes no part, so the deployment wants one healthy allocation, and then gets two.
    world.crash(world.id(0, 0));
    world.submit(tuned(2));
    world.pass(60);
    assert_eq!((world.deployment().groups[0].desired_total, world.report_undecided(Health::Healthy)), (1, 2));
    world.crash(world.id(1, 1));
    assert_eq!(world.status(), DeploymentStatus::Successful);
    world.pass(60);
    assert_eq!(world.picture(), "0@v1+ 1@v1");
}

#[test]
fn a_deployment_ends_although_its_last_work_was_in_an_unpaced_group_that_ails() {
    let world = World::with(Engine::builder(), &[1]);
    world.roll_out(with_group(job("a", 1, |it| it.update.max_parallel = 0), "api", |it| {
        it.update.max_parallel = 1
    }));
    world.machines().register("m1", profile(1)).unwrap();
    assert_eq!(world.status(), DeploymentStatus::Running);
    world.report_undecided(Health::Unhealthy);
    assert_eq!(world.status(), DeploymentStatus::Successful);
}

#[test]
fn a_deployment_with_its_count_fails_if_an_unhealthy_allocation_holds_up_the_rest() {
    let world = World::with(Engine::builder(), &[9]);
    let paced = |revision, parallel| job(revision, 4, |it| it.update.max_parallel = parallel);
    world.roll_out(paced("a", 2));
    world.submit(paced("b", 2));
    // The failed ones take no part, so the deployment wants two, and their replacements give it those.
    (0..2).for_each(|index| world.crash(world.id(index, 1)));
    world.submit(paced("b", 1));
    world.pass(60);
    (0..2).for_each(|index| world.judge(world.id(index, 2), Health::Healthy));
    world.report_undecided(Health::Unhealthy);
    let group = &world.deployment().groups[0];
    assert_eq!((group.desired_total, group.healthy, group.unhealthy), (2, 2, 1), "{}", world.picture());
    world.pass(3600);
    assert_eq!(world.status(), DeploymentStatus::Failed);
}

#[test]
fn a_group_waits_for_one_whose_only_old_allocation_has_just_begun_to_move() {
    let world = World::with(Engine::builder(), &[1, 1]);
    let ordered = |count, parallel| {
        with_group(job("a", count, |it| it.update.max_parallel = parallel), "api", |it| {
            (it.count, it.update.after) = (1, vec!["web".into()]);
        })
    };
    world.roll_out(ordered(1, 1));
    let only = |group: &str| world.live().into_iter().find(|it| it.group == group).unwrap();
    let web = only("web");
    // The group is two short, which holds the drain until the next version wants one again.
    world.roll_out(ordered(3, 1));
    world.machines().drain(web.machine.clone(), None).unwrap();
    assert!(!world.allocation(web.id).migrate);
    let before = only("api").job_version;
    world.submit(ordered(1, 2));
    assert!(world.allocation(web.id).migrate);
    assert_eq!(world.deployment().group("api").unwrap().waits_for, ["web"]);
    assert_eq!(only("api").job_version, before);
}

#[test]
fn a_deployment_that_is_carried_on_fails_if_its_canary_finds_no_room() {
    let world = World::with(Engine::builder(), &[4]);
    let ordered = |revision, size| {
        with_group(job(revision, 1, |_| {}), "api", |it| {
            it.tasks[0].resources.memory_mib *= size;
            (it.count, it.update.canary, it.update.after) = (3, 1, vec!["web".into()]);
        })
    };
    world.roll_out(ordered("a", 1));
    world.jobs().stop(JOB).unwrap();
    world.report_stops();
    world.roll_out(ordered("b", 2));
    let first = world.deployment().id;
    // The rest of the room goes to the stable version, so the next deployment needs a canary.
    world.pass(600);
    let next = world.deployment();
    assert!(next.id > first && next.group("api").unwrap().awaits_promotion(), "{next:?}");
    world.report_undecided(Health::Healthy);
    world.pass(3600);
    assert_eq!(world.deployments().get(next.id).unwrap().status, DeploymentStatus::Failed);
}

#[test]
fn lost_allocations_wait_behind_the_canary_that_a_group_needs_once_an_old_one_is_back() {
    let world = World::with(Engine::builder(), &[3]);
    world.roll_out(job("a", 3, |_| {}));
    world.machines().set_down("m0").unwrap();
    world.submit(job("b", 3, |it| (it.tasks[0].resources.memory_mib, it.update.canary) = (600, 1)));
    world.pass(600);
    world.machines().register("small", profile(1)).unwrap();
    assert_eq!(world.picture(), "0@v0");
    world.machines().register("large", profile(100)).unwrap();
    assert_eq!(world.picture(), "0@v0 0@v1c 1@v0 2@v0");
}

#[test]
fn scaling_carries_an_unfinished_revert_on_without_canaries() {
    let world = World::new();
    let careful = |revision| job(revision, 3, |it| (it.update.canary, it.update.auto_revert) = (1, true));
    world.roll_out(careful("a"));
    world.roll_out(careful("b"));
    world.deployments().promote(world.deployment().id).unwrap();
    world.report_undecided(Health::Healthy);
    world.deployments().fail(world.deployment().id).unwrap();
    world.deployments().fail(world.deployment().id).unwrap();
    assert!(world.live().iter().any(|it| it.job_version == 1), "{}", world.picture());

    world.jobs().scale(JOB, "web", 4).unwrap();
    while world.report_undecided(Health::Healthy) > 0 {}
    assert_eq!(world.picture(), "0@v3+ 1@v3+ 2@v3+ 3@v3+");
    assert_eq!(world.status(), DeploymentStatus::Successful);
}
