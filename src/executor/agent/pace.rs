//! When the next status is sent, and when the engine was last heard.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::executor::wire::{GRACE, LONGEST_HOLD};

/// How long an answer may take besides its hold. It doubles with each that does not come.
const PATIENCE: Duration = Duration::from_secs(1);
/// Between two statuses, if the engine answers at once and has no news.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(250);
const SHORTEST_HOLD: Duration = Duration::from_millis(20);
/// The answer to an older status says nothing of the present.
const REMEMBERED: usize = 32;

struct Sent {
    number: u64,
    at: Instant,
    hold: Duration,
}

enum Latest {
    /// The next status is due then.
    Answered(Instant),
    /// It counts as lost then.
    Awaited(Instant),
    /// Likewise, and the engine may be holding it.
    Held(Instant),
}

pub(super) struct Pace {
    /// Newest first.
    sent: VecDeque<Sent>,
    latest: Latest,
    /// How many statuses in a row have been lost.
    lost: u32,
    /// The longest that the engine holds a message.
    hold: Duration,
    /// When the engine was last heard, or else when the executor was opened.
    heard_at: Instant,
}

impl Pace {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            sent: VecDeque::new(),
            latest: Latest::Answered(now),
            lost: 0,
            hold: LONGEST_HOLD,
            heard_at: now,
        }
    }

    /// News overtakes a status that is held. It waits for one that is not, and so gathers.
    pub(super) fn due(&self, has_news: bool, now: Instant) -> Instant {
        match self.latest {
            Latest::Held(_) if has_news => now,
            Latest::Answered(at) | Latest::Awaited(at) | Latest::Held(at) => at,
        }
    }

    /// There is news, which need not wait out a pause.
    pub(super) fn hurry(&mut self, now: Instant) {
        if let Latest::Answered(at) = &mut self.latest {
            *at = now;
        }
    }

    /// Gives the status its number, and its hold of at most `longest`.
    pub(super) fn send(&mut self, has_news: bool, longest: Duration, now: Instant) -> (u64, Duration) {
        if matches!(self.latest, Latest::Awaited(at) | Latest::Held(at) if at <= now) {
            self.lost = self.lost.saturating_add(1);
        }
        let usual = self.hold.min(longest).max(SHORTEST_HOLD);
        let is_held = !has_news && self.lost == 0 && !self.sent.is_empty();
        let hold = if is_held { usual } else { Duration::ZERO };
        self.latest = match is_held {
            true => Latest::Held(now + hold + PATIENCE),
            false => Latest::Awaited(now + (PATIENCE * (1 << self.lost.min(2))).min(usual + PATIENCE)),
        };
        let number = self.sent.front().map_or(1, |it| it.number + 1);
        self.sent.truncate(REMEMBERED - 1);
        self.sent.push_front(Sent { number, at: now, hold });
        (number, hold)
    }

    /// Notes the answer to the status `number`, and says when that shows the engine to have been there. An
    /// answer that was long on its way does not show that it still is.
    pub(super) fn note_answer(
        &mut self,
        number: u64,
        hold: Duration,
        has_news: bool,
        now: Instant,
    ) -> Option<Instant> {
        let sent = self.sent.iter().find(|it| it.number == number)?;
        let contact = now.min(sent.at + sent.hold);
        (self.hold, self.heard_at, self.lost) = (hold.min(LONGEST_HOLD), self.heard_at.max(contact), 0);
        if number == self.sent[0].number {
            let pause = if sent.hold.is_zero() { SHORTEST_HOLD } else { SHORTEST_INTERVAL.min(sent.hold) };
            self.latest = Latest::Answered(if has_news { now } else { sent.at + pause });
        }
        Some(contact)
    }

    /// The engine has ended the status `number` without orders, as one does that shuts down.
    pub(super) fn note_dismissal(&mut self, number: u64, now: Instant) {
        if matches!(self.latest, Latest::Held(_)) && self.sent[0].number == number {
            self.latest = Latest::Awaited(now + SHORTEST_INTERVAL);
        }
    }

    /// From when the engine counts as away.
    pub(super) fn away_at(&self) -> Instant {
        self.heard_at + self.hold + GRACE
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn news_overtakes_a_held_status_and_lost_ones_are_repeated_less_and_less() {
        let start = Instant::now();
        let (mut pace, at) = (Pace::new(start), |millis| start + Duration::from_millis(millis));
        assert_eq!(pace.send(false, Duration::MAX, at(0)), (1, Duration::ZERO));
        assert_eq!(pace.note_answer(1, LONGEST_HOLD, true, at(10)), Some(at(0)));
        assert_eq!(pace.due(false, at(10)), at(10));

        assert_eq!(pace.send(false, Duration::MAX, at(10)), (2, LONGEST_HOLD));
        assert_eq!([false, true].map(|has_news| pace.due(has_news, at(20))), [at(6010), at(20)]);
        let mut now = at(20);
        let repeats = [(); 5].map(|()| {
            assert_eq!(pace.send(true, Duration::MAX, now).1, Duration::ZERO);
            now = pace.due(true, now);
            now
        });
        assert_eq!(repeats, [1020, 3020, 7020, 11020, 15020].map(at));
        assert_eq!(pace.away_at(), at(8000));

        assert_eq!(pace.note_answer(2, LONGEST_HOLD, false, at(15000)), Some(at(5010)));
        assert_eq!(pace.due(false, at(15000)), at(15020));
    }

    #[test]
    fn an_engine_that_holds_nothing_is_not_asked_without_pause() {
        let start = Instant::now();
        let mut pace = Pace::new(start);
        for _ in 0..2 {
            let (number, _) = pace.send(false, Duration::MAX, start);
            pace.note_answer(number, LONGEST_HOLD, false, start);
        }
        assert_eq!(pace.due(false, start), start + SHORTEST_INTERVAL);
    }
}
