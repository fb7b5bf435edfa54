//! How much of etcd's history may be compacted.
//!
//! etcd has one history for all its keys, so compacting ours ends every other user's reads and
//! watches of the revisions before. Where there is no other user all of it may go, and otherwise only
//! what is old, as long as etcd has room.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

/// How many revisions are remembered over the time for which history is kept.
const MARKS: u32 = 16;

pub(super) struct History {
    keep: Duration,
    /// The highest revision that this journal's own writes can account for.
    own: Option<u64>,
    /// When etcd was last found past that.
    others_wrote: Option<Instant>,
}

impl History {
    pub(super) fn new(keep: Duration) -> Self {
        Self { keep, own: None, others_wrote: None }
    }

    /// A term began at `revision`. The writes before it may be another leader's.
    pub(super) fn begin_term(&mut self, revision: u64) {
        self.own = Some(revision);
    }

    /// Counts a write that may have been carried out, with its revision if etcd told it.
    pub(super) fn count_write(&mut self, revision: Option<u64>) {
        self.own = self.own.map(|own| own + 1).or(revision);
    }

    /// Notes where etcd stands while no write of ours is under way, and says whether nobody else has
    /// written for as long as history is kept.
    pub(super) fn is_quiet_at(&mut self, revision: u64, now: Instant) -> bool {
        if self.own.replace(revision).is_some_and(|own| own < revision) {
            self.others_wrote = Some(now);
        }
        self.others_wrote.is_none_or(|then| now - then >= self.keep)
    }
}

/// Revisions and when they were seen, oldest first. They are kept in etcd for the next leader, so the
/// times are the wall clock's, since 1970.
#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Marks(VecDeque<(Duration, u64)>);

impl Marks {
    /// Notes where etcd stands, and takes the newest revision that has become `keep` old.
    pub(super) fn advance(&mut self, revision: u64, now: Duration, keep: Duration) -> Option<u64> {
        // The keys may have been copied from another cluster, and the clock set back.
        self.0.retain(|(_, marked)| *marked <= revision);
        for (then, _) in &mut self.0 {
            *then = now.min(*then);
        }
        if self.0.back().is_none_or(|(then, _)| now - *then >= keep / MARKS) {
            self.0.push_back((now, revision));
        }
        let count = self.0.partition_point(|(then, _)| now - *then >= keep);
        self.0.drain(..count).next_back().map(|(_, revision)| revision)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    #[test]
    fn history_that_others_wrote_goes_only_when_it_is_old() {
        let (mut history, mut marks, start) = (History::new(HOUR), Marks::default(), Instant::now());
        history.begin_term(10);
        let mut trim = |minute: u64, revision| {
            let now = Duration::from_secs(60 * minute);
            history.count_write(Some(revision));
            (history.is_quiet_at(revision, start + now), marks.advance(revision, now, HOUR))
        };
        assert_eq!(trim(0, 11), (true, None));
        assert_eq!(trim(10, 13), (false, None));
        assert_eq!(trim(59, 14), (false, None));
        assert_eq!(trim(60, 15), (false, Some(11)));
        assert_eq!(trim(70, 16), (true, Some(13)));
    }

    #[test]
    fn a_mark_from_the_future_waits_no_longer_than_any_other() {
        let mut marks = Marks::default();
        assert_eq!(marks.advance(11, 24 * HOUR, HOUR), None);
        assert_eq!(marks.advance(12, HOUR, HOUR), None);
        assert_eq!(marks.advance(13, 2 * HOUR, HOUR), Some(11));
    }
}
