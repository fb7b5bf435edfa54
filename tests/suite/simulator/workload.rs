//! Random settings, machines and jobs.

use std::time::Duration;

use fastrand::Rng;
use fleetcore::application::Definition;
use fleetcore::job::{
    Analysis, Constraint, DelayFunction, Group, HealthCheck, Network, PortRequest, Reschedule, Service,
    Spread, Step, Task, Update, Waves,
};
use fleetcore::workload::{Spec, WorkloadType};
use fleetcore::{Capacity, Harvest, Job, MachineId, PoolSpec, Profile, Settings};

use super::outside::{pick, seconds};

pub const ZONES: [&str; 3] = ["az1", "az2", "az3"];
pub const TASK: &str = "main";
/// The variable that tells the agents how a task behaves, and its values.
pub const CONDUCT: &str = "CONDUCT";
pub const WELL: &str = "well";
pub const CRASHES: &str = "crashes";
pub const HANGS: &str = "hangs";
pub const CLASS: &str = "${node.class}";
pub const DISTINCT_HOSTS: &str = "distinct_hosts";
pub const POOL: &str = "default";
pub const TIME_TO_LIVE: Duration = Duration::from_secs(70);
const CLASSES: [&str; 2] = ["plain", "fast"];
pub const GROUPS: [&str; 2] = ["web", "api"];
const FIRST_PORT: u16 = 20_000;

pub fn settings(random: &mut Rng) -> Settings {
    let mut it = Settings::default();
    (it.manual_clock, it.seed, it.scoring_threads) = (true, Some(random.u64(..)), 1);
    (it.fleet_id, it.workers, it.queue_depth) = ("simulated".into(), random.usize(1..8), 256);
    it.evaluation_window = seconds(random, &[0, 0, 1]);
    it.batch_window = Duration::from_millis(pick(random, &[0, 0, 250]));
    it.heartbeat_ttl = pick(random, &[Duration::ZERO, TIME_TO_LIVE]);
    it.retention = seconds(random, &[0, 60, 300, 3600]);
    it.provisioner.harvest = pick(random, &[Harvest::Destroyed, Harvest::All]);
    it.provisioner.retries = random.u32(..4);
    it.provisioner.max_in_flight = pick(random, &[2, 1000]);
    it.provisioner.launch_deadline = seconds(random, &[60, 600]);
    it.provisioner.min_unknown_age = seconds(random, &[0, 600]);
    it.provisioner.max_sweep = u32::MAX;
    it
}

/// A machine that is small in every way, so that each resource runs out at times.
pub fn profile(random: &mut Rng, zone: &str) -> Profile {
    let capacity = Capacity::new(random.u64(4..16) * 100, random.u64(4..16) * 100, random.u64(4..16) * 100);
    let mut it = Profile::new(capacity, ["simulated"]);
    it.class = pick(random, &CLASSES).into();
    it.attributes.extend((!zone.is_empty()).then(|| ("zone".into(), zone.into())));
    it.reserved = pick(random, &[Capacity::default(), Capacity::new(100, 100, 100)]);
    (it.min_dynamic_port, it.max_dynamic_port) = (FIRST_PORT, FIRST_PORT + random.u16(3..12));
    it.reserved_ports.extend(random.bool().then_some(FIRST_PORT + 2));

    it
}

pub fn pool(random: &mut Rng) -> PoolSpec {
    let minimum = random.u32(..2);
    let mut it = PoolSpec::new(POOL, minimum, minimum + random.u32(..5));
    (it.idle_time, it.ready_timeout) = (seconds(random, &[20, 120]), seconds(random, &[120, 300]));
    it
}

pub fn is_pooled(machine: &MachineId) -> bool {
    machine.as_str().starts_with(POOL)
}

/// A machine that any group fits, many times over.
pub fn roomy_profile(zone: Option<&str>) -> Profile {
    let mut it = Profile::new(Capacity::new(100_000, 100_000, 100_000), ["simulated"]);
    it.class = CLASSES[1].into();
    it.attributes.extend(zone.map(|zone| ("zone".into(), zone.into())));

    it
}

