//! The calls of one lane that wait for a worker, and which of them goes next.
//!
//! The most urgent rank goes first, then the peer with the fewest calls running, and jobs take turns.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::work::{Routed, Subject};
use crate::dispatch::Rank;
use crate::model::Timestamp;

/// How many workers that are stuck in one peer's overdue calls get a replacement.
const MOST_STUCK: usize = 64;
/// A call is slow after four times the usual time, but no sooner and no later than this.
pub(super) const PATIENCE: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(5));
/// The same, until a call has succeeded.
const FIRST_PATIENCE: Duration = Duration::from_secs(1);
/// How long a silent peer without calls is remembered.
const MEMORY: Duration = Duration::from_secs(600);

/// Whose room a call takes. Each has as many places as the pool has workers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Room {
    /// For peers that answer. A call gives its place up when it turns slow.
    Main,
    /// For the only call to a silent peer. It gives its place up in the same way.
    Probe,
    /// For further calls to silent peers, which keep their places.
    Extra,
}

pub(super) const ROOMS: [Room; 3] = [Room::Main, Room::Probe, Room::Extra];

/// Where a call stands in line.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub rank: Rank,
    /// Each job has one call in a round.
    round: u64,
    number: u64,
}

/// A peer's first call, after its rank and how many calls the peer has running.
type Head = (Rank, usize, Place, Option<Subject>);

#[derive(Default)]
pub(super) struct Peer {
    waiting: BTreeMap<Place, Routed>,
    /// Its calls that are awaited, and those that are overdue and have not returned.
    pub running: usize,
    pub stuck: usize,
    /// When it was last found slow or known to be down, unless it has answered since.
    pub silent_since: Option<Timestamp>,
    head: Option<(Room, Head)>,
}

impl Peer {
    fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.running + self.stuck == 0
    }
}

/// A job's calls of one rank.
#[derive(Default)]
struct Flow {
    waiting: usize,
    last_round: u64,
}

#[derive(Default)]
pub(super) struct Queue {
    /// The most calls that one peer has running.
    size: usize,
    peers: FxHashMap<Option<Subject>, Peer>,
    heads: [BTreeSet<Head>; ROOMS.len()],
    flows: FxHashMap<(Rank, u64), Flow>,
    rounds: [u64; Rank::COUNT],
    numbers: u64,
    len: usize,
    /// With this many peers, the forgotten ones are taken out.
    sweep_at: usize,
    /// A moving average of how long a successful call takes.
    usual: Option<Duration>,
}

impl Queue {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn resize(&mut self, size: usize) {
        self.size = size;
        for key in Vec::from_iter(self.peers.keys().copied()) {
            self.edit(key, |_| {});
        }
    }

    /// Changes a peer, and files its first call again.
    pub(super) fn edit<T>(&mut self, key: Option<Subject>, edit: impl FnOnce(&mut Peer) -> T) -> T {
        let peer = self.peers.entry(key).or_default();
        let value = edit(peer);
        let room = match peer.silent_since {
            None => Room::Main,
            Some(_) if peer.running == 0 => Room::Probe,
            Some(_) => Room::Extra,
        };
        let has_room = peer.running < self.size && peer.running + peer.stuck < self.size + MOST_STUCK;
        let first = peer.waiting.keys().next().filter(|_| has_room);
        let head = first.map(|place| (room, (place.rank, peer.running, *place, key)));
        if head != peer.head {
            if let Some((room, head)) = &peer.head {
                self.heads[*room as usize].remove(head);
            }
            if let Some((room, head)) = head {
                self.heads[room as usize].insert(head);
            }
            peer.head = head;
        }
        if peer.is_idle() && peer.silent_since.is_none() {
            self.peers.remove(&key);
        }
        value
    }

    pub(super) fn push(&mut self, call: Routed, now: Timestamp) -> Place {
        if self.peers.len() > self.sweep_at {
            self.peers
                .retain(|_, it| !it.is_idle() || it.silent_since.is_some_and(|time| now < time + MEMORY));
            self.sweep_at = 2 * self.peers.len() + 64;
        }
        let route = call.route;
        let flow = self.flows.entry((route.rank, route.job)).or_default();
        flow.waiting += 1;
        flow.last_round = flow.last_round.max(self.rounds[route.rank as usize]) + 1;
        (self.numbers, self.len) = (self.numbers + 1, self.len + 1);
        let place = Place { rank: route.rank, round: flow.last_round, number: self.numbers };
        self.edit(route.peer, |peer| {
            peer.silent_since = route.is_down.then_some(now).or(peer.silent_since);
            peer.waiting.insert(place, call);
        });
        place
    }

    pub(super) fn remove(&mut self, peer: Option<Subject>, place: Place) -> Option<Routed> {
        let call = self.edit(peer, |peer| peer.waiting.remove(&place))?;
        let key = (place.rank, call.route.job);
        self.flows.entry(key).and_modify(|flow| flow.waiting -= 1);
        if self.flows.get(&key).is_some_and(|flow| flow.waiting == 0) {
            self.flows.remove(&key);
        }
        self.len -= 1;
        Some(call)
    }

    /// The room whose call is next, of those that have a place.
    pub(super) fn next(&self, has_place: impl Fn(Room) -> bool) -> Option<Room> {
        let heads = ROOMS.into_iter().filter_map(|room| Some((self.heads[room as usize].first()?, room)));
        heads.filter(|(_, room)| has_place(*room)).min_by_key(|(head, _)| *head).map(|(_, room)| room)
    }

    /// Takes the next call for `room`, and counts it as running.
    pub(super) fn pop(&mut self, room: Room) -> Option<Routed> {
        let (rank, _, place, peer) = *self.heads[room as usize].first()?;
        // A call that goes out of turn must not take the round far ahead of the others.
        self.rounds[rank as usize] += u64::from(place.round > self.rounds[rank as usize]);
        self.edit(peer, |peer| peer.running += 1);
        self.remove(peer, place)
    }

    /// Takes out every call that waits.
    pub(super) fn clear(&mut self) -> Vec<Routed> {
        let places =
            self.peers.iter().flat_map(|(key, peer)| peer.waiting.keys().map(|place| (*key, *place)));
        Vec::from_iter(places).into_iter().filter_map(|(peer, place)| self.remove(peer, place)).collect()
    }

    pub(super) fn note_success(&mut self, took: Duration) {
        self.usual = Some(self.usual.map_or(took, |usual| (usual * 7 + took) / 8));
    }

    /// How long a call may take before its peer counts as silent.
    pub(super) fn patience(&self) -> Duration {
        self.usual.map_or(FIRST_PATIENCE, |usual| (usual * 4).clamp(PATIENCE.0, PATIENCE.1))
    }
}
