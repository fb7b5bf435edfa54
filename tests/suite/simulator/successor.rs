//! After a run, another store takes over what it left running: one imported from an older export, or
//! an empty one with the same fleet id. Its history is not the checker's, so it has rules of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fleetcore::{AllocationId, Filter, Interest, Stray, Timestamp, Topic};
use serde_json::Value;

use super::checker::strays::StrayRules;
use super::command::Command;
use super::outside::{Faults, Seen, pick, seconds};
use super::run::{Simulation, builder, open};
use super::workload::{self, ZONES};

const ROUND: Duration = Duration::from_secs(60);
const TICK: Duration = Duration::from_secs(15);
/// Longer than the retries of a call, and the listing that follows them.
const MOST_ROUNDS: u32 = 30;

fn last_allocation(export: &str) -> AllocationId {
    let export: Value = serde_json::from_str(export).unwrap();
    let serials = export["serials"].as_array().unwrap();
    AllocationId(serials.iter().find_map(|serial| serial["allocation"].as_u64()).unwrap())
}

impl Simulation<'_> {
    /// One run in eight keeps an export from somewhere in its course.
    pub fn keep_export(&mut self) {
        if self.seed % 8 == 1 && self.export.is_none() && self.checker.index >= self.seed / 8 % 300 {
            self.export = Some(self.engine.export().unwrap());
        }
    }

    /// Those runs, and as many others, get a successor.
    pub fn hand_on(&mut self) {
        if !matches!(self.seed % 8, 1 | 2) {
            return;
        }
        let mut rules = self.succeed();
        self.outside.lock().faults = Some(Faults { runner: 16, cluster: 25, ..Faults::default() });
        self.meddle(&mut rules);
        self.await_strays(&mut rules, "are reported", |it, rules| {
            rules.are_reported(&it.engine.strays().unwrap())
        });

        self.outside.lock().faults = Some(Faults { runner: 16, cluster: 25, ..Faults::default() });
        self.note(|| "the store is declared complete".into());
        self.engine.provisioner().declare_complete().unwrap();
        rules.is_complete = true;
        self.meddle(&mut rules);
        self.await_strays(&mut rules, "are gone", |it, rules| {
            let allocations = it.engine.allocations().list(Filter::all().limit(10_000)).unwrap().items;
            rules.are_gone(&it.engine.strays().unwrap(), &allocations, &it.outside.lock())
        });
    }

    /// Ends the engine, and opens its successor on an empty journal.
    fn succeed(&mut self) -> StrayRules {
        let export = self.export.take();
        self.note(|| {
            format!("a successor opens, from {}", if export.is_some() { "an export" } else { "nothing" })
        });
        self.end_engine();
        let strays = {
            let mut outside = self.outside.lock();
            outside.disk = Default::default();
            outside.seen.clear();
            outside.agents.disown(export.as_deref().map_or(AllocationId(0), last_allocation))
        };
        // The clock may have been set back, and an id with a time must name one allocation.
        let latest = strays.iter().filter_map(|it| it.created_at).max().unwrap_or_default();
        self.settings.manual_clock_start = latest.max(self.settings.manual_clock_start) + TICK;
        self.settings.heartbeat_ttl = Duration::ZERO;

        let mut known = BTreeMap::new();
        if let Some(export) = &export {
            let imported = builder(&self.settings).journal(self.outside.clone()).import(export.clone());
            let imported = imported.open().unwrap();
            let applications = imported.applications().list(Filter::all()).unwrap().items;
            known.extend(
                applications.into_iter().filter(|it| it.has_resources).map(|it| (it.name, it.incarnation)),
            );
        }
        let rules = StrayRules::new(strays, &known, &self.outside.lock().kube);
        let kind = if export.is_some() { "strays after an import" } else { "strays of an empty store" };
        rules.allocations.iter().for_each(|_| self.checker.count(kind));
        rules.applications.iter().for_each(|_| self.checker.count("stray applications"));
        self.open_successor();
        rules
    }

    fn end_engine(&mut self) {
        self.engine.shutdown(ROUND).unwrap();
        self.settings.manual_clock_start =
            Timestamp::max(self.engine.now(), self.settings.manual_clock_start);
        self.outside.lock().unwatch(Duration::ZERO);
    }

    fn open_successor(&mut self) {
        let engine = open(&self.settings, &self.outside);
        let events = engine.subscribe(Interest::topics([Topic::Notices]).capacity(1 << 20)).unwrap();
        self.outside.lock().watch(engine.handle(), events);
        self.engine = engine;
    }

    /// The operator uses the new store, and so the earlier one's ids and names.
    fn meddle(&mut self, rules: &mut StrayRules) {
        for _ in 0..self.random.u32(..10) {
            let (random, name) = (&mut self.random.fork(), pick(&mut self.random, &["x", "y"]).to_string());
            let command = match random.u32(..8) {
                0 => Command::Register("new".into(), Box::new(workload::roomy_profile(Some(ZONES[0])))),
                1 | 2 => {
                    let id = pick(random, &["a", "b"]);
                    Command::Submit(Box::new(workload::new_job(random, id)))
                }
                3 => Command::Purge("a".into()),
                4 | 5 => Command::Deploy(Box::new(workload::application(random, &name))),
                6 => {
                    rules.removed.insert(name.clone());
                    Command::Undeploy(name)
                }
                _ => {
                    self.note(|| "the successor is reopened".into());
                    self.end_engine();
                    self.open_successor();
                    // A stray that is left may look newer than the store, and withdraw the declaration.
                    if rules.is_complete {
                        self.engine.provisioner().declare_complete().unwrap();
                    }
                    continue;
                }
            };
            self.note(|| super::history::command(&command));
            // It may be refused, as when the name exists.
            command.send(&self.engine.nonblocking()).unwrap().take().expect("the journal has no faults").ok();
            let duration = seconds(random, &[0, 1, 5, 30]);
            self.watch_strays(rules, duration);
        }
    }

    fn await_strays(
        &mut self,
        rules: &mut StrayRules,
        what: &str,
        holds: impl Fn(&Self, &StrayRules) -> Result<(), String>,
    ) {
        self.outside.lock().faults = None;
        for round in 1.. {
            self.watch_strays(rules, ROUND);
            match holds(self, rules) {
                Ok(()) => return,
                Err(why) => assert!(round < MOST_ROUNDS, "it never holds that the strays {what}: {why}"),
            }
        }
    }

    /// Lets time pass, and judges what the engine does.
    fn watch_strays(&mut self, rules: &mut StrayRules, duration: Duration) {
        let end = self.outside.lock().now() + duration;
        loop {
            let (now, due) = {
                let mut outside = self.outside.lock();
                outside.doings = 0;
                outside.run_what_is_due();
                (outside.now(), outside.next_due())
            };
            let next = end.min(now + TICK).min(due.unwrap_or(end));
            self.engine.advance(next.saturating_sub(now)).unwrap();
            let (seen, stops): (Vec<Seen>, BTreeSet<Stray>) = {
                let mut outside = self.outside.lock();
                outside.collect();
                (std::mem::take(&mut outside.seen), std::mem::take(&mut outside.agents.stray_stops))
            };
            for seen in seen {
                self.history.saw(&seen);
                rules.judge(&seen);
            }
            for stray in stops {
                self.note(|| format!("the runner is to stop {stray:?}"));
                rules.judge_stop(&stray, self.engine.allocations().get(stray.allocation).ok().as_ref());
            }
            if next >= end {
                return;
            }
        }
    }
}