fn group(random: &mut Rng, name: &str) -> Group {
    let mut task = Task::new(TASK, "simulated");
    task.env.insert(CONDUCT.into(), WELL.into());
    let mut group = Group::new(name, random.u32(1..6), [task]);
    for edit in [resize, rewire, constrain, repace] {
        edit(random, &mut group);
    }
    group
}

pub fn resize(random: &mut Rng, group: &mut Group) {
    let resources = &mut group.tasks[0].resources;
    (resources.cpu_mhz, resources.memory_mib) = (random.u32(1..5) * 50, random.u32(1..5) * 50);
    group.ephemeral_disk.size_mib = random.u32(1..5) * 50;
}

pub fn rewire(random: &mut Rng, group: &mut Group) {
    let mut network = Network::default();
    network.dynamic_ports.extend((0..random.u32(..3)).map(|port| PortRequest::new(format!("p{port}"), 0)));
    if random.u32(..5) == 0 {
        network.static_ports.push(PortRequest::new("fixed", pick(random, &[80, FIRST_PORT + 1])));
    }
    group.networks = vec![network];
}

pub fn constrain(random: &mut Rng, group: &mut Group) {
    group.constraints = match random.u32(..8) {
        0 => vec![Constraint::new(CLASS, "=", CLASSES[1])],
        1 => vec![Constraint::new("", DISTINCT_HOSTS, "true")],
        _ => Vec::new(),
    };
    group.spreads = Vec::from_iter((random.u32(..4) == 0).then(|| Spread::new("${attr.zone}")));
}

fn repace(random: &mut Rng, group: &mut Group) {
    let update = &mut group.update;
    *update = Update::default();
    update.health_check = HealthCheck::TaskStates;
    update.max_parallel = pick(random, &[0, 1, 1, 1, 1, 2, 2, 3]);
    update.canary = pick(random, &[0, 0, 0, 1, 1, 2, group.count]);
    (update.auto_promote, update.auto_revert) = (update.canary > 0 && random.bool(), random.bool());
    update.min_healthy_time = seconds(random, &[0, 5, 10, 20]);
    update.healthy_deadline = Duration::from_secs(60);
    update.progress_deadline = seconds(random, &[0, 90, 90, 300, 300]);
    if update.max_parallel > 0 && random.bool() {
        stage(random, update);
    }
    // It may not exceed the progress deadline. The longest outlasts all of a pool's waits.
    let longest =
        Some(update.progress_deadline).filter(|it| !it.is_zero()).unwrap_or(Duration::from_secs(900));
    group.tasks[0].kill_timeout = pick(random, &[Duration::from_secs(5), longest]);
    group.migrate.max_parallel = random.u32(1..3);

    let mut policy = Reschedule::default();
    (policy.delay, policy.max_delay) = (seconds(random, &[5, 15]), Duration::from_secs(60));
    policy.delay_function =
        pick(random, &[DelayFunction::Constant, DelayFunction::Exponential, DelayFunction::Fibonacci]);
    if random.u32(..3) == 0 {
        (policy.unlimited, policy.attempts) = (false, random.u32(..3));
        policy.interval = Duration::from_secs(600);
    }
    group.reschedule = policy;
    advertise(group);
}

/// Gives some groups services, whose names and tags an update in place may change.
fn advertise(group: &mut Group) {
    let service = |name: &str, tag: &str| {
        let mut it = Service::default();
        (it.name, it.tags, it.canary_tags) = (name.into(), vec![tag.into()], vec!["canary".into()]);
        it
    };
    let (own, of_task) = match group.update.min_healthy_time.as_secs() {
        0 => (vec![service("${BASE}", "quick")], vec![]),
        5 => (vec![service("${BASE}", "slow")], vec![service("shared", "slow")]),
        10 => (vec![], vec![service("shared", "slower"), service(CLASS, "slower")]),
        _ => (vec![], vec![]),
    };
    (group.services, group.tasks[0].services) = (own, of_task);
}

