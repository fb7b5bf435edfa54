//! The host's journal.

use super::call::{CallInfo, Reply, add, fleetcore_call, fleetcore_outcome};
use super::{Host, table};
use crate::ffi::error::{fleetcore_error, fleetcore_status};
use crate::ffi::pointer::{Arena, Bool, Context, Out, Ptr, Text};
use crate::ffi::views::millis;
use crate::model::Timestamp;
use crate::ports::{Appended, Batch, Bid, Election, Head, Journal, PortError, Term};

/// A durable, ordered log of batches that one engine at a time may extend. Every callback up to `trim`
/// is required. Each returns a fleetcore_outcome, and may not call the engine. `trim` and those after it
/// may run beside the others, which are called by one thread at a time.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_journal {
    size: usize,
    context: Context,
    destroy: Option<extern "C" fn(context: Context)>,
    /// Durably raises the epoch by one, which fences every earlier writer, and answers as `head` does.
    claim: Option<
        extern "C" fn(context: Context, call: Ptr<fleetcore_call>, epoch: &mut u64, number: &mut u64) -> u32,
    >,
    /// Writes the newest epoch and the number of the last batch, both 0 in a new journal. A batch
    /// that it does not count may not appear later. If it is deferred, write them before you finish it.
    head: Option<
        extern "C" fn(context: Context, call: Ptr<fleetcore_call>, epoch: &mut u64, number: &mut u64) -> u32,
    >,
    /// Adds some batches in order, from the first one held whose number is at least `from`. It adds
    /// none only if there is none.
    read: Option<extern "C" fn(context: Context, call: Ptr<fleetcore_call>, from: u64) -> u32>,
    /// Stores the batch atomically, if its epoch is the newest and its number the next. It returns
    /// DONE once that is durable, FAILED or REJECTED if it never will be, UNKNOWN or FENCED.
    append: Option<
        extern "C" fn(
            context: Context,
            call: Ptr<fleetcore_call>,
            epoch: u64,
            number: u64,
            bytes: Ptr<u8>,
            length: usize,
        ) -> u32,
    >,
    /// Forgets the batches before the number `before`, oldest first, unless `epoch` was fenced.
    trim: Option<extern "C" fn(context: Context, call: Ptr<fleetcore_call>, epoch: u64, before: u64) -> u32>,
    /// With this, engines share the journal and elect a leader, and `claim` is not called. In one
    /// atomic step it renews the lease if that is running and is that of `bid->epoch`; or, if none is
    /// running, durably raises the epoch by one and gives its lease to the bidder. In every case it
    /// answers with fleetcore_call_add_term. It should give up within a third of the lease.
    campaign:
        Option<extern "C" fn(context: Context, call: Ptr<fleetcore_call>, bid: Ptr<fleetcore_bid>) -> u32>,
    /// Ends the lease at once, if it is that of `epoch`. Without it, a successor waits the lease out,
    /// and an engine cannot take the lead from one that lacks its ports.
    resign: Option<extern "C" fn(context: Context, call: Ptr<fleetcore_call>, epoch: u64) -> u32>,
    /// Says with fleetcore_call_add_term who holds the lease, and changes nothing. An engine that may
    /// not lead calls it in place of `campaign`, and without it does not learn who leads. `now` is as
    /// in a fleetcore_bid.
    holder: Option<extern "C" fn(context: Context, call: Ptr<fleetcore_call>, now: u64) -> u32>,
}
table!(fleetcore_journal up to resign, requires claim head read append trim);

/// An engine's request to lead, or to go on leading.
#[repr(C)]
pub struct fleetcore_bid {
    size: usize,
    /// What the others are to call it. Two engines may have one name.
    name: Text,
    /// The epoch whose lease it holds; 0 for none.
    epoch: u64,
    /// A lease that is won must run for at least this long from the start of the call.
    lease_ms: u64,
    /// The time on its clock, in nanoseconds since the Unix epoch, for a journal that has no clock.
    now: u64,
}

