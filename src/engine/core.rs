//! One turn of the control loop: take inputs, let the controllers react, append one batch, and only
//! then release replies, events and effects.

use std::collections::{BTreeMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use super::backlog::Backlog;
use super::calls::Ports;
use super::controllers::{Controllers, Fleet, Outcome};
use super::durability::{Claimed, untraceable};
use super::elector::Elector;
use super::listening::Listening;
use super::logging::LogLevel;
use super::reentry::{Inside, panic_message};
use super::request::{Kind, Request};
use super::shared::{Input, Shared};
use super::succession::Following;
use crate::control::{AT_ONCE, Turn, earliest};
use crate::model::{Error, Event, EventKind, Index, Notice, NoticeKind, Timestamp};
use crate::ports::Appended;
use crate::store::Store;

/// How many requests, and how many outcomes, one turn takes.
const TURN_INPUTS: usize = 1024;
/// How long the controllers rest after the journal refused a turn or left it in doubt.
const JOURNAL_RETRY: Duration = Duration::from_secs(1);
/// After answering queries for this long, the loop takes a turn before it answers more.
const QUERY_TIME: Duration = Duration::from_millis(10);

pub(super) enum Standing {
    Leading,
    /// The journal refused a turn. Until the time given, only a command starts another.
    Refused(Timestamp),
    /// The last turn may or may not be stored. Nothing moves until the journal says.
    Unsure {
        reason: String,
        retry_at: Timestamp,
    },
    Following(Box<Following>),
    Failed,
}

pub(super) struct Core {
    pub store: Store,
    pub controllers: Controllers,
    /// None without a journal, and while following.
    pub journal: Option<Claimed>,
    elector: Option<Elector>,
    pub standing: Standing,
    pub random: fastrand::Rng,
    /// The last index of which subscribers were told.
    pub published: Index,
    pub commands: Vec<Box<dyn Request>>,
    /// Requests that were taken out of the ports' way while the last turn was in doubt.
    set_aside: VecDeque<Box<dyn Request>>,
    /// Queries that have not run yet.
    queries: VecDeque<Box<dyn Request>>,
    /// Waits and long queries that have run, and have no answer yet.
    waits: VecDeque<Box<dyn Request>>,
    outcomes: Backlog,
    pub listening: Listening,
    /// Outcomes for later, by time and then arrival.
    delayed: BTreeMap<(Timestamp, u64), Outcome>,
    arrivals: u64,
    pub notices: Vec<Notice>,
    /// Last, so that the ports' destructors run after everything that could use them.
    pub ports: Arc<Ports>,
}

impl Core {
    pub(super) fn new(
        store: Store,
        controllers: Controllers,
        journal: Option<Claimed>,
        elector: Option<Elector>,
        random: fastrand::Rng,
        ports: Arc<Ports>,
        listening: Listening,
    ) -> Self {
        Self {
            published: store.index(),
            store,
            controllers,
            journal,
            elector,
            standing: Standing::Leading,
            random,
            commands: Vec::new(),
            set_aside: VecDeque::new(),
            queries: VecDeque::new(),
            waits: VecDeque::new(),
            outcomes: Backlog::default(),
            listening,
            delayed: BTreeMap::new(),
            arrivals: 0,
            notices: Vec::new(),
            ports,
        }
    }

    /// Whether the last turn is in doubt, so that no request can be served.
    pub(super) fn is_unsure(&self) -> bool {
        matches!(self.standing, Standing::Unsure { .. })
    }

    /// Whether a turn would take anything from the queue. While the last one is in doubt, threads of ports
    /// are kept from blocking for as long as there is room to set requests aside.
    pub(super) fn takes_inputs(&self, shared: &Shared) -> bool {
        !self.is_unsure() || (shared.manual.is_none() && self.set_aside.len() < shared.settings.queue_depth)
    }

    /// When the next turn is due if no input comes.
    pub(super) fn deadline(&mut self) -> Option<Timestamp> {
        let own = match self.standing {
            Standing::Failed => return None,
            Standing::Unsure { retry_at, .. } => Some(retry_at),
            _ if !(self.queries.is_empty() && self.set_aside.is_empty()) => Some(AT_ONCE),
            Standing::Refused(time) => Some(time),
            Standing::Following(ref following) => following.deadline(),
            Standing::Leading if self.outcomes.len() > 0 => Some(AT_ONCE),
            Standing::Leading => earliest([
                self.controllers.deadline(),
                self.delayed.keys().next().map(|(time, _)| *time),
                self.journal.as_ref().and_then(Claimed::deadline),
            ]),
        };
        earliest([own, self.elector.as_ref().and_then(Elector::deadline)])
    }

    /// Runs one turn. A panic fails the engine, after which turns only discard outcomes.
    pub(super) fn turn(&mut self, shared: &Arc<Shared>) {
        shared.tenure.note_turn(Some(shared.clock.now()));
        let failure = match catch_unwind(AssertUnwindSafe(|| self.try_turn(shared))) {
            Ok(result) => result.err(),
            Err(panic) => Some(panic_message(&*panic)),
        };
        if let Some(cause) = failure {
            // The store may be half written, so nothing reads it again.
            self.controllers = Controllers::default();
            shared.close(Error::Failed(cause.clone()));
            self.end_requests(shared);
            self.standing = Standing::Failed;
            let now = shared.clock.now();
            shared.tenure.give_up(shared.tenure.won(now).unwrap_or(0), now);
            let _ = catch_unwind(AssertUnwindSafe(|| {
                self.log(shared, LogLevel::Error, &format!("the engine has failed: {cause}"))
            }));
        }
        if shared.is_closed() {
            self.end_requests(shared);
        }
        shared.tenure.note_turn(None);
    }

    fn end_requests(&mut self, shared: &Shared) {
        let error = shared.end_error();
        let in_doubt = match &mut self.standing {
            Standing::Unsure { .. } => std::mem::take(&mut self.commands),
            Standing::Following(following) => following.follower.take_doubt(),
            _ => Vec::new(),
        };
        let unsure =
            Error::Journal("the engine ended before the journal said whether the command is stored".into());
        in_doubt.into_iter().for_each(|command| command.finish(Some(&unsure)));
        self.commands.drain(..).for_each(|command| command.finish(Some(&error)));
        let requests = self.waits.drain(..).chain(self.queries.drain(..)).chain(self.set_aside.drain(..));
        requests.for_each(|request| request.finish(Some(&error)));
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
        self.mind_lease(shared, now);
        match &self.standing {
            Standing::Unsure { reason, retry_at } if now >= *retry_at || shared.is_closed() => {
                let reason = reason.clone();
                let answer = self
                    .journal
                    .as_mut()
                    .map_or(Appended::Committed, |journal| journal.resolve(shared, reason));
                self.conclude(shared, answer);
            }
            Standing::Unsure { .. } | Standing::Following(_) | Standing::Failed => {}
            Standing::Refused(until) if now < *until && self.commands.is_empty() && !shared.is_closed() => {}
            Standing::Leading | Standing::Refused(_) => {
                let has_command = self.react(shared, now);
                let is_owed =
                    self.journal.as_ref().and_then(Claimed::deadline).is_some_and(|time| time <= now);
                let answer = match &mut self.journal {
                    Some(journal) if is_owed || !self.store.changes().is_empty() => {
                        journal.append(shared, &self.store, has_command)
                    }
                    _ => Appended::Committed,
                };
                self.conclude(shared, answer);
            }
        }
        if matches!(self.standing, Standing::Refused(_) | Standing::Unsure { .. }) {
            self.outcomes.merge();
        }
        self.follow(shared).map_err(|error| error.to_string())?;
        if !self.is_unsure() {
            let now = shared.clock.now();
            self.excuse_stall(shared, now);
            if was_unsure {
                self.listening.listen(now, 1);
            }
            self.answer_queries(shared);
        }
        if shared.manual.is_none() {
            shared.pool.staff(shared).map_err(|error| format!("cannot start a worker: {error}"))?;
        }
        Ok(())
    }

    /// Gives back the time in which the loop was not listening to all that waits to be heard.
    fn excuse_stall(&mut self, shared: &Shared, now: Timestamp) {
        let stall = self.listening.take_stall(now);
        if !stall.is_zero() {
            self.controllers.postpone(stall);
            shared.pool.postpone(stall, now);
        }
        if !self.is_unsure() && self.listening.end_outage() {
            self.controllers.excuse(&self.store, now, shared.settings.grace);
        }
    }

    fn mind_lease(&mut self, shared: &Shared, now: Timestamp) {
        let Some(elector) = &self.elector else { return };
        if elector.deadline().is_some_and(|due| due <= now) {
            // A failure comes back as trouble, as it does from the lease's thread.
            let _ = elector.bid(shared);
        }
        if shared.tenure.leading(now).is_none() {
            self.step_down(shared, "its lease is over", None);
        }
        if !self.is_unsure()
            && let Some(trouble) = shared.tenure.take_trouble()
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
            self.listening.listen(now, 1 + behind + self.outcomes.len() / TURN_INPUTS);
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
        let (controllers, settings) = (&mut self.controllers, &shared.settings);
        controllers.begin_turn(&mut turn);
        let mut fleet = Fleet { turn, controllers, settings, not_leader: None, on_success: None };
        for outcome in self.outcomes.hand_over(if shared.is_closed() { usize::MAX } else { TURN_INPUTS }) {
            fleet.controllers.handle(&mut fleet.turn, outcome);
        }
        let before = fleet.turn.store.index();
        for command in &mut self.commands {
            command.run(&mut fleet);
            fleet.controllers.observe(&fleet.turn);
        }
        let has_command = fleet.turn.store.index() > before;
        // A closing engine records what its calls did, and starts nothing that it could not finish.
        if !shared.is_closed() {
            fleet.controllers.settle(&mut fleet.turn);
        }
        has_command
    }

    /// Acts on the journal's answer about the turn.
    fn conclude(&mut self, shared: &Shared, answer: Appended) {
        let now = shared.clock.now();
        match answer {
            Appended::Committed => self.release(shared),
            Appended::Unknown(reason) => {
                self.listening.stop(now);
                self.standing = Standing::Unsure { reason, retry_at: now + JOURNAL_RETRY };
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
                self.standing = Standing::Refused(now + JOURNAL_RETRY);
            }
            Appended::Fenced => {
                let error = self.journal.as_ref().is_some_and(Claimed::is_untraceable).then(untraceable);
                let error = error.unwrap_or_else(|| shared.tenure.refusal(now));
                self.step_down(shared, "another engine has claimed the journal", Some(error));
            }
        }
    }

    fn release(&mut self, shared: &Shared) {
        self.standing = Standing::Leading;
        self.store.commit_turn();
        self.controllers.end_turn();
        self.outcomes.commit();
        let mut work = self.controllers.take_work(&shared.settings, &self.ports);
        work.extend(self.journal.as_mut().and_then(Claimed::trim).map(Into::into));
        shared.pool.submit(self.journal.as_ref().map_or(0, Claimed::epoch), work, shared.clock.now());
        self.publish(shared);
        self.commands.drain(..).for_each(|command| command.finish(None));
    }

    pub(super) fn undo(&mut self, shared: &Shared, notice: Notice, error: &Error) {
        self.store.undo_turn();
        self.outcomes.undo();
        self.notices = vec![notice];
        self.publish(shared);
        self.commands.drain(..).for_each(|command| command.finish(Some(error)));
    }

    pub(super) fn forget_outcomes(&mut self) {
        self.outcomes = Backlog::default();
        self.delayed.clear();
    }

    pub(super) fn publish(&mut self, shared: &Shared) {
        let index = self.store.index();
        let since = std::mem::replace(&mut self.published, index);
        let notices = std::mem::take(&mut self.notices);
        for notice in &notices {
            self.log(shared, notice.kind.level(), &format!("{}: {}", notice.subject, notice.message));
        }
        let count = |kind| notices.iter().filter(|notice| notice.kind == kind).count() as u64;
        let mut metrics = shared.metrics.lock();
        metrics.measure(&self.store);
        metrics.commands += self.commands.len() as u64;
        metrics.provider_errors += count(NoticeKind::CallFailed) + count(NoticeKind::ComponentStopped);
        metrics.journal_refusals += count(NoticeKind::JournalRefused);
        drop(metrics);
        if since < index || !notices.is_empty() {
            let notices = notices.into_iter().map(|notice| Event { index, kind: EventKind::Notice(notice) });
            shared.audience.lock().distribute(&self.store, since, notices);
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
        let not_leader = shared.tenure.leading(now).is_none().then(|| shared.tenure.refusal(now));
        let (controllers, settings) = (&mut self.controllers, &shared.settings);
        let mut fleet = Fleet { turn, controllers, settings, not_leader, on_success: None };
        // A request stays in its queue while it runs, so that a panic still gets it an answer.
        for _ in 0..self.waits.len() {
            if !self.waits[0].run(&mut fleet) {
                self.waits.rotate_left(1);
            } else if let Some(wait) = self.waits.pop_front() {
                wait.finish(None);
            }
        }
        while let Some(is_answered) = self.queries.front_mut().map(|query| query.run(&mut fleet)) {
            match self.queries.pop_front() {
                Some(query) if is_answered => query.finish(None),
                query => self.waits.extend(query),
            }
            if self.queries.len() <= settings.queue_depth && shared.clock.now() > now + QUERY_TIME {
                break;
            }
        }
    }

    pub(super) fn log(&self, shared: &Shared, level: LogLevel, message: &str) {
        shared.log(self.ports.logger.as_deref(), level, message);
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
        shared.tenure.retire();
    }
}

impl NoticeKind {
    fn level(self) -> LogLevel {
        match self {
            Self::ComponentStopped => LogLevel::Error,
            Self::CallFailed | Self::JournalRefused | Self::Fenced => LogLevel::Warn,
            Self::InvalidCredential | Self::SweepNeedsConfirmation | Self::StrayFound => LogLevel::Warn,
            Self::Elected | Self::Following => LogLevel::Info,
            _ => LogLevel::Debug,
        }
    }
}
