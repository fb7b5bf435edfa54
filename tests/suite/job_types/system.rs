use fleetcore::job::{Constraint, Group};
use fleetcore::{ClientStatus, DeploymentStatus, Engine, Health, Job, JobStatus, JobType};

use crate::world::{JOB, World, profile, seconds, typed};

fn system(revision: &str, edit: impl FnOnce(&mut Group)) -> Job {
    typed(JobType::System, JOB, revision, 1, edit)
}

fn not_on(machine: &str) -> impl FnOnce(&mut Group) {
    let constraint = Constraint::new("${node.unique.id}", "!=", machine);
    |group| group.constraints.push(constraint)
}

/// The live allocations by machine, as `v1c+`: version, `c` for a canary, and the verdict.
fn picture(world: &World) -> String {
    let mut live = world.live();
    live.sort_by_key(|it| it.machine.clone());
    assert!(live.iter().all(|it| it.index == 0) && live.windows(2).all(|it| it[0].machine != it[1].machine));
    let draw = |it: &fleetcore::Allocation| {
        let verdict =
            [(Health::Healthy, "+"), (Health::Unhealthy, "-")].into_iter().find(|(of, _)| *of == it.health);
        format!("v{}{}{}", it.job_version, if it.canary { "c" } else { "" }, verdict.map_or("", |it| it.1))
    };
    Vec::from_iter(live.iter().map(draw)).join(" ")
}

fn four() -> World {
    let world = World::with(Engine::builder(), &[2; 4]);
    world.roll_out(system("1", |_| {}));
    world
}

#[test]
fn every_machine_that_suits_gets_one_also_when_it_joins_or_returns() {
    let world = World::new();
    world.machines().cordon("m2").unwrap();
    world.submit(system("1", not_on("m1")));
    assert_eq!((world.machines_of(JOB), world.deployment().groups[0].desired_total), (vec!["m0".into()], 1));
    world.report_undecided(Health::Healthy);
    assert_eq!(world.status(), DeploymentStatus::Successful);

    world.machines().uncordon("m2").unwrap();
    world.machines().register("m3", profile(1)).unwrap();
    world.machines().cordon("m0").unwrap();
    assert_eq!(world.machines_of(JOB), ["m0", "m2", "m3"]);
    let lost = world.live().into_iter().find(|it| it.machine.as_str() == "m3").unwrap();
    world.machines().set_down("m3").unwrap();
    assert_eq!((world.allocation(lost.id).status, world.machines_of(JOB).len()), (ClientStatus::Lost, 2));
    assert!(world.summary().shortfalls.is_empty());
    world.machines().register("m3", profile(1)).unwrap();
    assert_eq!(world.machines_of(JOB), ["m0", "m2", "m3"]);

    let mut unsuitable = profile(1);
    unsuitable.drivers.clear();
    world.machines().register("m3", unsuitable).unwrap();
    assert_eq!(world.machines_of(JOB), ["m0", "m2"]);
    world.jobs().stop(JOB).unwrap();
    assert_eq!((world.picture(), world.summary().status), ("".into(), JobStatus::Dead));
}

#[test]
fn without_a_machine_it_runs_and_its_deployment_succeeds_empty() {
    let world = World::with(Engine::builder(), &[]);
    world.submit(system("1", |_| {}));
    assert_eq!((world.summary().status, world.status()), (JobStatus::Running, DeploymentStatus::Successful));
}

#[test]
fn a_full_machine_is_a_shortfall_until_it_has_room() {
    let world = World::with(Engine::builder(), &[1, 1, 1]);
    world.submit(typed(JobType::Batch, "other", "1", 2, |_| {}));
    world.submit(system("1", |_| {}));
    assert_eq!((world.machines_of(JOB), world.summary().shortfalls[0].unplaced), (vec!["m2".into()], 2));
    assert!(world.reasons(JOB)[0].starts_with("CPU ran out on 2 machines"), "{:?}", world.reasons(JOB));
    world.report_undecided(Health::Healthy);
    assert_eq!(
        (world.status(), world.deployment().groups[0].desired_total),
        (DeploymentStatus::Successful, 1)
    );
    world.jobs().stop("other").unwrap();
    world.report_undecided(Health::Healthy);
    assert_eq!((picture(&world), world.status()), ("v0+ v0+ v0+".into(), DeploymentStatus::Successful));
    assert!(world.summary().shortfalls.is_empty());
}

