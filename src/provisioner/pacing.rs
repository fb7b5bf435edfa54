//! When the broker may be called: throttling, an invalid credential, and lookups that failed.

use std::time::Duration;

use super::effect::Answer;
use super::{NAME, Provisioner};
use crate::control::{AT_ONCE, Turn, backoff, earliest};
use crate::model::{Notice, NoticeKind, Timestamp};
use crate::ports::BrokerError;

/// The wait after `failures` failed or throttled calls in a row.
pub(super) fn pause(failures: u32, turn: &mut Turn) -> Timestamp {
    turn.now + backoff(Duration::from_secs(1), Duration::from_secs(60), failures, turn.random)
}

/// Holds back every call to the broker.
#[derive(Default, Clone)]
pub(super) struct Gate {
    /// Why the credential is invalid.
    pub suspended: Option<String>,
    throttled_until: Timestamp,
    /// How many pauses in a row ended in throttling.
    pauses: u32,
}

impl Gate {
    pub(super) fn is_open(&self, now: Timestamp) -> bool {
        self.opens_at().is_some_and(|time| time <= now)
    }

    pub(super) fn opens_at(&self) -> Option<Timestamp> {
        self.suspended.is_none().then_some(self.throttled_until)
    }

    /// Notes how a call ended, and says whether its error is one that holds back all calls and so
    /// counts against nothing else.
    pub(super) fn absorbs(&mut self, turn: &mut Turn, error: Option<&BrokerError>) -> bool {
        // Calls that were made before a pause began say nothing about the time after it.
        let is_news = self.throttled_until <= turn.now;
        match error {
            Some(BrokerError::Throttled(why)) if is_news => {
                self.pauses += 1;
                self.throttled_until = pause(self.pauses, turn);
                turn.notices.push(Notice::new(NoticeKind::CallFailed, NAME, format!("throttled: {why}")));
            }
            Some(BrokerError::InvalidCredential(why)) if self.suspended.is_none() => {
                self.suspended = Some(why.clone());
                turn.notices.push(Notice::new(NoticeKind::InvalidCredential, NAME, why));
            }
            None if is_news => self.pauses = 0,
            _ => {}
        }
        matches!(error, Some(BrokerError::Throttled(_) | BrokerError::InvalidCredential(_)))
    }
}

/// A read-only call of which one at a time is made, and repeated until it works.
#[derive(Default)]
pub(super) struct Lookup {
    wanted_at: Option<Timestamp>,
    /// When the call in flight was asked for.
    asked_at: Option<Timestamp>,
    not_before: Timestamp,
    failures: u32,
    /// Why the last call failed, if it did.
    pub error: Option<String>,
    /// When the last call that worked was asked for.
    pub answered: Option<Timestamp>,
}

impl Lookup {
    pub(super) fn want(&mut self, time: Timestamp) {
        self.wanted_at = earliest([self.wanted_at, Some(time)]);
    }

    /// Wants it now, unless an answer that is younger than `age` is here or on its way.
    pub(super) fn refresh_if_older(&mut self, age: Duration, now: Timestamp) {
        if self.asked_at.is_none() && self.answered.is_none_or(|time| time + age <= now) {
            self.want(now);
        }
    }

    /// Whether an answer is worth waiting for: one is due, and the last call did not fail.
    pub(super) fn is_awaited(&self) -> bool {
        self.failures == 0 && (self.wanted_at.is_some() || self.asked_at.is_some())
    }

    /// From when on an answer [is worth waiting for](Self::is_awaited), if it is refreshed at `age`.
    pub(super) fn outdated_at(&self, age: Duration) -> Option<Timestamp> {
        let answered = self.answered.filter(|_| !self.is_awaited());
        (self.failures == 0).then(|| answered.map_or(AT_ONCE, |time| time + age))
    }

    /// Whether a call is in flight, or wanted by now.
    pub(super) fn is_coming(&self, now: Timestamp) -> bool {
        self.asked_at.is_some() || self.wanted_at.is_some_and(|time| time <= now)
    }

    /// When the next call is to be made, if it is also wanted at `also`.
    pub(super) fn deadline_with(&self, also: Option<Timestamp>) -> Option<Timestamp> {
        let wanted = earliest([self.wanted_at, also]).filter(|_| self.asked_at.is_none())?;
        Some(wanted.max(self.not_before))
    }

    pub(super) fn deadline(&self) -> Option<Timestamp> {
        self.deadline_with(None)
    }

    /// Says whether the call is to be made now, and if so counts it as in flight.
    pub(super) fn begin(&mut self, now: Timestamp) -> bool {
        let is_due = self.deadline().is_some_and(|time| time <= now);
        if is_due {
            (self.wanted_at, self.asked_at) = (None, Some(now));
        }
        is_due
    }

    /// Keeps the next call from being made before `time`.
    pub(super) fn rest_until(&mut self, time: Timestamp) {
        self.not_before = time;
    }
}

impl Provisioner {
    /// Ends a lookup's call, and gives its answer or has it repeated. `doing` is for the error.
    pub(super) fn finish_lookup<T>(
        &mut self,
        turn: &mut Turn,
        lookup: fn(&mut Self) -> &mut Lookup,
        doing: &str,
        result: Answer<T>,
    ) -> Option<T> {
        let is_absorbed = self.gate.absorbs(turn, result.as_ref().err());
        let lookup = lookup(self);
        let asked_at = lookup.asked_at.take();
        let error = match result {
            Ok(answer) => {
                (lookup.failures, lookup.error, lookup.answered) = (0, None, asked_at.or(lookup.answered));
                return Some(answer);
            }
            Err(error) => error,
        };
        lookup.want(turn.now);
        if !is_absorbed {
            lookup.failures += 1;
            lookup.error = Some(format!("{doing}: {error}"));
            lookup.not_before = pause(lookup.failures, turn);
            self.call_failed(turn, NAME, "processing updated machines: ", format!("{doing}: {error}"));
        }
        None
    }
}
