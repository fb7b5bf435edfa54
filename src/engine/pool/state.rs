//! Which calls wait and run, and which may start. It has no threads, and reads no clock.
//!
//! A call that hangs cannot be told from one that is slow, and holds its thread either way. So a
//! call that takes unusually long stops counting against the pool's size, and its peer counts as
//! silent until it answers. Calls to silent peers have room of their own.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::queue::{PATIENCE, Place, Queue, ROOMS, Room};
use super::work::{LANES, Lane, Routed, Started, Subject, Unknown, Work};
use crate::control::earliest;
use crate::dispatch::Rank;
use crate::engine::settings::Quotas;
use crate::engine::wait::Cancel;
use crate::model::{AllocationId, Timestamp};
use crate::ports::Call;

/// How many slow or overdue calls may hold threads beyond the pool's size. Once half of those are
/// taken, silent peers get no more.
const MOST_SPARE: usize = 1024;

pub(super) struct Running {
    pub lane: Lane,
    pub name: String,
    pub cancel: Cancel,
    peer: Option<Subject>,
    began: Timestamp,
    /// Taken when the call is overdue or abandoned.
    pub awaited: Option<Awaited>,
}

pub(super) struct Awaited {
    subject: Subject,
    /// None once it has given up its place.
    room: Option<Room>,
    /// None once it is slow, and for a call without a peer.
    slow_at: Option<Timestamp>,
    deadline: Timestamp,
    unknown: Unknown,
}

/// A call that is given up.
pub(super) struct Overdue {
    pub cancel: Cancel,
    pub reason: String,
    pub unknown: Unknown,
}

/// The calls about one subject, of which the first is queued or running.
#[derive(Default)]
struct Calls {
    queued: Option<(Lane, Option<Subject>, Place)>,
    behind: VecDeque<Routed>,
}

#[derive(Default)]
struct LaneState {
    queue: Queue,
    quota: usize,
    /// How many of its calls are awaited, and how many of those have a place in each room.
    awaited: usize,
    places: [usize; ROOMS.len()],
}

#[derive(Default)]
pub(super) struct State {
    size: usize,
    pub epoch: u64,
    lanes: [LaneState; LANES],
    subjects: FxHashMap<Subject, Calls>,
    pub running: BTreeMap<u64, Running>,
    pub calls: u64,
    next_lane: usize,
    /// No call that starts from now on is overdue sooner than this after.
    shortest_timeout: Option<Duration>,
    /// The allocations whose calls have left the queue, until the loop has heard.
    pub begun: Vec<AllocationId>,
}

impl State {
    pub(super) fn new(size: usize, quotas: Quotas) -> Self {
        let mut state = Self::default();
        for (lane, quota) in [
            (Lane::Launch, quotas.launches),
            (Lane::Stop, quotas.stops),
            (Lane::Runner, quotas.runner),
            (Lane::Analysis, quotas.analyses),
        ] {
            state.lanes[lane as usize].quota = quota;
        }
        state.resize(size);
        state
    }

    pub(super) fn size(&self) -> usize {
        self.size
    }

    pub(super) fn resize(&mut self, size: usize) {
        self.size = size;
        for lane in &mut self.lanes {
            lane.queue.resize(size);
        }
    }

    /// How many calls count against the pool's size.
    pub(super) fn busy(&self) -> usize {
        self.lanes.iter().map(|lane| lane.places[Room::Main as usize]).sum()
    }

    pub(super) fn stuck(&self) -> usize {
        self.running.len() - self.lanes.iter().map(|lane| lane.awaited).sum::<usize>()
    }

    pub(super) fn queued(&self) -> usize {
        self.subjects.values().map(|calls| usize::from(calls.queued.is_some()) + calls.behind.len()).sum()
    }

    pub(super) fn submit(&mut self, call: Routed, now: Timestamp) {
        let timeout = call.work.timeout;
        self.shortest_timeout = Some(self.shortest_timeout.map_or(timeout, |it| it.min(timeout)));
        match self.subjects.get_mut(&call.work.subject) {
            Some(calls) => calls.behind.push_back(call),
            None => self.enqueue(call, now),
        }
    }

    fn enqueue(&mut self, call: Routed, now: Timestamp) {
        let (lane, subject, peer) = (call.work.lane, call.work.subject, call.route.peer);
        let place = self.lanes[lane as usize].queue.push(call, now);
        self.subjects.entry(subject).or_default().queued = Some((lane, peer, place));
    }

    /// Gives the subject's queued call the first rank.
    pub(super) fn prioritise(&mut self, subject: Subject, now: Timestamp) {
        let queued = self.subjects.get(&subject).and_then(|calls| calls.queued);
        let Some((lane, peer, place)) = queued.filter(|(.., place)| place.rank != Rank::New) else { return };
        if let Some(mut call) = self.lanes[lane as usize].queue.remove(peer, place) {
            call.route.rank = Rank::New;
            self.enqueue(call, now);
        }
    }

    fn has_place(&self, lane: &LaneState, room: Room) -> bool {
        let taken = lane.places[room as usize];
        let (has_place, quota, spare) = match room {
            // A lane with no call running gets a worker even beyond the size, so that none starves.
            Room::Main if lane.awaited == 0 => return true,
            Room::Main => (taken == 0 || self.busy() < self.size, lane.quota, MOST_SPARE),
            Room::Probe | Room::Extra => (taken < self.size, lane.quota.div_ceil(2), MOST_SPARE / 2),
        };
        has_place && (quota == 0 || lane.awaited < quota) && self.running.len() < self.size + spare
    }

