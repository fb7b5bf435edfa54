//! Keeps the runner in step with the allocations: what is live is started, the rest is stopped.

mod handover;
mod limits;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use rustc_hash::FxHashMap;

pub(crate) use self::handover::awaited_machine;
use self::limits::{CallLimits, Owners};
use crate::control::{AT_ONCE, Controller, OnError, Timers, Turn, announce_failure, backoff};
use crate::model::{AllocationId, Assignment, ClientStatus, Health, Report, Timestamp};
use crate::ports::{PortError, Progress};
use crate::rules;
use crate::store::{AllocationRecord, Change, MachineKey, Presence, Store};

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(60);
/// After this many stops, about an hour, the machine of a lost allocation counts as gone for good.
const MOST_STOPS_OF_LOST: u32 = 60;
/// After this many failed calls in a row, it is a machine's own fault that its starts wait.
const FAILURES_OF_BAD_MACHINE: u32 = 3;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Verb {
    Start,
    Stop,
}

/// How urgent a call is, the most first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Rank {
    /// A stop, or a start that tells the runner something new.
    New,
    /// A start that the runner may have had before a reset, of an allocation that has yet to prove
    /// itself. Also the stop of a lost one.
    Unsure,
    /// The start of an allocation that is known to run.
    Repeated,
}

impl Rank {
    pub(crate) const COUNT: usize = Self::Repeated as usize + 1;

    fn after_reset(allocation: &AllocationRecord) -> Self {
        match allocation.status {
            _ if !allocation.is_live() => Self::New,
            ClientStatus::Running if allocation.health != Health::Unset => Self::Repeated,
            _ => Self::Unsure,
        }
    }
}

pub(crate) enum Order {
    Call {
        effect: Box<Effect>,
        rank: Rank,
        owners: Owners,
    },
    /// Something new waits behind the allocation's call, which may still be queued.
    Prioritise(AllocationId),
}

pub(crate) struct Effect {
    pub verb: Verb,
    pub assignment: Assignment,
}

#[derive(Clone)]
pub(crate) struct Outcome {
    pub verb: Verb,
    pub allocation: AllocationId,
    pub result: Result<Progress, PortError>,
}

/// A call that is wanted or under way. An allocation has one at a time.
struct Call {
    owners: Owners,
    rank: Rank,
    stage: Stage,
    /// The allocation has changed since the call was sent.
    is_outdated: bool,
    /// The allocation's deadlines stand still for it.
    is_excused: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    InLine,
    /// The engine has it, and it waits for a worker.
    Sent,
    Begun,
}

#[derive(Default)]
pub(crate) struct Dispatcher {
    on_error: OnError,
    pub stopped: bool,
    calls: FxHashMap<AllocationId, Call>,
    lines: [CallLimits; Rank::COUNT],
    /// When each failed call is made again, and how often and with which rank it has failed.
    retries: Timers<AllocationId>,
    failures: BTreeMap<AllocationId, (u32, Rank)>,
    /// How many calls in a row have failed on each machine.
    machine_failures: BTreeMap<MachineKey, u32>,
    /// Those that wait for an allocation to stop on each machine.
    held_back: BTreeMap<MachineKey, BTreeSet<AllocationId>>,
    orders: VecDeque<Order>,
    /// The allocations whose start has begun, or ceased, to wait in the engine's own queues.
    queue_news: Vec<(AllocationId, bool)>,
}

/// What the runner should do with an allocation. One that is lost may still be running, and one that is
/// disconnected is left alone until its machine is back.
fn verb(allocation: &AllocationRecord) -> Option<Verb> {
    match allocation.is_live() {
        true => (!allocation.is_disconnected()).then_some(Verb::Start),
        false => allocation.awaits_stop().then_some(Verb::Stop),
    }
}

impl Dispatcher {
    pub(crate) fn new(on_error: OnError) -> Self {
        Self { on_error, ..Self::default() }
    }

