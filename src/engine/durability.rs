//! The engine's side of the journal's contract.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use super::leadership::elector::Elector;
use super::outcome::Outcome;
use super::pool::{Lane, Work};
use super::reentry::Inside;
use super::shared::Shared;
use crate::control::AT_ONCE;
use crate::model::{Error, Result, Timestamp};
use crate::ports::{Appended, Batch, Head, Journal, PortError};
use crate::store::{Compaction, Loader, Store, Writer};

const TRIM_TIMEOUT: Duration = Duration::from_secs(10 * 60);

/// A journal that this engine has claimed.
pub(super) struct ClaimedJournal {
    journal: Arc<dyn Journal>,
    /// Our epoch, and the last batch that is known to be committed.
    head: Head,
    compaction: Compaction,
    /// The compaction as it stands if the batch in doubt is committed.
    next_compaction: Compaction,
    trim: Trim,
    /// No batch of this term has told the other engines what its leader has.
    is_unannounced: bool,
    /// The batch in doubt was trimmed by a successor before it could be read back.
    is_untraceable: bool,
}

/// The last trim that was asked for.
#[derive(Default)]
struct Trim {
    before: u64,
    has_failed: Arc<AtomicBool>,
    /// After a failure, the batch that lets it be tried again.
    retry_at: u64,
}

fn failure(doing: &str) -> impl Fn(PortError) -> Error {
    move |error| Error::Journal(format!("{doing} the journal: {error}"))
}

pub(super) fn damage(cause: String) -> Error {
    Error::Journal(format!("the journal's {cause}"))
}

/// The answer to a command whose batch can no longer be read back.
pub(super) fn untraceable() -> Error {
    Error::TimedOut("the journal was compacted before it said whether the command is stored".into())
}

/// Reads until the journal has no more, or a whole store reaches batch `enough`.
fn read_into(loader: &mut Loader, journal: &dyn Journal, enough: u64) -> Result<()> {
    loop {
        let from = loader.last() + 1;
        let batches = journal.read(from).map_err(failure("reading"))?;
        for batch in &batches {
            loader.add(batch.number, &batch.bytes).map_err(damage)?;
        }
        if batches.is_empty() || (loader.last() >= enough && loader.check_whole().is_ok()) {
            return Ok(());
        } else if loader.last() < from {
            return Err(Error::Journal(format!(
                "asked for batch {from}, the journal gave {}",
                loader.last()
            )));
        }
    }
}

/// Bids until this engine has won, or there is a fleet that it can follow. Gives the epoch won.
fn bid_until_settled(
    shared: &Shared,
    elector: &Elector,
    mut has_fleet: impl FnMut() -> Result<bool>,
) -> Result<Option<u64>> {
    let settings = &shared.settings.leadership;
    let patience = shared.clock.now() + 3 * settings.lease;
    loop {
        let (bid, now) = (elector.bid(shared), shared.clock.now());
        if let Err(error @ PortError::Rejected(_)) = bid {
            return Err(failure("asking for the lease of")(error));
        }
        let won = shared.lease.won(now);
        if won.is_some() || has_fleet()? {
            return Ok(won);
        }
        if shared.settings.manual_clock || now > patience {
            bid.map_err(failure("asking for the lease of"))?;
            return Err(Error::Journal("another engine holds the lease of an unused journal".into()));
        }
        std::thread::sleep(settings.poll);
    }
}

impl ClaimedJournal {
    pub(super) fn new(journal: Arc<dyn Journal>, head: Head, compaction: Compaction) -> Self {
        Self {
            journal,
            head,
            compaction,
            next_compaction: compaction,
            trim: Trim::default(),
            is_unannounced: false,
            is_untraceable: false,
        }
    }

    /// Has each batch name `writer`, and the first be written even if nothing changes.
    pub(super) fn with_writer(mut self, writer: Option<Writer>) -> Self {
        (self.compaction.writer, self.is_unannounced) = (writer, writer.is_some());
        self
    }

