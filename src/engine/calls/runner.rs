//! Calls to the runner.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxBuildHasher;

use super::sink::{Sink, unless_interrupted};
use crate::dispatch::{self, Effect, Verb};
use crate::engine::errand::Errand;
use crate::engine::outcome::Outcome;
use crate::engine::pool::{Lane, Order, Route, Routed, Work};
use crate::engine::settings::Settings;
use crate::engine::ticket::ask;
use crate::model::{AllocationId, ClientStatus, Error, RenderRequest, Rendering, Report, Result, Stray};
use crate::ports::{MachineReport, PortError, Reporter, Runner};
use crate::strays;

/// A runner's thread that waits for an answer holds up its reports, and its detaching.
const PATIENCE: Duration = Duration::from_secs(1);

pub(super) fn order(runner: &Arc<dyn Runner>, settings: &Settings, order: dispatch::Order) -> Order {
    let (effect, rank, owners) = match order {
        dispatch::Order::Call { effect, rank, owners } => (*effect, rank, owners),
        dispatch::Order::Prioritise(id) => return Order::Prioritise(("allocation", id.0)),
    };
    let allocation = &effect.assignment.allocation;
    let route = Route {
        peer: Some(("machine", owners.machine.0)),
        is_down: allocation.status == ClientStatus::Lost,
        rank,
        job: owners.job.0,
        allocation: (effect.verb == dispatch::Verb::Start).then_some(allocation.id),
    };
    Order::Call(Routed { work: work(runner, settings, effect), route })
}

fn work(runner: &Arc<dyn Runner>, settings: &Settings, Effect { verb, assignment }: Effect) -> Work {
    let (runner, allocation) = (runner.clone(), assignment.allocation.id);
    let outcome = move |result| Outcome::Runner(dispatch::Outcome { verb, allocation, result });
    let word = if verb == Verb::Start { "start" } else { "stop" };
    Work {
        lane: Lane::Runner,
        subject: ("allocation", allocation.0),
        name: format!("the runner's {word} of {}", assignment.allocation.name),
        timeout: settings.call_timeout,
        run: Box::new(move |call| {
            let result = match verb {
                Verb::Start => runner.start(call, &assignment),
                Verb::Stop => runner.stop(call, &assignment),
            };
            unless_interrupted(call, result, outcome)
        }),
        unknown: Box::new(move |reason| outcome(Err(PortError::Failed(reason)))),
    }
}

pub(super) fn stray_work(runner: &Arc<dyn Runner>, settings: &Settings, stray: Stray) -> Work {
    let outcome = |stray, result| Outcome::Strays(strays::Outcome::Stopped(stray, result));
    let (runner, unanswered) = (runner.clone(), stray.clone());
    Work {
        lane: Lane::Runner,
        subject: ("stray", FxBuildHasher.hash_one(&stray.name)),
        name: format!("the runner's stop of the stray {}", stray.name),
        timeout: settings.call_timeout,
        run: Box::new(move |call| {
            let result = runner.stop_stray(call, &stray);
            unless_interrupted(call, result, |result| outcome(stray, result))
        }),
        unknown: Box::new(move |reason| outcome(unanswered, Err(PortError::Failed(reason)))),
    }
}

/// Where the runner sends its news.
pub(super) struct RunnerSink {
    pub sink: Sink,
    pub fleet_id: String,
}

impl Reporter for RunnerSink {
    fn report(&self, reports: Vec<Report>) {
        self.sink.tell(Outcome::Reports(reports));
    }

    fn report_after(&self, delay: Duration, reports: Vec<Report>) {
        self.sink.tell(Outcome::After(delay, Box::new(Outcome::Reports(reports))));
    }

    fn report_machines(&self, machines: Vec<MachineReport>) {
        self.sink.tell(Outcome::Machines(machines));
    }

    fn report_trouble(&self, cause: String) {
        self.sink.tell(Outcome::RunnerTrouble(cause));
    }

    fn report_strays(&self, found: Vec<Stray>) {
        self.sink.tell(Outcome::Strays(strays::Outcome::Found(found)));
    }

    fn report_failure(&self, cause: String) {
        self.sink.fail(cause);
    }

    fn render(&self, allocation: AllocationId, request: RenderRequest) -> Result<Rendering> {
        let shared = self.sink.0.upgrade().ok_or(Error::ShutDown)?;
        Errand::here(&shared, &shared.settings.call_timeout.into()).render(allocation, request)
    }

    fn fleet_id(&self) -> &str {
        &self.fleet_id
    }

    fn is_leading(&self) -> bool {
        self.sink.0.upgrade().is_some_and(|shared| shared.lease.covers_attached_ports(shared.clock.now()))
    }

    fn has_ended(&self, id: AllocationId) -> Result<bool> {
        let shared = self.sink.0.upgrade().ok_or(Error::ShutDown)?;
        ask(&shared, &PATIENCE.into(), move |store| {
            let (known, fleet) = (&store.allocations, store.fleet());
            let has_ended = known.was_deleted(id) || known.get(id).is_some_and(|it| it.status.is_terminal());
            has_ended && (fleet.complete || fleet.inherited.is_none())
        })
    }
}
