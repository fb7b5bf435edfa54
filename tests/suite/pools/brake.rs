//! Listings that lack most instances, and what pools and sweeps do meanwhile.

use fleetcore::{Harvest, Instance, Launch, MachineSpec, Readiness};

use super::*;
use crate::world::seconds;

impl Site {
    /// A pool of this many machines, each with one allocation.
    fn busy(count: u32) -> Self {
        let site = Self::new(pool(0, 20));
        site.roll_out(sized(count, 100, distinct_hosts));
        site.pass(100);
        site.report_undecided(fleetcore::Health::Healthy);
        site
    }

    fn with_settings(edit: impl FnOnce(&mut fleetcore::Settings)) -> Self {
        let (cloud, journal) = (SimulatedBroker::default(), MemoryJournal::new());
        let world = World::with(Engine::builder().broker(cloud.clone()).configure(edit), &[]);
        world.provisioner().add((0..4).map(|it| MachineSpec::new(format!("m{it}")))).unwrap();
        world.pass(0);
        Self { world, cloud, journal }
    }

    fn hide(&self, count: usize) {
        self.cloud.hide(self.cloud.instances().into_iter().take(count).map(|it| it.id));
    }

    fn count(&self, readiness: Readiness) -> usize {
        self.all().iter().filter(|it| it.readiness == readiness).count()
    }
}

#[test]
fn empty_and_partial_listings_stop_nothing_and_start_nothing() {
    for hidden in [6, 4] {
        let mut site = Site::busy(6);
        let before = (site.live(), site.cloud.instances());
        site.hide(hidden);
        site.pass(3600);
        site.reopen();
        site.pass(3600);
        assert_eq!(site.count(Readiness::Suspected), hidden);
        assert_eq!((site.live(), site.cloud.instances()), before);
        site.hide(0);
        site.pass(3600);
        assert_eq!((site.count(Readiness::Ready), (site.live(), site.cloud.instances())), (6, before));
    }
}

#[test]
fn one_empty_listing_and_then_a_partial_one_stop_nothing() {
    let site = Site::busy(6);
    let before = (site.live(), site.cloud.instances());
    for hidden in [6, 2] {
        site.hide(hidden);
        let calls = site.metrics().calls;
        while site.metrics().calls == calls {
            site.pass(1);
        }
    }
    assert_eq!(site.count(Readiness::Suspected), 2);
    site.hide(0);
    site.pass(3600);
    assert_eq!((site.live(), site.cloud.instances()), before);
}

#[test]
fn a_zone_that_vanishes_is_replaced_after_two_listings() {
    let site = Site::busy(6);
    let gone = Vec::from_iter(site.cloud.instances().into_iter().filter(|it| it.zone == "az1"));
    gone.iter().for_each(|it| site.cloud.destroy(&it.id));
    site.pass(90);
    assert_eq!((gone.len(), site.count(Readiness::Down), site.count(Readiness::Ready)), (2, 2, 6));
    assert_eq!(site.live().len(), 6);
}

#[test]
fn a_pool_neither_grows_nor_shrinks_until_its_machines_are_seen_again() {
    let site = Site::busy(6);
    site.machines().set_down("default-6").unwrap();
    site.pass(100);
    site.hide(7);
    site.pass(100);
    site.jobs().stop(JOB).unwrap();
    site.submit(Job::new("new", sized(1, 100, |_| {}).groups));
    site.pools().set(pool(0, 6)).unwrap();
    site.pass(7200);
    assert_eq!((site.cloud.instances().len(), site.status().leaving), (7, 0));
    assert_eq!(
        site.status().problems,
        ["no machine is added or removed while 6 of the pool's are suspected"]
    );

    site.hide(0);
    site.pass(299);
    assert_eq!(site.cloud.instances().len(), 6);
    site.pass(61);
    assert_eq!((site.cloud.instances().len(), site.jobs().get("new").unwrap().allocations), (1, 1));
}

#[test]
fn machines_that_are_added_or_confirmed_down_say_nothing_about_the_other_suspects() {
    for (added, confirmed) in [(2, 0), (0, 2)] {
        let mut site = Site::busy(10);
        site.hide(6);
        site.pass(200);
        for number in 0..added {
            site.provisioner().add([MachineSpec::new(format!("new{number}"))]).unwrap();
        }
        for machine in site.all().iter().filter(|it| it.readiness == Readiness::Suspected).take(confirmed) {
            site.machines().set_down(&machine.id).unwrap();
        }
        site.pass(3600);
        site.reopen();
        site.pass(3600);
        assert_eq!(site.count(Readiness::Suspected), 6 - confirmed);
        assert!(site.cloud.instances().len() >= 10);
        site.hide(0);
        site.pass(60);
        assert_eq!(site.count(Readiness::Suspected), 0);
    }
}

