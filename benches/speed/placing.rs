//! Placing many allocations, and the least that storing them could cost.

use std::collections::{HashMap, HashSet};
use std::hint::black_box;
use std::path::Path;
use std::time::Instant;

use fleetcore::job::{Constraint, Group, Network, PortRequest, Spread};
use fleetcore::providers::FileJournal;
use fleetcore::{Engine, Filter, Job};
use serde_json::{Value, json};

use crate::fleet::{
    check_placed, cpu_seconds, job, machines, mixed_machine, mixed_size, register, schedule, small_machine,
    status_field,
};

pub const COUNT: usize = 1000;
pub const MACHINES_PER_JOB: usize = 10;

pub fn mixed_jobs(jobs: usize, count: usize, edit: fn(&mut Group)) -> Vec<Job> {
    let make = |number| {
        job(&format!("job-{number}"), count as u32, "a", |group| {
            mixed_size(group, number);
            edit(group);
        })
    };
    (0..jobs).map(make).collect()
}

pub fn constrain(group: &mut Group) {
    group.constraints.push(Constraint::new("${attr.kernel.name}", "=", "linux"));
    group.constraints.push(Constraint::new("${node.class}", "!=", "spot"));
    group.spreads.push(Spread::new("${meta.zone}"));
    let mut network = Network::default();
    network.dynamic_ports.push(PortRequest::new("http", 0));
    group.networks.push(network);
}

/// No spot machine is used, and one job in a hundred is looked at for its ports and zones.
pub fn check_constrained(engine: &Engine) {
    let machines: HashMap<_, _> = machines(engine).into_iter().map(|it| (it.id.clone(), it)).collect();
    assert!(machines.values().all(|it| it.profile.class != "spot" || it.allocations == 0));
    let mut ports = HashSet::new();
    for job in engine.jobs().list(Filter::all()).unwrap().items.iter().step_by(100) {
        let mut zones = HashMap::<_, usize>::new();
        for it in engine.allocations().list(Filter::job(&job.id)).unwrap().items {
            *zones.entry(&machines[&it.machine].profile.meta["zone"]).or_default() += 1;
            assert!(ports.insert((it.port("http").unwrap(), it.machine)));
        }
        assert!(zones.len() == 4 && zones.values().all(|count| *count > COUNT / 5), "{zones:?}");
    }
}

pub fn place(jobs: usize, edit: fn(&mut Group), check: fn(&Engine)) -> Value {
    place_with(Engine::builder().open().unwrap(), jobs, edit, check)
}

/// The million on a file. An evaluation's event comes only when its allocations are stored.
pub fn place_durably(folder: &Path) -> Value {
    let journal = FileJournal::open(folder.join("store")).unwrap();
    place_with(Engine::builder().journal(journal).open().unwrap(), 1000, |_| {}, |_| {})
}

fn place_with(engine: Engine, jobs: usize, edit: fn(&mut Group), check: fn(&Engine)) -> Value {
    register(&engine, jobs * MACHINES_PER_JOB, mixed_machine);
    let batch = mixed_jobs(jobs, COUNT, edit);
    let (cpu, began) = (cpu_seconds(), Instant::now());
    schedule(&engine, batch);
    let (seconds, cpu) = (began.elapsed().as_secs_f64(), cpu_seconds() - cpu);
    check_placed(&engine, jobs * COUNT);
    check(&engine);
    let peak_mib = status_field("/proc/self/status", "VmHWM") / 1024.0;
    json!({"seconds": seconds, "cpu_seconds": cpu, "peak_mib": peak_mib})
}

pub fn floor(jobs: usize) -> Value {
    let (total, machines) = ((jobs * COUNT) as u64, (jobs * MACHINES_PER_JOB) as u64);
    let mut records = HashMap::<u64, [u64; 8]>::with_capacity(total as usize);
    let mut lists = vec![Vec::new(); machines as usize];
    let began = Instant::now();
    for id in 0..total {
        records.insert(id, [id; 8]);
        lists[(id % machines) as usize].push(id);
    }
    let seconds = began.elapsed().as_secs_f64();
    assert_eq!(black_box(records).len(), black_box(lists).iter().map(Vec::len).sum::<usize>());
    json!({"seconds": seconds})
}

/// How many of 1,000 machines 100 jobs of mixed sizes use.
pub fn pack() -> Value {
    let engine = Engine::builder().open().unwrap();
    register(&engine, 1000, small_machine);
    schedule(&engine, mixed_jobs(100, 20, |_| {}));
    check_placed(&engine, 2000);
    json!({"machines": machines(&engine).iter().filter(|it| it.allocations > 0).count()})
}
