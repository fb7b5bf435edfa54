//! One turn of the control loop: take inputs, let the controllers react, append one batch, and only
//! then release replies, events and effects.

mod ahead;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use super::backlog::Backlog;
use super::calls;
use super::controllers::Controllers;
use super::core::{Core, Role};
use super::durability::{ClaimedJournal, untraceable};
use super::leadership::elector::Elector;
use super::logging::LogLevel;
use super::outcome::Outcome;
use super::reentry::{Inside, panic_message};
use super::request::{Context, Kind};
use super::shared::{Input, Shared};
use crate::control::{AT_ONCE, Turn, earliest};
use crate::model::{Error, Notice, NoticeKind, Timestamp};
use crate::ports::Appended;

/// How many requests, and how many outcomes, one turn takes.
const TURN_INPUTS: usize = 1024;
/// How long the controllers rest after the journal refused a turn or left it in doubt.
const JOURNAL_RETRY: Duration = Duration::from_secs(1);
/// After answering queries for this long, the loop takes a turn before it answers more.
const QUERY_TIME: Duration = Duration::from_millis(10);

impl Core {
    /// Whether a turn would take anything from the queue. While the last one is in doubt, threads of ports
    /// are kept from blocking for as long as there is room to set requests aside.
    pub(super) fn takes_inputs(&self, shared: &Shared) -> bool {
        !self.is_unsure()
            || (!shared.settings.manual_clock && self.set_aside.len() < shared.settings.queue_depth)
    }

    /// When the next turn is due if no input comes.
    pub(super) fn deadline(&mut self) -> Option<Timestamp> {
        let own = match self.role {
            Role::Failed => return None,
            Role::Unsure { retry_at, .. } => Some(retry_at),
            _ if !(self.queries.is_empty() && self.set_aside.is_empty()) => Some(AT_ONCE),
            Role::Refused(time) => Some(time),
            Role::Following(ref following) => following.deadline(),
            Role::Leading if self.outcomes.len() > 0 => Some(AT_ONCE),
            Role::Leading => earliest([
                self.controllers.deadline(),
                self.delayed.keys().next().map(|(time, _)| *time),
                self.journal.as_ref().and_then(ClaimedJournal::deadline),
            ]),
        };
        earliest([own, self.elector.as_ref().and_then(Elector::deadline)])
    }

    /// Runs one turn. A panic fails the engine, after which turns only discard outcomes.
    pub(super) fn turn(&mut self, shared: &Arc<Shared>) {
        shared.lease.note_turn(Some(shared.clock.now()));
        let failure = match catch_unwind(AssertUnwindSafe(|| self.try_turn(shared))) {
            Ok(result) => result.err(),
            Err(panic) => Some(panic_message(&*panic)),
        };
        if let Some(cause) = failure {
            // The store may be half written, so nothing reads it again.
            self.controllers = Controllers::default();
            shared.close(Error::Failed(cause.clone()));
            self.end_requests(shared);
            self.role = Role::Failed;
            let now = shared.clock.now();
            shared.lease.give_up(shared.lease.won(now).unwrap_or(0), now);
            let _ = catch_unwind(AssertUnwindSafe(|| {
                self.log(shared, LogLevel::Error, &format!("the engine has failed: {cause}"))
            }));
        }
        if shared.is_closed() {
            self.end_requests(shared);
        }
        shared.lease.note_turn(None);
    }

    fn end_requests(&mut self, shared: &Shared) {
        let error = shared.end_error();
        let in_doubt = match &mut self.role {
            Role::Unsure { .. } => std::mem::take(&mut self.commands),
            Role::Following(following) => following.follower.take_doubt(),
            _ => Vec::new(),
        };
        let unsure =
            Error::Journal("the engine ended before the journal said whether the command is stored".into());
        for command in in_doubt {
            command.finish(Some(&unsure));
        }
        for command in self.commands.drain(..) {
            command.finish(Some(&error));
        }
        self.waits.fail_all(&error);
        let requests = self.queries.drain(..).chain(self.set_aside.drain(..));
        for request in requests {
            request.finish(Some(&error));
        }
        shared.end_subscriptions();
    }

