mod cost;
mod growth;
mod growth_of_types;
mod history;
mod interrupted;
mod plain;

use std::collections::BTreeMap;

use history::History;

use super::plan::{Action, Cause, Target};

const SEEDS: u64 = 400;
const EVENTS: usize = 80;

fn kind(action: &Action) -> &'static str {
    match action {
        Action::Stop(_) => "stop",
        Action::Evacuate(_) => "evacuation",
        Action::UpdateInPlace(_) => "update in place",
        Action::Misfit(_) => "misfit",
        Action::JoinWave(_) | Action::Relieve(_) | Action::Rerun(_) | Action::Retarget { .. } => {
            "beyond the plain scan"
        }
        Action::Postpone(..) => "later reschedule",
        Action::Place(request) if request.target != Target::Current => "earlier version",
        Action::Place(request) => match (request.canary, request.replaces) {
            (true, None) => "canary",
            (true, Some(_)) => "canary's replacement",
            (false, None) => "placement",
            (false, Some((_, Cause::Update | Cause::Surge))) => "destructive update",
            (false, Some((_, Cause::Failure))) => "reschedule",
            (false, Some((_, Cause::Owed))) => "owed replacement",
        },
    }
}

#[test]
fn the_reconciler_decides_what_a_plain_scan_decides() {
    let mut seen: BTreeMap<&str, usize> = BTreeMap::new();
    for seed in 0..SEEDS {
        let mut history = History::new(seed);
        for event in 0..EVENTS {
            history.advance();
            let plan = history.plan();
            for action in plan.actions.iter() {
                *seen.entry(kind(action)).or_default() += 1;
            }
            let plain = plain::decide(&history.store, history.job, history.now);
            assert_eq!(
                plain::Decision::of(&history.store, history.job, plan),
                plain,
                "seed {seed}, event {event}"
            );
        }
        *seen.entry("no room").or_default() += usize::from(history.was_short);
    }
    assert!(seen.len() == 13 && seen.values().all(|count| *count >= 20), "too little was tried: {seen:?}");
}

#[test]
fn the_indexes_equal_those_rebuilt_from_the_tables_even_after_an_undo() {
    for seed in SEEDS..SEEDS + 100 {
        let mut history = History::new(seed);
        for turn in 0..EVENTS / 2 {
            let before: Vec<_> = history.store.allocations.iter().cloned().collect();
            for _ in 0..3 {
                history.advance();
                assert!(history.store.indexes_follow_from_tables(), "seed {seed}, turn {turn}");
            }
            if history.random.u8(..3) == 0 {
                history.undo_turn();
                assert!(history.store.allocations.iter().eq(&before), "seed {seed}, turn {turn}");
                assert!(history.store.indexes_follow_from_tables(), "seed {seed}, turn {turn} undone");
            }
            history.end_turn();
        }
    }
}
