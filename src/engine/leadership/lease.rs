//! Who leads, as far as this engine knows: what the lease's thread, the control loop, the workers
//! and the host all look at.

use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use serde::Serialize;

use super::parts::{Part, Parts, outranks};
use super::settings::LeadershipSettings;
use crate::model::{Error, Result, Timestamp};
use crate::ports::{Bid, PortError, Term};
use crate::store::{Candidate, Store, Writer};

/// Who leads the fleet, as far as one engine knows.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Leadership {
    /// Whether this engine leads. If not, it refuses commands and its reads may be stale.
    pub leading: bool,
    /// This engine's name.
    pub name: String,
    /// The leader's name. There is none between leaders, and while the journal cannot be reached.
    pub leader: Option<String>,
    /// The newest epoch that this engine has heard of. Each leader has a higher one than the last.
    pub epoch: u64,
    /// The fleet's ports and components that this engine lacks. With any, it does not lead.
    pub lacks: Vec<Part>,
}

impl Leadership {
    /// Why this engine does not fill a vacancy, if that is for what it lacks.
    pub(in crate::engine) fn shortfall(&self) -> Option<String> {
        let lacks = Vec::from_iter(self.lacks.iter().map(|part| part.as_str())).join(", ");
        (self.leader.is_none() && !lacks.is_empty()).then(|| {
            format!("this engine lacks the fleet's {lacks}, and leads only if leadership.drop names that")
        })
    }
}

/// What to ask of the election.
pub(in crate::engine) enum Request {
    Bid(Bid),
    /// Only who leads.
    Holder,
}

/// A lease that this engine holds. Once `until` has passed it is over, whatever the journal says.
#[derive(Clone, Copy)]
struct Held {
    epoch: u64,
    until: Timestamp,
}

#[derive(Default)]
struct State {
    /// Whether leading takes a lease.
    is_elected: bool,
    own: Candidate,
    lacks: Vec<Part>,
    /// The last batch that this engine has read, and what its writer said.
    read: (u64, Option<Writer>),
    /// Whether this engine has to lead, to give the fleet its id.
    is_renaming: bool,
    epoch: u64,
    /// Another engine that leads, and when that news is too old.
    rival: Option<(String, Timestamp)>,
    held: Option<Held>,
    /// An epoch whose lease is over here, and perhaps not yet at the journal.
    to_resign: Option<u64>,
    /// The epoch under which the control loop leads.
    leading: Option<u64>,
    /// The epoch of the lease under which the ports were last attached.
    attached: Option<u64>,
    bid_at: Timestamp,
    /// No new lease is sought before this.
    rest_until: Timestamp,
    /// When the turn that is running began.
    turn_began: Option<Timestamp>,
    is_failing: bool,
    /// Why bids have begun to fail, until the control loop has said so.
    trouble: Option<String>,
    is_stopped: bool,
}

impl State {
    fn held(&mut self, now: Timestamp) -> Option<Held> {
        if let Some(over) = self.held.take_if(|held| held.until <= now) {
            self.to_resign = Some(over.epoch);
        }
        self.held
    }

    /// As `writer` has them, unless that is a front end and this engine the likelier controller.
    fn fleets_parts(&self, writer: Option<Writer>) -> Parts {
        match writer.and_then(|it| it.candidate) {
            Some(other) if other.follows_a_command && outranks(self.own, other) => Parts(self.own.parts),
            _ => Parts(writer.map_or(0, |it| it.parts)),
        }
    }

    fn leading(&mut self, now: Timestamp) -> Option<u64> {
        let held = self.held(now).map(|held| held.epoch);
        self.leading.filter(|epoch| !self.is_elected || held == Some(*epoch))
    }
}

/// The lock is never held for long, nor while host code runs.
pub(in crate::engine) struct LeaderLease {
    settings: LeadershipSettings,
    /// A control loop that is stuck in one turn for this long lets its lease run out.
    longest_turn: Duration,
    state: Mutex<State>,
    changed: Condvar,
}

impl LeaderLease {
    pub(in crate::engine) fn new(settings: &LeadershipSettings, call_timeout: Duration) -> Self {
        let mut settings = settings.clone();
        if settings.name.is_empty() {
            settings.name = format!("engine-{:08x}", getrandom::u32().unwrap_or_else(|_| std::process::id()));
        }
        let longest_turn = call_timeout.max(settings.lease);
        Self { settings, longest_turn, state: Mutex::default(), changed: Condvar::new() }
    }

    pub(in crate::engine) fn show(&self, now: Timestamp) -> Leadership {
        let mut state = self.state.lock();
        let (leading, name) = (state.leading(now).is_some(), self.settings.name.clone());
        let rival = state.rival.as_ref().filter(|(_, until)| now < *until).map(|(rival, _)| rival.clone());
        Leadership {
            leading,
            leader: if leading { Some(name.clone()) } else { rival },
            name,
            epoch: state.epoch,
            lacks: state.lacks.clone(),
        }
    }

