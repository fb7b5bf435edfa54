use fleetcore::job::Group;
use fleetcore::providers::MemoryJournal;
use fleetcore::{
    ClientStatus, DesiredStatus, Engine, Error, Filter, Job, JobOutcome, JobStatus, JobType, Placement, Plan,
};

use crate::world::{JOB, World, job, refusal, seconds, typed};

fn batch(revision: &str, count: u32) -> Job {
    typed(JobType::Batch, JOB, revision, count, |_| {})
}

fn never_again(group: &mut Group) {
    group.reschedule.attempts = 0;
}

fn complete_all(world: &World) -> Vec<u32> {
    let mut names = Vec::new();
    while let Some(it) = world.live().first() {
        world.complete(it.id);
        names.push(it.index);
    }
    names
}

#[test]
fn each_name_runs_once_and_the_wait_tells_the_outcome() {
    let world = World::with(Engine::builder(), &[2]);
    world.submit(batch("1", 5));
    let ticket = world.nonblocking().jobs().wait_finished(JOB).unwrap();
    let first = world.id(0, 0);
    assert_eq!(
        (world.summary().outcome, world.summary().shortfalls[0].unplaced),
        (JobOutcome::Unfinished, 3)
    );
    assert_eq!(complete_all(&world), [0, 1, 2, 3, 4]);

    let it = ticket.wait(seconds(5)).unwrap();
    assert_eq!(
        (it.status, it.outcome, it.completed, it.deployment),
        (JobStatus::Dead, JobOutcome::Succeeded, 5, None)
    );
    let first = world.allocation(first);
    assert_eq!((first.status, first.desired), (ClientStatus::Complete, DesiredStatus::Run));
    assert!(refusal(world.allocations().replace(first.id)).contains("has finished"));
}

#[test]
fn finished_work_stays_done_through_resubmission_retention_loss_and_reopening() {
    let journal = MemoryJournal::new();
    let world = World::with(Engine::builder().journal(journal.clone()), &[1, 1]);
    world.submit(batch("1", 2));
    world.complete(world.id(0, 0));
    world.pass(2 * 3600);
    world.machines().set_down("m0").unwrap();
    world.submit(batch("1", 2));
    world.shutdown(seconds(5)).unwrap();

    let world = World::with(Engine::builder().journal(journal), &[1, 1]);
    world.jobs().evaluate(JOB).unwrap();
    assert_eq!(complete_all(&world), [1]);
}

#[test]
fn a_failure_is_rescheduled_once_and_then_only_by_a_retry() {
    let world = World::new();
    world.submit(batch("1", 2));
    world.complete(world.id(1, 0));
    world.crash(world.id(0, 0));
    assert_eq!(
        (world.summary().status, world.summary().outcome),
        (JobStatus::Pending, JobOutcome::Unfinished)
    );
    world.pass(5);
    world.crash(world.id(0, 0));
    let it = world.jobs().wait_finished(JOB).unwrap();
    assert_eq!((it.status, it.outcome, it.completed, it.failed), (JobStatus::Dead, JobOutcome::Failed, 1, 1));

    world.submit(batch("1", 2));
    assert_eq!((world.picture(), world.summary().outcome), ("".into(), JobOutcome::Failed));
    world.jobs().retry(JOB).unwrap();
    assert_eq!(complete_all(&world), [0]);
    assert_eq!(world.summary().outcome, JobOutcome::Succeeded);
}

#[test]
fn any_new_version_runs_every_finished_name_again() {
    let world = World::new();
    world.submit(batch("1", 2));
    complete_all(&world);
    assert_eq!(world.jobs().dry_run(batch("1", 3)).unwrap().groups[0].create, 3);
    world.jobs().scale(JOB, "web", 3).unwrap();
    assert_eq!(complete_all(&world), [0, 1, 2]);
    world.submit(batch("1", 1));
    assert_eq!(complete_all(&world), [0]);
    world.jobs().stop(JOB).unwrap();
    assert_eq!(world.jobs().wait_finished(JOB).unwrap().outcome, JobOutcome::Stopped);
    world.submit(batch("1", 1));
    assert_eq!(complete_all(&world), [0]);
}

