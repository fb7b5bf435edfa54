//! The port that makes the store durable.

use std::time::Duration;

use super::PortError;
use crate::model::Timestamp;

/// One turn's writes, as opaque bytes.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Batch {
    /// The epoch of the engine that wrote it.
    pub epoch: u64,
    /// Its place in the journal. Numbers count from 1, without gaps.
    pub number: u64,
    /// Its content.
    pub bytes: Vec<u8>,
}

impl Batch {
    /// A batch as it was appended.
    pub fn new(epoch: u64, number: u64, bytes: Vec<u8>) -> Self {
        Self { epoch, number, bytes }
    }
}

/// Where a journal stands.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Head {
    /// The newest epoch that was claimed; zero in a new journal.
    pub epoch: u64,
    /// The number of the last batch; zero in a new journal.
    pub number: u64,
}

impl Head {
    /// A journal at this epoch and batch.
    pub fn new(epoch: u64, number: u64) -> Self {
        Self { epoch, number }
    }
}

/// The answer to an append.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Appended {
    /// The batch is durable.
    Committed,
    /// The batch is not stored and never will be, for this reason. The engine undoes the turn and
    /// fails its commands.
    Refused(String),
    /// The batch may or may not be stored. The engine holds all output until it has read it back.
    Unknown(String),
    /// A newer epoch was claimed. The engine cancels its calls and goes on as a follower.
    Fenced,
}

/// A durable, ordered log of batches that one engine at a time may extend.
///
/// There are no snapshots. The engine compacts by appending its live records again, a slice at a
/// time, and then trimming what came before. `trim` runs on the worker pool, possibly beside any
/// other call; the rest is called by one thread at a time. No method may call the engine.
pub trait Journal: Send + Sync {
    /// Durably raises the epoch by one, which fences every earlier writer, and says where the
    /// journal then stands.
    fn claim(&self) -> Result<Head, PortError>;

    /// Where the journal stands. The answer is final for every append that has returned: a batch
    /// that it does not count may not appear later.
    fn head(&self) -> Result<Head, PortError>;

    /// Some batches in order, starting with the first one held whose number is at least `from`.
    /// Empty only if there is none.
    fn read(&self, from: u64) -> Result<Vec<Batch>, PortError>;

    /// Stores the batch atomically, if its epoch is the newest and its number the next.
    fn append(&self, batch: &Batch) -> Appended;

    /// Forgets the batches before the number `before`, unless `epoch` has been fenced. If it stops
    /// halfway, it must have removed the oldest.
    fn trim(&self, epoch: u64, before: u64) -> Result<(), PortError>;

    /// The way to elect a leader, if several engines are to share this journal. They then campaign
    /// and never `claim`. Without one, the engine that opened last is the only writer.
    fn election(&self) -> Option<&dyn Election> {
        None
    }
}

/// A journal's lease, which goes with its newest epoch.
///
/// The lease only decides when another engine takes over. Epochs keep the journal safe, so a lease
/// that ends too early or too late loses nothing. Its methods are called by one thread at a time,
/// possibly beside the journal's, should give up within a third of the lease, and may not call the
/// engine.
pub trait Election: Send + Sync {
    /// In one atomic step:
    ///
    /// - if the lease is running and is that of `bid.epoch`, renews it;
    /// - if none is running, durably raises the epoch by one and gives its lease to the bidder;
    /// - otherwise changes nothing.
    ///
    /// A lease that is won must run for at least `bid.lease` from the start of the call.
    fn campaign(&self, bid: &Bid) -> Result<Term, PortError>;

    /// Ends the lease at once, if it is that of `epoch`. Its holder calls this, and so does an engine
    /// that has ports which the holder lacks.
    fn resign(&self, epoch: u64) -> Result<(), PortError>;

    /// Says who holds the lease, as to a bid that lost, and changes nothing. An engine that may not
    /// lead asks this in place of bidding. `now` is as in a [`Bid`]. By default no leader is known.
    fn holder(&self, now: Timestamp) -> Result<Term, PortError> {
        let _ = now;
        Ok(Term::lost(0, ""))
    }
}

/// An engine's request to lead, or to go on leading.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Bid {
    /// What the others are to call it. Two engines may have one name.
    pub name: String,
    /// The epoch whose lease it holds; zero for none.
    pub epoch: u64,
    /// How long the lease is to run.
    pub lease: Duration,
    /// The time on its clock, for a journal that has no clock of its own.
    pub now: Timestamp,
}

impl Bid {
    /// A bid as an engine makes it.
    pub fn new(name: impl Into<String>, epoch: u64, lease: Duration, now: Timestamp) -> Self {
        Self { name: name.into(), epoch, lease, now }
    }
}

/// Who holds the lease after a [`Bid`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Term {
    /// The journal's newest epoch.
    pub epoch: u64,
    /// Whether the bid took or renewed the lease.
    pub won: bool,
    /// If not, the name of the engine that holds it.
    pub leader: String,
}

impl Term {
    /// The bidder holds the lease of `epoch`.
    pub fn won(epoch: u64) -> Self {
        Self { epoch, won: true, leader: String::new() }
    }

    /// Another engine holds the lease of `epoch`.
    pub fn lost(epoch: u64, leader: impl Into<String>) -> Self {
        Self { epoch, won: false, leader: leader.into() }
    }
}
