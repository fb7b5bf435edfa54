//! What one durable command costs, and the least that it could.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::Instant;

use fleetcore::providers::FileJournal;
use fleetcore::{Engine, Filter, Journal, Report};
use serde_json::{Value, json};

use crate::fleet::{job, quantile, register, schedule, small_machine};

const COMMANDS: usize = 2000;

fn median_time(mut work: impl FnMut(usize)) -> f64 {
    let sample = |number| {
        let began = Instant::now();
        work(number);
        began.elapsed()
    };
    quantile((0..COMMANDS).map(sample).collect(), 0.5)
}

/// One caller reports on an allocation again and again. Then the last batch is appended to a plain file as often.
pub fn commit(folder: &Path) -> Value {
    let path = folder.join("store");
    let engine = Engine::builder().journal(FileJournal::open(&path).unwrap()).open().unwrap();
    register(&engine, 10, small_machine);
    schedule(&engine, vec![job("app", 1, "a", |_| {})]);
    let id = engine.allocations().list(Filter::all()).unwrap().items[0].id;
    let seconds = median_time(|number| {
        engine.allocations().report(vec![Report::new(id).message(format!("report {number}"))]).unwrap();
    });
    drop(engine);

    let journal = FileJournal::open(&path).unwrap();
    let last = journal.head().unwrap().number;
    let bytes = journal.read(last).unwrap().remove(0).bytes;
    let last_message = format!("report {}", COMMANDS - 1);
    assert!(last > COMMANDS as u64 && String::from_utf8_lossy(&bytes).contains(&last_message));
    let mut file = File::options().create_new(true).append(true).open(folder.join("plain")).unwrap();
    let sync = median_time(|_| file.write_all(&bytes).and_then(|()| file.sync_data()).unwrap());
    json!({"seconds": seconds, "sync": sync, "bytes": bytes.len()})
}
