//! Subscriptions and their events.

use std::cell::OnceCell;
use std::ffi::{c_int, c_void};
use std::os::fd::AsRawFd;

use super::engine::fleetcore_engine;
use super::enums::{both_ways, fleetcore_notice_kind};
use super::error::{fleetcore_error, fleetcore_status, guard, guard_free, guard_output};
use super::inputs::{job_id, read};
use super::pointer::{Arena, Bool, Out, Owned, OwnedText, Ptr, Text, backing, free_from_c, into_c, required};
use super::request::{Answer, answers, blocking, fleetcore_result, fleetcore_wait, send, send_as, to_json};
use super::views::*;
use crate::model::{Changes, Error, Event, EventKind, Notice, Removed, Topic};
use crate::{Interest, Subscription};

/// A bounded queue of events, ordered by index. Each event goes to one of its readers.
pub struct fleetcore_subscription(pub(super) Subscription);

/// A kind of event that a subscription can ask for.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum fleetcore_topic {
    Machines = 1,
    Jobs = 2,
    Deployments = 3,
    Allocations = 4,
    Evaluations = 5,
    Notices = 6,
    Pools = 7,
    Applications = 8,
    /// A subscription gets these only if it names this topic.
    Services = 9,
    Variables = 10,
}
both_ways!(Topic => fleetcore_topic: Machines Jobs Deployments Allocations Evaluations Notices Pools
    Applications Services Variables);

/// Which events a subscription gets. NULL, or all zeroes, is every event from now on but those of services.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fleetcore_interest {
    size: usize,
    json: Text,
    /// Only these, each a fleetcore_topic.
    topics: Ptr<u32>,
    topic_count: usize,
    /// These leave out the events that are about another job or machine.
    job_namespace: Text,
    job: Text,
    machine: Text,
    /// Whether to start with the present state of each record that changed after the index `since`.
    has_since: Bool,
    since: u64,
    /// How many events may wait before the reader has lagged; 4,096 by default.
    capacity: usize,
}
read!(fleetcore_interest up to capacity => Interest, or json, |it| Interest {
    topics: {
        let topics = it.topics.items(it.topic_count, "topics")?;
        topics.iter().copied().map(fleetcore_topic::read).collect::<Result<_, _>>()?
    },
    job: (!it.job.is_null()).then(|| job_id(it.job_namespace, it.job)).transpose()?,
    machine: it.machine.optional("machine")?.map(Into::into),
    since: it.has_since.get().then_some(it.since),
    capacity: it.capacity,
});

/// What an event says.
#[repr(u32)]
#[derive(Clone, Copy, Default)]
pub enum fleetcore_event_kind {
    /// Something that only the event's JSON describes.
    #[default]
    Other = 0,
    /// A record was made or changed, and the member of that name has its state.
    Machine = 1,
    Job = 2,
    Deployment = 3,
    Allocation = 4,
    Evaluation = 5,
    /// A record is gone.
    Removed = 6,
    /// Something happened that is no record. A reader that lags or resumes misses these.
    Notice = 7,
    /// Events are missing here. Catch up with fleetcore_engine_changes from `since`.
    Lagged = 8,
    /// The non-blocking request with this `ticket` has its answer.
    Completed = 9,
    /// A pool was made or changed.
    Pool = 10,
    /// Likewise an application, a unit or a storage instance.
    Application = 11,
    Unit = 12,
    Storage = 13,
    /// An instance entered the service catalog, or changed.
    Service = 14,
    /// A variable was set. The event has none of its items.
    Variable = 15,
}

/// A record that is gone.
#[repr(C)]
pub struct fleetcore_removed {
    size: usize,
    /// What it was.
    kind: fleetcore_event_kind,
    /// The id of a deployment, allocation or evaluation; or the allocation of a service's instance.
    id: u64,
    /// The id, name or path of any other record, and the namespace of a job, an instance or a variable.
    name: Text,
    job_namespace: Text,
    /// The name of an instance's service.
    service: Text,
}

impl Show for Removed {
    type View = fleetcore_removed;

    fn show(&self, arena: &Arena) -> fleetcore_removed {
        use fleetcore_event_kind as Kind;
        let (kind, id, name, namespace) = match self {
            Self::Machine(id) => (Kind::Machine, 0, id.as_str(), ""),
            Self::Job(job) => (Kind::Job, 0, job.id.as_str(), job.namespace.as_str()),
            Self::Deployment(id) => (Kind::Deployment, id.0, "", ""),
            Self::Allocation(id) => (Kind::Allocation, id.0, "", ""),
            Self::Evaluation(id) => (Kind::Evaluation, id.0, "", ""),
            Self::Pool(name) => (Kind::Pool, 0, name.as_str(), ""),
            Self::Application(name) => (Kind::Application, 0, name.as_str(), ""),
            Self::Unit(name) => (Kind::Unit, 0, name.as_str(), ""),
            Self::Storage(name) => (Kind::Storage, 0, name.as_str(), ""),
            Self::Service(it) => (Kind::Service, it.allocation.0, it.id.as_str(), it.namespace.as_str()),
            Self::Variable(it) => (Kind::Variable, 0, it.path.as_str(), it.namespace.as_str()),
        };
        let (name, job_namespace) = (arena.text(name), arena.text(namespace));
        let service = arena.text(if let Self::Service(it) = self { &*it.name } else { "" });
        fleetcore_removed { size: size_of::<fleetcore_removed>(), kind, id, name, job_namespace, service }
    }
}