    pub(super) fn into_parts(self) -> (Arc<dyn Journal>, Head, Compaction) {
        (self.journal, self.head, self.compaction)
    }

    /// Loads the store and becomes the journal's only writer, unless another wins its election; the
    /// epoch is then zero. It reads first, so that a journal that cannot be used, or that `accept`
    /// refuses, is left as it was. `accept` says whether this engine has to lead, to rename the fleet.
    pub(super) fn open(
        shared: &Arc<Shared>,
        journal: Arc<dyn Journal>,
        elector: Option<&mut Elector>,
        accept: impl Fn(&Loader) -> Result<bool>,
    ) -> Result<(Self, Store)> {
        let (mut loader, is_shared) = (Loader::default(), elector.is_some());
        let mut load = |enough| {
            read_into(&mut loader, &*journal, enough)?;
            loader.check_whole().map_err(damage)?;
            shared.lease.compare(loader.last(), loader.writer().filter(|_| is_shared));
            let is_renaming = accept(&loader)?;
            shared.lease.set_renaming(is_renaming);
            Ok::<_, Error>((loader.last(), is_renaming))
        };
        let head = || journal.head().map_err(failure("reading"));
        let claimed = match elector {
            None => load(u64::MAX).and_then(|_| journal.claim().map(Some).map_err(failure("claiming")))?,
            Some(elector) => {
                // A busy leader's journal never ends.
                let (last, is_renaming) = load(head()?.number)?;
                if last == 0 && shared.settings.leadership.follow_only {
                    return Err(Error::NotFound("the journal has no fleet to follow".into()));
                }
                let can_follow = |(last, is_renaming): (u64, bool)| last > 0 && !is_renaming;
                let won = bid_until_settled(shared, elector, || {
                    Ok(can_follow((last, is_renaming)) || can_follow(load(1)?))
                })?;
                elector.start(shared)?;
                won.map(|epoch| head().map(|head| (head.epoch == epoch).then_some(head)))
                    .transpose()?
                    .flatten()
            }
        };
        if let Some(Head { number, .. }) = claimed {
            let (read, _) = load(u64::MAX)?;
            if read != number {
                return Err(Error::Journal(format!(
                    "the journal should end at batch {number}, and ends at {read}"
                )));
            }
        }
        shared.lease.set_renaming(false);
        // The last batches may have shown that this engine lacks something.
        let claimed = claimed.filter(|_| shared.lease.show(shared.clock.now()).lacks.is_empty());
        let last = loader.last();
        let (store, compaction) = loader.finish().map_err(damage)?;
        let Some(head) = claimed else {
            return Ok((Self::new(journal, Head::new(0, last), compaction), store));
        };
        let writer = is_shared.then(|| shared.lease.as_writer(head.epoch));
        Ok((Self::new(journal, head, compaction).with_writer(writer), store))
    }

    /// Whether the fence that it met hides the fate of its last batch.
    pub(super) fn is_untraceable(&self) -> bool {
        self.is_untraceable
    }

    pub(super) fn epoch(&self) -> u64 {
        self.head.epoch
    }

    /// When a batch is to be written although nothing has changed.
    pub(super) fn deadline(&self) -> Option<Timestamp> {
        if self.is_unannounced { Some(AT_ONCE) } else { self.compaction.deadline() }
    }

    /// The compaction for the next batch.
    fn next(&self, shared: &Shared, store: &Store, has_command: bool) -> Compaction {
        let mut next = self.compaction;
        next.writer = next.writer.map(|said| shared.lease.as_next_writer(said, store, has_command));
        next
    }

    /// Appends the turn's writes. Unknown means that reading back did not help either.
    pub(super) fn append(&mut self, shared: &Shared, store: &Store, has_command: bool) -> Appended {
        let next = self.next(shared, store, has_command);
        self.send(shared, next.encode(store, self.head.number + 1, shared.clock.now()))
    }

