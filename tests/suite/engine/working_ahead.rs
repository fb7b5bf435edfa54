//! A turn that goes on placing while the journal stores its earlier batches.

use std::collections::BTreeSet;

use fleetcore::{
    Assignment, Builder, Call, Engine, Error, EvaluationStatus, EventKind, Interest, Journal, Metrics,
    PortError, Progress, Registration, Runner, Subscription, Topic,
};

use super::{Fault, Faulty, PATIENCE};
use crate::world::{JOB, job, profile};

/// Five turns' budgets.
const COUNT: usize = 10_000;

/// Submits the job to an engine whose journal meets the `fault` with the third batch from then on.
fn submit(fault: Fault, threads: usize, capacity: usize) -> (Faulty, Engine, Subscription) {
    submit_to(Engine::builder(), fault, threads, capacity)
}

fn submit_to(
    builder: Builder,
    fault: Fault,
    threads: usize,
    capacity: usize,
) -> (Faulty, Engine, Subscription) {
    let journal = Faulty::default();
    let builder = builder.journal(journal.clone()).configure(|it| it.scoring_threads = threads);
    let engine = builder.open().unwrap();
    let machines = (0..7).map(|number| Registration::new(format!("m{number}"), profile(2000 + number)));
    engine.machines().register_all(machines.collect()).unwrap();
    let events = engine.subscribe(Interest::topics([Topic::Evaluations]).capacity(capacity)).unwrap();
    for fault in [nothing(), nothing(), fault] {
        journal.next(fault);
    }
    engine.jobs().submit(job("a", COUNT as u32, |_| {})).unwrap();
    (journal, engine, events)
}

fn nothing() -> Fault {
    Fault::Run(Box::new(|| {}))
}

/// Waits without a call that the loop would have to answer.
fn await_placement(engine: &Engine, events: &Subscription) -> Metrics {
    let is_done =
        |it: EventKind| matches!(it, EventKind::Evaluation(it) if it.status == EvaluationStatus::Complete);
    while !is_done(events.next(PATIENCE).unwrap().kind) {}
    engine.metrics()
}

fn reopened(journal: Faulty) -> Engine {
    Engine::builder().journal(journal).configure(|it| it.scheduler = false).open().unwrap()
}

fn placements(engine: &Engine) -> Vec<(u32, String)> {
    let page = engine.allocations().list(fleetcore::Filter::job(JOB).limit(COUNT)).unwrap();
    assert_eq!(page.next, None);
    page.items.into_iter().map(|it| (it.index, it.machine.to_string())).collect()
}

#[test]
fn whatever_becomes_of_a_batch_the_store_ends_as_on_one_thread_and_the_journal_has_it() {
    let (_, alone, events) = submit(nothing(), 1, 1 << 20);
    await_placement(&alone, &events);
    let expected = placements(&alone);
    assert_eq!(BTreeSet::from_iter(expected.iter().map(|(index, _)| index)).len(), COUNT);
    std::thread::scope(|scope| {
        for fault in [nothing(), Fault::Refuse, Fault::LoseReply, Fault::LoseBatch] {
            scope.spawn(|| {
                let (journal, engine, events) = submit(fault, 2, 1 << 20);
                await_placement(&engine, &events);
                assert!(placements(&engine) == expected);
                let export = engine.export().unwrap();
                drop(engine);
                assert!(reopened(journal).export().unwrap() == export);
            });
        }
    });
}

#[test]
fn a_fenced_engine_keeps_the_batches_that_were_stored_and_no_more() {
    let (claim, claimed) = crossbeam::channel::bounded::<Faulty>(0);
    let fence = Fault::Run(Box::new(move || _ = claimed.recv().unwrap().claim().unwrap()));
    let (journal, engine, _events) = submit(fence, 2, 1 << 20);
    claim.send(journal.clone()).unwrap();
    assert!(matches!(engine.jobs().evaluate(JOB), Err(Error::NotLeader(_))));
    let kept = placements(&engine);
    assert!((1..COUNT).contains(&kept.len()) && kept == placements(&reopened(journal)));
}

#[test]
fn a_turn_has_several_batches_only_if_every_reader_has_room_for_their_events() {
    let batches_and_turns = |capacity| {
        let (_, engine, events) = submit(nothing(), 2, capacity);
        let metrics = await_placement(&engine, &events);
        (metrics.commit_time.count, metrics.turns)
    };
    let ((batches, turns), (short_batches, short_turns)) = (batches_and_turns(1 << 20), batches_and_turns(0));
    assert!(
        batches == short_batches && turns < short_turns,
        "{batches} batches in {turns} or {short_turns} turns"
    );
}

#[test]
fn whatever_becomes_of_a_batch_the_runner_starts_exactly_what_is_stored() {
    struct Recorder(crossbeam::channel::Sender<(u32, String)>);
    impl Runner for Recorder {
        fn start(&self, _: &dyn Call, it: &Assignment) -> Result<Progress, PortError> {
            _ = self.0.send((it.allocation.index, it.allocation.machine.to_string()));
            Ok(Progress::Pending)
        }

        fn stop(&self, _: &dyn Call, _: &Assignment) -> Result<Progress, PortError> {
            Ok(Progress::Done)
        }
    }
    for fault in [Fault::Refuse, Fault::LoseReply, Fault::LoseBatch] {
        let (record, starts) = crossbeam::channel::unbounded();
        let (journal, engine, _events) =
            submit_to(Engine::builder().runner(Recorder(record)), fault, 2, 1 << 20);
        let mut started = BTreeSet::new();
        while started.len() < COUNT {
            started.insert(starts.recv_timeout(PATIENCE).unwrap());
        }
        drop(engine);
        assert!(started == BTreeSet::from_iter(placements(&reopened(journal))));
    }
}
