//! The controllers that are switched on, and how the loop drives them as one.

use std::sync::Arc;
use std::time::Duration;

use super::calls::{self, Ports};
use super::pool::{Order, Route, Routed};
use super::scoring::ScoringThreads;
use super::settings::Settings;
use super::takeover::Takeover;
use crate::applications::worker::{self, Worker};
use crate::collector::Collector;
use crate::control::{AT_ONCE, Controller, Turn, earliest};
use crate::dispatch::{self, Dispatcher};
use crate::fit::Fitter;
use crate::model::workload::ClusterReport;
use crate::model::{
    AllocationId, ClientStatus, Commit, Error, Notice, NoticeKind, Report, Result, Timestamp,
};
use crate::ports::{MachineReport, Runner};
use crate::provisioner::{self, Provisioner};
use crate::rollout::{self, HealthTracker, Stages, Watcher, WatcherSettings};
use crate::rules;
use crate::rules::apply_runner_reports;
use crate::scheduler::{Brake, BrakeSettings, Heartbeats, Leases, Scheduler, Upkeep, machines};
use crate::store::{Change, Store, Tx};
use crate::strays::{self, StrayStopper};

/// How many records each controller may handle in one turn.
const BUDGET: usize = 2000;

/// What comes back from a port, as the result of a call or by itself.
#[derive(Clone)]
pub(super) enum Outcome {
    /// Only wakes the loop.
    Nothing,
    /// A port panicked, which fails the engine.
    Panic(String),
    /// Another outcome, for when this much time has passed.
    After(Duration, Box<Outcome>),
    TrimFailed(String),
    Reports(Vec<Report>),
    Machines(Vec<MachineReport>),
    RunnerTrouble(String),
    /// The runner's calls for these allocations have got their workers.
    Begun(Vec<AllocationId>),
    Runner(dispatch::Outcome),
    Strays(strays::Outcome),
    Analyzer(rollout::Answer),
    Cluster(worker::Outcome),
    Broker(provisioner::Outcome),
}

impl Outcome {
    /// Whether it is that of a call which failed, and so says nothing of how long calls take.
    pub(super) fn is_failure(&self) -> bool {
        match self {
            Self::Runner(outcome) => outcome.result.is_err(),
            Self::Analyzer(answer) => answer.result.is_err(),
            Self::Cluster(worker::Outcome::Returned { result, .. }) => result.is_err(),
            Self::Broker(outcome) => outcome.is_failure(),
            _ => false,
        }
    }
}

/// A controller without its effects and outcomes, so that all can be driven alike.
trait Driven {
    fn reset(&mut self, store: &Store, now: Timestamp);
    fn observe(&mut self, store: &Store, changes: &[Change], now: Timestamp);
    fn postpone(&mut self, stall: Duration);
    fn step(&mut self, turn: &mut Turn);
    fn deadline(&self) -> Option<Timestamp>;
}

impl<C: Controller> Driven for C {
    fn reset(&mut self, store: &Store, now: Timestamp) {
        Controller::reset(self, store, now);
    }

    fn observe(&mut self, store: &Store, changes: &[Change], now: Timestamp) {
        changes.iter().for_each(|change| Controller::observe(self, store, change, now));
    }

    fn postpone(&mut self, stall: Duration) {
        Controller::postpone(self, stall);
    }

    fn step(&mut self, turn: &mut Turn) {
        Controller::step(self, turn);
    }

    fn deadline(&self) -> Option<Timestamp> {
        Controller::deadline(self)
    }
}

fn driven<C: Controller>(controller: &mut Option<C>) -> Option<&mut dyn Driven> {
    controller.as_mut().map(|controller| controller as &mut dyn Driven)
}