#[test]
fn it_takes_its_share_of_a_new_machine_before_work_of_any_priority() {
    let world = World::with(Engine::builder(), &[]);
    let mut urgent = typed(JobType::Service, "urgent", "1", 5, |_| {});
    urgent.priority = 100;
    world.submit(urgent);
    world.submit(system("1", |_| {}));
    world.machines().register("m0", profile(3)).unwrap();
    assert_eq!((world.machines_of(JOB).len(), world.machines_of("urgent").len()), (1, 2));
}

#[test]
fn an_update_replaces_in_place_at_its_pace() {
    let world = four();
    let paced = |group: &mut Group| group.update.max_parallel = 3;
    let dry_run = world.jobs().dry_run(system("2", paced)).unwrap();
    assert_eq!((dry_run.groups[0].replace, dry_run.groups[0].replacements[0].count), (4, 4));
    world.submit(system("2", paced));
    world.pass(60);
    assert_eq!(picture(&world), "v1 v1 v1 v0+");
    world.report_undecided(Health::Healthy);
    assert_eq!(picture(&world), "v1+ v1+ v1+ v1");
    world.report_undecided(Health::Healthy);
    assert_eq!(
        (world.status(), world.deployment().groups[0].desired_total),
        (DeploymentStatus::Successful, 4)
    );

    let ids = Vec::from_iter(world.live().iter().map(|it| it.id));
    world.roll_out(system("2", |_| {}));
    assert!(world.live().iter().map(|it| it.id).eq(ids));
    assert_eq!((world.deployment().job_version, world.status()), (2, DeploymentStatus::Successful));
    world.submit(system("3", |group| group.update.max_parallel = 0));
    assert_eq!((picture(&world), world.deployment().job_version), ("v3 v3 v3 v3".into(), 2));
}

#[test]
fn canaries_are_a_percentage_and_replace_their_machines_allocation() {
    for (canary, max_parallel, expected) in [(30, 4, "v1c v1c v0+ v0+"), (100, 1, "v1c v0+ v0+ v0+")] {
        let world = four();
        world.submit(system("2", |group| {
            (group.update.canary, group.update.max_parallel) = (canary, max_parallel)
        }));
        assert_eq!(picture(&world), expected);
        world.report_undecided(Health::Healthy);
        world.machines().register("m4", profile(1)).unwrap();
        assert!(
            world.deployment().needs_promotion && picture(&world).ends_with("v0+ v0"),
            "{}",
            picture(&world)
        );
        world.deployments().promote(world.deployment().id).unwrap();
        while world.report_undecided(Health::Healthy) > 0 {}
        assert_eq!(
            (picture(&world), world.status()),
            ("v1+ v1+ v1+ v1+ v1+".into(), DeploymentStatus::Successful)
        );
    }
}

#[test]
fn an_unhealthy_allocation_fails_the_deployment_at_once_and_a_fix_or_revert_rolls() {
    for auto_revert in [true, false] {
        let world = four();
        world.submit(system("2", |group| group.update.auto_revert = auto_revert));
        let failed = world.deployment().id;
        world.report_undecided(Health::Unhealthy);
        assert_eq!(world.deployments().get(failed).unwrap().status, DeploymentStatus::Failed);
        if !auto_revert {
            world.machines().register("m4", profile(1)).unwrap();
            assert_eq!(picture(&world), "v1- v0+ v0+ v0+ v0");
            world.submit(system("3", |_| {}));
        }
        while world.report_undecided(Health::Healthy) > 0 {}
        assert!(picture(&world).split(' ').all(|it| it == "v2+"), "{}", picture(&world));
        assert_eq!(world.status(), DeploymentStatus::Successful);
    }
}

#[test]
fn a_rollout_follows_the_machines_that_come_and_go() {
    let world = four();
    world.machines().cordon("m3").unwrap();
    world.submit(system("2", |_| {}));
    world.machines().set_down("m0").unwrap();
    world.machines().register("m4", profile(1)).unwrap();
    while world.report_undecided(Health::Healthy) > 0 {}
    assert_eq!((picture(&world), world.status()), ("v1+ v1+ v0+ v1+".into(), DeploymentStatus::Successful));
    world.machines().uncordon("m3").unwrap();
    world.report_undecided(Health::Healthy);
    assert_eq!((picture(&world), world.status()), ("v1+ v1+ v1+ v1+".into(), DeploymentStatus::Successful));
}

