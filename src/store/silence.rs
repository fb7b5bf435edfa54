//! What each observer has failed to hear of each machine.
//!
//! Observers only record a [`Silence`]. The scheduler's brake decides what follows from it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::indexes::{moved, step, toggle};
use super::{JobKey, MachineKey, MachineRecord, Store};
use crate::model::{Life, Readiness, is_default};

/// A way in which machines are seen to be alive.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub(crate) enum Observer {
    Listings,
    Heartbeats,
    Runner,
}

impl Observer {
    pub(crate) const ALL: [Self; 3] = [Self::Listings, Self::Heartbeats, Self::Runner];
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub(crate) enum Silence {
    /// It was missed, and still has time. It counts already, so that the first of many to run out of
    /// time is not judged alone.
    Late,
    /// Its time is up.
    Overdue,
    /// The runner has left it out, so it is removed where another would be down.
    Omitted,
    /// Listings lack it, but a heartbeat has come since. It counts only against the listings.
    Answered,
    /// It went down for its silence a moment ago, and counts with those that follow it.
    Fallen,
}

impl Silence {
    pub(crate) fn is_due(self) -> bool {
        matches!(self, Self::Overdue | Self::Omitted)
    }

    /// Whether it may yet take its machine down.
    pub(crate) fn is_open(self) -> bool {
        self == Self::Late || self.is_due()
    }
}

/// One observer's silence about one machine.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Doubt {
    pub silence: Silence,
    /// The brake holds the machine, which is then suspected.
    #[serde(default, skip_serializing_if = "is_default")]
    pub held: bool,
}

impl MachineRecord {
    /// Whether the observer's silence could take it down.
    pub(crate) fn is_watched_by(&self, observer: Observer) -> bool {
        let is_ready = self.readiness == Readiness::Ready;
        !self.is_down()
            && match observer {
                Observer::Listings => self.listing_state().is_some_and(|it| it.expected_from.is_some()),
                Observer::Heartbeats => is_ready && !self.of_runner,
                Observer::Runner => is_ready && self.of_runner,
            }
    }

    pub(crate) fn silence(&self, observer: Observer) -> Option<Silence> {
        self.doubts.get(&observer).map(|doubt| doubt.silence)
    }

    /// Records what the observer has missed, or that it has heard. A hold lasts while the silence does.
    pub(crate) fn set_silence(&mut self, observer: Observer, silence: impl Into<Option<Silence>>) {
        let held = self.doubts.remove(&observer).is_some_and(|doubt| doubt.held);
        let doubt = |silence: Silence| (observer, Doubt { silence, held: held && silence.is_open() });
        self.doubts.extend(silence.into().map(doubt));
    }

    pub(crate) fn is_suspected(&self) -> bool {
        self.doubts.values().any(|doubt| doubt.held)
    }

    /// Whether an observer that missed it `before` has heard of it since.
    pub(crate) fn is_heard_since(&self, before: &Self) -> bool {
        let is_silent = |it: &Self, by| it.silence(by).is_some_and(|silence| silence != Silence::Answered);
        !self.is_down() && Observer::ALL.into_iter().any(|by| is_silent(before, by) && !is_silent(self, by))
    }

    /// Drops the doubts that a write has settled.
    pub(super) fn settle_doubts(&mut self) {
        let mut doubts = std::mem::take(&mut self.doubts);
        doubts.retain(|observer, doubt| match doubt.silence {
            Silence::Fallen => self.life == Life::Alive && self.readiness == Readiness::Down,
            _ => self.is_watched_by(*observer),
        });
        self.doubts = doubts;
    }
}

/// How many machines are watched, and how many of those are silent.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Share {
    pub watched: u32,
    pub silent: u32,
}

impl Share {
    fn count(&mut self, is_silent: bool, up: bool) {
        step(&mut self.watched, up);
        if is_silent {
            step(&mut self.silent, up);
        }
    }
}

/// The machines that one observer is silent about. None is in two of the sets.
#[derive(Default)]
pub(crate) struct Silent {
    pub share: Share,
    pub late: BTreeSet<MachineKey>,
    pub due: BTreeSet<MachineKey>,
    pub held: BTreeSet<MachineKey>,
    pub fallen: BTreeSet<MachineKey>,
}

#[derive(Default)]
pub(super) struct SilenceIndex {
    observers: [Silent; 3],
    /// Over all observers, since one outage can cut off a few machines of each.
    fleet: Share,
    pub suspected: BTreeSet<MachineKey>,
}

impl SilenceIndex {
    pub(super) fn move_machine(&mut self, before: Option<&MachineRecord>, after: Option<&MachineRecord>) {
        let Some(key) = after.or(before).map(|machine| machine.id) else { return };
        for (observer, index) in Observer::ALL.into_iter().zip(&mut self.observers) {
            let entry = |it: &MachineRecord| {
                let doubt = it.doubts.get(&observer).copied();
                (doubt.is_some() || it.is_watched_by(observer)).then_some(doubt)
            };
            moved(before, after, entry, |doubt, present| {
                index.share.count(doubt.is_some(), present);
                let set = match doubt {
                    None | Some(Doubt { silence: Silence::Answered, .. }) => return,
                    Some(Doubt { silence: Silence::Fallen, .. }) => &mut index.fallen,
                    Some(Doubt { held: true, .. }) => &mut index.held,
                    Some(Doubt { silence: Silence::Late, .. }) => &mut index.late,
                    Some(_) => &mut index.due,
                };
                toggle(set, key, present);
            });
        }
        let entry = |it: &MachineRecord| {
            let is_silent = it.doubts.values().any(|doubt| doubt.silence != Silence::Answered);
            (is_silent || Observer::ALL.into_iter().any(|by| it.is_watched_by(by))).then_some(is_silent)
        };
        moved(before, after, entry, |is_silent, up| self.fleet.count(is_silent, up));
        moved(
            before,
            after,
            |it| it.is_suspected().then_some(()),
            |(), up| toggle(&mut self.suspected, key, up),
        );
    }
}

impl Store {
    pub(crate) fn silent(&self, observer: Observer) -> &Silent {
        &self.indexes.silences.observers[observer as usize]
    }

    pub(crate) fn silent_in_fleet(&self) -> Share {
        self.indexes.silences.fleet
    }

    pub(crate) fn count_suspected(&self) -> u32 {
        self.indexes.silences.suspected.len() as u32
    }

    pub(crate) fn is_suspected(&self, machine: MachineKey) -> bool {
        self.indexes.silences.suspected.contains(&machine)
    }

    /// Whether any of the job's live allocations is on a suspected machine.
    pub(crate) fn has_suspected_allocations(&self, job: JobKey) -> bool {
        self.job_index(job).suspected > 0
    }
}
