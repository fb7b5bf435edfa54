//! Versions, scaling, reverting by hand, stopping, purging, and what is collected afterwards.

use std::sync::Arc;

use fleetcore::DeploymentStatus::{Running, Successful};
use fleetcore::providers::SimulatedRunner;
use fleetcore::{
    AllocationId, Assignment, Call, ClientStatus, Engine, Error, EventKind, Filter, Interest, JobStatus,
    PortError, Progress, Removed, Report, Runner, Topic, Trigger,
};
use parking_lot::Mutex;
use serde_json::json;

use crate::world::{JOB, World, job, refusal, seconds};

/// The retained versions, newest first, with `*` on the stable ones.
fn versions(world: &World) -> String {
    let versions = world.jobs().versions(JOB).unwrap();
    let draw = versions.iter().map(|it| format!("{}{}", it.version, if it.stable { "*" } else { "" }));
    draw.collect::<Vec<_>>().join(" ")
}

/// How many records there are of any kind that hosts see.
fn records(world: &World) -> usize {
    let events = world.changes(0, 10_000).unwrap().events;
    events.iter().filter(|it| !matches!(it.kind, EventKind::Removed(_) | EventKind::Machine(_))).count()
}

#[test]
fn an_unchanged_job_gets_an_evaluation_and_no_version() {
    let world = World::new();
    world.roll_out(job("a", 2, |_| {}));
    let deployment = world.deployment();
    let commit = world.jobs().submit(job("a", 2, |_| {})).unwrap();
    assert_eq!((commit.job_version, commit.evaluation.is_some()), (Some(0), true));
    assert_eq!((world.deployment(), versions(&world).as_str()), (deployment, "0*"));
}

#[test]
fn six_versions_are_kept_and_the_newest_stable_one_is_spared() {
    let world = World::new();
    for number in 0..2 {
        world.roll_out(job(&number.to_string(), 2, |_| {}));
    }
    for number in 2..10 {
        world.submit(job(&number.to_string(), 2, |_| {}));
    }
    assert_eq!(versions(&world), "9 8 7 6 5 1*");
    assert_eq!(refusal(world.jobs().revert(JOB, 0)), "job \"app\" has no version 0");
}

#[test]
fn scaling_pushes_no_release_out() {
    let world = World::new();
    let scale = |count| {
        world.jobs().scale(JOB, "web", count).unwrap();
        world.report_undecided(fleetcore::Health::Healthy);
    };
    world.roll_out(job("a", 2, |_| {}));
    (3..6).for_each(scale);
    world.roll_out(job("b", 2, |_| {}));
    (3..20).for_each(scale);
    world.roll_out(job("b", 3, |_| {}));
    assert_eq!(versions(&world), "22* 21* 20* 19* 18* 17* 4* 3* 0*");
    world.jobs().revert(JOB, 0).unwrap();
}

#[test]
fn the_number_of_retained_releases_is_a_setting() {
    let with = |number| fleetcore::Engine::builder().configure(|it| it.retained_versions = number);
    for (number, kept) in [(1, "9* 8*"), (2, "9* 8* 7* 6*"), (9, "9* 8* 7* 6* 5* 4* 3* 2* 1* 0*")] {
        let world = World::with(with(number), &[9]);
        for version in 0..10 {
            world.roll_out(job(&(version / 2).to_string(), 1 + version % 2, |_| {}));
        }
        assert_eq!(versions(&world), kept);
    }
    assert_eq!(refusal(with(0).open()), "retained_versions must be from 1 to 1000");
}

#[test]
fn scaling_places_all_at_once_and_stops_the_highest() {
    let world = World::new();
    world.roll_out(job("a", 2, |_| {}));
    let commit = world.jobs().scale(JOB, "web", 5).unwrap();
    assert_eq!(world.evaluations().get(commit.evaluation.unwrap()).unwrap().trigger, Trigger::JobScaling);
    assert_eq!((world.picture().as_str(), versions(&world).as_str()), ("0@v1 1@v1 2@v1 3@v1 4@v1", "1* 0*"));
    assert_eq!(refusal(world.jobs().scale(JOB, "web", 1)), "job scaling blocked due to active deployment");
    world.report_undecided(fleetcore::Health::Healthy);
    let highest = world.id(4, 1);
    world.jobs().scale(JOB, "web", 3).unwrap();
    assert_eq!(world.picture(), "0@v2 1@v2 2@v2");
    assert_eq!(world.allocation(highest).desired_description, "alloc not needed due to job update");
}

