//! What a pool costs after a day of churn, with and without consolidation, and with its final work packed afresh.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;
use fleetcore::job::{Constraint, Group, Spread, Task};
use fleetcore::providers::{SimulatedBroker, SimulatedBrokerSettings, SimulatedRunner};
use fleetcore::{
    Allocation, Capacity, Engine, EventKind, Filter, Health, InstanceType, Interest, Job, PoolSpec, Profile,
    Topic,
};
use serde_json::{Value, json};

const SEEDS: u64 = 5;
const JOBS_AT_FIRST: usize = 40;
/// One job changes in each step.
const STEP: Duration = Duration::from_secs(5 * 60);
const STEPS: usize = 24 * 12;
/// Each pool gets this long after its last change, so that rollouts end and empty machines go.
const LULL: Duration = Duration::from_secs(30 * 60);
const MOVED: &str = "alloc is being moved to consolidate its pool";

/// Three families of four sizes, priced by the core.
fn types() -> Vec<InstanceType> {
    let families = [("compute", 2, 42), ("general", 4, 48), ("memory", 8, 63)];
    let sized = |(family, gib, price): (&'static str, u64, u64)| {
        [2, 4, 8, 16].map(|cores| {
            InstanceType::new(format!("{family}-{cores}"), cores, cores * gib * 1024, cores * price)
        })
    };
    families.into_iter().flat_map(sized).collect()
}

fn resize(random: &mut Rng, job: &mut Job) {
    let resources = &mut job.groups[0].tasks[0].resources;
    resources.cpu_mhz = 100 * random.u32(1..=15);
    resources.memory_mib = resources.cpu_mhz * random.u32(1..=8);
}

/// One in four is spread over the zones, and one in eight keeps to distinct hosts.
fn new_job(random: &mut Rng, number: usize) -> Job {
    let mut group = Group::new("main", random.u32(1..=6), [Task::new("main", "exec")]);
    match random.u32(..8) {
        0 | 1 => group.spreads.push(Spread::new("${attr.zone}")),
        2 => group.constraints.push(Constraint::new("", "distinct_hosts", "true")),
        _ => {}
    }
    let mut job = Job::new(format!("job-{number}"), [group]);
    resize(random, &mut job);
    job
}

enum Change {
    Submit(Box<Job>),
    Stop(String),
}

/// The same for every pool. Work tends to grow until noon and to shrink afterwards.
struct Day {
    first: Vec<Job>,
    changes: Vec<Change>,
    last: Vec<Job>,
}

impl Day {
    fn new(seed: u64) -> Self {
        let random = &mut Rng::with_seed(seed);
        let first = Vec::from_iter((0..JOBS_AT_FIRST).map(|number| new_job(random, number)));
        let mut jobs = first.clone();
        let changes = (0..STEPS).map(|step| {
            let (at, grows) =
                (random.usize(..jobs.len()), random.u32(..3) < if step < STEPS / 2 { 2 } else { 1 });
            let count = &mut jobs[at].groups[0].count;
            match random.u32(..10) {
                0..5 if grows => *count = (*count + random.u32(1..=4)).min(16),
                0..5 => *count = count.div_ceil(2),
                5..7 => resize(random, &mut jobs[at]),
                _ if grows || jobs.len() == 1 => {
                    return Change::Submit(
                        jobs.push_mut(new_job(random, JOBS_AT_FIRST + step)).clone().into(),
                    );
                }
                _ => return Change::Stop(jobs.swap_remove(at).id),
            }
            Change::Submit(jobs[at].clone().into())
        });
        Self { first, changes: changes.collect(), last: jobs }
    }
}

struct Outcome {
    cost: u64,
    /// At the end of the last step, and on average over all steps.
    cost_before_lull: u64,
    mean_cost: u64,
    moves: usize,
    /// Of one allocation and those that replace it, until its job replaces or stops it.
    most_moves_in_a_row: usize,
}