    fn try_turn(&mut self, shared: &Arc<Shared>) -> Result<(), String> {
        shared.metrics.lock().turns += 1;
        let (now, was_unsure) = (shared.clock.now(), self.is_unsure());
        self.excuse_stall(shared, now);
        self.gather(shared, now)?;
        if shared.is_abandoned() || matches!(shared.check_open(), Err(Error::Failed(_))) {
            self.outcomes = Backlog::default();
            return Ok(());
        }
        self.check_lease(shared, now);
        match &self.role {
            Role::Unsure { reason, retry_at } if now >= *retry_at || shared.is_closed() => {
                let reason = reason.clone();
                let answer = self
                    .journal
                    .as_mut()
                    .map_or(Appended::Committed, |journal| journal.resolve(shared, reason));
                self.conclude(shared, answer);
            }
            Role::Unsure { .. } | Role::Following(_) | Role::Failed => {}
            Role::Refused(until) if now < *until && self.commands.is_empty() && !shared.is_closed() => {}
            Role::Leading | Role::Refused(_) => {
                let has_command = self.react(shared, now);
                let is_owed =
                    self.journal.as_ref().and_then(ClaimedJournal::deadline).is_some_and(|time| time <= now);
                let has_writes = self.journal.is_some() && !self.store.changes().is_empty();
                let answer = if is_owed || has_writes {
                    self.append(shared, now, has_command)
                } else {
                    Appended::Committed
                };
                self.conclude(shared, answer);
            }
        }
        if matches!(self.role, Role::Refused(_) | Role::Unsure { .. }) {
            self.outcomes.merge();
        }
        self.follow(shared).map_err(|error| error.to_string())?;
        if !self.is_unsure() {
            let now = shared.clock.now();
            self.excuse_stall(shared, now);
            if was_unsure {
                self.stalls.listen(now, 1);
            }
            self.answer_queries(shared);
        }
        if !shared.settings.manual_clock {
            shared.pool.start_worker().map_err(|error| format!("cannot start a worker: {error}"))?;
        }
        Ok(())
    }

    /// Gives back the time in which the loop was not listening to all that waits to be heard.
    fn excuse_stall(&mut self, shared: &Shared, now: Timestamp) {
        let stall = self.stalls.take_stall(now);
        if !stall.is_zero() {
            self.controllers.postpone(stall);
            shared.pool.postpone(stall, now);
        }
        if !self.is_unsure() && self.stalls.end_outage() {
            self.controllers.excuse(&self.store, now, shared.settings.grace);
        }
    }

    fn check_lease(&mut self, shared: &Shared, now: Timestamp) {
        let Some(elector) = &self.elector else { return };
        if elector.deadline().is_some_and(|due| due <= now) {
            // A failure comes back as trouble, as it does from the lease's thread.
            let _ = elector.bid(shared);
        }
        if shared.lease.leading(now).is_none() {
            self.step_down(shared, "its lease is over", None);
        }
        if !self.is_unsure()
            && let Some(trouble) = shared.lease.take_trouble()
        {
            self.notices.push(Notice::new(NoticeKind::CallFailed, "journal", trouble));
        }
    }

    fn gather(&mut self, shared: &Shared, now: Timestamp) -> Result<(), String> {
        // Outcomes of calls are counted first and taken last: what a port reported before its
        // call returned is then never overtaken by that call's outcome.
        let returned = shared.outcomes.1.len();
        let mut news = shared.take_early_news();
        let mut taken = 0;
        while taken < TURN_INPUTS && self.takes_inputs(shared) {
            let earlier = if self.is_unsure() { None } else { self.set_aside.pop_front() };
            let Some(input) = earlier.map(Input::Request).or_else(|| shared.inputs.1.try_recv().ok()) else {
                break;
            };
            taken += 1;
            match input {
                Input::Request(request) if self.is_unsure() => self.set_aside.push_back(request),
                Input::Request(request) if request.kind() == Kind::Command => self.commands.push(request),
                Input::Request(request) => self.queries.push_back(request),
                Input::News(outcome) => news.push(outcome),
            }
        }
        news.extend(shared.pool.take_begun());
        news.extend(shared.outcomes.1.try_iter().take(returned));
        news.extend(shared.pool.expire(now));
        for outcome in news {
            match outcome {
                Outcome::Nothing => {}
                Outcome::Panic(cause) => return Err(cause),
                Outcome::After(delay, outcome) => {
                    self.arrivals += 1;
                    self.delayed.insert((now + delay, self.arrivals), *outcome);
                }
                outcome => self.outcomes.push(outcome),
            }
        }
        while let Some(due) = self.delayed.first_entry().filter(|entry| entry.key().0 <= now) {
            self.outcomes.push(due.remove());
        }
        let beats = shared.take_early_beats();
        if let Some(heartbeats) = self.controllers.heartbeats.as_mut().filter(|_| !beats.is_empty()) {
            heartbeats.beat(&self.store, beats, now);
        }
        if !self.is_unsure() {
            let behind = (shared.waiting_inputs() + self.set_aside.len()) / taken.max(1);
            self.stalls.listen(now, 1 + behind + self.outcomes.len() / TURN_INPUTS);
        }
        Ok(())
    }

