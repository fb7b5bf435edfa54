//! Reading what the leader writes. The reads run on the pool, so that queries are answered while
//! the journal cannot be reached.

use std::sync::Arc;

use crate::engine::durability::{ClaimedJournal, damage, untraceable};
use crate::engine::pool::{Lane, PendingCall};
use crate::engine::request::Request;
use crate::engine::shared::Shared;
use crate::model::{Error, Notice, NoticeKind, Timestamp};
use crate::ports::{Batch, Head, Journal, PortError};
use crate::store::{Compaction, Loader, Store, Writer};

/// One look at the journal.
struct Reading {
    /// As it was before the batches were read, if it was asked for.
    head: Option<Head>,
    batches: Vec<Batch>,
}

/// The last append of a former leader, which was never answered, and the commands that wait for it.
struct Doubt {
    batch: Head,
    commands: Vec<Box<dyn Request>>,
    /// Whether it is stored, once that is known.
    verdict: Option<Result<(), Error>>,
}

pub(in crate::engine) struct Follower {
    journal: Arc<dyn Journal>,
    /// The last batch in the store.
    last: u64,
    compaction: Compaction,
    /// A new store under way, because batches were trimmed before they were read.
    reload: Option<Loader>,
    reading: Option<PendingCall<Result<Reading, PortError>>>,
    read_at: Timestamp,
    is_failing: bool,
    doubt: Option<Doubt>,
    /// The lease that this engine held when the last reading began.
    won: Option<u64>,
    /// The epoch, held by this engine, before which the store has every batch.
    complete_for: Option<u64>,
}

impl Follower {
    /// Goes on from `claimed`. The commands are those of its append in doubt, if any.
    pub(in crate::engine) fn new(claimed: ClaimedJournal, commands: Vec<Box<dyn Request>>) -> Self {
        let (journal, head, compaction) = claimed.into_parts();
        let batch = Head::new(head.epoch, head.number + 1);
        Self {
            journal,
            last: head.number,
            compaction,
            reload: None,
            reading: None,
            read_at: Timestamp::default(),
            is_failing: false,
            doubt: (!commands.is_empty()).then_some(Doubt { batch, commands, verdict: None }),
            won: None,
            complete_for: None,
        }
    }

    /// Whether the store has all that was written before `epoch`.
    pub(in crate::engine) fn is_complete_for(&self, epoch: u64) -> bool {
        self.complete_for == Some(epoch)
    }

    /// The last batch in the store, and who wrote it, if it says.
    pub(in crate::engine) fn last(&self) -> (u64, Option<Writer>) {
        (self.last, self.compaction.writer)
    }

    pub(in crate::engine) fn claim(&self, writer: Writer) -> ClaimedJournal {
        ClaimedJournal::new(self.journal.clone(), Head::new(writer.epoch, self.last), self.compaction)
            .with_writer(Some(writer))
    }

    pub(in crate::engine) fn deadline(&self) -> Option<Timestamp> {
        (self.reading.is_none() && self.complete_for.is_none()).then_some(self.read_at)
    }

    /// Starts the next reading if it is due, which it is at once for a lease that was just `won`.
    pub(in crate::engine) fn read(&mut self, shared: &Shared, now: Timestamp, won: Option<u64>) {
        self.complete_for.take_if(|epoch| Some(*epoch) != won);
        if !self.deadline().is_some_and(|due| due <= now || won != self.won) {
            return;
        }
        self.won = won;
        let wants_head = won.is_some() || self.doubt.is_some() || self.reload.is_some();
        let (journal, from) =
            (self.journal.clone(), self.reload.as_ref().map_or(self.last, Loader::last) + 1);
        self.reading = Some(shared.pool.call(Lane::Following, "the journal's read", move || {
            let head = wants_head.then(|| journal.head()).transpose()?;
            Ok(Reading { head, batches: journal.read(from)? })
        }));
    }

    /// Applies what has been read, and says whether that replaced the store. It fails for a journal
    /// that is damaged or of a newer format.
    pub(in crate::engine) fn apply(
        &mut self,
        shared: &Shared,
        store: &mut Store,
        notices: &mut Vec<Notice>,
    ) -> Result<bool, Error> {
        let Some(reading) = self.reading.as_ref().and_then(PendingCall::result) else { return Ok(false) };
        let now = shared.clock.now();
        (self.reading, self.read_at) = (None, now + shared.settings.leadership.poll);
        let was_failing = std::mem::replace(&mut self.is_failing, reading.is_err());
        let Reading { head, batches } = match reading {
            Ok(reading) => reading,
            Err(error) => {
                let notice = Notice::new(NoticeKind::CallFailed, "journal", format!("following: {error}"));
                if !was_failing {
                    notices.push(notice);
                }
                return Ok(false);
            }
        };
        if let Some(doubt) = &mut self.doubt {
            doubt.judge(head, &batches, || shared.lease.refusal(now));
        }
        if !batches.is_empty() {
            self.read_at = now;
        }
        for batch in &batches {
            self.add(store, batch)?;
        }
        let Some(head) = head else { return Ok(false) };

        let is_ready = |loader: &mut Loader| {
            batches.is_empty() || (loader.last() >= head.number && loader.check_whole().is_ok())
        };
        let reloaded = self.reload.take_if(is_ready);
        let is_replaced = reloaded.is_some();
        if let Some(loader) = reloaded {
            self.last = loader.last();
            let (loaded, compaction) = loader.finish().map_err(damage)?;
            store.replace_with(loaded);
            self.compaction = compaction;
        }
        if self.won == Some(head.epoch) && self.reload.is_none() {
            if self.last == head.number {
                self.complete_for = self.won;
            } else if batches.is_empty() {
                return Err(damage(format!("last batch is {}, and {} was read", head.number, self.last)));
            }
        }
        Ok(is_replaced)
    }

    fn add(&mut self, store: &mut Store, Batch { number, bytes, .. }: &Batch) -> Result<(), Error> {
        let last = self.reload.as_ref().map_or(self.last, Loader::last);
        if *number <= last {
            return Err(damage(format!("batch {number} came after batch {last}")));
        }
        if self.reload.is_some() || *number != last + 1 {
            return self.reload.get_or_insert_default().add(*number, bytes).map_err(damage);
        }
        self.last = *number;
        store.follow(bytes, &mut self.compaction).map_err(|cause| damage(format!("batch {number} {cause}")))
    }

    /// Answers the commands that were in doubt, once their fate is known and reads agree with it.
    pub(in crate::engine) fn settle_doubt(&mut self) {
        let is_settled = |doubt: &mut Doubt| doubt.verdict.is_some() && self.reload.is_none();
        if let Some(Doubt { commands, verdict: Some(verdict), .. }) = self.doubt.take_if(is_settled) {
            for command in commands {
                command.finish(verdict.as_ref().err());
            }
        }
    }

    /// The commands that are still in doubt, for an engine that ends.
    pub(in crate::engine) fn take_doubt(&mut self) -> Vec<Box<dyn Request>> {
        self.doubt.take().map_or_else(Vec::new, |doubt| doubt.commands)
    }
}

impl Doubt {
    /// `batches` were read from this batch's number on.
    fn judge(&mut self, head: Option<Head>, batches: &[Batch], refusal: impl FnOnce() -> Error) {
        self.verdict.get_or_insert_with(|| match batches.first() {
            Some(first) if Head::new(first.epoch, first.number) == self.batch => Ok(()),
            Some(first) if first.number == self.batch.number => Err(refusal()),
            _ if head.is_some_and(|head| head.number < self.batch.number) => Err(refusal()),
            _ => Err(untraceable()),
        });
    }
}
