//! The machines and jobs that the measurements share.

use std::time::Duration;

use fleetcore::job::{Group, HealthCheck, Task};
use fleetcore::{
    Allocation, AllocationId, Capacity, ClientStatus, Engine, EvaluationStatus, EventKind, Filter, Health,
    Interest, Job, Machine, Profile, Report, Subscription, Topic,
};

pub const PATIENCE: Duration = Duration::from_secs(300);

/// The size of Nomad's simulated nodes.
pub fn small_machine(_: usize) -> Profile {
    Profile::new(Capacity::new(4000, 8192, 100_000), ["raw_exec"])
}

/// Three sizes in four zones. One in ten is a spot machine.
pub fn mixed_machine(number: usize) -> Profile {
    let cores = [16, 32, 64][number % 3];
    let mut profile = Profile::new(Capacity::new(1000 * cores, 4096 * cores, 1 << 20), ["raw_exec"]);
    profile.attributes.insert("kernel.name".into(), "linux".into());
    profile.meta.insert("zone".into(), format!("zone-{}", number % 4));
    profile.class = if number.is_multiple_of(10) { "spot" } else { "reserved" }.into();
    profile
}

pub fn register(engine: &Engine, count: usize, profile: fn(usize) -> Profile) {
    let machines =
        (0..count).map(|number| fleetcore::Registration::new(format!("sim-{number}"), profile(number)));
    engine.machines().register_all(machines.collect()).unwrap();
}

/// The job of `benches/nomad.py`. Another `revision` is a destructive change.
pub fn job(name: &str, count: u32, revision: &str, edit: impl FnOnce(&mut Group)) -> Job {
    let mut task = Task::new("app", "raw_exec");
    task.config.insert("command".into(), "/bin/sleep".into());
    task.config.insert("args".into(), vec!["900"].into());
    task.env.insert("REV".into(), revision.into());
    (task.resources.cpu_mhz, task.resources.memory_mib) = (250, 256);
    let mut group = Group::new("web", count, [task]);
    group.update.max_parallel = 10;
    group.update.health_check = HealthCheck::TaskStates;
    group.update.min_healthy_time = Duration::ZERO;
    edit(&mut group);
    Job::new(name, [group])
}

/// Gives the group one of twenty sizes, as `benches/nomad.py` does.
pub fn mixed_size(group: &mut Group, number: usize) {
    let resources = &mut group.tasks[0].resources;
    resources.cpu_mhz = [100, 150, 250, 300, 500][number % 5];
    resources.memory_mib = [128, 256, 512, 1024][number % 4];
}

pub fn subscribe(engine: &Engine, topic: Topic) -> Subscription {
    engine.subscribe(Interest::topics([topic]).capacity(1 << 20)).unwrap()
}

pub fn is_scheduled(event: &EventKind) -> bool {
    matches!(event, EventKind::Evaluation(it) if it.status == EvaluationStatus::Complete)
}

/// Submits the jobs in one batch, and waits until each has been scheduled.
pub fn schedule(engine: &Engine, jobs: Vec<Job>) {
    let (evaluations, mut waiting) = (subscribe(engine, Topic::Evaluations), jobs.len());
    engine.jobs().submit_all(jobs).unwrap();
    while waiting > 0 {
        waiting -= usize::from(is_scheduled(&evaluations.next(PATIENCE).unwrap().kind));
    }
}

pub fn machines(engine: &Engine) -> Vec<Machine> {
    let page = engine.machines().list(Filter::all().limit(10_000)).unwrap();
    assert_eq!(page.next, None);
    page.items
}

/// Checks that this many allocations are live, and that no machine has more than it can hold.
pub fn check_placed(engine: &Engine, count: usize) {
    let machines = machines(engine);
    assert_eq!(machines.iter().map(|it| it.allocations as usize).sum::<usize>(), count);
    for Machine { used, profile, .. } in machines {
        assert!(used.cpu_mhz <= profile.capacity.cpu_mhz && used.memory_mib <= profile.capacity.memory_mib);
    }
}

pub fn next_allocation(events: &Subscription) -> Allocation {
    match events.next(PATIENCE).unwrap().kind {
        EventKind::Allocation(allocation) => allocation,
        other => panic!("not an allocation: {other:?}"),
    }
}

pub fn is_new(allocation: &Allocation) -> bool {
    allocation.is_live() && allocation.status == ClientStatus::Pending
}

pub fn healthy(id: AllocationId) -> Report {
    Report::new(id).status(ClientStatus::Running).health(Health::Healthy)
}

/// The number in a field of a status file under /proc.
pub fn status_field(path: impl AsRef<std::path::Path>, name: &str) -> f64 {
    let text = std::fs::read_to_string(path).unwrap();
    let line = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap();
    line.split_whitespace().next().unwrap().parse().unwrap()
}

/// Of all threads of this process, in user and kernel mode. `benches/kube.py` reads the same fields.
pub fn cpu_seconds() -> f64 {
    const TICKS_PER_SECOND: f64 = 100.0;
    let stat = std::fs::read_to_string("/proc/self/stat").unwrap();
    let times = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
    times.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / TICKS_PER_SECOND
}

/// The sample that this share of all does not exceed, in seconds.
pub fn quantile(mut samples: Vec<Duration>, share: f64) -> f64 {
    samples.sort_unstable();
    samples[(samples.len() as f64 * share).ceil() as usize - 1].as_secs_f64()
}
