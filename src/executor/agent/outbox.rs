//! The reports that the engine has not called stored.

use std::collections::{BTreeMap, VecDeque};

use crate::executor::wire::{Key, NumberedReport};
use crate::model::{Report, size};

/// Past this many, an allocation's oldest reports are merged. Its state still arrives, with fewer of the steps.
const MOST_OF_ONE: usize = 32;
/// A message takes no further report once it has this much of them.
const MESSAGE_BYTES: usize = 512 << 10;

#[derive(Default)]
pub(super) struct Outbox {
    /// None is empty.
    queues: BTreeMap<Key, VecDeque<NumberedReport>>,
    last_number: u64,
}

/// One report that says what the two say in turn.
pub(super) fn merged(mut earlier: Report, mut later: Report) -> Report {
    earlier.tasks.retain(|old| later.tasks.iter().all(|new| new.name != old.name));
    earlier.checks.retain(|old| later.checks.iter().all(|new| new.name != old.name));
    earlier.tasks.append(&mut later.tasks);
    earlier.checks.append(&mut later.checks);
    if later.status.is_some() || !later.message.is_empty() {
        earlier.message = later.message;
    }
    Report { status: later.status.or(earlier.status), ..earlier }
}

impl Outbox {
    pub(super) fn push(&mut self, key: Key, report: Report) {
        self.last_number += 1;
        let queue = self.queues.entry(key).or_default();
        queue.push_back(NumberedReport { number: self.last_number, created_at: key.created_at, report });
        if queue.len() > MOST_OF_ONE
            && let Some(oldest) = queue.pop_front()
        {
            queue[0].report = merged(oldest.report, std::mem::take(&mut queue[0].report));
        }
    }

    pub(super) fn has(&self, key: Key) -> bool {
        self.queues.contains_key(&key)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.queues.is_empty()
    }

    /// The oldest, as many as a message takes.
    pub(super) fn oldest(&self) -> Vec<NumberedReport> {
        let mut all = Vec::from_iter(self.queues.values().flatten());
        all.sort_by_key(|it| it.number);
        let mut bytes = 0;
        let fits = |it: &&NumberedReport| {
            let before = bytes;
            bytes += size::json_bytes(it);
            before < MESSAGE_BYTES
        };
        all.into_iter().take_while(fits).cloned().collect()
    }

    /// Drops those up to `number`, and says whether there were any.
    pub(super) fn note_stored(&mut self, number: u64) -> bool {
        let mut has_dropped = false;
        self.queues.retain(|_, queue| {
            let stored = queue.partition_point(|it| it.number <= number);
            has_dropped |= queue.drain(..stored).len() > 0;
            !queue.is_empty()
        });
        has_dropped
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{
        AllocationId, CheckState, CheckStatus, ClientStatus, TaskState, TaskStatus, Timestamp,
    };

    #[test]
    fn a_long_absence_costs_steps_and_no_state() {
        let (mut outbox, id) = (Outbox::default(), AllocationId(1));
        let (key, task) =
            (Key { id, created_at: Timestamp::default() }, TaskState::new("app", TaskStatus::Running));
        let first = Report::new(id).status(ClientStatus::Running).message("a remark").task(task);
        outbox.push(key, first.clone());
        let check = |number: usize| CheckState {
            message: number.to_string(),
            ..CheckState::new("up", CheckStatus::Failing)
        };
        (0..1000).for_each(|number| outbox.push(key, Report::new(id).check(check(number))));

        let sent = outbox.oldest();
        assert_eq!(sent.len(), MOST_OF_ONE);
        assert_eq!(sent[0].report, first.check(check(1000 - MOST_OF_ONE)));
        // What the engine stored is part of a report that it has not had.
        assert!(!outbox.note_stored(1));
        assert!(outbox.note_stored(1001) && outbox.is_empty());
    }
}