    /// Takes the news of which allocations have a start that waits through no fault of theirs.
    pub(crate) fn take_queue_news(&mut self) -> Vec<(AllocationId, bool)> {
        std::mem::take(&mut self.queue_news)
    }

    /// Has the news name every start that waits, for a controller that has just begun.
    pub(crate) fn repeat_queue_news(&mut self) {
        self.queue_news
            .extend(self.calls.iter().filter(|(_, call)| call.is_excused).map(|(id, _)| (*id, true)));
    }

    /// Something that the allocation's templates read has changed.
    #[cfg(feature = "templates")]
    pub(crate) fn note_outdated(&mut self, store: &Store, id: AllocationId) {
        self.wake(store, id, Rank::New);
    }

    /// These allocations' calls have got their workers.
    pub(crate) fn note_begun(&mut self, store: &Store, ids: &[AllocationId]) {
        for id in ids {
            if let Some(call) = self.calls.get_mut(id).filter(|call| call.stage == Stage::Sent) {
                call.stage = Stage::Begun;
                self.update_queue_news(store, *id);
            }
        }
    }

    fn update_queue_news(&mut self, store: &Store, id: AllocationId) {
        let Some(call) = self.calls.get_mut(&id) else { return };
        let is_excused = (call.stage != Stage::Begun || call.is_outdated)
            && !self.stopped
            && self.machine_failures.get(&call.owners.machine).is_none_or(|it| *it < FAILURES_OF_BAD_MACHINE)
            && store.allocations.get(id).is_some_and(|it| it.is_live() && it.health == Health::Unset);
        if std::mem::replace(&mut call.is_excused, is_excused) || is_excused {
            self.queue_news.push((id, is_excused));
        }
    }

    fn note_answer(&mut self, store: &Store, machine: MachineKey, has_failed: bool) {
        let before = self.machine_failures.remove(&machine).unwrap_or(0);
        let after =
            if has_failed && store.machines.get(machine).is_some() { before.saturating_add(1) } else { 0 };
        if after > 0 {
            self.machine_failures.insert(machine, after);
        }
        if (before < FAILURES_OF_BAD_MACHINE) != (after < FAILURES_OF_BAD_MACHINE) {
            for id in store.load(machine).live.keys() {
                self.update_queue_news(store, *id);
            }
        }
    }

    /// The runner must hear about the allocation.
    fn wake(&mut self, store: &Store, id: AllocationId, rank: Rank) {
        let Some(allocation) = store.allocations.get(id) else { return };
        let rank = if allocation.status == ClientStatus::Lost { Rank::Unsure } else { rank };
        match self.calls.get_mut(&id) {
            Some(call) if call.stage != Stage::InLine => {
                call.is_outdated = true;
                if call.stage == Stage::Sent && rank < call.rank {
                    self.orders.push_back(Order::Prioritise(id));
                }
            }
            Some(call) => {
                self.lines[call.rank as usize].leave(call.owners, id);
                call.rank = call.rank.min(rank);
                self.lines[call.rank as usize].join(call.owners, id);
            }
            None => {
                let owners = Owners { machine: allocation.machine, job: allocation.job };
                let call = Call { owners, rank, stage: Stage::InLine, is_outdated: false, is_excused: false };
                self.calls.insert(id, call);
                self.lines[rank as usize].join(owners, id);
                self.retries.set(id, None);
            }
        }
        self.update_queue_news(store, id);
    }

    fn end_call(&mut self, id: AllocationId) -> Option<Call> {
        let call = self.calls.remove(&id)?;
        match call.stage {
            Stage::InLine => self.lines[call.rank as usize].leave(call.owners, id),
            Stage::Sent | Stage::Begun => self.lines[call.rank as usize].finish(call.owners),
        }
        if call.is_excused {
            self.queue_news.push((id, false));
        }
        Some(call)
    }

    fn next(&self) -> Option<AllocationId> {
        self.lines.iter().find_map(CallLimits::next)
    }