/// Adds what Nomad's `update` block lacks.
fn stage(random: &mut Rng, update: &mut Update) {
    (update.max_surge, update.max_surge_percent) =
        pick(random, &[(0, 0), (0, 0), (0, 0), (1, 0), (2, 0), (0, 30)]);
    if random.u32(..4) == 0 {
        (update.max_parallel, update.max_parallel_percent) = (1, pick(random, &[10, 50, 100]));
    }
    if random.u32(..4) == 0 {
        (update.canary, update.canary_percent) = (0, pick(random, &[10, 50]));
        return;
    }
    (update.canary, update.auto_promote) = (0, false);
    if random.u32(..3) == 0 {
        update.waves.insert(Waves::default()).bake = seconds(random, &[0, 20, 100]);
    }
    let mut reached = 0;
    for _ in 0..random.u32(..6) {
        let mut analysis = Analysis::new("simulated");
        (analysis.interval, analysis.timeout) = (seconds(random, &[1, 5]), Duration::from_secs(10));
        (analysis.passes, analysis.max_failures, analysis.max_errors) =
            (random.u32(1..4), random.u32(..2), random.u32(..2));
        update.steps.push(match random.u32(..8) {
            0 => Step::Approval,
            1 => Step::Bake(seconds(random, &[5, 40, 100])),
            2..6 if reached > 0 => Step::Analysis(analysis),
            _ if reached == 100 => continue,
            _ => {
                reached = (reached + pick(random, &[5, 20, 50, 100])).min(100);
                Step::Percent(reached)
            }
        });
    }
}

/// Has one group of two wait for the other, at times.
fn order(random: &mut Rng, mut job: Job) -> Job {
    job.groups.iter_mut().for_each(|group| group.update.after.clear());
    if job.groups.len() == 2 && job.groups.iter().all(|it| it.update.max_parallel > 0) && random.u32(..3) == 0
    {
        let first = random.usize(..2);
        job.groups[1 - first].update.after = vec![job.groups[first].name.clone()];
    }
    job
}

/// The simulated cluster does not read specs, and only tells them apart.
pub fn pod_spec(random: &mut Rng) -> Spec {
    Spec::Pod(random.u32(..).to_string())
}

pub fn application(random: &mut Rng, name: &str) -> Definition {
    let mut it = Definition::new(name).spec(pod_spec(random)).scale(random.i64(0..4));
    it.deployment.workload_type = Some(pick(random, &[WorkloadType::Stateless, WorkloadType::Stateful]));
    it.config.insert("external-hostname".into(), format!("{name}.example").into());
    it
}

pub fn new_job(random: &mut Rng, id: &str) -> Job {
    let mut job = Job::new(id, GROUPS[..random.usize(1..=2)].iter().map(|name| group(random, name)));
    job.priority = pick(random, &[30, 50, 70]);
    order(random, job)
}

/// Makes the group's allocations due for replacement by ones that behave as `conduct` says.
pub fn release(random: &mut Rng, group: &mut Group, conduct: &str) {
    let env = &mut group.tasks[0].env;
    env.extend([(CONDUCT.into(), conduct.into()), ("BUILD".into(), random.u32(..).to_string())]);
}

/// The job with a few changes, in place or destructive.
pub fn revise(random: &mut Rng, mut job: Job) -> Job {
    for _ in 0..random.u32(1..4) {
        let number = random.usize(..job.groups.len());
        let chosen = &mut job.groups[number];
        match random.u32(..16) {
            0..=4 => release(random, chosen, WELL),
            5 | 6 => release(random, chosen, CRASHES),
            7 => release(random, chosen, HANGS),
            8 | 9 => chosen.count = random.u32(..7),
            10 => resize(random, chosen),
            11 => rewire(random, chosen),
            12 => constrain(random, chosen),
            13 | 14 => repace(random, chosen),
            _ => match GROUPS.iter().find(|name| job.group(name).is_none()) {
                Some(name) => job.groups.push(group(random, name)),
                None => drop(job.groups.remove(number)),
            },
        }
    }
    order(random, job)
}