/// Something that happened and is no record.
#[repr(C)]
pub struct fleetcore_notice {
    size: usize,
    kind: fleetcore_notice_kind,
    /// The record or component concerned.
    subject: Text,
    message: Text,
}
show!(Notice => fleetcore_notice, |it, arena| {
    kind: it.kind.into(),
    subject: arena.text(&it.subject),
    message: arena.text(&it.message),
});

/// Something that happened, and is durable. Only the member that `kind` names is set. A record that
/// changes several times in one turn of the engine gives one event, with its last state.
#[repr(C)]
#[derive(Default)]
pub struct fleetcore_event {
    size: usize,
    /// The library's own.
    internal: Ptr<c_void>,
    /// The write that it belongs to. It never falls from one event to the next.
    index: u64,
    kind: fleetcore_event_kind,
    machine: Ptr<fleetcore_machine>,
    job: Ptr<fleetcore_job_summary>,
    deployment: Ptr<fleetcore_deployment>,
    allocation: Ptr<fleetcore_allocation>,
    evaluation: Ptr<fleetcore_evaluation>,
    removed: Ptr<fleetcore_removed>,
    notice: Ptr<fleetcore_notice>,
    since: u64,
    ticket: u64,
    pool: Ptr<fleetcore_pool>,
    application: Ptr<fleetcore_application>,
    unit: Ptr<fleetcore_unit>,
    storage: Ptr<fleetcore_storage>,
    service: Ptr<fleetcore_service_instance>,
    variable: Ptr<fleetcore_variable>,
}

impl Show for Event {
    type View = fleetcore_event;

    fn show(&self, arena: &Arena) -> fleetcore_event {
        use fleetcore_event_kind as Kind;
        let mut view = fleetcore_event::default();
        (view.size, view.index) = (size_of::<fleetcore_event>(), self.index);
        match &self.kind {
            EventKind::Machine(it) => (view.kind, view.machine) = (Kind::Machine, arena.one(it)),
            EventKind::Job(it) => (view.kind, view.job) = (Kind::Job, arena.one(it)),
            EventKind::Deployment(it) => (view.kind, view.deployment) = (Kind::Deployment, arena.one(it)),
            EventKind::Allocation(it) => (view.kind, view.allocation) = (Kind::Allocation, arena.one(it)),
            EventKind::Evaluation(it) => (view.kind, view.evaluation) = (Kind::Evaluation, arena.one(it)),
            EventKind::Pool(it) => (view.kind, view.pool) = (Kind::Pool, arena.one(it)),
            EventKind::Application(it) => (view.kind, view.application) = (Kind::Application, arena.one(it)),
            EventKind::Unit(it) => (view.kind, view.unit) = (Kind::Unit, arena.one(it)),
            EventKind::Storage(it) => (view.kind, view.storage) = (Kind::Storage, arena.one(it)),
            EventKind::Removed(it) => (view.kind, view.removed) = (Kind::Removed, arena.one(it)),
            EventKind::Notice(it) => (view.kind, view.notice) = (Kind::Notice, arena.one(it)),
            EventKind::Lagged { since } => (view.kind, view.since) = (Kind::Lagged, *since),
            EventKind::Completed { ticket } => (view.kind, view.ticket) = (Kind::Completed, *ticket),
            EventKind::Service(it) => (view.kind, view.service) = (Kind::Service, arena.one(it)),
            EventKind::Variable(it) => (view.kind, view.variable) = (Kind::Variable, arena.one(it)),
        }
        view
    }
}

impl Owned for fleetcore_event {
    type Backing = (Event, OnceCell<OwnedText>, Arena);

    fn internal(&self) -> &Ptr<c_void> {
        &self.internal
    }
}

fn for_c(event: Event) -> Box<fleetcore_event> {
    let arena = Arena::default();
    let view = event.show(&arena);
    into_c((event, OnceCell::new(), arena), |internal| fleetcore_event { internal, ..view })
}

answers! {
    Changes => |it, result, arena| {
        (result.events, result.count) = (arena.list(&it.events), it.events.len());
        (result.index, result.next, result.more) = (it.index, it.index, it.more);
        result.number = it.deletions_known_from;
    };
}