    fn send(&mut self, store: &Store, id: AllocationId) {
        let Some((allocation, verb)) = store.allocations.get(id).and_then(|it| Some((it, verb(it)?))) else {
            self.failures.remove(&id);
            self.end_call(id);
            return;
        };
        if let Some(machine) = (verb == Verb::Start).then(|| awaited_machine(store, allocation)).flatten() {
            self.held_back.entry(machine).or_default().insert(id);
            self.end_call(id);
        } else if let Some(Call { owners, rank, stage, .. }) = self.calls.get_mut(&id) {
            *stage = Stage::Sent;
            self.lines[*rank as usize].send(*owners, id);
            let effect = Box::new(Effect { verb, assignment: store.show_assignment(allocation) });
            self.orders.push_back(Order::Call { effect, rank: *rank, owners: *owners });
        }
    }

    fn retry(&mut self, turn: &mut Turn, id: AllocationId, rank: Rank, subject: &str, error: &str) {
        let stops = announce_failure(turn, self.on_error, "runner", subject, error).is_break();
        if stops && !std::mem::replace(&mut self.stopped, true) {
            for id in Vec::from_iter(self.calls.keys().copied()) {
                self.update_queue_news(turn.store, id);
            }
        }
        self.back_off(turn, id, rank);
    }

    fn back_off(&mut self, turn: &mut Turn, id: AllocationId, rank: Rank) {
        let failures = self.failures.get(&id).map_or(1, |(failures, _)| failures + 1);
        self.failures.insert(id, (failures, rank));
        if !self.calls.contains_key(&id) {
            self.retries.set(id, turn.now + backoff(FIRST_RETRY, LONGEST_RETRY, failures, turn.random));
        }
    }

    /// Reports about a lost allocation are ignored, so the runner is asked until it says that it is done.
    fn settle_lost(&mut self, turn: &mut Turn, id: AllocationId, result: Result<Progress, PortError>) {
        let is_over = matches!(result, Ok(Progress::Done) | Err(PortError::Rejected(_)));
        if is_over || self.failures.get(&id).is_some_and(|(failures, _)| failures + 1 >= MOST_STOPS_OF_LOST) {
            self.failures.remove(&id);
            turn.write(|tx| rules::update_allocation(tx, id, |it| it.may_still_run = false));
        } else {
            self.back_off(turn, id, Rank::Unsure);
        }
    }
}

impl Controller for Dispatcher {
    type Effect = Order;
    type Outcome = Outcome;

    /// The calls that the engine has are still awaited, and need no repeating.
    fn reset(&mut self, store: &Store, _: Timestamp) {
        let fresh = Self { stopped: self.stopped, ..Self::new(self.on_error) };
        let Self { mut calls, orders, machine_failures, .. } = std::mem::replace(self, fresh);
        self.machine_failures = machine_failures;
        for order in orders {
            if let Order::Call { effect, .. } = order {
                calls.entry(effect.assignment.allocation.id).and_modify(|call| call.stage = Stage::InLine);
            }
        }
        for (id, call) in calls.extract_if(|_, call| call.stage != Stage::InLine) {
            self.lines[call.rank as usize].send(call.owners, id);
            self.calls.insert(id, Call { is_excused: false, ..call });
        }
        for allocation in store.allocations.iter().filter(|it| verb(it).is_some()) {
            let (id, rank) = (allocation.id, Rank::after_reset(allocation));
            match self.calls.contains_key(&id) {
                true => self.update_queue_news(store, id),
                false => self.wake(store, id, calls.get(&id).map_or(rank, |call| call.rank.min(rank))),
            }
        }
    }