/// A follower has none.
#[derive(Default)]
pub(super) struct Controllers {
    pub provisioner: Option<Provisioner>,
    pub heartbeats: Option<Heartbeats>,
    brake: Option<Brake>,
    health: Option<HealthTracker>,
    pub watcher: Option<Watcher>,
    /// On and off with the watcher.
    pub stages: Option<Stages>,
    upkeep: Option<Upkeep>,
    pub scheduler: Option<Scheduler>,
    /// In place of the scheduler.
    pub leases: Option<Leases>,
    dispatcher: Option<Dispatcher>,
    pub strays: Option<StrayStopper>,
    pub applications: Option<Worker>,
    collector: Option<Collector>,
    /// How many of the turn's changes they have seen.
    observed: usize,
    before: Before,
    takeover: Option<Takeover>,
    /// Whether the host has declared the store complete to this engine, which nothing withdraws.
    is_vouched_for: bool,
    /// The store was last written at a later time than the clock shows.
    is_clock_set_back: bool,
    /// The size that the worker pool gets if the turn is durable.
    pub resized: Option<usize>,
    /// After the scheduler, which holds their pool.
    _scoring: ScoringThreads,
}

/// What a command can change outside the store, as it was when the turn began.
#[derive(Default)]
struct Before {
    had_watcher: bool,
    was_vouched_for: bool,
    provisioner: Option<provisioner::Switches>,
}

impl Settings {
    pub(super) fn watcher(&self) -> Watcher {
        Watcher::new(WatcherSettings {
            evaluation_window: self.evaluation_window,
            batch_window: self.batch_window,
        })
    }
}

impl Controllers {
    pub(super) fn new(settings: &Settings, ports: &Ports) -> Result<Self> {
        let has_runner = ports.runner.is_some();
        let mut scoring = ScoringThreads::default();
        let fitter = Fitter::new(scoring.start(settings)?);
        Ok(Self {
            provisioner: ports.broker.as_deref().map(|it| settings.provisioner(it)).transpose()?,
            heartbeats: (!settings.heartbeat_ttl.is_zero()).then(|| Heartbeats::new(settings.heartbeat_ttl)),
            brake: Some(Brake::new(BrakeSettings {
                grace: settings.grace,
                resync_interval: settings.provisioner.resync_interval,
                heartbeat_ttl: settings.heartbeat_ttl,
            })),
            health: Some(HealthTracker::new(has_runner)),
            watcher: settings.watcher.then(|| settings.watcher()),
            stages: settings.watcher.then(Stages::default),
            upkeep: Some(Upkeep::new(has_runner)),
            scheduler: settings.scheduler.then(|| Scheduler::new(fitter)),
            leases: (!settings.scheduler).then(|| Leases::new(settings.evaluation_timeout)),
            dispatcher: has_runner.then(|| Dispatcher::new(settings.on_error)),
            strays: has_runner.then(|| StrayStopper::new(settings.on_error)),
            applications: ports.application_worker(settings)?,
            collector: Some(Collector::new(settings.retention, settings.retained_versions, has_runner)),
            observed: 0,
            before: Before::default(),
            takeover: None,
            is_vouched_for: false,
            is_clock_set_back: false,
            resized: None,
            _scoring: scoring,
        })
    }

    /// In the order in which they step: each before those that act on what it writes.
    fn all(&mut self) -> impl Iterator<Item = &mut dyn Driven> {
        [
            driven(&mut self.provisioner),
            driven(&mut self.heartbeats),
            driven(&mut self.brake),
            driven(&mut self.health),
            driven(&mut self.stages),
            driven(&mut self.watcher),
            driven(&mut self.upkeep),
            driven(&mut self.scheduler),
            driven(&mut self.leases),
            driven(&mut self.dispatcher),
            driven(&mut self.strays),
            driven(&mut self.applications),
            driven(&mut self.collector),
        ]
        .into_iter()
        .flatten()
    }

    pub(super) fn set_vouched_for(&mut self, is_vouched_for: bool) {
        self.is_vouched_for = is_vouched_for;
        self.applications.iter_mut().for_each(|worker| worker.set_vouched_for(is_vouched_for));
    }

