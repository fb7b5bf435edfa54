//! A system job whose `disconnect` block has its allocations waited for.

use fleetcore::job::Disconnect;
use fleetcore::{DeploymentStatus, Engine, Health, Job, JobType, MachineId};

use crate::world::{JOB, World, profile, seconds, typed};

fn system(revision: &str, canary_percent: u32) -> Job {
    typed(JobType::System, JOB, revision, 1, |group| {
        group.set_disconnect(Disconnect::new(seconds(3600), true));
        group.update.canary = canary_percent;
    })
}

/// Of three machines, the one that was updated first has gone down without a verdict.
fn cut_off_in_mid_update(canary_percent: u32) -> (World, MachineId) {
    let world = World::new();
    world.roll_out(system("1", canary_percent));
    world.submit(system("2", canary_percent));
    let machine = world.allocation(world.id(0, 1)).machine;
    world.machines().set_down(&machine).unwrap();
    (world, machine)
}

fn prove_one_elsewhere(world: &World, machine: &MachineId) {
    let mut new = world.live();
    new.retain(|it| it.health == Health::Unset && it.machine != *machine);
    assert_eq!(new.len(), 1);
    world.judge(new[0].id, Health::Healthy);
}

#[test]
fn a_rollout_goes_on_and_ends_without_a_machine_that_is_cut_off() {
    for canary_percent in [0, 1] {
        let (world, machine) = cut_off_in_mid_update(canary_percent);
        prove_one_elsewhere(&world, &machine);
        if canary_percent > 0 {
            world.deployments().promote(world.deployment().id).unwrap();
        }
        prove_one_elsewhere(&world, &machine);
        let total = world.deployment().groups[0].desired_total;
        assert_eq!((world.status(), total), (DeploymentStatus::Successful, 2));
        world.machines().register(machine, profile(100)).unwrap();
        assert_eq!(Vec::from_iter(world.live().iter().map(|it| it.job_version)), [1; 3]);
        world.import_own_export();
    }
}

#[test]
fn a_machine_that_returns_in_time_must_prove_itself_too() {
    let (world, machine) = cut_off_in_mid_update(0);
    world.machines().register(machine.clone(), profile(100)).unwrap();
    prove_one_elsewhere(&world, &machine);
    assert_eq!(world.live().iter().filter(|it| it.job_version == 0).count(), 1);
    while world.report_undecided(Health::Healthy) > 0 {}
    let total = world.deployment().groups[0].desired_total;
    assert_eq!((world.status(), total), (DeploymentStatus::Successful, 3));
}

#[test]
fn an_evicted_singleton_is_placed_again_when_its_machine_is_back_and_has_stopped_it() {
    let world = World::with(Engine::builder(), &[1]);
    let policy = Disconnect::new(seconds(3600), false);
    world.roll_out(typed(JobType::System, JOB, "1", 1, |group| group.set_disconnect(policy)));
    let victim = world.id(0, 0);
    let mut urgent = typed(JobType::System, "urgent", "1", 1, |_| {});
    urgent.priority = 90;
    world.submit(urgent);
    world.machines().set_down("m0").unwrap();
    world.jobs().stop("urgent").unwrap();
    world.machines().register("m0", profile(1)).unwrap();
    world.jobs().evaluate(JOB).unwrap();
    assert_eq!(world.picture(), "");
    world.complete(victim);
    assert_eq!(world.machines_of(JOB), ["m0"]);
}