type ReadHead = extern "C" fn(Context, Ptr<fleetcore_call>, &mut u64, &mut u64) -> u32;

impl Host<fleetcore_journal> {
    fn read_head(&self, callback: Option<ReadHead>) -> Result<Head, PortError> {
        let mut head = Head::default();
        let reply: Reply<()> = self.invoke(callback, CallInfo::default(), |read, call, _| {
            read(self.table.context, call, &mut head.epoch, &mut head.number)
        });
        reply.for_port().map(|_| head)
    }
}

impl Journal for Host<fleetcore_journal> {
    fn claim(&self) -> Result<Head, PortError> {
        self.read_head(self.table.claim)
    }

    fn head(&self) -> Result<Head, PortError> {
        self.read_head(self.table.head)
    }

    fn read(&self, from: u64) -> Result<Vec<Batch>, PortError> {
        self.invoke(self.table.read, CallInfo::default(), |read, call, _| {
            read(self.table.context, call, from)
        })
        .for_port()
    }

    fn append(&self, Batch { epoch, number, bytes }: &Batch) -> Appended {
        use fleetcore_outcome::{Done, Failed, Fenced, Rejected};
        let reply: Reply<()> = self.invoke(self.table.append, CallInfo::default(), |append, call, _| {
            append(self.table.context, call, *epoch, *number, Ptr::of(bytes), bytes.len())
        });
        match reply.outcome {
            outcome if Done.is(outcome) => Appended::Committed,
            outcome if Failed.is(outcome) || Rejected.is(outcome) => Appended::Refused(reply.message),
            outcome if Fenced.is(outcome) => Appended::Fenced,
            _ => Appended::Unknown(reply.message),
        }
    }

    fn trim(&self, epoch: u64, before: u64) -> Result<(), PortError> {
        let reply: Reply<()> = self.invoke(self.table.trim, CallInfo::default(), |trim, call, _| {
            trim(self.table.context, call, epoch, before)
        });
        reply.for_port().map(drop)
    }

    fn election(&self) -> Option<&dyn Election> {
        self.table.campaign.is_some().then_some(self)
    }
}

impl Election for Host<fleetcore_journal> {
    fn campaign(&self, bid: &Bid) -> Result<Term, PortError> {
        let arena = Arena::default();
        let bid = fleetcore_bid {
            size: size_of::<fleetcore_bid>(),
            name: arena.text(&bid.name),
            epoch: bid.epoch,
            lease_ms: millis(bid.lease),
            now: bid.now.unix_nanos(),
        };
        let reply = self.invoke(self.table.campaign, CallInfo::default(), |campaign, call, _| {
            campaign(self.table.context, call, Ptr::to(&bid))
        });
        reply
            .for_port()?
            .pop()
            .ok_or_else(|| PortError::Rejected("the journal's campaign gave no term".into()))
    }

    fn holder(&self, now: Timestamp) -> Result<Term, PortError> {
        let reply = self.invoke(self.table.holder, CallInfo::default(), |holder, call, _| {
            holder(self.table.context, call, now.unix_nanos())
        });
        Ok(reply.for_port()?.pop().unwrap_or(Term::lost(0, "")))
    }

    fn resign(&self, epoch: u64) -> Result<(), PortError> {
        let reply: Reply<()> = self.invoke(self.table.resign, CallInfo::default(), |resign, call, _| {
            resign(self.table.context, call, epoch)
        });
        reply.for_port().map(drop)
    }
}

/// Answers `campaign` or `holder` with the journal's newest epoch, whether a bid took or renewed its lease,
/// and if not the name of the engine that holds it. `leader` may be NULL.
/// [Never blocks. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_call_add_term(
    call: Ptr<fleetcore_call>,
    epoch: u64,
    won: Bool,
    leader: Text,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    add(call, error, || Ok(Term { epoch, won: won.get(), leader: leader.string("leader")? }))
}
