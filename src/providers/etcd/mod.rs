//! A journal in etcd, which several engines share.

mod client;
mod election;
mod history;
mod layout;
mod settings;
mod trim;
mod wire;

use std::fmt;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;

use self::client::{Client, Failure, Reply, Timeouts};
use self::history::History;
use self::layout::{BatchAssembler, FORMAT, Keys, PIECES_PER_READ, PIECES_PER_WRITE, Position};
pub use self::settings::EtcdSettings;
use self::wire::{Entry, Range, TxnResponse};
use super::journal_rules::append_refusal;
use crate::model::{Error, Result};
use crate::ports::{Appended, Batch, Election, Head, Journal, PortError};

/// A [`Journal`] in etcd 3.4 or later, through its JSON gateway. The engines that open one prefix
/// elect a leader, and the others follow it.
pub struct EtcdJournal {
    client: Client,
    keys: Keys,
    timeouts: Timeouts,
    compacts: bool,
    keep_history: Duration,
    history: Mutex<History>,
    /// Held throughout `append` and `head`.
    writer: Mutex<Writer>,
    /// The etcd lease of a bid that may have won without hearing of it; zero for none.
    unanswered: AtomicU64,
}

#[derive(Default)]
struct Writer {
    /// Where the last append left the journal. Each write checks that it is still there.
    known: Option<Position>,
    /// A write from this position had no answer, and might yet be carried out.
    in_flight: Option<Position>,
}

impl EtcdJournal {
    /// Checks the settings and reads the files that they name. It does not contact etcd.
    pub fn new(settings: EtcdSettings) -> Result<Self> {
        let tls = settings.check().map_err(|cause| Error::Invalid(format!("etcd: {cause}")))?;
        let each = settings.request_timeout;
        Ok(Self {
            client: Client::new(&settings.endpoints, &tls, each),
            keys: Keys::new(&settings.prefix),
            timeouts: Timeouts { each, in_all: 2 * each },
            compacts: settings.compact,
            keep_history: settings.keep_history,
            history: Mutex::new(History::new(settings.keep_history)),
            writer: Mutex::default(),
            unanswered: AtomicU64::new(0),
        })
    }

    fn transact(&self, compare: Vec<Value>, success: Vec<Value>) -> Result<Reply<TxnResponse>, Failure> {
        let answer = self.client.call::<TxnResponse>(wire::TXN, &wire::txn(compare, success), self.timeouts);
        self.history.lock().count_write(answer.as_ref().ok().map(|reply| reply.body.header.revision));
        answer
    }

    fn range(
        &self,
        start: &str,
        end: &str,
        limit: usize,
        timeouts: Timeouts,
    ) -> Result<Vec<Entry>, PortError> {
        Ok(self.client.call::<Range>(wire::RANGE, &wire::range(start, end, limit), timeouts)?.body.kvs)
    }

    /// Where the journal stands, and the leader's key at that moment.
    fn state(&self, timeouts: Timeouts) -> Result<(Position, Option<Entry>), PortError> {
        self.keys.read_state(self.range(&self.keys.epoch, &format!("{}\0", self.keys.leader), 3, timeouts)?)
    }

    fn position(&self) -> Result<Position, PortError> {
        Ok(self.state(self.timeouts)?.0)
    }

    /// The first batches from the number `from` on and before `end`, all of which are committed.
    fn read_between(&self, from: u64, end: u64) -> Result<Vec<Batch>, PortError> {
        let (mut start, mut assembler) = ((from, 0), BatchAssembler::default());
        loop {
            let (start_key, end_key) = (self.keys.piece(start.0, start.1), self.keys.piece(end, 0));
            let pieces = self.range(&start_key, &end_key, PIECES_PER_READ, self.timeouts)?;
            let first = pieces.first().map(|piece| self.keys.locate(piece)).transpose()?;
            if assembler.due().is_some_and(|due| Some(due) != first) {
                // It was trimmed meanwhile. If it is damaged instead, the engine finds it missing.
                (start, assembler) = ((start.0 + 1, 0), BatchAssembler::default());
                continue;
            }
            for piece in &pieces {
                assembler.add(self.keys.locate(piece)?, &piece.value)?;
            }
            match assembler.due() {
                Some(due) if assembler.whole.is_empty() => start = due,
                _ => return Ok(assembler.whole),
            }
        }
    }

    fn is_at(&self, Position { head, revision }: Position) -> Vec<Value> {
        vec![wire::has_version(&self.keys.epoch, head.epoch), wire::has_revision(&self.keys.head, revision)]
    }