#[test]
fn running_work_is_updated_in_place_or_replaced_all_at_once() {
    let world = World::with(Engine::builder(), &[3]);
    world.submit(batch("1", 3));
    let first = world.id(0, 0);
    world.submit(typed(JobType::Batch, JOB, "1", 3, never_again));
    assert_eq!(world.id(0, 1), first);
    world.submit(batch("2", 3));
    assert_eq!(world.picture(), "0@v2 1@v2 2@v2");
    world.allocations().replace(world.id(1, 2)).unwrap();
    world.report_stops();
    assert_eq!((world.picture(), world.summary().completed), ("0@v2 1@v2 2@v2".into(), 0));
}

#[test]
fn a_drain_lets_work_finish_and_what_its_deadline_stops_runs_again() {
    let world = World::with(Engine::builder(), &[2]);
    world.submit(typed(JobType::Batch, JOB, "1", 2, never_again));
    world.machines().register("other", crate::world::profile(2)).unwrap();
    world.machines().drain("m0", Some(seconds(60))).unwrap();
    world.pass(59);
    assert_eq!(world.machines_of(JOB), ["m0", "m0"]);
    world.complete(world.id(0, 0));
    world.pass(1);
    world.report_stops();
    assert_eq!((world.picture(), world.machines_of(JOB)), ("1@v0".into(), vec!["other".into()]));
    assert!(!world.machines().get("m0").unwrap().draining);
}

#[test]
fn lost_work_is_replaced_even_without_attempts() {
    let world = World::with(Engine::builder(), &[1, 1]);
    world.submit(typed(JobType::Batch, JOB, "1", 1, never_again));
    world.machines().set_down("m0").unwrap();
    assert_eq!(world.machines_of(JOB), ["m1"]);
}

#[test]
fn a_dead_batch_job_is_collected_and_a_stopped_service_is_not() {
    for (builder, is_kept) in
        [(Engine::builder(), false), (Engine::builder().configure(|it| it.job_retention = seconds(0)), true)]
    {
        let world = World::with(builder, &[10]);
        world.submit(typed(JobType::Service, "service", "1", 1, |_| {}));
        world.jobs().stop("service").unwrap();
        world.submit(batch("1", 2));
        complete_all(&world);
        world.pass(4 * 3600 - 1);
        assert_eq!(world.summary().completed, 2);
        world.pass(1);
        assert_eq!(world.jobs().get(JOB).is_ok(), is_kept);
        assert_eq!(world.allocations().list(Filter::all()).unwrap().items.is_empty(), !is_kept);
        assert!(world.jobs().get("service").is_ok());
    }
}

#[test]
fn a_job_keeps_its_type_and_only_batch_jobs_can_be_waited_out() {
    let world = World::new();
    world.submit(job("1", 1, |_| {}));
    let message = "job \"app\" cannot change its type from service to batch; purge it first";
    assert_eq!(world.jobs().submit(batch("1", 1)), Err(Error::Conflict(message.into())));
    assert_eq!(refusal(world.jobs().dry_run(batch("1", 1))), message);
    let both = vec![typed(JobType::Batch, "other", "1", 1, |_| {}), batch("1", 1)];
    assert_eq!(refusal(world.jobs().submit_all(both)), message);
    assert!(world.jobs().get("other").is_err());
    assert!(refusal(world.jobs().wait_finished(JOB)).ends_with("is a service job, which never finishes"));
}

#[test]
fn a_hosts_own_scheduler_runs_batch_jobs_too() {
    let world = World::with(Engine::builder().configure(|it| it.scheduler = false), &[1]);
    world.submit(batch("1", 1));
    let mut plan = Plan::new(&world.evaluations().take().unwrap());
    plan.place.push(Placement::new("web", 0, "m0"));
    world.complete(world.evaluations().answer(plan).unwrap().allocations[0]);
    world.evaluations().answer(Plan::new(&world.evaluations().take().unwrap())).unwrap();
    assert_eq!(world.summary().outcome, JobOutcome::Succeeded);
}
