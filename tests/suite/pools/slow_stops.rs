//! Machines on which allocations are still stopping.

use fleetcore::{Assignment, Builder, Call, PortError, Progress, Runner};

use super::*;
use crate::world::seconds;

/// Its stops end only when the test reports that.
struct Slow;

impl Runner for Slow {
    fn start(&self, _: &dyn Call, _: &Assignment) -> Result<Progress, PortError> {
        Ok(Progress::Done)
    }

    fn stop(&self, _: &dyn Call, _: &Assignment) -> Result<Progress, PortError> {
        Ok(Progress::Pending)
    }
}

/// A pool's one machine, with an allocation that may take this many seconds to stop.
fn running(builder: Builder, kill_timeout: u64) -> Site {
    let mut settings = SimulatedBrokerSettings::default();
    settings.profile = Some(offering(1024));
    let (cloud, journal) = (SimulatedBroker::new(settings), MemoryJournal::new());
    let world = World::with(builder.broker(cloud.clone()).journal(journal.clone()), &[]);
    let site = Site { world, cloud, journal };
    site.pools().set(pool(0, 1)).unwrap();
    site.submit(sized(1, 100, |group| {
        (group.shutdown_delay, group.tasks[0].shutdown_delay) = (seconds(10), seconds(20));
        group.tasks[0].kill_timeout = seconds(kill_timeout - 30);
    }));
    site
}

#[track_caller]
fn is_terminated_after(site: &Site, time: u64) {
    site.pass(time - 1);
    assert_eq!(site.cloud.instances().len(), 1);
    site.pass(1);
    assert_eq!(site.cloud.instances().len(), 0);
}

#[test]
fn the_idle_time_begins_when_the_last_allocation_has_stopped() {
    for builder in [Engine::builder(), Engine::builder().runner(Slow)] {
        let site = running(builder, 540);
        site.jobs().stop(JOB).unwrap();
        site.pass(500);
        site.report_stops();
        is_terminated_after(&site, 300);
    }
}

#[test]
fn an_agent_that_never_reports_has_the_time_of_its_stop_and_a_minute() {
    let ends: [fn(&Site); 3] = [
        |it| _ = it.jobs().stop(JOB).unwrap(),
        |it| _ = it.jobs().purge(JOB).unwrap(),
        |it| _ = it.jobs().stop(JOB).and_then(|_| it.pools().remove("default")).unwrap(),
    ];
    // The longer one outlasts the retention of its record, and a pool's patience with a drain.
    for (end, kill_timeout) in ends.into_iter().flat_map(|end| [(end, 540), (end, 4000)]) {
        let mut site = running(Engine::builder(), kill_timeout);
        end(&site);
        site.pass(100);
        site.reopen();
        is_terminated_after(&site, kill_timeout + 60 - 100);
    }
}

#[test]
fn a_pool_waits_as_long_for_a_runner_that_never_stops_it() {
    let site = running(Engine::builder().runner(Slow), 4000);
    site.jobs().stop(JOB).unwrap();
    site.pools().remove("default").unwrap();
    is_terminated_after(&site, 4060);
}

#[test]
fn what_was_lost_with_a_machine_has_its_time_to_stop_from_when_that_returns() {
    for builder in [Engine::builder(), Engine::builder().runner(Slow)] {
        let site = running(builder, 540);
        site.machines().set_down("default-1").unwrap();
        site.jobs().stop(JOB).unwrap();
        site.pass(200);
        site.machines().register("default-1", offering(1024)).unwrap();
        is_terminated_after(&site, 540 + 60);
    }
}

#[test]
fn a_drain_ends_with_the_report_of_the_stop_or_at_its_deadline() {
    for (is_reported, time) in [(true, 100), (false, 600)] {
        let site = running(Engine::builder(), 540);
        let is_draining = || site.machines().get("default-1").unwrap().draining;
        site.pools().set(pool(1, 1)).unwrap();
        site.jobs().stop(JOB).unwrap();
        site.machines().drain("default-1", None).unwrap();
        site.pass(time - 1);
        assert!(is_draining());
        if is_reported {
            site.report_stops()
        } else {
            site.pass(1)
        }
        assert!(!is_draining());
    }
}