    fn observe(&mut self, store: &Store, change: &Change, _: Timestamp) {
        if let Change::Machine(key, _) = change
            && store.machines.get(*key).is_none()
        {
            self.machine_failures.remove(key);
        }
        let Change::Allocation(id, before) = change else { return };
        // A stop that was under way is asked for again once it is lost, since its report is then ignored.
        let request =
            |it: &AllocationRecord| Some((verb(it)?, it.version, it.presence(), it.detail().may_restart));
        let after = store.allocations.get(*id);
        let is_judged = |after: &AllocationRecord| {
            after.is_live()
                && after.health != Health::Unset
                && before.as_ref().is_some_and(|before| before.health != after.health)
                && store.group_of(after).all_services().next().is_some()
        };
        let is_on_trial_again = |after: &AllocationRecord| {
            after.is_live()
                && after.health == Health::Unset
                && before.as_ref().is_some_and(|before| before.deployment != after.deployment)
                && store.needs_confirmation(after)
        };
        if after.and_then(request).is_some_and(|after| before.as_deref().and_then(request) != Some(after))
            || after.is_some_and(|after| is_judged(after) || is_on_trial_again(after))
        {
            self.wake(store, *id, Rank::New);
        }
        let lingering = |it: &AllocationRecord| (it.presence(), it.detail().disconnection.is_some());
        if let Some(before) =
            before.as_deref().filter(|it| !it.is_live() && after.map(lingering) != Some(lingering(it)))
        {
            let freed = self.held_back.remove(&before.machine).into_iter().flatten();
            for id in freed {
                self.wake(store, id, Rank::New);
            }
        }
    }

    fn handle(&mut self, turn: &mut Turn, Outcome { verb, allocation: id, result }: Outcome) {
        // After a refused turn an outcome comes again, when its call is over already.
        let is_awaited = self.calls.get(&id).is_some_and(|call| call.stage != Stage::InLine);
        let call = is_awaited.then(|| self.end_call(id)).flatten();
        if let Some(call) = &call {
            self.note_answer(turn.store, call.owners.machine, matches!(result, Err(PortError::Failed(_))));
            if call.is_outdated {
                self.wake(turn.store, id, Rank::New);
            }
        }
        if verb == Verb::Stop
            && turn.store.allocations.get(id).is_some_and(|it| it.presence() == Presence::Unconfirmed)
        {
            return self.settle_lost(turn, id, result);
        }
        let Some(allocation) = turn.store.allocations.get(id).filter(|it| !it.status.is_terminal()) else {
            self.failures.remove(&id);
            return;
        };
        let (report, status) = (Report::new(id), allocation.status);
        let report = match (verb, result) {
            (Verb::Start, Ok(Progress::Done)) if status == ClientStatus::Pending => {
                report.status(ClientStatus::Running)
            }
            (Verb::Stop, Ok(Progress::Done)) => report.status(ClientStatus::Complete),
            (_, Ok(_)) => report,
            (Verb::Start, Err(PortError::Rejected(reason))) if status == ClientStatus::Pending => {
                report.status(ClientStatus::Failed).message(reason)
            }
            (_, Err(error)) => {
                let message =
                    format!("{} failed: {error}", if verb == Verb::Start { "starting" } else { "stopping" });
                let name = turn.store.show_allocation(allocation).name;
                // The reason for an unhealthy verdict matters more, and the notice has this one.
                let kept = if allocation.health == Health::Unhealthy { "" } else { &message };
                self.retry(turn, id, call.map_or(Rank::New, |call| call.rank), &name, &message);
                return turn.write(|tx| rules::apply_reports(tx, &[report.message(kept)]));
            }
        };
        self.failures.remove(&id);
        turn.write(|tx| rules::apply_reports(tx, &[report]));
    }

    fn step(&mut self, turn: &mut Turn) {
        if self.stopped {
            return;
        }
        while let Some(id) = self.retries.take(turn) {
            match self.failures.get(&id).filter(|_| turn.store.allocations.get(id).is_some()) {
                Some(&(_, rank)) => self.wake(turn.store, id, rank),
                None => drop(self.failures.remove(&id)),
            }
        }
        while let Some(id) = self.next().filter(|_| turn.spend()) {
            self.send(turn.store, id);
        }
    }

    fn poll_effect(&mut self) -> Option<Order> {
        self.orders.pop_front()
    }

    fn deadline(&self) -> Option<Timestamp> {
        self.next().map(|_| AT_ONCE).or(self.retries.next()).filter(|_| !self.stopped)
    }
}
