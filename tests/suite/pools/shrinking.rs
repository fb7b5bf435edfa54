//! Which machines a pool gives up, and when.

use fleetcore::{BrokerError, Error, Health, Life, MachineSpec};

use super::*;

#[test]
fn empty_machines_go_after_the_idle_time_down_to_the_minimum() {
    let site = Site::new(pool(1, 9));
    site.submit(sized(3, 100, distinct_hosts));
    site.pass(3600);
    site.jobs().stop(JOB).unwrap();
    site.pass(299);
    assert_eq!(site.all().len(), 3);
    site.pass(1);
    let kept = site.ids();
    site.pass(3600);
    assert_eq!((kept.len(), site.cloud.instances().len(), site.ids()), (1, 1, kept));
}

#[test]
fn work_that_comes_and_goes_begins_the_idle_time_again() {
    let site = Site::new(pool(0, 9));
    for _ in 0..3 {
        site.submit(sized(1, 100, |_| {}));
        site.jobs().stop(JOB).unwrap();
        site.pass(200);
        assert_eq!(site.ids(), ["default-1"]);
    }
    site.pass(100);
    assert!(site.all().is_empty() && site.cloud.instances().is_empty());
}

#[test]
fn with_no_idle_time_a_new_machine_still_gets_its_work() {
    let site = Site::new(pool(0, 9).idle_time(Duration::ZERO));
    site.submit(sized(3, 100, zone_spread));
    site.pass(60);
    assert_eq!(site.ids(), ["default-1", "default-2", "default-3"]);
    assert_eq!(site.live().len(), 3);
}

#[test]
fn idle_machines_of_the_minimum_make_way_for_one_that_work_needs() {
    let site = Site::new(pool(2, 2));
    site.pass(0);
    site.submit(sized(1, 3000, |_| {}));
    site.pass(3600);
    assert_eq!((site.kinds().join(" "), site.live().len()), ("large small".into(), 1));
    assert_eq!(site.ids(), ["default-2", "default-3"]);
}

#[test]
fn a_machine_that_is_never_ready_is_replaced_in_another_zone() {
    let site = Site::selling(pool(0, 1), |it| it.profile = None);
    site.submit(sized(1, 100, |_| {}));
    site.pass(599);
    let first = site.cloud.instances().remove(0);
    site.pass(1);
    assert_eq!(site.ids(), ["default-2"]);
    assert_ne!(site.cloud.instances()[0].zone, first.zone);
    assert_eq!(site.status().problems, ["machine default-1 was not ready in time"]);
    site.report_ready(|_| offering(1024));
    assert_eq!((site.live().len(), site.cloud.instances().len(), site.status().problems), (1, 1, vec![]));
}

#[test]
fn a_machine_that_stays_down_is_replaced_and_one_that_comes_back_is_not() {
    let site = Site::new(pool(2, 2));
    site.pass(0);
    site.machines().set_down("default-1").unwrap();
    site.cloud.destroy(&site.all()[1].provisioning.as_ref().unwrap().instance.as_ref().unwrap().id);
    site.pass(500);
    assert_eq!(site.status().down, 2);
    site.machines().register("default-1", offering(1024)).unwrap();
    site.pass(500);
    assert_eq!(site.ids(), ["default-1", "default-3"]);
    assert_eq!(site.status().ready, 2);
}

#[test]
fn starts_that_are_rejected_are_repeated_ever_more_slowly() {
    let site = Site::new(pool(1, 5));
    (0..6).for_each(|_| site.cloud.fail_start(BrokerError::Rejected("no such image".into())));
    site.pass(600);
    assert!(site.all().is_empty());
    assert_eq!(site.status().problems, ["machine default-6 could not be started: no such image"]);
    site.pass(200);
    assert_eq!((site.ids(), site.status().problems), (vec!["default-7".into()], vec![]));
}