    /// The next lane in turn that may start a call, and in which room.
    pub(super) fn next(&self) -> Option<(usize, Room)> {
        let pair = (0..LANES).map(|turn| (self.next_lane + turn) % LANES).find_map(|index| {
            let lane = &self.lanes[index];
            Some((index, lane.queue.next(|room| self.has_place(lane, room))?))
        });
        pair.filter(|_| self.running.len() < self.size + LANES + MOST_SPARE)
    }

    pub(super) fn start(&mut self, now: Timestamp) -> Option<Started> {
        let (index, room) = self.next()?;
        let state = &mut self.lanes[index];
        let Routed { work, route } = state.queue.pop(room)?;
        let Work { lane, subject, name, timeout, run, unknown } = work;
        state.awaited += 1;
        state.places[room as usize] += 1;
        let slow_at = route.peer.map(|_| now + state.queue.patience());
        self.subjects.entry(subject).or_default().queued = None;
        self.begun.extend(route.allocation);
        self.next_lane = index + 1;
        self.calls += 1;
        let cancel = Cancel::for_call(timeout, self.epoch);
        let awaited = Some(Awaited { subject, room: Some(room), slow_at, deadline: now + timeout, unknown });
        let call = Running { lane, name, cancel: cancel.clone(), peer: route.peer, began: now, awaited };
        self.running.insert(self.calls, call);
        Some(Started { number: self.calls, lane, cancel, run })
    }

    /// Nobody waits for the call any more, so the next one about its subject may go.
    fn release(&mut self, lane: Lane, awaited: &Awaited, now: Timestamp) {
        let state = &mut self.lanes[lane as usize];
        state.awaited -= 1;
        if let Some(room) = &awaited.room {
            state.places[*room as usize] -= 1;
        }
        match self.subjects.get_mut(&awaited.subject).and_then(|calls| calls.behind.pop_front()) {
            Some(next) => self.enqueue(next, now),
            None => drop(self.subjects.remove(&awaited.subject)),
        }
    }

    /// The call has returned.
    pub(super) fn finish(&mut self, number: u64, has_failed: bool, now: Timestamp) -> Option<Running> {
        let call = self.running.remove(&number)?;
        let queue = &mut self.lanes[call.lane as usize].queue;
        let Some(awaited) = &call.awaited else {
            queue.edit(call.peer, |peer| peer.stuck -= 1);
            return Some(call);
        };
        if !has_failed {
            queue.note_success(now.since(call.began));
        }
        queue.edit(call.peer, |peer| {
            peer.running -= 1;
            peer.silent_since.take_if(|_| !has_failed || awaited.slow_at.is_some());
        });
        self.release(call.lane, awaited, now);
        Some(call)
    }

    /// Takes the places from the calls that are slow, and gives up on those that are overdue.
    pub(super) fn expire(&mut self, now: Timestamp) -> Vec<Overdue> {
        let mut ended = Vec::new();
        for call in self.running.values_mut() {
            let (lane, Some(awaited)) = (&mut self.lanes[call.lane as usize], &mut call.awaited) else {
                continue;
            };
            if awaited.slow_at.take_if(|time| awaited.deadline.min(*time) <= now).is_some() {
                lane.queue.edit(call.peer, |peer| peer.silent_since = Some(now));
                let given_up = awaited.room.take_if(|room| *room != Room::Extra);
                if let Some(room) = &given_up {
                    lane.places[*room as usize] -= 1;
                }
            }
            if let Some(awaited) = call.awaited.take_if(|awaited| awaited.deadline <= now) {
                lane.queue
                    .edit(call.peer, |peer| (peer.running, peer.stuck) = (peer.running - 1, peer.stuck + 1));
                let reason = format!("{} timed out after {:?}", call.name, call.cancel.timeout());
                ended.push((call.lane, awaited, call.cancel.clone(), reason));
            }
        }
        let overdue = |(lane, awaited, cancel, reason)| {
            self.release(lane, &awaited, now);
            Overdue { cancel, reason, unknown: awaited.unknown }
        };
        ended.into_iter().map(overdue).collect()
    }

    /// Gives the running calls back the time of a stall that has just ended.
    pub(super) fn postpone(&mut self, stall: Duration, now: Timestamp) {
        for call in self.running.values_mut() {
            let latest = now + call.cancel.timeout();
            if let Some(it) = &mut call.awaited {
                it.deadline = latest.min(it.deadline + stall);
            }
        }
    }

    /// When a call can first be slow or overdue.
    pub(super) fn deadline(&self, now: Timestamp) -> Option<Timestamp> {
        let queued = self.shortest_timeout.filter(|_| self.lanes.iter().any(|lane| lane.queue.len() > 0));
        let awaited = self.running.values().filter_map(|call| call.awaited.as_ref());
        let running = awaited.flat_map(|it| [it.slow_at, Some(it.deadline)]);
        earliest(running.chain([queued.map(|timeout| now + timeout.min(PATIENCE.0))]))
    }

    /// Takes out the calls that have not started.
    pub(super) fn clear(&mut self) -> Vec<Routed> {
        let behind = std::mem::take(&mut self.subjects).into_values().flat_map(|calls| calls.behind);
        behind.chain(self.lanes.iter_mut().flat_map(|lane| lane.queue.clear())).collect()
    }

    /// Stops waiting for the running calls.
    pub(super) fn abandon(&mut self) -> Vec<Awaited> {
        self.begun.clear();
        for lane in &mut self.lanes {
            (lane.awaited, lane.places) = Default::default();
        }
        let abandon = |call: &mut Running| {
            let awaited = call.awaited.take()?;
            let queue = &mut self.lanes[call.lane as usize].queue;
            queue.edit(call.peer, |peer| (peer.running, peer.stuck) = (peer.running - 1, peer.stuck + 1));
            Some(awaited)
        };
        self.running.values_mut().filter_map(abandon).collect()
    }
}