    pub(in crate::engine) fn set_parts(&self, parts: Parts) {
        self.state.lock().own.parts = parts.0;
    }

    pub(in crate::engine) fn note_refused_command(&self) {
        self.state.lock().own.is_wanted = true;
    }

    pub(in crate::engine) fn set_renaming(&self, is_renaming: bool) {
        self.state.lock().is_renaming = is_renaming;
    }

    /// What this engine says in the batches of `epoch`, until one of them has a command.
    pub(in crate::engine) fn as_writer(&self, epoch: u64) -> Writer {
        let state = self.state.lock();
        let (last, writer) = state.read;
        let before = writer.map_or((last == 0).then(Candidate::default), |it| it.candidate);
        let fleet = state.fleets_parts(writer);
        let dropped = self.settings.drop.iter().copied();
        let parts = fleet.without(dropped).0 | (fleet.0 & state.own.parts);
        Writer {
            epoch,
            parts,
            candidate: before.map(|it| Candidate { follows_a_command: it.follows_a_command, ..state.own }),
        }
    }

    /// What it says next, after `said`. A command makes its parts the fleet's. They are settled once the
    /// fleet also has a machine or a unit, since a front end stores jobs and applications too.
    pub(in crate::engine) fn as_next_writer(
        &self,
        mut said: Writer,
        store: &Store,
        has_command: bool,
    ) -> Writer {
        if let Some(candidate) = &mut said.candidate {
            candidate.follows_a_command |= has_command;
        }
        let is_in_use = store.machines.len() + store.units.len() > 0;
        let settles = said.candidate.take_if(|it| it.follows_a_command && is_in_use).is_some();
        if has_command || settles {
            said.parts = self.state.lock().own.parts;
        }
        said
    }

    /// Compares this engine with what the writer of batch `last` says. A lease that it won before it
    /// knew what it lacks is handed back.
    pub(in crate::engine) fn compare(&self, last: u64, writer: Option<Writer>) {
        let mut state = self.state.lock();
        let needed = state.fleets_parts(writer).without(self.settings.drop.iter().copied());
        (state.lacks, state.read) = (needed.beyond(Parts(state.own.parts)), (last, writer));
        if !state.lacks.is_empty()
            && let Some(held) = state.held.take()
        {
            (state.to_resign, state.bid_at) = (Some(held.epoch), Timestamp::default());
            self.changed.notify_all();
        }
    }

    /// The batch by which the lease of `term` is to be ended, if any. Only one of that very epoch shows
    /// what its holder has.
    pub(in crate::engine) fn outranks(&self, term: &Term) -> Option<u64> {
        let state = self.state.lock();
        let (last, writer) = state.read;
        let holder = writer.filter(|it| !term.won && it.epoch == term.epoch)?.candidate?;
        ((state.is_renaming && !holder.follows_a_command) || outranks(state.own, holder)).then_some(last)
    }

    /// What a command gets from an engine that does not lead.
    pub(in crate::engine) fn refusal(&self, now: Timestamp) -> Error {
        let known = self.show(now);
        if let Some(shortfall) = known.shortfall().filter(|_| !self.settings.follow_only) {
            return Error::NotLeader(format!("not the leader, and no leader is known just now: {shortfall}"));
        }
        Error::NotLeader(match known {
            Leadership { leader: Some(leader), leading: false, .. } => {
                format!("not the leader: {leader} leads")
            }
            _ if self.state.lock().is_elected => "not the leader, and no leader is known just now".into(),
            _ => "not the leader: another engine has claimed the journal".into(),
        })
    }

    /// The epoch under which this engine may write and call its ports.
    pub(in crate::engine) fn leading(&self, now: Timestamp) -> Option<u64> {
        self.state.lock().leading(now)
    }

    /// The epoch whose lease this engine holds, although it may not have begun to lead.
    pub(in crate::engine) fn won(&self, now: Timestamp) -> Option<u64> {
        self.state.lock().held(now).map(|held| held.epoch)
    }

    pub(in crate::engine) fn note_attachment(&self, now: Timestamp) {
        let mut state = self.state.lock();
        state.attached = state.held(now).map(|held| held.epoch);
    }

    /// Whether the ports may act by themselves. They are attached just before the engine leads, and
    /// one that is slow to detach may outlast the winning of another lease.
    pub(in crate::engine) fn covers_attached_ports(&self, now: Timestamp) -> bool {
        let mut state = self.state.lock();
        state.leading(now).is_some() || state.held(now).is_some_and(|held| state.attached == Some(held.epoch))
    }

    /// When the control loop has to look at the lease again.
    pub(in crate::engine) fn expiry(&self, now: Timestamp) -> Option<Timestamp> {
        let mut state = self.state.lock();
        // A loop that leads on a lease that is over has to step down.
        let is_over = state.leading.is_some() && state.leading(now).is_none();
        if is_over { Some(now) } else { state.held(now).map(|held| held.until) }
    }