    /// Withdraws an earlier engine's declaration if the store is older than the fleet.
    fn doubt_store(&mut self, turn: &mut Turn) {
        if let Some(takeover) = self.takeover.as_ref().filter(|_| !self.is_vouched_for) {
            takeover.doubt(turn);
            self.observe(turn);
        }
    }

    fn look_for_newer_work(&mut self, turn: &mut Turn, outcome: &Outcome) {
        let Some(takeover) = &mut self.takeover else { return };
        match outcome {
            Outcome::Strays(strays::Outcome::Found(found)) => takeover.see_allocations(turn.store, found),
            Outcome::Cluster(worker::Outcome::Reports(reports)) => {
                for report in reports {
                    if let ClusterReport::Application(seen) = report {
                        takeover.see_application(turn.store, seen);
                    }
                }
            }
            _ => return,
        }
        self.doubt_store(turn);
    }

    pub(super) fn handle(&mut self, turn: &mut Turn, outcome: Outcome) {
        self.look_for_newer_work(turn, &outcome);
        match outcome {
            Outcome::Nothing | Outcome::Panic(_) | Outcome::After(..) => {}
            Outcome::TrimFailed(error) => {
                turn.notices.push(Notice::new(NoticeKind::CallFailed, "journal", error))
            }
            Outcome::Reports(reports) => turn.write(|tx| apply_runner_reports(tx, reports)),
            Outcome::Machines(reports) => {
                let refused = turn.write(|tx| machines::follow_runner(tx, &reports));
                let notice = |error: &Error| Notice::new(NoticeKind::CallFailed, "runner", error.to_string());
                turn.notices.extend(refused.iter().map(notice));
            }
            Outcome::RunnerTrouble(cause) => {
                turn.notices.push(Notice::new(NoticeKind::CallFailed, "runner", cause))
            }
            Outcome::Broker(outcome) => hand(&mut self.provisioner, turn, outcome),
            Outcome::Cluster(outcome) => hand(&mut self.applications, turn, outcome),
            Outcome::Strays(outcome) => hand(&mut self.strays, turn, outcome),
            Outcome::Analyzer(outcome) => hand(&mut self.stages, turn, outcome),
            Outcome::Begun(ids) => self.dispatcher.iter_mut().for_each(|it| it.note_begun(turn.store, &ids)),
            Outcome::Runner(outcome) => hand(&mut self.dispatcher, turn, outcome),
        }
        self.observe(turn);
    }

    /// The calls that the turn has asked for.
    pub(super) fn take_work(&mut self, settings: &Settings, ports: &Ports) -> Vec<Order> {
        let (mut work, mut orders) = (Vec::new(), Vec::new());
        if let Some(broker) = &ports.broker {
            work.extend(
                effects(&mut self.provisioner).map(|it| calls::broker::work(broker, ports, settings, it)),
            );
        }
        if let Some(runner) = &ports.runner {
            orders.extend(effects(&mut self.dispatcher).map(|order| runner_order(runner, settings, order)));
            work.extend(effects(&mut self.strays).map(|it| calls::runner::stray_work(runner, settings, it)));
        }
        if let Some(cluster) = &ports.cluster {
            work.extend(
                effects(&mut self.applications).map(|it| calls::cluster::work(cluster, settings, it)),
            );
        }
        work.extend(effects(&mut self.stages).map(|it| calls::analyzer::work(ports.analyzer.clone(), it)));
        work.into_iter().map(Order::from).chain(orders).collect()
    }

    pub(super) fn reset(&mut self, store: &Store, now: Timestamp) {
        (self.observed, self.is_clock_set_back) = (store.changes().len(), store.written_at() > now);
        self.takeover.get_or_insert_with(|| Takeover::new(store));
        self.all().for_each(|controller| controller.reset(store, now));
        self.relay_queue_news(store, now);
    }