#[test]
fn scaling_refuses_an_unknown_group_and_a_count_past_the_limit() {
    let world = World::new();
    world.roll_out(job("a", 1, |_| {}));
    assert_eq!(refusal(world.jobs().scale(JOB, "wbe", 1)), "job \"app\" has no group \"wbe\"");
    assert!(matches!(world.jobs().scale(JOB, "web", u32::MAX), Err(Error::Document(_))));
    assert_eq!(world.version(), 0);
}

fn bounded(count: u32, bounds: serde_json::Value) -> fleetcore::Job {
    job("a", count, |it| _ = it.extra.insert("Scaling".into(), bounds.clone()))
}

#[test]
fn a_scaling_block_bounds_the_count_and_every_scale() {
    let (world, bounds) = (World::new(), json!({"Min": 2, "Max": 3, "Enabled": false}));
    let (low, high) = ("count 1 is less than the scaling min 2", "count 4 is greater than the scaling max 3");
    assert!(refusal(world.jobs().submit(bounded(1, bounds.clone()))).contains(low));
    assert!(refusal(world.jobs().submit(bounded(4, bounds.clone()))).contains(high));
    assert!(refusal(world.jobs().submit(bounded(2, json!({"Max": "3"})))).contains("max must be a whole"));
    world.roll_out(bounded(2, bounds));
    assert!(refusal(world.jobs().scale(JOB, "web", 1)).contains(low));
    assert!(refusal(world.jobs().scale(JOB, "web", 4)).contains(high));
    world.jobs().scale(JOB, "web", 3).unwrap();
    assert_eq!((world.version(), world.live().len()), (1, 3));
}

#[test]
fn a_stored_job_outside_its_bounds_runs_on_and_is_scaled_into_them() {
    let world = World::new();
    world.roll_out(bounded(4, json!({"Max": 777})));
    let export = world.export().unwrap().replace("\"Max\":777", "\"Max\":2");
    let world = World::with(Engine::builder().import(export), &[]);
    assert_eq!(world.live().len(), 4);
    assert!(refusal(world.jobs().scale(JOB, "web", 3)).contains("scaling max 2"));
    world.jobs().scale(JOB, "web", 2).unwrap();
    assert_eq!(world.live().len(), 2);
}

#[test]
fn a_revert_by_hand_starts_unstable_and_has_canaries() {
    let world = World::new();
    world.roll_out(job("a", 2, |it| it.update.canary = 1));
    world.roll_out(job("b", 2, |_| {}));
    assert_eq!(refusal(world.jobs().revert(JOB, 1)), "can't revert to current version");
    let commit = world.jobs().revert(JOB, 0).unwrap();
    assert_eq!((commit.job_version, commit.reverted_to), (Some(2), Some(0)));
    assert_eq!((versions(&world).as_str(), world.picture().as_str()), ("2 1* 0*", "0@v1+ 0@v2c 1@v1+"));
}

#[test]
fn a_job_is_pending_then_running_then_dead_and_can_start_again() {
    let world = World::with(Engine::builder(), &[]);
    let status = || world.jobs().get(JOB).unwrap().status;
    world.submit(job("a", 2, |_| {}));
    assert_eq!(status(), JobStatus::Pending);
    world.machines().register("m0", crate::world::profile(1)).unwrap();
    assert_eq!(status(), JobStatus::Running);
    world.jobs().stop(JOB).unwrap();
    assert_eq!((status(), world.version(), world.picture().as_str()), (JobStatus::Dead, 1, ""));
    assert_eq!(world.jobs().get(JOB).unwrap().shortfalls, []);
    world.submit(job("a", 1, |_| {}));
    assert_eq!((world.picture().as_str(), world.status()), ("0@v2", Running));
}

