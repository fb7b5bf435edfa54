//! Tells the time in which the loop could hear heartbeats and reports from the time in which it could not.
//!
//! Whenever the loop takes its inputs or checks for them, it counts as listening for a short while.
//! Whatever passes beyond that is a stall, whatever its cause. Every turn thus adds some listening
//! time, and so deadlines come in the end however slow the turns are.

use std::time::Duration;

use super::settings::Settings;
use crate::model::Timestamp;

/// The least and the most time that the loop may be away without that being a stall.
const TOLERANCE: (Duration, Duration) = (Duration::from_millis(2), Duration::from_millis(200));
/// After a longer stall, agents may have to connect again.
const OUTAGE: Duration = Duration::from_secs(5);

pub(super) struct StallMeter {
    /// Unlimited on the manual clock, where no time passes but at the host's wish.
    tolerance: Duration,
    /// All time up to this is accounted for.
    counted_to: Timestamp,
    /// How much of the time after that is listening.
    allowance: Duration,
    /// The stall that has not been taken yet, and all that was taken since the loop last could listen.
    stall: Duration,
    outage: Duration,
    /// The listening time that must lie between two fresh starts, and how much of it is left.
    between_fresh_starts: Duration,
    until_fresh_start: Duration,
}

impl StallMeter {
    pub(super) fn new(settings: &Settings, now: Timestamp) -> Self {
        let limits = [settings.heartbeat_ttl, settings.call_timeout, settings.evaluation_timeout];
        let shortest = limits.into_iter().filter(|limit| !limit.is_zero()).min().unwrap_or(Duration::MAX);
        let tolerance = match settings.manual_clock {
            true => Duration::MAX,
            false => (shortest / 8).clamp(TOLERANCE.0, TOLERANCE.1),
        };
        Self {
            tolerance,
            counted_to: now,
            allowance: tolerance,
            stall: Duration::ZERO,
            outage: Duration::ZERO,
            between_fresh_starts: settings.heartbeat_ttl.saturating_add(settings.grace).saturating_mul(2),
            until_fresh_start: Duration::ZERO,
        }
    }

    /// How long the loop may sleep at a time if it is to notice that the process was frozen meanwhile.
    pub(super) fn tick(&self) -> Duration {
        self.tolerance / 2
    }

    fn allow(&mut self, now: Timestamp, allowance: Duration) {
        self.count(now);
        self.allowance = allowance;
    }

    fn count(&mut self, now: Timestamp) {
        let passed = now.since(std::mem::replace(&mut self.counted_to, now));
        let listened = passed.min(self.allowance);
        self.allowance -= listened;
        self.stall += passed - listened;
        self.until_fresh_start = self.until_fresh_start.saturating_sub(listened);
    }

    /// The loop has checked for inputs, and the last of them has this many turns to wait. That wait as
    /// a whole gets the tolerance.
    pub(super) fn listen(&mut self, now: Timestamp, turns: usize) {
        self.allow(now, self.tolerance / u32::try_from(turns.max(1)).unwrap_or(u32::MAX));
    }

    /// The loop sleeps, and nothing is timed that a stall could wrong.
    pub(super) fn rest(&mut self, now: Timestamp) {
        self.allow(now, Duration::MAX);
    }

    /// The loop can act on no input.
    pub(super) fn stop(&mut self, now: Timestamp) {
        self.allow(now, Duration::ZERO);
    }

    pub(super) fn has_stalled(&self) -> bool {
        !self.stall.is_zero()
    }

    /// The time that the loop was not listening, since this was last asked.
    pub(super) fn take_stall(&mut self, now: Timestamp) -> Duration {
        self.count(now);
        self.outage += self.stall;
        std::mem::take(&mut self.stall)
    }

    /// The loop can listen again. Says whether it was away for so long that everyone deserves a fresh
    /// start. Those are rationed, or a series of outages would keep a dead machine alive.
    pub(super) fn end_outage(&mut self) -> bool {
        let is_due = std::mem::take(&mut self.outage) > OUTAGE && self.until_fresh_start.is_zero();
        if is_due {
            self.until_fresh_start = self.between_fresh_starts;
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(millis: u64) -> Timestamp {
        Timestamp::default() + Duration::from_millis(millis)
    }

    fn with_ttl(millis: u64) -> StallMeter {
        StallMeter::new(
            &Settings { heartbeat_ttl: Duration::from_millis(millis), ..Settings::default() },
            at(0),
        )
    }

    #[test]
    fn a_freeze_between_two_ticks_is_a_stall_and_the_ticks_are_none() {
        let mut stalls = with_ttl(800);
        assert_eq!(stalls.tick(), Duration::from_millis(50));
        for tick in 1..=20 {
            stalls.listen(at(tick * 50), 1);
        }
        assert!(!stalls.has_stalled());
        assert_eq!(stalls.take_stall(at(2000)), Duration::from_millis(900));
        assert_eq!(stalls.take_stall(at(2000)), Duration::ZERO);
    }

    #[test]
    fn every_slow_turn_adds_some_listening_time() {
        let mut stalls = with_ttl(800);
        for turn in 1..=8 {
            stalls.listen(at(turn * 1000), 1);
        }
        assert_eq!(stalls.take_stall(at(8000)), Duration::from_millis(8000 - 800));
    }

    #[test]
    fn the_whole_way_through_a_long_queue_counts_as_one_turn() {
        let mut stalls = with_ttl(800);
        for turn in 0..50 {
            stalls.listen(at(turn * 90), 50);
        }
        assert_eq!(stalls.take_stall(at(50 * 90)), Duration::from_millis(50 * 90 - 100));
    }
}
