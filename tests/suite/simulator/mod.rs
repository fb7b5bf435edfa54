//! The fault simulator, which docs/reference/simulator.md describes.

mod agents;
mod analyzer;
mod catalog;
mod checker;
mod cloud;
mod cluster;
mod command;
mod disk;
mod followers;
mod found;
mod found_mixed;
mod history;
mod job_types;
mod mixed;
mod moving;
mod outside;
mod reader;
mod recovery;
mod run;
mod state;
mod steps;
mod successor;
mod supplies;
mod switches;
mod workload;

use std::panic::{AssertUnwindSafe, catch_unwind};

use history::History;
use rayon::prelude::*;
use run::{Simulation, Tally};

/// The tally of a run, or none if it broke a rule, which its panic has named.
fn simulate(seed: u64, history: &mut History) -> Option<Tally> {
    let run = catch_unwind(AssertUnwindSafe(|| {
        let mut simulation = Simulation::new(seed, history);
        simulation.misbehave();
        simulation.recover();
        simulation.hand_on();
        simulation.tally()
    }));
    run.inspect_err(|_| eprintln!("seed {seed} failed; replay it with: make simulate-one SEED={seed}")).ok()
}

/// Runs the seeds on all cores, and adds up their tallies.
fn simulate_all(seeds: impl Iterator<Item = u64>) -> Tally {
    let runs =
        Vec::from_iter(seeds).into_par_iter().map(|seed| simulate(seed, &mut History(None)).ok_or(seed));
    let (mut total, mut failed) = (Tally::new(), Vec::new());
    for run in runs.collect::<Vec<_>>() {
        match run {
            Ok(tally) => tally.into_iter().for_each(|(what, count)| *total.entry(what).or_default() += count),
            Err(seed) => failed.push(seed),
        }
    }
    assert!(failed.is_empty(), "{} seeds failed: {failed:?}", failed.len());
    total
}

fn history_of(seed: u64) -> (String, bool) {
    let mut history = History(Some(String::new()));
    let passed = simulate(seed, &mut history).is_some();
    (history.0.unwrap(), passed)
}

fn number(variable: &str) -> Option<u64> {
    std::env::var(variable)
        .ok()
        .map(|text| text.parse().unwrap_or_else(|_| panic!("{variable} is no number")))
}

#[test]
fn every_rule_holds_under_faults_and_the_fleet_recovers() {
    let tally = simulate_all(0..200);
    for what in [
        "batch jobs that failed",
        "batch jobs that succeeded",
        "batch reruns",
        "batches stored unheard",
        "canaries given up",
        "contested machines",
        "crashes",
        "deleted workloads",
        "deployments carried on",
        "dispatches with a token",
        "duplicate instances",
        "evictions",
        "failed analyses",
        "groups that waited",
        "instances compared",
        "lags",
        "lags behind the catalog",
        "later waves",
        "lost allocations",
        "migrations",
        "moves amid a rollout",
        "moves called off",
        "moves for a consolidation",
        "moves for a rebalance",
        "old allocations stopped",
        "periodic launches",
        "promotions",
        "reconnections",
        "heartbeats during a stall",
        "refused switches",
        "refused turns",
        "removals told to agents",
        "singletons cut off",
        "starts ahead of repeated ones",
        "reverts",
        "steps",
        "stray applications",
        "strays after an import",
        "strays of an empty store",
        "surges",
        "suspected machines that came back",
        "suspected machines that were given up",
        "sysbatch reruns",
        "system allocations",
        "trims",
    ] {
        assert!(tally.get(what).is_some_and(|count| *count > 0), "no run had {what}: {tally:?}");
    }
}

#[test]
fn the_same_seed_gives_the_same_history() {
    let histories = Vec::from_iter((0..10).map(|seed| (history_of(seed).0, history_of(seed).0)));
    for (seed, (first, second)) in histories.iter().enumerate() {
        let difference = first.lines().zip(second.lines()).find(|(first, second)| first != second);
        assert_eq!((difference, first.len()), (None, second.len()), "seed {seed}");
    }
    assert_ne!(histories[0].0, histories[1].0);
}

#[test]
#[ignore = "make simulate runs it"]
fn many_seeds() {
    let (first, count) = (number("FIRST").unwrap_or(0), number("SEEDS").unwrap_or(10_000));
    let tally = simulate_all((first..).step_by(number("STEP").unwrap_or(1) as usize).take(count as usize));
    println!("{count} seeds from {first} passed, with {tally:#?}");
}

#[test]
#[ignore = "make simulate-one runs it"]
fn one_seed() {
    let (history, passed) = history_of(number("SEED").unwrap_or(0));
    println!("{history}");
    assert!(passed, "the last lines above broke the rule that is named before the history");
}
