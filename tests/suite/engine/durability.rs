//! The journal's four answers, reopening and compaction.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use fleetcore::job::HealthCheck;
use fleetcore::providers::{FileJournal, MemoryJournal, SimulatedRunner};
use fleetcore::{
    Appended, Assignment, Batch, Call, ClientStatus, DeploymentStatus, Engine, Error, EventKind, Health,
    Interest, Journal, NoticeKind, Progress, Topic,
};

use super::{Fault, Faulty, Starts};
use crate::world::{JOB, World, job, profile};

fn on(journal: &Faulty) -> World {
    World::with(Engine::builder().journal(journal.clone()), &[100; 3])
}

fn state(engine: &Engine) -> String {
    engine.export().unwrap()
}

fn all_batches(journal: &impl Journal) -> Vec<Batch> {
    let mut batches: Vec<Batch> = Vec::new();
    loop {
        let more = journal.read(batches.last().map_or(1, |last| last.number + 1)).unwrap();
        if more.is_empty() {
            return batches;
        }
        batches.extend(more);
    }
}

#[test]
fn a_rollout_carries_on_from_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let builder = || Engine::builder().journal(FileJournal::open(folder.path().join("store")).unwrap());
    let world = World::with(builder(), &[100]);
    world.roll_out(job("a", 3, |_| {}));
    world.jobs().submit(job("b", 3, |_| {})).unwrap();
    let before = state(&world);
    drop(world);

    let world = World::with(builder(), &[]);
    assert_eq!(state(&world), before);
    while world.report_undecided(Health::Healthy) > 0 {}
    assert_eq!(world.picture(), "0@v1+ 1@v1+ 2@v1+");
    assert_eq!(world.deployment().status, DeploymentStatus::Successful);
}

#[test]
fn a_refused_turn_is_undone_and_nobody_sees_it() {
    let (journal, starts) = (Faulty::default(), Arc::new(AtomicUsize::new(0)));
    let counted = starts.clone();
    let runner = Starts(move |_: &dyn Call, _: &Assignment| {
        counted.fetch_add(1, Ordering::SeqCst);
        Ok(Progress::Done)
    });
    let world = World::with(Engine::builder().journal(journal.clone()).runner(runner), &[100]);
    let (before, events) = (state(&world), world.subscribe(Interest::all()).unwrap());

    journal.next(Fault::Refuse);
    let error = world.jobs().submit(job("a", 2, |_| {})).unwrap_err();
    assert_eq!(error, Error::Journal("the journal refused the write: disk full".into()));
    world.pass(5);
    assert_eq!((state(&world), starts.load(Ordering::SeqCst)), (before, 0));
    let only = events.try_next().unwrap().unwrap().kind;
    assert!(matches!(only, EventKind::Notice(notice) if notice.kind == NoticeKind::JournalRefused));
    assert_eq!(events.try_next().unwrap(), None);

    assert_eq!(world.jobs().submit(job("a", 2, |_| {})).unwrap().job_version, Some(0));
    world.pass(0);
    assert_eq!(starts.load(Ordering::SeqCst), 2);
}

#[test]
fn what_a_runner_said_in_a_refused_turn_is_stored_later() {
    let journal = Faulty::default();
    let world =
        World::with(Engine::builder().journal(journal.clone()).runner(SimulatedRunner::new()), &[100]);
    world.jobs().submit(job("a", 1, |_| {})).unwrap();
    journal.next(Fault::Refuse);
    world.pass(0);
    assert_eq!(world.live()[0].status, ClientStatus::Pending);
    world.pass(1);
    assert_eq!(world.live()[0].status, ClientStatus::Running);
}

#[test]
fn an_unknown_append_is_resolved_by_reading() {
    let journal = Faulty::default();
    let world = on(&journal);
    journal.next(Fault::LoseBatch);
    assert!(matches!(world.jobs().submit(job("a", 1, |_| {})), Err(Error::Journal(_))));
    assert!(matches!(world.jobs().get(JOB), Err(Error::NotFound(_))));

    journal.next(Fault::LoseReply);
    world.jobs().submit(job("a", 1, |_| {})).unwrap();
    assert_eq!(state(&world), state(&on(&journal)));
}

#[test]
fn all_output_is_held_while_an_append_is_in_doubt() {
    let journal = Faulty::default();
    let world = on(&journal);
    let events = world.subscribe(Interest::topics([Topic::Jobs])).unwrap();
    journal.next(Fault::LoseReply);
    *journal.unreachable.lock() = true;
    let submitted = world.nonblocking().jobs().submit(job("a", 1, |_| {})).unwrap();
    let read = world.nonblocking().jobs().get(JOB).unwrap();
    world.pass(10);
    assert!(submitted.take().is_none() && read.take().is_none() && events.try_next().unwrap().is_none());

    *journal.unreachable.lock() = false;
    world.pass(1);
    assert_eq!(submitted.take().unwrap().unwrap().job_version, Some(0));
    assert_eq!(read.take().unwrap().unwrap().allocations, 1);
    assert!(events.try_next().unwrap().is_some());
}

#[test]
fn a_fenced_engine_writes_nothing_and_reads_what_its_successor_wrote() {
    let journal = Faulty::default();
    let old = on(&journal);
    let notices = old.subscribe(Interest::topics([Topic::Notices])).unwrap();
    let new = on(&journal);
    new.jobs().submit(job("a", 2, |_| {})).unwrap();

    assert!(matches!(old.machines().register("late", profile(1)), Err(Error::NotLeader(_))));
    assert!(matches!(old.jobs().stop(JOB), Err(Error::NotLeader(_))));
    old.pass(0);
    assert_eq!(state(&old), state(&new));
    let first = notices.try_next().unwrap().unwrap().kind;
    assert!(matches!(first, EventKind::Notice(notice) if notice.kind == NoticeKind::Fenced));
    new.jobs().stop(JOB).unwrap();
    old.pass(1);
    assert_eq!(state(&old), state(&new));
}

