use fleetcore::job::Periodic;
use fleetcore::providers::MemoryJournal;
use fleetcore::{Engine, Filter, Job, JobId, JobStatus, JobType, Timestamp};

use crate::world::{JOB, World, refusal, seconds, typed};

/// Where the manual clock starts.
const NEW_YEAR: u64 = 1_767_225_600;

fn periodic(edit: impl FnOnce(&mut Periodic)) -> Job {
    let (mut job, mut periodic) = (typed(JobType::Batch, JOB, "1", 1, |_| {}), Periodic::new("*/10 * * * *"));
    edit(&mut periodic);
    job.set_periodic(periodic);
    job
}

/// When each child was launched, in seconds since the clock started.
fn launches(world: &World) -> Vec<i64> {
    let all = world.jobs().list(Filter::all()).unwrap().items;
    let times = all.iter().filter_map(|it| it.id.id.strip_prefix("app/periodic-"));
    times.map(|time| time.parse::<i64>().unwrap() - NEW_YEAR as i64).collect()
}

fn opened_at(journal: &MemoryJournal, second: i64) -> World {
    World::with(
        Engine::builder()
            .configure(|it| {
                it.manual_clock_start =
                    Timestamp::from_unix_nanos(NEW_YEAR.strict_add_signed(second) * 1_000_000_000)
            })
            .journal(journal.clone()),
        &[100],
    )
}

#[test]
fn the_parent_runs_nothing_and_launches_a_child_at_each_match() {
    let world = World::new();
    assert_eq!(world.jobs().submit(periodic(|_| {})).unwrap().evaluation, None);
    assert_eq!(world.summary().next_launch, Some(world.now() + seconds(600)));
    world.pass(1200);
    assert_eq!((launches(&world), world.picture()), (vec![600, 1200], "".into()));

    let child = JobId::from(&*format!("app/periodic-{}", NEW_YEAR + 600));
    let spec = &world.jobs().versions(&child).unwrap()[0].job;
    assert_eq!((spec.periodic(), world.jobs().get(&child).unwrap().parent), (None, Some(JOB.into())));
    let assignment = world.machines().assignments("m0").unwrap().items.remove(0);
    assert_eq!(assignment.environment(&spec.groups[0].tasks[0])["NOMAD_JOB_PARENT_ID"], JOB);
    let before = world.summary().modify_index;
    world.complete(assignment.allocation.id);
    let it = world.summary();
    assert_eq!((it.status, it.children.running, it.children.dead), (JobStatus::Running, 1, 1));
    assert!(it.modify_index > before);

    world.jobs().stop(JOB).unwrap();
    world.pass(1200);
    assert_eq!((world.summary().status, world.summary().next_launch), (JobStatus::Dead, None));
    world.jobs().purge(JOB).unwrap();
    assert_eq!(world.allocations().list(Filter::all().active()).unwrap().items.len(), 1);
    world.import_own_export();
}

#[test]
fn a_time_zone_moves_the_launch() {
    let world = World::new();
    world.submit(periodic(|it| {
        (it.crons, it.time_zone) = (vec!["0 9 * * *".into(), "0 7 * * *".into()], "Asia/Tokyo".into())
    }));
    world.pass(24 * 3600);
    assert_eq!(launches(&world), [22 * 3600, 24 * 3600]);
}

#[test]
fn an_overlap_is_dropped_unless_it_is_forced() {
    let world = World::new();
    world.submit(periodic(|it| it.prohibit_overlap = true));
    world.pass(1205);
    let [first, second] = [(); 2].map(|()| world.jobs().launch(JOB).unwrap());
    assert_eq!((&first.child, first.evaluation.is_some(), second.evaluation), (&second.child, true, None));
    for it in world.allocations().list(Filter::all()).unwrap().items {
        world.complete(it.id);
    }
    world.pass(600);
    assert_eq!(launches(&world), [600, 1205, 1800]);

    world.submit(periodic(|it| it.enabled = false));
    world.pass(3600);
    assert_eq!(launches(&world).len(), 3);
    assert!(refusal(world.jobs().launch(JOB)).ends_with("its periodic block is not enabled"));
    world.jobs().stop(JOB).unwrap();
    assert!(refusal(world.jobs().launch(JOB)).ends_with("it is stopped"));
    assert!(refusal(world.jobs().evaluate(JOB)).ends_with("only its children run"));
    let plain = typed(JobType::Batch, JOB, "1", 1, |_| {});
    assert!(refusal(world.jobs().submit(plain)).contains("cannot stop being periodic"));
}

#[test]
fn launches_missed_in_an_outage_become_one_and_a_clock_set_back_repeats_none() {
    let journal = MemoryJournal::new();
    let world = opened_at(&journal, 0);
    world.submit(periodic(|_| {}));
    world.shutdown(seconds(5)).unwrap();

    let world = opened_at(&journal, 3700);
    world.pass(500);
    assert_eq!(launches(&world), [3700, 4200]);
    world.shutdown(seconds(5)).unwrap();

    let world = opened_at(&journal, 3500);
    world.pass(800);
    assert_eq!(launches(&world), [3700, 4200, 3600]);
}