    /// Where the journal stands, for good. A write in flight is made void first, by writing the head
    /// again: its comparison then fails, however late it arrives.
    fn settle(&self, writer: &mut Writer) -> Result<Position, PortError> {
        writer.known = None;
        let mut position = self.position()?;
        if writer.in_flight == Some(position) {
            let again = wire::put(&self.keys.head, position.head.number.to_string());
            self.transact(self.is_at(position), vec![again])?;
            position = self.position()?;
        }
        writer.in_flight = None;
        Ok(position)
    }

    /// Writes the pieces, and with the last of them the head. None if the journal is no longer at `from`.
    fn write(&self, writer: &mut Writer, from: Position, batch: &Batch) -> Option<Appended> {
        let mut pieces = self.keys.split(batch).peekable();
        let mut count = 0;
        loop {
            let mut writes: Vec<Value> =
                pieces.by_ref().take(PIECES_PER_WRITE).map(|(key, value)| wire::put(&key, value)).collect();
            count += writes.len();
            let is_last = pieces.peek().is_none();
            if is_last {
                // A longer batch of this number may have been given up halfway.
                let (rest, end) =
                    (self.keys.piece(batch.number, count), self.keys.piece(batch.number + 1, 0));
                writes.extend([
                    wire::delete_between(&rest, &end),
                    wire::put(&self.keys.head, batch.number.to_string()),
                ]);
            }
            let answer = self.transact(self.is_at(from), writes);
            if matches!(answer, Ok(Reply { is_repeat: true, .. }) | Err(Failure { is_in_flight: true, .. })) {
                writer.in_flight = Some(from);
            }
            match answer {
                Ok(Reply { body, .. }) if body.succeeded && is_last => {
                    let head = Head::new(batch.epoch, batch.number);
                    *writer = Writer {
                        known: Some(Position { head, revision: body.header.revision }),
                        in_flight: None,
                    };
                    return Some(Appended::Committed);
                }
                Ok(Reply { body, .. }) if body.succeeded => {}
                Ok(Reply { is_repeat: true, .. }) if is_last => {
                    return Some(Appended::Unknown("a reply from etcd was lost".into()));
                }
                Ok(_) => return None,
                // Even a refusal is not believed: etcd stores the write that takes it past its quota.
                Err(failure) if is_last => return Some(Appended::Unknown(failure.error.to_string())),
                Err(failure) => return Some(Appended::Refused(failure.error.to_string())),
            }
        }
    }
}

impl Journal for EtcdJournal {
    fn claim(&self) -> Result<Head, PortError> {
        loop {
            let epoch = self.head()?.epoch;
            let raise = vec![wire::put(&self.keys.epoch, FORMAT), wire::delete(&self.keys.leader)];
            if self.transact(vec![wire::has_version(&self.keys.epoch, epoch)], raise)?.body.succeeded {
                return Ok(Head::new(epoch + 1, self.head()?.number));
            }
        }
    }

    fn head(&self) -> Result<Head, PortError> {
        Ok(self.settle(&mut self.writer.lock())?.head)
    }

    fn read(&self, mut from: u64) -> Result<Vec<Batch>, PortError> {
        // etcd walks all of a range, whatever the limit, so the whole journal is the last resort.
        let mut span = PIECES_PER_READ as u64;
        loop {
            let end = self.position()?.head.number.saturating_add(1).min(from.saturating_add(span));
            let batches = if from < end { self.read_between(from, end)? } else { return Ok(Vec::new()) };
            if !batches.is_empty() {
                return Ok(batches);
            }
            (from, span) = (end, u64::MAX);
        }
    }

    fn append(&self, batch: &Batch) -> Appended {
        let writer = &mut *self.writer.lock();
        let mut known = writer.known.take().filter(|known| append_refusal(known.head, batch).is_none());
        // Once on what is known, once on a fresh look, and once more to say why that failed too.
        for _ in 0..3 {
            let from = match known.take().map_or_else(|| self.settle(writer), Ok) {
                Ok(from) => from,
                Err(error) => return Appended::Refused(error.to_string()),
            };
            if let Some(answer) = append_refusal(from.head, batch).or_else(|| self.write(writer, from, batch))
            {
                return answer;
            }
        }
        Appended::Refused(format!("something else keeps writing {:?}", self.keys.head))
    }

    fn trim(&self, epoch: u64, before: u64) -> Result<(), PortError> {
        if self.delete_before(epoch, before)? && self.compacts { self.compact_history(epoch) } else { Ok(()) }
    }

    fn election(&self) -> Option<&dyn Election> {
        Some(self)
    }
}

impl fmt::Debug for EtcdJournal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EtcdJournal").field("head", &self.keys.head).finish_non_exhaustive()
    }
}
