use fleetcore::job::{Group, Network, PortRequest, TaskDevice};
use fleetcore::{DesiredStatus, Device, Engine, Filter, Health, Job, JobType, Report, Trigger};

use crate::world::{JOB, World, job, profile, typed};

fn ranked(kind: JobType, id: &str, priority: u32, count: u32, edit: impl FnOnce(&mut Group)) -> Job {
    let mut job = typed(kind, id, "1", count, edit);
    job.priority = priority;
    job
}

fn sized(rooms: u32) -> impl FnOnce(&mut Group) {
    move |group| {
        (group.tasks[0].resources.cpu_mhz, group.tasks[0].resources.memory_mib) = (100 * rooms, 300 * rooms);
        group.ephemeral_disk.size_mib = 300 * rooms;
    }
}

fn for_services(rooms: &[u64]) -> World {
    World::with(Engine::builder().configure(|it| it.preemption.service = true), rooms)
}

#[test]
fn by_default_only_a_system_job_evicts_and_only_from_ten_below() {
    for (kind, victim, evicts) in [
        (JobType::System, 40, true),
        (JobType::System, 41, false),
        (JobType::Service, 1, false),
        (JobType::Batch, 1, false),
        (JobType::Sysbatch, 1, false),
    ] {
        let world = World::with(Engine::builder(), &[1]);
        world.submit(ranked(JobType::Batch, "low", victim, 1, |_| {}));
        world.submit(ranked(kind, JOB, 50, 1, |_| {}));
        assert_eq!(
            (world.live().len(), world.machines_of("low").len()),
            (evicts.into(), (!evicts).into()),
            "{kind}"
        );
    }
}

#[test]
fn the_dry_run_names_the_victim_which_comes_back_when_there_is_room() {
    let world = World::with(Engine::builder(), &[1]);
    world.submit(ranked(JobType::Batch, "low", 10, 1, |_| {}));
    let (victim, daemon) = (
        world.machines().assignments("m0").unwrap().items.remove(0).allocation,
        ranked(JobType::System, JOB, 50, 1, |_| {}),
    );
    let dry_run = world.jobs().dry_run(daemon.clone()).unwrap();
    assert_eq!((&dry_run.preempted[..], dry_run.shortfalls.len()), (std::slice::from_ref(&victim), 0));

    world.submit(daemon);
    let (winner, evicted) = (world.live().remove(0), world.allocation(victim.id));
    assert_eq!(
        (evicted.desired, evicted.preempted_by, winner.preempted),
        (DesiredStatus::Evict, Some(winner.id), vec![victim.id])
    );
    let evaluations = world.evaluations().list(Filter::job("low")).unwrap().items;
    assert!(evaluations.iter().any(|it| it.trigger == Trigger::Preemption));
    world.report_stops();
    world.machines().register("m1", profile(2)).unwrap();
    assert_eq!(world.machines_of("low"), ["m1"]);
}

#[test]
fn nothing_is_evicted_while_a_machine_has_room_or_unless_the_request_then_fits() {
    let world = for_services(&[2, 2]);
    world.submit(ranked(JobType::Batch, "low", 10, 2, sized(1)));
    world.submit(ranked(JobType::Service, "large", 90, 1, sized(3)));
    world.submit(ranked(JobType::Service, JOB, 90, 2, sized(1)));
    assert_eq!((world.machines_of("low").len(), world.live().len()), (2, 2));
}

#[test]
fn victims_go_by_priority_and_then_by_size_and_none_is_needless() {
    let world = for_services(&[7]);
    for (id, priority, rooms) in [("tiny", 5, 1), ("small", 10, 1), ("fitting", 10, 3), ("dear", 30, 2)] {
        world.submit(ranked(JobType::Batch, id, priority, 1, sized(rooms)));
    }
    world.submit(ranked(JobType::Service, JOB, 90, 1, sized(3)));
    let left = ["tiny", "small", "fitting", "dear"].map(|id| world.machines_of(id).len());
    assert_eq!((left, world.live().len()), ([1, 1, 0, 1], 1));

    let world = for_services(&[1, 1]);
    world.submit(ranked(JobType::Batch, "dear", 30, 1, |_| {}));
    world.submit(ranked(JobType::Batch, "cheap", 10, 1, |_| {}));
    world.submit(ranked(JobType::Service, JOB, 90, 1, |_| {}));
    assert_eq!(world.machines_of(JOB), ["m1"]);
}

#[test]
fn the_holder_of_a_port_or_a_device_is_the_one_to_go() {
    let port = |group: &mut Group| {
        group.networks.push(Network::default());
        group.networks[0].static_ports.push(PortRequest::new("dns", 53));
    };
    let device = |group: &mut Group| group.tasks[0].resources.add_device(TaskDevice::new("gpu", 1));
    for needs in [port, device] {
        let (world, mut machine) = (for_services(&[]), profile(10));
        machine.devices.push(Device::numbered("nvidia/gpu", 1));
        world.machines().register("m0", machine).unwrap();
        world.submit(ranked(JobType::Batch, "bystander", 5, 1, |_| {}));
        world.submit(ranked(JobType::Batch, "holder", 20, 1, needs));
        world.submit(ranked(JobType::Service, JOB, 90, 1, needs));
        assert_eq!(["bystander", "holder", JOB].map(|id| world.machines_of(id).len()), [1, 0, 1]);
    }
}

#[test]
fn a_service_loses_no_more_than_its_budget_at_once() {
    let world = World::with(Engine::builder(), &[1; 3]);
    world.roll_out(job("1", 3, |_| {}));
    world.submit(ranked(JobType::System, "daemon", 90, 1, |_| {}));
    assert_eq!((world.live().len(), world.machines_of("daemon").len()), (2, 1));
    let waits = "evictions on 2 machines would have more of a service away than its migrate.max_parallel";
    assert_eq!(world.reasons("daemon").last().unwrap(), waits);

    world.machines().register("roomy", profile(4)).unwrap();
    for placed in [3, 4] {
        assert_eq!(world.machines_of("daemon").len(), placed - 1);
        let new = world.live().into_iter().find(|it| it.health == Health::Unset).unwrap();
        world.report(Report::new(new.id).health(Health::Healthy));
        assert_eq!(world.machines_of("daemon").len(), placed);
    }
    assert_eq!(world.machines_of(JOB), ["roomy"; 3]);
}