#[test]
fn a_machine_without_room_for_the_update_keeps_the_old_version_and_holds_up_no_other() {
    let world = World::with(Engine::builder(), &[1, 2, 2]);
    world.roll_out(system("1", |_| {}));
    world.roll_out(system("2", |group| group.tasks[0].resources.cpu_mhz = 200));
    assert_eq!((picture(&world), world.summary().shortfalls[0].unplaced), ("v0+ v1+ v1+".into(), 1));
    world.machines().register("m0", profile(2)).unwrap();
    world.report_undecided(Health::Healthy);
    assert_eq!((picture(&world), world.status()), ("v1+ v1+ v1+".into(), DeploymentStatus::Successful));
}

#[test]
fn a_new_constraint_stops_nothing_before_its_canaries_are_promoted() {
    let world = four();
    world.roll_out(system("2", |group| {
        group.update.canary = 1;
        not_on("m3")(group);
    }));
    assert_eq!(picture(&world), "v1c+ v0+ v0+ v0+");
    world.deployments().promote(world.deployment().id).unwrap();
    assert_eq!(world.machines_of(JOB), ["m0", "m1", "m2"]);
}

#[test]
fn a_failed_allocation_stays_until_the_job_is_evaluated_by_the_host() {
    let world = four();
    world.crash(world.live()[0].id);
    world.machines().register("m4", profile(1)).unwrap();
    world.pass(3600);
    assert_eq!(
        (world.live().len(), world.summary().failed, world.summary().status),
        (4, 1, JobStatus::Running)
    );
    world.submit(system("1", |_| {}));
    assert_eq!((world.live().len(), world.summary().failed, world.version()), (5, 0, 0));
}

#[test]
fn a_drain_stops_it_last_and_does_not_move_it() {
    let world = World::with(Engine::builder(), &[2]);
    world.roll_out(system("1", |_| {}));
    world.submit(typed(JobType::Batch, "other", "1", 1, |_| {}));
    world.machines().drain("m0", Some(seconds(10))).unwrap();
    world.pass(10);
    assert_eq!((world.machines_of(JOB).len(), world.machines_of("other").len()), (1, 0));
    world.report_stops();
    assert_eq!(world.picture(), "");
    world.report_stops();
    assert!(!world.machines().get("m0").unwrap().draining && world.summary().shortfalls.is_empty());
}

#[test]
fn a_distinct_property_limits_it_without_a_shortfall() {
    let world = World::new();
    let distinct = Constraint::new("${node.datacenter}", "distinct_property", "2");
    world.roll_out(system("1", |group| group.constraints.push(distinct)));
    assert_eq!((world.live().len(), world.status()), (2, DeploymentStatus::Successful));
    assert!(world.summary().shortfalls.is_empty());
    world.machines().set_down("m0").unwrap();
    assert_eq!(world.machines_of(JOB), ["m1", "m2"]);
}

#[test]
fn an_update_that_reached_no_machine_keeps_its_canaries_and_its_revert() {
    let (world, all) = (four(), ["m0", "m1", "m2", "m3"]);
    all.iter().for_each(|id| _ = world.machines().cordon(*id).unwrap());
    world.submit(system("2", |group| (group.update.canary, group.update.auto_revert) = (50, true)));
    all.iter().for_each(|id| _ = world.machines().uncordon(*id).unwrap());
    assert_eq!(picture(&world), "v1c v0+ v0+ v0+");
    world.report_undecided(Health::Unhealthy);
    assert_eq!(world.version(), 2);
}

#[test]
fn a_canary_whose_machine_goes_is_placed_on_another() {
    for is_drained in [false, true] {
        let world = four();
        world.submit(system("2", |group| group.update.canary = 1));
        world.report_undecided(Health::Healthy);
        assert_eq!(picture(&world), "v1c+ v0+ v0+ v0+");
        // A drain waits for the allocation that the canary replaced to stop.
        world.report_stops();
        let machines = world.machines();
        if is_drained { machines.drain("m0", None) } else { machines.set_down("m0") }.unwrap();
        assert_eq!(picture(&world), "v1c v0+ v0+");
    }
}
