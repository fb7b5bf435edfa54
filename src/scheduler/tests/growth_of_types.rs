//! The same for batch and system jobs.

use super::growth::{
    assert_linear, assert_rolled_out, cost_of, group, profile, report_one_by_one, with_room,
};
use crate::model::job::{Group, Parameterized, Task};
use crate::{ClientStatus, Dispatch, Engine, Filter, Job, JobType, Report};

fn batch(count: u32) -> Job {
    let mut job = Job::of_type(JobType::Batch, "app", [Group::new("g", count, [Task::new("main", "test")])]);
    job.groups[0].reschedule.attempts = 0;
    job
}

/// Ends each allocation after the one with the id `last`, by itself, and returns the last id.
fn end_one_by_one(engine: &Engine, mut last: u64, status: ClientStatus) -> u64 {
    while let [next] = &engine.allocations().list(Filter::all().after(last).limit(1)).unwrap().items[..] {
        engine.allocations().report(vec![Report::new(next.id).status(status)]).unwrap();
        last = next.id.0;
    }
    last
}

#[test]
fn a_queue_of_one_jobs_allocations_drains_and_runs_again() {
    for status in [ClientStatus::Complete, ClientStatus::Failed] {
        assert_linear(|size| {
            let engine = with_room(3);
            cost_of(|| {
                engine.jobs().submit(batch(size)).unwrap();
                let last = end_one_by_one(&engine, 0, status);
                engine.jobs().submit(batch(size - 1)).unwrap();
                assert_eq!(end_one_by_one(&engine, last, status), u64::from(2 * size - 1));
            })
        });
    }
}

#[test]
fn a_queue_of_dispatched_jobs_drains() {
    for status in [ClientStatus::Complete, ClientStatus::Failed] {
        assert_linear(|size| {
            let (engine, mut job) = (with_room(3), batch(1));
            job.set_parameterized(Parameterized::default());
            engine.jobs().submit(job).unwrap();
            cost_of(|| {
                for _ in 0..size {
                    engine.jobs().dispatch("app", Dispatch::default()).unwrap();
                }
                assert_eq!(end_one_by_one(&engine, 0, status), u64::from(size));
            })
        });
    }
}

#[test]
fn a_system_job_reaches_machines_that_join_and_is_rolled_out() {
    assert_linear(|size| {
        let engine = with_room(1);
        let submit =
            |revision| engine.jobs().submit(Job::of_type(JobType::System, "app", [group(0, 1, revision)]));
        cost_of(|| {
            submit("a").unwrap();
            for number in 0..size {
                engine.machines().register(format!("m{number}"), profile(1)).unwrap();
            }
            report_one_by_one(&engine);
            submit("b").unwrap();
            report_one_by_one(&engine);
            assert_rolled_out(&engine, 1);
            assert_eq!(engine.jobs().get("app").unwrap().allocations, size + 1);
        })
    });
}
