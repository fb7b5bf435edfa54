//! Leadership as a key under an etcd lease.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::EtcdJournal;
use super::client::Timeouts;
use super::layout::FORMAT;
use super::wire::{self, KeepAliveResponse, Lease, TxnResponse};
use crate::model::Timestamp;
use crate::ports::{Bid, Election, PortError, Term};

impl EtcdJournal {
    /// Tries for a lease that nobody holds. The leader's key then shows who got it.
    fn try_for_lease(&self, bid: &Bid, timeouts: Timeouts) -> Result<(), PortError> {
        let seconds = bid.lease.as_secs() + u64::from(bid.lease.subsec_nanos() > 0);
        let lease: Lease = self.client.call(wire::GRANT, &wire::grant(seconds), timeouts)?.body;
        self.unanswered.store(lease.id, Relaxed);
        let keys = &self.keys;
        let take = vec![wire::put_leased(&keys.leader, &bid.name, lease.id), wire::put(&keys.epoch, FORMAT)];
        let take = wire::txn(vec![wire::has_version(&keys.leader, 0)], take);
        // If another was first, this lease runs out unused.
        self.client.call::<TxnResponse>(wire::TXN, &take, timeouts).map(drop).map_err(Into::into)
    }
}

impl Election for EtcdJournal {
    fn campaign(&self, bid: &Bid) -> Result<Term, PortError> {
        // A silent member must leave time to ask another before the lease is over.
        let timeouts = Timeouts { each: self.timeouts.each.min(bid.lease / 4), in_all: Duration::ZERO };
        // This read goes through the quorum, which a renewal alone would not.
        let mut state = self.state(timeouts)?;
        if state.1.is_none() {
            self.try_for_lease(bid, timeouts)?;
            state = self.state(timeouts)?;
        }
        let (epoch, Some(leader)) = (state.0.head.epoch, state.1) else {
            return Ok(Term::lost(state.0.head.epoch, ""));
        };
        if leader.lease == 0 {
            return Err(PortError::Rejected(format!(
                "the key {:?} has no lease: delete it",
                self.keys.leader
            )));
        } else if epoch != bid.epoch && leader.lease != self.unanswered.load(Relaxed) {
            return Ok(Term::lost(epoch, String::from_utf8_lossy(&leader.value)));
        }
        let kept: KeepAliveResponse =
            self.client.call(wire::KEEP_ALIVE, &wire::keep_alive(leader.lease), timeouts)?.body;
        if self.unanswered.swap(0, Relaxed) == leader.lease {
            self.history.lock().begin_term(leader.mod_revision);
        }
        Ok(if kept.result.seconds > 0 { Term::won(epoch) } else { Term::lost(epoch, "") })
    }

    fn holder(&self, _: Timestamp) -> Result<Term, PortError> {
        let (position, leader) = self.state(Timeouts { in_all: Duration::ZERO, ..self.timeouts })?;
        Ok(Term::lost(position.head.epoch, String::from_utf8_lossy(&leader.unwrap_or_default().value)))
    }

    fn resign(&self, epoch: u64) -> Result<(), PortError> {
        let is_ours = vec![wire::has_version(&self.keys.epoch, epoch)];
        let request = wire::txn(is_ours, vec![wire::delete(&self.keys.leader)]);
        let timeouts = Timeouts { in_all: Duration::ZERO, ..self.timeouts };
        self.client.call::<TxnResponse>(wire::TXN, &request, timeouts).map(drop).map_err(Into::into)
    }
}
