//! Bidding for the journal's lease, on a thread of its own so that no turn delays a renewal.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::JoinHandle;

use super::lease::{LeaderLease, Request};
use crate::engine::outcome::Outcome;
use crate::engine::reentry::{Inside, panic_message};
use crate::engine::shared::Shared;
use crate::model::{Error, Result, Timestamp};
use crate::ports::{Bid, Election, Journal, PortError, Term};

/// Dropping it ends the bidding and hands the lease back, so that a successor need not wait.
pub(in crate::engine) struct Elector {
    journal: Arc<dyn Journal>,
    lease: Arc<LeaderLease>,
    /// None on the manual clock, where turns make the bids.
    thread: Option<JoinHandle<()>>,
}

impl Elector {
    /// None if the journal holds no elections.
    pub(in crate::engine) fn new(shared: &Shared, journal: &Arc<dyn Journal>) -> Option<Self> {
        journal.election()?;
        Some(Self { journal: journal.clone(), lease: shared.lease.clone(), thread: None })
    }

    /// Bids once, on this thread.
    pub(in crate::engine) fn bid(&self, shared: &Shared) -> Result<(), PortError> {
        bid(shared, &*self.journal)
    }

    /// Has the bids made from now on.
    pub(in crate::engine) fn start(&mut self, shared: &Arc<Shared>) -> Result<()> {
        if shared.settings.manual_clock {
            return Ok(());
        }
        let (shared, journal) = (shared.clone(), self.journal.clone());
        let thread = crate::os::spawn("fleetcore-lease".into(), move || {
            while shared.lease.await_bid(|| shared.clock.now()) {
                if let Err(panic) = catch_unwind(AssertUnwindSafe(|| bid(&shared, &*journal))) {
                    let cause = format!("the journal's election: {}", panic_message(&*panic));
                    return shared.deliver(Outcome::Panic(cause));
                }
            }
        });
        let failure = |error| Error::Provider(format!("cannot start the lease's thread: {error}"));
        self.thread = Some(thread.map_err(failure)?);
        Ok(())
    }

    /// When a turn has to make the next bid.
    pub(in crate::engine) fn deadline(&self) -> Option<Timestamp> {
        self.thread.is_none().then(|| self.lease.bid_at())
    }
}

fn bid(shared: &Shared, journal: &dyn Journal) -> Result<(), PortError> {
    let (to_resign, request) = shared.lease.plan(shared.clock.now(), !shared.is_closed());
    shared.callbacks.run(Inside::Sealed, || {
        let Some(election) = journal.election().filter(|_| !shared.is_abandoned()) else { return Ok(()) };
        if let Some(epoch) = to_resign.filter(|epoch| election.resign(*epoch).is_ok()) {
            shared.lease.resigned(epoch);
        }
        let Some(request) = request else { return Ok(()) };
        let answer = match &request {
            Request::Bid(bid) => campaign(shared, journal, election, bid),
            Request::Holder => election.holder(shared.clock.now()),
        };
        if shared.lease.note_answer(&request, &answer, shared.clock.now()) {
            shared.deliver(Outcome::Nothing);
        }
        answer.map(drop)
    })
}

/// Bids, and in a fleet where nothing has run takes the lease from a holder that this engine outranks.
fn campaign(
    shared: &Shared,
    journal: &dyn Journal,
    election: &dyn Election,
    bid: &Bid,
) -> Result<Term, PortError> {
    let term = election.campaign(bid)?;
    match shared.lease.outranks(&term) {
        // A later batch may have settled the fleet's parts.
        Some(last) if journal.head()?.number == last => {
            election.resign(term.epoch)?;
            election.campaign(bid)
        }
        _ => Ok(term),
    }
}

impl Drop for Elector {
    fn drop(&mut self) {
        self.lease.stop();
        self.thread.take().map(JoinHandle::join);
        if let Some(epoch) = self.lease.retire() {
            // If this fails, the lease runs out by itself.
            let resign = || self.journal.election().map(|it| it.resign(epoch));
            let _ = catch_unwind(AssertUnwindSafe(|| crate::os::with_host_signals(resign)));
        }
    }
}
