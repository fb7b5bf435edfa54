//! Comparing the broker's instances with the store: adopting launches, and finding what is unknown.

use std::collections::BTreeMap;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::effect::Answer;
use super::pacing::Lookup;
use super::settle::{dispose, launching};
use super::sighting::{ask_by_id, give_more_time};
use super::sweep::is_spared;
use super::{Effect, Provisioner, provision};
use crate::control::{Timers, Turn, earliest};
use crate::model::{Harvest, Instance, Launch, Timestamp};
use crate::rules;
use crate::store::{MachineKey, Mark, MarkKey, MarkRecord, Observer, Stage, Store};

/// However many launches are in doubt, listings are this far apart.
const MIN_GAP: Duration = Duration::from_secs(1);
/// A mark is dropped when listings have shown nothing that it applies to for this long.
const MARK_MEMORY: Duration = Duration::from_secs(24 * 3600);

#[derive(Default)]
pub(super) struct Listings {
    pub lookup: Lookup,
    /// Whether every stored machine was classified since the last reset. No call is made before.
    pub has_classified_all: bool,
    /// When a listing settles each launch in doubt.
    pub doubts: Timers<MachineKey>,
    /// The instances of the fleet that nothing accounts for, each with when it was first listed so.
    pub unknown: BTreeMap<String, (Timestamp, Instance)>,
    /// How many unknown instances the host was last asked to confirm.
    pub announced: usize,
    has_listed: bool,
    /// The machines whose instances the last listing lacked.
    pub missed: FxHashSet<MachineKey>,
    /// When these instances were stopped. Listings may show them for a while.
    stopped: FxHashMap<String, Timestamp>,
    /// Since when listings have shown nothing that each mark applies to.
    idle_marks: FxHashMap<MarkKey, Timestamp>,
}

impl Listings {
    pub(super) fn reset(&mut self) {
        *self = Self { stopped: std::mem::take(&mut self.stopped), ..Self::default() };
    }

    pub(super) fn want_first(&mut self, now: Timestamp) {
        if !self.has_listed {
            self.lookup.want(now);
        }
    }

    pub(super) fn note_stopped(&mut self, id: &str, now: Timestamp) {
        self.unknown.remove(id);
        self.stopped.insert(id.into(), now);
    }
}

/// Whether the broker may be hiding instances, or machines are suspected for another reason. Nothing
/// is then stopped or forgotten for not being accounted for.
pub(super) fn is_in_doubt(store: &Store) -> bool {
    store.fleet().braked || rules::is_doubted(store, Observer::Listings)
}

impl Provisioner {
    pub(super) fn next_listing(&self) -> Option<Timestamp> {
        self.listings.lookup.deadline_with(self.listings.doubts.next())
    }

    /// Whether listings can show anything that calls for action.
    fn has_reason_to_list(&self, store: &Store) -> bool {
        store.has_instances()
            || store.marks.len() > 0
            || !self.work.in_flight.is_empty()
            || (self.setup.settings.harvest.stops_unknown() && store.fleet().complete)
    }

    pub(super) fn list_if_due(&mut self, turn: &Turn) {
        let interval = self.setup.settings.resync_interval;
        let routine = self.has_reason_to_list(turn.store).then(|| turn.now + interval);
        let lookup = &mut self.listings.lookup;
        let doubt = self.listings.doubts.next().filter(|time| *time <= turn.now);
        if let Some(time) = earliest([routine, doubt]) {
            lookup.want(time);
        }
        if lookup.begin(turn.now) {
            lookup.rest_until(turn.now + MIN_GAP.min(interval));
            self.listings.has_listed = true;
            let taken_over = ask_by_id(turn.store);
            let fleet = turn.store.fleet().name.clone();
            self.effects.push_back(Effect::List { fleet, taken_over, asked_at: turn.now });
        }
    }

