//! The code of docs/reference/executor.md, with a call in place of the network.

use std::time::Duration;

use fleetcore::executor::{Executor, ExecutorSettings};
use fleetcore::job::{Group, Task};
use fleetcore::{Engine, Job, LogRequest, Result, Wait};

fn agent(executor: &Executor, post: impl Fn(Vec<u8>) -> Result<Vec<u8>> + Sync) {
    std::thread::scope(|scope| {
        while let Ok(message) = executor.next_message(Wait::FOREVER) {
            scope.spawn(|| {
                if let Err(error) = post(message).and_then(|answer| executor.receive(&answer)) {
                    eprintln!("{error}");
                }
            });
        }
    });
}

#[test]
fn a_job_runs_on_an_executor_and_its_output_comes_back() -> Result<()> {
    let data = tempfile::tempdir().unwrap();
    let executor = Executor::open(&data, ExecutorSettings::default())?;
    let engine = Engine::builder()
        .executors(ExecutorSettings::default())
        .configure(|settings| settings.heartbeat_ttl = Duration::from_secs(15))
        .open()?;
    let post = |message| {
        let machine = "m1";
        let answer = engine.machines().exchange(machine, message)?;
        Ok(answer)
    };

    let mut task = Task::new("say", "raw_exec");
    task.config = [("command".into(), "echo".into()), ("args".into(), ["${node.unique.id}"].into())].into();
    let mut job = Job::new("greeting", [Group::new("once", 1, [task])]);
    job.kind = "batch".into();
    let output = std::thread::scope(|scope| {
        scope.spawn(|| agent(&executor, post));
        let output = (|| {
            let events = engine.subscribe(fleetcore::Interest::topics([fleetcore::Topic::Allocations]))?;
            engine.jobs().submit(job)?;
            loop {
                match events.next(Duration::from_secs(60))?.kind {
                    fleetcore::EventKind::Allocation(it) if it.status.is_terminal() => {
                        return engine.allocations().logs(it.id, LogRequest::new("say"));
                    }
                    _ => {}
                }
            }
        })();
        executor.close();
        let _ = engine.shutdown(Duration::from_secs(60));
        output
    });
    assert_eq!(output?.data, b"m1\n");
    Ok(())
}