/// It is shown only once it is boxed, so its address holds.
impl Answer for Box<fleetcore_subscription> {
    fn fill(&self, result: &mut fleetcore_result, _: &Arena) {
        result.subscription = Ptr::to(&**self);
    }

    fn json(&self) -> String {
        to_json(&())
    }
}

/// Starts a stream of events.
/// [Blocks as `wait` says, for one turn of the engine. Any thread. Free `*subscription`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_subscription_open(
    engine: Option<&fleetcore_engine>,
    interest: Ptr<fleetcore_interest>,
    wait: Ptr<fleetcore_wait>,
    subscription: Out<Box<fleetcore_subscription>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard_output((subscription, "subscription"), error, || {
        let (interest, wait) = (interest.optional_record()?.unwrap_or_default(), blocking(wait)?);
        let opened =
            required(engine, "engine")?.with_handle(|handle| handle.within(wait).subscribe(interest))?;
        Ok(Box::new(fleetcore_subscription(opened)))
    })
}

/// fleetcore_subscription_open as a request, for its non-blocking form. The subscription is part
/// of the result, and ends with it.
/// [Request. Any thread. Free `*result`: `subscription`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_subscription_request(
    engine: Option<&fleetcore_engine>,
    interest: Ptr<fleetcore_interest>,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send_as(
        engine,
        wait,
        (result, error),
        |calls| calls.subscribe(interest.optional_record()?.unwrap_or_default()),
        |opened| Box::new(fleetcore_subscription(opened)),
    )
}

/// Waits for the next event. After shutdown and the last event, it gives the engine's error.
/// [Blocks as `wait` says. Any thread, but no callback. Free `*event`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_subscription_next(
    subscription: Option<&fleetcore_subscription>,
    wait: Ptr<fleetcore_wait>,
    event: Out<Box<fleetcore_event>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard_output((event, "event"), error, || {
        Ok(for_c(required(subscription, "subscription")?.0.next(blocking(wait)?)?))
    })
}

/// Takes the next event, or sets `*event` to NULL if none is waiting.
/// [Never blocks. Any thread. Free `*event`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_subscription_try_next(
    subscription: Option<&fleetcore_subscription>,
    event: Out<Option<Box<fleetcore_event>>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard_output((event, "event"), error, || {
        Ok(required(subscription, "subscription")?.0.try_next()?.map(for_c))
    })
}

/// A descriptor for `poll` that is readable exactly while fleetcore_subscription_try_next has an
/// event or an error to give. Neither read from it nor close it.
/// [Never blocks. Any thread. `*descriptor` lives as long as the subscription.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_subscription_descriptor(
    subscription: Option<&fleetcore_subscription>,
    descriptor: Out<c_int>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard_output((descriptor, "descriptor"), error, || {
        Ok(required(subscription, "subscription")?.0.descriptor()?.as_raw_fd())
    })
}

/// Ends the stream and wakes its readers, which get FLEETCORE_STATUS_CANCELLED after the last event.
/// [Never blocks. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_subscription_close(
    subscription: Option<&fleetcore_subscription>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard(error, || {
        required(subscription, "subscription")?.0.close();
        Ok(())
    })
}

/// Frees a subscription, before or after its engine.
/// [Never blocks. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_subscription_free(subscription: Option<Box<fleetcore_subscription>>) {
    guard_free(|| drop(subscription));
}

/// An event from a subscription as JSON, such as `{"index": 7, "deployment": {...}}`.
/// [Never blocks. One thread at a time for each event. `*json` lives as long as the event.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_event_json(
    event: Option<&fleetcore_event>,
    json: Out<Text>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    guard_output((json, "json"), error, || {
        let (event, json, _) = backing(required(event, "event")?)
            .ok_or_else(|| Error::Invalid("the event is part of a result, which has its JSON".into()))?;
        Ok(json.get_or_init(|| OwnedText::new(&to_json(event))).text())
    })
}

/// Frees an event from a subscription.
/// [Never blocks. Any thread.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_event_free(event: *mut fleetcore_event) {
    guard_free(|| free_from_c(event.into()));
}

/// The present state of the records that changed after the index `since`, and the deletions, in
/// pages of about `limit` (1,000 if 0). Deletions up to the index `number` are forgotten: a reader
/// whose copy is older drops it and pages from 0.
/// [Request. Any thread. Free `*result`: `events`, `count`, `more`, `next`, `number`.]
#[unsafe(no_mangle)]
pub extern "C" fn fleetcore_engine_changes(
    engine: Option<&fleetcore_engine>,
    since: u64,
    limit: usize,
    wait: Ptr<fleetcore_wait>,
    result: Out<Box<fleetcore_result>>,
    error: Out<Box<fleetcore_error>>,
) -> fleetcore_status {
    send(engine, wait, result, error, |calls| calls.changes(since, limit))
}
