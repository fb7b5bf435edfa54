//! Many jobs of one allocation each, on machines of which no two are alike.

use std::collections::HashSet;
use std::time::Instant;

use fleetcore::{Capacity, Engine, Profile};
use serde_json::{Value, json};

use crate::fleet::{check_placed, cpu_seconds, job, register, schedule};

const JOBS_PER_MACHINE: usize = 10;

/// From 16 to 64 GHz, and from 64 to 256 GiB.
fn unique_machine(number: usize) -> Profile {
    let number = number as u64;
    let capacity =
        Capacity::new(16_000 + number * 7919 % 48_000, 65_536 + number * 104_729 % 196_608, 1 << 20);
    let mut profile = Profile::new(capacity, ["raw_exec"]);
    profile.attributes.insert("unique.serial".into(), number.to_string());
    profile
}

/// The jobs take about half of the fleet.
pub fn place(jobs: usize) -> Value {
    let (engine, machines) = (Engine::builder().open().unwrap(), jobs / JOBS_PER_MACHINE);
    assert_eq!(HashSet::<_>::from_iter((0..machines).map(|it| unique_machine(it).capacity)).len(), machines);
    register(&engine, machines, unique_machine);
    let mut random = fastrand::Rng::with_seed(1);
    let make = |number| {
        job(&format!("job-{number}"), 1, "a", |group| {
            let resources = &mut group.tasks[0].resources;
            (resources.cpu_mhz, resources.memory_mib) = (random.u32(100..4000), random.u32(128..16_384));
        })
    };
    let batch = (0..jobs).map(make).collect();
    let (cpu, began) = (cpu_seconds(), Instant::now());
    schedule(&engine, batch);
    let (seconds, cpu) = (began.elapsed().as_secs_f64(), cpu_seconds() - cpu);
    check_placed(&engine, jobs);
    json!({"seconds": seconds, "cpu_seconds": cpu})
}