#[test]
fn a_lower_maximum_drains_the_emptiest_machines_and_loses_nothing() {
    let site = Site::new(pool(0, 9));
    site.roll_out(sized(3, 500, |_| {}));
    site.pass(0);
    site.report_undecided(Health::Healthy);
    site.pools().set(pool(3, 9)).unwrap();
    site.pass(0);
    let before = site.live();
    site.pools().set(pool(0, 2)).unwrap();
    site.pass(0);
    assert_eq!((site.ids(), site.live()), (vec!["default-1".into(), "default-2".into()], before));
}

#[test]
fn removing_a_pool_moves_its_work_and_removes_only_its_own_machines() {
    let site = Site::new(pool(0, 9));
    site.submit(sized(2, 100, distinct_hosts));
    site.report_undecided(Health::Healthy);
    site.machines().register("own", offering(1024)).unwrap();
    site.provisioner().add([MachineSpec::new("default-3").group("pool:default")]).unwrap();
    site.pass(0);

    site.pools().remove("default").unwrap();
    assert_eq!(site.pools().get("default").unwrap().life, Life::Dying);
    assert!(matches!(site.pools().set(pool(0, 9)), Err(Error::Conflict(_))));
    assert_eq!(site.live().len(), 2);
    site.report_undecided(Health::Healthy);
    site.report_stops();
    site.pass(0);
    assert_eq!(sorted(site.ids()), ["default-3", "own"]);
    assert_eq!((site.live().len(), site.pools().list().unwrap().len()), (2, 0));

    site.pools().set(pool(3, 3).idle_time(Duration::ZERO)).unwrap();
    site.jobs().stop(JOB).unwrap();
    site.pass(3600);
    assert_eq!(sorted(site.ids()), ["default-1", "default-2", "default-3", "default-4", "own"]);
}

#[test]
fn a_pool_whose_work_has_nowhere_to_go_is_removed_after_the_time_out() {
    let mut site = Site::new(pool(0, 9));
    site.submit(sized(3, 100, distinct_hosts));
    site.report_undecided(Health::Healthy);
    site.pools().remove("default").unwrap();
    site.pass(300);
    site.reopen();
    assert_eq!(site.live().len(), 2);
    site.pass(300);
    site.report_stops();
    site.pass(1);
    assert!(site.cloud.instances().is_empty() && site.pools().list().unwrap().is_empty());
}

#[test]
fn failures_never_lead_to_a_much_dearer_type() {
    let site = Site::selling(pool(1, 1), |it| it.profile = None);
    for _ in 0..6 {
        site.pass(600);
        assert_eq!(site.kinds(), ["small"]);
    }
    assert_eq!(site.ids(), ["default-7"]);
}

#[test]
fn a_drain_that_the_host_called_off_does_not_resume_with_a_cordon() {
    let site = Site::new(pool(0, 9));
    site.submit(sized(3, 100, distinct_hosts));
    site.report_undecided(Health::Healthy);
    site.pools().set(pool(0, 1)).unwrap();
    site.pass(0);
    let draining = site.all().into_iter().find(|it| it.draining).unwrap().id;
    site.pools().set(pool(0, 9)).unwrap();
    site.machines().uncordon(&draining).unwrap();
    site.machines().cordon(&draining).unwrap();
    site.pass(3600);
    assert_eq!(site.machines().get(&draining).unwrap().allocations, 1);
    assert_eq!(site.status().leaving, 0);
}

#[test]
fn a_wait_ends_when_the_removed_pool_has_gone() {
    let site = Site::new(PoolSpec::new("workers", 2, 2));
    site.pass(1);
    let gone = site.nonblocking().pools().wait_removed("workers").unwrap();
    site.pools().remove("workers").unwrap();
    assert_eq!((gone.take(), site.cloud.instances().len()), (None, 2));
    site.pass(600);
    assert_eq!((gone.take(), site.cloud.instances().len()), (Some(Ok(())), 0));
}