#[test]
fn a_purge_leaves_nothing_behind() {
    let world = World::with(Engine::builder(), &[2]);
    world.roll_out(job("a", 2, |_| {}));
    world.submit(job("b", 3, |_| {}));
    world.crash(world.id(1, 0));
    let events = world.subscribe(Interest::topics([Topic::Jobs])).unwrap();
    world.jobs().purge(JOB).unwrap();
    assert_eq!(events.try_next().unwrap().unwrap().kind, EventKind::Removed(Removed::Job(JOB.into())));
    assert_eq!(refusal(world.jobs().get(JOB)), "unknown job \"app\"");
    assert_eq!((records(&world), world.machines().get("m0").unwrap().allocations), (0, 0));
    world.pass(10_000);
    assert_eq!(records(&world), 0);
}

/// Never finishes a stop by itself, and notes those that it was asked for.
#[derive(Clone, Default)]
struct SlowToStop(Arc<Mutex<Vec<AllocationId>>>);

impl Runner for SlowToStop {
    fn start(&self, _: &dyn Call, _: &Assignment) -> Result<Progress, PortError> {
        Ok(Progress::Done)
    }

    fn stop(&self, _: &dyn Call, assignment: &Assignment) -> Result<Progress, PortError> {
        self.0.lock().push(assignment.allocation.id);
        Ok(Progress::Pending)
    }
}

#[test]
fn a_purged_job_waits_for_its_runner_beside_a_successor_of_the_same_name() {
    let runner = SlowToStop::default();
    let world = World::with(Engine::builder().runner(runner.clone()), &[2]);
    world.roll_out(job("a", 2, |_| {}));
    world.pass(1);
    let old = [world.id(0, 0), world.id(1, 0)];
    world.jobs().purge(JOB).unwrap();
    world.roll_out(job("b", 2, |_| {}));
    world.pass(10_000);
    assert_eq!(*runner.0.lock(), old);
    assert_eq!(old.map(|id| world.allocation(id).status), [ClientStatus::Running; 2]);
    assert_eq!(world.jobs().list(Filter::all()).unwrap().items.len(), 1);

    let events = world.subscribe(Interest::topics([Topic::Jobs])).unwrap();
    for id in old.into_iter().rev() {
        world.report(Report::new(id).status(ClientStatus::Complete));
    }
    assert_eq!(world.allocations().list(Filter::all()).unwrap().items, world.live());
    assert_eq!(events.try_next(), Ok(None));
    assert_eq!((world.picture().as_str(), world.status()), ("0@v0+ 1@v0+", Successful));
}

#[test]
fn ended_records_go_after_the_retention_except_the_newest_deployment() {
    let world = World::new();
    world.roll_out(job("a", 1, |_| {}));
    let (allocation, deployment) = (world.id(0, 0), world.deployment().id);
    world.roll_out(job("b", 1, |_| {}));
    let known = || (world.allocations().get(allocation).is_ok(), world.deployments().get(deployment).is_ok());
    world.pass(3599);
    assert_eq!(known(), (true, true));
    world.pass(1);
    assert_eq!((known(), world.all_evaluations(), world.status()), ((false, false), vec![], Successful));
}

#[test]
fn the_number_of_records_levels_off_under_endless_rollouts() {
    let builder = || Engine::builder().configure(|it| it.retention = seconds(100));
    for builder in [builder(), builder().runner(SimulatedRunner::new())] {
        let world = World::with(builder, &[10]);
        let mut counts = Vec::new();
        for round in 0..90 {
            world.roll_out(job(&round.to_string(), 3, |it| it.update.canary = 1));
            match round % 3 {
                1 => _ = world.deployments().promote(world.deployment().id).unwrap(),
                2 => _ = world.deployments().fail(world.deployment().id).unwrap(),
                _ => {}
            }
            world.pass(20);
            counts.push(records(&world));
        }
        assert_eq!(counts[30..60].iter().max(), counts[60..].iter().max(), "{counts:?}");
    }
}
