//! Batch work that waits for a small fleet, and ends one allocation at a time.

use std::time::Instant;

use fleetcore::job::{Group, Parameterized, Task};
use fleetcore::{ClientStatus, Dispatch, Engine, Filter, Job, JobType, Report};
use serde_json::{Value, json};

use crate::fleet::{register, small_machine};

fn batch(count: u32) -> Job {
    Job::of_type(JobType::Batch, "work", [Group::new("g", count, [Task::new("main", "raw_exec")])])
}

pub fn one_job(engine: &Engine, length: u32) {
    engine.jobs().submit(batch(length)).unwrap();
}

pub fn dispatches(engine: &Engine, length: u32) {
    let mut job = batch(1);
    job.set_parameterized(Parameterized::default());
    engine.jobs().submit(job).unwrap();
    for _ in 0..length {
        engine.jobs().dispatch("work", Dispatch::default()).unwrap();
    }
}

pub fn drain(length: u32, fill: fn(&Engine, u32)) -> Value {
    let engine = Engine::builder().manual_clock().open().unwrap();
    register(&engine, 10, small_machine);
    let start = Instant::now();
    fill(&engine, length);
    let (mut last, mut ended) = (0, 0);
    while let [next] = &engine.allocations().list(Filter::all().after(last).limit(1)).unwrap().items[..] {
        engine.allocations().report(vec![Report::new(next.id).status(ClientStatus::Complete)]).unwrap();
        (last, ended) = (next.id.0, ended + 1);
    }
    assert_eq!(ended, length);
    json!({"seconds": start.elapsed().as_secs_f64()})
}