#[test]
fn a_pools_drain_that_the_brake_held_up_goes_on_at_its_pace() {
    let site = Site::busy(4);
    for id in ["a", "b", "c", "d"] {
        site.machines().register(id, offering(1024)).unwrap();
    }
    site.pools().remove("default").unwrap();
    site.hide(4);
    site.pass(3600);
    site.hide(0);
    let healthy = || site.live().iter().filter(|it| it.health == fleetcore::Health::Healthy).count();
    for _ in 0..8 {
        site.pass(30);
        assert!(healthy() >= 3, "{}", site.picture());
        site.report_undecided(fleetcore::Health::Healthy);
    }
    assert!(site.live().iter().all(|it| it.machine.as_str().len() == 1), "{:?}", site.live());
}

#[test]
fn a_pool_replaces_what_the_host_confirms() {
    let site = Site::busy(4);
    site.cloud.instances().iter().for_each(|it| site.cloud.destroy(&it.id));
    site.pass(3600);
    assert_eq!((site.count(Readiness::Suspected), site.cloud.instances().len()), (4, 0));
    site.machines().set_suspected_down().unwrap();
    site.pass(601);
    assert_eq!((site.ids(), site.live().len()), (sorted((5..9).map(|it| format!("default-{it}"))), 4));
}

#[test]
fn instances_that_are_listed_as_terminated_or_powered_off_are_believed() {
    let words: [fn(&mut Instance); 2] = [|it| it.terminated = true, |it| it.powered_off = true];
    for word in words {
        let site = Site::busy(4);
        let instances = site.cloud.instances();
        site.hide(4);
        site.pass(100);
        for mut instance in instances {
            word(&mut instance);
            site.cloud.insert(instance);
        }
        site.hide(0);
        site.pass(60);
        assert_eq!([Readiness::Down, Readiness::Ready].map(|it| site.count(it)), [4, 4]);
    }
}

#[test]
fn instances_too_new_to_be_listed_do_not_vouch_for_the_listings() {
    let site = Site::with_settings(|_| {});
    site.pass(100);
    site.hide(4);
    site.pass(30);
    site.provisioner().add((0..5).map(|it| MachineSpec::new(format!("new{it}")))).unwrap();
    site.pass(0);
    site.hide(9);
    site.pass(3600);
    assert_eq!(site.count(Readiness::Suspected), 9);
}

#[test]
fn heartbeats_answer_for_instances_that_are_not_listed_and_tell_which_is_gone() {
    let site = Site::with_settings(|it| it.heartbeat_ttl = seconds(30));
    let beat = |count: usize| {
        for _ in 0..30 {
            site.machines().heartbeat(site.all().into_iter().take(count).map(|it| it.id).collect()).unwrap();
            site.pass(10);
        }
        [Readiness::Ready, Readiness::Suspected, Readiness::Down].map(|it| site.count(it))
    };
    site.hide(1);
    assert_eq!(beat(4), [4, 0, 0]);
    site.hide(4);
    assert_eq!(beat(4), [4, 0, 0]);
    assert_eq!(beat(3), [3, 0, 1]);
    assert_eq!(beat(0), [0, 3, 1]);
}

#[test]
fn nothing_is_swept_or_forgotten_while_listings_are_in_doubt() {
    let site = Site::with_settings(|it| it.provisioner.harvest = Harvest::All);
    site.provisioner().set_keep_instance("m3", true).unwrap();
    site.machines().remove("m3").unwrap();
    site.provisioner().declare_complete().unwrap();
    site.pass(100);
    site.hide(4);
    site.cloud.insert(Instance::new("unknown").tags(Launch::new(site.fleet_id(), "x", "token").tags));
    site.pass(25 * 3600);
    assert_eq!(site.cloud.instances().len(), 5);
    site.hide(0);
    site.pass(3600);
    assert_eq!(
        sorted(site.cloud.instances().into_iter().map(|it| it.id)),
        ["sim-1", "sim-2", "sim-3", "sim-4"]
    );
}