    /// Starts the watcher from what is stored, unless it runs.
    pub(super) fn enable_watcher(&mut self, turn: &Turn, settings: &Settings) {
        if self.watcher.is_none() {
            Controller::reset(self.watcher.insert(settings.watcher()), turn.store, turn.now);
            Controller::reset(self.stages.insert(Stages::default()), turn.store, turn.now);
            self.dispatcher.iter_mut().for_each(Dispatcher::repeat_queue_news);
        }
    }

    /// Tells those who judge allocations which starts wait in our own queues. No record shows that.
    fn relay_queue_news(&mut self, store: &Store, now: Timestamp) {
        for (id, is_queued) in self.dispatcher.iter_mut().flat_map(Dispatcher::take_queue_news) {
            self.health.iter_mut().for_each(|health| health.note_queued(store, id, is_queued, now));
            self.watcher.iter_mut().for_each(|watcher| watcher.note_queued(store, id, is_queued));
        }
    }

    pub(super) fn begin_turn(&mut self, turn: &mut Turn) {
        if std::mem::take(&mut self.is_clock_set_back) {
            turn.write(|tx| rules::set_waits_back(tx));
            self.observe(turn);
        }
        self.doubt_store(turn);
        let provisioner = self.provisioner.as_ref().map(Provisioner::switches);
        (self.before, self.resized) = (
            Before { had_watcher: self.watcher.is_some(), was_vouched_for: self.is_vouched_for, provisioner },
            None,
        );
    }

    /// The store has undone the turn, and what its commands did here is undone too.
    pub(super) fn undo_turn(&mut self, store: &Store, now: Timestamp, settings: &Settings) {
        let Before { had_watcher, was_vouched_for, provisioner } = std::mem::take(&mut self.before);
        self.set_vouched_for(was_vouched_for);
        self.watcher = had_watcher.then(|| settings.watcher());
        self.stages = had_watcher.then(Stages::default);
        if let Some((provisioner, switches)) = self.provisioner.as_mut().zip(provisioner) {
            provisioner.restore(switches);
        }
        self.reset(store, now);
    }

    /// Time in which the engine was not listening counts against nobody.
    pub(super) fn postpone(&mut self, stall: Duration) {
        self.all().for_each(|controller| controller.postpone(stall));
    }

    /// Whether something is timed that a stall must not count against.
    pub(super) fn awaits_news(&mut self) -> bool {
        let pools = self.provisioner.as_ref().and_then(Provisioner::pools_deadline);
        let timed = [
            driven(&mut self.brake),
            driven(&mut self.heartbeats),
            driven(&mut self.health),
            driven(&mut self.watcher),
            driven(&mut self.leases),
        ];
        pools.is_some() || timed.into_iter().flatten().any(|controller| controller.deadline().is_some())
    }

    /// An outage of ours is no failure of machines or rollouts: they get time to be heard again.
    pub(super) fn excuse(&mut self, store: &Store, now: Timestamp, grace: Duration) {
        driven(&mut self.heartbeats).into_iter().for_each(|heartbeats| heartbeats.reset(store, now));
        self.watcher.iter_mut().for_each(|watcher| watcher.excuse(now + grace));
    }

    /// Shows every controller the writes that it has not seen.
    pub(super) fn observe(&mut self, turn: &Turn) {
        let changes = turn.store.changes();
        let unseen = &changes[std::mem::replace(&mut self.observed, changes.len())..];
        if !unseen.is_empty() {
            self.all().for_each(|controller| controller.observe(turn.store, unseen, turn.now));
        }
        self.relay_queue_news(turn.store, turn.now);
    }

    /// Steps the controllers until none has work that is due and budget for it.
    pub(super) fn settle(&mut self, turn: &mut Turn) {
        let mut budgets = vec![BUDGET; self.all().count()];
        let mut pools_budget = BUDGET;
        loop {
            let mut stepped = false;
            for (number, budget) in budgets.iter_mut().enumerate().filter(|(_, budget)| **budget > 0) {
                let Some(controller) = self.all().nth(number) else { continue };
                if controller.deadline().is_some_and(|deadline| deadline <= turn.now) {
                    turn.budget = *budget;
                    controller.step(turn);
                    *budget = turn.budget.min(*budget - 1);
                    self.observe(turn);
                    stepped = true;
                }
            }
            if !stepped && !self.step_pools(turn, &mut pools_budget) {
                return;
            }
        }
    }

