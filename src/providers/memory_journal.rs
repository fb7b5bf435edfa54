//! A journal that lasts as long as the process.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use super::journal_rules::{append_refusal, may_trim, page};
use crate::model::Timestamp;
use crate::ports::{Appended, Batch, Bid, Election, Head, Journal, PortError, Term};

/// A [`Journal`] in memory. Clones share one log, so an engine can be reopened on a clone.
#[derive(Clone, Default)]
pub struct MemoryJournal {
    log: Arc<Mutex<Log>>,
    is_shared: bool,
}

#[derive(Default)]
struct Log {
    head: Head,
    batches: VecDeque<Batch>,
    /// The latest time that any bid has told.
    now: Timestamp,
    /// Who holds the newest epoch's lease, and until when.
    lease: Option<(String, Timestamp)>,
}

impl Log {
    fn count_before(&self, number: u64) -> usize {
        self.batches.partition_point(|batch| batch.number < number)
    }
}

impl MemoryJournal {
    /// An empty journal.
    pub fn new() -> Self {
        Self::default()
    }

    /// An empty journal whose engines elect a leader, for tests of failover. Its time is that of the
    /// engine whose clock is furthest on, so advance manual clocks in turn, by less than half a lease.
    /// An engine that is not advanced is as if frozen.
    pub fn shared() -> Self {
        Self { is_shared: true, ..Self::default() }
    }
}

impl fmt::Debug for MemoryJournal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("MemoryJournal").field(&self.log.lock().head).finish()
    }
}

impl Journal for MemoryJournal {
    fn claim(&self) -> Result<Head, PortError> {
        let mut log = self.log.lock();
        (log.head.epoch, log.lease) = (log.head.epoch + 1, None);
        Ok(log.head)
    }

    fn head(&self) -> Result<Head, PortError> {
        Ok(self.log.lock().head)
    }

    fn read(&self, from: u64) -> Result<Vec<Batch>, PortError> {
        let log = self.log.lock();
        page(log.batches.range(log.count_before(from)..).cloned().map(Ok))
    }

    fn append(&self, batch: &Batch) -> Appended {
        let mut log = self.log.lock();
        if let Some(append_refusal) = append_refusal(log.head, batch) {
            return append_refusal;
        }
        log.head.number = batch.number;
        log.batches.push_back(batch.clone());
        Appended::Committed
    }

    fn trim(&self, epoch: u64, before: u64) -> Result<(), PortError> {
        let mut log = self.log.lock();
        may_trim(log.head, epoch)?;
        let count = log.count_before(before);
        log.batches.drain(..count);
        Ok(())
    }

    fn election(&self) -> Option<&dyn Election> {
        self.is_shared.then_some(self)
    }
}

impl Election for MemoryJournal {
    fn campaign(&self, bid: &Bid) -> Result<Term, PortError> {
        let log = &mut *self.log.lock();
        log.now = log.now.max(bid.now);
        match log.lease.as_ref().filter(|(_, until)| log.now < *until) {
            Some(_) if bid.epoch == log.head.epoch => {}
            Some((leader, _)) => return Ok(Term::lost(log.head.epoch, leader)),
            None => log.head.epoch += 1,
        }
        log.lease = Some((bid.name.clone(), log.now + bid.lease));
        Ok(Term::won(log.head.epoch))
    }

    fn holder(&self, now: Timestamp) -> Result<Term, PortError> {
        let log = self.log.lock();
        let running = log.lease.as_ref().filter(|(_, until)| log.now.max(now) < *until);
        Ok(Term::lost(log.head.epoch, running.map_or("", |(leader, _)| leader)))
    }

    fn resign(&self, epoch: u64) -> Result<(), PortError> {
        let log = &mut *self.log.lock();
        if log.head.epoch == epoch {
            log.lease = None;
        }
        Ok(())
    }
}