#[test]
fn an_outage_longer_than_the_deadline_reverts_no_healthy_rollout() {
    let journal = MemoryJournal::new();
    let builder = || Engine::builder().journal(journal.clone()).runner(SimulatedRunner::new());
    let version = |revision| {
        job(revision, 3, |group| {
            (group.update.health_check, group.update.auto_revert) = (HealthCheck::TaskStates, true);
            group.update.min_healthy_time = Duration::from_secs(120);
        })
    };
    let world = World::with(builder(), &[100]);
    world.jobs().submit(version("a")).unwrap();
    world.pass(120);
    world.jobs().submit(version("b")).unwrap();
    world.pass(5);
    let a_day_later = world.now() + Duration::from_secs(24 * 60 * 60);
    drop(world);

    let world = World::with(builder().configure(|it| it.manual_clock_start = a_day_later), &[]);
    world.pass(600);
    assert_eq!(world.picture(), "0@v1+ 1@v1+ 2@v1+");
}

#[test]
fn a_rollout_that_stays_stuck_after_an_outage_fails_when_the_grace_is_over() {
    let journal = Faulty::default();
    let world = on(&journal);
    world.jobs().submit(job("a", 1, |group| group.update.min_healthy_time = Duration::ZERO)).unwrap();
    let later = world.now() + Duration::from_secs(3600);
    let world =
        World::with(Engine::builder().journal(journal).configure(|it| it.manual_clock_start = later), &[]);
    world.pass(29);
    assert_eq!(world.deployment().status, DeploymentStatus::Running);
    world.pass(1);
    assert_eq!(world.deployment().description, "Failed due to progress deadline");
}

#[test]
fn the_journal_levels_off_under_endless_rollouts() {
    let journal = MemoryJournal::new();
    let builder =
        || Engine::builder().journal(journal.clone()).configure(|it| it.retention = Duration::from_secs(10));
    let world = World::with(builder(), &[100]);
    let mut peaks = [0; 3];
    for round in 0..180 {
        world.roll_out(job(&round.to_string(), 50, |group| group.update.max_parallel = 50));
        world.pass(10);
        let bytes = all_batches(&journal).iter().map(|batch| batch.bytes.len()).sum();
        peaks[round / 60] = peaks[round / 60].max(bytes);
    }
    assert!(peaks[2] * 10 < peaks[0] * 12, "{peaks:?}");
    assert!(all_batches(&journal)[0].number > 1);
    let reopened = builder().configure(|it| it.manual_clock_start = world.now());
    assert_eq!(state(&world), state(&World::with(reopened, &[])));
}

#[test]
fn a_store_that_takes_several_batches_to_compact_is_whole_after_the_trim() {
    let journal = MemoryJournal::new();
    let world = World::with(Engine::builder().journal(journal.clone()), &[]);
    let register = |numbers: Range<u32>, size| {
        let machines =
            numbers.map(|it| fleetcore::Registration::new(format!("m{it}"), profile(size))).collect();
        world.machines().register_all(machines).unwrap();
        world.pass(1);
    };
    register(0..4500, 1);
    (2..17).for_each(|size| register(3500..4500, size));
    assert!(all_batches(&journal)[0].number > 2);
    assert!(state(&world) == state(&World::with(Engine::builder().journal(journal), &[])));
}

fn refusal(damage: impl FnOnce(&mut Vec<Batch>)) -> String {
    let source = Faulty::default();
    on(&source).jobs().submit(job("a", 1, |_| {})).unwrap();
    let mut batches = all_batches(&source);
    damage(&mut batches);
    let copy = MemoryJournal::new();
    let epoch = copy.claim().unwrap().epoch;
    for batch in batches {
        assert_eq!(copy.append(&Batch::new(epoch, batch.number, batch.bytes)), Appended::Committed);
    }
    let error = Engine::builder()
        .journal(copy.clone())
        .configure(|it| it.fleet_id = "other".into())
        .open()
        .unwrap_err();
    assert_eq!(copy.head().unwrap().epoch, epoch, "a refused journal is not claimed");
    error.to_string()
}

#[test]
fn a_damaged_newer_or_foreign_journal_is_refused_untouched() {
    let damaged = refusal(|batches| batches[1].bytes[40] ^= 1);
    assert_eq!(
        damaged,
        "the journal's batch 2 is damaged, or was not written by fleetcore: its checksum is wrong"
    );
    let text = r#"{"format":3,"other":[]}"#;
    let newer = refusal(|batches| {
        batches[0].bytes = format!("{:08x} {text}", crc32fast::hash(text.as_bytes())).into()
    });
    assert_eq!(newer, "the journal's batch 1 has format 3, from a newer fleetcore; this one reads up to 2");
    assert!(refusal(|_| {}).ends_with("not \"other\""));
}

#[test]
fn a_journal_that_lost_its_beginning_is_refused() {
    let journal = Faulty::default();
    drop(on(&journal));
    journal.trim(1, 3).unwrap();
    let error = Engine::builder().journal(journal).open().unwrap_err();
    assert_eq!(error.to_string(), "the journal's batch 2 is missing");
}
