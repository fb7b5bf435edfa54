//! Stopping instances, and forgetting their machines.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::effect::Answer;
use super::listing::is_in_doubt;
use super::pacing::pause;
use super::retry::{end_launch, printable};
use super::{Effect, NAME, Provisioner, provision};
use crate::control::{Timers, Turn};
use crate::model::{Harvest, Life, Timestamp};
use crate::store::{MachineKey, MachineRecord, Mark, MarkKey, MarkRecord, Provision, Stage, Store};

/// Providers refuse longer lists.
const MAX_BATCH: usize = 512;
/// Enough that a few calls which hang do not hold up the rest.
const MAX_CALLS: usize = 8;
/// How often a stop that the brake holds up is considered.
const LOOK_AGAIN: Duration = Duration::from_secs(30);

/// The record for whose sake an instance is stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Target {
    Machine(MachineKey),
    Mark(MarkKey),
}

#[derive(Default)]
pub(super) struct Stops {
    /// Every target that is due, resting or being stopped, with how often its stop has failed.
    failures: BTreeMap<Target, u32>,
    /// By their failures, so that those which never failed go first and together.
    due: BTreeSet<(u32, Target)>,
    resting: Timers<Target>,
    /// The target of each instance in a call.
    stopping: BTreeMap<String, Target>,
    /// How many calls have not returned, and how many were made in all.
    calls: usize,
    made: u64,
}

impl Stops {
    fn add(&mut self, target: Target) {
        if let Entry::Vacant(entry) = self.failures.entry(target) {
            entry.insert(0);
            self.due.insert((0, target));
        }
    }

    pub(super) fn forget(&mut self, target: Target) {
        if let Some(failures) = self.failures.remove(&target) {
            self.due.remove(&(failures, target));
            self.resting.set(target, None);
        }
    }

    pub(super) fn note_mark(&mut self, store: &Store, key: MarkKey) {
        match store.marks.get(key).map(|record| record.mark) {
            Some(Mark::Stray | Mark::Swept) => self.add(Target::Mark(key)),
            _ => self.forget(Target::Mark(key)),
        }
    }

    pub(super) fn is_stopping(&self, instance: &str) -> bool {
        self.stopping.contains_key(instance)
    }

    pub(super) fn deadline(&self) -> Option<Timestamp> {
        self.resting.next()
    }
}

/// The token of an instance so new that the provider may not know it yet. A stop would then pass for
/// a success and leave it running.
fn token_if_fresh(provision: &Provision, now: Timestamp) -> Option<String> {
    let Stage::Recorded(seen) = provision.stage else { return None };
    let token = &provision.recorded_token;
    (!token.is_empty() && seen.expected_from > Some(now)).then(|| token.clone())
}

/// Whether it is what a launch made in vain, which nobody has asked to have stopped.
fn is_stray(store: &Store, target: Target) -> bool {
    matches!(target, Target::Mark(key) if store.marks.get(key).is_some_and(|it| it.mark == Mark::Stray))
}

impl Provisioner {
    /// Moves a machine on that is being removed and has no launch under way.
    pub(super) fn retire(&mut self, turn: &mut Turn, key: MachineKey) {
        let target = Target::Machine(key);
        match self.to_stop(turn.store, target) {
            Some(_) => {
                let token = provision(turn.store, key).and_then(|it| token_if_fresh(it, turn.now));
                turn.write(|tx| {
                    tx.update(key, |machine: &mut MachineRecord| machine.life = Life::Dead);
                    if let Some(token) = &token {
                        tx.mark(Mark::StrayToken, token);
                    }
                });
                self.stops.add(target);
            }
            None => self.release(turn, target),
        }
    }

