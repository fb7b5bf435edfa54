//! What system jobs, devices and disconnected machines mean for a pool.

use fleetcore::job::{Disconnect, Network, PortRequest, TaskDevice};
use fleetcore::{Device, Filter, InstanceType, JobType, Readiness};

use super::{Site, offering, pool, sized};
use crate::world::{JOB, seconds, typed};

#[test]
fn a_new_machine_is_chosen_with_room_for_the_system_jobs_and_is_empty_with_only_those() {
    let site = Site::new(pool(0, 10));
    site.submit(typed(JobType::System, "daemon", "1", 1, |group| group.tasks[0].resources.memory_mib = 500));
    assert!(site.ids().is_empty());
    site.submit(sized(1, 1000, |_| {}));
    assert_eq!(
        (site.kinds(), site.live().len(), site.machines_of("daemon").len()),
        (vec!["medium".into()], 1, 1)
    );

    site.jobs().stop(JOB).unwrap();
    site.report_stops();
    site.pass(300);
    assert!(site.machines_of("daemon").is_empty());
    site.report_stops();
    site.pass(1);
    assert!(site.kinds().is_empty(), "{:?}", site.status());
}

#[test]
fn a_type_with_devices_is_chosen_for_the_work_that_needs_them_and_no_other() {
    let mut gpu = InstanceType::new("gpu", 64, 65_536, 500);
    (gpu.tags, gpu.required_tags) = (vec!["gpu".into()], vec!["gpu".into()]);
    gpu.devices.push(Device::numbered("nvidia/gpu/T4", 2));
    let site = Site::selling(pool(0, 10), |it| {
        it.profile = None;
        it.instance_types.push(gpu.clone());
    });
    site.submit(typed(JobType::Batch, "large", "1", 1, |group| group.tasks[0].resources.memory_mib = 30_000));
    site.submit(sized(5, 100, |group| group.tasks[0].resources.add_device(TaskDevice::shared("gpu", 500))));
    assert_eq!(site.kinds(), ["gpu", "gpu"]);
    site.jobs().stop("large").unwrap();
    site.report_ready(|_| {
        let mut profile = offering(65_536);
        profile.devices = gpu.devices.clone();
        profile
    });
    assert_eq!((site.live().len(), site.kinds().len()), (5, 2));

    site.submit(typed(JobType::Batch, "other", "1", 1, |it| {
        it.tasks[0].resources.add_device(TaskDevice::new("fpga", 1))
    }));
    assert!(
        site.status().problems[0].ends_with("no machine of the pool would have 1 of device \"fpga\""),
        "{:?}",
        site.status()
    );
}

#[test]
fn a_disconnected_machine_is_kept_until_its_allocations_are_lost() {
    let site = Site::new(pool(0, 10));
    site.submit(sized(1, 100, |group| group.set_disconnect(Disconnect::new(seconds(7200), false))));
    let id = site.ids().remove(0);
    site.machines().set_down(&*id).unwrap();
    site.pass(7199);
    assert_eq!(
        (site.all()[0].readiness, site.status().down, site.ids().len()),
        (Readiness::Disconnected, 1, 1)
    );
    site.pass(602);
    assert!(site.live().len() == 1 && !site.ids().contains(&id), "{:?}", site.status());
}

#[test]
fn a_type_that_is_too_small_for_a_system_job_is_passed_over_unless_all_are() {
    for (memory_mib, kind, daemons) in [(1500, "medium", 1), (1_000_000, "small", 0)] {
        let site = Site::new(pool(0, 10));
        site.submit(typed(JobType::System, "daemon", "1", 1, |it| {
            it.tasks[0].resources.memory_mib = memory_mib
        }));
        site.submit(sized(1, 100, |_| {}));
        assert_eq!((site.kinds(), site.machines_of("daemon").len()), (vec![kind.into()], daemons));
    }
}

#[test]
fn a_machine_whose_system_allocation_was_given_the_needed_port_is_not_counted_on() {
    let site = Site::new(pool(1, 10));
    let mut network = Network::default();
    network.dynamic_ports.push(PortRequest::new("any", 0));
    site.submit(typed(JobType::System, "daemon", "1", 1, |group| group.networks.push(network)));
    let daemon = site.allocations().list(Filter::job("daemon")).unwrap().items.remove(0);
    let mut network = Network::default();
    network.static_ports.push(PortRequest::new("fixed", daemon.ports[0].value));
    site.submit(sized(1, 100, |group| group.networks.push(network)));
    assert_ne!(site.live()[0].machine, daemon.machine);
}

#[test]
fn no_machine_is_started_for_work_whose_dynamic_ports_the_system_jobs_would_take() {
    let site = Site::selling(pool(0, 10), |it| {
        let profile = it.profile.as_mut().unwrap();
        (profile.min_dynamic_port, profile.max_dynamic_port) = (25_000, 25_000);
    });
    let mut network = Network::default();
    network.dynamic_ports.push(PortRequest::new("any", 0));
    site.submit(typed(JobType::System, "daemon", "1", 1, |group| group.networks.push(network.clone())));
    site.submit(sized(1, 100, |group| group.networks.push(network)));
    assert_eq!((site.kinds().len(), site.status().problems.len()), (0, 1), "{:?}", site.status());
}

#[test]
fn a_static_port_in_the_dynamic_range_counts_against_that_range() {
    for (fixed, machines, problems) in [(25_001, 0, 1), (80, 1, 0)] {
        let site = Site::selling(pool(0, 10), |it| {
            let profile = it.profile.as_mut().unwrap();
            (profile.min_dynamic_port, profile.max_dynamic_port) = (25_000, 25_001);
        });
        let mut network = Network::default();
        network.dynamic_ports.push(PortRequest::new("any", 0));
        site.submit(typed(JobType::System, "daemon", "1", 1, |group| group.networks.push(network.clone())));
        network.static_ports.push(PortRequest::new("fixed", fixed));
        site.submit(sized(1, 100, |group| group.networks.push(network)));
        let status = site.status();
        assert_eq!((site.kinds().len(), status.problems.len()), (machines, problems), "{status:?}");
    }
}
