//! Random batch, system, sysbatch, periodic and parameterized jobs, and the settings that concern them.

use std::time::Duration;

use fastrand::Rng;
use fleetcore::job::{Group, HealthCheck, Parameterized, Periodic, PortRequest, Task, Update};
use fleetcore::{Dispatch, Job, JobType, Settings};

use super::outside::{pick, seconds};
use super::supplies;
use super::workload::{CONDUCT, CRASHES, GROUPS, HANGS, TASK, WELL, constrain, release, resize, rewire};

/// Each id says what kind of job has it.
pub const JOBS: [&str; 6] = ["batch", "system", "system2", "sysbatch", "periodic", "parameterized"];
/// The meta in which a dispatch repeats its token, for the checker.
pub const TOKEN: &str = "token";
/// No schedule has two launches in one such stretch of the calendar, or none in two.
pub const PERIOD: Duration = Duration::from_secs(60);
/// No service asks for it: a system job would keep it from them on every machine.
const STATIC_PORT: u16 = 53;
/// Some are exactly ten from a service's, and some are nine.
const PRIORITIES: [u32; 6] = [20, 40, 41, 59, 60, 90];

pub fn configure(random: &mut Rng, settings: &mut Settings) {
    settings.job_retention = seconds(random, &[0, 300, 14_400]);
    if random.bool() {
        let it = &mut settings.preemption;
        [it.service, it.batch, it.system, it.sysbatch] = [(); 4].map(|()| random.u32(..4) > 0);
    }
}

fn wire(random: &mut Rng, group: &mut Group) {
    rewire(random, group);
    for port in &mut group.networks[0].static_ports {
        *port = PortRequest::new("fixed", STATIC_PORT);
    }
}

fn recount(random: &mut Rng, kind: JobType, group: &mut Group) {
    group.count = match kind {
        JobType::System => 1,
        JobType::Sysbatch => pick(random, &[1, 1, 2]),
        _ => random.u32(1..6),
    };
}

/// Changes the policies that the type has, which replaces no allocation.
fn repace(random: &mut Rng, kind: JobType, group: &mut Group) {
    group.tasks[0].kill_timeout = seconds(random, &[5, 60]);
    if kind == JobType::Batch {
        (group.reschedule.attempts, group.reschedule.delay) = (random.u32(..3), seconds(random, &[5, 15]));
        group.reschedule.interval = Duration::from_secs(600);
    } else if kind == JobType::System {
        let update = &mut group.update;
        *update = Update::default();
        (update.health_check, update.max_parallel) = (HealthCheck::TaskStates, pick(random, &[0, 1, 1, 2]));
        update.canary = if update.max_parallel > 0 { pick(random, &[0, 0, 30, 100]) } else { 0 };
        (update.auto_promote, update.auto_revert) = (update.canary > 0 && random.bool(), random.bool());
        update.min_healthy_time = seconds(random, &[0, 5, 20]);
        update.healthy_deadline = Duration::from_secs(60);
        update.progress_deadline = seconds(random, &[0, 90, 300]);
    }
}

fn group(random: &mut Rng, kind: JobType, name: &str) -> Group {
    let mut task = Task::new(TASK, "simulated");
    task.env.insert(CONDUCT.into(), pick(random, &[WELL, WELL, WELL, CRASHES]).into());
    let mut group = Job::of_type(kind, "any", [Group::new(name, 1, [task])]).groups.remove(0);
    for edit in [resize, wire, constrain] {
        edit(random, &mut group);
    }
    recount(random, kind, &mut group);
    repace(random, kind, &mut group);
    group
}

fn schedule(random: &mut Rng) -> Periodic {
    let mut it = Periodic::new(pick(random, &["* * * * *", "*/2 * * * *"]));
    (it.enabled, it.prohibit_overlap) = (random.u32(..8) > 0, random.bool());
    it
}

fn finish(random: &mut Rng, mut job: Job, odds: u32) -> Job {
    supplies::vary(random, &mut job, odds);
    let (is_per_machine, is_parent) = (job.job_type().is_per_machine(), job.is_parent());
    for group in &mut job.groups {
        group.spreads.retain(|_| !is_per_machine);
        // Children pile up.
        group.count = if is_parent { group.count.min(2) } else { group.count };
    }
    job
}

pub fn new_job(random: &mut Rng, id: &str) -> Job {
    let kind = match id {
        "system" | "system2" => JobType::System,
        "batch" => JobType::Batch,
        "sysbatch" => JobType::Sysbatch,
        _ => pick(random, &[JobType::Batch, JobType::Batch, JobType::Sysbatch]),
    };
    let names = &GROUPS[..pick(random, &[1, 1, 2])];
    let mut job = Job::of_type(kind, id, names.iter().map(|name| group(random, kind, name)));
    job.priority = pick(random, &PRIORITIES);
    if id == "periodic" {
        job.set_periodic(schedule(random));
    } else if id == "parameterized" {
        let mut rules = Parameterized::default();
        rules.meta_optional.push(TOKEN.into());
        job.set_parameterized(rules);
    }
    finish(random, job, 1)
}

/// The job with a change or two, in place or destructive.
pub fn revise(random: &mut Rng, mut job: Job) -> Job {
    let kind = job.job_type();
    for _ in 0..random.u32(1..3) {
        let number = random.usize(..job.groups.len());
        let chosen = &mut job.groups[number];
        match random.u32(..16) {
            0..=3 => release(random, chosen, WELL),
            4 => release(random, chosen, CRASHES),
            5 => release(random, chosen, HANGS),
            6 | 7 => recount(random, kind, chosen),
            8 => resize(random, chosen),
            9 => wire(random, chosen),
            10 => constrain(random, chosen),
            11 | 12 => repace(random, kind, chosen),
            13 => job.priority = pick(random, &PRIORITIES),
            14 if job.periodic().is_some() => job.set_periodic(schedule(random)),
            _ => match GROUPS.iter().find(|name| job.group(name).is_none()) {
                Some(name) => job.groups.push(group(random, kind, name)),
                None => drop(job.groups.remove(number)),
            },
        }
    }
    finish(random, job, 12)
}

pub fn dispatch(random: &mut Rng) -> Dispatch {
    let token = pick(random, &["", "t1", "t1", "t2"]);
    let mut it = Dispatch::default().meta(TOKEN, token).idempotency_token(token);
    it.priority = pick(random, &[0, 0, 20, 90]);
    it
}