    /// Steps the pools if they are due. They act on what is blocked, so they wait for the scheduler.
    fn step_pools(&mut self, turn: &mut Turn, budget: &mut usize) -> bool {
        let now = turn.now;
        let is_due = |deadline: Option<Timestamp>| deadline.is_some_and(|deadline| deadline <= now);
        let may_step = *budget > 0 && !is_due(self.scheduler.as_ref().and_then(Controller::deadline));
        let due = self.provisioner.as_mut().filter(|it| may_step && is_due(it.pools_deadline()));
        let Some(provisioner) = due else { return false };
        turn.budget = *budget;
        provisioner.step_pools(turn);
        *budget = turn.budget.min(*budget - 1);
        self.observe(turn);
        true
    }

    /// The store has forgotten the turn's changes.
    pub(super) fn end_turn(&mut self) {
        self.observed = 0;
        self.leases.iter_mut().for_each(Leases::end_turn);
    }

    pub(super) fn deadline(&mut self) -> Option<Timestamp> {
        let pools = self.provisioner.as_ref().and_then(Provisioner::pools_deadline);
        let own = [pools, self.is_clock_set_back.then_some(AT_ONCE)];
        earliest(self.all().map(|controller| controller.deadline()).chain(own))
    }
}

fn runner_order(runner: &Arc<dyn Runner>, settings: &Settings, order: dispatch::Order) -> Order {
    let (effect, rank, owners) = match order {
        dispatch::Order::Call { effect, rank, owners } => (*effect, rank, owners),
        dispatch::Order::Hasten(id) => return Order::Hasten(("allocation", id.0)),
    };
    let allocation = &effect.assignment.allocation;
    let route = Route {
        peer: Some(("machine", owners.machine.0)),
        is_down: allocation.status == ClientStatus::Lost,
        rank,
        job: owners.job.0,
        allocation: (effect.verb == dispatch::Verb::Start).then_some(allocation.id),
    };
    Order::Call(Routed { work: calls::runner::work(runner, settings, effect), route })
}

fn hand<C: Controller>(controller: &mut Option<C>, turn: &mut Turn, outcome: C::Outcome) {
    if let Some(controller) = controller {
        controller.handle(turn, outcome);
    }
}

fn effects<C: Controller>(controller: &mut Option<C>) -> impl Iterator<Item = C::Effect> {
    std::iter::from_fn(move || controller.as_mut()?.poll_effect())
}

/// A change outside the store and the controllers, which could not be undone.
pub(super) type Deed = Box<dyn FnOnce() + Send>;

/// What a command or query works with on the control loop. Only a command may write.
pub(super) struct Fleet<'a> {
    pub turn: Turn<'a>,
    pub controllers: &'a mut Controllers,
    pub settings: &'a Settings,
    /// If the engine does not lead, what it answers to a call that only a leader can.
    pub not_leader: Option<Error>,
    /// What the command leaves to be done if, and just before, it is answered with success.
    pub on_success: Option<Deed>,
}

impl Fleet<'_> {
    pub(super) fn store(&self) -> &Store {
        self.turn.store
    }

    /// Runs a command as one transaction.
    pub(super) fn commit(&mut self, body: impl FnOnce(&mut Tx) -> Result<Commit>) -> Result<Commit> {
        rules::command(self.turn.store, self.turn.now, body)
    }
}

/// The controller, or the error for a call that needs it.
pub(super) fn enabled<'a, C>(controller: &'a mut Option<C>, name: &str) -> Result<&'a mut C> {
    controller.as_mut().ok_or_else(|| Error::Disabled(format!("{name} not enabled")))
}
