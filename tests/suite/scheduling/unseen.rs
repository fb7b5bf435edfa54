//! Rollouts and drains whose allocations are on suspected machines.

use fleetcore::job::{HealthCheck, Step};
use fleetcore::{ClientStatus, DeploymentStatus, Health, Report};

use super::brake::{Fleet, beating};
use crate::world::{job, seconds};

/// Four machines with one allocation each, of which only `m3` is heard.
fn mostly_cut_off() -> Fleet {
    let mut fleet = Fleet::new(beating(), 4, 10);
    fleet.run(40, |it| it == 3);
    fleet
}

#[test]
fn an_update_replaces_nothing_until_its_allocations_are_in_sight() {
    for (max_parallel, max_surge) in [(1, 0), (0, 0), (1, 2)] {
        let mut fleet = mostly_cut_off();
        let before = fleet.live();
        fleet.submit(job("b", 4, |it| {
            (it.update.max_parallel, it.update.max_surge) = (max_parallel, max_surge)
        }));
        fleet.run(700, |it| it == 3);
        assert_eq!(fleet.live(), before);
        fleet.run(10, |_| true);
        while fleet.report_undecided(Health::Healthy) > 0 {}
        assert_eq!(fleet.picture(), "0@v1+ 1@v1+ 2@v1+ 3@v1+");
    }
}

#[test]
fn a_release_that_cannot_be_seen_is_not_reverted_and_has_its_full_time_afterwards() {
    for recovers in [true, false] {
        let mut fleet = Fleet::new(beating(), 4, 10);
        fleet.submit(job("b", 4, |group| {
            let update = &mut group.update;
            (update.health_check, update.max_parallel, update.auto_revert) =
                (HealthCheck::TaskStates, 4, true);
            (update.healthy_deadline, update.progress_deadline) = (seconds(60), seconds(100));
        }));
        let report = |fleet: &Fleet, status| {
            let task = fleetcore::TaskState::new("main", status);
            let running = |id| Report::new(id).status(ClientStatus::Running).task(task.clone());
            fleet.allocations().report(fleet.live().iter().map(|it| running(it.id)).collect()).unwrap();
        };
        report(&fleet, fleetcore::TaskStatus::Pending);
        fleet.run(300, |_| false);
        fleet.run(59, |_| true);
        assert_eq!((fleet.status(), &*fleet.picture()), (DeploymentStatus::Running, "0@v1 1@v1 2@v1 3@v1"));
        if recovers {
            fleet.report_undecided(Health::Healthy);
        }
        fleet.run(40, |_| true);
        assert_eq!(fleet.version(), 1);
        fleet.run(20, |_| true);
        assert_eq!(fleet.version(), if recovers { 1 } else { 2 });
    }
}

#[test]
fn canaries_are_not_promoted_and_steps_not_taken_out_of_sight() {
    let mut fleet = Fleet::new(beating(), 4, 10);
    fleet.submit(job("b", 4, |it| (it.update.canary, it.update.auto_promote) = (1, true)));
    fleet.run(40, |_| false);
    fleet.report_undecided(Health::Healthy);
    assert!(!fleet.deployment().groups[0].promoted);
    fleet.run(10, |_| true);
    assert!(fleet.deployment().groups[0].promoted);

    let mut fleet = Fleet::new(beating(), 4, 10);
    fleet.roll_out(job("b", 4, |it| it.update.steps = vec![Step::Percent(25), Step::Bake(seconds(60))]));
    let baking = fleet.deployment().groups[0].step.clone();
    fleet.run(200, |_| false);
    assert_eq!(fleet.deployment().groups[0].step, baking);
    fleet.run(10, |_| true);
    assert_ne!(fleet.deployment().groups[0].step, baking);
}

#[test]
fn the_drain_of_a_suspected_machine_waits_past_its_deadline() {
    let mut fleet = mostly_cut_off();
    let load = |fleet: &Fleet| fleet.machines().get("m0").unwrap().allocations;
    fleet.machines().drain("m0", Some(seconds(10))).unwrap();
    fleet.run(100, |it| it == 3);
    assert_eq!(load(&fleet), 1);
    fleet.run(10, |_| true);
    assert_eq!(load(&fleet), 0);
}

#[test]
fn a_drain_does_not_count_on_allocations_that_are_out_of_sight() {
    let mut fleet = mostly_cut_off();
    let load = |fleet: &Fleet| fleet.machines().get("m3").unwrap().allocations;
    fleet.machines().drain("m3", None).unwrap();
    fleet.run(100, |it| it == 3);
    assert_eq!(load(&fleet), 1);
    fleet.run(10, |_| true);
    assert_eq!(load(&fleet), 0);
}