    /// An [`append`](Self::append) to make while the store is written further. It does not compact the journal.
    pub(super) fn append_later<'a>(
        &'a mut self,
        shared: &'a Shared,
        store: &Store,
        has_command: bool,
    ) -> impl FnOnce() -> Appended + use<'a> {
        let (next, writes) = (self.next(shared, store, has_command), store.unstored_writes());
        move || {
            let batch = next.encode_alone(&writes, shared.clock.now());
            drop(writes);
            self.send(shared, batch)
        }
    }

    /// Appends what opening wrote: a new or imported store to an empty journal, or else the fleet's id.
    pub(super) fn begin(&mut self, shared: &Shared, store: &Store, is_import: bool) -> Result<()> {
        let answer = match self.head.number {
            0 => self.send(shared, self.next(shared, store, is_import).encode_whole(store)),
            _ => self.append(shared, store, false),
        };
        match answer {
            Appended::Committed => Ok(()),
            Appended::Fenced => {
                Err(Error::NotLeader("another engine claimed the journal at the same time".into()))
            }
            Appended::Refused(reason) | Appended::Unknown(reason) => {
                Err(Error::Journal(format!("writing the journal's first batch: {reason}")))
            }
        }
    }

    fn send(&mut self, shared: &Shared, (bytes, compaction): (Vec<u8>, Compaction)) -> Appended {
        self.next_compaction = compaction;
        let (batch, began) = (Batch::new(self.head.epoch, self.head.number + 1, bytes), shared.clock.now());
        let answer = shared.host_code("the journal's append", Inside::Sealed, || self.journal.append(&batch));
        shared.metrics.lock().commit_time.record(shared.clock.now().since(began));
        match answer {
            Appended::Unknown(reason) => self.resolve(shared, reason),
            answer => self.note(answer),
        }
    }

    /// Finds out by reading what became of the batch whose append was unknown for `reason`.
    pub(super) fn resolve(&mut self, shared: &Shared, reason: String) -> Appended {
        let Head { epoch, number: before } = self.head;
        let read_back = || -> Result<Appended, PortError> {
            let head = self.journal.head()?;
            if head.epoch == epoch {
                return Ok(if head.number > before {
                    Appended::Committed
                } else {
                    Appended::Refused(reason.clone())
                });
            }
            // If it is ours, its commands took effect; the next append will find the fence.
            let batches = self.journal.read(before + 1)?;
            let next = batches.first().filter(|batch| batch.number == before + 1);
            self.is_untraceable = next.is_none() && head.number > before;
            let ours = next.is_some_and(|batch| batch.epoch == epoch);
            Ok(if ours { Appended::Committed } else { Appended::Fenced })
        };
        let answer = shared.host_code("the journal's head", Inside::Sealed, read_back);
        self.note(answer.unwrap_or(Appended::Unknown(reason)))
    }

    fn note(&mut self, answer: Appended) -> Appended {
        if answer == Appended::Committed {
            self.head.number += 1;
            (self.compaction, self.is_unannounced) = (self.next_compaction, false);
        }
        answer
    }

    /// The trim that compaction has made possible. One that failed is tried again after the next
    /// append, and then less and less often.
    pub(super) fn trim(&mut self) -> Option<Work> {
        let (Head { epoch, number }, before) = (self.head, self.compaction.needs);
        let is_retry = self.trim.has_failed.load(Relaxed) && number >= self.trim.retry_at;
        if before <= self.trim.before && !is_retry {
            return None;
        }
        let retry_at = number + if is_retry { number.saturating_sub(before).max(1) } else { 1 };
        self.trim = Trim { before, has_failed: Arc::default(), retry_at };
        let (journal, has_failed) = (self.journal.clone(), self.trim.has_failed.clone());
        Some(Work {
            lane: Lane::Journal,
            subject: ("journal", 0),
            name: "the journal's trim".into(),
            timeout: TRIM_TIMEOUT,
            run: Box::new(move |_| {
                let result = journal.trim(epoch, before);
                has_failed.store(result.is_err(), Relaxed);
                result.map_or_else(|error| Outcome::TrimFailed(error.to_string()), |()| Outcome::Nothing)
            }),
            unknown: Box::new(Outcome::TrimFailed),
        })
    }
}
