//! How much of etcd's history may be compacted.
//!
//! etcd has one history for all its keys, so compacting ours ends every other user's reads and
//! watches of the revisions before. Where there is no other user all of it may go, and otherwise only
//! what is old.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// How many revisions are remembered over the time for which history is kept.
const MARKS: u32 = 16;

pub(super) struct History {
    keep: Duration,
    /// The highest revision that this journal's own writes can account for.
    own: Option<u64>,
    /// When etcd was last found past that.
    others_wrote: Option<Instant>,
    /// Revisions and when they were seen, oldest first.
    marks: VecDeque<(Instant, u64)>,
}

impl History {
    pub(super) fn new(keep: Duration) -> Self {
        Self { keep, own: None, others_wrote: None, marks: VecDeque::new() }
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
        if self.marks.back().is_none_or(|(then, _)| now - *then >= self.keep / MARKS) {
            self.marks.push_back((now, revision));
        }
        self.others_wrote.is_none_or(|then| now - then >= self.keep)
    }

    /// The newest revision that has become old since this was last asked.
    pub(super) fn take_old(&mut self, now: Instant) -> Option<u64> {
        let count = self.marks.partition_point(|(then, _)| now - *then >= self.keep);
        self.marks.drain(..count).next_back().map(|(_, revision)| revision)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn history_that_others_wrote_goes_only_when_it_is_old() {
        let (mut history, start) = (History::new(Duration::from_secs(3600)), Instant::now());
        history.begin_term(10);
        let mut trim = |minute: u64, revision| {
            let now = start + Duration::from_secs(60 * minute);
            history.count_write(Some(revision));
            (history.is_quiet_at(revision, now), history.take_old(now))
        };
        assert_eq!(trim(0, 11), (true, None));
        assert_eq!(trim(10, 13), (false, None));
        assert_eq!(trim(59, 14), (false, None));
        assert_eq!(trim(60, 15), (false, Some(11)));
        assert_eq!(trim(70, 16), (true, Some(13)));
    }
}