    /// The instance to stop for the target, unless it has none or that is to be spared.
    fn to_stop<'a>(&self, store: &'a Store, target: Target) -> Option<&'a str> {
        let harvest = self.setup.settings.harvest;
        match target {
            Target::Machine(key) => {
                let it =
                    provision(store, key).filter(|it| harvest.stops_destroyed() && !it.spec.keep_instance)?;
                Some(&it.instance.as_ref()?.id)
            }
            Target::Mark(key) => {
                let record = store.marks.get(key).filter(|_| harvest != Harvest::None)?;
                (record.mark == Mark::Stray || harvest.stops_unknown()).then_some(&record.name)
            }
        }
    }

    /// Deletes the target's record, leaving marks on whatever outlives a machine.
    fn release(&mut self, turn: &mut Turn, target: Target) {
        self.stops.forget(target);
        let key = match target {
            Target::Machine(key) => key,
            Target::Mark(key) => return turn.write(|tx| tx.remove::<MarkRecord>(key)),
        };
        let Some(it) = provision(turn.store, key) else { return };
        let (is_kept, instance) = (it.spec.keep_instance, it.instance.clone());
        let is_left = !is_kept && !self.setup.settings.harvest.stops_destroyed();
        let left_token = is_left.then(|| it.recorded_token.clone());
        turn.write(|tx| {
            // An instance that the mode leaves running must not later pass for its own duplicate.
            if let Some(token) = &left_token {
                tx.unmark(Mark::StrayToken, token);
            }
            end_launch(tx, key, if is_kept { Mark::KeptToken } else { Mark::StrayToken });
            if let Some(instance) = instance {
                self.zones.forget_instance(&instance.id);
                if is_kept {
                    tx.mark(Mark::Kept, &instance.id);
                }
            }
            tx.remove::<MachineRecord>(key);
        });
    }

    pub(super) fn stop_due(&mut self, turn: &mut Turn) {
        while let Some(target) = self.stops.resting.take(turn) {
            self.stops.due.extend(self.stops.failures.get(&target).map(|failures| (*failures, target)));
        }
        while self.gate.is_open(turn.now)
            && self.stops.calls < MAX_CALLS
            && let Some(&(failures, _)) = self.stops.due.first().filter(|_| turn.spend())
        {
            // Batches shrink with each failure, until an instance that cannot be stopped is alone.
            let size = (MAX_BATCH >> (3 * failures.min(3))).max(1);
            let alike = self.stops.due.iter().take(size).take_while(|(others, _)| *others == failures);
            let mut ids = Vec::new();
            for (_, target) in alike.copied().collect::<Vec<_>>() {
                self.stops.due.remove(&(failures, target));
                turn.spend();
                if is_stray(turn.store, target) && is_in_doubt(turn.store) {
                    self.stops.resting.set(target, turn.now + LOOK_AGAIN);
                    continue;
                }
                match self.to_stop(turn.store, target) {
                    Some(id) => {
                        self.stops.stopping.insert(id.into(), target);
                        ids.push(id.to_string());
                    }
                    None => self.release(turn, target),
                }
            }
            if !ids.is_empty() {
                self.stops.calls += 1;
                self.stops.made += 1;
                self.effects.push_back(Effect::Stop { number: self.stops.made, ids });
            }
        }
    }

    pub(super) fn handle_stopped(&mut self, turn: &mut Turn, ids: &[String], result: Answer<()>) {
        self.stops.calls = self.stops.calls.saturating_sub(1);
        let is_absorbed = self.gate.absorbs(turn, result.as_ref().err());
        let targets: Vec<_> = ids.iter().filter_map(|id| self.stops.stopping.remove(id)).collect();
        let Err(error) = result else {
            for id in ids.iter() {
                self.listings.note_stopped(id, turn.now);
            }
            for target in targets {
                self.release(turn, target);
            }
            return;
        };
        let message = format!("stopping instances: {error}");
        // One time for the whole batch keeps it together.
        let mut again = None;
        for target in targets {
            let Some(failures) = self.stops.failures.get_mut(&target) else { continue };
            *failures += u32::from(!is_absorbed);
            let failures = *failures;
            self.stops.resting.set(target, *again.get_or_insert_with(|| pause(failures, turn)));
            if let Target::Machine(key) = target
                && provision(turn.store, key).is_some()
            {
                turn.write(|tx| tx.update_provision(key, |it| it.message = printable(it, &message)));
            }
        }
        if !is_absorbed {
            self.call_failed(turn, NAME, "", message);
        }
    }
}