fn run(first: &[Job], changes: &[Change], last: &[Job], consolidate: bool) -> Outcome {
    let mut settings = SimulatedBrokerSettings::default();
    (settings.instance_types, settings.launch_time) = (types(), Duration::from_secs(45));
    settings.profile = Some(Profile::new(Capacity::new(4000, 8192, 102_400), ["exec"]));
    let cloud = SimulatedBroker::new(settings);
    let builder = Engine::builder().manual_clock().configure(|it| it.seed = Some(0));
    let engine = builder.broker(cloud.clone()).runner(SimulatedRunner::default()).open().unwrap();
    let mut pool = PoolSpec::new("default", 0, 1000);
    pool.consolidate = consolidate;
    engine.pools().set(pool).unwrap();
    let prices = BTreeMap::from_iter(types().into_iter().map(|it| (it.name, it.cost)));
    let events = engine.subscribe(Interest::topics([Topic::Allocations]).capacity(1 << 20)).unwrap();
    // For each replacement that a move has made, how many moves in a row have led to it.
    let mut moved = BTreeMap::new();
    let mut pass = |time| {
        engine.advance(time).unwrap();
        while let Some(event) = events.try_next().unwrap() {
            if let EventKind::Allocation(it) = event.kind
                && it.desired_description == MOVED
            {
                moved.insert(it.next.unwrap(), moved.get(&it.id).unwrap_or(&0) + 1);
            }
        }
        cloud.instances().iter().map(|it| prices[&it.instance_type]).sum::<u64>()
    };

    engine.jobs().submit_all(first.to_vec()).unwrap();
    let mut costs = vec![pass(STEP)];
    for change in changes {
        match change {
            Change::Submit(job) => engine.jobs().submit(Job::clone(job)).unwrap(),
            Change::Stop(id) => engine.jobs().stop(id.as_str()).unwrap(),
        };
        costs.push(pass(STEP));
    }
    let cost = pass(LULL);
    check(&engine, last);
    let mean_cost = costs.iter().sum::<u64>() / costs.len() as u64;
    let (moves, most_moves_in_a_row) = (moved.len(), moved.into_values().max().unwrap_or(0));
    Outcome { cost, cost_before_lull: costs[changes.len()], mean_cost, moves, most_moves_in_a_row }
}

/// Exactly these jobs are served in full, each at its last size, and no machine is overcommitted.
fn check(engine: &Engine, jobs: &[Job]) {
    let live = engine.allocations().list(Filter::all().active().limit(10_000)).unwrap().items;
    // A replacement that has started beside its predecessor is not counted until that has stopped.
    let is_extra = |it: &Allocation| live.iter().any(|old| Some(old.id) == it.previous);
    let (mut used, mut counted) = (BTreeMap::new(), 0);
    for job in jobs {
        let (group, version) = (&job.groups[0], engine.jobs().get(job.job_id()).unwrap().version);
        let own = Vec::from_iter(live.iter().filter(|it| it.job == job.job_id()));
        let serving = own
            .iter()
            .filter(|it| !is_extra(it) && it.health == Health::Healthy && it.job_version == version);
        assert_eq!(serving.count(), group.count as usize, "job {}", job.id);
        let machines = BTreeSet::from_iter(own.iter().map(|it| &it.machine));
        assert!(group.constraints.is_empty() || machines.len() == own.len(), "job {}", job.id);
        for it in &own {
            let (sum, resources) = (used.entry(&it.machine).or_insert([0; 2]), &group.tasks[0].resources);
            *sum = [sum[0] + u64::from(resources.cpu_mhz), sum[1] + u64::from(resources.memory_mib)];
        }
        counted += own.len();
    }
    assert_eq!(counted, live.len());
    for (machine, [cpu_mhz, memory_mib]) in used {
        let capacity = engine.machines().get(machine).unwrap().profile.capacity;
        assert!(cpu_mhz <= capacity.cpu_mhz && memory_mib <= capacity.memory_mib, "machine {machine}");
    }
}

fn day(seed: u64) -> Value {
    let Day { first, changes, last } = &Day::new(seed);
    let [with, without] = [true, false].map(|consolidate| run(first, changes, last, consolidate));
    let [fresh_with, fresh] = [true, false].map(|consolidate| run(last, &[], last, consolidate).cost as f64);
    json!({
        "seed": seed,
        "allocations": last.iter().map(|it| it.groups[0].count).sum::<u32>(),
        "moves": with.moves,
        "most_moves_in_a_row": with.most_moves_in_a_row,
        "ratio": with.cost as f64 / fresh,
        "ratio_before_lull": with.cost_before_lull as f64 / fresh,
        "ratio_without": without.cost as f64 / fresh,
        "ratio_to_consolidated_fresh": with.cost as f64 / fresh_with,
        "mean_cost_vs_without": with.mean_cost as f64 / without.mean_cost as f64,
    })
}

/// `ratio` and `ratio_without` are those of the worst seed.
pub fn consolidate() -> Value {
    let days = Vec::from_iter((0..SEEDS).map(day));
    let worst = |key: &str| days.iter().map(|it| it[key].as_f64().unwrap()).fold(0.0, f64::max);
    json!({"ratio": worst("ratio"), "ratio_without": worst("ratio_without"), "moves": worst("moves"), "days": days})
}