    /// Says whether a command wrote anything.
    fn react(&mut self, shared: &Shared, now: Timestamp) -> bool {
        let mut turn = Turn {
            store: &mut self.store,
            now,
            random: &mut self.random,
            notices: &mut self.notices,
            budget: 0,
        };
        self.controllers.begin_turn(&mut turn);
        let mut context = Context::new(turn, &mut self.controllers, &shared.settings);
        for outcome in self.outcomes.hand_over(if shared.is_closed() { usize::MAX } else { TURN_INPUTS }) {
            context.controllers.handle(&mut context.turn, outcome);
        }
        let before = context.turn.store.index();
        for command in &mut self.commands {
            command.run(&mut context);
            context.controllers.observe(&context.turn);
        }
        for awaited in context.woken.drain(..) {
            self.waits.wake(Some(awaited));
        }
        let has_command = context.turn.store.index() > before;
        // A closing engine records what its calls did, and starts nothing that it could not finish.
        if !shared.is_closed() {
            context.controllers.settle(&mut context.turn);
        }
        has_command
    }

    /// Acts on the journal's answer about the turn.
    fn conclude(&mut self, shared: &Arc<Shared>, answer: Appended) {
        let now = shared.clock.now();
        match answer {
            Appended::Committed => self.release(shared),
            Appended::Unknown(reason) => {
                self.stalls.stop(now);
                self.role = Role::Unsure { reason, retry_at: now + JOURNAL_RETRY };
            }
            Appended::Refused(reason) => {
                let reason = format!("the journal refused the write: {reason}");
                self.undo(
                    shared,
                    Notice::new(NoticeKind::JournalRefused, "journal", &reason),
                    &Error::Journal(reason),
                );
                self.controllers.undo_turn(&self.store, now, &shared.settings);
                self.controllers.excuse(&self.store, now, shared.settings.grace);
                self.role = Role::Refused(now + JOURNAL_RETRY);
            }
            Appended::Fenced => {
                let error =
                    self.journal.as_ref().is_some_and(ClaimedJournal::is_untraceable).then(untraceable);
                let error = error.unwrap_or_else(|| shared.lease.refusal(now));
                self.step_down(shared, "another engine has claimed the journal", Some(error));
            }
        }
    }

    fn release(&mut self, shared: &Arc<Shared>) {
        self.role = Role::Leading;
        self.store.commit_turn();
        self.controllers.end_turn();
        self.outcomes.commit();
        let mut work = calls::take_orders(&mut self.controllers, &self.ports, shared);
        work.extend(self.journal.as_mut().and_then(ClaimedJournal::trim).map(Into::into));
        shared.pool.submit(self.journal.as_ref().map_or(0, ClaimedJournal::epoch), work, shared.clock.now());
        if !shared.settings.manual_clock {
            // The end of the turn tries again, and heeds a failure.
            let _ = shared.pool.start_worker();
        }
        self.publish(shared);
        for command in self.commands.drain(..) {
            command.finish(None);
        }
    }

    fn answer_queries(&mut self, shared: &Shared) {
        let now = shared.clock.now();
        let turn = Turn {
            store: &mut self.store,
            now,
            random: &mut self.random,
            notices: &mut self.notices,
            budget: 0,
        };
        let not_leader = shared.lease.leading(now).is_none().then(|| shared.lease.refusal(now));
        let settings = &shared.settings;
        let mut context = Context { not_leader, ..Context::new(turn, &mut self.controllers, settings) };
        self.waits.run_due(&mut context);
        // A query stays in its queue while it runs, so that a panic still gets it an answer.
        while let Some(is_answered) = self.queries.front_mut().map(|query| query.run(&mut context)) {
            match self.queries.pop_front() {
                Some(query) if is_answered => query.finish(None),
                Some(query) => self.waits.add(query),
                None => {}
            }
            if self.queries.len() <= settings.queue_depth && shared.clock.now() > now + QUERY_TIME {
                break;
            }
        }
    }

    /// The last step, when no call is running any more: lets go of the ports and the journal.
    pub(super) fn finish(self, shared: &Shared) {
        drop(shared.host_calls.write());
        shared.pool.join();
        shared.reader.join();
        let _ = catch_unwind(AssertUnwindSafe(|| {
            self.log(shared, LogLevel::Info, "the engine has shut down");
            shared.host_code("a port's detach or destructor", Inside::Sealed, move || {
                self.ports.detach();
                drop(self);
            });
        }));
        shared.lease.retire();
    }
}