    pub(super) fn handle_listing(
        &mut self,
        turn: &mut Turn,
        asked_at: Timestamp,
        result: Answer<Vec<Instance>>,
    ) {
        let doing = "getting all instances from broker";
        let Some(mut listed) = self.finish_lookup(turn, |it| &mut it.listings.lookup, doing, result) else {
            turn.write(give_more_time);
            return self.settle_unlisted(turn, asked_at);
        };
        self.check_recorded(turn, asked_at, &listed);
        listed.retain(|instance| !instance.terminated);
        self.expire_marks(turn, &listed);
        let lag = self.setup.settings.listing_lag;
        self.listings.stopped.retain(|_, time| *time + lag >= asked_at);
        listed.retain(|instance| {
            instance.tag(Launch::FLEET_TAG) == Some(&turn.store.fleet().name)
                && !self.listings.stopped.contains_key(&instance.id)
                && rules::check_free(turn.store, instance).is_ok()
        });
        listed.sort_unstable_by(|a, b| a.id.cmp(&b.id));
        listed.dedup_by(|a, b| a.id == b.id);
        let earlier = std::mem::take(&mut self.listings.unknown);
        for instance in listed {
            if !self.account_for(turn, &instance) {
                let since = earlier.get(&instance.id).map_or(turn.now, |(since, _)| *since);
                self.listings.unknown.insert(instance.id.clone(), (since, instance));
            }
        }
        while let Some(key) = self.listings.doubts.pop(asked_at) {
            if !self.work.calling.contains(&key) {
                self.not_found(turn, key);
            }
        }
        self.sweep(turn);
    }

    /// Follows a failed listing. The doubts that this leaves stay due, for the next listing.
    fn settle_unlisted(&mut self, turn: &mut Turn, asked_at: Timestamp) {
        if !self.setup.is_idempotent || !self.gate.is_open(turn.now) {
            return;
        }
        let due = Vec::from_iter(std::iter::from_fn(|| self.listings.doubts.pop(asked_at)));
        for key in due {
            if !self.work.calling.contains(&key) {
                self.listings.doubts.set(key, asked_at);
                self.repeat_unlisted(turn, key);
            }
        }
    }

    /// Adopts, spares or dooms an unclaimed instance of the fleet, and says whether it did.
    fn account_for(&mut self, turn: &mut Turn, instance: &Instance) -> bool {
        let token = instance.tag(Launch::TOKEN_TAG).unwrap_or_default();
        if let Some(key) = launching(turn.store, token) {
            // The broker's own answer is the better one, if it is still to come.
            let is_pending =
                provision(turn.store, key).is_some_and(|it| matches!(it.stage, Stage::Pending(_)));
            let is_coming =
                self.work.calling.contains(&key) || (is_pending && self.work.awaited.contains(&key));
            if !is_coming {
                self.record(turn, key, instance.clone());
            }
            return true;
        }
        if turn.store.has_mark(Mark::KeptToken, token) {
            dispose(turn, token, instance);
            return true;
        }
        if turn.store.has_mark(Mark::StrayToken, token) && self.setup.settings.harvest != Harvest::None {
            dispose(turn, token, instance);
            return true;
        }
        is_spared(turn.store, instance)
    }

    fn expire_marks(&mut self, turn: &mut Turn, listed: &[Instance]) {
        let names = listed.iter().flat_map(|it| [Some(it.id.as_str()), it.tag(Launch::TOKEN_TAG)]).flatten();
        let names: FxHashSet<&str> = names.collect();
        let earlier = std::mem::take(&mut self.listings.idle_marks);
        if is_in_doubt(turn.store) {
            return;
        }
        let mut expired = Vec::new();
        for record in turn.store.marks.iter().filter(|record| !names.contains(record.name.as_str())) {
            let since = earlier.get(&record.id).copied().unwrap_or(turn.now);
            self.listings.idle_marks.insert(record.id, since);
            if since + MARK_MEMORY <= turn.now && !matches!(record.mark, Mark::Stray | Mark::Swept) {
                expired.push(record.id);
            }
        }
        turn.write(|tx| {
            for key in expired {
                tx.remove::<MarkRecord>(key);
            }
        });
    }
}