    pub(in crate::engine) fn lead(&self, epoch: u64) {
        let mut state = self.state.lock();
        (state.leading, state.epoch) = (Some(epoch), state.epoch.max(epoch));
    }

    /// Stops leading, has the lease of `epoch` handed back, and seeks no other before `rest_until`.
    pub(in crate::engine) fn give_up(&self, epoch: u64, rest_until: Timestamp) {
        let mut state = self.state.lock();
        if state.held.take_if(|held| held.epoch == epoch).is_some() {
            state.to_resign = Some(epoch);
        }
        state.leading = None;
        drop(state);
        self.rest_until(rest_until);
    }

    pub(in crate::engine) fn rest_until(&self, time: Timestamp) {
        let mut state = self.state.lock();
        (state.rest_until, state.bid_at) = (time, Timestamp::default());
        self.changed.notify_all();
    }

    pub(in crate::engine) fn note_turn(&self, began: Option<Timestamp>) {
        self.state.lock().turn_began = began;
    }

    pub(in crate::engine) fn take_trouble(&self) -> Option<String> {
        self.state.lock().trouble.take()
    }

    pub(in crate::engine) fn bid_at(&self) -> Timestamp {
        self.state.lock().bid_at
    }

    /// Blocks until the next bid is due. False once there are to be no more.
    pub(in crate::engine) fn await_bid(&self, now: impl Fn() -> Timestamp) -> bool {
        let mut state = self.state.lock();
        loop {
            let wait = state.bid_at.since(now());
            if state.is_stopped || wait.is_zero() {
                return !state.is_stopped;
            }
            self.changed.wait_for(&mut state, wait);
        }
    }

    /// The lease to hand back, and then what to ask. `may_stand` allows a bid for a new lease.
    pub(in crate::engine) fn plan(&self, now: Timestamp, may_stand: bool) -> (Option<u64>, Option<Request>) {
        let mut state = self.state.lock();
        (state.is_elected, state.bid_at) = (true, now + self.settings.poll);
        let is_onlooker = self.settings.follow_only || !state.lacks.is_empty();
        if let Some(useless) = state.held.take_if(|_| is_onlooker) {
            state.to_resign = Some(useless.epoch);
        }
        let held = state.held(now).map(|held| held.epoch);
        let is_stuck = state.turn_began.is_some_and(|began| now.since(began) > self.longest_turn);
        let asks = !is_stuck && (held.is_some() || (may_stand && now >= state.rest_until));
        let request = || match is_onlooker {
            true => Request::Holder,
            false => Request::Bid(Bid::new(&self.settings.name, held.unwrap_or(0), self.settings.lease, now)),
        };
        (state.to_resign, asks.then(request))
    }

    pub(in crate::engine) fn resigned(&self, epoch: u64) {
        self.state.lock().to_resign.take_if(|owed| *owed == epoch);
    }

    /// Takes in the answer to `request`, and says whether the control loop should look.
    pub(in crate::engine) fn note_answer(
        &self,
        request: &Request,
        answer: &Result<Term, PortError>,
        now: Timestamp,
    ) -> bool {
        let mut state = self.state.lock();
        let was_failing = std::mem::replace(&mut state.is_failing, answer.is_err());
        let term = match answer {
            Ok(term) => term,
            Err(_) if was_failing => return false,
            Err(error) => {
                state.trouble = Some(format!("asking for the lease: {error}"));
                return true;
            }
        };
        let held = state.held(now).map(|held| held.epoch);
        // An earlier lease of ours, which could not be handed back, makes nobody the leader.
        let is_rival = !term.won && state.to_resign != Some(term.epoch) && !term.leader.is_empty();
        let had_rival = state.rival.take().is_some_and(|(_, until)| now < until);
        state.rival = is_rival.then(|| (term.leader.clone(), now + self.settings.lease));
        state.to_resign.take_if(|owed| *owed < term.epoch);
        state.held = None;
        if let Request::Bid(bid) = request
            && term.won
            && (term.epoch != bid.epoch || held == Some(term.epoch))
        {
            // Counted from before the bid, less a tenth for clocks that run at different rates.
            state.held = Some(Held { epoch: term.epoch, until: bid.now + bid.lease * 9 / 10 });
            state.bid_at = bid.now + bid.lease / 3;
        }
        // An election that cannot say who leads says epoch zero.
        (term.epoch > 0 && std::mem::replace(&mut state.epoch, term.epoch) != term.epoch)
            || had_rival != is_rival
            || held != state.held.map(|held| held.epoch)
    }

    /// Ends the bidding.
    pub(in crate::engine) fn stop(&self) {
        self.state.lock().is_stopped = true;
        self.changed.notify_all();
    }

    /// Stops leading for good, and gives the lease that is left to hand back.
    pub(in crate::engine) fn retire(&self) -> Option<u64> {
        let mut state = self.state.lock();
        state.leading = None;
        state.held.take().map(|held| held.epoch).or(state.to_resign.take())
    }
}
